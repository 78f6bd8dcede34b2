"""A search on a sample of the rows keeps the table's folds, so that groups, time and a user's splits hold."""

from dataclasses import replace

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.sampling import weighted_rows
from featsift.data.target import Fold, NoTarget
from featsift.errors import InputError
from featsift.models.adapters.estimators import takes_weighted_sample
from featsift.models.cross_validation import CrossValidation


def folds_among(folds: list[Fold], rows: np.ndarray) -> list[Fold]:
    """Each fold's part of `rows`, as positions among them. A fold with too few of them is left out."""
    kept = [
        (np.flatnonzero(np.isin(rows, train)), np.flatnonzero(np.isin(rows, test))) for train, test in folds
    ]
    return [(train, test) for train, test in kept if len(train) and len(test)]


def sampled(data: Dataset, validation: CrossValidation, max_rows: int) -> tuple[Dataset, CrossValidation]:
    takes_weights = takes_weighted_sample(validation.estimator)
    # Without weights, nothing could restore the share of a rare class that the sample had favoured.
    drawn = data if takes_weights else replace(data, target=NoTarget(np.zeros(data.n_rows)))
    rows, weights = weighted_rows(drawn, np.arange(data.n_rows), max_rows, validation.seed)
    folds = folds_among(validation.folds, rows)
    sample = replace(data.rows(rows), weights=weights)
    if data.strata.any():
        folds = [fold for fold in folds if all(sample.target.rows(side).varies for side in fold)]
    if not folds:
        raise InputError(f"max_rows is {max_rows}, too few for any fold to be fitted and tested. Raise it.")
    return sample, replace(validation, folds=folds)
