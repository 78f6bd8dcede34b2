"""A target's loss as a function of margins, with the compiled gradients that boosting needs.

Arrays are float32, in the shape (outputs, rows). The arithmetic is spelt out, so it is the same on every CPU.
"""

from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel
from featsift.kernels.simd import greater, lesser

SQUARED, LOGISTIC, SOFTMAX = range(3)

_ONE, _HALF, _SIXTH, _ZERO = np.array([1, 1 / 2, 1 / 6, 0], np.float32)
_FARTHEST = np.float32(16)  # of a margin: odds of nine million to one
_HALVINGS = 6
_SHRUNK = np.float32(0.5**_HALVINGS)


class Loss(NamedTuple):
    kind: int
    outcomes: np.ndarray  # standardised numbers, or 0 and 1
    absolute: bool = (
        False  # whether numbers are judged by the absolute error, though fitted by the squared one
    )

    def best_constants(self, weights: np.ndarray) -> np.ndarray:
        """The margin of each output, for a model without features."""
        means = (self.outcomes * weights).sum(axis=1, dtype=np.float64) / weights.sum(dtype=np.float64)
        if self.kind == SQUARED:
            return means
        shares = np.clip(means, np.exp(-_FARTHEST), 1 - np.exp(-np.float64(_FARTHEST)))
        return np.log(shares / (1 - shares) if self.kind == LOGISTIC else shares)

    def by_row(self, margins: np.ndarray) -> np.ndarray:
        if self.kind == SQUARED:
            errors = margins - self.outcomes
            return (np.abs(errors) if self.absolute else errors**2 / 2).sum(axis=0)
        if self.kind == LOGISTIC:
            return (np.log1p(np.exp(-np.abs(margins))) + np.maximum(margins, 0) - margins * self.outcomes)[0]
        margins = margins - margins.max(axis=0)
        return np.log(np.exp(margins).sum(axis=0)) - (margins * self.outcomes).sum(axis=0)


@inner_kernel
def rough_exp(x: np.float32) -> np.float32:
    """Within 0.2% up to ±10. Unlike the library's, it vectorises."""
    small = lesser(greater(x, -_FARTHEST), _FARTHEST) * _SHRUNK
    power = _ONE + small * (_ONE + small * (_HALF + small * _SIXTH))
    for _ in range(_HALVINGS):
        power *= power
    return power


@inner_kernel
def _exponentials(margins: np.ndarray, powers: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(totals)):
        totals[row] = _ZERO
    for output in range(len(margins)):
        own, power = margins[output], powers[output]
        for row in range(len(totals)):
            power[row] = rough_exp(own[row])
            totals[row] += power[row]


@inner_kernel
def derivatives(
    loss: Loss, margins: np.ndarray, weights: np.ndarray, residuals: np.ndarray, curvatures: np.ndarray
) -> None:
    """Write the weighted loss's negative gradients, and the diagonal of its Hessian."""
    totals = curvatures[len(margins) - 1]  # the last to be written
    if loss.kind == SOFTMAX:
        _exponentials(margins, residuals, totals)
    for output in range(len(margins)):
        own, truth = margins[output], loss.outcomes[output]
        residual, curvature = residuals[output], curvatures[output]
        if loss.kind == SQUARED:
            for row in range(len(weights)):
                residual[row], curvature[row] = weights[row] * (truth[row] - own[row]), weights[row]
            continue
        if loss.kind == LOGISTIC:
            for row in range(len(weights)):
                residual[row] = _ONE / (_ONE + rough_exp(-own[row]))
        else:
            for row in range(len(weights)):
                residual[row] /= totals[row]
        for row in range(len(weights)):
            share = residual[row]
            residual[row] = weights[row] * (truth[row] - share)
            curvature[row] = weights[row] * (share * (_ONE - share))
