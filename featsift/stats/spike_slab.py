"""A Gibbs sampler of which columns a linear model needs, under a spike-and-slab prior.

Each of a number of *slots* holds one column or none. A slot is redrawn among all columns with the weights integrated
out, so a cause and its near-copy change places in one step. The target may be known only within bounds, which makes
it a probit model for two classes, and a censored one for survival times.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from featsift.cancelling import checkpoint
from featsift.data.target.loss import rough_exp
from featsift.kernels.jit import inner_kernel, kernel, vector_kernel
from featsift.kernels.simd import greater
from featsift.kernels.vectors import add_scaled, copy_into, fill
from featsift.stats.least_squares import without

MOST_SLOTS, _ROWS_A_SLOT = 100, 3
# Before the data, a standardised column's effect is about this share of the noise. The data then revise it.
PRIOR_EFFECT = 0.8
_CACHED_CELLS = 12_000_000
_NEGLIGIBLE_LOG, _NEVER = -30.0, -1e30


class Regression(NamedTuple):
    """Rows are independent, and equally noisy."""

    columns: np.ndarray  # (columns, rows), float32, of length 1 or 0, and orthogonal to the basis
    basis: np.ndarray  # (rank, rows), orthonormal: what is always in the model
    low: np.ndarray  # (responses, rows)
    high: np.ndarray  # differs from `low` only if there is one response
    freedom: float  # less than the rows leave, if weights make some of them count for little
    shared: np.ndarray  # the last columns are shared factors, each with the prior odds of so many columns


class Fit(NamedTuple):
    """Ridge regression on the slots' columns, of the responses and of every other column."""

    slots: np.ndarray  # a column, or -1
    inverse: np.ndarray  # (slots, slots): of their Gram matrix, with the penalty
    loadings: np.ndarray  # (slots, responses + columns): the weights
    left: np.ndarray  # (1 + responses, columns): what is left of each column's square, and of its products
    favours: np.ndarray  # the log prior odds of the last columns, against another


class Gram(NamedTuple):
    """The last rows of the Gram matrix that were needed. Column j has the place j modulo their number."""

    columns: np.ndarray
    rows: np.ndarray
    held: np.ndarray


@vector_kernel
def products(columns: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(columns)):
        column, total = columns[j], 0.0
        for i in range(len(vector)):
            total += column[i] * vector[i]
        out[j] = total


@vector_kernel
def _enter(fit: Fit, gram: Gram, slot: int, column: int, penalty: float) -> None:
    slots, inverse, loadings, left, _ = fit
    count, place = len(left) - 1, column % len(gram.held)
    if gram.held[place] != column:
        products(gram.columns, gram.columns[column].astype(np.float64), gram.rows[place])
        gram.held[place] = column
    row, own, pivot = gram.rows[place], loadings[slot], max(left[0, column], 0.0) + penalty
    new, before = own[count:], loadings[:, count + column].copy()
    copy_into(new, row)
    for other in range(len(slots)):
        if slots[other] >= 0:
            add_scaled(new, -row[slots[other]], loadings[other, count:])
    copy_into(own[:count], left[1:, column])
    for j in range(len(own)):
        own[j] /= pivot
    _deflate(left, own, pivot)
    for other in range(len(slots)):
        if slots[other] >= 0:
            add_scaled(loadings[other], -before[other], own)
            add_scaled(inverse[other], before[other] / pivot, before)
            inverse[other, slot] = inverse[slot, other] = -before[other] / pivot
    slots[slot], inverse[slot, slot] = column, 1 / pivot


@vector_kernel
def _leave(fit: Fit, slot: int) -> None:
    """Once `left` is without it."""
    slots, inverse, loadings, _, _ = fit
    own, pivot = loadings[slot], 1 / inverse[slot, slot]
    for other in range(len(slots)):
        if slots[other] >= 0:
            factor = -inverse[other, slot] * pivot
            add_scaled(loadings[other], factor, own)
            add_scaled(inverse[other], factor, inverse[slot])
            inverse[other, slot] = 0.0
    fill(own, 0.0)
    fill(inverse[slot], 0.0)


