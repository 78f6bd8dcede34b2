"""Adaptive forward-backward selection (Zhang 2008)."""

import numpy as np
from pydantic import Field

from featsift.strategies import steps
from featsift.strategies.protocol import Problem, Search, Strategy


class FoBa(Strategy):
    """Add the best feature, then drop any that cost little beside what its step had gained.

    Parameters
    ----------
    epsilon : float, default 1e-6
        Stop when the best addition gains no more than this.
    nu : float, default 0.5
        Drop a feature that costs at most this share of the gain.
    """

    epsilon: float = Field(1e-6, gt=0)
    nu: float = Field(0.5, ge=0, lt=1)

    def expected_evals(self, problem: Problem) -> int:
        return steps.growing_evals(problem)

    def search(self, problem: Problem) -> Search:
        space = problem.space
        # One step past the target gives its last feature the chance to displace an earlier one.
        last_size = min(space.max_size, steps.ceiling(problem) + 1)
        point = yield from steps.scored(steps.NOTHING)
        gains: list[float] = []  # of the step that led to each size
        while len(point.subset) < last_size:
            grown = yield from steps.advance(problem, point.subset)
            if grown is None:
                return
            gain = grown.score - point.score
            if gain <= self.epsilon and len(point.subset) >= space.min_size:
                yield from steps.fill_to_target(problem, grown)
                return
            added = len(grown.subset) - len(point.subset)
            gains += [gain / added if np.isfinite(gain) else 0.0] * added
            point = grown
            while len(point.subset) > 1:
                shrunk = yield from steps.best_move(problem, point.subset, removes=True)
                if shrunk is None or point.score - shrunk.score > self.nu * gains[-1]:
                    break
                point = shrunk
                gains.pop()
            if steps.is_good_enough(problem, grown.score):
                return
