"""Forward selection by the leave-one-out loss of soft neighbours, as in neighbourhood components analysis.

A row is predicted by all others, weighted by exp(-distance² / width). The loss is smooth, so on few rows it
overfits less than an accuracy does; and adding a feature only multiplies the weights by that feature's factor.
"""

from functools import partial

import numpy as np
from pydantic import Field

from featsift.data.ragged import Ragged
from featsift.kernels.jit import vector_kernel
from featsift.rankers.embedded.base import Sampled
from featsift.rankers.embedded.design import Design
from featsift.rankers.protocol import Context, Scores, scores_from_order
from featsift.scorers.exact.columns import exp_of_negative

_MOST_QUERIES = 500
_PAIRS_AT_ONCE = 200_000_000  # of rows, over a task's candidates: about a second between checkpoints
_WIDTH_STEPS = (0.5, 0.7, 1.0, 1.4, 2.0)
_LEAST_WIDTH = 0.25
_LEAST_EXPONENT = -300.0  # products of two weights stay clear of denormal numbers


@vector_kernel
def soft_votes(
    weights: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    lines: np.ndarray,
    line_of: np.ndarray,
) -> np.ndarray:
    """(candidate, query): the weighted mean of the query's line of targets, once the candidate is added.

    Queries are the first rows. A candidate is a list of rows of `values`, already divided by the root width.
    """
    votes, exponents = np.empty((len(starts) - 1, len(weights))), np.empty(weights.shape[1])
    for query in range(len(weights)):
        own, line = weights[query], lines[line_of[query]]
        for candidate in range(len(votes)):
            for row in range(len(own)):
                exponents[row] = 0.0
            for place in range(starts[candidate], starts[candidate + 1]):
                column = values[items[place]]
                centre = column[query]
                for row in range(len(own)):
                    exponents[row] -= (column[row] - centre) ** 2
            vote, total = 0.0, 1e-300
            for row in range(len(own)):
                exponent = exponents[row] if exponents[row] > _LEAST_EXPONENT else _LEAST_EXPONENT
                weight = own[row] * exp_of_negative(exponent)
                vote += weight * line[row]
                total += weight
            votes[candidate, query] = vote / total
    return votes


class _Neighbourhood:
    """The distances in the features chosen so far."""

    def __init__(self, design: Design) -> None:
        self._design, self._values = design, np.ascontiguousarray(design.X.T)
        self._row_weights, groups = design.balanced_weights, design.data.group_codes
        self._n_queries = count = min(len(groups), _MOST_QUERIES)
        self._barred = groups[:count, None] == groups
        self._distances = np.where(self._barred, 1e300, 0.0)
        self._width = 1.0
        self._weights = self._weights_at(self._width)

    def _weights_at(self, width: float) -> np.ndarray:
        exponents = (self._distances.min(axis=1, keepdims=True) - self._distances) / width
        return np.where(self._barred, 0.0, np.exp(np.maximum(exponents, _LEAST_EXPONENT)) * self._row_weights)

    def _losses(self, weights: np.ndarray, candidates: Ragged) -> np.ndarray:
        values = self._values / np.sqrt(self._width)
        vote = partial(soft_votes, weights, values, candidates.starts, candidates.items)
        losses = self._design.vote_losses(vote, self._n_queries)
        return (losses * self._row_weights[: self._n_queries]).sum(axis=1)

    def losses_with(self, candidates: Ragged) -> np.ndarray:
        return self._losses(self._weights, candidates)

    def add(self, columns: np.ndarray, context: Context) -> None:
        for column in self._values[columns]:
            self._distances += (column[: self._n_queries, None] - column) ** 2
        widths = sorted({max(self._width * step, _LEAST_WIDTH) for step in _WIDTH_STEPS})
        weights = list(context.map(self._weights_at, widths))
        best = int(np.argmin(list(context.map(lambda one: self._losses(one, Ragged.of([[]])), weights))))
        self._width, self._weights = widths[best], weights[best]


class SoftNeighbours(Sampled):
    """Scores give the order only. Without a number `k`, the first `depth` features are put in order.

    It adds one feature at a time, so it misses features that say nothing until both are there, as in XOR.
    """

    max_rows: int = Field(1200, ge=10, le=10_000)
    depth: int = Field(40, ge=1)

    def most_columns(self, n_rows: int) -> int:
        return 20_000 if n_rows <= 200 else 5000

    def score_design(self, design: Design, context: Context) -> Scores:
        blocks = Ragged.of(design.blocks())
        neighbourhood, left, order = _Neighbourhood(design), np.arange(len(blocks)), list[int]()
        pairs = min(len(design.X), _MOST_QUERIES) * len(design.X)
        while len(left) and len(order) < (context.wanted or self.depth):
            tasks_each = 1 + pairs * len(left) // (_PAIRS_AT_ONCE * context.n_workers)
            parts = np.array_split(left, min(tasks_each * context.n_workers, len(left)))
            losses = np.concatenate(list(context.map(neighbourhood.losses_with, map(blocks.take, parts))))
            best, *others = np.lexsort((left, losses.astype(np.float32)))  # so that copies of a column tie
            neighbourhood.add(blocks[left[best]], context)
            order.append(left[best])
            left = left[others]
        places = scores_from_order([*order, *left], np.zeros(len(blocks)))
        return Scores(design.spread(places), is_order=True)
