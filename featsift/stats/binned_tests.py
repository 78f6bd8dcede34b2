"""Tests of each column that assume no shape: by itself, and beside the columns that it may act together with."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special, stats

from featsift.cancelling import checkpoint
from featsift.data.design import by_mean_rank, standardised
from featsift.kernels.jit import kernel
from featsift.stats.noise import Whitening
from featsift.stats.pairs import BINS, GRIDS, interacting_pairs, interacting_triples
from featsift.stats.score_tests import NullModel, StandardisedTable

MOST_FOR_PAIRS, MOST_FOR_TRIPLES = 5000, 512
_ROWS_FOR_TRIPLES, _MOST_SETS, _MOST_DIRECTIONS = 4000, 200, 3

Map = Callable[[Callable[[Any], Any], Any], Iterable[Any]]


def ranked_bins(columns: np.ndarray) -> np.ndarray:
    """Each value's place among BINS equal shares of the rows, so that neighbouring bins can be merged."""
    places = (np.arange(2 * columns.shape[1]) + 1) * BINS // (2 * columns.shape[1] + 1)
    return by_mean_rank(columns, np.argsort(columns, axis=1), places.astype(np.float64)).astype(np.uint8)


@kernel
def cell_counts(codes: np.ndarray, keys: np.ndarray, n_keys: int) -> np.ndarray:
    """Shape (columns, keys, BINS)."""
    counts = np.zeros((len(codes), n_keys, BINS))
    for column in range(len(codes)):
        for row in range(len(keys)):
            counts[column, keys[row], codes[column, row]] += 1
    return counts


def stratified_p_values(codes: np.ndarray, levels: np.ndarray, strata: np.ndarray, side: int) -> np.ndarray:
    """Whether a column, in `side` bins, goes with the levels within the strata.

    Where cells are small, Pearson's statistic overstates a rare level's excess and G a shortfall, so the lesser counts.
    """
    checkpoint()
    n_levels, n_strata = int(levels.max()) + 1, int(strata.max()) + 1
    counts = cell_counts(codes, strata.astype(np.int64) * n_levels + levels, n_strata * n_levels)
    counts = counts.reshape(len(codes), n_strata, n_levels, side, -1).sum(axis=4)
    by_level, by_bin = counts.sum(axis=3, keepdims=True), counts.sum(axis=2, keepdims=True)
    expected = np.maximum(by_level * by_bin / np.maximum(by_bin.sum(axis=3, keepdims=True), 1), 1e-300)
    pearson = (np.square(counts - expected) / expected).sum(axis=(1, 2, 3))
    g = 2 * special.xlogy(counts, counts / expected).sum(axis=(1, 2, 3))
    filled = [np.maximum((one > 0).sum(axis=(2, 3)) - 1, 0) for one in (by_level, by_bin)]
    freedom = (filled[0] * filled[1]).sum(axis=1)
    return np.where(freedom > 0, stats.chi2.sf(np.minimum(pearson, g), np.maximum(freedom, 1)), 1.0)


def with_binned_covariates(table: StandardisedTable) -> StandardisedTable:
    """Otherwise what a line leaves of an included column's curve would be credited to those that echo it."""
    codes = [one for one in ranked_bins(table.covariates) if len(np.unique(one)) > 2]
    if not codes:
        return table
    steps = standardised(np.vstack([one == np.unique(one)[1:, None] for one in codes]))
    return replace(table, covariates=np.vstack([table.covariates, steps]))


def levels_of(table: StandardisedTable, rng: np.random.Generator) -> list[np.ndarray]:
    """The target as a few classes, in a few ways.

    With covariates, groups or weights, each is a coin that leans as a residual does, so it says nothing about those.
    """
    if not (len(table.covariates) or table.blocks is not None or table.is_weighted):
        return [table.data.target.levels()]
    residuals = NullModel(table).residuals[:_MOST_DIRECTIONS]
    if table.blocks is not None:
        residuals = Whitening(np.ones(1), table.membership, 1.0)(residuals)
    return [(rng.uniform(one.min(), one.max(), len(one)) < one).astype(np.int64) for one in residuals]


def shape_p_values(
    table: StandardisedTable, order: np.ndarray, rng: np.random.Generator, map: Map = map
) -> np.ndarray:
    """With Bonferroni's bound over all that was tried. `order` has the columns, the likeliest to matter first."""
    codes, ways = ranked_bins(table.columns), [one for one in levels_of(table, rng) if one.any()]
    width, least = len(codes), np.ones(len(codes))
    for levels in ways:
        for partners in _partners(codes, levels, order[:MOST_FOR_PAIRS], map):
            tried = 3 * len(ways) * len(GRIDS) * special.comb(max(width - 1, 1), len(partners))
            for side in GRIDS if len(partners) < 2 else GRIDS[-1:]:
                strata = side ** np.arange(len(partners)) @ (codes[list(partners)] // (BINS // side))
                least = np.minimum(least, tried * stratified_p_values(codes, levels, strata, side))
    return least


def _partners(codes: np.ndarray, levels: np.ndarray, among: np.ndarray, map: Map) -> set[tuple[int, ...]]:
    """None, and what is left of each pair or triple that the screens find when one column is taken from it."""
    found = interacting_pairs(codes[among], levels, map)
    if len(among) <= MOST_FOR_TRIPLES:
        rows = slice(None, None, -(-len(levels) // _ROWS_FOR_TRIPLES))
        found += interacting_triples(codes[among, rows], levels[rows]) if np.ptp(levels[rows]) else []
    sets = [sorted(among[places].tolist()) for _, places in sorted(found, reverse=True)[:_MOST_SETS]]
    return {(), *((*one[:place], *one[place + 1 :]) for one in sets for place in range(len(one)))}
