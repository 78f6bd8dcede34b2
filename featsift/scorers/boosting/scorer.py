"""The surrogate as a scorer. Its score is minus the test rows' loss, as a share of the loss without features."""

import math
import threading
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from featsift.cancelling import checkpoint
from featsift.data.dataset import Dataset
from featsift.data.target import NoTarget
from featsift.data.target.loss import Loss, derivatives
from featsift.kernels.vectors import aligned
from featsift.models.adapters.tree_settings import ensemble_in, tree_settings
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.boosting import screen
from featsift.scorers.boosting.ensemble import MOST_LEAVES, Scratch, Trees, boost, new_scratch, new_trees
from featsift.scorers.boosting.histograms import BLOCK
from featsift.scorers.boosting.sample import Scales, pack_rows, scales_of
from featsift.scorers.boosting.table import BinnedTable, padded
from featsift.scorers.boosting.tree import COLUMN, Rules, route
from featsift.scorers.protocol import FoldScores, Subsets, Trial

_ROUNDS = 12  # of the largest trees; smaller ones get more
_KEPT_TREES = 20_000  # of the latest fits, about 13 MB. One of them is usually the next batch's base.


def can_stand_in(validation: CrossValidation, data: Dataset) -> bool:
    """It needs a tree ensemble, a target, and test rows that are held out. It knows no keywords of `fit`."""
    return (
        validation.accelerate
        and ensemble_in(validation.estimator) is not None
        and not isinstance(data.target, NoTarget)
        and not any(isinstance(one, np.ndarray) for one in data.params.values())
        and not any(np.isin(test, train).any() for train, test in validation.folds)
    )


class _Fold(NamedTuple):
    weights: np.ndarray  # for fitting: of all rows, and 0 unless they train
    start: np.ndarray  # what a model without features adds to the offsets
    test: np.ndarray
    test_loss: Loss
    test_weights: np.ndarray
    to_score: float  # from the test rows' weighted loss


class Fit(NamedTuple):
    trees: Trees  # whose splits name the table's columns
    score: float


