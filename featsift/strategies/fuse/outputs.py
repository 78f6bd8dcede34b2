"""From the log to a ranking of the units."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from featsift.kernels.jit import inner_kernel
from featsift.strategies.fuse.log import Log
from featsift.strategies.fuse.tree import COUNT, STOP_SIZES, SUM, credit_global

_RIDGE_PENALTY = 1.0


@inner_kernel
def _merge(rave: np.ndarray, starts: np.ndarray, items: np.ndarray, rewards: np.ndarray) -> None:
    for iteration in range(len(rewards)):
        credit_global(rave, items[starts[iteration] : starts[iteration + 1]], rewards[iteration])


def merge(rave: np.ndarray, log: Log) -> None:
    _merge(rave, log.subsets.starts, log.subsets.items, log.rewards)


def rave_scores(rave: np.ndarray) -> np.ndarray:
    """Each unit's mean reward; -inf if it was never drawn."""
    counts, sums = rave[COUNT, :-STOP_SIZES], rave[SUM, :-STOP_SIZES]
    return np.divide(sums, counts, out=np.full(len(sums), -np.inf), where=counts > 0)


@inner_kernel
def _add_gram_product(starts: np.ndarray, items: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out += A'A weights, where row i of the 0/1 matrix A marks the units of iteration i."""
    for iteration in range(len(starts) - 1):
        units = items[starts[iteration] : starts[iteration + 1]]
        total = 0.0
        for unit in units:
            total += weights[np.uint32(unit)]
        for unit in units:
            out[np.uint32(unit)] += total


def effect_scores(logs: Iterable[Log], rave: np.ndarray, pairs: np.ndarray | None = None) -> np.ndarray:
    """Each unit's weight in a ridge regression of the rewards on which units were present.

    Solved by conjugate gradients. Each step reads `logs` anew, unless `pairs` has the lower triangle of A'A.
    """
    counts, sums = rave[COUNT, :-STOP_SIZES], rave[SUM, :-STOP_SIZES]
    n_iterations = max(rave[COUNT, -STOP_SIZES:].sum(), 1)
    shares = counts / n_iterations
    if pairs is not None:
        gram, lower = np.zeros((len(counts), len(counts))), np.tril_indices(len(counts))
        gram[lower] = gram.T[lower] = pairs

    def centred_gram_times(weights: np.ndarray) -> np.ndarray:
        out = _RIDGE_PENALTY * weights - counts * (shares * weights).sum()
        if pairs is not None:
            return out + gram @ weights
        for log in logs:
            _add_gram_product(log.subsets.starts, log.subsets.items, weights, out)
        return out

    shape = (len(counts), len(counts))
    diagonal = counts * (1 - shares) + _RIDGE_PENALTY
    weights, _ = cg(
        LinearOperator(shape, centred_gram_times, dtype=float),
        sums - shares * rave[SUM, -STOP_SIZES:].sum(),
        M=LinearOperator(shape, lambda residual: residual / diagonal, dtype=float),
        rtol=1e-7,
        maxiter=500,
    )
    return np.where(counts > 0, weights, -np.inf)


def _actions_at(path: list[int], log: Log) -> np.ndarray:
    """What was played at the node of these units, which several orders reach. -1 is the stopping feature."""
    size, items = len(path), log.subsets.items
    passed = np.flatnonzero(log.depths + log.stopped > size)
    for place in range(size):
        passed = passed[np.isin(items[log.subsets.starts[passed] + place], path)]
    actions, went_on = np.full(len(passed), -1), log.depths[passed] > size
    actions[went_on] = items[log.subsets.starts[passed[went_on]] + size]
    return actions


def most_visited_path(logs: Iterable[Log]) -> list[int]:
    """From the root along the arm most played in all trees together, to the stopping feature or a leaf."""
    path: list[int] = []
    while True:
        played = Counter(action for log in logs for action in _actions_at(path, log).tolist())
        action = played.most_common(1)[0][0] if played else -1
        if action < 0:
            return path
        path.append(action)
