"""Workbooks, through calamine."""

import datetime
import fnmatch
import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from featsift.errors import InputError, listing, suggestion
from featsift.io.limits import check_memory, check_shape, check_text_size
from featsift.io.names import folded
from featsift.io.numerals import decimal_mark
from featsift.io.readers.layout import HEAD_ROWS, Row
from featsift.io.readers.raw import RawTable, extra
from featsift.io.readers.rows import read_rows
from featsift.io.readers.transposed import read_transposed
from featsift.io.source import TableSource

BYTES_A_CELL = 80
BYTES_AN_EMPTY_CELL = 32
_OPENING_TAGS = 8  # of a sheet; its dimension is among them
_MOST_ERRORS_SHOWN = 5


def read_excel(source: TableSource, exact: Sequence[str]) -> RawTable:
    calamine = _library("python_calamine")
    has_errors = zipfile.is_zipfile(source.path) and _inspect(source.path)
    with open(source.path, "rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        sheet = _choose_sheet(book, source, exact)
    check_shape(source.path, (sheet.height, sheet.width), BYTES_A_CELL)
    # Stored numbers are written out with a point, so only numbers kept as text can have another mark.
    head = sheet.to_python(nrows=HEAD_ROWS)[1:]
    decimal = source.decimal or decimal_mark(cell for row in head for cell in row if isinstance(cell, str))
    raw = (read_transposed if source.transpose else read_rows)(_rows(sheet), decimal, source, exact)
    raw.stored_numbers = cache(
        lambda: {_text(cell) for row in sheet.to_python() for cell in row if isinstance(cell, float)}
    )
    if len(book.sheet_names) > 1 and source.sheet is None:
        raw.notes.insert(0, f"Read sheet {sheet.name!r} of {listing(book.sheet_names)} (--sheet).")
    if source.sheet is None and sheet.name in _hidden(book):
        raw.warnings.append(
            f"The sheet that was read, {sheet.name!r}, is hidden. To read another, give --sheet."
        )
    if has_errors and (errors := _error_cells(source.path, sheet)):
        raw.warnings.append(
            f"{len(errors):,} cell(s) of sheet {sheet.name!r} hold an error such as #DIV/0! or #N/A, and count "
            f"as missing values: {listing(errors, _MOST_ERRORS_SHOWN)}."
        )
    line_of = raw.place
    raw.place = lambda row: line_of(row).replace("line", "row")
    return raw


def _library(module: str) -> Any:
    return extra(module, "excel", "Reading a workbook")


def _inspect(path: str) -> bool:
    """Refuse a workbook that is too large, and say whether it is worth reading again for its error cells.

    calamine holds every cell up to the last one in use, and aborts if there is no memory for them.
    """
    has_errors = False
    with zipfile.ZipFile(path) as archive:
        check_text_size(path, sum(member.file_size for member in archive.infolist()))
        for name in fnmatch.filter(archive.namelist(), "*worksheets/*.xml"):
            xml = archive.read(name)
            has_errors |= b' t="e"' in xml
            cells = _library("xlsxwriter.utility")
            row, column = cells.xl_cell_to_rowcol(_last_cell(xml))
            if (row + 1) * (column + 1) > len(xml):  # the stated range takes in cells that are only formatted
                row, column = _last_filled(xml)
            what = f"{path}, with a sheet in use up to cell {cells.xl_rowcol_to_cell(row, column)},"
            check_memory(BYTES_AN_EMPTY_CELL * (row + 1) * (column + 1), what)
    return has_errors


def _last_cell(xml: bytes) -> str:
    with suppress(ElementTree.ParseError):  # calamine is more forgiving, and has the last word
        for _, element in islice(ElementTree.iterparse(io.BytesIO(xml), ["start"]), _OPENING_TAGS):
            if element.tag.endswith("dimension"):
                return element.get("ref", "").partition(":")[2].upper()
    return ""


def _last_filled(xml: bytes) -> tuple[int, int]:
    """The last row and the last column that hold a value, counted from 0."""
    place_of, row, column = _library("xlsxwriter.utility").xl_cell_to_rowcol, 0, 0
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            for cell in filter(len, element):
                place = place_of(cell.get("r", "").upper())
                row, column = max(row, place[0]), max(column, place[1])
            element.clear()
    return row, column


def _hidden(book: Any) -> set[str]:
    visible = _library("python_calamine").SheetVisibleEnum.Visible
    return {sheet.name for sheet in book.sheets_metadata if sheet.visible != visible}


def _error_cells(path: str, sheet: Any) -> list[str]:
    """Where formulas failed, which python-calamine does not tell. fastexcel does, but it rounds numbers."""
    book = _library("fastexcel").read_excel(Path(path).read_bytes())
    _, found = book.load_sheet(sheet.name, header_row=None, dtypes="string").to_arrow_with_errors()
    places = sorted(error.position for error in (found.errors if found else ()) if "Error(" in error.detail)
    name_of = _library("xlsxwriter.utility").xl_rowcol_to_cell
    return [name_of(sheet.start[0] + row, sheet.start[1] + column) for row, column in places]


def _choose_sheet(book: Any, source: TableSource, exact: Sequence[str]) -> Any:
    """The one that was named; otherwise the largest visible one that mentions a column the user named."""
    names, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
    if source.sheet is not None:
        for name in names:
            if folded(name) == folded(source.sheet):
                return load(name)
        raise InputError(f"{source.path} has no sheet {source.sheet!r}. {suggestion(source.sheet, names)}")
    expected, hidden = set(map(folded, exact)), _hidden(book)

    def preference(sheet: Any) -> tuple[bool, bool, int]:
        cells = (folded(_text(cell)) for row in sheet.to_python(nrows=20) for cell in row)
        is_shown = sheet.name not in hidden and sheet.height > 0
        return not expected.isdisjoint(cells), is_shown, sheet.height * sheet.width

    return max(map(load, names), key=preference)


def _rows(sheet: Any) -> Iterator[Row]:
    if sheet.start is None:
        return
    for line, values in enumerate(sheet.to_python(), start=sheet.start[0] + 1):
        yield Row(line, list(map(_text, values)))


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell / datetime.timedelta(days=1)
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
