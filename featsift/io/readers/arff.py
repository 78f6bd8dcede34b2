"""Weka's ARFF, dense and sparse, through liac-arff."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from featsift.io.limits import check_memory
from featsift.io.readers.raw import RawTable, checked_names, extra, from_table
from featsift.io.source import TableSource
from featsift.io.text import read_text

MEMORY_A_BYTE = 20  # the library makes a Python object of every cell
_ATTRIBUTE = r"""(?im)^([ \t]*@attribute\s+('[^']*'|"[^"]*"|[^\s'"]\S*)\s+)(%s)\b.*$"""
_SPARSE_DATA = re.compile(r"^@data\s*(%.*\n\s*)*\{", re.I | re.M)


def read_arff(source: TableSource, exact: Sequence[str]) -> RawTable:
    arff = extra("arff", "arff", "Reading ARFF")
    data, notes = read_text(source.path, source.encoding)
    check_memory(MEMORY_A_BYTE * len(data), source.path)
    text = re.sub(_ATTRIBUTE % "date", r"\1string", data.decode())  # the library knows no dates
    # To Weka these are one type; the library cuts an integer's fraction off.
    text = re.sub(_ATTRIBUTE % "integer|real|numeric", r"\1numeric", text)
    is_sparse = _SPARSE_DATA.search(text) and not re.search(r"^@attribute.*\sstring\s*$", text, re.I | re.M)
    content = arff.loads(text, encode_nominal=True, return_type=arff.LOD if is_sparse else arff.DENSE)
    names = checked_names(source.path, [name for name, _ in content["attributes"]])
    kinds, rows = [kind for _, kind in content["attributes"]], content["data"]
    if is_sparse:
        raw = _sparse_table(source.path, names, kinds, rows)
    else:
        columns = [_column([row[at] for row in rows], kind) for at, kind in enumerate(kinds)]
        raw = from_table(source.path, pa.table(columns, names), exact)
    raw.notes += notes
    return raw


def _column(values: Any, kind: str | list[str]) -> pa.Array:
    if isinstance(kind, list):
        return pa.DictionaryArray.from_arrays(pa.array(values, from_pandas=True).cast(pa.int32()), kind)
    return pa.array(values, pa.string() if kind == "STRING" else pa.float64())


def _sparse_table(path: str, names: list[str], kinds: list[Any], rows: list[dict[int, Any]]) -> RawTable:
    """A cell that is left out is zero, or the first level. Levels 0 and 1 are read as numbers."""
    values = np.array([value for row in rows for value in row.values()], dtype=np.float64)
    columns = np.array([column for row in rows for column in row], dtype=np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_matrix((values, columns, starts), shape=(len(rows), len(names))).tocsc()
    others = {
        names[at]: _column(matrix[:, at].toarray().ravel(), kind)
        for at, kind in enumerate(kinds)
        if isinstance(kind, list) and kind != ["0", "1"]
    }
    plain = [at for at, name in enumerate(names) if name not in others]
    return RawTable(path, names, matrix[:, plain], [names[at] for at in plain], others)
