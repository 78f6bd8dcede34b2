"""Getting requests answered: from the journal if they were before, else by tasks, retried if a worker dies."""

import math
import re
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from featsift.engine.backends.backend import Backend
from featsift.engine.backends.pool import WorkerLost
from featsift.engine.pending import PendingTasks, gathered
from featsift.engine.worker import ItemTask, Job, ScoreTask
from featsift.errors import RunError
from featsift.models.adapters.estimators import has_one_booster
from featsift.scorers.protocol import Fidelity, FoldScores, Subsets, Trial
from featsift.store.archive import scores_from_arrow, scores_to_arrow
from featsift.store.journal import Journal, request_key
from featsift.strategies.protocol import Compute, WorkItem

_TASK_SECONDS = 0.1
# With many workers tasks grow, so that the driver has this long for each; but a crash should lose little.
_DRIVER_SECONDS, _LONGEST_TASK_SECONDS = 0.005, 1.5
_SHORTEST_TASK_SECONDS = _TASK_SECONDS / 20
_MOST_LOSSES = 10  # of workers to one item, before the run stops
_MOST_CRASHES = 3
_SCREEN_GRAIN = 256  # the surrogate screens about a tenth as many in the time that it spends on their base
_TIMED_OUT = re.compile(r"It took longer than eval_timeout \((.+) s\)\.")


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
        for position in self.errors.keys() & positions.tolist() if self.errors else ():  # tried again since
            del self.errors[position]
        self.errors.update({int(positions[index]): error for index, error in scores.errors.items()})

    def scores(self, positions: np.ndarray) -> FoldScores:
        failed = np.flatnonzero(np.isnan(self.values[positions, 0])).tolist()
        return FoldScores(self.values[positions], {index: self.errors[positions[index]] for index in failed})


class _Part(NamedTuple):
    work: Work
    positions: np.ndarray
    crashes: int = 0  # how often a worker died on them


@dataclass(eq=False)
class _Begun:
    item: WorkItem
    key: bytes
    restore: Callable[[Any], WorkItem] | None
    result: Any = None
    losses: int = 0


def _timeout_key(key: bytes) -> bytes:
    return request_key(f"timed out {key.hex()}")


def _side_by_side(folds: list[FoldScores]) -> FoldScores:
    """One subset's scores from those of its folds. It fails as the first fold that fails."""
    values = np.hstack([fold.values for fold in folds])
    errors = next((fold.errors for fold in folds if fold.errors), {})
    return FoldScores(np.full_like(values, np.nan) if errors else values, errors)


