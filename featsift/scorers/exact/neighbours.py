"""k-NN classifier and regressor, in two ways that find the same neighbours.

Alone, a subset gets a float32 product, and the few rows that might be nearest are measured exactly. In a large
step, each test row's distances in the base are sorted once; a column only adds to them, so a scan of the
nearest few settles several candidates at once. Of equally distant rows the earliest is taken.
"""

from typing import Any, NamedTuple

import numpy as np

from featsift.jit import inner_kernel, kernel, vector_kernel
from featsift.scorers.exact.columns import (
    DOUBTFUL,
    UNSHARED,
    FoldView,
    copy_into,
    dot,
    fill,
    load_column,
    load_columns,
)
from featsift.scorers.exact.model import FoldModel, Training
from featsift.scorers.nearest import (
    QUERIES,
    keep_least,
    make_workspace,
    measure_remoteness,
    pack_references,
    padded,
    shortlist,
    tag_mask,
    tagged,
)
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
    look_up_tags,
    multiply_add,
    splat,
    store,
    with_tag,
)

# Sorting the base's distances costs about as much as scoring this many subsets alone.
_WORTH_SORTING = 40
_SORTED_CELLS = 100_000
_FAR = 1e300
_ROWS_A_TEST = 8


class Ballot(NamedTuple):
    targets: np.ndarray  # (output, training rows)
    k: int
    by_distance: bool
    mask: int


@inner_kernel
def _vote(
    ballot: Ballot, nearest: np.ndarray, stride: int, outputs: np.ndarray, subset: int, query: int
) -> None:
    """The mean target of the tagged rows at every `stride`-th place of `nearest`."""
    touching = bits_of_double(nearest[0]) & ~ballot.mask == 0
    for output in range(outputs.shape[1]):
        vote = total = 0.0
        for place in range(ballot.k):
            bits, weight = bits_of_double(nearest[np.uint64(place * stride)]), 1.0
            if ballot.by_distance:
                squared = double_from_bits(bits & ~ballot.mask)
                weight = np.float64(squared == 0) if touching else 1.0 / np.sqrt(squared)
            vote += weight * ballot.targets[output, np.uint64(bits & ballot.mask)]
            total += weight
        outputs[subset, output, query] = vote / total


@inner_kernel
def _vote_evenly(ballot: Ballot, nearest: np.ndarray, outputs: np.ndarray, first: int, query: int) -> None:
    """`_vote` without weights, for all lanes at once: those of the subsets from `first` onwards.

    The last vector of `nearest` is spare.
    """
    count, votes = splat(np.float64(ballot.k)), nearest[-DOUBLES:]
    for output in range(outputs.shape[1]):
        targets, total = ballot.targets[output], splat(0.0)
        for place in range(ballot.k):
            total = total + look_up_tags(targets, nearest, place * DOUBLES, ballot.mask)
        store(votes, 0, total / count)
        for lane in range(min(DOUBLES, len(outputs) - first)):
            outputs[np.uint64(first + lane), output, np.uint64(query)] = votes[lane]


@vector_kernel
def _squared_distance(points: np.ndarray, one: int, other: int) -> float:
    result = 0.0
    for column in range(points.shape[1]):
        result += (points[one, column] - points[other, column]) ** 2
    return result


@kernel
def _predict_alone(
    ballot: Ballot, view: FoldView, columns: np.ndarray, outputs: np.ndarray, subset: int
) -> bool:
    n_train, n_rows, width = view.n_train, view.n_rows, len(columns)
    points, values = np.empty((n_rows, width)), np.empty(n_rows)
    for place in range(width):
        if np.isnan(load_column(view, np.int64(columns[place]), values)[1]):
            return False
        for row in range(n_rows):
            points[row, place] = values[row]
    largest = 1e-300
    for row in range(n_rows):
        largest = max(largest, dot(points[row], points[row]))
    matrix, shrink = np.zeros((width, padded(n_rows)), np.float32), 1.0 / np.sqrt(largest)
    places, rows = np.empty(width, np.int32), np.empty(n_rows, np.int32)
    for row in range(n_rows):
        rows[row] = row
        for place in range(width):
            matrix[place, row], places[place] = points[row, place] * shrink, place
    work, nearest = make_workspace(n_train, width), np.empty(ballot.k)
    pack_references(matrix, places, np.int64(0), n_train, work)
    slack = (width + 4) * 2.0**-22  # twice what float32 can err by on points within the unit ball
    for row in range(n_train, n_rows):
        slot = (row - n_train) % QUERIES
        if slot == 0:
            measure_remoteness(matrix, places, rows[row : row + QUERIES], n_train, work)
        fill(nearest, _FAR)
        for place in range(shortlist(work, slot, ballot.k, slack)):
            other = np.int64(work.rows[place])
            keep_least(nearest, tagged(_squared_distance(points, row, other), other, ballot.mask))
        _vote(ballot, nearest, np.int64(1), outputs, subset, row - n_train)
    return True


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
    a = b = c = d = e = splat(_FAR)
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
    fill(nearest, _FAR)
    worst = splat(_FAR)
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
                _vote_evenly(ballot, nearest, outputs, pack * DOUBLES, first + query)
                continue
            for lane in range(min(DOUBLES, len(outputs) - pack * DOUBLES)):
                _vote(
                    ballot, nearest[lane:], np.int64(DOUBLES), outputs, pack * DOUBLES + lane, first + query
                )


