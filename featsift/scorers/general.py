"""The scorer for any estimator: fit and score each fold, as `cross_val_score` does."""

import inspect
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import config_context, metrics
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import check_scoring, make_scorer

from featsift.data.dataset import Dataset
from featsift.data.matrix import take_rows
from featsift.data.sampling import proportional_rows, whole_queries
from featsift.data.target import Fold, Outputs
from featsift.data.target.classes import ABOUT_ONE_CLASS
from featsift.data.target.objective import HUBER, PINBALL, TWEEDIE, mean_huber_loss, metric_of
from featsift.data.target.ranking import ndcg_scorer, ranks_of
from featsift.errors import one_line
from featsift.models.adapters.estimators import BOOSTERS, booster_of, final_step, is_a, with_fewer_trees
from featsift.models.adapters.fitting import SubsetFitter
from featsift.models.adapters.routing import scorer_keywords
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.protocol import Effort, Fitted, FoldFit, FoldScores, Probe, Subsets
from featsift.scorers.recorded import Recorded, joined
from featsift.shortage import raise_if_shortage
from featsift.stats.concordance import concordance_scorer

NOT_FINITE = "The score was NaN or infinite."
_TRACEBACK_FRAMES = 6
_WITH_PARAMETER = {
    PINBALL: (metrics.mean_pinball_loss, "alpha"),
    TWEEDIE: (metrics.mean_tweedie_deviance, "power"),
    HUBER: (mean_huber_loss, "delta"),
}
_FOR_QUERIES = ("qid", "group_id", "groups")  # a scorer gets the queries under whichever it names


def scorer_for(estimator: Any, scoring: Any, data: Dataset) -> Any:
    """scikit-learn's, which would refuse F1 and its kin where no label is 1."""
    if scoring == "concordance":
        return concordance_scorer
    if ranks := ranks_of(scoring):
        return partial(ndcg_scorer, ranks=ranks)
    if "@" in str(scoring) and (metric := metric_of(scoring)):
        function, keyword = _WITH_PARAMETER[metric.kind]
        return make_scorer(function, greater_is_better=False, **{keyword: metric.parameter})
    if scoring in ABOUT_ONE_CLASS and (positive := data.target.positive_class(scoring)) is not None:
        label = data.classes.tolist()[positive]
        if scoring == "average_precision":
            responses = ("decision_function", "predict_proba")
            return make_scorer(metrics.average_precision_score, response_method=responses, pos_label=label)
        return make_scorer(getattr(metrics, f"{scoring}_score"), pos_label=label)
    if scoring is None and is_a(search := final_step(estimator), "BaseSearchCV"):
        # Its `score` is this, but takes no weights.
        own = search.refit if isinstance(search.scoring, list | tuple | set) else search.scoring
        own = own.get(search.refit) if isinstance(own, dict) else own
        if (
            own is None
            and (is_classifier(search) or is_regressor(search))
            and _scores_as_usual(search.estimator)
        ):
            own = data.target.estimator_scoring
        return check_scoring(estimator, own)
    return check_scoring(estimator, scoring)


def _scores_as_usual(estimator: Any) -> bool:
    score = getattr(final_step(estimator), "score", None)
    return getattr(score, "__module__", "").startswith(("sklearn.base", *BOOSTERS))


def is_known_metric(validation: CrossValidation) -> bool:
    """Of a user's own, nothing is known."""
    scoring, estimator = validation.scoring, validation.estimator
    return isinstance(scoring, str) or (scoring is None and _scores_as_usual(estimator))


def scoring_name(validation: CrossValidation, data: Dataset) -> str:
    if validation.scoring is None:
        return data.target.estimator_scoring
    if isinstance(validation.scoring, str):
        return validation.scoring
    return getattr(validation.scoring, "__name__", "score")


def why_pooled(scoring: Any, data: Dataset, folds: list[Fold]) -> str | None:
    """Why only all folds' predictions together can hold the metric. Of a user's own, nothing is known."""
    if scoring is None or isinstance(scoring, str):
        return data.target.why_pooled(scoring or data.target.estimator_scoring, folds)
    function = getattr(scoring, "_score_func", None)  # `make_scorer` keeps its metric nowhere else
    is_known = function and getattr(function, "__module__", "").startswith("sklearn.metrics")
    return data.target.why_pooled(function.__name__, folds) if function and is_known else None


def weighs(validation: CrossValidation, data: Dataset) -> bool:
    """Whether the scoring takes the rows' weights."""
    last = final_step(validation.estimator)
    if validation.scoring is None and not (booster_of(last) or is_a(last, "BaseSearchCV")):
        return takes_weights(last.score)
    return takes_weights(scorer_for(validation.estimator, validation.scoring, data))


def takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(scorer).parameters
    return "sample_weight" in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())


def _requires_y(scorer: Any) -> bool:
    parameters = inspect.signature(scorer).parameters.values()
    return sum(one.default is one.empty and one.kind is one.POSITIONAL_OR_KEYWORD for one in parameters) > 2


