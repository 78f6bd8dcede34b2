"""Grow and shrink with look-ahead (after Margaritis 2009, with scores in place of independence tests)."""

from collections.abc import Generator
from math import comb
from typing import Any

import numpy as np
from pydantic import Field

from featsift.strategies import steps
from featsift.strategies.protocol import Batch, Problem, Search, Strategy, Verdict, beats
from featsift.strategies.steps import Move, Scored, sets_by_prefix, some_sets

SAMPLES = 1000
MOST_SETS = 1_000_000


class LookAhead(Strategy):
    """When no single feature helps, add a small set that does; then drop what is not needed.

    Scores are noisy, so single features that gain by luck may fill the subset first. Therefore, where it tries
    every set, it ends by trying each alone, and goes on from the best if that beats what it had.

    Parameters
    ----------
    m : int, default 2
        The most features added at once.
    tol : float, default 1e-6
        An addition must gain more than this, and a removal may lose this much.
    samples : int, optional
        The most sets of one size tried in a step. Single features are always all tried. By default, every
        set if the model has a quick compiled scorer and there are at most a million; otherwise 1000.
    """

    m: int = Field(2, ge=1)
    tol: float = Field(1e-6, ge=0)
    samples: int | None = Field(None, ge=1)

    widened_by = "samples"

    def expected_evals(self, problem: Problem) -> int:
        count, width = steps.growing_evals(problem), problem.space.n_units
        for size in range(2, self.m + 1):
            count += self._tried(problem, width, size) * (2 if self._tries_all(problem, width, size) else 1)
        return count

    def search(self, problem: Problem) -> Search:
        rng = np.random.default_rng(problem.seed)
        point = yield from steps.scored(steps.NOTHING)
        fresh_starts = list(self._sizes(problem, point)[1:])
        while True:
            while grown := (yield from self._grow(problem, point, rng)):
                point = grown
                if steps.is_good_enough(problem, point.score):
                    yield from self._shrink(problem, point)
                    return
            left = problem.space.n_units - len(point.subset)
            sizes = self._sizes(problem, point)[1:]
            sampled = [size for size in sizes if self._tried(problem, left, size) < comb(left, size)]
            point = yield from self._shrink(problem, point)
            yield from steps.fill_to_target(problem, point)
            if rival := (yield from self._fresh_start(problem, point, fresh_starts)):
                point = rival
                continue
            if not sampled:
                return
            if problem.max_evals is None:
                size = sampled[0]
                yield Verdict(
                    note=f"look-ahead ended after trying {self._tried(problem, left, size):,} of the "
                    f"{comb(left, size):,} sets of {size}. Raise samples, or set max_evals, to try more."
                )
                return

    def _tried(self, problem: Problem, n_units: int, size: int) -> int:
        """How many sets of this size a step tries."""
        count = comb(n_units, size)
        return count if self._tries_all(problem, n_units, size) else min(count, self.samples or SAMPLES)

    def _tries_all(self, problem: Problem, n_units: int, size: int) -> bool:
        return self.samples is None and problem.quick_model and comb(n_units, size) <= MOST_SETS

    def _fresh_start(self, problem: Problem, point: Scored, sizes: list[int]) -> Move:
        """A set that beats `point` alone. Each of `sizes` is tried once, and taken off the list."""
        units = np.arange(problem.space.n_units, dtype=np.int32)
        while sizes and self._tries_all(problem, len(units), size := sizes.pop(0)):
            best = yield from _best_of_all(steps.NOTHING, units, size)
            if best and best.score - point.score > self.tol:
                return best
        return None

    def _sizes(self, problem: Problem, point: Scored) -> range:
        return range(1, 1 + min(self.m, steps.ceiling(problem) - len(point.subset)))

    def _grow(self, problem: Problem, point: Scored, rng: np.random.Generator) -> Move:
        pool = problem.space.outside(point.subset)
        any_fitted = False
        for size in self._sizes(problem, point):
            tried = self._tried(problem, len(pool), size)
            if size > 1 and tried > (self.samples or SAMPLES):
                best = yield from _best_of_all(point.subset, pool, size)
            else:
                sets = pool if size == 1 else some_sets(pool, size, tried, rng)
                best = yield from steps.best_of(Batch.adding(point.subset, sets))
            if best and best.score - point.score > self.tol:
                return best
            any_fitted |= best is not None
        best = None if any_fitted else (yield from steps.leap(problem, point.subset, removes=False))
        return best if best and best.score - point.score > self.tol else None

    def _shrink(self, problem: Problem, point: Scored) -> Generator[Batch, Any, Scored]:
        while len(point.subset) > 1:
            shrunk = yield from steps.best_move(problem, point.subset, removes=True)
            if shrunk is None or point.score - shrunk.score > self.tol:
                break
            point = shrunk
        return point


def _best_of_all(subset: np.ndarray, pool: np.ndarray, size: int) -> Move:
    """In batches that share all but their last additions, which a compiled scorer is quickest at."""
    best: Scored | None = None
    for prefix, endings in sets_by_prefix(pool, size):
        found = yield from steps.best_of(Batch.adding(np.append(subset, prefix), endings))
        if found and (best is None or beats(found.score, best.score)):
            best = found
    return best
