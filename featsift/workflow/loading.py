"""Loading the table of a run and its held-out rows: whole if they fit in memory, and otherwise streamed."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from featsift.assessment.holdout import HeldOutRows, split_by_time, with_other_rows
from featsift.data.dataset import make_dataset
from featsift.data.groups import group_keys
from featsift.data.matrix import take_rows
from featsift.engine.stages.fitted import changes_rows
from featsift.engine.stages.runner import leaves, merges_rows
from featsift.errors import InputError
from featsift.io.limits import COPIES_IN_USE, TooLarge
from featsift.io.pieces import Batch, Executor, Pieces, open_pieces
from featsift.io.readers.formats import is_parquet, read
from featsift.io.sample import RowFilter, default_size, load_sample
from featsift.io.source import TableSource
from featsift.io.table import Reader, Table, exact_names, load_features, load_groups, load_roles, load_table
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
        may_sample = config.strategy == "auto" or config.max_rows
        if not size:
            try:
                spares_memory = may_sample and not earlier and self._can_stream(source, config)
                return load_table(source.given(copies=COPIES_IN_USE) if spares_memory else source, keys=keys)
            except TooLarge as error:
                if earlier or not is_parquet(source):
                    raise
                if not may_sample:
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
        self.size = size or config.max_rows or default_size(pieces)
        wanted = replace(RowFilter.of(pieces, self.holdout_from), held_groups=self._held_groups(source))
        weighs = _takes_weights(model or "auto")
        table, self.n_rows = load_sample(pieces, wanted, self.size, config.random_state, weighs, keys)
        return table

    def _can_stream(self, source: TableSource, config: SearchConfig) -> bool:
        barred = source.labels or source.transpose or (self.holdout_from and source.group)
        return is_parquet(source) and not barred and not merges_rows(config.stages)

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
        groups = load_groups(other, source.group, reader)
        return group_keys([] if groups is None else groups)

    def held_out(self, table: Table, source: TableSource, stages: Any) -> HeldOutRows | StreamedRows | None:
        """`table` is what `load` gave for `source`."""
        if self.holdout_from and self.pieces:
            pieces = replace(self.pieces, source=self.pieces.source.read_by(table.schema))
            return StreamedRows(table, pieces, RowFilter.of(pieces, self.holdout_from, True))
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
        other = replace(source, path=self.holdout, task=table.data.task, time=None)
        other = other if table.data.target.queries is not None else replace(other, group=None)
        other = other.read_by(table.schema)
        try:
            if not (self.pieces and is_parquet(other)):
                can_stream = is_parquet(other) and not (
                    other.labels or other.transpose or merges_rows(stages)
                )
                return _whole_holdout(
                    table, other.given(copies=COPIES_IN_USE if can_stream else 1), source.group
                )
        except TooLarge:
            if not is_parquet(other):
                raise
        refuse_merging(leaves(stages), other)
        texts = table.schema.read_as_text(table.data.names)
        pieces = open_pieces(other, [*exact_names(other), *texts], self.executor)
        return StreamedRows(table, pieces, RowFilter.of(pieces), source.group)


def _whole_holdout(table: Table, source: TableSource, group: str | None) -> HeldOutRows:
    y, per_row, rows = load_roles(source)
    X = take_rows(load_features(source, table.data.names)[0], rows)
    groups = load_groups(source, group) if group else None
    groups = None if groups is None else groups.iloc[rows]
    other = make_dataset(X, y, task=table.data.task, **per_row)
    return with_other_rows(table.data, X, other.target, other.weights, groups, rows)


def refuse_merging(stages: Iterable[Any], source: TableSource) -> None:
    if any(map(changes_rows, stages)):
        raise InputError(
            f"{source.path} does not fit in memory, and a --stage that merges rows into bags cannot be used on "
            "a table that is streamed. Merge the rows first."
        )


def _takes_weights(model: Any) -> bool:
    if isinstance(model, str):
        return model in ("auto", "cox") or takes_weighted_sample(MODELS.create(model, task="classes"))
    return hasattr(model, "fit") and takes_weighted_sample(model)
