"""The tasks of one search that are with the workers."""

import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any

from featsift.engine.backends.backend import Backend
from featsift.engine.backends.pool import Task, WorkerLost, settle
from featsift.engine.worker import Job

_POLL_SECONDS = 0.1


def gathered(parts: list[Future[Any]], combine: Callable[[list[Any]], Any]) -> Future[Any]:
    """Several tasks as one, with their results combined and their seconds added. It fails with the first that does."""
    whole: Future[Any] = Future()

    def on_part(part: Future[Any]) -> None:
        if part.cancelled():
            return
        if (error := part.exception()) is not None:
            settle(whole, error=error)
        elif all(one.done() and not one.cancelled() and one.exception() is None for one in parts):
            results, seconds = zip(*(one.result() for one in parts), strict=True)
            settle(whole, (combine(list(results)), sum(seconds)))

    whole.add_done_callback(lambda _: [part.cancel() for part in parts])
    for part in parts:
        part.add_done_callback(on_part)
    return whole


class PendingTasks:
    """Waiting ends early once `should_stop` says so. It is told how many evaluations of this request are finished."""

    def __init__(self, job: Job, backend: Backend, should_stop: Callable[[int], bool]) -> None:
        self._job, self._backend, self._should_stop = job, backend, should_stop
        self._pool = backend.pool
        self._shared = self._pool.share(job, job.users_code)
        self._pending: dict[Future[Any], Any] = {}  # each with its submitter's tag
        self._completed: SimpleQueue[Future[Any]] = SimpleQueue()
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
            self._shared, self._pool = pool.share(self._job, self._job.users_code), pool
        self.most_workers = max(self.most_workers, self._pool.size)
        return max(self._pool.size, 1)

    def _await_start(self, n_tasks: int) -> None:
        self._pool.want(n_tasks)
        started = time.perf_counter()
        while not self._pool.started and not self._should_stop(0):
            self._pool.want(n_tasks)
            time.sleep(_POLL_SECONDS / 5)
        self.waited += time.perf_counter() - started

    def _submit(self, task: Task, tag: Any, affinity: Hashable = None, expected: float | None = None) -> None:
        own = None if affinity is None else (self._shared.key, affinity)
        self._await(self._pool.submit(task, own, expected), tag)

    def _await(self, future: Future[Any], tag: Any) -> None:
        self._pending[future] = tag
        future.add_done_callback(self._completed.put)

    def _completions(
        self, finished: Callable[[], int] = lambda: 0, meanwhile: Callable[[], object] = lambda: None
    ) -> Iterator[tuple[Any, Any, float]]:
        """(tag, result or WorkerLost, seconds) for each pending task, those submitted meanwhile too."""
        while self._pending:
            if self._should_stop(finished()):
                self.abandon()
                return
            try:
                future = self._completed.get(timeout=_POLL_SECONDS)
            except Empty:
                meanwhile()
                continue
            if future in self._pending:
                tag = self._pending.pop(future)
                try:
                    result, seconds = future.result()
                except WorkerLost as lost:
                    result, seconds = lost, 0.0
                except Exception:
                    self.abandon()  # the workers may serve other searches
                    raise
                self.worker_seconds += seconds
                yield tag, result, seconds

    def abandon(self) -> None:
        """Forget the pending tasks."""
        for future in self._pending:
            future.cancel()
        self._pending.clear()
