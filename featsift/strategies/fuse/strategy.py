"""The three FUSE strategies: their settings, and the driver's side of the search."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt
from scipy.special import expit

from featsift.data.ragged import Ragged
from featsift.strategies.fuse.descent import Rule, descend, new_scratch
from featsift.strategies.fuse.log import History, Log
from featsift.strategies.fuse.outputs import effect_scores, merge, most_visited_path, rave_scores
from featsift.strategies.fuse.reward_data import MOST_REFERENCES
from featsift.strategies.fuse.rng import restart
from featsift.strategies.fuse.rounds import (
    MOST_SUMMARISED_UNITS,
    Game,
    Round,
    new_pairs,
    replay,
    rounds_grow,
    schedule,
)
from featsift.strategies.fuse.tree import new_rave, new_tree, with_room
from featsift.strategies.protocol import Batch, Compute, Problem, Search, Strategy, Verdict


def q_for_size(n_units: int, mean_size: float) -> float:
    """The q whose random subsets have this mean size, or hold a third of a table too narrow for that."""
    mean_size = min(max(n_units / 3, 1.5), 1.8 * math.sqrt(n_units), mean_size)
    return math.exp(-math.pi / (2 * mean_size**2))


class _Sampler(Strategy):
    """Scores many random subsets and ranks the units by what the rewards show."""

    widened_by: ClassVar[str | None] = "n_trees"

    n_trees: PositiveInt = 8
    round_length: PositiveInt | None = None
    reward: Literal["knn-auc", "model"] = "knn-auc"
    output: Literal["effect", "rave", "path"] = "effect"
    k: int = Field(5, ge=1, le=1000)
    m: int = Field(50, ge=2, le=5000)
    ties: Literal["half", "strict"] = "half"

    @abstractmethod
    def _rule(self, n_units: int, n_rows: int, max_size: int) -> Rule: ...

    def expected_evals(self, problem: Problem) -> int:
        n_units = problem.space.n_units
        if self.reward == "model":
            return min(50 * n_units, 2000)
        return min(1000 * n_units, max(50_000, 10 * n_units), 500_000)

    def search(self, problem: Problem) -> Search:
        n_units = problem.space.n_units
        history, rave = History(self.n_trees), new_rave(n_units)
        long_rounds = self.reward != "model" and rounds_grow(self.n_trees, self.round_length)
        pairs = new_pairs(n_units) if long_rounds and n_units <= MOST_SUMMARISED_UNITS else None

        @cache
        def path() -> list[int]:
            return most_visited_path(history) if self.output == "path" else []

        def ranking() -> np.ndarray:
            scores = effect_scores(history, rave, pairs) if self.output == "effect" else rave_scores(rave)
            order = np.argsort(-scores, kind="stable")
            return np.concatenate([path(), order[~np.isin(order, path())]]).astype(np.int64)

        budget = problem.max_evals or self.expected_evals(problem)
        verdict = Verdict(ranking, lambda: len(path()) or None)
        if self.reward == "model":
            yield from self._with_model(problem, budget, history, rave, verdict)
        else:
            yield from self._with_knn(problem, budget, history, rave, pairs, verdict)

    def _with_knn(
        self,
        problem: Problem,
        budget: int,
        history: History,
        rave: np.ndarray,
        pairs: np.ndarray | None,
        verdict: Verdict,
    ) -> Search:
        """With `pairs` to add to, the workers summarise their rounds."""
        n_units, best = problem.space.n_units, -math.inf
        tie_credit = 0.5 if self.ties == "half" else 0.0
        game = Game(self._rule(n_units, problem.n_rows, n_units), problem.seed, self.k, self.m, tie_credit)
        turns = schedule(self.n_trees, self.round_length, budget)

        def begin(count: int) -> list[Round]:
            """The trees take turns. A round knows all rounds up to its own tree's last, whatever the timing."""
            known = rave.copy()
            return [Round(game, *turn, known, summarised=pairs is not None) for turn in islice(turns, count)]

        def with_history(turn: Round) -> Round:
            return replace(turn, history=tuple(history.of(turn.tree))) if turn.first else turn

        yield replace(
            verdict,
            best_reward=lambda: best,
            best_so_far=lambda: np.argsort(-rave_scores(rave), kind="stable"),
        )
        begun = deque(ahead := begin(self.n_trees))
        while begun:
            turn = begun.popleft()
            (result,) = yield Compute([turn], ahead, with_history)
            if pairs is None:
                history.add(turn.tree, result)
                merge(rave, result)
                best = max(best, float(result.rewards.max()))
            else:
                history.add(turn.tree, result.log)
                rave += result.rave
                pairs += result.pairs
                best = max(best, result.best_reward)
            begun.extend(ahead := begin(1))

    def _with_model(
        self, problem: Problem, budget: int, history: History, rave: np.ndarray, verdict: Verdict
    ) -> Search:
        """The trees stay on the driver, and each puts one subset in every batch."""
        yield verdict
        space = problem.space
        rule, scratch = self._rule(space.n_units, problem.n_rows, space.max_size), new_scratch(space.n_units)
        trees = [with_room(new_tree(space.n_units)) for _ in range(self.n_trees)]
        to_reward = None
        for iteration, done in enumerate(range(0, budget, self.n_trees)):
            moves = []
            for number, tree in enumerate(trees[: budget - done]):
                restart(scratch.state, problem.seed, number, iteration)
                size, depth, stopped = descend(tree, rave, rule, scratch)
                moves.append((scratch.units[:size].copy(), depth, stopped))
            scores = yield Batch.of([units for units, _, _ in moves], iterations=True)
            to_reward = to_reward or reward_scale(scores)
            rewards = to_reward(scores) if to_reward else np.zeros(len(scores))
            for number, (units, depth, stopped) in enumerate(moves):
                log = Log(Ragged.of([units]), np.int32([depth]), np.array([stopped]), rewards[[number]])  # type: ignore[arg-type]
                trees[number] = replay(trees[number], log)
                history.add(number, log)
                merge(rave, log)


