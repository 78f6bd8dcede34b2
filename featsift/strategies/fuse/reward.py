"""The k-NN AUC reward: how well a few rows' targets are ranked by the mean target of their neighbours."""

from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel, vector_kernel
from featsift.kernels.nearest import (
    PADDING,
    QUERIES,
    Workspace,
    keep_least,
    make_workspace,
    measure_remoteness,
    pack_references,
    rows_within,
    tagged,
    upper_bound,
)
from featsift.kernels.simd import bits_of_double
from featsift.strategies.fuse.reward_data import RewardData
from featsift.strategies.fuse.rng import below

# A float32 widened to a double leaves this much room for a row's number.
_ROW_BITS = (1 << 24) - 1


class Buffers(NamedTuple):
    """All that a reward writes to. Kernels that allocate nothing compile much faster."""

    columns: np.ndarray
    queries: np.ndarray
    dense: np.ndarray  # the subset's columns of a sparse table; its length is the room for columns
    nearest: np.ndarray
    votes: np.ndarray  # (target, query)
    truth: np.ndarray  # of the queries, as are the weights
    weights: np.ndarray


def new_buffers(data: RewardData, most_columns: int) -> tuple[Buffers, Workspace]:
    n_queries = data.stratum_draws.sum()
    return Buffers(
        np.empty(len(data.forced) + len(data.unit_columns), np.int32),
        np.empty(n_queries, np.int32),
        np.empty((most_columns, 0 if len(data.matrix) else data.matrix.shape[1]), np.float32),
        np.empty(data.k),
        np.empty((data.targets.shape[1], n_queries)),
        np.empty(n_queries),
        np.empty(n_queries),
    ), make_workspace(data.n_references, most_columns)


@inner_kernel
def design_columns(data: RewardData, units: np.ndarray, columns: np.ndarray) -> int:
    """Put the forced columns and those of `units` in `columns`, and return how many they are."""
    count = 0
    for column in data.forced:
        columns[count] = column
        count += 1
    for unit in units:
        for place in range(data.unit_starts[unit], data.unit_starts[unit + 1]):
            columns[count] = data.unit_columns[place]
            count += 1
    return count


@inner_kernel
def draw_rows(data: RewardData, state: np.ndarray, queries: np.ndarray) -> int:
    """Fill `queries` from each stratum without repeats (Floyd's method); return the window's first row."""
    filled = 0
    for stratum in range(len(data.stratum_draws)):
        start, begun = data.stratum_starts[stratum], filled
        size = data.stratum_starts[stratum + 1] - start
        for last in range(size - data.stratum_draws[stratum], size):
            row = data.stratum_rows[start + below(state, last + 1)]
            repeated = False
            for earlier in range(begun, filled):
                repeated |= queries[earlier] == row
            queries[filled] = data.stratum_rows[start + last] if repeated else row
            filled += 1
    return PADDING * below(state, (len(data.weights) - data.n_references) // PADDING + 1)


@inner_kernel
def _densify(data: RewardData, columns: np.ndarray, matrix: np.ndarray) -> None:
    """Put these columns of a sparse table in `matrix`; `columns` is renumbered to match it."""
    for place in range(len(columns)):
        for row in range(matrix.shape[1]):
            matrix[place, row] = 0.0
        for entry in range(data.sparse_starts[columns[place]], data.sparse_starts[columns[place] + 1]):
            matrix[place, data.sparse_rows[entry]] = data.sparse_values[entry]
        columns[place] = place


@vector_kernel
def concordance(truth: np.ndarray, votes: np.ndarray, weights: np.ndarray, tie_credit: float) -> float:
    """The weighted share of pairs with unequal `truth` that `votes` orders rightly; NaN if there are none."""
    right = total = 0.0
    for i in range(len(truth)):
        for j in range(len(truth)):
            pair = weights[i] * weights[j] if truth[i] < truth[j] else 0.0
            credit = tie_credit if votes[i] == votes[j] else 0.0
            right += pair * (1.0 if votes[i] < votes[j] else credit)
            total += pair
    return right / total


@inner_kernel
def _mean_concordance(data: RewardData, buffers: Buffers) -> float:
    queries, votes, truth, weights = buffers.queries, buffers.votes, buffers.truth, buffers.weights
    total, counted = 0.0, 0
    for target in range(len(votes)):
        for query in range(len(queries)):
            truth[query], weights[query] = data.targets[queries[query], target], data.weights[queries[query]]
        value = concordance(truth, votes[target], weights, data.tie_credit)
        if value >= 0:  # not NaN
            total += value
            counted += 1
    return total / counted if counted else 0.5


@inner_kernel
def _find_nearest(work: Workspace, slot: int, nearest: np.ndarray) -> int:
    """Fill `nearest` with tagged rows; return how many, which is fewer only if the other rows are barred."""
    for place in range(len(nearest)):
        nearest[place] = np.inf
    count = rows_within(work, slot, upper_bound(work, slot, len(nearest)))
    for place in range(count):
        row = np.int64(work.rows[place])
        keep_least(nearest, tagged(np.float64(work.remoteness[slot, row]), row, _ROW_BITS))
    return min(count, len(nearest))


@inner_kernel
def knn_auc(data: RewardData, columns: np.ndarray, first: int, buffers: Buffers, work: Workspace) -> float:
    """The reward of these design columns, with neighbours from the window that starts at row `first`."""
    if len(columns) == 0:
        return data.tie_credit  # every pair ties
    matrix, queries, nearest, votes = data.matrix, buffers.queries, buffers.nearest, buffers.votes
    if len(matrix) == 0:
        matrix = buffers.dense
        _densify(data, columns, matrix)
    pack_references(matrix, columns, first, data.n_references, work)
    for query in range(len(queries)):
        slot = query % QUERIES
        if slot == 0:
            measure_remoteness(matrix, columns, queries[query : query + QUERIES], data.n_references, work)
        group = data.group_of[queries[query]]
        for member in range(data.group_starts[group], data.group_starts[group + 1]):
            row = data.group_rows[member] - first
            if 0 <= row < data.n_references:
                work.remoteness[slot, row] = np.inf
        found = _find_nearest(work, slot, nearest)
        for target in range(len(votes)):
            vote = weight = 0.0
            for place in range(found):
                row = first + (bits_of_double(nearest[place]) & _ROW_BITS)
                vote += data.weights[row] * data.targets[row, target]
                weight += data.weights[row]
            # In float32, the same neighbours in another order give the same vote.
            votes[target, query] = np.float32(vote / weight) if found else 0.0
    return _mean_concordance(data, buffers)
