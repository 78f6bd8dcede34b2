"""k-NN for all candidates of a large step.

Each test row's distances in the base are sorted once. A column only adds to them, so a scan of the nearest few
settles several candidates at once.
"""

from typing import Any

import numpy as np

from featsift.jit import inner_kernel, kernel
from featsift.scorers.exact.columns import (
    UNSHARED,
    FoldView,
    copy_into,
    fill,
    load_column,
    load_columns,
)
from featsift.scorers.exact.neighbour_votes import FAR, Ballot, vote, vote_evenly
from featsift.scorers.protocol import Subsets
from featsift.scorers.simd import (
    DOUBLES,
    at_most,
    bits_of_double,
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

_SORTED_CELLS = 100_000
# Scans seldom get further than this many rows, or an eighth of them, so the rest are left unsorted.
_FEWEST_SORTED = 2048
_ROWS_A_TEST = 8


@kernel
def _interleave(
    view: FoldView, starts: np.ndarray, items: np.ndarray, spreads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates' columns as (pack, row, column, lane), a lane a candidate, and where each pack starts.

    Narrower candidates are padded with zeros. `spreads` gets each candidate's total variance.
    """
    n_packs = (len(spreads) + DOUBLES - 1) // DOUBLES
    pack_starts = np.zeros(n_packs + 1, np.int64)
    for pack in range(n_packs):
        width = 0
        for subset in range(pack * DOUBLES, min((pack + 1) * DOUBLES, len(spreads))):
            width = max(width, starts[subset + 1] - starts[subset])
        pack_starts[pack + 1] = pack_starts[pack] + view.n_rows * width * DOUBLES
    lanes, values = np.zeros(pack_starts[-1]), np.empty(view.n_rows)
    for subset in range(len(spreads)):
        first = pack_starts[subset // DOUBLES]
        stride = (pack_starts[subset // DOUBLES + 1] - first) // view.n_rows
        for place in range(starts[subset + 1] - starts[subset]):
            variance = load_column(view, np.int64(items[starts[subset] + place]), values)[1]
            spreads[subset] += variance
            if not np.isnan(variance):
                for row in range(view.n_rows):
                    lanes[first + row * stride + place * DOUBLES + subset % DOUBLES] = values[row]
    return lanes, pack_starts


@inner_kernel
def _base_distances(values: np.ndarray, first: int, mask: int, exact: np.ndarray, keys: np.ndarray) -> None:
    """Squared distances from rows `first` onwards to the training rows.

    A key is a distance's leading bits and its row in an int32, which sorts twice as fast as a double.
    """
    for query in range(len(exact)):
        out = exact[query]
        fill(out, 0.0)
        for place in range(len(values)):
            column = values[place]
            own = column[first + query]
            for row in range(len(out)):
                out[row] += (column[row] - own) ** 2
        for row in range(len(out)):
            keys[query, row] = bits_of_double(out[row]) >> 32 & ~mask | row


def _sort_nearest(keys: np.ndarray, mask: int) -> None:
    """Sort the start of each row. The other keys all get the least of their distances, so the order holds."""
    count = max(keys.shape[1] // 8, _FEWEST_SORTED)
    if 2 * count > keys.shape[1]:
        keys.sort(axis=1)
        return
    keys.partition(count, axis=1)
    keys[:, :count].sort(axis=1)
    least, rest = keys[:, count, None] & ~mask, keys[:, count:]
    rest &= mask
    rest |= least


@inner_kernel
def _put_in_order(distances: np.ndarray, keys: np.ndarray, mask: int, spare: np.ndarray) -> None:
    """Each row of `distances` in the order of its keys, so that the many scans read it from one end."""
    for query in range(len(keys)):
        own = distances[query]
        copy_into(spare, own)
        for rank in range(len(own)):
            own[rank] = spare[np.uint64(keys[query, rank] & mask)]


@inner_kernel
def _at_least(key: int, mask: int) -> Any:
    """No row from this key on is nearer than this."""
    return splat(double_from_bits((np.int64(key) & ~mask) << 32))


@inner_kernel
def _scan_five(
    ballot: Ballot, lanes: np.ndarray, own: int, exact: np.ndarray, keys: np.ndarray, nearest: np.ndarray
) -> None:
    """`_scan_any` for the usual case, in registers: one column added, and at most five neighbours."""
    mask, centre = ballot.mask, load(lanes, own * DOUBLES)
    a = b = c = d = e = splat(FAR)
    for first in range(0, len(keys), _ROWS_A_TEST):
        if not at_most(_at_least(keys[np.uint64(first)], mask), e):
            break
        for rank in range(first, min(first + _ROWS_A_TEST, len(keys))):
            row = keys[np.uint64(rank)] & mask
            gap = load(lanes, row * DOUBLES) - centre
            new = with_tag(multiply_add(gap, gap, load_splat(exact, rank)), row, mask)
            e = lesser(e, greater(d, new))
            d = lesser(d, greater(c, new))
            c = lesser(c, greater(b, new))
            b = lesser(b, greater(a, new))
            a = lesser(a, new)
    for place, held in enumerate((a, b, c, d, e)):
        store(nearest, place * DOUBLES, held)


@inner_kernel
def _scan_any(
    ballot: Ballot,
    lanes: np.ndarray,
    stride: int,
    own: int,
    exact: np.ndarray,
    keys: np.ndarray,
    removes: bool,
    nearest: np.ndarray,
) -> None:
    """Fill `nearest` (neighbour, lane) for row `own`, visiting the training rows in the order of `keys`."""
    mask, last = ballot.mask, (ballot.k - 1) * DOUBLES
    zero, sign = splat(0.0), splat(-1.0 if removes else 1.0)
    fill(nearest, FAR)
    worst = splat(FAR)
    for rank, key in enumerate(keys):
        if not removes and not at_most(_at_least(key, mask), worst):
            break
        row = key & mask
        new = load_splat(exact, rank)
        for place in range(0, stride, DOUBLES):
            gap = load(lanes, row * stride + place) - load(lanes, own * stride + place)
            new = multiply_add(gap * sign, gap, new)
        new = with_tag(greater(new, zero), row, mask)
        if at_most(new, worst):
            for place in range(0, last + 1, DOUBLES):
                held = load(nearest, place)
                worst, new = lesser(held, new), greater(held, new)
                store(nearest, place, worst)


@inner_kernel
def _scan(
    ballot: Ballot,
    every_lane: np.ndarray,
    pack_starts: np.ndarray,
    exact: np.ndarray,
    keys: np.ndarray,
    first: int,
    removes: bool,
    nearest: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Vote for test rows `first` onwards, whose sorted base distances and keys these are."""
    n_train = exact.shape[1]
    for pack in range(len(pack_starts) - 1):
        lanes = every_lane[pack_starts[pack] : pack_starts[pack + 1]]
        stride = len(lanes) // (n_train + outputs.shape[2])
        for query in range(len(exact)):
            own = n_train + first + query
            if stride == DOUBLES and ballot.k <= 5 and not removes:
                _scan_five(ballot, lanes, own, exact[query], keys[query], nearest)
            else:
                _scan_any(ballot, lanes, stride, own, exact[query], keys[query], removes, nearest)
            if not ballot.by_distance:
                vote_evenly(ballot, nearest, outputs, pack * DOUBLES, first + query)
                continue
            for lane in range(min(DOUBLES, len(outputs) - pack * DOUBLES)):
                vote(ballot, nearest[lane:], np.int64(DOUBLES), outputs, pack * DOUBLES + lane, first + query)


def predict_together(
    ballot: Ballot, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray
) -> None:
    values, _, variances = load_columns(view, subsets.base)
    spreads = np.zeros(len(subsets))
    lanes, pack_starts = _interleave(view, subsets.changes.starts, subsets.changes.items, spreads)
    status[np.isnan(spreads + variances.sum())] = UNSHARED
    if subsets.removes:  # taking away nearly all of a distance would leave mostly rounding
        status[spreads > 0.99 * variances.sum()] = UNSHARED
    if np.isnan(variances).any():
        return
    step = min(max(_SORTED_CELLS // view.n_train, 1), outputs.shape[2])
    buffers = np.empty((step, view.n_train)), np.empty((step, view.n_train), np.int32)
    nearest, spare = np.empty((max(ballot.k, 5) + 1) * DOUBLES), np.empty(view.n_train)
    for first in range(0, outputs.shape[2], step):
        exact, keys = (buffer[: outputs.shape[2] - first] for buffer in buffers)
        _base_distances(values, view.n_train + first, ballot.mask, exact, keys)
        _sort_nearest(keys, ballot.mask)
        _put_in_order(exact, keys, ballot.mask, spare)
        _scan(ballot, lanes, pack_starts, exact, keys, first, subsets.removes, nearest, outputs)
