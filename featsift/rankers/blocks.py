"""How a ranking shares its work: a pool of threads, and the blocks of columns that filters hand to them."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from featsift.cancelling import checked
from featsift.data.encoding import Encoding
from featsift.native_threads import SINGLE_BLAS, openmp
from featsift.rankers.protocol import Context

BLOCK_CELLS = 2**18  # as float64, a block stays in the processor's cache
FEWEST_COLUMNS = 4  # reading one column of a tall row-major table wastes most of each cache line


@contextmanager
def workers(count: int, seed: int) -> Iterator[Context]:
    """Native thread pools are held to one thread, so that sums keep their order."""
    inside, native = threading.local(), openmp()

    def start() -> None:
        inside.pool = True
        native.limit(limits=1)  # this limit is each thread's own

    pool = ThreadPoolExecutor(count, initializer=start)

    def side_by_side(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        function, items = checked(function), list(items)
        # A task that waited for other tasks of its own pool could wait for ever.
        alone = count == 1 or len(items) < 2 or hasattr(inside, "pool")
        return map(function, items) if alone else pool.map(function, items)

    with SINGLE_BLAS, native.limit(limits=1):
        try:
            yield Context(seed, count, side_by_side)
        finally:
            pool.shutdown(cancel_futures=True)


def cut(features: np.ndarray, cells_each: float) -> list[np.ndarray]:
    width = max(FEWEST_COLUMNS, int(BLOCK_CELLS / max(cells_each, 1)))
    return [features[start : start + width] for start in range(0, len(features), width)]


def feature_blocks(encoding: Encoding, extra_cells: int = 0) -> list[np.ndarray]:
    """Numeric features in blocks, then each categorical one alone. The table alone decides the cuts."""
    X = encoding.X
    cells_each = X.nnz / X.shape[1] if sparse.issparse(X) else X.shape[0]
    numeric = cut(np.flatnonzero(~encoding.categorical), cells_each + extra_cells)
    return [*numeric, *np.flatnonzero(encoding.categorical)[:, None]]


def per_feature(measure: Callable[[Any], np.ndarray], blocks: Sequence[Any], context: Context) -> np.ndarray:
    """One number a feature, from blocks that have `features`. One task a worker, since a block takes microseconds."""
    values = np.empty(sum(len(block.features) for block in blocks))

    def fill(share: Sequence[Any]) -> None:
        for block in share:
            values[block.features] = measure(block)

    n_shares = min(context.n_workers, len(blocks))
    list(context.map(fill, [blocks[first::n_shares] for first in range(n_shares)]))
    return values


def streamed(measure: Callable[[np.ndarray], Any], encoding: Encoding, context: Context) -> np.ndarray:
    """One number a feature, from a function of a block's features. No block outlives its turn."""
    blocks = feature_blocks(encoding)
    values = np.empty(len(encoding.categorical))
    for features, measured in zip(blocks, context.map(measure, blocks), strict=True):
        values[features] = measured
    return values
