"""Loading the table of a run and its held-out rows: whole if they fit in memory, and otherwise streamed."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from featsift.assessment.holdout import HeldOutRows, split_by_time, with_other_rows
from featsift.data.groups import group_keys
from featsift.data.matrix import take_rows
from featsift.engine.stages.fitted import changes_rows
from featsift.engine.stages.runner import leaves
from featsift.errors import InputError
from featsift.io.limits import TooLarge
from featsift.io.names import Names
from featsift.io.pieces import Batch, Executor, Pieces, open_pieces
from featsift.io.readers.formats import is_parquet, read
from featsift.io.sample import RowFilter, default_size, load_sample
from featsift.io.source import TableSource
from featsift.io.table import Reader, Table, exact_names, load_features, load_groups, load_table
from featsift.models import MODELS
from featsift.models.adapters.estimators import takes_weighted_sample
from featsift.store.run_folder import RUN, RunFolder
from featsift.workflow.config import SearchConfig
from featsift.workflow.streamed import StreamedRows


@dataclass
class Loader:
    """Of a streamed table, a sample is searched. `holdout` is a file of other rows, and `holdout_from` a time."""

    executor: Executor
    holdout: str | None = None
    holdout_from: str | None = None
    pieces: Pieces | None = None  # these three are set if the table is streamed
    size: int | None = None  # of the sample, as it was asked for
    n_rows: int | None = None

    def load(self, source: TableSource, keys: Sequence[str], config: SearchConfig, model: Any) -> Table:
        """A run that is resumed does what it did, whatever memory this machine has."""
        folder = RunFolder(config.run_dir) if config.run_dir else None
        earlier = folder.description() if folder and folder.has(RUN) else None
        size = earlier and earlier.get("streamed")
        if not size:
            try:
                return load_table(source, keys=keys)
            except TooLarge as error:
                if earlier or not is_parquet(source):
                    raise
                if config.strategy != "auto" and not config.max_rows:
                    raise InputError(f"{error.cause} To search a sample of it, give --max-rows N.") from None
        elif not is_parquet(source):
            raise InputError(f"The run streamed a Parquet table, and {source.path} is none. Give that table.")
        refuse_merging(leaves(config.stages), source)
        if self.holdout_from and source.group:
            raise InputError(
                f"{source.path} does not fit in memory, and --holdout-from cannot keep groups apart in a table "
                "that is streamed. Put the held-out groups in a file of their own, and give it as --holdout."
            )
        self.pieces = pieces = open_pieces(source, exact_names(source), self.executor)
        self.size = size or config.max_rows or default_size(len(pieces.fields))
        wanted = replace(RowFilter.of(pieces, self.holdout_from), held_groups=self._held_groups(source))
        weighs = _takes_weights(model or "auto")
        table, self.n_rows = load_sample(pieces, wanted, self.size, config.random_state, weighs, keys)
        return table

    def _held_groups(self, source: TableSource) -> frozenset[str]:
        """Known before the sample is drawn, so that it is filled with rows that may be searched."""
        if not (self.holdout and source.group):
            return frozenset()
        other = replace(source, path=self.holdout, group=None, time=None)
        reader: Reader = read
        if is_parquet(other):
            pieces = open_pieces(other, [*exact_names(other), source.group], self.executor)
            wanted, grouping = RowFilter.of(pieces), pieces.names.alike(source.group)[:1]
            reader = Batch.joined(list(pieces.map(wanted, [*wanted.roles, *grouping]))).read
        grouping = Names(reader(other, [source.group]).names, other.path).alike(source.group)
        return group_keys(load_groups(other, grouping[0], reader) if grouping else [])

    def held_out(self, table: Table, source: TableSource, stages: Any) -> HeldOutRows | StreamedRows | None:
        """`table` is what `load` gave for `source`."""
        if self.holdout_from and self.pieces:
            return StreamedRows(table, self.pieces, RowFilter.of(self.pieces, self.holdout_from, True))
        if self.holdout_from:
            return split_by_time(table.data, self.holdout_from)._replace(positions=table.rows)
        if not self.holdout:
            return None
        if os.path.realpath(self.holdout) == os.path.realpath(source.path):
            raise InputError(
                "--holdout is the table that is searched. Give a file of other rows, or use --assess."
            )
        if source.labels and not source.key:
            raise InputError("--holdout needs the target in its own file, or --labels joined by --key.")
        other = replace(source, path=self.holdout, task=table.data.task, group=None, time=None)
        try:
            if not (self.pieces and is_parquet(other)):
                return _whole_holdout(table, other, source.group)
        except TooLarge:
            if not is_parquet(other):
                raise
        refuse_merging(leaves(stages), other)
        texts = [name for name, kind in table.kinds.items() if kind != "number"]
        pieces = open_pieces(other, [*exact_names(other), *texts], self.executor)
        return StreamedRows(table, pieces, RowFilter.of(pieces), source.group)


def _whole_holdout(table: Table, source: TableSource, group: str | None) -> HeldOutRows:
    other = load_table(replace(source, include=(), exclude=(), categorical=(), numeric=()))
    X = take_rows(load_features(source, table.kinds)[0], other.rows)
    grouping = Names([*other.kinds, *other.set_aside]).alike(group) if group else []
    groups = load_groups(source, grouping[0]).iloc[other.rows] if grouping else None
    return with_other_rows(table.data, X, other.data.y, other.data.weights, groups, other.rows)


def refuse_merging(stages: Iterable[Any], source: TableSource) -> None:
    if any(map(changes_rows, stages)):
        raise InputError(
            f"{source.path} does not fit in memory, and a --stage that merges rows into bags cannot be used on "
            "a table that is streamed. Merge the rows first."
        )


def _takes_weights(model: Any) -> bool:
    if isinstance(model, str):
        return model in ("auto", "cox") or takes_weighted_sample(MODELS.create(model, classes=True))
    return hasattr(model, "fit") and takes_weighted_sample(model)
