"""The work of the default: a proposal, the model's fits on a fold, and the test of single columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from featsift.data.dataset import Dataset
from featsift.data.design import normal_scores
from featsift.data.sampling import even_sample
from featsift.errors import one_line
from featsift.models.cross_validation import CrossValidation
from featsift.rankers.blocks import workers
from featsift.scorers.choice import choose_scorer
from featsift.scorers.general import NOT_FINITE, is_known_metric
from featsift.scorers.protocol import Scorer
from featsift.shortage import raise_if_shortage
from featsift.stats.score_tests import NullModel
from featsift.strategies.evidence.table import make_table
from featsift.strategies.protocol import WorkContext, WorkItem
from featsift.workflow.auto.proposers import linear, neighbours, trees
from featsift.workflow.auto.proposers.protocol import Proposal, Training
from featsift.workflow.auto.rules import suited
from featsift.workflow.validation import make_validation

# Each with the most columns that it takes, if it has a limit of its own.
_PROPOSERS: dict[str, tuple[Callable[[Training], Proposal], float]] = {
    "elastic net": (linear.elastic_net, np.inf),
    "stepwise": (linear.stepwise, np.inf),
    "prewhitened": (linear.prewhitened, np.inf),
    "trees": (trees.trees, trees.MOST_COLUMNS),
    "neighbours": (neighbours.neighbours, trees.MOST_COLUMNS),
}


@dataclass(frozen=True)
class Propose(WorkItem):
    """The order of all free units, and the proposer's own size."""

    proposer: str
    fold: int | None  # None for all rows
    most_rows: int | None = None

    def key(self) -> str:
        return f"propose {self.proposer} {self.fold} {self.most_rows}"

    def run(self, context: WorkContext) -> tuple[np.ndarray, np.ndarray]:
        data, space, validation = context.data, context.space, context.validation
        rows = np.arange(data.n_rows) if self.fold is None else np.unique(validation.folds[self.fold][0])
        if self.most_rows:
            rows = np.sort(even_sample(data, self.most_rows, validation.seed))
        order, size = rows[:0], 1
        if space.n_units > 1 and data.target.rows(rows[data.weights_or_ones[rows] > 0]).varies:
            with workers(context.threads, validation.seed) as threads:
                training = Training(data, rows, space, validation, threads, context.hold)
                order, size = training.narrowed(*_PROPOSERS[self.proposer])
        order = space.affordable(np.append(order, space.outside(order)))
        return np.append(order, space.outside(order)).astype(np.int32), np.array([size, len(order)])


@dataclass(frozen=True)
class FitPrefixes(WorkItem):
    """The model on some prefixes of an order, in one fold.

    Gives the scores (sizes, parts), the parts of `Judged` (2, sizes, rows), and the last error. A failed size has NaN.
    """

    model: str | None  # the name of one that a proposer brings
    fold: int
    order: np.ndarray
    sizes: tuple[int, ...]
    parts: np.ndarray  # the number of each test row's, for a score of each

    def key(self) -> tuple[str, *tuple[np.ndarray, ...]]:
        return f"fit {self.model} {self.fold} {self.sizes}", self.order

    def timed_out(self) -> tuple[np.ndarray, ...]:
        return *self._blank(), np.array("It took longer than eval_timeout, or crashed.")

    def _blank(self) -> tuple[np.ndarray, np.ndarray]:
        scores = np.full((len(self.sizes), self.parts.max() + 1), np.nan)
        return scores, np.full((2, len(self.sizes), len(self.parts)), np.nan, np.float32)

    def run(self, context: WorkContext) -> tuple[np.ndarray, ...]:
        data, (validation, scorer), error = context.data, self._scoring(context), ""
        (scores, judged), rows, scoring = self._blank(), validation.folds[self.fold][1], validation.scoring
        weights = data.target.rows(rows).paired_weights(scoring, data.weights_or_ones[rows])
        parts: list[Any] = (
            [self.parts == one for one in range(scores.shape[1])] if self.parts.any() else [np.s_[:]]
        )
        is_judged, by_row = context.hold(("judged", self.model), lambda: how_judged(validation, data))
        for place, size in enumerate(self.sizes):
            columns, model = context.space.columns(self.order[:size]), validation.estimator
            if self.model:
                models = context.hold(("suited", self.model), dict)
                if (model := models.get(len(columns))) is None:
                    model = models[len(columns)] = suited(
                        validation.estimator, self.model, data, len(columns)
                    )
            try:
                fit = scorer.fit_fold(columns, self.fold, model)
                # Without columns there is no point on the curve, so only the choice may need the metric.
                own = [fit.score(part) if len(columns) or not by_row else 0.0 for part in parts]
                if is_judged:
                    judged[:, place] = data.target.judged(
                        data.target.predictor(fit.model, rows), fit.X, rows, weights, scoring
                    )
            except Exception as failure:  # the user's model may raise anything
                raise_if_shortage(failure)
                error = one_line(failure) if len(columns) else error
                continue
            scores[place] = np.where(np.isfinite(own), own, np.nan)
            error = NOT_FINITE if len(columns) and not np.isfinite(own).any() else error
        return scores, judged, np.array(error)

    def _scoring(self, context: WorkContext) -> tuple[CrossValidation, Scorer]:
        def make() -> tuple[CrossValidation, Scorer]:
            data, own = context.data, context.validation
            if self.model:
                own = make_validation(self.model, own.scoring, data, own.folds, own.seed, own.accelerate)
            return own, choose_scorer(data, own).build(data, own)

        return context.hold(("scorer", self.model), make)


def how_judged(validation: CrossValidation, data: Dataset) -> tuple[bool, bool]:
    """Whether the model predicts the target, and whether row losses stand for its metric."""
    model, target = validation.estimator, data.target
    predicts = (
        is_classifier(model)
        or is_regressor(model)
        or bool((target.n_events or target.queries is not None) and hasattr(model, "predict"))
    )
    return predicts, predicts and is_known_metric(validation) and target.is_judged_by_row(validation.scoring)


@dataclass(frozen=True)
class SingleTests(WorkItem):
    """For each of `units`, the chance that any of the table's would go as well with the target, given the included.

    It is a score test of the normal scores, with Bonferroni's bound.
    """

    units: np.ndarray

    def key(self) -> tuple[str, np.ndarray]:
        return "test alone", self.units

    def run(self, context: WorkContext) -> np.ndarray:
        space, data = context.space, context.data
        data, own = data.columns(space.columns(self.units)), space.among(self.units)
        table, chances = make_table(data, own, context.validation.seed), np.ones(len(self.units))
        if len(table.columns):
            tests = np.bincount(table.units)[table.units] * space.n_units
            np.minimum.at(
                chances, table.units, tests * np.exp(-NullModel(table).test(normal_scores(table.columns)))
            )
        return chances
