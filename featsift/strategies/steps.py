"""The moves that stepwise searches are made of. Each is a generator, to be used with `yield from`."""

from collections.abc import Generator, Iterator
from itertools import chain, combinations
from math import comb
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from featsift.data.ragged import Ragged
from featsift.strategies.protocol import Batch, Problem, beats, first_best

PATIENCE = 5
# When every single move fails: how many larger moves test a size, and how many compete once one works.
PROBES = 16
CANDIDATES = 1000
_SETS_A_BATCH = 4096

NOTHING = np.empty(0, dtype=np.int32)


class Scored(NamedTuple):
    subset: np.ndarray
    score: float


# Its result is None if no subset could be scored.
Move: TypeAlias = Generator[Batch, Any, Scored | None]


class StopRule:
    """Says when a growing search that has no target should stop."""

    def __init__(self, problem: Problem, start: Scored) -> None:
        self._problem = problem
        # A model without features is never the answer, so it sets no record.
        self._best = start.score if len(start.subset) >= problem.space.min_size else -np.inf
        self._steps_without_gain = 0

    def ends_at(self, point: Scored) -> bool:
        """Call once a step."""
        self._steps_without_gain += 1
        if beats(point.score, self._best):
            self._best, self._steps_without_gain = point.score, 0
        stalled = self._problem.space.target is None and self._steps_without_gain >= PATIENCE
        return stalled or is_good_enough(self._problem, point.score)


def is_good_enough(problem: Problem, score: float) -> bool:
    return problem.space.target is None and problem.good_enough is not None and score >= problem.good_enough


def ceiling(problem: Problem) -> int:
    """The size at which a growing search ends."""
    return problem.space.target or problem.space.max_size


def rising_sizes(largest: int, every_up_to: int, growth: float) -> list[int]:
    """Each size at first, then geometric steps, up to `largest`."""
    sizes = list(range(1, min(largest, every_up_to) + 1))
    while sizes and sizes[-1] < largest:
        sizes.append(min(largest, int(sizes[-1] * growth)))
    return sizes


def floor(problem: Problem) -> int:
    """The size at which a shrinking search ends."""
    return problem.space.target or 1


def growing_evals(problem: Problem) -> int:
    """The cost of adding units one by one, if a search without a target takes about 15 steps."""
    steps = problem.space.target or min(problem.space.max_size, 3 * PATIENCE)
    return steps * problem.space.n_units - comb(steps, 2)


def shrinking_evals(problem: Problem) -> int:
    return 1 + comb(problem.space.n_units + 1, 2) - comb(floor(problem) + 1, 2)


def scored(subset: np.ndarray) -> Generator[Batch, Any, Scored]:
    scores = yield Batch.of([np.sort(subset)])
    return Scored(np.sort(subset), float(scores[0]))


def origin(problem: Problem, subset: np.ndarray) -> Generator[Batch, Any, Scored]:
    """`scored`, for a search that has no use for the score of a model without features."""
    if len(subset) < problem.space.min_size:
        return Scored(subset, -np.inf)
    return (yield from scored(subset))


def winner(batch: Batch, scores: np.ndarray) -> Scored:
    index = first_best(scores)
    return Scored(batch.subset(index), float(scores[index]))


def best_of(batch: Batch) -> Move:
    if not len(batch):
        return None
    best = winner(batch, (yield batch))
    return best if best.score > -np.inf else None


def best_move(problem: Problem, subset: np.ndarray, removes: bool, barred: np.ndarray = NOTHING) -> Move:
    """Add or remove the best single unit that is not `barred`."""
    pool = _movable(problem, subset, removes)
    return best_of(_batch(subset, pool[~np.isin(pool, barred)], removes))


def advance(problem: Problem, subset: np.ndarray, removes: bool = False) -> Move:
    """The best single move towards the search's last size or, if they all fail, a larger one."""
    return (yield from best_move(problem, subset, removes)) or (yield from leap(problem, subset, removes))


def leap(problem: Problem, subset: np.ndarray, removes: bool) -> Move:
    """Move the fewest units that give a model which can be fitted, and choose them well."""
    pool = _movable(problem, subset, removes)
    room = len(subset) - floor(problem) if removes else ceiling(problem) - len(subset)
    rng = np.random.default_rng([problem.seed, len(subset)])
    size = 1
    while size < room:
        size = min(room, size + 1 + size // 8)
        probe = yield from best_of(_batch(subset, some_sets(pool, size, PROBES, rng), removes))
        if probe is None:
            continue
        best = yield from best_of(_batch(subset, some_sets(pool, size, CANDIDATES, rng), removes))
        point = best if best and not beats(probe.score, best.score) else probe
        if comb(len(pool), size) > CANDIDATES:
            point = yield from _reconsider(problem, point, np.setxor1d(subset, point.subset), removes)
        return point
    return None


def fill_to_target(problem: Problem, point: Scored) -> Generator[Batch, Any, None]:
    """For a search whose own rule stopped it short of the size that was asked for."""
    reached: Scored | None = point
    while reached and len(reached.subset) < (problem.space.target or 0):
        reached = yield from advance(problem, reached.subset)


def _reconsider(
    problem: Problem, point: Scored, moved: np.ndarray, removes: bool
) -> Generator[Batch, Any, Scored]:
    """Undo each of the moves in turn, and make the best one in its place."""
    for unit in moved:
        other = yield from best_move(problem, np.setxor1d(point.subset, [unit]), removes)
        if other and beats(other.score, point.score):
            point = other
    return point


def _movable(problem: Problem, subset: np.ndarray, removes: bool) -> np.ndarray:
    return subset if removes else problem.space.outside(subset)


def _batch(subset: np.ndarray, changes: Any, removes: bool) -> Batch:
    return (Batch.removing if removes else Batch.adding)(subset, changes)


def _all_sets(pool: np.ndarray, size: int) -> Ragged:
    """Of this size out of the pool, in lexicographic order."""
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
        if missing <= 1 or comb(len(rest), missing) <= _SETS_A_BATCH:
            yield prefix, _all_sets(rest, missing)
        else:
            pending += [(prefix, rest[1:]), (np.append(prefix, rest[0]), rest[1:])]
