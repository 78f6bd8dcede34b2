"""Honest scores: the whole selection, stages included, is repeated without the rows that test it."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.api.identity import digest
from featsift.api.options import Options
from featsift.api.result import HeldOut
from featsift.api.running import Run, Selection, Session
from featsift.data.dataset import Dataset
from featsift.data.folds import Fold, make_folds
from featsift.data.ragged import Ragged
from featsift.engine.errands import Shipped, await_task
from featsift.engine.pool import Shared
from featsift.engine.run_folder import RunFolder
from featsift.engine.stages.fitted import changes_rows
from featsift.engine.stages.fitting import bag_numbers
from featsift.engine.stages.runner import leaves
from featsift.engine.worker import Worker
from featsift.errors import InputError
from featsift.scorers.choice import choose_scorer
from featsift.scorers.estimators import parts_of
from featsift.scorers.protocol import Judge, Subsets

_MOST_SIDE_BY_SIDE = 8
_BYTES_SIDE_BY_SIDE = 2e9  # each search holds a copy of its training rows
_FOLD_FILE = "held-out.json"


@dataclass(frozen=True)
class _Test:
    """Fit on a fold's training rows and score on its test rows: the chosen features, and those to compare."""

    data: Shared
    y: np.ndarray
    judge: Judge  # of that one fold
    selection: Selection
    allowed: np.ndarray
    compares: bool

    def run(self, worker: Worker) -> dict[str, Any]:
        data, selection, result = replace(self.data.get(), y=self.y), self.selection, self.selection.result
        staged, judge, allowed = data, self.judge, self.allowed
        if not selection.stages.only_select:
            X, rows = selection.stages.replay(data.columns(selection.inputs).X)
            staged = replace(
                data.columns(selection.inputs[:1]).rows(rows), X=X, names=tuple(result.candidates)
            )
            if len(rows) < data.n_rows:  # bags: "all features" are then all that describe a bag
                fold = tuple(np.flatnonzero(np.isin(rows, side)) for side in judge.folds[0])
                data, judge, allowed = staged, replace(judge, folds=[fold]), np.arange(staged.n_features)  # type: ignore[list-item]
        place = {name: column for column, name in enumerate(staged.names)}
        score, error = _score(staged, judge, [place[name] for name in result.chosen.features])
        if score is None:
            raise InputError(f"The chosen features cannot be scored on the held-out rows. {error}")
        scores = {"score": score, "baseline": None, "forced": None, "featureless": None}
        if self.compares:
            scores |= {
                "baseline": _score(data, judge, allowed)[0],
                "featureless": _score(staged, judge, [])[0],
            }
            if result.included:
                scores["forced"] = _score(staged, judge, [place[name] for name in result.included])[0]
        return {**scores, "selected": result.selected, "size": result.size, "width": len(result.order)}


def _score(data: Dataset, judge: Judge, columns: Any) -> tuple[float | None, str]:
    subsets = Subsets(np.zeros(0, np.int32), Ragged.of([columns]))
    scores = choose_scorer(data, judge).build(data, judge).score(subsets)
    return (None, scores.errors[0].splitlines()[-1]) if scores.errors else (float(scores.values[0, 0]), "")


def _test(
    run: Run, selection: Selection, session: Session, data: Shared, y: np.ndarray, fold: Fold, compares: bool
) -> dict[str, Any]:
    judge, pool = replace(run.judge, folds=[fold]), session.backend.pool
    task = _Test(data, y, judge, selection, run.space.columns(np.arange(run.space.n_units)), compares)
    ship = (*parts_of(judge.estimator), *parts_of(judge.scoring), *leaves(run.plan.stages))
    return await_task(pool, Shipped(pool.share(task, ship)), session.interruption, "a held-out score")[0]


def score_holdout(run: Run, selection: Selection, session: Session, data: Dataset, fold: Fold) -> HeldOut:
    """`data` has the rows that were searched and those that were not, and `fold` says which are which."""
    started = time.perf_counter()
    outcome = _test(run, selection, session, session.backend.pool.share(data), data.y, fold, compares=True)
    return _summarise("holdout", [outcome], [], time.perf_counter() - started)


