"""Where a streamed table's pieces are read: in this process, or on Ray Data."""

import logging
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from featsift.engine.backends.backend import check_backend
from featsift.engine.backends.ray_session import ray_session
from featsift.errors import InputError, RunError
from featsift.io.pieces import Piece, on_this_machine
from featsift.native_threads import n_workers

_NO_USAGE = "RAY_DATA_USAGE_DISABLED"


class Streamer(ExitStack):
    """A context, and an executor for `Pieces`. It starts or joins a Ray only once there is something to read."""

    def __init__(self, backend: str = "auto", address: str | None = None, n_jobs: int = -1) -> None:
        super().__init__()
        check_backend(backend, address, n_jobs, None)
        if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and backend != "threads":  # under `ray job submit`
            address = address or "auto"
        self._on_ray, self._address, self._n_jobs = backend == "ray" or bool(address), address, n_jobs

    def __call__(self, function: Callable[[Piece], Iterator[Any]], pieces: Sequence[Piece]) -> Iterator[Any]:
        if not self._on_ray:
            return on_this_machine(function, pieces)
        if _NO_USAGE not in os.environ:  # or Ray Data collects usage data, and asks localhost:9090 for more
            os.environ[_NO_USAGE] = "1"
            self.callback(os.environ.pop, _NO_USAGE)
        self.enter_context(ray_session(self._address, n_workers(self._n_jobs)))
        return _on_ray_data(function, pieces, self._n_jobs)


def _on_ray_data(
    function: Callable[[Piece], Iterator[Any]], pieces: Sequence[Piece], n_jobs: int
) -> Iterator[Any]:
    import ray.data

    from featsift.engine.backends.ray_store import put

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    stored = put(function, [function])  # with the user's own code, if a model is in it
    items = [{"piece": pickle.dumps(piece)} for piece in pieces]
    try:
        dataset = ray.data.from_items(items, override_num_blocks=len(items))
    except ImportError as error:  # it wants a later pyarrow than the rest of featsift does
        raise InputError(f"Ray Data cannot stream the table: {error}") from None
    dataset.context.execution_options.preserve_order = True
    dataset.context.enable_progress_bars = False
    dataset.context.target_max_block_size = 2**23
    # The tasks reserve no CPU, since a search's actors may hold them all.
    size = n_jobs if n_jobs > 0 else max(int(ray.cluster_resources().get("CPU", 0)), 1)
    results = dataset.map_batches(
        partial(_pickled_results, stored.get),
        batch_size=None,
        num_cpus=0,
        compute=ray.data.TaskPoolStrategy(size=size),
    )
    try:
        for row in results.iter_rows():
            result = pickle.loads(row["result"])
            if isinstance(result, InputError):
                raise result
            yield result
    except ray.exceptions.RayError as error:
        raise RunError(f"Ray Data could not read the table: {str(error).strip().splitlines()[-1]}") from None


def _pickled_results(
    fetch: Callable[[], Any], block: dict[str, np.ndarray]
) -> Iterator[dict[str, np.ndarray]]:
    def line(result: Any) -> dict[str, np.ndarray]:
        return {"result": np.array([pickle.dumps(result)], dtype=object)}

    try:
        for piece in block["piece"]:
            yield from map(line, fetch()(pickle.loads(piece)))
    except InputError as error:  # Ray would wrap it in a traceback
        yield line(error)
