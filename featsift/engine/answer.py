"""Which of the best subsets of each size is the answer. Sizes count free units."""

from typing import NamedTuple

import numpy as np

from featsift.engine.front import Front
from featsift.strategies.space import SearchSpace

MOST_PREFIXES = 30
_LONGEST_PREFIX = 1000


class Choice(NamedTuple):
    size: int
    rule: str  # n_features, tolerance, best, strategy, one_standard_error or best_so_far
    note: str | None = None


class Tolerance(NamedTuple):
    good_enough: float | None  # None if all features together could not be scored


def has_answer(front: Front, space: SearchSpace) -> bool:
    """Whether a subset of an allowed size has been scored."""
    if space.target is not None:
        return space.target in front.by_size
    return any(size <= space.max_size for size in front.by_size)


def choose(front: Front, space: SearchSpace, tolerance: Tolerance | None, own_size: int | None) -> Choice:
    """The user's rule comes first, then the strategy's `own_size`. `front` must not be empty."""
    if not has_answer(front, space):
        goal = space.max_size if space.target is None else space.target
        nearest = min(front.by_size, key=lambda size: abs(size - goal))
        return Choice(
            nearest, "best_so_far", "The search stopped before it had a subset of the size asked for."
        )
    if space.target is not None:
        return Choice(space.target, "n_features")
    if tolerance is not None:
        return _within_tolerance(front, space, tolerance.good_enough)
    if own_size and min(own_size, space.max_size) in front.by_size:
        return Choice(min(own_size, space.max_size), "strategy")
    return Choice(front.one_error_size(space.max_size) or 0, "one_standard_error")


def _within_tolerance(front: Front, space: SearchSpace, good_enough: float | None) -> Choice:
    if good_enough is None:
        why = "All features together could not be scored"
    elif (size := front.smallest_reaching(good_enough, space.max_size)) is not None:
        return Choice(size, "tolerance")
    else:
        why = "No subset came within the tolerance of all features"
    return Choice(front.best_size(space.max_size) or 0, "best", f"{why}, so this is the best that was found.")


def prefix_sizes(space: SearchSpace, own_size: int | None, count: int) -> list[int]:
    """Which prefixes of a strategy's ranking to score: at most `count`, those that an answer needs first."""
    needed = [space.target] if space.target else []
    if own_size:
        needed.append(min(own_size, space.max_size))
    if len(space.forced):
        needed.append(0)
    largest = min(space.max_size, max(2 * space.target, MOST_PREFIXES) if space.target else _LONGEST_PREFIX)
    return list(dict.fromkeys(needed + _spread(largest, count - len(needed))))[:count]


def _spread(largest: int, count: int) -> list[int]:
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
