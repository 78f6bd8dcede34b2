"""Learning a weighted sum of kernels: one a feature (MKL), or one a set of features (HKL, Bach 2008).

HKL calls such a set a *node*. Few of their kernels are ever built.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np
from pydantic import Field
from scipy import linalg

from featsift.cancelling import checkpoint
from featsift.rankers.embedded.base import Embedded
from featsift.rankers.embedded.design import Design
from featsift.rankers.embedded.svm import fit_svm, squared_distances
from featsift.rankers.protocol import Context, Scores

FLOOR = 1e-12
SETTLED = 1e-4  # a change of the weights, relative to the largest, at which the rounds end
NEGLIGIBLE = 1e-3  # of a kernel's largest eigenvalue
MOST_RANK = 50
GROWTHS = 4
ADDED_AT_ONCE = 10
_BLOCK = 1000  # columns of factors that are multiplied with all the others at a time

Node: TypeAlias = tuple[int, ...]


class Mkl(Embedded):
    """The simplex weights of a sum of one kernel a feature (Xu et al. 2010). Blind to interactions."""

    takes_sparse = False
    counts_levels = False
    most_rows = 2_000

    C: float = Field(1.0, gt=0, allow_inf_nan=False)
    rounds: int = Field(50, ge=1)

    def most_columns(self, n_rows: int) -> int:
        return min(20_000, 120_000_000 // n_rows**2)

    def score_design(self, design: Design, context: Context) -> Scores:
        X, costs = design.X, self.C * design.weights
        kernels = np.empty((len(design.features), len(X), len(X)))  # RBF, of unit width
        for kernel, block in zip(kernels, design.blocks(), strict=True):
            np.exp(-squared_distances(X[:, block], X[:, block]) / 2, out=kernel)

        def fit(y: np.ndarray) -> np.ndarray:
            shares = np.full(len(kernels), 1 / len(kernels))
            for _ in range(self.rounds):
                a, _ = fit_svm(np.tensordot(shares, kernels, 1), y, costs, design.svm)
                norms = shares * np.sqrt(np.maximum(np.tensordot(kernels, np.outer(a, a)), FLOOR))
                last, shares = shares, norms / norms.sum()
                if np.abs(shares - last).max() < SETTLED * shares.max():
                    break
            return shares

        return Scores(design.spread(np.sum(list(context.map(fit, design.targets)), axis=0)))


def _compressed(factor: np.ndarray) -> np.ndarray:
    """The fewest columns F for which FF' is nearly that of `factor`."""
    values, vectors = np.linalg.eigh(factor.T @ factor)
    count = np.clip(np.count_nonzero(values > NEGLIGIBLE * values[-1]), 1, MOST_RANK)
    return factor @ vectors[:, -count:]


def kernel_factor(X: np.ndarray) -> np.ndarray:
    """F for which FF' is nearly the centred RBF kernel of unit width, by incomplete Cholesky factorisation."""
    factor, left = np.zeros((len(X), MOST_RANK)), np.ones(len(X))
    rank = 0
    while rank < MOST_RANK and left.max() > NEGLIGIBLE:
        pivot = int(left.argmax())
        column = np.exp(-squared_distances(X, X[[pivot]])[:, 0] / 2) - factor @ factor[pivot]
        factor[:, rank] = column / np.sqrt(left[pivot])
        left -= factor[:, rank] ** 2
        rank += 1
    return _compressed(factor[:, :rank] - factor[:, :rank].mean(axis=0))


class Optimum(NamedTuple):
    norms: np.ndarray  # one a node: of its own function and those of its supersets
    dual: np.ndarray
    level: float  # dual' K dual, which a node must exceed to be worth adding
    objective: float


