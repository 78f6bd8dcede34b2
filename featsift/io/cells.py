"""Cells that a message names, and warnings about them that add up over a table's batches."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from featsift.errors import listing

MOST_CELLS_SHOWN = 5
MOST_COLUMNS_SHOWN = 10


@dataclass(frozen=True)
class Cells:
    shown: tuple[str, ...] = ()  # the first few, each with its place
    count: int = 0

    def __bool__(self) -> bool:
        return self.count > 0

    def __add__(self, other: "Cells") -> "Cells":
        return Cells((self.shown + other.shown)[:MOST_CELLS_SHOWN], self.count + other.count)

    def __str__(self) -> str:
        more = self.count - len(self.shown)
        return ", ".join(self.shown) + (f" and {more:,} more" if more else "")


class CellWarning(UserWarning):
    """`wording` is a format string with the fields `name` and `cells`."""

    def __init__(self, wording: str, name: str, cells: Cells) -> None:
        super().__init__(wording, name, cells)
        self.wording, self.name, self.cells = wording, name, cells

    def __str__(self) -> str:
        return self.wording.format(name=self.name, cells=self.cells)


def summed(found: Iterable[Warning]) -> list[Warning]:
    """One for each column or other message."""
    each: dict[object, Warning] = {}
    for one in found:
        key = (one.wording, one.name) if isinstance(one, CellWarning) else str(one)
        if isinstance(earlier := each.get(key), CellWarning) and isinstance(one, CellWarning):
            one = CellWarning(one.wording, one.name, earlier.cells + one.cells)
        each[key] = one
    return list(each.values())


def warning_lines(found: Iterable[Warning]) -> list[str]:
    """Of a wide table, most columns are only named."""
    every = summed(found)
    about_cells = [one for one in every if isinstance(one, CellWarning)]
    others = [one for one in every if not isinstance(one, CellWarning)]
    lines = list(map(str, [*others, *about_cells[:MOST_COLUMNS_SHOWN]]))
    if more := [one.name for one in about_cells[MOST_COLUMNS_SHOWN:]]:
        lines.append(f"There are stray words in {listing(more)} too.")
    return lines


def warn_of(found: Iterable[Warning]) -> None:
    for line in warning_lines(found):
        warnings.warn(line, stacklevel=3)
