"""One search tree as flat arrays, and the update that an iteration makes to it.

Nodes are keyed by their set of units. Local RAVE is sparse: a node lists the iterations that passed through
it, and gets a dense row only once those hold several entries for each unit. Both forms add in the same order.
"""

from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel, kernel
from featsift.strategies.fuse.rng import scramble

# Columns of `nodes`. Index 0 of `arms`, `passes` and `dense` is unused, so that 0 can mean none.
VISITS, N_ARMS, FIRST_ARM, FIRST_PASS, LAST_PASS, ENTRIES, DENSE_ROW = range(7)
# Columns of `arms` and `passes`, which are linked lists.
ACTION, ITERATION, NEXT = 0, 0, 1
# Columns of `arm_stats`; the first two are also the rows of a RAVE table.
COUNT, SUM, SQUARES = range(3)
# Positions in `used`.
NODES, ARMS, PASSES, DENSE_ROWS, ITERATIONS = range(5)

# The global RAVE of the stopping feature is kept by size; larger subsets share the last place.
STOP_SIZES = 256
_DENSE_AFTER = 4


class SearchTree(NamedTuple):
    used: np.ndarray
    slots: np.ndarray  # a hash table of node numbers plus one
    keys: np.ndarray
    nodes: np.ndarray
    arms: np.ndarray
    arm_stats: np.ndarray
    passes: np.ndarray
    dense: np.ndarray  # (row, COUNT or SUM, action); the last action is the stopping feature
    starts: np.ndarray  # these three are the tree's own log
    items: np.ndarray
    rewards: np.ndarray


def new_rave(n_units: int) -> np.ndarray:
    """Counts and sums of rewards: for each unit, then for stopping at each size."""
    return np.zeros((2, n_units + STOP_SIZES))


def new_tree(n_units: int) -> SearchTree:
    """A tree with only its root, whose key is 0. It needs `with_room` before use."""
    return SearchTree(
        used=np.array([1, 1, 1, 1, 0]),
        slots=np.zeros(1, np.int32),
        keys=np.zeros(1, np.uint64),
        nodes=np.zeros((1, 7), np.int64),
        arms=np.zeros((1, 2), np.int32),
        arm_stats=np.zeros((1, 3)),
        passes=np.zeros((1, 2), np.int32),
        dense=np.zeros((1, 2, n_units + 1)),
        starts=np.zeros(1, np.int64),
        items=np.zeros(1, np.int32),
        rewards=np.zeros(1),
    )


