"""The proposer for trees: a wrapper search on the boosting surrogate, within the training rows.

Elimination by gain orders all units, but favours those with many values and keeps near copies. So its best, and
what a forward search finds, are eliminated once more, by their loss on inner folds.
"""

import math
from dataclasses import replace

import numpy as np

from featsift.data.bins import dense_bins
from featsift.data.encoding import Encoding
from featsift.data.folds import dealt
from featsift.data.sampling import codes_of, even_sample
from featsift.engine.evaluator import in_columns
from featsift.engine.front import standard_error
from featsift.models import named_model
from featsift.models.adapters.tree_settings import ensemble_in
from featsift.scorers.boosting.scorer import Surrogate
from featsift.scorers.protocol import Trial
from featsift.stats.pairs import BINS, interacting_pairs, interacting_triples
from featsift.strategies.protocol import Batch
from featsift.workflow.auto.proposers.protocol import ENOUGH_ROWS, Proposal, Training, effective_rows, joined

MOST_COLUMNS = 5000  # the cost of the pairs grows with the square
_MOST_FOR_TRIPLES, _SCREENED_ROWS = 512, 4000
_FOLDS, _MOST_REPEATS = 4, 3
_TRIED = 3  # at each step, of the moves that look best
_MOST_ADDED = 32  # beyond this, one unit changes the surrogate's loss by less than its own noise
_SPARE = 8  # units by gain, beside the forward search's


def trees(training: Training) -> Proposal:
    search = _Search(training)
    by_gain, sets = search.by_gain(), search.sets()
    added, together = search.forward(by_gain, sets)
    harmful = search.harmful(added, by_gain[~np.isin(by_gain, added)][:_MOST_ADDED])
    by_gain = joined(by_gain[~np.isin(by_gain, harmful)], by_gain)
    pool = joined(added, by_gain)[: max(len(added), _SPARE) + _SPARE]
    order, size = search.backward(pool, together, len(added))
    if training.data.groups is not None or training.data.time is not None:
        sets = []  # the screen takes rows for independent, so here only what the folds confirmed counts
    return Proposal(joined(order[:size], *sets, order, by_gain), size)


