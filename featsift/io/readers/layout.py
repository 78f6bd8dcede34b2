"""Where, among the rows of a text file or a sheet, the names and the data are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from featsift.errors import InputError
from featsift.io.names import folded
from featsift.io.numerals import MISSING, MISSING_AMONG_NUMBERS, looks_numeric
from featsift.io.readers.raw import numbered
from featsift.io.source import TableSource

HEAD_ROWS = 200
_EDGE_COLUMNS = 100  # of a wide table, this many columns at each end are looked at
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int  # counted from 1, as an editor or a spreadsheet shows it
    cells: list[str]

    @property
    def is_filled(self) -> bool:
        return any(map(str.strip, self.cells))


@dataclass
class Layout:
    header: list[str]
    first_line: int  # the data are the rows from this line on
    notes: list[str] = field(default_factory=list)
    skipped: tuple[str, ...] = ()  # the cells of a row of units


def edges(cells: list[str]) -> list[str]:
    return cells if len(cells) <= 2 * _EDGE_COLUMNS else cells[:_EDGE_COLUMNS] + cells[-_EDGE_COLUMNS:]


def find_header(head: list[Row], source: TableSource) -> int:
    """The position of the first row of the table proper, below any title."""
    if not head:
        raise InputError(f"{source.path} is empty. Give a table with a row of names and rows of data.")
    if source.header_row:
        lines = [row.line for row in head]
        if source.header_row not in lines:
            raise InputError(f"Line {source.header_row} of {source.path} is empty. Correct --header-row.")
        return lines.index(source.header_row)
    filled = [sum(1 for cell in edges(row.cells) if cell.strip()) for row in head]
    usual = sorted(filled)[len(filled) * 3 // 4]
    for position, row in enumerate(head):
        after_index = filled[position] == usual - 1 and not row.cells[0].strip()
        comment = row.cells[0].startswith("#") and len(row.cells) < len(head[-1].cells)
        if (filled[position] * 2 > usual or after_index) and not comment:
            return position
    return 0


def find_layout(head: list[Row], source: TableSource, exact: Sequence[str]) -> Layout:
    """`head` is the first rows that are not blank; `exact` are names that the user expects to find."""
    top = find_header(head, source)
    expected = set(map(folded, exact))

    def has_expected(row: Row) -> bool:
        return any(folded(cell) in expected for cell in edges(row.cells))

    notes = []
    if source.header_row is None:
        # The column that the user named tells the header from whatever stands above it.
        if not has_expected(head[top]):
            wide_enough = len(head[top].cells) - 1
            lower = (
                at for at, row in enumerate(head[:20]) if len(row.cells) >= wide_enough and has_expected(row)
            )
            top = next((at for at in lower if _is_heading(head[at], head[at + 1 :], numbers_too=True)), top)
        names = [cell.strip() for cell in head[top].cells]
        if len(set(names)) < len(names) and not has_expected(head[top]) and len(head) > top + 1:
            below = head[top + 1]
            top += len(set(below.cells)) > len(set(names)) and _is_heading(below, head[top + 2 :])
    if top and not source.header_row:
        notes.append(
            f"The table starts at line {head[top].line}; what stands above was skipped (--header-row)."
        )
    first, body = head[top], head[top + 1 :]
    # A first row with words of its own, such as a car's name, is data if the user calls a column x0.
    by_number = any(re.fullmatch(r"x\d+", name) for name in expected)
    is_data = _is_data(first, body) or (
        by_number and any(map(looks_numeric, edges(first.cells))) and not _is_heading(first, body, True)
    )
    if source.header_row == 0 or (source.header_row is None and not has_expected(first) and is_data):
        if source.header_row is None and len(first.cells) > 1:
            notes.append(
                f"Line {first.line} looks like data, so the columns are called x0, x1, ... "
                f"If it holds their names, give --header-row {first.line}."
            )
        if source.purpose.every_row:  # a first row with few values is no title
            titles = [row.line for row in head[:top] if len(row.cells) < len(first.cells)]
            return Layout(numbered(len(first.cells)), max(titles, default=0) + 1)
        return Layout(numbered(len(first.cells)), first.line, notes)
    layout = Layout(_padded_header(first.cells, body, notes), first.line + 1, notes)
    if body and _is_units(body[0], body[1:], source):
        notes.append(f"Line {body[0].line} holds words where numbers follow, such as units, and was skipped.")
        layout.first_line, layout.skipped = body[0].line + 1, tuple(sorted(_words(body[0])))
    return layout


def _words(row: Row) -> set[str]:
    return {cell.strip() for cell in row.cells} - {""}


def _is_units(row: Row, body: list[Row], source: TableSource) -> bool:
    """In a file to score, only the very row that the training table had."""
    schema = source.purpose.schema
    if schema and _words(row) <= set(schema.skipped):
        return True
    return not source.purpose.every_row and _is_heading(row, body)


def _padded_header(header: list[str], body: list[Row], notes: list[str]) -> list[str]:
    """R leaves the row names without a heading; some programs end every row of data with a delimiter."""
    if not body or any(len(row.cells) != len(header) + 1 for row in body):
        return header
    if not any(row.cells[-1].strip() for row in body):
        return [*header, ""]
    row_names = {row.cells[0].strip() for row in body}
    if len(row_names) < len(body) or any(looks_numeric(name) and not name.isdigit() for name in row_names):
        return header  # a name is missing, and nothing says which
    notes.append("The header is one name short, so the first column is taken for the names of the rows.")
    return ["", *header]


def _is_missing(cell: str) -> bool:
    return cell in MISSING or cell.lower() in MISSING_AMONG_NUMBERS


def _columns(row: Row, body: list[Row]) -> list[tuple[str, list[str]]]:
    """Each cell of `row` with the cells below it."""
    rows = [row, *(other for other in body if len(other.cells) == len(row.cells))]
    columns = zip(*([cell.strip() for cell in edges(one.cells)] for one in rows), strict=True)
    return [(top, [cell for cell in below if not _is_missing(cell)]) for top, *below in columns]


def _is_data(row: Row, body: list[Row]) -> bool:
    columns = [(top, below) for top, below in _columns(row, body) if not _is_missing(top)]
    if not row.cells[0].strip() and all(other.cells[0].strip() for other in body):
        return False  # an empty corner above the row names
    if [top for top, _ in columns] == [str(index) for index in range(max(len(columns), 3))]:
        return False  # the names that pandas gives by default
    return bool(body) and all(looks_numeric(top) or top in below for top, below in columns)


def _is_heading(row: Row, body: list[Row], numbers_too: bool = False) -> bool:
    """Whether the row has words above the numeric columns, and nothing in common with the rows below."""
    columns = _columns(row, body)
    if any(top in below for top, below in columns):
        return False
    above_numbers = [top for top, below in columns if below and all(map(looks_numeric, below))]
    words = [top for top in above_numbers if not _is_missing(top) and not looks_numeric(top)]
    words = [word for word in words if word.lower().lstrip("+-") not in ("inf", "infinity")]
    return bool(words) and (numbers_too or not any(map(looks_numeric, above_numbers)))


def is_footer(row: Row, above: list[Row], width: int) -> bool:
    """Whether a last row is a total or a remark. A row that was merely cut short is not."""
    filled = [cell.strip() for cell in edges(row.cells) if cell.strip()]
    if not filled:
        return False
    if _TOTAL.fullmatch(filled[0]):
        recurs = any(filled[0] in other.cells for other in above)
        return not recurs and all(map(looks_numeric, filled[1:])) and width > 1
    set_off = row.line > above[-1].line + 1 or filled[0].startswith(("#", "```"))
    return len(filled) == 1 < width and set_off and not looks_numeric(filled[0])
