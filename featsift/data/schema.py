"""What the training table settled about each column. New rows are read by it, so that nothing is guessed twice."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, field_serializer

from featsift.settings import BackwardCompatible


class Column(BackwardCompatible):
    model_config = ConfigDict(frozen=True)

    # "text" is a category that a user's own model took as plain strings.
    kind: Literal["number", "date", "category", "text"] = "number"
    decimal: str | None = None  # the other of point and comma marks thousands
    units: tuple[str, ...] | None = ()  # such as kg, $ and %; "" if some numbers had none; None if not known
    true_false: bool = False
    date_format: str | None = None  # of the dates whose day and month could be mistaken
    zone: str | None = None
    levels: tuple[Any, ...] | None = None  # None if they are not known
    ordered: bool = False
    strays: tuple[str, ...] = ()  # words that look like values, but counted as missing
    respelt: dict[str, str] = Field(default_factory=dict)  # rare spellings, each with its level

    @field_serializer("levels", when_used="json")
    def _plain_levels(self, levels: tuple[Any, ...] | None) -> list[Any] | None:
        """Others, such as intervals, would come back as something else. The final model has them."""
        is_plain = all(type(one) in (str, int, bool) or _is_finite_float(one) for one in levels or ())
        return list(levels) if levels is not None and is_plain else None


def _is_finite_float(value: Any) -> bool:
    return type(value) is float and bool(np.isfinite(value))


PLAIN = Column()


class Schema(BackwardCompatible):
    """`columns` lacks those of plain numbers, of which a table may have millions."""

    columns: dict[str, Column] = Field(default_factory=dict)
    others: Column | None = PLAIN  # any column that is not in `columns`; None if nothing is known of those
    sparse: bool | None = None
    decimal: str | None = None  # of the file as a whole
    missing: tuple[str, ...] = ()  # the user's own words for a missing value
    skipped: tuple[str, ...] = ()  # the cells of a row of units, or the headings of annotations among samples

    def column(self, name: str) -> Column | None:
        return self.columns.get(name, self.others)

    def kinds(self, names: Sequence[str]) -> dict[str, str]:
        return {name: self.columns.get(name, PLAIN).kind for name in names}

    def read_as_text(self, names: Sequence[str]) -> list[str]:
        """Those that a reader must not take for plain numbers by itself."""
        own = {name: self.columns[name] for name in names if name in self.columns}
        return [
            name
            for name, one in own.items()
            if one.kind != "number" or one.units or one.true_false or one.decimal not in (None, self.decimal)
        ]

    def has_marks(self, names: Sequence[str]) -> bool:
        """Whether no decimal mark is left to find for these."""
        return all(
            (one := self.columns.get(name)) and (one.kind != "number" or one.decimal) for name in names
        )

    def renamed(self, names: Mapping[str, str]) -> Self:
        """For a file that spells some names otherwise."""
        moved = {new: self.columns[old] for old, new in names.items() if new != old}
        return self.model_copy(update={"columns": self.columns | moved})

    def with_levels(self, levels: Mapping[str, Sequence[Any]]) -> Self:
        """Those of a final model fill in the levels that are not known."""
        columns = dict(self.columns)
        for name, own in levels.items():
            known = columns.get(name, Column(kind="category"))
            if known.levels is None and (name in columns or not self.others):
                columns[name] = known.model_copy(update={"levels": tuple(own)})
        return self.model_copy(update={"columns": columns})

    def overridden(self, decimal: str | None, date_format: str | None) -> Self:
        """For new rows that the user says are written otherwise."""
        changes = {
            "number": {"decimal": decimal} if decimal else {},
            "date": {"date_format": date_format} if date_format else {},
        }
        columns = {name: one.model_copy(update=changes.get(one.kind)) for name, one in self.columns.items()}
        return self.model_copy(update={"columns": columns, "decimal": decimal or self.decimal})

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)
