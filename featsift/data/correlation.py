"""Which columns resemble each other: substitutes are sought among them, and the closest count as one."""

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.design import SparseColumns, standardised
from featsift.data.encoding import Encoding
from featsift.data.matrix import column_chunks, take_rows
from featsift.data.sampling import codes_of, random_rows

_SAMPLE_ROWS = 2000
NEAR_COPY = 0.9


def correlations(data: Dataset, columns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Absolute correlations on a sample of the rows, shape (columns, others).

    A missing value counts as the column's mean. A category counts as the mean target of its level, so its
    labels do not matter.
    """
    rows = random_rows(np.arange(data.n_rows), _SAMPLE_ROWS, seed=0)
    encoding = Encoding(take_rows(data.X, rows), data.cleaning)
    y = data.target.outcomes() if data.y.dtype.names else data.y.reshape(data.n_rows, -1)
    target = codes_of(y[rows, 0])

    def unit_vectors(features: np.ndarray) -> np.ndarray:
        values = encoding.values(features)
        for place in np.flatnonzero(encoding.categorical[features]):
            level = codes_of(values[place])
            values[place] = (np.bincount(level, target) / np.bincount(level))[level]
        return standardised(values)

    own = unit_vectors(columns)
    if sparse.issparse(encoding.X):
        return abs(SparseColumns(encoding.X[:, others], np.full(len(rows), 1 / len(rows))) @ own.T).T
    chunks = column_chunks(len(rows), len(others))
    return np.hstack([abs(own @ unit_vectors(others[chunk]).T) for chunk in chunks])


def repeated(data: Dataset, columns: np.ndarray, others: np.ndarray) -> dict[int, int]:
    """For each of `others` that is a near copy of some of `columns`, the closest."""
    if not len(columns) or not len(others):
        return {}
    found = correlations(data, columns, others).round(9)
    is_near = found.max(axis=0) >= NEAR_COPY
    return dict(zip(others[is_near].tolist(), columns[found.argmax(axis=0)[is_near]].tolist(), strict=True))


def leaders(data: Dataset, columns: np.ndarray) -> np.ndarray:
    """For each column, the first of them that leads a group and is its near copy, or else itself."""
    is_near, heads = correlations(data, columns, columns) >= NEAR_COPY, np.arange(len(columns))
    for place in range(len(columns)):
        if heads[place] == place:
            heads[place:][is_near[place, place:] & (heads[place:] >= place)] = place
    return columns[heads]
