"""Lasso paths. `L1Problem` takes proximal Newton steps on a working set of columns, as glmnet does.

scikit-learn's saga is too slow on wide tables, and its liblinear penalises the intercept, has no warm
start and shares one random generator among all threads, so that its result depends on their timing.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from featsift.cancelling import checkpoint
from featsift.data.matrix import dense
from featsift.data.target import Fold
from featsift.kernels.jit import vector_kernel
from featsift.stats.cox_likelihood import (
    DIVERGED,
    RiskSets,
    empty_hazards,
    log_likelihood,
    maximise,
    ordered_design,
)
from featsift.stats.glm import Loss

MOST_NEWTON_STEPS = 100
MOST_SWEEPS = 200
PENALTY_RATIO = 0.8
# Cross-validation stops after this many penalties without a gain.
PATIENCE = 4
_COX_PRECISION = 1e-3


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


class Fit(NamedTuple):
    w: np.ndarray
    outputs: np.ndarray  # Xw + b, on every row
    residuals: np.ndarray  # minus the loss's gradient by the outputs
    slopes: np.ndarray  # minus its gradient by w


class L1Problem:
    """Minimise loss + penalty * |w|, with a free intercept. The loss's weights are scaled to sum to 1."""

    def __init__(self, X: Any, loss: Loss) -> None:
        self.X, self._transposed, self.loss = X, X.T, replace(loss, weights=loss.weights / loss.weights.sum())
        if sparse.issparse(X):
            self._arrays = X.data, X.indices, X.indptr.astype(np.int64)
        else:
            self._arrays = X.ravel(order="F"), None, np.arange(X.shape[1] + 1) * len(X)

    def empty(self) -> Fit:
        """The fit with an intercept only."""
        return self._fit(np.zeros(self.X.shape[1]), np.full(self.X.shape[0], self.loss.intercept()))

    def on_rows(self, rows: np.ndarray) -> Loss:
        """The loss of these rows alone."""
        weights = np.zeros_like(self.loss.weights)
        weights[rows] = self.loss.weights[rows]
        return replace(self.loss, weights=weights)

    def penalties(self) -> np.ndarray:
        """From the least penalty that leaves the model empty down to a thousandth of it; if wide, a hundredth."""
        largest = max(np.abs(self.empty().slopes).max(), 1e-9)
        return largest * PENALTY_RATIO ** np.arange(32 if self.X.shape[0] > self.X.shape[1] else 22)

    def path(self, penalties: Iterable[float], precision: float = 1e-2) -> Iterator[Fit]:
        """The fit at each of the falling `penalties`. Each starts from the last, which keeps the working set small."""
        fit = self.empty()
        for penalty in penalties:
            checkpoint()
            yield (fit := self.solve(penalty, fit, precision))

    def optimum(self, penalty: float) -> Fit:
        grid = self.penalties()[::2]
        *_, start = self.empty(), *self.path(grid[grid > penalty])
        return self.solve(penalty, start, precision=1e-6)

    def solve(self, penalty: float, fit: Fit, precision: float, allowed: np.ndarray | None = None) -> Fit:
        """Go on from `fit` until the optimality conditions hold to `precision` times the penalty."""
        tolerance = precision * penalty
        for _ in range(MOST_NEWTON_STEPS):
            active = fit.w != 0
            excess = np.abs(fit.slopes - penalty * np.sign(fit.w)) - penalty * ~active
            if allowed is not None:
                excess[~allowed] = 0.0
            worst = max(excess.max(), abs(fit.residuals.sum()))
            if worst <= tolerance:
                break
            waiting = np.flatnonzero(~active & (excess > tolerance))
            active[waiting[np.argsort(-excess[waiting], kind="stable")[: max(active.sum(), 20)]]] = True
            fit = self._step(fit, np.flatnonzero(active), penalty, worst / 30)
        return fit

    def _step(self, fit: Fit, columns: np.ndarray, penalty: float, tolerance: float) -> Fit:
        """A Newton step in these columns, halved until it gains."""
        w, curvature = fit.w.copy(), np.maximum(self.loss.curvature(fit.outputs), 1e-6 * self.loss.weights)
        z = descend(*self._arrays, columns, fit.residuals, curvature, w, penalty, tolerance)
        for _ in range(self.loss.most_halvings):
            saved = self.loss.total(fit.outputs) - self.loss.total(fit.outputs + z)
            if saved + 1e-14 >= penalty * (np.abs(w).sum() - np.abs(fit.w).sum()):
                break
            w, z = (w + fit.w) / 2, z / 2
        return self._fit(w, fit.outputs + z)

    def _fit(self, w: np.ndarray, outputs: np.ndarray) -> Fit:
        residuals = self.loss.residuals(outputs)
        return Fit(w, outputs, residuals, self._transposed @ residuals)

    def cross_validated_penalty(self, folds: list[Fold]) -> float:
        """The penalty of least held-out loss. The path stops once it is past that, before its costly end."""
        grid, tests, losses = self.penalties(), [self.on_rows(test) for _, test in folds], list[float]()
        paths = [L1Problem(self.X, self.on_rows(train)).path(grid) for train, _ in folds]
        for _, *fits in zip(grid, *paths, strict=True):
            losses.append(sum(test.total(fit.outputs) for test, fit in zip(tests, fits, strict=True)))
            if len(losses) - np.argmin(losses) > PATIENCE:
                break
        return float(grid[np.argmin(losses)])


