"""What a user's estimator is made of, and copies of it that are fit to run on a worker."""

import copy
from collections.abc import Iterator
from functools import partial
from inspect import signature
from types import SimpleNamespace
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

BOOSTERS = ("lightgbm", "xgboost", "catboost")
THREAD_SETTINGS = ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads", "n_threads", "thread_count")
STACKS = ("StackingClassifier", "StackingRegressor")
ENSEMBLES = ("VotingClassifier", "VotingRegressor", *STACKS)

_FEWEST_TREES = 25
_LINEAR_HOMES = (
    "sklearn.linear_model",
    "sklearn.naive_bayes",
    "sklearn.cross_decomposition",
    "sksurv.linear_model",
)
_LINEAR_NAMES = ("LinearDiscriminantAnalysis", "LinearSVC", "LinearSVR", "TunedPLS")
_TREE_HOMES = ("sklearn.ensemble", "sklearn.tree", *BOOSTERS, "sksurv.ensemble", "sksurv.tree")
# Where a wrapper keeps the model to which it hands its X.
_INNER_MODELS = ("estimator", "base_estimator", "regressor", "classifier", "model")


def is_estimator(thing: Any) -> bool:
    return hasattr(thing, "get_params") and not isinstance(thing, type)


def booster_of(model: Any) -> str | None:
    """Which of the three boosting libraries its class, or a base of it, is from. Imports none."""
    homes = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next((name for name in BOOSTERS if name in homes), None)


def is_a(model: Any, *names: str) -> bool:
    """`isinstance` by the classes' names, for those of libraries that may be absent."""
    return any(kind.__name__ in names for kind in type(model).__mro__)


def walk(thing: Any) -> Iterator[Any]:
    """Every estimator in it, at any depth: steps, members, and those in a parameter grid."""
    if is_estimator(thing):
        yield thing
        thing = thing.get_params(deep=False)
    if isinstance(thing, dict | list | tuple):
        for part in thing.values() if isinstance(thing, dict) else thing:
            if not isinstance(part, str | int | float | None):
                yield from walk(part)


def has_one_booster(estimator: Any) -> bool:
    """Only then may it have more threads: one within a selector, say, would stay on one beside it."""
    return sum(booster_of(part) is not None for part in walk(estimator)) == 1


def inner_models(wrapper: Any) -> dict[str, Any]:
    """The models that a search, a vote or another wrapper fits on its own columns, by `set_params` key."""
    if isinstance(wrapper, Pipeline) or is_a(wrapper, "FrozenEstimator") or not is_estimator(wrapper):
        return {}
    settings = wrapper.get_params(deep=False)
    found = {key: settings.get(key) for key in _INNER_MODELS}
    if is_a(wrapper, *ENSEMBLES):
        found = dict(wrapper.estimators)
    return {key: one for key, one in found.items() if is_estimator(one) and hasattr(one, "fit")}


def final_step(estimator: Any) -> Any:
    return final_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def fresh_copy(thing: Any) -> Any:
    """`clone`, which itself refuses a CatBoost model that has a list or a dict among its settings."""
    if booster_of(thing) == "catboost":
        return rebuilt(thing, {})
    try:
        return clone(thing, safe=False)
    except RuntimeError:
        if not any(booster_of(part) == "catboost" for part in walk(thing)):
            raise
    if isinstance(thing, dict):
        return {key: fresh_copy(part) for key, part in thing.items()}
    if isinstance(thing, list | tuple):
        return type(thing)(map(fresh_copy, thing))
    shell = copy.copy(thing)  # so that `clone` still carries over its requests and its `set_output`
    for key, part in thing.get_params(deep=False).items():
        setattr(shell, key, SimpleNamespace(__sklearn_clone__=partial(fresh_copy, part)))
    return clone(shell)


def rebuilt(booster: Any, changes: dict[str, Any]) -> Any:
    """An unfitted one with these settings. None removes a setting, which its `set_params` cannot do."""
    settings = booster.get_params(deep=False) | changes
    settings = {key: value for key, value in settings.items() if value is not None or key not in changes}
    is_catboost = booster_of(booster) == "catboost"
    return type(booster)().set_params(**settings) if is_catboost else type(booster)(**settings)


