"""The stepwise search against chance columns, as a strategy."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from featsift.stats.screens import PermutationNull, interacting
from featsift.strategies.evidence.base import SHUFFLES, SIGNAL_LEVEL, AgainstChance, Item, shuffle
from featsift.strategies.evidence.needed import SpikeAndSlab
from featsift.strategies.evidence.stepwise import Stepwise
from featsift.strategies.protocol import Compute, Problem, Search, Verdict, WorkContext


class StabilitySelection(SpikeAndSlab):
    """The same search as `spike-and-slab`. `pairs` is accepted, and has no effect."""

    pairs: int = Field(50, ge=5, multiple_of=5)


class Evidence(AgainstChance):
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
    shuffles: int = Field(SHUFFLES, ge=100, multiple_of=100)

    def search(self, problem: Problem) -> Search:
        leaders, rows = yield from shuffle(problem, self.shuffles)
        if leaders is not None:
            item = _Select(problem.seed, leaders, self.interactions)
            ((ranking, passed, signal),) = yield Compute([item])
        else:
            ranking, passed, signal = np.arange(problem.space.n_units), 0, False
        size = max(int(passed), 1 if signal else problem.space.min_size)
        yield self.concluded(problem, Verdict(ranking, size_rule="evidence", rows=rows), size, bool(signal))


@dataclass(frozen=True)
class _Select(Item):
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
