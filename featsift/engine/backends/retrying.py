"""Trying a task again when its environment failed it, on either back end."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from typing import Any

from featsift.engine.backends.pool import NodeLost, Pool, Shared, Task, settle
from featsift.errors import RunError
from featsift.shortage import DISK, MEMORY, TIME, Shortage, shortage_behind

# Before each further try of a task that failed though it ran alone.
PAUSE_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0)
_MOST_LOST_NODES = 10
_ROUNDS_TO_RECOVER = 10  # without a shortage, before twice as many tasks may run at once
_ADVICE = {
    MEMORY: "Memory ran out{}. Free some or use a larger machine, and resume; or start again with a smaller "
    "max_rows or max_features.",
    DISK: "A disk is full{}. Free some space and resume.",
    TIME: "Something that the model waits for timed out{}. Resume once it answers again.",
}


def explained(shortage: Shortage, circumstance: str = "") -> RunError:
    return RunError(_ADVICE[shortage.what].format(f"{circumstance} ({shortage.detail})"))


class _RetriedTask(Future[Any]):
    def __init__(self, task: Task, affinity: Hashable, expected: float | None) -> None:
        super().__init__()
        self.task, self.affinity, self.expected = task, affinity, expected
        self.attempt: Future[Any] | None = None
        self.limit: int | None = None  # the one in force when it was sent
        self.failures_alone = self.lost_nodes = 0


class RetryingPool:
    """A shortage halves the number of tasks that run at once. One that outlasts the pauses is a RunError."""

    def __init__(self, pool: Pool) -> None:
        self.name, self._pool = pool.name, pool
        self._limit: int | None = None
        self._successes = 0
        self._waiting: deque[_RetriedTask] = deque()
        self._sent: set[_RetriedTask] = set()
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return self._pool.size

    @property
    def started(self) -> bool:
        return self._pool.started

    def want(self, n_tasks: int) -> None:
        self._pool.want(n_tasks)

    def share(self, value: Any, ship: tuple[Any, ...] = ()) -> Shared:
        return _with_retries(partial(self._pool.share, value, ship))

    def derive(self, function: Callable[..., Any], *inputs: Shared) -> Shared:
        return _with_retries(partial(self._pool.derive, function, *inputs))

    def submit(self, task: Task, affinity: Hashable = None, expected: float | None = None) -> Future[Any]:
        request = _RetriedTask(task, affinity, expected)
        request.add_done_callback(self._on_settled)
        self._waiting.append(request)
        self._send_waiting()
        return request

    def close(self) -> None:
        self._pool.close()

    def _send_waiting(self) -> None:
        while True:
            with self._lock:
                if not self._waiting or (self._limit is not None and len(self._sent) >= self._limit):
                    return
                request = self._waiting.popleft()
                if request.done():
                    continue
                request.limit = self._limit
                self._sent.add(request)
            self._send(request)

    def _send(self, request: _RetriedTask) -> None:
        if request.done():
            return
        request.attempt = attempt = self._pool.submit(request.task, request.affinity, request.expected)
        attempt.add_done_callback(partial(self._on_attempt, request))
        if request.cancelled():
            attempt.cancel()

    def _on_settled(self, request: Any) -> None:
        attempt, request.attempt = request.attempt, None  # or the two would keep each other's memory
        if attempt and request.cancelled():
            attempt.cancel()
        with self._lock:
            self._sent.discard(request)
        self._send_waiting()

    def _on_attempt(self, request: _RetriedTask, attempt: Future[Any]) -> None:
        if request.done():
            return
        error = attempt.exception()
        if error is None:
            self._count_success()
            settle(request, attempt.result())
        elif isinstance(error, NodeLost):
            self._on_lost_node(request)
        elif shortage := shortage_behind(error):
            self._on_shortage(request, shortage)
        else:
            settle(request, error=error)

    def _count_success(self) -> None:
        with self._lock:
            self._successes += 1
            if self._limit is not None and self._successes >= _ROUNDS_TO_RECOVER * self._limit:
                self._limit, self._successes = (2 * self._limit if 2 * self._limit < self.size else None), 0

    def _on_lost_node(self, request: _RetriedTask) -> None:
        request.lost_nodes += 1
        if request.lost_nodes < _MOST_LOST_NODES:
            self._send(request)
        else:
            lost = f"One task lost its node or its input {request.lost_nodes} times."
            settle(request, error=RunError(f"{lost} Mend the cluster, and resume."))

    def _on_shortage(self, request: _RetriedTask, shortage: Shortage) -> None:
        if request.limit != 1:
            with self._lock:
                if request.limit == self._limit:  # tasks that fail together halve it once
                    self._limit = max(min(len(self._sent), self.size) // 2, 1)
                self._successes = 0
                self._sent.discard(request)
                self._waiting.appendleft(request)
            self._send_waiting()
        elif request.failures_alone < len(PAUSE_SECONDS):  # it keeps its place, so nothing runs meanwhile
            timer = threading.Timer(PAUSE_SECONDS[request.failures_alone], self._send, [request])
            request.failures_alone += 1
            timer.daemon = True
            timer.start()
        else:
            settle(request, error=explained(shortage, " again and again, even with one task at a time"))


def _with_retries(work: Callable[[], Shared]) -> Shared:
    """For work on the driver. A last failure is explained as the back end closes."""
    for pause in PAUSE_SECONDS:
        try:
            return work()
        except Exception as error:
            if not shortage_behind(error):
                raise
        time.sleep(pause)
    return work()
