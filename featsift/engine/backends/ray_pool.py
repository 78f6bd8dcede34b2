"""The back end for a cluster: one Ray actor a CPU, each with a worker, replaced when it dies.

One thread owns all the state here; submissions and Ray's callbacks reach it through a queue.
"""

import gc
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

from featsift.engine.backends import ray_nodes, ray_store
from featsift.engine.backends.pool import GRACE_SECONDS, NodeLost, Shared, Task, Worker, settle
from featsift.errors import RunError
from featsift.shortage import shortage_behind

# Actors beyond the cluster's CPUs wait as pending, which is the demand that the autoscaler sees.
_MOST_PENDING = 1000
_WANT_SECONDS = 5.0
_IDLE_SECONDS = 60.0  # actors that the work has not needed for this long are released
_MOST_FAILED_STARTS = 5
_RESIZE_SECONDS = 0.5
# A task is given to a second actor once it has taken this long, and ten times what was expected.
_PATIENCE_SECONDS = 5.0


class _Actor(Worker):
    def __init__(self) -> None:
        super().__init__()
        gc.set_threshold(10_000)  # at the usual rate, collections take a fifth of the imports' time
        threadpool_limits(1)  # Ray leaves a node's own OMP_NUM_THREADS alone

    def answer(self) -> None:
        pass


@dataclass(eq=False)
class _Submission:
    task: Task
    future: Future[Any]
    affinity: Hashable
    expected: float | None
    started: float = 0.0
    reissued: bool = False
    unwanted_since: float | None = None


@dataclass(eq=False)
class _ActorState:
    actor: Any
    node: ray_nodes.NodeInfo | None = None
    has_worked: bool = False
    stalled: bool = False  # its tasks were late, and went to others as well
    suspect: bool = False  # it has not answered since another actor died
    running: list[_Submission] = field(default_factory=list)

    @property
    def ready(self) -> bool:
        return self.node is not None

    @property
    def usable(self) -> bool:
        return self.ready and not self.stalled and not self.suspect


