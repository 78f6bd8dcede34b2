"""Random changes to many subsets at once.

A population is a Ragged of sorted unit lists, so the work grows with the subsets and not with the table.
"""

import numpy as np
from numpy.typing import ArrayLike

from featsift.data.ragged import Ragged

# A (member, unit) pair is one integer, so that a single sort orders a whole population.
UNIT_BITS = 31


def owners(members: Ragged) -> np.ndarray:
    return np.repeat(np.arange(len(members)), members.sizes)


def from_pairs(count: int, member: np.ndarray, unit: np.ndarray) -> Ragged:
    """`count` subsets from (member, unit) pairs in any order; repeats count once."""
    keys = np.sort(_keys(member, unit))
    return _from_keys(count, keys[np.diff(keys, prepend=-1) != 0])


def crossed(mothers: Ragged, fathers: Ragged, rng: np.random.Generator) -> Ragged:
    """Uniform crossover: a child has the units that its parents share, and each other one by a coin toss."""
    keys = np.sort(np.concatenate([_keys(owners(side), side.items) for side in (mothers, fathers)]))
    is_first, is_last = np.diff(keys, prepend=-1) != 0, np.diff(keys, append=-1) != 0
    return _from_keys(len(mothers), keys[is_first & (~is_last | (rng.random(len(keys)) < 0.5))])


def mutated(members: Ragged, changes: ArrayLike, n_units: int, rng: np.random.Generator) -> Ragged:
    """Make this many changes a member on average. Half are losses, or wide tables would only ever grow."""
    half = np.broadcast_to(changes, len(members)) / 2
    member = owners(members)
    kept = rng.random(len(member)) * members.sizes[member] >= half[member]
    gainer, gained = _absent_units(members, rng.poisson(half), n_units, rng)
    return from_pairs(len(members), np.append(member[kept], gainer), np.append(members.items[kept], gained))


def resized(
    members: Ragged, least: ArrayLike, most: ArrayLike, n_units: int, rng: np.random.Generator
) -> Ragged:
    """Drop or add random units until each size is within its bounds."""
    most = np.broadcast_to(most, len(members))
    if (members.sizes > most).any():
        member = owners(members)
        shuffled = members.items[np.argsort(member + rng.random(len(member)) / 2)]
        kept = np.arange(len(member)) - members.starts[member] < most[member]
        members = from_pairs(len(members), member[kept], shuffled[kept])
    while (missing := np.maximum(np.subtract(least, members.sizes), 0)).any():
        gainer, gained = _absent_units(members, missing, n_units, rng)
        members = from_pairs(
            len(members), np.append(owners(members), gainer), np.append(members.items, gained)
        )
    return members


def is_repeat(members: Ragged) -> np.ndarray:
    """Whether each member equals an earlier one, by a 64-bit hash."""
    mixed = (members.items.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(multiplier)
    hashes = Ragged(members.starts, np.arange(len(mixed))).sums(mixed)
    repeats = np.ones(len(members), dtype=bool)
    repeats[np.unique(hashes, return_index=True)[1]] = False
    return repeats


def _absent_units(
    members: Ragged, counts: np.ndarray, n_units: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """(member, unit) pairs: for each member, `counts` draws with replacement from the units it lacks."""
    absent = n_units - members.sizes
    drawer = np.repeat(np.arange(len(members)), np.where(absent > 0, counts, 0))
    place = rng.integers(absent[drawer])
    member = owners(members)
    absent_below = members.items - (np.arange(len(member)) - members.starts[member])
    passed = np.searchsorted(_keys(member, absent_below), _keys(drawer, place), side="right")
    return drawer, place + passed - members.starts[drawer]


def _keys(member: np.ndarray, unit: np.ndarray) -> np.ndarray:
    return (member.astype(np.int64) << UNIT_BITS) + unit


def _from_keys(count: int, keys: np.ndarray) -> Ragged:
    return Ragged.from_sizes(np.bincount(keys >> UNIT_BITS, minlength=count), keys & (2**UNIT_BITS - 1))
