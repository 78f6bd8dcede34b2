"""scikit-learn's metrics, for many subsets' outputs at once.

Outputs are (subset, output, test row). For classes there is an output a class, or one margin for two.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, softmax

from featsift.data.target import ClassTarget, Outputs, RegressionTarget, SurvivalTarget, Target
from featsift.kernels.jit import kernel, vector_kernel
from featsift.kernels.simd import greater
from featsift.scorers.exact.model import FoldRows, Link
from featsift.stats.concordance import concordances

Metric = Callable[[np.ndarray, Link, FoldRows], np.ndarray]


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


def as_outputs(outputs: np.ndarray, link: Link, target: Target) -> Outputs:
    """One subset's, as its model's methods would give them."""
    (own,), classes = outputs, target.classes
    if link != "margin" and len(classes) > 1:
        return {"predict_proba": _probabilities(outputs, link)[0].T}
    if len(classes) == 2:
        return {"decision_function": own[0]}
    return {"predict": classes[own.argmax(axis=0)] if len(classes) > 2 else own.T}


def accuracy(outputs: np.ndarray, link: Link, test: FoldRows) -> np.ndarray:
    return _weight_of_hits(outputs, test.codes, test.weights) / test.weights.sum()


def balanced_accuracy(outputs: np.ndarray, link: Link, test: FoldRows) -> np.ndarray:
    per_class = np.bincount(test.codes, test.weights)
    shares = test.weights / np.where(per_class > 0, per_class, 1.0)[test.codes]
    return _weight_of_hits(outputs, test.codes, shares) / np.count_nonzero(per_class)


def f1(outputs: np.ndarray, link: Link, test: FoldRows) -> np.ndarray:
    positives = test.weights * (test.codes == test.target.positive_class("f1"))
    negatives = test.weights - positives
    found = _weight_of_hits(outputs, test.codes, positives)
    false_alarms = negatives.sum() - _weight_of_hits(outputs, test.codes, negatives)
    total = found + false_alarms + positives.sum()
    return np.divide(2 * found, total, out=np.zeros(len(found)), where=found > 0)


def roc_auc(outputs: np.ndarray, link: Link, test: FoldRows) -> np.ndarray:
    if link in ("log-joint", "probability"):
        values = np.ascontiguousarray(_probabilities(outputs, link)[:, 1])
    else:
        values = outputs[:, 0] if outputs.shape[1] == 1 else outputs[:, 1] - outputs[:, 0]
    pairs = _ordered_pairs(values, np.argsort(values, axis=1), test.codes, test.weights)
    return pairs / np.bincount(test.codes, test.weights, minlength=2).prod()


def neg_log_loss(outputs: np.ndarray, link: Link, test: FoldRows) -> np.ndarray:
    right = np.take_along_axis(_probabilities(outputs, link), test.codes[None, None], axis=1)[:, 0]
    epsilon = np.finfo(np.float64).eps
    losses = np.ascontiguousarray(np.log(right.clip(epsilon, 1 - epsilon)) * test.weights)
    return losses.sum(axis=1) / test.weights.sum()


def _errors(outputs: np.ndarray, test: FoldRows, squared: bool = True) -> np.ndarray:
    """(subset, target): the mean squared error, or the mean absolute one."""
    return _sums_of_errors(outputs, test.outcomes, test.weights, squared) / test.weights.sum()


def r2(outputs: np.ndarray, link: Link, test: FoldRows) -> np.ndarray:
    level = (test.outcomes * test.weights).sum(axis=1, keepdims=True) / test.weights.sum()
    spread = ((test.outcomes - level) ** 2 * test.weights).sum(axis=1) / test.weights.sum()
    errors = _errors(outputs, test)
    return np.where(spread > 0, 1 - errors / np.where(spread > 0, spread, 1.0), errors == 0).mean(axis=1)


METRICS: dict[type, dict[str, Metric]] = {
    ClassTarget: {one.__name__: one for one in (accuracy, balanced_accuracy, roc_auc, f1, neg_log_loss)},
    RegressionTarget: {
        "r2": r2,
        "neg_mean_squared_error": lambda outputs, _, test: -_errors(outputs, test).mean(axis=1),
        "neg_root_mean_squared_error": lambda outputs, _, test: -np.sqrt(_errors(outputs, test)).mean(axis=1),
        "neg_mean_absolute_error": lambda outputs, _, test: -_errors(outputs, test, False).mean(axis=1),
    },
    SurvivalTarget: {
        "concordance": lambda outputs, _, test: concordances(test.values, outputs[:, 0], test.weights)
    },
}
