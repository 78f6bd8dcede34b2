"""Parquet, Feather and Delta, a few columns at a time, so that the table is never held twice."""

import os
import posixpath
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from featsift.errors import InputError, listing
from featsift.io.names import Names, is_named_like_an_id
from featsift.io.readers.raw import RawTable, Stored, checked_names, extra, from_arrow
from featsift.io.source import TableSource, is_uri

PART_SUFFIXES = {"parquet": (".parquet", ".parq", ".pq"), "ipc": (".feather", ".arrow", ".ipc")}
PART_OPENINGS = {"parquet": b"PAR1", "ipc": b"ARROW1"}
# These keep the files of deleted rows, and only their log tells which files are live.
LOGS = {
    "Delta": "*/_delta_log/*",
    "Iceberg": "*/metadata/*.metadata.json*",
    "Hudi": "*/.hoodie*",
    "Paimon": "*/manifest/manifest-list-*",
}
# Spark's timestamps would be read as nanoseconds, in which 9999-12-31 wraps around.
INT96 = {"coerce_int96_timestamp_unit": "us"}
_FIRST_ROWS = 1000
_PARTITIONS = re.compile(r"(/[^/=]+=[^/]*)+$")
_EXPORT = "Export its live rows to plain Parquet with the engine that wrote it."


def read_parquet(source: TableSource, exact: Sequence[str]) -> RawTable:
    system, path = _locate(source.path)
    if _is_folder(system, path):
        return read_dataset("parquet", source, exact)
    with pq.ParquetFile(path, filesystem=system, pre_buffer=is_uri(source.path), **INT96) as file:
        return from_arrow(
            source.path,
            file.schema_arrow,
            file.metadata.num_rows,
            lambda some: file.read(some).select(some),
            exact,
            _stored(source, lambda some: next(file.iter_batches(_FIRST_ROWS, columns=some), None)),
        )


def _stored(source: TableSource, first_rows: Callable[[list[str]], Any]) -> Stored:
    def unread(names: list[str]) -> set[str]:
        if source.transpose or (source.labels and not source.key):  # any IDs may show the labels' order wrong
            return set()
        known = Names(names)
        if (needed := source.purpose.columns) is not None:
            return set(names).difference(*map(known.alike, needed))
        # An ID is looked at even if it is excluded, to warn if it repeats.
        return {name for name in known.any_of(source.exclude) if not is_named_like_an_id(name)}

    def row_bytes(some: list[str]) -> float:
        """The footer cannot tell, since it counts a text that recurs only once."""
        rows = first_rows(some)
        return rows.nbytes / len(rows) if rows else 0

    return Stored(unread, row_bytes, source.purpose.copies)


def read_dataset(kind: str, source: TableSource, exact: Sequence[str]) -> RawTable:
    dataset, notes = open_dataset(source, kind, exact)

    def fields(names: list[str]) -> dict[str, Any]:
        return {name: ds.field(name) for name in names}  # a dot names no nested field

    def first_rows(names: list[str]) -> Any:
        unhurried = {"batch_readahead": 0, "fragment_readahead": 0, "use_threads": False}
        return dataset.head(_FIRST_ROWS, columns=fields(names), batch_size=_FIRST_ROWS, **unhurried)

    raw = from_arrow(
        source.path,
        dataset.schema,
        dataset.count_rows(),
        lambda names: dataset.to_table(columns=fields(names)),
        exact,
        _stored(source, first_rows),
    )
    raw.notes += notes
    return raw


def _locate(path: str) -> tuple[fs.FileSystem, str]:
    pa.array(pd.PeriodIndex([], freq="D"))  # until it has seen one, pyarrow reads periods as integers
    return fs.FileSystem.from_uri(path) if is_uri(path) else (fs.LocalFileSystem(), os.path.abspath(path))


def _is_folder(system: fs.FileSystem, path: str) -> bool:
    return system.get_file_info(path).type == fs.FileType.Directory


