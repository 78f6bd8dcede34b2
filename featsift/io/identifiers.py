"""Columns that say whom a row belongs to: for joining two files, and for keeping a patient in one fold."""

import re
import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featsift.io.names import ID_NAME, SUBJECT_NAME, is_named_like_an_id
from featsift.io.readers.raw import UNNAMED, RawTable

FEWEST_SUBJECTS = 4
# A column that may be a mere category counts as an ID only with this many values, and this few rows for each.
FEWEST_IDS, MOST_ROWS_AN_ID = 10, 20
MOST_COLUMNS = 200  # that are looked into for their names, and as many for being text

_CODE = re.compile(r"[A-Za-z][A-Za-z_. -]*\d[\w.-]*")  # P017, TCGA-02-0047


def id_columns(raw: RawTable) -> list[str]:
    """Those that may hold IDs, by their names or because they are text."""
    named = list(filter(is_named_like_an_id, raw.names))
    text = [name for name, column in raw.others.items() if _is_text(column.type)]
    index = [name for name in raw.names[:1] if name.startswith(UNNAMED)]
    found = dict.fromkeys([*named[:MOST_COLUMNS], *text[:MOST_COLUMNS], *index])
    return [name for name in found if _holds_labels(raw.column(name))]


def ids_of(raw: RawTable, name: str) -> pa.Array:
    text = pc.utf8_trim_whitespace(raw.column(name).cast(pa.large_string()))
    return pc.if_else(pc.equal(text, ""), None, text)


class Repeats(NamedTuple):
    name: str
    n_ids: int
    by_name: bool  # whether its name says that it holds IDs

    def warning(self, n_rows: int) -> str:
        return (
            f"{self.name!r} looks like an ID that repeats: {self.n_ids:,} values in {n_rows:,} rows. A model "
            "can recognise such rows across folds, and score well even on noise. To keep them in one fold, give "
            f"--group {shlex.quote(self.name)}."
        )


def repeated_ids(
    raw: RawTable, rows: np.ndarray, target: pd.Series, key: str | None, roles: set[str]
) -> Repeats | None:
    """The likeliest column of IDs that recur among `rows`."""
    found = []
    for name in dict.fromkeys([*filter(None, [key]), *id_columns(raw)]):
        is_subject = name == key or bool(SUBJECT_NAME.fullmatch(name))
        column = raw.column(name)
        n_filled = min(len(column) - column.null_count, len(rows))
        fewest = FEWEST_SUBJECTS if is_subject else max(FEWEST_IDS, n_filled / MOST_ROWS_AN_ID)
        if name in roles or len(column.unique()) < fewest:
            continue
        coded = ids_of(raw, name).take(rows).dictionary_encode()
        n_ids = len(coded.dictionary)
        if not fewest <= n_ids < len(coded) - coded.null_count:
            continue
        if is_subject:
            return Repeats(name, n_ids, True)
        by_name = bool(ID_NAME.fullmatch(name))
        if by_name or _are_codes(coded) or _fixes_target(coded, target.iloc[rows]):
            found.append(Repeats(name, n_ids, by_name))
    return max(found, key=lambda one: one.by_name, default=None)


def _is_text(dtype: pa.DataType) -> bool:
    return "string" in str(dtype) and not pa.types.is_nested(dtype)


def _holds_labels(column: pa.Array) -> bool:
    if pa.types.is_floating(column.type):
        return bool(pc.all(pc.or_(pc.equal(column, pc.floor(column)), pc.is_nan(column))).as_py())
    return _is_text(column.type) or pa.types.is_integer(column.type)


def _are_codes(coded: pa.DictionaryArray) -> bool:
    """Such as P01, P01, P02, P02: each about as often as any other, unlike the levels of a category."""
    counts = np.bincount(coded.indices.drop_null())
    is_even = coded.null_count == 0 and counts.max() <= 3 * np.median(counts)
    return bool(is_even) and all(map(_CODE.fullmatch, coded.dictionary[:100].to_pylist()))


def _fixes_target(coded: pa.DictionaryArray, target: pd.Series) -> bool:
    """Whether rows with one ID have one outcome, which chance would give less than once in 10,000 times."""
    pairs = pd.DataFrame({"id": coded.indices.to_pandas(), "outcome": pd.factorize(target)[0]}).dropna()
    n_ids = len(coded.dictionary)
    commonest = pairs["outcome"].value_counts(normalize=True).max()
    return len(pairs.drop_duplicates()) == n_ids and commonest ** (len(pairs) - n_ids) < 1e-4
