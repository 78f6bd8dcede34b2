"""What one column holds: numbers, categories or dates. It is learnt from a training table, and obeyed in new rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featsift.data.levels import at_levels
from featsift.data.schema import PLAIN, Column
from featsift.errors import InputError
from featsift.io import numerals
from featsift.io.cells import MOST_CELLS_SHOWN, Cells, CellWarning
from featsift.io.dates import dates_in_order, parse_dates
from featsift.io.readers.raw import FITS_FLOAT32, RawTable
from featsift.io.source import TableSource
from featsift.io.words import Words

# A column is numbers with stray words if this share of it is numbers, or half is and the words are few.
MOSTLY = 0.9
FEW_WORDS = 5
# With as few distinct numbers as this, a word that recurs is one more level: 0, 1, 2, 3+.
FEW_NUMBERS = 10
SAMPLED_WORDS = 1000

_OTHER_MARK = {".": ",", ",": "."}
_LOOKS_LIKE_A_VALUE = r"\d|^(true|false)$"
_FEW_NUMBERS = (
    "Column {name!r} holds a few numbers, but also {cells}. It is read as categories; --numeric makes those cells "
    "missing values instead."
)
_STRAYS = "Column {{name!r}} holds {kind}s, but also {{cells}}. Those cells count as missing values{remedy}."
_NEW_LEVELS = (
    "Column {name!r} has {cells.count:,} cell(s) with a level that the training rows lacked: {cells}."
)


@dataclass
class TypedColumn:
    column: Column
    values: Any = None  # a NumPy array or a pandas Categorical
    strays: Cells = field(default_factory=Cells)  # those that are not of this kind, or of no known level
    problem: str = ""  # why there are no values
    is_new: bool = False  # whether it was read by a Schema

    @property
    def kind(self) -> str:
        return self.column.kind

    def with_levels(self) -> Column:
        if self.kind != "category":
            return self.column
        return self.column.model_copy(update={"levels": tuple(self.values.categories.tolist())})

    def require_values(self, raw: RawTable, name: str) -> None:
        if self.problem:
            raise InputError(f"Column {name!r} of {raw.path} {self.problem}.")

    def stray_warning(self, name: str) -> CellWarning:
        if self.kind in ("category", "text"):
            return CellWarning(_NEW_LEVELS if self.is_new else _FEW_NUMBERS, name, self.strays)
        remedy = "" if self.is_new else "; correct them, or give --missing WORD or --categorical"
        return CellWarning(_STRAYS.format(kind=self.kind, remedy=remedy), name, self.strays)


def refuse_infinite(raw: RawTable, name: str, rows: np.ndarray) -> None:
    if len(rows):
        raise InputError(
            f"Column {name!r} of {raw.path} is infinite at {raw.places(name, rows)}. Correct it, or read "
            "such cells as missing values with --missing inf --missing -inf."
        )


def type_column(raw: RawTable, name: str, source: TableSource, kind: str | None = None) -> TypedColumn:
    """Read a column as the source's Schema has it; or else as `kind`, or as whatever it holds.

    The kind "category" takes every cell at its word, NA too; "text" gives categories without such words.
    """
    schema = source.purpose.schema
    known = schema.columns.get(name) if schema else None
    if known and kind in (None, known.kind, "text" if known.kind == "category" else None):
        kind = kind or known.kind.replace("category", "text")
    else:
        known = schema.others if schema and kind == "number" else None
    cells = _plain_cells(raw.column(name))
    if pa.types.is_dictionary(cells.type):
        cells, kind = cells.dictionary_decode(), "category" if kind in (None, "text") and not known else kind
    dtype = cells.type
    if pa.types.is_nested(dtype) or isinstance(dtype, pa.BaseExtensionType) or "binary" in str(dtype):
        return TypedColumn(Column(kind="category"), problem="holds lists or bytes, not single values")
    if kind in (None, "date") and (pa.types.is_date(dtype) or pa.types.is_timestamp(dtype)):
        moments = cells.cast(pa.timestamp("us"), safe=False)
        return TypedColumn(Column(kind="date"), moments.to_numpy(zero_copy_only=False))
    in_per_cent = known and known.units == ("%",)  # is 12 then 12%? It is looked at as text
    if kind in (None, "number") and not in_per_cent and (numbers := _stored_numbers(cells)) is not None:
        numbers = np.where(np.isin(numbers, missing_numbers(source)), np.nan, numbers)
        return TypedColumn(
            known or (Column(true_false=True) if pa.types.is_boolean(dtype) else PLAIN), numbers
        )
    blanks: tuple[str, ...] = ("",) if kind == "category" else numerals.MISSING
    if known and known.levels is not None:
        blanks = tuple(set(numerals.MISSING).difference(known.levels))
    words = Words(raw, name, cells, (*source.missing, *blanks))
    if known and known.units is not None:
        if known.kind == "number":
            return _new_numbers(words, known, source, is_stored="string" not in str(dtype))
        if known.kind == "date":
            return _new_dates(words, known, source)
        return new_levels(words.categories(), known, raw, name)
    learnt = _as_numbers(words, source, forced=kind is not None) if kind in (None, "number") else None
    if learnt is None and kind in (None, "date"):
        learnt = _as_dates(words, source, forced=kind is not None)
    return learnt or TypedColumn(Column(kind="category"), words.categories())


def missing_numbers(source: TableSource) -> np.ndarray:
    """The words of --missing that are numbers, such as -999."""
    if not source.missing:
        return np.empty(0)
    values = numerals.parse_numbers(pa.array(source.missing), source.decimal or ".")
    return values[~np.isnan(values)]


def _plain_cells(cells: pa.Array) -> pa.Array:
    """pandas' periods as their first moments."""
    if getattr(cells.type, "extension_name", None) != "pandas.period":
        return cells
    return pa.array(cells.to_pandas().dt.to_timestamp())


