"""What the driver asks of an actor's node: which featsift it has, and why the actor died."""

import socket
import sys
from pathlib import Path
from typing import NamedTuple

import ray
import xxhash
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from featsift.engine.backends.pool import NodeLost, WorkerLost
from featsift.shortage import MEMORY, Shortage

_VMSTAT = "/proc/vmstat"
_PROBE_SECONDS = 30.0


class NodeInfo(NamedTuple):
    id: str
    name: str
    release: str
    oom_kills: int  # by the kernel, until the actor started


def _remote_functions() -> tuple:
    """Local functions travel by value, so they run whichever featsift a node has."""
    vmstat = Path(_VMSTAT)

    def oom_kills() -> int:
        lines = vmstat.read_text().splitlines() if vmstat.exists() else []
        return sum(int(line.split()[1]) for line in lines if line.startswith("oom_kill "))

    def release() -> str:
        """With a digest of the source, since checkouts differ under one version number."""
        featsift = sys.modules["featsift"]  # the node's own, which its actor has loaded
        digest = xxhash.xxh3_64()
        for path in sorted(Path(str(featsift.__file__)).parent.rglob("*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
        return f"{featsift.__version__} (source {digest.hexdigest()[:8]})"

    def describe(actor: object) -> tuple[str, str, str, int]:
        name = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
        return ray.get_runtime_context().get_node_id(), name, release(), oom_kills()

    return oom_kills, release, describe


def own_release() -> str:
    return _remote_functions()[1]()


def describe(actor: ray.actor.ActorHandle) -> ray.ObjectRef:
    """Asks an actor for the fields of its node's NodeInfo."""
    return actor.__ray_call__.remote(_remote_functions()[2])


def is_memory_kill(error: BaseException) -> bool:
    return isinstance(error, ray.exceptions.OutOfMemoryError) or "running low on memory" in str(error)


def cause_of_death(error: BaseException, node: NodeInfo, seconds: float) -> Exception:
    """Only a WorkerLost may be the task's own doing. This waits for the node's answer."""
    if is_memory_kill(error):
        return Shortage(MEMORY, f"Ray's memory monitor killed a worker on {node.name}")
    # To Ray, a kill by the kernel looks like any crash.
    there = NodeAffinitySchedulingStrategy(node.id, soft=False)
    try:
        probe = ray.remote(num_cpus=0, scheduling_strategy=there)(_remote_functions()[0]).remote()
        oom_kills = ray.get(probe, timeout=_PROBE_SECONDS)
    except Exception:  # Ray has many ways to say that a node is gone
        return NodeLost()
    if oom_kills > node.oom_kills:
        return Shortage(MEMORY, f"the kernel killed a worker on {node.name}")
    return WorkerLost(seconds)
