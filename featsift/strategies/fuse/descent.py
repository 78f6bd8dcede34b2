"""How an iteration picks its subset: down the tree by a bandit rule, then on at random. Changes nothing."""

import math
from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel, kernel
from featsift.kernels.simd import DOUBLES, greater, lesser, load, splat, store
from featsift.strategies.fuse.rng import below, uniform
from featsift.strategies.fuse.tree import (
    ACTION,
    COUNT,
    DENSE_ROW,
    FIRST_ARM,
    N_ARMS,
    NEXT,
    SQUARES,
    STOP_SIZES,
    SUM,
    VISITS,
    SearchTree,
    find_slot,
    key_with,
    sum_passes,
)


class Rule(NamedTuple):
    """The paper's parameters under its own names. Action `n_units` is the stopping feature."""

    n_units: int
    max_size: int
    q: float = 0.0
    b: float = 0.0
    c_e: float = 0.0
    c: float = 0.0
    c_l: float = 0.0
    continuous: bool = False  # C-FUSE rather than D-FUSE
    fixed_size: int = 0  # if not 0, no tree: uniform subsets of this size


class Scratch(NamedTuple):
    state: np.ndarray  # of the random numbers
    units: np.ndarray  # the subset so far
    taken: np.ndarray
    values: np.ndarray  # one an action, padded to whole vectors, then one spare vector
    local: np.ndarray


