"""Linear SVMs with few weights: by linear programs, or by rescaling the columns."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.optimize import linprog

from featsift.cancelling import checkpoint
from featsift.errors import RunError
from featsift.rankers.embedded.base import SparseModel, sparsest_good
from featsift.rankers.embedded.design import Design
from featsift.rankers.embedded.svm import LinearSvms

FIRST_COLUMNS = 60
VANISHED = 1e-6  # of the largest scale
SETTLED = 1e-4  # a relative change of every scale, at which the rounds end
# C times the rows. A hinge SVM on standardised columns starts to meet its margins at about the first.
TOTAL_COSTS = 2 * 3.0 ** np.arange(8)


class Solution(NamedTuple):
    w: np.ndarray
    loss: float  # the weighted sum of hinge losses
    slopes: np.ndarray  # what a unit of each weight would save; at most its cost


def solve_l1_svm(X: Any, y: np.ndarray, row_costs: np.ndarray, column_costs: np.ndarray) -> Solution:
    """Minimise column_costs . |w| + row_costs . hinge, by the dual, which has a constraint a column only.

    That maximises sum(a) for 0 <= a <= row_costs, a . y = 0 and |X'(a * y)| <= column_costs; w is its
    multipliers. Few weights are non-zero, so columns join the program only when their slope exceeds their cost.
    """
    n_rows = len(y)
    inside = np.zeros(X.shape[1], dtype=bool)
    excess = np.abs(X.T @ (y - y.mean()))
    waiting = np.arange(X.shape[1])
    while len(waiting):
        checkpoint()
        steepest = waiting[np.argsort(-excess[waiting], kind="stable")]
        inside[steepest[: max(FIRST_COLUMNS, inside.sum())]] = True
        costs = column_costs[inside]
        signed = sparse.vstack([sparse.csr_matrix(X[:, inside].T), sparse.csr_matrix(np.ones(n_rows))])
        result = linprog(
            np.append(-np.ones(n_rows), np.zeros(len(costs))),
            A_eq=sparse.hstack([signed @ sparse.diags(y), sparse.eye(len(costs) + 1, len(costs))]),
            b_eq=np.zeros(len(costs) + 1),
            bounds=np.column_stack([np.append(np.zeros(n_rows), -costs), np.append(row_costs, costs)]),
            options={"presolve": False},
        )
        if not result.success:
            raise RunError(f"The SVM's linear program failed: {result.message} Use l1-logistic instead.")
        slopes = np.abs(X.T @ (y * result.x[:n_rows]))
        excess = slopes - column_costs
        waiting = np.flatnonzero(~inside & (excess > 1e-7))
    w = np.zeros(X.shape[1])
    w[inside] = -result.eqlin.marginals[:-1]
    w[np.abs(w) < 1e-9] = 0.0
    return Solution(w, -result.fun - column_costs @ np.abs(w), slopes)


def costs_to_try(X: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Values of C, doubling from one below which the model is surely empty."""
    totals = np.where(y > 0, weights[y > 0].sum(), weights[y < 0].sum())
    steepest = np.abs(X.T @ (y * weights * totals.min() / totals)).max()
    return 2.0 ** np.arange(0.5, 12) / max(steepest, 1.0)


class L1Svm(SparseModel):
    """Minimises |w| + C * hinge loss. Ranks by |w|, then by the dual's slope.

    By default `C` is the smallest whose cross-validated AUC is within a standard error of the best.
    """

    tasks = ("classes",)
    most_rows = 5_000

    C: float | None = Field(None, gt=0, allow_inf_nan=False)
    cv: int = Field(3, ge=2)

    def most_columns(self, n_rows: int) -> int:
        # Columns beyond the number of rows cost little, since most never join the program.
        return 50_000 if n_rows <= 500 else 1_000_000 // n_rows

    def fit(self, design: Design, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        grid = costs_to_try(design.X, y, design.weights)

        def path(X: Any, y: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
            return (list(self.solutions(X, y, C * weights))[-1].w for C in grid)

        C = self.C or sparsest_good(design, y, grid, path, self.cv, seed) or 1.0
        solutions = list(self.solutions(design.X, y, C * design.weights))
        return np.abs(solutions[-1].w), solutions[0].slopes

    def solutions(self, X: Any, y: np.ndarray, row_costs: np.ndarray) -> Iterator[Solution]:
        yield solve_l1_svm(X, y, row_costs, np.ones(X.shape[1]))


class Fsv(L1Svm):
    """Minimises sum(1 - exp(-steepness * |w|)) + C * hinge loss (Bradley and Mangasarian 1998).

    It starts from the L1 SVM, and each round solves the program whose costs are the penalty's tangent.
    """

    steepness: float = Field(5.0, gt=0, allow_inf_nan=False)
    rounds: int = Field(20, ge=1)

    def solutions(self, X: Any, y: np.ndarray, row_costs: np.ndarray) -> Iterator[Solution]:
        (last,) = super().solutions(X, y, row_costs)
        yield last
        for _ in range(self.rounds):
            new = solve_l1_svm(X, y, row_costs, self.steepness * np.exp(-self.steepness * np.abs(last.w)))
            yield new
            if not new.w.any() or np.allclose(new.w, last.w, atol=1e-6):
                return
            last = new


class Arom(SparseModel):
    """Multiplies each column's scale by its weight in a linear SVM, again and again (Weston et al. 2003).

    Columns that last are kept and ranked by their scale; the others by how long they lasted. By default `C`
    is the smallest whose cross-validated loss is within a standard error of the best. Unlike in the paper, the
    margin is soft, and the scales are divided by the largest after each round.
    """

    C: float | None = Field(None, gt=0, allow_inf_nan=False)
    rounds: int = Field(20, ge=1)
    cv: int = Field(3, ge=2)

    def fit(self, design: Design, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        grid = TOTAL_COSTS / len(y)

        def path(X: Any, y: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
            return (self._rescale(replace(design, X=X, weights=weights), y, C, tol=1e-3)[2] for C in grid)

        C = self.C or sparsest_good(design, y, grid, path, self.cv, seed) or 1.0
        scales, lasted, _ = self._rescale(design, y, C, tol=VANISHED / 10)
        return scales, lasted

    def _rescale(self, design: Design, y: np.ndarray, C: float, tol: float) -> tuple[np.ndarray, ...]:
        """Each column's last scale, the share of the rounds that it lasted, and its weight in the last SVM."""
        svm = LinearSvms(design, [y], C, "auto", tol)
        scales, lasted = np.ones(len(design.owner)), np.zeros(len(design.owner))
        for done in range(self.rounds):
            checkpoint()
            left = np.flatnonzero(scales)
            X = design.X[:, left]
            X = X @ sparse.diags(scales[left]) if sparse.issparse(X) else X * scales[left]
            w = np.zeros(len(scales))
            w[left] = scales[left] * svm.weights(X)[0]
            # With a soft margin, scales that all shrink would weaken the next fit and shrink further.
            last, scales = scales, np.abs(w) / (np.abs(w).max() or 1.0)
            # The fraction orders those that vanish in the same round.
            lasted[left] = done + scales[left]
            scales[scales <= VANISHED] = 0.0
            if not scales.any() or np.allclose(scales, last, rtol=SETTLED, atol=0):
                break
        return scales, lasted / self.rounds, w
