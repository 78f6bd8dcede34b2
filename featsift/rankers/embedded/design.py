"""A table as the numbers that a model is fitted to, and the way back from its columns to features."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.svm import SVC, SVR

from featsift.data.dataset import Dataset
from featsift.data.folds import make_folds
from featsift.data.matrix import dense
from featsift.data.prepare import Prepare
from featsift.data.sampling import codes_of
from featsift.data.target import Fold, RegressionTarget
from featsift.data.target.base import centred
from featsift.rankers.protocol import Scores
from featsift.stats.glm import LogisticLoss, Loss

# With no more than this share of non-zero cells, sparse arithmetic is the faster.
SPARSE_SHARE = 0.1
# This share of each vote for a class is uniform, so that one hopeless row cannot outweigh the rest.
_SMOOTHING = 0.02

# From lines of values, and the line that each row reads, to the mean of that line over the row's neighbours.
Vote = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Design:
    """Rows of weight zero and constant columns are left out.

    It also holds the models and losses that suit a target of numbers. `ClassDesign` has those for classes.
    """

    X: Any  # float64: centred and in Fortran order, or CSC and not centred
    owner: np.ndarray  # each column's feature, ascending
    weights: np.ndarray  # one a row, with mean 1
    data: Dataset

    loss: ClassVar[type[Loss]] = Loss
    svm: ClassVar[type] = SVR

    @cached_property
    def targets(self) -> list[np.ndarray]:
        """The problems to fit: each target that varies, standardised."""
        each = (centred(y, self.weights) for y in self.data.target.contrasts(self.weights).T if np.ptp(y))
        return [y / np.sqrt(np.average(y**2, weights=self.weights)) for y in each]

    def forest(self) -> tuple[Any, np.ndarray]:
        """A random forest, and the `y` to fit it to."""
        width = len(self.owner)
        tried = max(int(np.sqrt(width)), min(width // 3, 100))
        return RandomForestRegressor(max_features=tried), np.column_stack(self.targets).squeeze()

    def vote_losses(self, vote: Vote, count: int) -> np.ndarray:
        """The losses of the first `count` rows, if their neighbours' `vote` predicts them."""
        only_line = np.zeros(count, np.int64)
        return np.sum([(vote(y[None], only_line) - y[:count]) ** 2 for y in self.targets], axis=0)

    @staticmethod
    def held_out_error(outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean squared error, and each row's part in its sampling error. `y` is centred."""
        losses, shares = (outputs - y) ** 2, weights / weights.sum()
        return float(shares @ losses), shares * (losses - shares @ losses)

    def folds(self, count: int, seed: int) -> list[Fold]:
        """Folds that respect groups and time, and are stratified where they can be. None for a handful of rows."""
        data, units = self.data, self.data.group_codes
        count = max(2, min(count, len(np.unique(units))))
        if any(len(np.unique(units[data.y == label])) < count for label in data.classes):
            data = replace(data, target=RegressionTarget(data.y))
        count = min(count, data.n_rows // 2)
        return make_folds(count, data, seed, shuffle=True) if count > 1 else []

    @property
    def balanced_weights(self) -> np.ndarray:
        """The rows' weights, scaled so that each class has the same total and their mean is 1."""
        strata = self.data.strata
        totals = np.bincount(strata, self.weights)
        return self.weights * (len(strata) / len(totals) / totals)[strata]

    @cached_property
    def features(self) -> np.ndarray:
        """The features that vary."""
        return np.unique(self.owner)

    def blocks(self, columns: np.ndarray | None = None) -> list[np.ndarray]:
        """Ascending `columns`, by default all, split by feature."""
        columns = np.arange(len(self.owner)) if columns is None else columns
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


class ClassDesign(Design):
    loss = LogisticLoss
    svm = SVC

    @cached_property
    def targets(self) -> list[np.ndarray]:
        """-1 or 1, for each class against the rest."""
        return [2 * y - 1 for y in self.data.target.contrasts().T if np.ptp(y)]

    def forest(self) -> tuple[Any, np.ndarray]:
        return RandomForestClassifier(), codes_of(self.data.y).reshape(self.data.y.shape)

    def vote_losses(self, vote: Vote, count: int) -> np.ndarray:
        strata = self.data.strata
        indicators = np.eye(strata.max() + 1).take(strata, axis=1)
        return -np.log(_SMOOTHING / len(indicators) + (1 - _SMOOTHING) * vote(indicators, strata[:count]))

    @staticmethod
    def held_out_error(outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """1 - AUC, and each row's part in its sampling error, from its share of wrong pairs (as DeLong's)."""
        positive, places = y > 0, np.unique(outputs, return_inverse=True)[1]
        shares = weights / np.where(positive, weights[positive].sum(), weights[~positive].sum())
        positives, negatives = np.bincount(places, shares * positive), np.bincount(places, shares * ~positive)
        negatives_above = np.cumsum(negatives[::-1])[::-1] - negatives / 2
        positives_below = np.cumsum(positives) - positives / 2
        wrong = np.where(positive, negatives_above[places], positives_below[places])
        loss = float((shares * wrong)[positive].sum())
        return loss, shares * (wrong - loss)


def make_design(data: Dataset, *, takes_sparse: bool, weighted: bool, scale: bool = True) -> Design:
    """Encode, fill and standardise. The share of zeros decides the storage, not the form of the input."""
    if data.weights is not None and not data.weights.all():
        data = data.rows(np.flatnonzero(data.weights))
    given = data.weights / data.weights.mean() if weighted and data.weights is not None else None
    few_cells = SPARSE_SHARE * data.n_rows * data.n_features if takes_sparse else -1
    # An even indicator gets the variance of a standardised number, and so the same penalty.
    prepare = Prepare(
        scale, sparse.issparse(data.X) and data.X.nnz <= few_cells, data.cleaning, indicator=2.0
    )
    X = prepare.fit(data.X, sample_weight=given).transform(data.X)
    if sparse.issparse(X) and not takes_sparse:
        X = X.toarray()
    elif takes_sparse and not sparse.issparse(X):
        zero = -prepare.centre_ / prepare.scale_
        if np.count_nonzero(zero != X) <= SPARSE_SHARE * X.size:
            X = sparse.csc_matrix(X - zero)

    X = X.tocsc() if sparse.issparse(X) else X
    low, high = (np.ravel(dense(end)) for end in (X.min(axis=0), X.max(axis=0)))
    # A column that varies only by rounding is constant.
    size = np.maximum(np.abs(low), np.abs(high)) + np.abs(prepare.centre_ / prepare.scale_)
    varies = high - low > 1e-14 * size
    if not varies.all():
        X = X[:, varies]
    if varies.any() and not sparse.issparse(X):
        X = np.asfortranarray(X)
        X -= np.average(X, axis=0, weights=given)
    kind = ClassDesign if data.task == "classes" else Design
    return kind(X, prepare.owner_[varies], np.ones(data.n_rows) if given is None else given, data)
