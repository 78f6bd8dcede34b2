"""Honest scores: the whole selection, stages included, is repeated without the rows that test it."""

import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from featsift.api.held_out import Trial, check_testable, summarise, try_out
from featsift.api.identity import digest, fingerprint
from featsift.api.result import HeldOut
from featsift.api.running import Run, Selection, Session
from featsift.api.shuffling import shuffled_target
from featsift.data.dataset import Dataset
from featsift.data.folds import Fold, make_folds
from featsift.engine.pool import Shared
from featsift.engine.run_folder import RunFolder
from featsift.engine.stages.fitted import changes_rows
from featsift.engine.stages.fitting import bag_numbers
from featsift.engine.stages.runner import leaves
from featsift.errors import InputError

_MOST_SIDE_BY_SIDE = 8
_BYTES_SIDE_BY_SIDE = 2e9  # each search holds a copy of its training rows
_SEARCHING_SHARE = 0.9  # of a fold's time; the rest is for its held-out scores
_TRIAL_FILE = "held-out.json"
_NO_SIGNAL = 0


def _recall(folder: RunFolder, key: Any) -> Trial | None:
    stored = folder.read(_TRIAL_FILE) if folder.has(_TRIAL_FILE) else None
    return Trial(**stored["trial"]) if stored and stored["key"] == key else None


def _keep(folder: RunFolder, key: Any, trial: Trial) -> None:
    if folder.durable:
        folder.write(_TRIAL_FILE, {"key": key, "trial": trial._asdict()})


def score_holdout(
    run: Run, selection: Selection, session: Session, folder: RunFolder, data: Dataset, fold: Fold
) -> HeldOut:
    """`data` has the rows that were searched and those that were not, and `fold` says which are which."""
    started, key = time.perf_counter(), [selection.result.selected, fingerprint(data.rows(fold[1]))]
    trial = _recall(folder, key)
    if trial is None:
        shared = session.backend.pool.share(data)
        trial = try_out(run, selection, session, shared, data.y, fold, compares=True)
        _keep(folder, key, trial)
    return summarise(run, "holdout", [trial], [], time.perf_counter() - started)


class _Split(NamedTuple):
    name: str
    y: np.ndarray
    fold: Fold
    shuffling: int | None = None  # its number; None for the real labels


