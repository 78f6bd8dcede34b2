"""Least squares and logistic regression with an L1 penalty, by proximal Newton steps (as in glmnet).

scikit-learn's saga is too slow on wide tables, and its liblinear penalises the intercept, has no warm
start and shares one random generator among all threads, so that its result depends on their timing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from featsift.data.target import Fold
from featsift.kernels.jit import vector_kernel

MOST_NEWTON_STEPS = 100
MOST_SWEEPS = 200
PENALTY_RATIO = 0.8
# Cross-validation stops after this many penalties without a gain.
PATIENCE = 4


@vector_kernel
def descend(
    values: np.ndarray,
    rows: np.ndarray | None,
    starts: np.ndarray,
    columns: np.ndarray,
    residuals: np.ndarray,
    curvature: np.ndarray,
    w: np.ndarray,
    penalty: float,
    tolerance: float,
) -> np.ndarray:
    """Minimise sum(curvature * z**2 / 2 - residuals * z) + penalty * |w| over `w[columns]`, in place.

    Returns z, the change in the outputs of the rows, that of the intercept included. X is given as
    CSC arrays, with no `rows` if it is dense. Columns are centred implicitly.
    """
    mass, net_residual = curvature.sum(), residuals.sum()
    z = np.zeros(len(residuals))
    means, spreads = np.zeros(len(columns)), np.zeros(len(columns))
    for place, j in enumerate(columns):
        start, first, second = starts[j], 0.0, 0.0
        for k, x in enumerate(values[start : starts[j + 1]]):
            weighted = x * curvature[k if rows is None else rows[start + k]]
            first += weighted
            second += weighted * x
        means[place] = first / mass
        spread = second - first * first / mass
        spreads[place] = spread if spread > 1e-12 * second else 0.0
    for _ in range(MOST_SWEEPS):
        largest = 0.0
        for place, j in enumerate(columns):
            if spreads[place] == 0.0:
                continue
            start = starts[j]
            column = values[start : starts[j + 1]]
            slope = w[j] * spreads[place] - means[place] * net_residual
            for k in range(len(column)):
                i = k if rows is None else rows[start + k]
                slope += column[k] * (residuals[i] - curvature[i] * z[i])
            # The margin keeps rounding from giving a weight to the copy of a column in the model.
            excess = abs(slope) - penalty
            new = np.sign(slope) * excess / spreads[place] if excess > 1e-9 * penalty else 0.0
            change = new - w[j]
            if change != 0.0:
                w[j] = new
                for k in range(len(column)):
                    z[k if rows is None else rows[start + k]] += change * column[k]
                net_residual -= change * means[place] * mass
                largest = max(largest, abs(change) * spreads[place])
        if largest <= tolerance:
            break
    shift = net_residual / mass
    for i in range(len(z)):
        z[i] += shift
    return z


@dataclass(frozen=True)
class Fit:
    w: np.ndarray
    outputs: np.ndarray  # Xw + b, on every row
    slopes: np.ndarray  # minus the loss's gradient by w


class L1Problem:
    """Weighted mean loss + penalty * |w|, with a free intercept. A row of weight zero is held out."""

    def __init__(self, X: Any, y: np.ndarray, weights: np.ndarray, logistic: bool) -> None:
        self.X, self.y, self.weights, self.logistic = X, y, weights / weights.sum(), logistic
        self._transposed = X.T
        self._arrays: tuple[Any, ...]
        if sparse.issparse(X):
            self._arrays = X.data, X.indices, X.indptr.astype(np.int64)
        else:
            self._arrays = X.ravel(order="F"), None, np.arange(X.shape[1] + 1) * len(y)

    def empty(self) -> Fit:
        """The fit with an intercept only."""
        mean = self.weights @ self.y
        intercept = 2 * np.arctanh(np.clip(mean, -1 + 1e-9, 1 - 1e-9)) if self.logistic else mean
        return self._fit(np.zeros(self.X.shape[1]), np.full(len(self.y), intercept))

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, -self.y * outputs) if self.logistic else (self.y - outputs) ** 2 / 2

    def solve(self, penalty: float, fit: Fit, precision: float, allowed: np.ndarray | None = None) -> Fit:
        """Go on from `fit` until the optimality conditions hold to `precision` times the penalty."""
        tolerance = precision * penalty
        for _ in range(MOST_NEWTON_STEPS):
            active = fit.w != 0
            excess = np.abs(fit.slopes - penalty * np.sign(fit.w)) - penalty * ~active
            if allowed is not None:
                excess[~allowed] = 0.0
            residuals = self._residuals(fit.outputs)
            worst = max(excess.max(), abs(residuals.sum()))
            if worst <= tolerance:
                break
            waiting = np.flatnonzero(~active & (excess > tolerance))
            active[waiting[np.argsort(-excess[waiting], kind="stable")[: max(active.sum(), 20)]]] = True
            w = fit.w.copy()
            curvature = self._curvature(fit.outputs)
            z = descend(*self._arrays, np.flatnonzero(active), residuals, curvature, w, penalty, worst / 30)
            fit = self._damped(fit, w, z, penalty)
        return fit

    def _damped(self, fit: Fit, w: np.ndarray, z: np.ndarray, penalty: float) -> Fit:
        if self.logistic:
            before = self.weights @ self.losses(fit.outputs) + penalty * np.abs(fit.w).sum()
            for _ in range(30):
                if self.weights @ self.losses(fit.outputs + z) + penalty * np.abs(w).sum() <= before + 1e-14:
                    break
                w, z = (w + fit.w) / 2, z / 2
        return self._fit(w, fit.outputs + z)

    def _fit(self, w: np.ndarray, outputs: np.ndarray) -> Fit:
        return Fit(w, outputs, self._transposed @ self._residuals(outputs))

    def _residuals(self, outputs: np.ndarray) -> np.ndarray:
        return self.weights * (self.y * expit(-self.y * outputs) if self.logistic else self.y - outputs)

    def _curvature(self, outputs: np.ndarray) -> np.ndarray:
        if not self.logistic:
            return self.weights
        chance = expit(outputs)
        return self.weights * np.maximum(chance * (1 - chance), 1e-6)


def penalties(problem: L1Problem) -> np.ndarray:
    """From the least penalty that leaves the model empty down to a thousandth of it; if wide, a hundredth."""
    n_rows, width = problem.X.shape
    largest = max(np.abs(problem.empty().slopes).max(), 1e-9)
    return largest * PENALTY_RATIO ** np.arange(32 if n_rows > width else 22)


def cross_validated_penalty(problem: L1Problem, folds: list[Fold]) -> float:
    """The penalty of least held-out loss. The path stops once it is past that, before its costly end."""
    parts = []
    for train, _ in folds:
        weights = np.zeros_like(problem.weights)
        weights[train] = problem.weights[train]
        parts.append(L1Problem(problem.X, problem.y, weights, problem.logistic))
    fits = [part.empty() for part in parts]
    grid = penalties(problem)
    losses: list[float] = []
    for penalty in grid:
        fits = [part.solve(penalty, fit, precision=1e-2) for part, fit in zip(parts, fits, strict=True)]
        losses.append(
            sum(
                problem.weights[test] @ problem.losses(fit.outputs)[test]
                for fit, (_, test) in zip(fits, folds, strict=True)
            )
        )
        if len(losses) - np.argmin(losses) > PATIENCE:
            break
    return float(grid[np.argmin(losses)])


def solve_along_path(problem: L1Problem, penalty: float) -> Fit:
    """Warm starts from larger penalties keep the working set small."""
    fit = problem.empty()
    for larger in penalties(problem)[::2]:
        if larger > penalty:
            fit = problem.solve(larger, fit, precision=1e-2)
    return problem.solve(penalty, fit, precision=1e-6)
