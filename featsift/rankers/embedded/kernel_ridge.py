"""Recursive elimination with Gaussian kernel ridge regression."""

import numpy as np
from pydantic import Field
from scipy.linalg import cho_factor, cho_solve

from featsift.data.sampling import codes_of
from featsift.rankers.embedded.design import Design
from featsift.rankers.embedded.elimination import Elimination, Importance
from featsift.rankers.embedded.kernels import rbf_exponents
from featsift.rankers.embedded.sampled import Sampled, balanced_weights
from featsift.rankers.protocol import Context


def scale_slopes(X: np.ndarray, K: np.ndarray, Y: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """How fast the training objective falls as each column's squared scale in the kernel grows, up to a factor.

    The objective is y'(K + 1 + 1/costs)⁻¹y, summed over the targets; the 1 stands for an intercept.
    """
    system = K + 1.0
    system[np.diag_indices_from(system)] += 1 / costs
    duals = cho_solve(cho_factor(system.T, overwrite_a=True, check_finite=False), Y, check_finite=False)
    pairs = duals @ duals.T * K
    return ((pairs @ X) * X).sum(axis=0) - pairs.sum(axis=1) @ X**2


class KernelRidgeRfe(Sampled, Elimination):
    """Like kernel SVM-RFE with the squared loss and a first-order criterion.

    One factorisation then serves all classes and one matrix product all features.
    """

    narrow = 20

    C: float = Field(2.0, gt=0, le=1e8)
    step: float | None = Field(0.1, gt=0, allow_inf_nan=False)

    def importance(self, design: Design, context: Context) -> Importance:
        weights, Y = balanced_weights(design), np.column_stack(design.targets)
        Y -= weights @ Y / weights.sum()

        def slopes(columns: np.ndarray) -> np.ndarray:
            X = design.X[:, columns]
            by_column = scale_slopes(X, np.exp(rbf_exponents(X)[0]), Y, self.C * weights)
            return np.bincount(codes_of(design.owner[columns]), by_column)

        return slopes
