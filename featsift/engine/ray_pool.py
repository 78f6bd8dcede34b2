"""The back end for a cluster: one Ray actor a CPU, each with a worker, replaced when it dies.

One thread owns all the state here; submissions and Ray's callbacks reach it through a queue.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from featsift.engine import ray_store
from featsift.engine.pool import Shared, Task, WorkerLost
from featsift.engine.worker import Worker
from featsift.errors import RunError

# Actors beyond the cluster's CPUs wait as pending, which is the demand that the autoscaler sees.
_MOST_PENDING = 16
_MOST_FAILED_STARTS = 5
_RESIZE_SECONDS = 0.5
# A task is given to a second actor once it has taken this long, and ten times what was expected.
_PATIENCE_SECONDS = 5.0


class _Actor(Worker):
    def ready(self) -> None:
        threadpool_limits(1)  # Ray leaves a node's own OMP_NUM_THREADS alone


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
    stalled: bool = False  # its tasks were late, and went to others as well
    doubted: bool = False  # it has not answered since another actor died
    running: list[_Entry] = field(default_factory=list)

    @property
    def usable(self) -> bool:
        return self.ready and not self.stalled and not self.doubted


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
        return ray_store.put(value, ship)

    def derive(self, function: Callable[..., Any], *inputs: Shared) -> Shared:
        return ray_store.derive(function, *inputs)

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
                for entry in (entry for slot in self._slots for entry in slot.running):
                    _settle(entry.future, error=self._fault)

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
        self._rebalance()

    def _rebalance(self) -> None:
        """Free some homes, so that an actor without any gets its share."""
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
        usable = [slot for slot in self._slots if slot.usable]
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
        # One task waiting behind another hides the round trip.
        return slot if slot.usable and len(slot.running) < 2 else None

    def _on_result(self, slot: _Slot, entry: _Entry, done: Future[Any]) -> None:
        error = done.exception()
        if error is not None and not isinstance(error, ray.exceptions.RayTaskError):
            self._on_death(slot)
        elif slot in self._slots:
            slot.running.remove(entry)
            if slot.stalled and not slot.running:
                slot.stalled = False
                self._rebalance()
            _settle(entry.future, None if error else done.result(), error and _cause(error))

    def _on_death(self, slot: _Slot) -> None:
        """The actor or its node died, or it was killed for memory."""
        if slot not in self._slots:
            return
        self._drop(slot)
        # Others may be dead too without our knowing. A retry that went to them would get the blame.
        for other in self._slots:
            if other.ready and not other.doubted:
                other.doubted = True
                self._when_done(other.actor.ready.remote(), partial(self._on_roll_call, other))
        self._queue.extendleft(one for one in slot.running[1:] if not one.reissued)
        for begun in slot.running[:1]:
            if not begun.reissued:
                _settle(begun.future, error=WorkerLost(time.monotonic() - begun.started))

    def _on_roll_call(self, slot: _Slot, done: Future[Any]) -> None:
        slot.doubted = False
        if done.exception() is not None:
            self._on_death(slot)

    def _reissue_slow_tasks(self) -> None:
        for slot in self._slots:
            first = slot.running[0] if slot.running else None
            if first is None or first.expected is None or first.reissued:
                continue
            late = time.monotonic() - first.started > max(_PATIENCE_SECONDS, 10 * first.expected)
            if late and any(other.usable and not other.running for other in self._slots):
                slot.stalled = True
                self._evict(slot)
                for entry in slot.running:
                    entry.reissued = True
                    self._queue.appendleft(_Entry(entry.task, entry.future, entry.home, None))


def _cause(error: BaseException) -> BaseException:
    """What a task raised, without Ray's wrapping."""
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    if isinstance(error, ray.exceptions.RaySystemError):  # such as a class that the worker cannot import
        return RunError(
            f"A worker could not load its task ({error.client_exc}). Install the same packages on every node."
        )
    if isinstance(error, ray.exceptions.RayError):  # its input went down with a node
        return WorkerLost(0.0)
    return error


def _settle(future: Future[Any], result: Any = None, error: BaseException | None = None) -> None:
    """The first of two copies of a task decides."""
    if not future.done() and future.set_running_or_notify_cancel():
        future.set_result(result) if error is None else future.set_exception(error)