def open_dataset(source: TableSource, kind: str, exact: Sequence[str]) -> tuple[ds.Dataset, list[str]]:
    """A file or a folder of the `kind` "parquet" or "ipc", unread; and notes about it."""
    system, path = _locate(source.path)
    form = ds.ParquetFileFormat(**INT96) if kind == "parquet" else kind
    if not _is_folder(system, path):
        return ds.dataset(path, format=form, filesystem=system), []
    path = path.rstrip("/")
    entries = system.get_file_info(fs.FileSelector(path, recursive=True))
    files = sorted(entry.path[len(path) :] for entry in entries if entry.is_file)
    if any(name.startswith("/_delta_log/") for name in files):
        return _open_delta(source, system, path)
    _refuse_logged_tables(source, system, path, files)
    files = [path + name for name in files if not re.search("/[._]", name)]  # as pyarrow and Spark do
    paths = [name for name in files if _is_part(system, name, kind)]
    if not paths:
        raise InputError(f"The folder {source.path} holds no Parquet files. Name the table's file.")
    options = {"format": form, "filesystem": system, "partition_base_dir": path}
    dataset = ds.dataset(paths, partitioning="hive", **options)
    stored, keys = next(dataset.get_fragments()).physical_schema.names, dataset.partitioning.schema
    if text := Names(keys.names).any_of(exact) - set(stored):  # shop=007 is not shop=7
        keys = pa.schema([key.with_type(pa.string()) if key.name in text else key for key in keys])
        dataset = ds.dataset(paths, partitioning=ds.partitioning(keys, flavor="hive"), **options)
    notes = []
    if skipped := sorted(posixpath.relpath(name, path) for name in set(files) - set(paths)):
        notes.append(f"Skipped {listing(skipped)} in {source.path}: not in the format of the table.")
    return _unified(source.path, dataset), notes


def _is_part(system: fs.FileSystem, path: str, kind: str) -> bool:
    """A file with the right suffix is a part, even if it is damaged. Hive gives its parts no suffix."""
    if path.lower().endswith(PART_SUFFIXES[kind]):
        return True
    with system.open_input_file(path) as file:
        return file.read(len(PART_OPENINGS[kind])) == PART_OPENINGS[kind]


def _refuse_logged_tables(source: TableSource, system: fs.FileSystem, path: str, files: list[str]) -> None:
    """For a folder that is such a table, holds one, or is a partition of one."""
    top = _PARTITIONS.sub("", path)
    logs = [f"{top}/_delta_log", *([f"{top[:-5]}/metadata"] if top.endswith("/data") else [])]
    for log in filter(partial(_is_folder, system), logs):
        files = [*files, *(entry.path for entry in system.get_file_info(fs.FileSelector(log)))]
    for name, pattern in LOGS.items():
        if any(fnmatch(file, pattern) for file in files):
            remedy = "Name the folder that holds _delta_log." if name == "Delta" else _EXPORT
            raise InputError(
                f"{source.path} has the files of a table in the {name} format, and they may hold rows that "
                f"were deleted. {remedy}"
            )


def _open_delta(source: TableSource, system: fs.FileSystem, path: str) -> tuple[ds.Dataset, list[str]]:
    deltalake = extra("deltalake", "delta", "Reading a Delta table")
    try:
        table = deltalake.DeltaTable(source.path if is_uri(source.path) else path)
        dataset = table.to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(path, system))
    except deltalake.exceptions.DeltaError as error:
        cause = re.split(r"\.\s|\n", str(error).strip())[0]
        raise InputError(f"The Delta table {source.path} cannot be read: {cause}. {_EXPORT}") from None
    parts = sorted(dataset.get_fragments(), key=lambda part: part.path)  # the log's order may change
    dataset = ds.FileSystemDataset(parts, dataset.schema, dataset.format, dataset.filesystem)
    return dataset, [f"Read version {table.version()} of the Delta table."]


def _unified(path: str, dataset: ds.FileSystemDataset) -> ds.FileSystemDataset:
    parts = list(dataset.get_fragments())
    checked_names(path, dataset.schema.names)
    if len(parts) == 1:
        return dataset
    for part in parts[1:]:
        if odd := set(part.physical_schema.names) ^ set(parts[0].physical_schema.names):
            raise InputError(
                f"{part.path} and {parts[0].path} differ in column {min(odd)!r}. "
                "Name one file, or a folder that holds the parts of one table."
            )
    schemas = [dataset.schema, *(part.physical_schema for part in parts)]
    coded = {one.name for schema in schemas for one in schema if pa.types.is_dictionary(one.type)}
    if mixed := coded and {one.name for schema in schemas for one in schema if _is_uncoded(one, coded)}:
        schemas = [
            pa.schema(_decoded(one) if one.name in mixed else one for one in schema) for schema in schemas
        ]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return ds.FileSystemDataset(parts, schema, dataset.format, dataset.filesystem)


def _is_uncoded(field: pa.Field, coded: set[str]) -> bool:
    return field.name in coded and not pa.types.is_dictionary(field.type)


def _decoded(field: pa.Field) -> pa.Field:
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
