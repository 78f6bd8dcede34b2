"""What a user's script does with private Rays. test_private_ray.py runs it where only loopback exists."""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from featsift import FeatureSearch, Ranker
from featsift.engine.backends import backend
from featsift.errors import InputError
from featsift.kernels.jit import cache_root
from featsift.store.journal import Journal
from tests.engine.rays import Plain, answer, loopback_environment, table

X, y = table()
facts, DRIVER = {}, os.getpid()


class InMain(Plain):
    def fit(self, X, y):
        if os.getpid() != DRIVER and not os.path.exists("home"):
            subprocess.run('echo -n "$HOME" > home; sleep 600 & echo $! > orphan', shell=True, check=True)
        return super().fit(X, y)


def surroundings():
    return dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), sys.excepthook


def unrouted_packets():
    """Here every attempt to reach another machine ends in one of these counts."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def append_and_look(journal, *frame, append=Journal.append):
    append(journal, *frame)
    children = psutil.Process().children(recursive=True)
    if any("ray::" in child.name() for child in children) and "listeners" not in facts:
        sockets = psutil.net_connections()
        facts["listeners"] = [one.laddr.ip for one in sockets if one.status == "LISTEN"]


def resume_on_one_cpu_what_began_on_threads():
    settings = {"stages": Ranker("anova", k=8), "strategy": "genetic", "max_evals": 150}
    expected = FeatureSearch(InMain(), backend="threads", **settings).fit(X, y)
    search = FeatureSearch(InMain(), backend="threads", run_dir="run", **settings | {"max_evals": 60}).fit(
        X, y
    )
    next(
        Path("run").glob("stage-*.json")
    ).unlink()  # so that the stage is fitted on Ray, whose one CPU an actor holds
    result = search.set_params(backend="ray", n_jobs=1, max_evals=150).fit(X, y)._selection.result
    facts["resumed"] = [result.backend, result.replayed, answer(search) == answer(expected)]


def move_from_threads_to_a_second_ray_and_die_before_it_is_shut_down():
    def pays_then_waits(self, *times):
        while self.pool.name == "ray" and not self.pool.started:  # this search is too short for them to start
            time.sleep(0.01)
        return self._may_move

    unrouted, expected = unrouted_packets(), FeatureSearch(InMain(), "forward", backend="threads").fit(X, y)
    backend.Backend.ray_would_pay, backend.joblib.cpu_count = pays_then_waits, lambda: 2
    held, backend.Backend.__exit__ = [], lambda self, *error: held.append(self)
    search = FeatureSearch(InMain(), "forward", n_jobs=2).fit(X, y)
    facts["moved"] = [search._selection.result.backend, answer(search) == answer(expected)]
    facts["children"] = [child.pid for child in psutil.Process().children(recursive=True)]
    facts["unrouted"] += unrouted_packets() - unrouted
    print(json.dumps(facts), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def join_a_cluster_with_another_token():
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        os.environ.update(
            NUMBA_CACHE_DIR=cache_root(), RAY_AUTH_TOKEN="a1" * 32, **loopback_environment(home)
        )
        sys.modules["ray"]._private.ray_constants.ENABLE_RAY_CLUSTER = False
        code = (
            "from ray.cluster_utils import Cluster\n"
            "cluster = Cluster(True, head_node_args={"
            "'include_dashboard': False, 'include_log_monitor': False, 'no_monitor': True})\n"
            "print(cluster.address, flush=True); input(); cluster.shutdown()"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as head:
            search = FeatureSearch("ridge", "forward", address=head.stdout.readline().strip())
            try:
                facts["joined"] = search.fit(X, y)._selection.result.backend
            except InputError as error:
                facts["joined"] = str(error)
            head.communicate("\n")


if __name__ == "__main__":
    Journal.append = append_and_look
    before, unlimited = surroundings(), resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 3 * 10**9, unlimited[1]))
    resume_on_one_cpu_what_began_on_threads()
    resource.setrlimit(resource.RLIMIT_AS, unlimited)
    facts["as it was"] = surroundings() == before
    facts["left behind"] = [child.name() for child in psutil.Process().children(recursive=True)]
    facts["home"], facts["orphan"] = Path("home").read_text(), int(Path("orphan").read_text())
    facts["unrouted"] = unrouted_packets()
    join_a_cluster_with_another_token()
    os.environ.clear()
    os.environ.update(before[0])
    move_from_threads_to_a_second_ray_and_die_before_it_is_shut_down()
