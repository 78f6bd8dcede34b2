"""The few splits on which fits take turns. They come from the user's folds, so groups and time hold."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.sampling import weighted_rows
from featsift.data.target import Fold

MOST_SPLITS = 5


class SampledFold(NamedTuple):
    train: np.ndarray
    test: np.ndarray  # a sample of the fold's test rows
    test_weights: np.ndarray


def make_splits(data: Dataset, folds: list[Fold], most_test_rows: int, seed: int) -> list[SampledFold]:
    """The last fold comes first, since in time order it has the most rows to train on."""
    splits = []
    for train, test in reversed(_merged(folds)):
        rows, weights = weighted_rows(data, np.sort(test), most_test_rows, seed)
        splits.append(SampledFold(np.sort(train), rows, np.ones(len(rows)) if weights is None else weights))
    return splits


def _merged(folds: list[Fold]) -> list[Fold]:
    """Many small folds joined to few: trained on what they all train on, tested on what any tests."""
    if len(folds) <= MOST_SPLITS:
        return folds
    merged = []
    for block in np.array_split(np.arange(len(folds)), MOST_SPLITS):
        train = reduce(np.intersect1d, (folds[number][0] for number in block))
        if 2 * len(train) < len(folds[block[0]][0]):  # repeated folds have few training rows in common
            return folds[-MOST_SPLITS:]
        merged.append((train, np.unique(np.concatenate([folds[number][1] for number in block]))))
    return merged
