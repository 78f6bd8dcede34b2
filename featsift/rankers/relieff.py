"""ReliefF (Kononenko 1994) and, for regression, RReliefF (Robnik-Šikonja and Kononenko 1997)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import Field
from scipy.special import chdtrc

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.sampling import even_sample, restoring_factors
from featsift.rankers.blocks import cut
from featsift.rankers.linear import DenseBlock, freedom_of, target_variable
from featsift.rankers.protocol import MOST_CLASSES, Context, RankMethod, Scores
from featsift.rankers.relief_table import ReliefTable, find_nearest

ROWS_A_TASK = 256
PAIRS_A_TASK = 4096
INDICATOR_LEVEL = 0.01


def _nearest(distances: np.ndarray, labels: np.ndarray, count: int, context: Context) -> np.ndarray:
    """Shape (rows, classes, count); -1 where a class has too few rows."""
    sizes = np.bincount(labels)
    nearest = np.full((len(labels), len(sizes), min(count, sizes.max())), -1, dtype=np.int32)

    def fill(start: int) -> None:
        find_nearest(distances, start, labels, nearest[start : start + ROWS_A_TASK])

    list(context.map(fill, range(0, len(labels), ROWS_A_TASK)))
    return nearest


def _class_contrast(
    labels: np.ndarray, shares: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Hits count against a feature; misses count for it, by their class's share of the other classes."""
    priors = np.bincount(labels, shares)
    own, other = labels[first], labels[second]
    return np.where(own == other, -1.0, priors[other] / (1 - priors[own]))


def _target_contrast(y: np.ndarray, weights: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """P(feature differs | target differs) - P(feature differs | target agrees), as a factor for each pair."""
    y = y.astype(np.float64)
    apart = abs(y[first] - y[second]) / (np.ptp(y) or 1.0)
    mean = (weights * apart).sum()
    return apart / (mean or 1.0) - (1 - apart) / ((1 - mean) or 1.0)


def _telling_indicators(data: Dataset, encoding: Encoding) -> Iterator[tuple[int, np.ndarray]]:
    """The missing indicators that go with the target. The others would only add noise to the scores."""
    features, shares = np.flatnonzero(encoding.cleaning.indicated), data.row_shares
    target = target_variable(data, shares)
    for part in cut(features, data.n_rows):
        missing = np.isnan(encoding.values(part))
        statistics = data.n_rows * DenseBlock(part, missing.astype(np.float64), shares).explained(target)
        telling = chdtrc(freedom_of(target), statistics) < INDICATOR_LEVEL / len(features)
        yield from zip(part[telling], missing[telling], strict=True)


class ReliefF(RankMethod):
    """How much more a feature differs between close rows of unlike target than of like target.

    Each row is compared with its `n_neighbors` nearest of every class, by Manhattan distance over features
    scaled to their range. A taller table is sampled down to `max_rows`, which bounds time and memory.
    """

    most_classes = MOST_CLASSES

    n_neighbors: int = Field(10, ge=1)
    max_rows: int = Field(5000, ge=MOST_CLASSES, le=20_000)

    def score(self, data: Dataset, context: Context) -> Scores:
        if data.n_rows > self.max_rows:
            rows = np.sort(even_sample(data, self.max_rows, context.seed))
            weights = data.weights_or_ones[rows] * restoring_factors(data.strata, rows)
            data = replace(data.rows(rows), weights=weights)
        labels, shares = data.strata, data.row_shares
        encoding = data.encoding()
        table = ReliefTable(encoding, context)
        nearest = _nearest(table.distances(), labels, self.n_neighbors, context)
        found = nearest >= 0
        first, second = np.nonzero(found)[0].copy(), nearest[found]
        weights = shares[first] / found.sum(axis=2)[first, labels[second]]
        if data.task == "classes":
            weights *= _class_contrast(labels, shares, first, second)
        else:
            weights *= _target_contrast(data.y, weights, first, second)
        spans = [slice(start, start + PAIRS_A_TASK) for start in range(0, len(first), PAIRS_A_TASK)]
        sums = context.map(lambda span: table.differences(first[span], second[span], weights[span]), spans)
        scores = sum(sums, np.zeros(data.n_features))
        for feature, missing in _telling_indicators(data, encoding):
            scores[feature] = max(scores[feature], weights @ (missing[first] != missing[second]))
        return Scores(scores)
