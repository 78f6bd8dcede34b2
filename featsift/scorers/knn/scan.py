"""k-NN for all candidates of a large step.

A column only adds to the distances in the base, so a scan of a test row's nearest few settles several
candidates at once.
"""

from typing import Any

import numpy as np

from featsift.data.ragged import Ragged
from featsift.kernels.jit import inner_kernel
from featsift.kernels.nearest import aligned
from featsift.kernels.simd import (
    DOUBLES,
    at_most,
    double_from_bits,
    greater,
    lesser,
    load,
    load_splat,
    multiply_add,
    splat,
    store,
    with_tag,
)
from featsift.kernels.vectors import fill
from featsift.scorers.exact.columns import UNSHARED, FoldView, load_column, load_columns
from featsift.scorers.knn.classes import new_ballot, vote_where_sure
from featsift.scorers.knn.order import (
    TILE_ROWS,
    Orders,
    begin,
    extend,
    near_together,
    new_orders,
)
from featsift.scorers.knn.votes import FAR, Voting, vote, vote_evenly
from featsift.scorers.protocol import Subsets

# Test rows share a pass over the candidates. Their orders must stay in the cache if they are read to the end.
_MOST_SLOTS, _CELLS, _CELLS_READ_WHOLE = 64, 500_000, 100_000
_ROWS_A_TEST = 8
# Beyond this rank, few rows are any candidate's neighbour, and it pays to look before inserting.
_BUSY_RANKS = 64
# With more training rows the candidates outgrow the cache, so near test rows go together: they read the same.
# The training rows are then sorted in tiles.
_CACHED_ROWS = 4000


