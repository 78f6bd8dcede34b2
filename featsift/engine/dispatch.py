"""Getting requests answered: from the journal if they were before, else by tasks, retried if a worker dies."""

import json
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import pyarrow as pa

from featsift.engine.archive import scores_from_arrow, scores_to_arrow
from featsift.engine.backend import Backend
from featsift.engine.journal import Journal, request_key
from featsift.engine.pool import Shared, Task, WorkerLost
from featsift.engine.worker import ComputeTask, Job, RoundTask, ScoreTask
from featsift.errors import InputError, RunError
from featsift.scorers.estimators import parts_of
from featsift.scorers.protocol import FoldScores, Subsets
from featsift.strategies.fuse.log import Log
from featsift.strategies.fuse.rounds import Round, Rounds
from featsift.strategies.protocol import Compute

_TASK_SECONDS = 0.1
_POLL_SECONDS = 0.1
# A subset fails when a worker has died this often with it; other work stops the run after the larger count.
_MOST_CRASHES = 3
_MOST_LOSSES = 10


@dataclass(eq=False)
class Work:
    """The members of a batch that need a score, and the scores as they come in."""

    subsets: Subsets  # the whole batch, whose hash is its key in the journal
    wanted: np.ndarray
    values: np.ndarray = field(init=False)
    done: np.ndarray = field(init=False)
    errors: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.done = np.zeros(len(self.subsets), dtype=bool)
        subsets = self.subsets
        label = f"score {subsets.removes} {subsets.effort and tuple(subsets.effort)}"
        self.key = request_key(label, subsets.base, subsets.changes.starts, subsets.changes.items)

    def fill(self, positions: np.ndarray, scores: FoldScores) -> None:
        if not self.done.any():
            self.values = np.full((len(self.subsets), scores.values.shape[1]), np.nan)
        self.values[positions], self.done[positions] = scores.values, True
        self.errors.update({int(positions[index]): error for index, error in scores.errors.items()})

    def scores(self, positions: np.ndarray) -> FoldScores:
        failed = np.flatnonzero(np.isnan(self.values[positions, 0])).tolist()
        return FoldScores(self.values[positions], {index: self.errors[positions[index]] for index in failed})


