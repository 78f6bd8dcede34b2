"""Fitting SVMs: to a kernel matrix, and linear ones by the solver that suits the table's shape."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.extmath import safe_sparse_dot

from featsift.cancelling import checkpoint
from featsift.kernels.jit import kernel
from featsift.rankers.embedded.design import Design

MOST_ITERATIONS = 2_000_000
SvmLoss = Literal["auto", "hinge", "squared-hinge"]

# The hinge is solved on the rows' Gram matrix, which bounds the rows.
AUTO_HINGE_ROWS = 500
MOST_GRAM_ROWS = 5_000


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
    K: np.ndarray, y: np.ndarray, costs: np.ndarray, svm: type, tol: float = 1e-3
) -> tuple[np.ndarray, float]:
    """The a and b of f = Ka + b, where `costs` is each row's C, and `svm` is SVC or SVR."""
    model = svm(kernel="precomputed", tol=tol, max_iter=MOST_ITERATIONS)
    model.random_state = 0  # unused, but NumPy's global state is drawn from otherwise
    model.fit(K, y, sample_weight=costs)
    return dual_coefficients(model, len(y)), float(model.intercept_[0])


def fit_hard_margin(K: np.ndarray, y: np.ndarray, tol: float = 1e-3) -> tuple[np.ndarray, float]:
    """With a ridge on the diagonal of K, this is the SVM with the squared hinge loss."""
    return fit_svm(K, y, np.full(len(y), 1e12), SVC, tol=tol)


@kernel
def _dual_sweep(
    X: tuple, order: np.ndarray, y: np.ndarray, ridge: np.ndarray, alpha: np.ndarray, w: np.ndarray
) -> float:
    """One pass of dual coordinate descent for the squared hinge (Hsieh et al. 2008) over CSR arrays `X`.

    Updates `alpha` and `w`, whose last entry is the intercept. Returns the largest projected gradient.
    """
    (values, columns, starts), largest = X, 0.0
    for i in order:
        output, norm = w[-1], 1.0
        for k in range(starts[i], starts[i + 1]):
            output += values[k] * w[columns[k]]
            norm += values[k] * values[k]
        gradient = y[i] * output - 1.0 + ridge[i] * alpha[i]
        change = max(-gradient / (norm + ridge[i]), -alpha[i])
        if change != 0.0:
            largest = max(largest, abs(gradient))
            alpha[i] += change
            w[-1] += change * y[i]
            for k in range(starts[i], starts[i + 1]):
                w[columns[k]] += change * y[i] * values[k]
    return largest


class LinearSvms:
    """One SVM a target, to be refitted as columns are dropped or rescaled."""

    def __init__(
        self, design: Design, targets: list[np.ndarray], C: float, loss: SvmLoss, tol: float = 1e-3
    ) -> None:
        self.design, self.targets, self.costs = design, targets, C * design.weights
        self.hinge = loss == "hinge" or (loss == "auto" and len(self.costs) <= AUTO_HINGE_ROWS)
        self._tol = tol  # of the hinge's solver
        self._alphas = np.zeros((len(targets), len(self.costs)))  # warm starts for the dual

    def weights(self, X: Any, each: Callable[..., Iterable[Any]] = map) -> np.ndarray:
        """Shape (targets, columns)."""
        n_rows, width = X.shape
        if self.hinge:
            gram = safe_sparse_dot(X, X.T, dense_output=True)
            duals = each(lambda y: fit_svm(gram, y, self.costs, self.design.svm, self._tol)[0], self.targets)
            return np.array(list(duals)) @ X
        if self.design.data.task != "classes":
            ridge = Ridge(alpha=0.5).fit(X, np.column_stack(self.targets), sample_weight=self.costs)
            return ridge.coef_.reshape(-1, width)
        if sparse.issparse(X):
            X = X.tocsr()
            if width >= n_rows:
                return np.array(list(each(lambda t: self._dual(X, t), range(len(self.targets)))))
            X.indices, X.indptr = sparse.safely_cast_index_arrays(X)
        elif n_rows <= min(width, MOST_GRAM_ROWS):
            gram = X @ X.T + np.diag(0.5 / self.costs)
            return np.array(list(each(lambda y: fit_hard_margin(gram, y)[0], self.targets))) @ X
        else:
            X = np.ascontiguousarray(X)
        return np.array(list(each(lambda y: self._primal(X, y), self.targets)))

    def _primal(self, X: Any, y: np.ndarray) -> np.ndarray:
        return LinearSVC(dual=False, random_state=0).fit(X, y, sample_weight=self.costs).coef_[0]

    def _dual(self, X: Any, target: int) -> np.ndarray:
        # liblinear's dual solver has no warm start, and all threads share its random generator.
        y, alpha, ridge = self.targets[target], self._alphas[target], 0.5 / self.costs
        w = np.append(X.T @ (alpha * y), alpha @ y)
        rng = np.random.default_rng(target)
        for _ in range(1000):
            checkpoint()
            if _dual_sweep((X.data, X.indices, X.indptr), rng.permutation(len(y)), y, ridge, alpha, w) < 1e-2:
                break
        return w[:-1]
