"""Sparse linear SVMs that are solved as linear programs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.optimize import linprog

from featsift.errors import RunError
from featsift.rankers.embedded.base import Embedded
from featsift.rankers.embedded.design import Design
from featsift.rankers.protocol import Context, Scores


class Solution(NamedTuple):
    w: np.ndarray
    loss: float  # the weighted sum of hinge losses
    slopes: np.ndarray  # what a unit of each weight would save; at most its cost


def solve_l1_svm(X: Any, y: np.ndarray, row_costs: np.ndarray, column_costs: np.ndarray) -> Solution:
    """Minimise column_costs . |w| + row_costs . hinge, with w = u - v for u, v >= 0.

    Few weights are non-zero, so columns join the program only when their slope exceeds their cost.
    """
    n_rows = len(y)
    inside = np.zeros(X.shape[1], dtype=bool)
    excess = np.abs(X.T @ (y - y.mean()))
    waiting = np.arange(X.shape[1])
    while len(waiting):
        inside[waiting[np.argsort(-excess[waiting], kind="stable")[: max(200, inside.sum())]]] = True
        signed = sparse.diags(y) @ sparse.csc_matrix(X[:, inside])
        width = signed.shape[1]
        result = linprog(
            np.concatenate([column_costs[inside], column_costs[inside], row_costs, [0.0]]),
            A_ub=-sparse.hstack([signed, -signed, sparse.eye(n_rows), sparse.csc_matrix(y[:, None])]),
            b_ub=-np.ones(n_rows),
            bounds=[(0, None)] * (2 * width + n_rows) + [(None, None)],
        )
        if not result.success:
            raise RunError(f"The SVM's linear program failed: {result.message} Use l1-logistic instead.")
        slopes = np.abs(X.T @ (y * result.ineqlin.marginals))
        excess = slopes - column_costs
        waiting = np.flatnonzero(~inside & (excess > 1e-7))
    w = np.zeros(X.shape[1])
    w[inside] = result.x[:width] - result.x[width : 2 * width]
    w[np.abs(w) < 1e-9] = 0.0
    return Solution(w, row_costs @ result.x[2 * width : -1], slopes)


class L1Svm(Embedded):
    """Minimises |w| + C * hinge loss. Ranks by |w|, then by the dual's slope."""

    tasks = ("classes",)

    C: float = Field(1.0, gt=0, allow_inf_nan=False)

    def most_rows(self) -> int:
        return 5_000

    def most_columns(self, n_rows: int) -> int:
        # Columns beyond the number of rows cost little, since most never join the program.
        return 50_000 if n_rows <= 500 else 1_000_000 // n_rows

    def score_design(self, design: Design, context: Context) -> Scores:
        def fit(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            solutions = list(self.solutions(design.X, y, self.C * design.weights))
            return np.abs(solutions[-1].w), solutions[0].slopes

        return design.selection(list(context.map(fit, design.targets)))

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
            if np.allclose(new.w, last.w, atol=1e-6):
                return
            last = new
