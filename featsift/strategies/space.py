"""What may be chosen. Strategies see only the free units, so they cannot break a constraint."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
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
    costs: np.ndarray | None = None  # of each free unit
    forced_cost: float = 0.0
    spendable: float = np.inf  # on free units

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

    def among(self, units: np.ndarray) -> "SearchSpace":
        """The space of these free units, in their order, within a table of just their `columns`."""
        columns, costs = self.columns(units), None if self.costs is None else self.costs[units]
        free, forced = (
            Ragged(one.starts, np.searchsorted(columns, one.items).astype(np.int32))
            for one in (self.units.take(units), self.forced)
        )
        return replace(
            self, names=tuple(self.names[j] for j in columns), units=free, forced=forced, costs=costs
        )

    def cost(self, subset: np.ndarray) -> float | None:
        """Forced units included; None if nothing has a cost."""
        return None if self.costs is None else self.forced_cost + float(self.costs[subset].sum())

    def affordable(self, ranking: np.ndarray) -> np.ndarray:
        """The units of `ranking` that the money reaches to, best first, leaving enough for the size asked."""
        if self.costs is None or self.spendable == np.inf:
            return ranking
        taken: list[int] = []
        left, cheapest_first = self.spendable, np.argsort(self.costs, kind="stable")
        for unit in ranking.tolist():
            owed = max((self.target or 0) - len(taken) - 1, 0)
            others = cheapest_first[: owed + len(taken) + 1] if owed else cheapest_first[:0]
            others = others[~np.isin(others, [*taken, unit])][:owed]
            if self.costs[unit] + self.costs[others].sum() <= left:
                taken.append(unit)
                left -= self.costs[unit]
        return np.array(taken, dtype=np.int64)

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
    positions, width = [], len(position_of)
    for column in columns if _is_collection(columns) else [columns]:
        if isinstance(column, str):
            if column not in position_of:
                raise InputError(f"{what}: no column is named {column!r}. {suggestion(column, position_of)}")
            positions.append(position_of[column])
        elif isinstance(column, Integral) and type(column) is not bool and 0 <= int(column) < width:
            positions.append(int(column))
        else:
            raise InputError(
                f"{what}: {column!r} is neither a column's name nor a position from 0 to {width - 1}."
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
    group_ids = np.arange(len(names))
    for group in group_positions(feature_groups, names):
        group_ids[group] = group[0]
    is_forced = np.isin(group_ids, group_ids[included])
    units, forced = _units(group_ids, allowed & ~is_forced), _units(group_ids, allowed & is_forced)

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


def _units(group_ids: np.ndarray, wanted: np.ndarray) -> Ragged:
    columns = np.flatnonzero(wanted)
    columns = columns[np.argsort(group_ids[columns], kind="stable")]
    return Ragged.from_sizes(np.unique(group_ids[columns], return_counts=True)[1], columns)


def column_costs(
    costs: Any, feature_groups: Any, names: Sequence[str], excluded: set[str]
) -> dict[str, float]:
    """From the user's `costs` to each column's. A group's cost is spread over its columns that can be chosen."""
    if not hasattr(costs, "items"):
        raise InputError(
            "costs needs a mapping from a column or a feature group to a number, such as {'age': 2}."
        )
    groups = feature_groups if isinstance(feature_groups, Mapping) else {}
    position_of, each = {name: j for j, name in enumerate(names)}, dict[str, float]()
    for key, cost in costs.items():
        if not isinstance(cost, Real) or not 0 <= float(cost) < np.inf:
            raise InputError(f"costs: {key!r} costs {cost!r}. Give a finite number, zero or more.")
        members = [names[j] for j in _positions(groups.get(key, [key]), position_of, "costs")]
        members = [name for name in members if name not in excluded]
        for name in members:
            each[name] = each.get(name, 0.0) + float(cost) / len(members)
    return each


def with_costs(space: SearchSpace, costs: Mapping[str, float], max_cost: float | None) -> SearchSpace:
    """Units that cost too much by themselves leave the space."""
    by_column = np.array([costs.get(name, 0.0) for name in space.names])
    each, forced = space.units.sums(by_column), float(by_column[space.forced.items].sum())
    if max_cost is None:
        return replace(space, costs=each, forced_cost=forced)
    spendable = max_cost * (1 + 1e-9) - forced  # so that 0.1 + 0.2 is within 0.3
    cheapest = np.cumsum(np.sort(each))
    most = int((cheapest <= spendable).sum())
    least = space.min_size if space.target is None else space.target
    if spendable < 0 or most < least:
        needed = forced + (cheapest[least - 1] if least else 0.0)
        raise InputError(
            f"max_cost is {max_cost:g}, but the cheapest subset of an allowed size costs {needed:g}. Raise it, or "
            "ask for fewer features."
        )
    kept = np.flatnonzero(each <= spendable)
    return replace(
        space,
        units=space.units.take(kept),
        max_size=min(space.max_size, most),
        costs=each[kept],
        forced_cost=forced,
        spendable=spendable,
    )
