"""Estimates of a hard-margin SVM's error. Each returns its value and its gradient by the kernel matrix."""

import numpy as np
from scipy import linalg
from scipy.special import expit
from sklearn.svm import OneClassSVM

from featsift.data.target import Fold
from featsift.rankers.embedded.kernels import MOST_ITERATIONS, dual_coefficients, fit_hard_margin

SHARPNESS = 5.0  # of the sigmoid that stands in for counting errors
TOLERANCE = 1e-7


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
