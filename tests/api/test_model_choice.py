"""The model "auto", and the named boosting libraries."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from featsift import FeatureSearch
from featsift.api.preparing import prepare_run
from tests.cli.commands import as_json, attempt, output


def noise(n_rows, width):
    return np.random.default_rng(0).normal(size=(n_rows, width))


def model_for(X, y, **options):
    return prepare_run(FeatureSearch(**{"strategy": "forward"} | options), X, y).estimator


def test_a_trend_gets_a_linear_model_and_an_interaction_does_not():
    X = noise(400, 21)
    X, error = X[:, :20], X[:, 20]
    assert model_for(X, X[:, 1] + X[:, 4] + error > 0) == "logistic"
    assert model_for(X, X[:, 1] + X[:, 4] + error) == "ridge"
    assert model_for(X, X[:, 1] * X[:, 4] > 0) == "knn"


def test_the_default_chooses_its_model_by_the_same_race():
    X = noise(200, 7)
    X, error = X[:, :6], X[:, 6]
    for y, model in (
        (X[:, 1] + X[:, 4] + error > 0, "LogisticRegression"),
        (X[:, 1] * X[:, 4], "KNeighborsRegressor"),
    ):
        assert type(FeatureSearch(refit=True).fit(X, y).estimator_[-1]).__name__ == model


def test_thresholds_in_heavy_tails_get_boosting():
    X = np.exp(3 * noise(1500, 5))
    assert model_for(X, (X[:, 0] > 0.2) & (X[:, 0] < 3) & (X[:, 1] > 0.3)) == "boosting"


def test_the_shape_decides_where_a_trial_could_not():
    wide, tall = noise(60, 300), noise(20_000, 3)
    assert model_for(wide, wide[:, 0] > 0) == "logistic"
    assert model_for(sparse.csr_matrix(tall), tall[:, 0]) == "ridge"


def test_a_named_strategy_gets_the_same_model_as_auto():
    X = noise(60, 300)
    assert model_for(X, X[:, 0]) == FeatureSearch().fit(X, X[:, 0])._result().model == "ridge"


def test_the_command_says_which_and_why_and_a_run_keeps_its_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(noise(100, 4), columns=list("abcy"))
    table.assign(y=table.b + 0.3 * table.y).to_csv("t.csv", index=False)
    assert "on held-out rows" in output("select t.csv --target y --strategy forward --out run")
    assert as_json("select t.csv --target y --model knn --set model.p=1")["model"] == "KNeighborsRegressor"
    for model in ("", "--model auto", "--strategy forward"):
        refused = attempt(f"select t.csv --target y {model} --set model.alpha=1")
        assert refused.exit_code == 2
        assert "Name one with --model" in refused.stderr
    compared = as_json("compare t.csv --target y --method forward --method anova --outer-cv 2")
    named = as_json("compare t.csv --target y --method forward --outer-cv 2 --model ridge")
    assert compared["methods"]["forward"]["fold_scores"] == named["methods"]["forward"]["fold_scores"]
    description = json.loads(Path("run/run.json").read_text())
    assert description["model"][0] == "ridge"
    monkeypatch.setattr("featsift.workflow.preparation.choose_model", lambda *_: ("knn", "a later release"))
    assert as_json("resume run")["model"] == "ridge"


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_a_named_library_takes_categories_missing_values_and_dates_quietly(
    name, capfd, tmp_path, monkeypatch
):
    pytest.importorskip(name)
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame({"size [m]": noise(120, 1)[:, 0], "kind": ["u", "v", None] * 40})
    X.loc[::7, "size [m]"] = np.nan
    X["day"] = pd.date_range("2020-01-01", periods=120)
    y = np.where(X.kind == "v", "yes", "no")
    search = FeatureSearch(name, "forward", n_features=1, cv=2, refit=True, n_jobs=1).fit(X, y)
    assert (search.get_feature_names_out().tolist(), search.score_) == (["kind"], 1.0)
    assert search.archive_["error"].null_count == 3
    assert search.predict(pd.DataFrame({"kind": ["v", "u", "new"]}))[:2].tolist() == ["yes", "no"]
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == []


def band_and(**columns):
    """Its class is a narrow band of a heavy tail, which only trees can find."""
    X = pd.DataFrame(np.exp(3 * noise(1000, 2)), columns=["a", "b"])
    return X.assign(**columns), (X.a > 0.2) & (X.a < 3) & (X.b > 0.3)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(np.arange(1000) % 100),
        pd.Categorical(np.arange(1000) % 300),
        [1.0, 2.0] + [np.nan] * 998,
    ],
    ids=["100 levels", "300 levels", "nearly empty"],
)
@pytest.mark.filterwarnings("error")
def test_a_useless_column_does_not_put_boosting_out_of_the_trial(column):
    assert model_for(*band_and(useless=column), cv=2) == "boosting"


def test_a_model_that_fails_in_the_trial_is_told_of_and_not_chosen(monkeypatch):
    monkeypatch.setattr("featsift.workflow.auto.rules._FEW_TREES", {"max_iter": 0})
    X = noise(500, 3)
    with pytest.warns(UserWarning, match="failed in the trial.*max_iter"):
        assert model_for(X, X[:, 0] * X[:, 1] > 0, cv=2) == "knn"
