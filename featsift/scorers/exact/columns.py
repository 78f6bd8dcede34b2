"""Design columns as a model sees them in one fold, and the vector arithmetic that the kernels share."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from featsift.kernels.jit import inner_kernel, kernel, vector_kernel
from featsift.kernels.simd import bits_of_double, double_from_bits
from featsift.kernels.vectors import fill

# What a kernel says of a subset. It never guesses: scikit-learn scores what it finds doubtful.
EXACT, UNSHARED, DOUBTFUL = 0, 1, 2

_EPSILON = np.finfo(np.float64).eps


class FoldView(NamedTuple):
    block: np.ndarray  # (design column, all rows)
    scaled: np.ndarray  # for each, whether it is standardised
    imputes: bool
    # Runs of neighbouring rows as (first, length): the training rows, then the test rows.
    runs: np.ndarray
    n_train: int
    n_rows: int
    room: int = 0  # bytes that the model may keep between calls; 0 unless the block stays the same


def runs_of(rows: np.ndarray) -> np.ndarray:
    """Most folds are a few long runs, which copy several times faster than single rows."""
    firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
    return np.column_stack([rows[firsts], np.diff(firsts, append=len(rows))]).astype(np.uint64)


@vector_kernel
def total(values: np.ndarray) -> float:
    result = 0.0
    for row in range(len(values)):
        result += values[row]
    return result


@vector_kernel
def exp_of_negative(x: float) -> float:
    """exp(x) for x <= 0, to 1e-13, in a form that vectorises where the C library's does not."""
    x = x if x > -700.0 else -700.0
    power = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - power * 0.6931471805599453
    square = r * r  # even and odd terms apart, so that two chains of multiplications overlap
    even = 1 / 2 + square * (1 / 24 + square * (1 / 720 + square * (1 / 40320 + square * (1 / 3628800))))
    odd = 1 / 6 + square * (1 / 120 + square * (1 / 5040 + square * (1 / 362880 + square * (1 / 39916800))))
    series = 1.0 + r + square * (even + r * odd)
    return series * double_from_bits(bits_of_double(power + (2.0**52 + 1023.0)) << 52)


@inner_kernel
def _impute(values: np.ndarray, n_train: int) -> None:
    known, mean = 0, 0.0
    for row in range(n_train):
        if not np.isnan(values[row]):
            known += 1
            mean += values[row]
    mean /= max(known, 1)
    for row in range(len(values)):
        if np.isnan(values[row]):
            values[row] = mean


@vector_kernel
def _squares_about(values: np.ndarray, centre: float) -> float:
    result = 0.0
    for row in range(len(values)):
        result += (values[row] - centre) ** 2
    return result


@inner_kernel
def load_column(view: FoldView, column: int, out: np.ndarray) -> tuple[float, float]:
    """Fill `out` with the training rows, then the test rows, centred: every model here has an intercept.

    Returns the training mean and variance that the model would see; the variance is NaN if it could not be fitted.
    """
    source, n_train = view.block[column], view.n_train
    filled = np.uint64(0)
    for run in range(len(view.runs)):
        first, length = view.runs[run, 0], view.runs[run, 1]
        for row in range(length):
            out[filled + row] = source[first + row]
        filled += length
    mean = total(out[:n_train]) / n_train
    if not np.isfinite(mean + total(out[n_train:])):
        if view.imputes:
            _impute(out, n_train)
        if not np.isfinite(total(out)):
            return 0.0, np.nan
        mean = total(out[:n_train]) / n_train
    variance = _squares_about(out[:n_train], mean) / n_train
    if variance <= (n_train * _EPSILON * mean) ** 2:  # constant but for rounding, by StandardScaler's test
        mean, variance = out[0], 0.0
    standardise = view.scaled[column] and variance > 0
    factor = 1.0 / np.sqrt(variance) if standardise else 1.0
    for row in range(len(out)):
        out[row] = (out[row] - mean) * factor
    if not _squares_about(out[n_train:], 0.0) < 1e280:  # a test row's distances could overflow
        return 0.0, np.nan
    if variance == 0:
        fill(out[:n_train], 0.0)
    if standardise:
        return 0.0, 1.0
    return 0.0 if view.scaled[column] else mean, variance if variance < 1e200 else np.nan


@kernel
def load_columns(view: FoldView, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(column, rows) values, with each column's mean and variance."""
    values = np.empty((len(columns), view.n_rows))
    means, variances = np.empty(len(columns)), np.empty(len(columns))
    for place in range(len(columns)):
        means[place], variances[place] = load_column(view, np.int64(columns[place]), values[place])
    return values, means, variances


def rotated(view: FoldView, columns: np.ndarray) -> FoldView | None:
    """As many columns as training rows, with the same inner products of rows. None if one cannot be fitted."""
    (values, _, variances), n_train = load_columns(view, columns), view.n_train
    if np.isnan(variances).any() or not variances.any():
        return None
    products = values[:, :n_train].T @ values
    square = products[:, :n_train]
    # Centred columns leave it singular.
    lower = np.linalg.cholesky(square + 1e-12 * square.trace() * np.eye(n_train))
    block = np.ascontiguousarray(linalg.solve_triangular(lower, products, lower=True, check_finite=False))
    return FoldView(
        block, np.zeros(n_train, bool), False, runs_of(np.arange(view.n_rows)), n_train, view.n_rows
    )
