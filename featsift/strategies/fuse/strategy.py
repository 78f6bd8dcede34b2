"""The three FUSE strategies: their settings, and the driver's side of the search."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt
from scipy.special import expit

from featsift.data.ragged import Ragged
from featsift.strategies.fuse.chance import restart
from featsift.strategies.fuse.descent import Rule, descend, new_scratch
from featsift.strategies.fuse.log import Log
from featsift.strategies.fuse.outputs import effect_scores, merge, most_visited_path, rave_scores
from featsift.strategies.fuse.rounds import Game, Round, Rounds, replay
from featsift.strategies.fuse.tree import new_rave, new_tree, with_room
from featsift.strategies.protocol import Batch, Problem, Search, Strategy, Verdict


def q_for_width(n_units: int, largest_mean: float) -> float:
    """The q whose random subsets hold a third of a narrow table, and some 1.8 sqrt(width) of a wide one."""
    mean_size = min(max(n_units / 3, 1.5), 1.8 * math.sqrt(n_units), largest_mean)
    return math.exp(-math.pi / (2 * mean_size**2))


class _Sampler(Strategy):
    """Scores many random subsets and ranks the units by what the rewards show."""

    widened_by: ClassVar[str | None] = "n_trees"

    n_trees: PositiveInt = 8
    round_length: PositiveInt = 250
    reward: Literal["knn-auc", "model"] = "knn-auc"
    output: Literal["effect", "rave", "path"] = "effect"
    k: int = Field(5, ge=1, le=1000)
    m: int = Field(50, ge=2, le=5000)
    ties: Literal["half", "strict"] = "half"

    @abstractmethod
    def _rule(self, n_units: int, max_size: int) -> Rule: ...

    def expected_evals(self, problem: Problem) -> int:
        n_units = problem.space.n_units
        if self.reward == "model":
            return min(50 * n_units, 2000)
        return min(1000 * n_units, max(50_000, 10 * n_units), 500_000)

    def search(self, problem: Problem) -> Search:
        logs: list[list[Log]] = [[] for _ in range(self.n_trees)]
        rave = new_rave(problem.space.n_units)

        def every_log() -> list[Log]:
            return [log for own in logs for log in own]

        @cache
        def path() -> list[int]:
            return most_visited_path(every_log()) if self.output == "path" else []

        def ranking() -> np.ndarray:
            scores = effect_scores(every_log(), rave) if self.output == "effect" else rave_scores(rave)
            order = np.argsort(-scores, kind="stable")
            return np.concatenate([path(), order[~np.isin(order, path())]]).astype(np.int64)

        yield Verdict(ranking, lambda: len(path()) or None)
        play = self._with_model if self.reward == "model" else self._with_knn
        yield from play(problem, problem.max_evals or self.expected_evals(problem), logs, rave)

    def _with_knn(self, problem: Problem, budget: int, logs: list[list[Log]], rave: np.ndarray) -> Search:
        n_units = problem.space.n_units
        tie_credit = 0.5 if self.ties == "half" else 0.0
        game = Game(self._rule(n_units, n_units), problem.seed, self.k, self.m, tie_credit)

        def begun(number: int) -> list[Round]:
            """The trees take turns. A round knows all rounds up to its own tree's last, whatever the timing."""
            cycle, tree = divmod(number, self.n_trees)
            length = min(self.round_length, budget - number * self.round_length)
            return [Round(tree, cycle * self.round_length, length, rave.copy())] if length > 0 else []

        rounds = [turn for number in range(self.n_trees) for turn in begun(number)]
        for number in range(math.ceil(budget / self.round_length)):
            log = yield Rounds(game, rounds, logs)
            logs[number % self.n_trees].append(log)
            merge(rave, log)
            rounds = begun(number + self.n_trees)

    def _with_model(self, problem: Problem, budget: int, logs: list[list[Log]], rave: np.ndarray) -> Search:
        """The trees stay on the driver, and each puts one subset in every batch."""
        space = problem.space
        rule, scratch = self._rule(space.n_units, space.max_size), new_scratch(space.n_units)
        trees = [with_room(new_tree(space.n_units)) for _ in logs]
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
                logs[number].append(log)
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
    """D-FUSE (Gaudel and Sebag 2010): UCT with progressive widening. See docs/fuse.md for the settings.

    >>> FUSE(n_trees=64).n_trees
    64
    """

    q: float | None = Field(None, gt=0, lt=1)
    b: float = Field(0.6, gt=0, le=1)
    c_e: float = Field(1.0, ge=0, allow_inf_nan=False)
    c_l: float = Field(20.0, ge=0)

    def _rule(self, n_units: int, max_size: int) -> Rule:
        q = self.q or q_for_width(n_units, largest_mean=80)
        return Rule(n_units, max_size, q=q, b=self.b, c_e=self.c_e, c_l=self.c_l)


class CFUSE(_Sampler):
    """C-FUSE (Gaudel and Sebag 2010): every arm is open, and RAVE stands in for those seldom tried."""

    q: float | None = Field(None, gt=0, lt=1)
    c_e: float = Field(0.01, ge=0, allow_inf_nan=False)
    c: float = Field(100.0, ge=0, allow_inf_nan=False)
    c_l: float = Field(0.0, ge=0)

    def _rule(self, n_units: int, max_size: int) -> Rule:
        q = self.q or q_for_width(n_units, largest_mean=min(max(3.9, n_units / 130), 80))
        return Rule(n_units, max_size, q=q, c_e=self.c_e, c=self.c, c_l=self.c_l, continuous=True)


class RandRave(_Sampler):
    """RAND^R (Gaudel and Sebag 2010): uniform random subsets of one size, and no tree."""

    output: Literal["effect", "rave"] = "rave"
    size: PositiveInt | None = None

    def _rule(self, n_units: int, max_size: int) -> Rule:
        size = self.size or min(20, max(n_units // 3, min(2, n_units - 1), 1))
        return Rule(n_units, max_size, fixed_size=min(size, max_size))
