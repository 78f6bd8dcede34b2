"""The frame around every compiled model: columns in, folds and metric, scikit-learn for what is doubtful."""

from collections import ChainMap
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.ragged import Ragged
from featsift.models.adapters.estimators import final_step
from featsift.models.cross_validation import CrossValidation
from featsift.models.named import cleaner_of
from featsift.scorers.exact.columns import DOUBTFUL, EXACT, UNSHARED, FoldView, rotated, runs_of
from featsift.scorers.exact.metrics import METRICS, as_outputs
from featsift.scorers.exact.model import FoldModel, FoldRows
from featsift.scorers.general import GeneralScorer
from featsift.scorers.protocol import FoldFit, FoldScores, Subsets
from featsift.scorers.recorded import Recorded

# A design this small is converted once; of a larger one, each task converts only the columns it needs.
_KEPT_CELLS = 4_000_000
_KEPT_BYTES = 100_000_000  # by the models of all folds together
_MOST_CELLS = 60_000_000  # of a subset's design


@dataclass(frozen=True)
class CompiledModel:
    """How a kernel stands in for an estimator."""

    model: str  # "module:class" within `scorers`
    estimator: Any  # the last step
    metric: str
    scales: bool
    encodes: bool  # categories, missing values and outliers, as `Prepare` does


@dataclass(frozen=True)
class _Fold:
    model: FoldModel
    runs: np.ndarray
    train: FoldRows
    test: FoldRows


