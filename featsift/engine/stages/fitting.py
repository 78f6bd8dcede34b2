"""Fitting one stage, on a worker."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.matrix import Matrix, as_matrix, take_rows
from featsift.engine.backends.pool import Shared
from featsift.engine.stages.cross_fitting import row_keywords
from featsift.engine.stages.fitted import Keep, Map, changes_rows
from featsift.errors import InputError, listing
from featsift.models.adapters.estimators import fresh_copy
from featsift.strategies.space import column_positions


def stage_name(transformer: Any) -> str:
    ours = type(transformer).__module__.startswith("featsift.") and hasattr(transformer, "method")
    return str(transformer.method) if ours else type(transformer).__name__


def head_of(X: Matrix) -> Matrix:
    """Enough of a table to show the types of its columns."""
    return take_rows(X, np.arange(min(X.shape[0], 2))).copy()


@dataclass(frozen=True)
class FitStage:
    transformer: Any
    data: Dataset  # its X is only a head
    matrix: Shared
    forced: list[int]
    groups: list[list[int]]
    n_jobs: int

    def __call__(self) -> Keep | Map:
        data, transformer = replace(self.data, X=self.matrix.get()), fresh_copy(self.transformer)
        try:
            if hasattr(transformer, "leave_alone"):
                transformer.leave_alone([data.names[column] for column in self.forced], data.names)
            if hasattr(transformer, "fit_dataset"):
                transformer.set_params(n_jobs=self.n_jobs).fit_dataset(data)
            else:
                transformer.fit(data.X, data.y, **row_keywords(transformer.fit, data))
            return (
                self._kept(transformer)
                if hasattr(transformer, "get_support")
                else self._mapped(transformer, data)
            )
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            reason = " ".join(str(error).split())
            raise InputError(
                f"The stage {stage_name(transformer)} cannot take this table: {reason}"
            ) from error

    def _kept(self, selector: Any) -> Keep:
        mask = np.array(selector.get_support(), dtype=bool)
        if not mask.any():
            raise InputError(
                f"The stage {stage_name(selector)} kept no column. Loosen its threshold, or drop it."
            )
        mask[self.forced] = True
        for group in self.groups:
            mask[group] = mask[group].any()
        ranks = getattr(selector, "ranking_", None)
        order = np.argsort(ranks, kind="stable") if np.shape(ranks) == mask.shape else np.arange(len(mask))  # type: ignore[arg-type]
        return Keep(np.flatnonzero(mask).tolist(), order[~mask[order]].tolist())

    def _mapped(self, transformer: Any, data: Dataset) -> Map:
        try:
            names = [
                str(name) for name in transformer.get_feature_names_out(np.array(data.names, dtype=object))
            ]
        except (AttributeError, ValueError):  # it has no names, or insists on those that it made up itself
            width = as_matrix(transformer.transform(head_of(data.X))).shape[1]
            names = [f"{stage_name(transformer).lower()}{place}" for place in range(width)]
        carried = [column for column in self.forced if data.names[column] not in names]
        lost = [data.names[column] for column in carried]
        if carried and changes_rows(transformer):
            raise InputError(
                f"{stage_name(transformer)} merges rows, so {listing(lost)} cannot be included whole."
            )
        return Map(transformer, names + lost, carried)


def head_at(matrix: Shared) -> Matrix:
    """What the driver needs to know of a stage's output, without fetching it."""
    return head_of(matrix.get())


def first_rows_of_bags(transformer: Any, data: Dataset, matrix: Shared) -> np.ndarray:
    X = matrix.get()
    firsts = transformer.bags(X)[1]
    if (data.y != data.y[firsts][bag_numbers(transformer, X, data.names)]).any():
        raise InputError("The rows of one bag have different targets. Give each key a single outcome.")
    return firsts


def bag_numbers(transformer: Any, X: Matrix, names: tuple[str, ...]) -> np.ndarray:
    """Each row's bag, numbered in order of first appearance."""
    key = column_positions(transformer.get_params()["key"], names, "key")
    return pd.factorize(Encoding(X).values(key)[0])[0]
