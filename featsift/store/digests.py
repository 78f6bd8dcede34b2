"""Digests by which a run knows its data again."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from scipy import sparse

from featsift.data.dataset import Dataset

_CELLS_AT_A_TIME = 2**20


def digest(value: Any) -> str:
    """Of an array, a frame or a sparse matrix, without copying the whole."""
    hasher = xxhash.xxh3_128(repr(np.shape(value)).encode())
    for part in _parts(value):
        if part.dtype.kind in "OUT":
            hasher.update("".join(f"{cell}\0" for cell in part.ravel()).encode(errors="replace"))
        else:
            hasher.update(np.ascontiguousarray(part).view(np.uint8).data)
    return hasher.hexdigest()


def _parts(value: Any) -> Iterable[np.ndarray]:
    if sparse.issparse(value):
        return [value.indptr.astype(np.int64), value.indices.astype(np.int64), value.data]
    if isinstance(value, pd.DataFrame):
        return (np.asarray(column) for _, column in value.items())
    step = max(_CELLS_AT_A_TIME // max(value[:1].size, 1), 1)
    return (value[first : first + step] for first in range(0, len(value), step))


def fingerprint(data: Dataset) -> dict[str, str]:
    parts = {
        "column names": np.array(data.names, dtype=object),
        "features": data.X,
        "target": data.y,
        "groups": data.groups,
        "weights": data.weights,
        "time": None if data.is_time_implied else data.time,
    }
    parts |= {} if data.target.offset is None else {"offset": data.target.offset}
    parts |= {key: one for key, one in data.params.items() if isinstance(one, np.ndarray)}
    return {"task": data.task} | {name: "" if part is None else digest(part) for name, part in parts.items()}
