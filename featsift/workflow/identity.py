"""What makes two runs the same run: the settings as plain values, and the way back from those.

A run keeps the methods' defaults that it began with, though a later release may improve them.
"""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import FeatureUnion, Pipeline

from featsift.data.target import Fold
from featsift.engine.stages.runner import leaves
from featsift.models.adapters.estimators import fresh_copy
from featsift.rankers import RANKERS
from featsift.rankers.ranker import Ranker
from featsift.reducers import REDUCERS
from featsift.reducers.reducer import Reducer
from featsift.settings import Settings
from featsift.store.digests import digest
from featsift.strategies import STRATEGIES
from featsift.strategies.protocol import Strategy
from featsift.workflow.config import SearchConfig

# Budgets and workers only decide where, and how fast, the same sequence is cut.
_NOT_IDENTITY = {
    "max_evals",
    "max_time",
    "eval_timeout",
    "backend",
    "address",
    "n_jobs",
    "run_dir",
    "verbose",
    "refit",
    "callbacks",
}
# From a method's key, such as "ranker relieff", to its settings' defaults.
Defaults: TypeAlias = dict[str, dict[str, Any]]


def settings_of(config: SearchConfig, folds: list[Fold], defaults: Defaults) -> dict[str, Any]:
    """`cv` is known by the rows that it picks: a splitter's name does not tell, nor does a generator's."""
    settings = {name: describe(value) for name, value in config if name not in _NOT_IDENTITY}
    settings["costs"] = describe(None if config.costs is None else dict(config.costs))
    settings["strategy"] = describe(config.strategy, defaults)
    rows = [digest(np.asarray(part, dtype=np.int64)) for fold in folds for part in fold]
    return settings | {"cv": digest(np.array(rows))}


def describe(value: Any, defaults: Defaults | None = None) -> Any:
    """Plain values that are equal for equal settings, in any process. Code is known by its name only.

    Default values are left out; for a strategy, those in `defaults` if it is there.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if np.isfinite(value) else str(value)
    if isinstance(value, np.ndarray | pd.DataFrame) and np.ndim(value):
        return digest(value)
    if isinstance(value, Mapping):
        return {str(key): describe(one) for key, one in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, list | tuple | range | pd.Index | pd.Series):
        return [describe(one) for one in value]
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords])
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "get_params"):
        settings = {
            key: one for key, one in value.get_params(deep=False).items() if key not in ("n_jobs", "verbose")
        }
        return {"class": type(value).__qualname__, **describe(_not_default(value, settings, defaults or {}))}
    shown = repr(value)
    return type(value).__qualname__ if " at 0x" in shown else shown


def _not_default(thing: Any, settings: dict[str, Any], defaults: Defaults) -> dict[str, Any]:
    """A later release may add a parameter, and its default must not make the run another."""
    if isinstance(thing, Settings):
        settings = {key: value for key, value in settings.items() if key in thing.model_fields_set}
        usual = {key: field.default for key, field in type(thing).model_fields.items()}
        usual |= defaults.get(method_of(thing)[0], {})
    else:
        usual = {key: one.default for key, one in inspect.signature(type(thing)).parameters.items()}
    return {
        key: value
        for key, value in settings.items()
        if key not in usual or describe(value) != describe(usual[key])
    }


def rebuild(described: Any) -> Any:
    """Undo `describe` for our own methods, and chains and forks of them. KeyError for anything else."""
    if isinstance(described, list):
        return [rebuild(one) for one in described]
    if not isinstance(described, dict):
        return described
    settings = {key: rebuild(value) for key, value in described.items() if key != "class"}
    name = described["class"]
    if name in STRATEGIES.targets():
        return STRATEGIES.create(STRATEGIES.targets()[name], **settings)
    if name == "Pipeline":
        return Pipeline([tuple(step) for step in settings["steps"]])
    if name == "FeatureUnion":
        return FeatureUnion([tuple(branch) for branch in settings["transformer_list"]])
    return {"Ranker": Ranker, "Reducer": Reducer}[name](**settings)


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
