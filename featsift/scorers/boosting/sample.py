"""The rows that one tree is grown on, drawn by the size of their gradients.

This is minimal variance sampling (Ibragimov and Gusev 2019): a rare class and the rows that are still wrong are
taken whole, and each of the others stands for many.
"""

from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel, vector_kernel
from featsift.kernels.simd import FLOATS, at_most, load, lowest_bit, splat
from featsift.scorers.boosting.histograms import packed

PADDING = 64  # arrays have a multiple of this many rows
# What the sizes of a tree's residuals, and its curvatures, add up to as integers. A sample's may be four times that.
_TOTAL = 2.0**29
_BY_CURVATURE = 0.25  # the share of the sample that is drawn whatever the residuals
_GOLDEN = 0x9E3779B9  # steps of this length spread a row's draws evenly over the trees
_DRAW = np.float32(2.0**-24)
_TINY = 1e-6


class Scales(NamedTuple):
    """From a residual, and a curvature, to their integers."""

    residual: np.float32
    curvature: np.float32
    rows: np.float32  # Kish's effective number, with the residuals' sizes as weights


@vector_kernel
def scales_of(residuals: np.ndarray, curvatures: np.ndarray) -> Scales:
    sizes = squares = total = 0.0
    for row in range(len(residuals)):
        sizes += abs(residuals[row])
        squares += np.float64(residuals[row]) ** 2
        total += curvatures[row]
    rows = np.float32(max(sizes**2 / (squares + _TINY), 1.0))
    return Scales(np.float32(_TOTAL / (sizes + _TINY)), np.float32(_TOTAL / (total + _TINY)), rows)


@inner_kernel
def pack_rows(residuals: np.ndarray, curvatures: np.ndarray, scales: Scales, pairs: np.ndarray) -> None:
    for row in range(len(pairs)):
        pairs[row] = packed(residuals[row] * scales.residual, curvatures[row] * scales.curvature)


@inner_kernel
def draw_rows(
    residuals: np.ndarray,
    curvatures: np.ndarray,
    scales: Scales,
    draws: np.ndarray,
    tree: int,
    size: float,
    chances: np.ndarray,
    rows: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """Write about `size` rows and their reweighted pairs, and return how many. `draws` has a random uint32 a row."""
    by_residual = np.float32(size * (1 - _BY_CURVATURE) / _TOTAL) * scales.residual
    by_curvature = np.float32(size * _BY_CURVATURE / _TOTAL) * scales.curvature
    step = np.uint32(tree * _GOLDEN)
    for row in range(len(draws)):
        chance = abs(residuals[row]) * by_residual + curvatures[row] * by_curvature
        draw = np.float32(np.int32((np.uint32(draws[row] + step) >> 8) + 1)) * _DRAW
        chances[row] = chance if draw <= chance else np.float32(0)
    count, least = 0, splat(_DRAW)
    for first in range(0, len(draws), PADDING):
        taken = 0
        for lane in range(0, PADDING, FLOATS):
            taken |= at_most(least, load(chances, first + lane)) << lane
        while taken:
            rows[np.uint64(count)] = first + lowest_bit(taken)
            count, taken = count + 1, taken & (taken - 1)
    for place in range(count):
        row = rows[place]
        weight = np.float32(1) / min(chances[row], np.float32(1))
        pairs[place] = packed(
            residuals[row] * scales.residual * weight, curvatures[row] * scales.curvature * weight
        )
    return count
