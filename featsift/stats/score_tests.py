"""Score tests of what a column adds to others. *Evidence* is minus the logarithm of a p-value.

Every kind of target becomes the weighted residuals of a model of the given columns, and a column is tested by
its partial correlation with them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import erfc, gammaincc

from featsift.data.dataset import Dataset
from featsift.data.design import standardised
from featsift.data.target import as_survival
from featsift.stats.cox_likelihood import RiskSets, hazards_at, maximise, ordered_design, risk_sets
from featsift.stats.glm import LogisticLoss, logistic_outputs
from featsift.stats.least_squares import NEGLIGIBLE, dots, independent, orthonormal, without
from featsift.stats.noise import noise_scales, within_correlation
from featsift.stats.series import periodograms, with_random_phases

# Residuals are cut at this many standard deviations, or one outlier would decide every test.
CLIP = 3.0
# A ridge penalty on standardised columns. It keeps a fit finite where they separate the classes or the events.
PENALTY = 1.0
_LEAST_SHARE = 0.1  # of the variance under independence, where two series have no frequency in common


@dataclass(frozen=True)
class StandardisedTable:
    """Rows of weight zero and constant columns are left out. Columns have mean 0 and length 1."""

    columns: np.ndarray  # (columns, rows): the candidates, a category as one column a level
    units: np.ndarray  # each column's free unit
    covariates: np.ndarray  # (columns, rows): the included columns
    data: Dataset  # of these rows, without features
    blocks: np.ndarray | None  # the number of each row's group, if rows are not independent
    n_units: int
    n_sampled: int  # how many rows were taken, or 0 if all were
    variances: np.ndarray  # of the columns, before they were standardised
    is_series: bool = False  # whether the rows are in time order, and may depend on those before

    @property
    def n_rows(self) -> int:
        return self.data.n_rows

    @cached_property
    def weights(self) -> np.ndarray:
        return self.data.row_shares * self.n_rows

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights) > NEGLIGIBLE)

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Shape (rows, groups)."""
        return sparse.csr_array((np.ones(self.n_rows), (np.arange(self.n_rows), self.blocks)))

    @cached_property
    def responses(self) -> np.ndarray:
        """Shape (responses, rows): the target's standardised `contrasts`."""
        return standardised(np.array(self.data.target.contrasts(self.weights).T))

    @cached_property
    def risk_sets(self) -> RiskSets:
        return risk_sets(as_survival(self.data.y), self.weights)

    @cached_property
    def basis(self) -> np.ndarray:
        """Orthonormal rows that span the constant and the covariates."""
        return orthonormal(np.vstack([np.full(self.n_rows, self.n_rows**-0.5), self.covariates]))

    @cached_property
    def noise(self) -> np.ndarray:
        """The scale of each row's residual. Only residuals of one scale can be shuffled."""
        return noise_scales(_fit(self, self.basis), self.basis) if len(self.covariates) else np.ones(1)

    def shuffled(self, residuals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Unrelated to the columns, but hanging together as before, within a group or in time."""
        if self.is_series:
            return with_random_phases(residuals, rng)
        return residuals[:, self.data.target.shuffled_rows(self.blocks, rng)]

    def units_in_order(self, columns: np.ndarray) -> np.ndarray:
        """The units of these columns, each where it first occurs."""
        units = self.units[columns]
        return units[np.sort(np.unique(units, return_index=True)[1])]


def _least_squares(table: StandardisedTable, basis: np.ndarray) -> np.ndarray:
    root = np.sqrt(table.weights)
    return without(table.responses * root, orthonormal(basis * root)) / root


def _logistic(table: StandardisedTable, basis: np.ndarray) -> np.ndarray:
    if len(table.responses) > 1:  # each class is a 0/1 response of its own
        return _least_squares(table, basis)
    columns = np.vstack([np.ones(table.n_rows), _uncorrelated(basis)])
    loss = LogisticLoss(np.where(table.responses[0] > 0, 1.0, -1.0), table.weights)
    penalties = np.append(1e-9, np.full(len(columns) - 1, PENALTY))
    outputs = logistic_outputs(np.ascontiguousarray(columns), loss.y, loss.weights, penalties)
    return _scaled(loss.residuals(outputs) / table.weights)


def _cox(table: StandardisedTable, basis: np.ndarray) -> np.ndarray:
    """The residuals are each row's event less its cumulative hazard, by Breslow's estimate."""
    columns, sets = _uncorrelated(basis), table.risk_sets
    coef, residuals = np.zeros(len(columns)), np.empty(table.n_rows)
    maximise(sets, ordered_design(sets, columns.T), coef, PENALTY, np.empty(0), 1e-6)
    residuals[sets.order] = hazards_at(sets, coef @ columns)[1].residuals
    return _scaled(residuals / table.weights)


def _fit(table: StandardisedTable, basis: np.ndarray) -> np.ndarray:
    """The residuals of the target's linear model."""
    fits = {"logistic": _logistic, "cox": _cox}
    return fits.get(table.data.target.linear_model, _least_squares)(table, basis)


def _uncorrelated(basis: np.ndarray) -> np.ndarray:
    """Uncorrelated rows of mean 0 and variance 1 that span `basis`, but for the constant."""
    return orthonormal(basis - basis.mean(axis=1, keepdims=True)) * np.sqrt(basis.shape[1])


def _scaled(residuals: np.ndarray) -> np.ndarray:
    """To the shape and scale of one standardised response."""
    return residuals[None] / np.sqrt(len(residuals))


class NullModel:
    """The model of the covariates and `columns`, to which a tested column may add.

    Attributes
    ----------
    basis : (rank, rows), orthonormal, with the constant
    clipped : (responses, rows), the fit's residuals
    residuals : (directions, rows), those weighted and made orthonormal; none if the fit is exact
    """

    def __init__(self, table: StandardisedTable, columns: np.ndarray | None = None) -> None:
        self.table = table
        self.basis = table.basis if columns is None else orthonormal(np.vstack([table.basis, columns]))
        raw = _fit(table, self.basis) / table.noise
        limit = CLIP * raw.std(axis=1, keepdims=True)
        self.clipped = np.clip(raw, -limit, limit)
        # Class indicators sum to one, and clipping must not turn that into a direction of its own.
        self.residuals = self.whitened(self.clipped[independent(raw)] * table.weights)

    @property
    def freedom(self) -> int:
        return self.table.n_rows - len(self.basis)

    def whitened(self, residuals: np.ndarray) -> np.ndarray:
        return orthonormal(without(residuals, self.basis))

    def test(self, columns: np.ndarray) -> np.ndarray:
        """The evidence that each of `columns` adds something."""
        return self.evidence(self.shares(columns))

    def shares(self, columns: np.ndarray) -> np.ndarray:
        """Each column's squared partial correlation with the residuals."""
        products = columns @ self.residuals.T
        return np.square(products).sum(axis=1) / self.variances(self.spreads(columns), self.residuals)

    def spreads(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The squared length of what the basis leaves of each column, and its sums by group or its periodogram."""
        along = columns @ self.basis.T
        lengths = dots(columns, columns) - dots(along, along)
        lengths[lengths < NEGLIGIBLE] = np.inf
        if self.table.is_series:
            return lengths, periodograms(columns - along @ self.basis)
        if self.table.blocks is None:
            return lengths, None
        sums = columns @ self.table.membership - along @ (self.basis @ self.table.membership)
        return lengths, dots(sums, sums)

    def variances(self, spreads: tuple[np.ndarray, np.ndarray | None], residuals: np.ndarray) -> np.ndarray:
        """Of the columns' products with residuals that correlate within groups, or in time, as these do."""
        lengths, by_group = spreads
        if by_group is None or not len(residuals):
            return lengths
        if self.table.is_series:
            return np.maximum(by_group @ periodograms(residuals).mean(axis=0), _LEAST_SHARE * lengths)
        within = within_correlation(residuals, self.table.membership)
        return (1 - within) * lengths + within * by_group

    @cached_property
    def inflation(self) -> float:
        """By how much the rows' order in time widens a typical column's chance correlation, in variance."""
        if not self.table.is_series:
            return 1.0
        spreads = self.spreads(self.table.columns[:: max(len(self.table.columns) // 500, 1)])
        is_left = np.isfinite(spreads[0])
        ratios = self.variances(spreads, self.residuals)[is_left] / spreads[0][is_left]
        return max(float(ratios.mean()), 1.0) if len(ratios) else 1.0

    def evidence(self, shares: np.ndarray) -> np.ndarray:
        """By Bartlett's approximation to Wilks' lambda."""
        count = max(len(self.residuals), 1)
        half = -max(self.freedom - count / 2 - 1, 0) * np.log1p(-np.minimum(shares, 1 - 1e-15)) / 2
        # Past where p underflows, evidence grows as half the statistic does.
        edge = np.minimum(half, 600.0 + count / 2)
        # With one degree of freedom the tail is the normal one, which is far quicker.
        return half - edge - np.log(erfc(np.sqrt(edge)) if count == 1 else gammaincc(count / 2, edge))