class ExactScorer(GeneralScorer):
    def __init__(self, data: Dataset, validation: CrossValidation, compiled: CompiledModel) -> None:
        super().__init__(data, validation)
        self._compiled = compiled
        self._encoding = encoding = data.encoding() if compiled.encodes else Encoding(data.X)
        self._scaled = compiled.scales & encoding.numeric
        self._metric = ChainMap(*METRICS.values())[compiled.metric]
        is_small = len(encoding.owner) * data.n_rows <= _KEPT_CELLS
        self._whole = self._design(np.arange(len(encoding.owner))) if is_small else None
        kind = resolve_name(f"featsift.scorers.{compiled.model}")
        self._folds = [self._prepared(kind, train, test) for train, test in validation.folds]

    def _design(self, columns: np.ndarray) -> np.ndarray:
        block, indicators = self._encoding.design(columns), self._encoding.indicators[columns]
        if indicators.any():
            block[indicators] *= cleaner_of(self._validation.estimator).indicator
        return block

    def _prepared(self, kind: type[FoldModel], train: np.ndarray, test: np.ndarray) -> _Fold:
        target, weights, metric = self._data.target, self._data.weights_or_ones, self._compiled.metric
        if kind.sorts_by_class:
            train = train[np.argsort(target.strata[train], kind="stable")]
        sides = [FoldRows(target, rows, weights[rows], metric) for rows in (train, test)]
        return _Fold(kind(self._compiled.estimator, sides[0]), runs_of(np.concatenate([train, test])), *sides)

    def _view(self, fold: _Fold, block: np.ndarray, scaled: np.ndarray, room: int = 0) -> FoldView:
        n_train = len(fold.train.rows)
        n_rows = n_train + len(fold.test.rows)
        return FoldView(block, scaled, self._compiled.encodes, fold.runs, n_train, n_rows, room)

    def fit_fold(self, columns: np.ndarray, fold: int, estimator: Any) -> FoldFit:
        own, target = self._folds[fold], self._data.target
        model = own.model
        if estimator is not self._validation.estimator:
            model = type(model)(final_step(estimator), own.train)
        outputs = self._outputs(model, own, self._encoding.spans.take(columns).items)
        if outputs is None:
            return super().fit_fold(columns, fold, estimator)

        def score(part: np.ndarray | slice) -> float:
            test = replace(own.test, rows=own.test.rows[part], weights=own.test.weights[part])
            with np.errstate(all="ignore"):
                return float(self._metric(np.ascontiguousarray(outputs[..., part]), model.link, test)[0])

        recorded = Recorded(as_outputs(outputs, model.link, target), target)
        return FoldFit(recorded, np.arange(len(own.test.rows)), score)

    def _outputs(self, model: FoldModel, fold: _Fold, columns: np.ndarray) -> np.ndarray | None:
        """Of one subset of the design's columns. None if it is for scikit-learn."""
        n_train = len(fold.train.rows)
        width = min(len(columns), n_train) if model.is_rotation_invariant else len(columns)
        if not 0 < width <= model.most_columns or len(columns) * self._data.n_rows > _MOST_CELLS:
            return None
        if self._whole is None:
            view = self._view(fold, self._design(columns), self._scaled[columns])
            columns = np.arange(len(columns), dtype=np.int32)
        else:
            view = self._view(fold, self._whole, self._scaled)
        if width < len(columns):
            if (narrow := rotated(view, columns)) is None:
                return None
            view, columns = narrow, np.arange(width, dtype=np.int32)
        outputs, status = np.zeros((1, model.n_outputs, len(fold.test.rows))), np.zeros(1, np.int8)
        model.predict(view, Subsets(columns[:0], Ragged(np.array([0, width]), columns)), outputs, status)
        return outputs if status[0] == EXACT and np.isfinite(outputs).all() else None

    def score(self, subsets: Subsets) -> FoldScores:
        values, status = self._by_kernel(subsets)
        again = np.flatnonzero(status == UNSHARED)
        if len(again):
            values[again], status[again] = self._by_kernel(subsets.take(again).spelt_out())
        doubtful = np.flatnonzero((status != EXACT) | ~np.isfinite(values).all(axis=1))
        if not len(doubtful):
            return FoldScores(values)
        general = super().score(subsets.take(doubtful))
        values[doubtful] = general.values
        return FoldScores(values, {int(doubtful[index]): error for index, error in general.errors.items()})

    def _by_kernel(self, subsets: Subsets) -> tuple[np.ndarray, np.ndarray]:
        spans, n_rows = self._encoding.spans, self._data.n_rows
        base, changes = spans.take(np.sort(subsets.base)).items, subsets.changes.expand(spans)
        values = np.full((len(subsets), len(self._folds)), np.nan)
        status = np.full(len(subsets), DOUBTFUL, dtype=np.int8)
        sizes = changes.sizes
        widths = len(base) + (0 if subsets.removes else sizes) + np.zeros_like(sizes)
        empty = sizes == len(base) if subsets.removes else widths == 0
        model = self._folds[0].model
        usable = np.flatnonzero(~empty & (widths <= min(model.most_columns, _MOST_CELLS // n_rows)))
        costs = n_rows * (sizes[usable] + model.n_outputs)
        for chunk in np.split(usable, np.flatnonzero(np.diff(np.cumsum(costs) // model.chunk_cells)) + 1):
            if len(chunk):
                part = replace(subsets, base=base, changes=changes.take(chunk))
                values[chunk], status[chunk] = self._on_every_fold(part)
        return values, status

    def _on_every_fold(self, subsets: Subsets) -> tuple[np.ndarray, np.ndarray]:
        block, scaled = self._whole, self._scaled
        room = 0 if block is None else _KEPT_BYTES // len(self._folds)
        if block is None:
            given = subsets.base, subsets.changes.items
            columns = np.union1d(*given)
            block, scaled = self._design(columns), scaled[columns]
            base, items = (np.searchsorted(columns, one).astype(np.int32) for one in given)
            subsets = replace(subsets, base=base, changes=Ragged(subsets.changes.starts, items))
        values = np.empty((len(subsets), len(self._folds)))
        status = np.zeros(len(subsets), dtype=np.int8)
        # One buffer for all folds: fresh pages would cost as much as the arithmetic.
        most_test_rows = max(len(fold.test.rows) for fold in self._folds)
        buffer = np.zeros(len(subsets) * self._folds[0].model.n_outputs * most_test_rows)
        for number, fold in enumerate(self._folds):
            shape = (len(subsets), fold.model.n_outputs, len(fold.test.rows))
            outputs = buffer[: shape[0] * shape[1] * shape[2]].reshape(shape)
            fold.model.predict(self._view(fold, block, scaled, room), subsets, outputs, status)
            with np.errstate(all="ignore"):  # the outputs of doubtful subsets are never used
                values[:, number] = self._metric(outputs, fold.model.link, fold.test)
        return values, status