class ActiveSet:
    """The nodes whose kernels are built, as low-rank factors. The single features come first."""

    def __init__(self, singles: list[np.ndarray]) -> None:
        self._singles = singles
        self.factors: dict[Node, np.ndarray] = {(j,): factor for j, factor in enumerate(singles)}

    def product(self, node: Node) -> np.ndarray:
        """A factor of the product of a node's kernels. Its subsets are active."""
        first, last = self.factors[node[:-1]], self._singles[node[-1]]
        return (first[:, :, None] * last[:, None, :]).reshape(len(first), -1)

    def iterates(self, y: np.ndarray, weights: np.ndarray, alpha: float, rounds: int) -> Iterator[Optimum]:
        """Alternate kernel ridge regression with the nodes' weights."""
        nodes, (F, owner) = list(self.factors), _side_by_side(list(self.factors.values()))
        place = {node: number for number, node in enumerate(nodes)}
        lower, upper = np.array([(place[part], place[node]) for node in nodes for part in _subsets(node)]).T
        depth = 2.0 ** np.array([len(node) for node in nodes])
        ridge, eta = len(y) * alpha / weights, np.full(len(nodes), 1 / len(nodes))
        for _ in range(rounds):
            checkpoint()
            zeta = 1 / np.bincount(upper, (depth**2 / eta)[lower])
            dual = _ridge_dual(F * np.sqrt(zeta[owner]), y, ridge)
            forms = np.bincount(owner, (dual @ F) ** 2)
            norms = np.sqrt(np.bincount(lower, (zeta**2 * forms)[upper]))
            penalty, loss = depth @ norms, np.mean(weights * (ridge * dual) ** 2)
            yield Optimum(norms, dual, float(zeta @ forms), (loss + alpha * penalty**2) / 2)
            last, eta = eta, np.maximum(depth * norms / (penalty or 1.0), FLOOR)
            if np.abs(eta - last).max() < SETTLED * eta.max():
                return

    def grow(self, optimum: Optimum, max_order: int) -> bool:
        """Add the nodes that most violate the necessary condition for an optimum. False if none does."""
        gains = self._pair_gains(optimum.dual) if max_order > 1 else {}
        for node in self._larger_candidates(max_order):
            gains[node] = ((optimum.dual @ self.product(node)) ** 2).sum() / 4.0 ** len(node)
        violating = sorted((node for node in gains if gains[node] > optimum.level), key=lambda n: -gains[n])
        for node in violating[:ADDED_AT_ONCE]:
            self.factors[node] = _compressed(self.product(node))
        return bool(violating)

    def _pair_gains(self, dual: np.ndarray) -> dict[Node, float]:
        """dual' K dual / depth² of the best inactive pairs. For factors F and G it is |F' diag(dual) G|² / 16."""
        F, owner = _side_by_side(self._singles)
        starts = np.searchsorted(owner, np.arange(len(self._singles)))
        forms = np.zeros((len(starts), len(starts)))
        for first in range(0, len(owner), _BLOCK):
            checkpoint()
            block = slice(first, first + _BLOCK)
            squares = ((F[:, block].T * dual) @ F) ** 2
            np.add.at(forms, owner[block], np.add.reduceat(squares, starts, axis=1))
        firsts, seconds = np.triu_indices(len(starts), 1)
        best = np.argsort(-forms[firsts, seconds], kind="stable")[: ADDED_AT_ONCE * (GROWTHS + 1)]
        pairs = zip(firsts[best].tolist(), seconds[best].tolist(), strict=True)
        return {pair: forms[pair] / 16 for pair in pairs if pair not in self.factors}

    def _larger_candidates(self, max_order: int) -> list[Node]:
        """The inactive sets of three or more whose subsets are all active."""
        parents = [node for node in self.factors if 1 < len(node) < max_order]
        unions = {tuple(sorted({*one, *other})) for one, other in combinations(parents, 2)}
        return [
            node
            for node in sorted(unions - set(self.factors))
            if len(node) <= max_order
            and all(part in self.factors for part in combinations(node, len(node) - 1))
        ]


def _subsets(node: Node) -> list[Node]:
    return [part for size in range(1, len(node) + 1) for part in combinations(node, size)]


def _side_by_side(factors: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """All the factors' columns, and which factor each is from."""
    return np.hstack(factors), np.repeat(np.arange(len(factors)), [one.shape[1] for one in factors])


def _ridge_dual(F: np.ndarray, y: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """(FF' + diag(ridge))⁻¹ y, by the smaller of the two systems."""
    roots = np.sqrt(ridge)
    F, y = F / roots[:, None], y / roots
    wide = F.shape[1] >= len(y)
    system = F @ F.T if wide else F.T @ F
    system[np.diag_indices_from(system)] += 1
    solved = linalg.cho_solve(linalg.cho_factor(system, check_finite=False), y if wide else y @ F)
    return (solved if wide else y - F @ solved) / roots


class Hkl(Embedded):
    """A sum of products of the features' kernels, in which a set of features enters only with its subsets.

    The active set starts as the single features, and gains the sets of up to `max_order` that the optimum
    lacks. A feature scores the norm of all the functions that use it.

    Unlike in the paper, the loss is always the squared one, only the necessary condition for an optimum is
    tested, and the set grows by at most ten nodes, four times. Kernels are held to a rank of at most 50.
    """

    takes_sparse = False
    counts_levels = False
    most_rows = 2_000

    alpha: float = Field(1e-4, gt=0, allow_inf_nan=False)
    rounds: int = Field(50, ge=1)
    max_order: int = Field(3, ge=1)

    def most_columns(self, n_rows: int) -> int:
        return min(2000, 2_000_000_000 // n_rows**2)

    def score_design(self, design: Design, context: Context) -> Scores:
        blocks = design.blocks()
        singles = [kernel_factor(design.X[:, block]) for block in blocks]

        def fit(y: np.ndarray) -> np.ndarray:
            y = y - np.average(y, weights=design.weights)
            return self.optimum(ActiveSet(singles), y, design.weights).norms[: len(singles)]

        return Scores(design.spread(np.sum(list(context.map(fit, design.targets)), axis=0)))

    def optimum(self, active: ActiveSet, y: np.ndarray, weights: np.ndarray) -> Optimum:
        """Solve on `active`, which is grown in place."""
        *_, optimum = active.iterates(y, weights, self.alpha, self.rounds)
        for _ in range(GROWTHS):
            if not active.grow(optimum, self.max_order):
                break
            *_, optimum = active.iterates(y, weights, self.alpha, self.rounds)
        return optimum