@vector_kernel
def _deflate(left: np.ndarray, own: np.ndarray, pivot: float) -> None:
    new, squares = own[len(left) - 1 :], left[0]
    for j in range(len(new)):
        squares[j] -= pivot * new[j] * new[j]
    for response in range(len(left) - 1):
        add_scaled(left[1 + response], -pivot * own[response], new)


@inner_kernel
def _rough_log(x: np.float32) -> np.float32:
    """Within 0.01 down to 1e-6. Unlike the library's, it vectorises."""
    root = np.sqrt(np.sqrt(np.sqrt(np.sqrt(x))))
    z = (root - np.float32(1)) / (root + np.float32(1))
    return z * (np.float32(32) + z * z * (np.float32(32 / 3) + z * z * np.float32(32 / 4.4)))


@vector_kernel
def bayes_factors(fit: Fit, penalty: float, factors: np.ndarray) -> tuple[float, float]:
    """Of each column as one more, with noise of variance 1. Gives the log of their unit, and their sum."""
    left, count = fit.left, len(fit.left) - 1
    fill(factors, 0.0)
    for response in range(1, len(left)):
        own = left[response]
        for j in range(len(factors)):
            factors[j] += own[j] * own[j]
    squares = left[0]
    for j in range(len(factors)):
        inverse = 1 / (abs(squares[j]) + penalty)
        factors[j] = (factors[j] * inverse + count * _rough_log(np.float32(penalty * inverse))) / 2
    add_scaled(factors[len(factors) - len(fit.favours) :], 1.0, fit.favours)
    for column in fit.slots:
        if column >= 0:
            factors[column] = _NEVER
    best, total = _NEVER, 0.0
    for j in range(len(factors)):
        best = greater(best, factors[j])
    for j in range(len(factors)):
        half = np.float32((factors[j] - best) / 2)
        factors[j] = rough_exp(half) ** 2 if half > _NEGLIGIBLE_LOG / 2 else 0.0
        total += factors[j]
    return best, total


@kernel
def sweep(fit: Fit, gram: Gram, penalty: float, uniforms: np.ndarray) -> None:
    """Redraw each slot. `fit` comes empty, but for the columns in its `slots` and all of its `left`.

    The prior is beta-binomial: each size is about half as likely as the one before, and its sets are alike.
    """
    held, width = fit.slots.copy(), fit.left.shape[1]
    beside_all, beside_others = np.empty(width), np.empty(width)
    fill(fit.slots, -1)
    size, is_stale, scale = 0, True, (0.0, 0.0)
    for slot in range(len(held)):
        if held[slot] >= 0:
            _enter(fit, gram, slot, held[slot], penalty)
            size += 1
    for slot in range(len(held)):
        if held[slot] >= 0:
            _deflate(fit.left, fit.loadings[slot], -1 / fit.inverse[slot, slot])
            fit.slots[slot], size = -1, size - 1
            factors, (unit, total) = beside_others, bayes_factors(fit, penalty, beside_others)
        else:
            if is_stale:
                scale, is_stale = bayes_factors(fit, penalty, beside_all), False
            factors, (unit, total) = beside_all, scale
        # Against staying empty. The same set could lie in any of the empty slots.
        odds = (size + 1) / (2 * width - size) / (len(held) - size)
        column = _drawn(factors, total, uniforms[slot] * (total + math.exp(-unit) / odds), held[slot])
        if column >= 0 and column == held[slot]:  # as most often, and then the weights are still right
            _deflate(fit.left, fit.loadings[slot], 1 / fit.inverse[slot, slot])
            fit.slots[slot] = column
        elif column != held[slot]:
            is_stale = True
            if held[slot] >= 0:
                _leave(fit, slot)
            if column >= 0:
                _enter(fit, gram, slot, column, penalty)
        size += column >= 0


