"""A spent budget gives a sensible answer, and `max_rows` bounds what a fit sees."""

import threading

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from featsift import FeatureSearch, Ranker
from featsift.api.preparing import prepare_run
from featsift.cancelling import Cancelled, checkpoint
from featsift.engine.backends.threads import ThreadPool
from featsift.events import Phase
from tests.api.tables import chosen

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 40))
y = 2 * X[:, 31] + X[:, 17] + 0.3 * RNG.normal(size=300)
RELEASE = threading.Event()


@pytest.fixture(autouse=True)
def _release_what_hangs():
    RELEASE.clear()
    yield
    RELEASE.set()


class Hangs(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        RELEASE.wait()
        return self

    def transform(self, X):
        return X


class HangsOnManyRows(LinearRegression):
    def fit(self, X, y):
        if len(X) > 2100:
            RELEASE.wait()
        return super().fit(X, y)


@pytest.mark.parametrize("budget", [{"max_evals": 1}, {"max_evals": 7}, {"max_time": 1e-6}], ids=str)
@pytest.mark.parametrize("strategy", ["forward", "backward", "exhaustive"])
def test_the_answer_is_never_the_tables_own_order(strategy, budget):
    found = FeatureSearch("linear", strategy, n_features=2, **budget).fit(X, y)
    assert chosen(found) == [17, 31]
    assert found.score_ == pytest.approx(cross_val_score(LinearRegression(), X[:, [17, 31]], y).mean())


def test_with_an_open_size_the_guess_is_what_stands_out():
    assert chosen(FeatureSearch("linear", "forward", max_evals=1).fit(X, y)) == [17, 31]


def test_a_stage_that_never_ends_is_left_out_and_one_that_ended_counts():
    stages = make_pipeline(Ranker("anova", k=1), Hangs())
    with pytest.warns(UserWarning, match="Time ran out in the stage Hangs"):
        found = FeatureSearch("linear", "forward", stages, n_features=2, max_time=0.5, n_jobs=1).fit(X, y)
    assert (chosen(found), found.stop_reason_) == ([17, 31], "max_time")
    assert found.transform(X).shape == (300, 2)


def test_a_model_too_slow_for_one_score_gets_a_rough_one():
    tall, target = np.tile(X, (10, 1)), np.tile(y, 10)
    with pytest.warns(UserWarning, match="rough"):
        found = FeatureSearch(HangsOnManyRows(), "forward", n_features=2, max_time=0.3, n_jobs=1).fit(
            tall, target
        )
    assert chosen(found) == [17, 31]
    assert found.score_ > 0.95


def test_a_cancelled_task_ends_at_its_checkpoint():
    started, pool = threading.Event(), ThreadPool(1)

    class Endless:
        def run(self, worker):
            started.set()
            while not RELEASE.wait(0.01):
                checkpoint()

    future = pool.submit(Endless())
    started.wait()
    future.cancel()
    assert isinstance(future.exception(timeout=30), Cancelled)
    pool.close()


@pytest.mark.parametrize("smaller", [{"max_evals": 3}, {"max_time": 1e-6}], ids=str)
def test_a_smaller_budget_never_replaces_a_better_result(tmp_path, smaller):
    target = y + X[:, 3]
    search = FeatureSearch("linear", "backward", Ranker(k=9), run_dir=tmp_path / "run").fit(X, target)
    before = chosen(search), search.n_evals_, search.archive_
    with pytest.warns(UserWarning, match="earlier answer stands"):
        search.set_params(**smaller).fit(X, target)
    assert (chosen(search), search.n_evals_, search.archive_) == before


class CountsRows(LogisticRegression):
    seen = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        self.seen.append((len(y), y.sum(), np.average(y, weights=sample_weight)))
        return super().fit(X, y, sample_weight)


def test_max_rows_keeps_the_rare_class_and_weighs_it_back():
    tall = np.random.default_rng(1).normal(size=(5000, 4))
    rare = (tall[:, 2] + 0.3 * tall[:, 0] > 2.2).astype(int)
    found = FeatureSearch(
        CountsRows(), "forward", n_features=1, scoring="roc_auc", max_rows=500, n_jobs=1
    ).fit(tall, rare)
    assert chosen(found) == [2]
    assert found._selection.result.rows_searched == 500
    assert max(rows for rows, _, _ in CountsRows.seen) <= 500
    _, positives, share = np.mean(CountsRows.seen[-5:], axis=0)
    assert positives == pytest.approx(0.8 * rare.sum())
    assert share == pytest.approx(rare.mean(), rel=0.05)


def test_a_sample_keeps_the_tables_folds():
    groups = np.arange(300) // 5
    splits = list(GroupKFold(3).split(X, y, groups))
    run = prepare_run(FeatureSearch("linear", "forward", cv=splits, max_rows=100), X, y, groups)
    assert run.sample.n_rows == 100
    for train, test in run.sample_validation.folds:
        assert len(train) + len(test) == 100
        assert not set(run.sample.groups[train]) & set(run.sample.groups[test])


def test_only_auto_samples_unasked():
    tall = np.random.default_rng(1).normal(size=(300_000, 3))
    for name in ("forward", "guided"):
        assert prepare_run(FeatureSearch("ridge", name), tall, tall[:, 0]).sample.n_rows == 300_000


def test_knn_on_many_rows_warns_of_its_hours():
    tall = np.random.default_rng(1).normal(size=(400_000, 20))
    with pytest.warns(UserWarning, match=r"k-NN on 400,000 rows may take \d+ h"):
        assert prepare_run(FeatureSearch("knn", "forward"), tall, tall[:, 0]).estimator == "knn"


def test_progress_names_each_stage():
    events, stages = [], make_pipeline(Ranker(k=9), Ranker("mrmr", k=3))
    FeatureSearch("linear", "forward", stages, callbacks=[events.append]).fit(X, y)
    phases = [event.name for event in events if isinstance(event, Phase)]
    assert phases == ["Stage anova", "Stage mrmr", "Searching"]
