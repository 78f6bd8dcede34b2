"""Where a failure leads to a fallback, the user is told, with the reason. A fault of ours is raised."""

import warnings

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from featsift import FeatureSearch, assess
from featsift.api.preparing import prepare_run
from featsift.engine.backends.backend import Backend
from featsift.errors import RunError
from featsift.workflow.recording import each_warning_once
from tests.api.tables import framed, planted

X, t = planted(100)
SMALL = {"n_features": 2, "cv": 2, "n_jobs": 1, "backend": "threads"}


class Narrow(DecisionTreeRegressor):
    def fit(self, X, y):
        if X.shape[1] > 4:
            raise ValueError("too wide")
        return super().fit(X, y)


def test_guided_says_why_its_trial_fit_failed():
    with pytest.warns(UserWarning, match="A trial fit failed.*ValueError: too wide"):
        FeatureSearch(Narrow(), "guided", **SMALL).fit(X, t)


def test_a_fault_of_ours_in_guided_is_raised(monkeypatch):
    monkeypatch.setattr("featsift.strategies.guided.fitting.effects_by_row", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        FeatureSearch(DecisionTreeRegressor(), "guided", **SMALL).fit(X, t)


def test_a_baseline_that_fails_is_told_of_once():
    with pytest.warns(UserWarning, match="no held-out score with all features.*too wide") as caught:
        assess(FeatureSearch(Narrow(), "forward", **SMALL), X, t, cv=2)
    assert sum("too wide" in str(one.message) for one in caught) == 1


def test_predictions_that_fail_are_told_of():
    class Mute(Ridge):
        def predict(self, X):
            raise ValueError("no comment")

    search = FeatureSearch(Mute(), "forward", scoring=lambda model, X, y: float(X.shape[1]), **SMALL)
    with pytest.warns(UserWarning, match="no held-out predictions.*no comment"):
        assess(search, X, t, cv=2)


def test_coefficients_that_fail_are_told_of(monkeypatch, tmp_path):
    monkeypatch.setattr("featsift.assessment.coefficients._MOST_ROWS", 0)
    with pytest.warns(UserWarning, match="no coefficients.*0 sample"):
        FeatureSearch(Ridge(), "forward", run_dir=tmp_path, accelerate=False, **SMALL).fit(X, t)


def test_a_step_that_fails_on_the_whole_table_is_told_of():
    model = make_pipeline(PCA(), DecisionTreeRegressor(monotonic_cst={"pca0": 1}))
    with pytest.warns(UserWarning, match="PCA fails on the whole table.*north"):
        prepare_run(FeatureSearch(model, "forward", exclude=["a"]), framed(X).assign(a="north"), t)


def test_a_check_of_the_model_that_does_not_end_is_told_of(monkeypatch):
    def crash():
        raise RunError("It crashed.")

    monkeypatch.setattr("featsift.workflow.searcher.model_check", lambda job: crash)
    with pytest.warns(UserWarning, match="without the check.*It crashed"):
        FeatureSearch(DecisionTreeRegressor(), "forward", **SMALL).fit(X, t)


def test_a_subset_that_fails_only_in_a_race_is_scored_in_full(monkeypatch):
    monkeypatch.setattr("featsift.scorers.general.GeneralScorer._sampled_folds", lambda *_: [([], [])] * 2)
    wide = np.random.default_rng(0).normal(size=(60, 10))
    search = FeatureSearch(DecisionTreeRegressor(), "forward", n_features=1, racing=True, n_jobs=1)
    assert search.fit(wide, wide[:, 9] + 0.3 * t[:60] / t.std()).get_support(indices=True).tolist() == [9]


def test_a_models_warnings_do_not_crowd_out_ours():
    with warnings.catch_warnings(record=True, action="always") as caught, each_warning_once():
        for word in "abcdefgh":
            warnings.warn(word, stacklevel=1)
        prepare_run(FeatureSearch(Ridge(), "forward", cv=5), X, t, np.arange(100) % 3)
    assert [str(one.message) for one in caught[:5]] == list("abcde")
    assert ["3 folds are used" in str(one.message) for one in caught[5:]] == [True]


class NotAlone(Ridge):
    def fit(self, X, y):
        if list(X) == ["e"]:
            raise ValueError("not alone")
        return super().fit(X, y)


def test_failures_in_outer_folds_and_in_the_search_for_contributions_are_told_of():
    search = FeatureSearch(NotAlone(), "forward", **SMALL)
    with pytest.warns(UserWarning, match="In an outer fold the model failed"):
        assess(search, framed(X), t, cv=2)
    with pytest.warns(UserWarning, match="not alone"):
        search.fit(framed(X), t)
    with pytest.warns(
        UserWarning, match="a contribution or a substitute may be missing: ValueError: not alone"
    ):
        assert set(search.substitutes_) == {"d", "e"}


def test_a_ray_that_cannot_start_is_told_of(monkeypatch):
    def fail(self):
        raise RunError("Ray cannot start.")

    monkeypatch.setattr(Backend, "_start_ray", fail)
    with (
        Backend("threads", None, 1) as backend,
        pytest.warns(UserWarning, match="stays on threads.*cannot start"),
    ):
        backend.move_to_ray(())
