"""ReliefF's distances, with each column stored in the form in which they are cheapest.

A distance kernel adds to `out[i, j]` for rows `start + i` and `start + j`.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from featsift.data.encoding import Encoding
from featsift.data.matrix import Matrix
from featsift.kernels.jit import kernel, vector_kernel
from featsift.rankers.blocks import cut
from featsift.rankers.protocol import Context

# A sparse column costs its density squared times one scalar step, a dense one an eighth of a vector step.
SPARSE_BELOW = 0.2
SLAB_COLUMNS = 512  # a band of rows this wide stays in the second-level cache
BAND_ROWS = 64


@vector_kernel
def add_plain_distances(x: np.ndarray, start: int, out: np.ndarray) -> None:
    """Manhattan distances, two rows against four at a time: six loads feed eight sums held in registers.

    Both sides of `out` are multiples of four.
    """
    x = x[start:]
    for j in range(0, out.shape[1], 4):
        b0, b1, b2, b3 = x[j], x[j + 1], x[j + 2], x[j + 3]
        for i in range(0, out.shape[0], 2):
            a0, a1 = x[i], x[i + 1]
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = np.float32(0)
            for f in range(x.shape[1]):
                s00 += abs(a0[f] - b0[f])
                s01 += abs(a0[f] - b1[f])
                s02 += abs(a0[f] - b2[f])
                s03 += abs(a0[f] - b3[f])
                s10 += abs(a1[f] - b0[f])
                s11 += abs(a1[f] - b1[f])
                s12 += abs(a1[f] - b2[f])
                s13 += abs(a1[f] - b3[f])
            out[i, j] += s00
            out[i, j + 1] += s01
            out[i, j + 2] += s02
            out[i, j + 3] += s03
            out[i + 1, j] += s10
            out[i + 1, j + 1] += s11
            out[i + 1, j + 2] += s12
            out[i + 1, j + 3] += s13


@vector_kernel
def difference(a: float, b: float, typical: float) -> float:
    """Capped at 1, which makes level numbers differ by 0 or 1; `typical` if either value is missing."""
    apart = abs(a - b)
    apart = np.float32(1) if apart > np.float32(1) else apart  # type: ignore[assignment]
    return apart if apart == apart else typical


@vector_kernel
def add_mixed_distances(x: np.ndarray, typical: np.ndarray, start: int, out: np.ndarray) -> None:
    x = x[start:]
    for j in range(out.shape[1]):
        for i in range(out.shape[0]):
            total = np.float32(0)
            for f in range(x.shape[1]):
                total += difference(x[i, f], x[j, f], typical[f])
            out[i, j] += total


@kernel
def add_sparse_overlaps(by_row: tuple, by_column: tuple, start: int, out: np.ndarray) -> None:
    """|a - b| - |a| - |b| wherever both rows store a value: all that the rows' own lengths miss.

    The tuples are (data, indices, indptr) of the same matrix as CSR and as CSC with sorted indices.
    """
    row_values, columns, row_starts = by_row
    column_values, rows, column_starts = by_column
    for i in range(out.shape[0]):
        for entry in range(row_starts[start + i], row_starts[start + i + 1]):
            a, column = row_values[entry], columns[entry]
            for other in range(column_starts[column + 1] - 1, column_starts[column] - 1, -1):
                if rows[other] < start:
                    break
                b = column_values[other]
                out[i, rows[other] - start] += abs(a - b) - abs(a) - abs(b)


@kernel
def find_nearest(distances: np.ndarray, start: int, labels: np.ndarray, nearest: np.ndarray) -> None:
    """Fill `nearest[i, c]` with the rows of class c closest to row `start + i`, ties to the lower row."""
    count = nearest.shape[2]
    best = np.empty((nearest.shape[1], count), dtype=np.float32)
    for i in range(len(nearest)):
        best[:] = np.inf
        for j in range(len(labels)):
            distance, label = distances[start + i, j], labels[j]
            if distance < best[label, count - 1] and j != start + i:
                place = count - 1
                while place > 0 and distance < best[label, place - 1]:
                    best[label, place] = best[label, place - 1]
                    nearest[i, label, place] = nearest[i, label, place - 1]
                    place -= 1
                best[label, place] = distance
                nearest[i, label, place] = j


@vector_kernel
def weighted_differences(
    x: np.ndarray, typical: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each column, the sum over pairs of rows of the pair's weight times its difference."""
    totals = np.zeros(x.shape[1])
    for pair in range(len(weights)):
        a, b, weight = x[first[pair]], x[second[pair]], weights[pair]
        for f in range(x.shape[1]):
            totals[f] += weight * difference(a[f], b[f], typical[f])
    return totals


class _Columns(NamedTuple):
    features: np.ndarray
    values: Matrix  # (features, rows), float32


def _padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _typical_difference(column: np.ndarray, categorical: bool) -> float:
    """The mean difference between two known values, which stands in for one with a missing value."""
    known = np.sort(column[~np.isnan(column)]).astype(np.float64)
    count = len(known)
    if categorical:
        return float(1 - ((np.unique(known, return_counts=True)[1] / count) ** 2).sum())
    return float(2 * (known * (2 * np.arange(count) - count + 1)).sum() / count**2)


