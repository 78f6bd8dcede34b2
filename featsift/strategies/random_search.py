"""Random subsets."""

from itertools import count

import numpy as np
from pydantic import Field

from featsift.strategies.population import Stochastic
from featsift.strategies.protocol import Batch, Problem, Search

BATCH_SIZE = 1000


class RandomSearch(Stochastic):
    """Score random subsets: the baseline that a search should beat.

    Parameters
    ----------
    samples : int, default 2000
        How many to draw if there is no budget.
    start, ranking : list of names or positions, optional
        Draw near this subset, or from the top of this ranking.
    start_size : int, default 32
        The largest subset drawn, unless a size is asked for.
    """

    samples: int = Field(2000, ge=1)

    def expected_evals(self, problem: Problem) -> int:
        return self.samples

    def search(self, problem: Problem) -> Search:
        rng = np.random.default_rng(problem.seed)
        for drawn in count(0, BATCH_SIZE):
            wanted = BATCH_SIZE if problem.max_evals is not None else min(BATCH_SIZE, self.samples - drawn)
            if wanted <= 0:
                return
            yield Batch.adding([], self._first_subsets(problem, wanted, rng), contest=False)
