"""Any table as numbers, a few columns at a time, so that the whole is never copied or made dense."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.data.matrix import Matrix, dense, with_categories
from featsift.data.ragged import Ragged

BLANK_LEVEL = -1  # of a tick box that holds a word


def numbers_of(column: pd.Series) -> np.ndarray:
    """A column that is not categorical as float64: missing values are NaN, dates and durations are days."""
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1).as_unit("s")  # nanoseconds would wrap around
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


class Cleaning(NamedTuple):
    """What named models, rankers and tests do about each feature's missing values and outliers."""

    indicated: np.ndarray  # whether it has a missing indicator
    blanks: np.ndarray  # of a tick box, the number that a blank stands for; otherwise NaN
    fences: np.ndarray  # (features, 2): a value beyond these counts as missing

    @classmethod
    def none(cls, count: int) -> Self:
        return cls(np.zeros(count, bool), np.full(count, np.nan), np.tile([-np.inf, np.inf], (count, 1)))

    def take(self, features: np.ndarray) -> Self:
        return type(self)(*(part[features] for part in self))

    @property
    def fenced(self) -> np.ndarray:
        return np.isfinite(self.fences[:, 0])

    @property
    def rewritten(self) -> np.ndarray:
        """Whether some of a feature's values may change."""
        return self.fenced | ~np.isnan(self.blanks)

    def outliers(self, features: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`values` has a line for each of `features`."""
        return (values < self.fences[features, :1]) | (values > self.fences[features, 1:])

    def cleaned(self, features: np.ndarray, values: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(values), self.blanks[features, None], values)
        return np.where(self.outliers(features, values), np.nan, filled)

    def table(self, X: Matrix) -> Matrix:
        """`X` in its own form, and itself if there is nothing to rewrite."""
        features = np.flatnonzero(self.rewritten)
        if not len(features):
            return X
        if isinstance(X, pd.DataFrame):
            X = X.copy(deep=False)
            for feature in features.tolist():
                X.isetitem(feature, self._series(feature, X.iloc[:, feature]))
            return X
        X = X.astype(np.float32 if X.dtype == np.float32 else np.float64, copy=not sparse.issparse(X))
        columns = self.cleaned(features, dense(X[:, features]).T).T.astype(X.dtype)
        if not sparse.issparse(X):
            X[:, features] = columns
            return X
        order = np.arange(X.shape[1])
        order[features] = X.shape[1] + np.arange(len(features))
        return sparse.hstack([X, type(X)(columns)], format=X.format)[:, order]

    def _series(self, feature: int, column: pd.Series) -> np.ndarray | pd.Series:
        if self.blanks[feature] != BLANK_LEVEL:
            return self.cleaned(np.array([feature]), numbers_of(column))[0]
        # scikit-learn's boosting can lose a split between one level and the missing values.
        words = column.astype("category").cat.rename_categories(lambda level: f"={level}")
        return words.cat.add_categories("blank").fillna("blank")


class Encoding:
    """The *design* of a table: a numeric column is itself, a categorical one has a 0/1 column a level.

    With a `cleaning`, the values are the cleaned ones, and a feature's last column may be its missing indicator.

    Attributes
    ----------
    categorical : bool array, one a feature
    spans : Ragged, each feature's design columns
    owner : int array, each design column's feature
    indicators, numeric : bool arrays, one a design column; the columns that are neither are levels
    """

    def __init__(self, X: Matrix, cleaning: Cleaning | None = None) -> None:
        self.cleaning = cleaning or Cleaning.none(X.shape[1])
        # Some readers take a sparse table whole. A dense one is cleaned a block at a time.
        self.X = self.cleaning.table(X) if sparse.issparse(X) else with_categories(X)
        self._rewritten = self.cleaning.rewritten
        widths = np.ones(X.shape[1], dtype=np.int64)
        self.categorical = np.zeros(X.shape[1], dtype=bool)
        self._plain = np.ones(X.shape[1], dtype=bool)  # the columns that NumPy can convert by itself
        if isinstance(self.X, pd.DataFrame):
            for feature, dtype in enumerate(self.X.dtypes):
                self._plain[feature] = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
                if isinstance(dtype, pd.CategoricalDtype):
                    self.categorical[feature] = True
                    widths[feature] = max(len(dtype.categories), 1)
        widths += self.cleaning.indicated
        self.spans = Ragged.from_sizes(widths, np.arange(widths.sum()))
        self.owner = np.repeat(np.arange(len(widths)), widths)
        self.indicators = np.zeros(len(self.owner), dtype=bool)
        self.indicators[self.spans.starts[1:] - 1] = self.cleaning.indicated
        self.numeric = ~self.categorical[self.owner] & ~self.indicators

    def values(self, features: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Shape (features, rows), C order. A category gives its level's number; missing values are NaN."""
        features = np.asarray(features)
        block = self._stored(features, dtype)
        if (places := self._rewritten[features]).any():
            block[places] = self.cleaning.cleaned(features[places], block[places])
        return block

    def _stored(self, features: np.ndarray, dtype: type) -> np.ndarray:
        if sparse.issparse(self.X):
            return np.ascontiguousarray(self.X[:, features].T.toarray(), dtype=dtype)
        if isinstance(self.X, np.ndarray):
            return np.ascontiguousarray(self.X.T[features], dtype=dtype)
        plain = self._plain[features]
        if plain.all():
            return np.array(self.X.iloc[:, features].to_numpy().T, dtype=dtype, order="C")
        block: np.ndarray = np.empty((len(features), len(self.X)), dtype=dtype)
        if plain.any():
            block[plain] = self.X.iloc[:, features[plain]].to_numpy(dtype).T
        for place in np.flatnonzero(~plain):
            row, feature = block[place], features[place]
            column = self.X.iloc[:, feature]
            if self.categorical[feature]:
                row[:] = column.cat.codes
                row[row < 0] = np.nan
            else:
                row[:] = numbers_of(column)
        return block

    def design(self, columns: np.ndarray) -> np.ndarray:
        """Design columns as float64, shape (columns, rows). Missing numbers are NaN, missing levels 0."""
        if self.numeric.all():
            return self.values(columns)
        owners = self.owner[columns]
        features, place = np.unique(owners, return_inverse=True)
        block = self.values(features)[place]
        indicators = self.indicators[columns]
        block[indicators] = np.isnan(block[indicators])
        dummies = self.categorical[owners] & ~indicators
        levels = columns[dummies] - self.spans.starts[owners[dummies]]
        block[dummies] = block[dummies] == levels[:, None]
        return block

    def sparse_design(self) -> Matrix:
        """Of a sparse table: all design columns, shape (rows, columns)."""
        if self.numeric.all():
            return self.X
        design = self.X.tocsc()[:, self.owner].astype(np.float64)
        entries = np.repeat(self.indicators, np.diff(design.indptr))
        design.data[entries] = np.isnan(design.data[entries])
        design.eliminate_zeros()
        return design
