"""Columns cut into bins, one byte a stored value: at quantiles, by level, or by the classes.

The last kind cuts a column only where that shortens the description of the classes (the MDL rule of Fayyad and
Irani 1993).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.sampling import codes_of
from featsift.kernels.jit import kernel

MOST_BINS = 255  # one more is for missing values
MOST_CUTS = MOST_BINS - 1
_ROUNDING = 1e-9


@kernel
def _bin_edges(ordered: np.ndarray, n_zeros: int, n_bins: int, edges: np.ndarray) -> int:
    """Write the lowest value of each bin but the first, and return their number.

    `ordered` is sorted, NaN last, and leaves out `n_zeros` zeros. Equal values go to the quantile of their
    middle rank, so that a rare value is not lost beside a common one. Few values get a bin each.
    """
    values = np.empty(len(ordered) + 1)
    ends = np.zeros(len(ordered) + 2, dtype=np.int64)  # ends[v + 1] rows are at most values[v]
    distinct = i = 0
    while n_zeros > 0 or (i < len(ordered) and ordered[i] == ordered[i]):
        if n_zeros > 0 and not (i < len(ordered) and ordered[i] < 0):
            value, count, n_zeros = 0.0, n_zeros, 0
        else:
            value, count, i = ordered[i], 1, i + 1
        if distinct == 0 or value != values[distinct - 1]:
            values[distinct] = value
            distinct += 1
            ends[distinct] = ends[distinct - 1]
        ends[distinct] += count
    n_edges = last = 0
    for v in range(distinct):
        quantile = v if distinct <= n_bins else (ends[v] + ends[v + 1]) * n_bins // (2 * ends[distinct])
        if v > 0 and quantile > last:
            edges[n_edges] = values[v]
            n_edges += 1
        last = quantile
    return n_edges


@kernel
def _bin_columns(
    values: np.ndarray, ordered: np.ndarray, starts: np.ndarray, n_rows: int, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """The bin of each stored value (`n_bins` if missing), and the bin of each column's unstored zeros."""
    codes = np.empty(len(values), dtype=np.uint8)
    zero_codes = np.zeros(len(starts) - 1, dtype=np.uint8)
    edges = np.empty(n_bins)
    for j in range(len(zero_codes)):
        start, end = starts[j], starts[j + 1]
        n_edges = _bin_edges(ordered[start:end], n_rows - (end - start), n_bins, edges)
        for edge in range(n_edges):
            zero_codes[j] += edges[edge] <= 0
        for i in range(start, end):
            code = 0
            for edge in range(n_edges):
                code += edges[edge] <= values[i]
            codes[i] = code if values[i] == values[i] else n_bins
    return codes, zero_codes


class BinnedBlock(NamedTuple):
    """Column `j` is `codes[starts[j]:starts[j + 1]]`, at `rows` if sparse and at every row otherwise."""

    features: np.ndarray
    codes: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    zero_codes: np.ndarray  # the bin of each column's unstored zeros
    n_codes: int

    @classmethod
    def dense(cls, features: np.ndarray, codes: np.ndarray) -> Self:
        starts, no_rows = np.arange(len(codes) + 1) * codes.shape[1], np.empty(0, dtype=np.int32)
        return cls(
            features, codes.ravel(), starts, no_rows, np.zeros(len(codes), np.uint8), int(codes.max()) + 1
        )

    def column(self, place: int, n_rows: int) -> np.ndarray:
        stored = slice(self.starts[place], self.starts[place + 1])
        column = np.full(n_rows, self.zero_codes[place], dtype=np.intp)
        rows = self.rows[stored] if len(self.rows) else slice(stored.stop - stored.start)
        column[rows] = self.codes[stored]
        return column


def quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Bins for (columns, rows) that hold about equally many rows. Missing values are in bin `n_bins`."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    codes, _ = _bin_columns(values.ravel(), np.sort(values).ravel(), starts, values.shape[1], n_bins)
    return codes.reshape(values.shape)


