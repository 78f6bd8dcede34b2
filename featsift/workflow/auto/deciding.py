"""The default from start to end: propose on all rows, cross-fit, and choose. It has an answer at every step."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from featsift.engine.dispatch import Dispatcher
from featsift.engine.outcome import Status
from featsift.engine.session import Session
from featsift.engine.worker import Job
from featsift.events import NewBest
from featsift.models import named_model
from featsift.scorers.choice import model_traits
from featsift.scorers.general import scoring_name
from featsift.stats.intervals import Estimate, score_interval
from featsift.store.journal import JOURNAL
from featsift.store.result import CurvePoint, Result
from featsift.strategies.evidence.base import AnySignal, shuffles
from featsift.strategies.evidence.table import can_hold
from featsift.strategies.protocol import Compute, Verdict
from featsift.strategies.space import SearchSpace
from featsift.strategies.steps import rising_sizes
from featsift.workflow.auto.choice import Goal, Measured
from featsift.workflow.auto.cross_fit import CrossFit, Steps
from featsift.workflow.auto.rules import Entry, entries_for
from featsift.workflow.auto.splits import splits_for
from featsift.workflow.auto.tasks import FitPrefixes, Propose, SingleTests, how_judged

LEVEL = 0.05  # the chance that any column without an effect is marked as having evidence of its own
_SURE = 0.01  # with such a column, there is signal without a cross-fit
_MOST_TESTED = 1000
_GRACE = 0.25  # of its time, which a first proposal may take from the scoring that follows
_FIRST_ROWS = 2000  # under a time limit, a sample gives the first answer
_EVERY_SIZE, _GROWTH = 20, 1.2  # of the front
_BATCHED_ROWS = 2000  # up to here, a compiled model's fit takes less time than a task of its own would


class Asked(NamedTuple):
    brings_model: bool
    tolerance: float | None = None
    may_repeat: bool = False  # whether the folds are ours to shuffle
    is_held_out: bool = True  # False if stages have seen the target of every row
    totals_mislead: bool = False  # whether a prediction may come from the rows' totals alone


@dataclass
class Decision:
    """Without an `entry`, nothing was proposed in time, or the model failed on all that was."""

    entry: Entry | None = None
    order: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    size: int = 1
    score: float | None = None  # on held-out rows
    size_rule: str = "best_so_far"
    cut_by: str | None = None  # the stop reason, if it did not end
    facts: dict[str, Any] = field(default_factory=dict)  # for the Result
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0

    def verdict(self, job: Job, needs_every_size: bool) -> Verdict:
        """A quick model scores the answer's neighbours too, for the front."""
        space, size = job.space, self.size
        sizes = rising_sizes(space.max_size, _EVERY_SIZE, _GROWTH)
        if not needs_every_size:
            is_quick = (
                model_traits(job.validation.estimator, job.data).quick and job.data.n_rows <= _BATCHED_ROWS
            )
            sizes = [one for one in sizes if is_quick and one <= (space.target or max(_EVERY_SIZE, size))]
        return Verdict(self.order, size, self.size_rule, sizes, at_once=_EVERY_SIZE // 4)

    def applied_to(self, result: Result, space: SearchSpace) -> Result:
        sizes = [*space.forced.sizes.tolist(), *space.units.sizes[self.order].tolist()]
        is_interrupted = result.stop_reason == "interrupted"
        return result.but(
            **self.facts,
            proposer=self.entry and self.entry.proposer,
            n_units=len(sizes),
            unit_sizes=sizes if max(sizes) > 1 and "curve" in self.facts else [],
            notes=[*self.notes, *result.notes],
            stop_reason=result.stop_reason if is_interrupted else self.cut_by or result.stop_reason,
            search_seconds=self.seconds + result.search_seconds,
            history=[(self.seconds + at, *rest) for at, *rest in result.history],
        )


def decide(job: Job, asked: Asked, session: Session, watch: Callable[[Status], None]) -> Decision:
    default, started = Default(job, asked, is_timed=session.budget.deadline is not None), time.perf_counter()
    decision, done, weights, reply = default.decision, 0, np.zeros(0), None
    told: NewBest | None = None
    grace = session.budget.seconds_left() * _GRACE if session.budget.deadline else 0.0

    def should_stop(finished: int) -> bool:
        now = done + int(finished * weights.sum() / max(len(weights), 1))
        total = done + max(default.cross_fit.fits_left() * default.cross_fits, int(weights.sum()))
        best = decision.order[: job.space.target or decision.size]
        watch(
            Status(now, total, None, False, lambda: job.space.columns(best), session.backend.pool.size, phase)
        )
        return session.budget.over(early=0 if decision.entry else -grace) is not None

    def next_request() -> Compute | None:
        nonlocal told
        request = answered(steps, reply)
        columns = job.space.columns(decision.order[: decision.size])
        best = NewBest(tuple(job.data.names[column] for column in columns), decision.score)
        if decision.entry and best != told:
            session.on_best(told := best)
        return request

    with session.journal(JOURNAL) as journal, closing(default.steps()) as steps:
        dispatcher = Dispatcher(default.job, session.backend, journal, should_stop)
        while request := next_request():
            phase = "Proposing" if isinstance(request.items[0], Propose) else "Cross-fitting"
            weights = np.array(
                [len(one.sizes) if isinstance(one, FitPrefixes) else 1 for one in request.items]
            )
            if (reply := dispatcher.compute(request)) is None:
                decision.cut_by = session.budget.over()
                break
            done += int(weights.sum())
        dispatcher.abandon()
    decision.seconds = time.perf_counter() - started - dispatcher.waited
    return decision


def answered(steps: Steps, reply: Any) -> Compute | None:
    try:
        return steps.send(reply)
    except StopIteration:
        return None


class Default:
    """Its `decision` improves as its `steps` are answered. A time limit changes only the order of the work."""

    def __init__(self, job: Job, asked: Asked, is_timed: bool, entries: list[Entry] | None = None) -> None:
        data, space, validation = job.data, job.space, job.validation
        family = None if asked.brings_model else model_traits(validation.estimator, data).family
        entries = entries or entries_for(data, space.n_units, family)
        models = [
            named_model(one.model, data.target) if one.model else validation.estimator for one in entries
        ]
        batched = [model_traits(one, data).quick and data.n_rows <= _BATCHED_ROWS for one in models]
        is_cheap = all(batched) and not {"trees", "neighbours"} & {one.proposer for one in entries}
        splits = splits_for(data, validation, is_cheap and asked.may_repeat and data.time is None)
        goal = Goal(
            space.target, asked.tolerance, space.min_size, space.max_size, data.n_rows // 2, space.n_units
        )
        by_row = how_judged(validation, data)[1]
        self.job = replace(job, validation=replace(validation, folds=splits.folds, pooled=False))
        self.cross_fit = CrossFit(entries, batched, splits, goal, by_row, data.target.queries is not None)
        self.decision = Decision()
        self.cross_fits = space.target is None or len(entries) > 1
        self._asked, self._is_timed, self._splits = asked, is_timed, splits
        self._proposed: dict[str, tuple[np.ndarray, int, int]] = {}

    def steps(self) -> Steps:
        cross_fit, decision = self.cross_fit, self.decision
        yield from self._propose()
        if self.cross_fits:
            yield from cross_fit.race()
            if not cross_fit.running:
                decision.entry = None
                return
            yield from self._test_series()
            self._choose()
            yield from cross_fit.climb()
            self._choose()
            yield from cross_fit.refine()
            self._conclude(*self._choose())
        if not self._asked.is_held_out:
            return
        units, names = decision.order[: min(decision.size, _MOST_TESTED)], self.job.space.names
        (chances,) = (yield Compute([SingleTests(units)])) if len(units) else [units]
        supported = self.job.space.units.take(units[chances <= LEVEL]).items
        decision.facts["supported"] = [names[column] for column in supported]
        if not self.cross_fits:
            if not (is_sure := bool(chances.min() <= _SURE)):  # they may still act together
                yield from cross_fit.race()
                yield from self._test_series()
            decision.facts["signal"] = is_sure or cross_fit.measured().has_signal(cross_fit.goal)
        if self._asked.totals_mislead and decision.facts["signal"]:
            decision.facts["signal"] = yield from self._test()

    def _test(self) -> Generator[Compute, Any, bool | None]:
        """Whether some column goes with the target, allowing for counts' totals and for time."""
        job, seed = self.job, self.job.validation.seed
        if not can_hold(job.data.n_rows, job.space):
            return None
        leaders = np.vstack((yield Compute(shuffles(seed))))
        (p_value,) = yield Compute([AnySignal(seed, leaders)])
        return bool(p_value <= LEVEL)

    def _test_series(self) -> Steps:
        """Smooth series have few independent stretches, so held-out scores may miss what their changes show.

        They can then choose neither columns nor a size, so those come from the changes too.
        """
        goal, first = self.cross_fit.goal, self.cross_fit.entries[0]
        is_open = self._asked.is_held_out and not self.cross_fit.measured().has_signal(goal)
        if self.job.data.time is not None and is_open and (yield from self._test()):
            entry = first._replace(proposer="prewhitened")
            self.cross_fit.restart(entry)
            yield from self._propose()
            self.cross_fit.goal = self.cross_fit.goal._replace(size=self.decision.size, signal=True)
            yield from self.cross_fit.race()

    def _propose(self) -> Steps:
        """On all rows. Until the entries are measured, the most flexible gives the answer."""
        cross_fit, flexible = self.cross_fit, self.cross_fit.entries[-1]
        ahead: list[Any] = [Propose(one.proposer, None) for one in cross_fit.entries]
        if self.cross_fits and not self._is_timed:
            ahead += [*cross_fit.widest_fits(), *cross_fit.first_proposals()]
        if glances := self._is_timed and self.job.data.n_rows > 2 * _FIRST_ROWS:
            ((order, sizes),) = yield Compute([Propose(flexible.proposer, None, _FIRST_ROWS)])
            self._take(flexible, order, *sizes)
        for entry in cross_fit.entries:
            if entry.proposer not in self._proposed:
                ahead = [one for one in ahead if one.key() != Propose(entry.proposer, None).key()]
                ((order, (size, affordable)),) = yield Compute([Propose(entry.proposer, None)], ahead)
                self._proposed[entry.proposer] = order, size, affordable
                cross_fit.limit(int(affordable))
            if entry == flexible or not glances:
                self._take(entry, *self._proposed[entry.proposer])

    def _take(self, entry: Entry, order: np.ndarray, size: int, affordable: int) -> None:
        decision, space = self.decision, self.job.space
        size = int(np.clip(size, space.min_size, min(self.cross_fit.goal.most, affordable)))
        decision.entry, decision.order, decision.size = entry, order, space.target or size

    def _choose(self) -> tuple[Measured, int]:
        cross_fit, decision = self.cross_fit, self.decision
        measured, (entry,) = cross_fit.measured(), cross_fit.running
        chosen = measured.choose(cross_fit.goal, entry)
        decision.entry, decision.size = cross_fit.entries[entry], int(measured.sizes[chosen])
        decision.order = self._proposed[decision.entry.proposer][0]
        decision.score = float(np.nanmean(measured.scores[chosen]))
        return measured, chosen

    def _conclude(self, measured: Measured, chosen: int) -> None:
        decision, goal = self.decision, self.cross_fit.goal
        own = measured.entries == measured.entries[chosen]
        whole = measured.scores[own & (measured.sizes == goal.all_units)]
        decision.size_rule = "curve"
        if goal.tolerance is not None:
            is_met = measured.within_tolerance(goal, own)[chosen]
            decision.size_rule = "tolerance" if is_met else "curve"
            why = "No subset came within the tolerance of all features"
            why = why if len(whole) else "All features together could not be scored"
            decision.notes += [] if is_met else [f"{why}, so this is the best that was found."]
            decision.facts["baseline_score"] = float(np.nanmean(whole)) if len(whole) else None
        if self.cross_fit.error:
            decision.notes.append(
                f"The model failed at some sizes, which were left out. One: {self.cross_fit.error}"
            )
        if not self._asked.is_held_out:
            decision.notes.append(
                "The stages saw the target of every row, so no rows were held out from them: there is no curve, no "
                "expected score and no test against chance. For those, leave the stages out, or assess."
            )
            return
        decision.facts |= {
            "signal": measured.has_signal(goal),
            "curve": list(self._curve(measured, own & (measured.sizes >= goal.least))),
            "expected_score": measured.expected_score(goal, chosen),
        }

    def _curve(self, measured: Measured, among: np.ndarray) -> Iterator[CurvePoint]:
        job, folds = self.job, self._splits.folds
        n_parts, scoring = measured.scores.shape[1], scoring_name(job.validation, job.data)
        overlap = len(folds[-1][1]) / len(folds[-1][0]) * (len(folds) > 1) * len(folds) / n_parts
        n_tested = sum(len(test) for _, test in folds[: self._splits.n_first])
        for size, scores in zip(measured.sizes[among].tolist(), measured.scores[among], strict=True):
            score = float(np.nanmean(scores))
            ends = score_interval(
                Estimate(score, scores[~np.isnan(scores)].tolist()), overlap, scoring, n_tested
            )
            low, high = ends or (None, None)
            yield CurvePoint(size=size + len(job.space.forced), score=score, low=low, high=high)
