"""From a user's file to a Dataset."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from featsift.data.cleaning import outlier_warning
from featsift.data.dataset import Dataset, make_dataset
from featsift.data.leaks import leaking_columns
from featsift.data.matrix import Matrix, in_form
from featsift.data.schema import Schema
from featsift.data.target import RegressionTarget, Task
from featsift.errors import InputError, listing
from featsift.io.cells import warning_lines
from featsift.io.column_types import type_column
from featsift.io.features import Features
from featsift.io.identifiers import repeated_ids
from featsift.io.labels import join_labels, key_names, labelled_samples, read_labels
from featsift.io.names import Names
from featsift.io.readers.formats import read
from featsift.io.readers.raw import RawTable
from featsift.io.roles import Roles, offset_values
from featsift.io.source import TableSource

Reader = Callable[[TableSource, Sequence[str]], RawTable]


@dataclass(frozen=True)
class Table:
    data: Dataset  # X is a frame, or CSC for a sparse file
    target: str  # several, or a time and its event, are joined by commas; empty if there is none
    include: tuple[str, ...]
    schema: Schema
    set_aside: dict[str, str]  # column to reason
    rows: np.ndarray  # the position of each row of `data` among those that `load_features` gives
    notes: list[str]
    warnings: list[str]

    @property
    def kinds(self) -> dict[str, str]:
        """Each feature's "number", "category" or "date"."""
        return self.schema.kinds(self.data.names)


def exact_names(source: TableSource) -> list[str]:
    """The columns whose cells must arrive as they are stored."""
    event_name = source.event and source.event.rpartition("=")[0]  # of COL=VALUE
    roles = (source.target, source.group, source.weight, source.offset, source.time, source.event, event_name)
    return [*filter(None, roles), *key_names(source), *source.categorical]


def load_table(
    source: TableSource, need_target: bool = True, keys: Sequence[str] = (), reader: Reader = read
) -> Table:
    """Read, type and screen a table. With no target and no need of one, `data.y` is all zeros.

    `keys` are columns that a stage joins by: they are no features, so they cannot give the target away.
    """
    raw, key = _with_labels(source, reader)
    stage_keys = Names(raw.names).any_of(keys)
    if raw.n_rows == 0:
        raise InputError(f"{raw.path} has no rows of data. Give a table with some rows.")
    if raw.annotations and not raw.block_names and not raw.joined and not source.include:
        raise InputError(
            f"{raw.path} describes its samples, but holds no measurements, as is usual for sequencing. Give "
            "the series' file of counts with --transpose, and this one as --labels with --key."
        )
    names = Names(raw.names, raw.path)
    forced = dict.fromkeys(names.several(source.numeric, "--numeric"), "number")
    forced |= dict.fromkeys(names.several(source.categorical, "--categorical"), "category")
    roles = Roles(raw, names, source, need_target)
    rows, role_of, targets = roles.rows, roles.role_of, list(roles.targets)
    if targets and not source.group:
        repeats = repeated_ids(raw, rows, roles.targets[targets[0]], key, set(role_of))
        if repeats:
            raw.warnings.insert(0, repeats.warning(len(rows)))
            keys = [*keys, repeats.name] if repeats.by_name else keys  # --exclude would only hide the fault

    set_aside = {name: "an identifier" for name in (key, raw.sample_names) if name and name not in forced}
    set_aside |= dict.fromkeys(names.several(source.exclude, "--exclude"), "excluded")
    set_aside = {name: why for name, why in set_aside.items() if name not in role_of}
    include = _included(names, source, role_of | set_aside)
    asked_for = {*include, *forced, *role_of, *set_aside}
    set_aside |= {
        name: "an annotation" for name in raw.names if name in raw.annotations and name not in asked_for
    }
    wanted = {name: forced.get(name) for name in raw.names if name not in role_of and name not in set_aside}
    features = Features(raw, wanted, source)
    set_aside |= features.screen(rows, insisted={*include, *forced}, literal=set(forced))
    features.report(source)

    X = features.matrix()
    if targets:
        data = make_dataset(X, roles.y(), task=cast(Task, source.task), **roles.others())
        data = replace(data, names=tuple(features.names))
        if leaks := [name for name in leaking_columns(data) if name not in keys]:
            raw.warnings.append(
                f"{listing(leaks)} alone predict(s) the target almost perfectly. If that is known only once "
                "the outcome is, leave it out with --exclude."
            )
        checked = {column: name for column, name in enumerate(data.names) if name not in keys}
        if far := outlier_warning(X, data.cleaning, checked, lambda name, row: raw.places(name, rows[[row]])):
            raw.warnings.append(far)
    else:
        data = Dataset(X, RegressionTarget(np.zeros(len(rows))), tuple(features.names))
    schema = features.schema(source, stage_keys)
    return Table(data, ", ".join(targets), include, schema, set_aside, rows, raw.notes, raw.warnings)


def _with_labels(source: TableSource, reader: Reader) -> tuple[RawTable, str | None]:
    """With the name of its key column, if any."""
    exact = exact_names(source)
    if not source.labels:
        return reader(source, exact), None
    labels = read_labels(source, exact)
    raw = reader(source.given(samples=labelled_samples(labels, source)), exact)
    return raw, join_labels(raw, labels, source)