@kernel
def _predict_on_a_line(
    ballot: Ballot, values: np.ndarray, order: np.ndarray, outputs: np.ndarray, subset: int
) -> None:
    """For one column, whose rows are in `order`: walk away from each test row in both directions."""
    n_train, nearest = ballot.targets.shape[1], np.empty(ballot.k)
    rows, passed = np.empty(n_train, np.int64), np.empty(len(values) - n_train, np.int64)
    count = 0
    for row in order:
        if row < n_train:
            rows[count] = row
            count += 1
        else:
            passed[row - n_train] = count
    previous, answered = np.nan, 0
    for row in order:
        if row < n_train:
            continue
        query = row - n_train
        if values[row] == previous:  # a column of few values would otherwise be walked whole for each row
            for output in range(outputs.shape[1]):
                outputs[subset, output, query] = outputs[subset, output, answered]
            continue
        fill(nearest, _FAR)
        for step, place in ((-1, passed[query] - 1), (1, passed[query])):
            while 0 <= place < n_train:
                squared = (values[rows[place]] - values[row]) ** 2
                if tagged(squared, np.int64(0), ballot.mask) > nearest[-1]:
                    break
                keep_least(nearest, tagged(squared, rows[place], ballot.mask))
                place += step
        _vote(ballot, nearest, np.int64(1), outputs, subset, query)
        previous, answered = values[row], query


def _ascending(values: np.ndarray) -> np.ndarray:
    """`argsort`, but for the last few bits, at a quarter of the cost."""
    mask = tag_mask(len(values))
    keys = values.view(np.int64) & ~mask | np.arange(len(values))
    keys.view(np.float64).sort()
    return keys & mask


class Neighbours(FoldModel):
    link = "probability"

    def __init__(self, estimator: Any, training: Training) -> None:
        targets = training.y if training.classes is None else training.indicators()
        self.n_outputs, n_train = targets.shape
        by_distance = estimator.weights == "distance"
        self._ballot = Ballot(targets.copy(), int(estimator.n_neighbors), by_distance, tag_mask(n_train))

    def predict(self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray) -> None:
        # A subtraction would not give the exact zeros that weighting by distance looks for.
        inexact = subsets.removes and self._ballot.by_distance
        if len(subsets.base) and subsets.siblings >= _WORTH_SORTING and not inexact:
            self._predict_together(view, subsets, outputs, status)
            return
        for index, columns in enumerate(subsets.spelt_out().changes):
            if len(columns) == 1:
                (values,), _, (variance,) = load_columns(view, columns)
                if scored := not np.isnan(variance):
                    _predict_on_a_line(self._ballot, values, _ascending(values), outputs, index)
            else:
                scored = _predict_alone(self._ballot, view, columns, outputs, index)
            if not scored:
                status[index] = DOUBTFUL

    def _predict_together(
        self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray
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
        nearest, spare = np.empty((max(self._ballot.k, 5) + 1) * DOUBLES), np.empty(view.n_train)
        for first in range(0, outputs.shape[2], step):
            exact, keys = (buffer[: outputs.shape[2] - first] for buffer in buffers)
            _base_distances(values, view.n_train + first, self._ballot.mask, exact, keys)
            keys.sort(axis=1)
            _put_in_order(exact, keys, self._ballot.mask, spare)
            _scan(self._ballot, lanes, pack_starts, exact, keys, first, subsets.removes, nearest, outputs)
