"""The back end for one machine: threads that share one worker, since the kernels release the GIL."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from featsift.cancelling import UNWANTED
from featsift.engine.backends.pool import GRACE_SECONDS, Local, Shared, Task, Worker
from featsift.native_threads import BOOSTER_THREADS, openmp


class _Submitted(Future[Any]):
    """Cancelling it while it runs ends it at its next checkpoint, and frees its place meanwhile."""

    def __init__(self, task: Task, replace_thread: Callable[[], None]) -> None:
        super().__init__()
        self.task, self.unwanted, self._replace_thread = task, threading.Event(), replace_thread
        self.thread_is_ours = threading.Lock()  # taken by whichever comes first: the task's end, or the timer

    def cancel(self) -> bool:
        if self.running() and not self.unwanted.is_set():
            self.unwanted.set()
            timer = threading.Timer(GRACE_SECONDS, self._give_up_thread)
            timer.daemon = True
            timer.start()
        return super().cancel()

    def _give_up_thread(self) -> None:
        if self.thread_is_ours.acquire(blocking=False):
            self._replace_thread()


def _run(worker: Worker, task: Task) -> tuple[Any, float]:
    with BOOSTER_THREADS.offering(getattr(task, "threads", 1)):
        return worker.run(task)


# After a segmentation fault no Python code runs, but faulthandler still prints the names of the frames.
_run.__code__ = _run.__code__.replace(
    co_name="a worker thread: if the model crashes, --backend ray isolates it"
)


class ThreadPool:
    """Its threads are daemons, unlike the standard library's, so a model that hangs cannot block the exit."""

    name = "threads"
    started = True

    def __init__(self, size: int) -> None:
        self.size = size
        self._tasks: SimpleQueue[_Submitted | None] = SimpleQueue()
        self._closed = False
        self._worker, self._native = Worker(), openmp()
        for _ in range(size):
            self._add_thread()

    def _add_thread(self) -> None:
        threading.Thread(target=self._work, name="featsift-worker", daemon=True).start()

    def _work(self) -> None:
        self._native.limit(limits=1)
        while (future := self._tasks.get()) is not None:
            if not self._closed and future.set_running_or_notify_cancel():
                UNWANTED.set(future.unwanted)
                try:
                    future.set_result(_run(self._worker, future.task))
                except BaseException as error:  # handed to whoever waits for the result
                    future.set_exception(error)
                if not future.thread_is_ours.acquire(blocking=False):
                    return

    def want(self, n_tasks: int) -> None:
        pass

    def share(self, value: Any, ship: tuple[Any, ...] = ()) -> Shared:
        return Local(value)

    def derive(self, function: Callable[..., Any], *inputs: Shared) -> Shared:
        return Local(function(*(one.get() for one in inputs)))

    def submit(self, task: Task, affinity: Hashable = None, expected: float | None = None) -> Future[Any]:
        future = _Submitted(task, self._add_thread)
        self._tasks.put(future)
        return future

    def close(self) -> None:
        self._closed = True
        for _ in range(self.size):
            self._tasks.put(None)
