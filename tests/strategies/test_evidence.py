"""The search that stops at the evidence, and what it shares with the default and `fdr`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from featsift import FeatureSearch
from featsift.data.dataset import make_dataset
from featsift.data.target import survival_values
from featsift.errors import InputError
from featsift.models.cox import Cox
from featsift.stats.score_tests import PENALTY, NullModel
from featsift.stats.screens import MarginalScreen, PermutationNull
from featsift.strategies import StabilitySelection
from featsift.strategies.evidence.table import make_table
from featsift.strategies.protocol import Problem
from featsift.strategies.space import make_space

both = pytest.mark.parametrize(
    "options", [{}, {"strategy": "evidence"}, {"fdr": 0.05}], ids=["default", "evidence", "fdr"]
)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def table_of(X, y, include=None, **per_row):
    data = make_dataset(X, y, **per_row)
    return make_table(data, make_space(data.names, include=include), 0)


def fitted(model, X, y, per_row=None, **options):
    return FeatureSearch(model, n_jobs=1, random_state=0, **options).fit(X, y, **per_row or {})


def chosen(search):
    return search.get_support(indices=True).tolist()


def test_evidence_is_that_of_the_partial_t_test():
    X = np.random.default_rng(0).uniform(size=(80, 6))
    y = X[:, 0] + 0.4 * X[:, 1] + np.random.default_rng(1).uniform(size=80)
    table = table_of(X, y, include=[0])
    rest = [one - np.polyval(np.polyfit(X[:, 0], one, 1), X[:, 0]) for one in (y, *X.T[1:])]
    r = np.corrcoef(rest)[0, 1:]
    expected = 2 * stats.t.sf(np.abs(r) * np.sqrt(77 / (1 - r**2)), 77)
    assert np.exp(-NullModel(table).test(table.columns)) == pytest.approx(expected, rel=0.01)


def test_the_logistic_fit_is_scikit_learns():
    X, weights = normal(90, 4), np.arange(90) % 3 + 1.0
    y = X[:, 0] + normal(90, seed=1) > 0.5
    table = table_of(X, y, include=[0], weights=weights)
    x = stats.zscore(X[:, :1])
    peer = LogisticRegression(C=1 / PENALTY, tol=1e-10).fit(x, y, table.weights)
    expected = (y - peer.predict_proba(x)[:, 1]) / table.noise
    limit = 3 * expected.std()
    assert NullModel(table).clipped[0] * np.sqrt(90) == pytest.approx(expected.clip(-limit, limit), abs=1e-6)


def test_the_cox_fit_leaves_the_martingale_residuals_of_the_cox_model():
    X, weights, event = normal(60, 3), np.arange(60) % 3 + 1.0, np.arange(60) % 4 > 0
    time = np.exp(normal(60, seed=1) - X[:, 0]).round(1)
    y, x = survival_values(event, time), stats.zscore(X[:, :1])
    table = table_of(X, y, include=[0], weights=weights)
    ratios = np.exp(Cox(PENALTY).fit(x, y, table.weights).predict(x))
    outlives = time[:, None] >= time
    expected = event - ratios * (outlives @ (weights * event / ((weights * ratios) @ outlives)))
    limit = 3 * expected.std()
    assert NullModel(table).clipped[0] * np.sqrt(60) == pytest.approx(expected.clip(-limit, limit), abs=1e-6)


def null_tables(kind, seed):
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(20), np.arange(20) % 5 + 1)
    X, y = rng.normal(size=(60, 40)), rng.normal(size=60)
    if kind in ("label a group", "level a group"):
        X, level = X + 2 * rng.normal(size=(20, 40))[groups], rng.normal(size=20)[groups]
        return table_of(X, level > 0 if kind == "label a group" else y + 2 * level, groups=groups)
    if kind == "covariate":
        return table_of(X + 2 * X[:, :1], y + 2 * X[:, 0] > 0, include=[0])
    if kind == "noisy batch":
        X, y = (one * (1 + 3 * (np.arange(60) < 15)) for one in (X.T, y))
        return table_of(np.column_stack([np.arange(60) < 15, X.T]), y, include=[0])
    if kind == "weights":
        return table_of(X, y > 1, weights=np.where(y > 1, 6.0, 1.0))
    return table_of(np.exp(1.5 * X), np.exp(1.5 * y))


def is_uniform(p_values, shuffles, too_large_by=0.0):
    """On the multiples of 1 / (shuffles + 1): as a whole by Kolmogorov and Smirnov's test, and in the tail."""
    count = len(p_values)
    smoothed = p_values - np.random.default_rng(0).random(count) / (shuffles + 1)
    too_small = stats.kstest(smoothed, "uniform", alternative="greater")
    too_large = stats.kstest(smoothed - too_large_by, "uniform", alternative="less")
    tail = stats.binomtest(int(np.sum(p_values <= 0.1)), count, 0.1)
    return min(too_small.pvalue, too_large.pvalue, tail.pvalue) > 0.001