def reward_scale(scores: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """A fixed map from scores to the [0, 1] that the bandit assumes, from the first that did not fail."""
    known = scores[np.isfinite(scores)]
    if not len(known):
        return None
    if known.min() >= 0 and known.max() <= 1:
        return lambda scores: np.clip(scores, 0.0, 1.0)
    centre, spread = np.median(known), np.ptp(known) or abs(known[0])
    return lambda scores: expit((scores - centre) / spread)


class FUSE(_Sampler):
    """D-FUSE (Gaudel and Sebag 2010): UCT with progressive widening.

    Parameters
    ----------
    q : float, optional
        A random subset of size s grows with probability q^s. By default it follows from `q_rule`.
    q_rule : {"rows", "width"}, default "rows"
        Random subsets hold log2(rows) features on average: each feature halves a neighbourhood, so in more
        of them nearest neighbours are no longer near. Or they hold 1.8 sqrt(features), up to 80.
    b : float, default 0.6
        A node with T visits has T^b arms open.
    c_e : float, default 1
        The weight of exploration.
    c_l : float, default 20
        Local RAVE with t visits has the weight t / (c_l + t), and global RAVE the rest.
    output : {"effect", "rave", "path"}, default "effect"
        Rank by weight in a regression of the rewards, or by mean reward, or take the most visited path.
    n_trees : int, default 8
        Independent trees, and so the most workers that the search can use.
    round_length : int, optional
        The iterations that a tree runs between merges: by default 250, and more if `n_trees` is above 8.
    reward : {"knn-auc", "model"}, default "knn-auc"
        The AUC of a few rows' nearest neighbours, or the model's cross-validation score.
    k, m : int, default 5 and 50
        The neighbours, and the rows, of one k-NN reward.
    ties : {"half", "strict"}, default "half"
        The credit of a tied pair in that AUC: a half, or none as in the paper.

    Examples
    --------
    >>> FUSE(n_trees=64).n_trees
    64
    """

    q: float | None = Field(None, gt=0, lt=1)
    b: float = Field(0.6, gt=0, le=1)
    c_e: float = Field(1.0, ge=0, allow_inf_nan=False)
    c_l: float = Field(20.0, ge=0)
    q_rule: Literal["rows", "width"] = "rows"

    def _rule(self, n_units: int, n_rows: int, max_size: int) -> Rule:
        size = math.log2(min(max(n_rows, 4), MOST_REFERENCES)) if self.q_rule == "rows" else 80
        q = self.q or q_for_size(n_units, size)
        return Rule(n_units, max_size, q=q, b=self.b, c_e=self.c_e, c_l=self.c_l)


class CFUSE(_Sampler):
    """C-FUSE (Gaudel and Sebag 2010): every arm is open, and RAVE stands in for those seldom tried.

    A node tries each of its arms once, the best RAVE first, before it plays any again.

    Parameters
    ----------
    q : float, optional
        A random subset of size s grows with probability q^s. By default 0.9 at 500 features, as in the paper,
        and higher on wider tables.
    c_e : float, default 0.01
        The weight of exploration.
    c : float, default 100
        An arm's own mean, after t visits, has the weight t / (c + t), and RAVE the rest.
    c_l : float, default 0
        Local RAVE with t visits has the weight t / (c_l + t), and global RAVE the rest.
    output, n_trees, round_length, reward, k, m, ties
        As in `FUSE`, with the same defaults.
    """

    revision = 2

    q: float | None = Field(None, gt=0, lt=1)
    c_e: float = Field(0.01, ge=0, allow_inf_nan=False)
    c: float = Field(100.0, ge=0, allow_inf_nan=False)
    c_l: float = Field(0.0, ge=0)

    def _rule(self, n_units: int, n_rows: int, max_size: int) -> Rule:
        q = self.q or q_for_size(n_units, min(max(3.9, n_units / 130), 80))
        return Rule(n_units, max_size, q=q, c_e=self.c_e, c=self.c, c_l=self.c_l, continuous=True)


class RandRave(_Sampler):
    """RAND^R (Gaudel and Sebag 2010): uniform random subsets of one size, and no tree.

    Parameters
    ----------
    size : int, optional
        The features in a subset: by default 20, or a third of a narrow table.
    output : {"rave", "effect"}, default "rave"
        Rank by mean reward, or by weight in a regression of the rewards.
    n_trees, round_length, reward, k, m, ties
        As in `FUSE`, with the same defaults. Here a tree is only an independent stream of subsets.
    """

    output: Literal["effect", "rave"] = "rave"
    size: PositiveInt | None = None

    def _rule(self, n_units: int, n_rows: int, max_size: int) -> Rule:
        size = self.size or min(20, max(n_units // 3, min(2, n_units - 1), 1))
        return Rule(n_units, max_size, fixed_size=min(size, max_size))
