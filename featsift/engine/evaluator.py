"""The one evaluator. It answers a strategy's requests, and owns the cache, the counts and the records."""

from itertools import repeat
from typing import Any

import numpy as np

from featsift.engine.dispatch import Dispatcher, Work
from featsift.engine.front import Best, Front
from featsift.engine.racing import Race
from featsift.scorers.protocol import Fidelity, Subsets
from featsift.store.archive import ArchiveWriter
from featsift.strategies.protocol import Batch, Compute
from featsift.strategies.space import SearchSpace

# In the cache: asked for by the request in hand, but not scored yet.
_CLAIMED = np.inf


class Evaluator:
    """`answer` gives None for a request that it could not finish; what was done of it is still recorded."""

    _in_full: Fidelity = None

    def __init__(
        self, space: SearchSpace, dispatcher: Dispatcher, archive: ArchiveWriter | None, race: Race | None
    ) -> None:
        self._space, self._dispatcher, self._archive, self._race = space, dispatcher, archive, race
        # A subset's key is the sum of its units' random words, so a batch's keys follow from its base's.
        # Among ten million subsets, two share a key with a chance of three in a million.
        self._words = np.random.default_rng(0).integers(0, 2**64, space.n_units, dtype=np.uint64)
        self._cache: dict[int, float] = {}
        self._raced: set[int] = set()
        self.front = Front(space.n_units)
        self.n_evals = 0
        self.n_iterations = 0
        self.n_failed = 0
        self.n_too_costly = 0
        self.first_error: str | None = None
        self.evals_left = 0.0  # an estimate, for choosing the back end

    def answer(self, request: Any, room: float) -> Any:
        """`room` is how many evaluations the budget has left."""
        if isinstance(request, Compute):
            results = self._dispatcher.compute(request)
            if results is not None:
                self._count(sum(item.iterations for item in request.items), iterations=True)
            return results
        if isinstance(request, Batch):
            replies = self._score([request], room)
            return replies and replies[0]
        return self._score(request, room)

    def score_aside(self, units: np.ndarray, effort: Fidelity = None) -> Best | None:
        """One subset's score, which is neither counted nor archived. None if it fails or is cut short."""
        work = self._aside([np.sort(units)], effort or self._in_full)
        if not work.done[0] or work.errors:
            self.first_error = self.first_error or work.errors.get(0)
            if work.errors and effort is None:  # so that the user is told; it may have been counted before
                self.n_failed = max(self.n_failed, 1)
            return None
        return Best(np.sort(units), float(work.values[0].mean()), work.values[0])

    def compare(self, subsets: list[np.ndarray], effort: Fidelity) -> np.ndarray | None:
        """As `score_aside`, for several. A failed one gets -inf."""
        work = self._aside(subsets, effort)
        return _means(work.values) if work.done.all() else None

    def _aside(self, subsets: list[np.ndarray], effort: Fidelity) -> Work:
        work = Work(in_columns(Batch.of(subsets), self._space, effort), np.arange(len(subsets)))
        self._dispatcher.score([work])
        return work

    def _is_affordable(self, batch: Batch) -> np.ndarray:
        costs, spendable = self._space.costs, self._space.spendable
        if costs is None or spendable == np.inf:
            return np.ones(len(batch), dtype=bool)
        return costs[batch.base].sum() + (-1 if batch.removes else 1) * batch.changes.sums(costs) <= spendable

    def _count(self, number: int, iterations: bool) -> None:
        self.n_evals += number
        self.n_iterations += number * iterations

    def _keys(self, batch: Batch) -> np.ndarray:
        base, changes = self._words[batch.base].sum(keepdims=True), batch.changes.sums(self._words)
        return base - changes if batch.removes else base + changes

    def _recall(self, keys: np.ndarray, default: float) -> np.ndarray:
        return np.fromiter(map(self._cache.get, keys.tolist(), repeat(default)), np.float64, len(keys))

    def _score(self, batches: list[Batch], room: float) -> list[np.ndarray] | None:
        every_keys, works, whole = [self._keys(batch) for batch in batches], [], True
        for batch, keys in zip(batches, every_keys, strict=True):
            unknown = np.flatnonzero(np.isnan(self._recall(keys, np.nan)))
            new = unknown[np.sort(np.unique(keys[unknown], return_index=True)[1])]
            if self._space.spendable < np.inf and not batch.removes:  # removals are the way down to the limit
                affordable = self._is_affordable(batch)[new]
                self._cache.update(zip(keys[new[~affordable]].tolist(), repeat(-np.inf)))
                self.n_too_costly += int((~affordable).sum())
                new = new[affordable]
            racing = self._race is not None and batch.contest
            if self._race and racing:
                new = self._race.runners(batch, new)
            counted = np.arange(len(batch)) if batch.iterations else self._uncounted(batch, keys, new)
            if len(counted) > room:
                new, counted, whole = new[new < counted[int(room)]], counted[: int(room)], False
            room -= len(counted)
            if racing:
                new = self._run_race(batch, keys, new, counted)
            self._cache.update(zip(keys[new].tolist(), repeat(_CLAIMED)))
            works.append(Work(in_columns(batch, self._space, self._in_full), new))
            if batch.iterations:
                self._count(len(counted), iterations=True)
        self._fill(batches, works)
        in_order = True
        for batch, keys, work in zip(batches, every_keys, works, strict=True):
            done = work.done[work.wanted]
            # After a cut, only what came before it counts, unless that would leave no answer at all.
            kept = np.logical_and.accumulate(done) & in_order
            kept = kept if self.front.by_size or kept.any() else done
            in_order &= bool(done.all())
            for key in keys[work.wanted[~kept]].tolist():
                del self._cache[key]
            if kept.any():
                self._record(batch, keys, work, work.wanted[kept])
        return [self._recall(keys, -np.inf) for keys in every_keys] if whole and in_order else None

    def _fill(self, batches: list[Batch], works: list[Work]) -> None:
        self._dispatcher.score(works, self.evals_left)

    def _uncounted(self, batch: Batch, keys: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Those that are real subsets, and were not counted when they lost a race."""
        positions = positions[batch.sizes[positions] >= self._space.min_size]
        if self._raced:
            positions = positions[
                np.array([key not in self._raced for key in keys[positions].tolist()], bool)
            ]
        return positions

    def _run_race(self, batch: Batch, keys: np.ndarray, new: np.ndarray, counted: np.ndarray) -> np.ndarray:
        failed: list[int] = []

        def try_out(positions: np.ndarray, effort: Fidelity) -> np.ndarray | None:
            work = Work(in_columns(batch, self._space, effort), positions)
            self._dispatcher.score([work], self.evals_left)
            failed.extend(work.errors)
            is_telling = work.done[positions].all() and len(work.errors) < len(positions)
            return _means(work.values[positions]) if is_telling else None

        assert self._race is not None
        finalists = self._race.finalists(batch, new, try_out)
        # A failure on a sample says nothing of a subset. In full it gets its score, or is reported.
        finalists = np.union1d(finalists, np.array(failed, dtype=finalists.dtype))
        losers = np.setdiff1d(counted, finalists)
        self._raced.update(keys[losers].tolist())
        self._count(len(losers), iterations=False)
        return finalists

    def _record(self, batch: Batch, keys: np.ndarray, work: Work, positions: np.ndarray) -> None:
        self._cache.update(
            zip(keys[positions].tolist(), _means(work.values[positions]).tolist(), strict=True)
        )
        if not batch.iterations:
            self._count(len(self._uncounted(batch, keys, positions)), iterations=False)
        sizes = batch.sizes
        positions = positions[sizes[positions] >= self._space.min_size]
        if len(positions):
            scores = work.scores(positions)
            self.n_failed += len(scores.errors)
            self.first_error = self.first_error or next(iter(scores.errors.values()), None)
            self.front.update(
                batch, positions, _means(scores.values), scores.values, self._is_affordable(batch)[positions]
            )
            if self._archive:
                self._archive.append(
                    work.subsets.take(positions), sizes[positions] + len(self._space.forced), scores
                )


def in_columns(batch: Batch, space: SearchSpace, effort: Fidelity = None) -> Subsets:
    """From the free units that a strategy knows to the table's columns, the forced ones among them."""
    return Subsets(
        space.columns(batch.base), batch.changes.expand(space.units), batch.removes, len(batch), effort
    )


def _means(fold_scores: np.ndarray) -> np.ndarray:
    means = fold_scores.mean(axis=1)
    return np.where(np.isnan(means), -np.inf, means)
