"""One search from start to answer: drive the strategy within the budget, then choose a subset."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from featsift.data.ragged import Ragged
from featsift.engine.budget import NO_SIGNAL
from featsift.engine.dispatch import Dispatcher
from featsift.engine.evaluator import Evaluator
from featsift.engine.front import Best, Choice, Front, Tolerance, choose, has_answer
from featsift.engine.guess import MOST_GUESSED, filter_scores, guessed_size
from featsift.engine.outcome import Status, facts_of_job, facts_of_verdict, point_of
from featsift.engine.prefixes import (
    MOST_PREFIXES,
    prefix_batch,
    ranking_of,
    size_of,
    spread_sizes,
    with_prefixes,
)
from featsift.engine.racing import ModelRace
from featsift.engine.session import Session
from featsift.engine.worker import Job
from featsift.errors import InputError, RunError
from featsift.events import NewBest
from featsift.scorers.choice import model_traits
from featsift.scorers.protocol import Effort, Subsets
from featsift.store.archive import ARCHIVE, ArchiveWriter
from featsift.store.journal import JOURNAL, Journal
from featsift.store.result import Result
from featsift.strategies.protocol import Batch, Call, Compute, Problem, Strategy, Verdict, beats

_MOST_STALE_REQUESTS = 50
_REPORT_SECONDS = 0.1
_MOST_HISTORY = 200  # past this many points, a new size no longer adds one
# What is kept of a time limit for the last step, and how long that step may go on after a signal.
_LAST_STEP_SHARE = 0.15
_LAST_STEP_SECONDS = 5.0
_OVERRUN_SHARE = 0.08  # of a time limit, for the last step if there is no answer without it
_ROUGH_ROWS = 2000
_ROUGH = Effort(n_folds=1, n_rows=_ROUGH_ROWS)
# Past the time limit, how long to wait for a first score, without which there is no answer at all.
_OVERTIME_SECONDS = 60.0


@dataclass(frozen=True)
class SearchSettings:
    strategy: Strategy | None  # None: there is no time to search, so only guess
    tolerance: float | None = None
    racing: bool = False
    baseline: float | None = None  # the score of all features, which a tolerance needs
    shortlist: tuple[str, ...] = ()  # the columns that a guess puts first
    journal: str = JOURNAL  # one holds the scores of one model
    tells_bests: bool = True


class Ending(NamedTuple):
    stop_reason: str
    ranking: np.ndarray  # of the units
    n_evals: int
    seconds: float


def run_search(
    job: Job,
    settings: SearchSettings,
    session: Session,
    watch: Callable[[Status], None],
    driver: "type[Driver]",
    **known: Any,
) -> Result:
    """Resumes if the folder has a journal. `known` are the Result's fields that the engine lacks."""
    name = settings.journal if settings.strategy else "guess.bin"  # its columns are not the search's
    with session.journal(name) as journal, closing(ArchiveWriter(session.folder.path / ARCHIVE)) as archive:
        return Result(**known, **driver(job, settings, session, journal, archive, watch).run())


def score_all_features(job: Job, session: Session) -> float | None:
    """None if that fails, or is cut short."""
    every = Subsets(job.space.forced.items, Ragged.of([job.space.units.items]))
    (work,) = session.score(job, [every], "baseline.bin")
    return float(work.values[0].mean()) if work.done[0] and not work.errors else None


