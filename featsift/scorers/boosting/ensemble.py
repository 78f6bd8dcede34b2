"""Boosting: rounds of one tree for each output."""

from typing import NamedTuple

import numpy as np

from featsift.data.target.loss import Loss, derivatives
from featsift.kernels.jit import inner_kernel
from featsift.kernels.simd import FLOATS, load, look_up_few, store
from featsift.kernels.vectors import aligned
from featsift.scorers.boosting.histograms import BLOCK, LOW_HALF, WORD
from featsift.scorers.boosting.sample import Scales, draw_rows, pack_rows, scales_of
from featsift.scorers.boosting.tree import CODES_A_BIN, Growth, Rules, grow, new_growth, route

MOST_LEAVES = 32  # their values fit in two vectors
RATE = 0.5
# A leaf's curvature gets this much added, and must be this much by itself. Weights have a mean of 1.
PENALTY, LEAST_CURVATURE = 10.0, 1.0
LONGEST_STEP = 3.0  # Newton's step for a pure leaf of a rare class would be the inverse of its share
SAMPLE = 50.0  # a tree is grown on this many times the root of the rows' effective number

_EACH_BYTE, _BIN_BITS, _PLACES = map(np.uint64, (0x0101010101010101, 0xF8F8F8F8F8F8F8F8, 0x0706050403020100))
_COPIES = 8  # of the leaves' sums, so that neighbouring rows of one leaf do not wait for each other


class Trees(NamedTuple):
    """Each array begins (rounds, outputs). Their shapes say how large the ensemble is."""

    splits: np.ndarray  # -1 where a tree has stopped short
    n_splits: np.ndarray
    gains: np.ndarray  # of the splits
    values: np.ndarray  # of the leaves


def new_trees(n_rounds: int, n_outputs: int, n_leaves: int) -> Trees:
    return Trees(
        np.full((n_rounds, n_outputs, n_leaves - 1, 3), -1, np.int32),
        np.zeros((n_rounds, n_outputs), np.int64),
        np.zeros((n_rounds, n_outputs, n_leaves - 1), np.float32),
        np.zeros((n_rounds, n_outputs, MOST_LEAVES), np.float32),
    )


class Scratch(NamedTuple):
    """All that a fit writes to. Arrays have a value for each row of the table."""

    words: np.ndarray  # uint64 (words, rows): the codes of eight columns side by side
    residuals: np.ndarray
    curvatures: np.ndarray
    chances: np.ndarray
    sampled: np.ndarray
    pairs: np.ndarray
    leaves: np.ndarray
    sums: np.ndarray  # (_COPIES, leaves)
    growth: Growth


