"""The RBF SVC: libsvm itself, on a kernel matrix made from the base subset's distances."""

import threading
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from featsift.jit import vector_kernel
from featsift.scorers.exact.columns import DOUBTFUL, FoldView, copy_into, exp_of_negative, load_columns
from featsift.scorers.exact.model import FoldModel, Training
from featsift.scorers.protocol import Subsets

# Up to this many columns, summing their squared differences beats a matrix product.
_FEW_COLUMNS = 6
_buffers = threading.local()


def _buffer(name: str, shape: tuple[int, int]) -> np.ndarray:
    """Kept by each thread: fresh pages would cost as much as the exponentials."""
    if len(getattr(_buffers, name, ())) < shape[0] * shape[1]:
        setattr(_buffers, name, np.empty(shape[0] * shape[1]))
    return getattr(_buffers, name)[: shape[0] * shape[1]].reshape(shape)


def _squared_distances(values: np.ndarray, n_train: int, out: np.ndarray) -> None:
    """(all rows, training rows), as one product: |a - b|² = (-2a, |a|², 1)·(b, 1, |b|²)."""
    norms, ones = (values**2).sum(axis=0), np.ones(values.shape[1])
    np.matmul(np.vstack([-2 * values, norms, ones]).T, np.vstack([values, ones, norms])[:, :n_train], out=out)


@vector_kernel
def _gaussian(distances: np.ndarray, added: np.ndarray, gamma: float, out: np.ndarray) -> None:
    """`distances` may be `out` itself, or one row that stands for all."""
    line = np.empty(out.shape[1])
    for row in range(len(out)):
        copy_into(line, distances[row % len(distances)])
        for place in range(len(added)):
            column = added[place]
            own = column[row]
            for other in range(len(line)):
                line[other] += (column[other] - own) ** 2
        for other in range(len(line)):
            out[row, other] = exp_of_negative(-gamma * abs(line[other]))


class SupportVectors(FoldModel):
    def __init__(self, estimator: Any, training: Training) -> None:
        assert training.classes is not None
        self._template, self._gamma = (
            clone(estimator).set_params(kernel="precomputed", gamma="auto"),
            estimator.gamma,
        )
        self._labels, self._classes, self._weights = (
            training.classes[training.y],
            training.classes,
            training.weights,
        )
        self._ranks = training.metric == "roc_auc"
        self.n_outputs = 1 if self._ranks else len(training.classes)

    def predict(self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray) -> None:
        n_train = view.n_train
        matrix, shared = _buffer("matrix", (view.n_rows, n_train)), None
        for index, change in enumerate(subsets.changes):
            columns = subsets[index] if subsets.removes else np.append(subsets.base, change)
            values, means, variances = load_columns(view, columns)
            if np.isnan(variances).any():
                status[index] = DOUBTFUL
                continue
            gamma = self._gamma_for(means, variances)
            if len(columns) <= _FEW_COLUMNS:
                _gaussian(np.zeros((1, n_train)), values, gamma, matrix)
            elif subsets.removes or len(change) > _FEW_COLUMNS:
                _squared_distances(values, n_train, matrix)
                _gaussian(matrix, values[:0], gamma, matrix)
            else:
                if shared is None:
                    shared = _buffer("shared", matrix.shape)
                    _squared_distances(values[: len(subsets.base)], n_train, shared)
                _gaussian(shared, values[len(subsets.base) :], gamma, matrix)
            with config_context(assume_finite=True, skip_parameter_validation=True):
                model = clone(self._template).fit(matrix[:n_train], self._labels, sample_weight=self._weights)
                test = matrix[n_train:]
                outputs[index] = (
                    model.decision_function(test)
                    if self._ranks
                    else model.predict(test) == self._classes[:, None]
                )

    def _gamma_for(self, means: np.ndarray, variances: np.ndarray) -> float:
        if self._gamma == "scale":
            spread = variances.mean() + means.var()  # the variance of all cells together
            return float(1 / (len(means) * spread)) if spread else 1.0
        return 1 / len(means) if self._gamma == "auto" else float(self._gamma)
