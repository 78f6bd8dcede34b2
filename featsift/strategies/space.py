"""What may be chosen. Strategies see only the free units, so they cannot break a constraint."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from featsift.data.ragged import Ragged
from featsift.errors import InputError, listing, suggestion


@dataclass(frozen=True)
class SearchSpace:
    """A *unit* is a column, or a group of columns that move together; a subset is an array of free units.

    Free units are numbered from 0 in the order of their first column. Forced units are in every subset
    without being named, and the sizes here do not count them.
    """

    names: tuple[str, ...]  # of all columns
    units: Ragged  # the columns of each free unit
    forced: Ragged  # the columns of each forced unit
    max_size: int  # the most free units in the answer
    target: int | None  # the number of free units in the answer, if the user fixed it

    @property
    def n_units(self) -> int:
        return len(self.units)

    @property
    def min_size(self) -> int:
        return 0 if len(self.forced) else 1

    def columns(self, subset: np.ndarray) -> np.ndarray:
        """The sorted columns of a subset, forced ones included."""
        return np.sort(np.concatenate([self.forced.items, self.units.take(subset).items]))

    def outside(self, subset: np.ndarray) -> np.ndarray:
        """The free units that are not in `subset`, in order."""
        absent = np.ones(self.n_units, dtype=bool)
        absent[subset] = False
        return np.flatnonzero(absent)

    def units_of(self, columns: Iterable[Any], what: str) -> np.ndarray:
        """The free units that hold these columns (names or positions), each once, in the order given."""
        owner = np.full(len(self.names), -1)
        owner[self.units.items] = np.repeat(np.arange(self.n_units), self.units.sizes)
        owners = owner[column_positions(columns, self.names, what)].tolist()
        return np.array([unit for unit in dict.fromkeys(owners) if unit >= 0], dtype=np.int64)


def column_positions(columns: Any, names: Sequence[str], what: str) -> np.ndarray:
    """Text is always a name and a whole number always a position, whatever the frame's labels are."""
    return np.array(_positions(columns, {name: j for j, name in enumerate(names)}, what), dtype=np.int64)


def _positions(columns: Any, position_of: dict[str, int], what: str) -> list[int]:
    if columns is None:
        return []
    positions = []
    for column in columns if _is_collection(columns) else [columns]:
        if isinstance(column, str):
            if column not in position_of:
                raise InputError(f"{what}: no column is named {column!r}. {suggestion(column, position_of)}")
            positions.append(position_of[column])
        elif (
            isinstance(column, Integral) and type(column) is not bool and 0 <= int(column) < len(position_of)
        ):
            positions.append(int(column))
        else:
            raise InputError(
                f"{what}: {column!r} is neither a column's name nor a position from 0 to {len(position_of) - 1}."
            )
    return positions


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def group_positions(feature_groups: Any, names: Sequence[str]) -> list[list[int]]:
    """`feature_groups` (lists of columns, or a mapping from a group's name to one) as lists of positions."""
    if feature_groups is None:
        return []
    position_of = {name: j for j, name in enumerate(names)}
    if isinstance(feature_groups, Mapping):
        lists = list(feature_groups.values())
    else:
        lists = list(feature_groups) if _is_collection(feature_groups) else [feature_groups]
        if not all(map(_is_collection, lists)):
            raise InputError(
                "feature_groups needs a list of columns for each group, such as [['a', 'b'], [4, 5]]."
            )
    groups = [sorted(set(_positions(group, position_of, "feature_groups"))) for group in lists]
    uses = np.bincount([column for group in groups for column in group] or [0])
    if uses.max() > 1:
        shared = listing(names[column] for column in np.flatnonzero(uses > 1).tolist())
        raise InputError(
            f"feature_groups: {shared} is in more than one group. Give a list of columns for each group, "
            "and put each column in one at most."
        )
    return [group for group in groups if group]


def make_space(
    names: Sequence[str],
    *,
    include: Any = None,
    exclude: Any = None,
    feature_groups: Any = None,
    n_features: int | None = None,
    max_features: int | None = None,
) -> SearchSpace:
    """Including a column brings its whole group; an excluded column just leaves its group."""
    included = column_positions(include, names, "include")
    allowed = np.ones(len(names), dtype=bool)
    allowed[column_positions(exclude, names, "exclude")] = False
    if not allowed[included].all():
        both = listing(names[column] for column in included if not allowed[column])
        raise InputError(f"{both} is both included and excluded. Remove it from one of the two.")
    if not allowed.any():
        raise InputError("Every column is excluded, so there is nothing to select from. Exclude fewer.")
    leader = np.arange(len(names))
    for group in group_positions(feature_groups, names):
        leader[group] = group[0]
    is_forced = np.isin(leader, leader[included])
    units, forced = _units(leader, allowed & ~is_forced), _units(leader, allowed & is_forced)

    for what, size in (("n_features", n_features), ("max_features", max_features)):
        if size is not None and size < len(forced):
            raise InputError(f"{what} is {size}, but {len(forced)} are included, and they count. Raise it.")
    available = len(units) + len(forced)
    if n_features is not None and n_features > available:
        raise InputError(f"n_features is {n_features}, but there are only {available} feature(s). Lower it.")
    if n_features is not None and max_features is not None and n_features > max_features:
        raise InputError(f"n_features ({n_features}) exceeds max_features ({max_features}). Give only one.")
    max_size = min(available, max_features or available) - len(forced)
    return SearchSpace(tuple(names), units, forced, max_size, n_features and n_features - len(forced))


def _units(leader: np.ndarray, wanted: np.ndarray) -> Ragged:
    columns = np.flatnonzero(wanted)
    columns = columns[np.argsort(leader[columns], kind="stable")]
    return Ragged.from_sizes(np.unique(leader[columns], return_counts=True)[1], columns)
