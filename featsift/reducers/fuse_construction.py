"""Feature construction by FUSE's tree search, which Gaudel and Sebag (2010) name as future work."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from math import log, sqrt
from typing import TypeAlias

import numpy as np
from pydantic import Field

from featsift.cancelling import checkpoint
from featsift.data.sampling import random_rows
from featsift.reducers.construction import Construction, KeptFormulas
from featsift.reducers.formulas import OPERATORS, Formula, evaluate

SYMBOLS = list(OPERATORS)
FINISH = "finish"  # the action that ends a formula with the best column
LAST_COLUMNS = 64  # the most that are tried in that place
FINALISTS = 200  # scored again on all rows
WIDENING = 0.7
BRANCHING = 0.3  # the chance of an operator, in the random phase
GUIDED = 0.3  # the chance that the random phase takes the best of several columns by RAVE

Action: TypeAlias = str | int
# A place still to be filled: its depth, and the operator above it.
Slot: TypeAlias = tuple[int, str]


@dataclass
class Prefix:
    """A prefix of a formula, and the rewards of the iterations that passed through it."""

    visits: int = 0
    total: float = 0.0
    squares: float = 0.0
    children: dict[Action, "Prefix"] = field(default_factory=dict)
    n_columns: int = 0  # how many of its arms are columns
    spent: bool = False  # every formula that begins so has been scored

    def bound(self, log_visits: float, best: float, exploration: float) -> float:
        """UCB1-tuned, with the rewards divided by the best so far."""
        mean, share = self.total / self.visits / best, exploration * log_visits / self.visits
        variance = max(self.squares / self.visits / best**2 - mean**2, 0.0)
        return mean + sqrt(share * min(0.25, variance + sqrt(share)))


class Rewards:
    """Squared correlations with the residual, on some rows, of a formula with each of many last columns."""

    def __init__(self, kept: KeptFormulas, rows: np.ndarray) -> None:
        self._shares = kept.shares[rows] / kept.shares[rows].sum()
        residuals = kept.residuals[:, rows] - (kept.residuals[:, rows] @ self._shares)[:, None]
        spreads = np.sqrt(residuals**2 @ self._shares)
        self._residuals = (residuals * self._shares / np.maximum(spreads, 1e-12)[:, None]).T
        self._column = lru_cache(10_000)(lambda column: kept.column(column)[rows])
        self._block = lru_cache(1)(lambda columns: np.array([self._column(one) for one in columns]))

    def of(self, prefix: Formula, columns: tuple[int, ...]) -> np.ndarray:
        block = self._block(columns)
        values = evaluate([*prefix, -1], lambda one: block if one < 0 else self._column(one), block.shape)
        with np.errstate(all="ignore"):
            means = values @ self._shares
            centred = values - means[:, None]
            variances = (centred * centred) @ self._shares
            squares = ((centred @ self._residuals) ** 2).max(axis=1) / variances
        return np.where((variances > 1e-24 * np.maximum(means**2, 1)) & (variances < np.inf), squares, 0.0)


class FormulaTree:
    """One search. `found` holds every formula that ended an iteration, with its reward."""

    def __init__(
        self, settings: "FuseConstruction", rewards: Rewards, n_columns: int, rng: np.random.Generator
    ) -> None:
        self._settings, self._rewards, self._n_columns, self._rng = settings, rewards, n_columns, rng
        self._all_columns = tuple(range(n_columns))
        self.root, self.best = Prefix(), 1e-12
        self.found: dict[tuple[Action, ...], float] = {}
        # RAVE: counts and sums of rewards for each column; under "" anywhere, and otherwise under an operator.
        self.rave: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, n_columns)))

    def iterate(self) -> None:
        prefix: list[Action] = []
        slots, path, uses = [(0, "")], [self.root], list[tuple[str, int]]()
        descending = True
        while True:
            # A new node that lacks only the last column is finished at once, so that short formulas come first.
            descending = descending and (path[-1].visits > 0 or len(slots) == 1)
            if descending:
                action = self._choose(path[-1], slots)
                path.append(path[-1].children[action])
            else:
                action = self._random_action(slots)
            depth, above = slots.pop()
            if action == FINISH:
                break
            prefix.append(action)
            if isinstance(action, str):
                slots += [(depth + 1, action)] * 2
            else:
                uses.append((above, action))
        columns = self._last_columns(above)
        rewards = self._rewards.of(list(prefix), columns)
        last, reward = columns[int(rewards.argmax())], float(rewards.max())
        self.found[(*prefix, last)] = reward
        self.best = max(self.best, reward)
        if descending:
            path[-1].spent = (path[-1].visits + 1) * len(columns) >= self._n_columns
        for node in reversed(path):
            node.visits += 1
            node.total += reward
            node.squares += reward**2
        for operator, column in {*uses, (above, last), *(("", one) for _, one in uses), ("", last)}:
            self.rave[operator][:, column] += 1, reward
        self._close(path)

    def _close(self, path: list[Prefix]) -> None:
        """Mark the nodes below which nothing is left to score."""
        for node in reversed(path[:-1]):
            if not all(child.spent for child in node.children.values()):
                return
            if FINISH not in node.children and node.n_columns < self._n_columns:
                return
            node.spent = True

    def _choose(self, node: Prefix, slots: list[Slot]) -> Action:
        """Operators are always open. Columns open one by one, by RAVE, as the node's visits grow."""
        depth, above = slots[-1]
        if not node.children:
            fixed = [FINISH] * (len(slots) == 1) + SYMBOLS * (depth < self._settings.max_depth)
            node.children = {action: Prefix() for action in fixed}
        arms = [action for action, child in node.children.items() if not child.spent]
        closed = len(slots) > 1 and node.n_columns < self._n_columns
        if closed and (node.n_columns < node.visits**WIDENING or not arms):
            promise = self._promise(above) + 1e-12 * self._rng.random(self._n_columns)
            promise[[action for action in node.children if isinstance(action, int)]] = -np.inf
            column = int(promise.argmax())
            node.children[column] = Prefix()
            node.n_columns += 1
            return column
        for action in arms:
            if not node.children[action].visits:
                return action
        log_visits, exploration = log(node.visits), self._settings.c_e
        return max(arms, key=lambda action: node.children[action].bound(log_visits, self.best, exploration))

    def _promise(self, operator: str) -> np.ndarray:
        """Each column's mean reward under this operator, shrunk to its mean anywhere. An unseen one is best."""
        counts, sums = self.rave[""]
        anywhere = np.where(counts > 0, sums / np.maximum(counts, 1), self.best)
        counts, sums = self.rave[operator]
        return (sums + 3 * anywhere) / (counts + 3)

    def _random_action(self, slots: list[Slot]) -> Action:
        (depth, above), rng = slots[-1], self._rng
        if depth < self._settings.max_depth and rng.random() < BRANCHING:
            return SYMBOLS[int(rng.random() * len(SYMBOLS))]
        if len(slots) == 1:
            return FINISH
        if rng.random() >= GUIDED:
            return int(rng.random() * self._n_columns)
        rivals = rng.integers(self._n_columns, size=1 + self._n_columns // 3)
        return int(rivals[self._promise(above)[rivals].argmax()])

    def _last_columns(self, operator: str) -> tuple[int, ...]:
        """All, or on a wide table the most promising and as many at random."""
        if self._n_columns <= LAST_COLUMNS:
            return self._all_columns
        half = LAST_COLUMNS // 2
        best = np.argpartition(-self._promise(operator), half)[:half]
        return tuple(np.union1d(best, self._rng.integers(self._n_columns, size=half)).tolist())


class FuseConstruction(Construction):
    """UCT with progressive widening and RAVE, over the prefixes of formulas in Polish notation.

    An action appends an operator or a column. A random phase completes the formula but for its last column,
    where up to 64 are tried at once. The reward is the best one's squared correlation, on `m` rows, with what
    the formulas kept so far leave of the target. Each formula gets a tree of its own, and `iterations`.
    The algorithm is ours: the paper gives none. Formulas hold no constants.
    """

    iterations: int = Field(2000, ge=1)
    max_depth: int = Field(3, ge=1, le=20)
    m: int = Field(300, ge=2)
    c_e: float = Field(1.0, ge=0, allow_inf_nan=False)

    def most_searches(self, wanted: int) -> int:
        return wanted

    def search(self, kept: KeptFormulas, rng: np.random.Generator) -> tuple[list[Formula], bool]:
        rows = random_rows(np.arange(kept.data.n_rows), self.m, int(rng.integers(2**32)))
        tree = FormulaTree(self, Rewards(kept, rows), kept.n_columns, rng)
        while tree.root.visits < self.iterations and not tree.root.spent:
            checkpoint()
            tree.iterate()
        by_reward = sorted(tree.found, key=lambda one: self.parsimony * len(one) - sqrt(tree.found[one]))
        formulas: list[Formula] = [list(one) for one in by_reward]
        formulas[:FINALISTS] = sorted(
            formulas[:FINALISTS], key=lambda one: self.parsimony * len(one) - kept.correlation(one)
        )
        tried = len(formulas) * min(kept.n_columns, LAST_COLUMNS)
        return formulas, kept.adds_more_than_chance(formulas[0], tried)
