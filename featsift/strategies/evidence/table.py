"""The table as the tests see it: standardised numbers, one row of the array a column."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.ragged import Ragged
from featsift.data.sampling import codes_of, even_sample
from featsift.strategies.evidence.vectors import standardised
from featsift.strategies.protocol import WorkContext
from featsift.strategies.space import SearchSpace

MOST_CELLS, FEWEST_ROWS, MOST_ROWS = 30_000_000, 500, 20_000
_MOST_HELD = 200_000_000
MOST_LEVELS = 100  # of a candidate; its rarer levels are not tested


@dataclass(frozen=True)
class Table:
    """Rows of weight zero and constant columns are left out. Columns have mean 0 and length 1."""

    columns: np.ndarray  # (columns, rows): the candidates, a category as one column a level
    units: np.ndarray  # each column's free unit
    covariates: np.ndarray  # (columns, rows): the included columns
    data: Dataset  # of these rows, without features
    blocks: np.ndarray | None  # the number of each row's group, if rows are not independent
    n_units: int
    n_sampled: int  # how many rows were taken, or 0 if all were

    @property
    def n_rows(self) -> int:
        return self.data.n_rows

    @cached_property
    def weights(self) -> np.ndarray:
        return self.data.row_shares * self.n_rows

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Shape (rows, groups)."""
        return sparse.csr_array((np.ones(self.n_rows), (np.arange(self.n_rows), self.blocks)))

    @cached_property
    def responses(self) -> np.ndarray:
        """Shape (responses, rows): each regression target, or a 0/1 row for each class but one of two."""
        rows: list[np.ndarray] = []
        for y in self.data.target.table.T:
            if self.data.task == "classes":
                codes = codes_of(y)
                rows += [codes == code for code in range(int(codes.max() == 1), codes.max() + 1)]
            else:
                rows.append(y)
        return standardised(np.array(rows, dtype=np.float64))

    def shuffled_rows(self, rng: np.random.Generator) -> np.ndarray:
        """For each row another, such that a group's rows all come from one group."""
        return self.data.target.shuffled_rows(self.blocks, rng)

    def units_in_order(self, columns: np.ndarray) -> np.ndarray:
        """The units of these columns, each where it first occurs."""
        units = self.units[columns]
        return units[np.sort(np.unique(units, return_index=True)[1])]


def can_hold(n_rows: int, space: SearchSpace) -> bool:
    """The table is dense, and the tests keep some five arrays of its size."""
    return min(n_rows, FEWEST_ROWS) * len(space.units.items) <= _MOST_HELD


def table_of(context: WorkContext, seed: int) -> Table:
    return context.hold(("evidence table", seed), lambda: make_table(context.data, context.space, seed))


def make_table(data: Dataset, space: SearchSpace, seed: int) -> Table:
    data = data.without_weightless_rows()
    most = int(np.clip(MOST_CELLS // len(space.units.items), FEWEST_ROWS, MOST_ROWS))
    sampled = data.n_rows > most
    if sampled:
        data = data.rows(np.sort(even_sample(data, most, seed)))
    encoding = Encoding(data.X)
    columns, units = _encoded(encoding, space.units, MOST_LEVELS)
    covariates, _ = _encoded(encoding, space.forced, data.n_rows)
    bare = data.columns(np.zeros(0, dtype=np.int64))
    table = Table(columns, units, covariates, bare, _blocks(data), space.n_units, data.n_rows * sampled)
    return table if data.groups is None else _merged(table)


def _merged(table: Table) -> Table:
    """One row a group, the mean of its rows, if no group has two outcomes: only groups are then evidence."""
    if table.blocks is None:
        return table
    _, firsts, sizes = np.unique(table.blocks, return_index=True, return_counts=True)
    if (table.data.y != table.data.y[firsts][table.blocks]).any():
        return table
    columns, covariates = (
        standardised(np.ascontiguousarray(one @ table.membership) / sizes)
        for one in (table.columns, table.covariates)
    )
    data = replace(table.data.rows(firsts), weights=np.bincount(table.blocks, table.weights) / sizes)
    return replace(table, columns=columns, covariates=covariates, data=data, blocks=None)


def _encoded(encoding: Encoding, units: Ragged, most_levels: int) -> tuple[np.ndarray, np.ndarray]:
    """The varying design columns of these units, and the unit of each."""
    spans = encoding.spans.take(units.items)
    owners = np.repeat(np.repeat(np.arange(len(units)), units.sizes), spans.sizes)
    wanted = np.ones(len(spans.items), dtype=bool)
    for place in np.flatnonzero(encoding.categorical[units.items] & (spans.sizes > 2)):
        codes = encoding.values(units.items[place : place + 1])[0]
        counts = np.bincount(codes[codes >= 0].astype(np.int64), minlength=spans.sizes[place])
        wanted[spans.starts[place] + np.argsort(-counts, kind="stable")[most_levels:]] = False
    values = standardised(encoding.design(spans.items[wanted]))
    varies = values.any(axis=1)
    return values if varies.all() else values[varies], owners[wanted][varies]


def _blocks(data: Dataset) -> np.ndarray | None:
    """Groups, or else stretches of time, since rows that are close in time may be alike."""
    if data.groups is not None:
        blocks = data.group_codes
    elif data.time is not None:
        moments = codes_of(data.time)
        blocks = moments // max(round((moments.max() + 1) ** (1 / 3)), 1)
    else:
        return None
    return blocks if 0 < blocks.max() < data.n_rows - 1 else None
