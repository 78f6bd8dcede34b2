"""Histograms of gradients, and the best split of each of their columns.

A residual and a curvature are the high and the low half of one int64, so one addition sums both, exactly and in
any order. Eight columns share a table of (bins, columns). So a row's cell in it is one byte, and a vector searches
the columns side by side. A block is two such tables.
"""

import numpy as np

from featsift.kernels.jit import inner_kernel
from featsift.kernels.simd import (
    FLOATS,
    even_lanes,
    greater,
    lesser,
    load,
    odd_lanes,
    splat,
    store,
    to_floats,
    where_not_negative,
    with_tag,
)

BINS, WORD, BLOCK = 32, 8, 16
TABLE = BINS * WORD
CELLS = BINS * BLOCK
_SECOND = (
    2 * TABLE if FLOATS == BLOCK else FLOATS
)  # int32s from a vector's first half of the columns to the rest
LOW_HALF = 2**32 - 1


@inner_kernel
def packed(residual: np.float32, curvature: np.float32) -> np.int64:
    return (np.int64(np.int32(np.rint(residual))) << 32) + np.int64(np.int32(np.rint(curvature)))


@inner_kernel
def add_rows(
    histogram: np.ndarray, cells: np.ndarray, pairs: np.ndarray, rows: np.ndarray, width: int
) -> None:
    """For one block. `cells` is (rows, BLOCK), of which `width` columns are in use."""
    for row in rows:
        pair, own = pairs[row], cells[row]
        for column in range(BLOCK):  # unrolled, since its length is known
            if column == width:
                break
            histogram[np.uint64(column // WORD * TABLE) + own[column]] += pair


@inner_kernel
def best_splits(
    halves: np.ndarray,
    total: int,
    penalty: np.float32,
    least: np.float32,
    signs: np.ndarray,
    best: np.ndarray,
) -> None:
    """For one block, read as int32: each column's best sum of residual² / (curvature + penalty) over two sides.

    The lowest bits of each result are the last bin of the left side. A side needs the `least` curvature, and the
    right one's value may differ from the left one's only in the direction of the column's sign, if that is not 0.
    """
    residual, curvature = splat(np.float32(total >> 32)), splat(np.float32(total & LOW_HALF))
    penalties, floor = splat(penalty), splat(least)
    for lane in range(0, BLOCK, FLOATS):
        first = second = splat(np.int32(0))
        sign = found = splat(np.float32(0))  # bin 0 has the missing values, which have no direction
        for last in range(BINS - 1):
            at = 2 * (last * WORD + lane * BINS)
            first, second = first + load(halves, at), second + load(halves, at + _SECOND)
            left, weight = to_floats(odd_lanes(first, second)), to_floats(even_lanes(first, second))
            right, rest = residual - left, curvature - weight
            to_left, to_right = left * (rest + penalties), right * (weight + penalties)
            gain = (left * to_left + right * to_right) / ((weight + penalties) * (rest + penalties))
            slack = lesser(lesser(weight, rest) - floor, sign * (to_right - to_left))
            found = greater(found, where_not_negative(slack, with_tag(gain, last, BINS - 1)))
            sign = load(signs, lane)
        store(best, lane, found)
