"""Rows of an RBF kernel, made when they are first needed."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from featsift.kernels.jit import inner_kernel
from featsift.kernels.simd import DOUBLES, as_exponent, greater, load, load_splat, multiply_add, splat, store

# Interpolation at Chebyshev's points needs three powers fewer than Taylor's series for the same error.
_SERIES = Chebyshev.interpolate(np.exp, 10, [-math.log(2) / 2, math.log(2) / 2]).convert(kind=Polynomial).coef
# Adding this rounds to a whole number, and leaves that in the low bits as a double's exponent would hold it.
_ROUNDER = 2.0**52 + 1023.0
_LN_2 = math.log(2)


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
def _reduced(x: Any) -> tuple[Any, Any]:
    """The power of two that is nearest to exp(x), and the logarithm of what is left."""
    x = greater(x, splat(-700.0))
    rounded = multiply_add(x, splat(1 / _LN_2), splat(_ROUNDER))
    return as_exponent(rounded), multiply_add(rounded - splat(_ROUNDER), splat(-_LN_2), x)


@inner_kernel
def _exp_lanes(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    """exp(x) of four vectors of x <= 0, to 1e-14."""
    (two_a, a), (two_b, b), (two_c, c), (two_d, d) = _reduced(a), _reduced(b), _reduced(c), _reduced(d)
    of_a = of_b = of_c = of_d = splat(_SERIES[-1])
    for power in range(len(_SERIES) - 2, -1, -1):
        term = splat(_SERIES[power])
        of_a, of_b = multiply_add(of_a, a, term), multiply_add(of_b, b, term)
        of_c, of_d = multiply_add(of_c, c, term), multiply_add(of_d, d, term)
    return of_a * two_a, of_b * two_b, of_c * two_c, of_d * two_d


@inner_kernel
def _fill_line(kernel: Gaussian, row: int, first: int, count: int) -> None:
    """Fill `kernel.line` with the kernel between `row` and `count` rows from `first` onwards.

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
        for place, similarities in enumerate(_exp_lanes(a, b, c, d)):
            store(line, other + place * DOUBLES, similarities)


@inner_kernel
def make_row(kernel: Gaussian, row: int) -> None:
    _fill_line(kernel, row, 0, len(kernel.known))
    for first in range(0, len(kernel.known), DOUBLES):
        store(kernel.rows, row * kernel.rows.shape[1] + first, load(kernel.line, first))
    kernel.known[row] = True


@inner_kernel
def add_to_margins(kernel: Gaussian, row: int, factor: float, margins: np.ndarray) -> None:
    """Add a training row's part to the test rows' margins, which are padded too."""
    _fill_line(kernel, row, len(kernel.known), len(margins) - DOUBLES)
    for first in range(0, len(margins) - DOUBLES, DOUBLES):
        store(margins, first, multiply_add(load(kernel.line, first), splat(factor), load(margins, first)))