class RayPool:
    name = "ray"

    def __init__(self, n_actors: int | None, private: bool) -> None:
        """It starts with `n_actors`, or one for each CPU. On a cluster, their number then follows the work."""
        self.size = 0
        self._n_actors, self._private = n_actors, private
        self._release = None if private else ray_nodes.own_release()
        self._wants: dict[int, tuple[float, int]] = {}  # by thread: when, and how many
        self._demands: deque[tuple[float, int]] = deque()
        self._slots: list[_ActorState] = []
        self._queue: deque[_Submission] = deque()
        self._owners: dict[Hashable, _ActorState] = {}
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
        self._wants[threading.get_ident()] = (time.monotonic(), n_tasks)

    def share(self, value: Any, ship: tuple[Any, ...] = ()) -> Shared:
        return ray_store.put(value, ship)

    def derive(self, function: Callable[..., Any], *inputs: Shared) -> Shared:
        return ray_store.derive(function, *inputs)

    def submit(self, task: Task, affinity: Hashable = None, expected: float | None = None) -> Future[Any]:
        entry = _Submission(task, Future(), affinity, expected)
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
                    self._replace_cancelled_actors()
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
                self._fail(f"The Ray cluster failed: {error}")

    def _fail(self, message: str) -> None:
        self._fault = RunError(message)
        for entry in (entry for slot in self._slots for entry in slot.running):
            settle(entry.future, error=self._fault)

    def _resize(self) -> None:
        count = self._n_actors if self._private and self._n_actors else self._actors_needed()
        while len(self._slots) < count:
            slot = _ActorState(self._actor_class.remote())
            self._slots.append(slot)
            self._when_done(ray_nodes.describe(slot.actor), partial(self._on_ready, slot))
        idle = sorted((slot for slot in self._slots if not slot.running), key=lambda slot: slot.ready)
        for slot in idle[: len(self._slots) - count]:
            self._drop(slot)

    def _actors_needed(self) -> int:
        """The most actors that the work could have used at any moment of the last `_IDLE_SECONDS`."""
        now, cpus = time.monotonic(), int(ray.cluster_resources().get("CPU", 0))
        entries = [*self._queue, *(entry for slot in self._slots for entry in slot.running)]
        at_hand = len({entry if entry.affinity is None else entry.affinity for entry in entries})
        wanted = sum(count for when, count in list(self._wants.values()) if now - when < _WANT_SECONDS)
        opening = 0 if self._demands else self._n_actors or cpus
        self._demands.append((now, max(at_hand, wanted, opening, 1)))
        while now - self._demands[0][0] > _IDLE_SECONDS:
            self._demands.popleft()
        return min(max(count for _, count in self._demands), self._n_actors or cpus + _MOST_PENDING)

    def _when_done(self, reference: Any, handle: Callable[[Future[Any]], None]) -> None:
        reference.future().add_done_callback(lambda done: self._events.put(partial(handle, done)))

    def _on_ready(self, slot: _ActorState, done: Future[Any]) -> None:
        if slot not in self._slots:
            return
        if (error := done.exception()) is not None:
            self._drop(slot)
            self._failed_starts += 1
            most = _MOST_FAILED_STARTS + min(len(self._slots), ray.cluster_resources().get("CPU", 0))
            if not self.size and self._failed_starts >= most:
                remedy = (
                    "Free some memory, and resume."
                    if ray_nodes.is_memory_kill(error) or shortage_behind(error)
                    else "Install this version of featsift on every node."
                )
                said = str(error).strip().splitlines()[-1]
                self._fail(f"No worker could start on the Ray cluster. {remedy} Ray said: {said}")
            return
        node = ray_nodes.NodeInfo(*done.result())
        if self._release not in (None, node.release):
            self._fail(
                f"The node {node.name} has featsift {node.release}, but the driver has {self._release}. Install "
                "the same on every node, or take that one out of the cluster."
            )
            return
        slot.node, self._failed_starts = node, 0
        self.size += 1
        self._rebalance()

    def _rebalance(self) -> None:
        """Release some affinities, so that an actor without any gets its share."""
        share, kept = len(self._owners) // self.size, Counter[_ActorState]()
        for affinity, owner in list(self._owners.items()):
            kept[owner] += 1
            if kept[owner] > max(share, 1):
                del self._owners[affinity]

    def _drop(self, slot: _ActorState) -> None:
        self._slots.remove(slot)
        self.size -= slot.ready
        self._evict(slot)
        ray.kill(slot.actor)

    def _evict(self, slot: _ActorState) -> None:
        self._owners = {affinity: owner for affinity, owner in self._owners.items() if owner is not slot}

    def _assign(self) -> None:
        # Newcomers first, or with small batches they would never get a task.
        usable = sorted((slot for slot in self._slots if slot.usable), key=lambda slot: slot.has_worked)
        for _ in range(len(self._queue)):
            entry = self._queue.popleft()
            if entry.future.done():
                continue
            if self._fault:
                settle(entry.future, error=self._fault)
            elif slot := self._slot_for(entry, usable):
                entry.started, slot.has_worked = time.monotonic(), True
                slot.running.append(entry)
                self._when_done(slot.actor.run.remote(entry.task), partial(self._on_result, slot, entry))
            else:
                self._queue.append(entry)

    def _slot_for(self, entry: _Submission, usable: list[_ActorState]) -> _ActorState | None:
        if entry.affinity is None or not usable:
            return next((slot for slot in usable if not slot.running), None)
        if entry.affinity not in self._owners:
            load = Counter(self._owners.values())
            self._owners[entry.affinity] = min(usable, key=lambda slot: load[slot])
        slot = self._owners[entry.affinity]
        # One task waiting behind another hides the round trip.
        return slot if slot.usable and len(slot.running) < 2 else None

    def _on_result(self, slot: _ActorState, entry: _Submission, done: Future[Any]) -> None:
        error = done.exception()
        if error is not None and not isinstance(error, ray.exceptions.RayTaskError):
            self._on_death(slot, error)
        elif slot in self._slots:
            slot.running.remove(entry)
            for following in slot.running:
                following.started = time.monotonic()
            if error and shortage_behind(_cause(error)):  # the next try goes to another actor, if one is free
                self._slots.append(self._slots.pop(self._slots.index(slot)))
            if slot.stalled and not slot.running:
                slot.stalled = False
                self._rebalance()
            settle(entry.future, None if error else done.result(), error and _cause(error))

    def _on_death(self, slot: _ActorState, error: BaseException) -> None:
        """The actor or its node died, or it was killed for memory."""
        if slot not in self._slots:
            return
        self._drop(slot)
        # Others may be dead too without our knowing. A retry that went to them would get the blame.
        for other in self._slots:
            if other.ready and not other.suspect:
                other.suspect = True
                self._when_done(other.actor.answer.remote(), partial(self._on_health_check, other))
        self._queue.extendleft(one for one in slot.running[1:] if not one.reissued)
        for begun in slot.running[:1]:
            if not begun.reissued:
                report = partial(_report_death, begun, slot.node, error, time.monotonic() - begun.started)
                threading.Thread(target=report, name="featsift-ray-death", daemon=True).start()

    def _on_health_check(self, slot: _ActorState, done: Future[Any]) -> None:
        slot.suspect = False
        if (error := done.exception()) is not None:
            self._on_death(slot, error)

    def _replace_cancelled_actors(self) -> None:
        """Replace the actors that hold up the queue with a task that was cancelled."""
        for slot in [one for one in self._slots if one.running and one.running[0].future.cancelled()]:
            first = slot.running[0]
            first.unwanted_since = first.unwanted_since or time.monotonic()
            holds_up = self._queue or any(not one.future.done() for one in slot.running)
            if holds_up and time.monotonic() - first.unwanted_since > GRACE_SECONDS:
                self._drop(slot)
                self._queue.extendleft(one for one in slot.running[1:] if not one.reissued)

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
                    self._queue.appendleft(_Submission(entry.task, entry.future, entry.affinity, None))


def _cause(error: BaseException) -> BaseException:
    """What a task raised, without Ray's wrapping."""
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    if isinstance(error, ray.exceptions.RaySystemError):  # such as a class that the worker cannot import
        return RunError(
            f"A worker could not load its task ({error.client_exc}). Install the same packages on every node."
        )
    if isinstance(error, ray.exceptions.RayError):  # its input went down with a node
        return NodeLost()
    return error


def _report_death(entry: _Submission, node: Any, error: BaseException, seconds: float) -> None:
    if not entry.future.done():
        settle(entry.future, error=ray_nodes.cause_of_death(error, node, seconds))
