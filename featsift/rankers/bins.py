"""Features cut into a few bins, one byte a stored value, and the information that they share."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.sampling import codes_of
from featsift.kernels.jit import kernel
from featsift.rankers.mdl import dense_mdl_bins, mdl_bins

MOST_BINS = 255  # one more is for missing values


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


@kernel
def _mutual_information(
    codes: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    zero_codes: np.ndarray,
    n_codes: int,
    other: np.ndarray,
    shares: np.ndarray,
    other_shares: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's information about `other`, and its own entropy, in bits."""
    information, entropy = np.zeros(len(zero_codes)), np.zeros(len(zero_codes))
    joint = np.zeros((n_codes, len(other_shares)))
    for j in range(len(zero_codes)):
        start, zero = starts[j], zero_codes[j]
        for i in range(start, starts[j + 1]):
            row = rows[i] if len(rows) else i - start
            joint[codes[i], other[row]] += shares[row]
        if starts[j + 1] - start < len(other):
            for level in range(len(other_shares)):
                unstored = other_shares[level]
                for code in range(n_codes):
                    unstored -= joint[code, level]
                joint[zero, level] += max(unstored, 0.0)
        for code in range(n_codes):
            total = 0.0
            for level in range(len(other_shares)):
                total += joint[code, level]
            if total > 0:
                entropy[j] -= total * np.log2(total)
            for level in range(len(other_shares)):
                cell, joint[code, level] = joint[code, level], 0.0
                if cell > 0:
                    information[j] += cell * np.log2(cell / (total * other_shares[level]))
    return information, entropy


@dataclass(frozen=True)
class BinnedBlock:
    """Column `j` is `codes[starts[j]:starts[j + 1]]`, at `rows` if sparse and at every row otherwise."""

    features: np.ndarray
    codes: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    zero_codes: np.ndarray
    n_codes: int

    def column(self, place: int, n_rows: int) -> np.ndarray:
        stored = slice(self.starts[place], self.starts[place + 1])
        column = np.full(n_rows, self.zero_codes[place], dtype=np.intp)
        rows = self.rows[stored] if len(self.rows) else slice(stored.stop - stored.start)
        column[rows] = self.codes[stored]
        return column

    def information(
        self, other: np.ndarray, shares: np.ndarray, other_shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        information, entropy = _mutual_information(
            self.codes, self.starts, self.rows, self.zero_codes, self.n_codes, other, shares, other_shares
        )
        return np.where(information > 1e-10, information, 0.0), entropy  # independence gives exactly 0


_EVERY_ROW = np.empty(0, dtype=np.int32)


def _dense_block(features: np.ndarray, values: np.ndarray, n_bins: int) -> BinnedBlock:
    n_rows = values.shape[1]
    starts = np.arange(len(values) + 1) * n_rows
    codes, zero_codes = _bin_columns(values.ravel(), np.sort(values).ravel(), starts, n_rows, n_bins)
    return BinnedBlock(features, codes, starts, _EVERY_ROW, zero_codes, n_bins + 1)


def _sparse_block(features: np.ndarray, X: sparse.csc_array, n_bins: int) -> BinnedBlock:
    values, starts = X.data.astype(np.float64), X.indptr.astype(np.int64)
    ordered = values[np.lexsort((values, np.repeat(features, np.diff(starts))))]
    codes, zero_codes = _bin_columns(values, ordered, starts, X.shape[0], n_bins)
    return BinnedBlock(features, codes, starts, X.indices.astype(np.int32), zero_codes, n_bins + 1)


def _category_block(features: np.ndarray, labels: np.ndarray) -> BinnedBlock:
    """The commonest levels get a bin each, and any others share the last."""
    levels = codes_of(labels)
    places = np.argsort(np.argsort(-np.bincount(levels), kind="stable"))
    codes = np.minimum(places, MOST_BINS).astype(np.uint8)[levels]
    starts = np.array([0, len(codes)])
    return BinnedBlock(features, codes, starts, _EVERY_ROW, np.zeros(1, np.uint8), int(codes.max()) + 1)


def binned_block(encoding: Encoding, features: np.ndarray, n_bins: int) -> BinnedBlock:
    if sparse.issparse(encoding.X):
        return _sparse_block(features, encoding.X[:, features], n_bins)
    if encoding.categorical[features[0]]:
        return _category_block(features, encoding.values(features)[0])
    return _dense_block(features, encoding.values(features), n_bins)


def mdl_block(
    encoding: Encoding, features: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[BinnedBlock, np.ndarray]:
    """Numbers cut by the classes, and the nats that each one's first cut would save. Categories stay whole."""
    if sparse.issparse(encoding.X):
        return _sparse_mdl_block(features, encoding.X[:, features], labels, weights)
    if encoding.categorical[features[0]]:
        return _category_block(features, encoding.values(features)[0]), np.array([-np.inf])
    codes, savings = dense_mdl_bins(encoding.values(features), labels, weights)
    starts, zero_codes = np.arange(len(codes) + 1) * len(labels), np.zeros(len(codes), np.uint8)
    return BinnedBlock(features, codes.ravel(), starts, _EVERY_ROW, zero_codes, int(codes.max()) + 1), savings


def _sparse_mdl_block(
    features: np.ndarray, X: sparse.csc_array, labels: np.ndarray, weights: np.ndarray
) -> tuple[BinnedBlock, np.ndarray]:
    """A column's unstored zeros take part as one entry for each class that has any."""
    totals, count = np.bincount(labels, weights), len(features)
    owners = np.repeat(np.arange(count), np.diff(X.indptr))
    stored = np.bincount(owners * len(totals) + labels[X.indices], weights[X.indices], count * len(totals))
    unstored = totals - stored.reshape(count, -1)
    zero_owners, zero_labels = np.nonzero(unstored > 1e-9 * totals)
    owners = np.append(owners, zero_owners)
    values = np.append(X.data.astype(np.float64), np.zeros(len(zero_owners)))
    codes, savings = mdl_bins(
        values,
        np.append(labels[X.indices], zero_labels),
        np.append(weights[X.indices], unstored[zero_owners, zero_labels]),
        np.append(0, np.cumsum(np.bincount(owners, minlength=count))),
        np.lexsort((values, owners)),
    )
    zero_codes = np.zeros(count, dtype=np.uint8)
    zero_codes[zero_owners] = codes[X.nnz :]
    starts, rows = X.indptr.astype(np.int64), X.indices.astype(np.int32)
    return BinnedBlock(features, codes[: X.nnz], starts, rows, zero_codes, int(codes.max()) + 1), savings


def target_codes(data: Dataset, n_bins: int) -> np.ndarray:
    if data.task == "classes":
        return codes_of(data.y)
    return _dense_block(np.zeros(1), np.array([data.y], dtype=np.float64), n_bins).column(0, data.n_rows)
