"""One tree: grown best split first on a sample of the rows, then applied to all of them."""

from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel
from featsift.kernels.vectors import aligned
from featsift.scorers.boosting.histograms import (
    BINS,
    BLOCK,
    CELLS,
    LOW_HALF,
    TABLE,
    WORD,
    add_rows,
    best_splits,
)

# A tree is an int32 array with a line for each split. The right side of split `s` becomes leaf `s + 1`.
LEAF, COLUMN, THRESHOLD = range(3)  # a row goes right if its code is above the threshold
CODES_A_BIN = 256 // BINS
# While it grows, each leaf has a line of int64.
_START, _END, _TOTAL, _DEPTH, _SETS, _SLOT, _COLUMN, _BIN, _FIELDS = range(9)
_ROWS_AT_ONCE = 16_384  # whose leaves stay in the nearest cache


class Rules(NamedTuple):
    """For each column of a subset."""

    signs: np.ndarray  # as in `TreeSettings`, and padded to whole blocks
    sets: np.ndarray


class Growth(NamedTuple):
    """All that growing writes to."""

    cells: np.ndarray  # uint8 (blocks, rows, BLOCK): where in a histogram each row of the sample belongs
    pairs: np.ndarray  # of the sample
    order: np.ndarray  # uint32: the sample's rows, leaf by leaf
    spare: np.ndarray
    histograms: np.ndarray  # int64 (leaves, blocks, cells)
    best: np.ndarray  # float32, for one block
    leaves: np.ndarray
    gains: np.ndarray  # float32: of each leaf's best split


def new_growth(n_blocks: int, n_rows: int, n_leaves: int) -> Growth:
    return Growth(
        np.empty((n_blocks, n_rows, BLOCK), np.uint8),
        np.empty(n_rows, np.int64),
        np.empty(n_rows, np.uint32),
        np.empty(n_rows, np.uint32),
        aligned((n_leaves, n_blocks, CELLS), np.int64),
        np.empty(BLOCK, np.float32),
        np.empty((n_leaves, _FIELDS), np.int64),
        np.empty(n_leaves, np.float32),
    )


@inner_kernel
def _fill_histogram(growth: Growth, leaf: np.ndarray, width: int) -> None:
    rows = growth.order[leaf[_START] : leaf[_END]]
    for block in range(len(growth.cells)):
        histogram = growth.histograms[leaf[_SLOT], block]
        for cell in range(CELLS):
            histogram[cell] = 0
        add_rows(histogram, growth.cells[block], growth.pairs, rows, min(width - block * BLOCK, BLOCK))


