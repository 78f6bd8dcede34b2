"""What a search gives its workers: the job, once, and then tasks."""

import faulthandler
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context

from featsift.data.dataset import Dataset
from featsift.engine.backends.pool import Shared, Worker
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.boosting.scorer import Surrogate
from featsift.scorers.choice import ScorerChoice
from featsift.scorers.protocol import FoldScores, Scorer, Subsets, Trial
from featsift.strategies.protocol import WorkContext, WorkItem
from featsift.strategies.space import SearchSpace


@dataclass(frozen=True)
class Job:
    """What the workers need for one search. It is sent to each node once."""

    data: Dataset
    space: SearchSpace
    validation: CrossValidation
    scorer: ScorerChoice
    config: dict[str, Any]  # scikit-learn's, which is thread-local
    # If given, this is the table, and `data.X` only shows the types of its columns.
    matrix: Shared | None = None
    eval_timeout: float | None = None

    @property
    def users_code(self) -> tuple[Any, ...]:
        """The parts whose code the workers may lack."""
        return self.validation.estimator, self.validation.scoring, self.data.params


def _held_job(worker: Worker, shared: Shared) -> Job:
    def fetch() -> Job:
        job = shared.get()
        return job if job.matrix is None else replace(job, data=replace(job.data, X=job.matrix.get()))

    return worker.hold(shared.key, fetch)


def _held_scorer(worker: Worker, shared: Shared) -> Scorer:
    job = _held_job(worker, shared)
    return worker.hold((shared.key, "scorer"), lambda: job.scorer.build(job.data, job.validation))


@contextmanager
def watchdog(seconds: float | None) -> Iterator[None]:
    """It runs outside the interpreter, so it ends this actor even if the model holds the GIL."""
    if seconds is None:
        yield
        return
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


@dataclass(frozen=True)
class ScoreTask:
    job: Shared
    subsets: Subsets
    threads: int = 1  # that a booster may use

    def run(self, worker: Worker) -> FoldScores:
        job = _held_job(worker, self.job)
        if isinstance(self.subsets.effort, Trial):
            surrogate = worker.hold((self.job.key, "surrogate"), lambda: Surrogate(job.data, job.validation))
            return surrogate.score(self.subsets)
        scorer = _held_scorer(worker, self.job)
        with config_context(**job.config):
            if job.eval_timeout is None or job.scorer.compiled is not None:
                return scorer.score(self.subsets)
            parts = []
            for index in range(len(self.subsets)):
                with watchdog(job.eval_timeout):
                    parts.append(scorer.score(self.subsets.take(np.array([index]))))
        errors = {index: part.errors[0] for index, part in enumerate(parts) if part.errors}
        return FoldScores(np.vstack([part.values for part in parts]), errors)


@dataclass(frozen=True)
class ItemTask:
    job: Shared
    item: WorkItem
    threads: int = 1  # that a booster may use
    spare_threads: int = 1

    def run(self, worker: Worker) -> Any:
        job, own = _held_job(worker, self.job), (self.job.key, "strategy")
        context = WorkContext(
            job.data,
            job.space,
            job.validation,
            lambda key, make: worker.hold((own, key), make),
            lambda: _held_scorer(worker, self.job),
            self.spare_threads,
        )
        limit = job.eval_timeout and (None if self.item.timed_out() is None else job.eval_timeout)
        with config_context(**job.config), watchdog(limit):
            return self.item.run(context)
