"""What the work of a run shares: the workers, the folder for its journals, and the budget."""

from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from featsift.engine.backends.backend import Backend
from featsift.engine.backends.pool import Shared, Worker, WorkerLost
from featsift.engine.budget import Budget
from featsift.engine.dispatch import Dispatcher, Work
from featsift.engine.worker import Job
from featsift.errors import RunError
from featsift.events import NewBest
from featsift.scorers.protocol import Subsets
from featsift.store.folder import Folder
from featsift.store.journal import Journal


@dataclass(frozen=True)
class _SharedCall:
    """A function and its arguments, which went ahead through `Pool.share`: that can send a user's own classes."""

    call: Shared

    def run(self, worker: Worker) -> Any:
        return self.call.get()()


class OutOfTime(Exception):
    """A task was abandoned at its deadline."""


@dataclass(frozen=True)
class Session:
    backend: Backend
    folder: Folder
    budget: Budget = field(default_factory=Budget)
    watch: Callable[[int, int], None] = lambda done, total: None  # is told how far `score` has come
    on_best: Callable[[NewBest], None] = lambda event: None

    def until(self, deadline: float | None, max_evals: int | None = None) -> Self:
        return replace(self, budget=Budget(max_evals, deadline, self.budget.interruption))

    def journal(self, name: str) -> closing[Journal]:
        return closing(Journal(self.folder.path / name, self.folder.durable))

    def score(self, job: Job, batches: list[Subsets], journal: str) -> list[Work]:
        """Subsets outside a search. Those that the budget did not reach are not `done`."""
        works = [Work(batch, np.arange(len(batch))) for batch in batches]

        def should_stop(done: int) -> bool:
            self.watch(done, sum(map(len, batches)))
            return self.budget.over() is not None

        with self.journal(journal) as record:
            Dispatcher(job, self.backend, record, should_stop).score(works)
        return works

    def run(
        self, call: Callable[[], Any], what: str, ship: tuple[Any, ...] = (), attempts: int = 5
    ) -> tuple[Any, float]:
        """On a worker, and again if that dies. Gives the result and its seconds.

        `ship` are the user's objects in the call, whose code the workers may lack.
        """
        pool = self.backend.pool
        task = _SharedCall(pool.share(call, ship))
        for _ in range(attempts):
            future = pool.submit(task)
            while not wait([future], timeout=0.1).done:
                if reason := self.budget.over():
                    future.cancel()
                    raise KeyboardInterrupt if reason == "interrupted" else OutOfTime(what)
            with suppress(WorkerLost):
                return future.result()
        raise RunError(f"Workers died {attempts} times on {what}, which probably crashes its process.")