def new_scratch(n_outputs: int, n_rows: int, n_blocks: int) -> Scratch:
    return Scratch(
        aligned((n_blocks * BLOCK // WORD, n_rows), np.uint64),
        aligned((n_outputs, n_rows), np.float32),
        aligned((n_outputs, n_rows), np.float32),
        aligned((n_rows,), np.float32),
        np.empty(n_rows, np.uint32),
        aligned((n_rows,), np.int64),
        aligned((n_rows,), np.uint8),
        np.empty((_COPIES, MOST_LEAVES), np.int64),
        new_growth(n_blocks, n_rows, MOST_LEAVES),
    )


@inner_kernel
def _interleave(codes: np.ndarray, words: np.ndarray) -> None:
    for column in range(len(codes)):
        own, word, shift = codes[column], words[column // WORD], np.uint64(8 * (column % WORD))
        for row in range(len(own)):
            word[row] = (word[row] if shift else np.uint64(0)) | np.uint64(own[row]) << shift


@inner_kernel
def _cut_sample(words: np.ndarray, rows: np.ndarray, shift: int, cells: np.ndarray) -> None:
    """From codes to cells, eight at a time. Each round shifts the bins' edges, so the ensemble can cut at any code."""
    added = np.uint64(shift) * _EACH_BYTE
    for number in range(len(words)):
        word, into, half = words[number], cells[number // 2].view(np.uint64), np.uint64(number % 2)
        for place in range(len(rows)):
            into[place, half] = (word[rows[place]] + added) & _BIN_BITS | _PLACES


@inner_kernel
def newton_step(residual: float, curvature: float) -> float:
    """The value of a leaf with these sums."""
    return min(max(RATE * residual / (curvature + PENALTY), -LONGEST_STEP), LONGEST_STEP)


@inner_kernel
def _fit_leaves(scratch: Scratch, scales: Scales, values: np.ndarray) -> None:
    """Newton's step for each leaf, from all rows."""
    sums, leaves, pairs = scratch.sums, scratch.leaves, scratch.pairs
    for copy in range(_COPIES):
        for leaf in range(MOST_LEAVES):
            sums[copy, leaf] = 0
    for first in range(np.uint64(len(leaves) // _COPIES)):
        for copy in range(np.uint64(_COPIES)):
            row = first * np.uint64(_COPIES) + copy
            sums[copy, leaves[row]] += pairs[row]
    for leaf in range(MOST_LEAVES):
        total = 0
        for copy in range(_COPIES):
            total += sums[copy, leaf]
        residual = (total >> 32) / np.float64(scales.residual)
        values[leaf] = newton_step(residual, (total & LOW_HALF) / np.float64(scales.curvature))


@inner_kernel
def _add_tree(
    scratch: Scratch,
    codes: np.ndarray,
    rules: Rules,
    draws: np.ndarray,
    depth: int,
    trees: Trees,
    number: int,
    output: int,
) -> None:
    """Grow and fit it. Each row's leaf is left in `scratch`."""
    residuals, curvatures, growth = scratch.residuals[output], scratch.curvatures[output], scratch.growth
    scales, shift = scales_of(residuals, curvatures), 3 * number % CODES_A_BIN
    size, drawn = SAMPLE * np.sqrt(np.float64(scales.rows)), (scratch.chances, scratch.sampled, growth.pairs)
    count = draw_rows(residuals, curvatures, scales, draws, number, size, *drawn)
    _cut_sample(scratch.words[: -(-len(codes) // WORD)], scratch.sampled[:count], shift, growth.cells)
    tree, gains = trees.splits[number, output], trees.gains[number, output]
    limits = np.float32(PENALTY) * scales.curvature, np.float32(LEAST_CURVATURE) * scales.curvature
    n_splits = trees.n_splits[number, output] = grow(
        growth, count, rules, len(codes), depth, *limits, shift, tree, gains
    )
    for split in range(n_splits):
        gains[split] *= scales.curvature / scales.residual / scales.residual
    route(tree[:n_splits], codes, scratch.leaves)
    pack_rows(residuals, curvatures, scales, scratch.pairs)
    _fit_leaves(scratch, scales, trees.values[number, output])


@inner_kernel
def boost(
    codes: np.ndarray,
    rules: Rules,
    loss: Loss,
    weights: np.ndarray,
    draws: np.ndarray,
    depth: int,
    scratch: Scratch,
    trees: Trees,
    kept: int,
    margins: np.ndarray,
) -> None:
    """Add the trees to `margins`. Those of the first `kept` rounds are there; the others are grown.

    `codes` is (columns, rows). Rows without weight are only predicted.
    """
    if kept < len(trees.splits):
        _interleave(codes, scratch.words)
    for number in range(len(trees.splits)):
        if number >= kept:
            derivatives(loss, margins, weights, scratch.residuals, scratch.curvatures)
        for output in range(len(margins)):
            if number >= kept:
                _add_tree(scratch, codes, rules, draws, depth, trees, number, output)
            else:
                route(trees.splits[number, output, : trees.n_splits[number, output]], codes, scratch.leaves)
            own, values = margins[output], trees.values[number, output]
            for row in range(0, len(own), FLOATS):
                store(own, row, load(own, row) + look_up_few(values, scratch.leaves, row))