@inner_kernel
def _fill_lanes(
    view: FoldView,
    starts: np.ndarray,
    items: np.ndarray,
    pack_starts: np.ndarray,
    values: np.ndarray,
    lanes: np.ndarray,
    spreads: np.ndarray,
) -> None:
    for pack in range(len(pack_starts) - 1):
        stride = (pack_starts[pack + 1] - pack_starts[pack]) // view.n_rows
        for place in range(stride // DOUBLES):
            for lane in range(DOUBLES):
                subset, variance = pack * DOUBLES + lane, np.nan
                if subset < len(spreads) and starts[subset] + place < starts[subset + 1]:
                    variance = load_column(view, np.int64(items[starts[subset] + place]), values[lane])[1]
                    spreads[subset] += variance
                if np.isnan(variance):
                    fill(values[lane], 0.0)
            for row in range(view.n_rows):
                at = pack_starts[pack] + row * stride + place * DOUBLES
                for lane in range(DOUBLES):
                    lanes[np.uint64(at + lane)] = values[lane, row]


def _interleave(view: FoldView, changes: Ragged) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The candidates' columns as (pack, row, column, lane), where each pack starts, and their total variances.

    A lane is a candidate. Narrower ones are padded with zeros.
    """
    widths = np.maximum.reduceat(changes.sizes, np.arange(0, len(changes), DOUBLES))
    pack_starts = np.append(0, np.cumsum(widths, dtype=np.int64) * view.n_rows * DOUBLES)
    lanes, spreads = aligned(pack_starts[-1]), np.zeros(len(changes))
    values = np.empty((DOUBLES, view.n_rows))
    _fill_lanes(view, changes.starts, changes.items, pack_starts, values, lanes, spreads)
    return lanes, pack_starts, spreads


@inner_kernel
def _at_least(key: int, mask: int) -> Any:
    """No row from this key on is nearer than this."""
    return splat(double_from_bits(key & ~mask))


@inner_kernel
def _with_column(lanes: np.ndarray, centre: Any, exact: np.ndarray, rank: int, row: int) -> Any:
    offset = load(lanes, row * DOUBLES) - centre
    return multiply_add(offset, offset, load_splat(exact, rank))


@inner_kernel
def _scan_five(
    mask: int,
    lanes: np.ndarray,
    own: int,
    exact: np.ndarray,
    keys: np.ndarray,
    nearest: np.ndarray,
    busy: int,
) -> bool:
    """`_scan_any` for the usual case, in registers: one column added, and at most five neighbours."""
    centre, settled = load(lanes, own * DOUBLES), False
    a, b, c = load(nearest, 0), load(nearest, DOUBLES), load(nearest, 2 * DOUBLES)
    d, e = load(nearest, 3 * DOUBLES), load(nearest, 4 * DOUBLES)
    for first in range(0, len(keys), _ROWS_A_TEST):
        if not at_most(_at_least(keys[np.uint64(first)], mask), e):
            settled = True
            break
        if busy <= first <= len(keys) - _ROWS_A_TEST:
            least = splat(FAR)
            for step in range(_ROWS_A_TEST):
                row = keys[np.uint64(first + step)] & mask
                least = lesser(least, _with_column(lanes, centre, exact, first + step, row))
            if not at_most(with_tag(least, 0, mask), e):
                continue
        for rank in range(first, min(first + _ROWS_A_TEST, len(keys))):
            row = keys[np.uint64(rank)] & mask
            new = with_tag(_with_column(lanes, centre, exact, rank, row), row, mask)
            e = lesser(e, greater(d, new))
            d = lesser(d, greater(c, new))
            c = lesser(c, greater(b, new))
            b = lesser(b, greater(a, new))
            a = lesser(a, new)
    for place, held in enumerate((a, b, c, d, e)):
        store(nearest, place * DOUBLES, held)
    return settled


@inner_kernel
def _scan_any(
    voting: Voting,
    lanes: np.ndarray,
    stride: int,
    own: int,
    exact: np.ndarray,
    keys: np.ndarray,
    removes: bool,
    nearest: np.ndarray,
) -> bool:
    """Improve `nearest` (neighbour, lane) for row `own` with the rows of `keys`. True if no later row can."""
    mask, last = voting.mask, (voting.k - 1) * DOUBLES
    zero, sign = splat(0.0), splat(-1.0 if removes else 1.0)
    worst = load(nearest, last)
    for rank, key in enumerate(keys):
        if not removes and not at_most(_at_least(key, mask), worst):
            return True
        row = key & mask
        new = load_splat(exact, rank)
        for place in range(0, stride, DOUBLES):
            offset = load(lanes, row * stride + place) - load(lanes, own * stride + place)
            new = multiply_add(offset * sign, offset, new)
        new = with_tag(greater(new, zero), row, mask)
        if at_most(new, worst):
            for place in range(0, last + 1, DOUBLES):
                held = load(nearest, place)
                worst, new = lesser(held, new), greater(held, new)
                store(nearest, place, worst)
    return False


@inner_kernel
def _scan(
    voting: Voting,
    every_lane: np.ndarray,
    pack_starts: np.ndarray,
    rows: np.ndarray,
    first: int,
    orders: Orders,
    removes: bool,
    nearest: np.ndarray,
    outputs: np.ndarray,
    left: np.ndarray,
) -> None:
    """Vote for the test `rows` that are `left` (pack, slot), in the places of `outputs` from `first` onwards.

    A row's order in the base is extended whenever a pack's scan comes to its end.
    """
    n_train = voting.targets.shape[1]
    for pack in range(len(pack_starts) - 1):
        lanes = every_lane[pack_starts[pack] : pack_starts[pack + 1]]
        stride = len(lanes) // (n_train + outputs.shape[2])
        for slot in range(len(rows)):
            if not left[pack, slot]:
                continue
            for place in range(0, len(nearest), DOUBLES):
                store(nearest, place, splat(FAR))
            own, done, settled = rows[slot], 0, False
            while not settled and done < orders.keys.shape[1]:
                if done == orders.length[slot]:
                    extend(orders, slot, own)
                end = orders.length[slot]
                exact, keys = orders.exact[slot, done:end], orders.keys[slot, done:end]
                if stride == DOUBLES and voting.k <= 5 and not removes:
                    settled = _scan_five(voting.mask, lanes, own, exact, keys, nearest, _BUSY_RANKS - done)
                else:
                    settled = _scan_any(voting, lanes, stride, own, exact, keys, removes, nearest)
                done = end
            if not voting.by_distance:
                vote_evenly(voting, nearest, outputs, pack * DOUBLES, first + slot)
                continue
            for lane in range(min(DOUBLES, len(outputs) - pack * DOUBLES)):
                vote(voting, nearest[lane:], DOUBLES, outputs, pack * DOUBLES + lane, first + slot)


def predict_together(
    voting: Voting, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray
) -> None:
    values, _, variances = load_columns(view, subsets.base)
    lanes, pack_starts, spreads = _interleave(view, subsets.changes)
    status[np.isnan(spreads + variances.sum())] = UNSHARED
    if subsets.removes:  # taking away nearly all of a distance would leave mostly rounding
        status[spreads > 0.99 * variances.sum()] = UNSHARED
    if np.isnan(variances).any():
        return
    n_train, n_test = view.n_train, outputs.shape[2]
    reorders = n_train > _CACHED_ROWS
    queries = near_together(values[:, n_train:]) if reorders else np.arange(n_test)
    cells = _CELLS_READ_WHOLE if subsets.removes else _CELLS
    step = min(max(cells // n_train, 1), _MOST_SLOTS, n_test)
    orders = new_orders(step, values, n_train, TILE_ROWS if reorders else 1)
    nearest = aligned((max(voting.k, 5) + 1) * DOUBLES)
    adds_one = subsets.changes.all_single and not subsets.removes
    ballot = new_ballot(voting, view.n_rows, lanes, spreads) if adds_one else None
    for first in range(0, n_test, step):
        rows, left = n_train + queries[first : first + step], np.ones((len(pack_starts) // 2 * 2, step), bool)
        begin(orders, rows)
        if ballot:
            vote_where_sure(voting, ballot, rows, first, orders, outputs, left)
        _scan(voting, lanes, pack_starts, rows, first, orders, subsets.removes, nearest, outputs, left)
    if reorders:
        places = np.argsort(queries)
        for own in outputs:
            own[:] = own.take(places, axis=1)
