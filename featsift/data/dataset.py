"""A table ready to be searched: features, target and what is known about the rows."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from featsift.data.cleaning import learn_cleaning
from featsift.data.encoding import Cleaning, Encoding
from featsift.data.matrix import Matrix, as_matrix, column_names, take_columns, take_rows
from featsift.data.target import NoTarget, Target, Task, make_target
from featsift.errors import InputError, listing


@dataclass(frozen=True)
class Dataset:
    X: Matrix
    target: Target
    names: tuple[str, ...]
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    time: np.ndarray | None = None
    params: dict[str, Any] = field(default_factory=dict)  # for the model's `fit`; arrays have a value a row
    copies: np.ndarray | None = None  # a code that a row shares with its copies, if the table has such rows
    cleaned_by: np.ndarray | None = None  # the rows from which `cleaning` is learnt, if the others are new
    totals: np.ndarray | None = None  # of each row, if the table as it was given is a wide one of counts
    gap: int = 0  # how many distinct times lie between a fold's training rows and its test rows
    is_time_implied: bool = False  # whether `time` is the rows' order, which the user's folds follow

    @property
    def y(self) -> np.ndarray:
        return self.target.values

    @property
    def task(self) -> Task:
        return self.target.task

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_features(self) -> int:
        return len(self.names)

    @property
    def classes(self) -> np.ndarray:
        return self.target.classes

    @property
    def strata(self) -> np.ndarray:
        return self.target.strata

    @property
    def weights_or_ones(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @property
    def row_shares(self) -> np.ndarray:
        """Each row's weight, summing to 1."""
        return self.weights_or_ones / self.weights_or_ones.sum()

    @property
    def units(self) -> np.ndarray | None:
        """A label for the rows that are not independent: a group, copies, or the groups that copies link."""
        if self.groups is None or self.copies is None:
            return self.copies if self.groups is None else self.groups
        groups = np.unique(self.groups, return_inverse=True)[1]
        links = groups, self.n_rows + np.unique(self.copies, return_inverse=True)[1]
        graph = sparse.coo_array((np.ones(self.n_rows), links), shape=(2 * self.n_rows,) * 2)
        linked = connected_components(graph, directed=False)[1][groups]
        # A few rows may link a few large groups all to one, which no folds could split.
        return self.groups if 2 * np.bincount(linked).max() > self.n_rows else linked

    @property
    def group_codes(self) -> np.ndarray:
        """The number of each row's unit. Without any, each row is its own."""
        units = self.units
        return np.arange(self.n_rows) if units is None else np.unique(units, return_inverse=True)[1]

    @cached_property
    def cleaning(self) -> Cleaning:
        """Learnt of all folds together: an outlier among a fold's test rows is not among its training rows."""
        known = self if self.cleaned_by is None else self.rows(self.cleaned_by)
        return learn_cleaning(known.X, known.target)

    def encoding(self) -> Encoding:
        return Encoding(self.X, self.cleaning)

    def rows(self, rows: np.ndarray) -> "Dataset":
        per_row = {key: getattr(self, key) for key in ("groups", "weights", "time", "copies", "totals")}
        taken: dict[str, Any] = {key: value[rows] for key, value in per_row.items() if value is not None}
        return replace(
            self,
            X=take_rows(self.X, rows),
            target=self.target.rows(rows),
            params=self.params_of(rows),
            cleaned_by=None,
            **taken,
        )

    def params_of(self, rows: np.ndarray) -> dict[str, Any]:
        return {key: one[rows] if isinstance(one, np.ndarray) else one for key, one in self.params.items()}

    def columns(self, columns: np.ndarray) -> "Dataset":
        return replace(self, X=take_columns(self.X, columns), names=tuple(self.names[j] for j in columns))

    def without_weightless_rows(self) -> "Dataset":
        if self.weights is None or self.weights.all():
            return self
        data = self.rows(np.flatnonzero(self.weights))
        if not data.target.varies:
            raise InputError(
                "The rows with a weight above zero have only one class or value. Weight others too."
            )
        return data

    def single_targets(self) -> list["Dataset"]:
        """The table once for each target that varies."""
        return [self if one is self.target else replace(self, target=one) for one in self.target.singles()]


