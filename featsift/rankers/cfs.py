"""Correlation-based feature selection (Hall 2000)."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from pydantic import Field
from scipy.stats import entropy

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.rankers.bins import MOST_BINS, BinnedBlock, binned_block, target_codes
from featsift.rankers.blocks import feature_blocks, per_feature, row_shares
from featsift.rankers.linear import LinearTable, correlation, freedom_of
from featsift.rankers.protocol import Context, RankMethod, Scores, scores_from_order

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
                children.append(
                    _Subset(merits[feature], features, subset.redundancy + overlaps[feature], overlaps)
                )
        if children and children[0].merit > best.merit + LEAST_GAIN:
            best, failures = children[0], 0
        else:
            failures += 1
        queue = sorted(queue + children, key=lambda one: -one.merit)[:patience]
    return list(best.features), best_additions


def _symmetric_uncertainties(data: Dataset, n_bins: int, context: Context) -> tuple[np.ndarray, Associations]:
    encoding, shares = Encoding(data.X), row_shares(data)
    blocks = list(context.map(lambda part: binned_block(encoding, part, n_bins), feature_blocks(encoding)))

    def with_codes(other: np.ndarray) -> np.ndarray:
        other_shares = np.bincount(other, shares)
        other_entropy = entropy(other_shares, base=2)

        def measure(block: BinnedBlock) -> np.ndarray:
            information, own_entropy = block.information(other, shares, other_shares)
            return 2 * information / np.where(information > 0, own_entropy + other_entropy, 1)

        return per_feature(measure, blocks, context)

    def with_feature(feature: int) -> np.ndarray:
        block = next(block for block in blocks if feature in block.features)
        return with_codes(block.column(int(np.searchsorted(block.features, feature)), data.n_rows))

    return with_codes(target_codes(data, n_bins)), with_feature


class CFS(RankMethod):
    """Best-first search for features that go with the target but not with each other.

    Association is symmetric uncertainty on `n_bins` quantile bins for classes, and |r| for regression.
    The search ends after `patience` expansions without gain, or at `max_size` features.
    """

    uses_weights = True

    n_bins: int = Field(10, ge=2, le=MOST_BINS)
    patience: int = Field(5, ge=1)
    max_size: int = Field(200, ge=1)

    def score(self, data: Dataset, context: Context) -> Scores:
        if data.task == "classes":
            relevance, associations = _symmetric_uncertainties(data, self.n_bins, context)
        else:
            table = LinearTable(data, context)
            relevance = correlation(table.explained, table.freedom, freedom_of(table.target), data.n_rows)
            associations = table.correlations
        subset, additions = best_first(relevance, lru_cache(32)(associations), self.patience, self.max_size)
        return Scores(scores_from_order(subset, additions), np.isin(np.arange(data.n_features), subset))
