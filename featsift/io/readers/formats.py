"""Which reader a file gets."""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from featsift.errors import InputError
from featsift.io.limits import SMALLER, TooLarge, free_memory, size_text
from featsift.io.readers.annotated import read_h5ad
from featsift.io.readers.arff import read_arff
from featsift.io.readers.columnar import read_dataset, read_parquet
from featsift.io.readers.delimited import read_delimited
from featsift.io.readers.excel import read_excel
from featsift.io.readers.expression import read_cls, read_gct, read_geo
from featsift.io.readers.matrices import read_matlab, read_numpy, read_svmlight
from featsift.io.readers.raw import RawTable
from featsift.io.readers.transposed import transposed_table
from featsift.io.source import TableSource, is_uri
from featsift.io.text import COMPRESSED, opening_of


class Format(NamedTuple):
    read: Callable[[TableSource, Sequence[str]], RawTable]
    suffixes: tuple[str, ...] = ()
    opening: bytes | None = None  # a pattern for the first bytes of a file
    is_text: bool = False  # only text may be compressed
    transposes: bool = False  # whether the reader sees to --transpose itself


# Rows without a feature, or with one, may come first. One pair alone could be a time of day.
_SVMLIGHT = (
    rb"(#.*\n)*+(LABEL([ \t]+(qid|\d+):[-+\d.eE]+){0,2}[ \t\r]*\n){0,50}?"
    rb"LABEL[ \t]+(qid:\d+[ \t]+)?\d+:[-+\d.eE]+[ \t]+\d+:"
).replace(b"LABEL", rb"[-+]?[\d.][-+\d.,eE]*")
_GEO = rb"\^(DATABASE|DATASET|SERIES|SAMPLE|PLATFORM) *=|!Series_title\t"
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
READERS = {
    "csv": Format(read_delimited, is_text=True, transposes=True),
    "parquet": Format(read_parquet, (".parquet", ".pq"), rb"PAR1\x15"),
    "feather": Format(partial(read_dataset, "ipc"), (".feather", ".arrow"), rb"ARROW1\0"),
    "excel": Format(read_excel, _WORKBOOKS, rb"PK\x03\x04|\xd0\xcf\x11\xe0", transposes=True),
    "arff": Format(read_arff, (".arff",), rb"(?i)\s*(%.*\n\s*)*@relation\s", is_text=True),
    "svmlight": Format(read_svmlight, (".svm", ".svmlight", ".libsvm"), _SVMLIGHT, is_text=True),
    "numpy": Format(read_numpy, (".npy", ".npz"), rb"\x93NUMPY", transposes=True),
    "matlab": Format(read_matlab, (".mat",), rb"MATLAB \d\.\d MAT-file", transposes=True),
    "h5ad": Format(read_h5ad, (".h5ad",)),
    "gct": Format(read_gct, (".gct",), rb"#1\.[23]\s+\d+\t\d+\s", is_text=True, transposes=True),
    "cls": Format(read_cls, (".cls",), is_text=True),
    "geo": Format(read_geo, (".soft",), _GEO, is_text=True, transposes=True),
}
NOT_READ = {
    "HDF5": (".h5", ".hdf5", ".loom", ".gctx"),
    "R": (".rds", ".rda", ".rdata"),
    "pickle": (".pkl", ".pickle", ".joblib"),
    "JSON": (".json", ".jsonl", ".ndjson"),
    "SAS": (".sas7bdat", ".xpt"),
    "SQLite": (".sqlite", ".sqlite3"),
    "SPSS": (".sav",),
    "Stata": (".dta",),
    "ORC": (".orc",),
    "Avro": (".avro",),
    "Matrix Market": (".mtx",),
    "Zarr": (".zarr",),
}


def read(source: TableSource, exact: Sequence[str]) -> RawTable:
    """`exact` names the columns whose cells must arrive as they are stored: 007 is not 7."""
    path, kind = os.path.expanduser(source.path), _format_of(source)
    if is_uri(path) and kind not in ("parquet", "feather"):
        raise InputError(f"Only Parquet and Feather are read from a URI. Download {path} first.")
    with explaining_damage(path, kind):
        raw = READERS[kind].read(replace(source, path=path), exact)
    return transposed_table(raw, source) if source.transpose and not READERS[kind].transposes else raw


def is_parquet(source: TableSource) -> bool:
    return _format_of(source) == "parquet"


@contextmanager
def explaining_damage(path: str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise TooLarge(
            f"{path} does not fit in the {size_text(free_memory())} of memory that is free. {SMALLER}"
        ) from None
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = ascii(str(error).strip().split("\n")[0][:200] or type(error).__name__)[1:-1].rstrip(".")
        raise InputError(
            f"{path} cannot be read as {kind}: {cause}. If it is damaged or cut short, save or copy it "
            "again; if it is in another format, name that with --format."
        ) from error


def _format_of(source: TableSource) -> str:
    """By --format, or else the suffix, or else the first bytes."""
    path = os.path.expanduser(source.path)
    if not is_uri(path) and not os.path.exists(path):
        raise InputError(f"There is no file {path}. Check the path.")
    if os.path.isfile(path) and not os.path.getsize(path):
        raise InputError(f"{path} is empty. Save or copy the table again.")
    name = PurePath(path.lower())
    compressed = name.suffix in COMPRESSED
    suffix = PurePath(name.stem).suffix if compressed else name.suffix
    if kind := source.format or next((kind for kind, one in READERS.items() if suffix in one.suffixes), None):
        return kind
    if foreign := next((kind for kind, suffixes in NOT_READ.items() if suffix in suffixes), None):
        raise InputError(
            f"{path} is in the {foreign} format, which featsift does not read. Save the table as "
            "Parquet or CSV, or load it in Python for FeatureSearch. If its suffix misleads, give --format."
        )
    if os.path.isdir(path) or (is_uri(path) and suffix not in (".csv", ".tsv", ".txt")):
        return "parquet"
    if not os.path.isfile(path):  # a pipe can be read only once
        return "csv"
    with explaining_damage(path, "a table"):
        opening = opening_of(path).removeprefix(codecs.BOM_UTF8)
    for kind, one in READERS.items():
        if one.opening and (one.is_text or not compressed) and re.match(one.opening, opening):
            return kind
    return "csv"
