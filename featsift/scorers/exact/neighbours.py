"""k-NN classifier and regressor, in two ways that find the same neighbours.

Alone, a subset gets a float32 product, and the few rows that might be nearest are measured exactly. A large step
goes to `neighbour_scan`. Of equally distant rows the earliest is taken.
"""

from typing import Any

import numpy as np

from featsift.jit import kernel, vector_kernel
from featsift.scorers.exact.columns import (
    DOUBTFUL,
    FoldView,
    dot,
    fill,
    load_column,
    load_columns,
)
from featsift.scorers.exact.model import FoldModel, Training
from featsift.scorers.exact.neighbour_scan import predict_together
from featsift.scorers.exact.neighbour_votes import FAR, Ballot, vote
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

# Sorting the base's distances costs about as much as scoring this many subsets alone.
_WORTH_SORTING = 40
_LINE = 8  # doubles in a cache line, which is what a transposition should write at a time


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
    points, values = np.empty((n_rows, width)), np.empty((_LINE, n_rows))
    for first in range(0, width, _LINE):
        count = min(_LINE, width - first)
        for place in range(count):
            if np.isnan(load_column(view, np.int64(columns[first + place]), values[place])[1]):
                return False
        for row in range(n_rows):
            for place in range(count):
                points[row, np.uint64(first + place)] = values[place, row]
    largest = 1e-300
    for row in range(n_rows):
        largest = max(largest, dot(points[row], points[row]))
    matrix, shrink = np.zeros((width, padded(n_rows)), np.float32), 1.0 / np.sqrt(largest)
    places, rows = np.arange(width, dtype=np.int32), np.arange(n_rows, dtype=np.int32)
    for first in range(0, n_rows, 2 * _LINE):
        for place in range(width):
            for row in range(np.uint64(first), np.uint64(min(first + 2 * _LINE, n_rows))):
                matrix[place, row] = points[row, place] * shrink
    work, nearest = make_workspace(n_train, width), np.empty(ballot.k)
    pack_references(matrix, places, np.int64(0), n_train, work)
    slack = (width + 4) * 2.0**-22  # twice what float32 can err by on points within the unit ball
    for row in range(n_train, n_rows):
        slot = (row - n_train) % QUERIES
        if slot == 0:
            measure_remoteness(matrix, places, rows[row : row + QUERIES], n_train, work)
        fill(nearest, FAR)
        for place in range(shortlist(work, slot, ballot.k, slack)):
            other = np.int64(work.rows[place])
            keep_least(nearest, tagged(_squared_distance(points, row, other), other, ballot.mask))
        vote(ballot, nearest, np.int64(1), outputs, subset, row - n_train)
    return True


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
        fill(nearest, FAR)
        for step, place in ((-1, passed[query] - 1), (1, passed[query])):
            while 0 <= place < n_train:
                squared = (values[rows[place]] - values[row]) ** 2
                if tagged(squared, np.int64(0), ballot.mask) > nearest[-1]:
                    break
                keep_least(nearest, tagged(squared, rows[place], ballot.mask))
                place += step
        vote(ballot, nearest, np.int64(1), outputs, subset, query)
        previous, answered = values[row], query


def _ascending(values: np.ndarray) -> np.ndarray:
    """`argsort`, but for the last few bits, at a quarter of the cost."""
    mask = tag_mask(len(values))
    keys = values.view(np.int64) & ~mask | np.arange(len(values))
    keys.view(np.float64).sort()
    return keys & mask


class Neighbours(FoldModel):
    link = "probability"
    chunk_cells = 16_000_000  # each chunk sorts the base's distances again

    def __init__(self, estimator: Any, training: Training) -> None:
        targets = training.y if training.classes is None else training.indicators()
        self.n_outputs, n_train = targets.shape
        by_distance = estimator.weights == "distance"
        self._ballot = Ballot(targets.copy(), int(estimator.n_neighbors), by_distance, tag_mask(n_train))

    def predict(self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray) -> None:
        # A subtraction would not give the exact zeros that weighting by distance looks for.
        inexact = subsets.removes and self._ballot.by_distance
        if len(subsets.base) and subsets.siblings >= _WORTH_SORTING and not inexact:
            predict_together(self._ballot, view, subsets, outputs, status)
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
