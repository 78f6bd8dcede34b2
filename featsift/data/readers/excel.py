"""Workbooks, through calamine."""

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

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
_ERROR_CELL = re.compile(rb'<c r="([A-Z]+\d+)"[^<>]* t="e"')
_CHUNK_BYTES = 1 << 20
_MOST_ERRORS_SHOWN = 5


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
    if errors := _error_cells(source.path, sheet.name):
        raw.warnings.append(
            f"{len(errors):,} cell(s) of sheet {sheet.name!r} hold an error such as #DIV/0! or #N/A, and count "
            f"as gaps: {listing(errors, _MOST_ERRORS_SHOWN)}."
        )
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


def _error_cells(path: str, sheet_name: str) -> list[str]:
    """Where formulas failed, in an .xlsx or .xlsm file. calamine gives such cells as empty ones."""
    if not zipfile.is_zipfile(path):
        return []
    found, rest = [], b""
    with zipfile.ZipFile(path) as archive:
        part = _part_of_sheet(archive, sheet_name)
        if part is None:
            return []
        with archive.open(part) as member:
            while chunk := member.read(_CHUNK_BYTES):
                whole_tags, _, rest = (rest + chunk).rpartition(b">")
                if b' t="e"' in whole_tags:
                    found += _ERROR_CELL.findall(whole_tags)
    return [cell.decode() for cell in found]


def _part_of_sheet(archive: zipfile.ZipFile, sheet_name: str) -> str | None:
    try:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    except (KeyError, ElementTree.ParseError):  # another kind of workbook
        return None
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in book.iterfind(".//{*}sheet"):
        if sheet.get("name") == sheet_name:
            link_id = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            target = targets.get(link_id, "")
            part = target[1:] if target.startswith("/") else f"xl/{target}"
            return part if part in archive.namelist() else None
    return None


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
