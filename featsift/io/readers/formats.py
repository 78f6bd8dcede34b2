"""Which reader a file gets."""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath

from featsift.errors import InputError
from featsift.io.limits import SMALLER, TooLarge, free_memory, size_text
from featsift.io.readers.annotated import read_h5ad
from featsift.io.readers.arff import read_arff
from featsift.io.readers.columnar import read_feather, read_parquet
from featsift.io.readers.delimited import read_delimited
from featsift.io.readers.excel import read_excel
from featsift.io.readers.expression import read_cls, read_gct, read_geo
from featsift.io.readers.matrices import read_matlab, read_numpy, read_svmlight
from featsift.io.readers.raw import RawTable
from featsift.io.readers.transposed import turned_table
from featsift.io.source import TableSource, is_uri
from featsift.io.text import COMPRESSED, opening_of

READERS: dict[str, Callable[[TableSource, Sequence[str]], RawTable]] = {
    "csv": read_delimited,
    "parquet": read_parquet,
    "feather": read_feather,
    "excel": read_excel,
    "arff": read_arff,
    "svmlight": read_svmlight,
    "numpy": read_numpy,
    "matlab": read_matlab,
    "h5ad": read_h5ad,
    "gct": read_gct,
    "cls": read_cls,
    "geo": read_geo,
}
SUFFIXES = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".feather", ".arrow"), "feather"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), "svmlight"),
    **dict.fromkeys((".npy", ".npz"), "numpy"),
    ".arff": "arff",
    ".mat": "matlab",
    ".h5ad": "h5ad",
    ".gct": "gct",
    ".cls": "cls",
    ".soft": "geo",
}
TURN_BY_THEMSELVES = ("csv", "excel", "numpy", "matlab", "gct", "geo")
TEXT_FORMATS = ("arff", "svmlight", "gct", "cls", "geo")  # which may be compressed
NOT_READ = {
    **dict.fromkeys((".h5", ".hdf5", ".loom", ".gctx"), "HDF5"),
    **dict.fromkeys((".rds", ".rda", ".rdata"), "R"),
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), "pickle"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".sas7bdat", ".xpt"), "SAS"),
    **dict.fromkeys((".sqlite", ".sqlite3"), "SQLite"),
    **{
        ".sav": "SPSS",
        ".dta": "Stata",
        ".orc": "ORC",
        ".avro": "Avro",
        ".mtx": "Matrix Market",
        ".zarr": "Zarr",
    },
}
OPENINGS = {
    "parquet": rb"PAR1\x15",
    "feather": rb"ARROW1\0",
    "numpy": rb"\x93NUMPY",
    "matlab": rb"MATLAB \d\.\d MAT-file",
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "arff": rb"(?i)\s*(%.*\n\s*)*@relation\s",
    # Rows without a feature, or with one, may come first. One pair alone could be a time of day.
    "svmlight": rb"(#.*\n)*+(LABEL([ \t]+(qid|\d+):[-+\d.eE]+){0,2}[ \t\r]*\n){0,50}?"
    rb"LABEL[ \t]+(qid:\d+[ \t]+)?\d+:[-+\d.eE]+[ \t]+\d+:".replace(b"LABEL", rb"[-+]?[\d.][-+\d.,eE]*"),
    "gct": rb"#1\.[23]\s+\d+\t\d+\s",
    "geo": rb"\^(DATABASE|DATASET|SERIES|SAMPLE|PLATFORM) *=|!Series_title\t",
}


def read(source: TableSource, exact: Sequence[str]) -> RawTable:
    """`exact` names the columns whose cells must arrive as they are stored: 007 is not 7."""
    path = os.path.expanduser(source.path)
    if not is_uri(path) and not os.path.exists(path):
        raise InputError(f"There is no file {path}. Check the path.")
    if os.path.isfile(path) and not os.path.getsize(path):
        raise InputError(f"{path} is empty. Save or copy the table again.")
    source = replace(source, path=path)
    with explaining_damage(path, "a table"):
        kind = source.format or _format_of(path)
    if is_uri(path) and kind not in ("parquet", "feather"):
        raise InputError(f"Only Parquet and Feather are read from a URI. Download {path} first.")
    with explaining_damage(path, kind):
        raw = READERS[kind](source, exact)
    return turned_table(raw, source) if source.transpose and kind not in TURN_BY_THEMSELVES else raw


def is_parquet(source: TableSource) -> bool:
    path = os.path.expanduser(source.path)
    if not is_uri(path) and not os.path.exists(path):
        raise InputError(f"There is no file {path}. Check the path.")
    with explaining_damage(path, "a table"):
        return (source.format or _format_of(path)) == "parquet"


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


def _format_of(path: str) -> str:
    name = PurePath(path.lower())
    compressed = name.suffix in COMPRESSED
    suffix = PurePath(name.stem).suffix if compressed else name.suffix
    if suffix in SUFFIXES:
        return SUFFIXES[suffix]
    if suffix in NOT_READ:
        raise InputError(
            f"{path} is in the {NOT_READ[suffix]} format, which featsift does not read. Save the table as "
            "Parquet or CSV, or load it in Python for FeatureSearch. If its suffix misleads, give --format."
        )
    if os.path.isdir(path) or (is_uri(path) and suffix not in (".csv", ".tsv", ".txt")):
        return "parquet"
    if not os.path.isfile(path):  # a pipe can be read only once
        return "csv"
    opening = opening_of(path).removeprefix(codecs.BOM_UTF8)
    kinds = [kind for kind in OPENINGS if kind in TEXT_FORMATS or not compressed]
    return next((kind for kind in kinds if re.match(OPENINGS[kind], opening)), "csv")
