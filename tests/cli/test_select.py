"""`featsift select` as it is typed."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featsift import FeatureSearch
from featsift.strategies import STRATEGIES
from tests.api.tables import framed, planted
from tests.cli.commands import as_json, attempt, output

X, t = planted()
SELECT = "select t.csv --target y --strategy forward"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    framed(X).assign(y=t).to_csv("t.csv", index=False)


def test_json_is_all_that_is_on_standard_output():
    Path("noisy_model.py").write_text(
        "from sklearn.linear_model import Ridge\n"
        "class Noisy(Ridge):\n"
        "    def fit(self, X, y):\n"
        "        print('fitting')\n"
        "        return super().fit(X, y)\n"
    )
    found = as_json(
        f"{SELECT} --n-features 2 --model noisy_model:Noisy --set model.alpha=30 --exclude a --jobs 2"
    )
    assert found["score"] == pytest.approx(cross_val_score(Ridge(30), X[:, 3:5], t).mean())
    assert (found["selected"], found["ranking"][:2], sorted(found["ranking"])) == (
        ["d", "e"],
        ["d", "e"],
        list("bcdef"),
    )
    expected = {"evaluations": 9, "stop_reason": "finished", "backend": "threads", "workers": 2, "rows": 120}
    assert {key: found[key] for key in expected} == expected
    assert ([point["size"] for point in found["front"]], found["features"]) == ([1, 2], 5)
    assert found["search_seconds"] > 0
    assert Path(found["run"]).parent == Path("featsift-runs").absolute()


def test_settings_reach_the_strategy_and_a_named_model():
    found = as_json(f"{SELECT} --n-features 2 --model ridge --set start=a --set model.alpha=50")
    assert sorted(found["selected"]) == ["a", "d"]
    model = make_pipeline(StandardScaler(), Ridge(50))
    assert found["score"] == pytest.approx(cross_val_score(model, X[:, [0, 3]], t).mean())


def test_a_loss_is_shown_as_a_positive_number():
    shown = output(f"{SELECT} --n-features 2 --model linear --scoring neg_mean_absolute_error")
    assert re.search(r"mean absolute error, lower is better\): 0\.\d", shown)
    assert "optimistic" in shown


@pytest.mark.parametrize(
    ("options", "expected"),
    [("--feature-groups g.csv", "ad"), ("--bands 2", "cd"), ("--bands 2 --include a --n-features 2", "ade")],
)
def test_groups_are_selected_whole(options, expected):
    Path("g.csv").write_text("column,group\na,one\nD,one\nb,two\n")
    assert sorted(as_json(f"{SELECT} --model linear --n-features 1 {options}")["selected"]) == list(expected)


def test_time_gives_folds_that_go_forward():
    framed(X).assign(y=t, day=np.arange(120))[::-1].to_csv("t.csv", index=False)
    found = as_json(f"{SELECT} --model sklearn.linear_model:Ridge --n-features 2 --time day")
    assert found["score"] == pytest.approx(
        cross_val_score(Ridge(), X[:, 3:5], t, cv=TimeSeriesSplit()).mean()
    )


def test_the_task_is_printed_and_can_be_set():
    framed(X).assign(y=np.digitize(t, [-1, 1])).to_csv("t.csv", index=False)
    assert "3 classes" in output(f"{SELECT} --n-features 1")
    assert as_json(f"{SELECT} --n-features 1 --task regression")["scoring"] == "r2"


def test_names_stay_text():
    names = ["[bold]a[/bold]", "b\x1b[31m", "c\u202e", "[/red]d", "e\x1b]0;x\x07", "f"]
    framed(X).set_axis(names, axis=1).assign(y=t).to_parquet("t.parquet")
    line = "select t.parquet --target y --strategy forward --n-features 6"
    assert sorted(as_json(line)["selected"]) == sorted(names)
    for done in map(
        attempt, [line, "rank t.parquet --target y --method anova", "select t.parquet --target z"]
    ):
        assert all(letter.isprintable() for letter in done.output.replace("\n", ""))
        assert "[bold]a[/bold]" in done.output
        assert "[/red]d" in done.output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("nowhere.csv --target y", "nowhere.csv"),
        ("empty.csv --target y", "empty.csv"),
        ("header.csv --target y", "no rows"),
        ("same.csv --target y", "only one class"),
        ("t.csv", "--target"),
        ("t.csv --target z", "'z'"),
        *(
            (f"t.csv --target y {options}", message)
            for options, message in {
                "--strategy foward": "Did you mean 'forward'",
                "--strategy genetic --set populaton=5": "Did you mean 'population'",
                "--strategy genetic --set population=many": "'many'",
                "--strategy forward --set start=z": "'z'",
                "--set n_trees": "KEY=VALUE",
                "--set n_trees=4": "--strategy",
                "--model rigde": "Did you mean 'ridge'",
                "--model no_such_module:Model": "no_such_module",
                "--model os:getcwd": "no estimator",
                "--model sklearn.decomposition:PCA --strategy forward": "PCA",
                "--model logistic": "regress",
                "--model ridge --set model.alfa=1": "alpha",
                "--model ridge --set model.alpha=-1": "alpha",
                "--model svm --set model.C=-1": "'C'",
                "--scoring auc": "Unknown scoring",
                "--scoring accuracy": "regress",
                "--task sorting": "--task",
                "--task ranking": "--group",
                "--backend dask": "Unknown backend",
                "--jobs 0": "--jobs",
                "--max-time soon": "90s",
                "--n-features 7": "only 6",
                "--n-features 2 --tolerance 0.1": "only one",
                "--include z": "'z'",
                "--feature-groups none.csv": "none.csv",
                "--feature-groups same.csv --bands 2": "only one",
                "--feature-groups blank.csv": "blank.csv",
                "--stage anvoa": "Did you mean 'anova'",
                "--stage anova:k": "KEY=VALUE",
                "--stage anova:k=0": "for k",
                "--stage anova:depth=2": "no setting 'depth'",
                "--stage pca:k=0": "n_components",
                "--stage text-chi2:k=2": "text-chi2",
                "--stage anova:k=2 --n-features 3": "After the stages",
                "--stage correlation:threshold=0.99": "correlation keeps no feature",
                "--stage propositionalisation:key=z": "'z'",
                "--stage sklearn.linear_model:Ridge": "no transformer",
            }.items()
        ),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing_behind(options, message):
    files = {"empty.csv": "", "blank.csv": "\n", "header.csv": "a,y\n", "same.csv": "a,y\n1,u\n2,u\n3,u\n"}
    for name, text in files.items():
        Path(name).write_text(text)
    done = attempt(f"select {options}")
    assert (done.exit_code, done.stdout) == (2, "")
    assert re.fullmatch(r"Error: .*\n", done.stderr)
    assert message in done.stderr
    assert not list(Path().glob("featsift-runs/*"))


def test_import_and_help_load_nothing_heavy():
    script = (
        "import sys, featsift, featsift.cli\n"
        "for sys.argv[1:] in ['--help'], ['select', '--help'], ['methods']:\n"
        "    try: featsift.cli.main()\n"
        "    except SystemExit as end: assert not end.code\n"
        "print(sorted({'numba', 'sklearn', 'pandas', 'ray'} & set(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=120
    )
    assert "--target" in done.stdout
    assert done.stdout.splitlines()[-1] == "[]"


def test_methods_lists_every_kind():
    kinds = as_json("methods")
    assert list(kinds) == ["strategies", "rankers", "reducers", "models"]
    assert list(kinds["strategies"]) == ["auto", *STRATEGIES]
    shown = output("methods")
    assert all(summary and summary in shown for kind in kinds.values() for summary in kind.values())


def test_the_demo_finds_its_planted_columns_and_leaves_no_folder():
    assert "Found exactly the planted columns" in output("demo")
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


DOCUMENTED = re.findall(
    r"`featsift (select data/.*)`", (Path(__file__).parents[2] / "docs/input.md").read_text()
)


@pytest.mark.parametrize("line", DOCUMENTED)
def test_the_documented_commands_run_on_the_public_files(shared_data, line, monkeypatch):
    monkeypatch.setattr("featsift.workflow.auto.model_choice._TRIAL_ROWS", 200)
    Path("data").mkdir()
    for path in [*shared_data.glob("*.parquet"), *shared_data.glob("files/*")]:
        Path("data", path.name).symlink_to(path)
    found = as_json(f"{line} --strategy forward --n-features 1 --max-evals 2 --cv 2")
    assert len(found["selected"]) == 1
    assert not any("could not be scored" in note for note in found["notes"])


def test_many_targets_are_not_all_named():
    framed(X).assign(**{f"y{number}": t + number for number in range(6)}).to_csv("t.csv", index=False)
    text = output("select t.csv --target 'y*' --model linear --strategy forward --n-features 1")
    assert "predict 'y0', 'y1', 'y2' and 3 more from" in text


def test_a_search_that_scored_one_size_does_not_claim_the_smallest():
    text = output("select t.csv --target y --model linear --strategy forward --max-features 1 --max-evals 1")
    assert "the only size that was scored" in text


def test_rows_sorted_by_a_regression_target_get_shuffled_folds(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100, 3)), columns=list("aby"))
    frame = frame.assign(y=frame.y + frame.b).sort_values("y")
    frame.to_csv(tmp_path / "sorted.csv", index=False)
    found = as_json(f"select {tmp_path}/sorted.csv --target y --model linear --strategy forward --assess")
    folds = KFold(shuffle=True, random_state=0)
    assert found["score"] == pytest.approx(
        cross_val_score(LinearRegression(), frame[["b"]], frame.y, cv=folds).mean()
    )
    assert found["held_out_score"] > 0.3
    assert any("ordered by the target" in note for note in found["notes"])
    with pytest.warns(UserWarning, match="ordered by the target"):
        assert FeatureSearch("linear", "forward").fit(frame[["a", "b"]], frame.y).score_ < 0
