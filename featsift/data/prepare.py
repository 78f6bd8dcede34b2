"""The encoding, imputation and scaling that named models, rankers and reducers get."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler

from featsift.data.cleaning import learn_cleaning
from featsift.data.encoding import Cleaning, Encoding
from featsift.data.matrix import Matrix, with_categories

# Sparse input with more cells than this stays sparse, and so is scaled but not centred.
DENSE_CELLS = 20_000_000


class Prepare(TransformerMixin, BaseEstimator):
    """One 0/1 column a level; missing numbers filled with the mean; numbers standardised if `scale`.

    The 0/1 columns are not scaled, since a rare level would then outweigh every other column.
    `owner_` gives the input column of each output column. Its state is plain arrays and lists.

    Parameters
    ----------
    cleaning : tuple, optional
        The parts of the whole table's `Cleaning`, so that every fold has the same columns. By default it is learnt
        from the training rows. An empty one cleans nothing.
    indicator : float, default 1
        What a missing indicator holds for a missing value.
    """

    # For one that an older release stored.
    cleaning: tuple | None = ()
    cleaning_: tuple = ()
    indicator = 1.0

    def __init__(
        self,
        scale: bool = True,
        keep_sparse: bool = False,
        cleaning: tuple | None = None,
        indicator: float = 1.0,
    ) -> None:
        self.scale = scale
        self.keep_sparse = keep_sparse
        self.cleaning = cleaning
        self.indicator = indicator

    def fit(self, X: Matrix, y: Any = None, sample_weight: np.ndarray | None = None) -> Self:
        self.cleaning_ = tuple(learn_cleaning(X) if self.cleaning is None else self.cleaning)
        encoding = self._encoding(X)
        self.owner_ = encoding.owner
        self.levels_ = {
            int(feature): encoding.X.dtypes.iloc[feature].categories.tolist()
            for feature in np.flatnonzero(encoding.categorical)
        }
        self.sparse_ = sparse.issparse(X) and (self.keep_sparse or X.shape[0] * X.shape[1] > DENSE_CELLS)
        design = self._design(X)
        if not self.sparse_:
            design[:, np.isnan(design).all(axis=0)] = 0.0
        self.fill_ = StandardScaler(with_mean=False).fit(design, sample_weight=sample_weight).mean_
        self.centre_, self.scale_ = np.zeros_like(self.fill_), np.ones_like(self.fill_)
        if self.scale:
            scaler = StandardScaler(with_mean=False).fit(self._filled(design), sample_weight=sample_weight)
            numeric = encoding.numeric
            self.centre_[numeric], self.scale_[numeric] = scaler.mean_[numeric], scaler.scale_[numeric]
        self.scale_[encoding.indicators] /= self.indicator
        return self

    def transform(self, X: Matrix) -> Matrix:
        design = self._filled(self._design(X))
        if self.sparse_:
            design.data /= self.scale_[design.indices]
        else:
            design -= self.centre_
            design /= self.scale_
        return design

    def _encoding(self, X: Matrix) -> Encoding:
        return Encoding(X, Cleaning(*self.cleaning_) if self.cleaning_ else None)

    def _design(self, X: Matrix) -> Matrix:
        if self.sparse_:
            return sparse.csr_matrix(
                self._encoding(sparse.csr_matrix(X, dtype=np.float64, copy=True)).sparse_design()
            )
        if self.levels_:
            X = pd.DataFrame(with_categories(X)).copy(deep=False)
            for feature, levels in self.levels_.items():
                X.isetitem(feature, X.iloc[:, feature].astype("category").cat.set_categories(levels))
        return self._encoding(X).design(np.arange(len(self.owner_))).T

    def _filled(self, design: Matrix) -> Matrix:
        if self.sparse_:
            missing = np.isnan(design.data)
            design.data[missing] = self.fill_[design.indices[missing]]
        else:
            np.copyto(design, self.fill_, where=np.isnan(design))
        return design
