"""Plus-l-minus-r selection (Stearns 1976)."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from featsift.strategies import steps
from featsift.strategies.protocol import Problem, Search, Strategy


class PlusLMinusR(Strategy):
    """Rounds of `l` additions and `r` removals: from no features if l > r, otherwise from all.

    Parameters
    ----------
    l : int, default 2
        Additions in a round.
    r : int, default 1
        Removals in a round.
    """

    l: int = Field(2, ge=0)  # noqa: E741
    r: int = Field(1, ge=0)

    @model_validator(mode="after")
    def _moves(self) -> Self:
        if self.l == self.r:
            raise ValueError("l equals r, so the size would never change. Make one of them larger.")
        return self

    def expected_evals(self, problem: Problem) -> int:
        plain = steps.growing_evals(problem) if self.l > self.r else steps.shrinking_evals(problem)
        return plain * max(self.l, self.r) // abs(self.l - self.r)

    def search(self, problem: Problem) -> Search:
        n_units, removes = problem.space.n_units, self.r > self.l
        ahead, back = max(self.l, self.r), min(self.l, self.r)
        origin = n_units if removes else 0

        def travelled(point: steps.Scored) -> int:
            return abs(len(point.subset) - origin)

        end = n_units - steps.floor(problem) if removes else steps.ceiling(problem)
        furthest = min(end + back, n_units - 1 if removes else n_units)
        point = yield from steps.origin(problem, np.arange(origin))
        stop_rule = steps.StopRule(problem, point)
        while (begun := travelled(point)) < end:
            while travelled(point) < min(begun + ahead, furthest):
                moved = yield from steps.advance(problem, point.subset, removes)
                if moved is None:
                    return
                point = moved
            while travelled(point) > min(begun + ahead - back, end):
                moved = yield from steps.best_move(problem, point.subset, not removes)
                if moved is None:
                    break
                point = moved
            if not removes and stop_rule.ends_at(point):
                return
