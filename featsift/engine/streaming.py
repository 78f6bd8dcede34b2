"""Where a streamed table's pieces are read: in this process, or as Ray tasks."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

from featsift.engine.backends.backend import check_backend
from featsift.engine.backends.ray_session import ray_session
from featsift.io.pieces import Piece, on_this_machine
from featsift.native_threads import n_workers


class Streamer(ExitStack):
    """A context, and an executor for `Pieces`. It starts or joins a Ray only once there is something to read."""

    reserves_cpus = True  # not beside a search, whose actors may hold them all

    def __init__(self, backend: str = "auto", address: str | None = None, n_jobs: int = -1) -> None:
        super().__init__()
        check_backend(backend, address, n_jobs, None)
        if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and backend != "threads":  # under `ray job submit`
            address = address or "auto"
        self._on_ray, self._address, self._n_jobs = backend == "ray" or bool(address), address, n_jobs

    def __call__(self, function: Callable[[Piece], Iterator[Any]], pieces: Sequence[Piece]) -> Iterator[Any]:
        if not self._on_ray:
            return on_this_machine(function, pieces)
        self.enter_context(ray_session(self._address, n_workers(self._n_jobs)))
        from featsift.engine.backends.ray_pieces import on_ray

        return self.enter_context(closing(on_ray(function, pieces, self._n_jobs, self.reserves_cpus)))
