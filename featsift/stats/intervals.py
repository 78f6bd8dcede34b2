"""95% intervals for a held-out score, and for its differences from the baselines' scores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from featsift.cancelling import checkpoint

_TAIL = 0.025
_BLOCKS, _FEWEST_BLOCKS = 20, 5
_MANY_ROWS = 20_000
_RAREST_IN_A_BLOCK = 20
_SHARES = (
    "accuracy",
    "average_precision",
    "balanced_accuracy",
    "concordance",
    "f1",
    "jaccard",
    "ndcg",
    "precision",
    "recall",
    "roc_auc",
    "top_k_accuracy",
)

Interval = tuple[float, float]


class Estimate(NamedTuple):
    """A score, and values that scatter about it: the folds' scores, or those of blocks of rows."""

    score: float
    parts: list[float]


def half_width(parts: np.ndarray, overlap: float) -> float | None:
    """Student's t, with the variance that Nadeau and Bengio (2003) give for folds that share training rows.

    `overlap` is the ratio of test rows to training rows, or 0 for independent parts.
    """
    count = len(parts)
    if count < 2 or not np.isfinite(parts).all():
        return None
    return float(stdtrit(count - 1, 1 - _TAIL) * np.sqrt((1 / count + overlap) * np.var(parts, ddof=1)))


def least_half_width(blocks: list[float], n_folds: int, overlap: float, share: float) -> float:
    """A few folds may agree by luck. This puts the rows' own sampling variance in the place of theirs.

    `blocks` are of all tested rows together, of which a fold has this `share`.
    """
    if len(blocks) < 2:
        return 0.0
    of_a_fold = np.var(blocks, ddof=1) / len(blocks) / share
    return float(ndtri(1 - _TAIL) * np.sqrt((1 / n_folds + overlap) * of_a_fold))


def score_interval(
    estimate: Estimate, overlap: float, scoring: str, n_rows: int, least: float = 0.0
) -> Interval | None:
    """Within the metric's range. `n_rows` distinct rows were tested; `least` is the least half-width."""
    half = half_width(np.array(estimate.parts), overlap)
    if half is None:
        return None
    half = max(half, least)
    low, high = estimate.score - half, estimate.score + half
    if estimate.score > 1 or (estimate.score < 0 and scoring.startswith(_SHARES)):
        return low, high  # a model's own `score` may be any metric
    if scoring.startswith(_SHARES):
        # Perfect folds have no variance, yet so many rows show no more than this (Clopper and Pearson).
        return max(min(low, _TAIL ** (1 / n_rows)), 0.0), min(high, 1.0)
    if scoring.startswith("neg_"):
        return low, min(high, 0.0)
    return low, min(high, 1.0) if scoring in ("r2", "explained_variance") else high


def difference_interval(
    own: Estimate, interval: Interval | None, other: Estimate, overlap: float
) -> Interval | None:
    """Paired: the parts of both are of the same rows. `interval` is that of `own`."""
    value = own.score - other.score
    if interval is None or len(own.parts) != len(other.parts):
        return None
    if np.ptp(other.parts) < 1e-12:  # as the AUC of no features, which is known exactly
        return interval[0] - other.score, interval[1] - other.score
    half = half_width(np.subtract(own.parts, other.parts), overlap)
    return None if half is None else (value - half, value + half)


def block_values(score: Callable[[np.ndarray], float], units: np.ndarray, strata: np.ndarray) -> list[float]:
    """Nearly independent values whose mean varies as the score of all these rows does, for any metric.

    `score` takes positions among the rows. `units` names each row's group; the groups are dealt into random
    blocks. Large blocks are each scored alone, which costs one pass. Otherwise these are the pseudo-values of
    the delete-a-block jackknife.
    """
    codes = np.unique(units, return_inverse=True)[1]
    n_rows, n_units = len(codes), int(codes.max()) + 1
    sizes = np.unique(strata, return_counts=True)[1]
    if n_units < 2 or (len(sizes) == 2 and sizes.min() < 2):
        return []
    large = min(_BLOCKS, int(sizes.min()) // _RAREST_IN_A_BLOCK)
    alone = n_rows >= _MANY_ROWS and n_units >= _MANY_ROWS // 10 and large >= _FEWEST_BLOCKS
    count = large if alone else min(n_units, _BLOCKS if n_rows < _MANY_ROWS else _BLOCKS // 2)
    blocks = (np.random.default_rng(0).permutation(n_units) % count)[codes]
    values = np.empty(count)
    for block in range(count):
        checkpoint()
        values[block] = score(np.flatnonzero((blocks == block) == alone))
    if not np.isfinite(values).all():
        return []
    return (values if alone else count * values.mean() - (count - 1) * values).tolist()
