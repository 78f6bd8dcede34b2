"""Stages whose training rows get `fit_transform`, since `transform` would show each row its own target."""

import inspect
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit

from featsift.data.dataset import Dataset
from featsift.data.matrix import Matrix, as_matrix, dense, take_rows
from featsift.errors import InputError, one_line
from featsift.models.adapters.estimators import fresh_copy, is_a, takes_any_keyword, walk

_COMPARED_ROWS = 10


def cross_fits(transformer: Any) -> bool:
    """Whether it may. Of scikit-learn's only TargetEncoder does; another's `fit_transform` is there for a reason."""
    if hasattr(transformer, "get_support") or not hasattr(transformer, "fit_transform"):
        return False
    return any(
        is_a(part, "TargetEncoder")
        or not getattr(getattr(part, "fit_transform", None), "__module__", "sklearn.").startswith("sklearn.")
        for part in [transformer, *walk(transformer)]
    )


def row_keywords(method: Any, data: Dataset) -> dict[str, np.ndarray]:
    """The weights and groups, if `method` takes them."""
    known, taken = (
        {"sample_weight": data.weights, "groups": data.groups},
        inspect.signature(method).parameters,
    )
    return {key: values for key, values in known.items() if values is not None and key in taken}


def training_output(fitted: Any, data: Dataset) -> Matrix:
    """For the rows that it was fitted on. A copy is fitted again, so that a stored stage need not hold them."""
    again = fresh_copy(fitted)
    for part in walk(again):
        _fix_folds(part, data)
    keywords = row_keywords(
        again.fit if takes_any_keyword(again.fit_transform) else again.fit_transform, data
    )
    try:
        output = again.fit_transform(data.X, data.y, **keywords)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The stage {type(fitted).__name__} cannot take this table: {one_line(error)}"
        ) from error
    # One that is random without a seed has now learnt another map than the one that new rows will get.
    head = take_rows(data.X, np.arange(min(data.n_rows, _COMPARED_ROWS)))
    first, second = (np.asarray(dense(as_matrix(one.transform(head)))) for one in (fitted, again))
    differs = first.dtype.kind == "f" and not np.allclose(first, second, equal_nan=True)
    return fitted.transform(data.X) if differs else output


def _fix_folds(part: Any, data: Dataset) -> None:
    """From scikit-learn 1.9, TargetEncoder shuffles without a seed. It takes folds instead, which keep groups."""
    settings = part.get_params(deep=False)
    has_no_seed = settings.get("random_state", "deprecated") == "deprecated" and settings.get("shuffle", True)
    if is_a(part, "TargetEncoder") and has_no_seed and isinstance(part.cv, Integral):
        units = data.group_codes
        strata = np.empty(units.max() + 1, np.int64)
        strata[units] = data.strata
        turns = np.argsort(np.lexsort((np.random.default_rng(0).random(len(strata)), strata)))
        part.set_params(cv=PredefinedSplit(turns[units] % part.cv))
