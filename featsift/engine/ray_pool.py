"""The back end for a cluster: one Ray actor a CPU, each with a worker, replaced when it dies.

One thread owns all the state here; submissions and Ray's callbacks reach it through a queue.
"""

import sys
import sysconfig
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Any

import ray
from ray import cloudpickle
from threadpoolctl import threadpool_limits

from featsift.engine.pool import Shared, Task, WorkerLost
from featsift.engine.worker import Worker
from featsift.errors import InputError, RunError

# Actors beyond the cluster's CPUs wait as pending, which is the demand that the autoscaler sees.
_MOST_PENDING = 16
_MOST_FAILED_STARTS = 5
_RESIZE_SECONDS = 0.5
# A task is given to a second actor once it has taken this long, and ten times what was expected.
_PATIENCE_SECONDS = 5.0


class _Actor(Worker):
    def ready(self) -> None:
        threadpool_limits(1)  # Ray leaves a node's own OMP_NUM_THREADS alone


@dataclass(frozen=True)
class _Stored:
    reference: Any

    @property
    def key(self) -> str:
        return self.reference.hex()

    def get(self) -> Any:
        return ray.get(self.reference)


@dataclass(eq=False)
class _Entry:
    task: Task
    future: Future[Any]
    home: Hashable | None
    expected: float | None
    started: float = 0.0
    reissued: bool = False


@dataclass(eq=False)
class _Slot:
    actor: Any
    ready: bool = False
    stalled: bool = False
    running: list[_Entry] = field(default_factory=list)


def _own_modules(objects: tuple[Any, ...]) -> Iterator[ModuleType]:
    """The modules of these objects that are the user's own files rather than installed packages."""
    installed = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
    for name in {getattr(one, "__module__", None) or "builtins" for one in objects}:
        path = getattr(sys.modules.get(name), "__file__", None) or ""
        ours = name == "__main__" or name.partition(".")[0] == "featsift"
        if path.endswith(".py") and not path.startswith(installed) and "-packages" not in path and not ours:
            yield sys.modules[name]