def dense_bins(encoding: Encoding, features: np.ndarray, n_bins: int) -> np.ndarray:
    """Shape (features, rows). Numbers go in `quantile_bins`, and a category's levels commonest first.

    Levels past the first 255 share the last bin. A missing level counts as one more.
    """
    values, categorical = encoding.values(features), encoding.categorical[features]
    codes = np.empty(values.shape, np.uint8) if categorical.all() else quantile_bins(values, n_bins)
    for place in np.flatnonzero(categorical):
        levels = codes_of(values[place])
        ranks = np.argsort(np.argsort(-np.bincount(levels), kind="stable"))
        codes[place] = np.minimum(ranks, MOST_BINS)[levels]
    return codes


def binned_block(encoding: Encoding, features: np.ndarray, n_bins: int) -> BinnedBlock:
    """`dense_bins`, but sparse stays sparse."""
    if not sparse.issparse(encoding.X):
        return BinnedBlock.dense(features, dense_bins(encoding, features, n_bins))
    X = encoding.X[:, features]
    values, starts = X.data.astype(np.float64), X.indptr.astype(np.int64)
    ordered = values[np.lexsort((values, np.repeat(features, np.diff(starts))))]
    codes, zero_codes = _bin_columns(values, ordered, starts, X.shape[0], n_bins)
    return BinnedBlock(features, codes, starts, X.indices.astype(np.int32), zero_codes, n_bins + 1)


