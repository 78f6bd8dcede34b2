"""What commit ef4f914 wrote, pickled and answered still holds. See README.md in this folder."""

import pickle
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from typer.testing import CliRunner

from featsift import FeatureSearch, Ranker, Reducer, report
from featsift.cli.app import app
from featsift.strategies import Genetic
from tests.released.checks import (
    FORMAT_1,
    assert_applies,
    assert_holds,
    assert_reports,
    assert_starts_again,
    copy_run,
    featsift,
    journals,
    read,
    stage_files,
)

# The pickles and skops files hold scikit-learn objects, and it warns if its version is another.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

KILLED = ["fuse-killed"]
CUT = ["genetic-cut"]
FINISHED = [
    "fuse",
    "fork",
    "reducer",
    "assessed",
    "default",
    "forward-least-squares",
    "selective-naive-bayes",
    "sorted-target",
    "mixed-columns",
]
# Their strategy, their planner, or the folds of a table that is sorted by its target have changed.
CORRECTED = ["mixed-columns", "selective-naive-bayes", "default", "forward-least-squares", "sorted-target"]
SEARCHES = ["search", "search-fuse", "search-stages"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for table in FORMAT_1.glob("*.csv"):
        shutil.copy(table, ".")


def attributes(search):
    return {
        "names": search.get_feature_names_out().tolist(),
        "support": search.get_support().tolist(),
        "ranking": search.ranking_.tolist(),
        "score": search.score_,
        "evaluations": search.n_evals_,
        "stop_reason": search.stop_reason_,
        "front": search.front_.to_pylist(),
    }


def table(name):
    X = pd.read_csv(name)
    return X.drop(columns="y"), X["y"]


def unpickle(name):
    folder = FORMAT_1 / "pickles"
    return pickle.loads((folder / f"{name}.pickle").read_bytes()), read(folder / "expected.json")[name]


@pytest.mark.parametrize("name", [*FINISHED, *CUT, "default-cut"])
def test_a_run_with_a_result_opens_reports_and_applies(name):
    expected = copy_run(name)
    assert_holds(featsift("status run --json"), expected["status"])
    assert_reports(expected["status"]["selected"])
    assert_applies(expected)


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_resumes_without_doing_its_work_again(name):
    expected, before = copy_run(name), (journals(), stage_files())
    assert_holds(featsift("resume run --backend threads --json"), expected["resumed"])
    # What has since been corrected is not run at all.
    assert read("run/result.json")["replayed"] == (0 if name in CORRECTED else expected["replayed"])
    assert (journals(), stage_files()) == before
    assert_applies(expected)


@pytest.mark.parametrize("name", CORRECTED)
def test_a_finished_run_whose_method_changed_can_get_a_final_model(name):
    expected = copy_run(name)
    assert featsift("resume run --refit --json")["selected"] == expected["resumed"]["selected"]
    featsift(f"predict run {expected['table']} --out scores.csv")
    assert len(pd.read_csv("scores.csv")) == expected["applied"]["rows"]


@pytest.mark.parametrize("name", CORRECTED)
def test_an_unfinished_run_whose_method_changed_starts_again_and_says_so(name):
    copy_run(name)
    Path("run/result.json").unlink()
    assert_starts_again()


@pytest.mark.parametrize("name", ["default-killed", "default-cut"])
def test_a_stopped_default_starts_again_with_the_present_planner(name):
    expected = copy_run(name)
    assert_holds(featsift("status run --json"), expected["status"])
    resumed = assert_starts_again(expected["resume_with"])
    assert resumed["selected"] == expected["resumed"]["selected"][: len(resumed["selected"])]
    featsift(f"apply run {expected['table']} --out applied.parquet")
    assert sorted(pd.read_parquet("applied.parquet")) == sorted(resumed["selected"])


def test_a_changed_table_is_still_refused():
    copy_run("fuse")
    pd.read_csv("classes.csv").assign(x0=0.5 * table("classes.csv")[0].x0).to_csv("classes.csv", index=False)
    refused = CliRunner().invoke(app, ["resume", "run"])
    assert refused.exit_code == 2
    assert "changed data: 'features'" in refused.stderr


def test_apply_reads_a_new_file_as_this_release_does():
    """Format 1 cut the fraction off an ARFF column that is declared as integer."""
    pytest.importorskip("arff")
    selected = copy_run("fuse")["status"]["selected"]
    lines = ["@relation r", *(f"@attribute {name} integer" for name in selected), "@data"]
    Path("new.arff").write_text("\n".join([*lines, *[",".join(["1.5"] * len(selected))] * 3]))
    featsift("apply run new.arff --out applied.parquet")
    assert (pd.read_parquet("applied.parquet") == 1.5).all(axis=None)


@pytest.mark.parametrize("name", KILLED + CUT)
def test_an_unfinished_run_goes_on_to_the_answer_of_an_unbroken_one(name):
    expected, stages = copy_run(name), stage_files()
    assert_holds(featsift("status run --json"), expected["status"])
    resumed = featsift(f"resume run {expected['resume_with']} --backend threads --json")
    assert_holds(resumed, expected["resumed"])
    assert read("run/result.json")["replayed"] == expected["replayed"]
    assert stages.items() <= stage_files().items(), "a stage was fitted again"
    assert featsift("status run --json")["state"] == "finished"
    featsift(f"apply run {expected['table']} --out applied.parquet")
    assert sorted(pd.read_parquet("applied.parquet")) == sorted(resumed["selected"])


def test_an_assessment_that_is_done_again_gives_the_same_scores():
    expected = copy_run("assessed")
    for path in [*journals(), "run/result.json", *Path("run").rglob("held-out.json")]:
        Path(path).unlink()
    assert_holds(featsift("resume run --backend threads --json"), expected["resumed"])


def test_a_run_begun_from_python_opens_and_is_resumed_by_the_same_search():
    expected, before = copy_run("python"), journals()
    names = expected["search"]["names"]
    assert sorted(featsift("status run --json")["selected"]) == names
    assert_reports(names)
    strategy, stages = Genetic(population=10, generations=4), Ranker("anova", k=6)
    search = FeatureSearch(Ridge(alpha=2.0), strategy, stages, backend="threads", run_dir="run")
    assert_holds(attributes(search.fit(*table("sorted.csv"))), expected["search"])
    assert read("run/result.json")["replayed"] == expected["replayed"] > 0
    assert journals() == before


@pytest.mark.parametrize(
    ("name", "kind"),
    [*((name, FeatureSearch) for name in SEARCHES), ("ranker", Ranker), ("reducer", Reducer)],
)
def test_a_pickled_transformer_transforms_clones_and_pickles_again(name, kind):
    (loaded, expected), (X, y) = unpickle(name), table("classes.csv")
    assert type(loaded) is kind
    assert repr(loaded).startswith(f"{kind.__name__}(")
    assert repr(clone(loaded)) == repr(loaded)
    for one in (loaded, pickle.loads(pickle.dumps(loaded)), clone(loaded).fit(X, y)):
        assert one.get_feature_names_out().tolist() == expected["names"]
        assert_holds(np.asarray(one.transform(X))[:3].tolist(), expected["head"])


@pytest.mark.parametrize("name", SEARCHES)
def test_a_pickled_search_has_its_results(name):
    search, expected = unpickle(name)
    assert_holds(attributes(search), expected["search"])
    assert search.with_size(1).get_feature_names_out().tolist() == expected["smallest"]
    assert report.plot_sizes(search).axes[0].get_ylabel() == "ROC AUC"
    assert expected["names"][0] in search._repr_html_()


def test_a_pickled_ranker_has_its_scores_and_settings():
    ranker, expected = unpickle("ranker")
    assert_holds(ranker.scores_.tolist(), expected["scores"])
    assert_holds(ranker.get_params(), {"method": "relieff", "k": 3, "n_neighbors": 5})


def test_a_pickled_search_and_its_pickled_assessment_make_a_report():
    (search, expected), (held_out, scores) = unpickle("search"), unpickle("assessment")
    assert search.substitutes_ == expected["substitutes"]
    assert_holds({name: getattr(held_out, name) for name in scores}, scores)
    assert "fold_scores" in repr(held_out)
    quoted = f"{scores['score']:.3f}"
    assert quoted in held_out._repr_html_()
    assert quoted in report.to_html(search, held_out)


def test_a_program_written_for_the_release_gives_its_answers():
    answers = runpy.run_path(str(FORMAT_1 / "program.py"))["answers"]
    assert_holds(answers, read(FORMAT_1 / "program.json"))
