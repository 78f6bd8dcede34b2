"""Rows that are copies of each other, as after oversampling, or when an export was appended twice."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.matrix import CELLS_AT_ONCE, Matrix

_FEWEST_DISTINCT_ROWS = 20  # fewer are the cells of a design
_LEAST_SHARE = 0.05  # of some stratum's distinct rows; fewer copies hardly move a score
_TIMES_CHANCE = 3  # shuffling understates chance where columns depend on each other, as one-hot ones do
_MOST_MIXED = 0.25  # of the repeated rows that would differ in their targets if those were shuffled


def with_copies(data: Dataset, columns: np.ndarray, sides: np.ndarray | int = 0) -> Dataset:
    """With its `copies`: rows that are equal in `columns`, target and time, unless chance explains them.

    Coarse columns repeat by chance. They still do when each is shuffled by itself. And if they depend on each
    other, so that shuffling hides that, their equal rows often differ in the target, which copies never do.
    `sides` divide the strata further, for the share of rows that must have a copy.
    """
    time = np.zeros(data.n_rows, np.uint64) if data.time is None else _hashed(data.time)
    alike = _equal_rows(data.X, columns, time)
    if not _FEWEST_DISTINCT_ROWS <= alike.max() + 1 < data.n_rows:
        return data
    outcomes, sizes = pd.factorize(_hashed(data.y))[0], np.bincount(alike)
    copies = _pairs(alike, outcomes)
    mixed, shuffled = _is_mixed(alike, copies), np.random.default_rng(0).permutation(outcomes)
    if mixed.sum() > _MOST_MIXED * _is_mixed(alike, _pairs(alike, shuffled)).sum():
        return data
    strata = _pairs(data.strata, sides + np.zeros_like(alike))
    by_chance = _surplus(_equal_rows(data.X, columns, time, np.random.default_rng(0)), strata)
    distinct = first_rows(_pairs(copies, strata))
    copied = np.bincount(strata[distinct], np.bincount(copies)[copies[distinct]] > 1)
    are_many = copied > 1 + _LEAST_SHARE * np.bincount(strata[distinct])
    if not (are_many & (_surplus(copies, strata) > _TIMES_CHANCE * by_chance + 1)).any():
        return data
    # A common row with several outcomes, such as one of zeros, is chance even among copies.
    common = (mixed & (sizes * _FEWEST_DISTINCT_ROWS > data.n_rows))[alike]
    return replace(data, copies=_pairs(copies, common * np.arange(1, data.n_rows + 1)))


def first_rows(codes: np.ndarray) -> np.ndarray:
    """The first row with each code, in the table's order."""
    return np.flatnonzero(~pd.Series(codes).duplicated())


def without_copies(data: Dataset) -> Dataset:
    return data if data.copies is None else replace(data.rows(first_rows(data.copies)), copies=None)


def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code for each pair of codes."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _is_mixed(coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
    return np.bincount(coarse[first_rows(fine)]) > 1


def _surplus(codes: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """For each stratum, its rows beyond one for each code."""
    return np.bincount(strata, 1 - 1 / np.bincount(codes)[codes])


def _equal_rows(
    X: Matrix, columns: np.ndarray, keys: np.ndarray, shuffling: np.random.Generator | None = None
) -> np.ndarray:
    """A code for each row. A row is dropped once it is unique, so most tables are done after a few columns."""
    n_rows, keys, done = X.shape[0], keys.copy(), 0
    rows = np.arange(n_rows)
    while done < len(columns) and len(rows):
        cells = X.nnz // X.shape[1] + 1 if sparse.issparse(X) else len(rows)
        part = columns[done : done + min(done + 1, max(CELLS_AT_ONCE // cells, 1))]
        keys[rows] += _row_hashes(X, rows, part, shuffling)
        rows, done = rows[pd.Series(keys[rows]).duplicated(keep=False)], done + len(part)
    return pd.factorize(keys)[0]


def _row_hashes(
    X: Matrix, rows: np.ndarray, columns: np.ndarray, shuffling: np.random.Generator | None
) -> np.ndarray:
    salts = pd.util.hash_array(columns + 1)
    if sparse.issparse(X):
        part, sums = X[:, columns].tocoo(), np.zeros(X.shape[0], np.uint64)
        places = shuffling.integers(len(sums), size=part.nnz) if shuffling else part.row
        np.add.at(sums, places, pd.util.hash_array(_bits(part.data) ^ salts[part.col]) * (part.data != 0))
        return sums[rows]
    rows = shuffling.choice(X.shape[0], len(rows), replace=False) if shuffling else rows
    cells = _bits(X.iloc[:, columns].iloc[rows] if isinstance(X, pd.DataFrame) else X[np.ix_(rows, columns)])
    cells = shuffling.permuted(cells, axis=0) if shuffling else cells
    return pd.util.hash_array((cells ^ salts).ravel()).reshape(cells.shape).sum(axis=1)


def _hashed(values: np.ndarray) -> np.ndarray:
    """Of a target or a time, by row."""
    table = pd.DataFrame(values)
    return _row_hashes(table, np.arange(len(table)), np.arange(table.shape[1]), None)


def _bits(cells: Matrix) -> np.ndarray:
    """64 bits for each cell, which are the same for equal cells of one column."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return (cells.astype(np.float64) + 0.0).view(np.uint64)  # the sum has no -0.0
    frame, bits = pd.DataFrame(cells), np.empty(cells.shape, np.uint64)
    plain = np.array([isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes])
    bits[:, plain] = _bits(frame.iloc[:, plain].to_numpy(np.float64))
    for place in np.flatnonzero(~plain):
        column = frame.iloc[:, place]
        try:
            bits[:, place] = pd.factorize(column)[0] + 1
        except (TypeError, NotImplementedError):  # lists
            bits[:, place] = pd.factorize(column.map(repr))[0] + 1
    return bits
