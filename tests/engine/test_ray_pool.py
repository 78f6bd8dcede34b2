"""The pool's own decisions, with a stand-in for Ray and a clock that the test sets."""

import importlib
import os
import pickle
import subprocess
import sys
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
import ray
from ray import cloudpickle
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer

from featsift.engine.backends import ray_nodes, ray_pool, ray_session, ray_store
from featsift.engine.backends.pool import GRACE_SECONDS, NodeLost, WorkerLost
from featsift.engine.backends.ray_pool import RayPool
from featsift.errors import RunError
from featsift.shortage import Shortage
from tests.engine.rays import wait_until


class Actor:
    def __init__(self):
        self.description, self.tasks, self.killed = Future(), {}, False
        self.run = SimpleNamespace(remote=lambda task: reference(self.tasks.setdefault(task, Future())))

    def start(self, release="ours"):
        self.description.set_result(("id", "node-7 (10.0.0.7)", release, 0))


def reference(future):
    return SimpleNamespace(future=lambda: future)


class Cluster:
    """Actors stay pending until the test starts them, and tasks run until it ends them."""

    exceptions = ray.exceptions

    def __init__(self):
        self.actors, self.cpus, self.now, self.looks = [], 2, 100.0, 0

    def remote(self, **options):
        return lambda kind: SimpleNamespace(remote=lambda: self.actors.append(Actor()) or self.actors[-1])

    def cluster_resources(self):
        self.looks += 1
        return {"CPU": self.cpus}

    def kill(self, actor):
        actor.killed = True

    @property
    def alive(self):
        return [actor for actor in self.actors if not actor.killed]

    def after(self, seconds):
        """Until the pool has looked at the cluster and acted."""
        self.now += seconds
        for _ in range(2):
            looks, self.now = self.looks, self.now + 0.02
            wait_until(lambda looks=looks: self.looks > looks or self.tick())

    def tick(self):
        self.now += 0.011


@pytest.fixture
def cluster(monkeypatch):
    cluster = Cluster()
    monkeypatch.setattr(ray_pool, "ray", cluster)
    monkeypatch.setattr(ray_pool, "time", SimpleNamespace(monotonic=lambda: cluster.now))
    monkeypatch.setattr(ray_pool, "_RESIZE_SECONDS", 0.01)
    monkeypatch.setattr(ray_nodes, "own_release", lambda: "ours")
    monkeypatch.setattr(ray_nodes, "describe", lambda actor: reference(actor.description))
    return cluster


@pytest.mark.parametrize(
    ("n_actors", "wanted", "asked"), [(None, 300, 300), (None, 10**6, 1002), (40, 300, 40)]
)
def test_it_asks_for_what_the_work_can_use_and_releases_the_rest(cluster, n_actors, wanted, asked):
    with closing(RayPool(n_actors, private=False)) as pool:
        cluster.after(0)
        assert len(cluster.alive) == (n_actors or cluster.cpus)
        pool.want(wanted)
        cluster.after(1)
        assert len(cluster.alive) == asked
        busy, idle = cluster.actors[-2:]
        busy.start()
        pool.submit("long")
        wait_until(lambda: busy.tasks)
        idle.start()
        cluster.after(30)
        assert len(cluster.alive) == asked, "a pause between two batches"
        cluster.after(40)
        assert cluster.alive == [busy]
        pool.want(3)
        cluster.after(1)
        assert len(cluster.alive) == 3


def test_a_private_pool_keeps_its_actors(cluster):
    with closing(RayPool(2, private=True)):
        wait_until(lambda: len(cluster.actors) == 2)
        cluster.now += 1000
        wait_until(lambda: cluster.tick() or cluster.now > 1100.05)
        assert len(cluster.alive) == 2


@pytest.mark.parametrize("affinity", [None, "tree"])
def test_an_actor_that_holds_up_work_with_a_cancelled_task_is_replaced(cluster, affinity):
    with closing(RayPool(1, private=False)) as pool:
        first = wait_until(lambda: cluster.actors)[0]
        first.start()
        unwanted = pool.submit("endless", affinity)
        wait_until(lambda: first.tasks)
        unwanted.cancel()
        cluster.after(0)
        cluster.after(2 * GRACE_SECONDS)
        assert not first.killed, "nothing waits for it"
        wanted = pool.submit("next", affinity)
        wait_until(lambda: cluster.tick() or len(cluster.actors) == 2)
        assert first.killed
        cluster.actors[1].start()
        wait_until(lambda: cluster.actors[1].tasks)["next"].set_result("done")
        assert wanted.result(60) == "done"


