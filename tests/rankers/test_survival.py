"""The score test against SciPy's log-rank test and its definition; the Cox lasso against its optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from featsift import Ranker
from featsift.data.dataset import make_dataset
from featsift.data.target import SurvivalTarget, survival_values
from featsift.errors import InputError
from featsift.rankers import RANKERS
from featsift.rankers.protocol import Context
from featsift.stats.cox_likelihood import risk_sets
from featsift.stats.lasso import cox_path
from tests.scorers.test_cox import by_definition, cohort

each_method = pytest.mark.parametrize("method", ["cox-score", "cox-lasso"])


def test_the_score_test_of_two_groups_is_the_log_rank_test():
    rng = np.random.default_rng(0)
    treated, event = rng.random((2, 50)) < 0.6
    time = rng.exponential(size=50) * (1 + treated)
    samples = (stats.CensoredData.right_censored(time[rows], ~event[rows]) for rows in (treated, ~treated))
    expected, y = stats.logrank(*samples).statistic, survival_values(event, time)
    frame = pd.DataFrame({"number": treated, "category": np.where(treated, "yes", "no")})
    assert Ranker("cox-score", k="all").fit(frame, y).scores_ == pytest.approx([expected**2] * 2)


@given(st.integers(0, 999))
def test_the_score_test_follows_its_definition(seed):
    X, y = cohort(seed, 40)
    weights = np.arange(40) % 2 + 0.5
    _, score, information = by_definition(X, y, weights, np.zeros(40), "breslow")
    found = Ranker("cox-score", k="all").fit(np.c_[X, np.full(40, 0.1)], y, sample_weight=weights).scores_
    np.testing.assert_allclose(found, [*score**2 / information.diagonal(), 0], atol=1e-9)


def lasso_path(X, y, weights, most_columns):
    target = SurvivalTarget(y)
    penalties = (
        np.abs(weights * target.outcomes(weights)[:, 0] @ X).max() / weights.sum() * 0.92 ** np.arange(37)
    )
    coefficients, entries, _ = cox_path(X, risk_sets(target, weights), penalties, most_columns)
    return penalties[: len(coefficients)], coefficients, entries


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_each_point_of_the_lasso_path_is_optimal(form):
    X, y = cohort(0, 60, 100)
    weights = np.arange(60) % 3
    penalties, coefficients, entries = lasso_path(form(X), y, weights, 15)
    assert np.count_nonzero(entries) >= 15 > np.count_nonzero(coefficients[:-1].any(axis=0))
    assert entries.argmax() == np.abs(coefficients[1]).argmax()
    for penalty, coef in list(zip(penalties, coefficients, strict=True))[::5]:
        slopes = by_definition(X, y, weights, X @ coef, "breslow")[1] / weights.sum()
        assert np.abs(slopes).max() < penalty + 1e-3
        np.testing.assert_allclose(slopes[coef != 0], penalty * np.sign(coef[coef != 0]), atol=1e-3)


def test_the_lasso_path_is_coxnets():
    peer = pytest.importorskip("sksurv.linear_model").CoxnetSurvivalAnalysis
    X, y = cohort(0, 60, 100)
    penalties, coefficients, _ = lasso_path(X, y, np.ones(60), 25)
    expected = peer(l1_ratio=1.0, alphas=penalties, tol=1e-12).fit(X, y).coef_.T
    np.testing.assert_allclose(coefficients, expected, atol=2e-3)


@each_method
def test_a_resample_without_events_selects_nothing(method):
    data = make_dataset(*cohort(0))
    censored = data.rows(np.flatnonzero(~data.y["died"]))
    assert not RANKERS.create(method).score(censored, Context()).values.any()
    assert not lasso_path(data.X, data.y, 1.0 * ~data.y["died"], 5)[2].any()


@each_method
def test_the_planted_columns_come_first_and_few_others_are_kept(method):
    ranker = Ranker(method).fit(*cohort(0, 150, 60))
    assert sorted(np.argsort(ranker.ranking_)[:2]) == [1, 3]
    assert 2 <= ranker.get_support().sum() <= 15


@each_method
@pytest.mark.filterwarnings("error")
def test_missing_values_categories_and_constants_are_taken(method):
    X, y = cohort(0, 240)
    frame = pd.DataFrame(X).add_prefix("x").assign(x3=pd.qcut(X[:, 3], 3, list("abc")), same=0.1, none=np.nan)
    frame["site"] = pd.Categorical(np.arange(240) % 120)
    frame.loc[::5, ["x1", "x3"]] = np.nan
    ranker = Ranker(method, k=2).fit(frame, y)
    assert ranker.get_feature_names_out().tolist() == ["x1", "x3"]
    assert ranker.scores_[5] == ranker.scores_[6] == ranker.scores_.min()


@each_method
def test_sparse_input_and_weights_give_the_ranking_of_repeated_dense_rows(method):
    X, y = cohort(0, 90, 8)
    X, counts, settings = X * (X > 1.4), np.arange(90) % 3, {"alpha": 0.02} if method == "cox-lasso" else {}
    ranker = Ranker(method, k="all", **settings)
    expected = ranker.fit(X.repeat(counts, axis=0), y.repeat(counts)).ranking_
    assert ranker.fit(sparse.csr_matrix(X), y, sample_weight=counts).ranking_.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("ranker", "field", "message"),
    [
        (Ranker("anova"), None, "cox-score"),
        (Ranker("cox-score", k="loo"), None, "pairs"),
        (Ranker("cox-lasso"), "years", "only for survival"),
    ],
)
def test_a_method_and_a_target_that_do_not_match_are_refused(ranker, field, message):
    X, y = cohort(0)
    with pytest.raises(InputError, match=message):
        ranker.fit(X, y[field] if field else y)
