"""Correlation-based feature selection (Hall 2000)."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from pydantic import Field
from scipy.stats import entropy

from featsift.data.bins import MOST_BINS, BinnedBlock, binned_block, mdl_block
from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.rankers.blocks import feature_blocks, per_feature
from featsift.rankers.linear import LinearTable, correlation, freedom_of
from featsift.rankers.protocol import Context, RankMethod, Scores, scores_from_order
from featsift.rankers.univariate import mutual_information

LEAST_GAIN = 1e-6  # above the rounding of float32 correlations, so that a duplicate gains nothing

Associations = Callable[[int], np.ndarray]  # of every feature with the given one


def merit(size: int, relevance: np.ndarray, redundancy: np.ndarray) -> np.ndarray:
    """From the sums of the associations with the target, and over the subset's unordered pairs."""
    return relevance / np.sqrt(size + 2 * redundancy)


class _Subset(NamedTuple):
    merit: float
    features: tuple[int, ...]
    redundancy: float
    overlaps: np.ndarray  # each feature's summed association with all of `features` but the last


def best_first(
    relevance: np.ndarray, associations: Associations, patience: int, max_size: int
) -> tuple[list[int], np.ndarray]:
    """The best subset in order of entry, and the merit that it would have with each other feature."""
    best = _Subset(0.0, (), 0.0, np.zeros(len(relevance)))
    best_additions = relevance
    queue, seen, failures = [best], set(), 0
    while queue and failures < patience:
        subset = queue.pop(0)
        members = list(subset.features)
        overlaps = subset.overlaps + associations(members[-1]) if members else subset.overlaps
        merits = merit(len(members) + 1, relevance[members].sum() + relevance, subset.redundancy + overlaps)
        merits[members] = merits[relevance == 0] = 0.0
        if subset is best:
            best_additions = merits
        children: list[_Subset] = []
        for feature in map(int, np.argsort(-merits, kind="stable")):
            if len(children) == patience or len(members) == max_size or merits[feature] == 0:
                break
            features = (*members, feature)
            if (key := tuple(sorted(features))) not in seen:
                seen.add(key)
                redundancy = subset.redundancy + overlaps[feature]
                children.append(_Subset(merits[feature], features, redundancy, overlaps))
        if children and children[0].merit > best.merit + LEAST_GAIN:
            best, failures = children[0], 0
        else:
            failures += 1
        queue = sorted(queue + children, key=lambda one: -one.merit)[:patience]
    return list(best.features), best_additions


def _binned(data: Dataset, n_bins: int | None, context: Context) -> tuple[list[BinnedBlock], np.ndarray]:
    """The table in bins, and how near each feature came to being cut."""
    encoding, savings = Encoding(data.X), np.zeros(data.n_features)
    if n_bins:
        blocks = context.map(lambda part: binned_block(encoding, part, n_bins), feature_blocks(encoding))
        return list(blocks), savings
    labels, weights = data.strata, data.row_shares * data.n_rows

    def cut(features: np.ndarray) -> BinnedBlock:
        block, savings[features] = mdl_block(encoding, features, labels, weights)
        return block

    return list(context.map(cut, feature_blocks(encoding, extra_cells=labels.max() + 1))), savings


def _symmetric_uncertainties(
    data: Dataset, blocks: list[BinnedBlock], context: Context
) -> tuple[np.ndarray, Associations]:
    shares = data.row_shares

    def with_codes(other: np.ndarray) -> np.ndarray:
        other_shares = np.bincount(other, shares)
        other_entropy = entropy(other_shares, base=2)

        def measure(block: BinnedBlock) -> np.ndarray:
            shared, own_entropy = mutual_information(block, other, shares, other_shares)
            return 2 * shared / np.where(shared > 0, own_entropy + other_entropy, 1)

        return per_feature(measure, blocks, context)

    def with_feature(feature: int) -> np.ndarray:
        block = next(block for block in blocks if feature in block.features)
        return with_codes(block.column(int(np.searchsorted(block.features, feature)), data.n_rows))

    return with_codes(data.strata), with_feature


class CFS(RankMethod):
    """Best-first search for features that go with the target but not with each other.

    For classes, association is symmetric uncertainty on columns cut by Fayyad and Irani's MDL rule, or into
    `n_bins` quantile bins if that is given. For regression it is |r|. The search ends after `patience`
    expansions without gain, or at `max_size` features. If no column is worth a cut, the nearest is kept.

    Unlike Hall's, the search holds only its `patience` best open subsets, and has no final pass for locally
    predictive features.
    """

    n_bins: int | None = Field(None, ge=2, le=MOST_BINS)
    patience: int = Field(5, ge=1)
    max_size: int = Field(200, ge=1)

    def score(self, data: Dataset, context: Context) -> Scores:
        savings = np.zeros(data.n_features)
        if data.task == "classes":
            blocks, savings = _binned(data, self.n_bins, context)
            relevance, associations = _symmetric_uncertainties(data, blocks, context)
        else:
            table = LinearTable(data, context)
            relevance = correlation(table.explained, table.freedom, freedom_of(table.target), data.n_rows)
            associations = table.correlations
        subset, additions = best_first(relevance, lru_cache(32)(associations), self.patience, self.max_size)
        order = np.lexsort((-savings.astype(np.float32), -additions))
        subset = subset or [int(order[0])]
        values = scores_from_order(subset, -np.argsort(order))
        return Scores(values, np.isin(np.arange(data.n_features), subset), is_order=True)
