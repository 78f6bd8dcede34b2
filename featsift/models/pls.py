"""Partial least squares that chooses its own number of components."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import KFold


def pls_path(X: np.ndarray, Y: np.ndarray, most: int) -> np.ndarray:
    """Coefficients (components, columns, targets) with 1 to `most` components, for centred X and Y.

    One pass gives them all (Dayal and MacGregor 1997). Past the rank of X they stay the same.
    """
    covariance = X.T @ Y
    floor = 1e-10 * np.linalg.norm(covariance)
    rotations, loadings = np.zeros((most, X.shape[1])), np.zeros((most, X.shape[1]))
    steps = np.zeros((most, *covariance.shape))
    for component in range(most):
        directions, strengths, _ = np.linalg.svd(covariance, full_matrices=False)
        if strengths[0] <= floor:
            break
        rotation = directions[:, 0] - (loadings @ directions[:, 0]) @ rotations
        scores = X @ rotation
        energy = scores @ scores
        rotations[component], loadings[component] = rotation, scores @ X / energy
        response = rotation @ covariance / energy
        covariance = covariance - energy * np.outer(loadings[component], response)
        steps[component] = np.outer(rotation, response)
    return steps.cumsum(axis=0)


class TunedPLS(RegressorMixin, BaseEstimator):
    """PLS with the number of components, at most the table's width, tuned on the training rows.

    The inner folds are runs of neighbouring rows, so replicates that are stored together stay together.
    """

    def __init__(self, max_components: int = 15, cv: int = 5) -> None:
        self.max_components = max_components
        self.cv = cv

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        Y = np.asarray(y, dtype=np.float64).reshape(len(X), -1)
        most = min(self.max_components, X.shape[1])
        errors = np.zeros(most)
        for train, test in KFold(min(self.cv, len(X))).split(X):
            centre, level = X[train].mean(axis=0), Y[train].mean(axis=0)
            path = pls_path(X[train] - centre, Y[train] - level, most)
            errors += (((X[test] - centre) @ path + level - Y[test]) ** 2).sum(axis=(1, 2))
        self.n_components_ = int(errors.argmin()) + 1
        coef = pls_path(X - X.mean(axis=0), Y - Y.mean(axis=0), self.n_components_)[-1]
        self.coef_ = coef if np.ndim(y) == 2 else coef[:, 0]
        self.intercept_ = np.mean(y, axis=0) - X.mean(axis=0) @ self.coef_
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_ + self.intercept_
