"""Sets of one size out of a pool: all of them, or a sample."""

from collections.abc import Iterator
from itertools import chain, combinations
from math import comb

import numpy as np

from featsift.data.ragged import Ragged

BATCH_SIZE = 4096


def _all_sets(pool: np.ndarray, size: int) -> Ragged:
    """In lexicographic order."""
    items = np.fromiter(chain.from_iterable(combinations(pool.tolist(), size)), dtype=np.int32)
    return Ragged.from_sizes(np.full(comb(len(pool), size), size), items)


def some_sets(pool: np.ndarray, size: int, most: int, rng: np.random.Generator) -> Ragged:
    """All the sets if there are at most `most`, otherwise that many random ones."""
    if comb(len(pool), size) <= most:
        return _all_sets(pool, size)
    return Ragged.of(np.sort(rng.choice(pool, size, replace=False)) for _ in range(most))


def sets_by_prefix(pool: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, Ragged]]:
    """Every set, in lexicographic order, as a shared prefix and a batch of endings."""
    pending = [(pool[:0], pool)]
    while pending:
        prefix, rest = pending.pop()
        missing = size - len(prefix)
        if missing <= 1 or comb(len(rest), missing) <= BATCH_SIZE:
            yield prefix, _all_sets(rest, missing)
        else:
            pending += [(prefix, rest[1:]), (np.append(prefix, rest[0]), rest[1:])]
