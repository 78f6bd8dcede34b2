"""The prefixes of a ranking."""

import numpy as np

from featsift.data.dataset import Dataset
from featsift.rankers import RANKERS
from featsift.rankers.protocol import Context
from featsift.strategies.columns import Columns
from featsift.strategies.protocol import Call, Compute, Problem, Search, Strategy, Verdict
from featsift.strategies.space import SearchSpace
from featsift.strategies.steps import ceiling, rising_sizes

EVERY_SIZE_UP_TO = 100
GROWTH_BEYOND = 1.1
_KEY = "featsift.strategies.nested_subsets.unit_scores"  # as journals have it


class NestedSubsets(Strategy):
    """Score the best feature of a ranking, the best two, and so on.

    Parameters
    ----------
    ranking : list of names or positions, optional
        Columns, best first. Those left out follow in the table's order.
    ranker : str, default "anova"
        The method that makes the ranking if none is given.
    """

    ranking: Columns = None
    ranker: str = "anova"

    def check(self, problem: Problem, data: Dataset) -> None:
        if self.ranking is not None:
            problem.space.units_of(self.ranking, "ranking")
            return
        method = RANKERS.create(self.ranker)
        data.target.singles()[0].require(
            method.tasks, f"The ranker {self.ranker}", f"ranker={data.target.quick_filter!r}"
        )
        method.check(_tables(data, problem.space)[0])

    def expected_evals(self, problem: Problem) -> int:
        return len(_sizes(problem))

    def search(self, problem: Problem) -> Search:
        space = problem.space
        if self.ranking is None:
            (scores,) = yield Compute(
                [Call(_KEY, unit_scores, {"ranker": self.ranker, "seed": problem.seed})]
            )
            order = np.argsort(-scores, kind="stable")
        else:
            given = space.units_of(self.ranking, "ranking")
            order = np.append(given, space.outside(given))
        # A ranking that the user chose is cut where the money ends, and not patched with cheaper columns.
        sizes = [
            size
            for size in _sizes(problem)
            if space.costs is None or space.costs[order[:size]].sum() <= space.spendable
        ]
        yield Verdict(order, prefixes=sizes)


def unit_scores(data: Dataset, space: SearchSpace, ranker: str, seed: int) -> np.ndarray:
    """A group scores as its best column."""
    values = np.zeros(data.n_features)
    method = RANKERS.create(ranker)
    each = [method.score(table, Context(seed=seed)).values for table in _tables(data, space)]
    values[np.sort(space.units.items)] = np.mean(each, axis=0)
    return np.maximum.reduceat(values[space.units.items], space.units.starts[:-1])


def _tables(data: Dataset, space: SearchSpace) -> list[Dataset]:
    """The free columns and the rows that have a weight, once for each target that varies."""
    data = data.without_weightless_rows()
    if len(space.units.items) < data.n_features:
        data = data.columns(np.sort(space.units.items))
    return data.single_targets()


def _sizes(problem: Problem) -> list[int]:
    return rising_sizes(ceiling(problem), EVERY_SIZE_UP_TO, GROWTH_BEYOND)
