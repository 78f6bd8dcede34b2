"""Time series: smooth noise is no signal, and every fold keeps the order and the gap."""

import numpy as np
import pytest
from scipy import linalg, signal
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import TimeSeriesSplit

from featsift import FeatureSearch, assess
from featsift.stats import series
from featsift.strategies.evidence import needed


def smooth(seed, kind, n_rows=300, width=15):
    noise = np.random.default_rng(seed).normal(size=(n_rows + 20, width + 1))
    values = (noise.cumsum(axis=0) if kind == "walks" else signal.lfilter(np.ones(20), 1, noise, axis=0))[20:]
    return values[:, :-1], values[:, -1]


def fitted(X, y, kind, **options):
    if kind == "averages":
        return FeatureSearch("ridge", cv=TimeSeriesSplit(gap=20), n_jobs=1, **options).fit(X, y)
    order = np.random.default_rng(0).permutation(len(y))
    return FeatureSearch("ridge", n_jobs=1, **options).fit(X[order], y[order], time=order)


@pytest.mark.parametrize("kind", ["walks", "averages"])
@pytest.mark.parametrize(
    "options", [{}, {"fdr": 0.1}, {"all_relevant": True}, {"strategy": "evidence"}], ids=str
)
def test_case_86_smooth_noise_is_no_signal_but_a_cause_in_it_is_found(kind, options, monkeypatch):
    monkeypatch.setattr(needed, "_SWEEPS", (60,))
    assert sum(fitted(*smooth(seed, kind), kind, **options).signal_ for seed in range(8)) <= 2
    X, y = smooth(0, kind)
    found = fitted(X, y + 0.7 * X[:, 3], kind, **options)
    assert found.signal_
    assert found.get_support()[3]


@pytest.mark.parametrize("model", ["ridge", "knn"])
def test_a_cause_that_only_the_changes_show_is_selected_alone(model):
    X, y = smooth(1, "walks")
    found = FeatureSearch(model, n_jobs=1).fit(X, y + 0.4 * X[:, 3], time=np.arange(300))
    assert (found._result().proposer, found.get_support(indices=True).tolist()) == ("prewhitened", [3])


def test_each_long_group_is_a_series():
    X, y = (
        np.concatenate(parts)
        for parts in zip(*(smooth(seed, "walks", 60, 40) for seed in range(8)), strict=True)
    )
    roles = {"groups": np.arange(480) // 60, "time": np.arange(480) % 60}
    search = FeatureSearch("ridge", all_relevant=True, fdr=0.05, cv=2, n_jobs=1)
    assert search.fit(X, y + 0.4 * X[:, 3], **roles).clusters_ == [[3]]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("inner", [True, False])
def test_case_86_assess_keeps_the_order_and_the_gap_of_either_splitter(inner):
    seen = []

    def score(model, X, y):
        seen.append(X[:, 0].min() - model.latest_)
        return 0.0

    class Latest(DummyRegressor):
        def fit(self, X, y):
            self.latest_ = X[:, 0].max()
            return super().fit(X, y)

    X, forward = np.arange(400.0)[:, None], TimeSeriesSplit(3, gap=20)
    search = FeatureSearch(
        Latest(), "forward", scoring=score, cv=forward if inner else 3, backend="threads", n_jobs=1
    )
    held = assess(search, X, np.sin(X[:, 0]), cv=3 if inner else forward)
    assert set(seen) == {21}
    assert held.design.gap == 20


def test_the_autoregression_solves_the_equations_of_yule_and_walker():
    values = signal.lfilter([1], [1, -0.9, 0.4], np.random.default_rng(0).normal(size=3000))
    taps = series.autoregression(values[None], np.arange(3000))
    covariances = np.correlate(values, values, "full")[2999 : 2999 + len(taps)]
    assert -taps[1:] == pytest.approx(linalg.solve_toeplitz(covariances[:-1], covariances[1:]))
    assert taps[:3] == pytest.approx([1, -0.9, 0.4], abs=0.05)


def test_the_periodograms_give_the_variance_under_random_phases():
    X, y = smooth(0, "averages")
    X, y, rng = (X - X.mean(axis=0)).T, (y - y.mean())[None], np.random.default_rng(0)
    products = np.vstack([series.with_random_phases(y, rng) for _ in range(3000)]) @ X.T
    assert series.periodograms(X) @ series.periodograms(y)[0] / 300 == pytest.approx(
        products.var(axis=0), rel=0.1
    )
