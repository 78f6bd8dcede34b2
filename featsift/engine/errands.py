"""Single tasks outside a search, such as fitting a stage."""

from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any

from featsift.engine.budget import Interruption
from featsift.engine.pool import Pool, Shared, Task, WorkerLost
from featsift.engine.worker import Worker
from featsift.errors import RunError

_MOST_LOSSES = 5


@dataclass(frozen=True)
class Shipped:
    """A task that went ahead through `Pool.share`, which knows how to send a user's own classes."""

    task: Shared

    def run(self, worker: Worker) -> Any:
        return self.task.get().run(worker)


def await_task(pool: Pool, task: Task, interruption: Interruption, what: str) -> tuple[Any, float]:
    """Run a task to its end, again if its worker dies. Gives its result and its seconds."""
    for _ in range(_MOST_LOSSES):
        future = pool.submit(task)
        while not wait([future], timeout=0.1).done:
            if interruption.number is not None:
                raise KeyboardInterrupt
        try:
            return future.result()
        except WorkerLost:
            continue
    raise RunError(f"Workers died {_MOST_LOSSES} times on {what}, most likely for lack of memory.")
