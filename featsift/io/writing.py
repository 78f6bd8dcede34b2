"""Writing files: whole or not at all, never over an input, and with text that stays text."""

import errno
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from featsift.data.matrix import is_text
from featsift.errors import InputError, RunError, listing
from featsift.io.readers.raw import extra

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?|[-+]")


def check_output(path: str | os.PathLike[str], inputs: Sequence[str], table: bool = True) -> None:
    """Refuse, before any work, a path that cannot or must not be written. `table` checks the suffix too."""
    path = Path(path).expanduser()
    real = Path(os.path.realpath(path))
    for name in inputs:
        read = Path(name.removeprefix("file://")).expanduser()
        if read.exists() and real.exists() and real.samefile(read):
            raise InputError(f"{path} is the input {name}, which is never overwritten. Choose another name.")
        if read.is_dir() and real.is_relative_to(read.resolve()):
            raise InputError(f"{path} lies inside the input folder {name}. Choose a place outside it.")
    if real.exists() and not real.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file.")
    if not real.parent.is_dir():
        raise InputError(f"The folder of {path} does not exist. Create it, or choose another.")
    if not os.access(real.parent, os.W_OK):
        raise InputError(f"The folder of {path} is read-only. Make it writable, or choose another.")
    if table and path.suffix.lower() not in WRITERS:
        raise InputError(f"{path} does not say which format to write. End it in one of {listing(WRITERS)}.")
    if table and path.suffix.lower() == ".xlsx":
        extra("xlsxwriter", "excel", "Writing a workbook")


@contextmanager
def atomic_path(path: str | os.PathLike[str], stem: str | None = None) -> Iterator[Path]:
    """A scratch path to write to, which replaces `path` if the block ends well and is removed if not."""
    real = Path(os.path.realpath(Path(path).expanduser()))
    scratch = real.with_name(f".{stem or uuid.uuid4().hex}{Path(path).suffix.lower()}")
    try:
        yield scratch
        with open(scratch, "rb+") as file:
            os.fsync(file.fileno())
        if real.exists():
            scratch.chmod(real.stat().st_mode)
        scratch.replace(real)
    except OSError as error:
        raise RunError(f"{path} could not be written: {disk_fault(error)}") from error
    finally:
        with suppress(OSError):  # on a read-only file system, even for a file that is not there
            scratch.unlink()


