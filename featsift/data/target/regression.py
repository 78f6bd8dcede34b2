"""A target of numbers, or several."""

from typing import Any

import numpy as np

from featsift.data.target.base import ABSOLUTE_ERRORS, Fold, Target
from featsift.errors import InputError

_SQUARED_ERRORS = ("r2", "explained_variance", "neg_mean_squared_error", "neg_root_mean_squared_error")
_AGAINST_THE_MEAN = ("r2", "explained_variance", "d2_")


def is_for_regression(scoring: str) -> bool:
    """Of scikit-learn's names for metrics."""
    known = scoring in (*_SQUARED_ERRORS, *ABSOLUTE_ERRORS, "neg_max_error")
    return known or scoring.startswith(("neg_mean", "neg_median", "neg_root"))


class RegressionTarget(Target):
    task = "regression"
    default_scoring = estimator_scoring = "r2"
    estimator_type = "regressor"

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
        return scoring in (None, *_SQUARED_ERRORS, *ABSOLUTE_ERRORS)
