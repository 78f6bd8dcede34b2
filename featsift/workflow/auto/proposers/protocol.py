"""What a proposer is given, and what it gives."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.sampling import codes_of
from featsift.models.cross_validation import CrossValidation
from featsift.rankers.protocol import Context
from featsift.strategies.nested_subsets import unit_scores
from featsift.strategies.space import SearchSpace

ENOUGH_ROWS = 20_000  # with more, sampling error no longer decides between columns or sizes
_MOST_CELLS = 10_000_000  # of a table that is made dense


class Proposal(NamedTuple):
    order: np.ndarray  # best first; units that it leaves out follow
    size: int  # its own guess, for a run that ends before the sizes are measured


@dataclass(frozen=True)
class Training:
    """Nothing that a proposer does may depend on the target outside `rows`."""

    table: Dataset
    rows: np.ndarray
    space: SearchSpace
    validation: CrossValidation
    context: Context
    hold: Callable[[Hashable, Callable[[], Any]], Any] = lambda _, make: make()  # for all rows of `table`

    @cached_property
    def data(self) -> Dataset:
        """The training rows."""
        return self.table if len(self.rows) == self.table.n_rows else self.table.rows(self.rows)

    def narrowed(self, propose: "Callable[[Training], Proposal]", most: float = np.inf) -> Proposal:
        """The proposal among at most so many columns, or as many as can be dense. A quick filter picks them."""
        space, is_sparse = self.space, sparse.issparse(self.table.X)
        if is_sparse or most == np.inf:
            most = min(most, _MOST_CELLS // min(len(self.rows), ENOUGH_ROWS))
        if len(space.units.items) <= most:
            return propose(self)
        scores = unit_scores(self.data, space, self.data.target.quick_filter, self.context.seed)
        order = np.argsort(-scores, kind="stable")
        kept = np.sort(order[: max(np.searchsorted(space.units.sizes[order].cumsum(), most), 1)])
        data = self.data.columns(space.columns(kept))
        found = propose(
            Training(data, np.arange(data.n_rows), space.among(kept), self.validation, self.context)
        )
        return Proposal(joined(kept[found.order], order), found.size)


def joined(*orders: Any) -> np.ndarray:
    """Each unit where it first appears."""
    every = np.concatenate([np.asarray(one, dtype=np.int64) for one in orders])
    return every[np.sort(np.unique(every, return_index=True)[1])]


def effective_rows(strata: np.ndarray) -> float:
    """How many rows with equally common classes would tell as much."""
    sizes = np.bincount(codes_of(strata))
    return float(len(sizes) ** 2 / (1 / sizes).sum())
