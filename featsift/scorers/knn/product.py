"""k-NN for one subset: an int16 product finds the nearest rows, and float64 settles what it leaves in doubt."""

import threading
from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel, vector_kernel
from featsift.kernels.nearest import (
    TILE,
    Workspace,
    aligned,
    keep_least,
    make_workspace,
    padded,
    rows_within,
    tagged,
    upper_bound,
)
from featsift.kernels.simd import (
    FLOATS,
    add_pair_products,
    greater,
    load,
    load_splat,
    splat,
    store,
    to_floats,
)
from featsift.kernels.vectors import fill
from featsift.scorers.exact.columns import FoldView, load_column
from featsift.scorers.knn.votes import FAR, Voting, vote

# The longest row is scaled to this length, so that its cells fit in int16 and its products in int32.
_RADIUS = 32_000.0
QUERIES = 4
_FLOAT32_ERROR = 512.0  # the most by which it can change the difference of two rounded rows' remoteness
# Each pass over the references serves one more group of queries for so many columns, up to a limit.
_COLUMNS_A_GROUP, _MOST_GROUPS = 16, 8
# A subset with so many columns and such a share of the table's variance is updated from the last one. With
# less, rounding at the whole table's scale would leave too much in doubt.
_FEWEST_COLUMNS, _LEAST_SHARE = 32, 1 / 8


class Rounded(NamedTuple):
    """A fold's columns, and the same rounded to int16."""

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


def _round_columns(view: FoldView, columns: np.ndarray) -> Rounded:
    n_rows, width, first_test = view.n_rows, len(columns), padded(view.n_train)
    cells = np.zeros((width + 1, first_test + padded(n_rows - view.n_train)), np.int16)
    by_row, copied = np.empty((n_rows, width)), np.zeros(n_rows, bool)
    table = Rounded(np.empty((width, n_rows)), np.empty(width), cells, by_row, copied)
    if not _load(view, columns, table, np.zeros(n_rows), first_test):  # a row's length overflows
        table.variances[:] = np.nan
    return table


class Product(NamedTuple):
    """The product of a subset's test and training rows, as the change from an earlier subset's."""

    changes: np.ndarray  # the columns that are added, then those that are removed
    n_added: int
    norms: np.ndarray  # int32: the rows' squared lengths, laid out as `Rounded.cells`
    sums: np.ndarray  # int32: the products in the order in which they are made; empty if they are not kept
    panel: np.ndarray  # int32 (tile, pair of changes, TILE), so that the product reads in order
    line: np.ndarray  # int32: room for one pair