def seeded(estimator: Any, seed: int) -> Any:
    """A clone whose unset `random_state`s, nested ones too, are `seed`."""
    estimator = fresh_copy(estimator)
    for part in walk(estimator):
        settings = part.get_params(deep=False)
        aliases = ("seed", "random_seed") if booster_of(part) else ()
        takes_seed = "random_state" in settings or booster_of(part)
        if takes_seed and all(settings.get(key) is None for key in ("random_state", *aliases)):
            part.set_params(random_state=seed)
    return estimator


def with_seeded_encoders(estimator: Any, seed: int) -> Any:
    """In place. From scikit-learn 1.9, TargetEncoder shuffles without a seed, and takes folds instead."""
    for part in walk(estimator):
        is_unseeded = is_a(part, "TargetEncoder") and part.random_state == part.shuffle == "deprecated"
        if is_unseeded and isinstance(part.cv, int):
            part.set_params(cv=KFold(part.cv, shuffle=True, random_state=seed))
    return estimator


def single_threaded(estimator: Any) -> Any:
    """Set each part to one thread and no printing, in place: the workers already fill the cores."""
    for part in walk(estimator):
        settings = part.get_params(deep=False)
        is_sklearn = any(
            kind.__module__.startswith("sklearn.") and "fit" in vars(kind) for kind in type(part).__mro__
        )
        # Other libraries take None for every core; scikit-learn takes it for one.
        changes: dict[str, Any] = {
            key: 1 for key in THREAD_SETTINGS if key in settings and not (is_sklearn and not settings[key])
        }
        if settings.get("verbose") and (is_sklearn or type(part).__module__.startswith("sksurv.")):
            changes["verbose"] = type(settings["verbose"])(0)
        if changes:
            part.set_params(**changes)
    return estimator


def with_fewer_trees(estimator: Any) -> Any:
    """A clone whose ensemble, if it is one, is a third as large. A sample of rows alone saves a tree little."""
    estimator = fresh_copy(estimator)
    last = final_step(estimator)
    is_histogram = type(last).__name__.startswith("HistGradientBoosting")
    for key in ("max_iter",) if is_histogram else ("n_estimators", "iterations"):
        count = last.get_params().get(key)
        if isinstance(count, int) and count > _FEWEST_TREES:
            last.set_params(**{key: max(count // 3, _FEWEST_TREES)})
    return estimator


def takes_any_keyword(function: Any) -> bool:
    return any(one.kind is one.VAR_KEYWORD for one in signature(function).parameters.values())


def fits_with_weights(estimator: Any) -> bool:
    """Whether the rows' weights reach the model: a Pipeline's last step, and all that a wrapper holds."""
    model = final_step(estimator)
    named, inner = has_fit_parameter(model, "sample_weight"), inner_models(model)
    if inner:
        return (named or takes_any_keyword(model.fit)) and all(map(fits_with_weights, inner.values()))
    wraps_default = is_a(model, "TransformedTargetRegressor")  # around LinearRegression
    return bool(named or wraps_default or booster_of(model))


def takes_weighted_sample(estimator: Any) -> bool:
    """Whether weights can restore the classes' shares in a sample. A sampler in the model would undo them."""
    return fits_with_weights(estimator) and not any(hasattr(one, "fit_resample") for one in walk(estimator))


def weight_keyword(estimator: Any) -> str | None:
    """How `fit` takes weights, if it does. In a Pipeline they go to the last step."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_keyword(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if fits_with_weights(estimator) else None


def needs_finite_numbers(estimator: Any) -> bool:
    """Whether it is sure to refuse a missing value. Only scikit-learn's own simple models' tags are believed."""
    if not type(estimator).__module__.startswith("sklearn.") or not isinstance(estimator, BaseEstimator):
        return False
    if any(hasattr(part, "fit") for part in estimator.get_params().values()):
        return False  # one of its parts may impute
    tags = get_tags(estimator)
    return not (tags.input_tags.allow_nan or tags.input_tags.string or tags.no_validation)


def family_of(model: Any) -> str:
    """Linear, trees or other."""
    kind = type(getattr(model, "regressor", model))
    if kind.__module__.startswith(_LINEAR_HOMES) or kind.__name__ in _LINEAR_NAMES:
        return "linear"
    if getattr(model, "kernel", None) == "linear":
        return "linear"
    return "trees" if kind.__module__.startswith(_TREE_HOMES) else "other"


def parts_of(thing: Any) -> list[Any]:
    """An estimator or scorer, and what it is made of, at any depth."""
    if hasattr(thing, "get_params"):
        return [thing, *thing.get_params().values()]
    return [thing, *getattr(thing, "__dict__", {}).values()]
