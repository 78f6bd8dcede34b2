"""A table ready to be searched: features, target and what is known about the rows."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.data.matrix import Matrix, as_matrix, column_names, take_columns, take_rows
from featsift.errors import InputError, listing

Task = Literal["classes", "regression"]

# Whole numbers with more distinct values than this are taken for a quantity.
MOST_NUMBERED_CLASSES = 50


@dataclass(frozen=True)
class Dataset:
    X: Matrix
    y: np.ndarray  # (rows,), or (rows, targets)
    names: tuple[str, ...]
    task: Task
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    time: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_features(self) -> int:
        return len(self.names)

    @property
    def classes(self) -> np.ndarray | None:
        """The sorted labels of a single class target, otherwise None."""
        return np.unique(self.y) if self.task == "classes" and self.y.ndim == 1 else None

    @property
    def weights_or_ones(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def rows(self, rows: np.ndarray) -> "Dataset":
        per_row = {"y": self.y, "groups": self.groups, "weights": self.weights, "time": self.time}
        taken: dict[str, Any] = {key: value[rows] for key, value in per_row.items() if value is not None}
        return replace(self, X=take_rows(self.X, rows), **taken)

    def columns(self, columns: np.ndarray) -> "Dataset":
        return replace(self, X=take_columns(self.X, columns), names=tuple(self.names[j] for j in columns))

    def without_weightless_rows(self) -> "Dataset":
        if self.weights is None or self.weights.all():
            return self
        data = self.rows(np.flatnonzero(self.weights))
        if (data.y == data.y[0]).all():
            raise InputError(
                "The rows with a weight above zero have only one class or value. Weight others too."
            )
        return data

    def single_targets(self) -> list["Dataset"]:
        """The table once for each target that varies."""
        return [replace(self, y=y) for y in self.y.T if (y != y[0]).any()] if self.y.ndim > 1 else [self]


def infer_task(y: np.ndarray) -> Task:
    """Text and a few whole numbers that repeat are classes; other numbers are a quantity."""
    if y.dtype.kind not in "iuf":
        return "classes"
    values = np.unique(y)
    if len(values) <= 2:
        return "classes"
    few = len(values) <= min(MOST_NUMBERED_CLASSES, len(y) / 2)
    return "classes" if y.ndim == 1 and few and (values == np.round(values)).all() else "regression"


def make_dataset(
    X: Any,
    y: Any,
    *,
    task: Task | None = None,
    groups: Any = None,
    weights: Any = None,
    time: Any = None,
) -> Dataset:
    """Check what a user passed, and refuse what cannot be searched."""
    X = as_matrix(X)
    n_rows, n_features = X.shape
    if n_rows < 2 or n_features < 1:
        raise InputError(
            f"The table has {n_rows} sample(s) and {n_features} feature(s) (n_samples={n_rows}). "
            "Give it at least two rows, and one column besides the target."
        )
    y = _checked_target(y, n_rows)
    task = task or infer_task(y)
    if task == "regression" and y.dtype.kind not in "biuf":
        raise InputError("The target holds text, so it cannot be a quantity. Use a classifier.")
    if (y == y[0]).all():
        raise InputError(
            f"The target has only one class or value ({listing(y[:1].tolist())}), so no column can "
            "predict it. Choose another target, or add rows with other outcomes."
        )
    return Dataset(
        X,
        y,
        column_names(X),
        task,
        groups=_per_row(groups, "groups", n_rows),
        weights=_checked_weights(weights, n_rows),
        time=_per_row(time, "time", n_rows),
    )


def _per_row(values: Any, what: str, n_rows: int) -> np.ndarray | None:
    if values is None:
        return None
    array = np.asarray(values)
    if array.shape[:1] != (n_rows,) or (array.ndim > 1 and what != "y"):
        raise InputError(f"{what} has shape {array.shape}, but X has {n_rows} rows. Give one value a row.")
    gaps = np.flatnonzero(pd.isna(array).reshape(n_rows, -1).any(axis=1))
    if len(gaps):
        raise InputError(f"{what} is missing (NaN) at row {listing(gaps.tolist())}. Drop or fill those rows.")
    return array


def _checked_target(y: Any, n_rows: int) -> np.ndarray:
    target = _per_row(y.toarray() if sparse.issparse(y) else y, "y", n_rows)
    if target is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if target.ndim == 2 and target.shape[1] == 1:
        target = target[:, 0]
    if target.dtype == object:
        target = np.array(target.tolist())
    if target.dtype.kind == "c" or (target.dtype.kind == "f" and np.isinf(target).any()):
        raise InputError("The target holds infinite or complex values. Drop or correct those rows.")
    return target


def _checked_weights(weights: Any, n_rows: int) -> np.ndarray | None:
    array = _per_row(weights, "sample_weight", n_rows)
    if array is None:
        return None
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all() or (array < 0).any():
        raise InputError("Each weight (sample_weight) must be a finite number, zero or more.")
    if not array.any():
        raise InputError("Every weight (sample_weight) is zero. Give some rows a positive weight.")
    return array.astype(np.float64)
