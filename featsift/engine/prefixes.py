"""Scoring the prefixes of a ranking. Strategies only say what they have ranked; the requests are made here."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from featsift.data.ragged import Ragged
from featsift.strategies.protocol import Batch, Problem, Search, Verdict
from featsift.strategies.space import SearchSpace

MOST_PREFIXES = 30
_LONGEST_PREFIX = 1000


def ranking_of(verdict: Verdict, space: SearchSpace) -> np.ndarray:
    """Of all free units."""
    ranking = np.asarray(verdict.ranking() if callable(verdict.ranking) else verdict.ranking, dtype=np.int64)
    return np.append(ranking, space.outside(ranking))


def size_of(verdict: Verdict, space: SearchSpace) -> int | None:
    size = verdict.size() if callable(verdict.size) else verdict.size
    return None if size is None else min(size, space.max_size)


def prefix_batch(ranking: np.ndarray, sizes: Sequence[int]) -> Batch:
    """What all the prefixes have in common is the batch's base, which a compiled scorer prepares once."""
    shared = max(min(min(sizes), len(ranking)) - 1, 0)
    return Batch.adding(ranking[:shared], Ragged.of(ranking[shared:size] for size in sizes), contest=False)


def with_prefixes(search: Search, problem: Problem) -> Search:
    """The requests of `search`, and after each verdict those for the prefixes that it names."""
    reply = None
    with closing(search):
        while True:
            try:
                request = search.send(reply)
            except StopIteration:
                return
            reply = yield request
            if isinstance(request, Verdict) and request.prefixes:
                yield from _named_prefixes(request, request.prefixes, problem)


def _named_prefixes(verdict: Verdict, sizes: Sequence[int], problem: Problem) -> Search:
    """The answer comes first, in case the budget ends."""
    space, good_enough = problem.space, problem.good_enough
    ranking = space.affordable(ranking_of(verdict, space))
    if answer := space.target or size_of(verdict, space):
        yield Batch.of([np.sort(ranking[:answer])])
    for first in range(0, len(sizes), verdict.at_once):
        scores = yield prefix_batch(ranking, sizes[first : first + verdict.at_once])
        if good_enough is not None and scores.max() >= good_enough:
            return


def spread_sizes(space: SearchSpace, own_size: int | None, count: int) -> list[int]:
    """For a verdict that names no prefixes: at most `count` sizes, those that an answer needs first."""
    needed = [size for size in (space.target, own_size) if size] + [0] * bool(len(space.forced))
    largest = min(space.max_size, max(2 * space.target, MOST_PREFIXES) if space.target else _LONGEST_PREFIX)
    return list(dict.fromkeys(needed + _geometric(largest, count - len(needed))))[:count]


def _geometric(largest: int, count: int) -> list[int]:
    """As many sizes as fit in `count`, geometrically spaced from 1 to `largest`."""
    if largest <= count:
        return list(range(1, largest + 1))
    if count == 1:
        return [round(largest**0.5)]
    for points in range(4 * count, 0, -1):  # rounding merges the small ones, so start with too many
        sizes = np.unique(np.geomspace(1, largest, points).round().astype(int))
        if len(sizes) <= count:
            return sizes.tolist()
    return []