class Nested:
    """Nested cross-validation. Making one checks its settings and splits the rows."""

    def __init__(self, run: Run, cv: Any, repeats: int, permutations: int) -> None:
        options, data = run.options, run.table
        for name, value, least in (("repeats", repeats, 1), ("permutations", permutations, 0)):
            if not isinstance(value, Integral) or value < least:
                raise InputError(f"{name} is {value!r}. Give a whole number from {least}.")
        if not (options.cv is None or isinstance(options.cv, Integral) or hasattr(options.cv, "split")):
            raise InputError(
                "The search's cv is a list of rows, which outer folds would renumber. Give a splitter."
            )
        if repeats > 1 and (data.time is not None or not isinstance(cv, Integral)):
            raise InputError("repeats reshuffles the rows, so it needs a number as cv, and no time order.")
        outer = data
        for stage in leaves(options.stages):
            if changes_rows(stage) and data.groups is None:
                outer = replace(data, groups=bag_numbers(stage, data.X, data.names))
        seed = options.random_state
        folds = [
            fold for n in range(repeats) for fold in make_folds(cv, outer, (seed + n) % 2**32, shuffle=n > 0)
        ]
        self._run, self._n_real, self._n_shuffled = run, len(folds), len(folds) // repeats
        self._trials = [(f"fold-{number}", data.y, fold) for number, fold in enumerate(folds)]
        for number in range(permutations):
            y = shuffled_target(outer, np.random.default_rng([seed, number]))
            shuffled = make_folds(cv, replace(outer, y=y), seed)
            self._trials += [(f"shuffled-{number}-{place}", y, fold) for place, fold in enumerate(shuffled)]

    def __len__(self) -> int:
        return len(self._trials)

    def execute(
        self,
        session: Session,
        folder: RunFolder,
        seconds_each: float | None,
        watch: Callable[[int, int], None] | None = None,
    ) -> HeldOut:
        """`seconds_each` limits each search as if it had all the workers to itself."""
        started, data, pool = time.perf_counter(), self._run.table, session.backend.pool
        at_once = int(
            min(
                _MOST_SIDE_BY_SIDE,
                max(pool.size, session.backend.n_local),
                max(_BYTES_SIDE_BY_SIDE // _nbytes(data), 1),
            )
        )
        shared, limit = pool.share(data), seconds_each and seconds_each * min(at_once, len(self))
        with ThreadPoolExecutor(at_once) as drivers:
            trials = [
                drivers.submit(self._trial, session, folder, shared, limit, *trial) for trial in self._trials
            ]
            try:
                while (state := wait(trials, timeout=0.1, return_when=FIRST_EXCEPTION)).not_done:
                    for trial in state.done:
                        trial.result()
                    if watch:
                        watch(len(state.done), len(trials))
                outcomes = [trial.result() for trial in trials]
            except BaseException:
                session.interruption.request(session.interruption.number or 0)  # ends the other searches
                drivers.shutdown(cancel_futures=True)
                raise
        shuffled = np.reshape([one["score"] for one in outcomes[self._n_real :]], (-1, self._n_shuffled))
        return _summarise(
            "nested", outcomes[: self._n_real], shuffled.mean(axis=1).tolist(), time.perf_counter() - started
        )

    def _trial(
        self,
        session: Session,
        parent: RunFolder,
        shared: Shared,
        limit: float | None,
        name: str,
        y: np.ndarray,
        fold: Fold,
    ) -> dict[str, Any]:
        options: Options = self._run.options
        folder = parent.child(f"outer/{name}-{digest(np.concatenate(fold))[:8]}")
        if folder.has(_FOLD_FILE) and (stored := folder.read(_FOLD_FILE))["max_evals"] == options.max_evals:
            return stored
        deadline = limit and time.monotonic() + limit
        run = Run(options, replace(self._run.table, y=y).rows(fold[0]), self._run.set_aside)
        selection = run.execute(session, folder, deadline)
        if session.interruption.number is not None:
            raise KeyboardInterrupt
        outcome = _test(run, selection, session, shared, y, fold, compares=name.startswith("fold"))
        if folder.durable and selection.result.stop_reason != "max_time":
            folder.write(_FOLD_FILE, {**outcome, "max_evals": options.max_evals})
        return outcome


def _nbytes(data: Dataset) -> int:
    return 12 * data.X.nnz + 1 if sparse.issparse(data.X) else 8 * data.n_rows * data.n_features


def shuffled_target(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Where each group has one outcome, groups swap outcomes; otherwise rows swap within their group."""
    if data.groups is None:
        return rng.permutation(data.y)
    _, firsts, group = np.unique(data.groups, return_index=True, return_inverse=True)
    if (data.y == data.y[firsts][group]).all():
        return rng.permutation(data.y[firsts])[group]
    y = data.y.copy()
    y[np.argsort(group, kind="stable")] = data.y[np.lexsort((rng.random(len(group)), group))]
    return y


def stability(subsets: list[list[str]], width: int) -> float | None:
    """Nogueira, Sechidis and Brown (2018): 1 if the subsets are all the same, about 0 if they are random."""
    count, mean_share = len(subsets), np.mean([len(subset) for subset in subsets]) / width
    if count < 2:
        return None
    shares = np.array(list(Counter(name for subset in subsets for name in subset).values())) / count
    variance = count / (count - 1) * (shares * (1 - shares)).sum() / width
    return float(1 - variance / (mean_share * (1 - mean_share))) if variance else 1.0


def _summarise(kind: str, outcomes: list[dict[str, Any]], shuffled: list[float], seconds: float) -> HeldOut:
    table = pd.DataFrame(outcomes)

    def mean(key: str) -> float | None:
        return None if table[key].isna().any() else float(table[key].mean())

    score, subsets = float(table["score"].mean()), table["selected"].tolist()
    counts = Counter(name for subset in subsets for name in subset)
    return HeldOut(
        kind=kind,
        score=score,
        fold_scores=table["score"].tolist(),
        spread=float(table["score"].std()) if len(table) > 1 else None,
        baseline_score=mean("baseline"),
        forced_score=mean("forced"),
        featureless_score=mean("featureless"),
        sizes=table["size"].tolist(),
        frequencies={name: count / len(table) for name, count in counts.most_common()},
        stability=stability(subsets, max(table["width"].max(), len(counts))),
        permutation_scores=shuffled,
        p_value=(1 + sum(one >= score for one in shuffled)) / (1 + len(shuffled)) if shuffled else None,
        seconds=seconds,
    )
