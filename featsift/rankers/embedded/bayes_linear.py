"""Linear models whose prior lets a weight vanish."""

from typing import Any

import numpy as np
from pydantic import Field
from scipy.optimize import Bounds, minimize
from scipy.special import expit, logit
from sklearn.linear_model import ARDRegression

from featsift.rankers.embedded.base import SparseModel
from featsift.rankers.embedded.design import Design
from featsift.rankers.protocol import Context, Scores
from featsift.stats.glm import LogisticLoss, ridge_fit

PRUNED = 1e4  # a precision at which a weight is taken for zero
LEAST_PRECISION = 1e-4  # separable classes would drive a precision to zero
INTERCEPT_PRECISION = 1e-2


class Ard(SparseModel):
    """Automatic relevance determination in a linear model (MacKay 1994; Neal 1996).

    Ranks by the prior variance of each weight that maximises the evidence, and keeps the unpruned.
    Classes take the logistic loss and Laplace's approximation.
    """

    uses_weights = False
    takes_sparse = False

    rounds: int = Field(300, ge=1)

    def most_columns(self, n_rows: int) -> int:
        # A round costs rows * columns * the lesser of the two.
        work = 2_000_000_000
        return min(5_000, max(work // n_rows**2, int(np.sqrt(work / n_rows))))

    def fit(self, design: Design, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        if design.data.task == "classes":
            return self._logistic(design.X, y)
        precisions = ARDRegression(max_iter=self.rounds, threshold_lambda=PRUNED).fit(design.X, y).lambda_
        return np.where(precisions < PRUNED, 1 / precisions, 0.0), PRUNED / precisions

    def _logistic(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        width, loss = X.shape[1], LogisticLoss(y, np.ones(len(y)))
        X = np.column_stack([X, np.ones(len(y))])
        precisions = np.append(np.ones(width), INTERCEPT_PRECISION)
        w, lasted = np.zeros(width + 1), np.zeros(width)
        for done in range(self.rounds):
            left = np.flatnonzero(precisions < PRUNED)
            w[left], variances = ridge_fit(X[:, left], loss, precisions[left], w[left])
            left, variances = left[:-1], variances[:-1]
            determined = np.maximum(1 - precisions[left] * variances, 1e-12)
            updated = np.maximum(determined / np.maximum(w[left] ** 2, 1e-30), LEAST_PRECISION)
            settled = np.allclose(updated, precisions[left], rtol=1e-3)
            precisions[left] = updated
            lasted[left] = done + np.minimum(PRUNED / updated, 1.0)
            if settled:
                break
        return np.where(precisions < PRUNED, 1 / precisions, 0.0)[:-1], lasted / self.rounds


class Med(SparseModel):
    """Maximum entropy discrimination (Jebara and Jaakkola 2000). Each feature is on with probability `prior`.

    Ranks by |W|, where W = X'(multipliers * y), and keeps the features more likely on than off.
    If there is none, it makes no choice, and `Ranker` finds the size by cross-validation.
    A multiplier is below `c` - 1 unless its row is misclassified; a large `c` lets a few rows decide.
    """

    tasks = ("classes",)
    most_rows = 20_000

    prior: float = Field(0.01, gt=0, le=1)
    c: float = Field(2.0, gt=1, allow_inf_nan=False)

    def score_design(self, design: Design, context: Context) -> Scores:
        scores = super().score_design(design, context)
        return scores if scores.values.max() > 0 else Scores(scores.values)

    def fit(self, design: Design, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        W = design.X.T @ (self.multipliers(design.X, y, design.weights) * design.weights * y)
        activity = self.activity(W)
        return np.where(activity > 0.5, np.maximum(np.abs(W), 1e-300), 0.0), 2 * activity

    def activity(self, W: np.ndarray) -> np.ndarray:
        """The posterior probability that each feature is switched on."""
        return expit(W**2 / 2 + logit(self.prior))

    def multipliers(self, X: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Maximise the concave dual. Its one equality is met by an augmented Lagrangian."""
        signs, transposed = weights * y, X.T
        means = transposed @ weights / len(y)  # centring changes nothing at the optimum, and speeds the way
        log_on, log_off = np.log(self.prior), np.log1p(-self.prior) if self.prior < 1 else -np.inf
        intercept, stiffness = 0.0, 1.0

        def cost(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
            imbalance = multipliers @ signs
            W = transposed @ (multipliers * signs) - imbalance * means
            value = np.logaddexp(log_off, log_on + W**2 / 2).sum()
            value -= weights @ (multipliers + np.log1p(-multipliers / self.c))
            value += imbalance * (intercept + stiffness * imbalance / 2)
            w = self.activity(W) * W
            outputs = X @ w - means @ w + intercept + stiffness * imbalance
            return value, signs * outputs - weights * (1 - 1 / (self.c - multipliers))

        multipliers = np.zeros(len(y))
        bounds, options = Bounds(0, self.c * (1 - 1e-6)), {"maxiter": 1000, "ftol": 1e-12}
        for _ in range(10):
            multipliers = minimize(cost, multipliers, jac=True, bounds=bounds, options=options).x
            imbalance = multipliers @ signs
            if abs(imbalance) < 1e-4:
                break
            intercept += stiffness * imbalance
            stiffness *= 2
        return multipliers
