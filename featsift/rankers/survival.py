"""Rankers for a survival target: Cox's score test, and the Cox lasso (Tibshirani 1997). Ties are Breslow's."""

import numpy as np
from pydantic import Field
from scipy import linalg, special, stats

from featsift.data.dataset import Dataset
from featsift.data.design import standardised
from featsift.data.folds import make_folds
from featsift.data.sampling import codes_of
from featsift.data.target import Fold, as_survival
from featsift.rankers.blocks import streamed
from featsift.rankers.embedded.base import Embedded
from featsift.rankers.embedded.design import Design
from featsift.rankers.protocol import Context, RankMethod, Scores
from featsift.stats.cox_likelihood import Hazards, RiskSets, hazards_at, risk_sets, whiten
from featsift.stats.lasso import cox_path
from featsift.stats.least_squares import dots

_MOST_EXACT_LEVELS = 100
_MOST_PATH_COLUMNS = 500


class CoxScore(RankMethod):
    """The chi-squared of Cox's score test for each feature alone. Missing numbers are filled with the mean.

    A number with a missing indicator gets the larger of the two tests. A category gets the value on one degree of
    freedom that has the p-value of its log-rank test.
    """

    tasks = ("survival",)

    def score(self, data: Dataset, context: Context) -> Scores:
        encoding, shares = data.encoding(), data.row_shares
        sets = risk_sets(as_survival(data.y), shares * data.n_rows)
        hazards = hazards_at(sets, np.zeros(data.n_rows))[1]

        def measure(features: np.ndarray) -> np.ndarray:
            values = encoding.values(features)
            if encoding.categorical[features[0]]:
                return np.array([_log_rank(sets, hazards, codes_of(np.nan_to_num(values[0], nan=-1)))])
            indicated = encoding.cleaning.indicated[features]
            indicators, statistics = np.isnan(values[indicated]), test(values)
            if indicated.any():
                statistics[indicated] = np.maximum(statistics[indicated], test(indicators))
            return statistics

        def test(values: np.ndarray) -> np.ndarray:
            design = standardised(values, shares).take(sets.order, axis=1) / np.sqrt(shares[sets.order])
            white = _whitened(sets, hazards, design)
            information = dots(white, white)
            varies = information > 1e-12 * sets.events.mean() * dots(design, design)
            return dots(design, hazards.residuals[None]) ** 2 / np.where(varies, information, np.inf)

        return Scores(streamed(measure, encoding, context))


def _whitened(sets: RiskSets, hazards: Hazards, design: np.ndarray) -> np.ndarray:
    white = np.empty_like(design)
    whiten(sets, hazards, design, white)
    return white


def _log_rank(sets: RiskSets, hazards: Hazards, levels: np.ndarray) -> float:
    levels = levels[sets.order]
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
    return special.ndtri_exp(log_p - np.log(2)) ** 2 if np.isfinite(log_p) else statistic - len(seen) + 2


class CoxLasso(Embedded):
    """Ranks by the penalty at which a feature enters the path, and keeps those that have entered by `alpha`.

    `alpha` is for standardised columns. By default it has the best cross-validated partial likelihood (Verweij
    and van Houwelingen 1993).
    """

    tasks = ("survival",)

    alpha: float | None = Field(None, gt=0, allow_inf_nan=False)
    cv: int = Field(5, ge=2)

    def score_design(self, design: Design, context: Context) -> Scores:
        X, target, weights = design.X, as_survival(design.data.y), design.weights
        largest = np.abs((weights * target.outcomes(weights)[:, 0]) @ X).max() / weights.sum()
        # From the penalty at which the first column enters. A wide table is saturated long before the end.
        grid = largest * 0.92 ** np.arange(0 if largest == 0 else 37 if X.shape[1] > X.shape[0] else 75)
        if self.alpha:
            grid = np.unique(np.append(grid, self.alpha))[::-1]
        # Each level of a category is a column of the path.
        most = context.wanted + X.shape[1] - len(design.features) if context.wanted else _MOST_PATH_COLUMNS
        coefficients, entries, slopes = cox_path(X, risk_sets(target, weights), grid, most)
        grid, values = grid[: len(coefficients)], np.zeros(design.data.n_features)
        if not len(grid):
            return Scores(values)
        np.maximum.at(values, design.owner, np.where(entries > 0, entries, np.minimum(slopes, grid[-1])))
        if context.wanted:
            return Scores(values)
        alpha = self.alpha or grid[self._best_step(design, grid, context)]
        kept = values > max(alpha, grid[-1])
        kept[values.argmax()] = True  # whatever follows needs a column
        return Scores(values, kept)

    def _best_step(self, design: Design, grid: np.ndarray, context: Context) -> int:
        X, data, target = design.X, design.data, as_survival(design.data.y)

        def sets_of(rows: np.ndarray) -> RiskSets:
            return risk_sets(target, design.weights * np.isin(np.arange(data.n_rows), rows))

        def held_out(fold: Fold) -> np.ndarray:
            training, both = sets_of(fold[0]), sets_of(np.concatenate(fold))
            path, gains = cox_path(X, training, grid, _MOST_PATH_COLUMNS), np.full(len(grid), -np.inf)
            for step, risks in enumerate((X @ path.coefficients.T).T):
                gains[step] = hazards_at(both, risks)[0] - hazards_at(training, risks)[0]
            return gains

        count = min(self.cv, len(np.unique(data.group_codes[target.event])), data.n_rows // 2)
        folds = make_folds(count, data, context.seed, shuffle=True) if count > 1 else []
        return int(np.argmax(sum(context.map(held_out, folds))))
