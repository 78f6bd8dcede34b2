"""Which subset a search returns, and what it says about the others."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from featsift import FeatureSearch
from featsift.errors import InputError
from featsift.strategies import Floating
from tests.api.tables import chosen, framed, planted, subsets

X, t = planted()
COMPILED = [
    KNeighborsClassifier(),
    make_pipeline(StandardScaler(), KNeighborsRegressor()),
    LinearRegression(),
    Ridge(),
    RidgeClassifier(),
    LinearDiscriminantAnalysis(),
    GaussianNB(),
    LogisticRegression(tol=1e-10, max_iter=1000),
    SVC(),
]
every_compiled = pytest.mark.parametrize("estimator", COMPILED, ids=lambda one: type(one).__name__)


def search(estimator=None, strategy="forward", **options):
    return FeatureSearch(estimator or LinearRegression(), strategy, n_jobs=1, **options)


def tangled(estimator):
    """Correlated columns and much noise, so that each step is a close contest."""
    rng = np.random.default_rng(3)
    table = rng.normal(size=(90, 6)) @ (np.eye(6) + 0.5 * rng.normal(size=(6, 6)))
    y = table @ rng.normal(size=6) + 2 * rng.normal(size=90)
    return table, y > np.median(y) if is_classifier(estimator) else y


@every_compiled
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_stepwise_searches_choose_what_scikit_learn_chooses(estimator, direction):
    table, y = tangled(estimator)
    ours = search(estimator, direction, n_features=3, cv=3).fit(table, y)
    theirs = SequentialFeatureSelector(estimator, n_features_to_select=3, direction=direction, cv=3)
    assert ours.scorer_name_.startswith("compiled")
    assert chosen(ours) == chosen(theirs.fit(table, y))


@every_compiled
@pytest.mark.parametrize(("direction", "size"), [("forward", 4), ("backward", 2)])
def test_floating_search_chooses_what_mlxtend_chooses(estimator, direction, size):
    mlxtend = pytest.importorskip("mlxtend.feature_selection")
    table, y = tangled(estimator)
    scoring = "roc_auc" if is_classifier(estimator) else "r2"
    ours = search(estimator, Floating(direction=direction), n_features=size, cv=2, scoring=scoring)
    theirs = mlxtend.SequentialFeatureSelector(
        estimator, size, forward=direction == "forward", floating=True, cv=2, scoring=scoring
    ).fit(table, y)
    assert chosen(ours.fit(table, y)) == sorted(theirs.k_feature_idx_)
    assert ours.score_ == pytest.approx(theirs.k_score_)


def fading(seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(60, 5))
    return table, table @ [2, 1, 0.5, 0.25, 0] + rng.normal(size=60)


def test_the_archive_and_the_front_hold_scikit_learns_scores():
    table, y = fading(0)
    found = search(strategy="exhaustive", cv=3).fit(framed(table), y)
    every = [list(subset) for size in range(1, 6) for subset in combinations(range(5), size)]
    rows = found.archive_.to_pylist()
    assert sorted(subsets(found)) == sorted(every)
    for row in rows:
        folds = cross_val_score(LinearRegression(), table[:, row["indices"]], y, cv=3)
        assert row["fold_scores"] == pytest.approx(folds)
        assert row["score"] == pytest.approx(folds.mean())
        assert row["features"] == ["abcde"[column] for column in row["indices"]]
    for size, point in enumerate(found.front_.to_pylist(), 1):
        best = max((row for row in rows if row["size"] == size), key=lambda row: row["score"])
        assert {**point, "error": None} == best
    assert (found.n_evals_, found.stop_reason_) == (31, "finished")


@given(st.integers(0, 1000))
def test_the_default_size_is_the_smallest_within_one_standard_error(seed):
    found = search(strategy="backward").fit(*fading(seed))
    front = found.front_.to_pylist()
    best = max(front, key=lambda point: point["score"])
    floor = best["score"] - np.std(best["fold_scores"], ddof=1) / np.sqrt(5)
    assert chosen(found) == next(point["indices"] for point in front if point["score"] >= floor)


@pytest.mark.parametrize("strategy", ["forward", "backward", "exhaustive"])
@pytest.mark.parametrize("tolerance", [0.01, 0.1, 0.5])
def test_tolerance_takes_the_smallest_subset_near_all_features(strategy, tolerance):
    table, y = fading(1)
    scores = [cross_val_score(LinearRegression(), table[:, :size], y).mean() for size in range(1, 6)]
    size = 1 + np.argmax(np.array(scores) >= scores[-1] - tolerance)
    assert chosen(search(strategy=strategy, tolerance=tolerance).fit(table, y)) == list(range(size))


def test_a_tolerance_that_nothing_meets_is_reported():
    with pytest.warns(match="No subset came within the tolerance"):
        assert len(chosen(search(tolerance=0.01, max_features=2).fit(X, X.sum(axis=1)))) == 2


def test_forward_search_stops_after_five_steps_without_gain():
    found = search(DummyRegressor(), cv=2).fit(*planted(n_columns=8))
    assert found.front_["size"].to_pylist() == [1, 2, 3, 4, 5, 6]
    assert chosen(found) == [0]


@pytest.mark.parametrize(("strategy", "expected"), [("forward", [0, 1]), ("backward", [2, 3])])
def test_in_a_tie_the_lowest_column_is_added_or_removed(strategy, expected):
    assert chosen(search(DummyRegressor(), strategy, n_features=2, cv=2).fit(X[:, :4], t)) == expected


@pytest.mark.parametrize(("gain", "expected"), [(1e-13, [0]), (1e-10, [0, 1, 2])])
def test_a_larger_subset_must_win_by_more_than_rounding(gain, expected):
    found = search(DummyRegressor(), scoring=lambda model, X, y: 1 + gain * X.shape[1], cv=2)
    assert chosen(found.fit(X[:, :3], t)) == expected


def test_the_ranking_follows_the_path_and_with_size_moves_along_it():
    table, y = fading(2)
    found = search(n_features=3).fit(table[:, ::-1], y)
    assert found.ranking_.tolist()[2:] == [3, 2, 1]
    smaller = found.with_size(1)
    assert (chosen(smaller), chosen(found)) == ([4], [2, 3, 4])
    assert smaller.score_ == found.front_["score"][0].as_py()
    assert smaller.archive_.equals(found.archive_)
    with pytest.raises(InputError, match="It has 1, 2, 3"):
        found.with_size(4)


def test_a_search_that_proposes_nothing_new_stops_short_of_its_budget():
    found = search(strategy="genetic", max_evals=10_000).fit(X[:, 2:5], t)
    assert (found.stop_reason_, found.n_evals_) == ("nothing_new", 7)


def test_a_time_limit_cuts_the_same_sequence():
    wide, y = planted(n_columns=40)
    cut = search(strategy="exhaustive", max_time=0.2, accelerate=False).fit(wide, y)
    assert cut.stop_reason_ == "max_time"
    assert subsets(cut) == subsets(search(strategy="exhaustive", max_evals=cut.n_evals_).fit(wide, y))
