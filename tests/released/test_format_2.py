"""What commit 4986ed2 wrote, pickled and answered still holds. See README.md in this folder."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from typer.testing import CliRunner

from featsift import FeatureSearch, load_run, report
from featsift.cli.app import app
from featsift.store import migrate
from featsift.store.arrays import arrays_from_arrow
from featsift.strategies import STRATEGIES
from tests.released.checks import (
    FORMAT_2,
    assert_applies,
    assert_holds,
    assert_reports,
    assert_starts_again,
    copy_run,
    featsift,
    read,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

FINISHED = ["guided", "evidence", "fdr", "survival", "unnamed-model", "model-setting", "panel"]
EXPECTED = read(FORMAT_2 / "pickles" / "expected.json")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def unpickle(name):
    return pickle.loads((FORMAT_2 / "pickles" / f"{name}.pickle").read_bytes())


def features(name):
    return pd.read_csv(FORMAT_2 / name).drop(columns=["y", "time", "event"], errors="ignore")


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_opens_reports_applies_predicts_and_resumes_to_its_answer(name):
    expected, before = copy_run(name, FORMAT_2), Path("run/run.json")
    stored = before.read_bytes()
    assert_holds(featsift("status run --json"), expected["status"])
    assert_reports(expected["status"]["selected"])
    assert_applies(expected)
    assert_applies(expected, "predict", "predicted")
    assert before.read_bytes() == stored, "reading a run changed it"
    for _ in range(2):  # the second time, the folder has the present format
        assert_holds(featsift("resume run --backend threads --json"), expected["resumed"])
        assert_applies(expected, "predict", "predicted")


@pytest.mark.parametrize("name", ["guided", "evidence", "survival", "unnamed-model"])
def test_load_run_gives_the_stored_model(name):
    expected = copy_run(name, FORMAT_2)
    search, X = load_run("run"), features(expected["table"])
    assert_holds(search.predict(X)[:3].tolist(), expected["predicted"]["head"]["prediction"])
    assert (search.estimator == "knn") == (name == "unnamed-model")


def test_a_killed_search_goes_on_with_the_model_that_it_began_with():
    expected = copy_run("forward-killed", FORMAT_2)
    assert_holds(featsift("status run --json"), expected["status"])
    assert_holds(featsift("resume run --backend threads --json"), expected["resumed"])
    assert read("run/result.json")["replayed"] == expected["replayed"] > 0


def test_the_model_that_a_run_got_by_default_may_be_named():
    expected = copy_run("forward-killed", FORMAT_2)
    run = read("run/run.json")
    run["request"]["model"]["model"] = "knn"
    Path("run/run.json").write_text(json.dumps({key: one for key, one in run.items() if key != "checksum"}))
    assert_holds(featsift("resume run --backend threads --json"), expected["resumed"])


def test_outer_folds_that_are_done_again_take_that_model_too():
    expected = copy_run("unnamed-model", FORMAT_2)
    for path in Path("run/outer").rglob("*.*"):
        path.unlink()
    assert_holds(featsift("resume run --backend threads --json"), expected["resumed"])


def test_a_killed_guided_run_starts_again_and_finds_the_planted_columns(monkeypatch):
    def quicker(num_boost_round, **rest):  # the stored command asks for 300 trees
        return lightgbm.train(num_boost_round=min(num_boost_round, 25), **rest)

    monkeypatch.setattr(lightgbm.sklearn, "train", quicker)
    expected = copy_run("guided-killed", FORMAT_2)
    assert_holds(featsift("status run --json"), expected["status"])
    assert sorted(assert_starts_again()["selected"]) == ["f03", "f07", "f11", "shop type"]
    featsift("predict run tall.csv --out scores.csv")
    assert (pd.read_csv("scores.csv").prediction == pd.read_csv("tall.csv").y).mean() > 0.9


def stop_at_a_time_limit():
    for name, change in (("result", {"stop_reason": "max_time"}), ("run", {})):
        stored = read(f"run/{name}.json") | change
        del stored["checksum"]
        stored |= {"request": stored["request"] | {"max_time": "10m"}} if name == "run" else {}
        Path(f"run/{name}.json").write_text(json.dumps(stored))


def test_a_run_that_ended_at_its_time_limit_starts_again_only_with_more_time_and_loses_nothing():
    expected = copy_run("guided", FORMAT_2)
    stop_at_a_time_limit()
    Path("run/predictions.xlsx").write_text("the user's own")
    kept = featsift("resume run --refit --json")
    assert (kept["stop_reason"], kept["selected"]) == ("max_time", expected["status"]["selected"])
    assert any("started again" in note for note in featsift("resume run --max-time 1h --json")["notes"])
    assert Path("run/predictions.xlsx").exists()
    assert load_run("run/earlier-1").stop_reason_ == "max_time"


@pytest.mark.parametrize("name", ["fdr", "panel"])
def test_another_table_is_still_refused(name):
    table = pd.read_csv(copy_run(name, FORMAT_2)["table"])
    table.assign(y=table.y[::-1].to_numpy(), day=pd.date_range("2020", periods=len(table))).to_csv(
        "other.csv", index=False
    )
    refused = CliRunner().invoke(app, ["resume", "run", "--data", "other.csv"])
    assert refused.exit_code == 2
    assert "changed data" in refused.stderr


def test_an_unfinished_holdout_of_a_panel_starts_again_with_the_present_rows():
    expected = copy_run("panel", FORMAT_2)
    Path("run/result.json").unlink()
    resumed = assert_starts_again()
    assert resumed["selected"] == expected["resumed"]["selected"]
    assert resumed["rows"] > 4 * expected["resumed"]["rows"]  # it had trained on two shops of twenty


@pytest.mark.parametrize("name", ["guided", "evidence", "fdr", "survival", "xgboost", "pls", "stages"])
def test_a_pickled_search_has_its_results_and_its_final_model(name):
    loaded, expected = unpickle(name), EXPECTED[name]
    X = features(expected["table"])
    for search in (loaded, pickle.loads(pickle.dumps(loaded))):
        predicted = search.predict_proba(X)[:, 1] if hasattr(search, "predict_proba") else search.predict(X)
        found = {"names": search.get_feature_names_out().tolist(), "score": search.score_}
        found |= {"signal": search.signal_, "substitutes": search.substitutes_}
        assert_holds(found | {"table": expected["table"], "predicted": predicted[:3].tolist()}, expected)
    assert type(clone(loaded)) is FeatureSearch
    assert expected["names"][0] in report.to_html(loaded)


def test_a_pickle_loads_where_nothing_has_imported_featsift():
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).score_)"
    printed = subprocess.check_output([sys.executable, "-c", code, FORMAT_2 / "pickles" / "survival.pickle"])
    assert float(printed) == EXPECTED["survival"]["score"]


def test_a_pickled_assessment_and_comparison_have_their_scores():
    held_out, table = unpickle("assessment"), unpickle("comparison").table
    found = {"score": held_out.score, "interval": held_out.interval, "rows": len(held_out.predictions)}
    assert_holds(found, EXPECTED["assessment"])
    assert f"{held_out.score:.3f}" in held_out._repr_html_()
    assert_holds(
        {"names": table["name"].to_pylist(), "scores": table["score"].to_pylist()}, EXPECTED["comparison"]
    )


def test_every_pickled_ranker_reducer_and_strategy_works():
    X = features("wide.csv").iloc[:40, [1, 2, 3, 5, 20, 41]]
    for name, method in unpickle("methods").items():
        found = np.asarray(method.transform(X), float)[:2]
        assert found == pytest.approx(np.array(EXPECTED["methods"][name]), rel=1e-6, abs=1e-9), name
    for name, strategy in unpickle("strategies").items():
        assert strategy == STRATEGIES.create(name, **{"restarts": 10} if name == "hill-climbing" else {})


def test_a_journal_of_format_1_gives_its_arrays_and_forgets_what_was_only_a_shortage():
    frame = migrate.journal_frame(pa.record_batch([[2.0, 1.0]], ["value"]))
    assert arrays_from_arrow(frame).tolist() == [2.0, 1.0]
    errors = [None, "ValueError: no", "MemoryError: 1 GB", "It died: the model crashed, or memory ran out."]
    frame = migrate.journal_frame(pa.record_batch([range(4), errors], ["position", "error"]))
    assert frame["position"].to_pylist() == [0, 1]


def test_a_column_that_is_newly_read_as_dates_is_a_change_of_reading():
    earlier = migrate.description(json.loads((FORMAT_2 / "fdr" / "run" / "run.json").read_text()))
    assert migrate.corrected(earlier, earlier) == set()
    assert "features" in migrate.corrected(
        earlier, earlier | {"columns": earlier["columns"] | {"day": "date"}}
    )


def test_the_survival_model_of_an_empty_answer_keeps_its_stored_name():
    assert pickle.loads(b"cfeatsift.data.target\nConstantRisk\n.")().score(None, None) == 0.5


def test_what_this_release_reads_or_splits_otherwise_may_differ_and_nothing_else():
    earlier = migrate.description(json.loads((FORMAT_2 / "fdr" / "run" / "run.json").read_text()))
    ticked = {"columns": earlier["columns"] | {"tick": "number"}}
    cleaned = {"method": earlier["method"] | {"cleaned": True}}
    respelt = {"schema": {"columns": {"region": {"kind": "category", "respelt": {"West": "west"}}}}}
    assert migrate.corrected(earlier, earlier | ticked) == set()
    for change in (ticked | cleaned, respelt):
        assert migrate.corrected(earlier, earlier | change) == {"column names", "features"}
    assert migrate.corrected(earlier, earlier | {"method": {"copies": 9}}) == {"cv"}
    assert "target" in migrate.corrected(earlier, earlier | {"unsearched": 9})
