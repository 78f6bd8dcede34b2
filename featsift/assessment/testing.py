"""Testing a selection, and the models to compare it with, on rows that it never saw."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from featsift.assessment.fold_result import BASELINES, FEATURELESS, FORCED, OWN, FoldResult
from featsift.data.dataset import Dataset
from featsift.data.matrix import take_rows
from featsift.data.target import Outputs, Target
from featsift.engine.backends.pool import Shared
from featsift.engine.session import OutOfTime
from featsift.errors import InputError, one_line
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.general import NOT_FINITE, GeneralScorer
from featsift.shortage import raise_if_shortage
from featsift.stats.intervals import block_values


class Needs(NamedTuple):
    """What an assessment needs of a model, besides its score."""

    outputs: bool = False  # its predictions by row
    blocks: bool = False  # the scores of blocks of rows, since there is no other fold to vary against
    pooled: bool = False  # no score at all: only all folds together can hold the metric


@dataclass(frozen=True)
class Tested:
    rows: np.ndarray | None = None  # in the table; of a bag, its first
    score: float | None = None
    outputs: Outputs = field(default_factory=dict)
    blocks: list[float] = field(default_factory=list)
    error: str = ""
    outputs_error: str = ""  # why it has a score, but no outputs


# Fits one of the models on a split's training rows and tests it. It raises OutOfTime at the deadline.
Tester: TypeAlias = Callable[[str, Needs, float | None], Tested]


def scored(
    metric: Callable[[np.ndarray], float], outputs: Outputs, data: Dataset, rows: np.ndarray, needs: Needs
) -> Tested:
    """From a model's predictions for `rows`, and the `metric` on any positions among those."""
    if needs.pooled:
        return Tested(rows, None, outputs, error="" if outputs else "The model does not predict.")
    if not np.isfinite(score := metric(np.arange(len(rows)))):
        return Tested(error=NOT_FINITE)
    return Tested(
        rows, score, outputs if needs.outputs else {}, blocks_of(metric, data, rows) if needs.blocks else []
    )


def blocks_of(metric: Callable[[np.ndarray], float], data: Dataset, rows: np.ndarray) -> list[float]:
    """`metric` takes positions among `rows`. Every model gets the same blocks."""
    try:
        return block_values(metric, data.group_codes[rows], data.strata[rows])
    except ValueError:  # the metric is not defined on some block
        return []


def or_its_error(test: Callable[[], Tested]) -> Tested:
    try:
        return test()
    except OutOfTime:
        raise
    except Exception as error:  # the user's model may raise anything
        raise_if_shortage(error)
        return Tested(error=one_line(error))


@dataclass(frozen=True)
class FitAndTest:
    """For a worker: one model on one split of a table that is in memory."""

    table: Shared
    target: Target
    validation: CrossValidation  # of that one fold
    features: list[str]
    # From the table to the output of the fitted stages, and for each of its rows the first that went into it.
    stages: Callable[[Dataset], tuple[Dataset, np.ndarray]] | None
    needs: Needs

    def __call__(self) -> Tested:
        data, (train, test) = replace(self.table.get(), target=self.target), self.validation.folds[0]
        n_rows, origins = data.n_rows, np.arange(data.n_rows)
        if self.stages:
            data, origins = self.stages(data)
        if data.n_rows < n_rows:
            train, test = (np.flatnonzero(np.isin(origins, side)) for side in (train, test))
        if self.needs.blocks:  # the only split: its test rows are new, as they would be to the final model
            data = replace(data, cleaned_by=train)
        return replace(or_its_error(lambda: self._test(data, train, test)), rows=origins[test])

    def _test(self, data: Dataset, train: np.ndarray, test: np.ndarray) -> Tested:
        scorer, wanted, outputs = GeneralScorer(data, self.validation), set(self.features), Outputs()
        if self.needs.pooled and not wanted:  # or the mean of the other rows would point away from the truth
            train = np.arange(data.n_rows)
        model, inputs = scorer.fit(np.flatnonzero([name in wanted for name in data.names]), train)
        X, why = inputs(test), ""
        try:
            outputs = data.target.outputs(data.target.predictor(model, test), X)
        except Exception as error:  # a model that the user's scoring can use need not predict
            raise_if_shortage(error)
            why = one_line(error)

        def by_model(lines: np.ndarray) -> float:
            return float(
                scorer.score_fitted(model, X if len(lines) == len(test) else take_rows(X, lines), test[lines])
            )

        named = outputs and isinstance(self.validation.scoring, str) and _knows_every_class(model, data)
        metric = scorer.metric_of(outputs, test) if named else by_model
        return replace(scored(metric, outputs, data, test, self.needs), outputs_error=why)


def _knows_every_class(model: Any, data: Dataset) -> bool:
    """Only then are its outputs all that a named metric needs."""
    known = getattr(model, "classes_", ())
    return not isinstance(known, list) and len(known) == len(data.classes)


class SplitTest:
    """Fills in the `result` of one split. The baselines that cost a fit can wait until there is time."""

    def __init__(self, result: FoldResult, tester: Tester, needs: Needs, time_limit: float | None) -> None:
        """`needs` are those of the selected features; `time_limit` is for one baseline."""
        self.result, self._tester, self._needs, self._time_limit = result, tester, needs, time_limit

    def test_selection(self) -> None:
        """Once begun, this fit is waited for: it is what the search was made for."""
        tested = self._add(OWN, None)
        if tested.error:
            why = f"{tested.error} {tested.outputs_error}".strip()
            raise InputError(f"The chosen features cannot be scored on the held-out rows. {why}")
        if tested.outputs_error and self._needs.outputs:
            warnings.warn(
                f"There are no held-out predictions, since the model cannot make them: {tested.outputs_error}",
                stacklevel=2,
            )

    def test_baseline(self, model: str, deadline: float | None) -> None:
        result, now = self.result, time.monotonic()
        if model == FEATURELESS:  # it costs nothing
            self._add(model, None)
        elif model == FORCED and set(result.selected) == set(result.included):  # it is the same model
            outputs = result.outputs[OWN] if self._needs.pooled else {}
            self._take(model, Tested(result.rows, result.score, outputs, result.blocks.get(OWN, [])))
        else:
            ends = [end for end in (deadline, self._time_limit and now + self._time_limit) if end is not None]
            with suppress(OutOfTime):
                if deadline is None or now < deadline:
                    self._add(model, min(ends, default=None))
                    return
            result.late.append(model)

    def _add(self, model: str, deadline: float | None) -> Tested:
        needs = self._needs._replace(outputs=self._needs.outputs and model == OWN)
        self._take(model, tested := self._tester(model, needs, deadline))
        if tested.error and model != OWN:
            warnings.warn(f"There is no held-out score with {BASELINES[model]}. {tested.error}", stacklevel=2)
        return tested

    def _take(self, model: str, tested: Tested) -> None:
        setattr(self.result, model, tested.score)
        self.result.rows = tested.rows if model == OWN else self.result.rows
        self.result.outputs |= {model: tested.outputs} if tested.outputs else {}
        self.result.blocks |= {model: tested.blocks} if tested.blocks else {}
