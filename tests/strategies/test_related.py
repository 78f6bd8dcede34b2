"""`all_relevant`: moderated tests, and those that assume no shape."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from featsift.data.target import survival_values
from featsift.stats.binned_tests import cell_counts, ranked_bins, stratified_p_values
from featsift.stats.moderated import trend_p_values, variance_prior
from tests.strategies.test_evidence import chosen, fitted, normal, table_of


def test_few_columns_get_the_textbook_tests():
    X, y = normal(30, 6) * np.arange(1, 7), np.arange(30) % 2
    assert trend_p_values(table_of(X, y)) == pytest.approx(stats.ttest_ind(X[::2], X[1::2]).pvalue)
    paired = table_of(X, y, groups=np.arange(30) // 2)
    assert trend_p_values(paired) == pytest.approx(stats.ttest_rel(X[::2], X[1::2]).pvalue)
    three = table_of(X, np.arange(30) % 3)
    assert trend_p_values(three) == pytest.approx(
        stats.f_oneway(X[::3], X[1::3], X[2::3]).pvalue, rel=0.01
    )  # but for skew
    q_values = fitted("logistic", X, y, all_relevant=True).q_values_
    assert q_values == pytest.approx(stats.false_discovery_control(stats.ttest_ind(X[::2], X[1::2]).pvalue))


def test_the_prior_of_the_variances_is_recovered():
    rng = np.random.default_rng(0)
    variances = 3 * 8 / rng.chisquare(8, 50_000) * rng.chisquare(4, 50_000) / 4
    assert variance_prior(variances, 4) == pytest.approx((8, 3), rel=0.1)


def test_moderation_finds_what_a_t_test_on_eight_rows_cannot_and_keeps_its_level():
    rng, y = np.random.default_rng(0), np.arange(8) % 2
    X = rng.normal(size=(8, 2000)) * np.sqrt(10 / rng.chisquare(10, 2000))
    X[:, :100] += 3 * y[:, None]
    ours, theirs = trend_p_values(table_of(X, y)), stats.ttest_ind(X[::2], X[1::2]).pvalue
    assert stats.kstest(ours[100:], "uniform").pvalue > 0.01
    assert (ours[:100] < 0.001).sum() > 1.5 * (theirs[:100] < 0.001).sum()


@pytest.mark.parametrize("model", ["logistic", "ridge", "cox", "boosting"])
def test_copies_are_all_found_and_echoes_of_an_included_column_are_not(model):
    X = normal(600, 40)
    X[:, 2:6] += 2 * X[:, 1:2]
    X[:, 20:] += 2 * X[:, :1]
    t = X[:, 0] + 1.5 * X[:, 1] + normal(600, seed=1)
    y = {"ridge": t, "cox": survival_values(np.arange(600) % 4 > 0, np.exp(-t))}.get(model, t > 0)
    search = fitted(model, X, y, all_relevant=True, fdr=0.01, include=[0], cv=2, max_evals=1)
    assert chosen(search) == [0, 1, 2, 3, 4, 5]
    assert search.clusters_ == [[one] for one in range(6)]
    assert search.signal_


@pytest.mark.parametrize("model", ["boosting", "logistic"])
def test_only_a_flexible_model_gets_curves_and_columns_that_act_together(model):
    X = normal(2000, 70)
    X[:, 9] = X[:, 2] + 0.5 * X[:, 9]
    signs = np.sign(X)
    t = X[:, 0] + X[:, 1] ** 2 + signs[:, 2] * signs[:, 3] + signs[:, 4:7].prod(axis=1) + normal(2000, seed=1)
    search = fitted(model, X, t > 1, all_relevant=True, fdr=0.01, cv=2, max_evals=1)
    assert chosen(search) == ([0, 1, 2, 3, 4, 5, 6, 9] if model == "boosting" else [0])


def test_the_curve_of_an_included_column_is_not_credited_to_its_echoes():
    X = normal(1500, 12)
    X[:, 1:6] += X[:, :1]
    y = np.abs(X[:, 0]) + np.sign(X[:, 10] * X[:, 11]) / 2 + 0.5 * normal(1500, seed=1)
    assert chosen(fitted("boosting", X, y, all_relevant=True, include=[0], cv=2, max_evals=1)) == [0, 10, 11]


@given(st.integers(0, 1000), st.integers(2, 60))
def test_cell_counts_equal_their_twin(seed, n_rows):
    rng = np.random.default_rng(seed)
    values, keys = rng.integers(20, size=(3, n_rows)).astype(float), rng.integers(5, size=n_rows)
    codes = ranked_bins(values)
    assert (np.diff(np.take_along_axis(codes, values.argsort(axis=1), 1).astype(int)) >= 0).all()
    assert (cell_counts(codes, keys, 5) == np.eye(5)[keys].T @ np.eye(8)[codes]).all()


def test_stratified_tests_sum_scipys():
    rng = np.random.default_rng(0)
    codes, levels, strata = ranked_bins(normal(1, 400)), rng.integers(3, size=400), rng.integers(2, size=400)
    tables = [
        stats.contingency.crosstab(codes[0, strata == one] // 2, levels[strata == one]).count
        for one in (0, 1)
    ]
    statistic = min(sum(stats.chi2_contingency(one, lambda_=kind)[0] for one in tables) for kind in (0, 1))
    assert stratified_p_values(codes, levels, strata, 4) == pytest.approx(stats.chi2.sf(statistic, 12))


def test_skewed_columns_do_not_stand_out_in_a_small_class():
    rng, y = np.random.default_rng(0), np.arange(120) < 15
    X = rng.exponential(size=(120, 5000)) ** 1.5
    assert (stats.false_discovery_control(stats.ttest_ind(X[y], X[~y]).pvalue) <= 0.1).any()
    assert fitted("logistic", X, y, all_relevant=True).clusters_ == []


@pytest.mark.parametrize("units", [np.logspace(-8, 8, 300), np.where(np.arange(300), 1, 1e-2)])
def test_a_column_in_tiny_units_is_not_drowned_by_the_variances_of_the_others(units):
    X, y = normal(60, 300), np.arange(60) % 2
    X[:, 0] += 2 * y
    expected = stats.ttest_ind(X[::2, 0], X[1::2, 0]).pvalue
    assert trend_p_values(table_of(X * units, y))[0] == pytest.approx(expected, rel=1e-3)
