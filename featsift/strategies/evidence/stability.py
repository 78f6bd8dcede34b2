"""Stability selection: how often a column is on the lasso paths of half-samples, beside chance columns.

The score is the area under a column's stability path, as in Melikechi and Miller (2024). Their bound on the
number of false columns is replaced by a count of chance columns, which also serves for groups, long tails
and narrow tables. Chance columns need not be fitted: a path's residuals tell where each would have entered.
"""

from typing import NamedTuple

import numpy as np

from featsift.cancelling import checkpoint
from featsift.stats.lasso import KEPT, path_end
from featsift.stats.least_squares import unit_length, without
from featsift.stats.score_tests import NullModel, StandardisedTable
from featsift.stats.screens import MarginalScreen
from featsift.strategies.evidence.stepwise import Stepwise

FOLLOWED = 30  # of each shuffled copy of the table, the columns that look best on the pilot paths
# The rate is shared between the two ways in. The rest is a reserve for what a count of independent chance
# columns misses: false columns that come in clusters, or that borrow from a true neighbour.
STABLE_SHARE, ALONE_SHARE = 0.5, 0.25
_PILOT_PAIRS = 4
_ROWS_A_RIVAL, _FEWEST_RIVALS, _MOST_RIVALS = 10, 10, 100


class Shortlist(NamedTuple):
    """What all rows say. `added` and `alone` are those of a `Step`, for every column."""

    chosen: np.ndarray  # by the stepwise search
    columns: np.ndarray  # those, and their closest rivals
    added: np.ndarray
    alone: np.ndarray
    related: np.ndarray  # whether a column correlates with one that was chosen before it


def make_shortlist(search: Stepwise) -> Shortlist:
    """Half of the rows cannot carry a lasso over thousands of columns, so all rows narrow them first."""
    screen, chosen = search.screen, search.select()
    step = search.beside(chosen)
    rivals = int(np.clip(screen.model.freedom // _ROWS_A_RIVAL, _FEWEST_RIVALS, _MOST_RIVALS))
    best = np.argsort(np.minimum(step.added, step.alone).round(6), kind="stable")[: len(chosen) + rivals]
    related = np.abs(screen.columns @ screen.columns[chosen].T) > screen.related
    related[chosen] = np.tril(related[chosen], -1)
    return Shortlist(np.array(chosen, np.int64), np.sort(best), step.added, step.alone, related.any(axis=1))


def halves(table: StandardisedTable, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows of every second group, in a random order within each class, and the other rows."""
    blocks = np.arange(table.n_rows) if table.blocks is None else table.blocks
    strata = np.bincount(blocks, table.data.strata) / np.bincount(blocks)
    taken = np.zeros(len(strata), dtype=bool)
    taken[np.lexsort((rng.random(len(strata)), strata))[::2]] = True
    return [np.flatnonzero(taken[blocks]), np.flatnonzero(~taken[blocks])]


class HalfSamples:
    """Paths on pairs of halves. The included columns are regressed out beforehand.

    Classes and survival times become the working response of the stepwise model, so one kernel serves all.
    """

    def __init__(
        self, screen: MarginalScreen, chosen: np.ndarray, columns: np.ndarray, seed: int, copies: int
    ) -> None:
        self._table, self._seed, self._columns = screen.table, seed, screen.columns[columns]
        model = NullModel(screen.table, screen.columns[chosen])
        self._responses = unit_length(without(model.explained + model.clipped, screen.model.basis))
        self._chance_columns = self._shuffled_columns(screen, copies)

    def count(self, pairs: range) -> tuple[np.ndarray, np.ndarray]:
        """For each response, how often each column was on a path, and each chance column would have been."""
        times, by_chance = [], []
        for pair in pairs:
            on_path, duals = self._paths(pair)
            times.append(on_path)
            by_chance.append([(np.abs(one @ self._chance_columns.T) > 1).sum(axis=0) for one in duals])
        return np.array(times).sum(axis=0), np.array(by_chance).sum(axis=0)

    def _paths(self, pair: int) -> tuple[np.ndarray, np.ndarray]:
        """Of both halves together; see `path_end`. The rows of the other half have residuals of 0."""
        checkpoint()
        table, count = self._table, len(self._responses)
        times = np.zeros((count, len(self._columns)), np.int32)
        duals = np.zeros((count, 2, KEPT, table.n_rows), np.float32)
        for side, rows in enumerate(halves(table, np.random.default_rng([self._seed, 1, pair]))):
            weights = table.weights[rows]
            X, Y = (
                np.ascontiguousarray((one - (one @ weights / weights.sum())[:, None]) * np.sqrt(weights))
                for one in (self._columns[:, rows], self._responses[:, rows])
            )
            for response, y in enumerate(Y):
                on_path, residuals = path_end(X, y, max(len(rows) // 2, 1))
                times[response] += on_path
                duals[response, side][:, rows] = residuals * np.sqrt(weights)
        return times, duals.reshape(count, 2 * KEPT, -1)

    def _shuffled_columns(self, screen: MarginalScreen, copies: int) -> np.ndarray:
        """Of each copy of the whole table, not only of the shortlist, the columns that could be stable."""
        pilot = np.sum([self._paths(pair)[1] for pair in range(_PILOT_PAIRS)], axis=(0, 2))
        rng, columns = np.random.default_rng([self._seed, 2]), []
        single, followed = screen.columns.astype(np.float32), min(FOLLOWED, len(screen.columns))
        for _ in range(copies):
            checkpoint()
            rows = self._table.shuffled_rows(rng)
            moved = np.array([np.bincount(rows, one, len(rows)) for one in pilot], dtype=np.float32)
            best = np.argpartition(-np.abs(moved @ single.T).max(axis=0), followed - 1)[:followed]
            shuffled = unit_length(without(screen.columns[best][:, rows], screen.model.basis))
            columns.append(shuffled.astype(np.float32))
        return np.vstack(columns)


def expected_false(shortlist: Shortlist, times: np.ndarray, by_chance: np.ndarray, copies: int) -> np.ndarray:
    """For each column of the table, how many chance columns of one copy would be as good in either way."""
    scores, chance_scores = times.max(axis=0), np.sort(by_chance.max(axis=0))
    reached = len(chance_scores) - np.searchsorted(chance_scores, scores)
    # Where many of the followed columns reach a score, so may those that were not followed.
    counted = (reached <= copies * FOLLOWED / 3) & (scores > 0)
    stable = np.full(len(shortlist.added), np.inf)
    stable[shortlist.columns] = np.where(counted, (reached + 0.5) / copies, np.inf)
    # The lasso shrinks a true column's weight and leaves the rest to its neighbours, as to no chance column.
    stable = np.where(shortlist.related, np.maximum(stable, np.exp(shortlist.added)), stable)
    return np.minimum(stable / STABLE_SHARE, np.exp(shortlist.alone) / ALONE_SHARE)


def q_values(expected: np.ndarray) -> np.ndarray:
    """For each column, the least expected false share of a list that has it (Benjamini and Hochberg)."""
    order = np.argsort(expected, kind="stable")
    shares = expected[order] / np.arange(1, len(order) + 1)
    values = np.empty(len(order))
    values[order] = np.minimum(np.minimum.accumulate(shares[::-1])[::-1], 1.0)
    return values