def load_roles(source: TableSource, reader: Reader = read) -> tuple[np.ndarray, dict[str, Any], np.ndarray]:
    """Without the features: the target, the other roles as `make_dataset` names them, and their rows."""
    raw = _with_labels(source.given(columns=()), reader)[0]
    names = Names(raw.names, raw.path)
    roles = Roles(raw, names, _as_named(source, names))
    return roles.y(), roles.others(), roles.rows


def _as_named(source: TableSource, names: Names) -> TableSource:
    """With its Schema under the names that this file has."""
    schema = source.purpose.schema or Schema()
    return source.given(
        schema=schema.renamed({old: new for old in schema.columns for new in names.alike(old)})
    )


def load_features(
    source: TableSource, columns: Sequence[str], keep: Sequence[str] = (), reader: Reader = read
) -> tuple[Matrix, pd.DataFrame]:
    """Every row of `columns`, read by the source's Schema, and the `keep` columns as they are stored.

    Stray words and new levels give Python warnings.
    """
    schema = source.purpose.schema or Schema()
    source = replace(source, target_row=None) if source.target not in keep else source
    exact = [*keep, *schema.read_as_text(columns), *key_names(source)]
    # A few names are enough to tell a header such as 1100.0, 1102.0 from data.
    raw = reader(source.given(columns=tuple(columns)), [*exact, *columns[:1]])
    names = Names(raw.names, raw.path)
    if source.key and not all(map(names.alike, [*columns, *keep])):
        join_labels(raw, read_labels(source, exact), source)
        names = Names(raw.names, raw.path)
    absent = [name for name in columns if not names.alike(name)]
    if absent and not raw.absent_is_zero:
        raise InputError(f"{raw.path} lacks the column(s) {listing(absent)}, which the run uses. Add them.")
    if absent:
        raw.block = sparse.hstack([raw.block, sparse.csc_matrix((raw.n_rows, len(absent)))], format="csc")
        raw = replace(raw, names=raw.names + absent, block_names=raw.block_names + absent)
        names = Names(raw.names, raw.path)
    kept = {name: _verbatim(raw.column(name)) for name in names.several(keep, "--keep")}
    literal = names.any_of(source.categorical)
    kinds = {names.one(name, "the run"): kind for name, kind in schema.kinds(columns).items()}
    kinds |= {name: "text" for name, kind in kinds.items() if kind == "category" and name not in literal}
    features = Features(raw, kinds, _as_named(source, names))
    for name, typed in features.typed.items():
        typed.require_values(raw, name)
    features.check_finite(np.arange(raw.n_rows))
    found: list[Warning] = [*map(UserWarning, raw.notes + raw.warnings)] if source.purpose.every_row else []
    found += features.stray_warnings()
    for one in found if reader is not read else warning_lines(found):  # those of batches are summed first
        warnings.warn(one, stacklevel=2)
    X = features.matrix()
    if isinstance(X, pd.DataFrame):
        X.columns = pd.Index(list(columns))
    return in_form(X, schema.sparse, columns), pd.DataFrame(kept, index=pd.RangeIndex(raw.n_rows))


def load_groups(source: TableSource, name: str, reader: Reader = read) -> pd.Series | None:
    """Every row's group, which may be missing. None if the table has no such column."""
    raw = _with_labels(replace(source, group=name).given(columns=()), reader)[0]
    found = Names(raw.names).alike(name)
    return (
        pd.Series(type_column(raw, found[0], source.given(schema=None), "category").values) if found else None
    )


def load_offset(source: TableSource, reader: Reader = read) -> np.ndarray:
    """Of every row of a file to score."""
    source = replace(source, target_row=None).given(columns=())
    assert source.offset is not None
    raw = reader(source, exact_names(source))
    if source.key and not Names(raw.names).alike(source.offset):
        join_labels(raw, read_labels(source, exact_names(source)), source)
    names = Names(raw.names, raw.path)
    name = names.one(source.offset, "the run's --offset")
    values = offset_values(raw, name, _as_named(source, names)).to_numpy(np.float64)
    if len(missing := np.flatnonzero(np.isnan(values))):
        raise InputError(
            f"The offset {name!r} is missing at {raw.places(name, missing)}. Fill it, or drop those rows."
        )
    return values


def _verbatim(column: pa.Array) -> pd.Series:
    """Integers stay exact, even beside missing values."""
    return column.to_pandas(types_mapper=pd.ArrowDtype if pa.types.is_integer(column.type) else None)


def _included(names: Names, source: TableSource, barred: dict[str, str]) -> tuple[str, ...]:
    """A pattern passes over the columns that cannot be features; a name that asks for one is a mistake."""
    for spec in source.include:
        for name in set(names.alike(spec)) & barred.keys():
            raise InputError(
                f"--include {name!r} cannot be a feature ({barred[name]}). Leave one option out."
            )
    return tuple(name for name in names.several(source.include, "--include") if name not in barred)
