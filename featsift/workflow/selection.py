"""A search's answer: its Result, and what it takes to apply it to new rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.matrix import Matrix, take_columns, take_rows
from featsift.engine.stages.fitted import FittedStages, stacked
from featsift.store.result import Result


class Training(NamedTuple):
    """The rows that the stages were fitted on."""

    data: Dataset  # without features
    rows: np.ndarray  # in the table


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

    def staged(self, table: Dataset, training: Training) -> tuple[Dataset, np.ndarray]:
        """`table` after the stages, with every candidate, and its rows' places as in `replay`."""
        X = table.columns(self.inputs).X
        X, rows = self._cross_fitted(X, training) if self.stages.cross_fit else self.stages.replay(X)
        per_row = table.columns(self.inputs[:1]).rows(rows)
        return replace(per_row, X=X, names=tuple(self.result.candidates)), rows

    def _cross_fitted(self, X: Matrix, training: Training) -> tuple[Matrix, np.ndarray]:
        """The training rows are as the search saw them, and the others as any new rows."""
        own, firsts = self.stages.replay(take_rows(X, training.rows), training.data)
        rows, others = training.rows[firsts], np.setdiff1d(np.arange(X.shape[0]), training.rows)
        if len(others):
            new, firsts = self.stages.replay(take_rows(X, others))
            own, rows = stacked(own, new), np.r_[rows, others[firsts]]
        return take_rows(own, np.argsort(rows)), np.sort(rows)
