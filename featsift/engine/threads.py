"""The back end for one machine: threads that share one worker, since the kernels release the GIL."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from threadpoolctl import ThreadpoolController

from featsift.engine.pool import Local, Shared, Task
from featsift.engine.worker import Worker
from featsift.native_threads import openmp


class ThreadPool:
    """Its threads are daemons, unlike the standard library's, so a model that hangs cannot block the exit."""

    name = "threads"
    started = True

    def __init__(self, size: int) -> None:
        self.size = size
        self._tasks: SimpleQueue[tuple[Task, Future[Any]] | None] = SimpleQueue()
        self._closed = False
        worker, native = Worker(), openmp()
        for _ in range(size):
            threading.Thread(
                target=self._work, args=(worker, native), name="featsift-worker", daemon=True
            ).start()

    def _work(self, worker: Worker, native: ThreadpoolController) -> None:
        native.limit(limits=1)
        while (item := self._tasks.get()) is not None:
            task, future = item
            if not self._closed and future.set_running_or_notify_cancel():
                try:
                    future.set_result(worker.run(task))
                except BaseException as error:  # handed to whoever waits for the result
                    future.set_exception(error)

    def want(self, n_tasks: int) -> None:
        pass

    def share(self, value: Any, ship: tuple[Any, ...] = ()) -> Shared:
        return Local(value)

    def derive(self, function: Callable[..., Any], *inputs: Shared) -> Shared:
        return Local(function(*(one.get() for one in inputs)))

    def submit(self, task: Task, home: Hashable | None = None, expected: float | None = None) -> Future[Any]:
        future: Future[Any] = Future()
        self._tasks.put((task, future))
        return future

    def close(self) -> None:
        self._closed = True
        for _ in range(self.size):
            self._tasks.put(None)
