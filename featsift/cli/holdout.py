"""The rows that --holdout and --holdout-from keep from the search."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.cli.preparing import source_of
from featsift.cli.request import Request
from featsift.data.dataset import Dataset
from featsift.data.folds import Fold
from featsift.data.matrix import Matrix, take_rows, with_categories
from featsift.data.table import Table, load_features, load_table
from featsift.errors import InputError


class Holdout(NamedTuple):
    data: Dataset  # the rows to search and those held out
    fold: Fold  # which are which
    notes: list[str]


def split_holdout(request: Request, table: Table) -> tuple[Dataset, Holdout | None]:
    """The rows to search, and the holdout if there is one."""
    if sum(map(bool, (request.assess, request.holdout, request.holdout_from))) > 1:
        raise InputError("--assess, --holdout and --holdout-from each give a held-out score. Choose one.")
    data = table.data
    if request.holdout_from:
        holdout = _by_time(data, request.holdout_from)
        return data.rows(holdout.fold[0]), holdout
    if not request.holdout:
        return data, None
    if os.path.realpath(request.holdout) == os.path.realpath(request.source.path):
        raise InputError(
            "--holdout is the table that is searched. Give a file of other rows, or use --assess."
        )
    whole = _with_file(request, table, request.holdout)
    return data, Holdout(whole, (np.arange(data.n_rows), np.arange(data.n_rows, whole.n_rows)), [])


def _by_time(data: Dataset, text: str) -> Holdout:
    """As in forward-in-time folds, a group that is tested is not trained on."""
    later = _from_time(data, text)
    seen_later = later if data.groups is None else np.isin(data.groups, data.groups[later])
    if seen_later.all():
        raise InputError(
            f"Every group has rows from {text} on, so none is left to search. Give either --holdout-from or --group."
        )
    unused = int((seen_later & ~later).sum())
    note = f"{unused:,} earlier row(s) were not searched, since their group is among the held-out rows."
    return Holdout(data, (np.flatnonzero(~seen_later), np.flatnonzero(later)), [note] if unused else [])


def _from_time(data: Dataset, text: str) -> np.ndarray:
    if data.time is None:
        raise InputError("--holdout-from needs to know the rows' times. Add --time COL.")
    first, last = data.time.min(), data.time.max()
    try:
        later = data.time >= (np.datetime64(text) if data.time.dtype.kind == "M" else float(text))
    except ValueError:
        raise InputError(
            f"--holdout-from {text!r} is not a time like those in the table, such as {last}."
        ) from None
    if later.all() or not later.any():
        raise InputError(
            f"--holdout-from {text} leaves no rows on one side. The times run from {first} to {last}."
        )
    return later


def _with_file(request: Request, table: Table, path: str) -> Dataset:
    source, data = replace(source_of(request), path=path, task=table.data.task), table.data
    if source.labels and not source.key:
        raise InputError("--holdout needs the target in its own file, or --labels joined by --key.")
    other = load_table(
        replace(source, group=None, time=None, include=(), exclude=(), categorical=(), numeric=())
    )
    X = take_rows(load_features(source, table.kinds)[0], other.rows)
    if data.classes is not None and not np.isin(other.data.y, data.classes).any():
        raise InputError(
            f"None of the classes in {path} is in {request.source.path}. Spell them the same way."
        )
    weights = None if data.weights is None else np.concatenate([data.weights, other.data.weights])
    return Dataset(
        _stacked(data.X, X), np.concatenate([data.y, other.data.y]), data.names, data.task, weights=weights
    )


def _stacked(upper: Any, lower: Any) -> Matrix:
    if sparse.issparse(upper):
        return sparse.vstack([upper, sparse.csc_matrix(lower)], "csc")
    if sparse.issparse(lower):
        lower = pd.DataFrame(lower.toarray(), columns=upper.columns)
    return with_categories(pd.concat([upper, lower], ignore_index=True))
