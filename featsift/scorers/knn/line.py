"""k-NN for subsets of one column: a test row's neighbours lie beside it in the column's order."""

import numpy as np

from featsift.kernels.jit import inner_kernel, kernel
from featsift.kernels.nearest import keep_least, tag_mask, tagged
from featsift.kernels.simd import bits_of_double, lesser
from featsift.kernels.vectors import fill
from featsift.scorers.exact.columns import DOUBTFUL, FoldView, load_columns
from featsift.scorers.knn.votes import FAR, Voting, vote

_CELLS = 100_000  # sorted in one call


@inner_kernel
def _walk(
    voting: Voting, values: np.ndarray, rows: np.ndarray, start: int, own: float, nearest: np.ndarray
) -> None:
    """Away from the place `start` of the sorted training `rows` in both directions, past all equal distances."""
    fill(nearest, FAR)
    for step, place in ((-1, start - 1), (1, start)):
        while 0 <= place < len(rows):
            squared = (values[rows[place]] - own) ** 2
            if tagged(squared, np.int64(0), voting.mask) > nearest[-1]:
                break
            keep_least(nearest, tagged(squared, rows[place], voting.mask))
            place += step


@inner_kernel
def _take_window(
    voting: Voting, line: np.ndarray, rows: np.ndarray, start: int, own: float, nearest: np.ndarray
) -> bool:
    """`_walk` without a branch, which leaves `nearest` unsorted. False if a row outside may be as near.

    `line` has the values of `rows`, between `k + 1` infinite ones at either end.
    """
    k, first = voting.k, start
    for place in range(start + 1, start + k + 1):
        first += own - line[np.uint64(place)] > line[np.uint64(place + k)] - own
    inside = max(own - line[np.uint64(first + 1)], line[np.uint64(first + k)] - own)
    outside = lesser(own - line[np.uint64(first)], line[np.uint64(first + k + 1)] - own)
    if not outside > inside + 1e-9 * (inside + abs(own)) + 1e-150:
        return False
    for place in range(k):
        nearest[place] = tagged(1.0, rows[np.uint64(first + place - k)], voting.mask)
    return True


@kernel
def _predict(
    voting: Voting, columns: np.ndarray, keys: np.ndarray, mask: int, outputs: np.ndarray, subsets: np.ndarray
) -> None:
    """Each line of `keys` is sorted, and holds a column's rows under `mask`."""
    n_train, n_test, k = voting.targets.shape[1], outputs.shape[2], voting.k
    rows, line, nearest = np.empty(n_train + 1, np.int64), np.empty(n_train + 2 * k + 2), np.empty(k)
    queries, starts = np.empty(n_test + 1, np.int64), np.empty(n_test + 1, np.int64)
    for index in range(len(subsets)):
        values, subset, n_passed, n_queries = columns[index], subsets[index], np.uint64(0), np.uint64(0)
        for key in keys[index]:  # no branch: which rows are test rows cannot be predicted
            row = bits_of_double(key) & mask
            rows[n_passed], queries[n_queries], starts[n_queries] = row, row - n_train, n_passed
            line[n_passed + np.uint64(k + 1)] = values[np.uint64(row)]
            n_passed, n_queries = n_passed + np.uint64(row < n_train), n_queries + np.uint64(row >= n_train)
        fill(line[: k + 1], -np.inf)
        fill(line[n_train + k + 1 :], np.inf)
        previous = np.nan
        for place in range(n_test):
            query, own = queries[place], values[n_train + queries[place]]
            if own == previous:  # a column of few values would otherwise be walked whole for each row
                for output in range(outputs.shape[1]):
                    outputs[subset, output, query] = outputs[subset, output, queries[place - 1]]
                continue
            if voting.by_distance or not _take_window(voting, line, rows, starts[place], own, nearest):
                _walk(voting, values, rows[:n_train], starts[place], own, nearest)
            vote(voting, nearest, np.int64(1), outputs, subset, query)
            previous = own


def predict_on_lines(
    voting: Voting,
    view: FoldView,
    columns: np.ndarray,
    subsets: np.ndarray,
    outputs: np.ndarray,
    status: np.ndarray,
) -> None:
    """Each of `subsets` is made of the column in the same place of `columns`."""
    mask, step = tag_mask(view.n_rows), max(_CELLS // view.n_rows, 1)
    for first in range(0, len(columns), step):
        values, _, variances = load_columns(view, columns[first : first + step])
        own = subsets[first : first + step]
        if (doubtful := np.isnan(variances)).any():
            status[own[doubtful]], values, own = DOUBTFUL, values[~doubtful], own[~doubtful]
        # This is `argsort`, but for the last few bits, at a quarter of the cost.
        keys = (values.view(np.int64) & ~mask | np.arange(view.n_rows)).view(np.float64)
        keys.sort()
        _predict(voting, values, keys, mask, outputs, own)
