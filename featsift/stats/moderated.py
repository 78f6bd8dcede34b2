"""Moderated tests of each column by itself (Smyth, 2004): a column's variance borrows from all the others'."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special, stats

from featsift.stats.least_squares import NEGLIGIBLE, dots, orthonormal, without
from featsift.stats.noise import Whitening
from featsift.stats.score_tests import NullModel, StandardisedTable

_FEWEST_COLUMNS = 20  # fewer say too little about the spread of variances
_MOST_PRIOR_FREEDOM = 50.0
_SHORTEST_TAIL = -0.15  # the correction raises a ratio by a twentieth at most
_LEAST_SHARE = 0.1  # of the target's variation, for a comparison within or between groups to count


def variance_prior(variances: np.ndarray, freedom: float) -> tuple[float, float]:
    """The degrees of freedom and the scale of an inverse chi-squared prior, by the moments of the logarithms.

    Columns in different units spread so widely that it has under one, and then none is given.
    """
    logs = np.log(variances[(variances > 0) & np.isfinite(variances)])
    if len(logs) < _FEWEST_COLUMNS:
        return 0.0, 1.0
    excess = max(
        logs.var(ddof=1) - special.polygamma(1, freedom / 2), special.polygamma(1, _MOST_PRIOR_FREEDOM / 2)
    )
    half = optimize.brentq(lambda one: special.polygamma(1, one) - excess, 1e-4, _MOST_PRIOR_FREEDOM)
    offsets = [special.digamma(one) - np.log(one) for one in (half, freedom / 2)]
    return 2 * half * (2 * half >= 1), float(np.exp(logs.mean() + offsets[0] - offsets[1]))


def _unskewing(columns: np.ndarray, design: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Factors that make the `products` nearly normal, by Wilson and Hilferty's cube root.

    A few high values, as of counts, fall into a small class together more often than the t distribution says.
    """
    n_rows, spreads = columns.shape[1], np.sqrt(np.maximum(dots(columns, columns) / columns.shape[1], 1e-100))
    skews = np.outer(
        np.einsum("ij,ij,ij->i", columns, columns, columns) / n_rows / spreads**3, (design**3).sum(axis=1)
    )
    roots = np.cbrt(1 + np.maximum(skews * products / spreads[:, None] / 2, _SHORTEST_TAIL))
    return 3 / (1 + roots + roots**2)


def moderated_p_values(
    columns: np.ndarray, scales: np.ndarray, design: np.ndarray, freedom: int
) -> np.ndarray:
    """F tests of each column on the orthonormal `design`. `scales` restore the columns' squares to their units."""
    totals, freedom = dots(columns, columns), freedom - len(design)
    if freedom < 1 or not len(design):
        return np.ones(len(columns))
    products = columns @ design.T
    explained = np.square(products).sum(axis=1)
    left = np.maximum(totals - explained, 0) * (totals > NEGLIGIBLE)
    prior_freedom, prior = variance_prior(left * scales / freedom, freedom)
    # A column far noisier or quieter than the rest is of another kind, and keeps its own variance.
    higher = stats.f.sf(left * scales / freedom / prior, freedom, max(prior_freedom, 1e-9))
    borrowed = prior_freedom * (np.minimum(higher, 1 - higher) >= 1 / len(columns))
    variances = (left + borrowed * prior / np.maximum(scales, 1e-300)) / (freedom + borrowed)
    ratios = products / np.sqrt(np.maximum(variances, 1e-300))[:, None]
    ratios *= _unskewing(columns, design, products)
    p_values = stats.f.sf(np.square(ratios).mean(axis=1), len(design), freedom + borrowed)
    return np.where(totals > NEGLIGIBLE, p_values, 1.0)


def trend_p_values(table: StandardisedTable) -> np.ndarray:
    """Given the covariates. With groups: within them, as a paired test, and between them, joined by Fisher's rule."""
    if table.is_series:
        return np.exp(-NullModel(table).test(table.columns))
    residuals, scales = NullModel(table).residuals, table.variances / max(table.variances.max(), 1e-300)
    if table.blocks is None:
        return moderated_p_values(
            without(table.columns, table.basis), scales, residuals, table.n_rows - len(table.basis)
        )
    membership, sizes = table.membership, np.bincount(table.blocks)
    strata: list[tuple[Callable[[np.ndarray], np.ndarray], int]] = [
        (Whitening(np.ones(1), membership, 1.0), table.n_rows - len(sizes)),
        (lambda vectors: vectors @ membership / np.sqrt(sizes), len(sizes)),
    ]
    evidence = []
    for part, count in strata:
        basis = orthonormal(part(table.basis))
        if np.square(design := without(part(residuals), basis)).sum() >= _LEAST_SHARE * len(residuals):
            columns = without(part(table.columns), basis)
            p_values = moderated_p_values(columns, scales, orthonormal(design), count - len(basis))
            evidence.append(-np.log(np.maximum(p_values, 1e-300)))
    return special.gammaincc(len(evidence), sum(evidence)) if evidence else np.ones(len(scales))
