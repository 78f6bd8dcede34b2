"""CSV and its kin. pyarrow parses the cells; rows that it cannot take are straightened for it first."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import pyarrow as pa

from featsift.errors import InputError
from featsift.io.limits import check_shape
from featsift.io.names import folded
from featsift.io.numerals import MISSING, decimal_mark, looks_numeric, reads_two_ways
from featsift.io.readers.layout import HEAD_ROWS, Row, edges, find_layout, is_footer
from featsift.io.readers.raw import RawTable
from featsift.io.readers.rows import TAIL_ROWS, head_of, parse_csv, read_rows
from featsift.io.readers.transposed import read_transposed
from featsift.io.source import TableSource
from featsift.io.text import read_text

DELIMITERS = "\t;|,"  # of two that fit equally well, the one that is rarer inside cells wins
SPELT_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
FEWEST_SPACED_WORDS = 5  # fewer on every line may be one column of labels
HEAD_BYTES = 2_000_000
BYTES_A_CELL = 16  # once parsed by pyarrow, and once more in the block
BYTES_A_PYTHON_CELL = 100
_THOUSANDS = re.compile(r"\D?\d{1,3}(\s\d{3})+([.,]\d+)?\D?")


def read_delimited(source: TableSource, exact: Sequence[str]) -> RawTable:
    data, notes = read_text(source.path, source.encoding)
    n_lines = data.count(b"\n") + 1
    head_rows = min(max(HEAD_BYTES * n_lines // (len(data) + 1), 8), HEAD_ROWS) + (source.header_row or 0)
    delimiter = SPELT_DELIMITERS.get(source.delimiter or "", source.delimiter)
    if hint := re.match(rb'"?sep=([^\n])"?[^\n]*', data):  # as Excel understands it
        delimiter, data = delimiter or hint[1].decode(), data[hint.end() :]
    delimiter = delimiter or _find_delimiter(data, head_rows, source)
    if len(delimiter.encode()) != 1 or delimiter in '"\n\r':
        raise InputError(f"--delimiter cannot be {delimiter!r}. Give one plain character, tab or space.")
    # A quote that is never closed would swallow the rest of the file.
    split = partial(_rows, data, delimiter, source.path, strict=b'"' in data and data.count(b'"') % 2 == 1)
    head = head_of(split(), head_rows)
    width = max((len(row.cells) for row in head), default=0)
    check_shape(source.path, (n_lines, width), BYTES_A_PYTHON_CELL if source.transpose else BYTES_A_CELL)
    schema = source.purpose.schema
    is_settled = schema and schema.has_marks(source.purpose.columns or exact)
    decimal = source.decimal or (None if is_settled else _find_decimal(head, delimiter, source.path, notes))
    raw = _read_directly(data, delimiter, decimal, head, split(), source, exact)
    if raw is None:
        head.clear()
        check_shape(source.path, (min(n_lines, HEAD_ROWS + TAIL_ROWS), width), BYTES_A_PYTHON_CELL)
        raw = (read_transposed if source.transpose else read_rows)(split(), decimal, source, exact)
    raw.notes[:0] = notes
    return raw


def _rows(data: bytes, delimiter: str, path: str, strict: bool = False) -> Iterator[Row]:
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="replace", newline="\n")
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} of {path} cannot be split into cells ({error}). Is a quote left open, or the file "
            "cut short? If neither, give --delimiter."
        ) from None


def _find_delimiter(data: bytes, head_rows: int, source: TableSource) -> str:
    """The one that gives most rows one width. Titles and decimal commas mislead csv.Sniffer and CleverCSV."""

    def split(delimiter: str) -> list[tuple[int, list[str]]]:
        try:
            rows = head_of(_rows(data, delimiter, source.path), head_rows)
            return [(len(row.cells), edges(row.cells)) for row in rows]
        except InputError:
            return []

    def share_alike(rows: list[tuple[int, list[str]]]) -> float:
        widths = Counter(width for width, _ in rows if width > 1)
        return max(widths.values()) / len(rows) if 2 * widths.total() >= len(rows) > 0 else 0

    first_line = io.BytesIO(data).readline().decode(errors="replace")
    if [folded(first_line)] == list(map(folded, source.purpose.columns or ())):
        return "\t"  # one column, whose commas and spaces belong to its cells
    shares = {mark: share_alike(split(mark)) for mark in DELIMITERS if mark.encode() in data}
    best = max(shares, key=shares.__getitem__, default=",")
    if best == "\t" and _is_spaced(split(best)) and share_alike(split(" ")) >= shares[best]:
        return " "  # the tabs are only more white space
    if shares.get(best, 0) == 1 and best != ",":
        return best
    rows = split(" ")
    if not any(shares.values()) and share_alike(rows) == 1 and rows[0][0] >= FEWEST_SPACED_WORDS:
        return " "
    cells = [cell for _, row in rows for cell in row]
    numeric = 2 * sum(looks_numeric(cell) and cell[-1] != "," for cell in cells) > len(cells)
    return " " if numeric and share_alike(rows) > shares.get(best, 0) else best if shares.get(best) else ","


def _is_spaced(rows: list[tuple[int, list[str]]]) -> bool:
    """Whether most rows have a cell of several numbers with spaces between them, which 1 234,5 is not."""

    def several_numbers(cell: str) -> bool:
        parts = [part for part in cell.split() if part not in MISSING]
        return len(parts) > 1 and all(map(looks_numeric, parts)) and not _THOUSANDS.fullmatch(cell.strip())

    return 2 * sum(any(map(several_numbers, cells)) for _, cells in rows) > len(rows)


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


def _read_directly(
    data: bytes,
    delimiter: str,
    decimal: str | None,
    head: list[Row],
    rows: Iterator[Row],
    source: TableSource,
    exact: Sequence[str],
) -> RawTable | None:
    """None if the rows need straightening, or are at fault. `rows` are read only when a message needs a line."""
    # pyarrow knows no runs of spaces, no space before a quote, and no quote that is never closed.
    odd_quotes = b'"' in data and (data.count(b'"') % 2 or f'{delimiter} "'.encode() in data)
    if source.transpose or delimiter == " " or odd_quotes:
        return None
    layout = find_layout(head, source, exact)
    first = next((row.line for row in head if row.line >= layout.first_line), None)
    if first is None or _ends_in_footer(data, delimiter, len(layout.header)):
        return None
    head.clear()  # of a wide table, these few rows take more memory than all of its numbers
    # Quotes come in pairs here: a lone one closes a cell that ends in a line break.
    blank_row = re.compile(rb'\n(?:[ \t%b]|" *")++(?=\n|\Z)' % re.escape(delimiter.encode()))
    if source.purpose.every_row and (
        first > layout.first_line or len(layout.header) == 1 or blank_row.search(data)
    ):
        return None
    start = sum(map(len, islice(io.BytesIO(data), first - 1)))
    if blank_row.search(data, start):
        data, start = blank_row.sub(b"\n", memoryview(data)[start:]), 0
    try:
        raw = parse_csv(pa.py_buffer(data)[start:], layout.header, delimiter, decimal, source, exact)
    except pa.ArrowInvalid:
        return None
    lines: list[int] = []
    rest = (row.line for row in rows if row.line >= first and row.is_filled)

    def place(row: int) -> str:
        lines.extend(islice(rest, max(row + 1 - len(lines), 0)))
        return f"line {lines[row]}" if row < len(lines) else f"row {row + 1}"

    raw.place, raw.notes, raw.skipped = place, layout.notes, layout.skipped
    return raw


def _ends_in_footer(data: bytes, delimiter: str, width: int) -> bool:
    start = len(data)
    for _ in range(20):
        start = max(data.rfind(b"\n", 0, start), 0)
        if len(data) - start > HEAD_BYTES:
            break
    try:
        tail = [row for row in _rows(data[start:], delimiter, "") if row.is_filled]
    except InputError:  # the tail began inside a quoted cell
        return False
    return len(tail) > 1 and is_footer(tail[-1], tail[:-1], width)
