"""What the tests of every released format share."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from featsift.cli.app import app

FORMAT_1, FORMAT_2 = (Path(__file__).with_name(name) for name in ("format_1", "format_2"))
ANSWER = ["selected", "ranking", "score", "plan"]


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def copy_run(name, released=FORMAT_1):
    """Copies it to ./run, and gives what the release answered."""
    for path in released.glob("*.csv"):
        shutil.copy(path, ".")
    shutil.copytree(released / name / "run", "run")
    return read(released / name / "expected.json")


def featsift(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in command else None


def assert_holds(now, released, where="answer"):
    """Equal, except that an object may have gained keys, and another CPU may round otherwise."""
    if isinstance(released, dict):
        assert released.keys() - now.keys() == set(), where
        for key, value in released.items():
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(released, list):
        assert len(now) == len(released), f"{where}: {now} was {released}"
        for place, value in enumerate(released):
            assert_holds(now[place], value, f"{where}[{place}]")
    else:
        assert now == (pytest.approx(released, rel=1e-7) if isinstance(released, float) else released), where


def journals():
    return {str(path): path.read_bytes() for path in Path("run").rglob("*.bin")}


def stage_files():
    return {path.name: path.read_bytes() for path in Path("run").glob("stage-*")}


def assert_applies(expected, command="apply", key="applied"):
    featsift(f"{command} run {expected['table']} --out applied.parquet")
    applied = pd.read_parquet("applied.parquet")
    assert list(applied) == list(expected[key]["head"])
    assert_holds({"rows": len(applied), "head": applied.head(3).to_dict("list")}, expected[key])


def assert_reports(selected):
    featsift("report run")
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert [name for name in selected if f">{name}<" not in page] == []


def assert_starts_again(more=""):
    """It then gives what a new run of the same command does."""
    words = read("run/run.json")["request"]["words"][1:]
    words[words.index("--out") + 1] = "fresh"
    resumed = featsift(f"resume run {more} --backend threads --json")
    assert any("started again" in note for note in resumed["notes"])
    fresh = featsift(" ".join([*words, more]))
    assert [resumed[key] for key in ANSWER] == [fresh[key] for key in ANSWER]
    assert not any("started again" in note for note in featsift("resume run --json")["notes"])
    return resumed
