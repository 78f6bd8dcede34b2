"""The guided search on tables with a planted truth, and the plan that chooses it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeRegressor

from featsift import FeatureSearch
from featsift.api.preparing import prepare_run
from featsift.data.target import survival_values
from featsift.strategies import Guided
from tests.api.tables import chosen


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def guided(model, strategy="guided", **options):
    return FeatureSearch(model, strategy=strategy, **{"cv": 3, "n_jobs": 1, "random_state": 0, **options})


def boosting(kind=HistGradientBoostingClassifier):
    return kind(max_iter=12, learning_rate=0.4, max_leaf_nodes=12, max_bins=32)


def product_table(n_rows=2000, width=50):
    X = normal(n_rows, width)
    return X, 1.5 * X[:, 3] + 3 * X[:, 7] * X[:, 11] + normal(n_rows) > 0


class Counted(LinearRegression):
    shapes = []  # noqa: RUF012

    def fit(self, X, y):
        self.shapes.append(X.shape)
        return super().fit(X, y)


def test_an_open_size_ends_with_just_the_planted_columns_and_a_front():
    found = guided(boosting()).fit(*product_table())
    assert chosen(found) == [3, 7, 11]
    assert found.signal_ is True
    assert found.front_["size"].to_pylist() == [1, 2, 3, 4]


def test_a_model_without_importances_finds_the_product_too():
    assert chosen(guided(KNeighborsClassifier(15), n_features=3).fit(*product_table(900, 30))) == [3, 7, 11]


def test_noise_gives_no_signal():
    assert guided(LinearRegression()).fit(normal(1000, 30), normal(1000)).signal_ is False


def test_copies_and_many_levels_do_not_crowd_out_weak_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(normal(2500, 30)).add_prefix("x")
    y = 2 * X.x0 + 0.4 * (X.x1 + X.x2 + X.x3) + normal(2500)
    for column in range(4, 9):
        X[f"x{column}"] = X.x0 + 0.3 * X[f"x{column}"]
    for column in range(9, 21):
        X[f"x{column}"] = pd.Categorical(rng.integers(30, size=2500))
    assert chosen(guided(boosting(HistGradientBoostingRegressor), n_features=4).fit(X, y)) == [0, 1, 2, 3]


@pytest.mark.parametrize("options", [{}, {"n_features": 3}], ids=str)
def test_one_of_several_twins_stays(options):
    X = normal(1000, 20)
    X[:, 1:6] = X[:, :1]
    found = chosen(guided(LinearRegression(), **options).fit(X, X[:, 0] + X[:, 10] + X[:, 11] + normal(1000)))
    assert found[0] <= 5
    assert found[1:] == [10, 11]


@pytest.mark.parametrize("width", [8, 20])
def test_a_column_of_missing_values_that_the_model_refuses_is_left_out(width):
    X = normal(600, width)
    X[200:, 0] = np.nan  # so one fold trains without any
    search = guided(boosting(HistGradientBoostingRegressor), n_features=3)
    found = chosen(search.fit(X, X[:, 4] * X[:, 6] + 0.3 * normal(600)))
    assert {4, 6} <= set(found)
    assert 0 not in found


def test_the_number_of_fits_hardly_grows_with_the_width():
    X = normal(500, 120)
    Counted.shapes.clear()
    assert chosen(guided(Counted(), n_features=2).fit(X, X[:, 5] + X[:, 99] + normal(500))) == [5, 99]
    assert len(Counted.shapes) <= 15


def test_a_resumed_run_repeats_no_fit(tmp_path):
    X = normal(600, 30)
    y = X[:, 5] + X[:, 20] + normal(600)
    Counted.shapes.clear()
    first = guided(Counted(), run_dir=tmp_path / "run", max_evals=1).fit(X, y)
    spent = len(Counted.shapes)
    again = guided(Counted(), run_dir=tmp_path / "run", max_evals=2).fit(X, y)
    assert chosen(first) == chosen(again) == [5, 20]
    assert len(Counted.shapes) - spent <= 4  # the second subset's folds, and the first look at the model


def test_swaps_go_on_while_there_is_a_budget_and_never_lose():
    X = normal(300, 20)
    y = X[:, :8] @ np.linspace(0.3, 0.2, 8) + normal(300)
    plain = guided(LinearRegression(), n_features=4).fit(X, y)
    longer = guided(LinearRegression(), Guided(swaps=12), n_features=4).fit(X, y)
    assert longer.n_evals_ == 13
    assert longer.score_ >= plain.score_
    assert guided(LinearRegression(), n_features=4, max_evals=20).fit(X, y).n_evals_ == 20


def test_a_tolerance_stops_at_the_first_size_that_is_good_enough():
    X = normal(600, 20)
    found = guided(LinearRegression(), tolerance=0.05).fit(X, X[:, :4] @ [3, 2, 0.3, 0.3] + 0.1 * normal(600))
    assert chosen(found) == [0, 1]
    assert found.n_evals_ <= 3


@pytest.mark.parametrize("options", [{}, {"n_features": 2}], ids=str)
def test_two_cheap_columns_beat_one_dear_one(options):
    X = normal(600, 6)
    costs = {"x0": 10, "x1": 5, "x2": 5}
    search = guided(LinearRegression(), costs=costs, max_cost=10, **options)
    assert chosen(search.fit(X, X[:, :3] @ [1.2, 1, 1] + 0.3 * normal(600))) == [1, 2]


def test_a_cheap_copy_stands_in_for_a_dear_column():
    X = normal(1000, 20)
    X[:, 5] = X[:, 0] + 0.3 * X[:, 5]
    search = guided(LinearRegression(), n_features=2, costs={"x0": 9, "x1": 2, "x5": 1}, max_cost=10)
    assert chosen(search.fit(X, 2 * X[:, 0] + X[:, 1] + normal(1000))) == [1, 5]


@pytest.mark.parametrize(
    ("model", "scoring", "target"),
    [
        (LinearSVC(), "f1", lambda X: np.where(X[:, 2] + X[:, 9] > 0, "yes", "no")),
        (LinearSVC(), "balanced_accuracy", lambda X: (X[:, 2] > 0) + 2 * (X[:, 9] > 0.5)),
        (LinearRegression(), "neg_median_absolute_error", lambda X: X[:, 2] + X[:, 9]),
        (DecisionTreeRegressor(max_depth=5), None, lambda X: X[:, [2, 9]] * [1, 1.5]),
        (KNeighborsClassifier(), None, lambda X: (X[:, [2, 9]] > 0).astype(int)),
    ],
)
def test_other_targets_and_metrics(model, scoring, target):
    X = normal(500, 14)
    assert chosen(guided(model, scoring=scoring, n_features=2).fit(X, target(X))) == [2, 9]


def word_table(n_rows, width):
    rng = np.random.default_rng(0)
    common = rng.random((n_rows, 6)) < 0.2
    X = sparse.hstack([common, sparse.random(n_rows, width - 6, 5 / width, rng=rng) > 0], "csc", float)
    return X, common[:, :3] @ [2, -2, 2] + rng.logistic(size=n_rows) > 0


def test_a_wide_sparse_table_is_never_made_dense(monkeypatch):
    X, y = word_table(10_000, 3000)
    for kind in (sparse.csc_matrix, sparse.csr_matrix, sparse.csc_array, sparse.csr_array):

        def narrow_only(self, *args, plain=kind.toarray, **options):
            assert self.shape[0] * self.shape[1] <= 10_000 * 1000
            return plain(self, *args, **options)

        monkeypatch.setattr(kind, "toarray", narrow_only)
    assert chosen(guided(LogisticRegression(), "auto", cv=2).fit(X, y)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("model", "n_rows", "searched"),
    [
        ("boosting", 110_000, 100_000),
        ("logistic", 110_000, 100_000),
        (SVC(), 4000, 4000),
        ("knn", 12_000, 10_000),
    ],
)
def test_the_default_samples_by_the_models_family(model, n_rows, searched):
    X = normal(n_rows, 3)
    assert (
        prepare_run(FeatureSearch(model, n_features=2), X, X[:, 0] > normal(n_rows)).sample.n_rows == searched
    )


def test_a_survival_target():
    X, rng = normal(600, 14), np.random.default_rng(0)
    time = rng.exponential(np.exp(-X[:, 2] - X[:, 9]))
    y = survival_values(time < 2, np.minimum(time, 2))
    assert chosen(guided("cox", n_features=2).fit(X, y)) == [2, 9]
