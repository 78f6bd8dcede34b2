"""Gene expression as text: GenePattern's GCT and CLS, and GEO's SOFT files and series matrices."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from featsift.errors import InputError, listing
from featsift.io.limits import check_shape
from featsift.io.numerals import MISSING
from featsift.io.readers.annotated import annotated_table
from featsift.io.readers.raw import SAMPLE, RawTable, checked_names, from_table
from featsift.io.readers.transposed import feature_names
from featsift.io.source import TableSource
from featsift.io.text import read_text

BYTES_A_CELL = 24
Annotations = dict[str, dict[str, str]]  # by name, each sample's value
Contents = tuple[list[str], list[str], np.ndarray, Annotations]  # the samples, the genes, their values

_TABLE = re.compile(rb"^!\w+_table_begin[^\n]*\n(.*?)^!\w+_table_end", re.M | re.S | re.I)
_ENTITY = re.compile(rb"^\^(\w+) *= *([^\n]*)", re.M)
_ATTRIBUTE = re.compile(rb"^!(\w+) *= *([^\n]*)", re.M)
_DESCRIBES_SAMPLE = re.compile(r"Sample_(title|source_name_ch\d|characteristics_ch(?P<channel>\d))", re.I)


def read_gct(source: TableSource, exact: Sequence[str]) -> RawTable:
    data, notes = read_text(source.path, source.encoding)
    text = io.BytesIO(data)
    version, sizes = (text.readline().split() for _ in range(2))
    if version[:1] not in ([b"#1.2"], [b"#1.3"]):
        raise ValueError("its first line is not #1.2 or #1.3")
    n_genes, n_samples, *more = map(int, sizes)
    n_descriptions, n_annotations = more or (1, 0)
    header, *above = (_cells(text.readline()) for _ in range(1 + n_annotations))
    while not header[-1]:
        header.pop()
    first = 1 + n_descriptions
    samples = header[first:]
    genes, block = _matrix(source, text.read(), range(first), range(first, len(header)))
    if block.shape != (n_samples, n_genes):
        raise InputError(
            f"Line 2 of {source.path} promises {n_genes:,} genes and {n_samples:,} samples, but there are "
            f"{len(genes):,} and {len(samples):,}. Copy the file again if it is cut short, or correct that line."
        )
    annotations = {row[0]: pa.array(row[first : len(header)]) for row in above}
    raw = annotated_table(source.path, block, genes, source.own_key or SAMPLE, samples, annotations)
    raw.notes += notes
    return raw


def read_cls(source: TableSource, exact: Sequence[str]) -> RawTable:
    """One label for each sample of a GCT file."""
    lines = [line for line in read_text(source.path, source.encoding)[0].decode().split("\n") if line.strip()]
    if lines[0].strip().lower() == "#numeric":
        profiles = [one.split("\n", 1) for one in re.split(r"^#", "\n".join(lines[1:]), flags=re.M)[1:]]
        names = checked_names(source.path, [name for name, _ in profiles])
        return from_table(source.path, pa.table([values.split() for _, values in profiles], names))
    n_samples, n_classes = map(int, lines[0].split()[:2])
    classes, labels = lines[1].lstrip("# \t").split(), " ".join(lines[2:]).split()
    if len(classes) != n_classes:  # names with spaces, between tabs
        classes = lines[1].strip("# \t").split("\t")
    used, warnings = list(dict.fromkeys(labels)), []
    if len(labels) != n_samples or not len(used) <= len(classes) == n_classes:
        raise InputError(
            f"{source.path} promises {n_samples:,} labels of {n_classes} classes, but has {len(labels):,} of "
            f"{len(used)}, and names {len(classes)}. Correct its first two lines."
        )
    by_appearance = dict(zip(used, classes, strict=False))
    by_number = dict(zip(map(str, range(n_classes)), classes, strict=True))
    if set(used) <= set(classes):
        meaning = dict(zip(used, used, strict=True))
    elif set(used) <= set(by_number):
        meaning = by_number
        if not by_appearance.items() <= by_number.items():
            warnings.append(
                f"The first label is {used[0]}, and is read as {by_number[used[0]]!r}: 0 is the first class "
                "named. Some programs give the names in order of appearance instead. To be sure, write the "
                "names in place of the numbers."
            )
    else:
        meaning = by_appearance
    raw = from_table(source.path, pa.table({"x0": [meaning[label] for label in labels]}))
    raw.warnings = warnings
    return raw


def read_geo(source: TableSource, exact: Sequence[str]) -> RawTable:
    data, notes = read_text(source.path, source.encoding)
    if data.count(b"_table_begin") > data.count(b"_table_end"):
        raise InputError(f"{source.path} is cut short: its table has no end. Download it again.")
    kinds = {kind.upper() for kind, _ in _ENTITY.findall(data)}
    parse = _data_set if b"DATASET" in kinds else _family if kinds else _series_matrix
    samples, genes, block, annotations = parse(source, data)
    if not samples:
        raise InputError(
            f"{source.path} describes no samples. Give a GDS file, or a series' matrix or family."
        )
    columns = {name: pa.array([cells.get(one) for one in samples]) for name, cells in annotations.items()}
    raw = annotated_table(source.path, block, genes, source.own_key or SAMPLE, samples, columns)
    raw.notes += notes
    return raw


def _data_set(source: TableSource, data: bytes) -> Contents:
    """A GDS file: one table, and subsets of its samples. The full form has more columns about each probe."""
    annotations: Annotations = {}
    for _, text in _entities(data, b"SUBSET"):
        subset = dict(_attributes(text))
        for sample in subset["subset_sample_id"].split(","):
            annotations.setdefault(subset["subset_type"], {})[sample.strip()] = subset["subset_description"]
    header, body = _table(data)
    columns = [at for at, name in enumerate(header) if re.fullmatch(r"GSM\d+", name)]
    return [header[at] for at in columns], *_matrix(source, body, [0], columns, quoted=False), annotations


def _series_matrix(source: TableSource, data: bytes) -> Contents:
    lines = [_cells(line) for line in re.findall(rb"^!(Sample_[^\n]*)", data, re.M)]
    header, body = _table(data)
    listed = next((cells[1:] for cells in lines if cells[0] == "Sample_geo_accession"), header[1:])
    annotations: Annotations = {}
    for attribute, *values in lines:
        for sample, value in zip(listed, values, strict=False):
            _annotate(annotations, sample, attribute, value)
    samples = header[1:] or listed
    return samples, *_matrix(source, body, [0], range(1, len(samples) + 1)), annotations


def _family(source: TableSource, data: bytes) -> Contents:
    """A series in SOFT: each sample has a table of its own."""
    annotations: Annotations = {}
    values, platforms = {}, set()
    for sample, text in _entities(data, b"SAMPLE"):
        attributes = _attributes(text)
        platforms |= {value for attribute, value in attributes if attribute == "Sample_platform_id"}
        for attribute, value in attributes:
            _annotate(annotations, sample, attribute, value)
        header, body = _table(text)
        probes, row = _matrix(source, body, [0], [header.index("VALUE") if body else 0], quoted=False)
        values[sample] = pd.Series(row[0], pd.Index(probes, dtype=object))
    if len(platforms) > 1:
        raise InputError(
            f"{source.path} mixes the platforms {listing(sorted(platforms))}. Give the series matrix of one."
        )
    frame = pd.concat(values, axis=1, sort=False) if values else pd.DataFrame()
    return list(values), frame.index.tolist(), np.array(frame.to_numpy(np.float64).T, order="F"), annotations


def _annotate(annotations: Annotations, sample: str, attribute: str, value: str) -> None:
    """A characteristic is "name: value". One line may hold different ones for different samples."""
    found = _DESCRIBES_SAMPLE.fullmatch(attribute)
    if not found or not value:
        return
    name = found[1]
    if found["channel"] and ":" in value:
        name, value = (part.strip() for part in value.split(":", 1))
        name += "" if found["channel"] == "1" else f":ch{found['channel']}"
    cells = annotations.setdefault(name, {})
    cells[sample] = f"{cells[sample]}; {value}" if sample in cells else value


def _entities(data: bytes, kind: bytes) -> Iterable[tuple[str, bytes]]:
    found = list(_ENTITY.finditer(data))
    for one, end in zip(found, [*(one.start() for one in found[1:]), len(data)], strict=True):
        if one[1].upper() == kind:
            yield one[2].decode().strip(), data[one.end() : end]


def _attributes(text: bytes) -> list[tuple[str, str]]:
    return [(name.decode(), value.decode().strip()) for name, value in _ATTRIBUTE.findall(text)]


def _table(text: bytes) -> tuple[list[str], bytes]:
    found = _TABLE.search(text)
    header, _, body = (found[1] if found else b"").partition(b"\n")
    return _cells(header), body


def _cells(line: bytes) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line.decode()], delimiter="\t"))]


def _matrix(
    source: TableSource, body: bytes, naming: Sequence[int], samples: Sequence[int], quoted: bool = True
) -> tuple[list[str], np.ndarray]:
    """The genes' names, and the block of shape (samples, genes), from these columns of a table."""
    end = body.find(b"\n", len(body.rstrip()))  # a spreadsheet may leave rows of tabs below
    body = body[:end] if end >= 0 else body
    if not body.strip():
        return [], np.empty((len(samples), 0))
    if quoted and b'"' in body:  # a quote without its pair would swallow the lines below
        body = b"\n".join(one.replace(b'"', b"") if one.count(b'"') % 2 else one for one in body.split(b"\n"))
    check_shape(source.path, (len(samples), body.count(b"\n") + 1), BYTES_A_CELL)
    types = {f"f{at}": pa.string() for at in naming} | {f"f{at}": pa.float64() for at in samples}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body + b"\n"),
        pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter="\t", quote_char=quoted and '"'),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=[*MISSING, "na", *source.missing],
            decimal_point=source.decimal or ".",
        ),
    )
    cells = zip(*(column.to_pylist() for column in table.columns[: len(naming)]), strict=True)
    genes = checked_names(source.path, feature_names(list(cells)), "genes")
    return genes, np.array([column.to_numpy() for column in table.columns[len(naming) :]], order="F")
