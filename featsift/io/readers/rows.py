"""From rows of text, whether of a file or of a sheet, to columns."""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice, tee

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from featsift.errors import InputError, listing
from featsift.io.limits import check_memory
from featsift.io.names import Names
from featsift.io.numerals import MISSING, PLAIN_NUMBER
from featsift.io.readers.layout import HEAD_ROWS, Row, find_layout, is_footer
from featsift.io.readers.raw import UNNAMED, RawTable, checked_names, from_table, shrunk
from featsift.io.source import TableSource

TAIL_ROWS = 50  # held back, since the last of them may be a footer
WIDE_COLUMNS = 10_000
BYTES_A_TEXT_COLUMN = 6000


def read_rows(
    rows: Iterable[Row], decimal: str | None, source: TableSource, exact: Sequence[str]
) -> RawTable:
    """A table from rows of text, whether of a file or of a sheet."""
    rows, ahead = tee(rows)
    layout = find_layout(head_of(ahead, HEAD_ROWS + (source.header_row or 0)), source, exact)
    del ahead  # or it would hold every row
    width, every_row = len(layout.header), source.purpose.every_row
    lines: list[int] = []
    empty: list[int] = []

    def body() -> Iterator[list[str]]:
        below = (row for row in rows if row.line >= layout.first_line)
        data = _with_empty_rows(below, width) if every_row else (row for row in below if row.is_filled)
        for row in _without_footer(data, width, layout.notes, every_row):
            lines.append(row.line)
            empty.extend([] if row.is_filled else [row.line])
            yield of_width(row, width, source.path)

    text = as_csv(body())
    if not lines:
        raise InputError(f"{source.path} has names but no rows of data. Give a table with some rows.")
    if empty:
        layout.notes.append(f"Line {listing(empty)} holds only empty cells, but gets a line like any row.")
    raw = parse_csv(text, layout.header, ",", decimal, source, exact)
    raw.place, raw.notes, raw.skipped = lambda row: f"line {lines[row]}", layout.notes, layout.skipped
    return raw


def head_of(rows: Iterable[Row], n_rows: int) -> list[Row]:
    """The first rows that are not blank."""
    return list(islice((row for row in rows if row.is_filled), n_rows))


def _with_empty_rows(rows: Iterable[Row], width: int) -> Iterator[Row]:
    """A row of empty cells is a row. A line with nothing on it is one only among those of a single column."""
    lines: list[Row] = []
    for row in rows:
        if row.is_filled or (len(row.cells) >= width and row.cells):
            yield from (Row(one.line, [""]) for one in lines if width == 1)
            yield row
            lines.clear()
        else:
            lines.append(row)


def _without_footer(rows: Iterator[Row], width: int, notes: list[str], every_row: bool) -> Iterator[Row]:
    last: deque[Row] = deque()
    for row in rows:
        last.append(row)
        if len(last) > TAIL_ROWS:
            yield last.popleft()
    while len(last) > 1 and is_footer(last[-1], list(last)[:-1], width):
        if every_row and len(last[-1].cells) >= width:
            notes.append(
                f"Line {last[-1].line} looks like a total or a remark, but gets a line like any row."
            )
            break
        notes.append(f"Line {last.pop().line} holds a total or a remark, not a sample, and was skipped.")
    yield from last


def of_width(row: Row, width: int, path: str) -> list[str]:
    if len(row.cells) < width or any(map(str.strip, row.cells[width:])):
        raise InputError(
            f"Line {row.line} of {path} has {len(row.cells):,} cell(s), but the table has {width:,} columns. "
            "Is the file cut short, or a delimiter inside a cell that lacks quotes? Mend the line, or give "
            "--delimiter or --header-row."
        )
    return row.cells[:width]


def as_csv(rows: Iterable[Sequence[str]]) -> pa.Buffer:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return pa.py_buffer(text.getvalue().encode())


