"""A fold's columns rounded to int16, and the matrix product of its test and training rows."""

from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel
from featsift.kernels.nearest import TILE, Workspace, aligned, padded
from featsift.kernels.simd import FLOATS, greater, load, load_splat, splat, store
from featsift.kernels.simd_integers import add_integers, add_pair_products, to_floats
from featsift.kernels.vectors import fill
from featsift.scorers.exact.columns import FoldView, load_column

# The longest row is scaled to this length, so that its cells fit in int16 and its products in int32.
_RADIUS = 32_000.0
QUERIES = 4


class Rounded(NamedTuple):
    values: np.ndarray  # (column, rows); zeros where the variance is NaN
    variances: np.ndarray
    # int16, with a last line of zeros. Here the test rows start after the training rows' padding.
    cells: np.ndarray
    by_row: np.ndarray  # `values` transposed, for the rows that `copied` marks
    copied: np.ndarray


@inner_kernel
def _round(values: np.ndarray, scale: float, cells: np.ndarray) -> None:
    for row in range(len(values)):
        cells[row] = np.int32(np.rint(values[row] * scale))


@inner_kernel
def _load(view: FoldView, columns: np.ndarray, table: Rounded, norms: np.ndarray, first_test: int) -> bool:
    largest = 1e-300
    for place in range(len(columns)):
        values = table.values[place]
        table.variances[place] = load_column(view, np.int64(columns[place]), values)[1]
        if np.isnan(table.variances[place]):
            fill(values, 0.0)
        for row in range(len(norms)):
            norms[row] += values[row] * values[row]
    for row in range(len(norms)):
        largest = greater(largest, norms[row])
    scale = _RADIUS / np.sqrt(largest)
    for place in range(len(columns)):
        _round(table.values[place, : view.n_train], scale, table.cells[place])
        _round(table.values[place, view.n_train :], scale, table.cells[place, first_test:])
    return scale > 0


def round_columns(view: FoldView, columns: np.ndarray) -> Rounded:
    n_rows, width, first_test = view.n_rows, len(columns), padded(view.n_train)
    cells = np.zeros((width + 1, first_test + padded(n_rows - view.n_train)), np.int16)
    by_row, copied = np.empty((n_rows, width)), np.zeros(n_rows, bool)
    table = Rounded(np.empty((width, n_rows)), np.empty(width), cells, by_row, copied)
    if not _load(view, columns, table, np.zeros(n_rows), first_test):  # a row's length overflows
        table.variances[:] = np.nan
    return table


class Product(NamedTuple):
    """That of a subset, as the change from an earlier subset's."""

    changes: np.ndarray  # the columns that are added, then those that are removed
    n_added: int
    norms: np.ndarray  # int32: the rows' squared lengths, laid out as `Rounded.cells`
    sums: np.ndarray  # int32: the products in the order in which they are made; empty if they are not kept
    panel: np.ndarray  # int32 (tile, pair of changes, TILE), so that the product reads in order
    line: np.ndarray  # int32: room for one pair


def new_product(changes: np.ndarray, n_added: int, norms: np.ndarray, sums: np.ndarray) -> Product:
    panel = aligned((len(changes) + 1) // 2 * len(norms), np.int32)
    return Product(changes, n_added, norms, sums, panel, np.empty_like(norms))


@inner_kernel
def pack(cells: np.ndarray, first_test: int, product: Product) -> None:
    """Fill the panel, and bring the norms up to date. A removed column is negated in the test rows."""
    changes, norms, line = product.changes, product.norms, product.line
    n_pairs = (len(changes) + 1) // 2
    for pair in range(n_pairs):
        one = cells[changes[2 * pair]]
        other = cells[changes[2 * pair + 1] if 2 * pair + 1 < len(changes) else len(cells) - 1]
        sign, other_sign = 1 - 2 * (2 * pair >= product.n_added), 1 - 2 * (2 * pair + 1 >= product.n_added)
        for row in range(len(line)):
            low, high = sign * one[row], other_sign * other[row]
            norms[row] += low * one[row] + high * other[row]
            line[row] = low & 0xFFFF | high << 16
        if other_sign < 0:
            for row in range(first_test):
                line[row] = one[row] & 0xFFFF | other[row] << 16
        for row in range(0, len(line), TILE):
            store(product.panel, row * n_pairs + pair * TILE, load(line, row))
            store(product.panel, row * n_pairs + pair * TILE + FLOATS, load(line, row + FLOATS))


@inner_kernel
def multiply_tile(product: Product, query: int, row: int, kept_at: int, work: Workspace, slot: int) -> None:
    """The remoteness of TILE references from `row` on, for QUERIES rows from `query` on."""
    panel, n_pairs = product.panel, (len(product.changes) + 1) // 2
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(np.int32(0))
    at, own = row * n_pairs, query // TILE * TILE * n_pairs + query % TILE
    for step in range(0, n_pairs * TILE, TILE):
        low, high = load(panel, at + step), load(panel, at + step + FLOATS)
        value = load_splat(panel, own + step)
        a0, b0 = add_pair_products(value, low, a0), add_pair_products(value, high, b0)
        value = load_splat(panel, own + step + 1)
        a1, b1 = add_pair_products(value, low, a1), add_pair_products(value, high, b1)
        value = load_splat(panel, own + step + 2)
        a2, b2 = add_pair_products(value, low, a2), add_pair_products(value, high, b2)
        value = load_splat(panel, own + step + 3)
        a3, b3 = add_pair_products(value, low, a3), add_pair_products(value, high, b3)
    out, at = work.remoteness, slot * work.remoteness.shape[1] + row
    for low, high in ((a0, b0), (a1, b1), (a2, b2), (a3, b3)):
        if len(product.sums):
            low = add_integers(low, load(product.sums, kept_at))
            high = add_integers(high, load(product.sums, kept_at + FLOATS))
            store(product.sums, kept_at, low)
            store(product.sums, kept_at + FLOATS, high)
        store(out, at, load(work.half_norms, row) - to_floats(low))
        store(out, at + FLOATS, load(work.half_norms, row + FLOATS) - to_floats(high))
        at, kept_at = at + out.shape[1], kept_at + TILE
