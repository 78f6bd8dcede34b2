"""NSGA-II (Deb et al. 2002) with two aims: few features and a high score."""

from bisect import bisect_right

import numpy as np
from pydantic import Field

from featsift.data.ragged import Ragged
from featsift.strategies.genetic import Evolution
from featsift.strategies.population import is_repeat
from featsift.strategies.protocol import Problem
from featsift.strategies.steps import floor


class NSGA2(Evolution):
    """Breed subsets towards the whole front of size against score.

    If a size is asked for, it searches the front up to there, and half of all children have that size.

    Parameters
    ----------
    population : int, default 100
        The subsets in a generation.
    tournament : int, default 2
        How many members compete to be a parent.
    generations, crossover, mutation, start, ranking, start_size
        As in `Genetic`, with the same defaults.
    """

    population: int = Field(100, ge=2)
    tournament: int = Field(2, ge=1)

    def _select(self, problem: Problem, members: Ragged, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        survivors = _best_first(members, scores, problem.space.target)[: self.population]
        return survivors, survivors, np.where(np.arange(self.population) % 2, 1, floor(problem))


def front_numbers(sizes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """0 for the members that none dominates, 1 for those that only they dominate, and so on.

    Of two members with one size and score, the earlier dominates, so that ties cannot flood a front.
    """
    numbers = np.empty(len(sizes), dtype=np.int64)
    least_losses: list[float] = []  # of each front so far; ascending
    order = np.lexsort((-scores, sizes))
    for member, loss in zip(order.tolist(), (-scores[order]).tolist(), strict=True):
        numbers[member] = front = bisect_right(least_losses, loss)
        least_losses[front : front + 1] = [loss]
    return numbers


def crowding_distances(fronts: np.ndarray, sizes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """How far apart each member's two neighbours in its front are; infinite at a front's ends."""
    order = np.lexsort((sizes, fronts))
    first = np.searchsorted(fronts[order], fronts[order], side="left")
    last = np.searchsorted(fronts[order], fronts[order], side="right") - 1
    place = np.arange(len(order))
    inner = place[(first < place) & (place < last)]
    distances = np.full(len(order), np.inf)
    distances[order[inner]] = sum(
        (aim[inner + 1] - aim[inner - 1]) / (aim[last[inner]] - aim[first[inner]])
        for aim in (sizes[order], scores[order])
    )
    return distances


def _best_first(members: Ragged, scores: np.ndarray, target: int | None) -> np.ndarray:
    """Repeats and failures come last."""
    is_usable = np.isfinite(scores) & ~is_repeat(members)
    usable = np.flatnonzero(is_usable)
    sizes, scores = members.sizes[usable], scores[usable]
    fronts = front_numbers(sizes, scores)
    distances = crowding_distances(fronts, sizes, scores)
    if (sizes == target).any():
        # The answer has this size, so its best must breed even if a smaller subset beats it.
        fronts[np.argmax(np.where(sizes == target, scores, -np.inf))] = -1
    return np.append(usable[np.lexsort((-distances, fronts))], np.flatnonzero(~is_usable))
