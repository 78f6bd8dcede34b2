"""Each row by itself onto a common scale. Columns keep their names, and those that are no numbers pass unchanged."""

import warnings
from abc import abstractmethod
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.data.matrix import Matrix, column_names, dense, take_columns, with_columns
from featsift.errors import InputError, listing
from featsift.reducers.protocol import FitInput, ReduceMethod, State
from featsift.strategies.space import column_positions

MOST_DENSE_CELLS = 250_000_000


class Normalisation(ReduceMethod):
    skip: list[str | int] | str | int = []  # columns that are no part of the row, such as age  # noqa: RUF012

    label: ClassVar[str]
    takes_negatives: ClassVar[bool] = False
    keeps_sparse: ClassVar[bool] = False

    @abstractmethod
    def _normalised(self, values: Matrix, state: State) -> Matrix:
        """`values` are a copy, as float64."""

    def _learnt(self, values: Matrix) -> State:
        return {}

    def fit(self, job: FitInput) -> State:
        X = job.X
        if job.n_components is not None:
            warnings.warn(f"{self.label} ignores n_components: it keeps every column.", stacklevel=3)
        is_part = np.ones(X.shape[1], dtype=bool)
        if isinstance(X, pd.DataFrame):
            is_part = np.array([dtype.kind in "iuf" for dtype in X.dtypes])
        is_part[column_positions(self.skip, column_names(X), "skip")] = False
        if not is_part.any():
            raise InputError(f"{self.label} needs columns of numbers, and there are none. Leave it out.")
        columns = np.flatnonzero(is_part)
        return {"columns": columns, **self._learnt(self._values(X, columns))}

    def transform(self, state: State, X: Matrix) -> Matrix:
        columns = state["columns"]
        with np.errstate(invalid="ignore", divide="ignore"):
            return with_columns(X, columns, self._normalised(self._values(X, columns), state))

    def output_names(self, state: State, input_names: list[str]) -> list[str]:
        return input_names

    def _values(self, X: Matrix, columns: np.ndarray) -> Matrix:
        part = take_columns(X, columns)
        if sparse.issparse(part) and not self.keeps_sparse and np.prod(part.shape) > MOST_DENSE_CELLS:
            raise InputError(
                f"{self.label} leaves no zeros, and the table has over {MOST_DENSE_CELLS:,} cells. Use log-cpm, or put "
                "variance in front."
            )
        if isinstance(part, pd.DataFrame):
            values = part.to_numpy(np.float64, copy=True, na_value=np.nan)
        else:
            values = (part.tocsr() if self.keeps_sparse and sparse.issparse(part) else dense(part)).astype(
                float
            )
        if not self.takes_negatives and len(faulty := np.flatnonzero((values < 0).sum(axis=0))):
            names = listing(column_names(X)[column] for column in columns[faulty])
            raise InputError(
                f"Negative values in data: {names}. {self.label} is for counts or shares. If the table is already "
                "normalised, leave it out. If that is a covariate, include it, or name it in skip."
            )
        return values


def _shares(values: np.ndarray) -> np.ndarray:
    totals = np.nansum(values, axis=1, keepdims=True)
    return values / np.where(totals > 0, totals, 1)


def _centred(values: np.ndarray) -> np.ndarray:
    return values - np.nansum(values, axis=1, keepdims=True) / np.isfinite(values).sum(axis=1, keepdims=True)


class LogCpm(Normalisation):
    """log2(1 + counts per million of the row's total)."""

    label, keeps_sparse = "log-cpm", True

    def _normalised(self, values: Matrix, state: State) -> Matrix:
        if not sparse.issparse(values):
            return np.log2(1 + 1e6 * _shares(values))
        rows = np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))
        totals = np.bincount(rows, np.nan_to_num(values.data))
        values.data = np.log2(1 + 1e6 * values.data / np.where(totals > 0, totals, 1)[rows])
        return values.tocsc()


class Clr(Normalisation):
    """The centred log ratio. A zero counts as half of the least share in the training rows."""

    label = "clr"

    def _learnt(self, values: Matrix) -> State:
        shares = _shares(values)
        return {"zero": float(shares[shares > 0].min(initial=1)) / 2}

    def _normalised(self, values: Matrix, state: State) -> Matrix:
        return _centred(np.log(np.where(values == 0, state["zero"], _shares(values))))


class Snv(Normalisation):
    """The standard normal variate: each row less its mean, over its standard deviation."""

    label, takes_negatives = "snv", True

    def _normalised(self, values: Matrix, state: State) -> Matrix:
        centred = _centred(values)
        variances = np.nansum(centred**2, axis=1) / (np.isfinite(values).sum(axis=1) - 1)
        is_flat = np.fmax.reduce(values, axis=1) == np.fmin.reduce(values, axis=1)
        return centred / np.where(is_flat, np.inf, np.sqrt(variances))[:, None]
