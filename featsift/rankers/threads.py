"""The workers of one ranking, with native thread pools held to one thread so that sums keep their order."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from featsift.rankers.protocol import Context


@cache
def _pools(kind: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=kind)  # finding them takes milliseconds


class _SingleBlas:
    """BLAS's limit is the whole process's: the first ranking in sets it, and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_pools("blas").limit(limits=1))
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


_SINGLE_BLAS = _SingleBlas()


@contextmanager
def workers(count: int, seed: int) -> Iterator[Context]:
    inside = threading.local()

    def start() -> None:
        inside.pool = True
        _pools("openmp").limit(limits=1)  # this limit is each thread's own

    pool = ThreadPoolExecutor(count, initializer=start)

    def side_by_side(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        items = list(items)
        # A task that waited for other tasks of its own pool could wait for ever.
        alone = count == 1 or len(items) < 2 or hasattr(inside, "pool")
        return map(function, items) if alone else pool.map(function, items)

    with _SINGLE_BLAS, _pools("openmp").limit(limits=1):
        try:
            yield Context(seed, count, side_by_side)
        finally:
            pool.shutdown(cancel_futures=True)
