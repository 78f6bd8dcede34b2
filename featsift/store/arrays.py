"""The result of a strategy's own work as a journal holds it: an array, or a tuple of arrays."""

from io import BytesIO
from typing import Any

import numpy as np
import pyarrow as pa


def arrays_to_arrow(result: Any) -> pa.RecordBatch:
    name, arrays = ("arrays", result) if isinstance(result, tuple) else ("array", [result])
    return pa.record_batch([[_npy_bytes(array) for array in arrays]], [name])


def arrays_from_arrow(batch: pa.RecordBatch) -> Any:
    arrays = tuple(np.load(BytesIO(stored)) for stored in batch[0].to_pylist())
    return arrays if batch.schema.names == ["arrays"] else arrays[0]


def _npy_bytes(array: np.ndarray) -> bytes:
    np.save(buffer := BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()
