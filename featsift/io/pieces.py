"""A Parquet table that is never held whole: its pieces, and a map over their batches of rows."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from featsift.errors import InputError
from featsift.io.cells import CellWarning, summed, warn_of
from featsift.io.names import Names
from featsift.io.readers.columnar import INT96, open_dataset
from featsift.io.readers.formats import explaining_damage
from featsift.io.readers.raw import RawTable, checked_names, from_table, row_place
from featsift.io.source import TableSource

PIECE_CELLS = 2**24  # row groups are joined up to this, since each piece parses its file's footer
BATCH_CELLS, BATCH_ROWS = 2**20, (256, 2**16)
_LONG_TEXT = 100  # bytes
_BUFFER_BYTES = 2**16  # without a buffer, pyarrow reads each column of a row group whole

T = TypeVar("T")


class Piece(NamedTuple):
    """Consecutive row groups of one file."""

    path: str
    row_groups: list[int]
    first: int  # the position of its first row in the table
    n_rows: int
    keys: dict[str, Any]  # the partition columns' values


# Gives what the function yields for each piece, in the order of the pieces.
Executor = Callable[[Callable[[Piece], Iterator[Any]], Sequence[Piece]], Iterator[Any]]


def on_this_machine(function: Callable[[Piece], Iterator[T]], pieces: Sequence[Piece]) -> Iterator[T]:
    for piece in pieces:
        yield from function(piece)


@dataclass(frozen=True)
class Batch:
    table: pa.Table
    positions: np.ndarray  # of its rows in the whole table

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """In the order of the whole table."""
        batches = sorted(batches, key=lambda one: one.positions[:1].tolist())
        positions = np.concatenate([one.positions for one in batches])
        return cls(pa.concat_tables(one.table for one in batches), positions)

    def where(self, mask: np.ndarray) -> "Batch":
        return self if mask.all() else Batch(self.table.filter(mask), self.positions[mask])

    def read(self, source: TableSource, exact: Sequence[str]) -> RawTable:
        """Stands in for reading the file."""
        raw = from_table(source.path, self.table, exact)
        return replace(raw, place=lambda row: row_place(self.positions[row]))

    def read_column(self, source: TableSource, name: str) -> RawTable:
        return replace(self, table=self.table.select([name])).read(source, [name])


@dataclass(frozen=True)
class Pieces:
    source: TableSource
    system: fs.FileSystem
    fields: dict[str, pa.Field]  # by the column's name, which is the field's without stray spaces
    pieces: list[Piece]
    notes: list[str]
    executor: Executor

    @property
    def n_rows(self) -> int:
        return sum(piece.n_rows for piece in self.pieces)

    @property
    def names(self) -> Names:
        return Names(list(self.fields), self.source.path)

    def width(self, columns: Sequence[str]) -> int:
        """In cells. A long text counts as the numbers that would take its room, by the table's first rows."""
        fields = {name: self.fields[name] for name in columns if "string" in str(self.fields[name].type)}
        texts = {name: field for name, field in fields.items() if not pa.types.is_nested(field.type)}
        if not (texts and self.pieces):
            return len(columns)
        first = next(_batches(self.system, texts, self.pieces[0], BATCH_ROWS[0])).table
        lengths = [
            pc.mean(pc.binary_length(one.cast(pa.large_string()))).as_py() or 0 for one in first.columns
        ]
        return len(columns) + sum(int(length) // 8 for length in lengths if length > _LONG_TEXT)

    def holding(self, positions: np.ndarray) -> "Pieces":
        """Only the pieces that have one of these rows."""
        found = np.unique(np.searchsorted([piece.first for piece in self.pieces], positions, "right") - 1)
        return replace(self, pieces=[self.pieces[at] for at in found])

    def map(self, function: Callable[[Batch], T], columns: Sequence[str]) -> Iterator[T]:
        """`function` of each batch, which has only `columns`."""
        fields = {name: self.fields[name] for name in columns}
        size = int(np.clip(BATCH_CELLS // self.width(columns), *BATCH_ROWS))
        work = partial(_results, function, self.system, fields, size)
        found: list[Warning] = []
        for result, own in self.executor(work, self.pieces):
            found = summed([*found, *own])
            yield result
        warn_of(found)


def open_pieces(source: TableSource, exact: Sequence[str], executor: Executor = on_this_machine) -> Pieces:
    """Reads the footers only. Partition columns among `exact` stay text."""
    source = replace(source, path=os.path.expanduser(source.path))
    for option in ("labels", "transpose"):
        if getattr(source, option):
            raise InputError(
                f"{source.path} does not fit in memory, and --{option} cannot be used on a table that is "
                "streamed. Save it with a row for each sample and the target as a column."
            )
    with explaining_damage(source.path, "parquet"):
        dataset, notes = open_dataset(source, "parquet", exact)
        pieces = list(_pieces_of(dataset))
    if not pieces:
        raise InputError(f"{source.path} has no rows of data. Give a table with some rows.")
    fields = dict(zip(checked_names(source.path, dataset.schema.names), dataset.schema, strict=True))
    return Pieces(source, dataset.filesystem, fields, pieces, notes, executor)


def _pieces_of(dataset: ds.FileSystemDataset) -> Iterator[Piece]:
    first = 0
    for part in dataset.get_fragments():
        footer = pq.read_metadata(part.path, filesystem=dataset.filesystem)
        keys, groups, n_rows = ds.get_partition_keys(part.partition_expression), [], 0
        for group in range(footer.num_row_groups):
            groups.append(group)
            n_rows += footer.row_group(group).num_rows
            if n_rows and (n_rows * footer.num_columns >= PIECE_CELLS or group == footer.num_row_groups - 1):
                yield Piece(part.path, groups, first, n_rows, keys)
                first, groups, n_rows = first + n_rows, [], 0


def _results(
    function: Callable[[Batch], T],
    system: fs.FileSystem,
    fields: dict[str, pa.Field],
    size: int,
    piece: Piece,
) -> Iterator[tuple[T, list[Warning]]]:
    """Each with its warnings, which a worker could not show."""
    for batch in _batches(system, fields, piece, size):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", CellWarning)
            result = function(batch)
        messages = [one.message for one in caught]
        yield result, [one if isinstance(one, CellWarning) else UserWarning(str(one)) for one in messages]


def _batches(system: fs.FileSystem, fields: dict[str, pa.Field], piece: Piece, size: int) -> Iterator[Batch]:
    first = piece.first
    with (
        explaining_damage(piece.path, "parquet"),
        pq.ParquetFile(
            piece.path, filesystem=system, buffer_size=_BUFFER_BYTES, pre_buffer=False, **INT96
        ) as file,
    ):
        stored = set(file.schema_arrow.names) & {field.name for field in fields.values()}
        for batch in file.iter_batches(size, piece.row_groups, sorted(stored), use_threads=False):
            columns = {
                name: batch[field.name].cast(field.type)
                if field.name in stored
                else pa.repeat(pa.scalar(piece.keys.get(field.name), field.type), len(batch))
                for name, field in fields.items()
            }
            yield Batch(pa.table(columns), np.arange(first, first + len(batch)))
            first += len(batch)
