"""A stored run on a new file: its selected features, or its final model's predictions. One line for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd
from scipy import sparse

from featsift.data.matrix import Matrix
from featsift.data.schema import Schema
from featsift.engine.streaming import Streamer
from featsift.errors import InputError
from featsift.io.limits import COPIES_IN_USE, TooLarge
from featsift.io.pieces import Batch, open_pieces
from featsift.io.readers.formats import is_parquet, read
from featsift.io.source import TableSource
from featsift.io.table import load_features, load_offset
from featsift.io.writing import write_batches, write_table
from featsift.printing import command_line
from featsift.store.run_folder import RunFolder
from featsift.workflow.final_model import FinalModel, completed, load_final_model, predictions
from featsift.workflow.loading import refuse_merging
from featsift.workflow.selection import Selection
from featsift.workflow.stored_run import load_selection


@dataclass(frozen=True)
class Replay:
    """From a new file to its `keep` columns and its `chosen` features, or what `model` predicts from them."""

    source: TableSource  # with the run's Schema
    columns: list[str]  # to read
    selection: Selection
    chosen: list[str]
    keep: Sequence[str]
    model: FinalModel | None = None

    @property
    def _offset(self) -> list[str]:
        """Its column, if the model needs one."""
        return [self.source.offset] if self.model and self.source.offset else []

    def frame(self, batch: Batch | None = None) -> pd.DataFrame:
        X, kept = load_features(self.source, self.columns, self.keep, batch.read if batch else read)
        offset = load_offset(self.source, batch.read if batch else read) if self._offset else None
        if not self.selection.stages.only_select:
            X, rows = self.selection.replay(X, self.chosen)
            kept, offset = kept.iloc[rows], None if offset is None else offset[rows]
        return joined_frames(
            [kept, predictions(self.model, X, offset) if self.model else named_frame(X, self.chosen)]
        )

    def write(self, out: str, inputs: Sequence[str], address: str | None) -> tuple[int, int]:
        """A Parquet table is streamed if it does not fit in memory, or a cluster is named. Gives the shape."""
        if not address:
            try:
                write_table(frame := self.frame(), out, inputs)
                return frame.shape
            except TooLarge:
                if not is_parquet(self.source):
                    raise
        elif not is_parquet(self.source):
            raise InputError(f"--address streams Parquet, and {self.source.path} is none. Leave it out.")
        steps = self.selection.stages.steps.values()
        refuse_merging([getattr(step, "transformer", None) for step, _ in steps], self.source)
        texts = (self.source.purpose.schema or Schema()).read_as_text(self.columns)
        with Streamer(address=address) as streamer:
            pieces = open_pieces(self.source, [*self.keep, *texts], streamer)
            names = pieces.names
            kept = names.several(self.keep, "--keep")
            columns = [
                *kept,
                *(names.one(name, "which the run uses") for name in [*self.columns, *self._offset]),
            ]
            types = {name: pieces.fields[name].type for name in kept}
            return write_batches(pieces.map(self.frame, list(dict.fromkeys(columns))), out, inputs, types)


@dataclass(frozen=True)
class NewRows:
    """A file to score. `decimal` and `date_format` say that it is written otherwise than the training table."""

    source: TableSource
    keep: Sequence[str]
    decimal: str | None = None
    date_format: str | None = None


def applying(folder: RunFolder, rows: NewRows, n_features: int | None) -> Replay:
    selection = load_selection(folder)[0]
    chosen = selection.result.with_size(n_features or selection.result.size).chosen.features
    keep = [one for one in rows.keep if one not in chosen or not selection.stages.only_select]
    return _replay(folder, replace(rows, keep=keep), selection, chosen)


def stored_model(folder: RunFolder, typed: str) -> tuple[Selection, FinalModel]:
    """`typed` is the folder as the user named it."""
    selection = load_selection(folder)[0]
    model = load_final_model(folder, selection.result.chosen.features)
    if model is None:
        again = command_line(["featsift", "resume", typed, "--refit"])
        raise InputError(f"The run in {typed} has no final model. Fit and store one with: {again}")
    return selection, model


def predicting(folder: RunFolder, rows: NewRows, typed: str) -> Replay:
    selection, model = stored_model(folder, typed)
    return _replay(folder, rows, selection, model.features, model)


def _replay(
    folder: RunFolder, rows: NewRows, selection: Selection, chosen: list[str], model: FinalModel | None = None
) -> Replay:
    if not chosen:
        raise InputError(
            f"The run in {folder.path} selected no column, so there is nothing to take from {rows.source.path}."
        )
    names = list(folder.description()["columns"])
    needed = chosen if selection.stages.only_select else [names[column] for column in selection.inputs]
    schema = completed(folder.schema(), selection, model).overridden(rows.decimal, rows.date_format)
    source = rows.source.read_by(schema).given(every_row=True)
    source = source.given(copies=COPIES_IN_USE) if is_parquet(source) else source  # or it is streamed
    return Replay(source, needed, selection, chosen, rows.keep, model)


def named_frame(X: Matrix, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X).set_axis(names, axis=1)


def joined_frames(parts: list[pd.DataFrame | None]) -> pd.DataFrame:
    return pd.concat([part.reset_index(drop=True) for part in parts if part is not None], axis=1)