def new_scratch(n_units: int) -> Scratch:
    values = np.full((n_units // DOUBLES + 2) * DOUBLES, -np.inf)
    units, taken = np.zeros(n_units, np.int32), np.zeros(n_units, np.bool_)
    return Scratch(np.zeros(1, np.uint64), units, taken, values, np.zeros((2, n_units + 1)))


@kernel
def exploration(count: float, variance: float, scaled_log: float) -> float:
    """UCB1-tuned's bonus, where `scaled_log` is c_e times the log of the node's visits."""
    ratio = scaled_log / count
    return math.sqrt(ratio * lesser(0.25, variance + math.sqrt(ratio)))


@inner_kernel
def _mean_and_bonus(arm_stats: np.ndarray, arm: int, scaled_log: float) -> tuple[float, float]:
    count = arm_stats[arm, COUNT]
    mean = arm_stats[arm, SUM] / count
    return mean, exploration(count, greater(arm_stats[arm, SQUARES] / count - mean * mean, 0.0), scaled_log)


@kernel
def _blend(count: float, total: float, local_count: float, local_total: float, c_l: float) -> float:
    """(1 - beta) local + beta global RAVE, with beta = c_l / (c_l + local_count). Unseen counts as best."""
    overall = total / count if count > 0 else np.inf
    mixed = (local_total + c_l * overall) / (c_l + local_count)
    return mixed if (local_count > 0) & (c_l < np.inf) else overall


@inner_kernel
def _rave_values(
    tree: SearchTree, rave: np.ndarray, rule: Rule, node: int, size: int, scratch: Scratch
) -> None:
    """Fill `scratch.values` with each action's RAVE at this node; -inf if it cannot be played."""
    values, local, stop = scratch.values, scratch.local, rule.n_units
    if tree.nodes[node, DENSE_ROW]:
        local = tree.dense[tree.nodes[node, DENSE_ROW]]
    else:
        sum_passes(local, tree, node, size)
    for unit in range(stop):
        values[unit] = _blend(
            rave[COUNT, unit], rave[SUM, unit], local[COUNT, unit], local[SUM, unit], rule.c_l
        )
    by_size = stop + min(size, STOP_SIZES - 1)
    values[stop] = _blend(
        rave[COUNT, by_size], rave[SUM, by_size], local[COUNT, stop], local[SUM, stop], rule.c_l
    )
    for place in range(size):
        values[scratch.units[place]] = -np.inf


@inner_kernel
def _best_action(values: np.ndarray, n_actions: int, state: np.ndarray) -> int:
    """The first action with the greatest value, looking on from a random one."""
    spare = len(values) - DOUBLES
    lanes = splat(-np.inf)
    for action in range(0, spare, DOUBLES):
        lanes = greater(lanes, load(values, action))
    store(values, spare, lanes)
    best = -np.inf
    for lane in range(DOUBLES):
        best = greater(best, values[spare + lane])
    action = below(state, n_actions)
    while values[action] < best:
        action = action + 1 if action + 1 < n_actions else 0
    return action


@inner_kernel
def _open_arms(rule: Rule, visits: int, size: int) -> int:
    """C-FUSE may play every action, and D-FUSE more of them the more visits the node has."""
    actions = rule.n_units - size + 1
    return actions if rule.continuous else min(np.int64(greater(visits**rule.b, 1.0)), actions)  # type: ignore[return-value]


@inner_kernel
def _best_untried(
    tree: SearchTree, rave: np.ndarray, rule: Rule, node: int, size: int, scratch: Scratch
) -> int:
    _rave_values(tree, rave, rule, node, size, scratch)
    arm = tree.nodes[node, FIRST_ARM]
    while arm:
        scratch.values[tree.arms[arm, ACTION]] = -np.inf
        arm = tree.arms[arm, NEXT]
    return _best_action(scratch.values, rule.n_units + 1, scratch.state)


@inner_kernel
def _discrete_action(tree: SearchTree, rule: Rule, node: int) -> int:
    """The best of the arms tried so far, by UCB1-tuned."""
    visits, arm = tree.nodes[node, VISITS], tree.nodes[node, FIRST_ARM]
    scaled_log = rule.c_e * math.log(visits)
    best, best_value = 0, -np.inf
    while arm:  # newest first, so a tie goes to the oldest
        mean, bonus = _mean_and_bonus(tree.arm_stats, arm, scaled_log)
        if mean + bonus >= best_value:
            best, best_value = tree.arms[arm, ACTION], mean + bonus
        arm = tree.arms[arm, NEXT]
    return best


@inner_kernel
def _continuous_action(
    tree: SearchTree, rave: np.ndarray, rule: Rule, node: int, size: int, scratch: Scratch
) -> int:
    """The best arm once all have been tried: RAVE gives way to its own mean as it gets visits."""
    _rave_values(tree, rave, rule, node, size, scratch)
    scaled_log = rule.c_e * math.log(tree.nodes[node, VISITS])
    values, arm = scratch.values, tree.nodes[node, FIRST_ARM]
    while arm:
        action = tree.arms[arm, ACTION]
        mean, bonus = _mean_and_bonus(tree.arm_stats, arm, scaled_log)
        alpha = rule.c / (rule.c + tree.arm_stats[arm, COUNT])
        values[action] = (1.0 - alpha) * mean + alpha * values[action] + bonus
        arm = tree.arms[arm, NEXT]
    return _best_action(values, rule.n_units + 1, scratch.state)


@inner_kernel
def _random_phase(rule: Rule, depth: int, scratch: Scratch) -> int:
    units, taken = scratch.units, scratch.taken
    for place in range(depth):
        taken[units[place]] = True
    size, go_on = depth, rule.q ** np.float64(depth)
    while size < rule.max_size:
        if size == rule.fixed_size > 0 or (not rule.fixed_size and uniform(scratch.state) >= go_on):
            break
        unit = below(scratch.state, rule.n_units)
        while taken[unit]:
            unit = below(scratch.state, rule.n_units)
        units[size], taken[unit] = unit, True
        size += 1
        go_on *= rule.q
    for place in range(size):
        taken[units[place]] = False
    return size


@inner_kernel
def descend(tree: SearchTree, rave: np.ndarray, rule: Rule, scratch: Scratch) -> tuple[int, int, bool]:
    """Put a subset in `scratch.units`. Returns its size, the part the tree chose, and whether that stopped."""
    depth, key = np.int64(0), np.uint64(0)
    while not rule.fixed_size:
        node = tree.slots[find_slot(tree.slots, tree.keys, key)] - 1
        if node < 0:
            break
        if depth == rule.max_size:
            action = rule.n_units
        elif tree.nodes[node, N_ARMS] < _open_arms(rule, tree.nodes[node, VISITS], depth):
            action = _best_untried(tree, rave, rule, node, depth, scratch)  # their bonus is infinite
        elif rule.continuous:
            action = _continuous_action(tree, rave, rule, node, depth, scratch)
        else:
            action = _discrete_action(tree, rule, node)
        if action == rule.n_units:
            return depth, depth, True  # type: ignore[return-value]
        scratch.units[depth] = action
        depth += 1
        key = key_with(key, action)
    return _random_phase(rule, depth, scratch), depth, False  # type: ignore[return-value]
