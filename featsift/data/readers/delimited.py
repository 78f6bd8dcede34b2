"""CSV and its kin. pyarrow parses the cells; rows that it cannot take are straightened for it first."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from featsift.data.limits import check_shape
from featsift.data.numerals import decimal_mark, looks_numeric, reads_two_ways
from featsift.data.readers.layout import HEAD_ROWS, Row, edges, find_layout, is_footer
from featsift.data.readers.raw import RawTable
from featsift.data.readers.rows import parse_csv, read_rows
from featsift.data.readers.text import read_text
from featsift.data.source import TableSource
from featsift.errors import InputError

DELIMITERS = "\t;|,"  # of two that fit equally well, the one that is rarer inside cells wins
SPELT_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
HEAD_BYTES = 2_000_000
BYTES_A_CELL = 16  # once parsed by pyarrow, and once more in the block
BYTES_A_PYTHON_CELL = 100


def read_delimited(source: TableSource, exact: Sequence[str]) -> RawTable:
    data, notes = read_text(source.path, source.encoding)
    n_lines = data.count(b"\n") + 1
    head_rows = min(max(HEAD_BYTES * n_lines // (len(data) + 1), 8), HEAD_ROWS) + (source.header_row or 0)
    delimiter = SPELT_DELIMITERS.get(source.delimiter or "", source.delimiter)
    if hint := re.match(rb'"?sep=([^\n])"?[^\n]*', data):  # as Excel understands it
        delimiter, data = delimiter or hint[1].decode(), data[hint.end() :]
    delimiter = delimiter or _find_delimiter(data, head_rows, source.path)
    if len(delimiter.encode()) != 1 or delimiter in '"\n\r':
        raise InputError(f"--delimiter cannot be {delimiter!r}. Give one plain character, tab or space.")
    head = list(islice(_rows(data, delimiter, source.path), head_rows))
    width = max((len(row.cells) for row in head), default=0)
    check_shape(source.path, (n_lines, width), BYTES_A_PYTHON_CELL if source.transpose else BYTES_A_CELL)
    decimal = source.decimal or _find_decimal(head, delimiter, source.path, notes)
    raw = None
    if not source.transpose and _suits_pyarrow(data, delimiter):
        raw = _read_directly(data, delimiter, decimal, head, source, exact)
    if raw is None:
        # A quote that is never closed would swallow the rest of the file.
        rows = _rows(data, delimiter, source.path, strict=data.count(b'"') % 2 == 1)
        raw = read_rows(rows, decimal, source, exact)
    raw.notes[:0] = notes
    return raw


def _rows(data: bytes, delimiter: str, path: str, strict: bool = False) -> Iterator[Row]:
    """The rows that are not blank."""
    lines: Iterable[str] = io.TextIOWrapper(
        io.BytesIO(data), encoding="utf-8", errors="replace", newline="\n"
    )
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} of {path} cannot be split into cells ({error}). Is a quote left open, or the file "
            "cut short? If neither, give --delimiter."
        ) from None


def _find_delimiter(data: bytes, head_rows: int, path: str) -> str:
    def split(delimiter: str) -> list[Row]:
        try:
            return list(islice(_rows(data, delimiter, path), head_rows))
        except InputError:
            return []

    def share_alike(rows: list[Row]) -> float:
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return max(widths.values()) / len(rows) if 2 * widths.total() >= len(rows) > 0 else 0

    shares = {mark: share_alike(split(mark)) for mark in DELIMITERS if mark.encode() in data}
    best = max(shares, key=shares.__getitem__, default=",")
    if shares.get(best, 0) == 1 and best != ",":
        return best
    rows = split(" ")
    cells = [cell for row in rows for cell in edges(row.cells)]
    numeric = 2 * sum(looks_numeric(cell) and cell[-1] != "," for cell in cells) > len(cells)
    return " " if numeric and share_alike(rows) > shares.get(best, 0) else best if shares.get(best) else ","


def _find_decimal(head: list[Row], delimiter: str, path: str, notes: list[str]) -> str | None:
    body = head[1:] or head
    mark = decimal_mark(cell for row in body for cell in edges(row.cells))
    unsure = ((row.line, cell) for row in body for cell in edges(row.cells) if reads_two_ways(cell))
    if mark is None and delimiter != "," and (found := next(unsure, None)):
        doubt = f"The mark in {found[1]!r} (line {found[0]} of {path}) may be for decimals or for thousands."
        if delimiter == ";":
            raise InputError(f"{doubt} Give the decimal mark: --decimal , or --decimal .")
        notes.append(f"{doubt} A point is read as the decimal mark (--decimal).")
    return mark


def _suits_pyarrow(data: bytes, delimiter: str) -> bool:
    """pyarrow knows no runs of spaces, no space before a quote, and no quote that is never closed."""
    if b'"' not in data:
        return delimiter != " "
    return delimiter != " " and data.count(b'"') % 2 == 0 and f'{delimiter} "'.encode() not in data


def _read_directly(
    data: bytes,
    delimiter: str,
    decimal: str | None,
    head: list[Row],
    source: TableSource,
    exact: Sequence[str],
) -> RawTable | None:
    """None if the rows need straightening, or are at fault."""
    layout = find_layout(head, source, exact)
    if layout.first_data == len(head) or _ends_in_footer(data, delimiter, len(layout.header)):
        return None
    blank_row = rb"\n[ \t" + re.escape(delimiter.encode()) + rb'"]+(?=\n|\Z)'
    start = 0
    for _ in range(head[layout.first_data].line - 1):
        start = data.index(b"\n", start) + 1
    if re.compile(blank_row).search(data, start):
        data = data[:start] + re.sub(blank_row, b"\n", data[start:])

    lines = _Lines(islice(_rows(data, delimiter, source.path), layout.first_data, None))
    try:
        raw = parse_csv(pa.py_buffer(data)[start:], layout.header, delimiter, decimal, source, exact)
    except pa.ArrowInvalid:
        return None
    raw.place, raw.notes = lines.place, layout.notes
    return raw


class _Lines:
    """Finds the line of a row, reading no further than a message needs."""

    def __init__(self, rows: Iterator[Row]) -> None:
        self.rows = rows
        self.lines: list[int] = []

    def place(self, row: int) -> str:
        self.lines += (one.line for one in islice(self.rows, max(row + 1 - len(self.lines), 0)))
        return f"line {self.lines[row]}" if row < len(self.lines) else f"row {row + 1}"


def _ends_in_footer(data: bytes, delimiter: str, width: int) -> bool:
    start = len(data)
    for _ in range(20):
        start = max(data.rfind(b"\n", 0, start), 0)
        if len(data) - start > HEAD_BYTES:
            break
    try:
        tail = list(_rows(data[start:], delimiter, ""))
    except InputError:  # the tail began inside a quoted cell
        return False
    return len(tail) > 1 and is_footer(tail[-1], tail[:-1], width)