class Nested:
    """Nested cross-validation. Making one checks its settings and splits the rows.

    Without `compares`, the scores with all features, the included ones and none are left out.
    """

    def __init__(self, run: Run, cv: Any, repeats: int, permutations: int, compares: bool = True) -> None:
        data, seed = run.table, run.options.random_state
        _check_settings(run, cv, repeats, permutations)
        cv = list(cv) if isinstance(cv, Iterable) and not isinstance(cv, str) else cv  # it is used again
        merging = [stage for stage in leaves(run.options.stages) if changes_rows(stage)]
        bags = bag_numbers(merging[0], data.X, data.names) if merging else None
        outer = replace(data, groups=bags) if data.groups is None else data
        folds = [
            fold
            for repeat in range(repeats)
            for fold in make_folds(cv, outer, (seed + repeat) % 2**32, shuffle=repeat > 0)
        ]
        check_testable(run, data, folds, "In the outer folds")
        self._run, self._compares, self._permutations = run, compares, permutations
        self._splits = [_Split(f"fold-{number}", data.y, fold) for number, fold in enumerate(folds)]
        for number in range(permutations):
            y = shuffled_target(data.y, data.groups, bags, np.random.default_rng([seed, number]))
            folds = make_folds(cv, replace(outer, y=y), seed)
            check_testable(run, replace(data, y=y), folds, "With shuffled labels")
            self._splits += [
                _Split(f"shuffled-{number}-{place}", y, fold, number) for place, fold in enumerate(folds)
            ]

    def __len__(self) -> int:
        return len(self._splits)

    def execute(
        self,
        session: Session,
        folder: RunFolder,
        *,
        seconds_each: float | None = None,
        deadline: float | None = None,
        watch: Callable[[int, int], None] = lambda done, total: None,
    ) -> HeldOut:
        """`seconds_each` limits each search as if it had all the workers to itself; `deadline` ends them all."""
        started, at_once = time.perf_counter(), self._side_by_side(session)
        shared = session.backend.pool.share(self._run.table)

        def work(place: int) -> Trial:
            seconds = seconds_each and seconds_each * at_once
            if deadline is not None:
                waves_left = math.ceil((len(self) - place) / at_once)
                seconds = _SEARCHING_SHARE * (deadline - time.monotonic()) / waves_left
            own_deadline = None if seconds is None else time.monotonic() + seconds
            return self._trial(self._splits[place], session, folder, shared, own_deadline)

        trials = _on_threads(work, len(self), at_once, session, watch)

        def of(shuffling: int | None) -> list[Trial]:
            return [
                one for one, split in zip(trials, self._splits, strict=True) if split.shuffling == shuffling
            ]

        shuffled = [float(np.mean([one.score for one in of(number)])) for number in range(self._permutations)]
        return summarise(self._run, "nested", of(None), shuffled, time.perf_counter() - started)

    def _side_by_side(self, session: Session) -> int:
        data, workers = self._run.table, max(session.backend.pool.size, session.backend.n_local)
        size = 12 * data.X.nnz + 1 if sparse.issparse(data.X) else 8 * data.n_rows * data.n_features
        return max(min(_MOST_SIDE_BY_SIDE, len(self), workers, int(_BYTES_SIDE_BY_SIDE // size)), 1)

    def _trial(
        self, split: _Split, session: Session, parent: RunFolder, shared: Shared, deadline: float | None
    ) -> Trial:
        options, (train, test) = self._run.options, split.fold
        folder = parent.child(f"outer/{split.name}-{digest(np.r_[train, -1, test])[:8]}")
        if trial := _recall(folder, options.max_evals):
            return trial
        try:
            run = Run(options, replace(self._run.table, y=split.y).rows(train), self._run.set_aside)
            selection = run.execute(session, folder, deadline)
        except InputError as error:
            raise InputError(f"On the {len(train):,} training rows of an outer fold: {error}") from error
        if session.interruption.number is not None:
            raise KeyboardInterrupt
        compares = self._compares and split.shuffling is None
        trial = try_out(run, selection, session, shared, split.y, split.fold, compares)
        if selection.result.stop_reason != "max_time":  # or more time would take it further
            _keep(folder, options.max_evals, trial)
        return trial


def _check_settings(run: Run, cv: Any, repeats: int, permutations: int) -> None:
    for name, value, least in (("repeats", repeats, 1), ("permutations", permutations, 0)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} is {value!r}. Give a whole number from {least}.")
    inner = run.options.cv
    if not (inner is None or isinstance(inner, Integral) or hasattr(inner, "split")):
        raise InputError(
            "The search's cv is a list of rows, which outer folds would renumber. Give a splitter."
        )
    if repeats > 1 and (run.table.time is not None or not isinstance(cv, Integral)):
        raise InputError("repeats reshuffles the rows, so it needs a number as cv, and no time order.")


def _on_threads(
    work: Callable[[int], Trial],
    count: int,
    at_once: int,
    session: Session,
    watch: Callable[[int, int], None],
) -> list[Trial]:
    """The threads only drive the searches; the session's workers score. The first failure ends them all."""
    interruption = session.interruption
    with ThreadPoolExecutor(at_once) as drivers:
        futures = [drivers.submit(work, place) for place in range(count)]
        try:
            while True:
                done, pending = wait(futures, timeout=0.1, return_when=FIRST_EXCEPTION)
                trials = [future.result() for future in futures if future in done]
                if not pending:
                    return trials
                watch(len(done), count)
        except BaseException:
            if interruption.number is None:
                interruption.request(_NO_SIGNAL)
            drivers.shutdown(cancel_futures=True)
            if interruption.number == _NO_SIGNAL:  # the session may have other work
                interruption.number = None
            raise
