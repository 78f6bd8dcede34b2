"""A cluster of plain `ray start` nodes, and what befalls it. test_hosts.py runs this on host 1 of a sealed network."""

import json
import os
import secrets
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import ray
from ray._private.state import state as cluster_state
from ray.autoscaler.v2.sdk import get_cluster_status
from typer.testing import CliRunner

from featsift import FeatureSearch, Ranker
from featsift.cli.app import app
from featsift.engine.backends import backend
from featsift.engine.backends.ray_session import ray_session
from featsift.engine.backends.retrying import RetryingPool
from featsift.kernels.jit import cache_root
from featsift.store.journal import Journal
from featsift.strategies import FUSE
from tests.engine.rays import Plain, answer, table, wait_until
from tests.examples.tutorials import follow

X, y = table()
HEAD, MEMINFO = "10.99.0.11:6379", Path("meminfo").absolute()
SEARCHES = {
    "fuse": lambda **where: FeatureSearch(
        "ridge", FUSE(round_length=50), Ranker("anova", k=10), max_evals=4000, **where
    ),
    "guided": lambda **where: FeatureSearch(Plain(), "guided", cv=2, **where),
}
facts = {}


def start(host, *words, before="true"):
    """A raylet gives its agent 15 s to start, which a busy machine may miss. So there are three tries."""
    sizes = "--object-store-memory 100000000 --memory 1000000000 --include-log-monitor false"
    once = f"ray start --node-ip-address 10.99.0.{10 + host} {sizes} {' '.join(words)}"
    command = ["ip", "netns", "exec", f"host{host}", "sh", "-c", f"{before} && ({once} || {once} || {once})"]
    with open(f"host{host}.log", "w") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, env=ENVIRONMENT)


def join(host, **options):
    return start(host, "--address", HEAD, "--num-cpus 1", **options)


def show_free_memory(kilobytes):
    """Host 3 reads this file in place of /proc/meminfo, so Ray's own monitor acts without any real shortage."""
    fields = {"MemTotal": 2_000_000, "MemFree": kilobytes, "MemAvailable": kilobytes}
    fields |= dict.fromkeys(["Buffers", "Cached", "Shmem", "Active", "Inactive"], 0)
    with MEMINFO.open("r+") as file:
        file.write("".join(f"{name}: {value:>12} kB\n" for name, value in fields.items()))


class Hungry(Plain):
    """The first time that it has the best pair of columns, it waits to be killed."""

    def __init__(self, mark=None):
        self.mark = mark

    def fit(self, X, y):
        if self.mark and list(X.columns) == ["x1", "x4"] and not Path(self.mark).exists():
            Path(self.mark).write_text(str(os.getpid()))
            time.sleep(3600)
        return super().fit(X, y)


def on_threads():
    """Each search's answer, and the number of its journal's frames."""
    Journal.append = lambda journal, *frame: (frames.update([name]), append(journal, *frame))
    frames, answers = Counter(), {}
    for name, search in SEARCHES.items():
        answers[name] = answer(search(backend="threads", run_dir=f"{name}-threads").fit(X, y))
    return answers, frames


def through_a_late_host_and_a_cut_link(pool, expected, totals):
    def add_host_3():
        join(3, before=f"mount --bind {MEMINFO} /proc/meminfo")
        wait_until(lambda: pool.size == 2, 300)

    def cut_host_2():
        # An empty queue is not enough: a task may be on its way to it.
        wait_until(lambda: all(one.done() for one in sent) and not any(slot.running for slot in pool._slots))
        subprocess.run(["ip", "-n", "host2", "link", "set", "eth0", "down"], check=True)

    def append_and_strike(journal, *frame):
        append(journal, *frame)
        name = journal._path.parent.name
        frames[name] += 1
        if frames[name] == 2:
            late.wait(400)
        if frames[name] == totals[name] // 3 + 2:
            cut.wait(400)
            # FUSE loses its trees in any case. So let the other be first to send that host a task.
            wait_until(
                lambda: name != "fuse" or any(one.running for one in lost) or lost[0] not in pool._slots
            )

    def note(slot, entry, done, on_result=pool._on_result):
        search = keys.setdefault(getattr(getattr(entry.task, "job", None), "key", None), None)
        host = slot.node.name.rpartition(".1")[2][0]
        outcomes[search or "stage"].add(f"{'lost' if done.exception() else 'done'} on host {host}")
        noted.add(entry)
        on_result(slot, entry, done)

    def submit(*task, submit=pool.submit):
        sent.append(future := submit(*task))
        return future

    def share(value, ship=(), share=pool.share):
        shared = share(value, ship)
        keys[shared.key] = threading.current_thread().name
        return shared

    def fit(name):
        threading.current_thread().name = name
        try:
            return answer(SEARCHES[name](address=HEAD, run_dir=name).fit(X, y)) == expected[name]
        except Exception:
            late.abort()
            cut.abort()
            raise

    frames, keys, outcomes, sent, noted = Counter(), {}, defaultdict(set), [], set()
    late, cut = threading.Barrier(2, add_host_3), threading.Barrier(2, cut_host_2)
    Journal.append, pool._on_result, pool.share, pool.submit = append_and_strike, note, share, submit
    with ThreadPoolExecutor(2) as drivers:
        fits = {name: drivers.submit(fit, name) for name in SEARCHES}
        wait_until(
            lambda: cluster_state.actor_table(None, actor_state_name="PENDING_CREATION") and len(keys) > 1
        )
        facts["cpus at first"] = ray.cluster_resources().get("CPU", 0)
        join(2)
        lost = wait_until(lambda: [slot for slot in pool._slots if slot.ready], 300)
        facts["same answer"] = {name: one.result() for name, one in fits.items()}
    Journal.append = append
    # The host goes with its first lost task. Ray reports the others later, in any order.
    wait_until(lambda: lost[0] not in pool._slots and noted.issuperset(lost[0].running), 300)
    facts["outcomes"] = {name: sorted(seen) for name, seen in outcomes.items()}


