"""The folds of the cross-fit: few rows need them repeated, and many rows need only some of them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.folds import FEW_FOLDS, blocks_of, dealt, make_folds, merged_folds
from featsift.data.target import Fold
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.general import why_pooled
from featsift.workflow.auto.proposers.protocol import ENOUGH_ROWS, effective_rows

_MOST_REPEATS = 3
_REPEATED_ROWS = 750  # so many predictions, before the luck of one split matters less than that of the rows
_FEWEST_IN_A_PART = 10  # rows of each stratum


class Splits(NamedTuple):
    folds: list[Fold]
    n_first: int  # those that are no repeats
    parts: list[np.ndarray]  # for each fold's test rows. One or two folds are cut up, to give a spread.
    blocks: (
        np.ndarray
    )  # for each of the table's rows, a number that it shares with those that are not independent


def splits_for(data: Dataset, validation: CrossValidation, repeats: bool) -> Splits:
    """From the run's own folds, unless they cannot hold the metric, or test the rows that they train on."""
    folds, seed = merged_folds(validation.folds), validation.seed
    bare = replace(data, X=np.empty((data.n_rows, 0)), names=())
    if why_pooled(validation.scoring, data, folds) or any(
        np.isin(test, train).any() for train, test in folds
    ):
        folds = make_folds(FEW_FOLDS, bare, seed, shuffle=True)
    tested = effective_rows(data.strata[folds[-1][1]])
    folds = folds[
        -math.ceil(ENOUGH_ROWS / tested - 0.1) or -1 :
    ]  # in time order, the last have the most rows
    n_first = len(folds)
    for repeat in range(1, min(_REPEATED_ROWS // data.n_rows, _MOST_REPEATS) if repeats else 0):
        more = make_folds(n_first, bare, seed + repeat, shuffle=True)
        folds = folds + ([] if why_pooled(validation.scoring, data, more) else more)
    parts = [np.zeros(len(test), np.int8) for _, test in folds]
    for own, (_, test) in zip(parts, folds, strict=True):
        count = min(
            FEW_FOLDS // n_first,
            np.unique(data.strata[test], return_counts=True)[1].min() // _FEWEST_IN_A_PART,
        )
        for number, places in enumerate(dealt(bare.rows(test), count, seed) if count > 1 else ()):
            own[places] = number
    return Splits(
        folds, n_first, parts, np.arange(data.n_rows) if (blocks := blocks_of(data)) is None else blocks
    )
