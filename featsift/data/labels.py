"""Joining the target, and any other columns, from a second file."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featsift.data.column_types import as_text
from featsift.data.names import Names
from featsift.data.readers.formats import read
from featsift.data.readers.raw import UNNAMED, RawTable
from featsift.data.source import TableSource
from featsift.errors import InputError, listing


def join_labels(raw: RawTable, source: TableSource, exact: Sequence[str]) -> str | None:
    """Add the columns of --labels to `raw`, and give the name of its key column, if any."""
    assert source.labels is not None
    labels = read(TableSource(source.labels, encoding=source.encoding, missing=source.missing), exact)
    key = labels_key = rows = None
    if source.key:
        key, labels_key = _key_column(raw, source.key), _key_column(labels, source.key)
        rows = _matching_rows(raw, key, labels, labels_key)
    elif labels.n_rows != raw.n_rows:
        raise InputError(
            f"{labels.path} has {labels.n_rows:,} rows, but {raw.path} has {raw.n_rows:,}. Give one label a "
            "row, or join by sample ID with --key. If a header was taken for data, give --header-row; if "
            "the samples are in columns, --transpose."
        )

    def place(row: int) -> str:
        theirs = row if rows is None else rows[row].as_py()
        return raw.place(row) if theirs is None else f"{labels.place(theirs)} of {labels.path}"

    added = [name for name in labels.names if name != labels_key]
    renamed = {"x0": source.target or "target"} if added == ["x0"] else {}
    taken = set(raw.names)
    for name in added:
        new_name = renamed.get(name, name)
        if new_name in taken:
            raise InputError(
                f"Both {raw.path} and {labels.path} have a column {new_name!r}. If it is the sample ID, give "
                "it as --key; otherwise rename or drop one."
            )
        raw.names.append(new_name)
        raw.joined[new_name] = place
        raw.others[new_name] = labels.column(name) if rows is None else labels.column(name).take(rows)
    raw.target = raw.names[-1] if len(added) == 1 else None
    raw.notes += [f"{labels.path}: {note}" for note in labels.notes]
    return key


def key_names(source: TableSource) -> list[str]:
    """The names under which a file may hold the sample IDs."""
    return [source.key, f"{UNNAMED}0"] if source.key else []


def _key_column(table: RawTable, key: str) -> str:
    names = Names(table.names, table.path)
    if not names.alike(key) and table.names[0].startswith(UNNAMED):
        return table.names[0]  # row names, as R and pandas write them
    return names.one(key, "--key")


def _matching_rows(raw: RawTable, key: str, labels: RawTable, labels_key: str) -> pa.Array:
    """For each sample, its row of `labels`, or null."""
    ours, theirs = _ids(raw, key), _ids(labels, labels_key)
    repeated = pd.Series(theirs.drop_null().to_pylist()).loc[lambda ids: ids.duplicated()]
    if len(repeated):
        raise InputError(f"{labels.path} has more than one row for {listing(repeated.unique())}. Keep one.")
    rows = pc.index_in(ours, theirs, skip_nulls=True)
    unlabelled = ours.filter(rows.is_null()).to_pylist()
    unused = theirs.filter(pc.invert(pc.is_in(theirs, ours))).to_pylist()
    if len(unlabelled) == raw.n_rows:
        raise InputError(
            f"No sample of {raw.path} ({listing(unlabelled, 3)}) is in {labels.path} ({listing(unused, 3)}). "
            "Check --key, and that both files spell the IDs alike."
        )
    if unlabelled:
        raw.warnings.append(f"{len(unlabelled):,} sample(s) are not in {labels.path}: {listing(unlabelled)}.")
    if unused:
        raw.warnings.append(f"{len(unused):,} row(s) of {labels.path} match no sample: {listing(unused)}.")
    return rows


def _ids(table: RawTable, name: str) -> pa.Array:
    text = pc.utf8_trim_whitespace(as_text(table.column(name)))
    return pc.if_else(pc.equal(text, ""), None, text)
