"""What every registered strategy owes to a user of FeatureSearch."""

from functools import cache

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

from featsift import FeatureSearch, strategies
from featsift.errors import InputError
from featsift.strategies import STRATEGIES
from tests.api.tables import SAMPLERS, Picky, chosen, framed, planted, quick, subsets

pytestmark = [pytest.mark.parametrize("name", list(STRATEGIES)), pytest.mark.filterwarnings("error")]
ROWS = 600  # enough for the strategies that count rows in bins
X, t = planted(ROWS)


def search(name, estimator=None, **options):
    return FeatureSearch(estimator or LinearRegression(), **{**quick(name), "n_jobs": 1, **options})


@cache
def plain(name):
    return search(name).fit(X, t)


def test_the_planted_columns_are_found_and_scored_as_scikit_learn_would(name):
    found = plain(name)
    assert chosen(found) == [3, 4]
    assert found.score_ == pytest.approx(cross_val_score(LinearRegression(), X[:, [3, 4]], t).mean())
    assert sorted(found.ranking_) == [1, 2, 3, 4, 5, 6]
    assert set(found.ranking_[[3, 4]]) == {1, 2}
    assert len(set(map(tuple, subsets(found)))) == len(found.archive_)


@pytest.mark.parametrize("n_jobs", [2, 3])
def test_the_number_of_workers_changes_nothing(name, n_jobs):
    other = search(name, n_jobs=n_jobs).fit(X, t)
    assert other.archive_.equals(plain(name).archive_)
    assert other.ranking_.tolist() == plain(name).ranking_.tolist()


@pytest.mark.parametrize("size", [1, 4, 6])
def test_n_features_fixes_the_size(name, size):
    found = chosen(search(name, n_features=size).fit(X, t))
    assert len(found) == size
    assert 3 in found


def test_max_features_caps_the_answer_and_the_front(name):
    found = search(name, max_features=2).fit(X, X @ np.arange(6))
    assert len(chosen(found)) == 2
    assert max(found.front_["size"].to_pylist()) == 2


def test_included_and_excluded_columns_are_in_every_subset_and_in_none(name):
    found = search(name, include=["a"], exclude=[4], n_features=2).fit(framed(X), t)
    assert chosen(found) == [0, 3]
    assert all(0 in subset and 4 not in subset for subset in subsets(found))
    assert found.ranking_[4] == 6


def test_an_included_twin_counts_towards_the_size(name):
    twins = np.column_stack([X[:, :5], X[:, 3]])
    found = chosen(search(name, include=[5], n_features=2).fit(twins, t))
    # A ranking that is made without the model may not see that 3 adds nothing to its twin.
    assert found == [4, 5] or (name in ("nested-subsets", "selective-naive-bayes") and found == [3, 5])


def test_a_group_moves_whole_and_counts_as_one(name):
    level = np.arange(ROWS) % 4
    wide, group = np.column_stack([X, np.eye(4)[level]]), {6, 7, 8, 9}
    found = search(name, feature_groups={"level": list(group)}, n_features=2).fit(wide, t + 3 * level)
    assert set(chosen(found)) == {3, *group}
    assert all(len(group & set(subset)) in (0, 4) for subset in subsets(found))


def test_groups_of_rows_stay_in_one_fold(name):
    groups = np.arange(ROWS) // 10
    found = search(name, n_features=2).fit(X, t, groups=groups)
    expected = cross_val_score(LinearRegression(), found.transform(X), t, groups=groups, cv=GroupKFold())
    assert found.score_ == pytest.approx(expected.mean(), abs=1e-9)


def test_weights_reach_the_fit_and_the_score(name):
    heavy = np.arange(ROWS) % 4 == 0
    y, weights = np.where(heavy, X[:, 1], X[:, 2]), np.where(heavy, 100, 1)
    found = search(name, n_features=1).fit(X, y, sample_weight=weights)
    assert chosen(found) == [1]
    fits = (
        (LinearRegression().fit(X[train, 1:2], y[train], weights[train]), test)
        for train, test in KFold().split(X)
    )
    assert found.score_ == pytest.approx(np.mean([f.score(X[on, 1:2], y[on], weights[on]) for f, on in fits]))


@pytest.mark.parametrize("max_evals", [1, 3])
@pytest.mark.parametrize("limits", [{}, {"max_features": 2}, {"n_features": 3, "include": [0]}], ids=str)
def test_any_budget_is_kept_and_gives_an_allowed_answer(name, max_evals, limits):
    found = search(name, max_evals=max_evals, **limits).fit(X, t)
    assert 1 <= found.n_evals_ <= max_evals
    assert name in SAMPLERS or len(found.archive_) == found.n_evals_
    size = len(chosen(found))
    assert size == limits.get("n_features", size)
    assert 1 <= size <= limits.get("max_features", 6)


def test_a_larger_budget_continues_the_same_sequence(name):
    wide, y = planted(n_columns=12)
    options = {"strategy": STRATEGIES.create(name, reward="model")} if name in SAMPLERS else {}
    short, long = (search(name, max_evals=n, **options).fit(wide, y) for n in (9, 40))
    # What a sampler archives ends with the prefixes of its ranking; 9 iterations give at least 5 subsets.
    shared = 5 if name in SAMPLERS else 9
    if name in ("forward-least-squares", "selective-naive-bayes"):  # the budget only thins the prefixes
        assert short.ranking_.tolist() == long.ranking_.tolist()
    else:
        assert subsets(short)[:shared] == subsets(long)[:shared]
        assert short.stop_reason_ == "max_evals"


def test_an_expired_time_limit_still_gives_an_answer_of_the_right_size(name):
    found = search(name, max_time=1e-6, n_features=3).fit(X, t)
    assert found.stop_reason_ in ("max_time", "finished")
    assert len(chosen(found)) == 3


def test_a_time_limit_that_is_not_reached_changes_nothing(name):
    assert search(name, max_time="1h").fit(X, t).archive_.equals(plain(name).archive_)


@pytest.mark.parametrize("options", [{}, {"n_features": 1, "max_evals": 50}], ids=str)
def test_a_table_of_one_column(name, options):
    assert chosen(search(name, **options).fit(X[:, 3:4], t)) == [0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": range(6)}, [0, 1, 2, 3, 4, 5]),
        ({"include": [0, 1], "n_features": 2}, [0, 1]),
        ({"include": [3, 4]}, [3, 4]),
    ],
)
def test_the_included_columns_may_be_the_whole_answer(name, options, expected):
    assert chosen(search(name, **options).fit(X, t)) == expected


def test_subsets_that_fail_rank_last_and_are_reported(name):
    broken = np.column_stack([np.full(ROWS, 7.0), X[:, 1:5]])
    with pytest.warns(match="a constant column") as caught:  # guided tells of its trial fit too
        found = search(name, Picky(), cv=2).fit(broken, t)
    assert any("could not be scored" in str(one.message) for one in caught)
    assert chosen(found) == [3, 4]
    for row in found.archive_.to_pylist():
        assert (row["score"] is None) == (row["error"] is not None) == (0 in row["indices"])


def test_there_is_no_answer_when_every_subset_fails(name):
    with pytest.raises(InputError, match=r"No subset could be scored.*ArithmeticError: a constant column"):
        search(name, Picky(), cv=2, include=[0]).fit(np.column_stack([np.ones(ROWS), X[:, 3:5]]), t)


def test_its_class_is_offered_for_completion(name):
    assert STRATEGIES.load(name).__name__ in dir(strategies)
