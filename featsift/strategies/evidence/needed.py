"""`fdr`: the clusters of columns that a linear model of the target needs."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from featsift.stats import spike_slab
from featsift.stats.clusters import clusters_of, inclusions, is_steady, q_values_of, with_singles
from featsift.stats.sparse_regression import regression_of
from featsift.stats.unique_tests import expected_by_chance
from featsift.strategies.evidence.base import SHUFFLES, SIGNAL_LEVEL, AgainstChance, AnySignal, Item, shuffle
from featsift.strategies.evidence.table import table_of
from featsift.strategies.protocol import Compute, Problem, Search, Verdict, WorkContext

_SWEEPS = (150, 200, 250)  # of each round's new chains
_BURN_IN = 0.2  # of a chain


class SpikeAndSlab(AgainstChance):
    """The clusters of columns that are needed, at a false discovery rate, from a sparse posterior.

    Parameters
    ----------
    fdr : float, default 0.1
        The expected share of false clusters to allow.
    chains : int, default 4
        How many chains run side by side, in each of up to three rounds.
    screened : bool, default False
        Whether an earlier step may have chosen the columns by the target. `signal_` is then None.
    """

    fdr: float = Field(0.1, gt=0, lt=1)
    chains: int = Field(4, ge=2)

    widened_by: ClassVar[str | None] = "chains"

    def search(self, problem: Problem) -> Search:
        leaders, rows = yield from shuffle(problem, SHUFFLES)
        if leaders is None:
            n_units = problem.space.n_units
            nothing = Verdict(
                np.arange(n_units), size_rule="fdr", q_values=np.ones(n_units), clusters=[], rows=rows
            )
            yield self.concluded(problem, nothing, 0, False)
            return
        (p_value,) = yield Compute([AnySignal(problem.seed, leaders)])
        floor = min(2 * float(p_value), 1.0)  # no list is surer than that there is anything to find
        rounds: list[np.ndarray] = []
        for sweeps in _SWEEPS:
            chains = [_Chain(problem.seed, sweeps, number) for number in range(self.chains)]
            rounds.append(np.array((yield Compute(chains))))
            drawn = np.concatenate(rounds, axis=1)
            ((ranking, q, heads, (steady, is_full, latent, blocks, series)),) = yield Compute(
                [_Clusters(problem.seed, drawn, self.fdr)]
            )
            if is_settled := steady or floor > self.fdr:
                break
        q = np.maximum(q, floor)
        firsts = [one for one in ranking.tolist() if heads[one] == one and q[one] <= self.fdr]
        clusters = [ranking[heads[ranking] == one] for one in firsts]
        note = _FULL if is_full else None if is_settled else _UNSTEADY
        settings = {
            "method": "spike-and-slab",
            "chains": self.chains * len(rounds),
            "draws": drawn[..., 0].size,
        }
        settings |= {"latent": bool(latent), "blocks": bool(blocks), "series": bool(series)}
        verdict = Verdict(
            ranking, size_rule="fdr", q_values=q, clusters=clusters, tests=settings, rows=rows, note=note
        )
        yield self.concluded(problem, verdict, len(firsts), bool(p_value <= SIGNAL_LEVEL or firsts))


_FULL = (
    "More columns are needed than the sampler can hold, so the list is incomplete. To predict, leave fdr out."
)
_UNSTEADY = (
    "The chains still differ about the end of the list, so another seed may move it. For more of them, use the "
    "strategy spike-and-slab with more chains."
)


def _regression(context: WorkContext, seed: int) -> spike_slab.Regression:
    table = table_of(context, seed)
    return context.hold(("spike-and-slab regression", seed), lambda: regression_of(table, seed))


@dataclass(frozen=True)
class _Chain(Item):
    """Shape (draws, slots): the units in the model, and -1."""

    sweeps: int
    number: int

    name = "spike-and-slab chain"

    def run(self, context: WorkContext) -> np.ndarray:
        table, regression = table_of(context, self.seed), _regression(context, self.seed)
        rng = np.random.default_rng([self.seed, 1, self.sweeps, self.number])
        drawn = spike_slab.draws(regression, self.sweeps, rng)[int(_BURN_IN * self.sweeps) :]
        return np.append(table.units, np.full(len(regression.shared) + 1, -1)).astype(np.int32)[drawn]


@dataclass(frozen=True)
class _Clusters(Item):
    """The units in order, their q-values and their clusters' first.

    Then whether that is steady, whether the slots ran out, and the flags of a Result's `Tests`.
    """

    drawn: np.ndarray  # (chains, draws, slots)
    fdr: float

    name = "spike-and-slab clusters"

    def run(self, context: WorkContext) -> tuple[np.ndarray, ...]:
        screen, drawn = self.screen(context), self.drawn.reshape(-1, self.drawn.shape[-1])
        table, included = screen.table, inclusions(drawn, screen.table.n_units)

        def closeness(unit: int) -> np.ndarray:
            own, closest = screen.columns[table.units == unit], np.zeros(table.n_units)
            np.maximum.at(closest, table.units, np.abs(screen.columns @ own.T).max(axis=1))
            return closest

        clusters, heads = clusters_of(included, closeness), np.arange(table.n_units)
        sure = np.flatnonzero(np.isin(table.units, [one.members[0] for one in clusters]))
        counts = sorted(expected_by_chance(table, sure).items(), key=lambda one: -one[1])
        clusters = with_singles(clusters, {int(table.units[j]): count for j, count in counts}, len(drawn))
        order = table.units_in_order(np.argsort(-screen.own_evidence, kind="stable"))
        places = dict(zip(order.tolist(), range(len(order)), strict=True))
        clusters.sort(key=lambda one: (round(one.error, 3), places[one.members[0]]))  # draws tell no finer
        for one in clusters:
            heads[one.members] = one.members[0]
        firsts, chances = [one.members[0] for one in clusters], included.mean(axis=0)
        order = order[np.argsort(-chances[order], kind="stable")]
        ranking = np.append(firsts, order[~np.isin(order, firsts)]).astype(np.int64)
        alone, q = ranking[heads[ranking] == ranking], np.ones(table.n_units)
        errors = np.append([one.error for one in clusters], 1 - chances[alone[len(firsts) :]])
        q[alone] = q_values_of(errors)
        is_full = drawn.shape[1] < len(table.columns) and (drawn >= 0).all(axis=1).mean() > 0.5
        regression, steady = _regression(context, self.seed), is_steady(clusters, len(self.drawn), self.fdr)
        flags = [
            steady,
            is_full,
            (regression.low < regression.high).any(),
            table.blocks is not None,
            table.is_series,
        ]
        return ranking, q[heads], heads, np.array(flags)
