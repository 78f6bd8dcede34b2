"""The environment's faults never change the answer. Nothing here starts Ray."""

import errno
import json
import shutil
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest, f_regression
from typer.testing import CliRunner

from featsift import FeatureSearch, assess
from featsift.cli.app import app
from featsift.engine import worker
from featsift.engine.backends import backend, retrying
from featsift.engine.backends.pool import NodeLost, WorkerLost
from featsift.engine.backends.retrying import RetryingPool
from featsift.engine.backends.threads import ThreadPool
from featsift.engine.dispatch import Dispatcher
from featsift.errors import InputError, RunError
from featsift.scorers import general
from featsift.shortage import DISK, MEMORY, TIME, shortage_behind, shortage_in
from featsift.strategies.protocol import Compute, WorkItem
from tests.engine.items import scripted
from tests.engine.rays import Plain, answer, table

X, y = table(8)
FAULTS = []  # what the next fits raise, of those that `Short` picks
SELECT = "select data.csv --target y --strategy forward --n-features 3 --cv 2 --json --model"


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.setattr(retrying, "PAUSE_SECONDS", (0.0, 0.0))
    monkeypatch.chdir(tmp_path)
    X.assign(y=y).to_csv("data.csv", index=False)
    FAULTS.clear()


class Short(Plain):
    """Fails on the best pair of columns, when fitted on at least `rows`."""

    def __init__(self, rows=0):
        self.rows = rows

    def fit(self, X, y):
        if FAULTS and {"x1", "x4"} <= set(X.columns) and len(X) >= self.rows:
            raise FAULTS.pop()
        return super().fit(X, y)


class ShortStage(SelectKBest):
    def fit(self, X, y):
        if FAULTS:
            raise FAULTS.pop()
        return super().fit(X, y)


def search(strategy="forward", model=None, **settings):
    return FeatureSearch(model or Short(), strategy, **{"cv": 2, "n_features": 3, "n_jobs": 2} | settings)


