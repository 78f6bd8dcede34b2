"""Run folders: what resumes, and what is refused."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline, make_union
from typer.testing import CliRunner

from featsift import FeatureSearch, Ranker, assess
from featsift.cli.app import app
from featsift.errors import InputError
from featsift.strategies import FUSE, Forward, Genetic
from featsift.workflow import preparation
from tests.engine.rays import Faulty, answer, table

X, y = table()
SELECT = "select data.csv --target y --model ridge --backend threads --json --strategy"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(y=y).to_csv("data.csv", index=False)


def featsift(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in command and not status else result.stderr


def essence(output):
    return [output[key] for key in ("selected", "ranking", "score", "front", "evaluations")]


def edit_description(change):
    path = Path("run/run.json")
    description = json.loads(path.read_text())
    description.pop("checksum", None)
    change(description)
    path.write_text(json.dumps(description))


@pytest.mark.parametrize(
    ("strategy", "first", "then"), [("fuse", 2500, 7000), ("genetic", 77, 300), ("forward", 17, 50)]
)
def test_a_larger_budget_extends_a_finished_run(strategy, first, then):
    featsift(f"{SELECT} {strategy} --max-evals {first} --out run")
    extended = featsift(f"resume run --max-evals {then} --json")
    assert essence(extended) == essence(featsift(f"{SELECT} {strategy} --max-evals {then} --out unbroken"))
    assert Path("run/archive.arrows").read_bytes() == Path("unbroken/archive.arrows").read_bytes()
    assert json.loads(Path("run/result.json").read_text())["replayed"] >= min(first, 2000)
    assert featsift("status run --json")["evaluations"] == extended["evaluations"] > first
    assert json.loads(Path("run/result.json").read_text())["command"][-2:] == ["--max-evals", str(then)]


@pytest.mark.parametrize(
    "strategy", [FUSE(round_length=50), Genetic(generations=4), Forward()], ids=lambda one: type(one).__name__
)
def test_fitting_again_resumes_from_a_journal_cut_anywhere(strategy):
    budget = 2000 if isinstance(strategy, FUSE) else None
    search = FeatureSearch("ridge", strategy, max_evals=budget, run_dir="run", backend="threads")
    expected, journal = answer(search.fit(X, y)), Path("run/journal.bin")
    whole = journal.read_bytes()
    assert answer(search.fit(X, y)) == expected
    assert journal.read_bytes() == whole, "work was done again"
    for length in (3, len(whole) // 3, len(whole) - 1):
        journal.write_bytes(whole[:length])
        assert answer(search.fit(X, y)) == expected


def test_failed_subsets_are_replayed_too():
    search = FeatureSearch(Faulty(), "forward", n_features=3, run_dir="run", backend="threads")
    for replayed in (0, 12 + 11 + 10):  # three steps
        with pytest.warns(UserWarning, match="1 subset.*not this subset"):
            assert search.fit(X, y)._selection.result.replayed == replayed


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"X": X.assign(x3=X["x3"] + 1e-9)}, "data: 'features'"),
        ({"X": X.rename(columns={"x3": "other"})}, "data: 'column names'"),
        ({"y": -y}, "data: 'target'"),
        ({"random_state": 1}, "settings: .*'random_state'"),
        ({"strategy": "backward"}, "settings: 'strategy'"),
        ({"cv": KFold(4).split(X)}, "settings: 'cv'"),
    ],
)
def test_changed_data_or_settings_are_refused_by_name(change, named):
    def fit(X=X, y=y, **settings):
        usual = {"strategy": "forward", "cv": KFold(3).split(X), "run_dir": "run", "backend": "threads"}
        FeatureSearch("ridge", **usual | settings).fit(X, y)

    fit()
    with pytest.raises(InputError, match=f"changed {named}"):
        fit(**change)
    fit(n_jobs=1, max_time="1h")


def test_damage_a_second_writer_and_a_newer_format_are_refused():
    featsift(f"{SELECT} forward --out run")
    assert "already holds a run" in featsift(f"{SELECT} forward --out run", 2)
    with FileLock("run/lock"):
        assert "Another process is running in" in featsift("resume run", 2)
    assert featsift("status run --json")["state"] == "finished"
    with open("run/journal.bin", "r+b") as journal:
        journal.write(b"oops")
    assert "damaged at byte 0" in featsift("resume run", 2)
    edit_description(lambda run: run["request"].update(invented=1))
    assert "Upgrade featsift" in featsift("resume run", 2)
    edit_description(lambda run: run.update(format=99))
    for command in ("resume run", "status run", "apply run data.csv --out new.csv"):
        assert "format 99, from a newer featsift" in featsift(command, 2)
    assert "not a run folder" in featsift("status data.csv", 2)


def test_a_setting_newer_than_the_folder_matters_only_if_it_is_used():
    search = FeatureSearch("ridge", "forward", run_dir="run", backend="threads").fit(X, y)
    edit_description(lambda run: run["settings"].pop("max_features"))
    assert search.fit(X, y)._selection.result.replayed >= search.n_evals_
    with pytest.raises(InputError, match="'max_features'"):
        search.set_params(max_features=2).fit(X, y)


def test_under_another_plan_a_finished_run_keeps_its_answer_and_an_unfinished_one_starts_again(monkeypatch):
    def planning(**parts):
        monkeypatch.setattr(preparation, "make_plan", lambda *given: replace(make_plan(*given), **parts))

    make_plan = preparation.make_plan
    fork = make_union(Ranker("anova", k=4), Ranker("relieff", k=3))
    planning(
        strategy=Genetic(population=9), stages=make_pipeline(Ranker("anova", k=9), fork), options=["--a"]
    )
    search = FeatureSearch("ridge", exclude=["x0"], max_evals=8, run_dir="run", backend="threads")
    expected = answer(search.fit(X, y))
    planning(strategy=Forward(), stages=Ranker("anova", k=7), options=["--b"])
    for _ in range(2):
        assert answer(search.fit(X, y)) == expected
        assert search._selection.result.plan == ["--a"]
    with pytest.warns(UserWarning, match="Its method has changed .* started again"):
        search.set_params(max_evals=40).fit(X, y)
    assert search._selection.result.plan == ["--b"]
    assert sorted(path.name for path in Path("run").glob("stage-*")) == ["stage-0.json"]
    assert answer(search) == answer(clone(search).set_params(run_dir=None).fit(X, y))


def test_an_answer_that_is_kept_is_assessed_on_the_rows_that_are_asked_for(monkeypatch):
    search = FeatureSearch("ridge", "forward", n_features=2, run_dir="run", backend="threads").fit(X, y)
    nested, stored = assess(search, X, y, cv=3), set(Path("run/outer").glob("*/held-out.json"))
    monkeypatch.setattr(Forward, "revision", 2)
    assert assess(search, X, y, cv=3).fold_scores == nested.fold_scores
    assert len(assess(search, X, y, cv=2).fold_scores) == 2
    assert stored < set(Path("run/outer").glob("*/held-out.json"))
    opposite = assess(search, X, y, holdout=(X, -y))
    assert (opposite.kind, opposite.score < 0 < nested.score) == ("holdout", True)


def test_a_folder_of_format_1_opens():
    """Never make this folder anew: it stands for those that users have."""
    shutil.copytree(Path(__file__).with_name("format_1"), ".", dirs_exist_ok=True)
    stored, journal = featsift("status run --json"), Path("run/journal.bin").read_bytes()
    assert (stored["state"], sorted(stored["selected"])) == ("finished", ["x1", "x4"])
    featsift("apply run data.csv --out narrow.csv")
    assert sorted(pd.read_csv("narrow.csv")) == ["x1", "x4"]
    resumed = featsift("resume run --json")
    assert [resumed[key] for key in ("selected", "score")] == [stored["selected"], stored["score"]]
    assert Path("run/journal.bin").read_bytes() == journal, "work was done again"
