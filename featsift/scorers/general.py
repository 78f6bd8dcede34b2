"""The scorer for any estimator: fit and score each fold, as `cross_val_score` does."""

import inspect
import traceback
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring, make_scorer

from featsift.data.dataset import Dataset
from featsift.data.folds import Fold
from featsift.data.matrix import take_columns, take_rows
from featsift.scorers.estimators import clone_for_columns, weight_keyword, with_fewer_trees
from featsift.scorers.protocol import Effort, FoldScores, Judge, Subsets

_TRACEBACK_FRAMES = 6
_ABOUT_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")


def featureless_model(data: Dataset) -> Any:
    return DummyClassifier() if data.task == "classes" else DummyRegressor()


def positive_class(classes: np.ndarray, scoring: Any) -> int:
    """Its place among two sorted classes: the last, except that F1 and its kin take a label 1 if there is one."""
    return 0 if scoring in _ABOUT_ONE_CLASS and classes.tolist()[0] == 1 else 1


def scorer_for(estimator: Any, scoring: Any, data: Dataset) -> Any:
    """scikit-learn's, which would refuse F1 and its kin where no label is 1."""
    classes = data.classes
    if scoring in _ABOUT_ONE_CLASS and classes is not None and len(classes) == 2:
        label = classes.tolist()[positive_class(classes, scoring)]
        if scoring == "average_precision":
            responses = ("decision_function", "predict_proba")
            return make_scorer(metrics.average_precision_score, response_method=responses, pos_label=label)
        return make_scorer(getattr(metrics, f"{scoring}_score"), pos_label=label)
    return check_scoring(estimator, scoring)


def takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(scorer).parameters
    return "sample_weight" in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())


class GeneralScorer:
    def __init__(self, data: Dataset, judge: Judge) -> None:
        self._data, self._judge = data, judge
        self._scorer = scorer_for(judge.estimator, judge.scoring, data)
        self._weighs = data.weights is not None and takes_weights(self._scorer)

    def score(self, subsets: Subsets) -> FoldScores:
        estimator, folds, effort = self._judge.estimator, self._judge.folds, subsets.effort
        if effort is not None:
            is_sample = effort.n_rows < len(folds[-1][0]) // 2
            estimator = with_fewer_trees(estimator) if is_sample else estimator
            folds = self._sampled_folds(effort)
        scores = FoldScores(np.full((len(subsets), len(folds)), np.nan))
        for index in range(len(subsets)):
            try:
                values = self._cross_validate(estimator, subsets[index], folds)
            except Exception as error:  # the user's model may raise anything
                where = "".join(traceback.format_tb(error.__traceback__, -_TRACEBACK_FRAMES))
                scores.errors[index] = f"{where}{type(error).__name__}: {' '.join(str(error).split())}"
                continue
            if np.isfinite(values).all():
                scores.values[index] = values
            else:
                scores.errors[index] = "The score was NaN or infinite."
        return scores

    def _cross_validate(self, estimator: Any, columns: np.ndarray, folds: list[Fold]) -> np.ndarray:
        data = self._data
        X: Any = take_columns(data.X, columns) if len(columns) else np.zeros((data.n_rows, 1))
        X = X.tocsr() if sparse.issparse(X) else X
        values = np.empty(len(folds))
        for number, (train, test) in enumerate(folds):
            model = (
                clone_for_columns(estimator, columns, data.names) if len(columns) else featureless_model(data)
            )
            fit_weights, score_weights = {}, {}
            if data.weights is not None:
                keyword = weight_keyword(model)
                fit_weights = {keyword: data.weights[train]} if keyword else {}
                score_weights = {"sample_weight": data.weights[test]} if self._weighs else {}
            model.fit(take_rows(X, train), data.y[train], **fit_weights)
            values[number] = self._scorer(model, take_rows(X, test), data.y[test], **score_weights)
        return values

    def _sampled_folds(self, effort: Effort) -> list[Fold]:
        """The last folds, which in time order are the largest, each with a stratified sample of its rows."""
        rng = np.random.default_rng(self._judge.seed)
        return [
            (self._sample(train, effort.n_rows, rng), self._sample(test, 2 * effort.n_rows, rng))
            for train, test in self._judge.folds[-effort.n_folds :]
        ]

    def _sample(self, rows: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        if len(rows) <= size:
            return rows
        y = self._data.y[rows]
        strata = y if self._data.task == "classes" and y.ndim == 1 else np.zeros(len(rows))
        samples = []
        for label in np.unique(strata):
            members = rng.permutation(rows[strata == label])
            samples.append(members[: max(len(members) * size // len(rows), 10)])
        return np.sort(np.concatenate(samples))