def test_the_check_of_uniformity_refuses_other_distributions_with_a_mean_of_a_half():
    even = np.tile(np.arange(1, 51) / 50, 4)
    assert is_uniform(even, 49)
    for p_values in (np.full(200, 0.5), np.tile([0.02, 1], 100), even.clip(0.12, 0.9)):
        assert not is_uniform(p_values, 49, too_large_by=0.05)


@pytest.mark.parametrize("kind", ["label a group", "level a group", "covariate", "weights", "long tails"])
def test_p_values_are_uniform_without_signal(kind):
    # Unequal groups are permuted only approximately, which errs on the safe side.
    assert is_uniform(null_p_values(kind), 49, too_large_by=0.05 * (kind == "level a group"))


def test_a_noisier_batch_is_no_signal():
    assert np.mean(null_p_values("noisy batch") <= 0.1) <= 0.1


def null_p_values(kind):
    p_values = np.empty(200)
    for seed in range(200):
        screen = MarginalScreen(null_tables(kind, seed))
        null = PermutationNull(screen.permuted(np.random.default_rng([1, seed]), 49))
        p_values[seed] = null.p_value(screen.evidence)
    return p_values


@pytest.mark.parametrize("model", ["logistic", "knn"])
def test_noise_has_no_signal_and_gets_one_guess(model):
    search = fitted(model, normal(60, 200), np.arange(60) % 2)
    assert (search.signal_, len(chosen(search))) == (False, 1)


def test_noise_passes_no_false_discovery_rate():
    search = fitted("logistic", normal(60, 200), np.arange(60) % 2, fdr=0.1)
    assert (search.signal_, chosen(search)) == (False, [])
    assert search.q_values_.min() > 0.1


@both
@pytest.mark.parametrize("task", ["ridge", "logistic", "classes", "cox"])
def test_causes_are_found_without_their_neighbours(task, options):
    X = normal(200, 121)
    X = X[:, 1:] + X[:, :-1]
    t = X[:, 10] - X[:, 50] + X[:, 90] + 0.7 * normal(200, seed=1)
    y = {
        "ridge": t,
        "logistic": t > 0,
        "classes": np.digitize(t, [-1, 1]),
        "cox": survival_values(np.arange(200) % 4 > 0, np.exp(-t)),
    }[task]
    search = fitted("logistic" if task == "classes" else task, X, y, **options)
    found = chosen(search)
    assert search.signal_
    assert [column for column in found if column % 40 in (9, 10, 11)] == [10, 50, 90]
    assert len(found) <= 5  # a few false ones are within the rate
    if "fdr" in options:
        assert np.flatnonzero(search.q_values_ <= 0.05).tolist() == found


@both
def test_markers_are_all_found_though_a_few_would_separate_the_classes(options):
    X, y = normal(80, 300), np.arange(80) % 2
    X[:, :8] += 1.4 * y[:, None]
    found = chosen(fitted("logistic", X, y, **options))
    assert len(set(found) & set(range(8))) >= 7
    assert len(found) <= 9


