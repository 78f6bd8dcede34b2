"""Joining the target, and any other columns, from a second file."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featsift.errors import InputError, listing
from featsift.io.identifiers import FEWEST_IDS, id_columns, ids_of
from featsift.io.names import Names
from featsift.io.readers.formats import read
from featsift.io.readers.raw import UNNAMED, RawTable
from featsift.io.source import TableSource

FEWEST_SHARED_IDS = 3


def read_labels(source: TableSource, exact: Sequence[str]) -> RawTable:
    assert source.labels is not None
    return read(TableSource(source.labels, encoding=source.encoding, missing=source.missing), exact)


def labelled_samples(labels: RawTable, source: TableSource) -> frozenset[str] | None:
    """The IDs of the only samples that can have a target; None if others can too."""
    names = Names(labels.names)
    if not source.key or source.target_row:
        return None
    if not (names.matching(source.target) if source.target else len(labels.names) == 2):
        return None
    try:
        key = _key_column(labels, source.key if names.alike(source.key) else source.key.split("=", 1)[-1])
    except InputError:  # the join says so, and knows more
        return None
    return frozenset(ids_of(labels, key).drop_null().to_pylist())


def join_labels(raw: RawTable, labels: RawTable, source: TableSource) -> str | None:
    """Add the columns of --labels to `raw`, and give the name of its key column, if any."""
    key = labels_key = rows = None
    if source.key:
        key, labels_key = _key_columns(raw, labels, source.key)
        rows = _matching_rows(raw, key, labels, labels_key)
    else:
        _check_row_order(raw, labels, source)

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
        raw.add(new_name, labels.column(name) if rows is None else labels.column(name).take(rows))
        raw.joined[new_name] = place
    raw.target = raw.names[-1] if len(added) == 1 else None
    raw.annotations |= labels.annotations - {labels_key}
    raw.notes += [f"{labels.path}: {note}" for note in labels.notes]
    raw.warnings += [f"{labels.path}: {warning}" for warning in labels.warnings]
    return key


def key_names(source: TableSource) -> list[str]:
    """The names under which a file may hold the sample IDs."""
    return [source.key, *source.key.split("="), f"{UNNAMED}0"] if source.key else []


def _check_row_order(raw: RawTable, labels: RawTable, source: TableSource) -> None:
    """Without --key, the rows must be as many, and IDs that both files hold must be in one order."""
    pairs = _shared_ids(raw, labels)
    for ours, theirs in pairs:
        if not _loose(ids_of(raw, ours)).equals(_loose(ids_of(labels, theirs))):
            raise InputError(
                f"{ours!r} of {raw.path} and {theirs!r} of {labels.path} hold the same IDs, but not row for row. "
                f"Join by them with --key {ours if ours == theirs else f'{ours}={theirs}'!r}."
            )
    if labels.n_rows != raw.n_rows:
        raise InputError(
            f"{labels.path} has {labels.n_rows:,} rows, but {raw.path} has {raw.n_rows:,}. Give one label a "
            "row, or join by sample ID with --key. If a header was taken for data, give --header-row; if "
            "the samples are in columns, --transpose."
        )
    if len(labels.names) > 1 and not pairs:
        raw.notes.append(f"{labels.path} was joined row for row. If its order may differ, give --key.")


def _shared_ids(raw: RawTable, labels: RawTable) -> list[tuple[str, str]]:
    """The pair of columns that share the most IDs, or the pairs that tie; none if they share few."""
    ours = {name: _loose(ids_of(raw, name)).drop_null().unique() for name in id_columns(raw)}
    shares = {}
    for theirs in id_columns(labels):
        ids = _loose(ids_of(labels, theirs)).drop_null().unique()
        if len(ids) > labels.n_rows / 2 or (labels.n_rows == raw.n_rows and len(ids) >= FEWEST_IDS):
            for name, own in ours.items():
                shared = pc.sum(pc.is_in(own, ids), min_count=0).as_py()
                if shared >= max(FEWEST_SHARED_IDS, min(len(own), len(ids)) / 2) and len(own) > len(ids) / 10:
                    shares[name, theirs] = shared
    # The row numbers that pandas and R write agree in any two files, so they count only if nothing else does.
    shares = {
        (one, other): count
        for (one, other), count in shares.items()
        if not (_are_row_numbers(raw, one) or _are_row_numbers(labels, other))
    } or shares
    return [pair for pair, count in shares.items() if count == max(shares.values())]


def _are_row_numbers(table: RawTable, name: str) -> bool:
    return name.startswith(UNNAMED) and pc.all(pc.utf8_is_digit(ids_of(table, name))).as_py()


def _loose(ids: pa.Array) -> pa.Array:
    """Without what programs change in an ID: letter case, punctuation, leading zeros and R's leading X."""
    plain = pc.replace_substring_regex(pc.utf8_lower(ids), r"[^\pL\d]+", ".")
    return pc.replace_substring_regex(plain, r"^x?0*(\d)", r"\1")


def _key_columns(raw: RawTable, labels: RawTable, key: str) -> tuple[str, str]:
    """`key` is one name for both files, or OURS=THEIRS."""
    if "=" in key and not Names(labels.names).alike(key):
        ours, theirs = key.split("=", 1)
        return _key_column(raw, ours), _key_column(labels, theirs)
    try:
        return _key_column(raw, key), _key_column(labels, key)
    except InputError as error:
        for ours, theirs in _shared_ids(raw, labels)[:1]:
            raise InputError(
                f"The IDs are in {ours!r} of {raw.path}, and in {theirs!r} of {labels.path}. Name both, as in "
                f"--key {f'{ours}={theirs}'!r}."
            ) from error
        raise


def _key_column(table: RawTable, key: str) -> str:
    names = Names(table.names, table.path)
    if not names.alike(key) and table.names[0].startswith(UNNAMED):
        return table.names[0]  # row names, as R and pandas write them
    if not names.alike(key) and table.sample_names:
        return table.sample_names
    return names.one(key, "--key")


def _matching_rows(raw: RawTable, key: str, labels: RawTable, labels_key: str) -> pa.Array:
    """For each sample, its row of `labels`, or null."""
    ours, theirs = ids_of(raw, key), ids_of(labels, labels_key)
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
