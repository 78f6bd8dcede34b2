"""Columns as linear methods take them: missing values filled with the mean, centred, and of length 1.

Arrays have the shape (columns, rows). Each row is multiplied by the root of its share of the total weight, so
the inner product of two columns is their weighted correlation. `Prepare` is for rows that come later: it
remembers the means and scales.
"""

import math

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from sklearn.utils.sparsefuncs import mean_variance_axis

from featsift.data.dataset import Dataset
from featsift.data.target import SurvivalTarget
from featsift.kernels.jit import vector_kernel

EPSILON = np.finfo(np.float64).eps
_ROUNDING = 1e-14  # a column whose spread is below this share of its mean is constant


@vector_kernel
def standardise(columns: np.ndarray, shares: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """In place; a constant column becomes 0. Returns the variances of the finite values."""
    variances = np.zeros(len(columns))
    for j in range(len(columns)):
        column = columns[j]
        origin = 0.0  # a value of the column, so that a constant one centres to exactly zero
        for i in range(len(column)):
            if abs(column[i]) < np.inf and shares[i] > 0:
                origin = column[i]
                break
        total = present = squares = 0.0
        for i in range(len(column)):
            known, share = abs(column[i]) < np.inf, shares[i]
            total += share * (column[i] - origin if known else 0.0)
            present += share if known else 0.0
        mean = origin + total / present
        # A power of two, which rounds nothing, keeps the squares from overflowing or vanishing.
        unit = math.ldexp(1.0, -math.frexp(abs(origin) + abs(mean))[1])
        for i in range(len(column)):
            centred = (column[i] - mean) * roots[i] * unit
            centred = centred if abs(centred) < np.inf else 0.0
            column[i] = centred
            squares += centred * centred
        scale = 0.0
        if squares > (_ROUNDING * mean * unit) ** 2:
            variances[j], scale = squares / present / unit / unit, 1 / np.sqrt(squares)
        for i in range(len(column)):
            column[i] *= scale
    return variances


def standardised(columns: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
    """`columns`, overwritten if they are float64 in C order. By default all rows have the same share."""
    columns = np.ascontiguousarray(columns, dtype=np.float64)
    shares = np.full(columns.shape[1], 1 / columns.shape[1]) if shares is None else shares
    standardise(columns, shares, np.sqrt(shares))
    return columns


def normal_scores(columns: np.ndarray) -> np.ndarray:
    """Standardised: the normal quantile of each value's rank, which no long tail or outlier sways."""
    n_rows, order = columns.shape[1], np.argsort(columns, axis=1)
    quantiles = ndtri(np.arange(2, 2 * n_rows + 1) / (2 * n_rows + 2))  # of whole and half ranks
    return standardised(by_mean_rank(columns, order, quantiles))


@vector_kernel
def by_mean_rank(columns: np.ndarray, order: np.ndarray, table: np.ndarray) -> np.ndarray:
    """For each value, the entry of `table` at twice its mean rank, from 0."""
    result = np.empty(columns.shape)
    for j in range(len(columns)):
        first = 0
        for end in range(1, columns.shape[1] + 1):
            if end == columns.shape[1] or columns[j, order[j, end]] != columns[j, order[j, first]]:
                for place in range(first, end):
                    result[j, order[j, place]] = table[first + end - 1]
                first = end
    return result


class SparseColumns:
    """The standardised columns of a sparse matrix. They are centred only in the algebra, so zeros stay zeros."""

    def __init__(self, X: sparse.csc_array, shares: np.ndarray) -> None:
        self._roots = np.sqrt(shares)
        X = sparse.csc_array(X, dtype=np.float64, copy=True)
        means, variances = map(np.nan_to_num, mean_variance_axis(X, axis=0, weights=shares))
        self.variances = np.where(variances > (len(shares) * EPSILON * means) ** 2, variances, 0.0)
        owners = np.repeat(np.arange(len(means)), np.diff(X.indptr))
        missing = np.isnan(X.data)
        X.data[missing] = means[owners[missing]]
        present = 1 - np.bincount(owners[missing], shares[X.indices[missing]], minlength=len(means))
        scales = 1 / np.sqrt(np.where(self.variances > 0, self.variances * present, np.inf))
        X.data *= scales[owners] * self._roots[X.indices]
        self._uncentred, self._means = X.T, means * scales

    def __getitem__(self, place: int) -> np.ndarray:
        return self._uncentred[[place]].toarray()[0] - self._means[place] * self._roots

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        return self._uncentred @ vectors - np.multiply.outer(self._means, self._roots @ vectors)


def contrasts_of(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """The target's `contrasts` on a sample of the rows."""
    if isinstance(data.target, SurvivalTarget):  # a row's residual depends on all the others
        return data.target.contrasts(data.weights)[rows]
    return data.target.rows(rows).contrasts()