class RayPool:
    name = "ray"

    def __init__(self, n_actors: int | None, private: bool) -> None:
        """With no number, as many actors as the cluster has CPUs, and some more to make it grow."""
        self.size = 0
        self._n_actors, self._private, self._wanted = n_actors, private, 1
        self._slots: list[_Slot] = []
        self._queue: deque[_Entry] = deque()
        self._homes: dict[Hashable, _Slot] = {}
        self._events: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._failed_starts = 0
        self._fault: Exception | None = None
        self._actor_class = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(_Actor)
        self._thread = threading.Thread(target=self._serve, name="featsift-ray", daemon=True)
        self._thread.start()

    @property
    def started(self) -> bool:
        if self._fault:
            raise self._fault
        return self.size >= ((self._n_actors or 1) if self._private else 1)

    def want(self, n_tasks: int) -> None:
        self._wanted = max(self._wanted, n_tasks)

    def share(self, value: Any, ship: tuple[Any, ...] = ()) -> Shared:
        with ExitStack() as undo:
            for module in _own_modules(ship):
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    undo.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                return _Stored(ray.put(value))
            except TypeError as error:
                raise InputError(
                    f"The model, scoring or a stage cannot be sent to Ray ({str(error.__cause__ or error)[:200]}). "
                    "Keep locks and open files out of it, or use the threads back end."
                ) from None

    def derive(self, function: Callable[..., Any], *inputs: Shared) -> Shared:
        references = [one.reference if isinstance(one, _Stored) else one.get() for one in inputs]
        # A plain task, so that Ray redoes it if its result is lost; with no CPU, as the actors hold them all.
        return _Stored(ray.remote(num_cpus=0, max_retries=10)(function).remote(*references))

    def submit(self, task: Task, home: Hashable | None = None, expected: float | None = None) -> Future[Any]:
        entry = _Entry(task, Future(), home, expected)
        self._events.put(partial(self._queue.append, entry))
        return entry.future

    def close(self) -> None:
        self._events.put(None)
        self._thread.join(timeout=10)
        for slot in self._slots:
            ray.kill(slot.actor)

    def _serve(self) -> None:
        resized = 0.0
        while True:
            try:
                if not self._fault and time.monotonic() - resized > _RESIZE_SECONDS:
                    self._resize()
                    self._reissue_slow_tasks()
                    resized = time.monotonic()
                self._assign()
                event = self._events.get(timeout=_RESIZE_SECONDS)
                if event is None:
                    return
                event()
            except Empty:
                continue
            except Exception as error:  # such as a lost head node: nobody may be left waiting
                self._fault = RunError(f"The Ray cluster failed: {error}")

    def _resize(self) -> None:
        count = self._n_actors
        if count is None:
            cpus = int(ray.cluster_resources().get("CPU", 0))
            count = cpus + min(max(self._wanted - cpus, 0), max(cpus, 2), _MOST_PENDING)
        while len(self._slots) < count:
            slot = _Slot(self._actor_class.remote())
            self._slots.append(slot)
            self._when_done(slot.actor.ready.remote(), partial(self._on_ready, slot))

    def _when_done(self, reference: Any, handle: Callable[[Future[Any]], None]) -> None:
        reference.future().add_done_callback(lambda done: self._events.put(partial(handle, done)))

    def _on_ready(self, slot: _Slot, done: Future[Any]) -> None:
        if done.exception() is not None:
            self._drop(slot)
            self._failed_starts += 1
            if not self.size and self._failed_starts >= _MOST_FAILED_STARTS + len(self._slots):
                self._fault = RunError(
                    "No worker could start on the Ray cluster. Install this version of featsift on every node. "
                    f"Ray said: {str(done.exception()).strip().splitlines()[-1]}"
                )
            return
        slot.ready, self._failed_starts = True, 0
        self.size += 1
        # Free some homes, so that the newcomer gets its share.
        share, kept = len(self._homes) // self.size, Counter[_Slot]()
        for home, owner in list(self._homes.items()):
            kept[owner] += 1
            if kept[owner] > max(share, 1):
                del self._homes[home]

    def _drop(self, slot: _Slot) -> None:
        self._slots.remove(slot)
        self.size -= slot.ready
        self._evict(slot)
        ray.kill(slot.actor)

    def _evict(self, slot: _Slot) -> None:
        self._homes = {home: owner for home, owner in self._homes.items() if owner is not slot}

    def _assign(self) -> None:
        usable = [slot for slot in self._slots if slot.ready and not slot.stalled]
        for _ in range(len(self._queue)):
            entry = self._queue.popleft()
            if entry.future.done():
                continue
            if self._fault:
                _settle(entry.future, error=self._fault)
            elif slot := self._slot_for(entry, usable):
                entry.started = time.monotonic()
                slot.running.append(entry)
                self._when_done(slot.actor.run.remote(entry.task), partial(self._on_result, slot, entry))
            else:
                self._queue.append(entry)

    def _slot_for(self, entry: _Entry, usable: list[_Slot]) -> _Slot | None:
        if entry.home is None or not usable:
            return next((slot for slot in usable if not slot.running), None)
        if entry.home not in self._homes:
            tenants = Counter(self._homes.values())
            self._homes[entry.home] = min(usable, key=lambda slot: tenants[slot])
        slot = self._homes[entry.home]
        return slot if len(slot.running) < 2 else None  # one waiting behind the other hides the round trip

    def _on_result(self, slot: _Slot, entry: _Entry, done: Future[Any]) -> None:
        if slot not in self._slots:
            return
        error = done.exception()
        if error is None or isinstance(error, ray.exceptions.RayTaskError):
            slot.running.remove(entry)
            slot.stalled = False
            _settle(entry.future, None if error else done.result(), getattr(error, "cause", error))
            return
        # The actor or its node died, or it was killed for memory. Only its first task had begun.
        self._drop(slot)
        first, *waiting = slot.running
        self._queue.extendleft(one for one in waiting if not one.reissued)
        if not first.reissued:
            _settle(first.future, error=WorkerLost(time.monotonic() - first.started))

    def _reissue_slow_tasks(self) -> None:
        for slot in self._slots:
            first = slot.running[0] if slot.running else None
            if first is None or first.expected is None or first.reissued:
                continue
            late = time.monotonic() - first.started > max(_PATIENCE_SECONDS, 10 * first.expected)
            if late and any(other.ready and not other.running for other in self._slots):
                slot.stalled = True
                self._evict(slot)
                for entry in slot.running:
                    entry.reissued = True
                    self._queue.appendleft(_Entry(entry.task, entry.future, entry.home, None))


def _settle(future: Future[Any], result: Any = None, error: BaseException | None = None) -> None:
    """The first of two copies of a task decides."""
    if not future.done() and future.set_running_or_notify_cancel():
        future.set_result(result) if error is None else future.set_exception(error)
