"""k-NN for all candidates of a large step.

A column only adds to the distances in the base, so a scan of a test row's nearest few settles several
candidates at once.

The usual case (classes, one column added, at most five even votes) gets a first pass in float32, with twice the
lanes, where each distance carries its row's class in place of the row. If the last neighbour and the next row are
too close to tell apart there, the test row is left to the scan in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from featsift.data.ragged import Ragged
from featsift.kernels import simd
from featsift.kernels.jit import inner_kernel
from featsift.kernels.nearest import aligned
from featsift.kernels.simd import DOUBLES, FLOATS
from featsift.kernels.vectors import fill
from featsift.scorers.exact.columns import UNSHARED, FoldView, load_column, load_columns
from featsift.scorers.knn.order import TILE_ROWS, Orders, begin, extend, near_together, new_orders
from featsift.scorers.knn.votes import FAR, Voting, vote, vote_evenly
from featsift.scorers.protocol import Subsets

# Test rows share a pass over the candidates. Their orders must stay in the cache if they are read to the end.
_MOST_SLOTS, _CELLS, _CELLS_READ_WHOLE = 64, 500_000, 100_000
_ROWS_A_TEST = 8
# Beyond this rank, few rows are any candidate's neighbour, and it pays to look before inserting.
_BUSY_RANKS, _BUSY_RANKS_IN_FLOATS = 64, 256
# With more training rows the candidates outgrow the cache, so near test rows go together: they read the same.
# The training rows are then sorted in tiles.
_CACHED_ROWS = 4000

_CLASS_MASK = 31
_LARGEST = 1e30  # variance, so that no training value overflows. A distance that does is left in doubt
_FAR_FLOAT = np.float32(3e37)
# With the tag, float32 errs on a squared distance d from a value x by less than 2^-14.7 d + 2^-31 x².
_RELATIVE, _OF_SQUARE, _UNDERFLOW = np.float32(1 + 2**-13), np.float32(2**-29), np.float32(1e-30)
_MOST_DOUBTS = 12  # more than one test row in four, beyond these, means that a pack's distances often tie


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
    return simd.splat(simd.double_from_bits(key & ~mask))


@inner_kernel
def _with_column(lanes: np.ndarray, at: int, centre: Any, in_base: np.ndarray, rank: int) -> Any:
    offset = simd.load(lanes, at) - centre
    return simd.multiply_add(offset, offset, simd.load_splat(in_base, rank))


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
    centre, settled = simd.load(lanes, own * DOUBLES), False
    a, b, c = simd.load(nearest, 0), simd.load(nearest, DOUBLES), simd.load(nearest, 2 * DOUBLES)
    d, e = simd.load(nearest, 3 * DOUBLES), simd.load(nearest, 4 * DOUBLES)
    for first in range(0, len(keys), _ROWS_A_TEST):
        if not simd.at_most(_at_least(keys[np.uint64(first)], mask), e):
            settled = True
            break
        if busy <= first <= len(keys) - _ROWS_A_TEST:
            least = simd.splat(FAR)
            for step in range(_ROWS_A_TEST):
                row = keys[np.uint64(first + step)] & mask
                least = simd.lesser(least, _with_column(lanes, row * DOUBLES, centre, exact, first + step))
            if not simd.at_most(simd.with_tag(least, 0, mask), e):
                continue
        for rank in range(first, min(first + _ROWS_A_TEST, len(keys))):
            row = keys[np.uint64(rank)] & mask
            new = simd.with_tag(_with_column(lanes, row * DOUBLES, centre, exact, rank), row, mask)
            e = simd.lesser(e, simd.greater(d, new))
            d = simd.lesser(d, simd.greater(c, new))
            c = simd.lesser(c, simd.greater(b, new))
            b = simd.lesser(b, simd.greater(a, new))
            a = simd.lesser(a, new)
    for place, held in enumerate((a, b, c, d, e)):
        simd.store(nearest, place * DOUBLES, held)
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
    zero, sign = simd.splat(0.0), simd.splat(-1.0 if removes else 1.0)
    worst = simd.load(nearest, last)
    for rank, key in enumerate(keys):
        if not removes and not simd.at_most(_at_least(key, mask), worst):
            return True
        row = key & mask
        new = simd.load_splat(exact, rank)
        for place in range(0, stride, DOUBLES):
            offset = simd.load(lanes, row * stride + place) - simd.load(lanes, own * stride + place)
            new = simd.multiply_add(offset * sign, offset, new)
        new = simd.with_tag(simd.greater(new, zero), row, mask)
        if simd.at_most(new, worst):
            for place in range(0, last + 1, DOUBLES):
                held = simd.load(nearest, place)
                worst, new = simd.lesser(held, new), simd.greater(held, new)
                simd.store(nearest, place, worst)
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
                simd.store(nearest, place, simd.splat(FAR))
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


class FloatPass(NamedTuple):
    lanes: np.ndarray  # float32 (pack, row, lane)
    classes: np.ndarray  # int32, of the training rows
    shares: np.ndarray  # of the vote, by the number of neighbours
    nearest: np.ndarray  # int32 (neighbour, lane): six, and a spare vector


@inner_kernel
def _narrow(wide: np.ndarray, n_rows: int, lanes: np.ndarray) -> None:
    """Two packs of doubles make one of floats. A last pack by itself is doubled."""
    n_wide = len(wide) // (n_rows * DOUBLES)
    for half in range(n_wide + n_wide % 2):
        source, target = min(half, n_wide - 1) * n_rows * DOUBLES, half // 2 * n_rows * FLOATS
        for row in range(n_rows):
            at = target + row * FLOATS + half % 2 * DOUBLES
            simd.store(lanes, at, simd.load(wide, source + row * DOUBLES))


def _new_float_pass(voting: Voting, n_rows: int, wide: np.ndarray, variances: np.ndarray) -> FloatPass | None:
    """`wide` has one column for each candidate, as `_interleave` packs them. None unless this pass applies."""
    fits = voting.k <= 5 and len(voting.targets) <= _CLASS_MASK + 1 and not (variances > _LARGEST).any()
    if not (voting.classes and fits) or voting.by_distance:
        return None
    lanes = aligned(-(-len(variances) // FLOATS) * FLOATS * n_rows, np.float32)
    _narrow(wide, n_rows, lanes)
    classes, shares = voting.targets.argmax(axis=0).astype(np.int32), np.arange(voting.k + 1) / voting.k
    return FloatPass(lanes, classes, shares, aligned(7 * FLOATS, np.int32))


@inner_kernel
def _limit(bits: Any, centre: Any) -> Any:
    """A row beyond this is truly farther than one at the distance with these bits."""
    floor = simd.multiply_add(centre * simd.splat(_OF_SQUARE), centre, simd.splat(_UNDERFLOW))
    return simd.multiply_add(simd.floats_from_bits(bits), simd.splat(_RELATIVE), floor)


@inner_kernel
def _scan_six(
    floats: FloatPass,
    lanes: np.ndarray,
    centre: Any,
    mask: int,
    rough: np.ndarray,
    keys: np.ndarray,
    busy: int,
) -> bool:
    """Improve `floats.nearest` with the rows of `keys`. True if no later row can be within the fifth's limit."""
    nearest, settled = floats.nearest, False
    a, b, c = simd.load(nearest, 0), simd.load(nearest, FLOATS), simd.load(nearest, 2 * FLOATS)
    d, e, f = simd.load(nearest, 3 * FLOATS), simd.load(nearest, 4 * FLOATS), simd.load(nearest, 5 * FLOATS)
    for first in range(0, len(keys), _ROWS_A_TEST):
        at_least = np.float32(simd.double_from_bits(keys[np.uint64(first)] & ~mask))
        limit = _limit(e, centre)
        if not simd.at_most(simd.splat(at_least), limit):
            settled = True
            break
        if busy <= first <= len(keys) - _ROWS_A_TEST:
            least = simd.bits_of_floats(simd.splat(_FAR_FLOAT))
            for step in range(_ROWS_A_TEST):
                row = keys[np.uint64(first + step)] & mask
                distances = _with_column(lanes, row * FLOATS, centre, rough, first + step)
                least = simd.lesser(least, simd.bits_of_floats(distances))
            if not simd.at_most(simd.floats_from_bits(least), limit):
                continue
        for rank in range(first, min(first + _ROWS_A_TEST, len(keys))):
            row = keys[np.uint64(rank)] & mask
            bits = simd.bits_of_floats(_with_column(lanes, row * FLOATS, centre, rough, rank))
            new = simd.with_tag(bits, floats.classes[np.uint64(row)], _CLASS_MASK)
            f = simd.lesser(f, simd.greater(e, new))
            e = simd.lesser(e, simd.greater(d, new))
            d = simd.lesser(d, simd.greater(c, new))
            c = simd.lesser(c, simd.greater(b, new))
            b = simd.lesser(b, simd.greater(a, new))
            a = simd.lesser(a, new)
    for place, held in enumerate((a, b, c, d, e, f)):
        simd.store(nearest, place * FLOATS, held)
    return settled


