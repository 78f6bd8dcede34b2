"""Choosing the back end, and moving from threads to Ray when threads turn out not to scale."""

import multiprocessing
import os
import threading
import time
import warnings
from contextlib import ExitStack
from typing import Any, Self

import joblib

from featsift.engine.backends.pool import Pool
from featsift.engine.backends.ray_session import has_ray, ray_is_running, ray_session
from featsift.engine.backends.retrying import RetryingPool, explained
from featsift.engine.backends.threads import ThreadPool
from featsift.errors import InputError, RunError, suggestion
from featsift.native_threads import SINGLE_BLAS, n_workers, release_openmp_threads
from featsift.shortage import MEMORY, shortage_behind

BACKENDS = ("auto", "threads", "ray")
_RAY_START_SECONDS = 8.0
_MEASURING_SECONDS = 3.0
# A model that keeps fewer cores busy than this sleeps or waits for a server, and gains nothing from processes.
_LEAST_CORES_USED = 0.5
_GOOD_EFFICIENCY = 0.8
# With fewer rows, a booster's threads mostly wait for each other; far more are needed if they sleep meanwhile.
_ROWS_A_THREAD, _ROWS_A_SLEEPING_THREAD = 2500, 100_000


def check_backend(backend: str, address: str | None, n_jobs: int | None, eval_timeout: float | None) -> None:
    if backend not in BACKENDS:
        raise InputError(f"Unknown backend {backend!r}. {suggestion(str(backend), BACKENDS)}")
    if n_jobs == 0:
        raise InputError("n_jobs (--jobs) is 0. Give a number of cores, or -1 for all.")
    if backend == "threads" and address:
        raise InputError("An address names a Ray cluster, but the backend is threads. Drop one of the two.")
    if address and "://" in address:
        raise InputError(
            f"The address {address!r} is that of Ray's dashboard or client server. Give the head node's "
            "HOST:PORT (port 6379 by default), or run featsift there with `ray job submit`."
        )
    if backend != "threads" and (backend == "ray" or address or eval_timeout) and not has_ray():
        raise InputError(
            "Ray is not installed; it has no wheel for Intel Macs. Leave out the backend ray, the address and "
            "eval_timeout to work on threads, or: pip install ray"
        )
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
        self.n_local = n_workers(n_jobs)
        self._stack = ExitStack()
        self._busy = self._computing = 0.0

    def __enter__(self) -> Self:
        # A fit inside somebody else's parallel loop must not start a Ray of its own.
        in_ray_worker = ray_is_running() and _inside_ray_worker()
        nested = in_ray_worker or multiprocessing.parent_process() or not _on_main_thread()
        self._may_move = (
            self._backend == "auto" and not nested and 1 < self.n_local <= self._cores and has_ray()
        )
        if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and not nested:  # under `ray job submit`
            self._address = self._address or "auto"
        asked = self._address or self._isolate or (ray_is_running() and not in_ray_worker)
        with ExitStack() as self._stack:
            self._stack.enter_context(SINGLE_BLAS)
            if self._backend == "ray" or (self._backend == "auto" and asked):
                self._start_ray()
            else:
                self.pool: Pool = RetryingPool(ThreadPool(self.n_local))
                self._stack.callback(self.pool.close)
            self._stack = self._stack.pop_all()
        self._opened = time.monotonic()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._stack.close()
        # On the driver itself, as in the final fit. The run folder explains a full disk.
        if isinstance(error, Exception) and (shortage := shortage_behind(error)) and shortage.what == MEMORY:
            raise explained(shortage) from None

    def _start_ray(self) -> None:
        self._may_move = False
        private = self._stack.enter_context(ray_session(self._address, self.n_local))
        from featsift.engine.backends.ray_pool import RayPool

        self.pool = RetryingPool(RayPool(self.n_local if private or self._n_jobs > 0 else None, private))
        self._stack.callback(self.pool.close)

    def threads_for_one_of(self, rivals: int) -> int:
        """For a stage with threads of its own. If it may have every core, the system shares them out best."""
        return -1 if self._n_jobs == -1 else max(self.n_local // rivals, 1)

    def spare_threads(self, n_tasks: int) -> int:
        """For each of so many tasks, if they are all the work there is. An actor of Ray has one core."""
        is_alone = self.pool.name == ThreadPool.name and _on_main_thread()  # no other search runs beside it
        return max(min(self.n_local, self._cores) // n_tasks, 1) if is_alone else 1

    def booster_threads(self, n_tasks: int, n_rows: int) -> int:
        """As many of the spare threads as a fit on so many rows can use."""
        sleeps = os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive"
        useful = n_rows // (_ROWS_A_SLEEPING_THREAD if sleeps else _ROWS_A_THREAD)
        if (count := min(self.spare_threads(n_tasks), useful)) > 1:
            release_openmp_threads()  # those of the user's own earlier fits
        return max(count, 1)

    def ray_would_pay(self, task_seconds: float, cpu_seconds: float, work_seconds_left: float) -> bool:
        """Whether threads mostly wait for the GIL, and the work left would repay Ray's start.

        Call it after each task of a Python model, with the process's CPU time since the task before.
        """
        self._busy += task_seconds
        self._computing += cpu_seconds
        if not self._may_move or self._busy < _MEASURING_SECONDS * self.n_local or not _on_main_thread():
            return False
        efficiency = self._computing / self._busy
        held_by_gil = _LEAST_CORES_USED / self.n_local < efficiency < _GOOD_EFFICIENCY
        # A search of unknown length is taken to be halfway.
        seconds_left = max(work_seconds_left / self.n_local, time.monotonic() - self._opened)
        return held_by_gil and seconds_left * (1 - efficiency) > _RAY_START_SECONDS

    def move_to_ray(self, users_code: tuple[Any, ...]) -> None:
        """Unless the model cannot leave this process, or Ray cannot start: threads are slow, but they work."""
        self._may_move = False
        from featsift.engine.backends.ray_store import can_travel

        if can_travel(users_code):
            try:
                self._start_ray()
            except RunError as error:
                warnings.warn(f"The search stays on threads, which is slower. {error}", stacklevel=2)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _inside_ray_worker() -> bool:
    import ray

    return ray.get_runtime_context().worker.mode == ray.WORKER_MODE
