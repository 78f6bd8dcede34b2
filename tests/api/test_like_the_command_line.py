"""`compare`, `load_run` and `holdout=` give what the commands give."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from featsift import FeatureSearch, Ranker, Reducer, assess, compare, load_run
from featsift.errors import InputError
from featsift.strategies import Genetic, NestedSubsets
from tests.cli.commands import output
from tests.report.commands import featsift

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 7)), columns=list("abcdefy"))
TABLE["y"] += 2 * TABLE.d + TABLE.b
X, y = TABLE.drop(columns="y"), TABLE.y
SELECT = "select t.csv --target y --model linear --strategy forward --n-features 2"
RELEASED = Path(__file__).parents[1] / "released/format_1"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)


def search(strategy="forward", **more):
    return FeatureSearch("linear", strategy, **{"n_features": 2, **more})


def test_compare():
    found = featsift(
        "compare t.csv --target y --model linear --method forward --method anova --n-features 2 --json"
    )
    searches = {"forward": search(), "anova": search(NestedSubsets(ranker="anova"))}
    lines = compare(searches, X, y).table.to_pylist()
    assert [line["name"] for line in lines] == list(found["methods"])
    for line in lines:
        same = found["methods"][line["name"]]
        assert line["fold_scores"] == pytest.approx(same["fold_scores"])
        assert line["baseline_score"] == pytest.approx(same["baseline_score"])


def test_compare_has_each_models_own_baseline_and_says_what_did_not_run():
    searches = {"linear": search(), "knn": FeatureSearch("knn", "forward"), "wide": search(n_features=9)}
    with pytest.warns(UserWarning, match="wide did not run"):
        linear, knn, wide = compare(searches, X, y, cv=3).table.to_pylist()
    assert (
        knn["baseline_score"] == assess(searches["knn"], X, y, cv=3).baseline_score < linear["baseline_score"]
    )
    assert "n_features is 9" in wide["error"]
    with pytest.raises(InputError, match="same scoring"):
        compare({"a": search(), "b": search(scoring="neg_mean_squared_error")}, X, y, cv=2)


def test_holdout():
    TABLE[:80].to_csv("t.csv", index=False)
    TABLE[80:].to_csv("later.csv", index=False)
    found = featsift(f"{SELECT} --holdout later.csv --json")
    by_hand = LinearRegression().fit(X[:80][["b", "d"]], y[:80]).score(X[80:][["b", "d"]], y[80:])
    for train, test in [(X[:80], X[80:].iloc[:, ::-1]), (X[:80].to_numpy(), X[80:].to_numpy())]:
        held_out = assess(search(), train, y[:80], holdout=(test, y[80:]))
        assert held_out.score == pytest.approx(found["held_out_score"]) == by_hand
        assert held_out.baseline_score == pytest.approx(found["baseline_score"])
    with pytest.raises(InputError, match=r"lacks the column.* 'a'"):
        assess(search(), X, y, holdout=(X.drop(columns="a"), y))


@pytest.mark.parametrize("stage", ["", "--stage anova:k=4", "--stage pca:k=3"])
def test_load_run_transforms_as_apply_does(stage):
    found = featsift(f"{SELECT} {stage} --json")
    output(f"apply {found['run']} t.csv --out applied.csv")
    loaded, applied = load_run(found["run"]), pd.read_csv("applied.csv")
    assert (loaded.score_, loaded.n_evals_) == (found["score"], found["evaluations"])
    assert loaded.get_feature_names_out().tolist() == list(applied)
    assert np.asarray(loaded.transform(X)) == pytest.approx(applied.to_numpy())
    assert len(loaded.archive_) == found["evaluations"]


@pytest.mark.parametrize("stages", [None, Ranker(k=3), Reducer(n_components=3)], ids=repr)
def test_load_run_gives_back_a_python_search(stages):
    fitted = search(stages=stages, exclude=["a"], run_dir="run").fit(X, y)
    loaded = load_run("run")
    assert loaded.ranking_.tolist() == fitted.ranking_.tolist()
    assert loaded.substitutes_ == fitted.substitutes_
    assert np.array_equal(loaded.with_size(1).transform(X), fitted.with_size(1).transform(X))
    assert (loaded.estimator, loaded.exclude, repr(loaded.stages)) == ("linear", ["a"], repr(stages))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_load_run_opens_format_1():
    expected = json.loads((RELEASED / "python/expected.json").read_text())["search"]
    loaded = load_run(RELEASED / "python/run")
    assert (loaded.get_support().tolist(), loaded.ranking_.tolist()) == (
        expected["support"],
        expected["ranking"],
    )
    head = json.loads((RELEASED / "reducer/expected.json").read_text())["applied"]["head"]
    made = load_run(RELEASED / "reducer/run").transform(
        pd.read_csv(RELEASED / "classes.csv").drop(columns="y")
    )
    assert np.asarray(made)[:3] == pytest.approx(pd.DataFrame(head).to_numpy())


def test_a_run_keeps_the_defaults_that_it_began_with():
    """The folder is made to look as if the defaults had been 8 and 3 then."""
    explicit = search(Genetic(population=8), stages=Ranker("relieff", k=4, n_neighbors=3), run_dir="run").fit(
        X, y
    )
    path = Path("run/run.json")
    stored = json.loads(path.read_text())
    del stored["checksum"]
    for settings in (stored["settings"], stored["method"]["plan"]):
        stored["defaults"]["strategy genetic"]["population"] = settings["strategy"].pop("population")
        stored["defaults"]["ranker relieff"]["n_neighbors"] = settings["stages"].pop("n_neighbors")
    path.write_text(json.dumps(stored))
    shutil.move("run/stage-0.json", "stage.json")
    implicit = search(Genetic(), stages=Ranker("relieff", k=4), run_dir="run").fit(X, y)
    assert implicit.archive_ == explicit.archive_
    assert implicit._run.plan.stages.get_params()["n_neighbors"] == 3
