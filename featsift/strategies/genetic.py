"""A genetic algorithm over subsets."""

from abc import abstractmethod
from itertools import count
from typing import Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from featsift.data.ragged import Ragged
from featsift.strategies.population import Stochastic, crossed, is_repeat, mutated, resized
from featsift.strategies.protocol import Batch, Problem, Search
from featsift.strategies.steps import ceiling, floor

CHANGES_TO_A_REPEAT = 2


class Evolution(Stochastic):
    """What the genetic searches share: how a generation is bred."""

    population: int = Field(50, ge=2)
    generations: int = Field(40, ge=0)
    tournament: int = Field(3, ge=1)
    crossover: float = Field(0.8, ge=0, le=1)
    mutation: float = Field(1.0, ge=0, le=1000)

    widened_by = "population"

    def expected_evals(self, problem: Problem) -> int:
        return self.population * (self.generations + 1)

    def search(self, problem: Problem) -> Search:
        rng = np.random.default_rng(problem.seed)
        members = self._first_subsets(problem, self.population, rng)
        scores = yield Batch.adding([], members, contest=False)
        for _ in range(self.generations) if problem.max_evals is None else count():
            parents, survivors, least = self._select(problem, members, scores)
            children = self._children(problem, members.take(parents), least, rng)
            scores = np.append(scores[survivors], (yield Batch.adding([], children, contest=False)))
            members = Ragged.joined([members.take(survivors), children])

    @abstractmethod
    def _select(self, problem: Problem, members: Ragged, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """The members that may breed, best first; those that live on; and the least size of each child."""

    def _children(self, problem: Problem, parents: Ragged, least: np.ndarray, rng: Generator) -> Ragged:
        """`parents` are in order, best first, so the lowest position wins a tournament."""
        n_units, number = problem.space.n_units, len(least)
        mothers, fathers = rng.integers(len(parents), size=(self.tournament, 2, number)).min(axis=0)
        fathers = np.where(rng.random(number) < self.crossover, fathers, mothers)
        children = crossed(parents.take(mothers), parents.take(fathers), rng)
        children = mutated(children, self.mutation, n_units, rng)
        # Copies teach nothing, and would soon fill the population.
        repeats = is_repeat(Ragged.joined([parents, children]))[len(parents) :]
        if self.mutation and repeats.any():
            children = mutated(children, CHANGES_TO_A_REPEAT * repeats, n_units, rng)
        return resized(children, least, ceiling(problem), n_units, rng)


class Genetic(Evolution):
    """Breed subsets by tournament, uniform crossover and mutation.

    Parameters
    ----------
    population : int, default 50
        The subsets in a generation.
    generations : int, default 40
        How many to breed if there is no budget.
    tournament : int, default 3
        How many members compete to be a parent.
    crossover : float, default 0.8
        The share of children that have two parents.
    mutation : float, default 1
        The mean number of features that a child gains or loses at random.
    elites : int, default 2
        How many of the best members live on unchanged.
    start, ranking : list of names or positions, optional
        Begin at and near this subset, or from the top of this ranking.
    start_size : int, default 32
        The largest random subset to begin from, unless a size is asked for.
    """

    elites: int = Field(2, ge=0)

    @model_validator(mode="after")
    def _room_for_children(self) -> Self:
        if self.elites >= self.population:
            raise ValueError("the elites would fill the population. Lower elites or raise population.")
        return self

    def _select(self, problem: Problem, members: Ragged, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        order = np.lexsort((members.sizes, -scores))
        return order, order[: self.elites], np.full(self.population - self.elites, floor(problem))
