"""Harrell's concordance index, the metric of a survival target."""

from typing import Any

import numpy as np

from featsift.data.target.survival import as_survival, risks_of
from featsift.kernels.jit import kernel

TIED_RISKS = 1e-8  # risks this close tie, as in scikit-survival


def concordance(y: np.ndarray, risk: Any, sample_weight: np.ndarray | None = None) -> float:
    """The share of comparable pairs in which the row with the higher `risk` has its event first.

    `y` is a structured array of (event, time). A pair is comparable if one row is known to have outlived the
    other; it weighs the product of their weights, and counts half if the risks tie. NaN if there is no such pair.
    """
    risks = np.array(risk, dtype=np.float64).reshape(1, len(y))
    return float(concordances(y, risks, sample_weight)[0])


def concordance_scorer(model: Any, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    """The scoring "concordance", for a model whose `predict` gives risks."""
    return concordance(y, risks_of(model, X), sample_weight)


def concordances(y: np.ndarray, risks: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """`concordance` for each row of `risks`, in O(n log n)."""
    target = as_survival(y)
    event, time = target.event, target.time
    weights = np.ones(len(y)) if weights is None else np.array(weights, dtype=np.float64)
    # Longest time first, and the censored before the events of their time: an event is outlived by a prefix.
    keys = event - 2 * np.unique(time, return_inverse=True)[1]
    _, place = np.unique(keys, return_inverse=True)
    pairs = (weights * event) @ np.append(0.0, np.bincount(place, weights).cumsum())[place]
    if not pairs:
        return np.full(len(risks), np.nan)
    risks = np.ascontiguousarray(risks)
    right = _concordant_weight(risks, np.argsort(risks, axis=1), place, weights * event, weights)
    return np.where(np.isfinite(risks).all(axis=1), right / pairs, np.nan)


@kernel
def _concordant_weight(
    risks: np.ndarray, orders: np.ndarray, place: np.ndarray, events: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Rows enter a Fenwick tree over `place` by rising risk. One sweep leaves out tied risks, one counts them."""
    result, tree = np.zeros(len(risks)), np.empty(len(place) + 1)
    for subset in range(len(risks)):
        risk, order = risks[subset], orders[subset]
        for with_ties in range(2):
            for node in range(len(tree)):
                tree[node] = 0.0
            entered = 0
            for row in order:
                if events[row] == 0:
                    continue
                while entered < len(order):
                    other = order[entered]
                    excess = risk[other] - risk[row]
                    if excess > TIED_RISKS if with_ties else excess >= -TIED_RISKS:
                        break
                    node = place[other] + 1
                    while node < len(tree):
                        tree[node] += weights[other]
                        node += node & -node
                    entered += 1
                node = place[row]
                while node > 0:
                    result[subset] += events[row] * tree[node] / 2
                    node -= node & -node
    return result
