"""Rows of an RBF kernel, made when they are first needed."""

from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel
from featsift.kernels.simd import DOUBLES, greater, load, load_splat, multiply_add, splat, store
from featsift.kernels.simd_math import exp_lanes, store_narrowed


class Gaussian(NamedTuple):
    """A kernel, as squared distances in some columns and the values of the others.

    Lines are read and written in whole vectors, so each has a vector of padding.
    """

    distances: np.ndarray  # (training rows, all rows), or one line of zeros that stands for all
    added: np.ndarray  # (column, all rows)
    gamma: float
    rows: np.ndarray  # float32 (training rows, training rows), where `known`
    known: np.ndarray
    line: np.ndarray  # room for all rows, and four vectors of padding


@inner_kernel
def _fill_line(kernel: Gaussian, row: int, first: int, count: int) -> None:
    """With the kernel between `row` and `count` rows from `first` onwards.

    Short passes, and four exponentials at a time, since each is a long chain of multiplications.
    """
    distances, added, line = kernel.distances, kernel.added, kernel.line
    width, factor = added.shape[1], splat(-kernel.gamma)
    start = (row if len(distances) > 1 else 0) * width + first
    for other in range(0, count, DOUBLES):
        store(line, other, greater(load(distances, start + other), splat(0.0)))
    for place in range(len(added)):
        own = load_splat(added, place * width + row)
        for other in range(0, count, DOUBLES):
            offsets = load(added, place * width + first + other) - own
            store(line, other, multiply_add(offsets, offsets, load(line, other)))
    for other in range(0, count, 4 * DOUBLES):
        a, b = load(line, other) * factor, load(line, other + DOUBLES) * factor
        c, d = load(line, other + 2 * DOUBLES) * factor, load(line, other + 3 * DOUBLES) * factor
        for place, similarities in enumerate(exp_lanes(a, b, c, d)):
            store(line, other + place * DOUBLES, similarities)


@inner_kernel
def make_row(kernel: Gaussian, row: int) -> None:
    _fill_line(kernel, row, 0, len(kernel.known))
    for first in range(0, len(kernel.known), DOUBLES):
        store_narrowed(kernel.rows, row * kernel.rows.shape[1] + first, load(kernel.line, first))
    kernel.known[row] = True


@inner_kernel
def add_to_margins(kernel: Gaussian, row: int, factor: float, margins: np.ndarray) -> None:
    """Add a training row's part to the test rows' margins, which are padded too."""
    _fill_line(kernel, row, len(kernel.known), len(margins) - DOUBLES)
    for first in range(0, len(margins) - DOUBLES, DOUBLES):
        store(margins, first, multiply_add(load(kernel.line, first), splat(factor), load(margins, first)))
