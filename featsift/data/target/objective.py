"""The losses of a number other than the squared error. Each is known by the name of its scoring."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import huber, xlogy

ABSOLUTE, POISSON, GAMMA = "neg_mean_absolute_error", "neg_mean_poisson_deviance", "neg_mean_gamma_deviance"
# These take their parameter after an @.
PINBALL, TWEEDIE, HUBER = "neg_mean_pinball_loss", "neg_mean_tweedie_deviance", "neg_mean_huber_loss"
NDCG, USUAL_RANKS = "ndcg", 10

_ALIASES = {
    ABSOLUTE: (PINBALL, 0.5),
    POISSON: (TWEEDIE, 1.0),
    GAMMA: (TWEEDIE, 2.0),
    NDCG: (NDCG, USUAL_RANKS),
}
_LEAST_MEAN = 1e-12


class Metric(NamedTuple):
    kind: str
    parameter: float  # the quantile, the variance's power, Huber's threshold, or the ranks that count

    @property
    def is_valid(self) -> bool:
        value = self.parameter
        valid = {
            PINBALL: 0 < value < 1,
            TWEEDIE: value >= 1,
            HUBER: value > 0,
            NDCG: value >= 1 and value % 1 == 0,
        }
        return valid.get(self.kind, False)

    def losses(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        errors, value = y - predicted, self.parameter
        if self.kind == TWEEDIE:
            return deviances(y, np.maximum(predicted, _LEAST_MEAN), value)
        return (
            huber(value, errors) if self.kind == HUBER else np.maximum(value * errors, (value - 1) * errors)
        )


def metric_of(scoring: Any) -> Metric | None:
    """None for any other scoring."""
    if not isinstance(scoring, str):
        return None
    if found := re.fullmatch(r"(\w+)@(\d*\.?\d+(?:e[-+]?\d+)?)", scoring):
        return metric if (metric := Metric(found[1], float(found[2]))).is_valid else None
    return Metric(*_ALIASES[scoring]) if scoring in _ALIASES else None


def scoring_of(kind: str, parameter: float) -> str:
    """scikit-learn's name, if it has one."""
    named = {TWEEDIE: {1: POISSON, 2: GAMMA}}.get(kind, {})
    return named.get(parameter, f"{kind}@{parameter:.10g}")  # type: ignore[call-overload]


def deviances(y: np.ndarray, means: np.ndarray, power: float) -> np.ndarray:
    if power == 1:
        return 2 * (xlogy(y, y / means) - y + means)
    if power == 2:
        return 2 * (np.log(means / y) + y / means - 1)
    one, two = 1 - power, 2 - power
    return 2 * (y**two / (one * two) - y * means**one / one + means**two / two)


def mean_huber_loss(y_true: Any, y_pred: Any, *, delta: float, sample_weight: Any = None) -> float:
    losses = huber(delta, np.reshape(y_true, (len(y_true), -1)) - np.reshape(y_pred, (len(y_true), -1)))
    return float(np.average(losses.mean(axis=1), weights=sample_weight))


class Objective(NamedTuple):
    """What a model is fitted to."""

    scoring: str | None = None  # None for the squared error, and for a loss that we do not know
    link: Literal["identity", "log", "logit"] = "identity"

    @property
    def metric(self) -> Metric | None:
        return metric_of(self.scoring)
