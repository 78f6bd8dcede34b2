"""FeatureSearch among the rest of scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator

from featsift import FeatureSearch, Reducer
from featsift.errors import InputError
from featsift.strategies import FUSE
from tests.api.tables import chosen, framed, planted

X, t = planted()


def forward(estimator="linear", **options):
    return FeatureSearch(estimator, **{"strategy": "forward", "n_features": 2, "n_jobs": 1, **options})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "search",
    [
        FeatureSearch(strategy="fuse", max_evals=50),
        FeatureSearch(LogisticRegression(), "forward", cv=2),
        FeatureSearch(),
    ],
    ids=["fuse", "logistic", "default"],
)
def test_scikit_learn_checks(search):
    for estimator, check in estimator_checks_generator(search):
        name = getattr(check, "func", check).__name__
        # To nearest neighbours a weight is not a repeated row: a repeat would be a neighbour of its own.
        unequal_to_repeats = "weight_equivalence" in name and search.estimator is None
        if not unequal_to_repeats and "array_api" not in name:
            check(estimator)


def test_a_grid_search_reaches_the_settings_of_the_strategy():
    strategy = FUSE(round_length=25)
    pipeline = make_pipeline(forward(strategy=strategy, max_evals=300), LinearRegression())
    grid = {"featuresearch__strategy__n_trees": [3], "featuresearch__n_features": [1, 2]}
    best = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, t).best_estimator_[0]
    assert chosen(best) == [3, 4]
    assert (best.strategy.n_trees, strategy.n_trees) == (3, FUSE().n_trees)


@pytest.mark.parametrize(("stages", "names"), [(None, ["x3", "x4"]), (Reducer("pca", n_components=2), None)])
def test_set_output_names_the_columns(stages, names):
    search = clone(forward(stages=stages).set_output(transform="pandas"))
    frame = search.fit_transform(X, t)
    assert list(frame) == search.get_feature_names_out().tolist() == (names or ["pca0", "pca1"])


def test_a_pickle_holds_results_only():
    tall, y = planted(20_000)
    search = forward().fit(tall, y)
    stored = pickle.dumps(search)
    loaded = pickle.loads(stored)
    assert len(stored) < 10_000
    assert np.array_equal(loaded.with_size(1).transform(X), X[:, [3]])
    assert loaded.front_.equals(search.front_)
    with pytest.raises(AttributeError, match="results only"):
        _ = loaded.archive_
    assert len(search.archive_) == 11


def test_fitting_again_forgets_the_first_table():
    search = forward().fit(framed(X), t).fit(X[:, ::-1], t)
    assert search.get_feature_names_out().tolist() == ["x1", "x2"]
    assert not hasattr(search, "feature_names_in_")


def test_tables_of_other_libraries_come_back_in_kind():
    polars = pytest.importorskip("polars")
    for table in (pa.Table.from_pandas(framed(X)), polars.from_pandas(framed(X))):
        kept = forward().fit_transform(table, t)
        assert type(kept) is type(table)
        assert np.array_equal(np.column_stack([kept["d"], kept["e"]]), X[:, 3:5])


def test_columns_in_another_order_are_not_taken_for_the_right_ones():
    search = forward().fit(framed(X), t)
    assert search.transform(framed(X).iloc[:, ::-1]).equals(framed(X)[["d", "e"]])


def test_inverse_transform_puts_the_columns_back():
    search = forward().fit(X, t)
    assert np.array_equal(search.inverse_transform(search.transform(X)), X * search.get_support())


def test_splits_may_come_from_a_generator():
    assert forward(cv=KFold(3).split(X)).fit(X, t).score_ == forward(cv=3).fit(X, t).score_


def test_several_targets():
    assert chosen(forward().fit(X, pd.DataFrame({"u": X[:, 1], "v": X[:, 5]}))) == [1, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "rigde"}, "Did you mean 'ridge'"),
        ({"estimator": LinearRegression}, "instance"),
        ({"estimator": ["knn"]}, "not a scikit-learn estimator"),
        ({"estimator": "logistic"}, "regressor"),
        ({"strategy": "foward"}, "Did you mean 'forward'"),
        ({"strategy": FUSE}, "strategy"),
        ({"stages": "anova"}, "no transformer"),
        ({"stages": [Reducer()]}, "no transformer"),
        ({"n_features": 0}, "n_features"),
        ({"n_features": 0.5}, "n_features"),
        ({"n_features": 7}, "only 6"),
        ({"tolerance": 0.1}, "only one"),
        ({"scoring": "r3"}, "Unknown scoring"),
        ({"scoring": ["r2"]}, "one number"),
        ({"cv": 1}, "2 folds"),
        ({"cv": "five"}, "cv"),
        ({"cv": [([0, 1], [500])]}, "cv"),
        ({"include": ["x9"]}, "no column is named"),
        ({"include": 1.5}, "include"),
        ({"include": [0], "exclude": [0]}, "both included and excluded"),
        ({"feature_groups": [[0, 1], [1, 2]]}, "more than one group"),
        ({"feature_groups": 3}, "feature_groups"),
        ({"feature_groups": [0, 1, 2]}, "feature_groups"),
        ({"max_time": "soon"}, "90s"),
        ({"backend": "dask"}, "Unknown backend"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
    ids=str,
)
def test_a_bad_parameter_gets_a_message(options, message):
    with pytest.raises(InputError, match=message):
        forward(**options).fit(X, t)
