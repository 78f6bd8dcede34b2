"""From `cv` to the rows of each fold."""

import copy
import warnings
from dataclasses import replace
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    check_cv,
)

from featsift.data.copies import first_rows
from featsift.data.dataset import Dataset
from featsift.data.sampling import codes_of
from featsift.data.target import Fold, Target
from featsift.errors import InputError

_STRATIFIED = (StratifiedKFold, StratifiedGroupKFold, StratifiedShuffleSplit, RepeatedStratifiedKFold)
FEW_FOLDS = 5
_FEWEST_TIMES, _FEWEST_STRETCHES = 3, 10
_PANEL_PARTS = 3  # a panel's fold tests one in this many of the groups that span its start
_LEAST_TRAINED_SHARE = 0.25  # of the earlier rows


def is_count(cv: Any) -> bool:
    """Whether `cv` leaves the choice of rows to us."""
    return cv is None or isinstance(cv, Integral)


def make_folds(
    cv: Any, data: Dataset, seed: int, shuffle: bool = False, *, nested: bool = False
) -> list[Fold]:
    """Split once, so that every subset is scored on the same rows.

    A number gives scikit-learn's folds (stratified by class or event), whole groups if there are groups, and
    forward-in-time folds if there is a time. It keeps the table's `copies` together.
    `shuffle` applies to a number only.
    `nested`: each fold's training rows will be split in turn, so they need several times.
    """
    cv = 5 if cv is None else cv
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise InputError(f"cv is {cv}, but cross-validation needs at least 2 folds.")
        if data.time is not None:
            folds = _time_folds(int(cv), data, seed, nested)
        elif data.copies is not None and data.groups is None:
            folds = _folds_of_copies(int(cv), data.target, data.copies, seed, shuffle)
        else:
            groups = None if data.groups is None else data.group_codes
            folds = data.target.folds(int(cv), groups, seed if shuffle else None)
        if data.copies is not None and data.groups is not None:  # the groups may be too few to be linked
            folds = [without_tested_copies(fold, data.copies) for fold in folds]
            if not all(len(train) for train, _ in folds):
                raise InputError(
                    "Every row of the other groups is a copy of one in a tested group, so none is left to train "
                    "on. Drop the copies, or leave out the groups."
                )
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


def _folds_of_copies(count: int, target: Target, copies: np.ndarray, seed: int, shuffle: bool) -> list[Fold]:
    """The distinct rows are folded, and their copies follow. StratifiedGroupKFold is slow with so many groups."""
    distinct, place = target.rows(first_rows(copies)), pd.factorize(copies)[0]
    # A sorted table that is appended to itself no longer looks sorted.
    shuffle = shuffle or any(_differs_by_run(values, count) for values in distinct.sortable())
    try:
        folds = distinct.folds(count, None, seed if shuffle else None)
    except InputError as error:
        raise InputError(f"Copies of a row count once. {error}") from None
    return [
        (np.flatnonzero(np.isin(place, train)), np.flatnonzero(np.isin(place, test))) for train, test in folds
    ]


def parts_copies(folds: list[Fold], copies: np.ndarray | None) -> bool:
    return copies is not None and any(np.isin(copies[test], copies[train]).any() for train, test in folds)


def without_tested_copies(fold: Fold, copies: np.ndarray) -> Fold:
    train, test = fold
    return train[~np.isin(copies[train], copies[test])], test


def _splitter_folds(cv: Any, data: Dataset, seed: int) -> list[Fold]:
    try:
        splitter = copy.deepcopy(check_cv(cv))
        if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
            splitter.random_state = seed
        by_event = data.task == "survival" and isinstance(splitter, _STRATIFIED)
        folds = list(splitter.split(data.X, data.target.strata if by_event else data.y, data.groups))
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


