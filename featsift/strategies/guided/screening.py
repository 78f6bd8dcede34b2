"""Which columns could lower the loss, estimated from residuals without a fit: alone, crossed, or in pairs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featsift.data.target import Target
from featsift.kernels.jit import kernel
from featsift.strategies.guided.binned import N_COARSE, BinnedTable, binned_table
from featsift.strategies.protocol import WorkContext, WorkItem
from featsift.strategies.space import SearchSpace

_MOST_OUTPUTS = 8
_MOST_PARTNERS = 12
_MOST_COMPARED, _NEARLY_SAME = 100, 0.8
_MOST_FACTORS = 1500  # whose products are all tried
_MOST_PAIRS = 200
_LEVELS_PAIRED = 6


class Screen(NamedTuple):
    z_scores: np.ndarray  # for each free unit a z-score, about standard normal if it has nothing to add
    pairs: np.ndarray  # (pairs, 2): units whose product beats chance, best first; -1 for a forced one


@dataclass(frozen=True)
class FirstScreen(WorkItem):
    """The screen of a model without features, then the number of splits."""

    def key(self) -> str:
        return "guided screen"

    def run(self, context: WorkContext) -> tuple[np.ndarray, ...]:
        data, table, parts = context.data, binned_table(context), []
        for _, rows, weights in table.splits:
            mean = np.average(data.target.outcomes_of(rows), axis=0, weights=weights)
            parts.append(weighted_gradients(data.target, rows, np.tile(mean, (len(rows), 1)), weights))
        screened = screen(table, context.space, np.concatenate(parts), np.empty(0, dtype=np.int64))
        return *screened, np.array([len(table.splits)])


def weighted_gradients(
    target: Target, rows: np.ndarray, expected: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Shape (rows, outputs + 1): the weighted residuals, then the loss's weighted curvature."""
    residuals, curvature = target.gradients(rows, expected, weights)
    # Residuals shrink on the rows that the model was fitted on, and are put back on one scale.
    return (
        np.column_stack([residuals, curvature])
        * (weights / weights.mean())[:, None]
        / (residuals.std() or 1.0)
    )


def screen(table: BinnedTable, space: SearchSpace, residuals: np.ndarray, partners: np.ndarray) -> Screen:
    """`residuals` are the `weighted_gradients` of the table's rows. Each unit is crossed with each of `partners`."""
    outputs = np.argsort(-residuals[:, :-1].var(axis=0), kind="stable")[:_MOST_OUTPUTS]
    residuals = residuals[:, [*outputs, -1]]
    z = _column_scores(table, residuals, table.places(space.columns(partners))[:_MOST_PARTNERS])
    if len(partners) and space.costs is None:  # with costs, a copy may be the better buy
        z[_near_copies(table, z)] = 0.0
    owners = _unit_of_column(space)[table.columns]
    z_scores = np.full(space.n_units + 1, -10.0)  # the last is for the forced columns
    np.maximum.at(z_scores, owners, z)
    pairs = owners[_product_pairs(table, residuals[:, :-1], z)]
    return Screen(z_scores[:-1], pairs[pairs[:, 0] != pairs[:, 1]])


