"""A first pass for `neighbour_scan` in the usual case: classes, one column added, at most five even votes.

It runs in 32 bits, with twice the lanes, and each distance carries its row's class in place of the row. Where the
last neighbour and the next row are too close to tell apart, it leaves the test row to the scan in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel
from featsift.kernels.nearest import aligned
from featsift.kernels.simd import (
    DOUBLES,
    FLOATS,
    at_most,
    double_from_bits,
    load,
    load_splat,
    multiply_add,
    splat,
    store,
)
from featsift.kernels.simd_integers import (
    bits_of_floats,
    count_tags,
    floats_from_bits,
    greater_integers,
    lesser_integers,
    with_tags,
)
from featsift.kernels.simd_math import store_narrowed
from featsift.scorers.knn.order import Orders, extend
from featsift.scorers.knn.votes import Voting

_CLASS_MASK = 31
_LARGEST = 1e30  # variance, so that no training value overflows. A distance that does is left in doubt
_FAR = np.float32(3e37)
# With the tag, float32 errs on a squared distance d from a value x by less than 2^-14.7 d + 2^-31 x².
_RELATIVE, _OF_SQUARE, _UNDERFLOW = np.float32(1 + 2**-13), np.float32(2**-29), np.float32(1e-30)
_ROWS_A_TEST = 8
_BUSY_RANKS = 256  # beyond them, it pays to look before inserting
_MOST_DOUBTS = 12  # more than one test row in four, beyond these, means that a pack's distances often tie


class Ballot(NamedTuple):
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
            store_narrowed(lanes, at, load(wide, source + row * DOUBLES))


def new_ballot(voting: Voting, n_rows: int, wide: np.ndarray, variances: np.ndarray) -> Ballot | None:
    """`wide` has one column for each candidate, as `neighbour_scan` packs them. None unless this pass applies."""
    fits = voting.k <= 5 and len(voting.targets) <= _CLASS_MASK + 1 and not (variances > _LARGEST).any()
    if not (voting.classes and fits) or voting.by_distance:
        return None
    lanes = aligned(-(-len(variances) // FLOATS) * FLOATS * n_rows, np.float32)
    _narrow(wide, n_rows, lanes)
    classes, shares = voting.targets.argmax(axis=0).astype(np.int32), np.arange(voting.k + 1) / voting.k
    return Ballot(lanes, classes, shares, aligned(7 * FLOATS, np.int32))


@inner_kernel
def _limit(bits: Any, centre: Any) -> Any:
    """A row beyond this is truly farther than one at the distance with these bits."""
    floor = multiply_add(centre * splat(_OF_SQUARE), centre, splat(_UNDERFLOW))
    return multiply_add(floats_from_bits(bits), splat(_RELATIVE), floor)


@inner_kernel
def _with_column(lanes: np.ndarray, centre: Any, rough: np.ndarray, rank: int, row: int) -> Any:
    offset = load(lanes, row * FLOATS) - centre
    return bits_of_floats(multiply_add(offset, offset, load_splat(rough, rank)))


@inner_kernel
def _scan_six(
    ballot: Ballot, lanes: np.ndarray, centre: Any, mask: int, rough: np.ndarray, keys: np.ndarray, busy: int
) -> bool:
    """Improve `ballot.nearest` with the rows of `keys`. True if no later row can be within the fifth's limit."""
    nearest, class_mask, settled = ballot.nearest, splat(np.int32(_CLASS_MASK)), False
    a, b, c = load(nearest, 0), load(nearest, FLOATS), load(nearest, 2 * FLOATS)
    d, e, f = load(nearest, 3 * FLOATS), load(nearest, 4 * FLOATS), load(nearest, 5 * FLOATS)
    for first in range(0, len(keys), _ROWS_A_TEST):
        at_least = np.float32(double_from_bits(keys[np.uint64(first)] & ~mask))
        limit = _limit(e, centre)
        if not at_most(splat(at_least), limit):
            settled = True
            break
        if busy <= first <= len(keys) - _ROWS_A_TEST:
            least = bits_of_floats(splat(_FAR))
            for step in range(_ROWS_A_TEST):
                row = keys[np.uint64(first + step)] & mask
                least = lesser_integers(least, _with_column(lanes, centre, rough, first + step, row))
            if not at_most(floats_from_bits(least), limit):
                continue
        for rank in range(first, min(first + _ROWS_A_TEST, len(keys))):
            row = keys[np.uint64(rank)] & mask
            bits = _with_column(lanes, centre, rough, rank, row)
            new = with_tags(bits, load_splat(ballot.classes, row), class_mask)
            f = lesser_integers(f, greater_integers(e, new))
            e = lesser_integers(e, greater_integers(d, new))
            d = lesser_integers(d, greater_integers(c, new))
            c = lesser_integers(c, greater_integers(b, new))
            b = lesser_integers(b, greater_integers(a, new))
            a = lesser_integers(a, new)
    for place, held in enumerate((a, b, c, d, e, f)):
        store(nearest, place * FLOATS, held)
    return settled


@inner_kernel
def _vote(ballot: Ballot, k: int, outputs: np.ndarray, first: int, query: int) -> None:
    nearest, class_mask = ballot.nearest, splat(np.int32(_CLASS_MASK))
    for label in range(outputs.shape[1]):
        counts = splat(np.int32(0))
        for place in range(5 - k, 5):
            counts = count_tags(counts, load(nearest, place * FLOATS), splat(np.int32(label)), class_mask)
        store(nearest, 6 * FLOATS, counts)
        for lane in range(min(FLOATS, len(outputs) - first)):
            share = ballot.shares[np.uint64(nearest[6 * FLOATS + lane])]
            outputs[np.uint64(first + lane), label, np.uint64(query)] = share


@inner_kernel
def vote_where_sure(
    voting: Voting,
    ballot: Ballot,
    rows: np.ndarray,
    first: int,
    orders: Orders,
    outputs: np.ndarray,
    left: np.ndarray,
) -> None:
    """Vote for these test `rows`, in the places of `outputs` from `first` onwards.

    Clears `left` (pack of doubles, slot) where those votes are sure.
    """
    n_train, nearest, half = len(ballot.classes), ballot.nearest, (1 << DOUBLES) - 1
    for pack in range(len(left) // 2):
        lanes, n_doubts = ballot.lanes[pack * (n_train + outputs.shape[2]) * FLOATS :], 0
        used = (1 << min(FLOATS, len(outputs) - pack * FLOATS)) - 1
        for slot in range(len(rows)):
            for place in range(6):  # with fewer than five neighbours, the first places are taken
                store(nearest, place * FLOATS, bits_of_floats(splat(_FAR * (place >= 5 - voting.k))))
            centre, done, settled = load(lanes, rows[slot] * FLOATS), 0, False
            while not settled and done < orders.keys.shape[1]:
                if done == orders.length[slot]:
                    extend(orders, slot, rows[slot])
                end = orders.length[slot]
                rough, keys = orders.rough[slot, done:end], orders.keys[slot, done:end]
                settled = _scan_six(ballot, lanes, centre, voting.mask, rough, keys, _BUSY_RANKS - done)
                done = end
            _vote(ballot, voting.k, outputs, pack * FLOATS, first + slot)
            limit = _limit(load(nearest, 4 * FLOATS), centre)
            doubts = at_most(floats_from_bits(load(nearest, 5 * FLOATS)), limit) & used
            left[2 * pack, slot], left[2 * pack + 1, slot] = doubts & half, doubts >> DOUBLES
            n_doubts += doubts != 0
            if n_doubts > _MOST_DOUBTS + slot // 4:
                break
