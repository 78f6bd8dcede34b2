"""A target of numbers, or several."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.dummy import DummyRegressor

from featsift.data.target.base import ABSOLUTE_ERRORS, Fold, Target
from featsift.data.target.loss import DEVIANCE, QUANTILE, Loss
from featsift.data.target.objective import ABSOLUTE, HUBER, TWEEDIE, Objective, metric_of
from featsift.errors import InputError

_SQUARED_ERRORS = ("r2", "explained_variance", "neg_mean_squared_error", "neg_root_mean_squared_error")
_AGAINST_THE_MEAN = ("r2", "explained_variance", "d2_")
_SMOOTHING = 0.3  # of the mean absolute deviation: within it, a quantile's gradient is smooth


def is_for_regression(scoring: str) -> bool:
    """Of scikit-learn's names for metrics."""
    known = scoring in (*_SQUARED_ERRORS, *ABSOLUTE_ERRORS, "neg_max_error")
    return known or scoring.startswith(("neg_mean", "neg_median", "neg_root"))


@dataclass(frozen=True)
class RegressionTarget(Target):
    objective: Objective = Objective()  # noqa: RUF009 (a tuple)

    task = "regression"
    estimator_scoring = "r2"
    estimator_type = "regressor"

    @property
    def stated_scoring(self) -> str | None:  # type: ignore[override]
        return self.objective.scoring

    @property
    def default_scoring(self) -> str:  # type: ignore[override]
        return self.objective.scoring or self.estimator_scoring

    @property
    def link(self) -> str:  # type: ignore[override]
        return self.objective.link

    @property
    def _power(self) -> float | None:
        """Of the mean, to which the variance is proportional. None unless the model fits a logarithm."""
        metric = self.objective.metric
        return None if self.link != "log" else metric.parameter if metric else 0.0

    @property
    def _quantile(self) -> float | None:
        """Which the model predicts; for Huber's loss, nearly."""
        metric = self.objective.metric
        if not metric or metric.kind == TWEEDIE:
            return None
        return 0.5 if metric.kind == HUBER else metric.parameter

    def following(self, objective: Objective) -> Self:
        target = replace(self, objective=objective)
        if (power := target._power) and (self.values <= 0 if power >= 2 else self.values < 0).any():
            raise InputError(
                f"The model's objective needs a target {'above' if power >= 2 else 'from'} 0, and this one falls to "
                f"{self.values.min():g}. Choose another objective, or drop those rows."
            )
        return target if self.offset is None else target.offset_by(self.offset)

    def offset_by(self, offset: Any) -> Self:
        if self.link == "logit":
            raise InputError(
                "A regressor of probabilities takes no offset. Use a classifier, or leave it out."
            )
        return super().offset_by(offset)

    def featureless_model(self) -> Any:
        quantile = self._quantile
        return (
            DummyRegressor() if quantile is None else DummyRegressor(strategy="quantile", quantile=quantile)
        )

    def less_offset(self, rows: np.ndarray, weights: np.ndarray | None) -> tuple[Any, np.ndarray | None]:
        """With a log link: the rate, weighted by a power of the exposure."""
        if self._power is None or self.offset is None:
            return super().less_offset(rows, weights)
        exposures = np.exp(self.offset[rows])
        return (self.values[rows].T / exposures).T, exposures ** (2 - self._power) * (
            1 if weights is None else weights
        )

    def singles(self) -> list[Target]:
        is_plain = self.offset is None and self._quantile is None
        plain = self.values if is_plain else self.contrasts().reshape(self.values.shape)
        return Target.singles(self if is_plain and not self._power else RegressionTarget(plain))

    @cached_property
    def _by_offset(self) -> np.ndarray:
        """What a model without features predicts, in the shape (rows, targets)."""
        rows, blank = np.arange(len(self)), np.zeros((len(self), 1))
        y, weights = (self.values, None) if self.offset is None else self.less_offset(rows, None)
        model = self.featureless_model().fit(blank, y, weights)
        return self.predictor(model, rows).predict(blank).reshape(len(self), -1)

    @cached_property
    def _width(self) -> tuple[np.ndarray, np.ndarray]:
        """Each target's mean absolute deviation, and the error up to which a quantile's loss counts as squared."""
        errors, metric = self.table - self._by_offset, self.objective.metric
        spreads = np.maximum(np.abs(errors - np.median(errors, axis=0)).mean(axis=0), 1e-30)
        return spreads, np.maximum(
            _SMOOTHING * spreads, metric.parameter if metric and metric.kind == HUBER else 0
        )

    def _residuals(self, rows: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """The negative gradients of the model's own loss."""
        errors = self.outcomes_of(rows) - expected
        if self._quantile is not None:
            return np.clip(errors, -self._width[1], self._width[1])
        return errors * np.maximum(expected, 1e-12) ** (1 - self._power) if self._power else errors

    def contrasts(self, weights: np.ndarray | None = None) -> np.ndarray:
        if self.offset is None and self._quantile is None:
            return self.outcomes(weights)
        return self._residuals(np.arange(len(self)), self._by_offset)

    def _beyond_offset(self, rows: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.offset is None and self._quantile is None:
            return self.outcomes_of(rows), expected
        known = self._by_offset[rows]
        gained = np.log(np.maximum(expected / known, 1e-12)) if self._power else expected - known
        return self._residuals(rows, known), gained

    def losses(self, rows: np.ndarray, expected: np.ndarray, scoring: Any = None) -> np.ndarray:
        if scoring == ABSOLUTE or (metric := metric_of(scoring)) is None:
            return super().losses(rows, expected, scoring)
        return (metric.losses(self.outcomes_of(rows), expected) / self._usual_loss(scoring)).mean(axis=1)

    def _usual_loss(self, scoring: str) -> np.ndarray:
        """A common scale: the loss of predicting the mean, for values a standard deviation away."""
        mean, metric = self._outcomes.mean(axis=0), metric_of(scoring)
        assert metric is not None
        return metric.losses(mean + np.sqrt(self._variances), mean)

    def margin_loss(self, scoring: Any = None) -> Loss:
        if self._power:
            offset = None if self.offset is None else self.offset - self.offset.mean()
            return Loss.of(DEVIANCE, (self.table / self.table.mean(axis=0)).T, self._power, offsets=offset)
        if self._quantile is not None:
            (spreads, widths), errors = self._width, self.table - self._by_offset
            return Loss.of(QUANTILE, (errors / spreads).T, self._quantile, min((widths / spreads).mean(), 1))
        return super().margin_loss(scoring)

    def sortable(self) -> list[np.ndarray]:
        return list(self.table.T)

    def check_scoring(self, scoring: Any, folds: list[Fold]) -> None:
        super().check_scoring(scoring, folds)
        if isinstance(scoring, str) and not is_for_regression(scoring):
            raise InputError(
                f"The scoring {scoring} is for classes, but the task is regression. Use r2, or set --task."
            )
        if scoring in ("r2", None) and self.why_pooled("r2", folds):
            raise InputError(
                "A test fold has one row, so it has no R². Use the scoring neg_mean_squared_error."
            )

    def why_pooled(self, metric: str, folds: list[Fold]) -> str | None:
        lone = metric.startswith(_AGAINST_THE_MEAN) and min(len(test) for _, test in folds) < 2
        return "A test fold has one row" if lone else None

    def has_losses(self, scoring: Any) -> bool:
        return scoring in (None, *_SQUARED_ERRORS, *ABSOLUTE_ERRORS) or metric_of(scoring) is not None
