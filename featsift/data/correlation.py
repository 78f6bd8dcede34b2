"""Which columns resemble each other: the short list from which substitutes are tried."""

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.matrix import take_rows
from featsift.data.sampling import codes_of

_SAMPLE_ROWS = 2000
_CHUNK = 2000


def correlations(data: Dataset, columns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Absolute correlations on evenly spaced rows, shape (columns, others).

    A missing value counts as the column's mean. A category counts as the mean target of its level, so its
    labels do not matter.
    """
    rows = np.linspace(0, data.n_rows - 1, min(data.n_rows, _SAMPLE_ROWS)).astype(np.int64)
    encoding = Encoding(take_rows(data.X, rows))
    y = data.target.outcomes() if data.y.dtype.names else data.y.reshape(data.n_rows, -1)
    target = codes_of(y[rows, 0])
    own = _unit_vectors(encoding, columns, target)
    if sparse.issparse(encoding.X):
        return _with_sparse(own, encoding.X[:, others])
    chunks = (others[first : first + _CHUNK] for first in range(0, len(others), _CHUNK))
    return np.hstack([abs(own @ _unit_vectors(encoding, chunk, target).T) for chunk in chunks])


def _unit_vectors(encoding: Encoding, features: np.ndarray, target: np.ndarray) -> np.ndarray:
    values = encoding.values(features)
    for place in np.flatnonzero(encoding.categorical[features]):
        level = codes_of(values[place])
        values[place] = (np.bincount(level, target) / np.bincount(level))[level]
    known = np.isfinite(values)
    values[~known] = 0.0
    values -= values.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    values[~known] = 0.0
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)


def _with_sparse(own: np.ndarray, X: sparse.spmatrix) -> np.ndarray:
    """`own` is centred, so the products need no centring of `X`, which would make it dense."""
    X = sparse.csc_array(X, dtype=np.float64, copy=True)
    np.nan_to_num(X.data, copy=False)
    squares = X.power(2).sum(axis=0)
    centred_squares = squares - X.sum(axis=0) ** 2 / X.shape[0]
    norms = np.sqrt(np.where(centred_squares > 1e-12 * squares, centred_squares, np.inf))
    return abs(own @ X) / norms