def _stored_numbers(column: pa.Array) -> np.ndarray | None:
    dtype = column.type
    if pa.types.is_duration(dtype):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D")
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if not any(is_kind(dtype) for is_kind in kinds):
        return None
    wanted = pa.float32() if dtype.id in FITS_FLOAT32 else pa.float64()
    return column.cast(wanted, safe=False).to_numpy(zero_copy_only=False)


def _is_stored(words: Words) -> np.ndarray:
    """Which words a workbook holds as numbers. They have a point, whatever mark its text has."""
    if words.raw.stored_numbers is None:
        return np.zeros(len(words.distinct), dtype=bool)
    return np.fromiter(map(words.raw.stored_numbers().__contains__, words.distinct.to_pylist()), bool)


def _parsed(words: Words, bare: pa.Array, mark: str | None) -> np.ndarray:
    values = numerals.parse_numbers(bare, mark or ".")
    if mark == "," and (stored := _is_stored(words)).any():
        values[stored] = numerals.parse_numbers(bare.filter(stored), ".")
    return values


def _own_mark(words: Words, bare: pa.Array) -> str | None:
    typed = bare.filter(~_is_stored(words))
    sample = typed.take(np.arange(0, len(typed), len(typed) // SAMPLED_WORDS + 1))
    return numerals.decimal_mark(
        pc.replace_substring_regex(sample, f" ?[()%{numerals.CURRENCIES}] ?", "").to_pylist()
    )


def _refuse_unclear(words: Words, bare: pa.Array, remedy: str) -> None:
    """1,234; and in a file that has decimal commas elsewhere, 1.234 too."""
    marks = ",." if words.raw.decimal == "," else ","
    unclear = pc.match_substring_regex(bare, rf"^[-+]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$")
    if (unclear := unclear.to_numpy(zero_copy_only=False) & ~_is_stored(words)).any():
        raise InputError(
            f"In column {words.name!r} of {words.raw.path}, the mark in {words.cells(unclear).shown[0]} may be "
            f"for decimals or for thousands. {remedy}"
        )


# A training table


def _mostly(words: Words, good: np.ndarray, few_words: int = FEW_WORDS) -> bool:
    stray = ~good & ~words.blank
    share = words.counts[good].sum() / max(words.counts[~words.blank].sum(), 1)
    return bool(share >= MOSTLY or (share >= 0.5 and stray.sum() <= few_words))


def _odd_values(words: Words, stray: np.ndarray) -> tuple[str, ...]:
    """The stray words that would be read, or refused, in new rows."""
    return tuple(words.lower.filter(stray & words.matching(_LOOKS_LIKE_A_VALUE)).to_pylist())


def _as_numbers(words: Words, source: TableSource, forced: bool) -> TypedColumn | None:
    true, false = words.among(("true",)), words.among(("false",))
    if (true | false | words.blank).all() and (forced or (true | false).any() or not len(true)):
        return TypedColumn(Column(true_false=True), words.spread(np.where(words.blank, np.nan, true), np.nan))
    bare = numerals.split_units(words.distinct)[0] if numerals.common_unit(words.distinct) else words.distinct
    mark = source.decimal or _own_mark(words, bare) or words.raw.decimal
    values = _parsed(words, bare, mark)
    good = ~np.isnan(values)
    if not (forced or _mostly(words, good)):
        return None
    if mark is None:
        _refuse_unclear(words, bare, "Give the decimal mark: --decimal , or --decimal .")
    is_marked = (words.matching("[.,]") & good & ~_is_stored(words)).any()
    stray = ~good & ~words.blank
    if not forced and good.sum() <= FEW_NUMBERS and (words.counts[stray] > 2).any():
        return TypedColumn(Column(kind="category"), words.categories(), words.cells(stray))
    values = np.where(np.isin(values, missing_numbers(source)), np.nan, values)
    units = set(numerals.split_units(words.distinct.filter(good))[1])
    seen = tuple(sorted(units)) if any(units) else ()
    column = Column(
        decimal=(mark or ".") if is_marked else None, units=seen, strays=_odd_values(words, stray)
    )
    return TypedColumn(column, words.spread(values, np.nan), words.cells(stray))


def _as_dates(words: Words, source: TableSource, forced: bool) -> TypedColumn | None:
    dates, form, ambiguous = parse_dates(words.distinct.to_pylist(), source.date_format)
    good = ~np.isnat(dates)
    # Seasons such as 2011-12 and 2012-13 are not months with a few strays.
    if not (forced or _mostly(words, good, 0 if words.matching(r"\d")[~good].any() else FEW_WORDS)):
        return None
    if ambiguous:
        return TypedColumn(
            Column(kind="date"),
            problem=f"holds dates such as {words.distinct[good.argmax()].as_py()!r}, whose order of day and month "
            "is unclear; give it with --date-format, such as %d/%m/%Y",
        )
    stray = ~good & ~words.blank
    column = Column(kind="date", date_format=form, strays=_odd_values(words, stray))
    return TypedColumn(column, words.spread(dates, np.datetime64("NaT", "us")), words.cells(stray))


# New rows


def _refuse(words: Words, chosen: np.ndarray, fault: str, remedy: str) -> None:
    if chosen.any():
        cells = words.cells(chosen, most=1).shown[0]
        raise InputError(f"Column {words.name!r} of {words.raw.path} holds {cells}, {fault}. {remedy}")


def _remedy(source: TableSource, option: str) -> str:
    """Only `apply` and `predict` have options that are about the new file alone."""
    return "Write it as the training table did" + (
        f", or give {option}." if source.purpose.every_row else "."
    )


def _shown_mark(words: Words, bare: pa.Array, source: TableSource) -> str | None:
    """Where the training table had none. A batch of Parquet shows none, since the next might show another."""
    schema, of_file = source.purpose.schema, words.raw.decimal
    # Columns that have always had a mark of their own say nothing about this one.
    is_mixed = schema and any(one.decimal for one in schema.columns.values())
    return of_file and (_own_mark(words, bare) or (None if is_mixed else of_file))


def _new_numbers(words: Words, known: Column, source: TableSource, is_stored: bool) -> TypedColumn:
    bare, units = numerals.split_units(words.distinct)
    mark = "." if is_stored else known.decimal or source.decimal or _shown_mark(words, bare, source)
    if mark is None:
        _refuse_unclear(words, bare, _remedy(source, "--decimal"))
    other, checked = _OTHER_MARK[mark or "."], ~words.among(known.strays)
    values = np.where(checked, _parsed(words, bare, mark), np.nan)
    unread = np.isnan(values)
    failed = unread & checked
    failed[failed] = ~np.isnan(numerals.parse_numbers(bare.filter(failed), other))
    fault = f"whose decimal mark is not the {_OTHER_MARK[other]!r} that it is read with"
    _refuse(words, failed, fault, _remedy(source, f"--decimal {other!r}"))
    values[np.isin(values, missing_numbers(source))] = np.nan
    usual = " or ".join(repr(one) for one in known.units or () if one) or "none"
    odd = ~np.isin(units, ["", *(known.units or numerals.CURRENCIES)]) & ~np.isnan(values)
    if odd.any():
        unit = units[odd.argmax()]
        fault = f"in the unit {unit!r}, but the training rows had {usual}"
        _refuse(words, odd & (units == unit), fault, "Convert it.")
    if known.units == ("%",):
        fault = "with no per cent sign, but the training rows had one"
        _refuse(words, (units == "") & (np.abs(values) > 1), fault, "Add it, or divide by 100.")
    values[checked & words.among(("true",))], values[checked & words.among(("false",))] = 1, 0
    stray = np.isnan(values) & ~words.blank & unread
    return TypedColumn(known, words.spread(values, np.nan), words.cells(stray), is_new=True)


def _new_dates(words: Words, known: Column, source: TableSource) -> TypedColumn:
    checked = ~words.among(known.strays)
    dates, misordered = dates_in_order(pc.if_else(checked, words.distinct, "").to_pylist(), known.date_format)
    fault = "whose order of day and month is unclear"
    fault = f"which is not in the order {known.date_format}" if known.date_format else fault
    _refuse(words, misordered, fault, _remedy(source, "--date-format"))
    bare = np.isnat(dates) & checked & words.matching(numerals.PLAIN_NUMBER)
    _refuse(words, bare, "but the training rows had dates", "Write it as a date, such as 2024-03-31.")
    stray = np.isnat(dates) & ~words.blank
    return TypedColumn(
        known, words.spread(dates, np.datetime64("NaT", "us")), words.cells(stray), is_new=True
    )


def new_levels(values: pd.Categorical, known: Column, raw: RawTable, name: str) -> TypedColumn:
    if known.levels is None:
        return TypedColumn(known, values, is_new=True)
    values = at_levels(values, known.levels, known.respelt)
    rows = np.flatnonzero(values.codes >= len(known.levels))
    first = rows[np.sort(np.unique(values.codes[rows], return_index=True)[1])[:MOST_CELLS_SHOWN]]
    shown = [f"{str(values[row[0]])[:40]!r} at {raw.places(name, row)}" for row in first[:, None]]
    return TypedColumn(known, values, Cells(tuple(shown), len(rows)), is_new=True)
