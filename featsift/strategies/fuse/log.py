"""What iterations leave behind. A tree, the global RAVE and every output are functions of this log."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa

from featsift.data.ragged import Ragged
from featsift.errors import RunError

# A compressed Arrow stream, about a third of the size.
PackedLog: TypeAlias = bytes

_MOST_BYTES = 8_000_000
_OBJECT_BYTES = 1000  # what a log takes besides its numbers


@dataclass(frozen=True)
class Log:
    subsets: Ragged  # each iteration's units, in the order in which they were chosen
    depths: np.ndarray  # int32: how many of them the tree chose
    stopped: np.ndarray  # bool: whether the tree then played the stopping feature
    rewards: np.ndarray

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def nbytes(self) -> int:
        arrays = self.subsets.starts, self.subsets.items, self.depths, self.stopped, self.rewards
        return sum(array.nbytes for array in arrays)

    @classmethod
    def joined(cls, logs: Sequence["Log"]) -> "Log":
        return cls(
            Ragged.joined([log.subsets for log in logs]),
            np.concatenate([log.depths for log in logs]),
            np.concatenate([log.stopped for log in logs]),
            np.concatenate([log.rewards for log in logs]),
        )

    def to_arrow(self) -> pa.RecordBatch:
        columns = [self.subsets.to_arrow(), self.depths, self.stopped, self.rewards]
        return pa.record_batch(columns, names=["subset", "depth", "stopped", "reward"])

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> "Log":
        return cls(Ragged.from_arrow(batch["subset"]), *(np.array(column) for column in batch.columns[1:]))

    def packed(self) -> PackedLog:
        batch, sink = self.to_arrow(), pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
            writer.write_batch(batch)
        return sink.getvalue().to_pybytes()


def unpacked(log: Log | PackedLog) -> Log:
    if isinstance(log, Log):
        return log
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return Log.from_arrow(pa.ipc.open_stream(log, options=options).read_next_batch())


class History:
    """The logs of all trees, kept on disk so that the driver's memory does not grow with the iterations.

    Iterating gives the iterations tree by tree, a block at a time, and may be done again.
    """

    def __init__(self, n_trees: int) -> None:
        self._offsets: list[list[int]] = [[] for _ in range(n_trees)]
        self._recent: list[list[Log]] = [[] for _ in range(n_trees)]
        self._recent_bytes = 0

    def add(self, tree: int, log: Log | PackedLog) -> None:
        """A tree's logs are all of one kind."""
        if not isinstance(log, Log):
            self._write(tree, log)
            return
        self._recent[tree].append(log)
        self._recent_bytes += log.nbytes + _OBJECT_BYTES
        if self._recent_bytes > _MOST_BYTES:
            for number, logs in enumerate(self._recent):
                if logs:
                    self._write(number, Log.joined(logs))
                    logs.clear()
            self._recent_bytes = 0

    def of(self, tree: int) -> Iterator[Log | PackedLog]:
        for offset in self._offsets[tree]:
            self._file.seek(offset)
            yield pickle.load(self._file)
        yield from self._recent[tree]

    def __iter__(self) -> Iterator[Log]:
        return (unpacked(log) for tree in range(len(self._offsets)) for log in self.of(tree))

    @cached_property
    def _file(self) -> IO[bytes]:
        """It has no name, so nobody else writes to it, and it goes with the process however that ends."""
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the ranking is asked for after the search has ended)
        weakref.finalize(self, file.raw.close)  # without a last flush, which a full disk would refuse
        return file

    def _write(self, tree: int, log: Log | PackedLog) -> None:
        try:
            self._offsets[tree].append(self._file.seek(0, os.SEEK_END))
            pickle.dump(log, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"FUSE cannot write its log in {tempfile.gettempdir()} ({error.strerror}). Free some space or "
                "set TMPDIR to another folder, and resume."
            ) from None
