"""`all_relevant`: every column that is related to the target, given the included ones."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.stats import false_discovery_control

from featsift.rankers.blocks import workers
from featsift.stats.binned_tests import shape_p_values, with_binned_covariates
from featsift.stats.moderated import trend_p_values
from featsift.strategies.evidence.base import SIGNAL_LEVEL, AgainstChance, Item, unfinished
from featsift.strategies.evidence.table import table_of
from featsift.strategies.protocol import Compute, Problem, Search, Verdict, WorkContext


class AllRelevant(AgainstChance):
    """Every column that is related to the target, at a false discovery rate, however many say the same.

    Parameters
    ----------
    fdr : float, default 0.1
        The expected share of unrelated columns to allow.
    interactions : bool, default False
        Also test for curves, and for columns that act only together.
    screened : bool, default False
        Whether an earlier step may have chosen the columns by the target. `signal_` is then None.
    """

    fdr: float = Field(0.1, gt=0, lt=1)
    interactions: bool = False

    lazy_front: ClassVar[bool] = True

    def prefixes(self, problem: Problem, size: int) -> range:
        """A model that is not linear may take far longer over the front than the tests took."""
        is_wanted = (
            not self.interactions or problem.quick_model or problem.good_enough or problem.space.target
        )
        return super().prefixes(problem, size) if is_wanted else range(0)

    def search(self, problem: Problem) -> Search:
        ((ranking, q, (n_sampled, blocks, series)),) = yield Compute([_Tests(problem.seed, False)])
        rows = int(n_sampled) or None
        if self.interactions and len(ranking):
            yield unfinished(ranking, problem, rows)
            ((ranking, q, _),) = yield Compute([_Tests(problem.seed, True)])
        size = int(np.count_nonzero(q <= self.fdr))
        tests = {
            "method": "any shape" if self.interactions else "moderated",
            "blocks": bool(blocks),
            "series": bool(series),
        }
        verdict = Verdict(
            ranking, size_rule="fdr", q_values=q, clusters=ranking[:size, None], tests=tests, rows=rows
        )
        yield self.concluded(problem, verdict, size, bool(size or q.min() <= SIGNAL_LEVEL))


@dataclass(frozen=True)
class _Tests(Item):
    """The units in order, their q-values, the rows tested if they are a sample, and the flags of `Tests`."""

    any_shape: bool

    name = "all-relevant tests"

    def run(self, context: WorkContext) -> tuple[np.ndarray, ...]:
        table = table_of(context, self.seed)
        table = with_binned_covariates(table) if self.any_shape else table
        p_values = trends = trend_p_values(table) if len(table.columns) else np.zeros(0)
        if self.any_shape:
            rng = np.random.default_rng([self.seed, 3])
            with workers(context.threads, self.seed) as threads:
                shapes = shape_p_values(table, np.argsort(trends, kind="stable"), rng, threads.map)
            p_values = 2 * np.minimum(trends, shapes)
        of_units, q = np.ones(table.n_units), np.ones(table.n_units)
        np.minimum.at(of_units, table.units, p_values * np.bincount(table.units)[table.units])
        tested = np.unique(table.units)
        # The tests of pairs depend on each other in any way, which only Benjamini and Yekutieli allow for.
        q[tested] = false_discovery_control(of_units[tested], method="by" if self.any_shape else "bh")
        return (
            tested[np.argsort(of_units[tested], kind="stable")],
            q,
            np.array([table.n_sampled, table.blocks is not None, table.is_series]),
        )
