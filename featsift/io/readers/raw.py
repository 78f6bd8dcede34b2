"""What every reader gives: the columns of a file, before they get their types and roles."""

import importlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from featsift.data.matrix import column_chunks
from featsift.errors import InputError
from featsift.io.limits import check_shape
from featsift.io.names import Names, tidy

SAMPLE = "sample"  # the column of IDs, where a file has its samples in columns
UNNAMED = "Unnamed: "  # as pandas calls a column with an empty header
FITS_FLOAT32 = {pa.float32().id, pa.int8().id, pa.uint8().id, pa.int16().id, pa.uint16().id}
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


def numbered(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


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
    names = [tidy(name) or f"{UNNAMED}{position}" for position, name in enumerate(header)]
    if len(set(names)) < len(names):
        repeated = next(name for name, count in Counter(names).items() if count > 1)
        where = [position for position, name in enumerate(names) if name == repeated][:2]
        first, second = (places[position] if places else position + 1 for position in where)
        raise InputError(
            f"In {path}, {unit} {first} and {second} are both named {repeated!r}. Rename or drop one; "
            "if the names are elsewhere in the file, give --header-row."
        )
    return names


def from_arrow(
    path: str, schema: pa.Schema, n_rows: int, fetch: Callable[[list[str]], pa.Table], exact: Sequence[str]
) -> RawTable:
    """`fetch` gives columns by their stored names; it is asked for a few at a time. `exact` columns keep their type."""
    stored = schema.names
    names = checked_names(path, stored)
    apart = Names(names).any_of(exact)
    type_ids = [None if name in apart else dtype.id for name, dtype in zip(names, schema.types, strict=True)]
    narrow = [position for position, type_id in enumerate(type_ids) if type_id in FITS_FLOAT32]
    wide = [position for position, type_id in enumerate(type_ids) if type_id in _NEEDS_FLOAT64]
    plain, dtype = (narrow, np.float32) if len(narrow) > len(wide) else (wide, np.float64)
    rest = sorted(set(range(len(names))) - set(plain))
    row_bytes = np.dtype(dtype).itemsize * len(plain) + 24 * len(rest)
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
