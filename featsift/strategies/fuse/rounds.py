"""A round: some hundreds or thousands of iterations of one tree, run beside the data in compiled code."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from featsift.cancelling import checkpoint
from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged
from featsift.kernels.jit import inner_kernel
from featsift.kernels.nearest import Workspace
from featsift.strategies.fuse.descent import Rule, Scratch, descend, new_scratch
from featsift.strategies.fuse.log import Log, PackedLog, unpacked
from featsift.strategies.fuse.reward import Buffers, design_columns, draw_rows, knn_auc, new_buffers
from featsift.strategies.fuse.reward_data import RewardData, make_reward_data
from featsift.strategies.fuse.rng import restart
from featsift.strategies.fuse.summary import Summary, summarise
from featsift.strategies.fuse.tree import (
    ITERATIONS,
    Tree,
    credit_global,
    has_room,
    new_tree,
    update,
    with_room,
)
from featsift.strategies.protocol import WorkContext, WorkItem
from featsift.strategies.space import SearchSpace

_CHECKPOINT_ITERATIONS = 1000


@dataclass(frozen=True)
class Game:
    """What all rounds of a search have in common."""

    rule: Rule
    seed: int
    k: int
    n_queries: int
    tie_credit: float


@dataclass(frozen=True)
class Round(WorkItem):
    game: Game
    tree: int
    first: int  # how many iterations the tree has had
    length: int
    rave: np.ndarray  # the global RAVE of all trees, as far as it was merged when this round was begun
    history: tuple[Log | PackedLog, ...] | None = None  # the tree's earlier rounds, for a worker without it
    summarised: bool = False  # whether the result is a `Summary` rather than a `Log`

    def key(self) -> tuple[str, np.ndarray]:
        game, rule = self.game, self.game.rule
        revision = " revision 2" if rule.continuous else ""
        return (
            f"Game(rule=Rule(n_units={rule.n_units}, max_size={rule.max_size}, q={rule.q}, b={rule.b}, "
            f"c_e={rule.c_e}, c={rule.c}, c_l={rule.c_l}, continuous={rule.continuous}, "
            f"fixed_size={rule.fixed_size}), seed={game.seed}, k={game.k}, n_queries={game.n_queries}, "
            f"tie_credit={game.tie_credit}) {self.tree} {self.first} {self.length}{revision}"
            + (" summarised" if self.summarised else "")
        ), self.rave

    def run(self, context: WorkContext) -> Log | Summary | None:
        log = context.hold(self.game, lambda: Forest(context.data, context.space, self.game)).play(self)
        return summarise(log, self.game.rule.n_units, log.packed()) if log and self.summarised else log

    @property
    def iterations(self) -> int:
        return self.length

    @property
    def affinity(self) -> int:
        return self.tree

    def warm_up(self) -> "Round":
        return replace(self, tree=-1 - self.tree, first=0, length=1, history=None)

    def to_arrow(self, result: Log | Summary) -> pa.RecordBatch:
        return result.to_arrow() if isinstance(result, Log) else pa.record_batch([[result.log]], ["packed"])

    def from_arrow(self, batch: pa.RecordBatch) -> Log | Summary:
        if not self.summarised:
            return Log.from_arrow(batch)
        packed = batch["packed"][0].as_py()
        return summarise(unpacked(packed), self.game.rule.n_units, packed)


@inner_kernel
def _play(
    tree: Tree,
    rave: np.ndarray,
    rule: Rule,
    data: RewardData,
    scratch: Scratch,
    buffers: Buffers,
    work: Workspace,
    seed: int,
    number: int,
    depths: np.ndarray,
    stopped: np.ndarray,
) -> tuple[int, int]:
    """Run an iteration for each place in `depths`, or until the tree or the buffers are too small.

    Returns how many ran, and the columns that the next needs if the buffers stopped it.
    """
    for done in range(len(depths)):
        if not has_room(tree):
            return done, 0
        restart(scratch.state, seed, number, tree.used[ITERATIONS])
        size, depth, stop = descend(tree, rave, rule, scratch)
        units = scratch.units[:size]
        n_columns = design_columns(data, units, buffers.columns)
        if n_columns > len(buffers.dense):
            return done, n_columns
        first = draw_rows(data, scratch.state, buffers.queries)
        reward = knn_auc(data, buffers.columns[:n_columns], first, buffers, work)
        update(tree, units, depth, stop, reward)
        credit_global(rave, units, reward)
        depths[done], stopped[done] = depth, stop
    return len(depths), 0


@inner_kernel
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

    def play(self, turn: Round) -> Log | None:
        """None if the tree is not here at that point: ask again with its `history`."""
        rule, first = self._game.rule, turn.first
        tree = self._trees.pop(turn.tree, None)
        if tree is None or tree.used[ITERATIONS] != first:
            if first and turn.history is None:
                return None
            tree = new_tree(rule.n_units)
            for log in turn.history or ():
                tree = replay(tree, unpacked(log))
        rave, scratch = turn.rave.copy(), new_scratch(rule.n_units)
        depths, stopped = np.empty(turn.length, np.int32), np.empty(turn.length, np.bool_)
        done, buffers = 0, new_buffers(self._data, 128)
        while done < turn.length:
            checkpoint()
            tree, end = with_room(tree), done + _CHECKPOINT_ITERATIONS
            rest = (depths[done:end], stopped[done:end])
            ran, wanted = _play(
                tree, rave, rule, self._data, scratch, *buffers, self._game.seed, turn.tree, *rest
            )
            done += ran
            if wanted:
                buffers = new_buffers(self._data, 2 * wanted)
        self._trees[turn.tree] = tree
        starts = tree.starts[first : first + turn.length + 1]
        subsets = Ragged(starts - starts[0], tree.items[starts[0] : starts[-1]].copy())
        return Log(subsets, depths, stopped, tree.rewards[first : first + turn.length].copy())