class Driver:
    """First the strategy is driven; then, `_concluding`, whatever an answer still needs is scored."""

    def __init__(
        self,
        job: Job,
        settings: SearchSettings,
        session: Session,
        journal: Journal,
        archive: ArchiveWriter,
        watch: Callable[[Status], None],
    ) -> None:
        budget, backend = self._budget, self._backend = session.budget, session.backend
        self._job, self._space, self._settings, self._watch = job, job.space, settings, watch
        self._tolerance = None
        if settings.tolerance is not None:
            self._tolerance = Tolerance(
                None if settings.baseline is None else settings.baseline - settings.tolerance
            )
        self._problem = Problem(
            job.space,
            job.validation.seed,
            job.data.n_rows,
            budget.max_evals,
            self._tolerance and self._tolerance.good_enough,
            timed=budget.deadline is not None,
            quick_model=model_traits(job.validation.estimator, job.data).quick,
        )
        self._dispatcher = Dispatcher(job, backend, journal, self._should_stop)
        race = (
            ModelRace(job.validation.folds, job.space.n_units)
            if settings.racing and not job.scorer.compiled
            else None
        )
        self._evaluator = Evaluator(job.space, self._dispatcher, archive, race)
        # False when the forced columns fill the answer by themselves.
        self._has_choice = job.space.max_size > 0 and job.space.target != 0
        self._verdict = Verdict(prefixes=())
        self._seconds_given = 0.0 if budget.deadline is None else max(budget.seconds_left(), 0)
        self._reserve = self._seconds_given * _LAST_STEP_SHARE
        self._is_compiled, self._notes = job.scorer.compiled is not None, list[str]()
        self._rough: Best | None = None
        self._concluding = False
        self._expected: int | None = None
        self._n_earlier = 0  # evaluations that progress counts, but that were another evaluator's
        self._started = self._reported = time.perf_counter()
        self._history: list[tuple[float, int, float]] = []
        self._on_best, self._best_told = session.on_best, -np.inf

    def run(self) -> dict[str, Any]:
        """Gives its part of the Result."""
        evaluator, dispatcher = self._evaluator, self._dispatcher
        stop_reason, ranking, n_evals, seconds = self._search()
        self._require_answer()
        self._tell_new_best()
        choice = self._choice()
        largest = max(self._space.max_size, choice.size)
        front = [best for size, best in sorted(self._front.by_size.items()) if size <= largest]
        notes = [
            self._failure_note(),
            self._verdict.note,
            *self._notes,
            choice.note,
            self._idle_note(seconds),
        ]
        return {
            **facts_of_job(self._job),
            **facts_of_verdict(self._verdict, ranking, self._job),
            "front": [point_of(best, self._job) for best in front],
            "size": choice.size + len(self._space.forced),
            "size_rule": choice.rule,
            "baseline_score": self._settings.baseline,
            "own_order": evaluator.n_iterations > 0,
            "evaluations": n_evals,
            "replayed": dispatcher.replayed,
            "failures": evaluator.n_failed,
            "first_error": evaluator.first_error,
            "stop_reason": "interrupted" if self._interrupted else stop_reason,
            "search_seconds": seconds,
            "history": self._history,
            "history_is_reward": self._verdict.best_reward is not None,
            "backend": dispatcher.backend_name,
            "workers": dispatcher.most_workers or self._backend.pool.size,
            "notes": [note for note in notes if note],
        }

    @property
    def _front(self) -> Front:
        return self._evaluator.front

    def _search(self) -> Ending:
        strategy = self._settings.strategy if self._has_choice else None
        expected = self._budget.max_evals or (strategy.expected_evals(self._problem) if strategy else 1)
        self._expected = expected and self._n_earlier + expected
        self._concluding, self._verdict, evaluator = False, Verdict(prefixes=()), self._evaluator
        stop_reason = self._drive()
        self._dispatcher.abandon()
        seconds, n_driven = self._seconds(), evaluator.n_evals
        self._report(0)
        self._concluding = True
        ranking = self._conclude(stop_reason)
        return Ending(
            stop_reason, ranking, n_driven if evaluator.n_iterations else evaluator.n_evals, seconds
        )

    def _failure_note(self) -> str | None:
        count, reason = self._evaluator.n_failed, (self._evaluator.first_error or "").rpartition("\n")[2]
        return (
            f"{count:,} subset(s) could not be scored and rank last. The first: {reason}" if count else None
        )

    def _drive(self) -> str:
        """Answer the strategy's requests until something ends the search, and say what."""
        if not self._has_choice:
            return "finished"
        if self._settings.strategy is None:
            return "max_time"
        evaluator, limit = self._evaluator, self._budget.max_evals
        reply, stale = None, 0
        with closing(with_prefixes(self._settings.strategy.search(self._problem), self._problem)) as search:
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
                if len(self._space.forced) and not self._scores_at_end and not evaluator.n_evals:
                    evaluator.answer(Batch.of([[]]), self._room())  # the forced columns alone may be best
                before = self._n_new()
                if (reply := self._answer(request)) is None:
                    return self._time_is_up() or "max_evals"
                stale = 0 if self._n_new() > before else stale + (not isinstance(request, Compute))
        return "nothing_new"

    def _n_new(self) -> int:
        """Subsets that cost too much are progress too, unless a budget would let them go on for ever."""
        return self._evaluator.n_evals + (0 if self._budget.max_evals else self._evaluator.n_too_costly)

    def _answer(self, request: Any) -> Any:
        evaluator, n_sizes = self._evaluator, len(self._front.by_size)
        evaluator.evals_left = max((self._expected or 0) - self._n_earlier - evaluator.n_evals, 0)
        reply = evaluator.answer(request, self._room())
        if reply is None and self._room() > 0 and not (self._settings.racing or self._time_is_up()):
            reply = evaluator.answer(request, self._room())  # the evaluation that was kept back is free again
        if len(self._front.by_size) > n_sizes and len(self._history) < _MOST_HISTORY:
            self._report(0)
        self._tell_new_best()
        return reply

    def _tell_new_best(self) -> None:
        """Only between requests, so that no timing shows in the sequence."""
        size = self._front.best_size(self._space.n_units)
        if size is None or self._problem.steered or not self._settings.tells_bests:
            return
        if beats((best := self._front.by_size[size]).score, self._best_told):
            self._best_told = best.score
            self._on_best(NewBest(tuple(point_of(best, self._job).features), best.score))

    def _conclude(self, stop_reason: str) -> np.ndarray:
        """Score what is still needed for an answer, and return the ranking of the units."""
        space, evaluator, front = self._space, self._evaluator, self._front
        if not self._has_choice:
            evaluator.answer(Batch.of([[]]), np.inf)
            return front.ranking()
        # One that was cut short among its prefixes, and has no size of its own, needs a guess at the size.
        if self._has_own_answer or (self._verdict.ranking is not None and stop_reason == "finished"):
            ranking, size = ranking_of(self._verdict, space), size_of(self._verdict, space)
            decided = size is not None and space.target is None and not self._tolerance
            if self._scores_at_end:
                sizes = spread_sizes(space, size, int(min(MOST_PREFIXES, max(self._room(), 1))))
                evaluator.answer(prefix_batch(space.affordable(ranking), sizes), np.inf)
            elif decided or not self._has_answer() or stop_reason == "max_time":
                self._offer(ranking, MOST_GUESSED if size is None else size, insist=decided)
            return ranking
        # A search that has not tried every unit knows only the first of the table.
        cut_early = stop_reason in ("max_time", "max_evals") and not front.has_tried_all
        guess = self._guess() if cut_early or stop_reason == "max_time" else None
        ranking = guess[0] if guess and cut_early else front.ranking()
        if not self._has_answer() and stop_reason != "max_time" and (front.by_size or not evaluator.n_failed):
            evaluator.answer(Batch.of([self._prefix(ranking, space.max_size)]), self._room())
        elif not self._has_answer() and not cut_early:
            self._offer(ranking, MOST_GUESSED)
        if guess:
            self._offer(*guess)
        return ranking if cut_early else front.ranking()

    def _guess(self) -> tuple[np.ndarray, int] | None:
        """A ranking and a size."""
        space, settings = self._space, self._settings
        done = self._dispatcher.compute(Compute([Call("guess", filter_scores, {"seed": self._problem.seed})]))
        if done is None:
            return None
        listed = np.isin(np.arange(space.n_units), space.units_of(settings.shortlist, "the stages"))
        return np.lexsort((-done[0], ~listed)), guessed_size(done[0])

    def _prefix(self, ranking: np.ndarray, size: int) -> np.ndarray:
        return self._space.affordable(ranking)[: self._space.target or min(size, self._space.max_size)]

    def _offer(self, ranking: np.ndarray, size: int, insist: bool = False) -> None:
        """Put a prefix in the front, if it beats the subset of its size that is there, or if we `insist`."""
        units, by_size = self._prefix(ranking, size), self._front.by_size
        if len(units) in by_size and np.array_equal(by_size[len(units)].units, np.sort(units)):
            return
        self._score_roughly_if_late(units)
        best = self._evaluator.score_aside(units) or self._rough_in_time()
        if best and (insist or len(units) not in by_size or beats(best.score, by_size[len(units)].score)):
            by_size[len(units)] = best
        self._rough = None

    def _score_roughly_if_late(self, units: np.ndarray) -> None:
        """In case the real score comes too late."""
        is_quick = self._is_compiled or self._problem.steered
        is_tall = self._problem.timed and self._problem.n_rows > _ROUGH_ROWS  # any real score may come late
        if (is_tall or self._budget.over(early=2 * self._reserve)) and not (is_quick or self._has_answer()):
            self._rough = self._evaluator.score_aside(units, _ROUGH)

    def _rough_in_time(self) -> Best | None:
        if not (self._rough and self._time_is_up()):
            return None
        self._notes.append("Time ran out, so the score is a rough one: of one fold, on a sample of its rows.")
        return self._rough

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

    def _own_choice(self) -> Choice | None:
        size = size_of(self._verdict, self._space) if self._concluding else None
        return None if size is None else Choice(size, self._verdict.size_rule)

    def _choice(self) -> Choice:
        tolerance = None if self._problem.steered else self._tolerance
        return choose(self._front, self._space, tolerance, self._own_choice())

    @property
    def _scores_at_end(self) -> bool:
        """Whether the strategy's product is a ranking, of which nothing is scored until it has ended."""
        return self._verdict.ranking is not None and self._verdict.prefixes is None

    @property
    def _has_own_answer(self) -> bool:
        """Whether the verdict gives an answer however the search ends."""
        return self._scores_at_end or self._verdict.size is not None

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
        kept = constrained and not (self._concluding or self._has_own_answer or self._has_answer())
        return max(limit - evaluator.n_evals - kept, 0)

    def _time_is_up(self) -> str | None:
        """The stop reason, if the deadline or a signal ends the present phase."""
        if self._concluding:
            is_urgent = self._budget.interruption.number != NO_SIGNAL or self._front.by_size
            return self._budget.over(-self._overtime(), patience=_LAST_STEP_SECONDS if is_urgent else np.inf)
        return self._budget.over(early=self._reserve)

    def _overtime(self) -> float:
        if self._has_answer():
            return self._seconds_given * _OVERRUN_SHARE / 2
        return self._seconds_given * _OVERRUN_SHARE if self._rough else _OVERTIME_SECONDS

    # Progress

    def _seconds(self) -> float:
        return time.perf_counter() - self._started - self._dispatcher.waited

    def _should_stop(self, under_way: int) -> bool:
        """The dispatcher calls this while it waits. True tells it to stop."""
        if time.perf_counter() - self._reported > _REPORT_SECONDS:
            self._report(0 if self._concluding else under_way)
        return self._time_is_up() is not None

    def _report(self, under_way: int) -> None:
        self._reported = time.perf_counter()
        reward = None if self._concluding else self._verdict.best_reward
        scores = (one.score for one in self._front.by_size.values() if not self._problem.steered)
        top = reward() if reward else max(scores, default=-np.inf)
        n_evals = self._n_earlier + self._evaluator.n_evals
        best, is_reward = top if np.isfinite(top) else None, reward is not None
        if best is not None and not self._concluding:
            history = self._history
            if len(history) > 1 and history[-1][2] == history[-2][2] == best:
                history.pop()  # a flat stretch needs only its two ends
            history.append((self._seconds(), n_evals, best))
        done = min(n_evals + under_way, self._budget.max_evals or n_evals + under_way)
        self._watch(Status(done, self._expected, best, is_reward, self._best_so_far, self._backend.pool.size))

    def _best_so_far(self) -> np.ndarray:
        space, verdict = self._space, self._verdict
        if isinstance(verdict.ranking, np.ndarray) and not self._has_answer():
            return space.columns(self._prefix(verdict.ranking, MOST_GUESSED))
        if verdict.best_so_far and not self._concluding:
            return space.columns(self._prefix(verdict.best_so_far(), MOST_GUESSED))
        if not self._front.by_size:
            return np.zeros(0, int)
        return space.columns(self._front.by_size[self._choice().size].units)

    def _idle_note(self, seconds: float) -> str | None:
        dispatcher, setting = self._dispatcher, self._settings.strategy and self._settings.strategy.widened_by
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