def through_a_kill_for_memory():
    def note(self, request, shortage, on_shortage=RetryingPool._on_shortage):
        facts["shortage"] = shortage.detail
        on_shortage(self, request, shortage)

    RetryingPool._on_shortage, mark = note, Path("hungry").absolute()
    settings = {"strategy": "forward", "n_features": 3, "cv": 2}
    expected = answer(FeatureSearch(Hungry(), backend="threads", **settings).fit(X, y))
    with ThreadPoolExecutor(1) as driver:
        fitting = driver.submit(FeatureSearch(Hungry(str(mark)), address=HEAD, **settings).fit, X, y)
        pid = int(wait_until(lambda: mark.exists() and mark.read_text()))
        show_free_memory(1000)
        wait_until(lambda: "shortage" in facts or not psutil.pid_exists(pid))
        show_free_memory(1_900_000)
        facts["same answer"]["memory"] = answer(fitting.result()) == expected


class Meeting(Plain):
    """On a worker it leaves its host's address, and waits for another host to do so."""

    def predict(self, X):
        if ray.is_initialized() and (host := ray.util.get_node_ip_address()) != HEAD.partition(":")[0]:
            (MEMINFO.parent / f"met-{host}").touch()
            wait_until(lambda: len(list(MEMINFO.parent.glob("met-*"))) == 2)
        return super().predict(X)


def streaming_to_two_late_hosts():
    def command(line):
        return CliRunner().invoke(app, line, catch_exceptions=False).output

    X.assign(y=y).to_parquet("train.parquet")
    Path("new").mkdir()
    for part in range(6):
        X[20 * part : 20 * part + 20].to_parquet(f"new/{part}.parquet")
    model = "--model __main__:Meeting --strategy forward --n-features 2 --cv 2 --backend threads"
    command(f"select train.parquet --target y {model} --refit --out fitted")
    command("predict fitted new --out threads.csv --trust")
    subprocess.run(["ip", "-n", "host3", "link", "set", "eth0", "down"], check=True)
    with ray_session(HEAD, 1), ThreadPoolExecutor(1) as driver:
        wait_until(lambda: not ray.cluster_resources().get("CPU"))
        predicting = driver.submit(command, f"predict fitted new --out ray.csv --trust --address {HEAD}")
        facts["cpus asked for"] = wait_until(lambda: predicting.done() or pending_cpus())
        for host, joining in {host: join(host) for host in (4, 5)}.items():
            assert joining.wait() == 0, Path(f"host{host}.log").read_text()
        facts["streaming"] = predicting.result()
    facts["streamed on"] = sorted(one.name[4:] for one in Path().glob("met-*"))
    facts["same answer"]["streaming"] = Path("ray.csv").read_text() == Path("threads.csv").read_text()


def pending_cpus():
    """As the autoscaler sees them."""
    demands = get_cluster_status(HEAD).resource_demands.ray_task_actor_demand
    return sum(one.bundle.get("CPU", 0) * one.count for demand in demands for one in demand.bundles_by_count)


def main():
    head = start(1, "--head --num-cpus 0 --no-monitor --dashboard-host 127.0.0.1")
    MEMINFO.touch()
    show_free_memory(1_900_000)
    expected, totals = on_threads()
    assert head.wait() == 0, Path("host1.log").read_text()
    with backend.Backend(
        address=HEAD
    ) as shared:  # the searches share their actors, which take seconds to start
        backend.Backend._start_ray = lambda self: setattr(self, "pool", shared.pool)
        through_a_late_host_and_a_cut_link(shared.pool._pool, expected, totals)
        through_a_kill_for_memory()
    streaming_to_two_late_hosts()
    Path("tutorial").mkdir()
    search, page = follow("cluster", "tutorial", lambda code: code.startswith("ray start"), HEAD="10.99.0.11")
    facts["tutorial"] = [search.get_feature_names_out().tolist(), "Ray worker" in page]
    example = [sys.executable, Path(__file__).parents[2] / "examples" / "two_nodes.py", "--address", HEAD]
    done = subprocess.run(example, capture_output=True, text=True, env=ENVIRONMENT)
    facts["example"] = [done.returncode, done.stdout + done.stderr]


if __name__ == "__main__":
    append = Journal.append
    os.environ.update(RAY_AUTH_TOKEN=secrets.token_hex(32), NUMBA_CACHE_DIR=cache_root())
    ENVIRONMENT = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_worker_niceness": "0",
        "RAY_health_check_period_ms": "500",  # by default a silent node is given up after a minute
        "RAY_health_check_timeout_ms": "2500",
        "RAY_health_check_failure_threshold": "3",
    }
    try:
        main()
    finally:
        Path("facts.json").write_text(json.dumps(facts))
