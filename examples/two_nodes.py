"""A head and a second node on this machine, and a search on both: python examples/two_nodes.py

It runs `featsift select` through --address and through `ray job submit`, and counts the fits on each node.
It needs the cluster extra: `pip install ".[cluster]"` in the featsift checkout. Both nodes stay on loopback.
`ray start` will not add a node in that mode, so Ray's Cluster class starts them.

To try a cluster of your own instead, run it on the head with --address HOST:PORT, and with --shared FOLDER
unless the nodes share the temporary one.
"""

import argparse
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from featsift.data.planted import planted_table
from featsift.kernels.jit import cache_root

# Only the driver can import this module; featsift sends it to the workers.
MODEL = """
import time
import ray
from sklearn.naive_bayes import GaussianNB

class Model(GaussianNB):
    def fit(self, X, y):
        with open({log!r}, "a+") as log:
            print(ray.get_runtime_context().get_node_id()[:8], file=log)
            log.seek(0)
            if len(set(log)) < 2:  # or this short search could end before the other node's worker has started
                time.sleep(0.25)
        return super().fit(X, y)
"""
SELECT = "featsift select data.csv --target y --model my_model:Model --strategy forward --n-features 2 --cv 2 --json"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def stay_on_this_machine(home: Path) -> None:
    """docs/cluster.md explains these."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.update(
        NUMBA_CACHE_DIR=cache_root(),
        HOME=str(home),
        RAY_TMPDIR=str(home),
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    )


def search(title: str, command: str, folder: Path, log: Path) -> list[str]:
    log.write_text("")
    done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    result = json.loads(next(line for line in done.stdout.splitlines() if line.startswith('{"selected"')))
    fits = Counter(log.read_text().split())
    print(f"{title}: selected {result['selected']} on {result['backend']}; fits by node: {dict(fits)}")
    if len(fits) < 2:
        sys.exit("Only one node did any work.")
    return result["selected"]


def start_two_nodes(stack: ExitStack) -> tuple[str, str]:
    """The addresses of the head and of its dashboard."""
    home = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))  # sockets need a short path
    stay_on_this_machine(Path(home))
    from ray.cluster_utils import Cluster  # only now: Ray reads some of those settings on import

    port = free_port()
    cluster = Cluster(True, head_node_args={"include_dashboard": True, "dashboard_port": port})
    stack.callback(cluster.shutdown)
    cluster.add_node()
    return cluster.address, f"http://127.0.0.1:{port}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", help="the head of a running cluster with two or more nodes")
    parser.add_argument("--dashboard", default="http://127.0.0.1:8265", help="that cluster's dashboard")
    parser.add_argument("--shared", help="a folder that all of its nodes see")
    given = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with ExitStack() as stack:
        shared = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=given.shared))).absolute()
        folder, log = shared / "project", shared / "fits.log"
        folder.mkdir()
        X, y = planted_table()
        X.assign(y=y).to_csv(folder / "data.csv", index=False)
        (folder / "my_model.py").write_text(MODEL.format(log=str(log)))
        address, dashboard = (given.address, given.dashboard) if given.address else start_two_nodes(stack)
        joined = search("--address", f"{SELECT} --address {address}", folder, log)
        submit = f"ray job submit --address {dashboard} --working-dir . --"
        if search("ray job submit", f"{submit} {SELECT} --out {shared / 'run'}", folder, log) != joined:
            sys.exit("The two answers differ.")


if __name__ == "__main__":
    main()
