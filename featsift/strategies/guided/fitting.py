"""One fit of the user's model on one split: its importances, its permutation effects and its residuals."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier

from featsift.data.matrix import take_columns, take_rows
from featsift.data.sampling import codes_of, members_of, weighted_rows
from featsift.errors import one_line
from featsift.models.adapters.estimators import final_step
from featsift.scorers.protocol import Fitted
from featsift.shortage import raise_if_shortage
from featsift.strategies.guided.binned import binned_table
from featsift.strategies.guided.effects import Swap, effects_by_metric, effects_by_row, permuted_rows
from featsift.strategies.guided.importances import column_importances
from featsift.strategies.guided.permutation import CLOSE, dependence, donors, swapped_tables, unit_scores
from featsift.strategies.guided.screening import screen, weighted_gradients
from featsift.strategies.protocol import WorkContext, WorkItem

_NOTHING = np.empty(0)


class FitFailed(Exception):
    """Its text is the reason."""


@contextmanager
def _calling_the_model() -> Iterator[None]:
    """The user's model may raise anything. What is raised elsewhere is our fault, and ends the run."""
    try:
        yield
    except Exception as error:
        raise_if_shortage(error)
        raise FitFailed(one_line(error)) from error


class FitResult(NamedTuple):
    """What was not asked for is empty. A failed fit gives one array instead: the units to blame, or the reason."""

    gains: np.ndarray  # the model's importance of each unit; empty if it has none
    # (units, 3): how much a refit without the unit would lose, how much its permutation loses, and the
    # variance of the latter. NaN if it was not permuted.
    effects: np.ndarray = _NOTHING
    overlap: np.ndarray = _NOTHING  # (units, units)
    z_scores: np.ndarray = _NOTHING  # as in `Screen`
    pairs: np.ndarray = _NOTHING


@dataclass(frozen=True)
class ModelFit(WorkItem):
    units: np.ndarray  # sorted
    split: int
    most_rows: int  # to fit on
    to_permute: np.ndarray | None = None  # the units to permute; None if only the importances are wanted
    partners: np.ndarray | None = None  # with which to screen the residuals; None for no screen

    def key(self) -> tuple[str, *tuple[np.ndarray, ...]]:
        arrays = [one for one in (self.units, self.to_permute, self.partners) if one is not None]
        return f"guided fit {self.split} {self.most_rows} {[len(one) for one in arrays]}", *arrays

    def timed_out(self) -> np.ndarray:
        return np.array(["It took longer than eval_timeout, or crashed."])

    def run(self, context: WorkContext) -> Any:
        try:
            return self._run(context)
        except FitFailed as failure:
            return np.array([str(failure)])

    def _run(self, context: WorkContext) -> Any:
        data, space, validation = context.data, context.space, context.validation
        table, columns = binned_table(context), space.columns(self.units)
        places = [np.searchsorted(columns, unit) for unit in space.units.take(self.units)]
        rows, weights = weighted_rows(data, table.splits[self.split].train, self.most_rows, validation.seed)
        if weights is not None and _can_do_without(validation.estimator, data.strata[rows], weights):
            weights = np.ones(len(rows))
        scorer = context.scorer()
        try:
            with _calling_the_model():
                fitted = scorer.fit(columns, rows, weights)
        except FitFailed:
            if sparse.issparse(data.X):
                raise
            # scikit-learn's boosting takes missing values, but not a column of nothing else.
            is_empty = pd.DataFrame(take_rows(take_columns(data.X, columns), rows)).isna().all().to_numpy()
            blamed = self.units[[is_empty[one].any() for one in places]]
            if len(blamed) in (0, len(self.units)):
                raise
            return blamed
        importances = column_importances(fitted.model, len(columns))
        gains = np.array([] if importances is None else [importances[one].sum() for one in places])
        if self.to_permute is None:
            return tuple(FitResult(gains))

        scores = unit_scores(table, [*space.units.take(self.units), *space.forced], table.span(self.split))
        expected, overlap = dependence(scores)
        overlap, asked = overlap[: len(places), : len(places)], np.isin(self.units, self.to_permute)
        asked |= (overlap[asked] > CLOSE).any(axis=0)  # substitutes are compared on equal terms
        effects = np.where(asked[:, None], np.zeros(3), np.nan)
        permuted = np.flatnonzero(asked & (gains > 0) if len(gains) else asked)
        rng = np.random.default_rng([validation.seed, self.split, len(self.units)])
        swaps = [(places[one], donors(expected[one], rng)) for one in permuted]
        effects[permuted], residuals = self._permute(context, fitted, swaps)
        if not (np.isfinite(effects[permuted]).all() and np.isfinite(residuals).all()):
            raise FitFailed("Its predictions or its score were NaN or infinite.")
        screened = () if self.partners is None else screen(table, space, residuals, self.partners)
        return tuple(FitResult(gains, effects, overlap.astype(np.float32), *screened))

    def _permute(
        self, context: WorkContext, fitted: Fitted, swaps: list[Swap]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The effects of the swaps and, if there is to be a screen, the residuals of every split's rows."""
        target, scoring = context.data.target, context.validation.scoring
        effects, residuals = np.empty((0, 3)), []
        for number, (_, rows, weights) in enumerate(binned_table(context).splits):
            if number != self.split and self.partners is None:
                continue
            X, weights = fitted.inputs(rows), target.rows(rows).metric_weights(scoring, weights)
            with _calling_the_model():
                expected, expect = target.expectation(target.predictor(fitted.model, rows), X, rows, weights)
            residuals.append(weighted_gradients(target, rows, expected, weights))
            if number != self.split or not swaps:
                continue
            places, shares = permuted_rows(context, rows, weights)
            swaps = [(columns, donor[places]) for columns, donor in swaps]
            if target.has_losses(scoring) and target.offset is None:
                predict = _calling_the_model()(expect)
                permuted = np.concatenate([predict(table) for table in swapped_tables(X, places, swaps)])
                losses = partial(target.losses, rows[places], scoring=scoring)
                effects = effects_by_row(losses, expected[places], np.split(permuted, len(swaps)), shares)
            else:
                with _calling_the_model():
                    effects = effects_by_metric(context, fitted.model, X, rows, places, shares, swaps)
        return effects, np.concatenate(residuals)


def _can_do_without(estimator: Any, strata: np.ndarray, weights: np.ndarray) -> bool:
    """scikit-learn's boosting bins weighted rows 70 times more slowly, which outweighs the fit itself.

    Weights that only set the classes' shares can be left to `Target.expectation`, which shifts the probabilities.
    """
    if not isinstance(final_step(estimator), HistGradientBoostingClassifier):
        return False
    return all(np.ptp(weights[members]) == 0 for members in members_of(codes_of(strata)))
