"""The model behind "auto": linear, k-NN or boosting, from the table's shape and a quick seeded trial.

docs/choosing.md gives the reason for each rule. Timing, budgets and workers have no say in it.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from featsift.data.dataset import Dataset
from featsift.data.folds import folds_among
from featsift.data.matrix import refuse_infinities
from featsift.data.ragged import Ragged
from featsift.data.sampling import weighted_rows
from featsift.data.target import Fold
from featsift.models import named_model
from featsift.models.cross_validation import CrossValidation
from featsift.models.levels import levels_of
from featsift.rankers import RANKERS
from featsift.rankers.protocol import Context
from featsift.scorers.general import GeneralScorer
from featsift.scorers.protocol import FoldScores, Subsets

_FEWEST_ROWS, _FEW_ROWS, _MANY_ROWS = 40, 500, 20_000
_FEWEST_BOOSTED_ROWS, _MOST_NEIGHBOUR_ROWS = 1000, 5000
_TRIAL_ROWS, _TESTED_ROWS, _TRIAL_COLUMNS = 4000, 800, 1000
_LINEAR_SIZES, _NEIGHBOUR_SIZES = (4, 16, 64), (2, 4, 8, 16)
_QUICK_BOOSTING = {"max_iter": 40, "learning_rate": 0.2, "max_leaf_nodes": 15}
_QUICK_BINS, _MOST_BINS = 63, 255


class ModelChoice(NamedTuple):
    name: str
    reason: str


def choose_model(data: Dataset, folds: list[Fold], columns: np.ndarray, seed: int) -> ModelChoice:
    """`columns` are those that may be chosen."""
    linear = data.target.linear_model
    if data.task == "survival":
        return ModelChoice(linear, "the target is a survival time")
    if data.y.ndim > 1:
        return ModelChoice(linear, "it takes several targets at once")
    if sparse.issparse(data.X):
        return ModelChoice(linear, "the table is sparse")
    if data.n_rows < _FEWEST_ROWS or data.n_rows < min(_FEW_ROWS, len(columns)):
        return ModelChoice(linear, "the rows are too few to show more than a trend")
    if data.n_rows >= _MANY_ROWS:
        return ModelChoice("boosting", "the table has many rows")
    # No weights: the trial's metrics ignore the classes' shares, and scikit-learn bins weighted rows very slowly.
    rows = weighted_rows(data, np.arange(data.n_rows), _TRIAL_ROWS, seed)[0]
    sample = replace(data.rows(rows), weights=None, params={}).columns(columns)
    refuse_infinities(sample.X, sample.names)
    folds = folds_among(folds, rows)[::-1]  # in time order, the last have the most training rows
    folds = folds[: 1 + np.searchsorted(np.cumsum([len(test) for _, test in folds]), _TESTED_ROWS)]
    names = ["none", linear] + ["knn"] * (data.n_rows <= _MOST_NEIGHBOUR_ROWS)
    names += ["boosting"] * (data.n_rows >= _FEWEST_BOOSTED_ROWS)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        scores, errors = _trial(sample, folds, names, seed)
    choice = _decide(scores, linear, sum(len(test) for _, test in folds), sample.target.default_scoring)
    for name, error in errors.items():
        warnings.warn(
            f"The model {name} failed in the trial of models, and {choice.name} was chosen. To use another, name "
            f"it (--model). The failure was: {error}",
            stacklevel=2,
        )
    return choice._replace(reason="; ".join([choice.reason, *(f"{name} failed in it" for name in errors)]))


def _decide(scores: dict[str, float], linear: str, n_tested: int, scoring: str) -> ModelChoice:
    """The scorings run from about 0 to 1, so chance moves them by about one over the root of the rows."""
    noise, chance = n_tested**-0.5, scores.pop("none")
    scores = {name: score for name, score in scores.items() if score > -np.inf or chance == -np.inf}
    if not scores:
        return ModelChoice(linear, "no model could be scored in a trial")
    best = max(scores, key=scores.__getitem__)
    shown = f"in a trial, {scoring} was " + ", ".join(f"{one:.2f} for {name}" for name, one in scores.items())
    flexible = next((name for name in scores if name != linear), None)
    if flexible and not scores[best] > chance + 2 * noise:
        return ModelChoice(flexible, "no model beat chance in a trial, and this one can find interactions")
    is_clear = scores[best] > scores.get(linear, -np.inf) + max(noise / 2, 0.01)
    return ModelChoice(best if is_clear else linear, shown)


def _trial(
    data: Dataset, folds: list[Fold], names: list[str], seed: int
) -> tuple[dict[str, float], dict[str, str]]:
    """Each model's mean score at its best size, and the first error of any that failed.

    The columns are ranked on each fold's training rows.
    """
    errors: dict[str, str] = {}
    each: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for fold in folds:
        training = data.rows(fold[0])
        order = _ranking("anova", training, seed)[:_TRIAL_COLUMNS]
        for name in names:
            subsets = [order[:size] for size in _LINEAR_SIZES]
            if name == "knn":
                close = order[_ranking("relieff", training.columns(order), seed)]
                subsets = [close[:size] for size in _NEIGHBOUR_SIZES]
            elif name == "boosting":  # which refuses a column without any value
                subsets = [order[pd.DataFrame(training.X).notna().any().to_numpy()[order]]]
            elif name == "none":
                subsets = [order[:0]]
            scores = _scores(name, data, fold, subsets, seed)
            each[name].append(scores.values[:, 0])
            if scores.errors and np.isfinite(each["none"][-1]).all():
                errors.setdefault(name, scores.errors[min(scores.errors)].rpartition("\n")[2])
    # A fold on which the metric is not defined counts for no model.
    means = {name: np.nanmean(values, axis=0) for name, values in each.items()}
    return {name: float(np.fmax.reduce(mean, initial=-np.inf)) for name, mean in means.items()}, errors


def _ranking(method: str, data: Dataset, seed: int) -> np.ndarray:
    scores = RANKERS.create(method).score(data, Context(seed=seed))
    return np.argsort(-scores.values, kind="stable")


def _scores(name: str, data: Dataset, fold: Fold, subsets: list[np.ndarray], seed: int) -> FoldScores:
    model = named_model("linear" if name == "none" else name, data.target)
    if name == "boosting":
        # Each level needs a bin. A category with more than the most is given to it as numbers.
        bins = max([_QUICK_BINS, *(len(levels) for levels, _ in levels_of(data.X).values())])
        model[-1].set_params(**_QUICK_BOOSTING, max_bins=min(bins, _MOST_BINS), random_state=seed)
    distinct = {len(one): np.sort(one) for one in subsets}
    scorer = GeneralScorer(data, CrossValidation(model, data.target.default_scoring, [fold], seed))
    return scorer.score(Subsets(np.zeros(0, np.int32), Ragged.of(distinct.values())))