@inner_kernel
def _find_split(
    growth: Growth, number: int, rules: Rules, width: int, penalty: np.float32, least: np.float32
) -> None:
    leaf, words = growth.leaves[number], growth.best.view(np.int32)
    # One number compares all: the gain's bits, then the column from the end so that the first wins a tie, then the bin.
    best = np.int64(0)
    for block in range(len(growth.cells)):
        first, halves = block * BLOCK, growth.histograms[leaf[_SLOT], block].view(np.int32)
        best_splits(halves, leaf[_TOTAL], penalty, least, rules.signs[first:], growth.best)
        for lane in range(min(width - first, BLOCK)):
            word = words[lane] if rules.sets[first + lane] & leaf[_SETS] else 0
            best = max(best, np.int64(word // BINS) << 37 | (LOW_HALF - first - lane) * BINS | word % BINS)
    leaf[_COLUMN], leaf[_BIN] = LOW_HALF - (best // BINS & LOW_HALF), best % BINS
    words[0] = (best >> 37) * BINS
    residual = np.float32(leaf[_TOTAL] >> 32)
    growth.gains[number] = growth.best[0] - residual * residual / (
        np.float32(leaf[_TOTAL] & LOW_HALF) + penalty
    )


@inner_kernel
def _partition(growth: Growth, leaf: np.ndarray) -> int:
    """Put the leaf's left rows first, and return where the right ones begin. No branch depends on a row."""
    rows, spare, last = growth.order[leaf[_START] : leaf[_END]], growth.spare, (leaf[_BIN] + 1) * WORD - 1
    cells, lane = growth.cells[leaf[_COLUMN] // BLOCK], np.uint64(leaf[_COLUMN] % BLOCK)
    left = right = np.uint64(0)
    for place in range(len(rows)):
        row = rows[place]
        goes_right = np.uint64(cells[row, lane] > last)
        rows[left], spare[right] = row, row
        left, right = left + np.uint64(1) - goes_right, right + goes_right
    tail = rows[left:]
    for place in range(len(tail)):
        tail[place] = spare[place]
    return leaf[_START] + np.int64(left)


@inner_kernel
def _divide(growth: Growth, number: int, new: int, rules: Rules) -> None:
    left, right = growth.leaves[number], growth.leaves[new]
    column, total = left[_COLUMN], 0
    histogram = growth.histograms[left[_SLOT], column // BLOCK]
    for place in range(left[_BIN] + 1):
        total += histogram[column % BLOCK // WORD * TABLE + place * WORD + column % WORD]
    right[_END], right[_TOTAL], right[_SLOT] = left[_END], left[_TOTAL] - total, new
    left[_END] = right[_START] = _partition(growth, left)
    left[_TOTAL] = total
    left[_DEPTH] = right[_DEPTH] = left[_DEPTH] + 1
    left[_SETS] = right[_SETS] = left[_SETS] & rules.sets[column]


@inner_kernel
def _fill_children(growth: Growth, left: np.ndarray, right: np.ndarray, width: int) -> None:
    """The smaller one is counted, and the larger is what remains of their parent."""
    small, large = left, right
    if right[_END] - right[_START] < left[_END] - left[_START]:
        small, large = right, left
    large[_SLOT], small[_SLOT] = left[_SLOT], right[_SLOT]
    _fill_histogram(growth, small, width)
    for block in range(len(growth.cells)):
        whole, part = growth.histograms[large[_SLOT], block], growth.histograms[small[_SLOT], block]
        for cell in range(CELLS):
            whole[cell] -= part[cell]


@inner_kernel
def grow(
    growth: Growth,
    count: int,
    rules: Rules,
    width: int,
    depth: int,
    penalty: np.float32,
    least: np.float32,
    shift: int,
    tree: np.ndarray,
    split_gains: np.ndarray,
) -> int:
    """Fill `tree` from a sample of `count` rows, whose bins were cut with this `shift`. Returns its splits."""
    leaves, gains = growth.leaves, growth.gains
    root, total = leaves[0], 0
    for row in range(count):
        growth.order[row] = row
        total += growth.pairs[row]
    root[_START], root[_END], root[_TOTAL], root[_DEPTH], root[_SETS], root[_SLOT] = 0, count, total, 0, -1, 0
    _fill_histogram(growth, root, width)
    _find_split(growth, 0, rules, width, penalty, least)
    for split in range(len(tree)):
        number = 0
        for other in range(1, split + 1):
            number = other if gains[other] > gains[number] else number
        if not gains[number] > 0:
            return split
        leaf, split_gains[split] = leaves[number], gains[number]
        tree[split, LEAF], tree[split, COLUMN] = number, leaf[_COLUMN]
        tree[split, THRESHOLD] = (leaf[_BIN] + 1) * CODES_A_BIN - 1 - shift
        _divide(growth, number, split + 1, rules)
        gains[number] = gains[split + 1] = 0
        if leaf[_DEPTH] < depth and split + 1 < len(tree):
            _fill_children(growth, leaf, leaves[split + 1], width)
            _find_split(growth, number, rules, width, penalty, least)
            _find_split(growth, split + 1, rules, width, penalty, least)
    return len(tree)


@inner_kernel
def route(tree: np.ndarray, codes: np.ndarray, leaves: np.ndarray) -> None:
    """Write each row's leaf. Every split looks at every row, but at a vector of them at a time."""
    for first in range(0, len(leaves), _ROWS_AT_ONCE):
        own = leaves[first : first + _ROWS_AT_ONCE]
        for row in range(len(own)):
            own[row] = 0
        for split in range(len(tree)):
            column, threshold = codes[tree[split, COLUMN]][first:], np.uint8(tree[split, THRESHOLD])
            leaf, new = np.uint8(tree[split, LEAF]), np.uint8(split + 1)
            for row in range(len(own)):
                own[row] = np.uint8(
                    own[row] + (new - leaf) * ((own[row] == leaf) & (column[row] > threshold))
                )
