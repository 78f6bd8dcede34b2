"""Ranking: whole queries, NDCG, and each library's ranker."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featsift import Ranker, assess
from featsift.data.dataset import make_dataset
from featsift.data.sampling import even_sample, weighted_rows
from featsift.data.target import RankingTarget
from featsift.errors import InputError
from tests.workflow.objectives.tables import LIBRARIES, booster, fold_scores, names, ndcg, queries, search

X, Y, QUERY = queries()
ORDER = np.argsort(QUERY, kind="stable")


def own_keyword(library, query):
    """Of sorted rows."""
    sizes = np.unique(query, return_counts=True)[1]
    return {"lightgbm": {"group": sizes}, "xgboost": {"qid": query}, "catboost": {"group_id": query}}[library]


@given(st.integers(0, 10_000), st.integers(1, 6))
def test_ndcg_is_scikit_learns_also_with_ties(seed, ranks):
    rng = np.random.default_rng(seed)
    y, scores, query = (
        rng.integers(4, size=30) * (rng.random(30) < 0.6),
        rng.integers(5, size=30),
        rng.integers(9, size=30),
    )
    found = RankingTarget(y, queries=query).mean_ndcg(scores, ranks, None)
    assert found == pytest.approx(ndcg(y, scores, query, ranks))


@pytest.mark.parametrize("library", LIBRARIES)
def test_fold_scores_are_those_of_a_loop(library):
    some, expected = X[["a", "d"]], []
    for train, test in GroupKFold(3).split(X, Y, QUERY):
        train = train[np.argsort(QUERY[train], kind="stable")]
        model = booster(library, "ranker").fit(
            some.iloc[train], Y[train], **own_keyword(library, QUERY[train])
        )
        expected.append(ndcg(Y[test], model.predict(some.iloc[test]), QUERY[test]))
    assert fold_scores(booster(library, "ranker"), some, Y, GroupKFold(3), groups=QUERY) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("library", LIBRARIES)
def test_case_85_the_queries_may_be_groups_or_the_librarys_keyword_or_both(library):
    own, found = own_keyword(library, QUERY[ORDER]), []
    for roles in ({"groups": QUERY[ORDER]}, own, own | {"groups": QUERY[ORDER]}):
        found.append(search(booster(library, "ranker"), n_features=2).fit(X.iloc[ORDER], Y[ORDER], **roles))
    assert [names(one) for one in found] == [{"d", "e"}] * 3
    assert len({one.score_ for one in found}) == 1


@pytest.mark.parametrize("library", LIBRARIES)
def test_weights_and_early_stopping_behind_a_pipeline(library):
    stopping = {"early_stopping_round" if library == "lightgbm" else "early_stopping_rounds": 3}
    model = make_pipeline(StandardScaler(), booster(library, "ranker", **stopping))
    is_heavy = QUERY % 3 == 0
    y = np.digitize(np.where(is_heavy, X.c, X.d), [0, 1])
    fitted = search(model, "forward", n_features=1, cv=2).fit(
        X[["c", "d"]], y, QUERY, np.where(is_heavy, 30.0, 1)
    )
    assert names(fitted) == {"c"}


def test_xgboosts_weights_are_one_a_query():
    rows, weights = (X[["d"]].iloc[ORDER], Y[ORDER]), np.arange(50.0) + 1
    each = [
        fold_scores(booster("xgboost", "ranker"), *rows, 2, qid=QUERY[ORDER], sample_weight=one)
        for one in (weights, np.repeat(weights, 12))
    ]
    assert each[0] == each[1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fdr": 0.05},
        {"all_relevant": True, "fdr": 0.01},
        {"strategy": "forward", "racing": True, "n_features": 2},
        {"strategy": "nested-subsets", "n_features": 2},
        {"strategy": "forward", "stages": Ranker("anova", k=2), "n_features": 2},
        {"max_rows": 400, "n_features": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("model", ["ridge", booster("lightgbm", "ranker")], ids=["pointwise", "ranker"])
def test_no_search_takes_a_column_that_is_constant_within_a_query(model, options):
    assert names(search(model, scoring="ndcg@5", **options).fit(X, Y, QUERY)) == {"d", "e"}


def test_columns_that_only_tell_queries_apart_are_no_interaction():
    """Each query has its own spread of grades, which pairs of its constant columns pick out."""
    rng, query = np.random.default_rng(0), np.arange(3000) // 50
    table = np.hstack([rng.normal(size=(3000, 3)), rng.normal(size=(60, 8))[query]])
    noisy = table[:, :3] @ [1, 0.2, 0.2] + rng.normal(size=3000)
    y = np.digitize(noisy * rng.choice([0.2, 3], 60)[query], [-1, -0.3, 0.3, 1])
    found = search(booster("lightgbm", "ranker"), n_features=3).fit(table, y, query)
    assert found.get_support()[:3].sum() >= 2


def test_the_level_of_a_query_is_no_signal():
    y = np.digitize(2 * X.a + np.random.default_rng(1).normal(size=600), [-1, 0, 1])
    assert search(booster("lightgbm", "ranker")).fit(X, y, QUERY).signal_ is False


def test_samples_and_shuffles_keep_queries_whole():
    data = make_dataset(X, Y, task="ranking", groups=QUERY)
    for rows in (even_sample(data, 100, 0), weighted_rows(data, np.arange(600), 100, 0)[0]):
        assert np.unique(QUERY[rows], return_counts=True)[1].tolist() == [12] * 8
    shuffled = data.target.shuffled_rows(None, np.random.default_rng(0))
    assert (QUERY[shuffled] == QUERY).all()
    assert (shuffled != np.arange(600)).mean() > 0.8


def test_a_holdout_is_scored_by_its_own_queries():
    new, y, query = queries(seed=1)
    one = search(booster("lightgbm", "ranker"), n_features=2)
    held = assess(one, X, Y, groups=QUERY, holdout=(new, y, None, query + 1))
    assert held.score == pytest.approx(ndcg(y, held.predictions["prediction"].to_numpy(), query))
    assert held.featureless_score == pytest.approx(ndcg(y, np.zeros(600), query))
    assert held.featureless_score < held.interval[0] < held.score < held.interval[1]
    assert held.curves["ndcg"][0].y[-1] == pytest.approx(held.score, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "roles", "message"),
    [
        ({}, {"groups": None}, "needs each row's query"),
        ({}, {"groups": np.arange(600)}, "nothing to rank"),
        ({}, {"y": Y - 1}, "numbers from 0"),
        ({}, {"group": [5, 5]}, "add up to 600"),
        ({}, {"qid": np.arange(600) // 10}, "two of the groups"),
        ({"scoring": "r2"}, {}, "does not suit a ranking task"),
        ({"scoring": "ndcg@0"}, {}, "Unknown scoring"),
        ({"cv": KFold(3)}, {}, "parts a query"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*groups")
def test_bad_input(options, roles, message):
    with pytest.raises(InputError, match=message):
        search(booster("lightgbm", "ranker"), **options).fit(X, **{"y": Y, "groups": QUERY} | roles)
