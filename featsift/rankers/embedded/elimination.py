"""Recursive elimination: fit, drop the least important features, repeat."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import SVC

from featsift.cancelling import checkpoint
from featsift.data.dataset import Dataset
from featsift.data.sampling import codes_of
from featsift.rankers.embedded.base import Embedded, Sampled
from featsift.rankers.embedded.design import Design, make_design
from featsift.rankers.embedded.svm import (
    MOST_GRAM_ROWS,
    MOST_ITERATIONS,
    LinearSvms,
    SvmLoss,
    dual_coefficients,
    fit_svm,
    rbf_exponents,
    squared_distances,
)
from featsift.rankers.protocol import Context, Scores
from featsift.settings import Step

# From the design columns that are left to the importance of each of their features, in order.
Importance = Callable[[np.ndarray], np.ndarray]
PLATT_FOLDS = 3
# Features are ranked by refitting once the rows times the features left are this few, within these bounds.
_REFITTED_CELLS, _FEWEST_REFITTED, _MOST_REFITTED = 10_000, 6, 40


class Rfe(Embedded):
    """A feature scores its place in the order of elimination: 1 for the last, 0 for a constant.

    `step` is a count, or below 1 a share of the features that are left. By default it is a fifth of them
    until `narrow` are left, and then 1.
    """

    narrow: ClassVar[int]

    C: float = Field(1.0, gt=0, allow_inf_nan=False)
    step: Step | None = None

    @abstractmethod
    def importance(self, design: Design, context: Context) -> Importance: ...

    def score_design(self, design: Design, context: Context) -> Scores:
        importance = self.importance(design, context)
        places = np.zeros(design.data.n_features)
        left, gone = design.features, 0
        while True:
            checkpoint()
            values = importance(np.flatnonzero(np.isin(design.owner, left))) if len(left) > 1 else np.ones(1)
            # In single precision, so that copies of a column tie and the later one goes first.
            worst_first = left[np.lexsort((-left, values.astype(np.float32)))]
            places[worst_first] = gone + 1 + np.arange(len(left))
            count = self._dropped(len(left))
            left, gone = np.sort(worst_first[count:]), gone + count
            if len(left) < (context.wanted or 1):
                return Scores(places / len(design.features), is_order=True)

    def _dropped(self, n_left: int) -> int:
        if self.step is None:
            return max(1, min(n_left // 5, n_left - self.narrow))
        return int(self.step) if self.step >= 1 else max(1, int(self.step * n_left))


class SvmRfe(Rfe):
    """Drops the features of least squared weight in a linear SVM, over classes and levels (Guyon et al. 2002).

    `loss` is by default the hinge on few rows and the squared hinge, which has faster solvers, on many.
    For a regression target these are support vector regression and ridge regression.
    """

    narrow = 64

    loss: SvmLoss = "auto"
    scale: bool = True

    @property
    def most_rows(self) -> float:  # type: ignore[override]
        return MOST_GRAM_ROWS if self.loss == "hinge" else np.inf

    def design(self, data: Dataset) -> Design:
        return make_design(data, takes_sparse=True, weighted=True, scale=self.scale)

    def importance(self, design: Design, context: Context) -> Importance:
        svms = LinearSvms(design, design.targets, self.C, self.loss)

        def squared_weights(columns: np.ndarray) -> np.ndarray:
            squares = (svms.weights(design.X[:, columns], context.map) ** 2).sum(axis=0)
            return np.bincount(codes_of(design.owner[columns]), squares)

        return squared_weights


class _KernelRfe(Rfe):
    """Each round computes one kernel matrix a feature, hence the limits."""

    takes_sparse = False
    narrow = 30
    most_rows = 2_000

    def most_columns(self, n_rows: int) -> int:
        return min(20_000, 2_000_000_000 // n_rows**2)


class KernelSvmRfe(_KernelRfe):
    """Drops the features whose omission least changes |w|^2 / 2, with the dual solution and width fixed."""

    kernel: Literal["rbf", "linear"] = "rbf"

    def importance(self, design: Design, context: Context) -> Importance:
        def changes(columns: np.ndarray) -> np.ndarray:
            X = design.X[:, columns]
            exponents, gamma = rbf_exponents(X)
            K = np.exp(exponents) if self.kernel == "rbf" else X @ X.T
            costs = self.C * design.weights
            fits = context.map(lambda y: fit_svm(K, y, costs, design.svm)[0], design.targets)
            duals = np.array(list(fits))
            support = np.flatnonzero(duals.any(axis=0))
            pairs = duals[:, support].T @ duals[:, support]
            among = np.ix_(support, support)
            kernel, exponents = K[among], exponents[among]

            def change(block: np.ndarray) -> float:
                own = design.X[np.ix_(support, block)]
                if self.kernel == "linear":
                    return float(np.vdot(pairs, own @ own.T)) / 2
                without = np.exp(exponents + gamma * squared_distances(own, own))
                return float(np.vdot(pairs, kernel - without)) / 2

            return np.array(list(context.map(change, design.blocks(columns))))

        return changes


class Fspp(_KernelRfe):
    """Drops the features that least change an RBF SVM's Platt probabilities (Shen et al. 2008).

    A feature is disturbed by permuting it (FSPP2) or by setting it to its mean, zero (FSPP1).
    """

    tasks = ("classes",)

    disturb: Literal["permute", "zero"] = "permute"

    def importance(self, design: Design, context: Context) -> Importance:
        rng = np.random.default_rng(context.seed)

        def changes(columns: np.ndarray) -> np.ndarray:
            exponents, gamma = rbf_exponents(design.X[:, columns])
            K = np.exp(exponents)
            fits = list(context.map(lambda y: _calibrated_svm(K, y, self.C * design.weights), design.targets))
            support = np.flatnonzero(np.any([a for a, _ in fits], axis=0))
            exponents = exponents[:, support]

            def probabilities(kernel: np.ndarray) -> np.ndarray:
                return np.array([link(kernel @ a[support]) for a, link in fits])

            before = probabilities(K[:, support])
            shuffled = rng.permutation(len(K))

            def change(block: np.ndarray) -> float:
                own = design.X[:, block]
                other = own[shuffled] if self.disturb == "permute" else np.zeros_like(own)
                moved = squared_distances(other, own[support]) - squared_distances(own, own[support])
                after = probabilities(np.exp(exponents - gamma * moved))
                return float(np.abs(after - before).sum(axis=0) @ design.weights) / len(K)

            return np.array(list(context.map(change, design.blocks(columns))))

        return changes


def _calibrated_svm(
    K: np.ndarray, y: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The dual coefficients a, and the map from Ka to a probability."""
    rarest = int(min((y > 0).sum(), (y < 0).sum()))
    if rarest < 2:  # nothing can be held out to fit the sigmoid
        a, intercept = fit_svm(K, y, costs, SVC)
        return a, lambda outputs: expit(outputs + intercept)
    svm = SVC(kernel="precomputed", max_iter=MOST_ITERATIONS, random_state=0)
    model = CalibratedClassifierCV(svm, cv=min(PLATT_FOLDS, rarest), ensemble=False)
    (calibrated,) = model.fit(K, y, sample_weight=costs).calibrated_classifiers_
    svm, (sigmoid,) = calibrated.estimator, calibrated.calibrators
    a = dual_coefficients(svm, len(y))
    return a, lambda outputs: expit(-sigmoid.a_ * (outputs + svm.intercept_[0]) - sigmoid.b_)