def with_room(tree: SearchTree) -> SearchTree:
    """The same tree, with arrays large enough for at least one more iteration."""
    nodes, arms, passes, dense_rows, iterations = tree.used.tolist()
    longest = tree.dense.shape[2] + 1
    needs = {
        "keys": nodes + 2,
        "nodes": nodes + 2,
        "arms": arms + longest,
        "arm_stats": arms + longest,
        "passes": passes + longest,
        "dense": dense_rows + 1,
        "starts": iterations + 3,
        "rewards": iterations + 2,
        "items": int(tree.starts[iterations]) + longest,
    }
    for name, need in needs.items():
        old = getattr(tree, name)
        if len(old) < need:
            new = np.zeros((need * 3 // 2 + (0 if name == "dense" else 1024), *old.shape[1:]), old.dtype)
            new[: len(old)] = old
            tree = tree._replace(**{name: new})
    if len(tree.slots) < 2 * len(tree.keys):
        tree = tree._replace(slots=np.zeros(1 << (2 * len(tree.keys)).bit_length(), np.int32))
        _rehash(tree.slots, tree.keys[:nodes])
    return tree


@inner_kernel
def has_room(tree: SearchTree) -> bool:
    used, longest = tree.used, tree.dense.shape[2] + 1
    return (
        used[NODES] + 2 <= len(tree.nodes)
        and used[ARMS] + longest <= len(tree.arms)
        and used[PASSES] + longest <= len(tree.passes)
        and used[DENSE_ROWS] + 1 <= len(tree.dense)
        and used[ITERATIONS] + 3 <= len(tree.starts)
        and used[ITERATIONS] + 2 <= len(tree.rewards)
        and tree.starts[used[ITERATIONS]] + longest <= len(tree.items)
    )


@kernel
def key_with(key: np.uint64, unit: int) -> np.uint64:
    return key ^ scramble(np.uint64(unit + 1))


@inner_kernel
def find_slot(slots: np.ndarray, keys: np.ndarray, key: np.uint64) -> int:
    """Where the node with this key is, or would go."""
    slot = np.int64(key >> np.uint64(1)) & (len(slots) - 1)
    while slots[slot] and keys[slots[slot] - 1] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot  # type: ignore[return-value]


@inner_kernel
def _rehash(slots: np.ndarray, keys: np.ndarray) -> None:
    for node in range(len(keys)):
        slots[find_slot(slots, keys, keys[node])] = node + 1


@inner_kernel
def credit_global(rave: np.ndarray, units: np.ndarray, reward: float) -> None:
    for unit in units:
        rave[COUNT, unit] += 1.0
        rave[SUM, unit] += reward
    stop = rave.shape[1] - STOP_SIZES + min(len(units), STOP_SIZES - 1)
    rave[COUNT, stop] += 1.0
    rave[SUM, stop] += reward


@inner_kernel
def _credit_local(local: np.ndarray, tree: SearchTree, iteration: int, size: int) -> None:
    """Add a logged iteration to the local RAVE of a node of `size` units that it passed through."""
    first, last = tree.starts[iteration] + size, tree.starts[iteration + 1]
    reward = tree.rewards[iteration]
    for place in range(first, last):
        local[COUNT, tree.items[place]] += 1.0
        local[SUM, tree.items[place]] += reward
    if first == last:
        local[COUNT, -1] += 1.0
        local[SUM, -1] += reward


@inner_kernel
def sum_passes(local: np.ndarray, tree: SearchTree, node: int, size: int) -> None:
    """Overwrite `local` with a node's local RAVE, from its list of iterations."""
    for action in range(local.shape[1]):
        local[COUNT, action] = local[SUM, action] = 0.0
    link = tree.nodes[node, FIRST_PASS]
    while link:
        _credit_local(local, tree, np.int64(tree.passes[link, ITERATION]), size)
        link = tree.passes[link, NEXT]


@inner_kernel
def _note_pass(tree: SearchTree, node: int, size: int, iteration: int) -> None:
    nodes, used = tree.nodes, tree.used
    nodes[node, VISITS] += 1
    if nodes[node, DENSE_ROW]:
        _credit_local(tree.dense[nodes[node, DENSE_ROW]], tree, iteration, size)
        return
    link = used[PASSES]
    used[PASSES] += 1
    tree.passes[link, ITERATION] = iteration
    if nodes[node, LAST_PASS]:
        tree.passes[nodes[node, LAST_PASS], NEXT] = link
    else:
        nodes[node, FIRST_PASS] = link
    nodes[node, LAST_PASS] = link
    nodes[node, ENTRIES] += tree.starts[iteration + 1] - tree.starts[iteration] - size + 1
    if nodes[node, ENTRIES] > _DENSE_AFTER * tree.dense.shape[2] and used[DENSE_ROWS] < len(tree.dense):
        nodes[node, DENSE_ROW] = used[DENSE_ROWS]
        used[DENSE_ROWS] += 1
        sum_passes(tree.dense[nodes[node, DENSE_ROW]], tree, node, size)


@inner_kernel
def _credit_arm(tree: SearchTree, node: int, action: int, reward: float) -> None:
    arms = tree.arms
    arm = tree.nodes[node, FIRST_ARM]
    while arm and arms[arm, ACTION] != action:
        arm = arms[arm, NEXT]
    if not arm:
        arm = tree.used[ARMS]
        tree.used[ARMS] += 1
        arms[arm, ACTION], arms[arm, NEXT] = action, tree.nodes[node, FIRST_ARM]
        tree.nodes[node, FIRST_ARM] = arm
        tree.nodes[node, N_ARMS] += 1
    tree.arm_stats[arm, COUNT] += 1.0
    tree.arm_stats[arm, SUM] += reward
    tree.arm_stats[arm, SQUARES] += reward * reward


@inner_kernel
def update(tree: SearchTree, units: np.ndarray, depth: int, stopped: bool, reward: float) -> None:
    """Log an iteration and credit the path that it took, making its new node and arm."""
    iteration = tree.used[ITERATIONS]
    tree.used[ITERATIONS] += 1
    start = tree.starts[iteration]
    for place in range(len(units)):
        tree.items[start + place] = units[place]
    tree.starts[iteration + 1] = start + len(units)
    tree.rewards[iteration] = reward
    key = np.uint64(0)
    for size in range(depth + 1):
        slot = find_slot(tree.slots, tree.keys, key)
        if not tree.slots[slot]:
            tree.keys[tree.used[NODES]] = key
            tree.used[NODES] += 1
            tree.slots[slot] = tree.used[NODES]
        node = tree.slots[slot] - 1
        _note_pass(tree, node, size, iteration)
        if size < depth:
            _credit_arm(tree, node, np.int64(units[size]), reward)
            key = key_with(key, np.int64(units[size]))
        elif stopped:
            _credit_arm(tree, node, tree.dense.shape[2] - 1, reward)
