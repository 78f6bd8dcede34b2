"""A search on the boosting surrogate. Its scores steer the strategy, and are neither shown nor archived."""

import math
from dataclasses import replace

import numpy as np

from featsift.data.target import Fold
from featsift.engine.dispatch import Dispatcher, Work
from featsift.engine.evaluator import Evaluator
from featsift.engine.front import Front
from featsift.engine.racing import SurrogateRace
from featsift.scorers.protocol import FoldScores, Trial
from featsift.strategies.protocol import Batch
from featsift.strategies.space import SearchSpace

_MOST_LEADERS = 8
_IN_FULL = 1 / 12  # of a batch in which every score matters


class _FrontWithLeaders(Front):
    """It also keeps the runners-up of one size."""

    def __init__(self, n_units: int, size: int | None) -> None:
        super().__init__(n_units)
        self._size, self.leaders = size, list[tuple[float, np.ndarray]]()

    def update(
        self,
        batch: Batch,
        positions: np.ndarray,
        means: np.ndarray,
        fold_scores: np.ndarray,
        allowed: np.ndarray,
    ) -> None:
        super().update(batch, positions, means, fold_scores, allowed)
        among = np.flatnonzero((batch.sizes[positions] == self._size) & allowed)
        among = among[np.argsort(-means[among], kind="stable")[:_MOST_LEADERS]]
        self.leaders += [(float(means[place]), batch.subset(positions[place])) for place in among]
        self.leaders = sorted(self.leaders, key=lambda leader: -leader[0])[:_MOST_LEADERS]


class Proposer(Evaluator):
    front: _FrontWithLeaders
    _race: SurrogateRace

    def __init__(self, space: SearchSpace, dispatcher: Dispatcher, folds: list[Fold]) -> None:
        super().__init__(space, dispatcher, None, SurrogateRace(folds))
        self._in_full, self.front = Trial(len(folds)), _FrontWithLeaders(space.n_units, space.target)

    def leaders(self, size: int) -> list[np.ndarray]:
        """The best subsets of this size, best first."""
        best = self.front.by_size[size].units
        others = [units for _, units in self.front.leaders if len(units) == size]
        return [best, *(units for units in others if not np.array_equal(units, best))]

    def _fill(self, batches: list[Batch], works: list[Work]) -> None:
        """Where all scores matter, all get a short fit on a few folds, and only the best a full one.

        The rest get an estimate: their first score, shifted by as much as those of the best shifted.
        """
        trial, firsts = self._race.next_trial(short=True), dict[int, Work]()
        for number, (batch, work) in enumerate(zip(batches, works, strict=True)):
            if not batch.contest and len(work.wanted) > 2:
                firsts[number] = Work(replace(work.subsets, effort=trial), work.wanted)
        self._dispatcher.score(list(firsts.values()), self.evals_left)
        rough = {
            number: one.values.mean(axis=1) for number, one in firsts.items() if one.done[one.wanted].all()
        }
        for number, scores in rough.items():
            wanted = works[number].wanted
            best = np.argsort(-scores[wanted], kind="stable")[: math.ceil(len(wanted) * _IN_FULL)]
            works[number].wanted = np.sort(wanted[best])
        self._dispatcher.score(works, self.evals_left)
        for number, scores in rough.items():
            work, best = works[number], works[number].wanted
            work.wanted = firsts[number].wanted
            if work.done[best].all():
                rest = np.setdiff1d(work.wanted, best)
                shifts = (work.values[best] - scores[best, None]).mean(axis=0)
                work.fill(rest, FoldScores(scores[rest, None] + shifts))
