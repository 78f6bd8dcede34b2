"""Keeping the cores busy: folds as tasks, locks by key, and a booster's own threads. Nothing here is timed."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featsift import FeatureSearch
from featsift.data.dataset import make_dataset
from featsift.engine.backends import backend
from featsift.engine.backends.pool import Worker
from featsift.errors import InputError
from featsift.models.adapters.estimators import has_one_booster
from featsift.models.adapters.fitting import SubsetFitter
from featsift.native_threads import BOOSTER_THREADS
from featsift.scorers.general import GeneralScorer
from featsift.strategies import NestedSubsets

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 3))
y = X[:, 0] + 0.1 * rng.normal(size=80)


def one_subset(model, X, y, **settings):
    search = FeatureSearch(model, NestedSubsets(ranking=[0]), n_features=1, backend="threads", **settings)
    return search.fit(X, y)


class Meeting(Ridge):
    """A fit on a training fold goes on only once four of them are under way."""

    barrier = threading.Barrier(4, timeout=20)

    def fit(self, X, y):
        if len(X) == 60:
            self.barrier.wait()
        return super().fit(X, y)


def test_the_folds_of_one_subset_run_side_by_side_and_keep_their_order():
    found = one_subset(Meeting(), X, y, cv=4, n_jobs=4).front_["fold_scores"].to_pylist()
    assert found == [pytest.approx(cross_val_score(Ridge(), X[:, :1], y, cv=KFold(4)))]


class FailingLater(Ridge):
    def fit(self, X, y):
        for fold in (2, 3):
            if len(X) == 60 and globals()["y"][20 * fold] not in y:
                raise ValueError(f"fold {fold}")
        return super().fit(X, y)


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_a_subset_fails_as_its_first_failing_fold(n_jobs):
    with pytest.raises(InputError, match="ValueError: fold 2"):
        one_subset(FailingLater(), X, y, cv=4, n_jobs=n_jobs)


def test_a_worker_makes_each_thing_once_and_keeps_nobody_waiting_for_another():
    worker, begun, may_end, made = Worker(), threading.Event(), threading.Event(), []

    def slowly():
        begun.set()
        made.append(may_end.wait(20))
        return "screen"

    with ThreadPoolExecutor(2) as threads:
        same = [threads.submit(worker.hold, "slow", slowly) for _ in range(2)]
        begun.wait(20)
        assert worker.hold("quick", lambda: "other") == "other"
        may_end.set()
    assert ([one.result() for one in same], made) == (["screen"] * 2, [True])


def test_guided_fits_through_the_searchs_scorer(monkeypatch):
    fits, fit, by_scorer = [], Ridge.fit, []
    monkeypatch.setattr(Ridge, "fit", lambda *given: fits.append(1) or fit(*given))
    through = GeneralScorer.fit
    monkeypatch.setattr(GeneralScorer, "fit", lambda *given: by_scorer.append(1) or through(*given))
    FeatureSearch("ridge", "guided", n_features=1, backend="threads").fit(X, y)
    assert len(fits) == len(by_scorer) > 0  # the subsets' scores are compiled


def tall(kind):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(6000, 12)) * (rng.random((6000, 12)) < np.linspace(0.02, 1, 12))
    y = X[:, 11] * X[:, 10] + X[:, :4].sum(axis=1) + rng.normal(size=6000)
    if kind == "sparse":
        return sparse.csc_matrix(X), y
    frame = pd.DataFrame(X).add_prefix("x").mask(rng.random(X.shape) < 0.05)
    return frame.assign(level=pd.Categorical(rng.integers(30, size=6000))), y


@pytest.mark.parametrize("kind", ["frame", "sparse"])
@pytest.mark.parametrize(
    ("library", "name", "settings"),
    [
        ("lightgbm", "LGBMRegressor", {"n_estimators": 20}),
        ("lightgbm", "LGBMRegressor", {"n_estimators": 20, "subsample": 0.7, "subsample_freq": 1}),
        ("catboost", "CatBoostRegressor", {"iterations": 10}),
    ],
)
def test_a_booster_gives_the_same_model_on_more_threads(library, name, settings, kind):
    model, data = getattr(pytest.importorskip(library), name)(**settings), make_dataset(*tall(kind))
    fitter, rows = SubsetFitter(model, data, np.arange(data.n_features)), np.arange(data.n_rows)
    alone = fitter.fit(rows).predict(fitter.inputs(rows))
    with BOOSTER_THREADS.offering(3):
        wide = fitter.fit(rows)
        assert wide.get_params()["n_jobs" if library == "lightgbm" else "thread_count"] == 3
    assert np.array_equal(wide.predict(fitter.inputs(rows)), alone)


@pytest.mark.parametrize(
    ("library", "name", "threads"), [("lightgbm", "LGBMRegressor", 2), ("xgboost", "XGBRegressor", 1)]
)
def test_idle_cores_go_to_a_booster_whose_model_stays_the_same(monkeypatch, library, name, threads):
    kind, used = getattr(pytest.importorskip(library), name), set()
    monkeypatch.setattr(backend.joblib, "cpu_count", lambda: 4)
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    predict = kind.predict

    def noting(model, X):
        used.update([model.n_jobs] if X.shape[0] == 3000 else [])  # a test fold
        return predict(model, X)

    monkeypatch.setattr(kind, "predict", noting)
    search = one_subset(kind(n_estimators=5), *tall("sparse"), cv=2, n_jobs=4, refit=True)
    assert used == {threads}
    assert search.estimator_.n_jobs == 1
    assert search.score_ == one_subset(kind(n_estimators=5), *tall("sparse"), cv=2, n_jobs=1).score_


@pytest.mark.parametrize(
    "settings", [{"data_sample_strategy": "goss"}, {"use_quantized_grad": True}, {"objective": "mape"}]
)
def test_lightgbm_stays_on_one_thread_where_more_would_give_another_model(settings):
    model = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=2, **settings)
    with BOOSTER_THREADS.offering(2):
        assert SubsetFitter(model, make_dataset(X, y), np.arange(3)).fit(np.arange(80)).n_jobs == 1


def test_a_model_that_holds_two_boosters_is_offered_no_threads():
    kind = pytest.importorskip("lightgbm").LGBMRegressor
    assert has_one_booster(make_pipeline(StandardScaler(), kind()))
    assert not has_one_booster(make_pipeline(SelectFromModel(kind()), kind()))


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP")
def test_a_boosters_threads_end_with_its_work():
    model = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=2)
    with BOOSTER_THREADS.offering(3):
        SubsetFitter(model, make_dataset(X, y), np.arange(3)).fit(np.arange(80))
        during = {one.id for one in psutil.Process().threads()}
    time.sleep(0.1)  # the system lists a thread for a moment after its end
    assert len(during - {one.id for one in psutil.Process().threads()}) >= 2


def test_work_that_overlaps_agrees_on_the_boosters_threads():
    with BOOSTER_THREADS.offering(1), BOOSTER_THREADS.offering(4):
        assert BOOSTER_THREADS.count == 1
    with BOOSTER_THREADS.offering(4), BOOSTER_THREADS.offering(1):
        assert BOOSTER_THREADS.count == 4
    assert BOOSTER_THREADS.count == 1
