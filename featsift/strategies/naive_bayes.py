"""Naive Bayes on binned columns, and a compiled pass that adds or drops them."""

import numpy as np
from scipy.special import gammaln

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.sampling import codes_of
from featsift.kernels.jit import kernel
from featsift.rankers.mdl import dense_mdl_bins

# Each further class raises the price of a cut.
TARGET_BINS = 3
BLOCK_CELLS = 2_000_000


def quantile_bins(values: np.ndarray, count: int) -> np.ndarray:
    """Bin numbers for (features, rows). Missing values have their own bin, as has a value that fills one."""
    missing = np.isnan(values)
    last = np.maximum(values.shape[1] - missing.sum(axis=1, keepdims=True) - 1, 0)
    edges = np.take_along_axis(np.sort(values, axis=1), last * np.arange(1, count) // count, axis=1)
    repeated = edges[:, :-1] == edges[:, 1:]
    edges[:, :-1][repeated] = np.nextafter(edges[:, :-1][repeated], -np.inf)
    bins = np.zeros(values.shape, dtype=np.uint8)
    for edge in edges.T:
        bins += values > edge[:, None]
    bins[missing] = count
    return bins


class BinnedTable:
    """Counts of supervised bins against classes. A regression target is cut into quantiles first."""

    def __init__(self, data: Dataset) -> None:
        self._encoding = Encoding(data.X)
        target = data.y
        if data.task == "regression":
            target = quantile_bins(target[None, :].astype(np.float64), TARGET_BINS)[0]
        self.labels = codes_of(target)
        self.weights = data.weights_or_ones / data.weights_or_ones.mean()
        self.class_totals = np.bincount(self.labels, self.weights)
        self.log_prior = np.log(np.maximum(self.class_totals / data.n_rows, np.finfo(float).tiny))

    def information(self, features: np.ndarray) -> np.ndarray:
        """Each feature's mutual information with the target, in nats.

        A feature with one bin has none, and gets a negative number instead: the nearer to a cut, the higher.
        """
        parts = []
        for block in self._blocks(features):
            bins, savings = self._bins(block)
            shares = self._counts(bins) / len(self.labels)
            expected = shares.sum(axis=2, keepdims=True) * shares.sum(axis=1, keepdims=True)
            ratios = np.divide(shares, expected, out=np.ones_like(shares), where=shares > 0)
            nearness = np.clip(savings, -len(self.labels), 0)
            parts.append(np.where(bins.any(axis=1), (shares * np.log(ratios)).sum(axis=(1, 2)), nearness))
        return np.concatenate(parts)

    def model(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(bins, offsets, logs): ln P(row's bin of feature j | c) is logs[offsets[j] + bins[j, row], c]."""
        bins = np.concatenate([self._bins(block)[0] for block in self._blocks(features)])
        tables = []
        for feature in range(len(features)):
            counts = self._counts(bins[feature : feature + 1])[0]
            tables.append(np.log((counts + 1) / (self.class_totals + counts.any(axis=1).sum())))
        return bins, np.cumsum([0, *map(len, tables)]), np.concatenate(tables)

    def _blocks(self, features: np.ndarray) -> list[np.ndarray]:
        step = max(1, BLOCK_CELLS // len(self.labels))
        return np.split(features, np.arange(step, len(features), step))

    def _bins(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Shape (features, rows), and the nats that each feature's bins, or its best cut, would save."""
        values, levels = self._encoding.values(features), self._encoding.categorical[features]
        cut, savings = dense_mdl_bins(values, self.labels, self.weights)
        bins = cut.astype(np.uint16)
        bins[levels] = np.minimum(np.nan_to_num(values[levels] + 1), np.iinfo(np.uint16).max)
        # Levels and missing values get bins without a cut, so those bins have yet to earn their place.
        without = self._code_length(np.zeros_like(bins[0]))
        for place in np.flatnonzero(levels | (np.isnan(values).any(axis=1) & (savings <= 0))):
            saving = without - self._code_length(bins[place])
            savings[place] = saving if bins[place].min() < bins[place].max() else -np.inf
        bins[savings <= 0] = 0
        return bins, savings

    def _code_length(self, bins: np.ndarray) -> float:
        """The nats that send the classes, given one feature's bins: each bin's counts, and then their order."""
        counts = self._counts(bins[None])[0]
        totals, n_classes = counts.sum(axis=1), counts.shape[1]
        lengths = gammaln(totals + n_classes) - gammaln(n_classes) - gammaln(counts + 1).sum(axis=1)
        return lengths.sum() + np.log(2) * np.count_nonzero(totals)

    def _counts(self, bins: np.ndarray) -> np.ndarray:
        """Shape (features, bins, classes)."""
        counts = np.zeros((len(bins), int(bins.max()) + 1, len(self.class_totals)))
        _count(bins, self.labels, self.weights, counts)
        return counts


@kernel
def _count(bins: np.ndarray, labels: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    for feature in range(len(bins)):
        for row in range(len(labels)):
            counts[feature, bins[feature, row], labels[row]] += weights[row]


@kernel
def shift(joint: np.ndarray, bins: np.ndarray, logs: np.ndarray, sign: float) -> None:
    """Add one feature's evidence to each row's log joint probabilities, or take it out."""
    for row in range(joint.shape[0]):
        for label in range(joint.shape[1]):
            joint[row, label] += sign * logs[bins[row], label]


@kernel
def log_loss(joint: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """-sum of weight * ln P(label | row)."""
    loss = 0.0
    for row in range(joint.shape[0]):
        top = joint[row, 0]
        for label in range(1, joint.shape[1]):
            top = max(top, joint[row, label])
        total = 0.0
        for label in range(joint.shape[1]):
            total += np.exp(joint[row, label] - top)
        loss += weights[row] * (np.log(total) + top - joint[row, labels[row]])
    return loss


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(source.shape[0]):
        for label in range(source.shape[1]):
            target[row, label] = source[row, label]


@kernel
def sweep(
    model: tuple[np.ndarray, np.ndarray, np.ndarray],
    unit_starts: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    size_costs: np.ndarray,
    joint: np.ndarray,
    inside: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Flip each unit of `order`, keeping the flips that lower the cost. Returns the cost of each trial.

    `inside` and `joint` describe the current subset, and are updated.
    """
    bins, offsets, logs = model
    size = np.count_nonzero(inside)
    cost = size_costs[size] + log_loss(joint, labels, weights)
    trial = np.empty_like(joint)
    costs = np.empty(len(order))
    for place, unit in enumerate(order):
        change = -1 if inside[unit] else 1
        _copy(joint, trial)
        for feature in range(unit_starts[unit], unit_starts[unit + 1]):
            shift(trial, bins[feature], logs[offsets[feature] :], float(change))
        costs[place] = size_costs[size + change] + log_loss(trial, labels, weights)
        if costs[place] < cost - 1e-9:
            cost, size, inside[unit] = costs[place], size + change, change > 0
            _copy(trial, joint)
    return costs