def parse_csv(
    text: pa.Buffer,
    header: list[str],
    delimiter: str,
    decimal: str | None,
    source: TableSource,
    exact: Sequence[str],
) -> RawTable:
    names = checked_names(source.path, header)
    parse = _parse_wide if len(names) >= WIDE_COLUMNS else _parse_columns
    raw = parse(text, names, delimiter, decimal or ".", source, Names(names).any_of(exact))
    for name, column in list(raw.others.items()):
        if name.startswith(UNNAMED) and pa.types.is_null(column.type):
            raw.names.remove(name)
            del raw.others[name]
    raw.decimal = decimal
    return raw


def _parse_wide(
    text: pa.Buffer, names: list[str], delimiter: str, decimal: str, source: TableSource, exact: set[str]
) -> RawTable:
    """The numbers are parsed a row at a time, since pyarrow's CSV reader takes some 6 kB for each column."""
    is_text = np.array([name in exact or name.startswith(UNNAMED) for name in names])
    block = _wide_numbers(text, delimiter, decimal, [*MISSING, *source.missing], is_text)
    raw = RawTable(source.path, names, block, list(compress(names, ~is_text)), {})
    if rest := list(compress(names, is_text)):
        need = len(rest) * (BYTES_A_TEXT_COLUMN + 40 * len(block))
        check_memory(need, f"{source.path}, with {len(rest):,} columns of text,")
        rows = (cells.filter(is_text).to_pylist() for cells in _split_rows(text, delimiter, len(names)))
        part = _parse_columns(as_csv(rows), rest, ",", decimal, source, exact)
        raw.others = {name: part.column(name) for name in rest}
    return raw


def _parse_columns(
    text: pa.Buffer, names: list[str], delimiter: str, decimal: str, source: TableSource, exact: set[str]
) -> RawTable:
    # Each block costs something for every column, so a wide table gets few blocks.
    block_size = min(max(1 << 22, 2000 * len(names)), 1 << 30)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(exact, pa.string()),
            null_values=[*MISSING, *source.missing],
            true_values=[],
            false_values=[],
            decimal_point=decimal,
        ),
    )
    return from_table(source.path, table)


def _wide_numbers(
    text: pa.Buffer, delimiter: str, decimal: str, missing: Sequence[str], is_text: np.ndarray
) -> np.ndarray:
    """Every column as floats, in column-major order. Marks in `is_text` those that hold anything else."""
    block, n_rows = np.empty((sum(1 for _ in _lines(text)), len(is_text)), order="F"), 0
    blanks = pa.array(missing, pa.large_string())
    for n_rows, cells in enumerate(_split_rows(text, delimiter, len(is_text)), start=1):
        cells = pc.if_else(pc.or_(pc.is_in(cells, blanks), is_text), None, cells)
        if decimal != ".":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), decimal, ".")
        try:
            numbers = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            cells = pc.utf8_trim(cells, " \t")
            is_plain = pc.match_substring_regex(cells, PLAIN_NUMBER, ignore_case=True).fill_null(True)
            is_text |= ~is_plain.to_numpy(zero_copy_only=False)
            numbers = pc.if_else(is_plain, cells, None).cast(pa.float64())
        block[n_rows - 1] = numbers.to_numpy(zero_copy_only=False)
    rows = np.arange(n_rows) if n_rows < len(block) else None
    return shrunk(block, rows, np.flatnonzero(~is_text).tolist())


def _split_rows(text: pa.Buffer, delimiter: str, width: int) -> Iterator[pa.Array]:
    """The cells of each row. Raises as pyarrow does if one has another width."""
    lines = _lines(text)
    for line in lines:
        if b'"' in line:  # a quoted cell may go on in the next line
            reader = csv.reader(map(bytes.decode, chain([line], lines)), delimiter=delimiter)
            cells = pa.array(next(reader), pa.large_string())
        elif line := line.rstrip(b"\r\n"):
            cells = pc.split_pattern(pa.array([line], pa.large_string()), delimiter).flatten()
        else:
            continue
        if len(cells) != width:
            raise pa.ArrowInvalid(f"Expected {width} columns, got {len(cells)}")
        yield cells


def _lines(text: pa.Buffer) -> Iterator[bytes]:
    return iter(io.BufferedReader(pa.BufferReader(text), 1 << 20))
