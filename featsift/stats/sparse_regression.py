"""From a table with any target, weights, batches and groups to the regression that the sampler takes."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from featsift.data.design import standardised
from featsift.stats import spike_slab
from featsift.stats.clusters import MOST_MEMBERS
from featsift.stats.least_squares import independent, orthonormal, unit_length, without
from featsift.stats.noise import Whitening, noise_scales, within_correlation
from featsift.stats.score_tests import NullModel, StandardisedTable
from featsift.stats.spike_slab import Regression

_PILOT_SWEEPS = 100
_MOST_FACTORS = 10
# Below this share of what chance would give, the groups' means of the target are alike by design, as in pairs.
_MATCHED = 0.5


def regression_of(table: StandardisedTable, seed: int) -> Regression:
    """Batches, groups and time shape the noise, which shows once a pilot chain has taken out the likely columns."""
    first = _regression(table, table.columns[:0])
    if table.blocks is None and not table.is_series and not (len(table.covariates) and _is_measured(table)):
        return first
    drawn = spike_slab.draws(first, _PILOT_SWEEPS, np.random.default_rng([seed, 2]))[-1]
    return _regression(table, table.columns[drawn[(drawn >= 0) & (drawn < len(table.columns))]])


def _is_measured(table: StandardisedTable) -> bool:
    """Whether the target is numbers, whose residuals show the noise."""
    return table.data.target.linear_model == "ridge"


def _regression(table: StandardisedTable, likely: np.ndarray) -> Regression:
    low, high = table.data.target.bounds()
    weights, n_taken = table.weights, 0
    is_plain = table.blocks is None and not (table.is_weighted or table.is_series)  # as hidden values need
    if not is_plain or (low == high).all():
        low = high = table.responses[independent(table.responses)]
    values = standardised(np.where(np.isfinite(low), low, high))
    residuals = without(values, orthonormal(np.vstack([table.basis, likely])))
    scales = noise_scales(residuals, table.basis) if _is_measured(table) else 1.0
    whitening = Whitening(np.sqrt(weights) / scales)
    if table.blocks is not None:
        sizes = np.bincount(table.blocks)
        is_matched = np.square(values @ table.membership).sum() < _MATCHED * len(values)
        within = 1.0 if is_matched else within_correlation(residuals / scales, table.membership)
        whitening, n_taken = Whitening(whitening.factors, table.membership, within), len(sizes) * is_matched
    basis = orthonormal(whitening(table.basis))
    columns = unit_length(without(whitening(table.columns), basis)).astype(np.float32)
    inflation = NullModel(table, likely).inflation if table.is_series else 1.0
    freedom = max((table.n_rows - len(basis) - n_taken) / np.square(weights).mean() / inflation, 1)
    if (low == high).all():
        low = high = unit_length(without(whitening(low), basis))
        low = high = low[independent(low)]
    else:
        low, high = whitening(low), whitening(high)
    factors, shared = shared_factors(columns)
    return Regression(np.vstack([columns, factors]), basis, low, high, freedom, shared)


def shared_factors(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first principal components, and how many columns' variance each has.

    Many weak causes add up along them. A model without them takes the column nearest to that sum for a cause.
    """
    _, roots, factors = randomized_svd(columns, min(_MOST_FACTORS, *columns.shape), n_iter=3, random_state=0)
    is_shared = roots**2 > MOST_MEMBERS  # a smaller one can be found as a cluster
    return factors[is_shared], roots[is_shared].astype(np.float64) ** 2
