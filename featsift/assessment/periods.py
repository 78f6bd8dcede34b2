"""Rows in time: their periods, and what some folds did about time and groups."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from featsift.data.dataset import Dataset
from featsift.data.folds import in_order_of
from featsift.data.target import Fold
from featsift.store.result import FoldLayout, Period


def period_numbers(time: np.ndarray, most: int) -> np.ndarray:
    """Each distinct time is a period, or if they are too many, each of `most` runs of about as many rows."""
    moment, moments = pd.factorize(time, sort=True)
    if len(moments) <= most:
        return moment
    sizes = np.bincount(moment)
    return np.unique((sizes.cumsum() - sizes) * most // len(time), return_inverse=True)[1][moment]


def period_of(time: np.ndarray, score: float | None = None) -> Period:
    first, last = (_shown(moment) for moment in _ends(time))
    return Period(first=first, last=last, rows=len(time), score=score)


def _ends(time: np.ndarray) -> np.ndarray:
    return time[[time.argmin(), time.argmax()]]


def _shown(moment: object) -> str:
    if isinstance(moment, np.datetime64):
        return str(np.datetime_as_string(moment, unit="auto")).replace("T", " ")
    return f"{moment:.10g}" if isinstance(moment, float | np.floating) else str(moment)


def layout_of(data: Dataset, folds: list[Fold]) -> FoldLayout:
    """The user's own `cv` may ignore groups and time, so the folds are looked at rather than trusted."""
    groups, whole, periods = None, False, []
    if data.groups is not None:
        codes, names = pd.factorize(data.groups)
        groups, whole = len(names), not any(np.isin(codes[test], codes[train]).any() for train, test in folds)
    if (time := data.time) is not None:
        spans = [_ends(time[test]) for _, test in folds]
        forward = all(_ends(time[train])[1] < span[0] for (train, _), span in zip(folds, spans, strict=True))
        if forward and all(earlier[1] < later[0] for earlier, later in pairwise(spans)):
            periods = [period_of(time[test]) for _, test in folds]
    return FoldLayout(
        groups=groups,
        whole_groups=whole,
        periods=periods,
        weighted=data.weights is not None,
        events=data.target.n_events,
        offset=data.target.offset is not None,
        gap=in_order_of(folds, replace(data, gap=0)).gap if periods else 0,
    )
