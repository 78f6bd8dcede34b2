"""The steps of a run that use workers: the stages, the strategy or the default, and the explanation."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config

from featsift.assessment.fold_result import ALL, FORCED, OWN
from featsift.data.dataset import Dataset
from featsift.data.folds import is_count
from featsift.engine.backends.backend import Backend
from featsift.engine.backends.pool import Local, Shared
from featsift.engine.budget import Budget, Interruption
from featsift.engine.outcome import Status
from featsift.engine.search import Driver, SearchSettings, run_search, score_all_features
from featsift.engine.session import OutOfTime, Session
from featsift.engine.stages.fitted import FittedStages
from featsift.engine.stages.runner import StageRunner, are_blind, merges_rows
from featsift.engine.steering import SteeredDriver
from featsift.engine.worker import Job
from featsift.errors import InputError, RunError
from featsift.events import Progress
from featsift.models.adapters.estimators import seeded
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.boosting.scorer import can_stand_in
from featsift.scorers.choice import choose_scorer
from featsift.store.archive import ARCHIVE
from featsift.store.journal import JOURNAL
from featsift.store.result import Result, Stage
from featsift.store.run_folder import RunFolder
from featsift.strategies import STRATEGIES
from featsift.strategies.space import SearchSpace
from featsift.workflow.auto.deciding import Asked, Decision, decide
from featsift.workflow.auto.planner import Auto
from featsift.workflow.callbacks import Callbacks
from featsift.workflow.explanation import (
    described,
    explain,
    missing_sizes,
    with_proposed_sizes,
    with_reasons,
    with_smaller_sizes,
)
from featsift.workflow.preflight import check_failures, model_check, scoring_notes
from featsift.workflow.preparation import Preparation
from featsift.workflow.recording import Record
from featsift.workflow.selection import Selection
from featsift.workflow.validation import is_named, model_name, weight_notes

_RESERVE_SHARE = 0.15  # of the search's time, which stages leave for an answer
_BASELINE_SHARE = 0.4  # of the search's time, for the score of all features
_DECIDING_SHARE = 0.75  # of the search's time, for the default's cross-fit
_CHECK_SECONDS = 600.0
# On fewer rows, the model explains an answer in less time than the surrogate takes to compile.
_SHORTLISTED_ROWS = 5000


class _Staged(NamedTuple):
    job: Job
    stages: FittedStages
    inputs: np.ndarray
    origins: np.ndarray
    dropped: tuple[str, ...] = ()  # best first
    records: tuple[Stage, ...] = ()
    notes: tuple[str, ...] = ()
    shortlist: tuple[str, ...] | None = None  # if the stages were cut short: what those that ended had kept


def _after(share: float, deadline: float | None) -> float | None:
    """When that share of the time left has passed."""
    return deadline and time.monotonic() + share * (deadline - time.monotonic())


class Searcher(Preparation):
    """A `Run` provides the folder, the workers and the listeners."""

    known: dict[str, Any]
    folder: RunFolder
    callbacks: Callbacks
    _is_checked: bool  # whether the model has passed its check before
    backend: Backend
    interruption: Interruption
    record: Record

    selection: Selection  # once it has searched
    _only_selects = True  # of the stages, once they have run

    def session(self, deadline: float | None = None, max_evals: int | None = None) -> Session:
        budget = Budget(max_evals, deadline, self.interruption)
        return Session(self.backend, self.folder, budget, self.callbacks.count, self.callbacks)

    def _run_stages(self, deadline: float | None) -> _Staged:
        """Stages that run out of time are left out, and with them the strategy: only a guess remains."""
        config, data, inputs, validation = self.config, self.sample, self.inputs, self.sample_validation
        unstaged = _Staged(self._job(data, self.space, validation), FittedStages({}), inputs, inputs)
        if self.plan.stages is None:
            return unstaged
        runner = StageRunner(
            self.session(_after(1 - _RESERVE_SHARE, deadline)),
            self.forced,
            self.groups,
            config.eval_timeout,
            lambda name: self.callbacks.phase(f"Stage {name}"),
        )
        data = data if len(inputs) == data.n_features else data.columns(inputs)
        try:
            flow, stages, records = runner.run(seeded(self.plan.stages, config.random_state), data)
        except OutOfTime as cut:
            job = self._job(data, self.after_stages(data)[0], validation)
            note = f"Time ran out in {cut}, so the answer is only a guess, from a quick filter."
            shortlist = tuple(set(runner.survivors) & set(data.names))
            return unstaged._replace(job=job, notes=(note,), shortlist=shortlist)
        data, matrix = flow.data, flow.matrix
        if isinstance(matrix, Local):
            data = replace(data, X=matrix.get())
        return _Staged(
            self._job(data, *self.after_stages(data), None if isinstance(matrix, Local) else matrix),
            stages,
            inputs,
            origins=np.append(inputs, -1)[[column.origin for column in flow.columns]],
            dropped=tuple(self.table.names[inputs[column]] for column in flow.dropped if column >= 0),
            records=tuple(records),
            notes=tuple(runner.notes),
        )

    def search(self, deadline: float | None = None) -> Selection:
        """Run the stages and the strategy."""
        config, staged = self.config, self._run_stages(deadline)
        self._only_selects = staged.stages.only_select
        job, strategy = staged.job, self.plan.strategy if staged.shortlist is None else None
        notes = self._check_the_model(job, deadline) if strategy else []
        if strategy and self.plan.is_default:
            result = self._by_default(job, deadline)
        else:
            result = self._by_strategy(
                job, SearchSettings(strategy, shortlist=staged.shortlist or ()), deadline
            )
        if config.racing and job.scorer.compiled is not None and not self.plan.is_default:
            notes.append("Racing was not needed: the compiled scorer is faster than its trials would be.")
        first = [*self.known.get("notes", ()), *weight_notes(self.validation, self.table), *staged.notes]
        notes = [
            *first,
            *scoring_notes(self.validation, self.table),
            *self.copy_notes,
            *self.count_notes,
            *notes,
        ]
        check_failures(self.folder.path / ARCHIVE, result.failures)
        left_out = [*staged.dropped, *self.table.names] if (staged.origins >= 0).all() else []
        result = result.but(
            order=list(dict.fromkeys([*result.order, *left_out])),
            notes=notes + result.notes,
            set_aside=dict.fromkeys(self.excluded, "excluded") | result.set_aside,
            too_dear=self.too_dear,
            stages=list(staged.records),
            rows_searched=result.rows_searched
            or (self.sample.n_rows if self.sample.n_rows != result.rows else None),
        )
        self.selection = Selection(result, staged.inputs, staged.stages, staged.origins)
        return self.selection

    def _watch(self, job: Job, status: Status) -> None:
        self.record.progress(status, job.data.names)
        best = status.best, status.is_reward
        self.callbacks(
            Progress(status.phase, status.evaluations, status.expected, "evaluations", *best, status.workers)
        )

    def _by_strategy(self, job: Job, settings: SearchSettings, deadline: float | None) -> Result:
        """With the user's tolerance and racing."""
        config, notes, baseline = self.config, [], None
        if settings.strategy and config.tolerance is not None:
            whole = self._job(self.sample, self.space, job.validation) if self._only_selects else job
            early = self.session(_after(_BASELINE_SHARE, deadline))
            if (baseline := score_all_features(whole, early)) is None and early.budget.over() == "max_time":
                notes.append("There was no time to score all features, which the tolerance needs.")
        settings = replace(settings, tolerance=config.tolerance, racing=config.racing, baseline=baseline)
        result = self._drive(job, settings, deadline)
        return result.but(notes=notes + result.notes)

    def _drive(self, job: Job, settings: SearchSettings, deadline: float | None) -> Result:
        config = self.config
        known = {"rows": self.table.n_rows} | self.known  # more, if the table is a sample of a streamed file
        return run_search(
            job,
            settings,
            self.session(deadline, config.max_evals),
            partial(self._watch, job),
            SteeredDriver if settings.strategy and self.is_steered else Driver,
            **{key: value for key, value in known.items() if key != "notes"},
            features=self.table.n_features,
            model=model_name(self.estimator),
            model_reason=self.model_reason,
            strategy=self.plan.strategy_name,
            plan=self.plan.options,
            fdr=getattr(self.plan.strategy, "fdr", None),
            counts=self.table.totals is not None,
            class_sizes=np.bincount(self.table.strata).tolist() if len(self.table.classes) else [],
            max_cost=config.max_cost,
            stages=[],
        )

    def _by_default(self, job: Job, deadline: float | None) -> Result:
        """Held-out rows decide, and then the model scores the answer on the run's own folds."""
        config, space = self.config, job.space
        if not space.max_size or space.target == 0:
            return self._drive(job, SearchSettings(Auto()), deadline)
        # After stages, a tolerance is about the columns that they were given, which the curve does not reach.
        tolerance = config.tolerance if self.plan.stages is None else None
        asked = Asked(
            self.brings_model,
            tolerance,
            is_count(config.cv),
            are_blind(self.plan.stages),
            self.totals_mislead,
        )
        decision = decide(
            job, asked, self.session(_after(_DECIDING_SHARE, deadline)), partial(self._watch, job)
        )
        if decision.entry is None and decision.cut_by:
            return self._drive(job, SearchSettings(None), deadline)
        if decision.entry is not None:
            with suppress(InputError):  # the model refuses the answer
                return self._score_decision(decision, job, tolerance != config.tolerance, deadline)
        result = self._by_strategy(job, SearchSettings(STRATEGIES.create("forward")), deadline)
        note = "The model failed on the columns that were proposed, so a forward search took over."
        return result.but(strategy="forward", notes=[note, *result.notes])

    def _score_decision(
        self, decision: Decision, job: Job, tolerates: bool, deadline: float | None
    ) -> Result:
        """If it `tolerates`, the search's own scores judge the tolerance."""
        journal, space = JOURNAL, job.space
        if name := decision.entry and decision.entry.model:
            self._adopt_model(name, n_columns := len(space.columns(decision.order[: decision.size])))
            validation = replace(job.validation, estimator=self.validation.estimator)
            job = self._job(job.data, space, validation, job.matrix)
            journal = f"journal-{name}-{n_columns}.bin"
        settings = SearchSettings(
            Auto(verdict=decision.verdict(job, tolerates)), journal=journal, tells_bests=False
        )
        drive = self._by_strategy if tolerates else self._drive
        return decision.applied_to(drive(job, settings, deadline), space)

    def _check_the_model(self, job: Job, deadline: float | None) -> list[str]:
        """Stop if it fails in a pattern. A hang or a crash is left, with a note, to the search, which survives it."""
        task = None if self._is_checked or is_named(self.estimator) else model_check(job)
        if task is None:
            return []
        ends = min(time.monotonic() + _CHECK_SECONDS, _after(_RESERVE_SHARE, deadline) or np.inf)
        try:
            reason = self.session(ends).run(task, "checking the model", job.users_code, attempts=1)[0]
        except (OutOfTime, RunError) as error:
            why = "Time ran out." if isinstance(error, OutOfTime) else error
            return [f"The search began without the check that the model takes every column. {why}"]
        if reason:
            raise InputError(reason)
        return []

    def _job(
        self, data: Dataset, space: SearchSpace, validation: CrossValidation, matrix: Shared | None = None
    ) -> Job:
        config = {**get_config(), "enable_metadata_routing": False}
        scorer = choose_scorer(data, validation)
        return Job(data, space, validation, scorer, config, matrix, self.config.eval_timeout)

    def _widest_job(self, selection: Selection) -> Job:
        """The search's job, on all the table's columns if its stages only dropped some."""
        if selection.stages.only_select:
            return self._job(self.sample, self.space, self.sample_validation)
        data = selection.staged(self.sample, self.training._replace(rows=np.arange(self.sample.n_rows)))[0]
        return self._job(data, *self.after_stages(data))

    def features_of(self, model: str) -> tuple[list[str], bool]:
        """What one of an assessment's models is given, and whether that comes out of the fitted stages."""
        result, staged = self.selection.result, not self.selection.stages.only_select
        if model in (OWN, FORCED):
            return result.chosen.features if model == OWN else result.included, staged
        # With bags, the rows to predict are bags too, and "all features" are all that describe one.
        merged = staged and merges_rows(self.plan.stages)
        every = result.candidates if merged else [self.table.names[column] for column in self.allowed]
        return every if model == ALL else [], merged

    def explain(self, selection: Selection, deadline: float | None = None) -> Result:
        """The result with contributions and substitutes."""
        job = self._widest_job(selection)
        staged = None if selection.stages.only_select else job.data
        result = described(selection.result, self.table, self.validation, staged, deadline)
        result = with_reasons(result, job, self.too_dear)
        if result.surrogate:
            may_shortlist = result.surrogate.agrees
        else:
            may_shortlist = self.config.strategy == "auto" and job.data.n_rows >= _SHORTLISTED_ROWS
        return explain(
            result, job, self.session(deadline), may_shortlist and can_stand_in(job.validation, job.data)
        )

    def front_is_owed(self, result: Result) -> bool:
        return bool(result.proposed or (self.plan.strategy.lazy_front and missing_sizes(result, self.space)))

    def complete_front(self, selection: Selection, deadline: float | None = None) -> Result:
        complete = with_proposed_sizes if selection.result.proposed else with_smaller_sizes
        return complete(selection.result, self._widest_job(selection), self.session(deadline))
