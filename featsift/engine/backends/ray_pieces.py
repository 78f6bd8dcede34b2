"""A streamed table's pieces as Ray tasks, whose results come back in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import ray

from featsift.engine.backends.ray_store import Stored, put
from featsift.errors import InputError, RunError
from featsift.io.pieces import Piece

_PENDING = 16  # tasks beyond the cluster's CPUs: the demand that the autoscaler sees
_ATTEMPTS = 4


def _work(function: Stored, piece: Piece) -> Iterator[Any]:
    yield from function.get()(piece)


def on_ray(
    function: Callable[[Piece], Iterator[Any]], pieces: Sequence[Piece], n_jobs: int, reserves_cpus: bool
) -> Generator[Any, None, None]:
    stored = put(function, [function])  # with the user's own code, if a model is in it
    # Ray's own retries have no limit after a kill for memory.
    task = ray.remote(num_cpus=int(reserves_cpus), max_retries=0, scheduling_strategy="SPREAD")(_work)
    under_way: deque[Any] = deque()

    def top_up(first: int) -> None:
        cpus = int(ray.cluster_resources().get("CPU", 0))
        most = n_jobs if n_jobs > 0 else max(cpus + _PENDING * reserves_cpus, 1)
        under_way.extend(task.remote(stored, one) for one in pieces[first + len(under_way) : first + most])

    try:
        for place, piece in enumerate(pieces):
            top_up(place)
            given = 0
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    for number, reference in enumerate(under_way[0]):
                        result = ray.get(reference)
                        if number == given:  # a second attempt repeats the first's results
                            given += 1
                            yield result
                    break
                except ray.exceptions.RayError as error:
                    _raise_if_final(error, piece, attempt)
                    under_way[0] = task.remote(stored, piece)
            under_way.popleft()
    finally:
        for one in under_way:
            ray.cancel(one)


def _raise_if_final(error: Exception, piece: Piece, attempt: int) -> None:
    rows = f"rows {piece.first + 1:,} to {piece.first + piece.n_rows:,}, in {piece.path}"
    if isinstance(error, ray.exceptions.RayTaskError):
        if isinstance(error.cause, InputError):
            raise error.cause from None
        raise RunError(f"A worker failed on {rows}: {str(error).strip().splitlines()[-1]}") from None
    if attempt == _ATTEMPTS:
        raise RunError(
            f"Workers died {attempt} times on {rows} ({type(error).__name__}). Those rows crash the model, or "
            "need more memory: try smaller row groups, or larger nodes."
        ) from None
