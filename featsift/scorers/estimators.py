"""Adapting a user's estimator to be fitted many times, on other columns each time."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

_FEWEST_TREES = 25


def seeded(estimator: Any, seed: int) -> Any:
    """A clone whose unset `random_state`s, nested ones too, are `seed`."""
    estimator = clone(estimator)
    settings = estimator.get_params()
    unset = [
        key for key, value in settings.items() if key.split("__")[-1] == "random_state" and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unset, seed)) if unset else estimator


def single_threaded(estimator: Any) -> Any:
    """Set each `n_jobs` that asks for more to 1, in place: the workers already fill the cores."""
    for key, value in estimator.get_params().items():
        # LightGBM and XGBoost take None for every core; scikit-learn takes it for one.
        if key.split("__")[-1] == "n_jobs":
            owner = estimator.get_params().get(key.removesuffix("__n_jobs")) if "__" in key else estimator
            if value is not None or not type(owner).__module__.startswith("sklearn."):
                estimator.set_params(**{key: 1})
    return estimator


def with_fewer_trees(estimator: Any) -> Any:
    """A clone whose ensemble, if it is one, is a third as large. A sample of rows alone saves a tree little."""
    estimator = clone(estimator)
    last = final_step(estimator)
    key = "max_iter" if type(last).__name__.startswith("HistGradientBoosting") else "n_estimators"
    count = last.get_params().get(key)
    if isinstance(count, int) and count > _FEWEST_TREES:
        last.set_params(**{key: max(count // 3, _FEWEST_TREES)})
    return estimator


def weight_keyword(estimator: Any) -> str | None:
    """How `fit` takes weights, if it does. In a Pipeline they go to the last step."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_keyword(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def needs_finite_numbers(estimator: Any) -> bool:
    """Whether it is sure to refuse a gap. Only scikit-learn's own simple models are taken at their tags' word."""
    if not type(estimator).__module__.startswith("sklearn.") or not isinstance(estimator, BaseEstimator):
        return False
    if any(hasattr(part, "fit") for part in estimator.get_params().values()):
        return False  # one of its parts may fill the gaps
    tags = get_tags(estimator)
    return not (tags.input_tags.allow_nan or tags.input_tags.string or tags.no_validation)


def final_step(estimator: Any) -> Any:
    return final_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def clone_for_columns(estimator: Any, columns: np.ndarray, names: Sequence[str]) -> Any:
    """A clone whose leading ColumnTransformer, if any, asks only for what is among `columns`."""
    first = estimator = clone(estimator)
    while isinstance(first, Pipeline):
        first = first.steps[0][1]
    if isinstance(first, ColumnTransformer):
        first.transformers = [
            (name, step, _pruned(wanted, columns.tolist(), names))
            for name, step, wanted in first.transformers
        ]
    return estimator


def _pruned(wanted: Any, columns: list[int], names: Sequence[str]) -> Any:
    if callable(wanted):
        return wanted
    if isinstance(wanted, str | Integral):  # a lone column is handed over as a vector
        kept = _pruned([wanted], columns, names)
        return kept[0] if kept else []
    if isinstance(wanted, slice):
        start, stop = (
            names.index(end) if isinstance(end, str) else end for end in (wanted.start, wanted.stop)
        )
        wanted = range(len(names))[start : stop + 1 if isinstance(wanted.stop, str) else stop : wanted.step]
    elif np.asarray(wanted).dtype == bool:
        wanted = np.flatnonzero(wanted)
    present = {names[column] for column in columns}
    place = {column: index for index, column in enumerate(columns)}
    # A name that the whole table lacks is kept, so that the mistake is reported.
    by_name = [one for one in wanted if isinstance(one, str) and (one in present or one not in names)]
    positions = [one % len(names) for one in wanted if not isinstance(one, str)]
    return by_name + [place[one] for one in positions if one in place]


def parts_of(thing: Any) -> list[Any]:
    """An estimator or scorer, and what it is made of, at any depth."""
    if hasattr(thing, "get_params"):
        return [thing, *thing.get_params().values()]
    return [thing, *getattr(thing, "__dict__", {}).values()]
