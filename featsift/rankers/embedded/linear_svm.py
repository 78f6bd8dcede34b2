"""Linear SVMs, by the solver that suits the table's shape."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import safe_sparse_dot

from featsift.cancelling import checkpoint
from featsift.kernels.jit import kernel
from featsift.rankers.embedded.design import Design
from featsift.rankers.embedded.kernels import fit_hard_margin, fit_svm

Loss = Literal["auto", "hinge", "squared-hinge"]

# The hinge is solved on the rows' Gram matrix, which bounds the rows.
AUTO_HINGE_ROWS = 500
MOST_GRAM_ROWS = 5_000


@kernel
def _dual_sweep(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    order: np.ndarray,
    y: np.ndarray,
    ridge: np.ndarray,
    alpha: np.ndarray,
    w: np.ndarray,
) -> float:
    """One pass of dual coordinate descent for the squared hinge (Hsieh et al. 2008) over CSR rows.

    Updates `alpha` and `w`, whose last entry is the intercept. Returns the largest projected gradient.
    """
    largest = 0.0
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
        self, design: Design, targets: list[np.ndarray], C: float, loss: Loss, tol: float = 1e-3
    ) -> None:
        self.targets, self.for_classes, self.costs = targets, design.for_classes, C * design.weights
        self.hinge = loss == "hinge" or (loss == "auto" and len(self.costs) <= AUTO_HINGE_ROWS)
        self._tol = tol  # of the hinge's solver
        self._alphas = np.zeros((len(targets), len(self.costs)))  # warm starts for the dual

    def weights(self, X: Any, each: Callable[..., Iterable[Any]] = map) -> np.ndarray:
        """Shape (targets, columns)."""
        n_rows, width = X.shape
        if self.hinge:
            gram = safe_sparse_dot(X, X.T, dense_output=True)
            duals = each(lambda y: fit_svm(gram, y, self.costs, self.for_classes, self._tol)[0], self.targets)
            return np.array(list(duals)) @ X
        if not self.for_classes:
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
            if _dual_sweep(X.data, X.indices, X.indptr, rng.permutation(len(y)), y, ridge, alpha, w) < 1e-2:
                break
        return w[:-1]
