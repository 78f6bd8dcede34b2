"""Selective naive Bayes with compression-based averaging (Boullé 2007), on supervised bins."""

from math import ceil, log2

import numpy as np
from pydantic import Field
from scipy.special import gammaln

from featsift.data.bins import dense_mdl_bins, target_tertiles
from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.matrix import column_chunks
from featsift.errors import InputError
from featsift.kernels.jit import kernel
from featsift.kernels.vectors import copy_into
from featsift.strategies.protocol import Call, Compute, Problem, Search, Strategy, Verdict
from featsift.strategies.space import SearchSpace

_KEY = "selective-naive-bayes 2"  # as journals have it, with the revision


class SelectiveNaiveBayes(Strategy):
    """Rank features by how much they take part in good naive Bayes models; the model chooses how many.

    Numbers are cut by Fayyad and Irani's MDL rule, not by Boullé's MODL, and a category's levels are not
    grouped: all are kept if they shorten the description of the classes, and otherwise none.

    Parameters
    ----------
    starts : int, optional
        Searches from the empty subset. The default is log2(rows x features), rounded up.
    rounds : int, default 5
        The most forward and backward passes of each.
    candidates : int, default 1000
        On a wider table, only this many take part: those most informative alone.
    """

    starts: int | None = Field(None, ge=1)
    rounds: int = Field(5, ge=1)
    candidates: int = Field(1000, ge=1)

    tasks = ("classes", "regression")
    revision = 2

    def check(self, problem: Problem, data: Dataset) -> None:
        if data.y.ndim > 1:
            raise InputError("selective-naive-bayes takes one target. Use 'forward-least-squares'.")

    def search(self, problem: Problem) -> Search:
        (information,) = yield Compute([Call(f"{_KEY}.unit_information", unit_information, {})])
        alone = np.argsort(-information, kind="stable")
        units = np.sort(alone[: self.candidates])
        starts = self.starts or ceil(log2(problem.n_rows * problem.space.n_units))
        settings = {"units": units.tolist(), "starts": starts, "rounds": self.rounds, "seed": problem.seed}
        weights = np.zeros(problem.space.n_units)
        (weights[units],) = yield Compute([Call(f"{_KEY}.unit_weights", unit_weights, settings)])
        yield Verdict(lambda: alone[np.argsort(-weights[alone], kind="stable")])


def unit_information(data: Dataset, space: SearchSpace) -> np.ndarray:
    return np.maximum.reduceat(BinCounts(data).information(space.units.items), space.units.starts[:-1])


def unit_weights(
    data: Dataset, space: SearchSpace, units: list[int], starts: int, rounds: int, seed: int
) -> np.ndarray:
    """For each of `units`, its share of the compression achieved by all the subsets that were tried."""
    table, rng = BinCounts(data), np.random.default_rng(seed)
    candidates = space.units.take(np.array(units))
    model = bins, offsets, logs = table.model(np.append(candidates.items, space.forced.items))
    sizes, d = np.arange(len(units) + 1), space.n_units
    size_costs = np.log(d + 1) + gammaln(d + sizes) - gammaln(sizes + 1) - gammaln(d)
    forced_only = np.tile(table.log_prior, (data.n_rows, 1))
    for feature in range(len(candidates.items), len(bins)):
        shift(forced_only, bins[feature], logs[offsets[feature] :], 1.0)
    empty_cost = size_costs[0] + log_loss(forced_only, table.labels, table.weights)
    average = CompressionAverage(len(units), empty_cost)
    fixed = model, candidates.starts, table.labels, table.weights, size_costs
    for _ in range(starts):
        joint, inside = forced_only.copy(), np.zeros(len(units), dtype=bool)
        for _ in range(rounds):
            changed = False
            for removes in (False, True):
                before, order = inside.copy(), rng.permutation(np.flatnonzero(inside == removes))
                costs = sweep(*fixed, joint, inside, order)
                average.add_pass(before, inside, order, costs)
                changed |= bool((before != inside).any())
            if not changed:
                break
    return average.weights()


class CompressionAverage:
    """Each distinct subset votes for its units with max(0, 1 - its cost / the empty subset's cost)."""

    def __init__(self, n_units: int, empty_cost: float) -> None:
        self._empty_cost = empty_cost
        self._keys = np.random.default_rng(0).integers(2**63, size=n_units)
        self._seen: set[int] = set()
        self._votes = np.zeros(n_units)
        self._total = 0.0

    def add_pass(self, before: np.ndarray, after: np.ndarray, order: np.ndarray, costs: np.ndarray) -> None:
        """Trial i is `before` with the flips kept up to then, and with `order[i]` flipped."""
        keys = self._keys[order]
        kept = keys * (before != after)[order]
        earlier = np.bitwise_xor.reduce(self._keys[before]) ^ np.bitwise_xor.accumulate(kept) ^ kept
        hashes = (earlier ^ keys).tolist()
        is_new = np.array([one not in self._seen for one in hashes], dtype=bool)
        self._seen.update(hashes)
        votes = is_new * np.maximum(0, 1 - costs / self._empty_cost)
        total, running = votes.sum(), np.cumsum(votes)
        gained = total * before
        was, now = before[order], after[order]
        gained[order] = (running - votes) * was + votes * ~was + (total - running) * now
        self._votes += gained
        self._total += total

    def weights(self) -> np.ndarray:
        return self._votes / (self._total or 1.0)


class BinCounts:
    """Counts of supervised bins against classes.

    A regression target is cut into three classes only, since each further class raises the price of a cut.
    """

    def __init__(self, data: Dataset) -> None:
        self._encoding, self.labels = Encoding(data.X), target_tertiles(data)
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
        return [features[chunk] for chunk in column_chunks(2 * len(self.labels), len(features))]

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
        copy_into(trial.reshape(-1), joint.reshape(-1))
        for feature in range(unit_starts[unit], unit_starts[unit + 1]):
            shift(trial, bins[feature], logs[offsets[feature] :], float(change))
        costs[place] = size_costs[size + change] + log_loss(trial, labels, weights)
        if costs[place] < cost - 1e-9:
            cost, size, inside[unit] = costs[place], size + change, change > 0
            copy_into(joint.reshape(-1), trial.reshape(-1))
    return costs
