"""Sequential floating selection (Pudil et al. 1994), with the conditions that mlxtend uses."""

from collections.abc import Generator
from typing import Any, Literal

import numpy as np

from featsift.strategies import steps
from featsift.strategies.protocol import Batch, Problem, Search, Strategy, beats
from featsift.strategies.steps import Scored


class Floating(Strategy):
    """After each step, take back earlier steps for as long as that sets new records.

    Parameters
    ----------
    direction : {"forward", "backward"}, default "forward"
        Start from no features and add, or from all and remove.
    """

    direction: Literal["forward", "backward"] = "forward"

    def expected_evals(self, problem: Problem) -> int:
        forward = self.direction == "forward"
        return 2 * (steps.growing_evals(problem) if forward else steps.shrinking_evals(problem))

    def search(self, problem: Problem) -> Search:
        removes = self.direction == "backward"
        last_size = steps.floor(problem) if removes else steps.ceiling(problem)
        point = yield from steps.origin(problem, np.arange(problem.space.n_units if removes else 0))
        stop_rule = steps.StopRule(problem, point)
        records: dict[int, float] = {}
        while len(point.subset) != last_size:
            moved = yield from steps.advance(problem, point.subset, removes)
            if moved is None:
                return
            size = len(moved.subset)
            records[size] = max(moved.score, records.get(size, -np.inf))
            newest = np.setxor1d(point.subset, moved.subset)
            point = yield from _take_back(problem, moved, newest, records, removes)
            if not removes and stop_rule.ends_at(point):
                return


def _take_back(
    problem: Problem, point: Scored, newest: np.ndarray, records: dict[int, float], removes: bool
) -> Generator[Batch, Any, Scored]:
    origin = problem.space.n_units if removes else 0
    # Two steps from the origin, taking one back leads to a subset that the first step has scored.
    while abs(len(point.subset) - origin) > 2:
        back = yield from steps.best_move(problem, point.subset, not removes, barred=newest)
        if back is None or not beats(back.score, max(point.score, records.get(len(back.subset), -np.inf))):
            break
        point = back
        records[len(point.subset)] = point.score
    return point
