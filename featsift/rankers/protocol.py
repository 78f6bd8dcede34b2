"""What a ranking method is: one score a feature."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from featsift.data.dataset import Dataset, Task
from featsift.settings import Settings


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


class RankMethod(Settings):
    """A filter or embedded method. Its fields are its settings."""

    tasks: ClassVar[tuple[Task, ...]] = ("classes", "regression")
    uses_weights: ClassVar[bool] = False

    # Rank on at most this many rows, with the classes as equally many as they allow.
    sample: int | None = Field(None, ge=10)

    def check(self, data: Dataset) -> None:
        """Raise InputError at once if the table is past this method's limits."""

    @abstractmethod
    def score(self, data: Dataset, context: Context) -> Scores:
        """`data.X` is as the user gave it: dense, sparse or a frame, perhaps with categories and gaps."""
