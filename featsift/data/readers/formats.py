"""Which reader a file gets."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

from featsift.data.limits import free_memory, size_text
from featsift.data.readers.arff import read_arff
from featsift.data.readers.columnar import read_feather, read_parquet
from featsift.data.readers.delimited import read_delimited
from featsift.data.readers.excel import read_excel
from featsift.data.readers.matrices import read_matlab, read_numpy, read_svmlight
from featsift.data.readers.raw import RawTable
from featsift.data.readers.text import COMPRESSED
from featsift.data.readers.transposed import turned_table
from featsift.data.source import TableSource, is_uri
from featsift.errors import InputError

READERS: dict[str, Callable[[TableSource, Sequence[str]], RawTable]] = {
    "csv": read_delimited,
    "parquet": read_parquet,
    "feather": read_feather,
    "excel": read_excel,
    "arff": read_arff,
    "svmlight": read_svmlight,
    "numpy": read_numpy,
    "matlab": read_matlab,
}
SUFFIXES = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".feather", ".arrow"), "feather"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), "svmlight"),
    **dict.fromkeys((".npy", ".npz"), "numpy"),
    ".arff": "arff",
    ".mat": "matlab",
}
TURN_BY_THEMSELVES = ("csv", "excel", "numpy", "matlab")
OPENINGS = {
    "parquet": rb"PAR1\x15",
    "feather": rb"ARROW1\0",
    "numpy": rb"\x93NUMPY",
    "matlab": rb"MATLAB \d\.\d MAT-file",
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "arff": rb"(?i)\s*(%.*\n\s*)*@relation\s",
    "svmlight": rb"(#.*\n)*[-+]?[\d.]+[ \t]+(qid:\d+ )?\d+:[-+\d.eE]+[ \t]+\d+:",
}


def read(source: TableSource, exact: Sequence[str]) -> RawTable:
    """`exact` names the columns whose cells must arrive as they are stored: 007 is not 7."""
    path = os.path.expanduser(source.path)
    if not is_uri(path) and not os.path.exists(path):
        raise InputError(f"There is no file {path}. Check the path.")
    source = replace(source, path=path)
    kind = source.format or "a table"
    try:
        kind = source.format or _format_of(path)
        if is_uri(path) and kind not in ("parquet", "feather"):
            raise InputError(f"Only Parquet and Feather are read from a URI. Download {path} first.")
        raw = READERS[kind](source, exact)
    except InputError:
        raise
    except MemoryError:
        raise InputError(
            f"{path} does not fit in the {size_text(free_memory())} of memory that is free. "
            "Use a sample of the rows, fewer columns, or a machine with more memory."
        ) from None
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = ascii(str(error).strip().split("\n")[0][:200] or type(error).__name__)[1:-1].rstrip(".")
        raise InputError(
            f"{path} cannot be read as {kind}: {cause}. If it is damaged or cut short, save or copy it "
            "again; if it is in another format, name that with --format."
        ) from error
    return turned_table(raw, source) if source.transpose and kind not in TURN_BY_THEMSELVES else raw


def _format_of(path: str) -> str:
    name = PurePath(path.lower())
    compressed = name.suffix in COMPRESSED
    suffix = PurePath(name.stem).suffix if compressed else name.suffix
    if suffix in SUFFIXES:
        return SUFFIXES[suffix]
    if os.path.isdir(path) or (is_uri(path) and suffix not in (".csv", ".tsv", ".txt")):
        return "parquet"
    if compressed or not os.path.isfile(path):  # a pipe can be read only once
        return "csv"
    with open(path, "rb") as file:
        opening = file.read(1 << 16)
    return next((kind for kind, pattern in OPENINGS.items() if re.match(pattern, opening)), "csv")