class Dispatcher(PendingTasks):
    """Each method returns early, with what it has, once `should_stop` says so."""

    def __init__(
        self, job: Job, backend: Backend, journal: Journal, should_stop: Callable[[int], bool]
    ) -> None:
        super().__init__(job, backend, should_stop)
        self._journal, self._has_booster = journal, has_one_booster(job.validation.estimator)
        self._seconds_each: dict[Any, float] = {}  # by kind of work
        self._begun: dict[bytes, _Begun] = {}
        self._unsent: deque[_Begun] = deque()
        self._warm: set[type] = set()
        self._cpu_seconds = 0.0
        self.replayed = 0

    def score(self, works: list[Work], evals_left: float = 0) -> None:
        waiting = deque(part for part in map(self._replay, works) if len(part.positions))
        total = unsent = sum(len(part.positions) for part in waiting)
        if not total:
            return
        self.abandon()  # items that were begun ahead
        effort = works[0].subsets.effort
        self._await_start(self._usable_workers(total, effort))
        threads = self._booster_threads(self._usable_workers(total, effort))
        self._cpu_seconds = time.process_time()

        def top_up() -> None:
            nonlocal unsent
            self._pool.want(len(self._pending) * self._n_tasks(effort) + self._usable_workers(unsent, effort))
            while waiting and len(self._pending) < (workers := self._workers()):
                part = waiting.popleft()
                size = self._task_size(part.work.subsets, total, unsent, workers)
                if size < len(part.positions):
                    waiting.appendleft(part._replace(positions=part.positions[size:]))
                unsent -= len(part.positions[:size])
                self._send(part._replace(positions=part.positions[:size]), threads)

        def finished() -> int:
            return total - unsent - sum(len(part.positions) for part in self._pending.values())

        top_up()
        for (work, positions, crashes), result, seconds in self._completions(finished, top_up):
            if isinstance(result, WorkerLost):
                result = self._give_up(result, crashes + 1, work) if len(positions) == 1 else None
            else:
                self._seconds_each[effort] = seconds / len(positions)
            if result is None:  # again, one by one, to find which of them is to blame
                waiting.extendleft(_Part(work, one, crashes + 1) for one in positions[::-1, None])
                unsent += len(positions)
            top_up()  # first, so that no worker waits for the journal
            if result is not None:
                self._record(work, positions, result)
                if not self._is_compiled(effort):  # the compiled scorers release the GIL
                    self._consider_ray(seconds, seconds / len(positions) * max(unsent, evals_left))

    def _send(self, part: _Part, threads: int) -> None:
        """As one task, or as one for each fold. After a crash it goes whole, so that only one worker is at risk."""
        subsets = part.work.subsets.take(part.positions)
        each, n_tasks = self._seconds_each.get(subsets.effort), self._n_tasks(subsets.effort)
        if n_tasks == 1 or len(subsets) > 1 or part.crashes:
            self._submit(
                ScoreTask(self._shared, subsets, threads), part, expected=each and each * len(subsets)
            )
            return
        tasks = (ScoreTask(self._shared, replace(subsets, fold=fold), threads) for fold in range(n_tasks))
        futures = [self._pool.submit(task, expected=each and each / n_tasks) for task in tasks]
        self._await(gathered(futures, _side_by_side), part)

    def _is_compiled(self, effort: Fidelity) -> bool:
        return self._job.scorer.compiled is not None or isinstance(effort, Trial)

    def _grain(self, effort: Fidelity) -> int:
        return _SCREEN_GRAIN if isinstance(effort, Trial) and effort.screen else self._job.scorer.grain

    def _n_folds(self, effort: Fidelity) -> int:
        n_folds = len(self._job.validation.folds)
        return min(effort.n_folds, n_folds) if effort else n_folds

    def _n_tasks(self, effort: Fidelity) -> int:
        """Into how many tasks one subset is cut: a costly model's folds run side by side.

        A pooled score needs all folds at once, and so does `eval_timeout`, which is for a whole subset.
        """
        job, n_folds = self._job, self._n_folds(effort)
        is_cheap = self._is_compiled(effort) or self._seconds_each.get(effort, math.inf) < _TASK_SECONDS / 2
        return 1 if is_cheap or job.validation.pooled or job.eval_timeout else n_folds

    def _booster_threads(self, n_tasks: int) -> int:
        return (
            self._backend.booster_threads(max(n_tasks, 1), self._job.data.n_rows) if self._has_booster else 1
        )

    def _replay(self, work: Work) -> _Part:
        """Fill in what the journal has, and return the rest."""
        for batch in self._journal.recall(work.key):
            work.fill(batch["position"].to_numpy(), scores_from_arrow(batch))
        for position, error in list(work.errors.items()):
            if not _still_holds(error, self._job.eval_timeout):
                work.done[position] = False
                del work.errors[position]
        missing = work.wanted[~work.done[work.wanted]]
        self.replayed += len(work.wanted) - len(missing)
        return _Part(work, missing)

    def _record(self, work: Work, positions: np.ndarray, scores: FoldScores) -> None:
        if self._journal.durable:  # nobody will resume a temporary run
            columns = [positions.astype(np.int64), *scores_to_arrow(scores)]
            self._journal.append(work.key, pa.record_batch(columns, ["position", "fold_scores", "error"]))
        work.fill(positions, scores)

    def _consider_ray(self, task_seconds: float, work_seconds_left: float) -> None:
        before, self._cpu_seconds = self._cpu_seconds, time.process_time()
        if self._backend.ray_would_pay(task_seconds, self._cpu_seconds - before, work_seconds_left):
            self._backend.move_to_ray(self._job.users_code)

    def _usable_workers(self, n_subsets: int, effort: Fidelity) -> int:
        each = self._seconds_each.get(effort)
        share = 1 / self._grain(effort) if each is None else min(each / _SHORTEST_TASK_SECONDS, 1)
        return math.ceil(n_subsets * share) * self._n_tasks(effort)

    def _task_size(self, subsets: Subsets, total: int, left: int, workers: int) -> int:
        """About `_TASK_SECONDS` of work, less towards the end of a batch so that the workers finish together."""
        seconds = min(max(_TASK_SECONDS, _DRIVER_SECONDS * workers), _LONGEST_TASK_SECONDS)
        each = self._seconds_each.get(subsets.effort)
        timely = 1 if each is None else int(seconds / max(each, 1e-9))
        worthwhile = 1 if each is None else int(_SHORTEST_TASK_SECONDS / max(each, 1e-9))
        shares_base = len(subsets.base) or subsets.changes.all_single
        grain = max(self._grain(subsets.effort) if shares_base else 1, worthwhile)
        return max(min(timely, math.ceil(left / workers / 2)), min(grain, math.ceil(total / workers)), 1)

    def _give_up(self, lost: WorkerLost, crashes: int, work: Work) -> FoldScores | None:
        reason = _after_deaths(crashes, lost.seconds, self._job.eval_timeout)
        if reason is None:
            return None
        return FoldScores(np.full((1, self._n_folds(work.subsets.effort)), np.nan), {0: reason})

    def compute(self, request: Compute) -> list[Any] | None:
        wanted = [self._begin(item, request) for item in request.items]
        for item in request.ahead:
            self._begin(item, request)
        if self._unsent and not self._pending:
            self._warm_up()
        self._cpu_seconds = time.process_time()
        self._send_items()
        completions = self._completions(
            lambda: sum(one.result is not None for one in wanted), self._send_items
        )
        for one in wanted:
            while one.result is None:
                if (completion := next(completions, None)) is None:
                    return None
                self._receive(*completion)
                if len(wanted) > 1:
                    self._consider_ray(completion[2], completion[2] * len(self._unsent))
        for one in wanted:
            self._begun.pop(one.key, None)
        return [one.result for one in wanted]

    def abandon(self) -> None:
        super().abandon()
        self._begun.clear()
        self._unsent.clear()

    def _begin(self, item: WorkItem, request: Compute) -> _Begun:
        parts = item.key()
        key = request_key(parts) if isinstance(parts, str) else request_key(*parts)
        if key not in self._begun:
            self._begun[key] = begun = _Begun(item, key, request.restore)
            if found := self._journal.recall(key):
                begun.result = item.from_arrow(found[0])
                self.replayed += item.iterations
            elif self._timed_out_before(key):
                begun.result = item.timed_out()
            else:
                self._unsent.append(begun)
        return self._begun[key]

    def _timed_out_before(self, key: bytes) -> bool:
        limit = self._job.eval_timeout
        return limit is not None and any(
            batch[0][0].as_py() >= limit for batch in self._journal.recall(_timeout_key(key))
        )

    def _warm_up(self) -> None:
        """Preparing the table and loading kernels is start-up rather than search."""
        self._await_start(
            len({one if one.item.affinity is None else one.item.affinity for one in self._begun.values()})
        )
        started, items = time.perf_counter(), [one.item for one in self._begun.values()][: self._workers()]
        for item in items:
            if type(item) not in self._warm and (tiny := item.warm_up()):
                self._submit(ItemTask(self._shared, tiny), None, item.affinity, _TASK_SECONDS)
        self._warm.update(map(type, items))
        for _ in self._completions():
            pass
        self.waited += time.perf_counter() - started

    def _send_items(self) -> None:
        """Two a worker, so that the rest can follow a move to Ray; those with an affinity queue up there."""
        while self._unsent:
            workers, item = self._workers(), self._unsent[0].item
            if item.affinity is None and len(self._pending) >= 2 * workers:
                self._pool.want(len(self._pending) + len(self._unsent))
                return
            expected = self._seconds_each.get(type(item))
            threads = self._booster_threads(len(self._begun)), self._backend.spare_threads(len(self._begun))
            task = ItemTask(self._shared, item, *threads)
            self._submit(task, self._unsent.popleft(), item.affinity, expected)

    def _receive(self, begun: _Begun, result: Any, seconds: float) -> None:
        if result is None and begun.restore is None:
            raise TypeError(f"{type(begun.item).__name__}.run returned nothing.")
        timeout = self._job.eval_timeout
        late = isinstance(result, WorkerLost) and timeout is not None and result.seconds >= timeout
        if late and begun.losses and (instead := begun.item.timed_out()) is not None:
            begun.result = instead
            self._send_items()
            if self._journal.durable:  # with the limit, so that a longer one tries the item again
                self._journal.append(_timeout_key(begun.key), pa.record_batch([[timeout]], ["seconds"]))
            return
        if result is None or isinstance(result, WorkerLost):
            begun.losses += result is not None
            if begun.losses >= _MOST_LOSSES:
                raise RunError(
                    f"Workers died {begun.losses} times on the same task, so the model probably crashes its "
                    "process. Mend that, and resume."
                )
            begun.item = begun.restore(begun.item) if begun.restore else begun.item
            self._unsent.appendleft(begun)
        else:
            begun.result, self._seconds_each[type(begun.item)] = result, seconds
        self._send_items()  # first, so that no worker waits for the journal
        if begun.result is not None and self._journal.durable:
            self._journal.append(begun.key, begun.item.to_arrow(result))


def _after_deaths(deaths: int, seconds: float, eval_timeout: float | None) -> str | None:
    """Why the subset fails, or None if it gets another try. The last try took `seconds`."""
    if eval_timeout is not None and seconds >= eval_timeout and deaths >= 2:
        return f"It took longer than eval_timeout ({eval_timeout:g} s)."
    return f"Its worker process died {deaths} times: the model crashed." if deaths >= _MOST_CRASHES else None


def _still_holds(error: str, eval_timeout: float | None) -> bool:
    """Any failure but a timeout under a shorter limit."""
    timed_out = _TIMED_OUT.fullmatch(error)
    return not timed_out or (eval_timeout is not None and float(f"{eval_timeout:g}") <= float(timed_out[1]))
