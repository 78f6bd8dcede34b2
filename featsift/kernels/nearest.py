"""The nearest reference rows of a few query rows, in float32: one small matrix product and a selection.

Rows are ordered by *remoteness*, |r|²/2 - q·r, which is half the squared distance less a constant of the query.
"""

from typing import NamedTuple

import numpy as np

from featsift.kernels import simd
from featsift.kernels.jit import inner_kernel, kernel
from featsift.kernels.simd import FLOATS

# 5 queries by 2 vectors of references: ten accumulators fill the multipliers and fit in 16 registers.
QUERIES = 5
TILE = 2 * FLOATS
CHUNK = 4 * FLOATS
# Rows of a matrix are padded to a multiple of this, whatever the CPU.
PADDING = 128


class Workspace(NamedTuple):
    panel: np.ndarray  # the reference rows as (tile, column, TILE), so that the product reads in order
    half_norms: np.ndarray
    queries: np.ndarray  # (group, column, QUERIES), negated
    remoteness: np.ndarray  # (queries, padded references); padding stays infinite
    minima: np.ndarray  # of each chunk, lane by lane, then of all even and all odd chunks
    chunks: np.ndarray
    rows: np.ndarray


def padded(n_rows: int) -> int:
    return (n_rows + PADDING - 1) // PADDING * PADDING


def aligned(length: int, dtype: type = np.float64) -> np.ndarray:
    """An empty array, none of whose vectors lies across two cache lines."""
    room: np.ndarray = np.empty(length + 64, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :][:length]


