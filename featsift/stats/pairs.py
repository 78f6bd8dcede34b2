"""Screens for columns that act only together: all pairs, whatever their shape, and all triples.

Columns and the target come as codes of bins. *Evidence* is about minus the logarithm of a p-value.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from featsift.cancelling import checkpoint
from featsift.kernels.jit import kernel, vector_kernel
from featsift.kernels.simd import count_bits

BINS = 8
GRIDS = (8, 4, 2)  # a coarse grid has the more power for a plain shape, and a fine one sees a thin one
_BLOCK = 64  # columns whose bins are counted side by side, a byte each
_LANES = BINS * _BLOCK
_BYTE = 255  # so many rows can be added before a count overflows

Found = list[
    tuple[float, list[int]]
]  # evidence beyond that of the best of as many chance sets, and the columns


@vector_kernel
def _count_cells(rows: np.ndarray, ends: np.ndarray, hot: np.ndarray, counts: np.ndarray) -> None:
    """`rows` are sorted by one column's bin and then by level. `counts` is (its bins * levels, _LANES)."""
    sums = np.empty(_LANES, np.uint8)
    for run in range(len(counts)):
        own = counts[run]
        for lane in range(_LANES):
            own[lane] = 0
        for first in range(ends[run], ends[run + 1], _BYTE):
            for lane in range(_LANES):
                sums[lane] = 0
            for place in range(first, min(first + _BYTE, ends[run + 1])):
                line = hot[rows[place]]
                for lane in range(_LANES):
                    sums[lane] += line[lane]
            for lane in range(_LANES):
                own[lane] += np.float32(sums[lane])


@vector_kernel
def _pearson(cells: np.ndarray, side: int, inverse_shares: np.ndarray, out: np.ndarray) -> None:
    """Add each lane's statistic, plus the number of rows. `cells` is (bins, levels, bins, _BLOCK)."""
    totals, squares = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    for one in range(side):
        for other in range(side):
            for lane in range(_BLOCK):
                totals[lane], squares[lane] = 1e-9, 0.0
            for level in range(len(inverse_shares)):
                own, factor = cells[one, level, other], inverse_shares[level]
                for lane in range(_BLOCK):
                    totals[lane] += own[lane]
                    squares[lane] += own[lane] * own[lane] * factor
            for lane in range(_BLOCK):
                out[lane] += squares[lane] / totals[lane]


@vector_kernel
def _merge_bins(cells: np.ndarray, side: int, into: np.ndarray) -> None:
    """To a grid of this `side`, from one of twice as much."""
    for one in range(side):
        for level in range(cells.shape[1]):
            low, high = cells[2 * one, level], cells[2 * one + 1, level]
            for other in range(side):
                a, b, c, d = low[2 * other], low[2 * other + 1], high[2 * other], high[2 * other + 1]
                own = into[one, level, other]
                for lane in range(_BLOCK):
                    own[lane] = a[lane] + b[lane] + c[lane] + d[lane]


@kernel
def pair_statistics(
    rows: np.ndarray, ends: np.ndarray, hot: np.ndarray, inverse_shares: np.ndarray
) -> np.ndarray:
    """Shape (grids, columns, _BLOCK): `_pearson` for each of some columns with each of the block in `hot`."""
    out, levels = np.zeros((len(GRIDS), len(rows), _BLOCK), np.float32), len(inverse_shares)
    cells = np.empty((len(GRIDS), BINS, levels, BINS, _BLOCK), np.float32)
    for column in range(len(rows)):
        _count_cells(rows[column], ends[column], hot, cells[0].reshape(BINS * levels, _LANES))
        for grid in range(len(GRIDS)):
            if grid:
                _merge_bins(cells[grid - 1], GRIDS[grid], cells[grid])
            _pearson(cells[grid], GRIDS[grid], inverse_shares, out[grid, column])
    return out


