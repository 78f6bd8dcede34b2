"""Wide tables of counts, such as reads by gene. All counts of a row rise with its total, which is no biology."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.matrix import Matrix, column_chunks, take_rows

# In a narrower table a cause is so much of the total that adjusting for it would bias the other columns.
_FEWEST_COLUMNS, _MOST_ROWS_A_COLUMN = 100, 10
_LEAST_SHARE = 0.9  # of the columns; a few others, such as a patient's weight, may stand beside them
_LARGEST_CODE = 2  # of tick boxes and genotypes, which are no counts
_GLANCED_ROWS = 20


def count_columns(X: Matrix, columns: np.ndarray) -> np.ndarray:
    """Those of `columns` that hold only whole numbers from 0, or missing values."""
    encoding = Encoding(X)
    if sparse.issparse(X):
        entries = X.tocoo()
        return np.setdiff1d(columns, entries.col[~_is_count(entries.data)])
    numeric = columns[~encoding.categorical[columns]]
    chunks = (numeric[chunk] for chunk in column_chunks(X.shape[0], len(numeric)))
    return np.concatenate(
        [numeric[:0], *(one[_is_count(encoding.values(one)).all(axis=1)] for one in chunks)]
    )


def _is_count(values: np.ndarray) -> np.ndarray:
    return ~((values < 0) | (values > np.floor(values)) | np.isinf(values))


def with_totals(data: Dataset, candidates: np.ndarray) -> Dataset:
    """With its `totals`, if the candidates are many counts, most of which rise with their sum."""
    fewest = max(_FEWEST_COLUMNS, data.n_rows / _MOST_ROWS_A_COLUMN, _LEAST_SHARE * len(candidates))
    for rows in (np.arange(min(_GLANCED_ROWS, data.n_rows)), None):
        try:
            if len(candidates) >= fewest:
                candidates = count_columns(data.X if rows is None else take_rows(data.X, rows), candidates)
        except (TypeError, ValueError):  # cells that only the user's model can read
            return data
    if len(candidates) < fewest:
        return data
    blocks = partial(_blocks, data.X, candidates)
    totals = np.array([block.sum(axis=0) for block in blocks()], dtype=np.float64).sum(axis=0)
    if max(block.max() for block in blocks()) <= _LARGEST_CODE or not np.ptp(totals):
        return data
    is_high = (totals >= totals.mean()).astype(np.float64)
    sums, highs = np.vstack(
        [block @ np.column_stack([np.ones(len(totals)), is_high]) for block in blocks()]
    ).T
    # In a table of other whole numbers, one wide-ranging column makes the total and the rest do not follow.
    typical, whole = np.median(highs[sums > 0] / sums[sums > 0]), highs.sum() / sums.sum()
    return replace(data, totals=totals) if typical > (is_high.mean() + whole) / 2 else data


def _blocks(X: Matrix, columns: np.ndarray) -> Iterator[Any]:
    """A few columns at a time, in the shape (columns, rows). A missing value is 0."""
    if sparse.issparse(X):
        block = sparse.csr_array(X[:, columns].T, dtype=np.float64)
        block.data = np.nan_to_num(block.data)
        yield block
        return
    encoding = Encoding(X)
    for chunk in column_chunks(X.shape[0], len(columns)):
        yield np.nan_to_num(encoding.values(columns[chunk]))
