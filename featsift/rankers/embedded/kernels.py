"""Kernel matrices, and the SVM that is fitted to one."""

from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR

MOST_ITERATIONS = 2_000_000


def squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    if A.shape[1] == 1:
        return (A - B.T) ** 2
    return np.maximum((A**2).sum(axis=1)[:, None] + (B**2).sum(axis=1) - 2 * A @ B.T, 0.0)


def rbf_exponents(X: np.ndarray) -> tuple[np.ndarray, float]:
    """The RBF kernel's logarithm, and its gamma: scikit-learn's "scale"."""
    gamma = 1 / X.var(axis=0).sum()
    return -gamma * squared_distances(X, X), gamma


def dual_coefficients(svm: Any, n_rows: int) -> np.ndarray:
    """One a training row; zero off the support vectors."""
    a = np.zeros(n_rows)
    a[svm.support_] = svm.dual_coef_[0]
    return a


def fit_svm(
    K: np.ndarray, y: np.ndarray, costs: np.ndarray, for_classes: bool, tol: float = 1e-3
) -> tuple[np.ndarray, float]:
    """The a and b of f = Ka + b, where `costs` is each row's C."""
    model = (SVC if for_classes else SVR)(kernel="precomputed", tol=tol, max_iter=MOST_ITERATIONS)
    if for_classes:
        model.set_params(random_state=0)  # unused, but NumPy's global state is drawn from otherwise
    model.fit(K, y, sample_weight=costs)
    return dual_coefficients(model, len(y)), float(model.intercept_[0])


def fit_hard_margin(K: np.ndarray, y: np.ndarray, tol: float = 1e-3) -> tuple[np.ndarray, float]:
    """With a ridge on the diagonal of K, this is the SVM with the squared hinge loss."""
    return fit_svm(K, y, np.full(len(y), 1e12), for_classes=True, tol=tol)
