"""Choosing the back end, and moving from threads to Ray when threads turn out not to scale."""

import multiprocessing
import threading
import time
from contextlib import ExitStack
from typing import Any, Self

import joblib

from featsift.engine.pool import Pool
from featsift.engine.ray_session import ray_is_running, ray_session
from featsift.engine.threads import ThreadPool
from featsift.errors import InputError, suggestion
from featsift.native_threads import SINGLE_BLAS

BACKENDS = ("auto", "threads", "ray")
_RAY_START_SECONDS = 8.0
_MEASURING_SECONDS = 3.0


def check_backend(backend: str, address: str | None, n_jobs: int | None, eval_timeout: float | None) -> None:
    if backend not in BACKENDS:
        raise InputError(f"Unknown backend {backend!r}. {suggestion(str(backend), BACKENDS)}")
    if n_jobs == 0:
        raise InputError("n_jobs (--jobs) is 0. Give a number of cores, or -1 for all.")
    if backend == "threads" and address:
        raise InputError("An address names a Ray cluster, but the backend is threads. Drop one of the two.")
    if backend == "threads" and eval_timeout:
        raise InputError(
            "A thread cannot be stopped, so eval_timeout needs Ray. Use the backend auto or ray."
        )


class Backend:
    """A context that holds the current `pool`. Several searches may share it, each on its own thread."""

    def __init__(
        self,
        backend: str = "auto",
        address: str | None = None,
        n_jobs: int | None = -1,
        isolate: bool = False,
    ) -> None:
        self._backend, self._address, self._n_jobs, self._isolate = backend, address, n_jobs or 1, isolate
        self._cores = joblib.cpu_count()
        self.n_local = self._n_jobs if self._n_jobs > 0 else max(self._cores + 1 + self._n_jobs, 1)
        self._stack = ExitStack()
        self._busy = self._computing = 0.0

    def __enter__(self) -> Self:
        # A fit inside somebody else's parallel loop must not start a Ray of its own.
        nested = multiprocessing.parent_process() or threading.current_thread() is not threading.main_thread()
        self._may_move = self._backend == "auto" and not nested and 1 < self.n_local <= self._cores
        asked = self._address or self._isolate or (ray_is_running() and not _inside_ray_worker())
        with ExitStack() as self._stack:
            self._stack.enter_context(SINGLE_BLAS)
            if self._backend == "ray" or (self._backend == "auto" and asked):
                self._start_ray()
            else:
                self.pool: Pool = ThreadPool(self.n_local)
                self._stack.callback(self.pool.close)
            self._stack = self._stack.pop_all()
        self._opened = time.monotonic()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def _start_ray(self) -> None:
        self._may_move = False
        private = self._stack.enter_context(ray_session(self._address, self.n_local))
        from featsift.engine.ray_pool import RayPool

        self.pool = RayPool(self.n_local if private or self._n_jobs > 0 else None, private)
        self._stack.callback(self.pool.close)

    def threads_for_one_of(self, rivals: int) -> int:
        """For a stage with threads of its own. If it may have every core, the system shares them out best."""
        return -1 if self._n_jobs == -1 else max(self.n_local // rivals, 1)

    def observe(self, task_seconds: float, cpu_seconds: float) -> None:
        """Report tasks of a Python model: how long they took in all, and the CPU time meanwhile."""
        self._busy += task_seconds
        self._computing += cpu_seconds

    def reconsider(self, seconds_left: float) -> None:
        """Move to Ray if threads mostly wait for the GIL, and the work left would repay Ray's start."""
        if not self._may_move or self._busy < _MEASURING_SECONDS * self.n_local:
            return
        efficiency = self._computing / self._busy
        # One core's worth or so: a model that sleeps or waits for a server gains nothing from processes.
        held_by_gil = 0.8 / self.n_local < efficiency < 0.8
        worthwhile = (
            max(seconds_left, time.monotonic() - self._opened) * (1 - efficiency) > _RAY_START_SECONDS
        )
        if held_by_gil and worthwhile and threading.current_thread() is threading.main_thread():
            self._start_ray()


def _inside_ray_worker() -> bool:
    import ray

    return ray.get_runtime_context().worker.mode == ray.WORKER_MODE
