"""`fdr`: clusters of needed columns, and the rate over repeated studies."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from featsift import FeatureSearch, assess
from featsift.data.target import survival_values
from featsift.errors import InputError
from featsift.strategies import SpikeAndSlab, StabilitySelection
from featsift.strategies.evidence import needed
from tests.strategies.test_evidence import chosen, fitted, normal


def study(seed, kind, n_rows=100, width=200):
    """Three strong factors run through all columns, of which three are causes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, width)) + rng.normal(size=(n_rows, width))
    total = stats.zscore(stats.zscore(X[:, :3]) @ rng.choice([-1, 1], 3))
    if kind == "cox":
        return X, survival_values(np.arange(n_rows) % 4 > 0, rng.exponential(np.exp(-2 * total)))
    return X, 2 * total + rng.normal(size=n_rows) if kind == "ridge" else 4 * total + rng.logistic(
        size=n_rows
    ) > 0


@pytest.mark.parametrize("model", ["logistic", "ridge", "cox"])
def test_the_rate_holds_over_studies_with_strong_shared_factors(model, monkeypatch):
    monkeypatch.setattr(needed, "_SWEEPS", (150,))
    shares, true = [], 0
    for seed in range(8):
        search = FeatureSearch(model, fdr=0.1, cv=2, n_jobs=1).fit(*study(seed, model))
        hits = [min(one) < 3 for one in search.clusters_]
        shares, true = [*shares, 1 - np.mean(hits) if hits else 0], true + sum(hits)
    assert np.mean(shares) <= 0.12
    assert true >= 8


def test_the_column_nearest_to_the_sum_of_many_weak_causes_is_no_finding():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 1)) + rng.normal(size=(150, 200))
    y = X[:, 1:].mean(axis=1)
    X[:, 0] = y + 0.4 * X[:, 0] - 0.4 * y
    search = fitted("ridge", X, y + 0.7 * rng.normal(size=150), fdr=0.1)
    assert search.signal_
    assert search.clusters_ == []


def test_markers_that_hide_each_other_are_found_but_not_their_neighbours():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    X = np.repeat(rng.normal(size=(100, 40)), 10, axis=1) + rng.normal(size=(100, 400))
    X[:, :60:10] += 1.5 * y[:, None]
    assert sorted(fitted("logistic", X, y, fdr=0.05).clusters_) == [[j] for j in range(0, 60, 10)]


@pytest.fixture(scope="module")
def twins():
    X = pd.DataFrame(normal(120, 40)).add_prefix("g")
    X["g20"] = X.g7 + 0.01 * X.g20
    X["g30"] = -X.g7 + 0.01 * X.g30
    return X, X.g0 + X.g7 + X.g11 + 0.5 * normal(120, seed=1)


def test_near_copies_are_one_finding(twins):
    search = fitted("ridge", *twins, fdr=0.1, include=["g0"])
    assert [one[0] for one in search.clusters_] == search.get_feature_names_out().tolist()
    assert sorted(map(sorted, search.clusters_)) == [["g0"], ["g11"], ["g20", "g30", "g7"]]
    assert search.q_values_[7] == search.q_values_[20] == search.q_values_[30] < 0.05
    assert np.flatnonzero(search.q_values_ <= 0.1).tolist() == [7, 11, 20, 30]
    by_position = fitted("ridge", twins[0].to_numpy(), twins[1], fdr=0.1, include=[0]).clusters_
    assert by_position == [[int(name[1:]) for name in one] for one in search.clusters_]


def test_a_feature_group_is_one_member(twins):
    search = fitted("ridge", *twins, fdr=0.1, feature_groups=[["g11", "g12"]])
    assert {("g11", "g12"), ("g12", "g11")} < set(map(tuple, search.clusters_))


def test_stability_is_counted_by_clusters(twins):
    held_out = assess(FeatureSearch("ridge", fdr=0.02, n_jobs=1), *twins, cv=4)
    assert held_out.frequencies == dict.fromkeys(["g0", "g7", "g11", "g20", "g30"], 1.0)
    assert held_out.stability == 1


def test_workers_and_the_older_name_change_nothing(twins):
    one = fitted("ridge", *twins, fdr=0.1)
    for strategy in (SpikeAndSlab(), StabilitySelection(pairs=10)):
        other = FeatureSearch("ridge", strategy, n_jobs=2, backend="threads").fit(*twins)
        assert (other.clusters_, other.q_values_.tolist()) == (one.clusters_, one.q_values_.tolist())


def test_it_runs_on_until_the_list_is_steady_or_says_so(twins, monkeypatch):
    assert fitted("ridge", *twins, fdr=0.1)._result().tests.chains == 4
    monkeypatch.setattr(needed, "is_steady", lambda *given: False)
    with pytest.warns(UserWarning, match="chains still differ"):
        assert fitted("ridge", *twins, fdr=0.1)._result().tests.chains == 12


def test_a_list_longer_than_the_sampler_holds_says_so(monkeypatch):
    monkeypatch.setattr(needed.spike_slab, "MOST_SLOTS", 3)
    X = normal(300, 8)
    with pytest.warns(UserWarning, match="list is incomplete"):
        fitted("ridge", X, X.sum(axis=1), fdr=0.1)


def test_visits_of_a_patient_are_not_more_patients():
    patient = np.arange(240) // 6
    X = normal(40, 150)[patient] + 0.3 * normal(240, 150, seed=1)
    X[:, 0], X[:, 1] = normal(240, seed=2), normal(40, seed=3)[patient]
    y = 0.3 * X[:, 0] + 2 * X[:, 1] + normal(40, seed=4)[patient] + 0.3 * normal(240, seed=5)
    assert chosen(fitted("ridge", X, y, {"groups": patient}, fdr=0.05)) == [0, 1]
    assert len(chosen(fitted("ridge", X, y, fdr=0.05))) > 4


def test_pairs_are_compared_within_themselves():
    patient, y = np.arange(80) // 2, np.arange(80) % 2
    X = 3 * normal(40, 100)[patient] + normal(80, 100, seed=1)
    X[:, 5] += 1.5 * y
    assert chosen(fitted("logistic", X, y, {"groups": patient}, fdr=0.1)) == [5]


@pytest.mark.parametrize("options", [{"n_features": 2}, {"strategy": "forward"}])
@pytest.mark.parametrize("rule", [{"fdr": 0.1}, {"all_relevant": True}])
def test_another_size_or_search_is_refused(twins, rule, options):
    with pytest.raises(InputError, match=next(iter(rule))):
        fitted("ridge", *twins, **rule, **options)
