"""Forward selection by the training error of least squares, without fitting the user's model."""

from typing import Literal

import numpy as np
from pydantic import Field

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.errors import InputError
from featsift.strategies.design import Design
from featsift.strategies.protocol import Call, Compute, Problem, Search, Strategy, Verdict, first_best
from featsift.strategies.space import SearchSpace

# A direction with less than this share of its squared norm left is rounding error.
NEGLIGIBLE = 1e-11
WIDEST_UNIT = 1000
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
    fit = _GrowingFit(data, space, refits=rule == "error")
    for columns in space.forced.expand(fit.design.encoding.spans):
        fit.absorb(fit.design.columns(columns))
    gains = first_gains = fit.gains()
    chosen: list[int] = []
    while len(chosen) < steps and gains.max() > fit.least_gain:
        chosen.append(first_best(gains))
        fit.absorb(fit.design.columns(fit.units[chosen[-1]]))
        gains = fit.gains()
        gains[chosen] = 0
    rest = space.outside(np.array(chosen, dtype=np.int64))
    return np.append(chosen, rest[np.argsort(-first_gains[rest], kind="stable")])


class _GrowingFit:
    """An orthonormal basis of the chosen columns, and what is left of the target and the others beside it.

    Inner products are those of columns scaled to unit norm.
    """

    def __init__(self, data: Dataset, space: SearchSpace, refits: bool) -> None:
        self.design = design = Design(data)
        self.units = space.units.expand(design.encoding.spans)
        norms = np.sqrt(design.squared_norms())
        self._scales = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        self._basis = np.empty((0, data.n_rows))
        self._residual = _targets(data) * design.root_weights
        self.least_gain = 1e-20 * np.square(self._residual).sum()
        self._products = design.times(self._residual) * self._scales[:, None]
        self._norms_left = (norms > 0).astype(np.float64)
        self._grams = {
            unit: self._gram(self.units[unit]) for unit in np.flatnonzero(self.units.sizes > 1).tolist()
        }
        # Matching pursuit measures columns as they are once centred, whatever has been chosen since.
        self._refits = True
        self.absorb(design.root_weights[None, :])
        self._refits = refits

    def absorb(self, columns: np.ndarray) -> None:
        known = len(self._basis)
        columns = columns / np.maximum(np.linalg.norm(columns, axis=1, keepdims=True), np.finfo(float).tiny)
        for _ in range(2):  # once is not enough for nearly collinear columns
            columns = columns - columns @ self._basis.T @ self._basis
        _, lengths, directions = np.linalg.svd(columns, full_matrices=False)
        self._basis = np.concatenate([self._basis, directions[lengths**2 > NEGLIGIBLE]])
        new = self._basis[known:]
        overlaps = self.design.times(new) * self._scales[:, None]
        explained = new @ self._residual.T
        self._residual -= explained.T @ new
        self._products -= overlaps @ explained
        if self._refits:
            self._norms_left -= np.square(overlaps).sum(axis=1)
            for unit, gram in self._grams.items():
                gram -= overlaps[self.units[unit]] @ overlaps[self.units[unit]].T

    def gains(self) -> np.ndarray:
        """How much of the residual's sum of squares each unit would explain."""
        first = self.units.items[self.units.starts[:-1]]
        left = self._norms_left[first]
        gains = np.square(self._products[first]).sum(axis=1) / np.where(left > NEGLIGIBLE, left, np.inf)
        for unit, gram in self._grams.items():
            values, vectors = np.linalg.eigh(gram)
            along = np.square(vectors.T @ self._products[self.units[unit]]).sum(axis=1)
            gains[unit] = (along / np.where(values > NEGLIGIBLE, values, np.inf)).sum()
        return gains

    def _gram(self, columns: np.ndarray) -> np.ndarray:
        scaled = self.design.columns(columns) * self._scales[columns, None]
        return scaled @ scaled.T


def _targets(data: Dataset) -> np.ndarray:
    """Centred, of shape (targets, rows); each class is a 0/1 target."""
    targets = data.target.outcomes(data.weights).T
    return targets - targets.mean(axis=1, keepdims=True)
