"""The three forms in which a table's features are held, and how to slice them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils import check_array

from featsift.errors import InputError, listing

# A NumPy array, a SciPy matrix in CSC form, or a pandas frame in which text is `category`.
Matrix: TypeAlias = Any

CELLS_AT_ONCE = 4_000_000  # in any temporary copy of a part of the table


def as_frame(X: Any) -> pd.DataFrame | None:
    """A pandas, polars or pyarrow table as a pandas frame; None for anything else."""
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "collect_schema") and hasattr(X, "collect"):  # a polars LazyFrame
        X = X.collect()
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        table = X.to_arrow() if hasattr(X, "to_arrow") else pa.table(X)
        return table.cast(pa.schema(map(_with_signed_codes, table.schema), table.schema.metadata)).to_pandas()
    return None


def _with_signed_codes(field: pa.Field) -> pa.Field:
    """polars numbers its categories with unsigned integers, which pyarrow 18 cannot give to pandas."""
    kind = field.type
    if pa.types.is_dictionary(kind) and pa.types.is_unsigned_integer(kind.index_type):
        return field.with_type(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
    return field


def as_matrix(X: Any) -> Matrix:
    """Hold `X` in one of the three forms, copying as little as possible. Dtypes are kept."""
    frame = as_frame(X)
    if frame is not None:
        return _without_decimals(frame)
    X = check_array(X, accept_sparse="csc", dtype=None, ensure_all_finite=False)
    if sparse.issparse(X) and not X.has_canonical_format:
        # Workers get read-only arrays, which SciPy could not sort later.
        X = X.copy()
        X.sum_duplicates()
    return X


def _without_decimals(frame: pd.DataFrame) -> pd.DataFrame:
    """Database drivers give numbers as Decimal, which pandas holds as objects and we would take for labels."""
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O" and _holds_decimals(frame.iloc[:, place]):
            frame = frame.copy(deep=False)
            frame.isetitem(place, frame.iloc[:, place].to_numpy(np.float64, na_value=np.nan))
    return frame


def _holds_decimals(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return bool(pa.types.is_decimal(column.dtype.pyarrow_dtype))
    if column.dtype != object or pd.api.types.infer_dtype(column) == "string":
        return False
    kinds = set(map(type, column.dropna()))
    return Decimal in kinds and kinds <= {Decimal, int, float}


def column_names(X: Matrix) -> tuple[str, ...]:
    """A frame's labels as text, otherwise x0, x1, ... as in scikit-learn."""
    if not isinstance(X, pd.DataFrame):
        return tuple(f"x{index}" for index in range(X.shape[1]))
    names = tuple(map(str, X.columns))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"More than one column is named {listing(repeated)}. Rename or drop the repeats.")
    return names


def take_columns(X: Matrix, columns: np.ndarray) -> Matrix:
    return X.iloc[:, columns] if isinstance(X, pd.DataFrame) else X[:, columns]


def with_columns(X: Matrix, columns: np.ndarray, values: Matrix) -> Matrix:
    """A copy in which those columns have these values. It is sparse if they are."""
    others = np.setdiff1d(np.arange(X.shape[1]), columns)
    if isinstance(X, pd.DataFrame):
        whole = pd.concat([pd.DataFrame(values, X.index, X.columns[columns]), X.iloc[:, others]], axis=1)
    elif sparse.issparse(values):
        whole = sparse.hstack([values, take_columns(X, others)], "csc")
    else:
        whole = np.hstack([values, dense(take_columns(X, others))])
    return take_columns(whole, np.argsort(np.append(columns, others))) if len(others) else whole


def take_rows(X: Matrix, rows: np.ndarray) -> Matrix:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def dense(X: Matrix) -> Matrix:
    return X.toarray() if sparse.issparse(X) else X


def in_form(X: Matrix, is_sparse: bool | None, names: Sequence[str] | None = None) -> Matrix:
    """Sparse or dense, as the training rows were: to XGBoost, an absent entry is missing, and a zero is not.

    With `names`, a table that is made dense is a frame.
    """
    if is_sparse is None or sparse.issparse(X) == is_sparse:
        return X
    if is_sparse:
        return sparse.csc_matrix(
            X.to_numpy(np.float64, na_value=np.nan) if isinstance(X, pd.DataFrame) else X
        )
    return X.toarray() if names is None else pd.DataFrame(X.toarray(), columns=list(names))


def column_chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Runs of columns that are small enough to copy."""
    step = max(CELLS_AT_ONCE // max(n_rows, 1), 1)
    return (slice(start, min(start + step, n_columns)) for start in range(0, n_columns, step))


def columns_not_finite(X: Matrix) -> np.ndarray:
    """The numeric columns with a missing or infinite value. A sum shows both, and copies nothing."""
    with np.errstate(invalid="ignore", over="ignore"):
        if not isinstance(X, pd.DataFrame):
            return np.flatnonzero(~np.isfinite(X.sum(axis=0, dtype=np.float64)))
        sums = X.sum(skipna=False, numeric_only=True)
    faulty = sums.index[~np.isfinite(sums.to_numpy(np.float64, na_value=np.nan))]
    return X.columns.get_indexer(faulty) if len(faulty) else np.zeros(0, dtype=np.int64)


def refuse_infinities(X: Matrix, names: Sequence[str], among: np.ndarray | None = None) -> None:
    suspects = columns_not_finite(X)
    suspects = suspects if among is None else np.intersect1d(suspects, among)
    found: list[int] = []
    if sparse.issparse(X):
        columns = np.searchsorted(X.indptr, np.flatnonzero(np.isinf(X.data)), side="right") - 1
        found = np.intersect1d(suspects, columns).tolist()
    else:
        for part in (suspects[chunk] for chunk in column_chunks(X.shape[0], len(suspects))):
            values = pd.DataFrame(take_columns(X, part)).to_numpy(np.float64, na_value=np.nan)
            found += part[np.isinf(values).any(axis=0)].tolist()
    if found:
        raise InputError(
            f"Column {listing(names[column] for column in found)} holds infinite values. Replace them with NaN "
            "or a number."
        )


def is_text(dtype: Any) -> bool:
    """Whether a frame's column holds labels rather than numbers."""
    return dtype.kind in "OSUT" and not isinstance(dtype, pd.PeriodDtype)


def as_moments(column: pd.Series) -> pd.Series | None:
    """A column of Python's dates, or of pandas' periods, as `datetime64`. None for any other."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype != object or pd.api.types.infer_dtype(column) not in ("date", "datetime", "datetime64"):
        return None
    moments = pa.array(
        column.map(pd.Timestamp, na_action="ignore").astype(object), pa.timestamp("us"), from_pandas=True
    )
    return moments.to_pandas().set_axis(column.index)


def with_categories(X: Matrix) -> Matrix:
    """`X` with its text as `category`, so that every fold sees the same levels, and dates as `datetime64`."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "OSU":
        try:
            return X.astype(np.float64)
        except ValueError:
            X = pd.DataFrame(X, columns=column_names(X))
    if not isinstance(X, pd.DataFrame):
        return X
    if any(dtype == np.dtype(object) or isinstance(dtype, pd.PeriodDtype) for dtype in X.dtypes):
        X = X.infer_objects()
        for place, dtype in enumerate(X.dtypes):
            if dtype.kind == "O" and (moments := as_moments(X.iloc[:, place])) is not None:
                X.isetitem(place, moments)
    text = [name for name, dtype in X.dtypes.items() if is_text(dtype) and dtype != "category"]
    return X.astype(dict.fromkeys(text, "category")) if text else X
