"""Every subset that the model scored, in proposal order, kept on disk. Replay writes it anew."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from featsift.data.ragged import Ragged
from featsift.scorers.protocol import FoldScores, Subsets

ARCHIVE = "archive.arrows"

# A batch's base and direction are in its first row only: spelt out, a backward search would fill the disk.
_STORED = pa.schema(
    {
        "base": pa.list_(pa.int32()),
        "removes": pa.bool_(),
        "change": pa.list_(pa.int32()),
        "size": pa.int32(),
        "fold_scores": pa.list_(pa.float64()),
        "error": pa.string(),
    }
)
_READ = pa.schema(
    {
        "features": pa.list_(pa.string()),
        "indices": pa.list_(pa.int32()),
        "size": pa.int32(),
        "score": pa.float64(),
        "fold_scores": pa.list_(pa.float64()),
        "error": pa.string(),
    }
)


def scores_to_arrow(scores: FoldScores) -> list[pa.Array]:
    """The fold scores and the errors as two columns."""
    count, n_folds = scores.values.shape
    folds = pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * n_folds, scores.values.ravel())
    if not scores.errors:
        return [folds, pa.nulls(count, pa.string())]
    return [folds, pa.array([scores.errors.get(index) for index in range(count)], pa.string())]


def scores_from_arrow(batch: pa.RecordBatch) -> FoldScores:
    values = batch["fold_scores"].flatten().to_numpy().reshape(len(batch), -1)
    failed = np.flatnonzero(np.isnan(values[:, 0])).tolist()
    return FoldScores(values, {index: batch["error"][index].as_py() for index in failed})


class ArchiveWriter:
    def __init__(self, path: Path) -> None:
        self._file = pa.OSFile(str(path), "wb")
        self._writer = pa.ipc.new_stream(self._file, _STORED)

    def append(self, subsets: Subsets, sizes: np.ndarray, scores: FoldScores) -> None:
        base = Ragged(
            np.minimum(np.arange(len(sizes) + 1), 1) * len(subsets.base), subsets.base.astype(np.int32)
        )
        shared = [base.to_arrow(), np.full(len(sizes), subsets.removes)]
        own = [subsets.changes.to_arrow(), sizes.astype(np.int32), *scores_to_arrow(scores)]
        self._writer.write_batch(pa.record_batch([*shared, *own], schema=_STORED))

    def close(self) -> None:
        with self._file:
            self._writer.close()


def read_archive(path: Path, names: Sequence[str], positions: np.ndarray) -> pa.Table:
    """`names` and `positions` are what each searched column is called, and numbered, in the result."""
    labels, batches = pa.array(names, pa.string()), []
    with pa.OSFile(str(path)) as file:
        for stored in pa.ipc.open_stream(file):
            stored.validate(full=True)  # a damaged offset would otherwise crash
            base = np.array(stored["base"][0].values)
            subsets = Subsets(base, Ragged.from_arrow(stored["change"]), stored["removes"][0].as_py())
            members = Ragged.of(subsets[index] for index in range(len(subsets)))
            means = scores_from_arrow(stored).values.mean(axis=1)
            failed = np.isnan(means)
            columns = [
                pa.ListArray.from_arrays(members.starts.astype(np.int32), labels.take(members.items)),
                Ragged(members.starts, positions[members.items].astype(np.int32)).to_arrow(),
                stored["size"],
                pa.array(means, mask=failed),
                stored["fold_scores"].take(pa.array(np.arange(len(means)), mask=failed)),
                stored["error"],
            ]
            batches.append(pa.record_batch(columns, schema=_READ))
    return pa.Table.from_batches(batches, _READ)