@pytest.mark.parametrize(
    ("model", "options"), [("ridge", {"n_features": 4}), ("knn", {}), ("ridge", {"fdr": 0.05})]
)
def test_columns_that_only_echo_an_included_one_stay_out(model, options):
    X = normal(120, 200)
    X[:, 1:151] = X[:, :1] + 0.5 * X[:, 1:151]
    y = 3 * X[:, 0] + X[:, [160, 170, 180]].sum(axis=1) + normal(120, seed=1)
    assert chosen(fitted(model, X, y, include=[0], **options)) == [0, 160, 170, 180]


@both
def test_a_module_that_follows_the_target_gives_several_members(options):
    X, y = normal(200, 100), np.arange(200) % 2
    X[:, :20] += 0.8 * normal(200, 1, seed=1) + y[:, None]
    found = np.array(chosen(fitted("logistic", X, y, **options)))
    assert (found < 20).sum() >= (1 if "fdr" in options else 2)
    assert (found >= 20).sum() <= 1


def test_the_included_columns_are_the_answer_if_nothing_adds_to_them():
    X = normal(80, 50)
    search = fitted("ridge", X + X[:, :1], X[:, 0] + normal(80, seed=1), include=[0])
    assert (search.signal_, chosen(search)) == (False, [0])


def test_a_pair_and_a_curve_are_found_in_a_wide_table():
    X = normal(200, 420)
    assert chosen(fitted("knn", X, X[:, 1] * X[:, 204] > 0, cv=3)) == [1, 204]
    assert chosen(fitted("knn", X, np.abs(X[:, 17]) > 0.7, cv=3)) == [17]


def test_a_difference_of_two_close_columns_is_found():
    X = normal(100, 60)
    X[:, 40] = X[:, 20] + 0.1 * X[:, 40]
    assert chosen(fitted("linear", X, X[:, 40] - X[:, 20] + 0.03 * normal(100, seed=1))) == [20, 40]


@both
@pytest.mark.filterwarnings("ignore:Set aside")
def test_categories_missing_values_copies_and_constants(options):
    X = pd.DataFrame(normal(120, 30)).add_prefix("x")
    level = np.arange(120) % 3
    y = X.x2 + 2 * (level == 1) + 0.5 * normal(120, seed=1)
    X.loc[::10, "x2"] = np.nan
    X = X.assign(site=pd.Categorical(np.array(list("abc"))[level]), copy=X.x2, flat=0.1, blank=np.nan)
    found = set(fitted("ridge", X, y, **options).get_feature_names_out())
    assert found in ({"x2", "site"}, {"copy", "site"})


@both
def test_storage_and_units_change_nothing(options):
    X = np.maximum(normal(100, 40), 0)
    y = X[:, 5] - X[:, 9] + 0.3 * normal(100, seed=1)
    plain = chosen(fitted("ridge", X, y, **options))
    assert {5, 9} <= set(plain)
    for other in (sparse.csr_matrix(X), X * 1e-9 + 1e-6):
        assert chosen(fitted("ridge", other, y * 1e6, **options)) == plain


@both
@pytest.mark.parametrize("width", [0, 1])
def test_a_table_with_nothing_to_test(options, width):
    X = np.ones((12, 20))
    X[:, :width] = normal(12, width)
    assert fitted("ridge", X, normal(12, seed=1), cv=2, **options).signal_ is False


def test_a_table_too_wide_to_hold_is_refused():
    X = sparse.csr_matrix((600, 600_000))
    data = make_dataset(X, np.arange(600) % 2)
    with pytest.raises(InputError, match="600,000 columns"):
        StabilitySelection().check(Problem(make_space(data.names), 0, 600), data)


def test_only_a_stage_that_may_have_seen_the_target_leaves_signal_untested():
    class Own(StandardScaler):
        pass

    X = normal(60, 30)
    y = X[:, 3] + 0.3 * normal(60, seed=1)
    with pytest.warns(UserWarning, match="came after the stages"):
        search = fitted("ridge", X, y, fdr=0.05, stages=Own())
    assert (search.signal_, chosen(search)) == (None, [3])
    assert fitted("ridge", X, y, fdr=0.05, stages=StandardScaler()).signal_ is True
