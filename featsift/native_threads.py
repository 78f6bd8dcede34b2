"""The threads of native libraries. BLAS and OpenMP get one each, so that sums keep their order."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any
from weakref import WeakSet

import joblib
from threadpoolctl import ThreadpoolController


def n_workers(n_jobs: int | None) -> int:
    """As scikit-learn reads `n_jobs`. joblib's own answer is about processes, and is 1 inside a process pool."""
    count = n_jobs or 1
    return count if count > 0 else max(joblib.cpu_count() + 1 + count, 1)


@lru_cache(maxsize=1)
def _controller(n_modules: int) -> ThreadpoolController:
    """Finding the native libraries takes longer than a small search, so it is redone only after imports."""
    return ThreadpoolController()


def openmp() -> ThreadpoolController:
    """Its limit belongs to the thread that sets it."""
    return _controller(len(sys.modules)).select(user_api="openmp")


def release_openmp_threads() -> None:
    """End the idle ones that this thread has started.

    GNU OpenMP stops spinning once the process has more of them than cores, which can make a fit three times slower.
    """
    for library in openmp().lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):  # from OpenMP 5.0
            pause(1)  # omp_pause_soft


class _SingleBlas:
    """BLAS's limit is the whole process's: the first user in sets it, and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_controller(len(sys.modules)).limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


SINGLE_BLAS = _SingleBlas()


class _BoosterThreads:
    """How many threads of its own a boosting library may use now.

    LightGBM keeps that number once for the process, and sizes its buffers by it. So work that overlaps must agree:
    the first to begin decides, and the number holds until the last has ended.
    """

    def __init__(self) -> None:
        self.count, self._users, self._lock = 1, 0, threading.Lock()
        self.widened: WeakSet[Any] = WeakSet()  # fitted models that go back to one thread then

    @contextmanager
    def offering(self, count: int) -> Iterator[None]:
        with self._lock:
            self.count = self.count if self._users else count
            self._users += 1
        try:
            yield
        finally:
            if self.count > 1:
                release_openmp_threads()
            with self._lock:
                self._users -= 1
                if not self._users:
                    self.count = 1
                    while self.widened:
                        self.widened.pop().set_params(n_jobs=1)


BOOSTER_THREADS = _BoosterThreads()
