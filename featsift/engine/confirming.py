"""After a search on the surrogate: the user's model scores its leaders, and tests whether it was a fair guide."""

from collections.abc import Callable, Iterable

import numpy as np

from featsift.data.target import Fold
from featsift.engine.evaluator import Evaluator
from featsift.engine.prefixes import MOST_PREFIXES
from featsift.engine.proposing import Proposer
from featsift.engine.racing import few_folds
from featsift.scorers.protocol import Probe, Trial
from featsift.strategies.protocol import Batch
from featsift.strategies.space import SearchSpace

# Unrelated scores would reach the first correlation on the first subsets, or the second on all, once in some hundred.
_FIRST_PROBES, _CLOSE = 6, 0.9
_MOST_PROBES, _FAIR = 24, 0.6


def spread(sizes: Iterable[int]) -> list[int]:
    """As many of them as are worth scoring at once: the smallest, and ever fewer up to the largest."""
    ordered = sorted(sizes)
    if len(ordered) <= MOST_PREFIXES:
        return ordered
    skipped = np.geomspace(1, len(ordered) - MOST_PREFIXES + 1, MOST_PREFIXES).round().astype(int) - 1
    return [ordered[place] for place in np.arange(MOST_PREFIXES) + skipped]


def probes_around(units: np.ndarray, space: SearchSpace, seed: int) -> list[np.ndarray]:
    """Itself, and subsets in which a random part of it has given way to random others, as far as there are any."""
    rng, outside = np.random.default_rng(seed), space.outside(units)
    found = {units.tobytes(): units}
    for _ in range(4 * _MOST_PROBES):
        kept = units[rng.random(len(units)) < 0.5]
        others = rng.choice(outside, min(len(units) - len(kept), len(outside)), replace=False)
        probe = np.sort(np.append(kept, others)).astype(units.dtype)
        found.setdefault(probe.tobytes(), probe)
    return list(found.values())[:_MOST_PROBES]


class Confirmation:
    """Each step does nothing once the time is up."""

    def __init__(self, space: SearchSpace, proposer: Proposer, model: Evaluator) -> None:
        self._space, self._proposer, self._model = space, proposer, model
        self.agreement: float | None = None  # the correlation of the two scores
        self.n_compared = 0

    @property
    def agrees(self) -> bool:
        return self.agreement is None or self.agreement >= _FAIR

    def confirm(self, subsets: list[np.ndarray]) -> None:
        if subsets:
            self._model.answer(Batch.of(subsets), np.inf)

    def measure_agreement(self, leader: np.ndarray, folds: list[Fold], seed: int) -> None:
        """On a few folds. The leaders themselves are too alike to show it."""
        probes, few = probes_around(leader, self._space, seed), few_folds(folds)
        by_model, by_surrogate = Probe(few), Trial(few, len(folds) - few)
        pairs = np.empty((2, 0))
        for part in filter(None, (probes[:_FIRST_PROBES], probes[_FIRST_PROBES:])):
            both = [self._proposer.compare(part, by_surrogate), self._model.compare(part, by_model)]
            if both[0] is None or both[1] is None:
                self.agreement = None  # a doubt that was not settled is no finding
                return
            pairs = np.hstack([pairs, np.array(both)[:, np.isfinite(both[1])]])
            self.n_compared = pairs.shape[1]
            if self.n_compared > 2:
                self.agreement = float(np.corrcoef(pairs).flat[1]) if np.ptp(pairs, axis=1).all() else 0.0
            if self.is_close:
                return

    @property
    def is_close(self) -> bool:
        return self.agreement is not None and self.agreement >= _CLOSE

    def confirm_sizes(self, chosen: Callable[[], int]) -> None:
        """The best of each size. If they are many, of some, and then of those just below the `chosen` size."""
        proposed, tried = self._proposer.front.by_size, set[int]()
        sizes = [size for size in proposed if size <= self._space.max_size]
        while sizes := spread(sizes):
            self.confirm([proposed[size].units for size in sizes])
            tried.update(sizes)
            if not self._model.front.by_size:
                return
            end = chosen()
            begin = max((size for size in tried if size < end), default=-1)
            sizes = [size for size in proposed if begin < size < end]
