"""From rows of text, whether of a file or of a sheet, to columns."""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import pyarrow as pa
import pyarrow.csv

from featsift.data.numerals import GAPS
from featsift.data.readers.layout import HEAD_ROWS, Row, find_header, find_layout, is_footer
from featsift.data.readers.raw import UNNAMED, RawTable, checked_names, from_table, matched
from featsift.data.readers.transposed import turned_rows
from featsift.data.source import TableSource
from featsift.errors import InputError

TAIL_ROWS = 50  # held back, since the last of them may be a footer


def read_rows(
    rows: Iterable[Row], decimal: str | None, source: TableSource, exact: Sequence[str]
) -> RawTable:
    """A table from rows of text that are not blank, whether of a file or of a sheet."""
    rows = iter(rows)
    head = list(islice(rows, HEAD_ROWS + (source.header_row or 0)))
    if source.transpose:
        return _read_turned([*head[find_header(head, source) :], *rows], decimal, source, exact)
    layout = find_layout(head, source, exact)
    width = len(layout.header)
    lines: list[int] = []

    def body() -> Iterator[list[str]]:
        for row in _without_footer(chain(head[layout.first_data :], rows), width, layout.notes):
            lines.append(row.line)
            yield _of_width(row, width, source.path)

    text = _as_csv(body())
    if not lines:
        raise InputError(f"{source.path} has names but no rows of data. Give a table with some rows.")
    raw = parse_csv(text, layout.header, ",", decimal, source, exact)
    raw.place, raw.notes = lambda row: f"line {lines[row]}", layout.notes
    return raw


def _read_turned(rows: list[Row], decimal: str | None, source: TableSource, exact: Sequence[str]) -> RawTable:
    width = len(rows[min(1, len(rows) - 1)].cells)
    if len(rows[0].cells) == width - 1:  # R leaves the corner out
        rows[0].cells.insert(0, "")
    turned = turned_rows([Row(row.line, _of_width(row, width, source.path)) for row in rows], source)
    exact = [*exact, *filter(None, [turned.sample_names])]
    raw = parse_csv(_as_csv(turned.samples), turned.names, ",", decimal, source, exact)
    raw.place = lambda row: f"column {turned.columns[row]}"
    raw.target, raw.sample_names = turned.target, turned.sample_names
    return raw


def _without_footer(rows: Iterator[Row], width: int, notes: list[str]) -> Iterator[Row]:
    last: deque[Row] = deque()
    for row in rows:
        last.append(row)
        if len(last) > TAIL_ROWS:
            yield last.popleft()
    while len(last) > 1 and is_footer(last[-1], list(last)[:-1], width):
        notes.append(f"Line {last.pop().line} holds a total or a remark, not a sample, and was skipped.")
    yield from last


def _of_width(row: Row, width: int, path: str) -> list[str]:
    if len(row.cells) < width or any(map(str.strip, row.cells[width:])):
        raise InputError(
            f"Line {row.line} of {path} has {len(row.cells):,} cell(s), but the table has {width:,} columns. "
            "Is the file cut short, or a delimiter inside a cell that lacks quotes? Mend the line, or give "
            "--delimiter or --header-row."
        )
    return row.cells[:width]


def _as_csv(rows: Iterable[Sequence[str]]) -> pa.Buffer:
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
    # Each block costs something for every column, so a wide table gets few blocks.
    block_size = min(max(1 << 22, 2000 * len(names)), 1 << 30)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(matched(names, exact), pa.string()),
            null_values=[*GAPS, *source.missing],
            true_values=[],
            false_values=[],
            decimal_point=decimal or ".",
        ),
    )
    raw = from_table(source.path, table)
    for name, column in list(raw.others.items()):
        if name.startswith(UNNAMED) and pa.types.is_null(column.type):
            raw.names.remove(name)
            del raw.others[name]
    raw.decimal = decimal
    return raw
