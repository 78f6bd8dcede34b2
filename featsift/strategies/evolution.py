"""What the two genetic searches share: how a generation is bred."""

from collections.abc import Iterable
from itertools import count

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from featsift.data.ragged import Ragged
from featsift.strategies.population import crossed, is_repeat, mutated, resized
from featsift.strategies.protocol import Problem
from featsift.strategies.steps import ceiling
from featsift.strategies.stochastic import Stochastic

CHANGES_TO_A_REPEAT = 2


class Evolution(Stochastic):
    population: int = Field(50, ge=2)
    generations: int = Field(40, ge=0)
    tournament: int = Field(3, ge=1)
    crossover: float = Field(0.8, ge=0, le=1)
    mutation: float = Field(1.0, ge=0, le=1000)

    widened_by = "population"

    def expected_evals(self, problem: Problem) -> int:
        return self.population * (self.generations + 1)

    def _generations(self, problem: Problem) -> Iterable[int]:
        return range(self.generations) if problem.max_evals is None else count()

    def _children(
        self, problem: Problem, parents: Ragged, number: int, least: ArrayLike, rng: np.random.Generator
    ) -> Ragged:
        """`parents` are in order, best first, so the lowest position wins a tournament."""
        n_units = problem.space.n_units
        mothers, fathers = rng.integers(len(parents), size=(self.tournament, 2, number)).min(axis=0)
        fathers = np.where(rng.random(number) < self.crossover, fathers, mothers)
        children = crossed(parents.take(mothers), parents.take(fathers), rng)
        children = mutated(children, self.mutation, n_units, rng)
        # Copies teach nothing, and would soon fill the population.
        repeats = is_repeat(Ragged.joined([parents, children]))[len(parents) :]
        if self.mutation and repeats.any():
            children = mutated(children, CHANGES_TO_A_REPEAT * repeats, n_units, rng)
        return resized(children, least, ceiling(problem), n_units, rng)