def _new_product(changes: np.ndarray, n_added: int, norms: np.ndarray, sums: np.ndarray) -> Product:
    panel = aligned((len(changes) + 1) // 2 * len(norms), np.int32)
    return Product(changes, n_added, norms, sums, panel, np.empty_like(norms))


@inner_kernel
def _pack(cells: np.ndarray, first_test: int, product: Product) -> None:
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
def _multiply_tile(product: Product, query: int, row: int, kept_at: int, work: Workspace, slot: int) -> None:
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
            low = low + load(product.sums, kept_at)
            high = high + load(product.sums, kept_at + FLOATS)
            store(product.sums, kept_at, low)
            store(product.sums, kept_at + FLOATS, high)
        store(out, at, load(work.half_norms, row) - to_floats(low))
        store(out, at + FLOATS, load(work.half_norms, row + FLOATS) - to_floats(high))
        at, kept_at = at + out.shape[1], kept_at + TILE


@vector_kernel
def _squared_distance(
    values: np.ndarray, by_row: np.ndarray, copied: np.ndarray, columns: np.ndarray, one: int, other: int
) -> float:
    for row in (one, other):
        if not copied[row]:
            copied[row] = True
            for column in range(len(values)):
                by_row[row, column] = values[column, row]
    result = 0.0
    for column in columns:
        result += (by_row[one, np.uint64(column)] - by_row[other, np.uint64(column)]) ** 2
    return result


@inner_kernel
def _slack(remoteness: float, norm: float, width: int) -> float:
    """Rows that differ by more than this, at up to this remoteness, are in the same order without rounding."""
    error = np.sqrt(width)  # of a distance: each of its two rows has moved by up to a half in each column
    distance = np.sqrt(greater(2 * (remoteness + _FLOAT32_ERROR) + norm, 0.0))
    return 2 * error * (distance + error) + _FLOAT32_ERROR


@inner_kernel
def _find(
    voting: Voting,
    table: Rounded,
    columns: np.ndarray,
    work: Workspace,
    slot: int,
    row: int,
    norm: float,
    nearest: np.ndarray,
) -> None:
    """Fill `nearest` for the test row whose remoteness from the training rows is in this slot."""
    remoteness, bound = work.remoteness[slot], np.float64(upper_bound(work, slot, voting.k))
    slack = _slack(bound, norm, len(columns))
    rows = work.rows[: rows_within(work, slot, np.float32(bound + slack + _FLOAT32_ERROR))]
    fill(nearest, FAR)
    for other in rows:
        keep_least(nearest, np.float64(remoteness[other]))
    surely_in, surely_out, count = nearest[-1] - slack, nearest[-1] + slack, 0
    for other in rows:
        rows[count] = other
        count += remoteness[other] <= surely_out
    if count == voting.k and not voting.by_distance:
        for place in range(count):
            nearest[place] = tagged(1.0, np.int64(rows[place]), voting.mask)
        return
    fill(nearest, FAR)
    for place in range(count):
        other, squared = np.int64(rows[place]), 0.0
        if voting.by_distance or remoteness[other] >= surely_in:
            squared = _squared_distance(table.values, table.by_row, table.copied, columns, row, other)
        keep_least(nearest, tagged(squared, other, voting.mask))


@inner_kernel
def _predict(
    voting: Voting,
    table: Rounded,
    columns: np.ndarray,
    product: Product,
    work: Workspace,
    nearest: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Find each test row's neighbours and vote. `outputs` has this one subset."""
    n_train, n_test, first_test, kept_at = voting.targets.shape[1], outputs.shape[2], len(work.half_norms), 0
    _pack(table.cells, first_test, product)
    for row in range(first_test):
        work.half_norms[row] = product.norms[row] / 2 if row < n_train else np.inf
    for first in range(0, n_test, len(work.remoteness)):
        count = min(len(work.remoteness), n_test - first)
        for row in range(0, n_train, TILE):
            for slot in range(0, count, QUERIES):
                _multiply_tile(product, first_test + first + slot, row, kept_at, work, slot)
                kept_at += QUERIES * TILE
        for slot in range(count):
            norm = np.float64(product.norms[first_test + first + slot])
            _find(voting, table, columns, work, slot, n_train + first + slot, norm, nearest)
            vote(voting, nearest, 1, outputs, 0, first + slot)


class _LastSubset(threading.local):
    """The last large subset that this thread has scored."""

    def __init__(self, table: Rounded, n_sums: int) -> None:
        self.has = np.zeros(len(table.variances), bool)
        self.norms, self.sums = np.zeros(table.cells.shape[1], np.int32), aligned(n_sums, np.int32)

    def change_to(self, columns: np.ndarray) -> Product:
        """The product for `columns`. `has` stays clear until the caller sets it, so an error leaves no stale sums."""
        had, self.has = self.has, np.zeros_like(self.has)
        added = columns[~had[columns]]
        had[columns] = False
        changes = np.append(added, np.flatnonzero(had).astype(np.int32))
        if len(changes) >= len(columns):
            added, changes, self.norms[:], self.sums[:] = columns, columns, 0, 0
        return _new_product(changes, len(added), self.norms, self.sums)


class OneByOne:
    """Predicts for the subsets of one fold. Integer sums are exact, so no answer depends on an earlier subset."""

    def __init__(self, voting: Voting) -> None:
        self._voting = voting
        self._kept: tuple[Rounded, _LastSubset] | None = None

    def predict(self, view: FoldView, columns: np.ndarray, outputs: np.ndarray) -> bool:
        """Fill `outputs`, which has this one subset. False if it is doubtful."""
        if kept := self._kept_for(view, columns):
            (table, last), columns = kept, columns.astype(np.int32)
            self._predict(table, columns, last.change_to(columns), _MOST_GROUPS, outputs)
            last.has[columns] = True
            return True
        table, places = _round_columns(view, columns), np.arange(len(columns), dtype=np.int32)
        if np.isnan(table.variances).any():
            return False
        product = _new_product(places, len(places), np.zeros(table.cells.shape[1], np.int32), places[:0])
        self._predict(table, places, product, min(len(places) // _COLUMNS_A_GROUP + 1, _MOST_GROUPS), outputs)
        return True

    def _predict(
        self, table: Rounded, columns: np.ndarray, product: Product, n_groups: int, outputs: np.ndarray
    ) -> None:
        work = make_workspace(self._voting.targets.shape[1], 0, QUERIES * n_groups)
        _predict(self._voting, table, columns, product, work, np.empty(self._voting.k), outputs)

    def _kept_for(self, view: FoldView, columns: np.ndarray) -> tuple[Rounded, _LastSubset] | None:
        n_sums = padded(view.n_train) * (view.n_rows - view.n_train + QUERIES)
        large = len(columns) >= max(_FEWEST_COLUMNS, _LEAST_SHARE * len(view.block))
        if not large or 10 * view.block.size + 4 * n_sums > view.room:
            return None
        if self._kept is None:  # threads that both get here make the same
            table = _round_columns(view, np.arange(len(view.block), dtype=np.int32))
            table.by_row[:], table.copied[:] = table.values.T, True
            self._kept = table._replace(values=np.empty((0, 0))), _LastSubset(table, n_sums)
        kept = self._kept
        variances = kept[0].variances
        return kept if variances[columns].sum() >= _LEAST_SHARE * np.nansum(variances) else None