class GeneralScorer:
    def __init__(self, data: Dataset, validation: CrossValidation) -> None:
        self._data, self._validation = data, validation
        self._scorer = scorer_for(validation.estimator, validation.scoring, data)
        self._weighs = weighs(validation, data)
        has_more = data.params or data.target.queries is not None
        self._keywords = (
            scorer_keywords(self._scorer, validation.estimator, validation.scoring) if has_more else {}
        )

    def score(self, subsets: Subsets) -> FoldScores:
        estimator, folds, effort = self._validation.estimator, self._validation.folds, subsets.effort
        if isinstance(effort, Effort):
            is_sample = effort.n_rows < len(folds[-1][0]) // 2
            estimator = with_fewer_trees(estimator) if is_sample else estimator
            folds = self._sampled_folds(effort)
        by_loss = isinstance(effort, Probe) and self._loss_stands_for_metric
        folds = folds[-effort.n_folds :] if isinstance(effort, Probe) else folds
        folds = folds if subsets.fold is None else [folds[subsets.fold]]
        scores = FoldScores(np.full((len(subsets), len(folds)), np.nan))
        for index in range(len(subsets)):
            try:
                values = self._cross_validate(estimator, subsets[index], folds, by_loss)
            except Exception as error:  # the user's model may raise anything
                raise_if_shortage(error)
                where = "".join(traceback.format_tb(error.__traceback__, -_TRACEBACK_FRAMES))
                scores.errors[index] = where + one_line(error)
                continue
            if np.isfinite(values).all():
                scores.values[index] = values
            else:
                scores.errors[index] = NOT_FINITE
        return scores

    def _cross_validate(
        self, estimator: Any, columns: np.ndarray, folds: list[Fold], by_loss: bool
    ) -> np.ndarray:
        fitter = SubsetFitter(replace(self._validation, estimator=estimator), self._data, columns)
        if by_loss:
            return np.array(
                [-self._mean_loss(fitter.fit(train), fitter.inputs(test), test) for train, test in folds]
            )
        if self._validation.pooled:
            return np.full(len(folds), self._pooled_score(fitter))
        return np.array(
            [self.score_fitted(fitter.fit(train), fitter.inputs(test), test) for train, test in folds]
        )

    @cached_property
    def _loss_stands_for_metric(self) -> bool:
        return is_known_metric(self._validation) and self._data.target.has_losses(self._validation.scoring)

    def _mean_loss(self, model: Any, X: Any, rows: np.ndarray) -> float:
        target, scoring, weights = self._data.target, self._validation.scoring, self._data.weights_or_ones
        weights = target.metric_weights(scoring, weights)[rows]
        expected = target.expectation(target.predictor(model, rows), X, rows, weights)[0]
        return float(np.average(target.losses(rows, expected, scoring), weights=weights))

    def _pooled_score(self, fitter: SubsetFitter) -> float:
        """Of every fold's predictions at once, also in a race: a few folds may not hold the metric either."""
        folds = self._validation.folds
        target = self._data.target
        outputs = [
            target.outputs(target.predictor(fitter.fit(train), test), fitter.inputs(test))
            for train, test in folds
        ]
        rows = np.concatenate([test for _, test in folds])
        return self.metric_of(joined(outputs), rows)(np.arange(len(rows)))

    def fit(self, columns: np.ndarray, rows: np.ndarray, weights: np.ndarray | None = None) -> Fitted:
        fitter = SubsetFitter(self._validation, self._data, columns)
        return Fitted(fitter.fit(rows, weights), fitter.inputs)

    def fit_fold(self, columns: np.ndarray, fold: int, estimator: Any) -> FoldFit:
        fitter = SubsetFitter(replace(self._validation, estimator=estimator), self._data, columns)
        train, test = self._validation.folds[fold]
        model, X, places = fitter.fit(train), fitter.inputs(test), np.arange(len(test))
        return FoldFit(
            model, X, lambda part: self.score_fitted(model, take_rows(X, places[part]), test[part])
        )

    def metric_of(self, outputs: Outputs, rows: np.ndarray) -> Callable[[np.ndarray], float]:
        """The metric on any lines of `outputs`, which are a model's predictions for `rows`."""
        recorded = Recorded(outputs, self._data.target)
        return lambda lines: float(self._apply(self._named_scorer, recorded, lines, rows[lines], None))

    @cached_property
    def _named_scorer(self) -> Any:
        """In the place of a model's own `score`, what that usually computes."""
        if self._validation.scoring is not None:
            return self._scorer
        return scorer_for(self._validation.estimator, self._data.target.estimator_scoring, self._data)

    def score_fitted(self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray | None = None) -> float:
        return self._apply(self._scorer, self._data.target.predictor(model, rows), X, rows, weights)

    def _apply(self, scorer: Any, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray | None) -> float:
        data = self._data
        weights = data.weights[rows] if weights is None and data.weights is not None else weights
        keywords = {"sample_weight": weights} if weights is not None and self._weighs else {}
        y = data.target.y(rows)
        arguments = [model, X, y] if y is not None or _requires_y(scorer) else [model, X]
        params = {} if data.target.queries is None else dict.fromkeys(_FOR_QUERIES, data.target.queries[rows])
        params |= data.params_of(rows)
        asked = {self._keywords[key]: one for key, one in params.items() if key in self._keywords}
        if not asked:
            return scorer(*arguments, **keywords)
        with config_context(enable_metadata_routing=True):  # or scikit-learn's scorers refuse keywords
            return scorer(*arguments, **keywords | asked)

    def _sampled_folds(self, effort: Effort) -> list[Fold]:
        """The last folds, which in time order are the largest, each with a stratified sample of its rows."""
        rng, strata = np.random.default_rng(self._validation.seed), self._data.strata

        def sample(rows: np.ndarray, size: int) -> np.ndarray:
            if (queries := self._data.target.queries) is not None:
                return np.sort(whole_queries(queries, rows, size, self._validation.seed))
            return proportional_rows(strata[rows], rows, size, rng)

        last = self._validation.folds[-effort.n_folds :]
        return [(sample(train, effort.n_rows), sample(test, 2 * effort.n_rows)) for train, test in last]
