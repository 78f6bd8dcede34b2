"""What every reader gives: the columns of a file, before they get their types and roles."""

import importlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from featsift.data.matrix import column_chunks
from featsift.data.schema import Column
from featsift.errors import InputError
from featsift.io.limits import check_shape
from featsift.io.names import Names, tidy

SAMPLE = "sample"  # the column of IDs, where a file has its samples in columns
UNNAMED = "Unnamed: "  # as pandas calls a column with an empty header
FITS_FLOAT32 = {pa.float32().id, pa.int8().id, pa.uint8().id, pa.int16().id, pa.uint16().id}
_COPIES_OF_TEXT = 4  # as read, in one piece, trimmed, and as distinct words
_NEEDS_FLOAT64 = {pa.float64().id, pa.int32().id, pa.uint32().id, pa.int64().id, pa.uint64().id}


def row_place(row: int) -> str:
    return f"row {row + 1}"


@dataclass
class RawTable:
    """Plain numeric columns lie in one block, so that a wide table costs no work a column."""

    path: str
    names: list[str]  # in the file's order
    block: Any  # floats, (rows, columns): a column-major array that this table owns, or CSC
    block_names: list[str]
    others: dict[str, pa.Array]
    place: Callable[[int], str] = row_place  # where the user finds a row
    joined: dict[str, Callable[[int], str]] = field(default_factory=dict)  # likewise, in another file
    target: str | None = None  # if the format itself says which column it is
    sample_names: str | None = None  # a column of IDs by the format, such as a transposed table's header
    annotations: set[str] = field(default_factory=set)  # kept apart from the matrix; features on request only
    decimal: str | None = None  # the mark that the rest of the file uses
    stored_numbers: Callable[[], set[str]] | None = (
        None  # a workbook's, which have a point whatever its text has
    )
    skipped: tuple[str, ...] = ()  # as in a Schema
    roles: dict[str, Column] = field(default_factory=dict)  # how the target and its like were read
    absent_is_zero: bool = False  # whether a column of zeros may go unmentioned
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return self.block.shape[0]

    @cached_property
    def in_block(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.block_names)}

    def places(self, name: str, rows: np.ndarray, most: int = 5) -> str:
        """Where the user finds these rows of a column."""
        shown = ", ".join(map(self.joined.get(name, self.place), rows[:most]))
        return shown if len(rows) <= most else f"{shown} and {len(rows) - most:,} more"

    def column(self, name: str) -> pa.Array:
        if name in self.others:
            return self.others[name]
        values = self.block[:, [self.in_block[name]]]
        return pa.array((values.toarray() if sparse.issparse(values) else values)[:, 0], from_pandas=True)

    def add(self, name: str, column: pa.Array) -> None:
        self.names.append(name)
        self.others[name] = column


def numbered(n_names: int) -> list[str]:
    return [f"x{index}" for index in range(n_names)]


def float_block(path: str, matrix: Any) -> Any:
    """A matrix of numbers, dense or sparse, as the block of a RawTable."""
    dtype = np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64
    check_shape(path, matrix.shape, 0 if sparse.issparse(matrix) else np.dtype(dtype).itemsize)
    if sparse.issparse(matrix):
        return sparse.csc_matrix(matrix, dtype=dtype)
    return np.array(matrix, dtype=dtype, order="F")


def shrunk(block: Any, rows: np.ndarray | None, columns: list[int]) -> Any:
    """Some rows and columns, both ascending. A dense block is moved up within its own memory."""
    if rows is None and len(columns) == block.shape[1]:
        return block
    if sparse.issparse(block):
        return block[:, columns] if rows is None else block[:, columns][rows]
    n_rows = len(block) if rows is None else len(rows)
    smaller = block.ravel(order="F")[: n_rows * len(columns)].reshape((n_rows, len(columns)), order="F")
    for chunk in column_chunks(len(block), len(columns)):
        part = block.T[columns[chunk]]
        smaller.T[chunk] = part if rows is None else part[:, rows]
    # A small remainder is copied, so that the large block can be freed.
    return smaller.copy(order="F") if 4 * smaller.size < block.size else smaller


