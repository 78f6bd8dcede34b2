"""Tables with features in rows and samples in columns."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa
from scipy import sparse

from featsift.errors import InputError
from featsift.io.limits import check_shape
from featsift.io.numerals import MISSING, looks_numeric
from featsift.io.readers.layout import HEAD_ROWS, Row, edges, find_header
from featsift.io.readers.raw import SAMPLE, RawTable, checked_names, numbered
from featsift.io.readers.rows import as_csv, of_width, parse_csv
from featsift.io.source import TableSource


def read_transposed(
    every: Iterable[Row], decimal: str | None, source: TableSource, exact: Sequence[str]
) -> RawTable:
    """Like `read_rows`, for text with a row for each feature."""
    rows = [row for row in every if row.is_filled]
    rows = rows[find_header(rows[: HEAD_ROWS + (source.header_row or 0)], source) :]
    width = len(rows[min(1, len(rows) - 1)].cells)
    if len(rows[0].cells) == width - 1:  # R leaves the corner out
        rows[0].cells.insert(0, "")
    rows = [Row(row.line, of_width(row, width, source.path)) for row in rows]
    n_names = _count_name_columns(rows) if source.name_columns is None else source.name_columns
    columns = [at for at in range(n_names, width) if any(row.cells[at].strip() for row in rows)]
    if not columns:
        raise InputError(f"{source.path} has no columns of numbers to transpose. Check --name-columns.")
    has_header = source.header_row != 0 and bool(
        source.header_row or n_names or not all(map(looks_numeric, edges(rows[0].cells)))
    )
    if n_names:
        names = feature_names([row.cells[:n_names] for row in rows])
        names = [name or f"line {row.line}" for name, row in zip(names, rows, strict=True)]
    else:
        names = [SAMPLE] * has_header + numbered(len(rows) - has_header)
    lines = [row.line for row in rows]
    target = sample_names = None
    if source.target_row:
        if source.target_row not in lines:
            raise InputError(
                f"Line {source.target_row} of {source.path} is no row of the table (--target-row)."
            )
        target = names[lines.index(source.target_row)] = source.target or "target"
    if has_header and source.target_row != lines[0] and names[0] != source.target:
        sample_names = names[0] = source.own_key or (SAMPLE if SAMPLE not in names[1:] else names[0])
    names = checked_names(source.path, names, "lines", lines)
    unwanted, skipped = _unwanted(rows, columns, source) if sample_names else (set(), ())
    if source.purpose.every_row:  # otherwise they stay, empty, so that each reading has the same rows
        columns = [at for at in columns if at not in unwanted]
    samples = (
        [row.cells[at] if at not in unwanted or row is rows[0] else "" for row in rows] for at in columns
    )
    raw = parse_csv(as_csv(samples), names, ",", decimal, source, [*exact, *filter(None, [sample_names])])
    raw.place = lambda row: f"column {columns[row] + 1}"
    raw.target, raw.sample_names, raw.skipped = target, sample_names, skipped
    return raw


def _unwanted(rows: list[Row], columns: list[int], source: TableSource) -> tuple[set[int], tuple[str, ...]]:
    """The columns that the labels do not name, whose cells must not sway the types; and the headings of annotations."""
    purpose, header = source.purpose, [cell.strip() for cell in rows[0].cells]
    if purpose.samples is None:
        return {at for at in columns if purpose.schema and header[at] in purpose.schema.skipped}, ()
    unwanted = {at for at in columns if header[at] not in purpose.samples}
    return unwanted, tuple(header[at] for at in sorted(unwanted) if _holds_words(rows, at))


def _holds_words(rows: list[Row], at: int) -> bool:
    cells = [cell for row in rows[1:][-HEAD_ROWS:] if (cell := row.cells[at].strip()) not in MISSING]
    return 2 * sum(map(looks_numeric, cells)) < len(cells)


def _count_name_columns(rows: list[Row]) -> int:
    """The leading columns of words. The first counts too if it holds numbers under an empty corner."""
    body = rows[1:][-HEAD_ROWS:]

    def is_names(at: int) -> bool:
        return not rows[0].cells[at].strip() or _holds_words(rows, at)

    count = len(list(takewhile(is_names, range(len(rows[0].cells)))))
    first = [row.cells[0].strip() for row in body]
    numbered_genes = all(map(str.isdigit, first)) and len(set(first)) == len(first)
    return count or int(numbered_genes and not looks_numeric(rows[0].cells[0]))


def feature_names(name_cells: Sequence[Sequence[str]]) -> list[str]:
    """The first name column, or all of them joined where that one does not tell the rows apart."""
    first = [cells[0].strip() for cells in name_cells]
    filled = list(filter(None, first))
    if len(set(filled)) == len(filled):
        return [name or "".join(cells).strip() for name, cells in zip(first, name_cells, strict=True)]
    return [" ".join(filter(None, map(str.strip, cells))) for cells in name_cells]


def transposed_table(raw: RawTable, source: TableSource) -> RawTable:
    """For the formats that store numbers as numbers: columns of text name the features."""
    text = [name for name, column in raw.others.items() if "string" in str(column.type)]
    name_columns = text if source.name_columns is None else raw.names[: source.name_columns]
    samples = [name for name in raw.names if name not in name_columns and name != raw.target]
    if source.target_row or raw.target or set(samples) & set(text):
        raise InputError(
            f"{raw.path} can be transposed only if every sample holds numbers alone, and without "
            "--target-row. Name the target's row with --target, or give it with --labels."
        )
    names = numbered(raw.n_rows)
    if name_columns:
        cells = [raw.column(name).cast(pa.string()).fill_null("").to_pylist() for name in name_columns]
        names = checked_names(raw.path, feature_names(list(zip(*cells, strict=True))), "rows")
    if sparse.issparse(raw.block):
        block = raw.block.T.tocsc()
    else:
        check_shape(raw.path, (len(samples), raw.n_rows), 8)
        if samples == raw.block_names:
            block = np.array(raw.block.T, order="F")
        else:
            floats = [raw.column(name).cast(pa.float64()).to_numpy(zero_copy_only=False) for name in samples]
            block = np.array(floats, order="F")
    key = source.own_key or SAMPLE
    every = checked_names(raw.path, [key, *names], "rows")
    return RawTable(raw.path, every, block, names, {key: pa.array(samples)}, sample_names=key)
