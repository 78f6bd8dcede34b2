"""Fitted stages: what each does to new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.matrix import Matrix, as_matrix, take_columns
from featsift.engine.stages.cross_fitting import cross_fits, training_output


def side_by_side(parts: Sequence[Matrix], names: Sequence[str]) -> Matrix:
    """Join tables of the same rows. Frames keep their dtypes; one sparse part makes numbers sparse."""
    frames = [part for part in parts if isinstance(part, pd.DataFrame)]
    numeric = all(dtype.kind in "biuf" for frame in frames for dtype in frame.dtypes)
    if numeric and any(map(sparse.issparse, parts)):
        return sparse.hstack(
            [part if sparse.issparse(part) else np.asarray(part, float) for part in parts], "csc"
        )
    if not frames:
        return parts[0] if len(parts) == 1 else np.hstack(parts)
    dense = (pd.DataFrame(part.toarray() if sparse.issparse(part) else part) for part in parts)
    return pd.concat([part.reset_index(drop=True) for part in dense], axis=1).set_axis(list(names), axis=1)


def stacked(upper: Matrix, lower: Matrix) -> Matrix:
    """Join tables of the same columns, in the form of the upper one."""
    if sparse.issparse(upper):
        return sparse.vstack([upper, sparse.csc_matrix(lower)], "csc")
    lower = lower.toarray() if sparse.issparse(lower) else lower
    if isinstance(upper, np.ndarray):
        return np.vstack([upper, lower])
    whole = pd.concat([upper, pd.DataFrame(lower).set_axis(upper.columns, axis=1)], ignore_index=True)
    levelled = [name for name, dtype in upper.dtypes.items() if dtype == "category"]
    return whole.astype(dict.fromkeys(levelled, "category"))


@dataclass(frozen=True)
class Keep:
    """A selector, reduced to its choice."""

    columns: list[int]
    dropped: list[int]  # best first, where the selector says

    def transform(self, X: Matrix) -> Matrix:
        return take_columns(X, np.array(self.columns, dtype=np.int64))


@dataclass(frozen=True)
class Map:
    """Any other transformer. Forced columns that it would lose are `carried` past it."""

    transformer: Any
    names: list[str]
    carried: list[int]

    def transform(self, X: Matrix, training: Dataset | None = None) -> Matrix:
        """If `X` has the rows that it was fitted on, `training` is what else is known of them."""
        if training is not None and cross_fits(self.transformer):
            parts = [as_matrix(training_output(self.transformer, replace(training, X=X)))]
        else:
            parts = [as_matrix(self.transformer.transform(X))]
        return side_by_side(
            [*parts, take_columns(X, np.array(self.carried))] if self.carried else parts, self.names
        )


@dataclass(frozen=True)
class Join:
    """Of the columns of a fork's branches, laid end to end, takes `picks`."""

    picks: list[int]
    names: list[str]

    def transform(self, *parts: Matrix) -> Matrix:
        joined = side_by_side(parts, [str(place) for place in range(sum(part.shape[1] for part in parts))])
        picked = take_columns(joined, np.array(self.picks))
        return picked.set_axis(self.names, axis=1) if isinstance(picked, pd.DataFrame) else picked


Step: TypeAlias = Keep | Map | Join


@dataclass(frozen=True)
class FittedStages:
    """Each step by its id, with the ids of its inputs, in an order in which they can run. "" is the table."""

    steps: dict[str, tuple[Step, list[str]]]
    last: str = ""

    @property
    def only_select(self) -> bool:
        return not any(isinstance(step, Map) for step, _ in self.steps.values())

    @property
    def cross_fit(self) -> bool:
        return any(isinstance(step, Map) and cross_fits(step.transformer) for step, _ in self.steps.values())

    def transform(self, X: Matrix) -> Matrix:
        return self.replay(X)[0]

    def replay(self, X: Matrix, training: Dataset | None = None) -> tuple[Matrix, np.ndarray]:
        """The output, and for each of its rows the first row of `X` that went into it. `training` as for a Map."""
        tables, rows = {"": X}, np.arange(X.shape[0])
        for name, (step, inputs) in self.steps.items():
            if isinstance(step, Map) and changes_rows(step.transformer):
                rows = rows[step.transformer.bags(tables[inputs[0]])[1]]
            if isinstance(step, Map):
                tables[name] = step.transform(tables[inputs[0]], training and training.rows(rows))
            else:
                tables[name] = step.transform(*(tables[one] for one in inputs))
        return tables[self.last], rows


def changes_rows(transformer: Any) -> bool:
    return bool(getattr(transformer, "changes_rows", False))