def test_a_node_with_another_featsift_is_refused_by_name(cluster):
    with closing(RayPool(1, private=False)) as pool:
        future = pool.submit("work")
        wait_until(lambda: cluster.actors)[0].start("0.0.9")
        with pytest.raises(
            RunError, match=r"node-7 \(10.0.0.7\) has featsift 0.0.9, but the driver has ours"
        ):
            future.result(60)
        assert not cluster.actors[0].tasks


def test_checkouts_of_one_version_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("featsift.__file__", str(tmp_path / "__init__.py"))
    releases = []
    for source in (b"a = 1\n", b"a = 1\r\n", b"a = 2\n"):
        (tmp_path / "module.py").write_bytes(source)
        releases.append(ray_nodes.own_release())
    assert releases[0] == releases[1] != releases[2]


@pytest.mark.parametrize(
    ("error", "vmstat", "cause"),
    [
        (ray.exceptions.OutOfMemoryError("low"), None, Shortage),
        (ray.exceptions.ActorDiedError(), "pgfault 9\noom_kill 4\n", Shortage),
        (ray.exceptions.ActorDiedError(), "pgfault 9\noom_kill 3\n", WorkerLost),
        (ray.exceptions.ActorDiedError(), None, NodeLost),
    ],
)
def test_only_a_crash_is_held_against_the_task(error, vmstat, cause, tmp_path, monkeypatch):
    def get(probe, timeout):
        if vmstat is None:
            raise ray.exceptions.TaskUnschedulableError("the node is gone")
        (tmp_path / "vmstat").write_text(vmstat)
        return probe()

    monkeypatch.setattr(ray_nodes, "_VMSTAT", tmp_path / "vmstat")
    monkeypatch.setattr(ray, "remote", lambda **_: lambda probe: SimpleNamespace(remote=lambda: probe))
    monkeypatch.setattr(ray, "get", get)
    node = ray_nodes.NodeInfo(ray.NodeID.from_random().hex(), "node-7", "ours", oom_kills=3)
    assert type(ray_nodes.cause_of_death(error, node, 1.0)) is cause


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda code: FunctionTransformer(partial(code, 1)), lambda one: one.func.func),
        (lambda code: make_scorer(partial(code, 1)), lambda one: one._score_func.func),
        (lambda code: GridSearchCV(Ridge(), [{"f": [None, code]}]), lambda one: one.param_grid[0]["f"][1]),
    ],
    ids=["partial", "metric", "grid"],
)
def test_the_users_code_travels_from_wherever_it_sits(wrap, unwrap, tmp_path):
    (tmp_path / "deep_helper.py").write_text("def double(value):\n    return 2 * value\n")
    (tmp_path / "deep_code.py").write_text(
        "from functools import partial\nimport deep_helper\nSTEPS = [partial(deep_helper.double)]\n"
        "def code(value):\n    return STEPS[0](value)\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        thing = wrap(importlib.import_module("deep_code").code)
        with ray_store._shipping([thing]):
            sent = cloudpickle.dumps(thing)
    del sys.modules["deep_code"], sys.modules["deep_helper"]
    assert unwrap(pickle.loads(sent))(21) == 42
    assert not cloudpickle.list_registry_pickle_by_value()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_too_little_address_space_is_explained_before_anything_starts(monkeypatch):
    monkeypatch.setattr(ray_session.psutil.Process, "rlimit", lambda self, which: (10**9, 10**9))
    with pytest.raises(RunError, match=r"ulimit -v\): it is 1.0 GB"), ray_session.ray_session(None, 1):
        pass


def test_stray_workers_are_found_without_reading_older_processes(monkeypatch, tmp_path):
    read, environ = [], psutil.Process.environ
    monkeypatch.setattr(psutil.Process, "environ", lambda self: (read.append(self), environ(self))[1])
    wait = partial(subprocess.Popen, ["cat"], stdin=subprocess.PIPE)
    with wait(env=os.environ | {ray_session._MARK: str(tmp_path)}) as stray, wait():
        assert wait_until(lambda: [one.pid for one in ray_session._marked(str(tmp_path))]) == [stray.pid]
    assert min(one.create_time() for one in read) >= psutil.Process().create_time()
