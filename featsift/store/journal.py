"""The append-only record of finished work, from which a run resumes by replay.

A frame is a header (mark, payload length, key, checksum) and an Arrow IPC stream of one batch. The key is the
hash of the request that it answers, so frames may come in any order and a changed request is simply redone.
"""

import mmap
import os
import struct
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from featsift.errors import InputError
from featsift.store import migrate

JOURNAL = "journal.bin"
_MARK = b"FSJ1"
_HEADER = struct.Struct("<4sQ16sQ")
_SYNC_SECONDS = 1.0


def request_key(label: str, *arrays: np.ndarray) -> bytes:
    digest = xxhash.xxh3_128(label.encode())
    for array in arrays:
        digest.update(struct.pack("<Q", array.nbytes))
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


def _checksum(key: bytes, payload: Any) -> int:
    digest = xxhash.xxh3_64(key)
    digest.update(payload)
    return digest.intdigest()


class Journal:
    def __init__(self, path: Path, durable: bool = True) -> None:
        """Open or begin a journal, and cut off a torn tail."""
        self._path, self.durable, self._synced = path, durable, time.monotonic()
        self._earlier: dict[bytes, list[tuple[int, int]]] = defaultdict(list)
        self._file = path.open("a+b", buffering=0)
        try:
            self._file.truncate(self._index())
        except BaseException:
            self._file.close()
            raise

    def _read_frame(self, offset: int, size: int) -> tuple[bytes, int] | None:
        """The key and payload length of the frame at `offset`, if it is whole."""
        if offset + _HEADER.size > size:
            return None
        self._file.seek(offset)
        mark, length, key, checksum = _HEADER.unpack(self._file.read(_HEADER.size))
        whole = mark == _MARK and offset + _HEADER.size + length <= size
        return (key, length) if whole and _checksum(key, self._file.read(length)) == checksum else None

    def _index(self) -> int:
        offset, size = 0, self._path.stat().st_size
        while frame := self._read_frame(offset, size):
            key, length = frame
            self._earlier[key].append((offset + _HEADER.size, length))
            offset += _HEADER.size + length
        if offset < size:
            with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
                later = offset
                while (later := whole.find(_MARK, later + 1)) >= 0:
                    if self._read_frame(later, size):
                        raise InputError(
                            f"The journal {self._path} is damaged at byte {offset:,}, before its end. Restore it "
                            f"from a copy, or cut it to {offset:,} bytes to keep the work before the damage."
                        )
        return offset

    def recall(self, key: bytes) -> list[pa.RecordBatch]:
        """What an earlier run recorded for this request."""
        batches = []
        for offset, length in self._earlier.get(key, []):
            self._file.seek(offset)
            batches.append(
                migrate.journal_frame(pa.ipc.open_stream(self._file.read(length)).read_next_batch())
            )
        return [batch for batch in batches if len(batch)]

    def append(self, key: bytes, batch: pa.RecordBatch) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        payload = sink.getvalue().to_pybytes()
        frame = memoryview(_HEADER.pack(_MARK, len(payload), key, _checksum(key, payload)) + payload)
        while frame:  # a nearly full disk takes part of a frame, and only then refuses
            frame = frame[self._file.write(frame) :]
        # Unbuffered, a frame outlives the process; syncing is for the machine's death.
        if self.durable and time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        with self._file:
            if self.durable:
                os.fsync(self._file.fileno())
