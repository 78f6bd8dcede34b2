"""The one way to a held-out score: for each split a selection, its predictions by row, and then the scores.

Outer folds repeat the whole selection without the rows that test it. A holdout is one split, whose selection is
the run's own.
"""

import math
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from featsift.assessment.fold_result import ALL, FEATURELESS, FORCED, OWN, FoldResult, write_predictions
from featsift.assessment.holdout import HeldOutRows
from featsift.assessment.splits import OuterFolds, Split
from featsift.assessment.summary import FoldResults
from featsift.assessment.testing import FitAndTest, Needs, SplitTest, Tested
from featsift.data.dataset import Dataset
from featsift.data.folds import in_order_of, is_count
from featsift.engine.backends.pool import Shared
from featsift.engine.budget import NO_SIGNAL, Interruption
from featsift.engine.stages.fitted import changes_rows
from featsift.engine.stages.fitting import bag_numbers
from featsift.engine.stages.runner import leaves
from featsift.errors import InputError
from featsift.events import Progress
from featsift.store.digests import digest, fingerprint
from featsift.store.result import HeldOut
from featsift.store.run_folder import RunFolder
from featsift.workflow.run import Run
from featsift.workflow.validation import must_pool

_MOST_SIDE_BY_SIDE = 8
_BYTES_SIDE_BY_SIDE = 2e9  # each search holds a copy of its training rows
_SEARCHING_SHARE = 0.9  # of a fold's time; the rest is for its held-out score
_BASELINES_SHARE = 0.08  # of all folds' time
# The models of a few large folds that lack a class differ too much for their outputs to be compared.
_LARGEST_POOLED_SHARE = 0.2


class _Unfinished(NamedTuple):
    """A split whose selection is tested, and whose baselines are not."""

    test: SplitTest
    baselines: list[str]
    folder: RunFolder | None  # where to keep it; nowhere if more time would take its search further
    key: Any


