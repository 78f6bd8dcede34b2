"""The score test against SciPy's log-rank test and its definition; the Cox lasso against its optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from featsift import Ranker
from featsift.data.target import SurvivalTarget, survival_values
from featsift.errors import InputError
from featsift.models.cox import Cox
from featsift.rankers.survival import lasso_path, score_statistics
from tests.scorers.test_cox import by_definition, cohort

each_method = pytest.mark.parametrize("method", ["cox-score", "cox-lasso"])


def test_the_score_test_of_two_groups_is_the_log_rank_test():
    rng = np.random.default_rng(0)
    treated, event = rng.random((2, 50)) < 0.6
    time = rng.exponential(size=50) * (1 + treated)
    samples = (stats.CensoredData.right_censored(time[rows], ~event[rows]) for rows in (treated, ~treated))
    expected, y = stats.logrank(*samples).statistic, survival_values(event, time)
    assert score_statistics(treated[:, None], SurvivalTarget(y))[0] == pytest.approx(expected)
    frame = pd.DataFrame({"number": treated, "category": np.where(treated, "yes", "no")})
    assert Ranker("cox-score", k="all").fit(frame, y).scores_ == pytest.approx([expected**2] * 2)


@given(st.integers(0, 999))
def test_the_score_test_given_covariates_follows_its_definition(seed):
    X, y = cohort(seed, 40)
    weights = np.arange(40) % 3
    risks = Cox(0).fit(X[:, :2], y, weights).predict(X[:, :2])
    _, score, information = by_definition(X, y, weights, risks, "breslow")
    expected = [
        score[j] * np.linalg.inv(information[np.ix_([j, 0, 1], [j, 0, 1])])[0, 0] ** 0.5 for j in (2, 3, 4)
    ]
    columns = np.column_stack([X[:, 2:], X[:, 0] - X[:, 1], np.full(40, 0.1)])
    found = score_statistics(columns, SurvivalTarget(y), X[:, [0, 1, 1]], weights)
    np.testing.assert_allclose(found, [*expected, 0, 0], atol=1e-3)


@pytest.mark.parametrize("n_known", [0, 2])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_each_point_of_the_lasso_path_is_optimal(n_known, form):
    X, y = cohort(0, 60, 100)
    weights, known, X = np.arange(60) % 3, X[:, :n_known], X[:, n_known:]
    path = lasso_path(form(X), SurvivalTarget(y), known, weights, most_columns=15)
    assert np.count_nonzero(path.entries) >= 15 > np.count_nonzero(path.coefficients[:-1].any(axis=0))
    assert path.entries.argmax() == np.abs(path.coefficients[1]).argmax()
    for penalty, coef in list(zip(path.penalties, path.coefficients, strict=True))[::5]:
        risks = X @ coef
        for _ in range(5 * bool(n_known)):  # the covariates' own coefficients, by Newton's method
            _, score, information = by_definition(known, y, weights, risks, "breslow")
            risks += known @ np.linalg.solve(information, score)
        slopes = by_definition(X, y, weights, risks, "breslow")[1] / weights.sum()
        assert np.abs(slopes).max() < penalty + 1e-3
        np.testing.assert_allclose(slopes[coef != 0], penalty * np.sign(coef[coef != 0]), atol=1e-3)


def test_the_lasso_path_is_coxnets():
    peer = pytest.importorskip("sksurv.linear_model").CoxnetSurvivalAnalysis
    X, y = cohort(0, 60, 100)
    path = lasso_path(X, SurvivalTarget(y), most_columns=25)
    expected = peer(l1_ratio=1.0, alphas=path.penalties, tol=1e-12).fit(X, y).coef_.T
    np.testing.assert_allclose(path.coefficients, expected, atol=2e-3)


def test_a_resample_without_events_selects_nothing():
    X, y = cohort(0)
    assert not lasso_path(X, SurvivalTarget(y), weights=~y["died"]).entries.any()
    assert not score_statistics(X, SurvivalTarget(y), weights=~y["died"]).any()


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
    frame.loc[::5, ["x1", "x3", "same"]] = np.nan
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
