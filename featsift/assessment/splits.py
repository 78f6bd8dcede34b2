"""The splits of an assessment: which rows a search may see, and which rows then test its answer."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.folds import is_count, make_folds, parts_copies
from featsift.data.target import Fold, Target
from featsift.errors import InputError


class Split(NamedTuple):
    name: str
    target: Target  # of all rows; the real one, or a shuffled one
    fold: Fold
    shuffling: int | None = None  # its number; None for the real target
    number: int = 0  # within its repeat
    repeat: int = 0


class OuterFolds(NamedTuple):
    """The settings of nested cross-validation."""

    cv: Any
    repeats: int = 1
    permutations: int = 0

    def splits(
        self, data: Dataset, inner_cv: Any, seed: int, shuffles: bool, bags: np.ndarray | None
    ) -> list[Split]:
        """`bags` numbers the rows that a stage will merge: they stay together, and keep one label."""
        nested = is_count(inner_cv) or data.gap > 0
        self._check(data, nested or hasattr(inner_cv, "split"))
        cv = list(self.cv) if isinstance(self.cv, Iterable) and not isinstance(self.cv, str) else self.cv
        outer, splits = replace(data, groups=bags) if data.groups is None else data, []
        for repeat in range(self.repeats):
            folds = make_folds(cv, outer, (seed + repeat) % 2**32, repeat > 0 or shuffles, nested=nested)
            splits += [
                Split(f"fold-{repeat * len(folds) + number}", data.target, fold, None, number, repeat)
                for number, fold in enumerate(folds)
            ]
        if parts_copies([split.fold for split in splits], data.copies):
            warnings.warn(
                "The outer folds test rows whose copies they train on, so the held-out score will be too good. "
                "Pass a number as cv, or drop the copies.",
                stacklevel=2,
            )
        for number in range(self.permutations):
            target = _shuffled(
                data, data.copies if bags is None else bags, np.random.default_rng([seed, number])
            )
            folds = make_folds(cv, replace(outer, target=target), seed, shuffles, nested=nested)
            splits += [
                Split(f"shuffled-{number}-{place}", target, fold, number) for place, fold in enumerate(folds)
            ]
        return splits

    def _check(self, data: Dataset, inner_can_split: bool) -> None:
        for name, value, least in (("repeats", self.repeats, 1), ("permutations", self.permutations, 0)):
            if not isinstance(value, Integral) or value < least:
                raise InputError(f"{name} is {value!r}. Give a whole number from {least}.")
        if not inner_can_split:
            raise InputError(
                "The search's cv is a list of rows, which outer folds would renumber. Give a splitter."
            )
        if self.repeats > 1 and (data.time is not None or not isinstance(self.cv, Integral)):
            raise InputError("repeats reshuffles the rows, so it needs a number as cv, and no time order.")


def _shuffled(data: Dataset, bags: np.ndarray | None, rng: np.random.Generator) -> Target:
    """The rows of one of `bags` keep a common label."""
    units = np.arange(data.n_rows) if bags is None else bags
    _, firsts, unit = np.unique(units, return_index=True, return_inverse=True)
    each = data.target.rows(firsts)
    return each.rows(each.shuffled_rows(None if data.groups is None else data.groups[firsts], rng)[unit])
