"""What one column holds: numbers, categories or dates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featsift.errors import InputError
from featsift.io import numerals
from featsift.io.dates import parse_dates
from featsift.io.names import tidy
from featsift.io.readers.raw import FITS_FLOAT32, RawTable
from featsift.io.source import TableSource

# A column is numbers with stray words if this share of it is numbers, or half is and the words are few.
MOSTLY = 0.9
FEW_WORDS = 5
# With as few distinct numbers as this, a word that recurs is one more level: 0, 1, 2, 3+.
FEW_NUMBERS = 10
SAMPLED_WORDS = 1000


@dataclass
class TypedColumn:
    kind: str  # "number", "category" or "date"
    values: Any = None  # a NumPy array or a pandas Categorical
    strays: str = ""  # the cells that are not of this kind, with their places
    problem: str = ""  # why there are no values
    true_false: bool = False  # whether the numbers stand for true and false

    def require_values(self, raw: RawTable, name: str) -> None:
        if self.problem:
            raise InputError(f"Column {name!r} of {raw.path} {self.problem}.")

    def stray_warning(self, name: str) -> str:
        if self.kind == "category":
            return (
                f"Column {name!r} holds a few numbers, but also {self.strays}. It is read as categories; "
                "--numeric makes those cells missing values instead."
            )
        return (
            f"Column {name!r} holds {self.kind}s, but also {self.strays}. Those cells count as missing "
            "values; correct them, or give --missing WORD or --categorical."
        )


def refuse_infinite(raw: RawTable, name: str, rows: np.ndarray) -> None:
    if len(rows):
        raise InputError(
            f"Column {name!r} of {raw.path} is infinite at {raw.places(name, rows)}. Correct it, or read "
            "such cells as missing values with --missing inf --missing -inf."
        )


def type_column(raw: RawTable, name: str, source: TableSource, kind: str | None = None) -> TypedColumn:
    """Read a column as `kind`, or as whatever it holds.

    The kind "category" takes every cell at its word, NA too; "text" gives categories without such words.
    """
    column = raw.column(name)
    if pa.types.is_dictionary(column.type):
        column, kind = column.dictionary_decode(), "category" if kind in (None, "text") else kind
    dtype = column.type
    if pa.types.is_nested(dtype) or isinstance(dtype, pa.BaseExtensionType) or "binary" in str(dtype):
        return TypedColumn("category", problem="holds lists or bytes, not single values")
    if kind in (None, "date") and (pa.types.is_date(dtype) or pa.types.is_timestamp(dtype)):
        moments = column.cast(pa.timestamp("us"), safe=False)
        return TypedColumn("date", moments.to_numpy(zero_copy_only=False))
    if kind in (None, "number") and (numbers := _stored_numbers(column)) is not None:
        numbers = np.where(np.isin(numbers, missing_numbers(source)), np.nan, numbers)
        return TypedColumn("number", numbers, true_false=pa.types.is_boolean(dtype))
    blanks = ("",) if kind == "category" else numerals.MISSING
    words = _Words(raw, name, column, (*source.missing, *blanks))
    typed = None
    if kind in (None, "number"):
        typed = _as_numbers(words, source, forced=kind is not None)
    if typed is None and kind in (None, "date"):
        typed = _as_dates(words, source, forced=kind is not None)
    return typed or TypedColumn("category", words.categories())


def missing_numbers(source: TableSource) -> np.ndarray:
    """The words of --missing that are numbers, such as -999."""
    if not source.missing:
        return np.empty(0)
    values = numerals.parse_numbers(pa.array(source.missing), source.decimal or ".")
    return values[~np.isnan(values)]


def _stored_numbers(column: pa.Array) -> np.ndarray | None:
    dtype = column.type
    if pa.types.is_duration(dtype):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D")
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if not any(is_kind(dtype) for is_kind in kinds):
        return None
    wanted = pa.float32() if dtype.id in FITS_FLOAT32 else pa.float64()
    return column.cast(wanted, safe=False).to_numpy(zero_copy_only=False)


class _Words:
    """A column of text as its distinct words, so that each is parsed once."""

    def __init__(self, raw: RawTable, name: str, column: pa.Array, missing: tuple[str, ...]) -> None:
        self.raw, self.name = raw, name
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
        if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            # Not pyarrow's utf8_normalize: in version 18 its NFC leaves the accents apart.
            coded = text.dictionary_encode()
            text = pa.array(map(tidy, coded.dictionary.to_pylist()), text.type).take(coded.indices)
        text = pc.if_else(pc.is_in(text, pa.array(missing, text.type)), None, text)
        distinct = text.unique().drop_null()
        self.distinct = distinct.take(pc.sort_indices(distinct))
        self.codes = pc.index_in(text, self.distinct).fill_null(-1).to_numpy()
        self.counts = np.bincount(self.codes + 1, minlength=len(distinct) + 1)[1:]
        self.lower = pc.utf8_lower(self.distinct)
        self.blank = self.among(numerals.MISSING_AMONG_NUMBERS)

    def among(self, words: tuple[str, ...]) -> np.ndarray:
        return pc.is_in(self.lower, pa.array(words, self.lower.type)).to_numpy(zero_copy_only=False)

    def spread(self, values: np.ndarray, missing: Any) -> np.ndarray:
        return np.append(values, missing)[self.codes]

    def categories(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.codes, pd.Index(self.distinct.to_pandas(), dtype=str))

    def mostly(self, good: np.ndarray, few_words: int = FEW_WORDS) -> bool:
        stray = ~good & ~self.blank
        share = self.counts[good].sum() / max(self.counts[~self.blank].sum(), 1)
        return bool(share >= MOSTLY or (share >= 0.5 and stray.sum() <= few_words))

    def cells(self, chosen: np.ndarray, most: int = 5) -> str:
        """The first cells that hold one of the chosen words, with their places."""
        rows = np.flatnonzero(self.spread(chosen, False))
        shown = [
            f"{self.distinct[self.codes[row[0]]].as_py()[:40]!r} at {self.raw.places(self.name, row)}"
            for row in rows[:most, None]
        ]
        return ", ".join(shown) + (f" and {len(rows) - most:,} more" if len(rows) > most else "")


def _as_numbers(words: _Words, source: TableSource, forced: bool) -> TypedColumn | None:
    true, false = words.among(("true",)), words.among(("false",))
    if (true | false | words.blank).all() and (forced or (true | false).any() or not len(true)):
        return TypedColumn(
            "number", words.spread(np.where(words.blank, np.nan, true), np.nan), true_false=True
        )
    bare = numerals.without_unit(words.distinct)
    sample = bare.take(np.arange(0, len(true), len(true) // SAMPLED_WORDS + 1)).to_pylist()
    mark = source.decimal or numerals.decimal_mark(sample) or words.raw.decimal
    values = numerals.parse_numbers(bare, mark or ".")
    good = ~np.isnan(values)
    if not (forced or words.mostly(good)):
        return None
    unsure = [word for word in sample if "," in word and numerals.reads_two_ways(word)]
    if mark is None and unsure:
        cell = words.cells(pc.equal(bare, unsure[0]).to_numpy(zero_copy_only=False), most=1)
        raise InputError(
            f"In column {words.name!r} of {words.raw.path}, the comma of {cell} may mark decimals or "
            "thousands. Give the decimal mark: --decimal , or --decimal ."
        )
    stray = ~good & ~words.blank
    if not forced and good.sum() <= FEW_NUMBERS and (words.counts[stray] > 2).any():
        return TypedColumn("category", words.categories(), words.cells(stray))
    values = np.where(np.isin(values, missing_numbers(source)), np.nan, values)
    return TypedColumn("number", words.spread(values, np.nan), words.cells(stray))


def _as_dates(words: _Words, source: TableSource, forced: bool) -> TypedColumn | None:
    dates, ambiguous = parse_dates(words.distinct.to_pylist(), source.date_format)
    good = ~np.isnat(dates)
    # Seasons such as 2011-12 and 2012-13 are not months with a few strays.
    has_digits = pc.match_substring_regex(words.distinct, r"\d").to_numpy(zero_copy_only=False)
    if not (forced or words.mostly(good, 0 if has_digits[~good].any() else FEW_WORDS)):
        return None
    if ambiguous:
        return TypedColumn(
            "date",
            problem=f"holds dates such as {words.distinct[good.argmax()].as_py()!r}, whose order of day and month "
            "is unclear; give it with --date-format, such as %d/%m/%Y",
        )
    return TypedColumn(
        "date", words.spread(dates, np.datetime64("NaT", "us")), words.cells(~good & ~words.blank)
    )
