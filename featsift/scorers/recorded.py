"""Predictions that were made once, in the place of the model that made them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from featsift.data.target import Outputs, Target


class Recorded(BaseEstimator):
    """To a scorer it is a fitted model, whose `X` is positions among the lines of `outputs`."""

    def __init__(self, outputs: Outputs, target: Target) -> None:
        self.outputs, self.target = outputs, target
        for method, values in outputs.items():
            setattr(self, method, _look_up(method, values))

    @property
    def classes_(self) -> Any:
        return self.target.estimator_classes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = self.target.estimator_type
        return tags


def _look_up(method: str, values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    def respond(lines: np.ndarray) -> np.ndarray:
        return values[lines]

    respond.__name__ = method  # by which scikit-learn tells what it was given
    return respond


def joined(several: list[Outputs]) -> Outputs:
    """One after the other, with the methods that all have."""
    shared = [method for method in several[0] if all(method in one for one in several)]
    return {method: np.concatenate([one[method] for one in several]) for method in shared}
