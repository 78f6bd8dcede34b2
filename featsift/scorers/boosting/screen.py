"""The screen of additions: boost on from the base's margins, with one more split, on the candidate.

The split is tried below each of the first leaves of a few of the base's trees, so that a column which matters only
beside the base's is found. One pass over a candidate counts the training and the test rows of all these leaves.
"""

from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel, kernel
from featsift.scorers.boosting.ensemble import PENALTY, newton_step
from featsift.scorers.boosting.histograms import BINS, LOW_HALF
from featsift.scorers.boosting.sample import Scales
from featsift.scorers.boosting.tree import CODES_A_BIN

TREES, LEAVES = 3, 8
_GROUPS = 2 * LEAVES


class Residuals(NamedTuple):
    """What the base leaves of one output."""

    pairs: np.ndarray  # of the training and the test rows
    scales: Scales
    groups: np.ndarray  # uint8 (TREES, rows): each row's leaf, plus LEAVES for a test row


@inner_kernel
def _unpacked(pair: int, scales: Scales) -> tuple[float, float]:
    return (pair >> 32) * (1 / np.float64(scales.residual)), (pair & LOW_HALF) * (
        1 / np.float64(scales.curvature)
    )


@inner_kernel
def _saving(train: int, test: int, scales: Scales) -> float:
    """What a leaf that is fitted on its training rows saves of its test rows' loss, to the second order."""
    step, (residual, curvature) = newton_step(*_unpacked(train, scales)), _unpacked(test, scales)
    return step * (residual - step * curvature / 2)


@inner_kernel
def _held_out_gain(
    train: np.ndarray, test: np.ndarray, totals: tuple[int, int], scales: Scales, sign: float
) -> float:
    """Of the split of one leaf's bins that is best on the training rows."""
    residual, curvature = _unpacked(totals[0], scales)
    best, found = residual * residual / (curvature + PENALTY), (0, 0)
    left = tested = 0
    for last in range(BINS - 1):
        left, tested = left + train[last], tested + test[last]
        below, weight = _unpacked(left, scales)
        to_left, to_right = below / (weight + PENALTY), (residual - below) / (curvature - weight + PENALTY)
        gain = below * to_left + (residual - below) * to_right
        if gain > best and (last == 0 or sign * (to_right - to_left) >= 0):
            best, found = gain, (left, tested)
    split = _saving(*found, scales) + _saving(totals[0] - found[0], totals[1] - found[1], scales)
    return split - _saving(*totals, scales)


@inner_kernel
def _count(tables: np.ndarray, base: Residuals, codes: np.ndarray, rows: np.ndarray) -> None:
    """`tables` is (TREES, groups * BINS). `rows` are those of `codes`; if there are none, all."""
    for place in range(len(codes)):
        row = np.uint64(rows[place] if len(rows) else place)
        pair, own = base.pairs[row], np.uint64(codes[place] // CODES_A_BIN)
        for tree in range(TREES):
            tables[tree, np.uint64(base.groups[tree, row]) * np.uint64(BINS) + own] += pair


@kernel
def screen(
    base: Residuals,
    codes: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    zero_codes: np.ndarray,
    signs: np.ndarray,
    savings: np.ndarray,
) -> None:
    """Add to `savings` what each column of a `BinnedBlock` would save of the test rows' loss."""
    totals, tables = np.zeros((TREES, _GROUPS), np.int64), np.zeros((TREES, _GROUPS * BINS), np.int64)
    for tree in range(TREES):
        for row in range(len(base.pairs)):
            totals[tree, base.groups[tree, row]] += base.pairs[row]
    for column in range(len(savings)):
        first, end = starts[column], starts[column + 1]
        _count(tables, base, codes[first:end], rows[first:end])
        for tree in range(TREES):
            table, own = tables[tree], totals[tree]
            for group in range(_GROUPS):
                unstored = own[group]
                for cell in range(group * BINS, (group + 1) * BINS):
                    unstored -= table[cell]
                table[group * BINS + zero_codes[column] // CODES_A_BIN] += unstored
            for leaf in range(LEAVES):
                sides = table[leaf * BINS :], table[(leaf + LEAVES) * BINS :]
                both = own[leaf], own[leaf + LEAVES]
                savings[column] += _held_out_gain(*sides, both, base.scales, signs[column]) / TREES
            for cell in range(len(table)):
                table[cell] = 0
