"""Whatever happens to a three-node cluster, the answer is that of an unbroken run on threads."""

import importlib
import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import ray
from ray._private import ray_constants
from ray._private.state import state as cluster_state
from ray.cluster_utils import Cluster
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union

from featsift import FeatureSearch, Ranker, assess
from featsift.engine.backends import backend, ray_pieces, ray_pool
from featsift.engine.backends.ray_pool import RayPool
from featsift.engine.backends.retrying import RetryingPool
from featsift.engine.session import _SharedCall
from featsift.errors import RunError
from featsift.events import NewBest
from featsift.io.pieces import Piece
from featsift.kernels.jit import cache_root
from featsift.store.journal import Journal
from featsift.strategies import FUSE, STRATEGIES
from tests.engine.items import CrashOnce, FoldFit, by_coefficients
from tests.engine.rays import Faulty, Plain, answer, loopback_environment, table, wait_until

X, y = table()


@pytest.fixture(scope="module")
def cluster():
    """Its head has no CPU, so that all work is on nodes that can be removed."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home, pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_CACHE_DIR", cache_root())
        for name, value in loopback_environment(home).items():
            patch.setenv(name, value)
        patch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
        patch.setattr(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
        patch.setattr(ray_pool, "_IDLE_SECONDS", 3600)  # the shared actors stay, however slow the machine is
        patch.setattr(sys, "excepthook", sys.excepthook)
        on_terminate = signal.getsignal(signal.SIGTERM)
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
        head = {"num_cpus": 0, "include_dashboard": False, "_system_config": quick}
        head |= {"include_log_monitor": False, "no_monitor": True}  # two processes that nothing here needs
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            ray.init(address=cluster.address, log_to_driver=False)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
            signal.signal(signal.SIGTERM, on_terminate)


@pytest.fixture(scope="module")
def warm_pool(cluster):
    while len(cluster.worker_nodes) < 2:
        cluster.add_node()
    with closing(RayPool(None, private=False)) as pool:
        pool.want(8)  # so that a new node has an actor waiting for it
        yield pool


@pytest.fixture
def pool(cluster, warm_pool, monkeypatch):
    """The searches share their actors, which take seconds to start."""
    while len(cluster.worker_nodes) < 2:
        cluster.add_node()
    wait_until(lambda: warm_pool.size >= 2)
    monkeypatch.setattr(
        backend.Backend, "_start_ray", lambda self: setattr(self, "pool", RetryingPool(warm_pool))
    )
    return warm_pool


def on_both(*arguments, **settings):
    return [FeatureSearch(*arguments, backend=one, **settings).fit(X, y) for one in ("threads", "ray")]


def actors(state):
    return list(cluster_state.actor_table(None, actor_state_name=state).values())


def test_a_cluster_without_cpus_shows_demand_and_uses_the_first_node(cluster):
    strategy = FUSE(n_trees=24, round_length=50)
    expected = FeatureSearch("ridge", strategy, max_evals=2400, backend="threads").fit(X, y)
    with ThreadPoolExecutor(1) as driver:
        fitting = driver.submit(FeatureSearch("ridge", strategy, max_evals=2400).fit, X, y)
        try:
            wait_until(lambda: len(actors("PENDING_CREATION")) == strategy.n_trees)
            assert [one["Resources"].get("CPU", 0) for one in ray.nodes()] == [0]
        finally:
            cluster.add_node()  # with one CPU: the other actors stay pending, and must not be waited for
        search = fitting.result(timeout=120)
    assert answer(search) == answer(expected)
    assert (search._selection.result.backend, search._selection.result.workers) == ("ray", 1)
    wait_until(lambda: not actors("PENDING_CREATION") and not actors("ALIVE"))


def test_a_piece_is_tried_again_but_not_for_ever(cluster, tmp_path, monkeypatch):
    def read(piece):
        yield piece.first
        if piece.first == 20 or (piece.first == 10 and not (tmp_path / "died").exists()):
            (tmp_path / "died").touch()
            os._exit(1)
        yield piece.first + 1

    monkeypatch.setattr(ray_pieces, "_ATTEMPTS", 2)
    found, pieces = [], [Piece("t.parquet", [], first, 10, {}) for first in (0, 10, 20)]
    with pytest.raises(RunError, match=r"Workers died 2 times on rows 21 to 30, in t\.parquet"):
        found.extend(ray_pieces.on_ray(read, pieces, 1, reserves_cpus=True))
    assert found[:4] == [0, 1, 10, 11]


@pytest.mark.parametrize(
    "strategy", ["auto", "genetic", FUSE(round_length=50)], ids=["auto", "genetic", "fuse"]
)
def test_callbacks_see_the_same_new_bests(pool, strategy):
    events = {"threads": [], "ray": []}
    for name, own in events.items():
        FeatureSearch("ridge", strategy, max_evals=400, backend=name, callbacks=own.append).fit(X, y)
    on_threads, on_ray = ([one for one in own if isinstance(one, NewBest)] for own in events.values())
    assert on_threads == on_ray != []


@pytest.mark.parametrize("name", list(STRATEGIES.targets().values()))
def test_every_strategy_gives_the_same_answer_on_both_back_ends(pool, name):
    budget = 5000 if name.endswith(("fuse", "rave")) else 200
    on_threads, on_ray = on_both("ridge", name, max_evals=budget, max_features=3)
    assert on_ray._selection.result.backend == "ray"
    assert answer(on_ray) == answer(on_threads)


def test_the_surrogate_steers_to_the_same_answer_on_both_back_ends(pool):
    on_threads, on_ray = on_both(ExtraTreesRegressor(5), "floating", n_features=3, racing=True)
    assert answer(on_ray) == answer(on_threads)
    assert on_ray._selection.result.surrogate == on_threads._selection.result.surrogate is not None


def test_fuse_gives_the_same_ranking_with_one_thread_two_threads_and_ray(pool):
    alone = FeatureSearch("ridge", "fuse", max_evals=9000, backend="threads", n_jobs=1).fit(X, y)
    assert [answer(one) for one in on_both("ridge", "fuse", max_evals=9000, n_jobs=2)] == [answer(alone)] * 2


def test_items_that_fit_the_model_give_the_same_on_ray_though_one_kills_its_actor(pool, tmp_path):
    replies, mark = [], tmp_path / "mark"
    for where, last in (("threads", FoldFit(4)), ("ray", CrashOnce(4, mark))):
        strategy = by_coefficients([*map(FoldFit, range(4)), last], replies)
        FeatureSearch(Plain(), strategy, backend=where).fit(X, y)
    assert mark.exists()
    np.testing.assert_equal(*replies)


def test_stages_run_while_actors_hold_every_cpu(pool):
    fork = make_union(Ranker("relieff", k=4), Ranker("correlation", k=3), PCA(2))
    on_threads, on_ray = on_both("ridge", "genetic", make_pipeline(Ranker("anova", k=9), fork), max_evals=150)
    assert answer(on_ray) == answer(on_threads)
    np.testing.assert_array_equal(on_ray.transform(X), on_threads.transform(X))


def test_an_assessment_is_the_same_on_both_back_ends(pool, monkeypatch):
    search = FeatureSearch("ridge", "genetic", Ranker("anova", k=9), max_evals=100)
    on_threads = assess(search.set_params(backend="threads"), X, y, cv=3)
    answered, on_result = [], pool._on_result
    monkeypatch.setattr(pool, "_on_result", lambda *event: (answered.append(event), on_result(*event)))
    on_ray = assess(search.set_params(backend="ray"), X, y, cv=3)
    assert answered
    assert (on_ray.fold_scores, on_ray.frequencies) == (on_threads.fold_scores, on_threads.frequencies)


def test_the_users_own_modules_reach_workers_that_cannot_import_them(pool, tmp_path, monkeypatch):
    (tmp_path / "my_helper.py").write_text("def same(value):\n    return value\n")
    (tmp_path / "my_model.py").write_text(
        "import my_helper\nfrom sklearn.linear_model import Ridge\n"
        "class Mine(Ridge):\n    def predict(self, X):\n        return my_helper.same(super().predict(X))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    on_threads, on_ray = on_both(importlib.import_module("my_model").Mine(), "forward", n_features=2)
    assert answer(on_ray) == answer(on_threads)


@dataclass
class SlowOnce:
    mark: Path

    def run(self, worker):
        if self.mark.exists():
            return "second copy"
        self.mark.touch()
        wait_until(lambda: not self.mark.exists())
        return "first copy"


def test_a_slow_task_is_given_to_another_actor_and_the_slow_one_is_used_again(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(ray_pool, "_PATIENCE_SECONDS", 0.5)
    task = SlowOnce(tmp_path / "mark")
    shipped = _SharedCall(pool.share(partial(task.run, None), (task,)))
    future = pool.submit(shipped)
    wait_until(task.mark.exists)
    slow = next(slot for slot in pool._slots if slot.running)
    slow.running[0].expected = 0.01  # only now, so that the first copy is known to have begun
    assert future.result(timeout=120)[0] == "second copy"
    task.mark.unlink()
    wait_until(lambda: slow.usable)


@dataclass(frozen=True)
class Endless(FoldFit):
    def run(self, context):
        time.sleep(3600)

    def timed_out(self):
        return np.zeros(X.shape[1]), np.zeros(0)


def test_an_item_that_hangs_gives_its_timed_out_result(pool):
    replies = []
    FeatureSearch(Ridge(), by_coefficients([FoldFit(0), Endless(1)], replies), eval_timeout=0.3).fit(X, y)
    assert [bool(coef.any()) for coef, _ in replies[0]] == [True, False]


@pytest.mark.parametrize(
    ("fault", "timeout", "reason"), [("crash", None, "died 3 times"), ("hang", 3, "longer than eval_timeout")]
)
def test_only_the_subset_that_crashes_or_hangs_fails(pool, fault, timeout, reason):
    with pytest.warns(UserWarning, match="not this subset"):
        expected = FeatureSearch(Faulty(), "forward", n_features=3, cv=2, backend="threads").fit(X, y)
    with pytest.warns(UserWarning, match=f"1 subset.*{reason}"):
        search = FeatureSearch(Faulty(fault), "forward", n_features=3, cv=2, eval_timeout=timeout).fit(X, y)
    assert search.archive_.drop("error").equals(expected.archive_.drop("error"))
    assert answer(search)[:3] == answer(expected)[:3]


def node_of(cluster, pid):
    home = next(one["Address"]["NodeID"] for one in actors("ALIVE") if one["Pid"] == pid)
    return next(node for node in cluster.worker_nodes if node.node_id == home)


@pytest.mark.parametrize(
    "strategy", [FUSE(round_length=50), "genetic", "forward"], ids=["fuse", "ga", "forward"]
)
@pytest.mark.parametrize("fault", ["add a node", "kill an actor", "remove a node"])
@pytest.mark.filterwarnings("ignore:The . workers were busy")  # the search stands still while a node starts
def test_a_fault_in_mid_run_changes_nothing(cluster, pool, monkeypatch, tmp_path, strategy, fault):
    size = {"max_evals": 6000} if isinstance(strategy, FUSE) else {"max_evals": 200, "n_features": 8}
    expected = FeatureSearch(Plain(), strategy, cv=2, backend="threads", **size).fit(X, y)
    before, append, on_result = set(pool._slots), Journal.append, pool._on_result
    frames, answered, newcomers = [], [], set()

    def strike_after_some_work(journal, *frame):
        append(journal, *frame)
        frames.append(frame)
        if len(frames) != 10:
            return
        answered.clear()
        victim = next(slot for slot in pool._slots if slot.ready)
        pid = cluster_state.actor_table(victim.actor._actor_id.hex())["Pid"]
        if fault == "kill an actor":
            psutil.Process(pid).kill()  # os.kill would take a pid of 0 for the whole process group
        elif fault == "remove a node":
            cluster.remove_node(node_of(cluster, pid), allow_graceful=False)
        else:
            ready = {slot for slot in pool._slots if slot.ready}
            cluster.add_node()
            newcomers.update(wait_until(lambda: {slot for slot in pool._slots if slot.ready} - ready))

    monkeypatch.setattr(Journal, "append", strike_after_some_work)
    monkeypatch.setattr(pool, "_on_result", lambda *event: (answered.append(event[0]), on_result(*event)))
    search = FeatureSearch(Plain(), strategy, cv=2, run_dir=tmp_path, **size).fit(X, y)
    assert len(frames) > 15
    if fault == "add a node":
        assert newcomers & set(answered), "the new node did no work"
    else:
        assert before - set(pool._slots), "the search never met the fault"
    assert answer(search) == answer(expected)


def test_a_lost_stage_output_is_rebuilt(cluster, pool):
    def doubled(values):
        return 2 * values

    values = np.arange(500_000.0)  # too large to travel with the task's reply
    with pytest.MonkeyPatch.context() as patch:
        node, remote = next(iter(cluster.worker_nodes)), ray.remote
        there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node.node_id, soft=True)
        patch.setattr(ray, "remote", lambda **options: remote(**options, scheduling_strategy=there))
        output = pool.derive(doubled, pool.derive(doubled, pool.share(values)))
    ray.wait([output.reference], fetch_local=False)
    holders = ray.experimental.get_object_locations([output.reference])[output.reference]["node_ids"]
    assert holders == [node.node_id]
    time.sleep(0.5)  # for Ray to free what nobody holds
    cluster.remove_node(node, allow_graceful=False)
    np.testing.assert_array_equal(ray.get(output.reference, timeout=120), 4 * values)
