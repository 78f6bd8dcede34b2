"""A search's answer: its Result, and what it takes to apply it to new rows."""

from dataclasses import dataclass, replace

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.matrix import Matrix, take_columns
from featsift.engine.stages.fitted import FittedStages
from featsift.store.result import Result


@dataclass(frozen=True)
class Selection:
    result: Result
    inputs: np.ndarray  # the table's columns that go into the stages
    stages: FittedStages
    origins: np.ndarray  # for each candidate, the table's column whose name it has, or -1

    @property
    def keeps_names(self) -> bool:
        return bool((self.origins >= 0).all())

    def replay(self, inputs: Matrix, names: list[str]) -> tuple[Matrix, np.ndarray]:
        """These candidates after the stages, and for each of their rows the first input row that is in it."""
        staged, rows = self.stages.replay(inputs)
        place = {name: column for column, name in enumerate(self.result.candidates)}
        return take_columns(staged, np.array([place[name] for name in names], dtype=np.int64)), rows

    def staged(self, table: Dataset) -> tuple[Dataset, np.ndarray]:
        """`table` after the stages, with every candidate, and its rows' places as in `replay`."""
        X, rows = self.stages.replay(table.columns(self.inputs).X)
        per_row = table.columns(self.inputs[:1]).rows(rows)
        return replace(per_row, X=X, names=tuple(self.result.candidates)), rows
