"""From `cv` to the rows of each fold."""

import copy
import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    check_cv,
)

from featsift.data.dataset import Dataset
from featsift.errors import InputError, listing

Fold = tuple[np.ndarray, np.ndarray]  # training rows, test rows


def make_folds(cv: Any, data: Dataset, seed: int, shuffle: bool = False) -> list[Fold]:
    """Split once, so that every subset is scored on the same rows.

    A number gives scikit-learn's folds (stratified for classes), whole groups if there are groups, and
    forward-in-time folds if there is a time. `shuffle` applies to a number only.
    """
    cv = 5 if cv is None else cv
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise InputError(f"cv is {cv}, but cross-validation needs at least 2 folds.")
        folds = _counted_folds(int(cv), data, seed if shuffle else None)
    else:
        folds = _splitter_folds(cv, data, seed)
    rows = np.arange(data.n_rows)
    try:
        folds = [(rows[train], rows[test]) for train, test in folds]
    except IndexError as error:
        raise InputError(f"cv names rows that the table lacks ({error}). Give positions from 0.") from None
    if not folds or any(len(train) == 0 or len(test) == 0 for train, test in folds):
        raise InputError("cv gave no folds, or an empty one. Pass a number, a splitter or a list of splits.")
    return folds


def _splitter_folds(cv: Any, data: Dataset, seed: int) -> list[Fold]:
    try:
        splitter = copy.deepcopy(check_cv(cv, data.y, classifier=data.task == "classes"))
        if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
            splitter.random_state = seed
        folds = list(splitter.split(data.X, data.y, data.groups))
    except ValueError as error:
        raise InputError(f"cv cannot split these rows: {error}") from None
    groups = data.groups
    if groups is not None and any(np.isin(groups[test], groups[train]).any() for train, test in folds):
        warnings.warn(
            "cv ignores the groups: a group has rows on both sides of a fold, so scores will be too good. "
            "Pass a number as cv, or a splitter such as GroupKFold.",
            stacklevel=2,
        )
    return folds


def _counted_folds(count: int, data: Dataset, seed: int | None) -> list[Fold]:
    if data.time is not None:
        return _time_folds(count, data)
    stratified = data.classes is not None
    groups = np.arange(data.n_rows) if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
    what = "rows" if data.groups is None else "groups"
    testable = np.ones(data.n_rows, dtype=bool)
    if stratified:
        testable, most, why = _testable_classes(data, groups, what)
    else:  # R² needs two test rows
        most, why = min(groups.max() + 1, data.n_rows // 2), f"There are only {groups.max() + 1} {what}"
    if most < 2:
        raise InputError(f"{why}: too few to cross-validate. Give more {what}.")
    if most < count:
        warnings.warn(f"{why}, so {most} folds are used instead of {count}.", stacklevel=2)
    if data.groups is None:
        kind = StratifiedKFold if stratified else KFold
    else:
        kind = StratifiedGroupKFold if stratified else GroupKFold
    splitter = kind(min(count, int(most)), shuffle=seed is not None, random_state=seed)
    rows, others = np.flatnonzero(testable), np.flatnonzero(~testable)
    labels = np.unique(data.y[rows], return_inverse=True)[1] if stratified else None
    splits = splitter.split(rows, labels, None if data.groups is None else groups[rows])
    return [(np.sort(np.append(rows[train], others)), rows[test]) for train, test in splits]


def _testable_classes(data: Dataset, groups: np.ndarray, what: str) -> tuple[np.ndarray, int, str]:
    """The rows that can be tested, the most folds in which each of their classes is, and why no more."""
    labels, codes = np.unique(data.y, return_inverse=True)
    sizes = np.bincount(np.unique(codes * len(groups) + groups) // len(groups))
    lone = f"Class {listing(labels[sizes < 2].tolist())} has only one {what[:-1]}"
    testable = ~np.isin(groups, groups[sizes[codes] < 2])
    if len(np.unique(codes[testable])) < 2 or testable.mean() < 0.5:
        raise InputError(
            f"{lone}, so it cannot be both learnt and tested. Drop or merge it; if the target is a quantity, "
            "use a regressor (--task regression)."
        )
    if not testable.all():
        warnings.warn(f"{lone}, so it is learnt but never tested.", stacklevel=2)
    sizes = np.bincount(np.unique((codes * len(groups) + groups)[testable]) // len(groups)).astype(float)
    sizes[sizes == 0] = np.inf
    rarest = int(sizes.min())
    return testable, rarest, f"Class {labels.tolist()[sizes.argmin()]!r} has only {rarest} {what}"


def _time_folds(count: int, data: Dataset) -> list[Fold]:
    """Train on the past, test on what follows; one time value is never split, nor is a group."""
    assert data.time is not None
    moments, moment = np.unique(data.time, return_inverse=True)
    if len(moments) < 3:
        raise InputError(f"Forward-in-time folds need at least 3 distinct times; there are {len(moments)}.")
    if len(moments) <= count:
        count = len(moments) - 1
        warnings.warn(
            f"There are only {len(moments)} distinct times, so {count} folds are used.", stacklevel=2
        )
    folds = []
    for past, future in TimeSeriesSplit(count).split(moments):
        train, test = moment <= past[-1], (moment >= future[0]) & (moment <= future[-1])
        if data.groups is not None:
            train &= ~np.isin(data.groups, data.groups[test])
            if not train.any():
                raise InputError(
                    "Every group has rows both before and after a fold's start, so folds cannot keep both "
                    "the time order and whole groups. Give either the time or the groups."
                )
        folds.append((np.flatnonzero(train), np.flatnonzero(test)))
    return folds
