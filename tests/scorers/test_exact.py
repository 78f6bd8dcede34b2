"""The compiled scorers against scikit-learn's own fits."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import ShuffleSplit, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from featsift.data.dataset import make_dataset
from featsift.data.folds import make_folds
from featsift.data.ragged import Ragged
from featsift.data.target import ClassTarget
from featsift.models import MODELS
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.choice import choose_scorer
from featsift.scorers.exact import scorer as exact_scorer
from featsift.scorers.exact.columns import FoldView, exp_of_negative, runs_of
from featsift.scorers.exact.model import FoldRows
from featsift.scorers.exact.svc import SupportVectors
from featsift.scorers.protocol import Subsets

CONVERGED = {"solver": "newton-cholesky", "tol": 1e-12, "max_iter": 1000}
ESTIMATORS = [
    KNeighborsClassifier(),
    KNeighborsClassifier(20, weights="distance"),
    KNeighborsRegressor(3),
    KNeighborsRegressor(4, weights="distance"),
    LinearRegression(),
    Ridge(3.0),
    RidgeClassifier(class_weight="balanced"),
    LinearDiscriminantAnalysis(),
    GaussianNB(),
    LogisticRegression(C=2.0, class_weight="balanced", **CONVERGED),
    SVC(C=3.0, class_weight="balanced", tol=1e-9),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda one: type(one).__name__)


def table(seed, estimator, n_outputs=1, n_rows=90):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 7)) * rng.uniform(0.3, 3, 7) + rng.normal(size=7)
    signal = X[:, 1] / X[:, 1].std() + X[:, 3] / X[:, 3].std() + rng.normal(size=n_rows)
    if is_classifier(estimator):
        return X, np.digitize(signal, np.quantile(signal, [0.4, 0.75][:n_outputs]))
    return X, signal if n_outputs == 1 else np.column_stack([signal, X[:, 2] + rng.normal(size=n_rows)])


def refit(estimator, X, y, folds, scoring, weights=None):
    scores = []
    for train, test in folds:
        model, fit, score = clone(estimator), {}, {}
        if weights is not None:
            name, last = model.steps[-1] if isinstance(model, Pipeline) else ("", model)
            if has_fit_parameter(last, "sample_weight"):
                fit = {f"{name}__sample_weight".lstrip("_"): weights[train]}
            score = {"sample_weight": weights[test]}
        rows = X.iloc if isinstance(X, pd.DataFrame) else X
        with warnings.catch_warnings(action="ignore"):
            model.fit(rows[train], y[train], **fit)
            scores.append(get_scorer(scoring)(model, rows[test], y[test], **score))
    return scores


def build(estimator, X, y, scoring, cv=3, weights=None):
    data = make_dataset(X, y, task="classes" if is_classifier(estimator) else "regression", weights=weights)
    validation = CrossValidation(estimator, scoring, make_folds(cv, data, 0), 0)
    choice = choose_scorer(data, validation)
    assert choice.name.startswith("compiled"), choice.reason
    return choice.build(data, validation), validation.folds


def batches(siblings=100):
    def subsets(base, changes, removes=False):
        return Subsets(np.array(base, dtype=np.int32), Ragged.of(changes), removes, siblings)

    return [
        subsets([1, 4], [[0], [2, 6], [3], [5], [0, 5, 6]]),
        subsets([0, 1, 3, 5, 6], [[0], [3, 6], [5], [1]], removes=True),
        subsets([], [[3], [0, 1, 2, 5, 6]]),
    ]


def metrics_for(estimator, n_outputs):
    if not is_classifier(estimator):
        return ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
    return [
        "accuracy",
        "balanced_accuracy",
        *(["roc_auc", "f1"] if n_outputs == 1 else []),
        *(["neg_log_loss"] if hasattr(estimator, "predict_proba") else []),
    ]


@each_estimator
@given(seed=st.integers(0, 10_000), draw=st.data())
def test_fold_scores_are_scikit_learns(estimator, seed, draw, no_fallback):
    n_outputs = draw.draw(st.sampled_from([1, 2]))
    X, y = table(seed, estimator, n_outputs)
    scoring = draw.draw(st.sampled_from(metrics_for(estimator, n_outputs)))
    weights = np.random.default_rng(seed).uniform(0.2, 3, len(y)) if draw.draw(st.booleans()) else None
    model = make_pipeline(StandardScaler(), estimator) if draw.draw(st.booleans()) else estimator
    cv = draw.draw(st.sampled_from([2, ShuffleSplit(2, test_size=0.4, random_state=seed)]))
    scorer, folds = build(model, X, y, scoring, cv, weights)
    subsets = draw.draw(st.sampled_from(batches() + batches(siblings=1)[:2]))
    expected = [refit(model, X[:, subsets[i]], y, folds, scoring, weights) for i in range(len(subsets))]
    np.testing.assert_allclose(scorer.score(subsets).values, expected, rtol=1e-7, atol=1e-9)


@each_estimator
@pytest.mark.parametrize("flaw", ["constant", "duplicate", 1e-3, 1e-5, 1e-8, "huge"])
def test_awkward_columns(estimator, flaw):
    X, y = table(1, estimator)
    if flaw == "huge":
        X[:, 5] *= 1e7
    else:
        noise = 0 if isinstance(flaw, str) else flaw * X[:, 5]
        X[:, 5] = 7.0 if flaw == "constant" else X[:, 1] + noise
    scoring = "accuracy" if is_classifier(estimator) else "r2"
    if flaw == "huge" and isinstance(estimator, LogisticRegression):
        X[:, 5] /= 1e3  # beyond this scikit-learn's own solver does not converge
    scorer, folds = build(estimator, X, y, scoring)
    for subsets in batches():
        expected = [refit(estimator, X[:, subsets[i]], y, folds, scoring) for i in range(len(subsets))]
        np.testing.assert_allclose(scorer.score(subsets).values, expected, rtol=1e-6, atol=1e-7)


@each_estimator
def test_a_score_does_not_depend_on_the_cut_or_the_layout(estimator, monkeypatch):
    X, y = table(2, estimator)
    X = X.round(0)  # ties everywhere
    scoring = "roc_auc" if is_classifier(estimator) else "r2"
    scorer, _ = build(estimator, X, y, scoring)
    monkeypatch.setattr(exact_scorer, "_KEPT_CELLS", 0)
    X.setflags(write=False)
    others = [build(estimator, form, y, scoring)[0] for form in (X, sparse.csr_matrix(X), pd.DataFrame(X))]
    for subsets in batches():
        whole = scorer.score(subsets).values
        for other in others:
            singly = [other.score(subsets.take(np.array([i]))).values[0] for i in range(len(subsets))]
            np.testing.assert_array_equal(singly, whole)


@pytest.mark.parametrize(
    "settings", [{}, {"C": 30.0}, {"C": 30.0, "shrinking": False}, {"C": 1e-3}, {"tol": 0.1, "gamma": 5.0}]
)
@pytest.mark.parametrize("columns", [[1], [1, 3, 4], range(7)])
def test_the_svm_stops_where_libsvm_stops(settings, columns):
    model = SVC(**settings)
    X, y = table(5, model, n_rows=203)
    X[100:110] = X[:10]
    order = np.r_[np.argsort(y[:170], kind="stable"), 170:203]
    X, y, weights = X[order][:, columns], y[order], np.linspace(0.5, 2, 170)
    view = FoldView(X.T.copy(), np.zeros(7, bool), False, runs_of(np.arange(203)), 170, 203)
    subsets = Subsets(np.arange(1, X.shape[1], dtype=np.int32), Ragged.of([[0]]))
    margins, status = np.empty((1, 1, 33)), np.zeros(1, np.int8)
    SupportVectors(model, FoldRows(ClassTarget(y), np.arange(170), weights, "roc_auc")).predict(
        view, subsets, margins, status
    )
    expected = model.fit(X[:170], y[:170], sample_weight=weights).decision_function(X[170:])
    assert not status.any()
    np.testing.assert_allclose(margins[0, 0], expected, atol=1e-8)  # `tol` would allow 1e-3


@pytest.mark.parametrize("name", ["knn", "linear", "ridge", "logistic", "lda", "naive-bayes", "svm"])
def test_mixed_tables_keep_the_compiled_scorers(name, no_fallback):
    classes = name != "linear"
    model = MODELS.create(name, task="classes" if classes else "regression")
    model[-1].set_params(**{"logistic": CONVERGED, "svm": {"tol": 1e-9}}.get(name, {}))
    X, y = table(3, model, n_rows=150)
    frame = pd.DataFrame(X).add_prefix("c")
    frame["c0"] = pd.qcut(X[:, 0], 3, labels=["low", "middle", "high"])
    frame.loc[::7, "c5"] = np.nan
    indicator = FunctionTransformer(lambda part: part.isna() * (1e-4 if name == "naive-bayes" else 1.0))
    scoring = "roc_auc" if classes else "r2"
    scorer, folds = build(model, frame, y, scoring)
    for subsets in batches():
        for index, values in enumerate(scorer.score(subsets).values):
            part = frame.iloc[:, subsets[index]]
            encode = make_column_transformer(
                (OneHotEncoder(sparse_output=False), [name for name in part if name == "c0"]),
                (make_pipeline(SimpleImputer(), StandardScaler()), [name for name in part if name != "c0"]),
                (indicator, [name for name in part if name == "c5"]),
            )
            by_hand = refit(make_pipeline(encode, model[-1]), part, y, folds, scoring)
            np.testing.assert_allclose(values, by_hand, atol=1e-8)
            np.testing.assert_allclose(refit(model, part, y, folds, scoring), by_hand, atol=1e-8)


@each_estimator
def test_missing_values_fail_as_they_do_in_scikit_learn(estimator):
    X, y = table(4, estimator)
    X[5, 5] = np.nan
    scorer, _ = build(estimator, X, y, None)
    for subsets in batches():
        scores = scorer.score(subsets)
        failing = [index for index in range(len(subsets)) if 5 in subsets[index]]
        assert list(scores.errors) == np.flatnonzero(np.isnan(scores.values[:, 0])).tolist() == failing
        assert all("NaN" in error for error in scores.errors.values())


class OwnRidge(RidgeClassifier):
    pass


@pytest.mark.parametrize(
    ("estimator", "scoring", "reason"),
    [
        (OwnRidge(), None, "OwnRidge"),
        (KNeighborsClassifier(p=1), None, "p=1"),
        (LogisticRegression(solver="liblinear"), None, "liblinear"),
        (LogisticRegression(l1_ratio=1, solver="saga"), None, "l1_ratio=1"),
        (RidgeClassifier(fit_intercept=False), None, "fit_intercept=False"),
        (LinearDiscriminantAnalysis(priors=[0.5, 0.5]), None, "priors"),
        (SVC(kernel="linear"), None, "kernel='linear'"),
        (make_pipeline(MinMaxScaler(), GaussianNB()), None, "steps other than"),
        (GaussianNB(), "average_precision", "average_precision"),
    ],
)
def test_anything_else_takes_the_general_scorer_and_says_why(estimator, scoring, reason):
    data = make_dataset(*table(0, GaussianNB()))
    choice = choose_scorer(
        data, CrossValidation(estimator, scoring, make_folds(StratifiedKFold(3), data, 0), 0)
    )
    assert choice.name == "general"
    assert reason in choice.reason


@given(st.floats(-700, 0))
def test_exp(x):
    assert exp_of_negative(x) == pytest.approx(np.exp(x), rel=2e-13, abs=0)