class Assessment(ABC):
    """Making one checks, before any search, that the splits can be scored.

    `positions` are the rows' places in the user's table, if they have moved. Without `compares`, the scores with
    all features, the included ones and none are left out.
    """

    kind: str
    n_searches = 0  # besides the run's own
    _rows_name: str  # for messages

    def __init__(
        self,
        run: Run,
        data: Dataset,
        splits: list[Split],
        positions: np.ndarray | None,
        compares: bool = True,
    ) -> None:
        self._run, self._data, self._splits = run, data, splits
        self._positions, self._compares = positions, compares
        self._pooled = {one: self._must_pool(one) for one in dict.fromkeys(one.shuffling for one in splits)}
        self._pooled = {one: pooled or self._pooled[None] for one, pooled in self._pooled.items()}

    @abstractmethod
    def _place(self, split: Split) -> tuple[RunFolder, Any]:
        """The folder that keeps the split's result, and what must be the same for that to hold."""

    @abstractmethod
    def _searched(self, split: Split, folder: RunFolder, seconds: float | None) -> Run:
        """A run that has selected on the split's training rows."""

    def _must_pool(self, shuffling: int | None) -> bool:
        own, validation = [one for one in self._splits if one.shuffling == shuffling], self._run.validation
        data, folds = replace(self._data, target=own[0].target), [one.fold for one in own]
        may_pool = max(len(test) for _, test in folds) < _LARGEST_POOLED_SHARE * data.n_rows
        try:
            return must_pool(validation.estimator, validation.scoring, data, folds, may_pool)
        except InputError as error:
            where = f"In {self._rows_name}" if shuffling is None else "With shuffled labels"
            raise InputError(f"{where}: {error}") from None

    def execute(
        self, deadline: float | None = None, seconds_each: float | None = None, name: str = "Assessing"
    ) -> HeldOut | None:
        """`seconds_each` limits each search as if it had the workers to itself.

        `deadline` is for all the work. The baselines then come last, and splits that cannot begin are left out.
        The result is None if that leaves none.
        """
        run, started, count = self._run, time.perf_counter(), len(self._splits)
        at_once = self._side_by_side(timed=bool(deadline or seconds_each))
        spare = 0.0 if deadline is None else _BASELINES_SHARE * (deadline - time.monotonic())
        unfinished: dict[int, _Unfinished] = {}

        def work(place: int) -> FoldResult | None:
            split, seconds = self._splits[place], seconds_each and seconds_each * at_once
            if deadline is not None:
                waves_left = math.ceil((count - place) / at_once)
                seconds = _SEARCHING_SHARE * (deadline - spare - time.monotonic()) / waves_left
            folder, key = self._place(split)
            if result := FoldResult.recall(folder, key):
                return result
            searched = None if _is_past(deadline) else self._searched(split, folder, seconds)
            if searched is None or _is_past(deadline):
                return None
            if searched is not run and searched.selection.result.failures:
                warnings.warn("In an outer fold the model failed on some subsets, which lost.", stacklevel=2)
            test = self._test_selection(searched, split)
            is_cut = searched is not run and searched.selection.result.stop_reason == "max_time"
            one = _Unfinished(test, self._baselines(split, test.result), None if is_cut else folder, key)
            if deadline is not None and one.baselines:
                unfinished[place] = one
            else:
                _finish([one], None, 1)
            return test.result

        def watch(done: int) -> None:
            run.callbacks(Progress(name, done, count, "searches"))

        results = _on_threads(work, count, at_once, run.interruption, watch) if self.n_searches else [work(0)]
        _finish([unfinished[place] for place in sorted(unfinished)], deadline, at_once)
        if (held_out := self._summary(results)) is None:
            return None
        write_predictions(held_out.predictions, run.folder)
        return held_out.but(seconds=time.perf_counter() - started)

    def _baselines(self, split: Split, result: FoldResult) -> list[str]:
        if not self._compares or split.shuffling is not None:
            return []
        has_target = split.target.y(split.fold[1]) is not None
        return [FEATURELESS] * has_target + [FORCED] * bool(result.included) + [ALL]

    def _side_by_side(self, timed: bool) -> int:
        """More searches than workers even out the end. A time limit is shared fairly only among as many."""
        data, workers = self._data, max(self._run.backend.pool.size, self._run.backend.n_local)
        workers = workers if timed or workers == 1 else _MOST_SIDE_BY_SIDE
        size = 12 * data.X.nnz if sparse.issparse(data.X) else 8 * data.n_rows * data.n_features
        return max(
            min(_MOST_SIDE_BY_SIDE, len(self._splits), workers, int(_BYTES_SIDE_BY_SIDE // (size + 1))), 1
        )

    def _test_selection(self, searched: Run, split: Split) -> SplitTest:
        selection, real = searched.selection, split.shuffling is None
        width = len(searched.allowed) if selection.keeps_names else len(selection.result.candidates)
        alone = real and sum(one.shuffling is None for one in self._splits) == 1
        test = SplitTest(
            FoldResult.of(selection.result, width, len(split.fold[1])),
            partial(self._fit_and_test, searched, split),
            Needs(real, alone, self._pooled[split.shuffling]),
            searched.config.eval_timeout,
        )
        test.test_selection()
        return test

    @cached_property
    def _shared(self) -> Shared:
        return self._run.backend.pool.share(self._data)

    def _fit_and_test(
        self, run: Run, split: Split, model: str, needs: Needs, deadline: float | None
    ) -> Tested:
        features, staged = run.features_of(model)
        validation = replace(run.validation, folds=[split.fold], pooled=False)
        training = run.training._replace(rows=split.fold[0][run.training.rows]) if staged else None
        stages = partial(run.selection.staged, training=training) if training else None
        task = FitAndTest(self._shared, split.target, validation, features, stages, needs)
        ship = (validation.estimator, validation.scoring, *leaves(run.plan.stages))
        return run.session(deadline).run(task, "a held-out score", ship)[0]

    def _summary(self, results: list[FoldResult | None]) -> HeldOut | None:
        ended, lacking = {}, {}
        for shuffling, pooled in self._pooled.items():
            own = [one for one in zip(self._splits, results, strict=True) if one[0].shuffling == shuffling]
            splits, scored = (
                [split for split, result in own if result],
                [result for _, result in own if result],
            )
            data = replace(self._data, target=own[0][0].target)
            ended[shuffling] = FoldResults(data, self._run.validation, splits, scored, pooled)
            lacking[shuffling] = len(own) - len(splits)
        real, missing = ended.pop(None), lacking.pop(None)
        whole = [one for shuffling, one in ended.items() if not (lacking[shuffling] or missing)]
        shuffled = [estimate.score for one in whole if (estimate := one.estimate(OWN, parts=False))]
        cut = [f"{missing} of the {missing + len(real.splits)} outer folds"] if missing else []
        if len(whole) < len(ended):
            cut.append(f"{len(ended) - len(whole)} of the {len(ended)} shufflings")
        held_out = real.summary(self.kind, shuffled, self._positions, cut)
        if held_out is None and not missing:
            raise InputError(
                "The scoring is not defined on the outer folds' test rows. Choose another, or other folds."
            )
        return held_out


class Nested(Assessment):
    """Nested cross-validation. `seed` replaces the run's for the outer folds."""

    kind, _rows_name = "nested", "the outer folds"
    _prefix = ""  # of the folds' folders

    def __init__(
        self,
        run: Run,
        outer: OuterFolds,
        compares: bool = True,
        seed: int | None = None,
        positions: np.ndarray | None = None,
    ) -> None:
        data, seed = run.table, run.config.random_state if seed is None else seed
        merging = [stage for stage in leaves(run.config.stages) if changes_rows(stage)]
        bags = bag_numbers(merging[0], data.X, data.names) if merging else None
        splits = outer.splits(data, run.config.cv, seed, run.shuffles, bags)
        if not is_count(outer.cv):  # so that the inner folds go forward too
            data = in_order_of([split.fold for split in splits], data)
        super().__init__(run, data, splits, positions, compares)
        self.n_searches = len(splits)

    def execute(self, *given: Any, **named: Any) -> HeldOut | None:
        """Folds that an older method has searched are not mixed with new ones."""
        if self._run.keeps_answer and not all(FoldResult.recall(*self._place(one)) for one in self._splits):
            self._prefix = "again-"
        return super().execute(*given, **named)

    def _place(self, split: Split) -> tuple[RunFolder, Any]:
        train, test = split.fold
        folder = self._run.folder.child(
            f"outer/{self._prefix}{split.name}-{digest(np.r_[train, -1, test])[:8]}"
        )
        return folder, self._run.config.max_evals

    def _searched(self, split: Split, folder: RunFolder, seconds: float | None) -> Run:
        parent, train = self._run, split.fold[0]
        deadline = None if seconds is None else time.monotonic() + seconds
        try:
            data = replace(self._data, target=split.target).rows(train)
            run = Run(parent.config, data, parent, **parent.known)
            run.within(parent, folder).search(deadline)
        except InputError as error:
            raise InputError(f"On the {len(train):,} training rows of an outer fold: {error}") from error
        if run.interruption.number is not None:
            raise KeyboardInterrupt
        return run


class Holdout(Assessment):
    """It follows the run's search. Unless it is `timed`, a deadline is for that search alone."""

    kind, _rows_name = "holdout", "the held-out rows"

    def __init__(self, run: Run, rows: HeldOutRows, timed: bool = True) -> None:
        super().__init__(run, rows.data, [Split("holdout", rows.data.target, rows.fold)], rows.positions)
        self._timed = timed

    def execute(self, deadline: float | None = None, *more: Any, **keywords: Any) -> HeldOut | None:
        self._run.callbacks.phase("Scoring the held-out rows")
        return super().execute(deadline if self._timed else None)

    def _place(self, split: Split) -> tuple[RunFolder, Any]:
        run = self._run
        return run.folder, [run.selection.result.selected, fingerprint(self._data.rows(split.fold[1]))]

    def _searched(self, split: Split, folder: RunFolder, seconds: float | None) -> Run:
        return self._run


def _finish(splits: list[_Unfinished], deadline: float | None, at_once: int) -> None:
    """A baseline counts only if every split has it, so the cheaper ones come first in all."""
    for model in (FEATURELESS, FORCED, ALL):
        due = [one.test for one in splits if model in one.baselines]
        test = partial(SplitTest.test_baseline, model=model, deadline=deadline)
        with ThreadPoolExecutor(at_once) as drivers:
            list((drivers.map if at_once > 1 else map)(test, due))
    for one in splits:
        if one.folder is not None:
            one.test.result.keep(one.folder, one.key)


def _is_past(deadline: float | None) -> bool:
    return deadline is not None and time.monotonic() > deadline


def _on_threads(
    work: Callable[[int], FoldResult | None],
    count: int,
    at_once: int,
    interruption: Interruption,
    watch: Callable[[int], None],
) -> list[FoldResult | None]:
    """The threads only drive the searches; the run's workers score. The first failure ends them all."""
    with ThreadPoolExecutor(at_once) as drivers:
        futures = [drivers.submit(work, place) for place in range(count)]
        try:
            while True:
                done, pending = wait(futures, timeout=0.1, return_when=FIRST_EXCEPTION)
                results = [future.result() for future in futures if future in done]
                if not pending:
                    return results
                watch(len(done))
        except BaseException:
            interruption.stop()
            drivers.shutdown(cancel_futures=True)
            if interruption.number == NO_SIGNAL:  # the workers may have other work
                interruption.number = None
            raise
