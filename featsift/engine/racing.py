"""Racing: within a step, cheap rounds decide which few candidates are scored in full."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from featsift.data.target import Fold
from featsift.scorers.protocol import Effort, Fidelity, Trial
from featsift.strategies.protocol import Batch

_FEWEST_ROWS = 2000
_FEWEST_RUNNERS = 8
_LONGEST_REST = 4

Round = tuple[Fidelity, int]  # how it scores, and how many go on


class Race(ABC):
    """Successive halving."""

    def runners(self, batch: Batch, positions: np.ndarray) -> np.ndarray:
        """Those of `positions` that take part."""
        return positions

    def finalists(
        self,
        batch: Batch,
        positions: np.ndarray,
        try_out: Callable[[np.ndarray, Fidelity], np.ndarray | None],
    ) -> np.ndarray:
        """`try_out` gives the rough scores, or None if the search is over."""
        for number, (effort, keep) in enumerate(self._rounds(batch, len(positions))):
            scores = try_out(positions, effort) if len(positions) > keep + 1 else None
            if scores is None:
                continue
            order = positions[np.argsort(-scores, kind="stable")]
            if number == 0:
                self._remember(batch, order)
            positions = np.sort(order[:keep])
        return positions

    @abstractmethod
    def _rounds(self, batch: Batch, entered: int) -> Sequence[Round]: ...

    def _remember(self, batch: Batch, order: np.ndarray) -> None:
        return None


class SurrogateRace(Race):
    """Single changes are screened. Other subsets are fitted on a few folds first."""

    def __init__(self, folds: list[Fold]) -> None:
        self._n_folds, self._turns = len(folds), count()
        self._few = few_folds(folds)

    def next_trial(self, short: bool = False) -> Trial:
        """The folds take turns, so that a long search cannot learn the noise of one."""
        return Trial(self._few, next(self._turns) * self._few % self._n_folds, short=short)

    def _rounds(self, batch: Batch, entered: int) -> Sequence[Round]:
        """The screen is a fair guide, so among many candidates a smaller share has to pass it."""
        shortlist = max(math.ceil(1.5 * math.sqrt(entered)), _FEWEST_RUNNERS)
        screened = [(Trial(self._n_folds, screen=True), shortlist)] if batch.changes.all_single else []
        return [*screened, (self.next_trial(), max(math.ceil(shortlist / 4), 3))]


def few_folds(folds: list[Fold]) -> int:
    """How many test enough rows for a first impression. At most half of them."""
    return max(min(math.ceil(_FEWEST_ROWS / np.mean([len(test) for _, test in folds])), len(folds) // 2), 1)


class ModelRace(Race):
    """By the user's model on fewer rows, with a memory of which single units did badly."""

    def __init__(self, folds: list[Fold], n_units: int) -> None:
        n_train = max(len(train) for train, _ in folds)
        if n_train > 2 * _FEWEST_ROWS:
            sample = Effort(1, max(n_train // 12, _FEWEST_ROWS))
            self._shares = [(sample, 1 / 8, 4), (Effort(1, n_train), 1 / 40, 2)]
        else:  # a single fold of a small table says too little
            few = max(len(folds) * 2 // 5, 1)
            self._shares = [(Effort(few, n_train), 1 / 6, 3)] if few < len(folds) else []
        # For adding and for removing: how often in a row a unit was in the worse half, and its steps of rest.
        self._strikes = np.zeros((2, n_units), dtype=np.int64)
        self._rest = np.zeros((2, n_units), dtype=np.int64)

    def _rounds(self, batch: Batch, entered: int) -> Sequence[Round]:
        return [(effort, max(math.ceil(entered * share), fewest)) for effort, share, fewest in self._shares]

    def runners(self, batch: Batch, positions: np.ndarray) -> np.ndarray:
        """Those of `positions` that are not resting."""
        units = self._units(batch, positions)
        if units is None:
            return positions
        rest = self._rest[int(batch.removes)]
        awake = rest[units] == 0
        rest[units[~awake]] -= 1
        return positions[awake] if awake.sum() >= _FEWEST_RUNNERS else positions

    def _remember(self, batch: Batch, order: np.ndarray) -> None:
        units = self._units(batch, order)
        if units is not None:
            strikes, rest = self._strikes[int(batch.removes)], self._rest[int(batch.removes)]
            good, weak = np.array_split(units, 2)
            strikes[good] = 0
            strikes[weak] += 1
            rest[weak] = np.minimum(strikes[weak], _LONGEST_REST)

    @staticmethod
    def _units(batch: Batch, positions: np.ndarray) -> np.ndarray | None:
        changes = batch.changes.take(positions)
        return changes.items if changes.all_single else None
