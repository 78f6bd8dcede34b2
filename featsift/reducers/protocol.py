"""What a reducing method is: it learns a state from a table, and maps any rows with it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from featsift.data.matrix import Matrix
from featsift.data.target import Task
from featsift.settings import Settings

# scikit-learn objects, arrays, lists and dicts only, so that it can be stored without pickle.
State: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class FitInput:
    """The input of `fit`. `X` is dense, sparse or a frame, perhaps with categories and missing values."""

    X: Matrix
    y: Any
    weights: Any
    n_components: int | None
    seed: int
    groups: Any = None


class ReduceMethod(Settings):
    """Its fields are its settings."""

    tasks: ClassVar[tuple[Task, ...]] = ()  # the kinds of target it takes; none if it is unsupervised
    uses_weights: ClassVar[bool] = False
    takes_negatives: ClassVar[bool] = True

    @property
    def changes_rows(self) -> bool:
        return False

    def bags(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Each output row's key, and the first input row that goes into it."""
        return np.arange(X.shape[0]), np.arange(X.shape[0])

    def check_shape(self, n_rows: int, n_features: int, n_components: int | None) -> None:
        """Raise InputError if a table of this shape is past the method's limits."""

    @abstractmethod
    def fit(self, job: FitInput) -> State: ...

    @abstractmethod
    def transform(self, state: State, X: Matrix) -> Matrix: ...

    @abstractmethod
    def output_names(self, state: State, input_names: list[str]) -> list[str]: ...
