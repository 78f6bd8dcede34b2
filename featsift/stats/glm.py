"""Generalised linear models: the losses of their outputs, and Newton's method for a ridge logistic fit."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import expit

from featsift.kernels.jit import inner_kernel, kernel
from featsift.kernels.vectors import add_scaled, dot

_MOST_NEWTON_STEPS = 50


@dataclass(frozen=True)
class Loss:
    """Half the weighted squared error of a model's outputs. Subclasses are the other negative log likelihoods."""

    y: np.ndarray
    weights: np.ndarray  # a row of weight zero is held out

    most_curvature = 1.0  # of a row of weight 1
    most_halvings = 0  # of a Newton step, which for a quadratic loss never overshoots

    def total(self, outputs: np.ndarray) -> float:
        return float((self.weights * (self.y - outputs) ** 2).sum() / 2)

    def residuals(self, outputs: np.ndarray) -> np.ndarray:
        """Minus the gradient by the outputs."""
        return self.weights * (self.y - outputs)

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        return self.weights

    def intercept(self) -> float:
        """The best constant output, if the weights sum to 1."""
        return float(self.weights @ self.y)

    def draw_precision(self, total: float, rng: np.random.Generator) -> float:
        """A Gibbs draw of one over the noise's variance, given the `total` loss."""
        return float(rng.gamma(1 + self.y.size / 2, 2 / (0.1 + 2 * total)))


class LogisticLoss(Loss):
    """`y` is -1 or 1, and the outputs are log odds."""

    most_curvature = 0.25
    most_halvings = 30

    def total(self, outputs: np.ndarray) -> float:
        return float((self.weights * np.logaddexp(0, -self.y * outputs)).sum())

    def residuals(self, outputs: np.ndarray) -> np.ndarray:
        return self.weights * self.y * expit(-self.y * outputs)

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        chance = expit(-self.y * outputs)
        return self.weights * chance * (1 - chance)

    def intercept(self) -> float:
        return 2 * np.arctanh(np.clip(super().intercept(), -1 + 1e-9, 1 - 1e-9))

    def draw_precision(self, total: float, rng: np.random.Generator) -> float:
        return 1.0  # the mean fixes the variance


def ridge_fit(
    X: np.ndarray, loss: Loss, precisions: np.ndarray, w: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mode and variances of weights with a Gaussian prior, by Newton steps from `w`."""

    def cost(w: np.ndarray) -> float:
        return loss.total(X @ w) + precisions @ w**2 / 2

    before = cost(w)
    for _ in range(_MOST_NEWTON_STEPS):
        outputs = X @ w
        descent = X.T @ loss.residuals(outputs) - precisions * w
        weighted = X * np.sqrt(loss.curvature(outputs))[:, None]
        step, variances = _covariance_times(weighted, precisions, descent)
        if descent @ step < 1e-8:
            return w + step, variances
        while (after := cost(w + step)) > before:
            step /= 2
        w, before = w + step, after
    return w, variances


def _covariance_times(A: np.ndarray, precisions: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """S v and the diagonal of S = (A'A + diag(precisions))^-1; by Woodbury's identity if A is wide."""
    if A.shape[1] <= len(A):
        covariance = np.linalg.inv(A.T @ A + np.diag(precisions))
        return covariance @ v, covariance.diagonal()
    scaled = A / precisions
    root = linalg.cholesky(np.eye(len(A)) + scaled @ A.T, lower=True)
    half = linalg.solve_triangular(root, scaled, lower=True)
    return v / precisions - half.T @ (half @ v), 1 / precisions - (half**2).sum(axis=0)


@inner_kernel
def newton_step(information: np.ndarray, score: np.ndarray, floors: np.ndarray, step: np.ndarray) -> int:
    """Solve by Cholesky's method, in place. A column whose pivot is below its floor stays put. Returns the rank."""
    rank = 0
    for i in range(len(step)):
        row = information[i]
        for j in range(i):
            row[j] = (row[j] - dot(row[:j], information[j])) / information[j, j]
        pivot = information[i, i] - dot(information[i, :i], information[i])
        information[i, i] = np.sqrt(pivot) if pivot > floors[i] else np.inf
        rank += pivot > floors[i]
        step[i] = (score[i] - dot(step[:i], information[i])) / information[i, i]
    for i in range(len(step) - 1, -1, -1):
        step[i] /= information[i, i]
        add_scaled(step[:i], -step[i], information[i])
    return rank


@kernel
def logistic_outputs(
    columns: np.ndarray, y: np.ndarray, weights: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """The log odds of `ridge_fit`, for a few standardised `columns` (column, row).

    A stepwise search fits thousands of these. Compiled, they leave the GIL to the other workers.
    """
    width, n_rows = columns.shape
    w, score, step, floors = np.zeros(width), np.empty(width), np.empty(width), np.zeros(width)
    outputs, residuals, curvature, weighted = (
        np.zeros(n_rows),
        np.empty(n_rows),
        np.empty(n_rows),
        np.empty(n_rows),
    )
    information = np.empty((width, width))
    for _ in range(_MOST_NEWTON_STEPS):
        for row in range(n_rows):
            chance = 1 / (1 + np.exp(y[row] * outputs[row]))
            residuals[row], curvature[row] = (
                weights[row] * y[row] * chance,
                weights[row] * chance * (1 - chance),
            )
        for i in range(width):
            score[i] = dot(residuals, columns[i]) - precisions[i] * w[i]
            for row in range(n_rows):
                weighted[row] = curvature[row] * columns[i, row]
            for j in range(i + 1):
                information[i, j] = information[j, i] = dot(weighted, columns[j]) + precisions[i] * (i == j)
        newton_step(information, score, floors, step)
        length = np.sqrt(dot(step, step))
        share = 1 / max(length / 2, 1.0)  # far from the optimum a whole step may overshoot
        add_scaled(w, share, step)
        for i in range(width):
            add_scaled(outputs, share * step[i], columns[i])
        if length < 1e-7:
            break
    return outputs
