"""Workbooks, through calamine."""

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

from featsift.data.limits import check_memory, check_shape, check_text_size
from featsift.data.names import folded
from featsift.data.numerals import decimal_mark
from featsift.data.readers.layout import HEAD_ROWS, Row
from featsift.data.readers.raw import RawTable, extra
from featsift.data.readers.rows import read_rows
from featsift.data.source import TableSource
from featsift.errors import InputError, listing, suggestion

BYTES_A_CELL = 80
BYTES_AN_EMPTY_CELL = 32
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def read_excel(source: TableSource, exact: Sequence[str]) -> RawTable:
    calamine = extra("python_calamine", "excel", "Reading a workbook")
    if zipfile.is_zipfile(source.path):
        _check_size(source.path)
    with open(source.path, "rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        sheet = _choose_sheet(book, source, exact)
        check_shape(source.path, (sheet.height, sheet.width), BYTES_A_CELL)
        # Stored numbers are written out with a point, so only numbers kept as text can have another mark.
        raw = read_rows(_rows(sheet), None, source, exact)
        if len(book.sheet_names) > 1 and source.sheet is None:
            raw.notes.insert(0, f"Read sheet {sheet.name!r} of {listing(book.sheet_names)} (--sheet).")
        as_text = [
            cell for row in sheet.to_python(nrows=HEAD_ROWS)[1:] for cell in row if isinstance(cell, str)
        ]
    raw.decimal = decimal_mark(as_text)
    line_of = raw.place
    raw.place = lambda row: line_of(row).replace("line", "row")
    return raw


def _check_size(path: str) -> None:
    """calamine holds every cell up to the last one in use, and aborts if there is no memory for them."""
    with zipfile.ZipFile(path) as archive:
        check_text_size(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = _LAST_CELL.search(member.read(4096)) if "worksheets/" in name else None
            if corner:
                width = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                what = f"{path}, with a sheet in use up to cell {(corner[1] + corner[2]).decode()},"
                check_memory(BYTES_AN_EMPTY_CELL * width * int(corner[2]), what)


def _choose_sheet(book: Any, source: TableSource, exact: Sequence[str]) -> Any:
    """The one that was named; otherwise the largest of those that mention a column the user named."""
    names = book.sheet_names
    if source.sheet is not None:
        for name in names:
            if folded(name) == folded(source.sheet):
                return book.get_sheet_by_name(name)
        raise InputError(f"{source.path} has no sheet {source.sheet!r}. {suggestion(source.sheet, names)}")
    expected = set(map(folded, exact))

    def promise(sheet: Any) -> tuple[bool, int]:
        cells = (folded(_text(cell)) for row in sheet.to_python(nrows=20) for cell in row)
        return not expected.isdisjoint(cells), sheet.height * sheet.width

    return max(map(book.get_sheet_by_name, names), key=promise)


def _rows(sheet: Any) -> Iterator[Row]:
    if sheet.start is None:
        return
    for line, values in enumerate(sheet.to_python(), start=sheet.start[0] + 1):
        cells = list(map(_text, values))
        if any(map(str.strip, cells)):
            yield Row(line, cells)


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell / datetime.timedelta(days=1)
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
