"""The RBF SVC, on a kernel made from the base subset's distances: by `smo` for two classes, else by libsvm."""

import threading
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from featsift.kernels.jit import vector_kernel
from featsift.kernels.simd import DOUBLES
from featsift.kernels.vectors import copy_into
from featsift.scorers.exact.columns import DOUBTFUL, FoldView, exp_of_negative, load_columns
from featsift.scorers.exact.gaussian import Gaussian
from featsift.scorers.exact.model import FoldModel, FoldRows
from featsift.scorers.exact.smo import fit_margins, new_dual
from featsift.scorers.protocol import Subsets

# Up to this many columns, summing their squared differences beats a matrix product.
_FEW_COLUMNS = 6
_MOST_STEPS = 10_000_000  # a fit that takes more is left to scikit-learn
_buffers = threading.local()


def _buffer(name: str, shape: tuple[int, int], dtype: type = np.float64) -> np.ndarray:
    """Kept by each thread: fresh pages would cost as much as the exponentials."""
    if len(getattr(_buffers, name, ())) < shape[0] * shape[1]:
        setattr(_buffers, name, np.zeros(shape[0] * shape[1], dtype))
    return getattr(_buffers, name)[: shape[0] * shape[1]].reshape(shape)


def _squared_distances(name: str, values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Between the first rows, as one product: |a - b|² = (-2a, |a|², 1)·(b, 1, |b|²)."""
    norms, ones = (values**2).sum(axis=0), np.ones(values.shape[1])
    left, right = np.vstack([-2 * values, norms, ones]), np.vstack([values, ones, norms])
    return np.matmul(left[:, : shape[0]].T, right[:, : shape[1]], out=_buffer(name, shape))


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
    sorts_by_class = True  # as libsvm does

    def __init__(self, estimator: Any, training: FoldRows) -> None:
        self._template = clone(estimator).set_params(kernel="precomputed", gamma="auto")
        self._gamma, self._classes = estimator.gamma, training.target.classes
        self._labels, self._weights = training.values, training.weights
        self._signs = 1.0 - 2.0 * training.codes
        self._costs = estimator.C * training.weights_by_class(estimator.class_weight, weighted_counts=False)
        self.n_outputs = 1 if len(self._classes) == 2 else len(self._classes)

    def predict(self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray) -> None:
        two_classes, shared = len(self._classes) == 2, None
        shape = (view.n_train, view.n_rows + DOUBLES) if two_classes else (view.n_rows, view.n_train)
        for index, change in enumerate(subsets.changes):
            columns = subsets[index] if subsets.removes else np.append(subsets.base, change)
            values, means, variances = load_columns(view, columns)
            if np.isnan(variances).any():
                status[index] = DOUBTFUL
                continue
            values = np.hstack([values, np.zeros((len(values), DOUBLES))])
            if len(columns) <= _FEW_COLUMNS:
                distances, added = np.zeros((1, shape[1])), values
            elif subsets.removes or len(change) > _FEW_COLUMNS:
                distances, added = _squared_distances("matrix", values, shape), values[:0]
            else:
                if shared is None:
                    shared = _squared_distances("shared", values[: len(subsets.base)], shape)
                distances, added = shared, values[len(subsets.base) :]
            gamma = self._gamma_for(means, variances)
            if not two_classes:
                _gaussian(distances, added, gamma, matrix := _buffer("matrix", shape))
                outputs[index] = self._by_libsvm(matrix)
            elif np.isnan(margins := self._margins(distances, added, gamma)).any():
                status[index] = DOUBTFUL
            else:
                outputs[index] = np.where(margins == 0, 1e-300, margins)  # to libsvm, 0 is the second class

    def _margins(self, distances: np.ndarray, added: np.ndarray, gamma: float) -> np.ndarray:
        (n_train, width), svc = (len(self._signs), distances.shape[1]), self._template
        rows, margins = _buffer("rows", (n_train, n_train + DOUBLES), np.float32), np.empty(width - n_train)
        known, line = np.zeros(n_train, bool), np.zeros(width + 4 * DOUBLES)
        kernel = Gaussian(distances, added, gamma, rows, known, line)
        dual = new_dual(self._signs, self._costs)
        fit_margins(kernel, dual, float(svc.tol), bool(svc.shrinking), _MOST_STEPS, margins)
        return margins[:-DOUBLES]

    def _by_libsvm(self, matrix: np.ndarray) -> np.ndarray:
        train, test = np.split(matrix, [len(self._labels)])
        with config_context(assume_finite=True, skip_parameter_validation=True):
            model = clone(self._template).fit(train, self._labels, sample_weight=self._weights)
            return model.predict(test) == self._classes[:, None]

    def _gamma_for(self, means: np.ndarray, variances: np.ndarray) -> float:
        if self._gamma == "scale":
            spread = variances.mean() + means.var()  # the variance of all cells together
            return float(1 / (len(means) * spread)) if spread else 1.0
        return 1 / len(means) if self._gamma == "auto" else float(self._gamma)
