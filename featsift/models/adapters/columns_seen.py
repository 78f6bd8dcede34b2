"""Which columns a part of the model sees: on the whole table, for which it was set up, and on a subset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from featsift.errors import InputError, suggestion


class NothingToLearnFrom(Exception):
    """The model drops or ignores every column of the subset."""


@dataclass(frozen=True)
class Seen:
    """The names of a step's input columns. They are None behind a step that does not name its outputs."""

    table: tuple[str, ...] | None
    subset: tuple[str, ...] | None
    made: tuple[str, ...] = ()  # names that the table lacks, but a setting may use: those that stages made

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset((*(self.table or ()), *self.names, *self.made))

    @property
    def names(self) -> tuple[str, ...]:
        if self.subset is None:
            raise InputError(
                "an earlier step changes the columns and does not name its outputs (get_feature_names_out)"
            )
        return self.subset

    @property
    def whole(self) -> tuple[str, ...]:
        if self.table is None:
            raise InputError("it counts columns by position, and those are changed before it. Give names")
        return self.table

    def name(self, column: Any) -> str:
        """The name for a name or a position in the table. Where text names no column, digits are a position."""
        if isinstance(column, str) and column not in self._known and column.isdigit():
            column = int(column)
        if isinstance(column, Integral):
            if not -len(self.whole) <= int(column) < len(self.whole):
                raise InputError(f"it names position {column}, and there are {len(self.whole)} columns")
            return self.whole[int(column)]
        if column not in self._known and self.table is not None:
            advice = suggestion(str(column), self.table).rstrip(".")
            raise InputError(f"no column is named {column!r}. {advice}")
        return str(column)

    def named(self, columns: Any) -> list[str]:
        """The columns' names, from names, positions, a mask or a slice."""
        if isinstance(columns, slice):
            start, stop = (
                self.whole.index(self.name(end)) if isinstance(end, str) else end
                for end in (columns.start, columns.stop)
            )
            stop = stop + 1 if isinstance(columns.stop, str) else stop  # a name is included, as in pandas
            return list(self.whole[start : stop : columns.step])
        columns = list(columns)
        if columns and all(isinstance(one, bool | np.bool_) for one in columns):
            return [name for name, wanted in self.paired(columns).items() if wanted]
        return [self.name(column) for column in columns]

    def places(self, names: Sequence[str]) -> list[int]:
        """Where those of `names` that are in the subset stand."""
        wanted = set(names)
        return [place for place, name in enumerate(self.names) if name in wanted]

    def paired(self, values: Sequence[Any], may_be_short: bool = False) -> dict[str, Any]:
        """`values`, one for each of the table's columns, by those columns' names."""
        if len(values) > len(self.whole) or (len(values) < len(self.whole) and not may_be_short):
            raise InputError(
                f"it has {len(values)} values, and there are {len(self.whole)} columns. Give one for each"
            )
        return dict(zip(self.whole, values, strict=False))
