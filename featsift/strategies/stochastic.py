"""Where the random searches begin."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged
from featsift.strategies.columns import Columns
from featsift.strategies.population import from_pairs, mutated, resized
from featsift.strategies.protocol import Problem, Strategy
from featsift.strategies.steps import ceiling, floor

# Subsets drawn from a ranking reach this many times their size down it.
RANKING_DEPTH = 5
CHANGES_TO_START = 3


class Stochastic(Strategy):
    """A search from small random subsets, or from random variants of a given subset or ranking."""

    start: Columns = None
    ranking: Columns = None
    start_size: int = Field(32, ge=1)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.start and self.ranking:
            raise ValueError("start and ranking both say where to begin. Give only one.")
        return self

    def check(self, problem: Problem, data: Dataset) -> None:
        problem.space.units_of(self.start or [], "start")
        problem.space.units_of(self.ranking or [], "ranking")

    def _first_subsets(self, problem: Problem, count: int, rng: np.random.Generator) -> Ragged:
        """Subsets of allowed sizes. The first follows `start` or `ranking` exactly."""
        space, least, most = problem.space, floor(problem), ceiling(problem)
        if self.start:
            copies = Ragged.of([np.sort(space.units_of(self.start, "start"))] * count)
            variants = mutated(copies, CHANGES_TO_START * (np.arange(count) > 0), space.n_units, rng)
            return resized(variants, least, most, space.n_units, rng)
        sizes = rng.integers(least, max(least, min(most, self.start_size)) + 1, count)
        drawn = Ragged.from_sizes(np.zeros(count), [])
        if self.ranking:
            drawn = _from_the_top(space.units_of(self.ranking, "ranking"), sizes, rng)
        return resized(drawn, sizes, sizes, space.n_units, rng)


def _from_the_top(ranking: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> Ragged:
    top = ranking[: RANKING_DEPTH * sizes.max()]
    noise = rng.normal(size=(len(sizes), len(top)))
    noise[0] = 0
    blurred = np.argsort(np.log1p(np.arange(len(top))) + noise, axis=1)
    member, place = np.nonzero(np.arange(len(top)) < sizes[:, None])
    return from_pairs(len(sizes), member, top[blurred[member, place]])
