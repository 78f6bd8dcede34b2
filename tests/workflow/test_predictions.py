import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from featsift import FeatureSearch, assess
from featsift.assessment.curves import kaplan_meier
from featsift.data.target import survival_values
from featsift.engine.worker import Worker
from featsift.report import facts
from tests.released.checks import FORMAT_1
from tests.report.commands import featsift


def search(model, **options):
    options = {"n_features": 1, "cv": 3, "backend": "threads", "n_jobs": 1, **options}
    return FeatureSearch(model, "forward", **options)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3))
    return X, np.where(X[:, 1] + 0.5 * rng.normal(size=90) > 0, "ill", "=1+1")


def test_they_are_scikit_learns_out_of_fold_predictions(table):
    (X, y), model = table, LinearDiscriminantAnalysis()
    found = assess(search(model, scoring="roc_auc"), X, y, cv=3, repeats=2)
    lines = found.predictions.to_pandas()
    first = lines[lines.repeat == 0]
    assert lines.row.tolist() == [*range(90), *range(90)]
    assert first.truth.tolist() == y.tolist()
    assert first.prediction.tolist() == cross_val_predict(model, X[:, [1]], y, cv=3).tolist()
    expected = cross_val_predict(model, X[:, [1]], y, cv=3, method="predict_proba")
    assert first[["probability_=1+1", "probability_ill"]].to_numpy() == pytest.approx(expected)
    scores = [roc_auc_score(one.truth, one.probability_ill) for _, one in lines.groupby(["repeat", "fold"])]
    assert scores == pytest.approx(found.fold_scores)
    assert pickle.loads(pickle.dumps(found)).predictions == found.predictions

    (roc,), (calibration,) = found.curves["roc"], found.curves["calibration"]
    assert np.trapezoid(roc.y, roc.x) == pytest.approx(np.mean(scores[:3]), abs=0.01)
    bins = first.groupby(pd.qcut(first.probability_ill, 3), observed=True)
    assert calibration.x == pytest.approx(bins.probability_ill.mean().tolist(), rel=1e-5)
    assert calibration.y == pytest.approx(
        bins.truth.agg(lambda one: (one == "ill").mean()).tolist(), rel=1e-5
    )


def test_a_model_without_probabilities_gives_its_decision(table):
    X, y = table
    found = assess(search(RidgeClassifier()), X[:60], y[:60], holdout=(X[60:], y[60:]))
    expected = RidgeClassifier().fit(X[:60, [1]], y[:60]).decision_function(X[60:, [1]])
    assert found.predictions["row"].to_pylist() == list(range(30))
    assert found.predictions["decision"].to_numpy() == pytest.approx(expected)
    assert list(found.curves) == ["roc"]


def test_several_targets(table):
    X = table[0]
    Y = np.column_stack([X[:, 1], 0.1 * X[:, 0] - X[:, 1]])
    lines = assess(search(Ridge()), X, Y, cv=3).predictions.to_pandas()
    assert lines[["truth_0", "truth_1"]].to_numpy() == pytest.approx(Y)
    expected = cross_val_predict(Ridge(), X[:, [1]], Y, cv=3)
    assert lines[["prediction_0", "prediction_1"]].to_numpy() == pytest.approx(expected)


def test_survival_has_risks_and_curves_in_their_order(table):
    X, rng = table[0], np.random.default_rng(1)
    y = survival_values(rng.random(90) < 0.8, rng.exponential(size=90) * np.exp(-2 * X[:, 1]))
    found = assess(search("cox", accelerate=False), X, y, cv=3)
    assert found.predictions.column_names == ["row", "fold", "repeat", "event", "time", "risk"]
    assert np.corrcoef(found.predictions["risk"], X[:, 1])[0, 1] > 0.9
    low, middle, high = found.curves["kaplan_meier"]
    assert [one.rows[0] for one in (low, middle, high)] == [30, 30, 30]
    for moment, counts in facts.at_risk([low, middle, high]).items():
        assert sum(counts) == (y["time"] >= moment).sum()
    medians = [one.x[np.argmax(np.array(one.y) <= 0.5)] for one in (low, middle, high)]
    assert medians[0] > medians[1] > medians[2] > 0


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 6)), min_size=1, max_size=20))
def test_kaplan_meier_is_the_product_limit(rows):
    event, time = (np.array(one) for one in zip(*rows, strict=True))
    steps = [1 - (event & (time == moment)).sum() / max((time >= moment).sum(), 1) for moment in range(8)]
    assert kaplan_meier(event, time, np.ones(len(time)), np.arange(8)) == pytest.approx(np.cumprod(steps))


def test_folds_of_one_row_are_pooled(table):
    (X, y), model = (one[:16] for one in table), LinearDiscriminantAnalysis()
    found = assess(search(model, scoring="roc_auc", include=[1]), X, y, cv=LeaveOneOut())
    margins = cross_val_predict(model, X[:, [1]], y, cv=LeaveOneOut(), method="decision_function")
    assert (found.pooled, found.featureless_score) == (True, 0.5)
    assert found.score == pytest.approx(roc_auc_score(y, margins))
    assert found.interval[0] < found.score


def test_the_files_have_the_tables_rows_and_survive_a_resume(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(table[0], columns=list("abc")).assign(y=table[1])
    frame.loc[[0, 5], "y"] = None
    frame.to_csv("t.csv", index=False)
    first = featsift("select t.csv --target y --model lda --strategy forward --assess --out run --json")
    lines = pd.read_parquet("run/predictions.parquet")
    assert lines.row.tolist() == frame.dropna().index.tolist()
    assert lines.truth.tolist() == frame.y.dropna().tolist()
    assert set(pd.read_csv("run/predictions.csv").truth) == {"ill", "'=1+1"}
    stored = json.loads((tmp_path / "run/result.json").read_text())["held_out"]
    assert "predictions" not in stored
    assert first["held_out_interval"] == stored["interval"]

    (tmp_path / "run/predictions.parquet").unlink()
    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a task ran again"))
    featsift("resume run")
    pd.testing.assert_frame_equal(pd.read_parquet("run/predictions.parquet"), lines)


def test_folds_that_an_earlier_release_stored_give_an_interval_and_no_predictions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FORMAT_1 / "assessed/run", "run")
    shutil.copy(FORMAT_1 / "classes.csv", ".")
    found = featsift("resume run --json")
    assert found["held_out_interval"][0] < found["held_out_score"] < found["held_out_interval"][1]
    assert not (tmp_path / "run/predictions.parquet").exists()


def test_a_survival_model_that_predicts_a_time_is_held_out_by_its_risk():
    ridge = pytest.importorskip("sksurv.linear_model").IPCRidge()
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = survival_values(rng.random(200) < 0.8, np.exp(X[:, 1] + 0.3 * rng.normal(size=200)))
    held_out = assess(search(ridge, scoring="concordance"), X, y, cv=3)
    assert held_out.score > 0.85
    assert np.corrcoef(held_out.predictions["risk"], X[:, 1])[0, 1] < -0.5


def test_several_labels_are_assessed_by_a_metric_of_probabilities():
    X = np.random.default_rng(0).normal(size=(120, 3))
    held_out = assess(search("knn", scoring="roc_auc"), X, (X[:, [1, 1]] > [-0.5, 0.5]).astype(int), cv=3)
    assert held_out.interval[0] < held_out.score > 0.95