class Dispatcher:
    """Each method returns early, with what it has, once `pulse` says so.

    `pulse` is called several times a second with the number of evaluations finished so far in this request.
    """

    def __init__(self, job: Job, backend: Backend, journal: Journal, pulse: Callable[[int], bool]) -> None:
        self._job, self._backend, self._journal, self._pulse = job, backend, journal, pulse
        self._pool = backend.pool
        self._shared = self._share()
        self._flight: dict[Future[Any], Any] = {}
        self._landed: SimpleQueue[Future[Any]] = SimpleQueue()
        self._seconds_each: dict[Any, float] = {}  # by kind of work
        self._warm = False
        self.waited = 0.0  # for workers to start and kernels to load
        self.replayed = 0
        self.most_workers = 0
        self.worker_seconds = 0.0

    def _share(self) -> Shared:
        judge = self._job.judge
        return self._backend.pool.share(
            self._job, ship=(*parts_of(judge.estimator), *parts_of(judge.scoring))
        )

    @property
    def backend_name(self) -> str:
        return self._pool.name

    def _workers(self) -> int:
        """How many are ready, after following the back end if it has moved."""
        pool = self._backend.pool
        if pool is not self._pool and pool.started:
            try:
                self._shared, self._pool = self._share(), pool
            except InputError:  # the model cannot leave this process
                self._backend.pool = self._pool
        self.most_workers = max(self.most_workers, self._pool.size)
        return max(self._pool.size, 1)

    def _await_start(self) -> None:
        started = time.perf_counter()
        while not self._pool.started and not self._pulse(0):
            time.sleep(_POLL_SECONDS / 5)
        self.waited += time.perf_counter() - started

    def _submit(self, task: Task, note: Any, home: Any = None, expected: float | None = None) -> None:
        future = self._pool.submit(task, home, expected)
        self._flight[future] = note
        future.add_done_callback(self._landed.put)

    def _landings(self, finished: Callable[[], int]) -> Iterator[tuple[Any, Any, float]]:
        """(note, result or WorkerLost, seconds) for each task in flight, those submitted meanwhile too."""
        try:
            while self._flight and not self._pulse(finished()):
                try:
                    future = self._landed.get(timeout=_POLL_SECONDS)
                except Empty:
                    yield None, None, 0.0
                    continue
                if future in self._flight:
                    note = self._flight.pop(future)
                    try:
                        result, seconds = future.result()
                    except WorkerLost as lost:
                        result, seconds = lost, 0.0
                    self.worker_seconds += seconds
                    yield note, result, seconds
        finally:
            for future in self._flight:
                future.cancel()
            self._flight.clear()

    def score(self, works: list[Work], evals_left: float = 0) -> None:
        waiting: deque[tuple[Work, np.ndarray, int]] = deque()  # with how often a worker died on them
        for work in works:
            for batch in self._journal.recall(work.key):
                work.fill(batch["position"].to_numpy(), scores_from_arrow(batch))
            missing = work.wanted[~work.done[work.wanted]]
            self.replayed += len(work.wanted) - len(missing)
            waiting.extend([(work, missing, 0)] if len(missing) else [])
        total = left = sum(len(positions) for _, positions, _ in waiting)
        if not total:
            return
        self._pool.want(total)
        self._await_start()
        effort, cpu = works[0].subsets.effort, time.process_time()

        def top_up() -> None:
            nonlocal left
            while waiting and len(self._flight) < (workers := self._workers()):
                work, positions, crashes = waiting.popleft()
                size = self._task_size(work.subsets, total, left, workers)
                waiting.extendleft([(work, positions[size:], crashes)] if size < len(positions) else [])
                positions, each = positions[:size], self._seconds_each.get(effort)
                left -= len(positions)
                task = ScoreTask(self._shared, work.subsets.take(positions))
                self._submit(task, (work, positions, crashes), expected=each and each * len(positions))

        def finished() -> int:
            return total - left - sum(len(note[1]) for note in self._flight.values())

        top_up()
        for note, result, seconds in self._landings(finished):
            if isinstance(result, WorkerLost):
                work, positions, crashes = note
                result = self._give_up(result, crashes + 1, work) if len(positions) == 1 else None
                if result is None:  # one by one, to find which of them is to blame
                    waiting.extendleft((work, one, crashes + 1) for one in positions[::-1, None])
                    left += len(positions)
            elif result is not None:
                self._seconds_each[effort] = seconds / len(note[1])
            top_up()
            if result is not None:
                work, positions, _ = note
                columns = [positions.astype(np.int64), *scores_to_arrow(result)]
                self._journal.append(work.key, pa.record_batch(columns, ["position", "fold_scores", "error"]))
                work.fill(positions, result)
                if self._job.scorer.recipe is None and self._pool.name == "threads":
                    self._backend.observe(seconds, -cpu + (cpu := time.process_time()))
                    self._backend.reconsider(
                        seconds / len(positions) * max(left, evals_left) / self._workers()
                    )

    def _task_size(self, subsets: Subsets, total: int, left: int, workers: int) -> int:
        """About `_TASK_SECONDS` of work, less towards the end of a batch so that the workers finish together."""
        each = self._seconds_each.get(subsets.effort)
        timely = 1 if each is None else int(_TASK_SECONDS / max(each, 1e-9))
        worthwhile = 1 if each is None else int(_TASK_SECONDS / 20 / max(each, 1e-9))
        shares_base = len(subsets.base) or len(subsets.changes.items) == len(subsets)
        grain = max(self._job.scorer.grain if shares_base else 1, worthwhile)
        return max(min(timely, math.ceil(left / workers / 2)), min(grain, math.ceil(total / workers)), 1)

    def _give_up(self, lost: WorkerLost, crashes: int, work: Work) -> FoldScores | None:
        timeout = self._job.eval_timeout
        if timeout is not None and lost.seconds >= timeout and crashes >= 2:
            reason = f"It took longer than eval_timeout ({timeout:g} s)."
        elif crashes >= _MOST_CRASHES:
            reason = f"Its worker process died {crashes} times: the model crashed, or memory ran out."
        else:
            return None
        effort, n_folds = work.subsets.effort, len(self._job.judge.folds)
        return FoldScores(
            np.full((1, min(effort.n_folds, n_folds) if effort else n_folds), np.nan), {0: reason}
        )

    def play(self, request: Rounds) -> list[Log]:
        shared = request_key(repr(request.game), request.rave).hex()
        keys = [request_key(f"{shared} {turn}") for turn in request.rounds]
        logs = {
            index: Log.from_arrow(found[0])
            for index, key in enumerate(keys)
            if (found := self._journal.recall(key))
        }
        self.replayed += sum(map(len, logs.values()))
        if len(logs) < len(keys):
            self._warm_up(request)

        def submit(index: int, with_history: bool) -> None:
            turn = request.rounds[index]
            history = [Log.joined(request.histories[turn.tree])] if with_history and turn.first else None
            task = RoundTask(self._shared, request.game, turn, request.rave, history)
            self._submit(task, index, (self._shared.key, turn.tree), self._seconds_each.get("round"))

        self._workers()
        for index in range(len(keys)):
            if index not in logs:
                submit(index, with_history=False)
        losses: Counter[int] = Counter()
        for index, log, seconds in self._landings(lambda: sum(map(len, logs.values()))):
            if isinstance(log, Log):
                self._journal.append(keys[index], log.to_arrow())
                logs[index], self._seconds_each["round"] = log, seconds
            elif index is not None:
                _count_loss(losses, index, log)
                submit(index, with_history=True)
        return _leading(logs)

    def _warm_up(self, request: Rounds) -> None:
        """Have each worker prepare the table and load the kernels, which is start-up rather than search."""
        if self._warm:
            return
        self._warm = True
        self._pool.want(len(request.rounds))
        self._await_start()
        started = time.perf_counter()
        for tree in range(min(self._workers(), len(request.rounds))):
            task = RoundTask(self._shared, request.game, Round(-1 - tree, 0, 1), request.rave)
            self._submit(task, None, (self._shared.key, tree), expected=_TASK_SECONDS)
        deque(self._landings(lambda: 0), maxlen=0)
        self.waited += time.perf_counter() - started

    def compute(self, request: Compute) -> list[np.ndarray]:
        name = f"{request.function.__module__}.{request.function.__qualname__}"
        keys = [request_key(f"{name} {json.dumps(one, sort_keys=True)}") for one in request.arguments]
        results = {
            index: np.array(found[0]["value"])
            for index, key in enumerate(keys)
            if (found := self._journal.recall(key))
        }
        self._pool.want(len(keys))
        self._workers()
        tasks = [ComputeTask(self._shared, request.function, one) for one in request.arguments]
        for index, task in enumerate(tasks):
            if index not in results:
                self._submit(task, index)
        losses: Counter[int] = Counter()
        for index, result, _ in self._landings(lambda: 0):
            if isinstance(result, np.ndarray):
                self._journal.append(keys[index], pa.record_batch([result], ["value"]))
                results[index] = result
            elif index is not None:
                _count_loss(losses, index, result)
                self._submit(replace(tasks[index], job=self._shared), index)
        return _leading(results)


def _count_loss(losses: Counter[int], index: int, result: Any) -> None:
    losses[index] += isinstance(result, WorkerLost)
    if losses[index] >= _MOST_LOSSES:
        raise RunError(
            f"Workers died {losses[index]} times on the same task, most likely for lack of memory. Use fewer "
            "jobs or larger machines, and resume."
        )


def _leading(results: dict[int, Any]) -> list[Any]:
    """The results before the first gap: a time limit only cuts the sequence short."""
    count = next(index for index in range(len(results) + 1) if index not in results)
    return [results[index] for index in range(count)]