def featsift(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else [json.loads(result.stdout)[key] for key in ("selected", "front")]


@pytest.mark.parametrize(
    ("error", "what"),
    [
        (MemoryError(), MEMORY),
        (OSError(errno.ENOMEM, "Nicht genügend Hauptspeicher"), MEMORY),
        (RuntimeError("std::bad_alloc"), MEMORY),
        (ValueError("[12:00:01] bad allocation"), MEMORY),
        (ValueError("bad_malloc: Failed to allocate 8000 bytes."), MEMORY),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried 8 bytes"), MEMORY),
        (RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"), MEMORY),
        (RuntimeError("SUPERLU_MALLOC fails for buf in intCalloc()"), MEMORY),
        (ValueError("All the 6 fits failed.\n  File x\nMemoryError: no\n"), MEMORY),
        (OSError(errno.ENOSPC, "Kein Platz"), DISK),
        (RuntimeError("(Error 28: No space left on device) can't write"), DISK),
        (TimeoutError("timed out"), TIME),
        (ValueError("could not convert string to float: 'out of memory'"), None),
        (KeyError("MemoryError"), None),
        (FileNotFoundError(errno.ENOENT, "No such file"), None),
        (InputError("There is not enough memory for this method."), None),
    ],
    ids=lambda one: str(one)[:20],
)
def test_shortages_are_known_by_each_librarys_spelling(error, what):
    wrapped = ValueError("the fit failed")
    wrapped.__cause__ = error
    assert [getattr(shortage_behind(one), "what", None) for one in (error, wrapped)] == [what, what]


def test_numpys_own_error_is_known_also_from_its_text():
    with pytest.raises(MemoryError) as raised:
        np.empty(2**58, np.uint8)
    assert shortage_in(f"{type(raised.value).__name__}: {raised.value}") == MEMORY


@pytest.mark.parametrize(
    ("strategy", "fault"),
    [
        ("forward", MemoryError()),
        ("forward", OSError(errno.ENOSPC, "full")),
        ("guided", ValueError("bad_alloc")),
    ],
)
def test_a_passing_shortage_changes_nothing(strategy, fault, monkeypatch):
    monkeypatch.setattr(
        "featsift.workflow.searcher.model_check", lambda job: None
    )  # or those would meet the faults
    expected = answer(search(strategy).fit(X, y))
    FAULTS.extend([fault] * 3)
    assert answer(search(strategy).fit(X, y)) == expected
    assert not FAULTS


def test_nor_in_a_stage_or_the_trial_fits():
    for settings in ({"stages": ShortStage(f_regression, k=5)}, {}):
        expected = answer(search(**settings).fit(X, y))
        FAULTS.extend([ValueError("std::bad_alloc")] * 3)
        assert answer(search(**settings).fit(X, y)) == expected
        assert not FAULTS


def test_nor_in_a_held_out_fit(monkeypatch):
    monkeypatch.setattr("featsift.workflow.searcher.model_check", lambda job: None)
    expected = assess(search(model=Short(rows=60)), X, y, cv=2)
    FAULTS.extend([MemoryError()] * 3)
    found = assess(search(model=Short(rows=60)), X, y, cv=2)
    assert (found.fold_scores, found.baseline_score) == (expected.fold_scores, expected.baseline_score)
    assert not FAULTS


def test_a_lasting_shortage_stops_the_run_which_resumes_to_the_unbroken_answer_from_a_moved_table():
    expected = featsift(f"{SELECT} {__name__}:Short --out unbroken")
    FAULTS.extend([MemoryError("no room")] * 1000)
    message = " ".join(featsift(f"{SELECT} {__name__}:Short --out run", status=1).split())
    assert "Memory ran out" in message
    assert "featsift resume run" in message
    FAULTS.clear()
    shutil.move("data.csv", "moved.csv")
    assert "data.csv" in featsift("resume run --json", status=2)
    X.assign(y=-y).to_csv("other.csv", index=False)
    featsift("resume run --data other.csv --json", status=2)
    assert featsift("resume run --data moved.csv --json") == expected
    assert json.loads(Path("run/result.json").read_text())["replayed"] >= 8


def test_a_shortage_in_the_final_fit_is_explained(monkeypatch):
    monkeypatch.setattr("featsift.workflow.searcher.model_check", lambda job: None)
    FAULTS.extend([MemoryError()] * 1000)
    with pytest.raises(RunError, match="Memory ran out"):
        search(model=Short(rows=len(X)), refit=True).fit(X, y)


@pytest.mark.filterwarnings("ignore:.*subset")
@pytest.mark.parametrize(
    ("recorded", "tried_again"),
    [
        (MemoryError(), True),
        (RuntimeError("std::bad_alloc"), True),
        (OSError(errno.ENOSPC, "No space left on device"), True),
        (RuntimeError("Its worker process died 3 times: the model crashed, or memory ran out."), True),
        (ValueError("singular"), False),
    ],
)
def test_shortages_that_release_0_1_0_journalled_as_failures_are_tried_again(
    recorded, tried_again, monkeypatch
):
    monkeypatch.setattr("featsift.workflow.searcher.model_check", lambda job: None)
    expected = answer(search().fit(X, y))
    with monkeypatch.context() as as_released:
        as_released.setattr(general, "raise_if_shortage", lambda error: None)
        FAULTS.append(recorded)
        broken = answer(search(run_dir="run").fit(X, y))
    assert broken != expected
    for _ in range(2):  # the second time, the journal has both the failure and the score
        assert answer(search(run_dir="run").fit(X, y)) == (expected if tried_again else broken)


@pytest.fixture
def limits(monkeypatch):
    """Threads in place of Ray: work that says that it is slow ends as if the watchdog had ended it."""
    seen = []

    def start(self):
        self.pool = RetryingPool(ThreadPool(1))
        self._stack.callback(self.pool.close)

    def submit(self, task, tag, *rest, original=Dispatcher._submit, **more):
        if isinstance(task, worker.ScoreTask):
            slow = any(task.subsets[one].tolist() == [1, 4] for one in range(len(task.subsets)))
        else:
            slow = isinstance(task.item, Slow)
        limit = self._job.eval_timeout
        seen.extend([limit] * slow)
        original(self, Ended(limit) if slow and limit < 100 else task, tag, *rest, **more)

    monkeypatch.setattr(backend.Backend, "_start_ray", start)
    monkeypatch.setattr(Dispatcher, "_submit", submit)
    monkeypatch.setattr("faulthandler.dump_traceback_later", lambda *_, **__: None)
    monkeypatch.setattr("faulthandler.cancel_dump_traceback_later", lambda: None)
    return seen


@dataclass
class Ended:
    seconds: float

    def run(self, worker):
        raise WorkerLost(self.seconds)


class Slow(WorkItem):
    def key(self):
        return "slow"

    def run(self, context):
        return np.ones(1)

    def timed_out(self):
        return np.zeros(1)


@pytest.mark.filterwarnings("ignore:.*subset")
def test_a_timed_out_subset_is_tried_again_only_under_a_longer_limit(limits):
    expected = featsift(f"{SELECT} {__name__}:Short --out unbroken --eval-timeout 200")
    late = featsift(f"{SELECT} {__name__}:Short --out run --eval-timeout 20")
    assert late != expected
    limits.clear()
    assert featsift("resume run --json") == featsift("resume run --eval-timeout 10 --json") == late
    assert not limits
    assert featsift("resume run --eval-timeout 5m --json") == expected


def test_so_is_a_timed_out_item(limits):
    def script(problem):
        replies.extend((yield Compute([Slow()])))

    replies = []
    for limit in (20, 20, 10, 30, 200, 20):
        FeatureSearch(Plain(), scripted(script), cv=2, eval_timeout=limit, run_dir="run").fit(X, y)
    assert (replies, limits) == ([0, 0, 0, 0, 1, 1], [20, 20, 30, 30, 200])


class Manual:
    """A pool whose tasks end when the test says so."""

    name, size = "manual", 8

    def __init__(self):
        self.futures = []

    def submit(self, task, affinity, expected):
        self.futures.append(Future())
        return self.futures[-1]

    @property
    def running(self):
        return [one for one in self.futures if not one.done()]


def test_a_shortage_halves_the_tasks_at_once_and_successes_bring_them_back():
    pool = RetryingPool(manual := Manual())
    futures = [pool.submit(None) for _ in range(8)]
    for limit in (4, 2):
        for one in manual.running:
            one.set_exception(MemoryError())
        assert len(manual.running) == limit
    futures += [pool.submit(None) for _ in range(92)]
    widths = []
    while manual.running:
        widths.append(len(manual.running))
        manual.running[0].set_result("done")
    assert widths[:61] == [2] * 20 + [4] * 40 + [40]
    assert [one.result(0) for one in futures] == ["done"] * 100


def test_a_cancelled_task_gives_up_its_place():
    pool = RetryingPool(manual := Manual())
    first = pool.submit(None)
    manual.running[0].set_exception(MemoryError())
    second = pool.submit(None)
    (attempt,) = manual.running
    first.cancel()
    assert attempt.cancelled()
    manual.running[0].set_result("done")
    assert second.result(0) == "done"


def test_lost_nodes_are_not_held_against_the_task_but_cannot_go_on_for_ever():
    future = RetryingPool(manual := Manual()).submit(None)
    while manual.running:
        manual.running[0].set_exception(NodeLost())
    with pytest.raises(RunError, match="lost its node or its input 10 times"):
        future.result(0)
