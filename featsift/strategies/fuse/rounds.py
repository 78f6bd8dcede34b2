"""A round: some hundreds of iterations of one tree, run beside the data in compiled code."""

from dataclasses import dataclass

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged
from featsift.jit import kernel
from featsift.scorers.nearest import make_workspace
from featsift.strategies.fuse.chance import restart
from featsift.strategies.fuse.descent import Rule, Scratch, descend, new_scratch
from featsift.strategies.fuse.log import Log
from featsift.strategies.fuse.reward import design_columns, draw_rows, knn_auc
from featsift.strategies.fuse.reward_data import RewardData, make_reward_data
from featsift.strategies.fuse.tree import (
    ITERATIONS,
    Tree,
    credit_global,
    has_room,
    new_tree,
    update,
    with_room,
)
from featsift.strategies.space import SearchSpace


@dataclass(frozen=True)
class Game:
    """What all rounds of a search have in common."""

    rule: Rule
    seed: int
    k: int
    n_queries: int
    tie_credit: float


@dataclass(frozen=True)
class Round:
    tree: int
    first: int  # how many iterations the tree has had
    length: int
    rave: np.ndarray  # the global RAVE of all trees, as far as it was merged when this round was begun


@dataclass(frozen=True)
class Rounds:
    """A request to begin these rounds. The reply is the `Log` of the oldest round not yet answered.

    The others go on meanwhile, so no worker waits for the slowest.
    """

    game: Game
    rounds: list[Round]
    histories: list[list[Log]]  # each tree's earlier rounds, for a worker that does not have it


@kernel
def _play(
    tree: Tree,
    rave: np.ndarray,
    rule: Rule,
    data: RewardData,
    scratch: Scratch,
    seed: int,
    number: int,
    depths: np.ndarray,
    stopped: np.ndarray,
) -> int:
    """Run an iteration for each place in `depths`, or until the tree is full; return how many ran."""
    columns = np.empty(len(data.forced) + len(data.unit_columns), np.int32)
    queries = np.empty(data.stratum_draws.sum(), np.int32)
    room = np.int64(128)
    work = make_workspace(data.n_references, room)
    for done in range(len(depths)):
        if not has_room(tree):
            return done
        restart(scratch.state, seed, number, tree.used[ITERATIONS])
        size, depth, stop = descend(tree, rave, rule, scratch)
        units = scratch.units[:size]
        n_columns = design_columns(data, units, columns)
        if n_columns > room:
            room = 2 * n_columns
            work = make_workspace(data.n_references, room)
        first = draw_rows(data, scratch.state, queries)
        reward = knn_auc(data, columns[:n_columns], queries, first, work)
        update(tree, units, depth, stop, reward)
        credit_global(rave, units, reward)
        depths[done], stopped[done] = depth, stop
    return len(depths)


@kernel
def _replay(
    tree: Tree,
    starts: np.ndarray,
    items: np.ndarray,
    depths: np.ndarray,
    stopped: np.ndarray,
    rewards: np.ndarray,
) -> int:
    for done in range(len(rewards)):
        if not has_room(tree):
            return done
        update(
            tree, items[starts[done] : starts[done + 1]], np.int64(depths[done]), stopped[done], rewards[done]
        )
    return len(rewards)


def replay(tree: Tree, log: Log) -> Tree:
    """The tree after these iterations, without scoring anything."""
    done, subsets = 0, log.subsets
    while done < len(log):
        tree = with_room(tree)
        rest = (log.depths[done:], log.stopped[done:], log.rewards[done:])
        done += _replay(tree, subsets.starts[done:], subsets.items, *rest)
    return tree


class Forest:
    """The trees that one worker holds. Threads may share it, each playing another tree."""

    def __init__(self, data: Dataset, space: SearchSpace, game: Game) -> None:
        self._game = game
        self._data = make_reward_data(data, space, game.seed, game.k, game.n_queries, game.tie_credit)
        self._trees: dict[int, Tree] = {}

    def play(self, turn: Round, history: list[Log] | None = None) -> Log | None:
        """None if the tree is not here at that point: ask again with its `history`."""
        rule, first = self._game.rule, turn.first
        tree = self._trees.pop(turn.tree, None)
        if tree is None or tree.used[ITERATIONS] != first:
            if first and history is None:
                return None
            tree = new_tree(rule.n_units)
            if history:
                tree = replay(tree, Log.joined(history))
        rave, scratch = turn.rave.copy(), new_scratch(rule.n_units)
        depths, stopped = np.empty(turn.length, np.int32), np.empty(turn.length, np.bool_)
        done = 0
        while done < turn.length:
            tree = with_room(tree)
            rest = (depths[done:], stopped[done:])
            done += _play(tree, rave, rule, self._data, scratch, self._game.seed, turn.tree, *rest)
        self._trees[turn.tree] = tree
        starts = tree.starts[first : first + turn.length + 1]
        subsets = Ragged(starts - starts[0], tree.items[starts[0] : starts[-1]].copy())
        return Log(subsets, depths, stopped, tree.rewards[first : first + turn.length].copy())
