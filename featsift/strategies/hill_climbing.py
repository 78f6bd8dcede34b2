"""Hill climbing with restarts."""

from collections.abc import Generator, Iterator
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from pydantic import Field, PositiveInt

from featsift.strategies import steps
from featsift.strategies.population import Stochastic
from featsift.strategies.protocol import Batch, Problem, Search, beats
from featsift.strategies.steps import Move, Scored

Climb: TypeAlias = Generator[Batch, Any, None]


class HillClimbing(Stochastic):
    """From random subsets, make the best addition or removal until none helps; at a size limit, swap.

    Parameters
    ----------
    restarts : int, optional
        Climbs, run side by side: 10, or 2 on the boosting surrogate. With a budget, each that ends is replaced.
    start, ranking : list of names or positions, optional
        Begin at and near this subset, or from the top of this ranking.
    start_size : int, default 8
        The largest random subset to begin from, unless a size is asked for.
    """

    restarts: PositiveInt | None = None
    start_size: int = Field(8, ge=1)

    widened_by = "restarts"

    def _n_climbs(self, problem: Problem) -> int:
        """Further climbs end closer to the best than the surrogate can tell apart."""
        return self.restarts or (2 if problem.steered else 10)

    def expected_evals(self, problem: Problem) -> int:
        return self._n_climbs(problem) * steps.growing_evals(problem)

    def search(self, problem: Problem) -> Search:
        starts = self._starts(problem)
        running: list[tuple[Climb, Batch]] = []
        while True:
            for subset in islice(starts, self._n_climbs(problem) - len(running)):
                climb = _climb(problem, subset)
                running.append((climb, next(climb)))
            if not running:
                return
            replies = yield [batch for _, batch in running]
            resumed = [(climb, _resume(climb, got)) for (climb, _), got in zip(running, replies, strict=True)]
            running = [(climb, batch) for climb, batch in resumed if batch is not None]

    def _starts(self, problem: Problem) -> Iterator[np.ndarray]:
        rng = np.random.default_rng(problem.seed)
        yield from self._first_subsets(problem, self._n_climbs(problem), rng)
        while problem.max_evals is not None:
            # The first of each draw would repeat `start`.
            yield from islice(self._first_subsets(problem, self._n_climbs(problem) + 1, rng), 1, None)


def _resume(climb: Climb, scores: np.ndarray) -> Batch | None:
    try:
        return climb.send(scores)
    except StopIteration:
        return None


def _climb(problem: Problem, subset: np.ndarray) -> Climb:
    point: Scored | None = yield from steps.scored(subset)
    while point:
        better = None if problem.space.target else (yield from _flip(problem, point))
        if better is None and len(point.subset) == steps.ceiling(problem):
            better = yield from _swap(problem, point)
        if better is None and point.score == -np.inf:
            better = yield from steps.leap(problem, point.subset, removes=False)
        point = better


def _flip(problem: Problem, point: Scored) -> Move:
    """The best removal or addition, if it is an improvement. A removal wins a tie between the two."""
    best, size = point, len(point.subset)
    for removes, allowed in ((True, size > 1), (False, size < problem.space.max_size)):
        other = (yield from steps.best_move(problem, point.subset, removes)) if allowed else None
        if other and beats(other.score, best.score):
            best = other
    return None if best is point else best


def _swap(problem: Problem, point: Scored) -> Move:
    """Replace the least missed unit that has a better substitute."""
    subset = point.subset
    scores = yield Batch.removing(subset, subset, contest=False)
    for unit in subset[np.argsort(-scores, kind="stable")]:
        other = yield from steps.best_of(Batch.adding(subset[subset != unit], problem.space.outside(subset)))
        if other and beats(other.score, point.score):
            return other
    return None
