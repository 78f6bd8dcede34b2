"""The parts of the guided search, each against a plain answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from featsift.data.dataset import make_dataset
from featsift.data.prepare import Prepare
from featsift.models.adapters.fitting import SubsetFitter
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.general import GeneralScorer
from featsift.strategies.guided.fitting import FitResult, ModelFit
from featsift.strategies.guided.importances import column_importances
from featsift.strategies.guided.permutation import swapped
from featsift.strategies.guided.screening import FirstScreen, histogram_gains
from featsift.strategies.guided.splits import make_splits
from featsift.strategies.protocol import WorkContext
from featsift.strategies.space import make_space


def context(X, y, model=None, scoring=None):
    data, held = make_dataset(X, y), {}
    validation = CrossValidation(model, scoring, list(KFold(2).split(X)), 0)
    return WorkContext(
        data,
        make_space(data.names),
        validation,
        lambda key, make: held.get(key) or held.setdefault(key, make()),
        lambda: GeneralScorer(data, validation),
    )


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@given(st.integers(0, 1000), st.integers(1, 3), st.integers(1, 60))
def test_the_histogram_kernel_equals_plain_sums(seed, n_outputs, n_rows):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 200, (3, n_rows), dtype=np.uint8)
    offsets, sums = rng.integers(0, 8, n_rows) * 8, rng.random((n_rows, n_outputs + 2))
    for column, found in zip(codes, histogram_gains(codes, offsets, sums, 0.5), strict=True):
        *slopes, curvature, squares = (np.bincount(column + offsets, part) for part in sums.T)
        chance = squares / (curvature + 0.5)
        assert found == pytest.approx(
            [(np.square(slopes) / (curvature + 0.5)).sum(), chance.sum(), chance @ chance]
        )


@pytest.mark.parametrize("positives", [0.5, 0.05])
def test_noise_gets_no_high_scores_however_many_levels_it_has(positives):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(normal(4000, 30))
    for column in range(15):
        X[column] = pd.Categorical(rng.integers(2 + 20 * column, size=4000))
    z_scores, pairs, _ = FirstScreen().run(context(X, rng.random(4000) < positives))
    assert z_scores.max() < 3.5
    assert not len(pairs)


def test_the_first_screen_finds_pairs_of_numbers_and_of_categories():
    X, levels = pd.DataFrame(normal(3000, 40)), np.random.default_rng(0).integers(4, size=(2, 3000))
    X[5], X[6] = map(pd.Categorical, levels)
    y = X[20] * X[30] + 2 * (levels[0] == levels[1]) + normal(3000)
    _, pairs, _ = FirstScreen().run(context(X, y))
    assert {frozenset(pair) for pair in pairs.tolist()} == {frozenset([20, 30]), frozenset([5, 6])}


def test_residuals_point_to_a_column_that_acts_only_with_a_selected_one():
    X = normal(3000, 12)
    y = X[:, 0] + (np.abs(X[:, 0]) > 0.67) * np.sign(X[:, 7]) - (np.abs(X[:, 0]) <= 0.67) * np.sign(X[:, 7])
    fit = ModelFit(np.array([0]), 0, 3000, to_permute=np.array([0]), partners=np.array([0]))
    z_scores = FitResult(*fit.run(context(X, y + normal(3000), LinearRegression()))).z_scores
    assert np.flatnonzero(z_scores > 4).tolist() == [7]


@pytest.mark.parametrize("scoring", ["r2", lambda model, X, y: -np.mean((y - model.predict(X)) ** 2)])
def test_a_columns_importance_is_what_a_refit_without_it_loses(scoring):
    """Without column 0 the error grows by 4. Without column 1 it grows by its variance given its copy, 0.2."""
    X = normal(6000, 4)
    X[:, 2] = X[:, 1] + 0.5 * X[:, 2]
    y, units = 2 * X[:, 0] + X[:, 1] + 0.3 * normal(6000), np.arange(4)
    effects = FitResult(
        *ModelFit(units, 0, 6000, units).run(context(X, y, LinearRegression(), scoring))
    ).effects
    unit = y.var() if scoring == "r2" else 1  # the callable is the squared error itself
    assert unit * effects[:, 0] == pytest.approx([4, 0.2, 0, 0], rel=0.12, abs=0.005)


def test_class_weights_do_not_make_a_true_column_look_harmful():
    X, units = normal(6000, 2), np.arange(2)
    y = 0.6 * X[:, 0] + np.random.default_rng(0).logistic(size=6000) > 3
    model = LogisticRegression(class_weight="balanced")
    effects = FitResult(*ModelFit(units, 0, 6000, units).run(context(X, y, model))).effects
    assert effects[0, 0] > 5 * abs(effects[1, 0])


def lightgbm():
    return pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)


def xgboost():
    return pytest.importorskip("xgboost").XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1)


def catboost():
    return pytest.importorskip("catboost").CatBoostRegressor(
        iterations=15, cat_features=["c"], verbose=0, thread_count=1, allow_writing_files=False
    )


def importances(model):
    X = pd.DataFrame(normal(1000, 4), columns=list("abcd")).assign(c=pd.Categorical(list("pqrs") * 250))
    data = make_dataset(X, 3 * X["a"] + 3 * (X["c"] == "q"))
    return column_importances(SubsetFitter(model, data, np.arange(4)).fit(np.arange(1000)), 4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: HistGradientBoostingRegressor(max_iter=10),
        lambda: make_pipeline(Prepare(), RandomForestRegressor(5, random_state=0)),
        lightgbm,
        xgboost,
        catboost,
    ],
)
def test_importances_belong_to_the_tables_columns(make):
    assert np.argsort(-importances(make()))[:2].tolist() == [0, 2]


def test_a_pipeline_that_may_reorder_columns_gives_no_importances():
    reordering = ColumnTransformer([("last", "passthrough", ["d"])], remainder="passthrough")
    model = make_pipeline(
        reordering.set_output(transform="pandas"), HistGradientBoostingRegressor(max_iter=2)
    )
    assert importances(model) is None


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_swapping_takes_only_the_units_columns_from_other_rows(form):
    X = np.arange(12.0).reshape(4, 3)
    found = swapped(
        form(X), np.array([0, 2]), [(np.array([1]), np.array([3, 1])), (np.array([0, 2]), np.array([1, 0]))]
    )
    found = found.toarray() if sparse.issparse(found) else np.asarray(found)
    assert found.tolist() == [[0, 10, 2], [6, 4, 8], [3, 1, 5], [0, 7, 2]]


@pytest.mark.parametrize(
    "cv", [GroupKFold(12), TimeSeriesSplit(12), RepeatedKFold(n_repeats=6, random_state=0)]
)
def test_many_folds_become_five_that_keep_their_promises(cv):
    data, groups = make_dataset(normal(260, 1), normal(260)), np.arange(260) // 10
    folds = list(cv.split(data.X, data.y, groups if isinstance(cv, GroupKFold) else None))
    splits = make_splits(data, folds, 1000, 0)
    assert len(splits) == 5
    for train, test, _ in splits:
        assert len(train) >= 20
        assert not set(train) & set(test)
        assert not isinstance(cv, GroupKFold) or not set(groups[train]) & set(groups[test])
        assert not isinstance(cv, TimeSeriesSplit) or train.max() < test.min()