@inner_kernel
def _count_votes(floats: FloatPass, k: int, outputs: np.ndarray, first: int, query: int) -> None:
    nearest = floats.nearest
    for label in range(outputs.shape[1]):
        counts = simd.splat(np.int32(0))
        for place in range(5 - k, 5):
            counts = simd.count_tags(counts, simd.load(nearest, place * FLOATS), label, _CLASS_MASK)
        simd.store(nearest, 6 * FLOATS, counts)
        for lane in range(min(FLOATS, len(outputs) - first)):
            share = floats.shares[np.uint64(nearest[6 * FLOATS + lane])]
            outputs[np.uint64(first + lane), label, np.uint64(query)] = share


@inner_kernel
def _vote_where_sure(
    voting: Voting,
    floats: FloatPass,
    rows: np.ndarray,
    first: int,
    orders: Orders,
    outputs: np.ndarray,
    left: np.ndarray,
) -> None:
    """Vote for these test `rows`, in the places of `outputs` from `first` onwards.

    Clears `left` (pack of doubles, slot) where those votes are sure.
    """
    n_train, nearest, half = len(floats.classes), floats.nearest, (1 << DOUBLES) - 1
    for pack in range(len(left) // 2):
        lanes, n_doubts = floats.lanes[pack * (n_train + outputs.shape[2]) * FLOATS :], 0
        used = (1 << min(FLOATS, len(outputs) - pack * FLOATS)) - 1
        for slot in range(len(rows)):
            for place in range(6):  # with fewer than five neighbours, the first places are taken
                simd.store(
                    nearest,
                    place * FLOATS,
                    simd.bits_of_floats(simd.splat(_FAR_FLOAT * (place >= 5 - voting.k))),
                )
            centre, done, settled = simd.load(lanes, rows[slot] * FLOATS), 0, False
            while not settled and done < orders.keys.shape[1]:
                if done == orders.length[slot]:
                    extend(orders, slot, rows[slot])
                end = orders.length[slot]
                rough, keys = orders.rough[slot, done:end], orders.keys[slot, done:end]
                settled = _scan_six(
                    floats, lanes, centre, voting.mask, rough, keys, _BUSY_RANKS_IN_FLOATS - done
                )
                done = end
            _count_votes(floats, voting.k, outputs, pack * FLOATS, first + slot)
            limit = _limit(simd.load(nearest, 4 * FLOATS), centre)
            doubts = simd.at_most(simd.floats_from_bits(simd.load(nearest, 5 * FLOATS)), limit) & used
            left[2 * pack, slot], left[2 * pack + 1, slot] = doubts & half, doubts >> DOUBLES
            n_doubts += doubts != 0
            if n_doubts > _MOST_DOUBTS + slot // 4:
                break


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
    floats = _new_float_pass(voting, view.n_rows, lanes, spreads) if adds_one else None
    for first in range(0, n_test, step):
        rows, left = n_train + queries[first : first + step], np.ones((len(pack_starts) // 2 * 2, step), bool)
        begin(orders, rows)
        if floats:
            _vote_where_sure(voting, floats, rows, first, orders, outputs, left)
        _scan(voting, lanes, pack_starts, rows, first, orders, subsets.removes, nearest, outputs, left)
    if reorders:
        places = np.argsort(queries)
        for own in outputs:
            own[:] = own.take(places, axis=1)
