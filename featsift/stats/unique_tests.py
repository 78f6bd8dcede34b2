"""Tests of the part of a column that no correlated column shares.

Markers that the target shifts each by itself hide each other in a model of the target. Their own parts do not.
"""

import numpy as np
from scipy import stats

from featsift.cancelling import checkpoint
from featsift.stats.least_squares import NEGLIGIBLE, dots
from featsift.stats.score_tests import NullModel, StandardisedTable
from featsift.stats.sparse_regression import shared_factors

_MOST_TESTED, _ROWS_A_NEIGHBOUR, _MOST_NEIGHBOURS = 30, 10, 20
_ADDS_LEVEL = 0.01


def expected_by_chance(table: StandardisedTable, sure: np.ndarray) -> dict[int, float]:
    """For the likeliest columns: how many unrelated ones would test as well, given the shared factors and neighbours.

    A column must also add something to the `sure` ones, since it may echo one too faintly to be its neighbour.
    """
    columns, width, found = table.columns, len(table.columns), dict[int, float]()
    factors = shared_factors(columns.astype(np.float32))[0]
    null = NullModel(table, factors)
    evidence, law = null.test(columns), stats.chi2(max(len(null.residuals), 1))
    # Genomic control: many faint echoes widen the statistics of all columns.
    inflation = max(law.isf(np.exp(-np.median(evidence))) / law.median(), 1)
    n_independent = table.n_rows if table.blocks is None else table.membership.shape[1]
    most = min(n_independent // _ROWS_A_NEIGHBOUR, _MOST_NEIGHBOURS)
    leanings = columns @ null.residuals.T  # columns that correlate only through the target are no neighbours
    rests = np.sqrt(np.maximum(1 - dots(leanings, leanings), NEGLIGIBLE))
    for column in np.argsort(-evidence, kind="stable")[:_MOST_TESTED].tolist():
        checkpoint()
        own, is_other = columns[column : column + 1], table.units != table.units[column]
        plain = columns @ own[0] * is_other
        partial = (plain - leanings @ leanings[column]) / rests / rests[column]
        closeness = np.minimum(np.abs(plain), np.abs(partial))
        nearest = np.argsort(-closeness, kind="stable")[:most]
        given = np.vstack(
            [factors, columns[nearest[closeness[nearest] ** 2 * n_independent > 2 * np.log(width)]]]
        )
        model = NullModel(table, given)
        left = max(1 - len(model.basis) / n_independent, 0) / max(
            1 - len(model.basis) / table.n_rows, NEGLIGIBLE
        )
        count = width * law.sf(law.isf(np.exp(-model.test(own)[0])) * left / inflation)
        if count < 1:
            beside = NullModel(table, np.vstack([given, columns[sure[is_other[sure]]]]))
            found |= {column: float(count)} if beside.test(own)[0] > -np.log(_ADDS_LEVEL) else {}
    return found
