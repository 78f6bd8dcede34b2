"""Every subset."""

from collections.abc import Iterator
from math import comb

import numpy as np

from featsift.data.dataset import Dataset
from featsift.errors import InputError
from featsift.strategies.protocol import Batch, Problem, Search, Strategy
from featsift.strategies.steps import ceiling, floor, is_good_enough, sets_by_prefix

MOST_SUBSETS = 1_000_000
# Counting stops here: the exact number for a wide table has thousands of digits.
COUNTLESS = 10**15


class Exhaustive(Strategy):
    """Score every subset of the size asked for or, without one, of each size from the smallest up."""

    def check(self, problem: Problem, data: Dataset) -> None:
        count = self.expected_evals(problem)
        if count > MOST_SUBSETS and problem.max_evals is None and not problem.timed:
            amount = f"{count:,}" if count < COUNTLESS else f"over {COUNTLESS:,}"
            raise InputError(
                f"An exhaustive search would score {amount} subsets, and the limit is {MOST_SUBSETS:,}. "
                "Lower n_features or max_features, set max_evals, or use the strategy 'floating'."
            )

    def expected_evals(self, problem: Problem) -> int:
        count = 0
        for size in range(floor(problem), ceiling(problem) + 1):
            count += comb(problem.space.n_units, size)
            if count >= COUNTLESS:
                return COUNTLESS
        return count

    def search(self, problem: Problem) -> Search:
        for size in range(floor(problem), ceiling(problem) + 1):
            best = -np.inf
            for batch in _batches(np.arange(problem.space.n_units), size):
                best = max(best, (yield batch).max())
            if is_good_enough(problem, best):
                return


def _batches(units: np.ndarray, size: int) -> Iterator[Batch]:
    """Subsets that hold most units are listed by what they lack."""
    if size == len(units):
        yield Batch.of([units])
    elif 2 * size <= len(units) + 1:
        for prefix, endings in sets_by_prefix(units, size):
            yield Batch.adding(prefix, endings)
    else:
        for prefix, endings in sets_by_prefix(units, len(units) - size):
            yield Batch.removing(np.delete(units, prefix), endings)
