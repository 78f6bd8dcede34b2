"""Parquet and Feather, a few columns at a time, so that the table is never held twice."""

import os
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from featsift.data.readers.raw import RawTable, checked_names, from_arrow
from featsift.data.source import TableSource, is_uri
from featsift.errors import InputError


def read_parquet(source: TableSource, exact: Sequence[str]) -> RawTable:
    system, path = _locate(source.path)
    if system.get_file_info(path).type == fs.FileType.Directory:
        return _read_dataset(source, "parquet", exact)
    with pq.ParquetFile(path, filesystem=system, pre_buffer=is_uri(source.path)) as file:
        schema = file.schema_arrow
        names = schema.names

        def fetch(positions: list[int]) -> pa.Table:
            chosen = [names[position] for position in positions]
            return file.read(chosen).select(chosen)

        return from_arrow(source.path, schema, file.metadata.num_rows, fetch, exact)


def read_feather(source: TableSource, exact: Sequence[str]) -> RawTable:
    return _read_dataset(source, "ipc", exact)


def _locate(path: str) -> tuple[fs.FileSystem, str]:
    return fs.FileSystem.from_uri(path) if is_uri(path) else (fs.LocalFileSystem(), os.path.abspath(path))


def _read_dataset(source: TableSource, kind: str, exact: Sequence[str]) -> RawTable:
    system, path = _locate(source.path)
    is_folder = system.get_file_info(path).type == fs.FileType.Directory
    dataset = ds.dataset(path, format=kind, filesystem=system, partitioning="hive" if is_folder else None)
    parts = list(dataset.get_fragments())
    if not parts:
        raise InputError(f"The folder {source.path} holds no Parquet files. Name the table's file.")
    checked_names(source.path, dataset.schema.names)
    for part in parts[1:]:
        if odd := set(part.physical_schema.names) ^ set(parts[0].physical_schema.names):
            raise InputError(
                f"{part.path} and {parts[0].path} differ in column {min(odd)!r}. "
                "Name one file, or a folder that holds the parts of one table."
            )
    if len(parts) > 1:
        schemas = [dataset.schema, *(part.physical_schema for part in parts)]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        dataset = ds.FileSystemDataset(parts, schema, dataset.format, system)
    names = dataset.schema.names

    def fetch(positions: list[int]) -> pa.Table:
        return dataset.to_table(
            columns={names[position]: ds.field(names[position]) for position in positions}
        )

    return from_arrow(source.path, dataset.schema, dataset.count_rows(), fetch, exact)
