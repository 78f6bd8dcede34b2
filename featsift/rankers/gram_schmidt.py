"""Orthogonal forward regression, stopped by random probes (Stoppiglia et al. 2003)."""

from functools import partial

import numpy as np
from pydantic import Field
from scipy.special import betainc

from featsift.data.dataset import Dataset
from featsift.rankers.blocks import per_feature
from featsift.rankers.linear import CategoryBlock, Levels, LinearBlock, LinearTable, freedom_of
from featsift.rankers.protocol import MOST_CLASSES, Context, RankMethod, Scores, scores_from_order
from featsift.stats.least_squares import NEGLIGIBLE, GrowingFit

FLOAT64_CELLS = 2**26  # a larger table is held as float32, though every sum is still float64


class _Regression(GrowingFit):
    """A step costs one product of the table with the new direction, and sparse stays sparse."""

    def __init__(self, data: Dataset, context: Context) -> None:
        small = data.n_rows * data.n_features <= FLOAT64_CELLS
        self.table = LinearTable(data, context, np.float64 if small else np.float32)
        self._context, self._relative_weights = context, data.row_shares * data.n_rows
        self.freedom, target = data.n_rows - 1, self.table.target
        if isinstance(target, Levels):
            means = np.outer(np.sqrt(target.shares), np.sqrt(data.row_shares))
            target = target.indicators().T.toarray() - means
        super().__init__(self._inner_products, np.atleast_2d(target), NEGLIGIBLE)

    def _inner_products(self, vectors: np.ndarray) -> np.ndarray:
        products = np.empty((len(vectors), len(self.table.freedom)))
        for row, vector in zip(products, np.ascontiguousarray(vectors), strict=True):
            row[:] = per_feature(partial(_inner, vector), self.table.blocks, self._context)
        return products.T

    def squared_cosines(self) -> np.ndarray:
        """The share of the residual that each feature would explain."""
        unexplained = (self.residuals**2).sum()
        if unexplained < NEGLIGIBLE**2:
            return np.zeros(len(self.left))
        gains = (self.products**2).sum(axis=1)
        for block in self.table.blocks:
            if isinstance(block, CategoryBlock):
                gains[block.features] = sum(block.explained(residual) for residual in self.residuals)
        usable = (self.left > NEGLIGIBLE) & (self.table.freedom < self.freedom)
        return np.minimum(gains / np.where(usable, self.left, np.inf) / unexplained, 1)

    def probe_advantage(self) -> float:
        """How many times larger a random column's squared cosine is, on average, than with equal weights."""
        squares = (self.residuals**2).sum(axis=0)
        return float(self._relative_weights @ squares / squares.sum()) if squares.any() else 1.0

    def add_feature(self, feature: int) -> bool:
        """Project the feature out of everything. False if the chosen features already span it."""
        variable = self.table.variable(feature)
        if isinstance(variable, Levels):
            # The residuals' level means: one direction a target, however many levels there are.
            vectors = [variable.project(row)[variable.codes] * variable.loadings for row in self.residuals]
        else:
            vectors = [variable]
        added = bool(self.add(np.array(vectors, dtype=np.float64)).size)
        self.left[feature] = 0.0
        self.freedom -= freedom_of(variable) * added
        return added


def _inner(vector: np.ndarray, block: LinearBlock) -> np.ndarray:
    return np.zeros(1) if isinstance(block, CategoryBlock) else block @ vector


class GramSchmidt(RankMethod):
    """Take the feature closest in angle to the target, project it out of the rest, and repeat.

    It keeps the features taken before the best of `n_probes` random columns (by default, as many as there
    are features) is more likely than not to win. That chance comes from the law of a random column's
    squared cosine, so no probe is drawn: it stops at the median of where real probes would stop it.
    With `n_probes=0` it orders `depth` features and makes no choice.
    """

    most_classes = MOST_CLASSES

    n_probes: int | None = Field(None, ge=0)
    depth: int = Field(200, ge=1)

    def score(self, data: Dataset, context: Context) -> Scores:
        regression = _Regression(data, context)
        n_probes = data.n_features if self.n_probes is None else self.n_probes
        freedom, targets = np.maximum(regression.table.freedom, 1), freedom_of(regression.table.target)
        order: list[int] = []
        kept = np.zeros(data.n_features, dtype=bool)
        ahead_of_probes = True
        while True:
            cosines = regression.squared_cosines()
            # Mean squares, so that a category gains nothing from merely having many levels.
            spare = np.maximum(regression.freedom - freedom, 1)
            merits = cosines / freedom * spare / np.maximum(1 - cosines, NEGLIGIBLE)
            best = int(merits.argmax())
            effective = max((spare[best] + freedom[best]) / regression.probe_advantage() - freedom[best], 1)
            beats_one = betainc(freedom[best] * targets / 2, effective * targets / 2, cosines[best])
            ahead_of_probes &= bool(beats_one**n_probes >= 0.5)
            enough = len(order) >= (context.wanted or self.depth)
            if merits[best] == 0 or enough or not (ahead_of_probes or context.wanted):
                return Scores(scores_from_order(order, merits), kept if n_probes else None, is_order=True)
            if regression.add_feature(best):
                order.append(best)
                kept[best] = ahead_of_probes
