"""The feature columns of a file: typed, screened and put together without copying the numeric block."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.data.levels import rare_spellings, respelling_note, respelt
from featsift.data.matrix import Matrix, column_chunks
from featsift.data.schema import PLAIN, Schema
from featsift.data.screening import unusable_columns
from featsift.errors import InputError, listing
from featsift.io.cells import CellWarning, warning_lines
from featsift.io.column_types import missing_numbers, refuse_infinite, type_column
from featsift.io.limits import check_shape
from featsift.io.readers.raw import RawTable, shrunk
from featsift.io.source import TableSource

MOST_JOINED_NAMES = 50
_IS_PANDAS_2 = pd.__version__.startswith("2.")


class Features:
    """Takes over the block of `raw`, which must not be read afterwards.

    `kinds` has the wanted columns in order, each with the kind to read it as, or None for what it holds.
    """

    def __init__(self, raw: RawTable, kinds: Mapping[str, str | None], source: TableSource) -> None:
        self.raw = raw
        self.typed = {
            name: type_column(raw, name, source, kind)
            for name, kind in kinds.items()
            if name not in raw.in_block or kind not in (None, "number")
        }
        self.block, self.block_names = raw.block, raw.block_names
        self.keep(list(kinds))
        _blank_out(self.block, missing_numbers(source))

    def schema(self, source: TableSource, keys: set[str]) -> Schema:
        """`keys` are IDs, which have no levels."""
        raw = self.raw
        columns = {
            name: typed.column if name in keys else typed.with_levels() for name, typed in self.typed.items()
        }
        return Schema(
            columns=raw.roles | {name: column for name, column in columns.items() if column != PLAIN},
            sparse=self._stays_sparse,
            decimal=source.decimal or (None if raw.stored_numbers else raw.decimal),
            missing=source.missing,
            skipped=raw.skipped,
        )

    @property
    def _stays_sparse(self) -> bool:
        return sparse.issparse(self.block) and all(typed.kind == "number" for typed in self.typed.values())

    def keep(self, names: list[str], rows: np.ndarray | None = None) -> None:
        wanted = set(names)
        self.names = names
        self.typed = {name: typed for name, typed in self.typed.items() if name in wanted}
        wanted -= self.typed.keys()
        columns = [at for at, name in enumerate(self.block_names) if name in wanted]
        self.block_names = [self.block_names[at] for at in columns]
        self.block = shrunk(self.block, rows, columns)
        if rows is not None:
            for typed in self.typed.values():
                typed.values = typed.values[rows]
                if typed.kind == "category":
                    typed.values = typed.values.remove_unused_categories()

    def check_finite(self, rows: np.ndarray) -> None:
        """`rows` are the places in the file of the rows that were kept."""
        for name, typed in self.typed.items():
            if typed.kind == "number":
                refuse_infinite(self.raw, name, rows[np.isinf(typed.values)])
        if sparse.issparse(self.block):
            for entry in np.flatnonzero(np.isinf(self.block.data))[:1]:
                column = np.searchsorted(self.block.indptr, entry, side="right") - 1
                refuse_infinite(self.raw, self.block_names[column], rows[self.block.indices[[entry]]])
            return
        for chunk in column_chunks(*self.block.shape):
            infinite = np.isinf(self.block[:, chunk])
            for column in np.flatnonzero(infinite.any(axis=0))[:1]:
                refuse_infinite(self.raw, self.block_names[chunk][column], rows[infinite[:, column]])

    def screen(self, rows: np.ndarray, insisted: set[str], literal: set[str]) -> dict[str, str]:
        """Keep only `rows` and the usable or `insisted` columns, and give the reason for each of the others.

        The levels of `literal` columns are taken as they are spelt.
        """
        reasons = {name: typed.problem for name, typed in self.typed.items() if typed.problem}
        for name in insisted & reasons.keys():
            self.typed[name].require_values(self.raw, name)
        readable = [name for name in self.names if name not in reasons]
        self.keep(readable, rows if len(rows) < self.raw.n_rows else None)
        self.check_finite(rows)
        for name, typed in self.typed.items():
            if (
                typed.kind == "category"
                and name not in literal
                and (spellings := rare_spellings(typed.values))
            ):
                typed.values = respelt(typed.values, spellings)
                typed.column = typed.column.model_copy(update={"respelt": spellings})
        for at, reason in unusable_columns(self.matrix(), self.names).items():
            if (name := self.names[at]) not in insisted:
                reasons[name] = reason
        self.raw.warnings += warning_lines(self.stray_warnings())
        self.keep([name for name in self.names if name not in reasons])
        if not self.names:
            why = "".join(f"{name!r}: {reason}. " for name, reason in list(reasons.items())[:5])
            raise InputError(
                f"{self.raw.path} ({len(rows):,} row(s)) has no column left to select from. {why}Check --exclude "
                "and --delimiter, or keep a column with --categorical or --numeric."
            )
        return reasons

    def stray_warnings(self) -> list[CellWarning]:
        return [typed.stray_warning(name) for name, typed in self.typed.items() if typed.strays]

    def report(self, source: TableSource) -> None:
        """Add to the table's notes and warnings what the user should know of these columns."""
        raw = self.raw
        if note := respelling_note({name: typed.column.respelt for name, typed in self.typed.items()}):
            raw.notes.append(f"{note} To keep them apart, give --categorical.")
        if dates := [name for name, typed in self.typed.items() if typed.kind == "date"]:
            raw.notes.append(
                f"Read as dates: {listing(dates)}. To test on later rows only, give one as --time."
            )
        if joined := [name for name in self.names if name in raw.joined]:
            raw.notes.append(
                f"{source.labels} adds the feature(s) {listing(joined, MOST_JOINED_NAMES)}. If one is known only "
                "once the outcome is, leave it out with --exclude."
            )
        words = [name for name, typed in self.typed.items() if typed.kind != "number"]
        if words and sparse.issparse(self.block):
            raw.notes.append(f"The table is held dense, since {listing(words)} holds no numbers.")

    def matrix(self) -> Matrix:
        """A frame; or CSC, if the file was sparse and every column holds numbers."""
        block, singles = self.block, {name: typed.values for name, typed in self.typed.items()}
        place = {name: at for at, name in enumerate([*self.block_names, *singles])}
        order = [place[name] for name in self.names]
        if sparse.issparse(block):
            if self._stays_sparse:
                more = [sparse.csc_matrix(values[:, None]) for values in singles.values()]
                return sparse.hstack([block, *more], format="csc")[:, order]
            check_shape(self.raw.path, block.shape, block.dtype.itemsize)
            block = block.toarray(order="F")
        # Without copy-on-write, which is always on from pandas 3, these steps would copy the block.
        with pd.option_context("mode.copy_on_write", True) if _IS_PANDAS_2 else nullcontext():
            parts = [pd.DataFrame(block, copy=False), pd.DataFrame(singles)]
            return (
                pd.concat(parts, axis=1, ignore_index=True).take(order, axis=1).set_axis(self.names, axis=1)
            )


def _blank_out(block: Any, missing: np.ndarray) -> None:
    if len(missing):
        values = block.data[:, None] if sparse.issparse(block) else block
        for chunk in column_chunks(*values.shape):
            part = values[:, chunk]
            part[np.isin(part, missing.astype(part.dtype))] = np.nan
