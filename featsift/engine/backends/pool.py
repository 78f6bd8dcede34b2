"""What the two back ends have in common."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol
from uuid import uuid4

from featsift.shortage import shortage_behind

# A search holds its job, its scorer and up to three things of its strategy's; this serves eight side by side.
_MOST_HELD = 40
# A worker is replaced if it is still busy with a task this long after that was cancelled.
GRACE_SECONDS = 1.0


class Shared(Protocol):
    """A value that tasks refer to instead of carrying it."""

    @property
    def key(self) -> str: ...

    def get(self) -> Any: ...


@dataclass(frozen=True)
class Local:
    """A `Shared` that is simply here."""

    value: Any
    key: str = field(default_factory=lambda: uuid4().hex)

    def get(self) -> Any:
        return self.value


class Task(Protocol):
    """A piece of work. It may be run twice, so its result depends on its fields alone."""

    def run(self, worker: "Worker") -> Any: ...


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: Any = None


class Worker:
    """Runs tasks and keeps what they have in common. Threads share one; each Ray actor has its own."""

    def __init__(self) -> None:
        self._held: OrderedDict[Hashable, _Slot] = OrderedDict()
        self._lock = threading.Lock()

    def run(self, task: Task) -> tuple[Any, float]:
        started = time.perf_counter()
        try:
            return task.run(self), time.perf_counter() - started
        except Exception as error:
            if not (shortage := shortage_behind(error)):
                raise
        with self._lock:
            self._held.clear()  # it makes room, and the task may have left its state half changed
        raise shortage  # out here, so that no traceback keeps the task's arrays alive

    def hold(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What `make` gives, made once. Only those who need the same key wait meanwhile."""
        with self._lock:
            slot = self._held.setdefault(key, _Slot())
            self._held.move_to_end(key)
            if len(self._held) > _MOST_HELD:
                self._held.popitem(last=False)
        with slot.lock:
            if slot.value is None:
                slot.value = make()
            return slot.value


class WorkerLost(Exception):
    """The process that ran a task crashed or was ended, after the task had been with it for `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = seconds


class NodeLost(Exception):
    """A task's node, or the one that held its input, is gone."""


def settle(future: Future[Any], result: Any = None, error: BaseException | None = None) -> None:
    """Unless it was cancelled, or another copy of its task came first."""
    with suppress(InvalidStateError):
        future.set_result(result) if error is None else future.set_exception(error)


class Pool(Protocol):
    """Workers. Any thread may submit to them."""

    name: str

    @property
    def size(self) -> int:
        """How many are ready now."""

    @property
    def started(self) -> bool:
        """Whether those that are worth waiting for are ready."""

    def want(self, n_tasks: int) -> None:
        """Say that this thread has work for so many workers. That holds for a few seconds."""

    def share(self, value: Any, ship: tuple[Any, ...] = ()) -> Shared:
        """`ship` are objects within `value` whose code the workers may lack."""

    def derive(self, function: Callable[..., Any], *inputs: Shared) -> Shared:
        """`function` of the inputs' values, made where they are, and made again if it is lost."""

    def submit(
        self, task: Task, affinity: Hashable = None, expected: float | None = None
    ) -> Future[tuple[Any, float]]:
        """Gives the task's result and its seconds, or raises WorkerLost.

        Tasks with the same `affinity` go to the same worker where possible. One that takes far more than the
        `expected` seconds may be given to a second worker.
        """

    def close(self) -> None: ...
