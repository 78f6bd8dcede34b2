"""The training rows in order of their distance from a test row, as far out as a scan asks for them.

Most scans end within a few hundred rows, so the order is made a shell at a time, and only roughly: a counting
sort on each distance's leading bits. Among many rows even that costs more than the scans, so there it sorts tiles
of rows that lie together, each by its nearest.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from featsift.kernels import simd
from featsift.kernels.jit import inner_kernel
from featsift.kernels.nearest import aligned
from featsift.kernels.simd import DOUBLES
from featsift.scorers.knn.votes import FAR

_WORD = 64
TILE_ROWS = 8  # unless each row is a tile by itself
# A bucket spans 1/32 of a doubling of the squared distance. Three in four lie within a shell's radius.
_SHIFT, _BUCKETS, _BUCKETS_WITHIN = 47, 256, 192
_SAMPLES = 16
_TOGETHER = 4  # test rows that share a pass over the training rows
_GROWTH = 3  # in tiles, from one shell to the next
_NOWHERE = 2 * FAR**0.5  # where the padding lies


class Orders(NamedTuple):
    """The orders of several test rows. A row's slot is its place along the first axis of the first six arrays."""

    exact: np.ndarray  # squared distances, in order
    rough: np.ndarray  # the same in float32
    keys: np.ndarray  # the bits of a distance that no later row is within, tagged with the row
    length: np.ndarray  # how many rows are in order so far
    radius: np.ndarray  # those are the tiles within this squared distance
    one_in: np.ndarray  # the next shell is to reach one tile in so many
    base: np.ndarray  # (column, all rows)
    members: np.ndarray  # the training rows as (tile, place), padded to whole words of tiles
    by_tile: np.ndarray  # their values as (tile, column, place)
    by_place: np.ndarray  # and as (column, place, tile)
    least: np.ndarray  # (_TOGETHER, tile): the distance of its nearest row
    shell: np.ndarray
    buckets: np.ndarray


def near_together(values: np.ndarray) -> np.ndarray:
    """An order of the rows of `values` (column, rows) in which those that follow each other are mostly near."""
    return KDTree(values.T, leafsize=4).indices


