"""What the command says when a signal or a crash ends it."""

import os
import signal
import subprocess
import sys

import pytest

from tests.api.tables import framed, planted
from tests.cli.commands import output

MODELS = """
import os, signal, time
from sklearn.linear_model import Ridge

class Crashes(Ridge):
    def fit(self, X, y):
        signal.raise_signal(signal.SIGSEGV)

def terminated():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)
"""


@pytest.fixture
def select(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, t = planted()
    framed(X).assign(y=t).to_csv("t.csv", index=False)
    (tmp_path / "sudden.py").write_text(MODELS)

    def run(model):
        words = (
            f"select t.csv --target y --strategy forward --backend threads --model sudden:{model} --out run"
        )
        return subprocess.run(
            [sys.executable, "-m", "featsift", *words.split()], capture_output=True, text=True
        )

    return run


def test_a_crash_on_threads_names_the_remedy_then_and_later(select):
    done = select("Crashes")
    assert done.returncode == -signal.SIGSEGV
    assert "--backend ray isolates it" in done.stderr
    assert "--backend ray isolates it" in output("status run")


def test_sigterm_before_the_search_exits_as_the_manual_says(select):
    done = select("terminated")
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)


def test_a_name_that_the_outputs_encoding_lacks_does_not_end_the_command(select):
    X, t = planted()
    framed(X).rename(columns={"d": "TGF-β"}).assign(y=t).to_csv("t.csv", index=False)
    output("select t.csv --target y --strategy forward --model linear --out run")
    command = [sys.executable, "-m", "featsift", "status", "run"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"TGF-\u03b2" in done.stdout
