"""Importances from the splits of decision trees."""

import time
from typing import Any

import numpy as np
from pydantic import Field
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from featsift.cancelling import checkpoint
from featsift.rankers.embedded.base import Embedded
from featsift.rankers.embedded.design import Design
from featsift.rankers.protocol import Context, Scores

TREES_AT_ONCE = 50
BATCH_SECONDS = 1.0


class RandomForest(Embedded):
    """Each feature's share of the impurity decrease, averaged over the trees (Rogers and Gunn 2005).

    It favours features with many values. A tree draws at most `max_rows` rows.
    """

    n_trees: int = Field(500, ge=1)
    max_rows: int = Field(20_000, ge=2)

    def score_design(self, design: Design, context: Context) -> Scores:
        X, (forest, y) = _single_precision(design.X), design.forest()
        n_rows, width = X.shape
        forest.set_params(
            max_samples=self.max_rows if n_rows > self.max_rows else None,
            n_jobs=context.n_workers if n_rows * width > 10_000 else 1,
            random_state=np.random.RandomState(np.random.MT19937(context.seed)),
        )
        weights = None if design.data.weights is None else design.weights
        shares = np.zeros(width)
        # The one random state runs on from batch to batch, so their sizes do not change the forest.
        left, each = self.n_trees, 1
        while left:
            checkpoint()
            batch, started = min(each * context.n_workers, left), time.perf_counter()
            for tree in forest.set_params(n_estimators=batch).fit(X, y, sample_weight=weights).estimators_:
                shares += tree.tree_.compute_feature_importances()
            left -= batch
            affordable = each * BATCH_SECONDS / (time.perf_counter() - started)
            each = int(np.clip(affordable, 1, max(2, TREES_AT_ONCE // context.n_workers)))
        return Scores(design.total(shares / (shares.sum() or 1.0)))


class TreeMutualInformation(Embedded):
    """The bits of information about the class that each feature's splits gain in one full tree."""

    tasks = ("classes",)

    def score_design(self, design: Design, context: Context) -> Scores:
        tree = DecisionTreeClassifier(criterion="entropy", random_state=context.seed % 2**32)
        tree.fit(_single_precision(design.X), design.forest()[1], sample_weight=design.weights)
        return Scores(design.total(tree.tree_.compute_feature_importances(normalize=False)))


def _single_precision(X: Any) -> Any:
    X = X.astype(np.float32)
    if sparse.issparse(X):
        X.indices, X.indptr = sparse.safely_cast_index_arrays(X)
    return X
