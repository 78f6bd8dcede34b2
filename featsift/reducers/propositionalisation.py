"""Propositionalisation (RELAGGS, Krogel and Wrobel 2001): the rows that share a key become one row."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator
from scipy import sparse

from featsift.data.encoding import Encoding
from featsift.data.matrix import Matrix, as_frame, column_names, dense, with_categories
from featsift.errors import InputError, listing, suggestion
from featsift.reducers.protocol import FitInput, ReduceMethod, State

STATISTICS = ("min", "max", "mean", "sum", "std")
MOST_SPARSE_CELLS = 20_000_000


class Propositionalisation(ReduceMethod):
    """Without `table`, each bag of X's rows becomes a row. With it, X's rows gain its summaries.

    `nested` maps a name to the settings (`table`, `key`, and perhaps `nested` again) of each table that hangs
    from the rows being summarised. The deepest is summarised first, and joins its parent as `name.count`, ...
    """

    key: int | str
    table: Any = None
    max_levels: int = Field(100, ge=1)
    nested: dict[str, dict[str, Any]] | None = None

    @field_validator("table")
    @classmethod
    def _is_a_frame(cls, table: Any) -> Any:
        if table is not None and as_frame(table) is None:
            raise ValueError("give a pandas, polars or pyarrow table")
        return as_frame(table)

    @field_validator("nested")
    @classmethod
    def _are_tables(cls, nested: dict[str, dict[str, Any]] | None) -> Any:
        for name, settings in (nested or {}).items():
            if settings.get("table") is None or not isinstance(settings.get("key"), str):
                raise InputError(
                    f"The nested table {name!r} needs a table, and as its key the name of a column that it "
                    "shares with its parent: {'table': ..., 'key': ...}."
                )
            cls(**settings)
        return nested

    @property
    def changes_rows(self) -> bool:
        return self.table is None

    def bags(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        keys = self._split(X)[0]
        first = np.flatnonzero(~keys.duplicated()) if self.changes_rows else np.arange(len(keys))
        return keys.to_numpy()[first], first

    def fit(self, job: FitInput) -> State:
        if job.n_components is not None:
            warnings.warn(
                "propositionalisation ignores n_components. Put a ranker or pca after it.", stacklevel=2
            )
        keys, own = self._split(job.X)
        bag_keys, instances = (keys, own) if self.table is None else self._split_table(str(keys.name))
        parent = pd.concat([bag_keys, instances], axis=1)
        nested = {
            name: child.fit(replace(job, X=_key_of(name, child, parent), n_components=None))
            for name, child in self._children().items()
        }
        instances = self._with_nested(nested, bag_keys, instances)
        categorical = Encoding(instances).categorical
        state = {
            "key": column_names(job.X).index(str(keys.name)),
            "columns": list(instances.columns),
            "levels": {int(j): self._commonest(instances.iloc[:, j]) for j in np.flatnonzero(categorical)},
            "nested": nested,
        }
        names = pd.Index(self.output_names(state, list(column_names(job.X))))
        if names.has_duplicates:
            clashes = listing(names[names.duplicated()])
            raise InputError(f"propositionalisation makes a column {clashes}, which exists. Rename yours.")
        return state

    def transform(self, state: State, X: Matrix) -> pd.DataFrame:
        keys, own = self._split(X)
        nested = state.get("nested", {})
        if self.table is None:
            own = self._with_nested(nested, keys, own)
            return _summaries(state, keys, own, pd.Index(keys.unique().tolist(), name=keys.name))
        theirs, instances = self._split_table(str(keys.name))
        instances = self._with_nested(nested, theirs, instances)
        if list(instances.columns) != state["columns"]:
            raise InputError(
                f"The second table must have the columns it had at fit: {listing(state['columns'])}."
            )
        if keys.notna().any() and theirs.notna().any() and _is_numeric(keys) != _is_numeric(theirs):
            raise InputError(
                f"The key {keys.name!r} is text in one table and a number in the other. Convert one."
            )
        wanted = pd.Index(keys.unique().tolist())
        summaries = _summaries(state, theirs, instances, wanted).iloc[wanted.get_indexer(keys)]
        return pd.concat([own, summaries.set_axis(own.index)], axis=1)

    def output_names(self, state: State, input_names: list[str]) -> list[str]:
        own = [] if self.changes_rows else [name for j, name in enumerate(input_names) if j != state["key"]]
        return own + _summary_names(state)

    def _children(self) -> dict[str, Self]:
        shared: dict[str, Any] = {"max_levels": self.max_levels}
        return {name: type(self)(**shared | settings) for name, settings in (self.nested or {}).items()}

    def _with_nested(
        self, states: dict[str, State], keys: pd.Series, instances: pd.DataFrame
    ) -> pd.DataFrame:
        """`instances` with the nested tables' summaries, and without the keys that led to them."""
        children = self._children()
        if set(children) != set(states):
            raise InputError(f"The nested tables must be those of the fit: {listing(states) or 'none'}.")
        if not children:
            return instances
        parent = pd.concat([keys, instances], axis=1)
        parts = [instances.drop(columns=[child.key for child in children.values()], errors="ignore")]
        for name, child in children.items():
            parts.append(child.transform(states[name], _key_of(name, child, parent)).add_prefix(f"{name}."))
        return pd.concat(parts, axis=1)

    def _split(self, X: Matrix) -> tuple[pd.Series, pd.DataFrame]:
        """The key column, and the others."""
        names = column_names(X)
        if isinstance(self.key, str) and self.key not in names:
            raise InputError(f"key: no column is named {self.key!r}. {suggestion(self.key, names)}")
        if isinstance(self.key, int) and not 0 <= self.key < len(names):
            raise InputError(f"key: {self.key} is not a position from 0 to {len(names) - 1}.")
        if sparse.issparse(X) and X.shape[0] * X.shape[1] > MOST_SPARSE_CELLS:
            raise InputError(
                "propositionalisation would make this sparse table dense. Give it fewer columns."
            )
        frame = pd.DataFrame(dense(X)).set_axis(list(names), axis=1)
        key = self.key if isinstance(self.key, str) else names[self.key]
        if self.changes_rows and frame[key].isna().any():
            raise InputError(
                f"The key {key!r} is missing in some rows, so they are in no bag. Drop or fill them."
            )
        return frame[key], frame.drop(columns=key)

    def _split_table(self, key: str) -> tuple[pd.Series, pd.DataFrame]:
        table = self.table.set_axis(list(column_names(self.table)), axis=1)
        if key not in table.columns:
            raise InputError(f"The second table has no column {key!r}. Give the key one name in both tables.")
        table = table.dropna(subset=key)
        return table[key], with_categories(table.drop(columns=key))

    def _commonest(self, column: pd.Series) -> list[Any]:
        counts = column.value_counts(sort=False)
        return counts[counts > 0].nlargest(self.max_levels).sort_index().index.tolist()