def make_workspace(n_references: int, most_columns: int, n_queries: int = QUERIES) -> Workspace:
    width = padded(n_references)
    return Workspace(
        np.empty(width * most_columns, np.float32),
        np.empty(width, np.float32),
        np.empty(n_queries * most_columns, np.float32),
        np.full((n_queries, width), np.inf, np.float32),
        np.empty(width // 4 + TILE, np.float32),
        np.empty(width // CHUNK + 1, np.int32),
        np.empty(width, np.int32),
    )


@inner_kernel
def pack_references(
    matrix: np.ndarray, columns: np.ndarray, first: int, n_references: int, work: Workspace
) -> None:
    """Take rows `first` onwards of these columns of `matrix`, which is (column, padded rows)."""
    panel, half_norms = work.panel, work.half_norms
    n_tiles = (n_references + TILE - 1) // TILE
    for row in range(len(half_norms)):
        half_norms[row] = 0.0 if row < n_references else np.inf
    half = simd.splat(np.float32(0.5))
    for place in range(len(columns)):
        source = columns[place] * matrix.shape[1] + first
        for tile in range(n_tiles):
            row, target = tile * TILE, (tile * len(columns) + place) * TILE
            low, high = simd.load(matrix, source + row), simd.load(matrix, source + row + FLOATS)
            simd.store(panel, target, low)
            simd.store(panel, target + FLOATS, high)
            simd.store(half_norms, row, simd.multiply_add(low * half, low, simd.load(half_norms, row)))
            simd.store(
                half_norms,
                row + FLOATS,
                simd.multiply_add(high * half, high, simd.load(half_norms, row + FLOATS)),
            )


@inner_kernel
def _multiply_tile(work: Workspace, n_columns: int, first: int, row: int) -> None:
    """The remoteness of TILE references from `row` on, for QUERIES queries from `first` on."""
    panel, queries, out = work.panel, work.queries, work.remoteness
    a0 = a1 = a2 = a3 = a4 = simd.load(work.half_norms, row)
    b0 = b1 = b2 = b3 = b4 = simd.load(work.half_norms, row + FLOATS)
    for place in range(n_columns):
        at, query = row * n_columns + place * TILE, first * n_columns + place * QUERIES
        low, high = simd.load(panel, at), simd.load(panel, at + FLOATS)
        value = simd.load_splat(queries, query)
        a0, b0 = simd.multiply_add(value, low, a0), simd.multiply_add(value, high, b0)
        value = simd.load_splat(queries, query + 1)
        a1, b1 = simd.multiply_add(value, low, a1), simd.multiply_add(value, high, b1)
        value = simd.load_splat(queries, query + 2)
        a2, b2 = simd.multiply_add(value, low, a2), simd.multiply_add(value, high, b2)
        value = simd.load_splat(queries, query + 3)
        a3, b3 = simd.multiply_add(value, low, a3), simd.multiply_add(value, high, b3)
        value = simd.load_splat(queries, query + 4)
        a4, b4 = simd.multiply_add(value, low, a4), simd.multiply_add(value, high, b4)
    at = first * out.shape[1] + row
    for low, high in ((a0, b0), (a1, b1), (a2, b2), (a3, b3), (a4, b4)):
        simd.store(out, at, low)
        simd.store(out, at + FLOATS, high)
        at += out.shape[1]


@inner_kernel
def measure_remoteness(
    matrix: np.ndarray, columns: np.ndarray, rows: np.ndarray, n_references: int, work: Workspace
) -> None:
    """Fill the first lines of `work.remoteness`: these `rows` of `matrix` against the packed references."""
    n_columns = len(columns)
    for first in range(0, len(rows), QUERIES):
        for place in range(n_columns):
            for query in range(QUERIES):
                row = rows[min(first + query, len(rows) - 1)]
                work.queries[first * n_columns + place * QUERIES + query] = -matrix[columns[place], row]
    for row in range(0, n_references, TILE):
        for first in range(0, len(rows), QUERIES):
            _multiply_tile(work, n_columns, first, row)


@inner_kernel
def upper_bound(work: Workspace, query: int, k: int) -> np.float32:
    """A value that at least `k` entries do not exceed: the k-th least of the lanes' minima."""
    remoteness, minima = work.remoteness, work.minima
    width = remoteness.shape[1]
    even = odd = simd.splat(np.float32(np.inf))
    for row in range(0, width, CHUNK):
        at = query * width + row
        least = simd.lesser(
            simd.lesser(simd.load(remoteness, at), simd.load(remoteness, at + FLOATS)),
            simd.lesser(simd.load(remoteness, at + 2 * FLOATS), simd.load(remoteness, at + 3 * FLOATS)),
        )
        simd.store(minima, row // 4, least)
        even, odd = odd, simd.lesser(even, least)
    simd.store(minima, width // 4, even)
    simd.store(minima, width // 4 + FLOATS, odd)
    bound = np.float32(3e38)
    for lane in range(width // 4, width // 4 + TILE):
        value = simd.load_splat(minima, lane)
        enough = simd.count_bits(simd.at_most(even, value) | simd.at_most(odd, value) << FLOATS) >= k
        bound = simd.lesser(bound, minima[lane] if enough else bound)
    return bound


@inner_kernel
def rows_within(work: Workspace, query: int, most: np.float32) -> int:
    """Put in `work.rows`, in order, the rows that are at most so remote. It follows `upper_bound`."""
    remoteness, minima, chunks, rows = work.remoteness, work.minima, work.chunks, work.rows
    width = remoteness.shape[1]
    bound = simd.splat(most)
    n_chunks = 0
    for chunk in range(width // CHUNK):  # no branch: which chunks hold a neighbour cannot be predicted
        chunks[n_chunks] = chunk
        n_chunks += simd.at_most(simd.load(minima, chunk * FLOATS), bound) != 0
    count = 0
    for index in range(n_chunks):
        start = chunks[index] * CHUNK
        hits = 0
        for part in range(0, CHUNK, FLOATS):
            hits |= simd.at_most(simd.load(remoteness, query * width + start + part), bound) << part
        while hits:
            rows[count] = start + simd.lowest_bit(hits)
            count += 1
            hits &= hits - 1
    return count


def tag_mask(n_rows: int) -> int:
    """The low bits of a double that can hold a row's number."""
    return (1 << n_rows.bit_length()) - 1


@kernel
def tagged(distance: float, row: int, mask: int) -> float:
    """A distance and its row as one number, which sorts by distance and then by row."""
    return simd.double_from_bits(simd.bits_of_double(distance) & ~mask | row)


@inner_kernel
def keep_least(least: np.ndarray, value: float) -> None:
    """Insert `value` into the sorted `least` and drop the greatest, without a branch."""
    for place in range(len(least)):
        held = least[place]
        least[place], value = simd.lesser(held, value), simd.greater(held, value)
