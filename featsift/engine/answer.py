"""Which of the best subsets of each size is the answer. Sizes count free units."""

from typing import NamedTuple

from featsift.engine.front import Front
from featsift.strategies.space import SearchSpace


class Choice(NamedTuple):
    size: int
    rule: str  # n_features, tolerance, best, one_standard_error, best_so_far, or a Verdict's
    note: str | None = None


class Tolerance(NamedTuple):
    good_enough: float | None  # None if all features together could not be scored


def has_answer(front: Front, space: SearchSpace) -> bool:
    """Whether a subset of an allowed size has been scored."""
    if space.target is not None:
        return space.target in front.by_size
    return any(size <= space.max_size for size in front.by_size)


def choose(front: Front, space: SearchSpace, tolerance: Tolerance | None, own: Choice | None) -> Choice:
    """The user's rule comes first, then the strategy's `own`. `front` must not be empty."""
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
    if own and own.size in front.by_size:
        return own
    return Choice(front.one_error_size(space.max_size) or 0, "one_standard_error")


def _within_tolerance(front: Front, space: SearchSpace, good_enough: float | None) -> Choice:
    if good_enough is None:
        why = "All features together could not be scored"
    elif (size := front.smallest_reaching(good_enough, space.max_size)) is not None:
        return Choice(size, "tolerance")
    else:
        why = "No subset came within the tolerance of all features"
    return Choice(front.best_size(space.max_size) or 0, "best", f"{why}, so this is the best that was found.")
