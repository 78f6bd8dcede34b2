"""The order in which columns enter the path of an elastic net (Zou and Hastie 2005).

It is of least squares, on one or several responses, which a column joins all at once. Arrays have the shape
(columns, rows) or (responses, rows), and each line has length 1.
"""

import numpy as np

from featsift.cancelling import checkpoint
from featsift.kernels.jit import vector_kernel
from featsift.kernels.vectors import add_scaled, dot
from featsift.stats.lasso import MOST_SWEEPS

_PENALTY_RATIO = 0.9  # from one penalty to the next

# The L2 penalty over the L1 penalty. It lets correlated columns enter together, whose noise then averages out.
RIDGE = 4.0
_LEAST_PENALTY = 0.02  # of the first
_PRECISION = 0.01  # of the penalty


@vector_kernel
def descend_jointly(
    columns: np.ndarray, active: np.ndarray, weights: np.ndarray, residuals: np.ndarray, penalty: float
) -> None:
    """Block coordinate descent on `weights[active]`, in place."""
    slopes = np.empty(len(residuals))
    for _ in range(MOST_SWEEPS):
        largest = 0.0
        for j in active:
            for response in range(len(slopes)):
                slopes[response] = dot(columns[j], residuals[response]) + weights[j, response]
            factor = max(1 - penalty / max(np.sqrt(dot(slopes, slopes)), 1e-300), 0.0) / (1 + RIDGE * penalty)
            for response in range(len(slopes)):
                change = factor * slopes[response] - weights[j, response]
                if change != 0:
                    weights[j, response] += change
                    add_scaled(residuals[response], -change, columns[j])
                    largest = max(largest, abs(change))
        if largest <= _PRECISION * penalty:
            break


def entry_order(columns: np.ndarray, responses: np.ndarray, most: int) -> np.ndarray:
    """Of all columns. The path ends once `most` have entered; the others follow by how near they came."""
    weights, residuals = np.zeros((len(columns), len(responses))), responses.copy()
    entries, slopes = np.zeros(len(columns)), np.linalg.norm(columns @ responses.T, axis=1)
    penalty = first = slopes.max()
    while np.count_nonzero(entries) < min(most, len(columns)) and penalty > _LEAST_PENALTY * first:
        checkpoint()
        penalty *= _PENALTY_RATIO
        active = np.flatnonzero((slopes > _PENALTY_RATIO * penalty) | (entries > 0))
        descend_jointly(columns, active, weights, residuals, penalty)
        sizes = np.linalg.norm(weights[active], axis=1)
        new = (sizes > 0) & (entries[active] == 0)
        # Within a step, by their weights.
        entries[active[new]] = penalty * _PENALTY_RATIO ** -(sizes[new] / (1 + sizes[new]))
        slopes = np.linalg.norm(columns @ residuals.T, axis=1)
    return np.lexsort((-slopes.astype(np.float32), -entries))
