import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import KFold, cross_val_score

from featsift import FeatureSearch, assess
from featsift.stats.intervals import Estimate, block_values, half_width, score_interval


def forward(**options):
    return FeatureSearch(Ridge(), "forward", cv=3, backend="threads", n_jobs=1, **options)


def corrected_t(scores, n_test, n_train):
    error = np.sqrt((1 / len(scores) + n_test / n_train) * np.var(scores, ddof=1))
    return stats.t.interval(0.95, len(scores) - 1, np.mean(scores), error)


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, 2 * X[:, 0] + X[:, 1] + rng.normal(size=n_rows)


def test_nested_intervals_are_nadeau_and_bengios():
    X, y = table(100)
    found = assess(forward(n_features=2, include=[1], scoring=make_scorer(r2_score)), X, y)
    own, alone, every = (
        cross_val_score(Ridge(), X[:, some], y, cv=KFold(5)) for some in ([0, 1], [1], range(4))
    )
    assert found.interval == pytest.approx(corrected_t(own, 20, 80))
    assert found.differences["forced"].value == pytest.approx(own.mean() - alone.mean())
    assert found.differences["forced"].interval == pytest.approx(corrected_t(own - alone, 20, 80))
    assert found.differences["baseline"].interval == pytest.approx(corrected_t(own - every, 20, 80))
    assert found.differences["featureless"].interval[0] > 0


def test_folds_that_agree_by_luck_leave_the_doubt_of_their_rows():
    y = np.arange(100) % 2
    X = np.column_stack([y ^ (np.arange(100) % 10 < 2), np.zeros(100)])  # wrong in a fifth of every fold
    search = FeatureSearch("lda", "forward", n_features=1, scoring="accuracy", backend="threads", n_jobs=1)
    found = assess(search, X, y)
    assert (found.fold_scores, found.widened) == ([0.8] * 5, True)
    binomial = 1.96 * np.sqrt((1 / 5 + 1 / 4) * 0.8 * 0.2 / 20)
    assert found.interval[1] - 0.8 == pytest.approx(binomial, rel=0.3)


def absolute_error(model, X, y):
    return -np.abs(model.predict(X) - y).mean()


@pytest.mark.parametrize("scoring", ["neg_mean_absolute_error", absolute_error])
def test_a_small_holdouts_interval_for_a_mean_is_students(scoring):
    (X, y), (new_X, new_y) = table(80), table(15, seed=1)
    found = assess(forward(n_features=1, scoring=scoring), X, y, holdout=(new_X, new_y))
    own, every = (-abs(Ridge().fit(X[:, :k], y).predict(new_X[:, :k]) - new_y) for k in (1, 4))
    assert found.interval == pytest.approx(stats.ttest_1samp(own, 0).confidence_interval())
    assert found.differences["baseline"].interval == pytest.approx(
        stats.ttest_rel(own, every).confidence_interval()
    )


@pytest.mark.parametrize(("n_groups", "copies"), [(200, 1), (40, 10), (20_000, 1)])
def test_blocks_cover_the_true_mean_also_when_a_groups_rows_are_copies(n_groups, copies):
    groups, covered, widths = np.arange(n_groups).repeat(copies), 0, []
    for seed in range(100):
        values = np.random.default_rng(seed).normal(size=n_groups)[groups]
        half = half_width(np.array(block_values(lambda rows, v=values: v[rows].mean(), groups, None)), 0)
        covered += abs(values.mean()) <= half
        widths.append(half)
    assert covered >= 90
    assert np.mean(widths) == pytest.approx(2.07 / np.sqrt(n_groups), rel=0.1)


def test_perfect_folds_do_not_claim_certainty():
    exact = stats.binomtest(40, 40).proportion_ci()
    assert score_interval(Estimate(1.0, [1.0] * 5), 0.25, "accuracy", 40) == pytest.approx(exact)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=10))
def test_an_interval_holds_its_score_and_stays_in_the_metrics_range(scores):
    low, high = score_interval(Estimate(np.mean(scores), scores), 0.25, "roc_auc", 100)
    assert 0 <= low <= np.mean(scores) <= high <= 1
