"""Which columns' distributions change over time, by more than chance and by enough to matter."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from featsift.assessment.periods import period_numbers
from featsift.data.bins import dense_bins
from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.matrix import take_columns, take_rows
from featsift.data.sampling import random_rows

LEAST_INDEX = 0.1  # the usual threshold of the population stability index
_FALSE_ALARMS = 0.01  # the chance of any flag on steady columns
_MOST_PERIODS = 12
_MOST_BINS, _ROWS_A_CELL = 10, 10
_MOST_LEVELS = 20  # rarer ones share a bin
_MOST_ROWS = 100_000


def drifting(data: Dataset, columns: np.ndarray, seed: int) -> dict[str, float]:
    """Those of `columns` that drift, each with its largest significant population stability index.

    Every two periods are compared, and the first few with the last few, by Pearson's test with Bonferroni's
    correction.
    """
    assert data.time is not None
    rows = random_rows(np.arange(data.n_rows), _MOST_ROWS, seed)
    period = period_numbers(data.time[rows], _MOST_PERIODS)
    count = int(period.max()) + 1
    if count < 2 or not len(columns):
        return {}
    one = np.eye(count)
    sides = [*combinations(one, 2), *((one[:k].sum(0), one[-k:].sum(0)) for k in range(2, count // 2 + 1))]
    earlier, later = (np.array(side) for side in zip(*sides, strict=True))
    encoding = Encoding(take_rows(take_columns(data.X, columns), rows))
    n_bins = int(np.clip(len(rows) // (count * _ROWS_A_CELL), 2, _MOST_BINS))
    repeats = 1.0 if data.groups is None else _rows_a_group(pd.factorize(data.groups[rows])[0], period)
    found = {}
    for place, column in enumerate(columns):
        bins = np.minimum(dense_bins(encoding, np.array([place]), n_bins)[0], _MOST_LEVELS)
        width = int(bins.max()) + 1
        counts = np.bincount(period * width + bins, minlength=count * width).reshape(count, width)
        index, statistic, freedom = _compare(earlier @ counts, later @ counts)
        significant = chdtrc(freedom, statistic / repeats) < _FALSE_ALARMS / (len(sides) * len(columns))
        if (largest := index[significant].max(initial=0.0)) >= LEAST_INDEX:
            found[data.names[column]] = float(largest)
    return found


def _rows_a_group(group: np.ndarray, period: np.ndarray) -> float:
    """A group's rows may all be alike, and then count as one. This is the most that they inflate a variance."""
    pairs, sizes = np.unique(group * _MOST_PERIODS + period, return_counts=True)
    periods = np.bincount(pairs // _MOST_PERIODS)
    # A group that spans all periods is on both sides of every comparison, so only its rows in one count.
    together = np.where(periods[group] > period.max(), 0, np.bincount(group)[group])
    return float(max((sizes**2).sum() / len(group), together.mean()))


def _compare(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each line of two tables of counts: the stability index, Pearson's statistic, its degrees of freedom."""
    both, n_first, n_second = first + second, first.sum(1, keepdims=True), second.sum(1, keepdims=True)
    used = both > 0
    statistic = (n_first * n_second * (first / n_first - second / n_second) ** 2 / np.maximum(both, 1)).sum(1)
    # Half a row, shared between the sides by their sizes, keeps an empty bin finite.
    spare = 0.5 / np.minimum(n_first, n_second)
    p, q = first / n_first + spare, second / n_second + spare
    return ((p - q) * np.log(p / q)).sum(1), statistic, np.maximum(used.sum(1) - 1, 1)