def _duals(K: np.ndarray, Y: np.ndarray, costs: np.ndarray) -> np.ndarray:
    system = K + 1.0  # the 1 stands for an intercept
    system[np.diag_indices_from(system)] += 1 / costs
    return cho_solve(cho_factor(system.T, overwrite_a=True, check_finite=False), Y, check_finite=False)


def objective(X: np.ndarray, Y: np.ndarray, costs: np.ndarray) -> float:
    """What training leaves: y'(K + 1 + 1/costs)⁻¹y, summed over the targets."""
    return float((Y * _duals(np.exp(rbf_exponents(X)[0]), Y, costs)).sum())


def scale_slopes(X: np.ndarray, K: np.ndarray, Y: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """How fast the objective falls as each column's squared scale in the kernel grows, up to a factor."""
    checkpoint()
    duals = _duals(K, Y, costs)
    checkpoint()
    pairs = duals @ duals.T * K
    return ((pairs @ X) * X).sum(axis=0) - pairs.sum(axis=1) @ X**2


class KernelRidgeRfe(Sampled, Rfe):
    """Like kernel SVM-RFE, but with Gaussian kernel ridge regression, so that one factorisation serves all classes.

    Slopes rank all features by one matrix product, but mislead among few: a feature whose scale is already
    right has no slope, while noise always has some. So the last are ranked by the objective without them.
    """

    narrow = 20

    C: float = Field(2.0, gt=0, le=1e8)
    step: Step | None = 0.1

    def importance(self, design: Design, context: Context) -> Importance:
        weights, Y = design.balanced_weights, np.column_stack(design.targets)
        Y -= weights @ Y / weights.sum()
        costs = self.C * weights
        refitted = np.clip(_REFITTED_CELLS // len(Y), _FEWEST_REFITTED, _MOST_REFITTED)

        def by_feature(columns: np.ndarray) -> np.ndarray:
            X, owners = design.X[:, columns], codes_of(design.owner[columns])
            if owners.max() >= refitted:
                return np.bincount(owners, scale_slopes(X, np.exp(rbf_exponents(X)[0]), Y, costs))
            without = context.map(lambda one: objective(X[:, owners != one], Y, costs), np.unique(owners))
            return np.array(list(without))

        return by_feature
