"""Grow and shrink with look-ahead (after Margaritis 2009, with scores in place of independence tests)."""

from collections.abc import Generator
from math import comb
from typing import Any

import numpy as np
from pydantic import Field

from featsift.strategies import steps
from featsift.strategies.combinations import some_sets
from featsift.strategies.protocol import Batch, Problem, Search, Strategy
from featsift.strategies.steps import Move, Point


class LookAhead(Strategy):
    """When no single feature helps, add a small set that does; then drop what is not needed.

    Parameters
    ----------
    m : int, default 2
        The most features added at once.
    tol : float, default 1e-6
        An addition must gain more than this, and a removal may lose this much.
    samples : int, default 1000
        The most sets of one size tried in a step. Single features are always all tried.
    """

    m: int = Field(2, ge=1)
    tol: float = Field(1e-6, ge=0)
    samples: int = Field(1000, ge=1)

    widened_by = "samples"

    def expected_evals(self, problem: Problem) -> int:
        return steps.growing_evals(problem) + (self.m - 1) * self.samples

    def search(self, problem: Problem) -> Search:
        rng = np.random.default_rng(problem.seed)
        point = yield from steps.scored(steps.NOTHING)
        while True:
            while grown := (yield from self._grow(problem, point, rng)):
                point = grown
                if steps.is_good_enough(problem, point.score):
                    yield from self._shrink(problem, point)
                    return
            sampled = any(
                size > 1 and comb(problem.space.n_units - len(point.subset), size) > self.samples
                for size in self._sizes(problem, point)
            )
            point = yield from self._shrink(problem, point)
            yield from steps.fill_to_target(problem, point)
            if problem.max_evals is None or not sampled:
                return

    def _sizes(self, problem: Problem, point: Point) -> range:
        return range(1, 1 + min(self.m, steps.ceiling(problem) - len(point.subset)))

    def _grow(self, problem: Problem, point: Point, rng: np.random.Generator) -> Move:
        pool = problem.space.outside(point.subset)
        any_fitted = False
        for size in self._sizes(problem, point):
            sets = pool if size == 1 else some_sets(pool, size, self.samples, rng)
            best = yield from steps.best_of(Batch.adding(point.subset, sets))
            if best and best.score - point.score > self.tol:
                return best
            any_fitted |= best is not None
        best = None if any_fitted else (yield from steps.leap(problem, point.subset, removes=False))
        return best if best and best.score - point.score > self.tol else None

    def _shrink(self, problem: Problem, point: Point) -> Generator[Batch, Any, Point]:
        while len(point.subset) > 1:
            shrunk = yield from steps.best_move(problem, point.subset, removes=True)
            if shrunk is None or point.score - shrunk.score > self.tol:
                break
            point = shrunk
        return point