def mdl_block(
    encoding: Encoding, features: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[BinnedBlock, np.ndarray]:
    """Numbers cut by the classes, and the nats that each one's first cut would save. A category stays whole."""
    if encoding.categorical[features[0]]:
        return binned_block(encoding, features, MOST_BINS), np.array([-np.inf])
    if not sparse.issparse(encoding.X):
        codes, savings = dense_mdl_bins(encoding.values(features), labels, weights)
        return BinnedBlock.dense(features, codes), savings
    # A column's unstored zeros take part as one entry for each class that has any.
    X, totals, count = encoding.X[:, features], np.bincount(labels, weights), len(features)
    owners = np.repeat(np.arange(count), np.diff(X.indptr))
    stored = np.bincount(owners * len(totals) + labels[X.indices], weights[X.indices], count * len(totals))
    unstored = totals - stored.reshape(count, -1)
    zero_owners, zero_labels = np.nonzero(unstored > 1e-9 * totals)
    owners = np.append(owners, zero_owners)
    values = np.append(X.data.astype(np.float64), np.zeros(len(zero_owners)))
    labels = np.append(labels[X.indices], zero_labels)
    weights = np.append(weights[X.indices], unstored[zero_owners, zero_labels])
    starts = np.append(0, np.cumsum(np.bincount(owners, minlength=count)))
    codes, savings = _mdl_bins(values, labels, weights, starts, np.lexsort((values, owners)))
    zero_codes = np.zeros(count, dtype=np.uint8)
    zero_codes[zero_owners] = codes[X.nnz :]
    starts, rows = X.indptr.astype(np.int64), X.indices.astype(np.int32)
    return BinnedBlock(features, codes[: X.nnz], starts, rows, zero_codes, int(codes.max()) + 1), savings


def target_codes(data: Dataset, n_bins: int) -> np.ndarray:
    """The number of each row's class, or of the quantile bin of its target."""
    if data.task == "classes":
        return data.strata
    return quantile_bins(np.array([data.y], dtype=np.float64), n_bins)[0].astype(np.int64)


def target_tertiles(data: Dataset) -> np.ndarray:
    """Like `target_codes` with three bins, but cut at order statistics. A value that is both cuts is a bin."""
    if data.task == "classes":
        return data.strata
    low, high = np.sort(data.y)[(data.n_rows - 1) * np.array([1, 2]) // 3]
    return codes_of((data.y >= low if low == high else data.y > low) * 1 + (data.y > high))


@kernel
def _x_log_x(count: float) -> float:
    return count * np.log(count) if count > _ROUNDING else 0.0


@kernel
def _summary(counts: np.ndarray) -> tuple[float, float, int]:
    """The total of the classes' counts, their entropy in nats, and how many are present."""
    total, terms, present = 0.0, 0.0, 0
    for count in counts:
        total += count
        terms += _x_log_x(count)
        present += count > _ROUNDING
    return total, (_x_log_x(total) - terms) / total, present


@kernel
def _best_cut(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[int, float]:
    """Where the cut of least entropy falls in sorted entries, and the nats that it saves less its cost."""
    left, right = np.zeros(n_classes), np.zeros(n_classes)
    for i in range(len(values)):
        right[labels[i]] += weights[i]
    total, entropy, present = _summary(right)
    # `terms` is how much the sum of count * ln(count), over both sides' classes, has grown.
    best, least, below, terms = 0, np.inf, 0.0, 0.0
    held = np.empty(n_classes)
    for label in range(n_classes):
        held[label] = _x_log_x(right[label])
    for i in range(len(values) - 1):
        label = labels[i]
        left[label] += weights[i]
        below += weights[i]
        now = _x_log_x(left[label]) + _x_log_x(right[label] - left[label])
        terms += now - held[label]
        held[label] = now
        if values[i] < values[i + 1]:
            length = _x_log_x(below) + _x_log_x(total - below) - terms
            if length < least - _ROUNDING:
                best, least = i + 1, length
    if best == 0 or present < 2:
        return 0, -np.inf
    left = np.zeros(n_classes)
    for i in range(best):
        left[labels[i]] += weights[i]
        right[labels[i]] -= weights[i]
    n_left, left_entropy, left_present = _summary(left)
    n_right, right_entropy, right_present = _summary(right)
    cost = np.log(max(total - 1, 1.0)) + present * np.log(3.0) + np.log1p(-2 * 3.0**-present)
    cost -= present * entropy - left_present * left_entropy - right_present * right_entropy
    return best, total * entropy - n_left * left_entropy - n_right * right_entropy - cost


@kernel
def _cut_columns(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, starts: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The bin of each entry (`MOST_CUTS + 1` if missing), and what each column's first cut would save.

    Column `j` is the entries from `starts[j]` to `starts[j + 1]`, sorted by value with NaN last.
    """
    codes, savings = np.zeros(len(values), dtype=np.uint8), np.empty(len(starts) - 1)
    ends = np.empty(MOST_CUTS + 1, dtype=np.int64)  # of the intervals that are still to be tried, a stack
    for j in range(len(savings)):
        start, end = starts[j], starts[j + 1]
        while end > start and np.isnan(values[end - 1]):
            end -= 1
            codes[end] = MOST_CUTS + 1
        ends[0], waiting, done = end, 1, 0
        while waiting:
            end = ends[waiting - 1]
            cut, saving = _best_cut(values[start:end], labels[start:end], weights[start:end], n_classes)
            if waiting + done == 1:
                savings[j] = saving
            if saving > 0 and waiting + done <= MOST_CUTS:
                ends[waiting] = start + cut
                waiting += 1
            else:
                for i in range(start, end):
                    codes[i] = done
                start, waiting, done = end, waiting - 1, done + 1
    return codes, savings


def _mdl_bins(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, starts: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`_cut_columns` for entries that `order` sorts. Missing values take the bin after the last in use."""
    ordered, savings = _cut_columns(values[order], labels[order], weights[order], starts, labels.max() + 1)
    missing = ordered > MOST_CUTS
    ordered[missing] = ordered[~missing].max(initial=0) + 1
    codes = np.empty_like(ordered)
    codes[order] = ordered
    return codes, savings


def dense_mdl_bins(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Supervised bins for (features, rows), and each feature's saving in nats. `weights` have a mean of 1."""
    count, n_rows = values.shape
    starts = np.arange(count + 1) * n_rows
    order = (np.argsort(values, axis=1) + starts[:-1, None]).ravel()
    codes, savings = _mdl_bins(values.ravel(), np.tile(labels, count), np.tile(weights, count), starts, order)
    return codes.reshape(values.shape), savings
