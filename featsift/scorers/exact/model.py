"""What a compiled model is: one fold's training target, and a way from subsets to test outputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import sklearn
from packaging.version import Version
from sklearn.utils.class_weight import compute_class_weight

from featsift.data.target import Target
from featsift.scorers.exact.columns import FoldView
from featsift.scorers.protocol import Subsets

# A kernel gives the scores of the installed release, and some formulas differ between releases.
SKLEARN = Version(sklearn.__version__)


# What a classifier's outputs are. Logits are ranked as they are; log joints by their probabilities.
Link = Literal["margin", "logit", "log-joint", "probability"]


@dataclass(frozen=True)
class FoldRows:
    """The training rows of one fold, in the order in which the model gets them, or its test rows."""

    target: Target  # of the whole table, so that classes have the same numbers in every fold
    rows: np.ndarray
    weights: np.ndarray  # of these rows; ones if there are none
    metric: str

    @cached_property
    def values(self) -> np.ndarray:
        return self.target.values[self.rows]

    @cached_property
    def codes(self) -> np.ndarray:
        """The number of each row's class."""
        return self.target.strata[self.rows]

    @cached_property
    def outcomes(self) -> np.ndarray:
        """(output, rows): the regression targets, or 0 and 1 for each class."""
        return np.ascontiguousarray(self.target.outcomes_of(self.rows).T)

    def class_starts(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(np.bincount(self.codes))])

    def weights_by_class(self, class_weight: Any, weighted_counts: bool) -> np.ndarray:
        if class_weight is None:
            return self.weights
        counted = {"sample_weight": self.weights} if weighted_counts and SKLEARN.release >= (1, 7) else {}
        factors = compute_class_weight(class_weight, classes=self.target.classes, y=self.values, **counted)
        return self.weights * factors[self.codes]


class FoldModel(ABC):
    link: Link = "margin"
    n_outputs: int
    # Wider subsets go to scikit-learn, whose methods suit them better.
    most_columns: int = 100_000
    # Whether only the rows' inner products matter, as under an L2 penalty.
    is_rotation_invariant = False
    # The most cells that the candidates of one `predict` and their outputs may add.
    chunk_cells: ClassVar[int] = 4_000_000
    # Whether the training rows are to come class by class.
    sorts_by_class: ClassVar[bool] = False

    @abstractmethod
    def __init__(self, estimator: Any, training: FoldRows) -> None: ...

    @abstractmethod
    def predict(self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray) -> None:
        """Fill `outputs` (subset, output, test row), or raise a subset's `status` above EXACT.

        Here the subsets' columns are rows of `view.block`, and the base is sorted.
        """