class CoxPath(NamedTuple):
    coefficients: np.ndarray  # (penalty, column), for the penalties that were reached
    entries: np.ndarray  # the penalty at which each column first has a coefficient, interpolated; 0 if never
    slopes: np.ndarray  # each column's |score| at the last penalty: it enters when the penalty falls to this


def cox_path(X: Any, sets: RiskSets, penalties: np.ndarray, most_columns: int) -> CoxPath:
    """Maximise log partial likelihood / total weight - penalty * |coefficients|, for falling `penalties`.

    The path ends once `most_columns` columns have entered, or the model is saturated. This likelihood is no sum over
    rows, so its steps take the whole Hessian. With `L1Problem`'s diagonal one, cox-lasso takes three to five times as
    long (0.36 s against 0.08 s for 200 rows and 2,000 columns).
    """
    total, deaths, hazards = np.exp(sets.log_weights).sum(), sets.events.sum(), empty_hazards(sets)
    design, coef, working = np.zeros((0, len(sets.order))), np.zeros(0), np.zeros(0, dtype=np.intp)
    entries, residuals, path = np.zeros(X.shape[1]), np.zeros(X.shape[0]), []

    def slopes_now() -> np.ndarray:
        log_likelihood(sets, coef @ design, hazards)
        residuals[sets.order] = hazards.residuals / total
        return np.abs(residuals @ X)

    slopes = slopes_now()
    previous = slopes.max()
    for penalty in penalties if deaths else ():
        checkpoint()
        before, status = slopes, 0
        while True:
            asking = slopes > penalty * (1 + 1e-9)
            asking[working] = False
            # The strongest few at a time: most of the others stop asking once those are in.
            joining = np.flatnonzero(asking)[np.argsort(-slopes[asking], kind="stable")[: 10 + len(working)]]
            if not len(joining) and slopes is not before:
                break
            design = np.vstack([design, ordered_design(sets, dense(X[:, joining]))])
            working, coef = np.append(working, joining), np.append(coef, np.zeros(len(joining)))
            status = maximise(sets, design, coef, 0.0, np.full(len(coef), penalty * total), _COX_PRECISION)
            slopes = slopes_now()
        if status == DIVERGED:
            break
        path.append(np.bincount(working, coef, X.shape[1]))
        new = np.flatnonzero((coef != 0) & (entries[working] == 0))
        # Between two penalties, a column's slope first closes on the penalty, then would have passed it.
        short = np.maximum(previous - before[working[new]], 0.0)
        past = np.abs(coef[new]) * design[new].var(axis=1) * deaths / total
        entries[working[new]] = penalty + max(previous - penalty, 0.0) * past / (short + past)
        saturated = np.count_nonzero(coef) >= np.count_nonzero(sets.events)
        if saturated or np.count_nonzero(entries) >= most_columns:
            break
        stays = (slopes[working] > 0.8 * penalty) | (coef != 0)
        design, coef, working, previous = design[stays], coef[stays], working[stays], penalty
    return CoxPath(np.reshape(path, (len(path), X.shape[1])), entries, slopes)
