"""The `transform` of our selectors."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from featsift.errors import InputError, listing


def select_columns(selector: Any, X: Any, kept: np.ndarray) -> Any:
    """The kept columns of `X`, untouched. Frames stay frames; sparse stays sparse."""
    if isinstance(X, pd.DataFrame):
        validate_data(selector, X, reset=False, skip_check_array=True)
        return X.iloc[:, kept]
    if hasattr(X, "columns"):
        # scikit-learn 1.6 does not see the names of a polars 2 frame, and would let another order pass.
        names = pd.DataFrame(columns=getattr(X, "column_names", None) or X.columns)
        validate_data(selector, names, reset=False, skip_check_array=True)
        return X.select(kept.tolist()) if hasattr(X, "column_names") else X[:, kept.tolist()]
    formats, finite = ["csr", "csc"], not get_tags(selector).input_tags.allow_nan
    return validate_data(
        selector, X, reset=False, dtype=None, accept_sparse=formats, ensure_all_finite=finite
    )[:, kept]


def labels_of(X: Any) -> list[str]:
    """The labels of a pandas, polars or pyarrow table's columns, as text."""
    if hasattr(X, "collect_schema"):
        return X.collect_schema().names()
    return list(map(str, getattr(X, "column_names", getattr(X, "columns", ()))))


def goes_by_label(X: Any, names: Sequence[str], were_text: bool) -> bool:
    """Whether new rows are matched to the fitted `names` by label, rather than by position."""
    labels = labels_of(X)
    if not labels or (not were_text and all(name == f"x{at}" for at, name in enumerate(names))):
        return False
    is_unlabelled = isinstance(X, pd.DataFrame) and X.columns.equals(pd.RangeIndex(len(labels)))
    return not (is_unlabelled and were_text) or set(labels) <= set(names)


def select_named(X: Any, names: Sequence[str]) -> Any:
    """These columns of a table that may have others, in any order."""
    labels = labels_of(X)
    counts, place = Counter(labels), {label: at for at, label in enumerate(labels)}
    if absent := [name for name in names if not counts[name]]:
        raise InputError(f"X lacks the column(s) {listing(absent)}, which were used in fitting. Add them.")
    if repeated := [name for name in names if counts[name] > 1]:
        raise InputError(f"More than one column is named {listing(repeated)}. Rename or drop the repeats.")
    places = [place[name] for name in names]
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, places]
    if hasattr(X, "column_names"):
        return X.select(places)
    import polars  # to which a bare name such as ^a.*$ is a pattern

    return X.select(polars.nth(places))


def in_fitted_order(X: Any, fitted: Any) -> Any:
    """scikit-learn checks labels that are text. Others, which `fitted` keeps in `_labels`, are matched here."""
    labels = getattr(fitted, "_labels", None)
    return select_named(X, labels) if labels and goes_by_label(X, labels, False) else X


def other_labels(X: Any) -> list[str] | None:
    """A frame's labels as text, if they are not text already."""
    is_text = all(isinstance(label, str) for label in getattr(X, "columns", ()))
    return None if is_text else labels_of(X)


def like(given: Any, frame: pd.DataFrame) -> Any:
    """`frame` as the kind of table that was given."""
    if isinstance(given, pd.DataFrame):
        return frame
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return table if hasattr(given, "column_names") else type(given)(table)
