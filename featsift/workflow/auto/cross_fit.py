"""The cross-fit: each proposer on each fold's training rows, and the model's sizes on that fold's test rows.

Like a strategy, it only asks for work. Entries race on the small sizes, and the winner goes on to all units.
"""

from collections.abc import Generator, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from featsift.data.sampling import codes_of
from featsift.strategies.protocol import Compute
from featsift.workflow.auto.choice import CLEARLY, NEARLY, RACED, Candidate, Goal, Measured
from featsift.workflow.auto.rules import Entry
from featsift.workflow.auto.splits import Splits
from featsift.workflow.auto.tasks import FitPrefixes, Propose

Steps: TypeAlias = Generator[Compute, Any, None]

_LEAP = 4  # from size to size, where the curve has levelled off


def geometric_sizes(largest: int, is_quick: bool) -> list[int]:
    """Two to a doubling. A costly model gets one at first, where its fit costs much the same at any size."""
    powers = np.arange(0, np.log2(largest) - 0.25, 0.5)
    powers = powers if is_quick else powers[(powers % 1 == 0) | (2**powers > RACED / 2)]
    return [*np.unique(np.round(2**powers)).astype(int).tolist(), largest]


class CrossFit:
    """`batched` says for each entry whether its model is so quick that one task fits all sizes."""

    def __init__(
        self, entries: list[Entry], batched: list[bool], splits: Splits, goal: Goal, by_row: bool, ranks: bool
    ) -> None:
        self.entries, self.goal, self._ranks = entries, goal, ranks
        self._batched, self._splits, self._by_row = batched, splits, by_row
        self._orders: dict[tuple[str, int], np.ndarray] = {}
        self._fits: dict[Candidate, dict[int, tuple[np.ndarray, np.ndarray]]] = {}
        self._folds = range(len(splits.folds))
        self.running = list(range(len(entries)))
        self.error = ""  # of the last fit that failed

    def limit(self, most: int) -> None:
        """To the units that the money reaches to."""
        self.goal = self.goal._replace(most=min(self.goal.most, most))

    def restart(self, entry: Entry) -> None:
        """With this alone, which has the first entry's model."""
        self.entries, self._batched, self.running, self._fits = [entry], self._batched[:1], [0], {}

    def first_proposals(self) -> list[Propose]:
        return self._proposals(self._rounds[0])

    def widest_fits(self) -> list[FitPrefixes]:
        """They take the longest and wait for no proposal, so with only one entry they can begin at once."""
        wanted = [Candidate(0, self.goal.all_units)] if self.running == [0] and not self._batched[0] else []
        return [item for item, _ in self._items(wanted, self._folds)]

    def fits_left(self) -> int:
        """Roughly."""
        whole = self.goal.all_units
        wanted = {*self._candidates(0, _LEAP * RACED), *self._candidates(whole, whole)}
        return sum(len(self._folds) - len(self._fits.get(one, ())) for one in wanted)

    def _candidates(self, low: int, high: int) -> list[Candidate]:
        """Of the running entries, with sizes from `low` to `high`."""
        goal = self.goal
        return [
            Candidate(entry, size)
            for entry in self.running
            for size in sorted(
                {0, *geometric_sizes(goal.all_units, self._batched[entry]), goal.size or 0, goal.most}
            )
            if low <= size <= high
        ]

    @property
    def _rounds(self) -> list[range]:
        """One fold may be enough to rule out a costly model, and the first pass to spare an entry the repeats."""
        first = self._splits.n_first if all(self._batched) else 1
        return [self._folds[:first]] * (len(self.entries) > 1 and first < len(self._folds)) + [self._folds]

    def race(self) -> Steps:
        """It leaves one entry running, or none if every fit failed."""
        goal = self.goal
        for folds in self._rounds:
            wanted = self._candidates(0, goal.size or min(RACED, goal.most))
            yield from self._fit(
                [one for one in wanted if not goal.size or one.size in (0, goal.size)], folds
            )
            measured = self.measured(folds)
            self.running = measured.contenders(goal)
        self.running = [one for one in self.running if one == measured.winner(goal)]

    def climb(self) -> Steps:
        """The winner's other sizes: closely while they may still gain, and then in leaps."""
        (entry,), goal, reached = self.running, self.goal, RACED
        yield from self._fit(self._candidates(0, reached), self._folds)
        while reached < goal.all_units:
            measured = self.measured()
            own = measured.entries == entry
            is_level = (
                measured.sizes[own & ~measured.behind(measured.best(own), NEARLY)].min() * _LEAP <= reached
            )
            last = goal.all_units if is_level or reached >= goal.modest else 2 * _LEAP * reached
            close = reached if is_level and goal.tolerance is None else min(last, goal.modest)
            far = self._candidates(max(close, reached) + 1, min(last, goal.all_units // 2))
            wanted = [
                *self._candidates(reached + 1, close),
                *far[_LEAP - 1 :: _LEAP],
                Candidate(entry, goal.all_units),
            ]
            yield from self._fit(sorted(set(wanted)), self._folds)
            reached = last

    def refine(self) -> Steps:
        """While the size before the chosen one is clearly worse, the step may lie between them."""
        (entry,), goal = self.running, self.goal
        while goal.size is None:
            measured = self.measured()
            chosen = measured.choose(goal, entry)
            size = int(measured.sizes[chosen])
            tried = max(one.size for one in self._fits if one.entry == entry and one.size < max(size, 1))
            is_step = goal.tolerance is not None or measured.behind(chosen, CLEARLY)[chosen - 1]
            if not is_step or size - tried <= max(1, size // RACED * _LEAP):
                return
            yield from self._fit([Candidate(entry, (size + tried) // 2)], self._folds)

    def _proposals(self, folds: range) -> list[Propose]:
        proposers = dict.fromkeys(self.entries[one].proposer for one in self.running)
        return [
            Propose(name, fold) for name in proposers for fold in folds if (name, fold) not in self._orders
        ]

    def _fit(self, candidates: list[Candidate], folds: range) -> Steps:
        if proposals := self._proposals(folds):
            for proposal, (order, _) in zip(proposals, (yield Compute(proposals)), strict=True):
                self._orders[proposal.proposer, proposal.fold or 0] = order
        items = list(self._items(candidates, folds))
        results = (yield Compute([item for item, _ in items])) if items else []
        for (item, entry), (scores, judged, error) in zip(items, results, strict=True):
            self.error = str(error) or self.error
            for place, size in enumerate(item.sizes):
                self._fits.setdefault(Candidate(entry, size), {})[item.fold] = scores[place], judged[:, place]

    def _items(self, candidates: Sequence[Candidate], folds: range) -> Iterable[tuple[FitPrefixes, int]]:
        for entry in dict.fromkeys(one.entry for one in candidates):
            proposer, model = self.entries[entry]
            new = {
                fold: [
                    one.size
                    for one in candidates
                    if one.entry == entry and fold not in self._fits.get(one, ())
                ]
                for fold in folds
            }
            tasks = [(fold, tuple(sizes)) for fold, sizes in new.items() if sizes]
            if not self._batched[entry]:
                tasks = sorted(
                    ((fold, (size,)) for fold, sizes in tasks for size in sizes), key=lambda one: -one[1][0]
                )
            for fold, sizes in tasks:
                is_whole = sizes == (self.goal.all_units,)
                order = np.arange(sizes[0]) if is_whole else self._orders[proposer, fold][: max(sizes)]
                order = np.sort(order) if len(sizes) == 1 else order  # so that entries share a fit
                yield FitPrefixes(model, fold, order, sizes, self._splits.parts[fold]), entry

    def measured(self, folds: range | None = None) -> Measured:
        folds, splits = folds or self._folds, self._splits
        fits = {
            one: [own[fold] for fold in folds]
            for one, own in sorted(self._fits.items())
            if all(fold in own and not np.isnan(own[fold][0]).all() for fold in folds)
        }
        parts = [(fold, part) for fold in folds for part in range(splits.parts[fold].max() + 1)]
        scores = np.reshape(
            [np.concatenate([score for score, _ in own]) for own in fits.values()], (-1, len(parts))
        )
        rows = np.concatenate([splits.folds[fold][1] for fold in folds])
        blocks = codes_of(splits.blocks[rows])
        sums = np.zeros((2, len(fits), blocks.max() + 1))
        for place, own in enumerate(fits.values()):
            for into, values in zip(sums, np.hstack([judged for _, judged in own]), strict=True):
                into[place] = np.bincount(blocks, values)
        candidates = np.reshape(list(fits), (-1, 2))
        starts = np.cumsum([0, *(len(splits.parts[fold]) for fold in folds)])
        blocks_in = [
            blocks[starts[fold] : starts[fold + 1]][splits.parts[fold] == part] for fold, part in parts
        ]
        is_judged = bool(np.isfinite(sums).all())
        if self._by_row and is_judged:
            counts = np.bincount(blocks)
            return Measured(candidates, scores, sums[0], sums[1], counts, blocks_in, True, self._ranks)
        each = list(np.arange(len(parts))[:, None])
        agreement = (
            np.transpose([sums[1][:, np.unique(own)].sum(axis=1) for own in blocks_in]) if is_judged else None
        )
        losses = -np.where(np.isnan(scores), np.nanmean(scores, axis=1, keepdims=True), scores)
        return Measured(candidates, scores, losses, agreement, np.ones(len(parts)), each, False)
