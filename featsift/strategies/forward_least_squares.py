"""Forward selection by the training error of least squares, without fitting the user's model."""

from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.design import SparseColumns, standardised
from featsift.data.encoding import Encoding
from featsift.data.matrix import column_chunks
from featsift.data.target.base import centred
from featsift.errors import InputError
from featsift.stats.least_squares import GrowingFit
from featsift.strategies.protocol import Call, Compute, Problem, Search, Strategy, Verdict, first_best
from featsift.strategies.space import SearchSpace

# A direction with less than this share of its squared norm left is rounding error.
NEGLIGIBLE = 1e-11
WIDEST_UNIT = 1000
# A dense design of up to this many cells is encoded once; a larger one anew for each product.
KEPT_CELLS = 50_000_000
_KEY = "featsift.strategies.forward_least_squares.forward_order"  # as journals have it


class ForwardLeastSquares(Strategy):
    """Order the features by forward least squares; the model then only chooses how many to keep.

    Parameters
    ----------
    rule : {"error", "residual"}, default "error"
        Add what lowers the squared error most, or what correlates most with the residual
        (orthogonal matching pursuit).
    steps : int, default 100
        How many features to order, unless a size is asked for. The rest follow by their fit alone.
    """

    rule: Literal["error", "residual"] = "error"
    steps: int = Field(100, ge=1)

    def check(self, problem: Problem, data: Dataset) -> None:
        units = problem.space.units
        widths = units.sums(Encoding(data.X).spans.sizes)
        if widths.max() > WIDEST_UNIT:
            name = data.names[units[int(widths.argmax())][0]]
            raise InputError(
                f"{name!r} has {widths.max():,} levels or columns in its group, and forward-least-squares "
                f"takes {WIDEST_UNIT:,} at most. Exclude it, or split the group."
            )

    def search(self, problem: Problem) -> Search:
        steps = problem.space.target or min(self.steps, problem.space.max_size)
        (order,) = yield Compute([Call(_KEY, forward_order, {"rule": self.rule, "steps": steps})])
        yield Verdict(lambda: order.astype(np.int64))


def forward_order(data: Dataset, space: SearchSpace, rule: str, steps: int) -> np.ndarray:
    """Every free unit, best first."""
    fit = _UnitFit(data, space, refits=rule == "error")
    for columns in space.forced.expand(fit.encoding.spans):
        fit.add_columns(columns)
    gains = first_gains = fit.gains()
    chosen: list[int] = []
    while len(chosen) < steps and gains.max() > fit.least_gain:
        chosen.append(first_best(gains))
        fit.add_columns(fit.units[chosen[-1]])
        gains = fit.gains()
        gains[chosen] = 0
    rest = space.outside(np.array(chosen, dtype=np.int64))
    return np.append(chosen, rest[np.argsort(-first_gains[rest], kind="stable")])


class _UnitFit(GrowingFit):
    """A fit that grows by whole units. Unless it `refits`, a unit's gain ignores its overlap with the chosen."""

    def __init__(self, data: Dataset, space: SearchSpace, refits: bool) -> None:
        self.encoding, self._shares, self._refits = data.encoding(), data.row_shares, refits
        self.units, every = space.units.expand(self.encoding.spans), np.arange(len(self.encoding.owner))
        whole: Any = None
        if sparse.issparse(data.X):
            whole = SparseColumns(self.encoding.sparse_design(), self._shares)
        elif len(every) * data.n_rows <= KEPT_CELLS:
            whole = self._columns(every)

        def times(vectors: np.ndarray) -> np.ndarray:
            chunks = (self._columns(every[chunk]) for chunk in column_chunks(data.n_rows, len(every)))
            return np.concatenate([part @ vectors.T for part in (chunks if whole is None else [whole])])

        targets = centred(data.target.outcomes(data.weights), self._shares).T * np.sqrt(self._shares)
        super().__init__(times, targets, NEGLIGIBLE)
        self.least_gain = 1e-20 * np.square(targets).sum()
        wide = {unit: self.units[unit] for unit in np.flatnonzero(self.units.sizes > 1).tolist()}
        self._grams = {unit: (own := self._columns(columns)) @ own.T for unit, columns in wide.items()}

    def _columns(self, columns: np.ndarray) -> np.ndarray:
        return standardised(self.encoding.design(columns), self._shares)

    def add_columns(self, columns: np.ndarray) -> None:
        overlaps = self.add(self._columns(columns))
        if self._refits:
            for unit, gram in self._grams.items():
                gram -= overlaps[self.units[unit]] @ overlaps[self.units[unit]].T

    def gains(self) -> np.ndarray:
        """How much of the residual's sum of squares each unit would explain."""
        first = self.units.items[self.units.starts[:-1]]
        left = self.left[first] if self._refits else 1.0
        gains = np.square(self.products[first]).sum(axis=1) / np.where(left > NEGLIGIBLE, left, np.inf)
        for unit, gram in self._grams.items():
            values, vectors = np.linalg.eigh(gram)
            along = np.square(vectors.T @ self.products[self.units[unit]]).sum(axis=1)
            gains[unit] = (along / np.where(values > NEGLIGIBLE, values, np.inf)).sum()
        return gains