class Surrogate:
    """A fit depends on its columns and its fold alone. What is kept of others only saves time."""

    def __init__(self, data: Dataset, validation: CrossValidation) -> None:
        self._settings = settings = tree_settings(validation, data)
        self._leaves = max(min(settings.leaves, MOST_LEAVES), 2)
        self._rounds = round(_ROUNDS * math.sqrt(MOST_LEAVES / self._leaves))
        loss = data.target.margin_loss(validation.scoring)
        self._loss = loss._replace(outcomes=padded(loss.outcomes), offsets=padded(loss.offsets))
        if len(loss.firsts):  # each row of the padding is a query
            rest = np.arange(data.n_rows, self._loss.outcomes.shape[1])
            self._loss = self._loss._replace(firsts=np.append(loss.firsts, rest))
        weights = data.target.metric_weights(validation.scoring, data.weights_or_ones)
        self._weights = weights = weights / weights[weights > 0].mean()
        constants = loss.best_constants(weights)[:, None] + loss.offsets
        self._whole_loss = max(float(np.average(loss.by_row(constants), weights=weights)), 1e-12)
        self._folds = [self._prepared(loss, train, test) for train, test in validation.folds]
        # Levels are ordered by what the offset leaves of the outcomes.
        outcomes = loss.outcomes if data.target.offset is None else data.target.contrasts().T
        each = [fold.weights for fold in self._folds]
        self._table = BinnedTable(data, outcomes, each, settings.categorical, settings.cross_fits)
        self._draws = np.random.default_rng(validation.seed).integers(
            2**32, size=len(each[0]), dtype=np.uint32
        )
        self._fits: OrderedDict[tuple[bytes, int, bool], Fit] = OrderedDict()
        self._of_thread = threading.local()

    def _prepared(self, loss: Loss, train: np.ndarray, test: np.ndarray) -> _Fold:
        weights, own = np.bincount(train, minlength=len(self._weights)) * self._weights, self._weights[test]
        start = loss.best_constants(weights if weights.any() else self._weights)
        test_loss = loss.rows(test)
        to_score = 1 / (own.sum() or 1.0) / self._whole_loss
        return _Fold(padded(weights.astype(np.float32)), start, test, test_loss, own, to_score)

    def prepare(self, columns: np.ndarray) -> None:
        """Bin them now, rather than in each thread that first needs them."""
        self._table.varying(columns)

    def score(self, subsets: Subsets) -> FoldScores:
        trial = subsets.effort
        assert isinstance(trial, Trial)
        folds = [(trial.first + place) % len(self._folds) for place in range(trial.n_folds)]
        if trial.screen:
            each = self._screen_removals if subsets.removes else self._screen_additions
            return FoldScores(np.column_stack([each(subsets, fold) for fold in folds]))
        values = np.empty((len(subsets), len(folds)))
        base = self._table.varying(subsets.base)
        parents = [self.fit(base, fold, trial.short) if subsets.removes else None for fold in folds]
        for index in range(len(subsets)):
            columns = self._table.varying(subsets[index])
            for place, fold in enumerate(folds):
                values[index, place] = self.fit(columns, fold, trial.short, parents[place]).score
        return FoldScores(values)

    def fit(self, columns: np.ndarray, fold: int, short: bool = False, parent: Fit | None = None) -> Fit:
        """`columns` are sorted. A `parent` had more: its rounds hold up to the first that split on one of those."""
        key = columns.astype(np.int32).tobytes(), fold, short
        if (found := self._fits.get(key)) is not None:
            return found
        trees, kept = new_trees(self._rounds // (1 + short), len(self._loss.outcomes), self._leaves), 0
        if parent is not None:
            is_sound = np.isin(parent.trees.splits[..., COLUMN], np.append(columns, -1)).all(axis=(1, 2))
            if is_sound.all():
                return parent
            kept = int(is_sound.argmin())
            for ours, theirs in zip(trees, _by_place(parent.trees, columns), strict=True):
                ours[:kept] = theirs[:kept]
        own = self._folds[fold]
        margins = self._boost(columns, self._table.codes(columns, fold), own, trees, kept)
        trees.splits[..., COLUMN] = np.append(columns, -1)[trees.splits[..., COLUMN]]
        losses = own.test_loss.by_row(margins.take(own.test, axis=1))
        self._fits[key] = found = Fit(trees, -float((losses * own.test_weights).sum()) * own.to_score)
        if len(self._fits) > max(_KEPT_TREES // trees.n_splits.size, 4 * len(self._folds)):
            self._fits.popitem(last=False)
        return found

    def _boost(
        self, columns: np.ndarray, codes: np.ndarray, fold: _Fold, trees: Trees, kept: int
    ) -> np.ndarray:
        checkpoint()
        margins = aligned(self._loss.outcomes.shape, np.float32)
        np.add(self._loss.offsets, fold.start[:, None].astype(np.float32), out=margins)
        if len(columns):
            n_blocks, settings = -(-len(columns) // BLOCK), self._settings
            rules = Rules(padded(settings.signs[columns]), settings.sets[columns])
            given = self._loss, fold.weights, self._draws, settings.depth, self._scratch(n_blocks)
            boost(codes, rules, *given, trees, kept, margins)
        return margins

    def _scratch(self, n_blocks: int) -> Scratch:
        """Fresh pages would cost as much as a fit."""
        held = getattr(self._of_thread, "scratch", None)
        if held is None or len(held.growth.cells) != n_blocks:
            held = self._of_thread.scratch = new_scratch(len(self._loss.outcomes), len(self._draws), n_blocks)
        return held

    def margins(self, columns: np.ndarray, fold: int) -> np.ndarray:
        """What the fit predicts for every row, padding too, in the shape (outputs, rows)."""
        trees, codes = _by_place(self.fit(columns, fold).trees, columns), self._table.codes(columns, fold)
        return self._boost(columns, codes, self._folds[fold], trees, self._rounds)

    def _screen_removals(self, subsets: Subsets, fold: int) -> np.ndarray:
        """Minus the gain of the base's splits on the columns."""
        trees = self.fit(self._table.varying(subsets.base), fold).trees
        gains = np.bincount(
            trees.splits[..., COLUMN].ravel() + 1, trees.gains.ravel(), len(self._settings.sets) + 1
        )
        return -np.add.reduceat(gains[subsets.changes.items + 1], subsets.changes.starts[:-1])

    def _screen_additions(self, subsets: Subsets, fold: int) -> np.ndarray:
        """What each would add to the score. A group is fitted in full, since its columns may act only together."""
        base, changes = self._table.varying(subsets.base), subsets.changes
        gains = self._savings(base, changes.items[changes.starts[:-1]], fold) * self._folds[fold].to_score
        for index in np.flatnonzero(changes.sizes > 1).tolist():
            gains[index] = (
                self.fit(self._table.varying(subsets[index]), fold).score - self.fit(base, fold).score
            )
        return gains

    def _savings(self, columns: np.ndarray, candidates: np.ndarray, fold: int) -> np.ndarray:
        settings = self._settings
        savings, bases = np.zeros(len(candidates)), self._residuals(columns, fold)
        for chunk in self._table.chunks(len(candidates)):
            checkpoint()
            block, signs = self._table.block(candidates[chunk], fold), settings.signs[candidates[chunk]]
            for base in bases:
                screen.screen(
                    base, block.codes, block.starts, block.rows, block.zero_codes, signs, savings[chunk]
                )
        return np.where(settings.sets[candidates] != 0, savings, 0.0)

    def _residuals(self, columns: np.ndarray, fold: int) -> list[screen.Residuals]:
        own, margins, codes = self._folds[fold], self.margins(columns, fold), self._table.codes(columns, fold)
        trees, weights = _by_place(self.fit(columns, fold).trees, columns), own.weights.copy()
        weights[own.test] = own.test_weights
        residuals, curvatures = np.empty_like(margins), np.empty_like(margins)
        derivatives(self._loss, margins, weights, residuals, curvatures)
        tested = np.zeros(len(weights), np.uint8)
        tested[own.test] = screen.LEAVES
        most_splits = min(screen.LEAVES, self._leaves // 2) - 1  # the candidate's split is one level more
        found = []
        for output, both in enumerate(zip(residuals, curvatures, strict=True)):
            groups, pairs = np.empty((screen.TREES, len(weights)), np.uint8), np.empty(len(weights), np.int64)
            for place, leaves in enumerate(groups):
                number = place * self._rounds // screen.TREES
                route(
                    trees.splits[number, output, : min(trees.n_splits[number, output], most_splits)],
                    codes,
                    leaves,
                )
            scales = Scales(*map(np.float32, scales_of(*both)))
            pack_rows(*both, scales, pairs)
            found.append(screen.Residuals(pairs, scales, groups + tested))
        return found


def _by_place(trees: Trees, columns: np.ndarray) -> Trees:
    """With splits that name places among `columns`."""
    splits = trees.splits.copy()
    named = splits[..., COLUMN]
    named[:] = np.where(named < 0, -1, np.searchsorted(columns, named))
    return trees._replace(splits=splits)
