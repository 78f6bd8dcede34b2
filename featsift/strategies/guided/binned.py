"""The held-out rows of the table, cut into bins once, for all screens and permutations."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from featsift.data.bins import dense_bins
from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.matrix import column_chunks, take_columns, take_rows
from featsift.strategies.guided.splits import SampledFold, make_splits
from featsift.strategies.protocol import WorkContext

N_COARSE = 8
_N_FINE, _N_QUANTILES = 16, 4
_MOST_SPARSE_COLUMNS = 1000
_MOST_CELLS, _FEWEST_ROWS, _MOST_ROWS = 3_000_000, 1000, 10_000  # of each split's test rows
_LEVEL_PRIOR = 50  # a level's mean is shrunk as if by this many more rows of the overall mean


@dataclass(frozen=True)
class BinnedTable:
    """Its rows are the test rows of one split after another. A column's *place* is its position in `columns`."""

    splits: list[SampledFold]
    columns: np.ndarray  # sorted
    categorical: np.ndarray
    fine: np.ndarray  # (places, rows): 16 quantiles and missing, or the levels, commonest first
    coarse: np.ndarray  # (places, rows): quartiles and missing, or 7 levels and the rest
    # (places, 256): a number for each fine bin, of mean 0 and variance about 1 over the rows. It is the normal
    # score of a quantile, and the mean outcome of a level.
    bin_scores: np.ndarray
    trends: np.ndarray  # each column's covariance with the outcome, by those numbers

    def span(self, split: int) -> np.ndarray:
        start = sum(len(one.test) for one in self.splits[:split])
        return np.arange(start, start + len(self.splits[split].test))

    def places(self, columns: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.columns, columns))

    def scores(self, place: int, rows: np.ndarray) -> np.ndarray:
        return self.bin_scores[place][self.fine[place, rows]]


def binned_table(context: WorkContext) -> BinnedTable:
    return context.hold("guided table", lambda: _make(context))


def _make(context: WorkContext) -> BinnedTable:
    data, validation = context.data, context.validation
    columns = _screened_columns(data, context.space.columns(np.arange(context.space.n_units)))
    most = int(np.clip(_MOST_CELLS // len(columns), _FEWEST_ROWS, _MOST_ROWS))
    splits = make_splits(data, validation.folds, most, validation.seed)
    rows = np.concatenate([split.test for split in splits])
    outcome = _leading_outcome(data.target.outcomes_of(rows))
    fine, coarse = np.empty((2, len(columns), len(rows)), dtype=np.uint8)
    categorical, trends = np.zeros(len(columns), dtype=bool), np.zeros(len(columns))
    bin_scores = np.zeros((len(columns), 256), dtype=np.float32)
    for chunk in column_chunks(data.n_rows, len(columns)):
        encoding = Encoding(
            take_rows(take_columns(data.X, columns[chunk]), rows), data.cleaning.take(columns[chunk])
        )
        categorical[chunk] = encoding.categorical
        fine[chunk] = dense_bins(encoding, np.arange(len(encoding.categorical)), _N_FINE)
    for place, codes in enumerate(fine):
        counts, sums = np.bincount(codes, minlength=256), np.bincount(codes, outcome, minlength=256)
        wider, scores = _level_tables(counts, sums) if categorical[place] else _quantile_tables(counts)
        scores -= np.average(scores, weights=counts)
        spread = np.sqrt(np.average(scores**2, weights=counts))
        bin_scores[place] = scores / spread if spread > 1e-9 else 0.0
        coarse[place], trends[place] = wider[codes], bin_scores[place] @ sums / len(rows)
    return BinnedTable(splits, columns, categorical, fine, coarse, bin_scores, trends)


def _quantile_tables(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    present = counts[:_N_FINE]
    middles = (np.cumsum(present) - present / 2 + 0.5) / (present.sum() + 1)
    wider, scores = np.full(256, _N_QUANTILES), np.zeros(256)
    wider[:_N_FINE], scores[:_N_FINE] = middles * _N_QUANTILES, ndtri(middles)
    return wider, scores


def _level_tables(counts: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.minimum(np.arange(256), N_COARSE - 1), sums / (counts + _LEVEL_PRIOR)


def _leading_outcome(outcomes: np.ndarray) -> np.ndarray:
    """The outcomes as one centred number a row, of variance 1."""
    outcome = outcomes @ np.arange(1, outcomes.shape[1] + 1)
    return (outcome - outcome.mean()) / (outcome.std() or 1.0)


def _screened_columns(data: Dataset, columns: np.ndarray) -> np.ndarray:
    """All, except of a wide sparse table, which is never made dense: there, those most correlated with y."""
    if not sparse.issparse(data.X) or len(columns) <= _MOST_SPARSE_COLUMNS:
        return columns
    present = (data.X[:, columns] != 0).T.astype(np.float32)
    outcomes = data.target.outcomes()
    covariances = present @ (outcomes - outcomes.mean(axis=0))
    strengths = (covariances**2).sum(axis=1) / (present @ np.ones(data.n_rows) + _LEVEL_PRIOR)
    return np.sort(columns[np.argsort(-strengths, kind="stable")[:_MOST_SPARSE_COLUMNS]])
