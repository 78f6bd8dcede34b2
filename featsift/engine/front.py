"""The best subset of each size, and the rules that pick the answer among them. Sizes count free units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featsift.strategies.protocol import Batch, beats, first_best
from featsift.strategies.space import SearchSpace


@dataclass(frozen=True)
class Best:
    units: np.ndarray
    score: float
    fold_scores: np.ndarray


def standard_error(fold_scores: Sequence[float] | np.ndarray) -> float:
    return float(np.std(fold_scores, ddof=1) / np.sqrt(len(fold_scores))) if len(fold_scores) > 1 else 0.0


class Front:
    def __init__(self, n_units: int) -> None:
        self.by_size: dict[int, Best] = {}
        self._best_when_added = np.full(n_units, -np.inf)
        self._last_when_removed = np.full(n_units, np.inf)
        self._n_subsets, self._times_in = 0, np.zeros(n_units, dtype=np.int64)

    def update(
        self,
        batch: Batch,
        positions: np.ndarray,
        means: np.ndarray,
        fold_scores: np.ndarray,
        allowed: np.ndarray,
    ) -> None:
        """Subsets that are not `allowed` as an answer count only for the ranking."""
        sizes = batch.sizes[positions]
        for size in np.unique(sizes[allowed]).tolist():
            among = np.flatnonzero((sizes == size) & allowed)
            best = among[first_best(means[among])]
            held = self.by_size.get(size)
            if beats(means[best], held.score if held else -np.inf):
                self.by_size[size] = Best(
                    batch.subset(positions[best]), float(means[best]), fold_scores[best].copy()
                )
        changes = batch.changes.take(positions)
        self._n_subsets += len(positions)
        self._times_in[batch.base] += len(positions)
        np.add.at(self._times_in, changes.items, -1 if batch.removes else 1)
        if batch.removes:
            self._last_when_removed[changes.items] = np.repeat(means, changes.sizes)
        else:
            np.maximum.at(self._best_when_added, changes.items, np.repeat(means, changes.sizes))

    @property
    def has_tried_all(self) -> bool:
        """Whether each unit has been in one subset, and missing from another."""
        return bool(((self._times_in > 0) & (self._times_in < self._n_subsets)).all())

    def ranking(self) -> np.ndarray:
        """Units by how many sizes' best subsets hold them: for a greedy search, the order of its path."""
        held = np.zeros(len(self._best_when_added))
        for best in self.by_size.values():
            held[best.units] += 1
        return np.lexsort((self._last_when_removed, -self._best_when_added, -held))

    def smallest_reaching(self, score: float, max_size: int) -> int | None:
        sizes = (
            size for size, best in self.by_size.items() if size <= max_size and not beats(score, best.score)
        )
        return min(sizes, default=None)

    def best_size(self, max_size: int) -> int | None:
        scores = [best.score for size, best in self.by_size.items() if size <= max_size]
        return self.smallest_reaching(max(scores), max_size) if scores else None

    def one_error_size(self, max_size: int) -> int | None:
        """The smallest size within one standard error of the best."""
        size = self.best_size(max_size)
        if size is None:
            return None
        best = self.by_size[size]
        return self.smallest_reaching(best.score - standard_error(best.fold_scores), max_size)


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
