"""From the log to a ranking of the units."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from featsift.jit import kernel
from featsift.strategies.fuse.log import Log
from featsift.strategies.fuse.tree import COUNT, STOP_SIZES, SUM, credit_global

_RIDGE_PENALTY = 1.0


@kernel
def _merge(rave: np.ndarray, starts: np.ndarray, items: np.ndarray, rewards: np.ndarray) -> None:
    for iteration in range(len(rewards)):
        credit_global(rave, items[starts[iteration] : starts[iteration + 1]], rewards[iteration])


def merge(rave: np.ndarray, log: Log) -> None:
    _merge(rave, log.subsets.starts, log.subsets.items, log.rewards)


def rave_scores(rave: np.ndarray) -> np.ndarray:
    """Each unit's mean reward; -inf if it was never drawn."""
    counts, sums = rave[COUNT, :-STOP_SIZES], rave[SUM, :-STOP_SIZES]
    return np.divide(sums, counts, out=np.full(len(sums), -np.inf), where=counts > 0)


@kernel
def _add_gram_product(starts: np.ndarray, items: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out += A'A weights, where row i of the 0/1 matrix A marks the units of iteration i."""
    for iteration in range(len(starts) - 1):
        units = items[starts[iteration] : starts[iteration + 1]]
        total = 0.0
        for unit in units:
            total += weights[np.uint32(unit)]
        for unit in units:
            out[np.uint32(unit)] += total


def effect_scores(logs: Sequence[Log], rave: np.ndarray) -> np.ndarray:
    """Each unit's weight in a ridge regression of the rewards on which units were present.

    Solved by conjugate gradients on the sparse log, so that it takes no more memory than that.
    """
    counts, sums = rave[COUNT, :-STOP_SIZES], rave[SUM, :-STOP_SIZES]
    n_iterations = max(rave[COUNT, -STOP_SIZES:].sum(), 1)
    shares = counts / n_iterations

    def centred_gram_times(weights: np.ndarray) -> np.ndarray:
        out = _RIDGE_PENALTY * weights - counts * (shares * weights).sum()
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


def most_visited_path(logs: Sequence[Log]) -> list[int]:
    """From the root along the arm most played in all trees together, to the stopping feature or a leaf."""
    walks = [
        (units[:depth].tolist(), stopped)
        for log in logs
        for units, depth, stopped in zip(log.subsets, log.depths, log.stopped, strict=True)
    ]
    path: list[int] = []
    while True:
        size, node = len(path), set(path)
        walks = [(units, stopped) for units, stopped in walks if len(units) + stopped > size]
        # None is the stopping feature. Several orders of the same units reach one node.
        played = Counter(
            units[size] if len(units) > size else None for units, _ in walks if set(units[:size]) == node
        )
        action = played.most_common(1)[0][0] if played else None
        if action is None:
            return path
        path.append(action)
