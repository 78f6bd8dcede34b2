"""Getting requests answered: from the journal if they were before, else by tasks, retried if a worker dies."""

import json
import math
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from featsift.data.ragged import Ragged
from featsift.engine.archive import scores_from_arrow, scores_to_arrow
from featsift.engine.backend import Backend
from featsift.engine.flight import Flight
from featsift.engine.journal import Journal, request_key
from featsift.engine.pool import WorkerLost
from featsift.engine.worker import ComputeTask, Job, RoundTask, ScoreTask
from featsift.errors import RunError
from featsift.scorers.protocol import FoldScores, Subsets
from featsift.strategies.fuse.log import Log
from featsift.strategies.fuse.rounds import Round, Rounds
from featsift.strategies.protocol import Compute

_TASK_SECONDS = 0.1
# With many workers tasks grow, so that the driver has this long for each; but a crash should lose little.
_DRIVER_SECONDS, _LONGEST_TASK_SECONDS = 0.005, 1.5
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


class _Piece(NamedTuple):
    work: Work
    positions: np.ndarray
    crashes: int = 0  # how often a worker died on them


@dataclass(eq=False)
class _Playing:
    turn: Round
    key: bytes
    log: Log | None = None
    losses: int = 0


class Dispatcher(Flight):
    """Each method returns early, with what it has, once `pulse` says so."""

    def __init__(self, job: Job, backend: Backend, journal: Journal, pulse: Callable[[int], bool]) -> None:
        super().__init__(job, backend, pulse)
        self._journal = journal
        self._seconds_each: dict[Any, float] = {}  # by kind of work
        self._playing: deque[_Playing] = deque()
        self._warm = False
        self._cpu_seconds = 0.0
        self.replayed = 0

    def score(self, works: list[Work], evals_left: float = 0) -> None:
        waiting = deque(piece for piece in map(self._replay, works) if len(piece.positions))
        total = unsent = sum(len(piece.positions) for piece in waiting)
        if not total:
            return
        self._await_start(total)
        effort, self._cpu_seconds = works[0].subsets.effort, time.process_time()

        def top_up() -> None:
            nonlocal unsent
            while waiting and len(self._notes) < (workers := self._workers()):
                piece = waiting.popleft()
                size = self._task_size(piece.work.subsets, total, unsent, workers)
                if size < len(piece.positions):
                    waiting.appendleft(piece._replace(positions=piece.positions[size:]))
                positions, each = piece.positions[:size], self._seconds_each.get(effort)
                unsent -= len(positions)
                task = ScoreTask(self._shared, piece.work.subsets.take(positions))
                self._submit(
                    task, piece._replace(positions=positions), expected=each and each * len(positions)
                )

        def finished() -> int:
            return total - unsent - sum(len(piece.positions) for piece in self._notes.values())

        top_up()
        for (work, positions, crashes), result, seconds in self._landings(finished, top_up):
            if isinstance(result, WorkerLost):
                result = self._give_up(result, crashes + 1, work) if len(positions) == 1 else None
            else:
                self._seconds_each[effort] = seconds / len(positions)
            if result is None:  # again, one by one, to find which of them is to blame
                waiting.extendleft(_Piece(work, one, crashes + 1) for one in positions[::-1, None])
                unsent += len(positions)
            top_up()  # first, so that no worker waits for the journal
            if result is not None:
                self._record(work, positions, result)
                self._consider_ray(seconds, seconds / len(positions) * max(unsent, evals_left))

    def score_all_features(self) -> float | None:
        """None if that fails, or is cut short."""
        space = self._job.space
        work = Work(Subsets(space.forced.items, Ragged.of([space.units.items])), np.array([0]))
        self.score([work])
        score = work.values[0].mean() if work.done[0] else np.nan
        return None if np.isnan(score) else float(score)

    def _replay(self, work: Work) -> _Piece:
        """Fill in what the journal has, and return the rest."""
        for batch in self._journal.recall(work.key):
            work.fill(batch["position"].to_numpy(), scores_from_arrow(batch))
        missing = work.wanted[~work.done[work.wanted]]
        self.replayed += len(work.wanted) - len(missing)
        return _Piece(work, missing)

    def _record(self, work: Work, positions: np.ndarray, scores: FoldScores) -> None:
        if self._journal.durable:  # nobody will resume a temporary run
            columns = [positions.astype(np.int64), *scores_to_arrow(scores)]
            self._journal.append(work.key, pa.record_batch(columns, ["position", "fold_scores", "error"]))
        work.fill(positions, scores)

    def _consider_ray(self, task_seconds: float, work_seconds_left: float) -> None:
        if self._job.scorer.recipe is None:  # the compiled scorers release the GIL
            before, self._cpu_seconds = self._cpu_seconds, time.process_time()
            if self._backend.ray_would_pay(task_seconds, self._cpu_seconds - before, work_seconds_left):
                self._backend.move_to_ray(self._users_code)

    def _task_size(self, subsets: Subsets, total: int, left: int, workers: int) -> int:
        """About `_TASK_SECONDS` of work, less towards the end of a batch so that the workers finish together."""
        seconds = min(max(_TASK_SECONDS, _DRIVER_SECONDS * workers), _LONGEST_TASK_SECONDS)
        each = self._seconds_each.get(subsets.effort)
        timely = 1 if each is None else int(seconds / max(each, 1e-9))
        worthwhile = 1 if each is None else int(_TASK_SECONDS / 20 / max(each, 1e-9))
        shares_base = len(subsets.base) or subsets.changes.all_single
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

    def play(self, request: Rounds) -> Log | None:
        for turn in request.rounds:
            label = f"{request.game} {turn.tree} {turn.first} {turn.length}"
            playing = _Playing(turn, request_key(label, turn.rave))
            self._playing.append(playing)
            if found := self._journal.recall(playing.key):
                playing.log = Log.from_arrow(found[0])
                self.replayed += len(playing.log)
            else:
                self._warm_up(request)
                self._submit_round(request, playing, with_history=False)
        oldest, landings = self._playing.popleft(), self._landings()
        while oldest.log is None and (landing := next(landings, None)):
            playing, result, seconds = landing
            if isinstance(result, Log):
                playing.log, self._seconds_each["round"] = result, seconds
                if self._journal.durable:
                    self._journal.append(playing.key, result.to_arrow())
            else:  # its worker died, or does not have the tree
                playing.losses = _count_loss(playing.losses, result)
                self._submit_round(request, playing, with_history=True)
        return oldest.log

    def _submit_round(self, request: Rounds, playing: _Playing, with_history: bool) -> None:
        turn = playing.turn
        history = [Log.joined(request.histories[turn.tree])] if with_history and turn.first else None
        self._workers()
        task = RoundTask(self._shared, request.game, turn, history)
        self._submit(task, playing, (self._shared.key, turn.tree), self._seconds_each.get("round"))

    def _warm_up(self, request: Rounds) -> None:
        """Have each worker prepare the table and load the kernels, which is start-up rather than search."""
        if self._warm:
            return
        self._warm = True
        self._await_start(len(request.histories))
        started = time.perf_counter()
        for tree in range(min(self._workers(), len(request.histories))):
            task = RoundTask(self._shared, request.game, Round(-1 - tree, 0, 1, request.rounds[0].rave))
            self._submit(task, None, (self._shared.key, tree), expected=_TASK_SECONDS)
        for _ in self._landings():
            pass
        self.waited += time.perf_counter() - started

    def compute(self, request: Compute) -> list[np.ndarray] | None:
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
        for index, result, _ in self._landings():
            if isinstance(result, np.ndarray):
                self._journal.append(keys[index], pa.record_batch([result], ["value"]))
                results[index] = result
            else:
                losses[index] = _count_loss(losses[index], result)
                self._submit(replace(tasks[index], job=self._shared), index)
        return [results[index] for index in range(len(keys))] if len(results) == len(keys) else None


def _count_loss(losses: int, result: Any) -> int:
    losses += isinstance(result, WorkerLost)
    if losses >= _MOST_LOSSES:
        raise RunError(
            f"Workers died {losses} times on the same task, most likely for lack of memory. Use fewer jobs or "
            "larger machines, and resume."
        )
    return losses
