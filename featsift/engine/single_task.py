"""Single tasks outside a search, such as fitting a stage."""

import time
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any

from featsift.engine.backends.pool import Pool, Shared, Task, Worker, WorkerLost
from featsift.engine.budget import Interruption
from featsift.errors import RunError


@dataclass(frozen=True)
class _Shipped:
    """A task that went ahead through `Pool.share`, which knows how to send a user's own classes."""

    task: Shared

    def run(self, worker: Worker) -> Any:
        return self.task.get().run(worker)


class OutOfTime(Exception):
    """A task was abandoned at its deadline."""


def await_task(
    pool: Pool,
    task: Task,
    interruption: Interruption,
    what: str,
    deadline: float | None = None,
    ship: tuple[Any, ...] = (),
    attempts: int = 5,
) -> tuple[Any, float]:
    """Run a task to its end, again if its worker dies. Gives its result and its seconds.

    `ship` are the user's objects in it, whose code the workers may lack.
    """
    task = _Shipped(pool.share(task, ship)) if ship else task
    for _ in range(attempts):
        future = pool.submit(task)
        while not wait([future], timeout=0.1).done:
            if interruption.number is not None:
                future.cancel()
                raise KeyboardInterrupt
            if deadline is not None and time.monotonic() > deadline:
                future.cancel()
                raise OutOfTime(what)
        try:
            return future.result()
        except WorkerLost:
            continue
    raise RunError(f"Workers died {attempts} times on {what}, which probably crashes its process.")