def make_dataset(
    X: Any,
    y: Any,
    *,
    task: Task | None = None,
    groups: Any = None,
    weights: Any = None,
    time: Any = None,
    offset: Any = None,
    queries: Any = None,
    needs_target: bool = True,
) -> Dataset:
    """Check what a user passed, and refuse what cannot be searched. `queries` are by default the groups."""
    X = as_matrix(X)
    n_rows, n_features = X.shape
    if n_rows < 2 or n_features < 1:
        raise InputError(
            f"The table has {n_rows} sample(s) and {n_features} feature(s) (n_samples={n_rows}). "
            "Give it at least two rows, and one column besides the target."
        )
    groups, queries = _per_row(groups, "groups", n_rows), _per_row(queries, "The query", n_rows)
    groups, queries = queries if groups is None else groups, groups if queries is None else queries
    if queries is not groups and len(pd.MultiIndex.from_arrays([queries, groups]).unique()) > len(
        pd.unique(queries)
    ):
        raise InputError(
            "Some query has rows in two of the groups. Give the queries once, or groups of whole queries."
        )
    target = (
        NoTarget(np.zeros(n_rows)) if y is None and not needs_target else _target_of(y, task, n_rows, queries)
    )
    return Dataset(
        X,
        target if offset is None else target.offset_by(offset),
        column_names(X),
        groups=groups,
        weights=checked_weights(weights, n_rows),
        time=_per_row(time, "time", n_rows),
    )


def _target_of(y: Any, task: Task | None, n_rows: int, queries: np.ndarray | None) -> Target:
    y = _checked_target(y, n_rows)
    target = make_target(y, task, queries)
    if target.task == "regression" and y.dtype.kind not in "biuf":
        raise InputError("The target holds text, so it cannot be a regression target. Use a classifier.")
    if not target.varies:
        raise InputError(
            f"The target has only one class or value ({listing(y[:1].tolist())}), so no column can "
            "predict it. Choose another target, or add rows with other outcomes."
        )
    return target


def _from_objects(array: np.ndarray) -> np.ndarray:
    """Python objects in the dtype that they share. Decimals, which databases give, become floats."""
    if array.dtype != object:
        return array
    return np.array(
        np.frompyfunc(lambda one: float(one) if isinstance(one, Decimal) else one, 1, 1)(array).tolist()
    )


def _per_row(values: Any, what: str, n_rows: int) -> np.ndarray | None:
    if values is None:
        return None
    array = np.asarray(values)
    if array.shape[:1] != (n_rows,) or (array.ndim > 1 and what != "y"):
        raise InputError(f"{what} has shape {array.shape}, but X has {n_rows} rows. Give one value a row.")
    if array.dtype.names is not None and what == "y":
        return array  # a survival target checks its own fields
    missing = np.flatnonzero(pd.isna(array).reshape(n_rows, -1).any(axis=1)).tolist()
    if missing:
        raise InputError(f"{what} is missing (NaN) at row {listing(missing)}. Drop or fill those rows.")
    return array


def _checked_target(y: Any, n_rows: int) -> np.ndarray:
    target = _per_row(y.toarray() if sparse.issparse(y) else y, "y", n_rows)
    if target is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if target.ndim == 2 and target.shape[1] == 1:
        target = target[:, 0]
    target = _from_objects(target)
    if target.dtype.kind == "c" or (target.dtype.kind == "f" and np.isinf(target).any()):
        raise InputError("The target holds infinite or complex values. Drop or correct those rows.")
    return target


def checked_weights(weights: Any, n_rows: int) -> np.ndarray | None:
    array = _per_row(weights, "sample_weight", n_rows)
    if array is None:
        return None
    array = _from_objects(array)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all() or (array < 0).any():
        raise InputError("Each weight (sample_weight) must be a finite number, zero or more.")
    if not array.any():
        raise InputError("Every weight (sample_weight) is zero. Give some rows a positive weight.")
    return array.astype(np.float64)
