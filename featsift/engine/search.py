"""One search from start to answer: drive the strategy within the budget, then choose a subset."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from featsift.engine.answer import MOST_PREFIXES, Choice, Tolerance, choose, has_answer, prefix_sizes
from featsift.engine.archive import ArchiveWriter
from featsift.engine.backend import Backend
from featsift.engine.budget import Budget
from featsift.engine.dispatch import Dispatcher
from featsift.engine.evaluator import Evaluator
from featsift.engine.front import Best
from featsift.engine.journal import Journal
from featsift.engine.racing import Race
from featsift.engine.worker import Job
from featsift.errors import InputError, RunError
from featsift.strategies.fuse.outputs import rave_scores
from featsift.strategies.fuse.rounds import Rounds
from featsift.strategies.protocol import Batch, Problem, Strategy, Verdict

JOURNAL, ARCHIVE = "journal.bin", "archive.arrows"

_MOST_STALE_REQUESTS = 50
_REPORT_SECONDS = 0.1
_MOST_HISTORY = 200  # past this many points, a new size no longer adds one
# What is kept of a time limit for the last step, and how long that step may go on after a signal.
_LAST_STEP_SHARE = 0.15
_LAST_STEP_SECONDS = 5.0
# Past the time limit, how long to wait for a first score, without which there is no answer at all.
_OVERTIME_SECONDS = 60.0


@dataclass(frozen=True)
class Progress:
    evaluations: int
    expected: int | None
    best: float | None  # the best score; during FUSE's rounds, the best reward
    is_reward: bool
    leaders: Callable[[], np.ndarray]  # the columns that look best so far
    workers: int


@dataclass
class Outcome:
    """Sizes count free units."""

    front: dict[int, Best]
    size: int
    size_rule: str  # see Choice.rule
    ranking: np.ndarray
    own_order: bool  # whether the ranking is the strategy's own product
    n_evals: int
    n_replayed: int
    n_failed: int
    first_error: str | None
    stop_reason: str
    seconds: float
    backend: str
    workers: int
    baseline: float | None
    history: list[tuple[float, int, float]]  # seconds, evaluations, best so far
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SearchSettings:
    strategy: Strategy
    seed: int
    tolerance: float | None = None
    racing: bool = False
    baseline: float | None = None  # the score of all features, if stages have since dropped some


def run_search(
    job: Job,
    settings: SearchSettings,
    budget: Budget,
    backend: Backend,
    folder: Path,
    durable: bool,
    watch: Callable[[Progress], None],
) -> Outcome:
    """Resumes if `folder` has a journal."""
    with (
        closing(Journal(folder / JOURNAL, durable)) as journal,
        closing(ArchiveWriter(folder / ARCHIVE)) as archive,
    ):
        return _Search(job, settings, budget, backend, journal, archive, watch).run()


def score_all_features(
    job: Job, budget: Budget, backend: Backend, folder: Path, durable: bool
) -> float | None:
    """For a table other than the one that is searched, so with a journal of its own."""
    with closing(Journal(folder / "baseline.bin", durable)) as journal:
        return Dispatcher(job, backend, journal, lambda _: budget.over() is not None).score_all_features()


class _Search:
    """First the strategy is driven; then, `_concluding`, whatever an answer still needs is scored."""

    def __init__(
        self,
        job: Job,
        settings: SearchSettings,
        budget: Budget,
        backend: Backend,
        journal: Journal,
        archive: ArchiveWriter,
        watch: Callable[[Progress], None],
    ) -> None:
        self._space, self._settings, self._budget, self._backend = job.space, settings, budget, backend
        self._watch = watch
        self._problem = Problem(
            job.space, settings.seed, job.data.n_rows, budget.max_evals, timed=budget.deadline is not None
        )
        self._dispatcher = Dispatcher(job, backend, journal, self._pulse)
        race = Race(job.judge.folds, job.space.n_units) if settings.racing and not job.scorer.recipe else None
        self._evaluator = Evaluator(job.space, self._dispatcher, archive, race)
        self._front = self._evaluator.front
        # False when the forced columns fill the answer by themselves.
        self._has_choice = job.space.max_size > 0 and job.space.target != 0
        self._expected = budget.max_evals or (
            settings.strategy.expected_evals(self._problem) if self._has_choice else 1
        )
        self._tolerance: Tolerance | None = None
        self._verdict: Verdict | None = None
        self._rave: np.ndarray | None = None  # while FUSE's rounds are played
        self._reserve = 0.0 if budget.deadline is None else max(budget.seconds_left(), 0) * _LAST_STEP_SHARE
        self._concluding = False
        self._started = self._reported = time.perf_counter()
        self._history: list[tuple[float, int, float]] = []

    def run(self) -> Outcome:
        evaluator, dispatcher = self._evaluator, self._dispatcher
        baseline = self._score_baseline()
        stop_reason = self._drive()
        dispatcher.abandon()
        seconds, n_driven = self._seconds(), evaluator.n_evals
        self._report(0)
        idle_note = self._idle_note(seconds)
        self._concluding, self._rave = True, None
        ranking = self._conclude()
        self._require_answer()
        choice = self._choice()
        largest = max(self._space.max_size, choice.size)
        return Outcome(
            front={size: best for size, best in sorted(self._front.by_size.items()) if size <= largest},
            size=choice.size,
            size_rule=choice.rule,
            ranking=ranking,
            own_order=evaluator.n_iterations > 0,
            n_evals=n_driven if evaluator.n_iterations else evaluator.n_evals,
            n_replayed=dispatcher.replayed,
            n_failed=evaluator.n_failed,
            first_error=evaluator.first_error,
            stop_reason="interrupted" if self._interrupted else stop_reason,
            seconds=seconds,
            backend=dispatcher.backend_name,
            workers=dispatcher.most_workers or self._backend.pool.size,
            baseline=baseline,
            history=self._history,
            notes=[note for note in (choice.note, idle_note) if note],
        )

    def _score_baseline(self) -> float | None:
        """The score of all features, if a tolerance needs it."""
        if self._settings.tolerance is None:
            return None
        baseline = self._settings.baseline
        if baseline is None:
            baseline = self._dispatcher.score_all_features()
        self._tolerance = Tolerance(None if baseline is None else baseline - self._settings.tolerance)
        self._problem = replace(self._problem, good_enough=self._tolerance.good_enough)
        return baseline

    def _drive(self) -> str:
        """Answer the strategy's requests until something ends the search, and say what."""
        if not self._has_choice:
            return "finished"
        evaluator, limit = self._evaluator, self._budget.max_evals
        reply, stale = None, 0
        with closing(self._settings.strategy.search(self._problem)) as search:
            while stale < _MOST_STALE_REQUESTS:
                try:
                    request = search.send(reply)
                except StopIteration:
                    return "max_evals" if limit is not None and evaluator.n_evals >= limit else "finished"
                if isinstance(request, Verdict):
                    self._verdict, reply = request, None
                    continue
                if reason := self._time_is_up():
                    return reason
                if len(self._space.forced) and not self._verdict and not evaluator.n_evals:
                    evaluator.answer(Batch.of([[]]), self._room())  # the forced columns alone may be best
                before = evaluator.n_evals
                if (reply := self._answer(request)) is None:
                    return self._time_is_up() or "max_evals"
                stale = stale + 1 if evaluator.n_evals == before else 0
        return "nothing_new"

    def _answer(self, request: Any) -> Any:
        evaluator, n_sizes = self._evaluator, len(self._front.by_size)
        if isinstance(request, Rounds) and request.rounds:
            self._rave = request.rounds[-1].rave
        evaluator.evals_left = max((self._expected or 0) - evaluator.n_evals, 0)
        reply = evaluator.answer(request, self._room())
        if reply is None and self._room() > 0 and not (self._settings.racing or self._time_is_up()):
            reply = evaluator.answer(request, self._room())  # the evaluation that was kept back is free again
        if len(self._front.by_size) > n_sizes and len(self._history) < _MOST_HISTORY:
            self._report(0)
        return reply

    def _conclude(self) -> np.ndarray:
        """Score what is still needed for an answer, and return the ranking of the units."""
        space, evaluator = self._space, self._evaluator
        if self._verdict:
            ranking = np.asarray(self._verdict.ranking(), dtype=np.int64)
            sizes = prefix_sizes(space, self._verdict.size(), int(min(MOST_PREFIXES, max(self._room(), 1))))
            evaluator.answer(Batch.of(ranking[:size] for size in sizes), np.inf)
            return ranking
        if not self._has_choice:
            evaluator.answer(Batch.of([[]]), np.inf)
        elif not self._has_answer() and (self._front.by_size or not evaluator.n_failed):
            best_guess = self._front.ranking()[: space.target or space.max_size]
            evaluator.answer(Batch.of([best_guess]), self._room())
        return self._front.ranking()

    def _require_answer(self) -> None:
        """A search that was only cut short may answer with another size; one whose model failed may not."""
        space, scored, error = self._space, bool(self._front.by_size), self._evaluator.first_error
        if not scored and self._interrupted:
            raise KeyboardInterrupt
        if error and not self._has_answer() and not self._budget.over():
            size = f" of {space.target + len(space.forced)} features" if scored and space.target else ""
            raise InputError(
                f"No subset{size} could be scored. The first failure was: {error.splitlines()[-1]}"
            )
        if not scored:
            raise RunError("No subset was scored within the time limit. Raise max_time, or set eval_timeout.")

    def _choice(self) -> Choice:
        own_size = self._verdict.size() if self._verdict and self._concluding else None
        return choose(self._front, self._space, self._tolerance, own_size)

    def _has_answer(self) -> bool:
        return has_answer(self._front, self._space)

    # What is left of the budget

    @property
    def _interrupted(self) -> bool:
        return self._budget.interruption.number is not None

    def _room(self) -> float:
        """Evaluations left. While no subset has an allowed size, the last is kept to make one."""
        evaluator, limit = self._evaluator, self._budget.max_evals
        if limit is None or (self._concluding and evaluator.n_iterations):
            return np.inf
        constrained = self._space.target is not None or self._space.max_size < self._space.n_units
        kept = constrained and not (self._concluding or self._verdict or self._has_answer())
        return max(limit - evaluator.n_evals - kept, 0)

    def _time_is_up(self) -> str | None:
        """The stop reason, if the deadline or a signal ends the present phase."""
        if self._concluding:
            return self._budget.over(early=-self._overtime(), patience=_LAST_STEP_SECONDS)
        if not self._evaluator.n_evals and not self._dispatcher.worker_seconds:
            return self._budget.over(early=-_OVERTIME_SECONDS)
        needs_last_step = self._verdict or not self._has_answer()
        return self._budget.over(early=self._reserve if needs_last_step else 0.0)

    def _overtime(self) -> float:
        if self._has_answer():
            return 0.0
        return _LAST_STEP_SECONDS if self._front.by_size else _OVERTIME_SECONDS

    # Progress

    def _seconds(self) -> float:
        return time.perf_counter() - self._started - self._dispatcher.waited

    def _pulse(self, under_way: int) -> bool:
        """The dispatcher calls this while it waits. True tells it to stop."""
        if time.perf_counter() - self._reported > _REPORT_SECONDS:
            self._report(0 if self._concluding else under_way)
        return self._time_is_up() is not None

    def _report(self, under_way: int) -> None:
        self._reported = time.perf_counter()
        best, n_evals, is_reward = self._best_so_far(), self._evaluator.n_evals, self._rave is not None
        if best is not None and not self._concluding:
            history = self._history
            if len(history) > 1 and history[-1][2] == history[-2][2] == best:
                history.pop()  # a flat stretch needs only its two ends
            history.append((self._seconds(), n_evals, best))
        done = min(n_evals + under_way, self._budget.max_evals or n_evals + under_way)
        self._watch(Progress(done, self._expected, best, is_reward, self._leaders, self._backend.pool.size))

    def _best_so_far(self) -> float | None:
        if self._rave is not None:
            best = float(self._evaluator.best_reward)
        else:
            best = max((one.score for one in self._front.by_size.values()), default=-np.inf)
        return best if np.isfinite(best) else None

    def _leaders(self) -> np.ndarray:
        space = self._space
        if self._rave is not None:
            count = space.target or min(space.max_size, 10)
            return space.columns(np.argsort(-rave_scores(self._rave), kind="stable")[:count])
        if not self._front.by_size:
            return np.zeros(0, int)
        return space.columns(self._front.by_size[self._choice().size].units)

    def _idle_note(self, seconds: float) -> str | None:
        dispatcher, setting = self._dispatcher, self._settings.strategy.widened_by
        workers = dispatcher.most_workers
        if seconds <= 10 or workers <= 2 or not setting or dispatcher.replayed:
            return None
        busy_share = dispatcher.worker_seconds / (seconds * workers)
        if busy_share >= 0.5:
            return None
        return (
            f"The {workers} workers were busy {busy_share:.0%} of the time. A larger {setting} "
            f"(--set {setting}=...) would use more of them."
        )
