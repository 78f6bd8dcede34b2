"""Rankers from a lasso path (Tibshirani 1996): of least squares, and two of logistic regression."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

from featsift.rankers.embedded.base import SparseModel, sparsest_good
from featsift.rankers.embedded.design import Design
from featsift.stats.glm import LogisticLoss, Loss
from featsift.stats.lasso import PENALTY_RATIO, Fit, L1Problem

# This many entries are told apart by shortening the step; later ones in a step go by their weights.
EXACT_ENTRIES = 30


class Lasso(SparseModel):
    """Ranks by the penalty at which a feature enters the path, and keeps those with a weight at `alpha`.

    `alpha` is for a standardised target; by default it is chosen by cross-validation. Classes are -1 and 1.
    """

    alpha: float | None = Field(None, gt=0, allow_inf_nan=False)
    cv: int = Field(5, ge=2)

    def fit(self, design: Design, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        problem = L1Problem(design.X, Loss(y, design.weights))
        penalty = self.alpha or problem.cross_validated_penalty(design.folds(self.cv, seed))
        entries = _entry_penalties(problem, penalty)
        return np.where(problem.optimum(penalty).w != 0, entries, 0.0), entries


def _entry_penalties(problem: L1Problem, down_to: float) -> np.ndarray:
    """The penalty at which each column first has a weight; for one that never has, its last slope.

    The path is followed to `down_to`, and further while few columns have entered.
    """
    grid = problem.penalties()
    fit, penalty, ratio = problem.empty(), grid[0], PENALTY_RATIO
    entries = np.zeros(len(fit.w))
    while True:
        early = np.count_nonzero(entries) < min(EXACT_ENTRIES, len(entries))
        if entries.all() or (penalty <= down_to and (not early or penalty <= grid[-1])):
            return np.where(entries > 0, entries, np.minimum(np.abs(fit.slopes), penalty))
        trial = problem.solve(penalty * ratio, fit, precision=1e-4 if early else 1e-3)
        new = np.flatnonzero((trial.w != 0) & (entries == 0))
        if early and len(new) > 1 and ratio < 0.999:
            ratio = np.sqrt(ratio)
            continue
        if len(new):
            sizes = np.abs(trial.w[new])
            entries[new] = penalty * ratio ** (1 - sizes / sizes.max() / 2)
        fit, penalty, ratio = trial, penalty * ratio, max(ratio**2, PENALTY_RATIO)


class L1Logistic(SparseModel):
    """Ranks by |w|, then by the loss's slope. `C` is scikit-learn's; by default it is cross-validated."""

    tasks = ("classes",)

    C: float | None = Field(None, gt=0, allow_inf_nan=False)
    cv: int = Field(5, ge=2)

    def fit(self, design: Design, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        problem = L1Problem(design.X, LogisticLoss(y, design.weights))
        folds = [] if self.C else design.folds(self.cv, seed)
        penalty = 1 / (len(y) * self.C) if self.C else problem.cross_validated_penalty(folds)
        fit = problem.optimum(penalty)
        return np.abs(fit.w), np.abs(fit.slopes) / penalty


class Grafting(SparseModel):
    """Activates the weight of steepest slope and refits, while one exceeds `alpha` (Perkins et al. 2003).

    By default `alpha` is the largest whose cross-validated AUC is within a standard error of the best.
    """

    tasks = ("classes",)

    alpha: float | None = Field(None, gt=0, allow_inf_nan=False)
    cv: int = Field(5, ge=2)

    def fit(self, design: Design, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        problem = L1Problem(design.X, LogisticLoss(y, design.weights))
        grid = problem.penalties()[1:]

        def path(X: Any, y: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
            # Grafting would end at the same optima, only more slowly.
            return (fit.w for fit in L1Problem(X, LogisticLoss(y, weights)).path(grid))

        alpha = self.alpha or sparsest_good(design, y, grid, path, self.cv, seed) or grid[0]
        fit = _graft(problem, alpha)
        return np.abs(fit.w), np.abs(fit.slopes) / alpha


def _graft(problem: L1Problem, penalty: float) -> Fit:
    fit = problem.empty()
    for _ in range(10 * min(problem.X.shape)):
        active = fit.w != 0
        slopes = np.where(active, 0.0, np.abs(fit.slopes))
        if slopes.max() <= 1.02 * penalty:
            break
        # Past 100 weights a model grows by a hundredth, which leads to the same optimum in fewer fits.
        count = 1 + int(active.sum()) // 100
        active[slopes.argmax() if count == 1 else np.argsort(-slopes, kind="stable")[:count]] = True
        fit = problem.solve(penalty, fit, precision=1e-2, allowed=active)
    return problem.solve(penalty, fit, precision=1e-6)
