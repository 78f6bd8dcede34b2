"""A table as the numbers that a model is fitted to, and the way back from its columns to features."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.folds import make_folds
from featsift.data.prepare import Prepare
from featsift.data.target import Fold, RegressionTarget
from featsift.rankers.protocol import Scores

# With no more than this share of non-zero cells, sparse arithmetic is the faster.
SPARSE_SHARE = 0.1


@dataclass(frozen=True)
class Design:
    """Rows of weight zero and constant columns are left out."""

    X: Any  # float64: centred and in Fortran order, or CSC and not centred
    owner: np.ndarray  # each column's feature, ascending
    weights: np.ndarray  # one a row, with mean 1
    data: Dataset

    @property
    def for_classes(self) -> bool:
        return self.data.task == "classes"

    @cached_property
    def targets(self) -> list[np.ndarray]:
        """The problems to fit: -1 or 1 for each class against the rest, or each target standardised."""
        targets = []
        for y in self.data.target.table.T:
            values, codes = np.unique(y, return_inverse=True)
            if len(values) == 1:
                continue
            if self.for_classes:
                positives = range(len(values)) if len(values) > 2 else [1]
                targets += [np.where(codes == code, 1.0, -1.0) for code in positives]
            else:
                centred = y.astype(np.float64) - np.average(y, weights=self.weights)
                targets.append(centred / np.sqrt(np.average(centred**2, weights=self.weights)))
        return targets

    def folds(self, count: int, seed: int) -> list[Fold]:
        """Folds that respect groups and time, and are stratified where they can be. None for a handful of rows."""
        data, units = self.data, self.data.group_codes
        count = max(2, min(count, len(np.unique(units))))
        if any(len(np.unique(units[data.y == label])) < count for label in data.classes):
            data = replace(data, target=RegressionTarget(data.y))
        if not len(data.classes):
            count = min(count, data.n_rows // 2)
        return make_folds(count, data, seed, shuffle=True) if count > 1 else []

    @cached_property
    def features(self) -> np.ndarray:
        """The features that vary."""
        return np.unique(self.owner)

    def blocks(self, columns: np.ndarray) -> list[np.ndarray]:
        """Ascending `columns`, split by feature."""
        return np.split(columns, np.flatnonzero(np.diff(self.owner[columns])) + 1)

    def total(self, by_column: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, by_column, minlength=self.data.n_features)

    def spread(self, by_varying_feature: np.ndarray) -> np.ndarray:
        values = np.zeros(self.data.n_features)
        values[self.features] = by_varying_feature
        return values

    def selection(self, fits: Iterable[tuple[np.ndarray, np.ndarray]]) -> Scores:
        """Scores from sparse models: for each target, the columns' strength and nearness.

        Strength is positive for a column in the model and zero otherwise. Nearness, from 0 to 1, says how
        close the others came. Kept features score their total strength, the rest their nearness less 1.
        """
        strengths, nearnesses = zip(*fits, strict=True)
        strength, nearness = self.total(np.sum(strengths, axis=0)), np.zeros(self.data.n_features)
        np.maximum.at(nearness, self.owner, np.max(nearnesses, axis=0))
        kept = strength > 0
        values = np.where(kept, strength, np.minimum(nearness, 1.0) - 1.0)
        kept[values.argmax()] = True  # whatever follows needs a column
        return Scores(values, kept)


def make_design(data: Dataset, *, takes_sparse: bool, weighted: bool, scale: bool = True) -> Design:
    """Encode, fill and standardise. The share of zeros decides the storage, not the form of the input."""
    if data.weights is not None and not data.weights.all():
        data = data.rows(np.flatnonzero(data.weights))
    given = data.weights / data.weights.mean() if weighted and data.weights is not None else None
    few_cells = SPARSE_SHARE * data.n_rows * data.n_features if takes_sparse else -1
    prepare = Prepare(scale=scale, keep_sparse=sparse.issparse(data.X) and data.X.nnz <= few_cells)
    X = prepare.fit(data.X, sample_weight=given).transform(data.X)
    if sparse.issparse(X) and not takes_sparse:
        X = X.toarray()
    elif takes_sparse and not sparse.issparse(X):
        zero = -prepare.centre_ / prepare.scale_
        if np.count_nonzero(zero != X) <= SPARSE_SHARE * X.size:
            X = sparse.csc_matrix(X - zero)

    if sparse.issparse(X):
        X = X.tocsc()
        low, high = X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
    else:
        low, high = X.min(axis=0), X.max(axis=0)
    # A missing value filled with the mean of a constant may differ from it by rounding.
    size = np.maximum(np.abs(low), np.abs(high)) + np.abs(prepare.centre_ / prepare.scale_)
    varies = high - low > 1e-14 * size
    if not varies.all():
        X = X[:, varies]
    if varies.any() and not sparse.issparse(X):
        X = np.asfortranarray(X)
        X -= np.average(X, axis=0, weights=given)
    return Design(X, prepare.owner_[varies], np.ones(data.n_rows) if given is None else given, data)
