"""The table as the k-NN reward reads it: a standardised float32 pool of rows, made once a worker."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.design import contrasts_of, standardise
from featsift.data.matrix import column_chunks
from featsift.data.prepare import Prepare
from featsift.data.sampling import codes_of, even_sample, even_shares, members_of
from featsift.kernels.nearest import PADDING
from featsift.strategies.space import SearchSpace

# On taller tables each iteration sees a random window of this many rows, out of a pool of at most eight.
MOST_REFERENCES = 2560
_MOST_WINDOWS = 8
_POOL_CELLS = 64_000_000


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
    encoding = data.encoding()
    pool = choose_pool(data, len(encoding.owner), seed)
    is_sparse, scaled = sparse.issparse(data.X), sparse.csc_matrix((1, 1))
    width = -(-len(pool) // PADDING) * PADDING
    matrix = np.zeros((0 if is_sparse else len(encoding.owner), width), np.float32)
    if is_sparse:
        scaled = Prepare(keep_sparse=True, cleaning=data.cleaning).fit_transform(data.X[pool]).tocsc()
    shares = np.full(len(pool), 1 / len(pool))
    for chunk in column_chunks(data.n_rows, len(matrix)):
        block = encoding.design(np.arange(chunk.start, chunk.stop)).take(pool, axis=1)
        variances = standardise(block, shares, np.sqrt(shares))
        # Numbers get a variance of 1. Levels keep their own, or a rare one would outweigh every other column.
        wanted = np.where(encoding.numeric[chunk], 1.0, variances)
        matrix[chunk, : len(pool)] = block * np.sqrt(len(pool) * wanted)[:, None]
    targets = np.ascontiguousarray(contrasts_of(data, pool))
    if not np.isin(targets, (0, 1)).all():
        targets -= np.median(targets, axis=0)  # votes are kept in float32
    units = space.units.expand(encoding.spans)
    strata = members_of(data.strata[pool])
    group_of = np.arange(len(pool)) if data.units is None else codes_of(data.group_codes[pool])
    groups = members_of(group_of)
    return RewardData(
        matrix,
        scaled.indptr.astype(np.int64),
        scaled.indices.astype(np.int32),
        scaled.data.astype(np.float32),
        # Copies, since for a read-only array, as Ray gives, the rounds would be compiled a second time.
        space.forced.expand(encoding.spans).items.copy(),
        units.starts.copy(),
        units.items.copy(),
        targets,
        data.weights_or_ones[pool],
        strata.starts,
        strata.items,
        even_shares(strata.sizes, max(n_queries, 2 * len(strata))),  # equal classes steady an AUC
        group_of,
        groups.starts,
        groups.items,
        min(len(pool), MOST_REFERENCES),
        k,
        tie_credit,
    )