def checked_names(path: str, header: Sequence[str], unit: str = "columns", places: Any = None) -> list[str]:
    """Names are our output, so a repeated one is refused rather than renamed."""
    names = list(map(tidy, header))
    taken = set(names)
    for position in (position for position, name in enumerate(names) if not name):
        choices = (f"{UNNAMED}{position}{f'.{again}' if again else ''}" for again in count())
        names[position] = next(name for name in choices if name not in taken)  # as pandas does
    if len(set(names)) < len(names):
        repeated = next(name for name, times in Counter(names).items() if times > 1)
        where = [position for position, name in enumerate(names) if name == repeated][:2]
        first, second = (places[position] if places else position + 1 for position in where)
        raise InputError(
            f"In {path}, {unit} {first} and {second} are both named {repeated!r}. Rename or drop one; "
            "if the names are elsewhere in the file, give --header-row."
        )
    return names


class Stored(NamedTuple):
    """A table that is still on disk, so that it need not be read whole."""

    unread: Callable[[list[str]], set[str]]  # which of these columns may be left empty
    row_bytes: Callable[[list[str]], float]  # of these columns, by their stored names
    copies: int


def from_arrow(
    path: str,
    schema: pa.Schema,
    n_rows: int,
    fetch: Callable[[list[str]], pa.Table],
    exact: Sequence[str],
    stored_as: Stored | None = None,
) -> RawTable:
    """`fetch` gives columns by their stored names; it is asked for a few at a time. `exact` columns keep their type."""
    stored = schema.names
    names = checked_names(path, stored)
    apart, unread = Names(names).any_of(exact), stored_as.unread(names) if stored_as else set()
    unread -= apart
    type_ids = [
        None if name in apart or name in unread else dtype.id
        for name, dtype in zip(names, schema.types, strict=True)
    ]
    narrow = [position for position, type_id in enumerate(type_ids) if type_id in FITS_FLOAT32]
    wide = [position for position, type_id in enumerate(type_ids) if type_id in _NEEDS_FLOAT64]
    plain, dtype = (narrow, np.float32) if len(narrow) > len(wide) else (wide, np.float64)
    rest = sorted(
        position for position in set(range(len(names))) - set(plain) if names[position] not in unread
    )
    row_bytes: float = np.dtype(dtype).itemsize * len(plain) + 24 * len(rest)
    if stored_as:
        texts = [
            stored[position] for position in rest if not pa.types.is_primitive(schema.field(position).type)
        ]
        row_bytes = stored_as.copies * row_bytes + (
            _COPIES_OF_TEXT * stored_as.row_bytes(texts) if texts else 0
        )
    check_shape(path, (n_rows, len(names)), row_bytes / max(len(names), 1))
    block = np.empty((n_rows, len(plain)), dtype=dtype, order="F")
    for chunk in column_chunks(n_rows, len(plain)):
        start = 0
        for batch in filter(len, fetch([stored[position] for position in plain[chunk]]).to_batches()):
            tensor = batch.to_tensor(null_to_nan=True, row_major=False)
            block[start : start + len(batch), chunk] = tensor.to_numpy()
            start += len(batch)
    columns = fetch([stored[position] for position in rest]).columns if rest else []
    others = {names[position]: _whole(column) for position, column in zip(rest, columns, strict=True)}
    others |= dict.fromkeys(unread, pa.nulls(n_rows))
    return RawTable(path, names, block, [names[position] for position in plain], others)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    # Plain strings hold 2 GB at most.
    return (column.cast(pa.large_string()) if column.type == pa.string() else column).combine_chunks()


def from_table(path: str, table: pa.Table, exact: Sequence[str] = ()) -> RawTable:
    return from_arrow(path, table.schema, table.num_rows, table.select, exact)


def extra(module: str, name: str, purpose: str) -> Any:
    """Import a library that is not installed by default."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'{purpose} needs the "{name}" extra. Run, in the featsift checkout: pip install ".[{name}]"'
        ) from None
