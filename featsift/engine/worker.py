"""The worker of both back ends, and the tasks of a search."""

import faulthandler
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context

from featsift.data.dataset import Dataset
from featsift.engine.pool import Shared, Task
from featsift.scorers.choice import ScorerChoice
from featsift.scorers.protocol import FoldScores, Judge, Subsets
from featsift.strategies.fuse.log import Log
from featsift.strategies.fuse.rounds import Forest, Game, Round
from featsift.strategies.space import SearchSpace

# A search holds its job, its scorer and perhaps its trees; this many serve eight searches side by side.
_MOST_HELD = 24


@dataclass(frozen=True)
class Job:
    """What the workers need for one search. It is sent to each node once."""

    data: Dataset
    space: SearchSpace
    judge: Judge
    scorer: ScorerChoice
    config: dict[str, Any]  # scikit-learn's, which is thread-local
    # If given, this is the table, and `data.X` only shows the types of its columns.
    matrix: Shared | None = None
    eval_timeout: float | None = None


class Worker:
    """Runs tasks and keeps what they have in common. Threads share one; each Ray actor has its own."""

    def __init__(self) -> None:
        self._held: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.RLock()

    def run(self, task: Task) -> tuple[Any, float]:
        started = time.perf_counter()
        return task.run(self), time.perf_counter() - started

    def hold(self, key: Hashable, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._held:
                self._held[key] = make()
                if len(self._held) > _MOST_HELD:
                    self._held.popitem(last=False)
            self._held.move_to_end(key)
            return self._held[key]

    def job(self, shared: Shared) -> Job:
        def fetch() -> Job:
            job = shared.get()
            return job if job.matrix is None else replace(job, data=replace(job.data, X=job.matrix.get()))

        return self.hold(shared.key, fetch)


@dataclass(frozen=True)
class ScoreTask:
    job: Shared
    subsets: Subsets

    def run(self, worker: Worker) -> FoldScores:
        job = worker.job(self.job)
        scorer = worker.hold((self.job.key, "scorer"), lambda: job.scorer.build(job.data, job.judge))
        with config_context(**job.config):
            if job.eval_timeout is None or job.scorer.recipe is not None:
                return scorer.score(self.subsets)
            parts = []
            for index in range(len(self.subsets)):
                # A watchdog outside the interpreter: it ends this actor even if the model holds the GIL.
                faulthandler.dump_traceback_later(job.eval_timeout, exit=True, file=2)
                try:
                    parts.append(scorer.score(self.subsets.take(np.array([index]))))
                finally:
                    faulthandler.cancel_dump_traceback_later()
        errors = {index: part.errors[0] for index, part in enumerate(parts) if part.errors}
        return FoldScores(np.vstack([part.values for part in parts]), errors)


@dataclass(frozen=True)
class RoundTask:
    job: Shared
    game: Game
    turn: Round
    history: list[Log] | None = None

    def run(self, worker: Worker) -> Log | None:
        job = worker.job(self.job)
        forest = worker.hold((self.job.key, self.game), lambda: Forest(job.data, job.space, self.game))
        return forest.play(self.turn, self.history)


@dataclass(frozen=True)
class ComputeTask:
    job: Shared
    function: Callable[..., np.ndarray]
    arguments: dict[str, Any]

    def run(self, worker: Worker) -> np.ndarray:
        job = worker.job(self.job)
        return np.asarray(self.function(job.data, job.space, **self.arguments), dtype=np.float64)
