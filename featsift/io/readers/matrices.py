"""Formats that hold a matrix without column names: NumPy, MATLAB and svmlight."""

import io
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import io as scipy_io
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from featsift.errors import InputError, listing, suggestion
from featsift.io.limits import check_memory
from featsift.io.readers.raw import RawTable, float_block, from_table, numbered
from featsift.io.source import TableSource
from featsift.io.text import read_text

TARGET_NAMES = ("y", "target", "labels", "label", "gnd")


def read_numpy(source: TableSource, exact: Sequence[str]) -> RawTable:
    if not zipfile.is_zipfile(source.path):
        return _from_matrix(source, np.load(source.path, mmap_mode="r"), exact)
    with zipfile.ZipFile(source.path) as archive:
        check_memory(2 * sum(member.file_size for member in archive.infolist()), source.path)
    with np.load(source.path) as arrays:
        if {"format", "data", "shape"} <= set(arrays):
            return _from_matrix(source, sparse.load_npz(source.path), exact)
        return _from_variables(dict(arrays), source, exact)


def read_matlab(source: TableSource, exact: Sequence[str]) -> RawTable:
    with open(source.path, "rb") as file:
        if scipy_io.matlab.matfile_version(file)[0] == 2:
            raise InputError(f"{source.path} is in MATLAB's 7.3 format. Save it with save(..., '-v7').")
        dense = [shape for _, shape, kind in scipy_io.whosmat(file) if kind != "sparse"]
        check_memory(16 * sum(map(math.prod, dense)), source.path)
        variables = scipy_io.loadmat(file)
    variables = {name: one for name, one in variables.items() if name[:2] != "__"}
    objects = [name for name, one in variables.items() if isinstance(one, scipy_io.matlab.MatlabOpaque)]
    if objects and (len(objects) == len(variables) or source.sheet in objects):
        raise InputError(
            f"{source.path} holds a MATLAB table or object, which only MATLAB can read. Save it with "
            "writetable or parquetwrite."
        )
    return _from_variables(dict(_fields(variables)), source, exact)


def _fields(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The variables, with the fields of each struct in its place: data.X, data.y."""
    for name, value in variables.items():
        if value.dtype.names and value.size == 1 and not isinstance(value, scipy_io.matlab.MatlabOpaque):
            yield from _fields({key: value[key].item() for key in value.dtype.names}, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def read_svmlight(source: TableSource, exact: Sequence[str]) -> RawTable:
    data, _ = read_text(source.path, source.encoding)
    several = re.search(rb"^[ \t]*[-+\d.]+,", data, re.MULTILINE) is not None
    load = partial(load_svmlight_file, zero_based=True, multilabel=several, query_id=True)
    try:
        X, y, queries = load(io.BytesIO(data))
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"Line {_first_bad_line(data, load)} of {source.path} is not 'target index:value ...' ({error}). "
            "Mend it, or name the right format with --format."
        ) from None
    # A column is named by its index in the file, which means the same in any other file.
    raw = _from_matrix(replace(source, transpose=False), X, exact)
    if raw.block.indptr[1] == 0 and X.shape[1] > 1:
        raw = RawTable(source.path, raw.names[1:], raw.block[:, 1:], raw.block_names[1:], {})
    raw.absent_is_zero = True
    if len(queries):
        if len(queries) < raw.n_rows:
            raise InputError(
                f"Only {len(queries):,} rows of {source.path} have a qid. Give all one, or none."
            )
        raw.add("qid", pa.array(queries))
        raw.sample_names = "qid"
    if several:
        for label in sorted({label for row in y for label in row}):
            raw.add(f"target_{label:g}", pa.array([int(label in row) for row in y], pa.int8()))
    else:
        raw.add("target", pa.array(y))
    raw.target = "target_*" if several else "target"
    return raw


def _first_bad_line(data: bytes, load: Callable[[io.BytesIO], Any]) -> int:
    lines = data.splitlines(keepends=True)
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            load(io.BytesIO(b"".join(lines[low:middle])))
            low = middle
        except (ValueError, OverflowError):
            high = middle
    return low + 1


def _from_variables(variables: dict[str, Any], source: TableSource, exact: Sequence[str]) -> RawTable:
    """The features are the largest matrix, or the one that --sheet names; the target is another variable."""
    if not variables:
        raise InputError(f"{source.path} holds no arrays. Save the table in it as X, and the target as y.")
    chosen = source.sheet or max(variables, key=lambda name: math.prod(variables[name].shape))
    fields = [name for name in variables if name.endswith(f".{chosen}")]
    if chosen not in variables and len(fields) == 1:
        chosen = fields[0]
    if chosen not in variables:
        raise InputError(f"{source.path} has no matrix {chosen!r}. {suggestion(chosen, variables)}")
    matrix = variables.pop(chosen)
    raw = _from_matrix(source, matrix, exact)
    expected = (*(name.lower() for name in exact), *TARGET_NAMES)
    struct, used = chosen[: chosen.rfind(".") + 1], set()  # train.X goes with train.y, or else with y
    for name in sorted(variables, key=lambda name: not name.startswith(struct)):
        values, short = variables[name], name.removeprefix(struct)
        is_expected = short.lower() in expected or name.lower() in expected
        is_column = not sparse.issparse(values) and values.size == raw.n_rows
        if is_expected and is_column and short not in raw.others:
            raw.add(short if short.lower() in expected else name, _column(values.ravel()))
            used.add(name)
    raw.target = next((name for name in raw.others if name.lower() in TARGET_NAMES), None)
    if unused := [name for name in variables if name not in used]:
        raw.notes.append(f"Read the matrix {chosen!r} (--sheet), and not {listing(unused)}.")
    return raw


def _column(values: np.ndarray) -> pa.Array:
    if values.dtype == object:  # a MATLAB cell array
        values = np.array([np.ravel(cell)[0] if np.size(cell) else "" for cell in values])
    return pa.array(values)


def _from_matrix(source: TableSource, matrix: Any, exact: Sequence[str]) -> RawTable:
    path, matrix = source.path, matrix.T if source.transpose else matrix
    if matrix.ndim not in (1, 2) or matrix.dtype.kind in "cO":
        raise InputError(
            f"{path} holds an array of shape {matrix.shape} and type {matrix.dtype}. "
            "Save real numbers, with one row a sample and one column a feature."
        )
    if matrix.dtype.names and matrix.dtype.hasobject:
        raise InputError(
            f"{path} holds an array of structs. Save the features as one matrix X, and the target as y."
        )
    if fields := matrix.dtype.names:
        return from_table(path, pa.table({name: np.array(matrix[name]) for name in fields}), exact)
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    if matrix.dtype.kind not in "biuf":
        return from_table(path, pa.table(list(matrix.T), numbered(matrix.shape[1])), exact)
    block = float_block(path, matrix)
    return RawTable(path, numbered(block.shape[1]), block, numbered(block.shape[1]), {})