def _alone(counts: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape (grids, columns): each column's own statistic, and its filled bins less one."""
    tables = [counts.reshape(len(counts), side, -1, len(shares)).sum(axis=2) for side in GRIDS]
    statistics = [((one**2 @ (1 / shares)) / np.maximum(one.sum(axis=2), 1)).sum(axis=1) for one in tables]
    freedom = [one.any(axis=2).sum(axis=1) - 1 for one in tables]
    return (np.array(statistics) - counts[0].sum()).astype(np.float32), np.array(freedom, np.float32)


def interacting_pairs(
    codes: np.ndarray, levels: np.ndarray, map: Callable[[Callable[[Any], Any], Any], Iterable[Any]] = map
) -> Found:
    """By Pearson's test of a pair's cells against the target's `levels`, less what each column shows alone.

    `codes` is (columns, rows), below BINS. A column is given with its best partner in each block.
    """
    (width, n_rows), shares = codes.shape, np.bincount(levels) / len(levels)
    keys, n_runs = codes * np.uint8(len(shares)) + levels.astype(np.uint8), BINS * len(shares)
    counts = np.array([np.bincount(one, minlength=n_runs) for one in keys])
    rows, ends = (
        np.argsort(keys, axis=1, kind="stable").astype(np.uint32),
        np.pad(counts.cumsum(1), ((0,), (1,))),
    )
    alone, freedoms = _alone(counts, shares)
    chance = np.log(max(width * (width - 1) / 2, 1))

    def of_block(first: int) -> Found:
        checkpoint()
        end = min(first + _BLOCK, width)
        hot = np.zeros((n_rows, BINS, _BLOCK), np.uint8)
        hot[..., : end - first] = codes[first:end].T[:, None] == np.arange(BINS, dtype=np.uint8)[:, None]
        given = rows[:end], ends[:end], hot.reshape(n_rows, -1), (1 / shares).astype(np.float32)
        excess = pair_statistics(*given)[..., : end - first] - alone[:, :end, None]
        excess -= alone[:, None, first:end] + n_rows
        freedom = freedoms[:, :end, None] * (freedoms[:, None, first:end] * (len(shares) - 1))
        ratios = np.maximum(excess / np.maximum(freedom, 1), 1)
        evidence = (freedom * (ratios - 1 - np.log(ratios))).max(axis=0) / 2  # by Chernoff's bound
        evidence[first:] = np.triu(evidence[first:], 1)
        best = evidence.max(axis=1) - chance
        return [
            (best[one], [int(one), first + int(evidence[one].argmax())]) for one in np.flatnonzero(best > 0)
        ]

    return [found for block in map(of_block, range(0, width, _BLOCK)) for found in block]


@vector_kernel
def _parity_statistic(
    one: np.ndarray, other: np.ndarray, target: np.ndarray, share: float, scale: float
) -> float:
    odd = both = np.int64(0)
    for word in range(len(target)):
        bits = one[word] ^ other[word]
        odd += np.int64(count_bits(bits))
        both += np.int64(count_bits(bits & target[word]))
    return float(both - odd * share) ** 2 * scale


@kernel
def triple_statistics(bits: np.ndarray, target: np.ndarray, share: float, n_rows: int) -> np.ndarray:
    """Shape (2, columns, columns): for each pair, the best later column's statistic, and that column.

    It is the squared z-score of the triple's parity, less the largest of those of its pairs and its columns.
    """
    width, scale = len(bits), 4 / (n_rows * share * (1 - share))
    lower, best = np.zeros((width, width)), np.zeros((2, width, width))
    parity = np.zeros(bits.shape[1], np.uint64)
    for a in range(width):
        lower[a, a] = _parity_statistic(bits[a], parity, target, share, scale)
        for b in range(a):
            lower[b, a] = max(
                _parity_statistic(bits[a], bits[b], target, share, scale), lower[a, a], lower[b, b]
            )
    for a in range(width):
        for b in range(a + 1, width):
            for word in range(len(parity)):
                parity[word] = bits[a, word] ^ bits[b, word]
            for c in range(b + 1, width):
                own = _parity_statistic(parity, bits[c], target, share, scale)
                own -= max(lower[a, b], lower[a, c], lower[b, c])
                if own > best[0, a, b]:
                    best[0, a, b], best[1, a, b] = own, c
    return best


def _halves(codes: np.ndarray) -> np.ndarray:
    """Each line as bits: whether the code is above the cut that comes nearest to halving it."""
    below = np.array([(codes <= cut).mean(axis=1) for cut in range(BINS)])
    above = codes > np.abs(below - 0.5).argmin(axis=0)[:, None]
    return np.packbits(np.pad(above, ((0, 0), (0, -codes.shape[1] % 64))), axis=1).view(np.uint64)


def interacting_triples(codes: np.ndarray, levels: np.ndarray) -> Found:
    """With each column cut in two, the parity of three is all that they can show which no two of them do."""
    (width, n_rows), target = codes.shape, _halves(levels[None])[0]
    share = np.unpackbits(target.view(np.uint8)).sum() / n_rows
    statistics, thirds = triple_statistics(_halves(codes), target, float(share), n_rows)
    excess = statistics / 2 - np.log(max(width * (width - 1) * (width - 2) / 6, 1))
    return [(excess[a, b], [a, b, int(thirds[a, b])]) for a, b in np.argwhere(excess > 0)]
