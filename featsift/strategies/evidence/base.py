"""What the searches by tests share: their limit, their first answer, and the shuffles behind `signal_`."""

from collections.abc import Generator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from featsift.data.dataset import Dataset
from featsift.errors import InputError
from featsift.stats.screens import MarginalScreen, PermutationNull
from featsift.strategies.evidence.table import can_hold, table_of
from featsift.strategies.protocol import Compute, Problem, Strategy, Verdict, WorkContext, WorkItem

SIGNAL_LEVEL, SHUFFLES = 0.05, 500
_SHUFFLES_AN_ITEM = 100
_FEWEST_PREFIXES, _MOST_PREFIXES, _PREFIXES_A_BATCH = 20, 100, 10


class AgainstChance(Strategy):
    screened: bool = False

    revision: ClassVar[int] = 2

    def check(self, problem: Problem, data: Dataset) -> None:
        if not can_hold(data.n_rows, problem.space):
            raise InputError(
                f"{len(problem.space.units.items):,} columns are too many to test against chance. Drop some "
                "without looking at the target, such as those that vary least, or use another strategy."
            )

    def prefixes(self, problem: Problem, size: int) -> range:
        """The answer's neighbours, for the front."""
        space = problem.space
        wanted = max(_FEWEST_PREFIXES, size + size // 2) if problem.good_enough is None else _MOST_PREFIXES
        return range(1, min(space.max_size, space.target or wanted, _MOST_PREFIXES) + 1)

    def concluded(self, problem: Problem, verdict: Verdict, size: int, signal: bool) -> Verdict:
        verdict = replace(
            verdict, size=size, prefixes=self.prefixes(problem, size), at_once=_PREFIXES_A_BATCH
        )
        note = (
            "The test against chance came after the stages. If they chose columns by the target, it passes "
            "too many. To account for that, leave out the stages, or assess with permutations."
        )
        return replace(verdict, note=note) if self.screened else replace(verdict, signal=signal)


def unfinished(ranking: np.ndarray, problem: Problem, rows: int | None) -> Verdict:
    """The answer if time runs out before the tests end."""
    note = "The search stopped before its test against chance, so this is only a guess."
    return Verdict(ranking, problem.space.min_size, "best_so_far", prefixes=(), rows=rows, note=note)


def shuffle(problem: Problem, count: int) -> Generator[Any, Any, tuple[np.ndarray | None, int | None]]:
    """The leaders' evidence in each shuffle, or None if no column varies; and the rows tested, if a sample."""
    ((ranking, n_sampled),) = yield Compute([FirstLook(problem.seed)])
    rows = int(n_sampled) or None
    yield unfinished(ranking, problem, rows)
    if not len(ranking):
        return None, rows
    return np.vstack((yield Compute(shuffles(problem.seed, count)))), rows


def shuffles(seed: int, count: int = SHUFFLES) -> list["Item"]:
    return [_Shuffles(seed, number) for number in range(count // _SHUFFLES_AN_ITEM)]


@dataclass(frozen=True)
class Item(WorkItem):
    seed: int

    name = ""  # in journals

    def key(self) -> tuple[str, *tuple[np.ndarray, ...]]:
        return (self.name, *(np.atleast_1d(getattr(self, one.name)) for one in fields(self)))

    def screen(self, context: WorkContext) -> MarginalScreen:
        table = table_of(context, self.seed)
        return context.hold(("evidence screen", self.seed), lambda: MarginalScreen(table))


class FirstLook(Item):
    name = "evidence first look"

    def run(self, context: WorkContext) -> tuple[np.ndarray, np.ndarray]:
        screen = self.screen(context)
        table, order = screen.table, np.argsort(-screen.own_evidence, kind="stable")
        return table.units_in_order(order), np.array(table.n_sampled)


@dataclass(frozen=True)
class _Shuffles(Item):
    number: int

    name = "evidence shuffles"

    def run(self, context: WorkContext) -> np.ndarray:
        rng = np.random.default_rng([self.seed, 0, self.number])
        return self.screen(context).permuted(rng, _SHUFFLES_AN_ITEM)


@dataclass(frozen=True)
class AnySignal(Item):
    """The p-value of the hypothesis that no column adds to the included ones."""

    leaders: np.ndarray

    name = "evidence signal"

    def run(self, context: WorkContext) -> np.ndarray:
        return np.array(PermutationNull(self.leaders).p_value(self.screen(context).evidence))
