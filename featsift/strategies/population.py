"""What the random searches share: their first subsets, and random changes to many subsets at once.

A population is a Ragged of sorted unit lists, so the work grows with the subsets and not with the table.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged
from featsift.strategies.columns import Columns
from featsift.strategies.protocol import Problem, Strategy
from featsift.strategies.steps import ceiling, floor

# A (member, unit) pair is one integer, so that a single sort orders a whole population.
UNIT_BITS = 31
# Subsets drawn from a ranking reach this many times their size down it.
RANKING_DEPTH = 5
CHANGES_TO_START = 3


class Stochastic(Strategy):
    """A search from small random subsets, or from random variants of a given subset or ranking."""

    start: Columns = None
    ranking: Columns = None
    start_size: int = Field(32, ge=1)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.start and self.ranking:
            raise ValueError("start and ranking both say where to begin. Give only one.")
        return self

    def check(self, problem: Problem, data: Dataset) -> None:
        problem.space.units_of(self.start or [], "start")
        problem.space.units_of(self.ranking or [], "ranking")

    def _first_subsets(self, problem: Problem, count: int, rng: np.random.Generator) -> Ragged:
        """Subsets of allowed sizes. The first follows `start` or `ranking` exactly."""
        space, least, most = problem.space, floor(problem), ceiling(problem)
        if self.start:
            copies = Ragged.of([np.sort(space.units_of(self.start, "start"))] * count)
            variants = mutated(copies, CHANGES_TO_START * (np.arange(count) > 0), space.n_units, rng)
            return resized(variants, least, most, space.n_units, rng)
        sizes = rng.integers(least, max(least, min(most, self.start_size)) + 1, count)
        drawn = Ragged.from_sizes(np.zeros(count), [])
        if self.ranking:
            drawn = _from_the_top(space.units_of(self.ranking, "ranking"), sizes, rng)
        return resized(drawn, sizes, sizes, space.n_units, rng)


def _from_the_top(ranking: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> Ragged:
    top = ranking[: RANKING_DEPTH * sizes.max()]
    noise = rng.normal(size=(len(sizes), len(top)))
    noise[0] = 0
    blurred = np.argsort(np.log1p(np.arange(len(top))) + noise, axis=1)
    member, place = np.nonzero(np.arange(len(top)) < sizes[:, None])
    return from_pairs(len(sizes), member, top[blurred[member, place]])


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
        member, unit = np.append(owners(members), gainer), np.append(members.items, gained)
        members = from_pairs(len(members), member, unit)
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
