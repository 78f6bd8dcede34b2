"""Formats that hold a matrix without column names: NumPy, MATLAB and svmlight."""

import io
import math
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import io as scipy_io
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from featsift.data.limits import check_memory, check_shape
from featsift.data.readers.raw import RawTable, from_table, numbered
from featsift.data.readers.text import read_text
from featsift.data.source import TableSource
from featsift.errors import InputError, listing, suggestion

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
        variables = scipy_io.loadmat(file, spmatrix=True)
    return _from_variables({name: one for name, one in variables.items() if name[:2] != "__"}, source, exact)


def read_svmlight(source: TableSource, exact: Sequence[str]) -> RawTable:
    data, _ = read_text(source.path, source.encoding)
    try:
        X, y = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"Line {_first_bad_line(data)} of {source.path} is not 'target index:value ...' ({error}). "
            "Mend it, or name the right format with --format."
        ) from None
    # A column is named by its index in the file, which means the same in any other file.
    raw = _from_matrix(replace(source, transpose=False), X, exact)
    if raw.block.indptr[1] == 0 and X.shape[1] > 1:
        raw = RawTable(source.path, raw.names[1:], raw.block[:, 1:], raw.block_names[1:], {})
    raw.absent_is_zero = True
    return _with_target(raw, "target", y)


def _first_bad_line(data: bytes) -> int:
    lines = data.splitlines(keepends=True)
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            load_svmlight_file(io.BytesIO(b"".join(lines[low:middle])), zero_based=True)
            low = middle
        except (ValueError, OverflowError):
            high = middle
    return low + 1


def _from_variables(variables: dict[str, Any], source: TableSource, exact: Sequence[str]) -> RawTable:
    """The features are the largest matrix, or the one that --sheet names; the target is another variable."""
    if not variables:
        raise InputError(f"{source.path} holds no arrays. Save the table in it as X, and the target as y.")
    chosen = source.sheet or max(variables, key=lambda name: math.prod(variables[name].shape))
    if chosen not in variables:
        raise InputError(f"{source.path} has no matrix {chosen!r}. {suggestion(chosen, variables)}")
    matrix = variables.pop(chosen)
    raw = _from_matrix(source, matrix, exact)
    expected = (*(name.lower() for name in exact), *TARGET_NAMES)
    for name, values in variables.items():
        if name.lower() in expected and not sparse.issparse(values) and values.size == raw.n_rows:
            raw = _with_target(raw, name, values.ravel())
    raw.target = next((name for name in raw.others if name.lower() in TARGET_NAMES), None)
    if unused := [name for name in variables if name not in raw.others]:
        raw.notes.append(f"Read the matrix {chosen!r} (--sheet), and not {listing(unused)}.")
    return raw


def _with_target(raw: RawTable, name: str, values: np.ndarray) -> RawTable:
    if values.dtype == object:  # a MATLAB cell array
        values = np.array([np.ravel(cell)[0] if np.size(cell) else "" for cell in values])
    raw.names.append(name)
    raw.others[name], raw.target = pa.array(values), name
    return raw


def _from_matrix(source: TableSource, matrix: Any, exact: Sequence[str]) -> RawTable:
    path, matrix = source.path, matrix.T if source.transpose else matrix
    if matrix.ndim not in (1, 2) or matrix.dtype.kind in "cO":
        raise InputError(
            f"{path} holds an array of shape {matrix.shape} and type {matrix.dtype}. "
            "Save real numbers, with one row a sample and one column a feature."
        )
    if matrix.dtype.names:
        return from_table(
            path, pa.table({name: np.array(matrix[name]) for name in matrix.dtype.names}), exact
        )
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    if matrix.dtype.kind not in "biuf":
        return from_table(path, pa.table(list(matrix.T), numbered(matrix.shape[1])), exact)
    dtype = np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64
    check_shape(path, matrix.shape, 0 if sparse.issparse(matrix) else np.dtype(dtype).itemsize)
    if sparse.issparse(matrix):
        block = sparse.csc_matrix(matrix, dtype=dtype)
    else:
        block = np.array(matrix, dtype=dtype, order="F")
    return RawTable(path, numbered(block.shape[1]), block, numbered(block.shape[1]), {})
