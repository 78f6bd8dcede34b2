"""A target's loss as a function of margins, with the compiled gradients that boosting needs.

Arrays are float32, in the shape (outputs, rows). The arithmetic is spelt out, so it is the same on every CPU.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, huber, softmax

from featsift.data.target.objective import deviances
from featsift.kernels.jit import inner_kernel
from featsift.kernels.simd import greater, lesser

SQUARED, LOGISTIC, SOFTMAX, DEVIANCE, QUANTILE, LISTWISE = range(6)

_ONE, _HALF, _SIXTH, _ZERO = np.array([1, 1 / 2, 1 / 6, 0], np.float32)
_FARTHEST = np.float32(16)  # of a margin: odds of nine million to one
_HALVINGS = 6
_SHRUNK = np.float32(0.5**_HALVINGS)


_CONSTANT_STEPS = 30


class Loss(NamedTuple):
    kind: int
    outcomes: np.ndarray  # standardised numbers, 0 and 1, or numbers with a mean of 1
    offsets: np.ndarray  # the margins before any fit, in the same shape
    firsts: np.ndarray  # with queries, the first row of each row's
    parameter: np.float32  # the variance's power, or the quantile
    width: np.float32  # of the errors for which a quantile's loss is squared, as in Huber's
    absolute: bool  # whether numbers are judged by the absolute error, though fitted by the squared one

    @classmethod
    def of(
        cls,
        kind: int,
        outcomes: np.ndarray,
        parameter: float = 0.0,
        width: float = 0.0,
        offsets: np.ndarray | None = None,
        firsts: np.ndarray | None = None,
        absolute: bool = False,
    ) -> Self:
        """`offsets` have the shape (rows,) or (rows, outputs)."""
        outcomes = np.ascontiguousarray(outcomes, np.float32)
        margins = np.zeros_like(outcomes) + np.float32(0 if offsets is None else offsets.T)
        firsts = np.zeros(0, np.int64) if firsts is None else firsts
        return cls(kind, outcomes, margins, firsts, np.float32(parameter), np.float32(width), absolute)

    def rows(self, rows: np.ndarray) -> Self:
        firsts = self.firsts[rows] if len(self.firsts) else self.firsts
        return self._replace(outcomes=self.outcomes[:, rows], offsets=self.offsets[:, rows], firsts=firsts)

    def best_constants(self, weights: np.ndarray) -> np.ndarray:
        """What each output adds to the offsets, in a model without features."""

        def mean(values: np.ndarray) -> np.ndarray:
            return (values * weights).sum(axis=1, dtype=np.float64) / weights.sum(dtype=np.float64)

        if self.kind in (SQUARED, LISTWISE):
            return mean(self.outcomes) * (self.kind == SQUARED)
        if self.kind == QUANTILE:
            return np.quantile(self.outcomes, self.parameter, 1, method="inverted_cdf", weights=weights)
        if self.kind == DEVIANCE:
            offsets = self.offsets.astype(np.float64)
            factors = np.exp(offsets * (1 - self.parameter))
            return np.log(np.maximum(mean(self.outcomes * factors) / mean(factors * np.exp(offsets)), 1e-7))

        def margins_of(shares: np.ndarray) -> np.ndarray:
            shares = np.clip(shares, np.exp(-_FARTHEST), 1 - np.exp(-np.float64(_FARTHEST)))
            return np.log(shares / (1 - shares) if self.kind == LOGISTIC else shares)

        constants = wanted = margins_of(mean(self.outcomes))
        for _ in range(_CONSTANT_STEPS if self.offsets.any() else 0):  # iterative scaling
            constants = constants + wanted - margins_of(mean(self.shares(constants[:, None] + self.offsets)))
        return constants

    def shares(self, margins: np.ndarray) -> np.ndarray:
        """The classes' probabilities."""
        return expit(margins) if self.kind == LOGISTIC else softmax(margins, axis=0)

    def by_row(self, margins: np.ndarray) -> np.ndarray:
        errors = margins - self.outcomes
        if self.kind == SQUARED:
            return (np.abs(errors) if self.absolute else errors**2 / 2).sum(axis=0)
        if self.kind == QUANTILE:
            sides = np.where(errors < 0, 1 / (1 - self.parameter), 1 / self.parameter) / 2
            return (sides * huber(self.width, errors) / self.width).sum(axis=0)
        if self.kind == LOGISTIC:
            return (np.log1p(np.exp(-np.abs(margins))) + np.maximum(margins, 0) - margins * self.outcomes)[0]
        if self.kind == SOFTMAX:
            margins = margins - margins.max(axis=0)
            return np.log(np.exp(margins).sum(axis=0)) - (margins * self.outcomes).sum(axis=0)
        means, outcomes = np.exp(margins.clip(-_FARTHEST, _FARTHEST), dtype=np.float64), self.outcomes
        if self.kind == DEVIANCE:
            return deviances(outcomes, means, float(self.parameter)).sum(axis=0) / 2
        seen, expected = (np.bincount(self.firsts, one[0])[self.firsts] for one in (outcomes, means))
        return deviances(outcomes[0], means[0] * np.maximum(seen, 1e-9) / expected, 1) / 2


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
def _of_quantile(loss: Loss, errors: np.ndarray, weights: np.ndarray, curvatures: np.ndarray) -> None:
    """`errors` become the residuals. The curvature is that of the parabola above the loss, so no step is too long."""
    above, below = _HALF / (_ONE - loss.parameter), _HALF / loss.parameter
    for row in range(len(weights)):
        error = errors[row]
        curvatures[row] = weights[row] * (above if error > 0 else below) / greater(abs(error), loss.width)
        errors[row] = curvatures[row] * error


@inner_kernel
def _of_deviance(
    power: np.float32,
    truth: np.ndarray,
    margins: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    curvatures: np.ndarray,
) -> None:
    """With this curvature, Newton's step is near the logarithm of seen over expected, and never beyond it."""
    for row in range(len(weights)):
        seen = weights[row] * truth[row] * rough_exp((_ONE - power) * margins[row])
        expected = weights[row] * rough_exp((_ONE + _ONE - power) * margins[row])
        residuals[row], curvatures[row] = seen - expected, (seen + expected) * _HALF


@inner_kernel
def _of_lists(
    loss: Loss, margins: np.ndarray, weights: np.ndarray, residuals: np.ndarray, curvatures: np.ndarray
) -> None:
    """A query's sums are kept at its first row, which is the last to be written."""
    truth = loss.outcomes[0]
    for row in range(len(weights)):
        first, residuals[row], curvatures[row] = loss.firsts[row], _ZERO, _ZERO
        residuals[first] += truth[row]
        curvatures[first] += rough_exp(margins[row])
    for row in range(len(weights) - 1, -1, -1):
        first = loss.firsts[row]
        expected = rough_exp(margins[row]) * residuals[first] / curvatures[first]
        residuals[row] = weights[row] * (truth[row] - expected)
        curvatures[row] = weights[row] * (truth[row] + expected) * _HALF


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
        if loss.kind == QUANTILE:
            for row in range(len(weights)):
                residual[row] = truth[row] - own[row]
            _of_quantile(loss, residual, weights, curvature)
            continue
        if loss.kind == DEVIANCE:
            _of_deviance(loss.parameter, truth, own, weights, residual, curvature)
            continue
        if loss.kind == LISTWISE:
            _of_lists(loss, own, weights, residual, curvature)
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
