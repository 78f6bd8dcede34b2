"""The models with which a size rule scores the top features."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from featsift.data.dataset import Dataset
from featsift.data.prepare import Prepare
from featsift.data.sampling import codes_of
from featsift.models.adapters.estimators import seeded, single_threaded
from featsift.models.adapters.fitting import SubsetFitter
from featsift.models.adapters.survey import outputs_on_table
from featsift.models.cross_validation import CrossValidation

NEIGHBOURS = 5
NEIGHBOUR_ROWS = 3000  # the cost of the default model is quadratic in rows


def predict_by_neighbours(train: Dataset, test: Dataset) -> np.ndarray:
    """k-NN on prepared columns. Neighbours vote by their weight, over their class's total for classes."""
    X = train.X
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        for place, dtype in enumerate(X.dtypes):
            if isinstance(dtype, pd.CategoricalDtype):  # an ID column has a level for every row left out
                X.isetitem(place, X.iloc[:, place].cat.remove_unused_categories())
    prepare = Prepare().fit(X)
    index = NearestNeighbors(n_neighbors=min(NEIGHBOURS, train.n_rows), algorithm="brute")
    nearest = index.fit(prepare.transform(X)).kneighbors(prepare.transform(test.X), return_distance=False)
    shares = train.row_shares

    def vote(y: np.ndarray) -> np.ndarray:
        if train.task == "regression":
            return np.average(y[nearest], axis=1, weights=shares[nearest])
        labels = codes_of(y)
        votes, near = (shares / np.bincount(labels, shares)[labels])[nearest], labels[nearest]
        support = ((near[:, :, None] == near[:, None, :]) * votes[:, None, :]).sum(axis=2)
        return y[nearest[np.arange(len(nearest)), support.argmax(axis=1)]]

    return np.column_stack([vote(y) for y in train.target.table.T])


def predict_by_estimator(
    estimator: Any, seed: int, train: Dataset, test: Dataset, table: Dataset | None = None
) -> np.ndarray:
    """The estimator's settings point at the columns of `table`, of which `train` has some."""
    model, table = single_threaded(seeded(estimator, seed)), table or train
    validation = CrossValidation(
        model, None, [], seed, names=table.names, outputs=outputs_on_table(model, table)
    )
    fitter = SubsetFitter(validation, train, np.arange(train.n_features))
    return fitter.fit(np.arange(train.n_rows)).predict(test.X)