class _Search:
    def __init__(self, training: Training) -> None:
        self._data, self._space = data, _ = training.data, training.space
        self._seed, self._map, validation = training.context.seed, training.context.map, training.validation
        parts, rows = dealt(data, _FOLDS, self._seed), effective_rows(data.strata)
        # Each class has its own trees, so many classes get a shorter search.
        is_costly = len(data.classes) > _FOLDS
        self._most_added = _MOST_ADDED // (1 + is_costly)
        parts = parts[: 2 if is_costly else max(math.ceil(_FOLDS * ENOUGH_ROWS / rows), 2)]
        # With a rare class, the luck of one split decides much. The answer itself is worth a few.
        for repeat in range(1, min(int(data.n_rows / rows), _MOST_REPEATS) if data is training.table else 0):
            parts += dealt(data, _FOLDS, self._seed + repeat)[: 2 if is_costly else None]
        folds = [(np.delete(np.arange(data.n_rows), part), part) for part in parts]
        model = validation.estimator
        model = named_model("boosting", data.target) if ensemble_in(model) is None else model
        self._surrogate = Surrogate(data, replace(validation, estimator=model, folds=folds))
        self._n_folds, self._turn = len(folds), 0
        list(self._map(self._surrogate.prepare, np.array_split(self._space.units.items, _FOLDS)))

    def _on_folds(self, batch: Batch, folds: range, screen: bool = False) -> np.ndarray:
        """Shape (subsets, folds)."""
        each = (in_columns(batch, self._space, Trial(1, fold, screen)) for fold in folds)
        return np.hstack([scores.values for scores in self._map(self._surrogate.score, each)])

    def _scores(self, batch: Batch) -> np.ndarray:
        return self._on_folds(batch, range(self._n_folds))

    def _screen(self, batch: Batch) -> np.ndarray:
        """On the next two folds."""
        self._turn += 2
        return self._on_folds(batch, range(self._turn - 2, self._turn), screen=True).mean(axis=1)

    def by_gain(self) -> np.ndarray:
        """A third goes at a time. Earlier fits' gains still count, since one fit has few splits to share out."""
        left, gains, gone = np.arange(self._space.n_units), np.zeros(self._space.n_units), list[np.ndarray]()
        while len(left) > _SPARE or not gone:
            gains[left] = gains[left] / 2 - self._screen(Batch.removing(left, left))
            left, worst = np.split(left[np.argsort(-gains[left], kind="stable")], [len(left) * 2 // 3])
            gone.append(worst)
        return joined(left, *gone[::-1])

    def sets(self) -> list[np.ndarray]:
        """The pairs and triples of units that beat chance the most clearly."""
        units, data = self._space.units, self._data
        data = data.rows(even_sample(data, _SCREENED_ROWS, self._seed))
        levels = data.target.levels()
        if not levels.any():
            return []
        codes = dense_bins(Encoding(data.X), units.items, BINS) % np.uint8(BINS)
        found = interacting_pairs(codes, levels, self._map)
        if len(codes) <= _MOST_FOR_TRIPLES:
            half = slice(_SCREENED_ROWS // 2)
            found += interacting_triples(codes[:, half], codes_of(levels[half]))
        owners = np.repeat(np.arange(len(units)), units.sizes)
        return [np.unique(owners[places]) for _, places in sorted(found, reverse=True)[:_SPARE]]

    def forward(self, by_gain: np.ndarray, sets: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The units in the order of their entry, and those that came as a set. It ends at the second failure in a row.

        A step tries what the residuals point to, the best by gain, and the next set.
        """
        chosen = together = failed = by_gain[:0]
        score, misses, promise = self._scores(Batch.of([chosen])).mean(), 0, np.zeros(len(by_gain))
        while len(chosen) < self._most_added and (misses < 2 or sets):
            sets = [rest for one in sets if len(rest := np.setdiff1d(one, chosen))]
            others = by_gain[~np.isin(by_gain, [*chosen, *failed])] if misses < 2 else by_gain[:0]
            if len(others):
                promise[others] = promise[others] / 2 + self._screen(Batch.adding(chosen, others))
            singles = joined(others[np.argsort(-promise[others], kind="stable")[:_TRIED]], others[:1])
            if not (moves := [*singles[:, None], *sets[:1]]):
                break
            gains = self._scores(Batch.of(np.append(chosen, move) for move in moves)).mean(axis=1) - score
            best = int(np.argmax(gains / list(map(len, moves))))
            sets = sets[int(gains[-1] <= 0) :]
            by_gain = by_gain[
                np.argsort(np.isin(by_gain, singles[gains[: len(singles)] <= 0]), kind="stable")
            ]
            if gains[best] > 0:
                chosen, score, misses, failed = (
                    np.append(chosen, moves[best]),
                    score + gains[best],
                    0,
                    failed[:0],
                )
                together = np.append(together, moves[best][: None if len(moves[best]) > 1 else 0])
            else:
                misses, failed = misses + 1, np.append(failed, singles)
        return chosen, together

    def backward(self, pool: np.ndarray, together: np.ndarray, n_added: int) -> tuple[np.ndarray, int]:
        """The pool's order, and the fewest that do about as well as the best.

        A unit's worth seldom falls as others go, so only the least are measured again. Sets stay while the pool is
        crowded, since trees then fail to find them.
        """
        space, worth, gone = self._space, np.full(self._space.n_units, -np.inf), list[int]()
        path = [self._scores(Batch.of([np.sort(pool)]))[0]]
        while len(pool) > 1:
            free = pool[~np.isin(pool, together)] if len(pool) > n_added else pool
            tried = free[
                np.argsort(worth[free], kind="stable")[: _TRIED if gone and len(pool) > _SPARE else None]
            ]
            losses = path[-1] - self._scores(Batch.removing(pool, tried))
            worth[tried] = losses.mean(axis=1)
            if space.costs is not None and space.costs[pool].sum() > space.spendable:
                worth[tried] = np.maximum(worth[tried], 1e-6) / np.maximum(space.costs[tried], 1e-300)
            least = len(tried) - 1 - int(worth[tried][::-1].argmin())  # of copies, the later goes
            gone.append(tried[least])
            pool = pool[pool != tried[least]]
            path.append(path[-1] - losses[least])
        shortfalls = path[int(np.argmax(np.mean(path, axis=1)))] - np.array(path[::-1])
        size = 1 + next(
            place for place, one in enumerate(shortfalls) if one.mean() <= 2 * standard_error(one)
        )
        return joined(pool, gone[::-1]), size

    def harmful(self, kept: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The categories that trees overfit. Each is tried alone beside `kept`, since one would mask another."""
        categorical = Encoding(self._data.X).categorical.astype(int)
        tried = others[self._space.units.sums(categorical)[others] > 0]
        if not len(tried):
            return tried
        scores = self._scores(Batch.of([kept, *(np.append(kept, one) for one in tried)]))
        return tried[(scores[0] - scores[1:]).mean(axis=1) > 0]
