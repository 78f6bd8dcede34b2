"""From a search's data to the table that the score tests take."""

from dataclasses import replace

import numpy as np

from featsift.data.copies import without_copies
from featsift.data.counts import at_equal_depth
from featsift.data.dataset import Dataset
from featsift.data.design import standardise, standardised
from featsift.data.encoding import Encoding
from featsift.data.folds import blocks_of
from featsift.data.ragged import Ragged
from featsift.data.sampling import codes_of, even_sample
from featsift.data.target import RegressionTarget
from featsift.stats.score_tests import NullModel, StandardisedTable
from featsift.stats.series import filtered, places_in, prewhitening
from featsift.strategies.protocol import WorkContext
from featsift.strategies.space import SearchSpace, make_space

MOST_CELLS, FEWEST_ROWS, MOST_ROWS = 30_000_000, 500, 20_000
_MOST_HELD = 200_000_000
_TOTALS_LEVEL = 0.01
_SHORTEST_SERIES = 20
MOST_LEVELS = 100  # of a candidate; its rarer levels are not tested


def can_hold(n_rows: int, space: SearchSpace) -> bool:
    """The table is dense, and the tests keep some five arrays of its size."""
    return min(n_rows, FEWEST_ROWS) * len(space.units.items) <= _MOST_HELD


def table_of(context: WorkContext, seed: int) -> StandardisedTable:
    return context.hold(("evidence table", seed), lambda: make_table(context.data, context.space, seed))


def make_table(data: Dataset, space: SearchSpace, seed: int) -> StandardisedTable:
    data = without_copies(data.without_weightless_rows())  # a copy is no further evidence
    most = int(np.clip(MOST_CELLS // len(space.units.items), FEWEST_ROWS, MOST_ROWS))
    sampled = data.n_rows > most
    if sampled:
        data = data.rows(np.sort(even_sample(data, most, seed)))
    series = _series_of(data)
    if series is not None:
        order = np.lexsort((codes_of(data.time), series))  # type: ignore[arg-type]
        data, series = data.rows(order), series[order]
    if totals_go_with_target(data, seed):
        data = at_equal_depth(data, space.units.items, seed)
    encoding = data.encoding()
    columns, units, variances = design_of(encoding, space.units, MOST_LEVELS)
    covariates = design_of(encoding, space.forced, data.n_rows)[0]
    if data.totals is not None:  # a count is linear in the total, and the target more likely in its logarithm
        covariates = np.vstack([covariates, standardised(np.array([data.totals, np.log1p(data.totals)]))])
    bare, n_sampled = data.columns(np.zeros(0, dtype=np.int64)), data.n_rows * sampled
    blocks = blocks_of(data) if series is None else None
    table = StandardisedTable(columns, units, covariates, bare, blocks, space.n_units, n_sampled, variances)
    if series is not None:
        return _prewhitened(table, places_in(series))
    return table if data.groups is None or table.blocks is None else _merged(table, table.blocks)


def _series_of(data: Dataset) -> np.ndarray | None:
    """The number of each row's time series: one for all, or one a group if those are long and their outcomes vary."""
    if data.time is None or data.target.queries is not None:
        return None
    if data.groups is None:
        return np.zeros(data.n_rows, dtype=np.int64)
    _, firsts, groups, sizes = np.unique(
        data.groups, return_index=True, return_inverse=True, return_counts=True
    )
    moves = (data.y != data.y[firsts][groups]).any() and (data.time != data.time[firsts][groups]).any()
    return groups if moves and np.median(sizes) >= _SHORTEST_SERIES else None


def _prewhitened(table: StandardisedTable, places: np.ndarray) -> StandardisedTable:
    """Columns and target go through one filter, which keeps a linear effect and leaves nearly independent noise."""
    taps = prewhitening(table.columns, table.covariates, table.responses, places)
    if len(taps) == 1:
        return replace(table, is_series=True)
    columns, covariates, responses = (
        standardised(filtered(one, taps, places))
        for one in (table.columns, table.covariates, table.responses)
    )
    data = table.data.rows(np.flatnonzero(places >= len(taps) - 1))
    data = replace(data, target=RegressionTarget(responses.T.squeeze()))
    return replace(table, columns=columns, covariates=covariates, data=data, is_series=True)


def _merged(table: StandardisedTable, groups: np.ndarray) -> StandardisedTable:
    """One row a group, the mean of its rows, if no group has two outcomes: only groups are then evidence."""
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    if (table.data.y != table.data.y[firsts][groups]).any():
        return table
    columns = table.columns @ table.membership / sizes
    variances = table.variances * columns.var(axis=1)
    covariates = standardised(table.covariates @ table.membership / sizes)
    data = replace(table.data.rows(firsts), weights=np.bincount(groups, table.weights) / sizes)
    return replace(
        table,
        columns=standardised(columns),
        covariates=covariates,
        data=data,
        blocks=None,
        variances=variances,
    )


def design_of(encoding: Encoding, units: Ragged, most_levels: int) -> tuple[np.ndarray, ...]:
    """The varying design columns of these units, standardised; the unit of each; and its variance before."""
    spans = encoding.spans.take(units.items)
    owners = np.repeat(np.repeat(np.arange(len(units)), units.sizes), spans.sizes)
    wanted = np.ones(len(spans.items), dtype=bool)
    for place in np.flatnonzero(encoding.categorical[units.items] & (spans.sizes > 2)):
        codes = encoding.values(units.items[place : place + 1])[0]
        counts = np.bincount(codes[codes >= 0].astype(np.int64), minlength=spans.sizes[place])
        counts[-1] += np.isnan(codes).sum() * encoding.cleaning.indicated[units.items[place]]
        wanted[spans.starts[place] + np.argsort(-counts, kind="stable")[most_levels:]] = False
    values = np.ascontiguousarray(encoding.design(spans.items[wanted]), dtype=np.float64)
    shares = np.full(values.shape[1], 1 / values.shape[1])
    variances, varies = standardise(values, shares, np.sqrt(shares)), values.any(axis=1)
    return values if varies.all() else values[varies], owners[wanted][varies], variances[varies]


def totals_go_with_target(data: Dataset, seed: int) -> bool:
    if data.totals is None:
        return False
    alone = replace(data, X=np.log1p(data.totals)[:, None], names=("total",), totals=None)
    table = make_table(alone, make_space(alone.names), seed)
    return bool((NullModel(table).test(table.columns) > -np.log(_TOTALS_LEVEL)).any())
