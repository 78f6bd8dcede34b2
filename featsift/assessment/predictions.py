"""The files of held-out predictions: each fold's arrays, and the table that users read."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from featsift.io.writing import atomic_path, write_table
from featsift.store.folder import Folder

PARQUET, CSV = "predictions.parquet", "predictions.csv"
_MOST_CSV_LINES = 100_000  # more would take seconds of a time limit


def write_arrays(arrays: dict[str, np.ndarray], path: Path) -> None:
    """Arrays of one length, of one or two dimensions."""
    columns = {
        name: one if one.ndim == 1 else pa.FixedSizeListArray.from_arrays(one.ravel(), one.shape[1])
        for name, one in arrays.items()
    }
    with atomic_path(path) as scratch:
        pq.write_table(pa.table(columns), scratch)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    table, arrays = pq.read_table(path), {}
    for name in table.column_names:
        column = table[name].combine_chunks()
        nested = pa.types.is_fixed_size_list(column.type)
        values = (column.flatten() if nested else column).to_numpy(zero_copy_only=False)
        values = values.astype(str) if values.dtype == object else values
        arrays[name] = values.reshape(len(column), -1) if nested else values
    return arrays


def write_predictions(predictions: pa.Table | None, folder: Folder) -> None:
    """In place of those of an earlier assessment."""
    if not folder.durable:
        return
    for name in (PARQUET, CSV):
        (folder.path / name).unlink(missing_ok=True)
    if predictions is None:
        return
    with atomic_path(folder.path / PARQUET) as scratch:
        pq.write_table(predictions, scratch)
    if len(predictions) <= _MOST_CSV_LINES:
        write_table(predictions.to_pandas(), folder.path / CSV, [])