@inner_kernel
def _drawn(factors: np.ndarray, total: float, point: float, likely: int) -> int:
    """The column whose share of `total` holds the point, or -1 beyond it. The `likely` one's share comes first."""
    if point >= total:
        return -1
    if likely >= 0 and (point := point - factors[likely]) < 0:
        return likely
    for column in range(len(factors)):
        if column != likely and (point := point - factors[column]) < 0:
            return column
    return -1


def draws(regression: Regression, count: int, rng: np.random.Generator) -> np.ndarray:
    """Shape (count, slots): one chain from the empty model, with the columns in its slots after each sweep."""
    columns, basis, low, high, freedom, shared = regression
    (width, n_rows), n_responses = columns.shape, len(low)
    n_slots = int(np.clip(freedom // _ROWS_A_SLOT, 1, min(width, MOST_SLOTS)))
    cached = int(np.clip(_CACHED_CELLS // width, 1, min(width, 2 * n_rows)))
    gram = Gram(columns, np.empty((cached, width)), np.full(cached, -1))
    loadings, left = np.zeros((n_slots, n_responses + width)), np.empty((1 + n_responses, width))
    fit = Fit(np.full(n_slots, -1), np.zeros((n_slots, n_slots)), loadings, left, np.log(shared))
    lengths, crossed = np.square(columns).sum(axis=1, dtype=np.float64), np.empty((n_responses, width))
    hidden, share = np.flatnonzero(low[0] < high[0]), freedom / (n_rows - len(basis))
    values, found = np.where(np.isfinite(low), low, high), np.empty((count, n_slots), np.int32)
    prior = PRIOR_EFFECT**2 * freedom
    explained, variance = np.zeros_like(values), prior
    values[0, hidden] += np.where(np.isfinite(low[0, hidden]), 0.1, -0.1)
    weights = np.zeros((0, n_responses))
    for step in range(count):
        checkpoint()
        responses = without(values, basis)
        if len(hidden) or not step:
            crossed[:] = responses.astype(np.float32) @ columns.T
        residuals = responses - explained
        squares = share * residuals @ residuals.T + share * weights.T @ weights / variance
        whitening = np.sqrt(share) * _precision_root(squares, freedom + len(weights), rng)
        left[0], left[1:] = lengths, whitening @ crossed
        sweep(fit, gram, 1 / variance, rng.random(n_slots))
        found[step], used = fit.slots, np.flatnonzero(fit.slots >= 0)
        spread = np.linalg.cholesky(fit.inverse[np.ix_(used, used)])
        scaled = loadings[used, :n_responses] + spread @ rng.standard_normal((len(used), n_responses))
        variance = (2 * prior + np.square(scaled).sum()) / rng.chisquare(2 + scaled.size)
        weights = np.linalg.solve(whitening, scaled.T).T
        explained = weights.T @ columns[fit.slots[used]]
        loadings[used], fit.inverse[used] = 0.0, 0.0
        if len(hidden):
            noise = 1 / abs(whitening[0, 0])
            fixed = (basis @ values[0] + noise * rng.standard_normal(len(basis))) @ basis
            means = (explained[0] + fixed)[hidden]
            values[0, hidden] = _beyond(means, noise, low[0, hidden], high[0, hidden], rng)
    return found


def _precision_root(squares: np.ndarray, freedom: float, rng: np.random.Generator) -> np.ndarray:
    """A root of the noise's inverse covariance, drawn from Wishart's distribution by Bartlett's method."""
    count = len(squares)
    if count == 1:
        return np.sqrt(rng.chisquare(max(freedom, 1)) / squares)
    root = np.triu(rng.standard_normal((count, count)), 1)
    np.fill_diagonal(root, np.sqrt(rng.chisquare(np.maximum(freedom - np.arange(count), 1))))
    return root @ np.linalg.inv(np.linalg.cholesky(squares))


def _beyond(
    means: np.ndarray, spread: float, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Normal draws above `low` where that is finite, and else below `high`."""
    signs = np.where(np.isfinite(low), spread, -spread)
    margins = (means - np.where(signs > 0, low, high)) / signs
    return means - signs * ndtri_exp(log_ndtr(margins) - rng.standard_exponential(len(means)))
