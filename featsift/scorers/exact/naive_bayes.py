"""GaussianNB: a subset's log joint is a sum over its columns, so the base's sum is shared."""

from typing import Any

import numpy as np

from featsift.kernels.jit import kernel, vector_kernel
from featsift.kernels.vectors import copy_into, dot, fill
from featsift.scorers.exact.columns import DOUBTFUL, FoldView, load_column
from featsift.scorers.exact.model import FoldModel, FoldRows
from featsift.scorers.protocol import Flat, Subsets


@vector_kernel
def _weighted_squares(values: np.ndarray, weights: np.ndarray, centre: float) -> float:
    result = 0.0
    for row in range(len(values)):
        result += weights[row] * (values[row] - centre) ** 2
    return result


@kernel
def _describe(
    view: FoldView, columns: np.ndarray, class_starts: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's test rows, its (class, mean and variance), and its overall variance."""
    tests = np.empty((len(columns), view.n_rows - view.n_train))
    moments, spreads = np.empty((len(columns), len(class_starts) - 1, 2)), np.empty(len(columns))
    values = np.empty(view.n_rows)
    for place in range(len(columns)):
        spreads[place] = load_column(view, np.int64(columns[place]), values)[1]
        copy_into(tests[place], values[view.n_train :])
        for label in range(len(class_starts) - 1):
            rows, own = values[class_starts[label] : class_starts[label + 1]], shares[class_starts[label] :]
            moments[place, label, 0] = dot(rows, own)
            moments[place, label, 1] = _weighted_squares(rows, own, moments[place, label, 0])
    return tests, moments, spreads


@vector_kernel
def _add_column(out: np.ndarray, test: np.ndarray, moments: np.ndarray, epsilon: float) -> None:
    for label in range(len(out)):
        mean, variance = moments[label, 0], moments[label, 1] + epsilon
        level, slope = -0.5 * np.log(2 * np.pi * variance), -0.5 / variance
        for row in range(len(test)):
            out[label, row] += level + slope * (test[row] - mean) ** 2


@kernel
def _predict(fitted: tuple, view: FoldView, flat: Flat, outputs: np.ndarray, status: np.ndarray) -> None:
    class_starts, shares, log_priors, smoothing = fitted
    base, starts, items, removes, _ = flat
    tests, moments, spreads = _describe(view, base, class_starts, shares)
    shared, shared_epsilon = np.empty((outputs.shape[1], outputs.shape[2])), -1.0
    gone = np.zeros(len(view.block), np.bool_)
    for subset in range(len(outputs)):
        change = items[starts[subset] : starts[subset + 1]]
        added = change[:0] if removes else change
        new_tests, new_moments, new_spreads = _describe(view, added, class_starts, shares)
        for column in change:
            gone[column] = removes
        widest = check = 0.0
        for place in range(len(base)):
            if not gone[base[place]]:
                widest, check = max(widest, spreads[place]), check + spreads[place]
        for spread in new_spreads:
            widest, check = max(widest, spread), check + spread
        # The smoothing follows the widest column. A removal is summed afresh: a term may be too large to undo.
        epsilon = smoothing * widest
        if removes or epsilon != shared_epsilon:
            for label in range(len(shared)):
                fill(shared[label], log_priors[label])
            for place in range(len(base)):
                if not gone[base[place]]:
                    _add_column(shared, tests[place], moments[place], epsilon)
            shared_epsilon = epsilon
        for label in range(len(shared)):
            copy_into(outputs[subset, label], shared[label])
        for place in range(len(new_spreads)):
            _add_column(outputs[subset], new_tests[place], new_moments[place], epsilon)
        for column in change:
            gone[column] = False
        if np.isnan(check) or not epsilon > 0:
            status[subset] = DOUBTFUL


class NaiveBayes(FoldModel):
    link = "log-joint"
    sorts_by_class = True

    def __init__(self, estimator: Any, training: FoldRows) -> None:
        totals = np.bincount(training.codes, training.weights)
        self.n_outputs = len(totals)
        priors = totals / totals.sum() if estimator.priors is None else np.asarray(estimator.priors, float)
        shares = training.weights / totals[training.codes]
        self._fitted = (training.class_starts(), shares, np.log(priors), float(estimator.var_smoothing))

    def predict(self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray) -> None:
        _predict(self._fitted, view, subsets.flat, outputs, status)