def _time_folds(count: int, data: Dataset, seed: int, nested: bool) -> list[Fold]:
    """Train on the past, test on what follows; one time value is never split, nor is a group."""
    assert data.time is not None
    moments, moment = np.unique(data.time, return_inverse=True)
    n_times, first = len(moments), _FEWEST_TIMES if nested else 1  # the fewest times to train on
    # Inner folds leave the gap too, and may test a sixth of their rows each.
    first += data.gap + nested * max(min(6 * data.gap, n_times // 2 - data.gap), data.gap)
    least = max(first + 1, _FEWEST_TIMES)
    if n_times < least:
        remedy = " Give a shorter gap." * bool(data.gap)
        raise InputError(
            f"Forward-in-time folds need at least {least} distinct times; there are {n_times}.{remedy}"
        )
    if n_times - first < count:
        count = n_times - first
        warnings.warn(f"There are only {n_times} distinct times, so {count} folds are used.", stacklevel=2)
    length = min(n_times // (count + 1), (n_times - first) // count)  # as TimeSeriesSplit, unless nested
    starts = n_times - length * np.arange(count, 0, -1)
    periods = [(moment < start - data.gap, (moment >= start) & (moment < start + length)) for start in starts]
    return forward_folds(data, periods, seed)


def before_gap(data: Dataset, past: np.ndarray) -> np.ndarray:
    """The mask `past`, less the rows of its last times."""
    if not data.gap or data.time is None:
        return past
    moments = np.unique(data.time[past])
    if len(moments) <= data.gap:
        raise InputError(
            f"The gap of {data.gap} leaves no earlier rows. Give a shorter one, or hold out fewer rows."
        )
    return past & (data.time < moments[-data.gap])


def in_order_of(folds: list[Fold], data: Dataset) -> Dataset:
    """If the user's folds run forward, with their gap; and with the rows' order as the time, if there is none."""
    moments = np.arange(data.n_rows) if data.time is None else codes_of(data.time)
    gaps = []
    for train, test in folds:
        gaps.append(int(moments[test].min() - moments[train].max()) - 1)
        if gaps[-1] < 0:
            return data
    if data.time is None and len(folds) > 1:  # one split says nothing about an order
        data = replace(data, time=moments, is_time_implied=True)
    return data if data.time is None else replace(data, gap=max(min(gaps), data.gap))


def forward_folds(data: Dataset, periods: list[tuple[np.ndarray, np.ndarray]], seed: int) -> list[Fold]:
    """A fold for each pair of masks (earlier rows, later rows), with no group on both of its sides.

    The later rows are tested, and their groups' earlier rows are left out. If that leaves some fold next to
    nothing to train on, the table is a panel, and each fold tests only some groups.
    """
    groups = data.group_codes  # copies share their time, so they add nothing unless they link groups
    masks = [(past & ~np.isin(groups, groups[future]), future) for past, future in periods]
    kept = min(train.sum() / past.sum() for (train, _), (past, _) in zip(masks, periods, strict=True))
    if kept < _LEAST_TRAINED_SHARE:
        groups = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
        masks = [
            _panel_fold(groups, data.target.strata, *period, turn) for turn, period in enumerate(periods)
        ]
    return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in masks]


def _panel_fold(
    groups: np.ndarray, strata: np.ndarray, past: np.ndarray, future: np.ndarray, turn: int
) -> tuple[np.ndarray, np.ndarray]:
    """Of the groups with rows on both sides, a part is tested and the rest trained on. The parts take turns."""
    spanning = np.intersect1d(groups[past], groups[future])
    # Dealt in the order of their mean class, so that each part has every class.
    means = np.bincount(groups[future], strata[future])[spanning] / np.bincount(groups[future])[spanning]
    spanning = spanning[np.argsort(means, kind="stable")]
    parts = min(_PANEL_PARTS, max(len(spanning), 1))
    tested = spanning[turn % parts :: parts]
    if np.isin(groups[past], tested).all():  # the past is one group's
        tested = tested[:0]
    train, test = past & ~np.isin(groups, tested), future & ~np.isin(groups, np.setdiff1d(spanning, tested))
    if not test.any():
        raise InputError(
            "One group holds all the rows before and after a fold's start, so folds cannot keep both the time "
            "order and whole groups. Give either the time or the groups."
        )
    return train, test


def folds_among(folds: list[Fold], rows: np.ndarray) -> list[Fold]:
    """Each fold's part of `rows`, as positions among them. A fold with too few of them is left out."""
    kept = [
        (np.flatnonzero(np.isin(rows, train)), np.flatnonzero(np.isin(rows, test))) for train, test in folds
    ]
    return [(train, test) for train, test in kept if len(train) and len(test)]


def merged_folds(folds: list[Fold]) -> list[Fold]:
    """Many small folds joined to few: trained on what they all train on, tested on what any tests."""
    if len(folds) <= FEW_FOLDS:
        return folds
    merged = []
    for block in np.array_split(np.arange(len(folds)), FEW_FOLDS):
        train = reduce(np.intersect1d, (folds[number][0] for number in block))
        if 2 * len(train) < len(folds[block[0]][0]):  # repeated folds have few training rows in common
            return folds[-FEW_FOLDS:]
        merged.append((train, np.unique(np.concatenate([folds[number][1] for number in block]))))
    return merged


def blocks_of(data: Dataset) -> np.ndarray | None:
    """A number for each set of rows that may be alike: a group, or else a stretch of time. None if no two are."""
    if data.units is not None:
        blocks = data.group_codes
    elif data.time is not None:
        moments = codes_of(data.time)
        blocks = moments // _stretch(data, moments)
    else:
        return None
    return blocks if 0 < blocks.max() < data.n_rows - 1 else None


def _stretch(data: Dataset, moments: np.ndarray) -> int:
    """How many times make a block: the cube root of their number, or more if the target is slow to change."""
    count = int(moments.max()) + 1
    means = np.bincount(moments, data.target.contrasts()[:, 0]) / np.bincount(moments)
    covariances = np.fft.irfft(np.abs(np.fft.rfft(means - means.mean(), 2 * count)) ** 2)[:count]
    memory = 2 * covariances[: np.argmax(covariances <= 0)].sum() / max(covariances[0], 1e-300) - 1
    return max(round(count ** (1 / 3)), min(max(round(2 * memory), data.gap), count // _FEWEST_STRETCHES), 1)


def dealt(data: Dataset, count: int, seed: int) -> list[np.ndarray]:
    """The rows in up to `count` random parts, each with whole blocks and its share of each stratum. It never fails."""
    blocks = np.arange(data.n_rows) if (found := blocks_of(data)) is None else codes_of(found)
    means = np.bincount(blocks, data.strata) / np.bincount(blocks)
    turns = np.argsort(np.lexsort((np.random.default_rng(seed).random(len(means)), means)))
    return [np.flatnonzero(turns[blocks] % count == part) for part in range(min(count, len(means)))]


def ordered_by_target(cv: Any, data: Dataset) -> bool:
    """Whether the rows are so ordered by a regression target or a survival time that `cv` should shuffle them.

    Unshuffled folds are runs of rows. Each would then test values that its training rows hardly cover.
    """
    cv = 5 if cv is None else cv
    if not isinstance(cv, Integral) or data.time is not None or data.groups is not None:
        return False
    return any(_differs_by_run(values, int(cv)) for values in data.target.sortable())


def _differs_by_run(y: np.ndarray, count: int) -> bool:
    count = min(count, len(y) // 2)
    if count < 2 or (y == y[0]).all():
        return False
    ranks = stats.rankdata(y) - (len(y) + 1) / 2
    # The share of the ranks' variance that lies between the runs: 0.96 for five runs of sorted rows.
    between = sum(run.sum() ** 2 / len(run) for run in np.array_split(ranks, count)) / (ranks @ ranks)
    if stats.beta.sf(between, (count - 1) / 2, (len(y) - count) / 2) > 1e-4:  # as in a random order
        return False
    steps = np.sign(np.diff(ranks))
    in_sorted_blocks = abs(steps.sum()) >= 0.8 * np.count_nonzero(steps)
    return bool(between >= (0.1 if in_sorted_blocks else 0.5))
