"""The tasks of one search that are with the workers."""

import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any

from featsift.engine.backend import Backend
from featsift.engine.pool import Task, WorkerLost
from featsift.engine.worker import Job
from featsift.scorers.estimators import parts_of

_POLL_SECONDS = 0.1


class Flight:
    """Waiting ends early once `pulse` says so. It is told how many evaluations of this request are finished."""

    def __init__(self, job: Job, backend: Backend, pulse: Callable[[int], bool]) -> None:
        self._job, self._backend, self._pulse = job, backend, pulse
        self._users_code = (*parts_of(job.judge.estimator), *parts_of(job.judge.scoring))
        self._pool = backend.pool
        self._shared = self._pool.share(job, self._users_code)
        self._notes: dict[Future[Any], Any] = {}
        self._landed: SimpleQueue[Future[Any]] = SimpleQueue()
        self.waited = 0.0  # for workers to start and kernels to load
        self.most_workers = 0
        self.worker_seconds = 0.0

    @property
    def backend_name(self) -> str:
        return self._pool.name

    def _workers(self) -> int:
        """How many are ready, after following the back end if it has moved."""
        pool = self._backend.pool
        if pool is not self._pool and pool.started:
            self._shared, self._pool = pool.share(self._job, self._users_code), pool
        self.most_workers = max(self.most_workers, self._pool.size)
        return max(self._pool.size, 1)

    def _await_start(self, n_tasks: int) -> None:
        self._pool.want(n_tasks)
        started = time.perf_counter()
        while not self._pool.started and not self._pulse(0):
            time.sleep(_POLL_SECONDS / 5)
        self.waited += time.perf_counter() - started

    def _submit(self, task: Task, note: Any, home: Hashable = None, expected: float | None = None) -> None:
        future = self._pool.submit(task, home, expected)
        self._notes[future] = note
        future.add_done_callback(self._landed.put)

    def _landings(
        self, finished: Callable[[], int] = lambda: 0, meanwhile: Callable[[], object] = lambda: None
    ) -> Iterator[tuple[Any, Any, float]]:
        """(note, result or WorkerLost, seconds) for each task in flight, those submitted meanwhile too."""
        while self._notes:
            if self._pulse(finished()):
                self.abandon()
                return
            try:
                future = self._landed.get(timeout=_POLL_SECONDS)
            except Empty:
                meanwhile()
                continue
            if future in self._notes:
                note = self._notes.pop(future)
                try:
                    result, seconds = future.result()
                except WorkerLost as lost:
                    result, seconds = lost, 0.0
                self.worker_seconds += seconds
                yield note, result, seconds

    def abandon(self) -> None:
        """Forget the tasks in flight."""
        for future in self._notes:
            future.cancel()
        self._notes.clear()
