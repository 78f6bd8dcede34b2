"""The two strategies, and the work that they ask for."""

import math
from collections.abc import Generator
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from featsift.data.dataset import Dataset
from featsift.errors import InputError
from featsift.stats.screens import MarginalScreen, PermutationNull, interacting
from featsift.strategies.evidence import stability
from featsift.strategies.evidence.stepwise import Stepwise
from featsift.strategies.evidence.table import can_hold, table_of
from featsift.strategies.protocol import Compute, Problem, Search, Strategy, Verdict, WorkContext, WorkItem

SIGNAL_LEVEL = 0.05
_SHUFFLES_AN_ITEM, _PAIRS_AN_ITEM = 100, 5
_FEWEST_PREFIXES, _MOST_PREFIXES, _PREFIXES_A_BATCH = 20, 100, 10


class _AgainstChance(Strategy):
    def check(self, problem: Problem, data: Dataset) -> None:
        if not can_hold(data.n_rows, problem.space):
            raise InputError(
                f"{len(problem.space.units.items):,} columns are too many to test against chance. Drop some "
                "without looking at the target, such as those that vary least, or use another strategy."
            )


class Evidence(_AgainstChance):
    """Add columns while they do better than chance columns would, given the included ones.

    Parameters
    ----------
    interactions : bool, default False
        Also test each column's square and the product of each pair, for a model that can use them.
    shuffles : int, default 500
        How often the rows are shuffled to make chance columns.
    screened : bool, default False
        Whether an earlier step may have chosen the columns by the target. `signal_` is then None.
    """

    interactions: bool = False
    shuffles: int = Field(500, ge=100, multiple_of=100)
    screened: bool = False

    def search(self, problem: Problem) -> Search:
        leaders, rows = yield from _shuffle(problem, self.shuffles)
        if leaders is not None:
            item = _Select(problem.seed, leaders, self.interactions)
            ((ranking, passed, signal),) = yield Compute([item])
        else:
            ranking, passed, signal = np.arange(problem.space.n_units), 0, False
        size = max(int(passed), 1 if signal else problem.space.min_size)
        verdict = Verdict(ranking, size, "evidence", _prefixes(problem, size), _PREFIXES_A_BATCH, rows=rows)
        yield _with_signal(verdict, bool(signal), self.screened)


class StabilitySelection(_AgainstChance):
    """The columns that pass a false discovery rate, by how often lasso paths on half-samples take them.

    Parameters
    ----------
    fdr : float, default 0.1
        The expected share of false columns to allow.
    pairs : int, default 50
        How often the rows are split into halves.
    screened : bool, default False
        Whether an earlier step may have chosen the columns by the target. `signal_` is then None.
    """

    fdr: float = Field(0.1, gt=0, lt=1)
    pairs: int = Field(50, ge=5, multiple_of=5)
    screened: bool = False

    def search(self, problem: Problem) -> Search:
        seed, n_units = problem.seed, problem.space.n_units
        leaders, rows = yield from _shuffle(problem, 500)
        if leaders is not None:
            copies = int(np.clip(math.ceil(5 / self.fdr), 100, 1000))
            ((p_value, *parts),) = yield Compute([_Shortlist(seed, leaders)])
            shortlist, firsts = stability.Shortlist(*parts), range(0, self.pairs, _PAIRS_AN_ITEM)
            items = [_Halves(seed, shortlist.chosen, shortlist.columns, copies, first) for first in firsts]
            counts = yield Compute(items)
            times, by_chance = (np.sum(one, axis=0) for one in zip(*counts, strict=True))
            expected = stability.expected_false(shortlist, times, by_chance, copies)
            ((ranking, q),) = yield Compute([_QValues(seed, expected, shortlist.added)])
            # No list is surer than that there is anything to find.
            q = np.maximum(q, min(2 * p_value, 1.0))
        else:
            ranking, q, p_value = np.arange(n_units), np.ones(n_units), 1.0
        size = int(np.count_nonzero(q <= self.fdr))
        verdict = Verdict(
            ranking, size, "fdr", _prefixes(problem, size), _PREFIXES_A_BATCH, q_values=q, rows=rows
        )
        yield _with_signal(verdict, bool(p_value <= SIGNAL_LEVEL), self.screened)


