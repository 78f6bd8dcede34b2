"""The table as the k-NN reward reads it: a standardised float32 pool of rows, made once a worker."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.prepare import Prepare
from featsift.data.sampling import codes_of, even_sample, even_shares, members_of
from featsift.data.target import SurvivalTarget
from featsift.kernels.nearest import PADDING
from featsift.strategies.space import SearchSpace

# On taller tables each iteration sees a random window of this many rows, out of a pool of at most eight.
MOST_REFERENCES = 2560
_MOST_WINDOWS = 8
_POOL_CELLS = 64_000_000
_CHUNK_CELLS = 2_000_000


class RewardData(NamedTuple):
    """Rows are numbered within the pool. Lists are `Ragged` pairs of starts and items."""

    matrix: np.ndarray  # (design column, padded rows); no columns if the table is sparse
    sparse_starts: np.ndarray
    sparse_rows: np.ndarray
    sparse_values: np.ndarray
    forced: np.ndarray  # design columns in every subset
    unit_starts: np.ndarray
    unit_columns: np.ndarray
    targets: np.ndarray  # (rows, targets): 0/1 a class (one for two classes), or the regression target
    weights: np.ndarray
    stratum_starts: np.ndarray
    stratum_rows: np.ndarray
    stratum_draws: np.ndarray
    group_of: np.ndarray  # a row's neighbours come from other groups; without groups each row is its own
    group_starts: np.ndarray
    group_rows: np.ndarray
    n_references: int
    k: int
    tie_credit: float


def choose_pool(data: Dataset, n_columns: int, seed: int) -> np.ndarray:
    windows = min(max(_POOL_CELLS // (n_columns * MOST_REFERENCES), 1), _MOST_WINDOWS)
    return even_sample(data, windows * MOST_REFERENCES, seed)


def make_reward_data(
    data: Dataset, space: SearchSpace, seed: int, k: int, n_queries: int, tie_credit: float
) -> RewardData:
    encoding = Encoding(data.X)
    pool = choose_pool(data, len(encoding.owner), seed)
    width = -(-len(pool) // PADDING) * PADDING
    if sparse.issparse(data.X):
        matrix = np.zeros((0, width), dtype=np.float32)
        scaled = Prepare(keep_sparse=True).fit_transform(data.X[pool]).tocsc()
    else:
        matrix, scaled = _standardised(encoding, pool, width), sparse.csc_matrix((1, 1))
    units = space.units.expand(encoding.spans)
    strata = members_of(data.strata[pool])
    group_of = np.arange(len(pool)) if data.groups is None else codes_of(data.groups[pool])
    groups = members_of(group_of)
    return RewardData(
        matrix,
        scaled.indptr.astype(np.int64),
        scaled.indices.astype(np.int32),
        scaled.data.astype(np.float32),
        space.forced.expand(encoding.spans).items,
        units.starts,
        units.items,
        _targets(data, pool),
        data.weights_or_ones[pool],
        strata.starts,
        strata.items,
        even_shares(
            strata.sizes, max(n_queries, 2 * len(strata))
        ),  # an AUC is least noisy with equal classes
        group_of,
        groups.starts,
        groups.items,
        min(len(pool), MOST_REFERENCES),
        k,
        tie_credit,
    )


def _standardised(encoding: Encoding, pool: np.ndarray, width: int) -> np.ndarray:
    n_columns = len(encoding.owner)
    matrix = np.zeros((n_columns, width), dtype=np.float32)
    step = max(_CHUNK_CELLS // encoding.X.shape[0], 1)
    for first in range(0, n_columns, step):
        columns = np.arange(first, min(first + step, n_columns))
        block = encoding.design(columns)[:, pool]
        known = np.isfinite(block)
        block[~known] = 0.0
        block -= block.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
        block[~known] = 0.0
        spread = block.std(axis=1, keepdims=True)
        spread[(spread == 0) | encoding.categorical[encoding.owner[columns], None]] = 1.0
        block[np.ptp(block, axis=1) == 0] = 0.0
        matrix[columns, : len(pool)] = block / spread
    return matrix


def _targets(data: Dataset, pool: np.ndarray) -> np.ndarray:
    y = data.target.outcomes(data.weights) if isinstance(data.target, SurvivalTarget) else data.y
    y = y[pool].reshape(len(pool), -1)
    if data.task == "classes":
        indicators = [labels[:, None] == np.unique(labels) for labels in y.T]
        y = np.hstack([one[:, 1:] if one.shape[1] == 2 else one for one in indicators])
    else:
        y = y.astype(np.float64)
        y -= np.median(y, axis=0)  # votes are kept in float32
    return np.ascontiguousarray(y, dtype=np.float64)
