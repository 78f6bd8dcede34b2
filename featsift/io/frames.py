"""Tables in memory: the Schema of training rows, and new rows converted by it."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.levels import rare_spellings, respelling_note, respelt
from featsift.data.matrix import Matrix, as_moments, with_categories
from featsift.data.schema import PLAIN, Column, Schema
from featsift.data.screening import FEW_LEVELS, MOST_LEVELS, unusable_columns
from featsift.io.cells import warn_of
from featsift.io.column_types import TypedColumn, new_levels, type_column
from featsift.io.dates import parse_dates
from featsift.io.numerals import MISSING
from featsift.io.readers.raw import RawTable
from featsift.io.source import TableSource

_SOURCE = TableSource("X")
_FIRST_CELLS = 20
_NUMBERS = "biufm"  # kinds of dtype


def schema_of(data: Dataset, keys: Collection[str]) -> Schema:
    """Of rows that a user's own model takes as they are. `keys` are IDs, which have no levels."""
    X = data.X
    if not isinstance(X, pd.DataFrame):
        return Schema(sparse=sparse.issparse(X), others=PLAIN if X.dtype.kind in _NUMBERS else None)
    columns = {
        name: Column(kind="text") if name in keys else _column_of(X.iloc[:, place].infer_objects())
        for place, (name, dtype) in enumerate(zip(data.names, X.dtypes, strict=True))
        if dtype.kind not in _NUMBERS
    }
    return Schema(columns=columns, sparse=False)


def _column_of(cells: pd.Series) -> Column:
    if cells.dtype.kind in _NUMBERS:
        return PLAIN
    if cells.dtype.kind == "M":
        return Column(kind="date", zone=(zone := getattr(cells.dtype, "tz", None)) and str(zone))
    if cells.dtype == "category":
        levels = cells.cat.categories
        few = tuple(levels.tolist()) if len(levels) <= MOST_LEVELS else None
        return Column(kind="category", levels=few, ordered=cells.cat.ordered)
    words = cells.dropna().unique() if pd.api.types.infer_dtype(cells) == "string" else None
    is_free = words is None or len(words) > min(max(FEW_LEVELS, len(cells) / 2), MOST_LEVELS)
    return Column(kind="text", levels=None if is_free else tuple(words))  # type: ignore[arg-type]


def for_named_models(data: Dataset, keys: Collection[str]) -> tuple[Dataset, Schema]:
    """Text becomes categories, with one spelling of each level; or dates, if it would be set aside."""
    given, X = data.X, with_categories(data.X)
    learnt: dict[str, Column] = {}
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        declared = (
            given.dtypes == "category" if isinstance(given, pd.DataFrame) else np.zeros(X.shape[1], bool)
        )
        for place in np.flatnonzero(np.asarray(X.dtypes == "category") & ~np.asarray(declared)).tolist():
            if (name := data.names[place]) not in keys and (typed := _reread(name, X.iloc[:, place])):
                X.isetitem(place, typed.values)
                learnt[name] = typed.with_levels()
    if note := respelling_note({name: column.respelt for name, column in learnt.items()}):
        warnings.warn(f"{note} To keep them apart, give the column the dtype category.", stacklevel=5)
    schema = schema_of(data := replace(data, X=X), keys)
    return data, schema.model_copy(update={"columns": schema.columns | learnt})


def _reread(name: str, cells: pd.Series) -> TypedColumn | None:
    if spellings := rare_spellings(cells.array):
        return TypedColumn(Column(kind="category", respelt=spellings), respelt(cells.array, spellings))
    first = cells.dropna().iloc[:_FIRST_CELLS].astype(str).str.strip().tolist()
    if not np.isnat(parse_dates(first, None).values).all() and unusable_columns(cells.to_frame(), [name]):
        typed = type_column(_raw(name, cells.astype(object)), name, _SOURCE)
        if typed.kind == "date" and not typed.problem:
            warn_of([typed.stray_warning(name)] if typed.strays else [])
            return typed
    return None


def _raw(name: str, cells: pd.Series) -> RawTable:
    is_mixed = cells.dtype == object and pd.api.types.infer_dtype(cells) != "string"
    column = pa.chunked_array(pa.array(cells.astype("string") if is_mixed else cells, from_pandas=True))
    block = np.empty((len(cells), 0))
    return RawTable("X", [name], block, [], {name: column.combine_chunks()}, place=lambda row: f"row {row}")


def converted(X: Matrix, names: Sequence[str], schema: Schema, keep_text: bool = False) -> Matrix:
    """`X`, whose columns are these, as the training rows had them. It is the same object if nothing needs to change.

    With `keep_text`, a column of text whose words are all levels stays text.
    """
    special = any(name in schema.columns for name in names) or schema.missing
    if isinstance(X, np.ndarray) and (special or (X.dtype.kind in "OSU" and schema.others)):
        frame = pd.DataFrame(X, columns=list(names))
        made = converted(frame, names, schema, keep_text)
        return X if made is frame else made
    if not isinstance(X, pd.DataFrame):
        return X
    source = replace(_SOURCE, missing=schema.missing).read_by(schema)
    made, found = X, []
    for place, (name, dtype) in enumerate(zip(names, X.dtypes, strict=True)):
        known = schema.column(name)
        if known is None or (known is schema.others and dtype.kind in _NUMBERS and not schema.missing):
            continue
        cells = X.iloc[:, place]
        if known.kind in ("category", "text"):
            typed = _levels(name, cells, known, schema, keep_text)
        else:
            typed = (_dates if known.kind == "date" else _numbers)(name, cells, known, source)
        if typed and typed.strays:
            found.append(typed.stray_warning(name))
        if typed and typed.values is not None:
            made = made.copy(deep=False) if made is X else made
            made.isetitem(place, typed.values)
    warn_of(found)
    return made


def _typed(name: str, cells: pd.Series, known: Column, source: TableSource) -> TypedColumn:
    typed = type_column(raw := _raw(name, cells), name, source, known.kind)
    typed.require_values(raw, name)
    return typed


def _numbers(name: str, cells: pd.Series, known: Column, source: TableSource) -> TypedColumn | None:
    if cells.dtype.kind not in _NUMBERS:
        return _typed(name, cells.astype(object).infer_objects(), known, source)
    return _typed(name, cells, known, source) if source.missing or known.units else None


def _dates(name: str, cells: pd.Series, known: Column, source: TableSource) -> TypedColumn | None:
    if cells.dtype.kind == "M":
        return None
    moments = as_moments(cells := cells.astype(object).infer_objects())
    typed = _typed(name, cells if moments is None else moments, known, source)
    if known.zone:
        typed.values = pd.DatetimeIndex(typed.values, tz="UTC").tz_convert(known.zone).array
    return typed


def _levels(
    name: str, cells: pd.Series, known: Column, schema: Schema, keep_text: bool
) -> TypedColumn | None:
    if known.levels is None:
        return None
    values: Any = pd.Categorical(cells, ordered=known.ordered)
    if values.categories.tolist() == list(known.levels) and cells.dtype == "category":
        return None
    blanks = {*MISSING, *schema.missing}.difference(known.levels) if known.kind == "category" else set()
    blanked = values.remove_categories([one for one in values.categories if one in blanks])
    typed = new_levels(blanked, known, _raw(name, pd.Series([], dtype=float)), name)
    if known.kind == "text" or (keep_text and cells.dtype != "category"):
        meant = pd.Series(typed.values.astype(object), cells.index)
        is_same = (meant == cells.astype(object))[cells.notna()].all()
        typed.values = None if is_same else meant.infer_objects().array
    return typed
