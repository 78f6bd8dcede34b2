"""A head and a second node on this machine, and a search on both: python examples/two_nodes.py

It runs `featsift select` through --address and through `ray job submit`, and counts the fits on each node.
Both nodes stay on loopback, and are ended by their process ids. It needs `pip install "featsift[cluster]"`.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from featsift.data.planted import planted_table
from featsift.jit import cache_root

# Only the driver can import this module; featsift sends it to the workers.
MODEL = """
import time
import ray
from sklearn.naive_bayes import GaussianNB

class Model(GaussianNB):
    def fit(self, X, y):
        with open({log!r}, "a") as log:
            print(ray.get_runtime_context().get_node_id()[:8], file=log)
        time.sleep(0.02)
        return super().fit(X, y)
"""
SELECT = "featsift select data.csv --target y --model my_model:Model --strategy forward --n-features 2 --json"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def stay_on_this_machine(home: Path) -> None:
    """docs/cluster.md explains these."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.update(
        NUMBA_CACHE_DIR=cache_root(),
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        HOME=str(home),
        RAY_TMPDIR=str(home),
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    )


@contextmanager
def node(log: Path, options: str) -> Iterator[None]:
    ports = f"--dashboard-agent-listen-port={free_port()} --min-worker-port=0 --max-worker-port=0"
    command = f"ray start --block --num-cpus=1 --object-store-memory=200000000 {ports} {options}"
    with log.open("w") as output:
        process = psutil.Popen(command.split(), stdout=output, stderr=output, cwd=log.parent)
    try:
        while "Ray runtime started" not in log.read_text():
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.2)
        yield
    finally:
        if process.poll() is None:
            family = [process, *process.children(recursive=True)]
            process.terminate()
            for survivor in psutil.wait_procs(family, timeout=10)[1]:
                survivor.kill()


def search(title: str, command: str, folder: Path, log: Path) -> list[str]:
    log.write_text("")
    done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    result = json.loads(next(line for line in done.stdout.splitlines() if line.startswith('{"selected"')))
    fits = Counter(log.read_text().split())
    print(f"{title}: selected {result['selected']} on {result['backend']}; fits by node: {dict(fits)}")
    if len(fits) != 2:
        sys.exit("One node did no work.")
    return result["selected"]


def main() -> None:
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # sockets need a short path
        stay_on_this_machine(home)
        folder, log = home / "project", home / "fits.log"
        folder.mkdir()
        X, y = planted_table()
        X.assign(y=y).to_csv(folder / "data.csv", index=False)
        (folder / "my_model.py").write_text(MODEL.format(log=str(log)))

        port, dashboard = free_port(), free_port()
        head = f"--head --port={port} --dashboard-port={dashboard} --ray-client-server-port={free_port()}"
        stack.enter_context(node(home / "head.log", head))
        stack.enter_context(node(home / "second.log", f"--address=127.0.0.1:{port}"))
        joined = search("--address", f"{SELECT} --address 127.0.0.1:{port}", folder, log)
        submit = f"ray job submit --address http://127.0.0.1:{dashboard} --working-dir . --"
        if search("ray job submit", f"{submit} {SELECT} --out {home / 'run'}", folder, log) != joined:
            sys.exit("The two answers differ.")


if __name__ == "__main__":
    main()
