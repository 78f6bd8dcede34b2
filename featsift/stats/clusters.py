"""From posterior draws to disjoint clusters, each likely to hold a needed unit; after Spector and Janson's BLiP."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

MOST_MEMBERS = 20
LEAST_CORRELATION = 0.5  # of a member with the first
_LEAST_GAIN = 0.003  # in its cluster's chance, that a member must bring
_SMALL_ERROR = 0.02
_LEAST_CHANCE = 0.05  # of a first member


class Cluster(NamedTuple):
    members: list[int]  # the likeliest first
    hits: np.ndarray  # for each draw, whether it has one of them

    @property
    def error(self) -> float:
        return 1 - float(self.hits.mean())


def inclusions(drawn: np.ndarray, n_units: int) -> sparse.csc_array:
    """Shape (draws, units), from each draw's units and -1 for none."""
    rows, slots = np.nonzero(drawn >= 0)
    return sparse.csc_array((np.ones(len(rows), bool), (rows, drawn[rows, slots])), (len(drawn), n_units))


def clusters_of(included: sparse.csc_array, closeness: Callable[[int], np.ndarray]) -> list[Cluster]:
    """The surest first. Each grows from the likeliest unit that is left, until its error is small."""
    chances, found = included.mean(axis=0), list[Cluster]()
    is_free = chances >= _LEAST_GAIN
    for first in np.argsort(-chances, kind="stable")[: (chances >= _LEAST_CHANCE).sum()].tolist():
        if not is_free[first]:
            continue
        near = np.flatnonzero(is_free & (closeness(first) >= LEAST_CORRELATION) & (chances <= chances[first]))
        members, hits, theirs = [first], included[:, [first]].toarray()[:, 0], included[:, near].T
        while len(members) < MOST_MEMBERS and 1 - hits.mean() > _SMALL_ERROR:
            gains = theirs @ (~hits / len(hits))
            if gains.max(initial=0) < _LEAST_GAIN:
                break
            members.append(int(near[gains.argmax()]))
            hits = hits | included[:, members[-1:]].toarray()[:, 0]
        if hits.mean() > 0.5:
            is_free[members] = False
            found.append(Cluster(members, hits))
    return sorted(found, key=lambda one: one.error)


def with_singles(clusters: list[Cluster], errors: dict[int, float], n_draws: int) -> list[Cluster]:
    """Units with errors from another test take the place of their clusters, if they are surer."""
    for unit, error in errors.items():
        if all(one.error > error for one in clusters if unit in one.members):
            clusters = [one for one in clusters if unit not in one.members]
            clusters.append(Cluster([unit], np.full(n_draws, 1 - error)))
    return clusters


def q_values_of(errors: np.ndarray) -> np.ndarray:
    """The expected false share of each list that ends at a cluster, from their chances of being false."""
    return np.maximum.accumulate(np.cumsum(errors) / np.arange(1, len(errors) + 1))


def is_steady(clusters: list[Cluster], n_chains: int, rate: float) -> bool:
    """Whether, by the chains' disagreement, each q-value is known closely or lies clearly on one side of `rate`."""
    misses = np.array([1 - one.hits.reshape(n_chains, -1).mean(axis=1) for one in clusters]).reshape(
        -1, n_chains
    )
    each = np.cumsum(misses, axis=0) / np.arange(1, len(misses) + 1)[:, None]
    errors = each.std(axis=1, ddof=1) / np.sqrt(n_chains)
    return bool((errors <= np.maximum(rate, np.abs(each.mean(axis=1) - rate)) / 3).all())
