"""Sequential backward elimination."""

import numpy as np

from featsift.settings import Step
from featsift.strategies.protocol import Batch, Problem, Search, Strategy
from featsift.strategies.steps import Move, advance, floor, leap, scored, winner


class Backward(Strategy):
    """From all features, drop the one that is missed least, step by step.

    Parameters
    ----------
    step : int or float, default 1
        How many features a step drops; below 1, that share of those that are left.
    """

    step: Step = 1

    def expected_evals(self, problem: Problem) -> int:
        size, total = problem.space.n_units, 1
        while size > floor(problem):
            total += size
            size -= self._dropped_at(size, problem)
        return total

    def search(self, problem: Problem) -> Search:
        subset = np.arange(problem.space.n_units)
        yield from scored(subset)
        while len(subset) > floor(problem):
            count = self._dropped_at(len(subset), problem)
            move = advance(problem, subset, removes=True) if count == 1 else _drop(problem, subset, count)
            point = yield from move
            if point is None:
                return
            subset = point.subset

    def _dropped_at(self, size: int, problem: Problem) -> int:
        """A step never jumps over the largest size allowed, nor over the last."""
        landing = problem.space.max_size if size > problem.space.max_size else floor(problem)
        return min(size - landing, max(1, int(self.step if self.step >= 1 else self.step * size)))


def _drop(problem: Problem, subset: np.ndarray, count: int) -> Move:
    batch = Batch.removing(subset, subset, contest=False)
    scores = yield batch
    if scores.max() == -np.inf:
        return (yield from leap(problem, subset, removes=True))
    point = yield from scored(subset[np.argsort(-scores, kind="stable")[count:]])
    return point if point.score > -np.inf else winner(batch, scores)
