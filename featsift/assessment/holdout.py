"""One set of rows that is kept from the search, to score its answer on."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from featsift.data.copies import with_copies
from featsift.data.dataset import Dataset
from featsift.data.folds import before_gap, forward_folds, without_tested_copies
from featsift.data.groups import group_keys, in_groups
from featsift.data.matrix import Matrix
from featsift.data.target import Fold, Target
from featsift.engine.stages.fitted import stacked
from featsift.errors import InputError
from featsift.io.roles import holdout_start


class HeldOutRows(NamedTuple):
    searched: Dataset
    data: Dataset  # the rows to search and those held out
    fold: Fold  # which are which
    notes: list[str]
    positions: np.ndarray | None = None  # each row's place in the table that it came from, if it has moved


def split_by_time(data: Dataset, text: str) -> HeldOutRows:
    """As in forward-in-time folds, a group that is tested is not trained on."""
    later = _from_time(data, text)
    earlier = before_gap(data, ~later)
    train, test = forward_folds(data, [(earlier, later)], 0)[0]
    notes = []
    if count := int(earlier.sum()) - len(train):
        notes.append(
            f"{count:,} earlier row(s) were not searched, since their group is among the held-out rows."
        )
    if count := int(later.sum()) - len(test):
        notes.append(
            f"{count:,} later row(s) were not held out, since their group is among the searched rows."
        )
    return HeldOutRows(data.rows(train), data, (train, test), notes)


def _from_time(data: Dataset, text: str) -> np.ndarray:
    if data.time is None:
        raise InputError("--holdout-from needs to know the rows' times. Add --time COL.")
    first, last = data.time.min(), data.time.max()
    later = data.time >= holdout_start(text, data.time)
    if later.all() or not later.any():
        raise InputError(
            f"--holdout-from {text} leaves no rows on one side. The times run from {first} to {last}."
        )
    return later


def with_other_rows(
    data: Dataset,
    X: Matrix,
    target: Target,
    weights: np.ndarray | None = None,
    groups: pd.Series | None = None,
    positions: np.ndarray | None = None,
    columns: np.ndarray | None = None,
) -> HeldOutRows:
    """`X` has the columns of `data`, in their order. `positions` are its rows' places in their file.

    Rows of a held-out group are not searched, nor are copies of a held-out row in `columns`, by default all.
    """
    if data.weights is not None or weights is not None:
        weights = np.concatenate([data.weights_or_ones, np.ones(len(target)) if weights is None else weights])
    units = None if groups is None or data.groups is None else _followed_by(data.groups, groups)
    whole = Dataset(stacked(data.X, X), data.target.followed_by(target), data.names, units, weights)
    positions = np.r_[np.arange(data.n_rows), np.arange(len(target)) if positions is None else positions]
    is_held, notes = np.arange(whole.n_rows) >= data.n_rows, []
    train, test = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    if data.groups is not None and groups is None:
        notes.append(
            "The held-out rows name no groups. If some are among those searched, the score is too good."
        )
    elif data.groups is not None:
        kept = train[~in_groups(data.groups, group_keys(groups))]
        train = _left(data, train, kept, "their group is among the held-out rows", notes)
    columns = np.arange(data.n_features) if columns is None else columns
    if (copies := with_copies(whole, columns, is_held).copies) is not None:
        kept = without_tested_copies((train, test), copies)[0]
        train = _left(data, train, kept, "they are copies of held-out rows", notes)
    searched = data if len(train) == data.n_rows else data.rows(train)
    return HeldOutRows(searched, whole, (train, test), notes, positions)


def _left(data: Dataset, rows: np.ndarray, kept: np.ndarray, why: str, notes: list[str]) -> np.ndarray:
    """`kept`, with a note of the other `rows`. Refused if nothing could be learnt from them."""
    if count := len(rows) - len(kept):
        if len(kept) < 2 or not data.target.rows(kept).varies:
            raise InputError(
                f"{count:,} of the table's {data.n_rows:,} rows cannot be searched, since {why}. That leaves "
                "nothing to learn from. Hold out other rows, or use outer folds (--assess)."
            )
        notes.append(f"{count:,} row(s) were not searched, since {why}.")
    return kept


def _followed_by(searched: np.ndarray, held_out: pd.Series) -> np.ndarray:
    """A number for each row's group, for the interval. A held-out row without one is a group of its own."""
    first, codes = np.unique(searched, return_inverse=True)[1], pd.factorize(held_out)[0]
    alone = codes.max() + np.cumsum(codes < 0)
    return np.concatenate([first, first.max() + 1 + np.where(codes < 0, alone, codes)])
