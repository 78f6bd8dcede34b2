"""Each unit's importance, from the permutation effects of recent fits on several splits."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from featsift.strategies.guided.fitting import FitResult
from featsift.strategies.guided.permutation import CLOSE
from featsift.strategies.space import SearchSpace

_FADING = 0.85  # a round, since the other units have changed meanwhile
# A refit spends on other units some of the splits that it saves, so it overfits less only by a part.
_RESPENT = 0.4


class Estimates(NamedTuple):
    importance: np.ndarray  # what a refit without the unit would lose, shrunk where that is uncertain
    error: np.ndarray  # its standard error
    z: np.ndarray  # of what its permutation loses
    seen: np.ndarray  # the share of the splits that say so


class PooledEffects:
    def __init__(self, n_splits: int, n_units: int) -> None:
        self._measured = np.zeros((n_splits, n_units, 3))
        self._weights = np.zeros((n_splits, n_units))
        self._units, self._overlap = np.empty(0, dtype=np.int64), np.empty((0, 0))
        # The prior: the share of the model's reliance on a unit that counts as importance where fits leave it open
        self.credit = np.zeros(n_units)

    def record(self, units: np.ndarray, fits: dict[int, FitResult]) -> None:
        """One round: the same `units`, tried on these splits."""
        new = units[~np.isin(units, self._units)]
        self._weights *= _FADING
        self._units, self._overlap = units, next(iter(fits.values())).overlap
        self.discount(np.concatenate([new, *map(self.close_to, new)]))
        for split, result in fits.items():
            known = ~np.isnan(result.effects[:, 0])
            self._measured[split, units[known]] = result.effects[known]
            self._weights[split, units[known]] = 1.0

    def close_to(self, unit: int) -> np.ndarray:
        """Its substitutes among the units of the last fit."""
        if unit not in self._units:
            return self._units[:0]
        return self._units[self._overlap[np.searchsorted(self._units, unit)] > CLOSE]

    def discount(self, units: np.ndarray) -> None:
        """Trust their effects less: they were measured beside a unit that has since come or gone."""
        self._weights[:, units] *= 0.1

    def estimates(self, units: np.ndarray) -> Estimates:
        weights = self._weights[:, units]
        shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
        refit, permuted, variances = np.moveaxis(self._measured[:, units], 2, 0)
        importance, lost = (shares * refit).sum(axis=0), (shares * permuted).sum(axis=0)
        variance = (shares**2 * variances).sum(axis=0) + 1e-300
        # The importance lies between plus and minus the model's reliance on the unit, which is well measured.
        reliance = np.abs(lost - importance)
        importance += _RESPENT * reliance
        trust = reliance**2 / (reliance**2 + variance)
        shrunk = trust * importance + (1 - trust) * reliance * self.credit[units]
        return Estimates(
            shrunk, np.sqrt(trust * variance), lost / np.sqrt(variance), (weights > 0.15).mean(axis=0)
        )

    def net_importance(self, space: SearchSpace, units: np.ndarray, optimism: float) -> np.ndarray:
        """Importance plus `optimism` standard errors, less the cost if `max_cost` binds."""
        estimates = self.estimates(units)
        importance = estimates.importance + optimism * estimates.error
        if space.costs is None or not (price := _price(space, space.costs[units], importance)):
            return importance
        costs = space.costs[units]
        net = importance - price * costs
        losers = np.argsort(-net, kind="stable")[space.target or (net > 0).sum() :]
        for (
            one
        ) in losers:  # of substitutes that both lose, the dearer goes first, and the other's importance shows
            for other in losers[np.isin(units[losers], self.close_to(units[one]))]:
                if costs[one] > costs[other] and net[one] > net[other]:
                    net[[one, other]] = net[[other, one]]
        return net


def _price(space: SearchSpace, costs: np.ndarray, importance: np.ndarray) -> float:
    """The least importance to charge for each unit of money, so that the best units are within `max_cost`."""

    def is_enough(price: float) -> bool:
        net = importance - price * costs
        return (
            costs[np.argsort(-net, kind="stable")[: space.target or (net > 0).sum()]].sum() <= space.spendable
        )

    if is_enough(0.0):
        return 0.0
    prices = (np.abs(importance).max() or 1.0) / costs.max() * np.geomspace(1e-6, 1e6, 1000)
    return float(prices[min(bisect_left(prices, True, key=is_enough), len(prices) - 1)])
