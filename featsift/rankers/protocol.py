"""What a ranking method is: one score a feature."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from featsift.data.dataset import Dataset
from featsift.data.target import Task
from featsift.errors import InputError
from featsift.rankers import RANKERS
from featsift.settings import Settings

MOST_CLASSES = 200  # for the methods whose work grows with their number


@dataclass(frozen=True)
class Context:
    """What a method is handed besides the data. Its scores must not depend on `n_workers`."""

    seed: int = 0
    n_workers: int = 1
    # Like the built-in, in order, but side by side on threads: worth it for code that releases the GIL.
    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]] = map
    # How many top features will be kept, if known: a sequential method may stop ordering there.
    wanted: int | None = None


@dataclass(frozen=True)
class Scores:
    values: np.ndarray  # one a feature, finite, higher is better; ties go to the lower index
    # A mask of the method's own choice, if it makes one (non-zero weights): these must score highest.
    kept: np.ndarray | None = None
    is_order: bool = False  # whether the values are only places


class RankMethod(Settings):
    """A filter or embedded method. Its fields are its settings."""

    tasks: ClassVar[tuple[Task, ...]] = ("classes", "regression")  # any other kind of target is refused
    most_classes: ClassVar[float] = np.inf
    uses_weights: ClassVar[bool] = True

    # Rank on at most this many rows, with the classes as equally many as they allow.
    sample: int | None = Field(None, ge=10)

    @property
    def name(self) -> str:
        return RANKERS.name_of(self)

    def check(self, data: Dataset) -> None:
        """Raise InputError at once if the table is past this method's limits."""
        data.target.require(self.tasks, self.name, instead="anova or relieff")
        if len(data.classes) > self.most_classes:
            raise InputError(
                f"{self.name} takes at most {self.most_classes} classes, and the target has "
                f"{len(data.classes):,}. Use anova or mrmr, or merge the rare classes."
            )

    @abstractmethod
    def score(self, data: Dataset, context: Context) -> Scores:
        """`data.X` is dense, sparse or a frame, perhaps with categories and missing values."""


def scores_from_order(first: Sequence[int], criterion: np.ndarray) -> np.ndarray:
    """Scores from 1 down to 1/features: `first` in its order, then the others by `criterion`."""
    others = np.argsort(-criterion, kind="stable")
    order = np.concatenate([np.array(first, dtype=np.intp), others[~np.isin(others, first)]])
    scores = np.empty(len(order))
    scores[order] = np.arange(len(order), 0, -1) / len(order)
    return scores
