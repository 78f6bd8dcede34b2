"""Writing files: whole or not at all, never over an input, and with text that stays text."""

import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd

from featsift.data.matrix import is_text
from featsift.data.readers.raw import extra
from featsift.errors import InputError, RunError, listing

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767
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
    if not real.parent.is_dir() or not os.access(real.parent, os.W_OK):
        raise InputError(
            f"The folder of {path} does not exist or cannot be written. Create it, or choose another."
        )
    if table and path.suffix.lower() not in WRITERS:
        raise InputError(f"{path} does not say which format to write. End it in one of {listing(WRITERS)}.")
    if table and path.suffix.lower() == ".xlsx":
        extra("xlsxwriter", "excel", "Writing a workbook")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path to write to, which replaces `path` if the block ends well and is removed if not."""
    real = Path(os.path.realpath(Path(path).expanduser()))
    scratch = real.with_name(f".{uuid.uuid4().hex}{Path(path).suffix.lower()}")
    try:
        yield scratch
        with open(scratch, "rb+") as file:
            os.fsync(file.fileno())
        if real.exists():
            scratch.chmod(real.stat().st_mode)
        scratch.replace(real)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise RunError(
            f"{path} could not be written: {cause}. Free some space, or choose another place."
        ) from error
    finally:
        scratch.unlink(missing_ok=True)


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str], inputs: Sequence[str]) -> None:
    """Write CSV, TSV, Parquet, Feather or xlsx, by the suffix of `path`."""
    check_output(path, inputs)
    frame = frame.rename(columns=str).reset_index(drop=True)
    if frame.columns.has_duplicates:
        repeated = listing(frame.columns[frame.columns.duplicated()])
        raise InputError(f"{path} would hold {repeated} twice. Leave one out.")
    with atomic_path(path) as scratch:
        WRITERS[Path(path).suffix.lower()](frame, scratch)


def _inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, even a quoted one, unless an apostrophe leads."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return "'" + cell
    return cell


def _text_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if is_text(dtype)]


def _write_text(frame: pd.DataFrame, path: Path, delimiter: str) -> None:
    for name in _text_columns(frame):
        frame[name] = frame[name].astype(object).map(_inert, na_action="ignore")
    frame.rename(columns=_inert).to_csv(path, sep=delimiter, index=False, encoding="utf-8")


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
            frame[name] = frame[name].astype("str")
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
    ".csv": partial(_write_text, delimiter=","),
    ".tsv": partial(_write_text, delimiter="\t"),
    ".parquet": partial(pd.DataFrame.to_parquet, index=False),
    ".feather": pd.DataFrame.to_feather,
    ".xlsx": _write_workbook,
}