def _shuffle(problem: Problem, count: int) -> Generator[Any, Any, tuple[np.ndarray | None, int | None]]:
    """The leaders' evidence in each shuffle, or None if no column varies; and the rows tested, if a sample."""
    ((ranking, n_sampled),) = yield Compute([_FirstLook(problem.seed)])
    rows = int(n_sampled) or None
    # The answer if time runs out before the tests end.
    note = "The search stopped before its test against chance, so this is only a guess."
    yield Verdict(ranking, problem.space.min_size, "best_so_far", prefixes=(), rows=rows, note=note)
    if not len(ranking):
        return None, rows
    items = [_Shuffles(problem.seed, number) for number in range(count // _SHUFFLES_AN_ITEM)]
    return np.vstack((yield Compute(items))), rows


def _with_signal(verdict: Verdict, signal: bool, screened: bool) -> Verdict:
    note = (
        "The test against chance came after the stages. If they chose columns by the target, it passes "
        "too many. To account for that, leave out the stages, or assess with permutations."
    )
    return replace(verdict, note=note) if screened else replace(verdict, signal=signal)


def _prefixes(problem: Problem, size: int) -> range:
    """The answer's neighbours, for the front."""
    space = problem.space
    wanted = _MOST_PREFIXES if problem.good_enough is not None else max(_FEWEST_PREFIXES, size + size // 2)
    return range(1, min(space.max_size, space.target or wanted, _MOST_PREFIXES) + 1)


@dataclass(frozen=True)
class _Item(WorkItem):
    seed: int

    name = ""  # in journals

    def key(self) -> tuple[str, *tuple[np.ndarray, ...]]:
        return (self.name, *(np.atleast_1d(getattr(self, one.name)) for one in fields(self)))

    def screen(self, context: WorkContext) -> MarginalScreen:
        table = table_of(context, self.seed)
        return context.hold(("evidence screen", self.seed), lambda: MarginalScreen(table))


class _FirstLook(_Item):
    name = "evidence first look"

    def run(self, context: WorkContext) -> tuple[np.ndarray, np.ndarray]:
        screen = self.screen(context)
        table, order = screen.table, np.argsort(-screen.own_evidence, kind="stable")
        return table.units_in_order(order), np.array(table.n_sampled)


@dataclass(frozen=True)
class _Shuffles(_Item):
    number: int

    name = "evidence shuffles"

    def run(self, context: WorkContext) -> np.ndarray:
        rng = np.random.default_rng([self.seed, 0, self.number])
        return self.screen(context).permuted(rng, _SHUFFLES_AN_ITEM)


@dataclass(frozen=True)
class _Select(_Item):
    """The units in order, how many of them passed, and whether there is signal."""

    leaders: np.ndarray
    interactions: bool

    name = "evidence select"

    def run(self, context: WorkContext) -> tuple[np.ndarray, ...]:
        screen, null = self.screen(context), PermutationNull(self.leaders)
        table, search = screen.table, Stepwise(screen, null)
        level = SIGNAL_LEVEL - 0.02 * self.interactions
        signal = null.p_value(screen.evidence) <= level
        chosen = search.select() if signal else []
        if self.interactions:
            found = interacting(table, chosen, search.ranking(chosen))
            chosen, signal = list(dict.fromkeys(chosen + found)), signal or bool(found)
        order = search.ranking(chosen)
        return table.units_in_order(order), np.array(len(set(table.units[chosen]))), np.array(signal)


@dataclass(frozen=True)
class _Shortlist(_Item):
    leaders: np.ndarray

    name = "stability shortlist"

    def run(self, context: WorkContext) -> tuple[np.ndarray, ...]:
        screen, null = self.screen(context), PermutationNull(self.leaders)
        return np.array(null.p_value(screen.evidence)), *stability.make_shortlist(Stepwise(screen, null))


@dataclass(frozen=True)
class _Halves(_Item):
    chosen: np.ndarray
    columns: np.ndarray
    copies: int
    first: int

    name = "stability halves"

    def run(self, context: WorkContext) -> tuple[np.ndarray, ...]:
        screen = self.screen(context)
        make = partial(stability.HalfSamples, screen, self.chosen, self.columns, self.seed, self.copies)
        samples = context.hold((self.name, self.seed, self.copies), make)
        return samples.count(range(self.first, self.first + _PAIRS_AN_ITEM))


@dataclass(frozen=True)
class _QValues(_Item):
    """The units in order, and their q-values."""

    expected: np.ndarray
    added: np.ndarray

    name = "stability q-values"

    def run(self, context: WorkContext) -> tuple[np.ndarray, ...]:
        table = table_of(context, self.seed)
        of_units = np.full(table.n_units, np.inf)
        np.minimum.at(of_units, table.units, self.expected)
        return table.units_in_order(np.lexsort((self.added, self.expected))), stability.q_values(of_units)
