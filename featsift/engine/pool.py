"""What the two back ends have in common."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol
from uuid import uuid4

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable

    from featsift.engine.worker import Worker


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


class WorkerLost(Exception):
    """The process that ran a task died, after the task had been with it for `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = seconds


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
        """Say that this many tasks could run side by side."""

    def share(self, value: Any, ship: "tuple[Any, ...]" = ()) -> Shared:
        """`ship` are objects within `value` whose code the workers may lack."""

    def derive(self, function: "Callable[..., Any]", *inputs: Shared) -> Shared:
        """`function` of the inputs' values, made where they are, and made again if it is lost."""

    def submit(
        self, task: Task, home: "Hashable | None" = None, expected: float | None = None
    ) -> "Future[tuple[Any, float]]":
        """Gives the task's result and its seconds, or raises WorkerLost.

        Tasks with the same `home` go to the same worker where possible. One that takes far more than the
        `expected` seconds may be given to a second worker.
        """

    def close(self) -> None: ...
