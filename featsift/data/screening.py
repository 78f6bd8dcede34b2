"""Columns that no model can learn from: constant ones, identifiers and free text."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.data.matrix import Matrix, column_chunks, is_text, with_categories

FEW_LEVELS = 20
MOST_LEVELS = 1000
FEWEST_ROWS_OF_ID = 8
_FIRST_ROWS = 32

# Numbers never show by themselves that they are an identifier, so the name must say so as well.
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid)|id[ _.-]\D+|[pu]id|__index_level_\d+__)|.*[a-z]I[dD]")
_COUNTER_NAME = re.compile(
    r"(row|obs|case|sample|subject|patient|customer|record|serial|order|sl?\.?)[ _.-]?(no\.?|nr\.?|number)"
    r"|row|rownames?|obs|case|sample|subject|patient|record|order|index|idx|no\.?|nr\.?|#|unnamed: [\d.]+",
    re.IGNORECASE,
)


def unusable_columns(X: Matrix, names: Sequence[str]) -> dict[int, str]:
    """The position of each such column, ascending, with the reason."""
    if sparse.issparse(X):
        X = X.tocsc()
        constant = X.min(axis=0).toarray().ravel() == X.max(axis=0).toarray().ravel()
        return dict.fromkeys(np.flatnonzero(constant).tolist(), "constant")
    X = with_categories(X) if isinstance(X, np.ndarray) else X
    frame = pd.DataFrame(X, copy=False) if isinstance(X, np.ndarray) else X
    plain = np.array([isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes], bool)
    reasons = _constant_numbers(frame, np.flatnonzero(plain))
    for at in np.flatnonzero(~plain).tolist():
        if reason := _unusable_other(frame.iloc[:, at].infer_objects()):
            reasons[at] = reason
    if len(frame) >= FEWEST_ROWS_OF_ID:
        for at, name in enumerate(names):
            suspect = _ID_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name)
            if suspect and at not in reasons and _is_numbered_id(frame.iloc[:, at], name):
                reasons[at] = "an identifier"
    return dict(sorted(reasons.items()))


def _constant_numbers(frame: pd.DataFrame, columns: np.ndarray) -> dict[int, str]:
    """Most columns vary within their first rows, and the rest of those is never looked at."""
    if not len(frame):
        return {}
    first = frame.iloc[:_FIRST_ROWS].iloc[:, columns].to_numpy(dtype=np.float64)
    suspects = columns[~(np.fmax.reduce(first) > np.fmin.reduce(first))]
    reasons: dict[int, str] = {}
    for chunk in column_chunks(len(frame), len(suspects)):
        values = frame.iloc[:, suspects[chunk]].to_numpy(dtype=np.float64)
        reasons |= dict.fromkeys(suspects[chunk][(values == values[0]).all(axis=0)].tolist(), "constant")
        reasons |= dict.fromkeys(suspects[chunk][np.isnan(values).all(axis=0)].tolist(), "empty")
    return reasons


def _unusable_other(column: pd.Series) -> str | None:
    filled = column.dropna()
    if not len(filled):
        return "empty"
    try:
        n_levels = filled.nunique()
    except TypeError:
        return "holds lists, not single values"
    if n_levels == 1:
        # One value in some rows and nothing in the others, as in a tick box, tells the rows apart.
        return "constant" if len(filled) == len(column) else None
    if not is_text(column.dtype):
        return None
    all_distinct = n_levels == len(filled) >= FEWEST_ROWS_OF_ID
    if not all_distinct and n_levels <= min(max(FEW_LEVELS, len(filled) / 2), MOST_LEVELS):
        return None
    if n_levels > len(filled) / 2 and filled.iloc[:100].astype(str).str.count(" ").mean() >= 2:
        return "free text"
    return "an identifier" if n_levels >= 0.9 * len(filled) else f"too many categories ({n_levels:,})"


def _is_numbered_id(column: pd.Series, name: str) -> bool:
    if column.dtype.kind not in "iuf":
        return False
    values = column.dropna().to_numpy(dtype=np.float64)
    distinct = np.unique(values)
    if (distinct != np.round(distinct)).any() or len(distinct) < max(0.9 * len(values), FEWEST_ROWS_OF_ID):
        return False
    counts_rows = len(distinct) == len(values) and distinct[-1] - distinct[0] < 1.5 * len(values)
    return bool(counts_rows or _ID_NAME.fullmatch(name) or name.startswith("Unnamed: 0"))
