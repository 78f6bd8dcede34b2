"""What a plan may depend on, and what it is made of."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from featsift.data.dataset import Dataset
from featsift.models.cross_validation import CrossValidation
from featsift.strategies.space import SearchSpace

_USUAL_SIZE = 25  # what to plan for when no size is given
# The model's own cross-validation picks among subsets only if it has this many rows to go on.
_ROWS_A_FEATURE, _FEWEST_ROWS = 100, 500

Method = tuple[str, dict[str, Any]]  # a registry name and its settings


class Steps(NamedTuple):
    stages: list[list[Method]]  # one after the other; within one, a fork of rankers
    strategy: Method
    max_rows: int | None = None  # stages and search see a weighted sample of this many rows


@dataclass(frozen=True)
class Situation:
    data: Dataset
    space: SearchSpace
    family: str  # linear, trees or other
    quick: bool  # whether some hundreds of subsets take the model only seconds
    racing: bool
    validation: CrossValidation
    may_widen: bool  # the user's stages come first, and may leave more columns than the table has
    sized: bool  # whether n_features or tolerance decides the size
    fdr: float | None

    @property
    def size(self) -> int:
        space = self.space
        return space.target or (space.max_size if space.max_size < min(space.n_units, 100) else _USUAL_SIZE)

    @property
    def rows_are_plentiful(self) -> bool:
        sizes = np.bincount(self.data.strata)
        rows = len(sizes) * int(sizes.min())
        return rows >= max(_FEWEST_ROWS, _ROWS_A_FEATURE * (self.space.target or 0))
