"""A search's answer: its Result, and what it takes to apply it to new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.matrix import Matrix, take_columns
from featsift.engine.outcome import Outcome
from featsift.engine.stages.fitted import FittedStages
from featsift.engine.worker import Job
from featsift.scorers.general import scoring_name
from featsift.store.result import Point, Result


@dataclass(frozen=True)
class Selection:
    result: Result
    inputs: np.ndarray  # the table's columns that go into the stages
    stages: FittedStages
    origins: np.ndarray  # for each candidate, the table's column whose name it has, or -1

    @property
    def keeps_names(self) -> bool:
        return bool((self.origins >= 0).all())

    def replay(self, inputs: Matrix, names: list[str]) -> tuple[Matrix, np.ndarray]:
        """These candidates after the stages, and for each of their rows the first input row that is in it."""
        staged, rows = self.stages.replay(inputs)
        place = {name: column for column, name in enumerate(self.result.candidates)}
        return take_columns(staged, np.array([place[name] for name in names], dtype=np.int64)), rows

    def staged(self, table: Dataset) -> tuple[Dataset, np.ndarray]:
        """`table` after the stages, with every candidate, and its rows' places as in `replay`."""
        X, rows = self.stages.replay(table.columns(self.inputs).X)
        per_row = table.columns(self.inputs[:1]).rows(rows)
        return replace(per_row, X=X, names=tuple(self.result.candidates)), rows


def result_of(outcome: Outcome, job: Job, left_out: list[str], notes: list[str], **known: Any) -> Result:
    """`left_out` follows the searched columns in the ranking. `known` has the fields that the engine lacks."""
    data, space, names = job.data, job.space, job.data.names
    labels = [str(label) for label in data.classes.tolist()]
    positive = data.target.positive_class(job.validation.scoring)
    searched = np.concatenate([space.forced.items, space.units.take(outcome.ranking).items])
    front = [
        Point(
            size=size + len(space.forced),
            features=[names[column] for column in space.columns(best.units).tolist()],
            score=best.score,
            fold_scores=best.fold_scores.tolist(),
            cost=space.cost(best.units),
        )
        for size, best in outcome.front.items()
    ]
    if outcome.n_failed:
        reason = (outcome.first_error or "").splitlines()[-1]
        notes = [
            *notes,
            f"{outcome.n_failed:,} subset(s) could not be scored and rank last. The first: {reason}",
        ]
    found, q_values = outcome.verdict, None
    if found.q_values is not None:
        each = np.repeat(found.q_values, space.units.sizes).tolist()
        q_values = {names[column]: q for column, q in zip(space.units.items.tolist(), each, strict=True)}
    known["rows_searched"] = found.rows or known.get("rows_searched")
    return Result(
        task=data.task,
        classes=labels,
        positive_class=None if positive is None else labels[positive],
        scoring=scoring_name(job.validation, data),
        n_folds=len(job.validation.folds),
        scorer=job.scorer.name,
        scorer_reason=job.scorer.reason,
        candidates=list(names),
        included=[names[column] for column in space.forced.items],
        front=front,
        size=outcome.size + len(space.forced),
        size_rule=outcome.size_rule,
        baseline_score=outcome.baseline,
        order=list(dict.fromkeys([*(names[column] for column in searched.tolist()), *left_out])),
        own_order=outcome.own_order,
        evaluations=outcome.n_evals,
        replayed=outcome.n_replayed,
        failures=outcome.n_failed,
        first_error=outcome.first_error,
        stop_reason=outcome.stop_reason,
        search_seconds=outcome.seconds,
        history=outcome.history,
        backend=outcome.backend,
        workers=outcome.workers,
        seed=job.validation.seed,
        notes=notes + outcome.notes,
        signal=found.signal,
        q_values=q_values,
        **known,
    )
