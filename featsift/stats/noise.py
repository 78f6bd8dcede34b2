"""Noise that differs between batches or is shared within groups, and the map of rows that undoes both."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

_UNEQUAL_LEVEL = 0.2  # generous, since to scale equal noise costs little
_SCORING_STEPS, _PRIOR_ROWS = 30, 2
_MOST_CORRELATION = 0.99


def noise_scales(residuals: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Each row's standard deviation, up to a factor, with a log variance that is linear in the orthonormal `basis`.

    All are 1 unless Koenker's test finds that they differ.
    """
    squares, n_rows = np.square(residuals).sum(axis=0), residuals.shape[1]
    if len(basis) < 2 or squares.std() < 1e-9:
        return np.ones(n_rows)
    statistic = np.square(basis @ (squares - squares.mean())).sum() / squares.var()
    if stats.chi2.sf(statistic, len(basis) - 1) > _UNEQUAL_LEVEL:
        return np.ones(n_rows)
    # Rows that the basis fits closely, as those of a tiny batch, borrow from the others.
    leverages = np.square(basis).sum(axis=0)
    squares = (squares / squares.mean() + _PRIOR_ROWS * leverages) / (1 + (_PRIOR_ROWS - 1) * leverages)
    logs = np.zeros(n_rows)
    for _ in range(_SCORING_STEPS):  # Fisher's scoring for a gamma regression
        step = (basis @ (squares * np.exp(-logs) - 1)) @ basis
        logs += step / max(np.abs(step).max(), 1)
    return np.exp(logs / 2)


def within_correlation(residuals: np.ndarray, membership: sparse.csr_array) -> float:
    """Of two rows of one group. `membership` is (rows, groups), and the residuals have mean 0."""
    sizes = membership.sum(axis=0)
    excess = np.square(residuals @ membership).sum() / max(np.square(residuals).sum(), 1e-300) - 1
    within = excess / (sizes @ sizes / sizes.sum() - 1)
    return float(np.clip(within, -_MOST_CORRELATION / (sizes.max() - 1), _MOST_CORRELATION))


@dataclass(frozen=True)
class Whitening:
    """Generalised least squares: after this map of the rows, their noise is equal and independent."""

    factors: np.ndarray  # of each row
    membership: sparse.csr_array | None = None
    within: float = 0.0  # the correlation in a group; 1 takes out all that its rows share

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        vectors = vectors * self.factors
        if self.membership is None or self.within <= 0:
            return vectors
        sizes = self.membership.sum(axis=0)
        taken = 1 - np.sqrt((1 - self.within) / (1 - self.within + sizes * self.within))
        return vectors - (vectors @ self.membership * (taken / sizes)) @ self.membership.T