def _near_copies(table: BinnedTable, z: np.ndarray) -> np.ndarray:
    """The places of promising columns that nearly repeat a more promising one. One of them is enough to try."""
    best = np.argsort(-z, kind="stable")[: min(_MOST_COMPARED, int((z > 0).sum()))]
    rows = np.arange(0, table.fine.shape[1], table.fine.shape[1] // 2000 + 1)
    scores = table.bin_scores[best[:, None], table.fine[np.ix_(best, rows)]]
    return best[(np.tril(np.abs(scores @ scores.T), -1) > _NEARLY_SAME * len(rows)).any(axis=1)]


def _unit_of_column(space: SearchSpace) -> np.ndarray:
    owners = np.full(len(space.names), -1)
    owners[space.units.items] = np.repeat(np.arange(space.n_units), space.units.sizes)
    return owners


@kernel
def histogram_gains(codes: np.ndarray, offsets: np.ndarray, sums: np.ndarray, penalty: float) -> np.ndarray:
    """For each column of `codes`, what a constant for each cell (code + offset, below 256) would gain.

    A row of `sums` has the gradients, the curvature and the sum of the squared gradients. With their totals
    G, H and V in a cell, the result is the sums over cells of |G|² / (H + penalty), of what chance gives for
    that, V / (H + penalty), and of the square of the latter.
    """
    width = sums.shape[1]
    gains = np.zeros((len(codes), 3))
    cells = np.empty((256, width))
    for column in range(len(codes)):
        cells[:] = 0.0
        for row in range(len(offsets)):
            cell = codes[column, row] + offsets[row]
            for part in range(width):
                cells[cell, part] += sums[row, part]
        for cell in range(256):
            curvature = cells[cell, width - 2] + penalty
            for output in range(width - 2):
                gains[column, 0] += cells[cell, output] ** 2 / curvature
            gains[column, 1] += cells[cell, width - 1] / curvature
            gains[column, 2] += (cells[cell, width - 1] / curvature) ** 2
    return gains


def _cell_scores(codes: np.ndarray, partner: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The z-score of each column's gain within the bins of `partner`."""
    slopes, curvature = residuals[:, :-1].copy(), residuals[:, -1]
    totals = np.maximum(np.bincount(partner, curvature), 1e-12)
    for slope in slopes.T:  # what the partner explains by itself is no gain of the column's
        slope -= curvature * (np.bincount(partner, slope) / totals)[partner]
    sums = np.column_stack([slopes, curvature, (slopes**2).sum(axis=1)])
    gain, chance, squares = histogram_gains(codes, partner * N_COARSE, sums, 20 * curvature.mean() + 1e-12).T
    # By chance the gain is a scaled chi-squared (Satterthwaite), whose cube root is normal (Wilson-Hilferty).
    chance = np.maximum(chance, 1e-12)
    freedom = np.maximum(chance**2 / np.maximum(squares, 1e-24) * max(slopes.shape[1] / 2, 1), 1)
    variance = 2 / (9 * freedom)
    return (np.cbrt(gain / chance) - 1 + variance) / np.sqrt(variance)


def _column_scores(table: BinnedTable, residuals: np.ndarray, partners: np.ndarray) -> np.ndarray:
    coarse, alone = table.coarse, np.zeros(len(residuals), dtype=np.int64)
    z = np.maximum(_cell_scores(table.fine, alone, residuals), _cell_scores(coarse, alone, residuals))
    for partner in partners:
        crossed = np.maximum(_cell_scores(coarse, coarse[partner].astype(np.int64), residuals), 0)
        excess = crossed**2 - 2 * np.log(len(partners))  # the price of trying several
        z = np.where(excess > 0, np.maximum(z, np.sqrt(np.abs(excess))), z)
    return z


def _product_pairs(table: BinnedTable, slopes: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The places of columns whose product goes with the residuals. One matrix product tests every pair."""
    factors, places = _factors(table, np.argsort(-z, kind="stable"))
    upper = np.triu(places[:, None] != places)
    least = np.sqrt(2 * np.log(20 * max(upper.sum(), 1) * slopes.shape[1]))
    found: list[tuple[float, int, int]] = []
    for slope in slopes.T.astype(np.float32):
        products = np.abs((factors * slope) @ factors.T) * upper
        variance = float(slope @ slope) + 1e-30
        first, second = np.nonzero(products > least * np.sqrt(variance))
        for pair in np.argsort(-products[first, second], kind="stable")[:_MOST_PAIRS]:
            one, other = first[pair], second[pair]
            terms = factors[one] * factors[other] * slope
            score = products[one, other] / np.sqrt(max(variance, terms @ terms))
            if score > least:
                found.append((-score, places[one], places[other]))
    return np.array([pair for _, *pair in sorted(found)], dtype=np.int64).reshape(-1, 2)


def _factors(table: BinnedTable, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each number's scores and each category's commonest levels, and the place of each.

    A category's scores would not do: they come from the target, so the product of two would go with it.
    """
    factors, places = [], []
    for place in order[:_MOST_FACTORS].tolist():
        codes, tables = table.fine[place], [table.bin_scores[place]]
        if table.categorical[place] and codes.max() > 1:
            shares = np.bincount(codes, minlength=256) / len(codes)
            tables = [
                ((np.arange(256) == level) - share) / np.sqrt(share * (1 - share))
                for level, share in enumerate(shares[:_LEVELS_PAIRED])
                if 0.04 < share < 0.96
            ]
        factors += [np.clip(one, -3, 3).astype(np.float32).take(codes) for one in tables]
        places += [place] * len(tables)
    stacked = np.array(factors[:_MOST_FACTORS], dtype=np.float32).reshape(-1, table.fine.shape[1])
    stacked -= stacked.mean(axis=1, keepdims=True)
    return stacked, np.array(places[:_MOST_FACTORS], dtype=np.int64)
