"""One search from start to answer: drive the strategy within the budget, then choose a subset."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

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

_MOST_PREFIXES = 30
_LONGEST_PREFIX = 1000
_MOST_STALE_REQUESTS = 50
_REPORT_SECONDS = 0.1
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
    size_rule: str  # n_features, tolerance, path, one_standard_error or best_so_far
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


def prefix_sizes(largest: int, needed: list[int], count: int = _MOST_PREFIXES) -> list[int]:
    """At most `count` sizes: the needed ones, then as many as fit, geometrically spaced from 1 to `largest`."""
    spare = count - len(needed)
    grids = (
        np.unique(np.geomspace(1, largest, points).round().astype(int)) for points in range(4 * spare, 0, -1)
    )
    sizes = (
        np.arange(1, largest + 1)
        if largest <= spare
        else next((g for g in grids if len(g) <= spare), np.arange(0))
    )
    return list(dict.fromkeys([*needed, *map(int, sizes)]))[:count]


@dataclass(frozen=True)
class SearchSettings:
    strategy: Strategy
    seed: int
    tolerance: float | None = None
    racing: bool = False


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


class _Search:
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
        self._free = job.space.max_size > 0 and job.space.target != 0
        self._expected = budget.max_evals or (
            settings.strategy.expected_evals(self._problem) if self._free else 1
        )
        self._verdict: Verdict | None = None
        self._rave: np.ndarray | None = None
        self._reserve = 0.0 if budget.deadline is None else max(budget.seconds_left(), 0) * _LAST_STEP_SHARE
        self._concluding = False
        self._started = self._reported = time.perf_counter()
        self._history: list[tuple[float, int, float]] = []

    def run(self) -> Outcome:
        evaluator, dispatcher, tolerance = self._evaluator, self._dispatcher, self._settings.tolerance
        baseline = None if tolerance is None else evaluator.reference_score(np.arange(self._space.n_units))
        if baseline is not None and tolerance is not None:
            self._problem = replace(self._problem, good_enough=baseline - tolerance)
        stop_reason = self._drive()
        seconds, n_evals = self._seconds(), evaluator.n_evals
        self._report(0)
        busy_share = dispatcher.worker_seconds / max(seconds * dispatcher.most_workers, 1e-9)
        self._concluding = True
        ranking = self._conclude()
        size, size_rule, notes = self._choose()
        widened_by = self._settings.strategy.widened_by
        if (
            seconds > 10
            and busy_share < 0.5
            and dispatcher.most_workers > 2
            and widened_by
            and not dispatcher.replayed
        ):
            notes.append(
                f"The {dispatcher.most_workers} workers were busy {busy_share:.0%} of the time. A larger "
                f"{widened_by} (--set {widened_by}=...) would use more of them."
            )
        return Outcome(
            front={
                one: best
                for one, best in sorted(self._front.by_size.items())
                if one <= max(self._space.max_size, size)
            },
            size=size,
            size_rule=size_rule,
            ranking=ranking,
            own_order=evaluator.n_iterations > 0,
            n_evals=n_evals if evaluator.n_iterations else evaluator.n_evals,
            n_replayed=dispatcher.replayed,
            n_failed=evaluator.n_failed,
            first_error=evaluator.first_error,
            stop_reason="interrupted" if self._budget.interruption.number is not None else stop_reason,
            seconds=seconds,
            backend=dispatcher.backend_name,
            workers=dispatcher.most_workers or self._backend.pool.size,
            baseline=baseline,
            history=self._history,
            notes=notes,
        )

    def _seconds(self) -> float:
        return time.perf_counter() - self._started - self._dispatcher.waited

    def _has_answer(self) -> bool:
        target, sizes = self._space.target, self._front.by_size
        return target in sizes if target is not None else any(size <= self._space.max_size for size in sizes)

    def _room(self) -> float:
        """Evaluations left. While no subset has an allowed size, the last is kept to make one."""
        evaluator, limit = self._evaluator, self._budget.max_evals
        if limit is None or (self._concluding and evaluator.n_iterations):
            return np.inf
        constrained = self._space.target is not None or self._space.max_size < self._space.n_units
        kept = constrained and not (self._concluding or self._verdict or self._has_answer())
        return max(limit - evaluator.n_evals - kept, 0)

    def _time_is_up(self) -> str | None:
        if self._concluding:
            overtime = (
                0.0
                if self._has_answer()
                else _LAST_STEP_SECONDS
                if self._front.by_size
                else _OVERTIME_SECONDS
            )
            return self._budget.over(early=-overtime, patience=_LAST_STEP_SECONDS)
        if (
            not self._evaluator.n_evals
            and self._budget.interruption.number is None
            and self._dispatcher.worker_seconds == 0
        ):
            return self._budget.over(early=-_OVERTIME_SECONDS)
        return self._budget.over(early=self._reserve if self._verdict or not self._has_answer() else 0.0)

    def _pulse(self, under_way: int) -> bool:
        if time.perf_counter() - self._reported > _REPORT_SECONDS:
            self._report(0 if self._concluding else under_way)
        return self._time_is_up() is not None

    def _report(self, under_way: int) -> None:
        self._reported = time.perf_counter()
        evaluator, size = self._evaluator, self._front.best_size(self._space.n_units)
        is_reward = self._rave is not None and not self._concluding
        best = (
            evaluator.best_reward
            if is_reward
            else -np.inf
            if size is None
            else self._front.by_size[size].score
        )
        if not self._concluding and np.isfinite(best):
            flat = len(self._history) > 1 and self._history[-1][2] == self._history[-2][2] == best
            self._history[len(self._history) - flat :] = [(self._seconds(), evaluator.n_evals, float(best))]
        done = min(evaluator.n_evals + under_way, self._budget.max_evals or np.iinfo(int).max)
        shown = float(best) if np.isfinite(best) else None
        self._watch(Progress(done, self._expected, shown, is_reward, self._leaders, self._backend.pool.size))

    def _leaders(self) -> np.ndarray:
        if self._rave is not None and not self._concluding:
            count = self._space.target or min(self._space.max_size, 10)
            return self._space.columns(np.argsort(-rave_scores(self._rave), kind="stable")[:count])
        return (
            self._space.columns(self._front.by_size[self._choose()[0]].units)
            if self._front.by_size
            else np.zeros(0, int)
        )

    def _drive(self) -> str:
        evaluator, limit = self._evaluator, self._budget.max_evals
        if not self._free:
            return "finished"
        reply, stale = None, 0
        with closing(self._settings.strategy.search(self._problem)) as search:
            while True:
                try:
                    request = search.send(reply)
                except StopIteration:
                    return "max_evals" if limit is not None and evaluator.n_evals >= limit else "finished"
                if isinstance(request, Verdict):
                    self._verdict, reply = request, None
                    continue
                if reason := self._time_is_up():
                    return reason
                if not self._verdict and len(self._space.forced) and not evaluator.n_evals:
                    evaluator.answer(Batch.of([[]]), self._room())
                self._rave = request.rave if isinstance(request, Rounds) else None
                before, record = evaluator.n_evals, len(self._front.by_size)
                evaluator.evals_left = max((self._expected or 0) - before, 0)
                reply = evaluator.answer(request, self._room())
                if reply is None:
                    return self._time_is_up() or "max_evals"
                if len(self._front.by_size) > record and len(self._history) < 200:
                    self._report(0)
                stale = stale + 1 if evaluator.n_evals == before else 0
                if stale >= _MOST_STALE_REQUESTS:
                    return "nothing_new"

    def _conclude(self) -> np.ndarray:
        """Score what is still needed for an answer, and return the ranking of the units."""
        space, evaluator = self._space, self._evaluator
        ranking = (
            np.asarray(self._verdict.ranking(), dtype=np.int64) if self._verdict else self._front.ranking()
        )
        if not self._free:
            evaluator.answer(Batch.of([[]]), np.inf)
        elif self._verdict:
            own = self._verdict.size()
            needed = [size for size in (space.target, own and min(own, space.max_size)) if size]
            needed += [0] if len(space.forced) else []
            largest = min(space.max_size, max(2 * space.target, 30) if space.target else _LONGEST_PREFIX)
            sizes = prefix_sizes(largest, needed, int(min(_MOST_PREFIXES, max(self._room(), 1))))
            evaluator.answer(Batch.of(ranking[:size] for size in sizes), np.inf)
        elif not self._has_answer() and (self._front.by_size or not evaluator.n_failed):
            evaluator.answer(Batch.of([ranking[: space.target or space.max_size]]), max(self._room(), 0))
            ranking = self._front.ranking()
        return ranking

    def _choose(self) -> tuple[int, str, list[str]]:
        space, front, evaluator = self._space, self._front, self._evaluator
        if not front.by_size and self._budget.interruption.number is not None:
            raise KeyboardInterrupt
        if evaluator.first_error and not self._has_answer() and self._concluding and not self._budget.over():
            what = (
                f"subset of {space.target + len(space.forced)} features"
                if front.by_size and space.target
                else "subset"
            )
            raise InputError(
                f"No {what} could be scored. The first failure was: {evaluator.first_error.splitlines()[-1]}"
            )
        if not front.by_size:
            raise RunError("No subset was scored within the time limit. Raise max_time, or set eval_timeout.")
        if not self._has_answer():
            goal = space.max_size if space.target is None else space.target
            size = min(front.by_size, key=lambda size: abs(size - goal))
            return size, "best_so_far", ["The search stopped before it had a subset of the size asked for."]
        if space.target is not None:
            return space.target, "n_features", []
        if self._settings.tolerance is not None:
            good_enough = self._problem.good_enough
            reaching = None if good_enough is None else front.smallest_reaching(good_enough, space.max_size)
            if reaching is not None:
                return reaching, "tolerance", []
            why = (
                "All features together could not be scored"
                if good_enough is None
                else "No subset came within the tolerance of all features"
            )
            return (
                front.best_size(space.max_size) or 0,
                "best",
                [f"{why}, so this is the best that was found."],
            )
        own = self._verdict.size() if self._verdict and self._concluding else None
        if own and min(own, space.max_size) in front.by_size:
            return min(own, space.max_size), "strategy", []
        return front.one_error_size(space.max_size) or 0, "one_standard_error", []
