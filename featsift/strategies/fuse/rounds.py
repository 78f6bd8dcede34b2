"""A round: some hundreds or thousands of iterations of one tree, run beside the data in compiled code."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pyarrow as pa

from featsift.cancelling import checkpoint
from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged
from featsift.kernels.jit import inner_kernel
from featsift.kernels.nearest import Workspace
from featsift.strategies.fuse.descent import Rule, Scratch, descend, new_scratch
from featsift.strategies.fuse.log import Log, PackedLog, unpacked
from featsift.strategies.fuse.outputs import merge
from featsift.strategies.fuse.reward import Buffers, design_columns, draw_rows, knn_auc, new_buffers
from featsift.strategies.fuse.reward_data import RewardData, make_reward_data
from featsift.strategies.fuse.rng import restart
from featsift.strategies.fuse.tree import (
    ITERATIONS,
    SearchTree,
    credit_global,
    has_room,
    new_rave,
    new_tree,
    update,
    with_room,
)
from featsift.strategies.protocol import WorkContext, WorkItem
from featsift.strategies.space import SearchSpace

_CHECKPOINT_ITERATIONS = 1000
_FEW_TREES, _SHORT_ROUND = 8, 250
# About a second, so that a small budget or a short time limit is still shared out.
_LONGEST_FIRST_ROUND = 8000
LONGEST_ROUND = 64_000
# The counts of pairs then take a megabyte a round. On wider tables the log itself is the smaller message.
MOST_SUMMARISED_UNITS = 1024


def rounds_grow(n_trees: int, round_length: int | None) -> bool:
    return round_length is None and n_trees > _FEW_TREES


def round_lengths(n_trees: int, round_length: int | None) -> Iterator[int]:
    """The iterations of a tree's first, second, ... round.

    The driver handles a round of every tree while one round runs, so a round's length goes with their number.
    It follows from the settings alone, never from the workers or the budget.
    """
    if rounds_grow(n_trees, round_length):
        step = _SHORT_ROUND * n_trees // _FEW_TREES
        first, longest = min(step, _LONGEST_FIRST_ROUND), min(4 * step, LONGEST_ROUND)
    else:
        first = longest = round_length or _SHORT_ROUND
    return (min(first * cycle, longest) for cycle in count(1))


def schedule(n_trees: int, round_length: int | None, budget: int) -> Iterator[tuple[int, int, int]]:
    """Each round's tree, that tree's iterations before it, and its length. The budget only cuts the last."""
    before = 0
    for length in round_lengths(n_trees, round_length):
        for tree in range(n_trees):
            if budget <= 0:
                return
            yield tree, before, min(length, budget)
            budget -= length
        before += length


@dataclass(frozen=True)
class Summary:
    """What the driver needs of a long round, worked out on the worker so that the driver never reads its log."""

    log: PackedLog
    rave: np.ndarray  # of this round alone
    pairs: np.ndarray  # how many subsets held each two units, in the order of `np.tril_indices`
    best_reward: float


def new_pairs(n_units: int, most: int = 2**53) -> np.ndarray:
    return np.zeros(n_units * (n_units + 1) // 2, np.min_scalar_type(most))


@inner_kernel
def _count_pairs(pairs: np.ndarray, starts: np.ndarray, items: np.ndarray) -> None:
    for iteration in range(len(starts) - 1):
        for place in range(starts[iteration], starts[iteration + 1]):
            for other in range(starts[iteration], place + 1):
                high, low = max(items[place], items[other]), min(items[place], items[other])
                pairs[high * (high + 1) // 2 + low] += 1


def summarise(log: Log, n_units: int, packed: PackedLog) -> Summary:
    rave, pairs = new_rave(n_units), new_pairs(n_units, max(len(log), LONGEST_ROUND))
    merge(rave, log)
    _count_pairs(pairs, log.subsets.starts, log.subsets.items)
    return Summary(packed, rave, pairs, float(log.rewards.max()))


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
    tree: SearchTree,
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
    tree: SearchTree,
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


def replay(tree: SearchTree, log: Log) -> SearchTree:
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
        self._trees: dict[int, SearchTree] = {}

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
