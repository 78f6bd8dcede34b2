"""Wide tables of counts, such as reads by gene. All counts of a row rise with its total, which is no biology."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.design import standardised
from featsift.data.encoding import Encoding
from featsift.data.matrix import Matrix, column_chunks, take_rows, with_columns

# In a narrower table a cause is so much of the total that adjusting for it would bias the other columns.
_FEWEST_COLUMNS, _MOST_ROWS_A_COLUMN = 100, 10
_LEAST_SHARE = 0.9  # of the columns; a few others, such as a patient's weight, may stand beside them
_LARGEST_CODE = 2  # of tick boxes and genotypes, which are no counts
_GLANCED_ROWS = 20
_FARTHEST = 3.0  # standard deviations; an outlier of the target would cost the other rows their counts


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


def at_equal_depth(data: Dataset, candidates: np.ndarray, seed: int) -> Dataset:
    """With counts dropped at random from the deeper rows, so that the totals no longer go with the target.

    A regression on the totals cannot do that: where they also differ between batches, it makes the batches go with
    the target. Nor can shares, whose noise and logarithms still depend on the depth.
    """
    assert data.totals is not None
    columns, rng = count_columns(data.X, candidates), np.random.default_rng([seed, 4])
    contrasts = standardised(np.array(data.target.contrasts().T)) * np.sqrt(data.n_rows)
    design = np.vstack([np.ones(data.n_rows), np.clip(contrasts, -_FARTHEST, _FARTHEST)]).T
    depths = design @ np.linalg.lstsq(design, np.log1p(data.totals))[0]
    kept = np.exp(depths.min() - depths)
    if sparse.issparse(data.X):
        values = data.X[:, columns].astype(np.float64)
        values.data = _thinned(values.data, kept[values.indices], rng)
    else:
        values = _thinned(Encoding(data.X).values(columns), kept, rng).T
    return replace(data, X=with_columns(data.X, columns, values), totals=data.totals * kept)


def _thinned(counts: np.ndarray, kept: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(np.isnan(counts), np.nan, rng.binomial(np.nan_to_num(counts).astype(np.int64), kept))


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
