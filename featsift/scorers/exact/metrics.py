"""scikit-learn's metrics, for many subsets' outputs at once.

Outputs are (subset, output, test row). For classes there is an output a class, or one margin for two.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, softmax

from featsift.data.target import ClassTarget, RegressionTarget, SurvivalTarget
from featsift.kernels.jit import kernel, vector_kernel
from featsift.kernels.simd import greater
from featsift.stats.concordance import concordances

# What a classifier's outputs are. Logits are ranked as they are; log joints by their probabilities.
Link = Literal["margin", "logit", "log-joint", "probability"]


@dataclass(frozen=True)
class Truth:
    """The test rows of one fold."""

    y: np.ndarray  # class numbers or survival values (rows,), or regression targets (target, rows)
    weights: np.ndarray
    positive: int  # the class that F1 is about


Metric = Callable[[np.ndarray, Link, Truth], np.ndarray]


@vector_kernel
def _weight_of_hits(outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    hits = np.empty(len(outputs))
    best, chosen = np.empty(len(y)), np.empty(len(y), np.int64)
    for subset in range(len(outputs)):
        margin = outputs.shape[1] == 1
        for row in range(len(y)):
            best[row], chosen[row] = 0.0 if margin else -np.inf, 0
        for output in range(outputs.shape[1]):
            for row in range(len(y)):
                value = outputs[subset, output, row]
                chosen[row] += (value > best[row]) * (output + margin - chosen[row])
                best[row] = greater(best[row], value)
        weight = 0.0
        for row in range(len(y)):
            weight += weights[row] * (chosen[row] == y[row])
        hits[subset] = weight
    return hits


@vector_kernel
def _sums_of_errors(outputs: np.ndarray, y: np.ndarray, weights: np.ndarray, squared: bool) -> np.ndarray:
    sums = np.empty((len(outputs), len(y)))
    for subset in range(len(outputs)):
        for target in range(len(y)):
            result = 0.0
            for row in range(len(weights)):
                error = abs(outputs[subset, target, row] - y[target, row])
                result += weights[row] * error * (error if squared else 1.0)
            sums[subset, target] = result
    return sums


@kernel
def _ordered_pairs(values: np.ndarray, order: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight of (negative, positive) pairs in the right order, a tie counting half."""
    result = np.empty(len(values))
    for subset in range(len(values)):
        pairs = below = negative = positive = 0.0
        previous = -np.inf
        for row in order[subset]:
            if values[subset, row] != previous:
                pairs += positive * (below + negative / 2)
                below, negative, positive, previous = below + negative, 0.0, 0.0, values[subset, row]
            positive += weights[row] * y[row]
            negative += weights[row] * (1 - y[row])
        result[subset] = pairs + positive * (below + negative / 2)
    return result


def _probabilities(outputs: np.ndarray, link: Link) -> np.ndarray:
    if link == "probability":
        return outputs
    if outputs.shape[1] == 1:
        return np.concatenate([1 - expit(outputs), expit(outputs)], axis=1)
    if link == "logit":
        return softmax(outputs, axis=1)
    # GaussianNB's own steps, since which probabilities round to exactly 1 decides the AUC's ties.
    peak = outputs.max(axis=1, keepdims=True)
    others = np.where(outputs == peak, 0.0, np.exp(outputs - peak)).sum(axis=1, keepdims=True)
    peaks = (outputs == peak).sum(axis=1, keepdims=True)
    return np.exp(outputs - (np.log1p(others / peaks) + np.log(peaks) + peak))


def accuracy(outputs: np.ndarray, link: Link, truth: Truth) -> np.ndarray:
    return _weight_of_hits(outputs, truth.y, truth.weights) / truth.weights.sum()


def balanced_accuracy(outputs: np.ndarray, link: Link, truth: Truth) -> np.ndarray:
    per_class = np.bincount(truth.y, truth.weights)
    shares = truth.weights / np.where(per_class > 0, per_class, 1.0)[truth.y]
    return _weight_of_hits(outputs, truth.y, shares) / np.count_nonzero(per_class)


def f1(outputs: np.ndarray, link: Link, truth: Truth) -> np.ndarray:
    positives = truth.weights * (truth.y == truth.positive)
    negatives = truth.weights - positives
    found = _weight_of_hits(outputs, truth.y, positives)
    false_alarms = negatives.sum() - _weight_of_hits(outputs, truth.y, negatives)
    return np.divide(
        2 * found, found + false_alarms + positives.sum(), out=np.zeros(len(found)), where=found > 0
    )


def roc_auc(outputs: np.ndarray, link: Link, truth: Truth) -> np.ndarray:
    if link in ("log-joint", "probability"):
        values = np.ascontiguousarray(_probabilities(outputs, link)[:, 1])
    else:
        values = outputs[:, 0] if outputs.shape[1] == 1 else outputs[:, 1] - outputs[:, 0]
    pairs = _ordered_pairs(values, np.argsort(values, axis=1), truth.y, truth.weights)
    return pairs / np.bincount(truth.y, truth.weights, minlength=2).prod()


def neg_log_loss(outputs: np.ndarray, link: Link, truth: Truth) -> np.ndarray:
    right = np.take_along_axis(_probabilities(outputs, link), truth.y[None, None], axis=1)[:, 0]
    epsilon = np.finfo(np.float64).eps
    losses = np.ascontiguousarray(np.log(right.clip(epsilon, 1 - epsilon)) * truth.weights)
    return losses.sum(axis=1) / truth.weights.sum()


def _mean_errors(outputs: np.ndarray, truth: Truth, squared: bool) -> np.ndarray:
    return _sums_of_errors(outputs, truth.y, truth.weights, squared) / truth.weights.sum()


def r2(outputs: np.ndarray, link: Link, truth: Truth) -> np.ndarray:
    level = (truth.y * truth.weights).sum(axis=1, keepdims=True) / truth.weights.sum()
    spread = ((truth.y - level) ** 2 * truth.weights).sum(axis=1) / truth.weights.sum()
    errors = _mean_errors(outputs, truth, squared=True)
    return np.where(spread > 0, 1 - errors / np.where(spread > 0, spread, 1.0), errors == 0).mean(axis=1)


CLASS_METRICS: dict[str, Metric] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "roc_auc": roc_auc,
    "f1": f1,
    "neg_log_loss": neg_log_loss,
}
REGRESSION_METRICS: dict[str, Metric] = {
    "r2": r2,
    "neg_mean_squared_error": lambda outputs, _, truth: -_mean_errors(outputs, truth, True).mean(axis=1),
    "neg_root_mean_squared_error": lambda outputs, _, truth: (
        -np.sqrt(_mean_errors(outputs, truth, True)).mean(axis=1)
    ),
    "neg_mean_absolute_error": lambda outputs, _, truth: -_mean_errors(outputs, truth, False).mean(axis=1),
}
SURVIVAL_METRICS: dict[str, Metric] = {
    "concordance": lambda outputs, _, truth: concordances(truth.y, outputs[:, 0], truth.weights),
}
METRICS = {ClassTarget: CLASS_METRICS, RegressionTarget: REGRESSION_METRICS, SurvivalTarget: SURVIVAL_METRICS}
