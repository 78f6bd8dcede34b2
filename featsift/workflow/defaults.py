"""A run keeps the methods' defaults that it began with, though a later release may improve them."""

from typing import Any, TypeAlias

from sklearn.base import clone

from featsift.engine.stages.runner import leaves
from featsift.models.adapters.estimators import fresh_copy
from featsift.rankers import RANKERS
from featsift.rankers.ranker import Ranker
from featsift.reducers import REDUCERS
from featsift.reducers.reducer import Reducer
from featsift.strategies import STRATEGIES
from featsift.strategies.protocol import Strategy

# From a method's key, such as "ranker relieff", to its settings' defaults.
Defaults: TypeAlias = dict[str, dict[str, Any]]


def method_of(thing: Any) -> tuple[str, dict[str, Any]]:
    """The key and the present defaults of one of our strategies, rankers or reducers; otherwise empty."""
    if isinstance(thing, Strategy):
        registry, name = STRATEGIES, STRATEGIES.targets().get(type(thing).__name__, "")
    elif isinstance(thing, Ranker | Reducer):
        registry, name = RANKERS if isinstance(thing, Ranker) else REDUCERS, thing.method  # type: ignore[assignment]
    else:
        return "", {}
    if not isinstance(name, str) or name not in registry:
        return "", {}
    fields = registry.load(name).model_fields.items()
    return f"{registry.kind} {name}", {key: one.default for key, one in fields if not one.is_required()}


def present_defaults(strategy: Strategy, stages: Any) -> Defaults:
    return {key: defaults for key, defaults in map(method_of, [strategy, *leaves(stages)]) if defaults}


def with_defaults(strategy: Strategy, stages: Any, defaults: Defaults) -> tuple[Strategy, Any]:
    """Copies in which each setting that was not given has the value that it had when the run began."""

    def changed(thing: Any, given: Any) -> dict[str, Any]:
        key, now = method_of(thing)
        then = defaults.get(key, {})
        return {
            name: then[name] for name in now if name in then and name not in given and then[name] != now[name]
        }

    if not defaults:
        return strategy, stages
    stages = fresh_copy(stages) if leaves(stages) else stages
    for stage in leaves(stages):
        if settings := changed(stage, stage.get_params(deep=False)):
            stage.set_params(**settings)
    return clone(strategy).set_params(**changed(strategy, strategy.model_fields_set)), stages
