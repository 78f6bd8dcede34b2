"""The few splits on which fits take turns. They come from the user's folds, so groups and time hold."""

from typing import NamedTuple

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.folds import merged_folds
from featsift.data.sampling import weighted_rows
from featsift.data.target import Fold


class SampledFold(NamedTuple):
    train: np.ndarray
    test: np.ndarray  # a sample of the fold's test rows
    test_weights: np.ndarray


def make_splits(data: Dataset, folds: list[Fold], most_test_rows: int, seed: int) -> list[SampledFold]:
    """The last fold comes first, since in time order it has the most rows to train on."""
    splits = []
    for train, test in reversed(merged_folds(folds)):
        rows, weights = weighted_rows(data, np.sort(test), most_test_rows, seed)
        splits.append(SampledFold(np.sort(train), rows, np.ones(len(rows)) if weights is None else weights))
    return splits
