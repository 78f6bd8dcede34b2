"""A category's levels in new rows, numbered as they were in the training rows."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer


def levels_of(X: Any) -> dict[int, tuple[list[Any], bool]]:
    """By place, each categorical column's levels and whether they are ordered. Lists are stored without pickle."""
    return {
        place: (dtype.categories.tolist(), bool(dtype.ordered))
        for place, dtype in enumerate(X.dtypes if isinstance(X, pd.DataFrame) else ())
        if isinstance(dtype, pd.CategoricalDtype)
    }


def codes_among(column: pd.Series, levels: list[Any]) -> np.ndarray:
    """Each cell's place among `levels`, whatever the two dtypes. A missing or new value is -1."""
    values = column.astype("category").cat
    codes, own = values.codes.to_numpy(), values.categories.tolist()
    if own == levels:
        return codes
    places = {level: place for place, level in enumerate(levels)}
    return np.array([*(places.get(level, -1) for level in own), -1])[codes]


class OnCodes(FunctionTransformer):
    """Its function sees each category with the levels 0, 1, 2 and so on, which mean what they did in `fit`.

    A column that had no value in `fit`, which scikit-learn's boosting refuses, becomes 0.
    """

    empty_: tuple[int, ...] | list[int] = ()  # for one that an older release stored

    def fit(self, X: Any, y: Any = None) -> Self:
        self.levels_ = levels_of(X)
        self.empty_ = (
            [] if sparse.issparse(X) else np.flatnonzero(np.asarray(pd.isna(X)).all(axis=0)).tolist()
        )
        return super().fit(X, y)

    def transform(self, X: Any) -> Any:
        if self.levels_:
            X = pd.DataFrame(X).copy(deep=False)
        for place, (levels, _) in self.levels_.items():
            codes = codes_among(X.iloc[:, place], levels)
            X.isetitem(place, pd.Categorical.from_codes(codes, np.arange(len(levels))))
        X = super().transform(X)
        if self.empty_:
            X = pd.DataFrame(X).copy(deep=False)
        for place in self.empty_:
            X.isetitem(place, np.zeros(len(X)))
        return X
