"""The end of a lasso path: where columns that are near the level of noise enter."""

import numpy as np

from featsift.kernels.jit import vector_kernel
from featsift.kernels.vectors import add_scaled, dot

RATIO = 0.9  # from one penalty to the next
KEPT = 8  # the last penalties, which are those that count
LAST = 0.7  # standard errors of correlation with the residual, which let a column in at the last penalty
MOST_PENALTIES, MOST_SWEEPS = 100, 100
PRECISION = 0.003  # of the optimality conditions, as a share of the penalty


@vector_kernel
def path_end(X: np.ndarray, y: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Minimise |y - w X|² / 2 + penalty |w| for falling penalties. X is (columns, rows), centred as y is.

    The path ends at LAST, or with `most` columns. Returns, over the last KEPT penalties, how often each
    column was in, and each residual divided by its penalty. Another column would have entered where its
    product with that exceeds 1 in size.
    """
    width, n_rows = X.shape
    w, squares, residual = np.zeros(width), np.zeros(width), y.copy()
    on_path, duals = np.zeros((KEPT, width), np.int32), np.zeros((KEPT, n_rows))
    penalty, variance = 0.0, 0.0
    for j in range(width):
        penalty, squares[j] = max(penalty, abs(dot(X[j], y))), dot(X[j], X[j])
        variance += squares[j] / (width * n_rows)
    # From above the first entry, so that a path without signal also has all its penalties.
    penalty = max(penalty, LAST * np.sqrt(variance * dot(y, y)) / RATIO**KEPT)
    for step in range(MOST_PENALTIES if penalty > 1e-9 else 0):
        penalty *= RATIO
        _descend(X, squares, w, residual, penalty)
        count = 0
        for j in range(width):
            on_path[step % KEPT, j] = w[j] != 0
            count += w[j] != 0
        for i in range(n_rows):
            duals[step % KEPT, i] = residual[i] / penalty
        if count >= most or penalty**2 <= LAST**2 * variance * dot(residual, residual):
            break
    times = np.zeros(width, np.int32)
    for step in range(KEPT):
        for j in range(width):
            times[j] += on_path[step, j]
    return times, duals


@vector_kernel
def _descend(X: np.ndarray, squares: np.ndarray, w: np.ndarray, residual: np.ndarray, penalty: float) -> None:
    for _ in range(MOST_SWEEPS):
        largest = 0.0
        for j in range(len(w)):
            slope = dot(X[j], residual) + w[j] * squares[j]
            # The margin keeps rounding from giving a weight to the copy of a column in the model.
            excess = abs(slope) - penalty
            new = np.sign(slope) * excess / squares[j] if excess > 1e-6 * penalty else 0.0
            change = new - w[j]
            if change != 0:
                w[j] = new
                add_scaled(residual, -change, X[j])
                largest = max(largest, abs(change) * squares[j])
        if largest <= PRECISION * penalty:
            break
