"""Rankers for a survival target: Cox's score test, and the Cox lasso (Tibshirani 1997). Ties are Breslow's."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import Field
from scipy import linalg, sparse, special, stats

from featsift.cancelling import checkpoint
from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.folds import make_folds
from featsift.data.matrix import column_chunks
from featsift.data.prepare import Prepare
from featsift.data.target import Fold, SurvivalTarget
from featsift.models.cox import Cox
from featsift.rankers.blocks import streamed
from featsift.rankers.embedded.base import Embedded
from featsift.rankers.embedded.design import Design
from featsift.rankers.protocol import Context, RankMethod, Scores
from featsift.stats.cox_likelihood import (
    DIVERGED,
    Hazards,
    RiskSets,
    empty_hazards,
    hazards_at,
    log_likelihood,
    maximise,
    ordered_design,
    risk_sets,
    whiten,
)

_RIDGE = 1e-6  # an event, on standardised covariates: keeps one that separates the events finite
_PATH_PRECISION = 1e-3
_MOST_EXACT_LEVELS = 100
_MOST_PATH_COLUMNS = 500


class LassoPath(NamedTuple):
    penalties: np.ndarray  # falling; those that were reached
    coefficients: np.ndarray  # (penalty, column)
    entries: np.ndarray  # the penalty at which each column first has a coefficient, interpolated; 0 if never
    slopes: np.ndarray  # each column's |score| at the last penalty: it enters when the penalty falls to this


def score_statistics(
    X: np.ndarray,
    target: SurvivalTarget,
    covariates: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """For each column, the score test's z for adding it to a Cox model of `covariates`. Positive: higher hazard.

    `X` and `covariates` are finite, of shape (rows, columns). Weights count as repeats of rows. A column that is
    constant, or that the covariates determine, gets 0. For a 0/1 column alone, this is the log-rank test.
    """
    sets, statistics = risk_sets(target, weights), np.zeros(X.shape[1])
    if not len(sets.first):
        return statistics
    known, _, hazards = _fit_covariates(sets, covariates)
    white_known = _whitened(sets, hazards, known)
    inverse = linalg.pinvh(white_known @ white_known.T, rtol=1e-10) if len(known) else np.zeros((0, 0))
    for part in column_chunks(*X.shape):
        design = ordered_design(sets, X[:, part])
        white = _whitened(sets, hazards, design)
        slopes = white @ white_known.T @ inverse
        scores = design @ hazards.residuals - slopes @ (known @ hazards.residuals)
        white -= slopes @ white_known
        information = np.einsum("ij,ij->i", white, white)
        varies = information > 1e-12 * sets.events.mean() * np.einsum("ij,ij->i", design, design)
        np.divide(scores, np.sqrt(information), out=statistics[part], where=varies)
    return statistics


def lasso_path(
    X: Any,
    target: SurvivalTarget,
    covariates: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    penalties: np.ndarray | None = None,
    most_columns: int | None = None,
) -> LassoPath:
    """Maximise log partial likelihood / total weight - penalty * |coefficients|, for falling `penalties`.

    `X` is finite, dense or CSC, and is not rescaled. `covariates` are in every model, without penalty. A weight of
    0 leaves a row out. The path ends once `most_columns` columns have entered, or the model is saturated.
    """
    sets, n_columns = risk_sets(target, weights), X.shape[1]
    entries, residuals = np.zeros(n_columns), np.zeros(X.shape[0])
    if not len(sets.first):
        return LassoPath(np.zeros(0), np.zeros((0, n_columns)), entries, np.zeros(n_columns))
    total, deaths = np.exp(sets.log_weights).sum(), sets.events.sum()
    design, coef, hazards = _fit_covariates(sets, covariates)
    n_known, working, path = len(coef), np.zeros(0, dtype=np.intp), []

    def slopes_now() -> np.ndarray:
        residuals[sets.order] = hazards.residuals / total
        return np.abs(residuals @ X)

    slopes = slopes_now()
    previous = slopes.max(initial=0.0)
    if penalties is None:
        penalties = penalty_grid(previous, len(sets.order), n_columns)
    for penalty in penalties:
        checkpoint()
        before, status = slopes, 0
        while True:
            outside = slopes.copy()
            outside[working] = 0.0
            # The strongest few at a time: most of the others stop asking once those are in.
            joining = np.flatnonzero(outside > penalty * (1 + 1e-9))
            joining = joining[np.argsort(-outside[joining], kind="stable")[: 10 + len(working)]]
            if not len(joining) and slopes is not before:
                break
            block = X[:, joining]
            design = np.vstack(
                [design, ordered_design(sets, block.toarray() if sparse.issparse(X) else block)]
            )
            working, coef = np.append(working, joining), np.append(coef, np.zeros(len(joining)))
            lasso = np.repeat([0.0, penalty * total], [n_known, len(working)])
            status = maximise(sets, design, coef, _RIDGE * deaths * bool(n_known), lasso, _PATH_PRECISION)
            log_likelihood(sets, coef @ design, hazards)
            slopes = slopes_now()
        if status == DIVERGED:
            break
        path.append(np.zeros(n_columns))
        path[-1][working] = coef[n_known:]
        new = np.flatnonzero((coef[n_known:] != 0) & (entries[working] == 0))
        # Between two penalties, a column's slope first closes on the penalty, then would have passed it.
        short = np.maximum(previous - before[working[new]], 0.0)
        past = np.abs(coef[n_known + new]) * design[n_known + new].var(axis=1) * deaths / total
        entries[working[new]] = penalty + max(previous - penalty, 0.0) * past / (short + past)
        previous, n_active = penalty, np.count_nonzero(coef[n_known:])
        if np.count_nonzero(entries) >= (most_columns or np.inf) or n_active >= np.count_nonzero(sets.events):
            break
        stays = np.append(np.ones(n_known, dtype=bool), slopes[working] > 0.8 * penalty) | (coef != 0)
        design, coef, working = design[stays], coef[stays], working[stays[n_known:]]
    return LassoPath(
        np.asarray(penalties)[: len(path)], np.reshape(path, (len(path), n_columns)), entries, slopes
    )


def penalty_grid(largest: float, n_rows: int, n_columns: int) -> np.ndarray:
    """From the penalty at which the first column enters. A wide table is saturated long before the end."""
    return largest * 0.92 ** np.arange(0 if largest == 0 else 37 if n_columns > n_rows else 75)


def _fit_covariates(sets: RiskSets, covariates: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, Hazards]:
    """Their standardised design, their coefficients, and the hazards under that model."""
    design = np.zeros((0, len(sets.order))) if covariates is None else ordered_design(sets, covariates)
    design = design[design.any(axis=1)]
    design /= design.std(axis=1, keepdims=True)
    coef, hazards = np.zeros(len(design)), empty_hazards(sets)
    maximise(sets, design, coef, _RIDGE * sets.events.sum(), np.empty(0), 1e-6)
    log_likelihood(sets, coef @ design, hazards)
    return design, coef, hazards


def _whitened(sets: RiskSets, hazards: Hazards, design: np.ndarray) -> np.ndarray:
    white = np.empty_like(design)
    whiten(sets, hazards, design, white)
    return white


def predict_by_cox(train: Dataset, test: Dataset) -> np.ndarray:
    """Risks, from the model with which a size rule scores the top features."""
    prepare = Prepare().fit(train.X)
    return Cox().fit(prepare.transform(train.X), train.y, train.weights).predict(prepare.transform(test.X))


def _survival_of(data: Dataset) -> SurvivalTarget:
    assert isinstance(data.target, SurvivalTarget)
    return data.target


class CoxScore(RankMethod):
    """The chi-squared of Cox's score test for each feature alone. Missing numbers are filled with the mean.

    A category gets the value on one degree of freedom that has the p-value of its log-rank test.
    """

    tasks = ("survival",)

    def score(self, data: Dataset, context: Context) -> Scores:
        encoding, target, weights = Encoding(data.X), _survival_of(data), data.row_shares * data.n_rows

        def measure(features: np.ndarray) -> np.ndarray:
            values = encoding.values(features)
            missing = np.isnan(values)
            if encoding.categorical[features[0]]:
                levels = np.unique(np.where(missing[0], -1, values[0]), return_inverse=True)[1]
                return np.array([_log_rank(levels, target, weights)])
            if missing.any():
                values = np.nan_to_num(
                    values - np.fmax.reduce(values, axis=1, keepdims=True)
                )  # a constant stays one
                means = values @ weights / np.maximum(~missing @ weights, np.finfo(float).tiny)
                values = np.where(missing, means[:, None], values)
            return score_statistics(values.T, target, weights=weights) ** 2

        return Scores(streamed(measure, encoding, context))


def _log_rank(levels: np.ndarray, target: SurvivalTarget, weights: np.ndarray) -> float:
    sets = risk_sets(target, weights)
    hazards, levels = hazards_at(sets, np.zeros(len(levels)))[1], levels[sets.order]
    excess = np.bincount(levels, hazards.residuals)
    expected = np.bincount(levels, sets.events - hazards.residuals)
    seen = np.flatnonzero(expected > 0)
    if len(seen) < 2:
        return 0.0
    if len(seen) <= _MOST_EXACT_LEVELS:
        white = _whitened(sets, hazards, (levels == seen[1:, None]).astype(np.float64))
        statistic = excess[seen[1:]] @ linalg.pinvh(white @ white.T) @ excess[seen[1:]]
    else:  # Peto's approximation
        statistic = (excess[seen] ** 2 / expected[seen]).sum()
    log_p = stats.chi2.logsf(statistic, len(seen) - 1)
    return float(
        special.ndtri_exp(log_p - np.log(2)) ** 2 if np.isfinite(log_p) else statistic - len(seen) + 2
    )


class CoxLasso(Embedded):
    """Ranks by the penalty at which a feature enters the path, and keeps those that have entered by `alpha`.

    `alpha` is for standardised columns. By default it has the best cross-validated partial likelihood (Verweij
    and van Houwelingen 1993).
    """

    tasks = ("survival",)

    alpha: float | None = Field(None, gt=0, allow_inf_nan=False)
    cv: int = Field(5, ge=2)

    def score(self, data: Dataset, context: Context) -> Scores:
        self.check(data)
        design = self.design(data)
        return self.score_design(design, context) if len(design.owner) else Scores(np.zeros(data.n_features))

    def score_design(self, design: Design, context: Context) -> Scores:
        X, target, weights = design.X, _survival_of(design.data), design.weights
        largest = np.abs((weights * target.outcomes(weights)[:, 0]) @ X).max() / weights.sum()
        grid = penalty_grid(largest, *X.shape)
        if self.alpha:
            grid = np.unique(np.append(grid, self.alpha))[::-1]
        # Each level of a category is a column of the path.
        most = context.wanted + X.shape[1] - len(design.features) if context.wanted else _MOST_PATH_COLUMNS
        path = lasso_path(X, target, weights=weights, penalties=grid, most_columns=most)
        values = np.zeros(design.data.n_features)
        if not len(path.penalties):
            return Scores(values)
        entries = np.where(path.entries > 0, path.entries, np.minimum(path.slopes, path.penalties[-1]))
        np.maximum.at(values, design.owner, entries)
        if context.wanted:
            return Scores(values)
        alpha = self.alpha or path.penalties[self._best_step(design, path.penalties, context)]
        kept = values > max(alpha, path.penalties[-1])
        kept[values.argmax()] = True  # whatever follows needs a column
        return Scores(values, kept)

    def _best_step(self, design: Design, penalties: np.ndarray, context: Context) -> int:
        X, data, target = design.X, design.data, _survival_of(design.data)

        def held_out(fold: Fold) -> np.ndarray:
            training, both = np.zeros((2, data.n_rows))
            training[fold[0]], both[np.concatenate(fold)] = (
                design.weights[fold[0]],
                design.weights[np.concatenate(fold)],
            )
            path = lasso_path(X, target, None, training, penalties, _MOST_PATH_COLUMNS)
            with_test, without = risk_sets(target, both), risk_sets(target, training)
            gains = np.full(len(penalties), -np.inf)
            for step, risks in enumerate((X @ path.coefficients.T).T):
                gains[step] = hazards_at(with_test, risks)[0] - hazards_at(without, risks)[0]
            return gains

        count = min(self.cv, len(np.unique(data.group_codes[target.event])), data.n_rows // 2)
        if count < 2:
            return 0
        return int(np.argmax(sum(context.map(held_out, make_folds(count, data, context.seed, shuffle=True)))))
