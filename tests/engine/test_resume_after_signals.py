"""Real processes: killed, interrupted, or out of disk, and then resumed."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from featsift import FeatureSearch
from featsift.cli.app import app
from featsift.store.journal import Journal
from tests.engine.rays import Plain, table, wait_until

X, y = table(20)
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
WHERE = ["--backend", "threads", "--jobs", "2", "--json"]
MODEL = "tests.engine.rays:Logged"
SELECT = ["select", "data.csv", "--target", "y", "--model", MODEL, "--cv", "2", "--strategy", "genetic"]
# Importing takes seconds, so it is done once, and each line of input is then run in a fork.
FORK_SERVER = """
import json, os, sys
import featsift.cli.selecting
from featsift.cli.app import app
for line in sys.stdin:
    if not (pid := os.fork()):
        os.dup2(2, 1)
        app(json.loads(line))
    print(pid, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(y=y).to_csv("data.csv", index=False)
    Path("fits.log").touch()


def featsift(*words):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def start(*words, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *words], env=ENVIRONMENT, text=True, **pipes | options)


def fits():
    return Path("fits.log").read_text().splitlines()


def assert_as_unbroken(resumed, max_evals):
    unbroken = featsift(*SELECT, *WHERE, "--max-evals", str(max_evals), "--out", "unbroken")
    for key in ("selected", "ranking", "score", "front", "evaluations"):
        assert resumed[key] == unbroken[key]
    assert Path("run/archive.arrows").read_bytes() == Path("unbroken/archive.arrows").read_bytes()


def test_killed_twenty_times_it_gives_the_unbroken_answer_and_repeats_little():
    command, marks = [*SELECT, *WHERE, "--max-evals", "400", "--out", "run"], []
    with start("-c", FORK_SERVER, stderr=None) as server:
        for moment in sorted(np.random.default_rng(0).choice(np.arange(1, 250), 20, replace=False)):
            print(json.dumps(command), file=server.stdin, flush=True)
            pid, begun = int(server.stdout.readline()), len(fits())
            try:
                wait_until(lambda goal=moment, begun=begun: len(set(fits())) >= goal and len(fits()) > begun)
            finally:
                os.kill(pid, signal.SIGKILL)
            assert int(server.stdout.readline()) == -signal.SIGKILL
            assert featsift("status", "run", "--json")["state"] == "stopped"
            marks.append(len(fits()))
            command = ["resume", "run", *WHERE]
    resumed, every = featsift(*command), fits()
    # A kill may cost each of the two workers its task, and one that has just come back. A task has at most a
    # quarter of a generation of 50, and this model takes some 10 ms a subset: far below two seconds.
    repeated = [len(set(every[:mark]) & set(every[mark:])) for mark in marks]
    assert 0 < max(repeated) <= 4 * 13
    assert_as_unbroken(resumed, 400)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_best_so_far_and_the_way_to_resume(number):
    with start("-m", "featsift", *SELECT, *WHERE, "--max-evals", "1000000", "--out", "run") as process:
        try:
            wait_until(fits)
            status = wait_until(lambda: (now := featsift("status", "run", "--json"))["selected"] and now)
            assert status["state"] == "running"
            assert status["evaluations"] > 0
            process.send_signal(number)
            output, messages = process.communicate(timeout=120)
        finally:
            process.kill()
    best = json.loads(output)
    assert (process.returncode, best["stop_reason"]) == (130, "interrupted")
    assert "featsift resume run" in messages
    status = featsift("status", "run", "--json")
    assert (status["state"], status["selected"]) == ("stopped", best["selected"])
    budget = best["evaluations"] + 60
    assert_as_unbroken(featsift("resume", "run", *WHERE, "--max-evals", str(budget)), budget)


def test_ctrl_c_in_python_keeps_the_best_so_far_and_fitting_again_resumes(monkeypatch):
    def append_and_interrupt(journal, *frame, append=Journal.append):
        append(journal, *frame)
        frames.append(frame)
        if len(frames) == 5:
            signal.raise_signal(signal.SIGINT)

    frames, handler = [], signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(Journal, "append", append_and_interrupt)
    search = FeatureSearch("ridge", "genetic", max_evals=500, run_dir="run", backend="threads")
    with pytest.warns(UserWarning, match="interrupted"):
        assert 0 < search.fit(X, y).n_evals_ < 500
    assert signal.getsignal(signal.SIGINT) is handler
    resumed = search.fit(X, y).archive_
    assert search._selection.result.replayed > 0
    assert resumed.equals(search.set_params(run_dir=None).fit(X, y).archive_)


def test_a_full_disk_stops_the_run_cleanly():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))

    os.remove("fits.log")
    os.symlink(os.devnull, "fits.log")
    words = ["-B", "-m", "featsift", *SELECT, *WHERE, "--max-evals", "250", "--out", "run"]
    with start(*words, preexec_fn=limit) as process:
        messages = process.communicate(timeout=120)[1]
    assert process.returncode == 1, messages
    assert "is full" in messages
    assert "featsift resume run" in messages
    assert "Traceback" not in messages
    assert_as_unbroken(featsift("resume", "run", *WHERE), 250)


def test_max_time_holds_on_threads_when_the_model_hangs():
    released = threading.Event()

    class Hanging(Plain):
        def fit(self, X, y):
            if list(X.columns) == ["x1", "x2"]:
                released.wait()
            return super().fit(X, y)

    try:
        search = FeatureSearch(Hanging(), "forward", max_time=3, backend="threads", n_jobs=2).fit(X, y)
    finally:
        released.set()
    assert search.stop_reason_ == "max_time"
    assert "x1" in search.get_feature_names_out()