def new_orders(n_slots: int, base: np.ndarray, n_train: int, tile: int) -> Orders:
    n_tiles = -(-n_train // tile)
    width = -(-n_tiles // _WORD) * _WORD
    rows = near_together(base[:, :n_train]) if tile > 1 else np.arange(n_train)
    members = np.append(rows, np.full(width * tile - n_train, -1)).reshape(width, tile)
    values = np.where(members < 0, _NOWHERE, base[:, members])
    by_tile, by_place = aligned(values.size), aligned(values.size)
    by_tile[:], by_place[:] = values.swapaxes(0, 1).ravel(), values.swapaxes(1, 2).ravel()
    return Orders(
        np.empty((n_slots, n_tiles * tile)),
        np.empty((n_slots, n_tiles * tile), np.float32),
        np.empty((n_slots, n_tiles * tile), np.int64),
        np.empty(n_slots, np.int64),
        np.empty(n_slots),
        np.empty(n_slots, np.int64),
        base,
        members.clip(0),
        by_tile,
        by_place,
        aligned(_TOGETHER * width).reshape(_TOGETHER, width),
        np.empty(n_tiles, np.int32),
        np.empty(_BUCKETS, np.int64),
    )


@inner_kernel
def _add_square(total: Any, values: Any, centre: Any) -> Any:
    return simd.multiply_add(values - centre, values - centre, total)


@inner_kernel
def _keep_lesser(least: np.ndarray, at: int, low: Any, high: Any, place: int) -> None:
    simd.store(least, at, simd.lesser(low, simd.load(least, at)) if place else low)
    simd.store(least, at + DOUBLES, simd.lesser(high, simd.load(least, at + DOUBLES)) if place else high)


@inner_kernel
def _measure(orders: Orders, own: tuple[int, int, int, int]) -> None:
    """Fill each line of `orders.least` for one of the rows `own`."""
    base, values, (width, n_places) = orders.base, orders.by_place, orders.members.shape
    for place in range(n_places):
        for tile in range(0, width, 2 * DOUBLES):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = simd.splat(0.0)
            for column in range(len(base)):
                at, start = (column * n_places + place) * width + tile, column * base.shape[1]
                low, high = simd.load(values, at), simd.load(values, at + DOUBLES)
                centre = simd.load_splat(base, start + own[0])
                a0, b0 = _add_square(a0, low, centre), _add_square(b0, high, centre)
                centre = simd.load_splat(base, start + own[1])
                a1, b1 = _add_square(a1, low, centre), _add_square(b1, high, centre)
                centre = simd.load_splat(base, start + own[2])
                a2, b2 = _add_square(a2, low, centre), _add_square(b2, high, centre)
                centre = simd.load_splat(base, start + own[3])
                a3, b3 = _add_square(a3, low, centre), _add_square(b3, high, centre)
            for line, (low, high) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                _keep_lesser(orders.least, line * width + tile, low, high, place)


@inner_kernel
def _measure_one(orders: Orders, own: int) -> None:
    base, values, (width, n_places) = orders.base, orders.by_place, orders.members.shape
    for place in range(n_places):
        for tile in range(0, width, 2 * DOUBLES):
            low = high = simd.splat(0.0)
            for column in range(len(base)):
                at = (column * n_places + place) * width + tile
                centre = simd.load_splat(base, column * base.shape[1] + own)
                low = _add_square(low, simd.load(values, at), centre)
                high = _add_square(high, simd.load(values, at + DOUBLES), centre)
            _keep_lesser(orders.least, tile, low, high, place)


@inner_kernel
def _radius_for(distances: np.ndarray, n_tiles: int, one_in: int) -> float:
    """Roughly the distance that one tile in so many is within: the mean of the least of so many."""
    step, total = n_tiles // (_SAMPLES * one_in), 0.0
    for sample in range(_SAMPLES):
        least = FAR
        for draw in range(one_in):
            least = simd.lesser(least, distances[np.uint64((draw * _SAMPLES + sample) * step)])
        total += least
    return total / _SAMPLES


@inner_kernel
def _tiles_between(distances: np.ndarray, inner: float, outer: float, tiles: np.ndarray) -> int:
    count = 0
    for first in range(0, len(distances), _WORD):
        hits = 0
        for part in range(0, _WORD, DOUBLES):
            own = simd.load(distances, first + part)
            hits |= (simd.at_most(own, simd.splat(outer)) & ~simd.at_most(own, simd.splat(inner))) << part
        while hits:
            tiles[np.uint64(count)] = first + simd.lowest_bit(hits)
            count += 1
            hits &= hits - 1
    return count


@inner_kernel
def _bucket_of(distance: float, lowest: int) -> np.uint64:
    return np.uint64(min(max((simd.bits_of_double(distance) >> _SHIFT) - lowest, 0), _BUCKETS - 1))


@inner_kernel
def _write_tile(orders: Orders, own: int, tile: int, bound: int, first: int) -> None:
    """Write a tile's rows, with their distances from row `own`, at the flat position `first` of the orders."""
    base = orders.base
    for place in range(0, TILE_ROWS, DOUBLES):
        distances = simd.splat(0.0)
        for column in range(len(base)):
            values = simd.load(orders.by_tile, (tile * len(base) + column) * TILE_ROWS + place)
            distances = _add_square(distances, values, simd.load_splat(base, column * base.shape[1] + own))
        simd.store(orders.exact, first + place, distances)
        simd.store(orders.rough, first + place, distances)
        simd.store(
            orders.keys,
            first + place,
            simd.load(orders.members, tile * TILE_ROWS + place) + simd.splat(bound),
        )


@inner_kernel
def _append_sorted(
    orders: Orders, slot: int, own: int, least: np.ndarray, tiles: np.ndarray, radius: float
) -> None:
    ends, n_places = orders.buckets, orders.members.shape[1]
    exact, rough, keys = orders.exact[slot], orders.rough[slot], orders.keys[slot]
    lowest = (simd.bits_of_double(radius) >> _SHIFT) - _BUCKETS_WITHIN
    for bucket in range(len(ends)):
        ends[bucket] = 0
    for tile in tiles:
        ends[_bucket_of(least[np.uint64(tile)], lowest)] += n_places
    end = orders.length[slot]
    for bucket in range(len(ends)):
        end += ends[bucket]
        ends[bucket] = end
    for tile in tiles:
        distance = least[np.uint64(tile)]
        bucket = _bucket_of(distance, lowest)
        ends[bucket] -= n_places
        rank, bound = np.uint64(ends[bucket]), (lowest + np.int64(bucket)) << _SHIFT if bucket else 0
        if n_places == 1:
            exact[rank], rough[rank], keys[rank] = distance, distance, bound | tile
        else:
            _write_tile(orders, own, np.int64(tile), bound, slot * len(keys) + ends[bucket])
    orders.length[slot] = end


@inner_kernel
def _add_shell(orders: Orders, slot: int, own: int, least: np.ndarray) -> None:
    one_in = orders.one_in[slot]
    radius = _radius_for(least, len(orders.shell), max(one_in, 2))
    outer = simd.greater(radius, orders.radius[slot]) if one_in > 1 else FAR
    count = _tiles_between(least, orders.radius[slot], outer, orders.shell)
    _append_sorted(orders, slot, own, least, orders.shell[:count], radius)
    orders.radius[slot], orders.one_in[slot] = outer, one_in // _GROWTH


@inner_kernel
def begin(orders: Orders, rows: np.ndarray) -> None:
    """Give each of these test rows a slot, with its first shell."""
    # Scans get further among more rows, about as their square root.
    last, one_in = len(rows) - 1, int(np.sqrt(orders.keys.shape[1]) / 14)
    for slot in range(len(rows)):
        if slot % _TOGETHER == 0:
            own = rows[slot], rows[min(slot + 1, last)], rows[min(slot + 2, last)], rows[min(slot + 3, last)]
            _measure(orders, own)
        orders.length[slot], orders.radius[slot], orders.one_in[slot] = 0, -1.0, one_in
        _add_shell(orders, slot, rows[slot], orders.least[slot % _TOGETHER])


@inner_kernel
def extend(orders: Orders, slot: int, own: int) -> None:
    """Add the next shell, which may be empty, to the order of the test row `own`."""
    _measure_one(orders, own)
    _add_shell(orders, slot, own, orders.least[0])