def _key_of(name: str, child: Propositionalisation, parent: pd.DataFrame) -> pd.DataFrame:
    for table, whose in ((parent, "its parent"), (child.table, "the table")):
        if child.key not in column_names(table):
            raise InputError(
                f"The key of the nested table {name!r} is {child.key!r}, but {whose} has no such column. "
                "Give the key one name in both tables."
            )
    return parent[[child.key]]


def _is_numeric(keys: pd.Series) -> bool:
    return pd.Index(keys.dropna().iloc[:1].tolist()).dtype.kind in "biuf"


def _summary_names(state: State) -> list[str]:
    names = ["count"]
    for position, column in enumerate(state["columns"]):
        if position in state["levels"]:
            names += [f"count({column}={level})" for level in state["levels"][position]]
        else:
            names += [f"{statistic}({column})" for statistic in STATISTICS]
    return names


def _summaries(state: State, keys: pd.Series, instances: pd.DataFrame, wanted: pd.Index) -> pd.DataFrame:
    """One row for each of the `wanted` keys. An empty bag has counts of 0, and missing values elsewhere."""
    bag = wanted.get_indexer(keys)
    bag, instances = bag[bag >= 0], instances[bag >= 0]
    encoding = Encoding(instances)
    parts: list[np.ndarray] = [np.bincount(bag, minlength=len(wanted))]
    for position, name in enumerate(state["columns"]):
        column = instances.iloc[:, position]
        if position in state["levels"]:
            level = pd.Index(state["levels"][position]).get_indexer(column)
            counts = np.zeros((len(wanted), len(state["levels"][position])))
            np.add.at(counts, (bag[level >= 0], level[level >= 0]), 1)
            parts.append(counts)
        elif encoding.categorical[position] and column.notna().any():
            raise InputError(f"Column {name!r} held numbers at fit, but now holds text. Correct it.")
        else:
            values = pd.Series(encoding.values(np.array([position]))[0])
            parts.append(values.groupby(bag).agg(list(STATISTICS)).reindex(range(len(wanted))).to_numpy())
    return pd.DataFrame(np.column_stack(parts), index=wanted, columns=_summary_names(state), dtype=np.float64)
