"""Where the keywords of `fit(**params)` go: to the model's `fit`, to the scorer, or to both."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import WARN, MetadataRequest, get_routing_for_object

from featsift.models.adapters.estimators import inner_models, is_estimator, takes_any_keyword


def requests(owner: Any, method: str) -> dict[str, Any]:
    """By keyword, what `set_fit_request` or its kin has said: True, False, an alias, or None if nothing."""
    try:
        routing = get_routing_for_object(owner)
    # AdaBoost, for one, takes no requests. A tree's subclass fails if its `fit` lacks `check_input`.
    except (NotImplementedError, ValueError):
        return {}
    every = getattr(routing, method).requests if isinstance(routing, MetadataRequest) else {}
    return {key: None if alias == WARN else alias for key, alias in every.items()}


def _keywords(owner: Any, method: str, function: Any) -> dict[str, str]:
    """From each name by which the user may pass a value, to the keyword that takes it.

    A request (`set_fit_request`) decides. Without one, it is enough that the function names the keyword.
    """
    parameters = signature(function).parameters.values()
    named = [one.name for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)][2:]
    wanted = dict.fromkeys(named) | requests(owner, method)
    return {one if isinstance(one, str) else key: key for key, one in wanted.items() if one is not False}


def fit_keywords(model: Any) -> dict[str, str]:
    return _keywords(model, "fit", model.fit)


def scorer_keywords(scorer: Any, estimator: Any, scoring: Any) -> dict[str, str]:
    if scoring is None:
        return _keywords(estimator, "score", estimator.score)
    return _keywords(scorer, "score", getattr(scorer, "_score_func", scorer))


def is_asked_for(estimator: Any, key: str) -> bool:
    """Whether some `fit` in the estimator names this keyword. `step__key` names a step of a Pipeline."""
    if not is_estimator(estimator):
        return False
    if isinstance(estimator, Pipeline):
        name, _, rest = key.partition("__")
        return bool(rest and name in dict(estimator.steps)) or any(
            is_asked_for(step, key) for _, step in estimator.steps
        )
    inner = inner_models(estimator).values()
    return key in fit_keywords(estimator) or any(is_asked_for(model, key) for model in inner)


def takes_anything(estimator: Any) -> bool:
    """Whether the model at the end has `**kwargs`."""
    if isinstance(estimator, Pipeline):
        return takes_anything(estimator.steps[-1][1])
    return takes_any_keyword(estimator.fit) and all(map(takes_anything, inner_models(estimator).values()))


def for_step(pipeline: Pipeline, place: int, params: Mapping[str, Any]) -> dict[str, Any]:
    """A step's keywords: those prefixed by its name, or that it asks for. The last gets the weights and the rest."""
    name, step = pipeline.steps[place]
    is_last = place == len(pipeline.steps) - 1
    own: dict[str, Any] = {}
    for key, value in params.items():
        if "__" in key and key.partition("__")[0] in dict(pipeline.steps):
            own |= {key.partition("__")[2]: value} if key.partition("__")[0] == name else {}
        elif key == "sample_weight":
            own |= {key: value} if is_last or requests_weights(step) else {}
        elif is_asked_for(step, key) or (is_last and not is_asked_for(pipeline, key)):
            own[key] = value
    return own


def requests_weights(step: Any) -> bool:
    return requests(step, "fit").get("sample_weight") is True


def as_keywords(model: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """`params`, with each alias replaced by the keyword that the model's `fit` has for it."""
    if not params.keys() - {"sample_weight"}:
        return dict(params)
    keywords = fit_keywords(model)
    aliased = {keywords[key]: value for key, value in params.items() if keywords.get(key, key) != key}
    return {key: value for key, value in params.items() if keywords.get(key, key) == key} | aliased
