"""Scaling factors of an RBF SVM (Weston et al. 2000; Chapelle et al. 2002)."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import linalg
from scipy.special import expit
from sklearn.svm import OneClassSVM

from featsift.data.target import Fold
from featsift.rankers.embedded.base import Embedded
from featsift.rankers.embedded.design import Design
from featsift.rankers.embedded.svm import (
    MOST_ITERATIONS,
    dual_coefficients,
    fit_hard_margin,
    squared_distances,
)
from featsift.rankers.protocol import Context, Scores

SHARPNESS = 5.0  # of the sigmoid that stands in for counting errors
TOLERANCE = 1e-7


# An estimate of a hard-margin SVM's error: from the kernel matrix and y, its value and its gradient by that matrix.
Criterion = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]


def radius_margin(K: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """R^2 |w|^2, where R is the radius of the smallest ball around the rows."""
    a, _ = fit_hard_margin(K, y, TOLERANCE)
    # With a constant diagonal, the smallest ball is a one-class SVM whose coefficients sum to 1.
    ball = OneClassSVM(kernel="precomputed", nu=1 / len(y), tol=TOLERANCE, max_iter=MOST_ITERATIONS).fit(K)
    beta = dual_coefficients(ball, len(y))
    radius, norm = beta @ K.diagonal() - beta @ K @ beta, a @ K @ a
    return radius * norm, norm * (np.diag(beta) - np.outer(beta, beta)) - radius * np.outer(a, a)


def span(K: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """A smoothed count of leave-one-out errors, from the spans of the support vectors."""
    support, inverse = _support_system(K, y, np.arange(len(y)))
    inverse = inverse[:-1, :-1]
    a = inverse @ y[support]
    spans = 1 / inverse.diagonal()
    changes = y[support] * a * spans
    errors = expit(SHARPNESS * (changes - 1))
    slopes = SHARPNESS * errors * (1 - errors) * spans
    gradient = np.zeros_like(K)
    through_spans, through_a = (inverse * slopes * changes) @ inverse, inverse @ (slopes * y[support])
    gradient[np.ix_(support, support)] = through_spans - np.outer(through_a, a)
    return errors.sum(), gradient


def validation(K: np.ndarray, y: np.ndarray, fold: Fold) -> tuple[float, np.ndarray]:
    """The smoothed error rate on held-out rows."""
    train, test = fold
    gradient = np.zeros_like(K)
    if np.ptp(y[train]) == 0:
        return 0.0, gradient
    support, inverse = _support_system(K, y, train)
    solution = inverse[:, :-1] @ y[support]
    inputs = np.column_stack([K[np.ix_(test, support)], np.ones(len(test))])
    errors = expit(-SHARPNESS * y[test] * (inputs @ solution))
    slopes = -SHARPNESS * y[test] * errors * (1 - errors) / len(test)
    gradient[np.ix_(test, support)] = np.outer(slopes, solution[:-1])
    gradient[np.ix_(support, support)] = -np.outer(inverse[:-1] @ (slopes @ inputs), solution[:-1])
    return errors.mean(), gradient


def _support_system(K: np.ndarray, y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The support vectors among `rows`, and the inverse of M in M (a, b) = (y, 0)."""
    support = rows[fit_hard_margin(K[np.ix_(rows, rows)], y[rows], TOLERANCE)[0] != 0]
    system = np.ones((len(support) + 1, len(support) + 1))
    system[:-1, :-1], system[-1, -1] = K[np.ix_(support, support)], 0.0
    return support, linalg.inv(system)


class SvmScaling(Embedded):
    """Descends an estimate of the error by each feature's scale, within [0, 1], and ranks by the scales."""

    tasks = ("classes",)
    uses_weights = False
    takes_sparse = False

    criterion: Literal["radius-margin", "span", "validation"] = "radius-margin"
    C: float = Field(1.0, gt=0, le=1e6)
    steps: int = Field(30, ge=1)

    @property
    def most_rows(self) -> int:  # type: ignore[override]
        return 1_000 if self.criterion == "span" else 2_000

    def most_columns(self, n_rows: int) -> int:
        return min(20_000, 4_000_000_000 // n_rows**2)

    def score_design(self, design: Design, context: Context) -> Scores:
        criterion: Criterion = span if self.criterion == "span" else radius_margin
        if self.criterion == "validation":
            criterion = partial(validation, fold=design.folds(3, context.seed)[-1])
        scales = context.map(lambda y: self._descend(design, y, criterion), design.targets)
        return Scores(np.sum(list(scales), axis=0))

    def objective(
        self, design: Design, y: np.ndarray, criterion: Criterion, scales: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The criterion and its gradient by `scales`, which has one entry a feature."""
        X = design.X
        scaled = X * scales[design.owner]
        K = np.exp(-squared_distances(scaled, scaled))
        value, by_kernel = criterion(K + np.eye(len(y)) / self.C, y)
        pairs = (by_kernel + by_kernel.T) * K
        by_squared_scale = np.einsum("ij,ij->j", X, pairs @ X) - pairs.sum(axis=1) @ X**2
        return value, 2 * scales * design.total(by_squared_scale)

    def _descend(self, design: Design, y: np.ndarray, criterion: Criterion) -> np.ndarray:
        start = 1 / np.sqrt(len(design.features))
        scales = design.spread(np.full(len(design.features), start))
        value, gradient = self.objective(design, y, criterion, scales)
        visited, stride = [scales], start / 4
        while len(visited) <= self.steps and stride > start / 1000:
            direction = np.where((scales == 1) & (gradient < 0), 0.0, -gradient)
            if np.abs(direction).max() < 1e-12:
                break
            # A scale of zero has no gradient and could never return, so a step at most halves it.
            trial = np.clip(scales + stride * direction / np.abs(direction).max(), scales / 2, 1.0)
            trial_value, trial_gradient = self.objective(design, y, criterion, trial)
            if trial_value < value:
                scales, value, gradient, stride = trial, trial_value, trial_gradient, min(1.5 * stride, 0.5)
                visited.append(scales)
            else:
                stride /= 3
        # Of two scales that end at the bound, the one that got there first wins.
        return scales + 1e-6 * np.mean(visited, axis=0)
