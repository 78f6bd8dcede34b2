"""From all units to the few that the model needs, by fits alone. No subset is cross-validated here."""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from scipy.special import ndtri

from featsift.strategies.guided.fitting import FitFailed, FitResult, ModelFit
from featsift.strategies.guided.pooling import PooledEffects
from featsift.strategies.guided.proxy import ProxyGains
from featsift.strategies.guided.screening import FirstScreen, Screen
from featsift.strategies.protocol import Compute, Problem, Verdict

Step: TypeAlias = Generator[Compute | Verdict, Any, None]

_NONE = np.empty(0, dtype=np.int64)
_OPEN_POOL = 40  # the candidates that are permuted when no size is given
_MOST_FITTED = 1000  # the first screen cuts wider tables down to this
_FEWEST_ROWS = 5000
_PARTNERS = 6
_MOST_TRIES = 2
_MOST_OPEN_ROUNDS = 40
_NEGLIGIBLE = 0.0005  # of the importance of all candidates
_CREDIT = 0.5  # for a unit to which residuals clearly point; half for one that only goes with the target
_PROBABLY, _CLEARLY = 2.5, 4.0  # z-scores


class Elimination:
    """`kept` are the candidates, best first; `dropped` the other units, the most promising first."""

    def __init__(self, problem: Problem, fits: int, n_screened: int) -> None:
        self._problem, self._fits = problem, fits
        self._n_units = n_units = problem.space.n_units
        self.kept, self.dropped = np.arange(n_units), _NONE
        self.size = 1  # how many of them look needed
        self._tries = np.zeros(n_units, dtype=np.int64)  # how often each was among the permuted
        self._first_gains = np.full(n_units, np.inf)
        self._waiting = np.zeros(n_units, dtype=bool)  # in a pair that the model has yet to learn
        self._turn = 0
        self._has_importances = True
        self.has_signal = False
        self.n_refused = 0  # units without any value in the rows of a fit that failed
        # With one chance in ten that any useless unit passes it
        self._least_z = max(-float(ndtri(0.1 / max(n_units, n_screened))), 2.0)
        # Splits train on each other's test rows, so a pooled z-score varies more than a standard normal.
        self._proof_z = self._least_z + 0.6

    @property
    def ranking(self) -> np.ndarray:
        return np.concatenate([self.kept, self.dropped])

    def verdict(self) -> Verdict:
        space = self._problem.space
        ranking = space.affordable(self.ranking)
        size = min(max(self.size, space.min_size), len(ranking))
        return Verdict(ranking, size, "evidence", prefixes=())

    def proven(self) -> np.ndarray:
        """The units that were significant when they were last tried, the most important first."""
        importance, _, z, _ = self._effects.estimates(np.arange(self._n_units))
        order = np.argsort(-importance, kind="stable")
        return order[((z > self._proof_z) & (importance > 0))[order]]

    def cut(self) -> Step:
        """Down to a pool, by the model's own importances, on samples that grow as the candidates narrow."""
        target = self._problem.space.target
        pool = _OPEN_POOL if target is None else max(math.ceil(1.5 * target), target + 8)
        ((z_scores, pairs, n_splits),) = yield Compute([FirstScreen()])
        screened, self._n_splits = Screen(z_scores, pairs), int(n_splits[0])
        self._effects = PooledEffects(self._n_splits, self._n_units)
        order = np.argsort(-screened.z_scores, kind="stable")
        strong = order[screened.z_scores[order] > self._least_z + 1]
        self._await(screened.pairs, strong, pool // 3)
        paired = joined(np.flatnonzero(self._waiting), _new_units(screened.pairs, strong, pool // 3))[
            : pool // 2
        ]
        self._effects.credit[strong], self._effects.credit[paired] = _CREDIT / 2, _CREDIT
        early = joined(strong[: pool // 2], paired, strong)
        self.kept, self.size = joined(early, order), min(len(early), pool)
        self._keep(max(_MOST_FITTED, 2 * pool))
        yield self.verdict()
        while len(self.kept) > pool:
            gains = yield from self._gains(max(_FEWEST_ROWS, self._problem.n_rows * pool // len(self.kept)))
            width, units = len(self.kept), np.sort(self.kept)
            size = max(pool, width // 3 if width > 6 * pool else width // 2)
            size = pool if size < 1.3 * pool else size
            if np.isinf(self._first_gains).all():
                self._first_gains[units] = gains
            by_gain = units[np.lexsort((-screened.z_scores[units], -gains))]
            self.kept = joined(by_gain[: pool // 2], paired[np.isin(paired, units)], by_gain)
            self._keep(size)
            self.kept = joined(self.kept[np.isin(self.kept, early)], self.kept)
            self.size = int(np.isin(self.kept, early).sum())
            yield self.verdict()
        self._tries[self.kept] = 1

    def refine_to(self, size: int, rounds: int) -> Step:
        """Drop the least important in rounds, while the residuals propose others in their place."""
        start, self.size = len(self.kept), size
        for number in range(1, 2 * rounds + 1):
            left = max(1 - number / rounds, 0.0)
            screens = 1 < number < rounds - 1 or number == rounds - 3
            screened = yield from self._round(
                size, screens, optimism=2 * left if number < rounds - 1 else 0.0
            )
            goal = size + math.ceil((start - size) * left**2)
            goal += int(self._waiting[self.kept].sum()) * (number < rounds - 2)
            harmless = max(int((self._net >= 0).sum()), size)
            self._drop(self.kept[min(goal, harmless) :], careful=number <= rounds)
            self._add_screened(screened, max(2, size // 4, goal - harmless), 2.0)
            if number == rounds - 1:
                self._add_idle(int((self._net[:size] < 0).sum()))
            yield self.verdict()
            if len(self.kept) <= size and (number >= rounds - 1 or size == self._n_units):
                return

    def refine_to_evidence(self) -> Step:
        """Drop and add until every unit is significant on held-out rows, and the residuals offer no more."""
        for _ in range(_MOST_OPEN_ROUNDS):
            screened = yield from self._round(len(self.kept), screens=True)
            importance, error, z, seen = self._effects.estimates(self.kept)
            floor = _NEGLIGIBLE * importance[importance > 0].sum()
            self.has_signal = bool(((z > self._proof_z) & (importance > 0)).any())
            passes = (z > self._proof_z) & (self._net > floor)
            # One that has not been seen on every split stays while it may yet pass, or may matter much.
            may_pass = (
                self._waiting[self.kept]
                | (z > self._least_z * seen / 2)
                | (importance + 2 * error > 100 * floor)
            )
            hopeless = ~passes & ((seen == 1) | ~may_pass | (self._net + 2 * error < floor))
            failing, before = self.kept[hopeless], self.kept
            self.kept, self.size = joined(self.kept[passes], self.kept), int(passes.sum())
            self._drop(failing[failing != self.kept[0]][-max(len(before) // 2, 1) :], careful=True)
            self._add_screened(screened, max(4, len(self.kept) // 4), self._least_z)
            yield self.verdict()
            if (passes | hopeless).all() and set(self.kept) == set(before) and self._turn >= self._n_splits:
                return

    def order_down_to(self, size: int) -> Step:
        """Order the needed units by dropping them in turn, since each one's importance depends on the others."""
        needed = self.size
        self._keep(max(needed, 1))
        self._fits = 1
        while len(self.kept) > size:
            self._drop(self.kept[min(len(self.kept) * 4 // 5, len(self.kept) - 1) :], careful=True)
            if len(self.kept) > 1:
                yield from self._round(0)
            yield self.verdict()

    def _fit(self, fits: list[ModelFit]) -> Generator[Compute, Any, list[FitResult] | None]:
        """None if the model refused some units, which are then no longer candidates."""
        results = yield Compute(fits)
        failures = [result for result in results if not isinstance(result, tuple)]
        if not failures:
            return [FitResult(*result) for result in results]
        reasons = [str(one[0]) for one in failures if one.dtype.kind == "U"]
        refused = np.isin(self.kept, [unit for one in failures if one.dtype.kind != "U" for unit in one])
        if refused.all() or not refused.any():
            raise FitFailed(*reasons[:1])
        self.n_refused += int(refused.sum())
        self._tries[self.kept[refused]] = _MOST_TRIES
        self.kept, self.dropped = self.kept[~refused], np.append(self.dropped, self.kept[refused])
        return None

    def _gains(self, rows: int) -> Generator[Compute, Any, np.ndarray]:
        """Of the candidates, in the table's order."""
        while self._has_importances:
            if results := (yield from self._fit([ModelFit(np.sort(self.kept), 0, rows)])):
                if len(results[0].gains):
                    return results[0].gains
                self._has_importances = False
        return (yield Compute([ProxyGains(np.sort(self.kept), rows)]))[0]

    def _round(
        self, size: int, screens: bool = False, optimism: float = 0.0
    ) -> Generator[Compute, Any, Screen | None]:
        """Fit the candidates on the next splits, and sort them by importance plus `optimism` standard errors.

        Those that are clearly among the best `size` are not permuted again.
        """
        effects, units, best = self._effects, np.sort(self.kept), self.kept[: size * 2 // 3]
        importance, _, z, seen = effects.estimates(best)
        to_permute = np.setdiff1d(units, best[(z > _CLEARLY) & (importance > 0) & (seen > 0)])
        splits = [(self._turn + one) % self._n_splits for one in range(min(self._fits, self._n_splits))]
        self._turn += len(splits)
        fits = [ModelFit(units, split, self._problem.n_rows, to_permute) for split in splits]
        screens = screens and len(self._barred()) < self._n_units
        if screens:
            fits[0] = replace(fits[0], partners=self.kept[:_PARTNERS])
        results = yield from self._fit(fits)
        if results is None:
            return (yield from self._round(size, screens, optimism))
        effects.record(units, dict(zip(splits, results, strict=True)))
        net = effects.net_importance(self._problem.space, self.kept, optimism)
        importance, error, z, _ = effects.estimates(self.kept)
        shown = (z > _PROBABLY) & (net > 0)
        self._waiting[self.kept[importance < -2 * error]] = False
        if screens:
            self._await(results[0].pairs, self.kept[shown], max(2, size // 3))
        if len(results[0].gains) and shown.any() and self._problem.space.spendable == np.inf:
            net = np.where(self._waiting[self.kept], np.maximum(net, 0.99 * net[shown].min()), net)
        self.kept, self._net = self.kept[np.argsort(-net, kind="stable")], np.sort(net)[::-1]
        if not screens:
            return None
        z_scores = results[0].z_scores.copy()
        z_scores[units] = -np.inf
        return Screen(z_scores, results[0].pairs)

    def _await(self, pairs: np.ndarray, shown: np.ndarray, count: int) -> None:
        """Trees miss a pair that acts only as a product while many columns compete with it. So it gets time,
        and ranks just below the units that are significant.
        """
        self._waiting[_new_units(pairs[~np.isin(pairs, shown).any(axis=1)], _NONE, count)] = True

    def _keep(self, size: int) -> None:
        self.kept, self.dropped = self.kept[:size], np.concatenate([self.kept[size:], self.dropped])

    def _drop(self, units: np.ndarray, careful: bool) -> None:
        """From the last. If `careful`, a unit stays whose substitute has just gone: each hid the other's importance."""
        spared: set[int] = set()
        for unit in units[::-1].tolist():
            if not (careful and unit in spared):
                spared.update(self._effects.close_to(unit).tolist())
                self.kept, self.dropped = self.kept[self.kept != unit], np.append(unit, self.dropped)
        self._effects.discount(np.array(sorted(spared), dtype=np.int64))

    def _barred(self) -> np.ndarray:
        return joined(self.kept, np.flatnonzero(self._tries >= _MOST_TRIES))

    def _add_screened(self, screened: Screen | None, count: int, least_z: float) -> None:
        if screened is None:
            return
        barred = self._barred()
        z_scores = screened.z_scores - (self._tries > 0)  # one that was dropped needs more to come back
        order = np.argsort(-z_scores, kind="stable")
        order = order[(z_scores[order] > least_z) & ~np.isin(order, barred)][:count]
        paired = _new_units(screened.pairs, barred, count)
        self._effects.credit[joined(paired, order[z_scores[order] > self._least_z + 1])] = _CREDIT
        self._add(joined(paired, order))

    def _add_idle(self, count: int) -> None:
        """Where the size must be filled, units that the model ignores do less harm than those that it overfits."""
        untried = self.dropped[
            (self._tries[self.dropped] == 0) & np.isfinite(self._first_gains[self.dropped])
        ]
        self._add(untried[np.argsort(self._first_gains[untried], kind="stable")[:count]])

    def _add(self, units: np.ndarray) -> None:
        self._tries[units] += 1
        self.kept, self.dropped = np.append(self.kept, units), self.dropped[~np.isin(self.dropped, units)]


def joined(*parts: np.ndarray) -> np.ndarray:
    """Each unit where it first appears."""
    return np.array(list(dict.fromkeys(np.concatenate(parts).tolist())), dtype=np.int64)


def _new_units(pairs: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
    """About `count` members of the first pairs, without the `known` ones."""
    new: list[int] = []
    for pair in pairs.tolist():
        if len(new) < count:
            new += [unit for unit in pair if unit >= 0 and unit not in new and unit not in known]
    return np.array(new, dtype=np.int64)
