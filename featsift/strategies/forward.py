"""Sequential forward selection."""

from featsift.data.dataset import Dataset
from featsift.errors import InputError
from featsift.strategies.columns import Columns
from featsift.strategies.protocol import Problem, Search, Strategy
from featsift.strategies.steps import StopRule, advance, ceiling, growing_evals, origin


class Forward(Strategy):
    """Add the best feature, step by step.

    Parameters
    ----------
    start : list of names or positions, optional
        The columns to begin with.
    """

    start: Columns = None

    def check(self, problem: Problem, data: Dataset) -> None:
        size = len(problem.space.units_of(self.start or [], "start"))
        if size > ceiling(problem):
            raise InputError(
                f"start has {size} features, but there is room for {ceiling(problem)} and forward search "
                "only adds. Shorten it, or raise n_features or max_features."
            )

    def expected_evals(self, problem: Problem) -> int:
        return growing_evals(problem)

    def search(self, problem: Problem) -> Search:
        point = yield from origin(problem, problem.space.units_of(self.start or [], "start"))
        stop_rule = StopRule(problem, point)
        while len(point.subset) < ceiling(problem):
            grown = yield from advance(problem, point.subset)
            if grown is None or stop_rule.ends_at(grown):
                return
            point = grown