class _Slab:
    """Dense columns, row by row, padded with zeros so that the kernels need no remainder loops."""

    def __init__(self, features: np.ndarray, values: np.ndarray, categorical: np.ndarray | None) -> None:
        self.features, self.mixed = features, categorical is not None
        width, n_rows = values.shape
        self.x = np.zeros((_padded(n_rows, 4), _padded(width, 32 if self.mixed else 8)), dtype=np.float32)
        self.x[:n_rows, :width] = values.T
        self.typical = np.zeros(self.x.shape[1], dtype=np.float32)
        if categorical is not None:
            self.typical[:width] = list(map(_typical_difference, values, categorical[features]))

    def add_distances(self, start: int, out: np.ndarray) -> None:
        if self.mixed:
            add_mixed_distances(self.x, self.typical, start, out)
        else:
            add_plain_distances(self.x, start, out)

    def differences(self, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals = weighted_differences(self.x, self.typical, first, second, weights)
        return totals[: len(self.features)]


class _SparsePart:
    def __init__(self, pieces: list[_Columns]) -> None:
        self.features = np.concatenate([piece.features for piece in pieces])
        self.x = sparse.csr_array(sparse.vstack([piece.values for piece in pieces]).T)
        self.x.resize(_padded(self.x.shape[0], 4), self.x.shape[1])
        self._lengths = abs(self.x).sum(axis=1)
        self._forms = [
            (form.data, form.indices.astype(np.int64), form.indptr.astype(np.int64))
            for form in (self.x, self.x.tocsc())
        ]

    def add_distances(self, start: int, out: np.ndarray) -> None:
        out += self._lengths[start : start + len(out), None] + self._lengths[start:]
        add_sparse_overlaps(*self._forms, start, out)

    def differences(self, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return abs(self.x[first] - self.x[second]).T @ weights


def _sort_columns(encoding: Encoding, features: np.ndarray) -> tuple[_Columns, _Columns, _Columns]:
    """Scale numbers by their range, and tell plain, mixed and sparse columns apart. Drop constants."""
    values, categorical = encoding.values(features), encoding.categorical[features]
    low = np.fmin.reduce(values, axis=1)
    ranges = np.fmax.reduce(values, axis=1) - low
    varies = ranges > 0
    mixed = categorical | np.isnan(values.sum(axis=1))
    thin = ~mixed & (np.count_nonzero(values, axis=1) < SPARSE_BELOW * values.shape[1])
    values -= np.where(thin, 0, low)[:, None]
    values /= np.where(varies & ~categorical, ranges, 1)[:, None]
    scaled = values.astype(np.float32)
    plain, mixed, thin = varies & ~mixed & ~thin, varies & mixed, varies & thin
    return (
        _Columns(features[plain], scaled[plain]),
        _Columns(features[mixed], scaled[mixed]),
        _Columns(features[thin], sparse.csr_array(scaled[thin])),
    )


def _thin_columns(X: Matrix) -> _Columns:
    """The columns of a sparse matrix that can stay sparse, scaled."""
    columns = sparse.csr_array(X.T, dtype=np.float64)
    ranges = columns.max(axis=1).toarray() - columns.min(axis=1).toarray()
    thin = np.flatnonzero(~np.isnan(ranges) & (np.diff(columns.indptr) < SPARSE_BELOW * X.shape[0]))
    columns = columns[thin]
    columns.data /= np.repeat(np.where(ranges > 0, ranges, 1)[thin], np.diff(columns.indptr))
    return _Columns(thin, columns.astype(np.float32))


def _slabs(pieces: list[_Columns], categorical: np.ndarray | None, context: Context) -> list[_Slab]:
    if not pieces:
        return []
    features, values = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    spans = [slice(start, start + SLAB_COLUMNS) for start in range(0, len(features), SLAB_COLUMNS)]
    return list(context.map(lambda span: _Slab(features[span], values[span], categorical), spans))


class ReliefTable:
    def __init__(self, encoding: Encoding, context: Context) -> None:
        X = encoding.X
        self._n_rows, self._n_features = X.shape
        self._context = context
        others, thin = np.arange(self._n_features), []
        if sparse.issparse(X):
            thin.append(_thin_columns(X))
            others = np.setdiff1d(others, thin[0].features)
        kinds = list(context.map(lambda part: _sort_columns(encoding, part), cut(others, self._n_rows)))
        self._parts: list[_Slab | _SparsePart] = [
            *_slabs([kind[0] for kind in kinds], None, context),
            *_slabs([kind[1] for kind in kinds], encoding.categorical, context),
        ]
        thin += [kind[2] for kind in kinds]
        if any(len(piece.features) for piece in thin):
            self._parts.append(_SparsePart(thin))

    def distances(self) -> np.ndarray:
        """Between all rows. Each band is computed from the diagonal onwards, and mirrored."""
        size = _padded(self._n_rows, 4)
        distances = np.empty((size, size), dtype=np.float32)

        def fill(start: int) -> None:
            band = np.zeros((min(BAND_ROWS, size - start), size - start), dtype=np.float32)
            for part in self._parts:
                part.add_distances(start, band)
            distances[start:, start : start + len(band)] = band.T
            distances[start : start + len(band), start:] = band

        list(self._context.map(fill, range(0, size, BAND_ROWS)))
        return distances

    def differences(self, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each feature, the sum over pairs of rows of the pair's weight times its difference."""
        totals = np.zeros(self._n_features)
        for part in self._parts:
            totals[part.features] = part.differences(first, second, weights)
        return totals
