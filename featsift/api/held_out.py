"""Scoring a finished selection on rows that it never saw, and summing up several such trials."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from featsift.api.judging import make_judge, scoring_name
from featsift.api.result import HeldOut
from featsift.api.running import Run, Selection, Session
from featsift.data.dataset import Dataset
from featsift.data.folds import Fold
from featsift.data.ragged import Ragged
from featsift.engine.errands import Shipped, await_task
from featsift.engine.pool import Shared
from featsift.engine.stages.runner import leaves
from featsift.engine.worker import Worker
from featsift.errors import InputError
from featsift.scorers.choice import choose_scorer
from featsift.scorers.estimators import parts_of
from featsift.scorers.protocol import Judge, Subsets


class Trial(NamedTuple):
    """One selection and its scores on the rows left out. A comparison that was not, or cannot be, made is None."""

    selected: list[str]
    included: list[str]
    size: int
    width: int  # how many features there were to choose from
    test_rows: int
    search_seconds: float
    score: float
    baseline: float | None = None
    forced: float | None = None
    featureless: float | None = None


@dataclass(frozen=True)
class _Test:
    """Fit on a fold's training rows and score on its test rows: the chosen features, and those to compare."""

    data: Shared
    y: np.ndarray
    judge: Judge  # of that one fold
    selection: Selection
    allowed: np.ndarray
    compares: bool

    def run(self, worker: Worker) -> dict[str, float | None]:
        table, result = replace(self.data.get(), y=self.y), self.selection.result
        staged, judge = self._staged(table)
        place = {name: column for column, name in enumerate(staged.names)}
        score, error = _score(staged, judge, [place[name] for name in result.chosen.features])
        if score is None:
            raise InputError(f"The chosen features cannot be scored on the held-out rows. {error}")
        scores: dict[str, float | None] = {"score": score}
        if not self.compares:
            return scores
        if staged.n_rows < table.n_rows:  # bags: "all features" are then all that describe a bag
            scores["baseline"] = _score(staged, judge, np.arange(staged.n_features))[0]
        else:
            scores["baseline"] = _score(table, judge, self.allowed)[0]
        scores["featureless"] = _score(staged, judge, [])[0]
        if result.included:
            scores["forced"] = _score(staged, judge, [place[name] for name in result.included])[0]
        return scores

    def _staged(self, table: Dataset) -> tuple[Dataset, Judge]:
        """Every row after the fitted stages, and the fold among those rows."""
        selection = self.selection
        if selection.stages.only_select:
            return table, self.judge
        X, rows = selection.stages.replay(table.columns(selection.inputs).X)
        per_row = table.columns(selection.inputs[:1]).rows(rows)
        staged = replace(per_row, X=X, names=tuple(selection.result.candidates))
        train, test = (np.flatnonzero(np.isin(rows, side)) for side in self.judge.folds[0])
        return staged, replace(self.judge, folds=[(train, test)])


def _score(data: Dataset, judge: Judge, columns: Any) -> tuple[float | None, str]:
    subsets = Subsets(np.zeros(0, np.int32), Ragged.of([columns]))
    scores = choose_scorer(data, judge).build(data, judge).score(subsets)
    return (None, scores.errors[0].splitlines()[-1]) if scores.errors else (float(scores.values[0, 0]), "")


def check_testable(run: Run, data: Dataset, folds: list[Fold], what: str) -> None:
    """Refuse, before any search, test rows on which the scoring is not defined."""
    options = run.options
    try:
        make_judge(options.estimator, options.scoring, data, folds, options.random_state, options.accelerate)
    except InputError as error:
        raise InputError(f"{what}: {error}") from None


def try_out(
    run: Run, selection: Selection, session: Session, data: Shared, y: np.ndarray, fold: Fold, compares: bool
) -> Trial:
    """`data` and `y` have the rows that `run` searched and others; `fold` says which are which."""
    judge, pool, result = replace(run.judge, folds=[fold]), session.backend.pool, selection.result
    allowed = run.space.columns(np.arange(run.space.n_units))
    task = _Test(data, y, judge, selection, allowed, compares)
    ship = (*parts_of(judge.estimator), *parts_of(judge.scoring), *leaves(run.plan.stages))
    scores = await_task(pool, Shipped(pool.share(task, ship)), session.interruption, "a held-out score")[0]
    return Trial(
        selected=result.selected,
        included=result.included,
        size=result.size,
        width=len(allowed) if (selection.origins >= 0).all() else len(result.candidates),
        test_rows=len(fold[1]),
        search_seconds=result.search_seconds + sum(stage.seconds for stage in result.stages),
        **scores,
    )


def stability(subsets: list[list[str]], width: int) -> float | None:
    """Nogueira, Sechidis and Brown (2018): 1 if the subsets are all the same, about 0 if they are random."""
    count = len(subsets)
    if count < 2:
        return None
    shares = np.array(list(Counter(name for subset in subsets for name in subset).values())) / count
    if (shares == 1).all():
        return 1.0
    width = max(width, len(shares))  # stages may make other features in each fold
    mean_share = shares.sum() / width
    variance = count / (count - 1) * (shares * (1 - shares)).sum() / width
    return float(1 - variance / (mean_share * (1 - mean_share)))


def summarise(run: Run, kind: str, trials: list[Trial], shuffled: list[float], seconds: float) -> HeldOut:
    """`shuffled` has one mean score for each shuffling of the labels."""

    def mean(field: str) -> Any:
        values = [getattr(trial, field) for trial in trials]
        return None if None in values else float(np.mean(values))

    scores, included = [trial.score for trial in trials], set(trials[0].included)
    counts = Counter(name for trial in trials for name in trial.selected)
    # Included features are in every subset, and would make any search look stable.
    chosen = [[name for name in trial.selected if name not in included] for trial in trials]
    as_good = sum(one >= mean("score") for one in shuffled)
    return HeldOut(
        kind=kind,
        score=mean("score"),
        fold_scores=scores,
        spread=float(np.std(scores, ddof=1)) if len(scores) > 1 else None,
        baseline_score=mean("baseline"),
        forced_score=mean("forced"),
        featureless_score=mean("featureless"),
        sizes=[trial.size for trial in trials],
        frequencies={name: count / len(trials) for name, count in counts.most_common()},
        stability=stability(chosen, max(trial.width for trial in trials) - len(included)),
        permutation_scores=shuffled,
        p_value=(1 + as_good) / (1 + len(shuffled)) if shuffled else None,
        seconds=seconds,
        scoring=scoring_name(run.judge, run.table),
        test_rows=round(mean("test_rows")),
        search_seconds=float(np.median([trial.search_seconds for trial in trials])),
    )
