"""A seeded, stratified sample of a streamed table. It depends on the rows alone, not on their pieces."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featsift.data.groups import in_groups
from featsift.data.sampling import even_shares, has_rare_class, proportional_shares, with_every_stratum
from featsift.data.target import infer_task
from featsift.errors import InputError, listing
from featsift.io.column_types import type_column
from featsift.io.limits import check_shape
from featsift.io.names import Names
from featsift.io.pieces import Batch, Pieces
from featsift.io.roles import event_column, holdout_start, time_values
from featsift.io.source import TableSource
from featsift.io.table import Table, load_table

_CELLS, _ROWS = 20_000_000, (2000, 100_000)
_MOST_STRATA = 1000
_BYTES_A_CELL = 24  # as it is read, joined, and made a matrix


def default_size(pieces: Pieces) -> int:
    excluded = pieces.names.any_of(pieces.source.exclude)
    width = len(excluded) + pieces.width([name for name in pieces.fields if name not in excluded])
    return int(np.clip(_CELLS // width, *_ROWS))


@dataclass(frozen=True)
class RowFilter:
    """Keeps the rows that have every role. With `start`, only those before that time, or if `later` the rest."""

    source: TableSource
    roles: tuple[str, ...]  # the names of the target, event, group, weight, offset and time
    start: str | None = None
    later: bool = False
    held_groups: frozenset[str] = frozenset()  # by their `group_keys`; their rows are not kept either

    @classmethod
    def of(cls, pieces: Pieces, start: str | None = None, later: bool = False) -> "RowFilter":
        source, names = pieces.source, pieces.names
        if source.target is None:
            raise InputError(
                f"Name the column to predict with --target. {source.path} has {listing(names.names)}."
            )
        if start and not source.time:
            raise InputError("--holdout-from needs to know the rows' times. Add --time COL.")
        roles = names.several([source.target], "--target")
        roles += [event_column(names, source.event)[0]] if source.event else []
        options = {
            "--group": source.group,
            "--weight": source.weight,
            "--offset": source.offset,
            "--time": source.time,
        }
        roles += [names.one(spec, option) for option, spec in options.items() if spec]
        return cls(source, tuple(dict.fromkeys(roles)), start, later)

    def complete(self, batch: Batch) -> Batch:
        missing = [pc.is_null(batch.table[name], nan_is_null=True).to_numpy() for name in self.roles]
        return batch.where(~np.any(missing, axis=0))

    def __call__(self, batch: Batch) -> Batch:
        batch = self.complete(batch)
        if self.held_groups and len(batch.positions):
            name = Names(self.roles, self.source.path).one(str(self.source.group), "--group")
            batch = batch.where(~in_groups(_Strata(self.source, name, True).labels(batch), self.held_groups))
        if not self.start or not len(batch.positions):
            return batch
        raw = batch.read_column(self.source, self.roles[-1])
        times = time_values(raw, self.roles[-1], self.source)
        batch, times = batch.where(times.notna().to_numpy()), times.dropna().to_numpy()
        if not len(times):
            return batch
        start = holdout_start(self.start, times)
        return batch.where((times.astype(np.result_type(times, np.array(start))) >= start) == self.later)

    def none_left(self) -> InputError:
        if self.held_groups:
            return InputError(
                f"No row of {self.source.path} can be searched, since each group is among the held-out rows. Hold "
                "out other rows, or use outer folds (--assess)."
            )
        if self.start:
            return InputError(f"--holdout-from {self.start} leaves no rows on one side. Give another time.")
        return InputError(
            f"No row of {self.source.path} has a value in each of {listing(self.roles)}. Choose other columns."
        )


class Sample(NamedTuple):
    table: Table  # its `rows` are positions in the file
    n_rows: int  # that it was drawn from


@dataclass(frozen=True)
class _Strata:
    """The column whose values divide the rows; None for one stratum."""

    source: TableSource
    name: str | None
    literal: bool = False

    def labels(self, batch: Batch) -> pd.Categorical:
        if self.name is None:
            return pd.Categorical.from_codes(np.zeros(len(batch.positions), dtype=np.int8), [""])
        raw = batch.read_column(self.source, self.name)
        typed = type_column(raw, self.name, self.source, "category" if self.literal else "text")
        typed.require_values(raw, self.name)
        return typed.values


def load_sample(
    pieces: Pieces, wanted: RowFilter, size: int, seed: int, favours_rare: bool, keys: Sequence[str] = ()
) -> Sample:
    """With `favours_rare`, a rare class gets an even share of the sample, and weights restore the proportions."""
    source = pieces.source
    excluded = set(pieces.names.several(source.exclude, "--exclude")) - set(wanted.roles)
    named = pieces.names.several([*source.include, *source.categorical, *source.numeric], "a column option")
    unread = excluded.difference(named)
    columns = [name for name in pieces.fields if name not in unread]
    cell_bytes = _BYTES_A_CELL * pieces.width(columns) / len(columns)
    check_shape(f"A sample of {source.path}", (min(size, pieces.n_rows), len(columns)), cell_bytes)
    source, strata, counts, n_incomplete = _count_strata(pieces, wanted, size)
    sizes = np.array(list(counts.values()))
    weighs = favours_rare and sizes.sum() > size and has_rare_class(sizes)
    planned = (even_shares if weighs else proportional_shares)(sizes, size)
    shares = with_every_stratum(planned, sizes)
    batch = _draw(pieces, wanted, strata, counts, shares, seed, columns)
    nulls = pa.nulls(len(batch.positions))
    filled = pa.table({name: nulls if name in unread else batch.table[name] for name in pieces.fields})
    table = load_table(source, keys=keys, reader=Batch(filled, batch.positions).read)
    data, notes = table.data, [*pieces.notes, *table.notes]
    if n_incomplete:
        notes.append(f"Dropped {n_incomplete:,} row(s) without a value in one of {listing(wanted.roles)}.")
    if wanted.held_groups and (count := pieces.n_rows - n_incomplete - sizes.sum()):
        notes.append(f"{count:,} row(s) were not searched, since their group is among the held-out rows.")
    notes.append(
        f"The table does not fit in memory, so it was streamed: a sample of {data.n_rows:,} of "
        f"{sizes.sum():,} rows was searched, and every model was fitted on it."
    )
    if weighs:  # to a mean of 1, since a model's penalty is set against the total
        factor_of = pd.Series(sizes / shares, index=list(counts))
        factors = factor_of[np.asarray(strata.labels(batch), dtype=object)].to_numpy()[table.rows]
        data = replace(data, weights=data.weights_or_ones * factors / factors.mean())
        notes.append("Rare classes have a larger share of the sample, and weights restore their proportions.")
    elif (shares != planned).any():
        notes.append("Rare classes have a larger share of the sample, so that each can be learnt and tested.")
    set_aside = table.set_aside | _varying(pieces, wanted, table.set_aside)
    rows = batch.positions[table.rows]
    return Sample(replace(table, data=data, rows=rows, notes=notes, set_aside=set_aside), int(sizes.sum()))


def _count_strata(
    pieces: Pieces, wanted: RowFilter, size: int
) -> tuple[TableSource, _Strata, dict[str, int], int]:
    """The source with its task, the strata, their sizes, and the number of incomplete rows."""
    source, names = pieces.source, pieces.names
    targets = names.several([source.target or ""], "--target")
    single = targets[0] if len(targets) == 1 else None
    by_task = {None: single, "classes": single, "regression": None, "ranking": None}
    name = event_column(names, source.event)[0] if source.event else by_task[source.task]
    strata = _Strata(source, name, name in names.several(source.categorical, "--categorical"))
    counts: Counter[str] | None = Counter()
    most = max(size, _MOST_STRATA) if source.task == "classes" or strata.literal else _MOST_STRATA
    n_rows = n_incomplete = 0
    for own, kept, incomplete in pieces.map(partial(_count, wanted, strata), wanted.roles):
        n_rows, n_incomplete = n_rows + kept, n_incomplete + incomplete
        counts = None if counts is None or own is None or len(counts | own) > most else counts + own
    if not n_rows or (counts is not None and not counts):
        raise wanted.none_left()
    if name and counts and not (source.task or source.event or strata.literal):
        values = pd.to_numeric(pd.Series(list(counts)), errors="coerce").to_numpy()
        if np.isfinite(values).all() and infer_task(np.repeat(values, 2)) == "regression":
            source, counts = replace(source, task="regression"), None  # a sample may hold fewer values
    if counts is None:
        return source, _Strata(source, None), {"": n_rows}, n_incomplete
    return source, strata, dict(sorted(counts.items())), n_incomplete + n_rows - counts.total()


def _count(wanted: RowFilter, strata: _Strata, batch: Batch) -> tuple[Counter[str] | None, int, int]:
    """The size of each stratum (None if they are too many), of all, and of the incomplete rows."""
    complete = wanted.complete(batch)
    kept, counts = wanted(complete), None
    if strata.name is None or len(kept.positions) <= _MOST_STRATA or not _has_many(kept.table[strata.name]):
        counts = +Counter(strata.labels(kept).value_counts().to_dict())
    return counts, len(kept.positions), len(batch.positions) - len(complete.positions)


def _has_many(column: pa.ChunkedArray) -> bool:
    """A short cut for numbers, which are slow to turn into text."""
    return pa.types.is_floating(column.type) and len(column.unique()) > 2 * _MOST_STRATA


def _sort_keys(positions: np.ndarray, seed: int) -> np.ndarray:
    """A uniform number in [0, 1) for each row: the output of SplitMix64 at its position."""
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    state = start + positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return (state >> np.uint64(11)) / 2.0**53


def _keys_of(batch: Batch, wanted: RowFilter, seed: int) -> np.ndarray:
    """The rows of a query share theirs, so a sample has all of them or none."""
    source = wanted.source
    if source.task != "ranking" or not source.group or not len(batch.positions):
        return _sort_keys(batch.positions, seed)
    queries = _Strata(source, Names(wanted.roles, source.path).one(source.group, "--group"), True).labels(
        batch
    )
    return _sort_keys(pd.util.hash_array(np.asarray(queries, dtype=object)), seed)


def _draw(
    pieces: Pieces,
    wanted: RowFilter,
    strata: _Strata,
    counts: dict[str, int],
    shares: np.ndarray,
    seed: int,
    columns: list[str],
) -> Batch:
    """The rows of each stratum with the lowest sort keys. The pieces send a few more than that."""
    with_margin = shares + 7 * np.sqrt(shares) + 30
    limits = dict(zip(counts, with_margin / np.array(list(counts.values())), strict=True))
    batches = pieces.map(partial(_candidates, wanted, strata, limits, seed), columns)
    batch = Batch.joined([one for one in batches if len(one.positions)])
    labels = np.asarray(strata.labels(batch), dtype=object)
    places = pd.Series(_keys_of(batch, wanted, seed)).groupby(labels).rank(method="max").to_numpy()
    return batch.where(places <= pd.Series(shares, index=list(counts))[labels].to_numpy())


def _candidates(
    wanted: RowFilter, strata: _Strata, limits: dict[str, float], seed: int, batch: Batch
) -> Batch:
    batch = wanted(batch)
    labels = strata.labels(batch)
    of_code = np.array([*(limits.get(label, 0.0) for label in labels.categories), 0.0])
    return batch.where(_keys_of(batch, wanted, seed) < of_code[labels.codes])


def _varying(pieces: Pieces, wanted: RowFilter, set_aside: dict[str, str]) -> dict[str, str]:
    """A truer reason for each column that is constant or empty in the sample, but not in the table."""
    seen = {name: set[object]() for name, why in set_aside.items() if why in ("constant", "empty")}
    if seen:
        for found in pieces.map(partial(_first_values, wanted, list(seen)), [*wanted.roles, *seen]):
            seen = {
                name: values if len(values) > 1 else values | found[name] for name, values in seen.items()
            }
    varying = [name for name, values in seen.items() if len(values) > (set_aside[name] == "constant")]
    return {name: f"{set_aside[name]} in the sample" for name in varying}


def _first_values(wanted: RowFilter, names: list[str], batch: Batch) -> dict[str, set[object]]:
    table = wanted(batch).table
    distinct = {name: table[name].unique()[:4].to_pylist() for name in names}  # two, beside null and NaN
    return {name: {one for one in values if not pd.isna(one)} for name, values in distinct.items()}
