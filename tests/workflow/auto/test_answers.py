"""What the default finds, where the truth is planted."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.svm import SVC

from benchmarks.default import shape
from featsift import FeatureSearch, Ranker
from featsift.data.target import survival_values
from featsift.workflow.auto.tasks import Propose


def chosen(search, X, y, **per_row):
    return search.fit(X, y, **per_row).get_support(indices=True).tolist()


def noise(n_rows, width):
    return np.random.default_rng(0).normal(size=(n_rows, width))


@pytest.mark.parametrize(("n_rows", "width"), [(200, 6), (300, 40), (450, 250)])
def test_it_finds_a_pair_that_matters_only_together(n_rows, width):
    X = noise(n_rows, width)
    assert chosen(FeatureSearch(), X, X[:, 1] * X[:, 4] > 0) == [1, 4]


@pytest.mark.parametrize("model", ["ridge", "knn", "forest"])
def test_it_finds_a_regression_targets_causes_in_a_wide_table(model):
    X = noise(100, 400)
    assert chosen(FeatureSearch(model, n_features=2, cv=2), X, X[:, 7] - X[:, 300]) == [7, 300]


def test_it_finds_the_terms_in_very_wide_sparse_text():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 3
    words = sparse.random(400, 30_000, density=0.002, format="lil", rng=rng)
    for label, column in enumerate([5, 29_000]):
        words[:, column] = ((y == label) & (rng.random(400) < 0.9))[:, None]
    assert chosen(FeatureSearch("logistic", n_features=2, cv=2), words.tocsr(), y) == [5, 29_000]


def test_constraints_hold_for_any_model():
    X = noise(150, 300)
    y = X[:, 10] + X[:, 20] + X[:, 30] > 0
    search = FeatureSearch(SVC(), n_features=3, include=[299], exclude=[30])
    assert chosen(search, X, y) == [10, 20, 299]
    pairs = np.arange(300).reshape(-1, 2).tolist()
    assert chosen(FeatureSearch("lda", n_features=3, feature_groups=pairs), X, y) == [10, 11, 20, 21, 30, 31]
    assert chosen(FeatureSearch("lda", n_features=3, stages=Ranker(k=20)), X, y) == [10, 20, 30]


def test_the_tolerance_is_of_all_features_though_stages_drop_most():
    X = noise(400, 60)
    with pytest.warns(UserWarning, match="tolerance"):
        FeatureSearch("ridge", "forward", stages=Ranker(k=5), tolerance=0.01).fit(X, X.sum(axis=1))


def test_a_tall_table_needs_only_some_folds():
    X = noise(60_000, 8)
    search, y = FeatureSearch("ridge"), X[:, 3] + X[:, 6] + X[:, 7]
    assert chosen(search, X[:, :7], y) == [3, 6]
    assert search.expected_score_ == pytest.approx(2 / 3, abs=0.01)
    assert all(one["low"] < one["score"] < one["high"] for one in search.curve_.to_pylist())


def test_the_answer_does_not_depend_on_budget_workers_kernels_or_racing():
    X = noise(120, 301)
    X, y = X[:, :300], X[:, :6].sum(axis=1) + X[:, 300] > 0
    variants = [
        {},
        {"max_evals": 5},
        {"max_time": 600},
        {"n_jobs": 1},
        {"accelerate": False},
        {"racing": True},
    ]
    first, *others = (FeatureSearch("lda", cv=3, **one).fit(X, y) for one in variants)
    for other in others:
        assert other.get_support().tolist() == first.get_support().tolist()
        assert other.expected_score_ == pytest.approx(first.expected_score_)


@pytest.mark.parametrize("name", ["ring", "parity", "chessboard", "ripple"])
def test_it_finds_shapes_that_no_product_shows(name):
    X, y, true = shape(name, 40, 1, n_rows=450)
    assert chosen(FeatureSearch(), X, y) == true.tolist()


def test_a_size_is_not_filled_up_with_categories_that_the_model_overfits():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 12))).add_prefix("x")
    y = X["x0"] + X["x1"] + rng.logistic(size=3000) > 0
    X = X.assign(**{f"c{one}": pd.Categorical(rng.integers(150, size=3000)) for one in range(6)})
    assert max(chosen(FeatureSearch(LGBMClassifier(n_estimators=20, verbose=-1), n_features=8), X, y)) < 12


def test_under_a_time_limit_a_sample_gives_the_first_answer(monkeypatch):
    X, ended, real = noise(7000, 12), [], Propose.run

    def run(item, context):
        ended.append(item.most_rows is None)  # the time is up once a proposer has all rows
        return real(item, context)

    monkeypatch.setattr(Propose, "run", run)
    monkeypatch.setattr(
        "featsift.engine.budget.Budget.over",
        lambda _, early=0, **__: "max_time" if any(ended) and early >= 0 else None,
    )
    search = FeatureSearch(max_time=600, n_jobs=1)
    assert chosen(search, X, X[:, 0] + 2 * X[:, 5] * X[:, 9] > 0) == [0, 5, 9]
    assert search.stop_reason_ == "max_time"


def test_a_linear_trend_does_not_hide_an_interaction():
    X = noise(450, 31)
    X, y = X[:, :30], 1.5 * X[:, 0] + 2 * np.sign(X[:, 5] * X[:, 9]) + 0.3 * X[:, 30]
    assert chosen(FeatureSearch(), X, y) == [0, 5, 9]


def test_a_size_between_two_of_the_grid_is_found():
    X = noise(400, 61)
    assert chosen(FeatureSearch("ridge"), X[:, :60], X[:, :13].sum(axis=1) + X[:, 60]) == list(range(13))


def test_several_targets_and_survival():
    X = noise(150, 201)
    X, error = X[:, :200], X[:, 200]
    assert chosen(FeatureSearch(), X, np.column_stack([X[:, 3] + error / 2, X[:, 8] - error / 2])) == [3, 8]
    assert chosen(FeatureSearch(), X, np.column_stack([X[:, 3] > 0, X[:, 8] > 0])) == [3, 8]
    times = survival_values(np.arange(150) % 4 > 0, np.exp(-X[:, 3] - X[:, 8] + error / 2))
    assert chosen(FeatureSearch(), X, times) == [3, 8]


def test_an_echo_of_an_included_column_adds_nothing():
    X = noise(150, 101)
    X[:, 1:30] = 0.9 * X[:, :1] + 0.4 * X[:, 1:30]
    X, y = X[:, :100], 2 * X[:, 0] + X[:, 50] + X[:, 100] / 2
    for model in ("ridge", "knn"):
        assert chosen(FeatureSearch(model, include=[0], cv=3), X, y) == [0, 50]