@contextmanager
def _atomic_table(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A table may be large, so what a killed writer left is removed. A live one holds a lock."""
    folder, stem = Path(os.path.realpath(Path(path).expanduser())).parent, f"featsift-{uuid.uuid4().hex}"
    for left in list(folder.glob(".featsift-" + "[0-9a-f]" * 32 + ".*")):
        lock = left.with_suffix(".lock")
        with suppress(OSError):  # also the Timeout
            with FileLock(lock, blocking=False):
                if left != lock:
                    left.unlink()
            lock.unlink()
    with ExitStack() as after, atomic_path(path, stem) as scratch:
        after.callback(scratch.with_suffix(".lock").unlink, missing_ok=True)
        after.enter_context(FileLock(scratch.with_suffix(".lock")))
        yield scratch


def disk_fault(error: OSError) -> str:
    """Why writing failed, and the remedy."""
    cause = os.strerror(error.errno) if error.errno else error
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return f"{cause}. The folder is read-only: make it writable, or choose another place."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, None):
        return f"{cause}. Free some space, or choose another place."
    return f"{cause}. Choose another place."


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str], inputs: Sequence[str]) -> None:
    """Write CSV, TSV, Parquet, Feather or xlsx, by the suffix of `path`."""
    check_output(path, inputs)
    frame = _with_distinct_names(frame, path)
    with _atomic_table(path) as scratch:
        WRITERS[Path(path).suffix.lower()](frame, scratch)


def write_batches(
    frames: Iterable[pd.DataFrame], path: str, inputs: Sequence[str], types: dict[str, pa.DataType]
) -> tuple[int, int]:
    """Write one table from its consecutive parts, and give its shape. `types` are those known beforehand."""
    check_output(path, inputs)
    suffix, n_rows, n_columns, schema = Path(path).suffix.lower(), 0, 0, None
    if suffix not in (".parquet", *_DELIMITERS):
        raise InputError(
            f"A table that does not fit in memory cannot be written as {suffix}. Write .parquet or .csv."
        )
    with _atomic_table(path) as scratch, ExitStack() as closing:
        for frame in frames:
            frame = _with_distinct_names(frame, path)
            if suffix in _DELIMITERS:
                _write_text(frame, scratch, _DELIMITERS[suffix], appends=n_columns > 0)
            else:
                table = pa.Table.from_pandas(frame, preserve_index=False)
                if schema is None:
                    fields = [
                        one.with_type(_for_every_batch(types.get(one.name, one.type))) for one in table.schema
                    ]
                    schema = pa.schema(fields, table.schema.metadata)
                    writer = closing.enter_context(pq.ParquetWriter(scratch, schema))
                writer.write_table(table.cast(schema))
            n_rows, n_columns = n_rows + len(frame), frame.shape[1]
    return n_rows, n_columns


def _for_every_batch(dtype: pa.DataType) -> pa.DataType:
    """Later batches may have more levels than the first, which may have none."""
    if not pa.types.is_dictionary(dtype):
        return dtype
    return pa.dictionary(pa.int32(), pa.large_string() if dtype.value_type == pa.null() else dtype.value_type)


def _with_distinct_names(frame: pd.DataFrame, path: str | os.PathLike[str]) -> pd.DataFrame:
    frame = frame.rename(columns=str).reset_index(drop=True)
    if frame.columns.has_duplicates:
        repeated = listing(frame.columns[frame.columns.duplicated()])
        raise InputError(f"{path} would hold {repeated} twice. Leave one out.")
    return frame


def _inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, even a quoted one, unless an apostrophe leads."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return "'" + cell
    return cell


def _text_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if is_text(dtype)]


def _write_text(frame: pd.DataFrame, path: Path, delimiter: str, appends: bool = False) -> None:
    for name in _text_columns(frame):
        frame[name] = frame[name].astype(object).map(_inert, na_action="ignore")
    frame.rename(columns=_inert).to_csv(
        path, sep=delimiter, index=False, encoding="utf-8", mode="a" if appends else "w", header=not appends
    )


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    longest = max((frame[name].astype(str).str.len().max() for name in _text_columns(frame)), default=0)
    if len(frame) >= SHEET_ROWS or frame.shape[1] > SHEET_COLUMNS or longest > CELL_CHARACTERS:
        raise InputError(
            f"A sheet holds {SHEET_ROWS - 1:,} rows, {SHEET_COLUMNS:,} columns and {CELL_CHARACTERS:,} "
            f"characters a cell, too little for this table of {len(frame):,} by {frame.shape[1]:,}. "
            "Write .parquet or .csv."
        )
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.DatetimeTZDtype):  # a sheet knows no time zones
            frame[name] = frame[name].dt.tz_localize(None)
        elif dtype.kind in "iu" and (frame[name].abs() >= 10**15).any():  # nor more than 15 digits
            frame[name] = frame[name].astype("string")
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        sheet = book.book.add_worksheet("Sheet1")
        sheet.add_write_handler(
            str,
            lambda sheet, row, column, text, *style: (
                sheet.write_string(row, column, text, *style) if text else 0
            ),
        )
        frame.to_excel(book, index=False)


WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    **{suffix: partial(_write_text, delimiter=delimiter) for suffix, delimiter in _DELIMITERS.items()},
    ".parquet": partial(pd.DataFrame.to_parquet, index=False),
    ".feather": pd.DataFrame.to_feather,
    ".xlsx": _write_workbook,
}
