"""One selection from plan to result. It owns the run folder and the back end."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from sklearn import get_config

from featsift.assessment.fold_result import ALL, FORCED, OWN
from featsift.data.dataset import Dataset
from featsift.data.folds import is_count
from featsift.data.schema import Schema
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
from featsift.events import Callback, Progress
from featsift.models.adapters.estimators import has_one_booster, seeded
from featsift.models.cross_validation import CrossValidation
from featsift.native_threads import BOOSTER_THREADS
from featsift.scorers.boosting.scorer import can_stand_in
from featsift.scorers.choice import choose_scorer
from featsift.store.archive import ARCHIVE
from featsift.store.journal import JOURNAL
from featsift.store.result import HeldOut, Result, Stage
from featsift.store.run_folder import RESULT, RUN, RunFolder
from featsift.strategies import STRATEGIES
from featsift.strategies.space import SearchSpace
from featsift.workflow.auto.deciding import Asked, Decision, decide
from featsift.workflow.auto.planner import Auto
from featsift.workflow.callbacks import Callbacks
from featsift.workflow.config import SearchConfig, seconds_of
from featsift.workflow.explanation import (
    described,
    explain,
    missing_sizes,
    with_proposed_sizes,
    with_reasons,
    with_smaller_sizes,
)
from featsift.workflow.final_model import FinalModel, fit_final_model, load_final_model, store_final_model
from featsift.workflow.preflight import check_failures, model_check, scoring_notes
from featsift.workflow.preparation import Preparation
from featsift.workflow.recording import Record, each_warning_once
from featsift.workflow.selection import Selection
from featsift.workflow.stored_run import WHOLE, keeping_the_better, load_selection
from featsift.workflow.validation import is_named, model_name, weight_notes

_SEARCHING_SHARE = 0.9  # of a time limit; the rest is for the step after the search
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


class Assessing(Protocol):
    """A way to a held-out score, which takes `n_searches` further searches."""

    @property
    def n_searches(self) -> int: ...

    def execute(self, deadline: float | None = None) -> HeldOut | None: ...


class Run(Preparation):
    """Making one checks all that can be checked before any worker starts. Then `open` it, and `select`.

    `known` has what the caller knows for the Result: set-aside columns, notes, the target's name. `stored` goes
    into the folder's description. `assessed` says that the run is not finished without a held-out score.
    """

    backend: Backend
    interruption: Interruption
    record: Record
    selection: Selection  # once it has searched
    final_model: FinalModel | None = None
    _only_selects = True  # of the stages, once they have run

    def __init__(
        self,
        config: SearchConfig,
        data: Dataset,
        parent: "Run | None" = None,
        shuffles: bool = False,
        stored: dict[str, Any] | None = None,
        assessed: bool = False,
        schema: Schema | None = None,
        **known: Any,
    ) -> None:
        self.known, self.callbacks, self.schema = known, Callbacks(), schema or Schema(others=None)
        self._stored = (stored or {}) | {"schema": self.schema.to_json()}
        self.folder, self._assessed = RunFolder(None if parent else config.run_dir), assessed
        earlier = self.folder.description() if self.folder.has(RUN) else None
        set_aside = known.get("set_aside", {}).keys() & data.names  # a file's reader has dropped them already
        # An outer fold after the whole table's search, or a run with a result, has passed the check of its model.
        self._is_checked = hasattr(parent, "selection") or self.folder.has(RESULT)
        super().__init__(config, data, set_aside, shuffles, earlier, parent)
        # If this release would run it otherwise, a finished run keeps its answer, and another starts again.
        self._now = self.description() | self._stored if earlier else None
        change = self._now and self.folder.changed_method(self._now)
        self.keeps_answer = bool(change) and self._is_finished()
        self.restart_note = None
        if change and not self.keeps_answer:
            self._now = None
            self.restart_note = (
                f"{change} has changed since this run began, so its search started again, as a new run would. "
                "The earlier work is kept in a folder within the run's."
            )
            self.known["notes"] = [*known.get("notes", ()), self.restart_note]
            super().__init__(config, data, set_aside, shuffles, None, parent)

    def _is_finished(self) -> bool:
        """One that ended at a limit is, unless it is now given more."""
        if not self.folder.recall(RESULT):
            return False
        result, evals, seconds = self.folder.result(), self.config.max_evals, self.config.max_time
        asked = (self._earlier or {}).get("request", {}).get("max_time")
        spent = {
            "max_evals": evals is not None and evals <= result.evaluations,
            "max_time": seconds is not None and seconds <= (seconds_of(asked) or np.inf),
        }
        is_whole = spent.get(result.stop_reason, result.stop_reason in WHOLE)
        return is_whole and not (self._assessed and result.held_out is None)

    def _description(self) -> dict[str, Any]:
        earlier, now = self._earlier or {}, self._now or self.description() | self._stored
        if not self.keeps_answer:
            return earlier | now
        staged = self.allowed if self.folder.result().stages else np.arange(self.table.n_features)
        left_out = np.setdiff1d(np.arange(self.table.n_features), staged).tolist()
        names = {"names": now["names"], "not_staged": left_out} if now["data"] == earlier["data"] else {}
        renewed = {"request", "schema"} if names else {"request"}
        return names | earlier | {key: now[key] for key in now.keys() & renewed}

    @contextmanager
    def open(self, path: Path | None = None, callbacks: Sequence[Callback] = ()) -> Iterator[Self]:
        """Lock the folder, start the workers, and listen for Ctrl-C. `path` is a new folder, for a run without one."""
        self.folder = folder = RunFolder(path) if path else self.folder
        self.interruption, begun = Interruption(), folder.has(RUN)
        self.callbacks = Callbacks(callbacks, self.interruption)
        description = self._description() if folder.durable else {}
        with ExitStack() as stack:
            stack.enter_context(folder.writing(description, anew=bool(self.restart_note)))
            stack.enter_context(each_warning_once())
            stack.enter_context(self.interruption.listening())
            try:
                self.backend = stack.enter_context(self.config.make_backend())
            except InputError:
                if not begun:  # so that the same command, with the address put right, may use this folder
                    (folder.path / RUN).unlink(missing_ok=True)
                raise
            stack.callback(delattr, self, "backend")  # a fitted search keeps its Run, but no workers
            self.record = Record(folder)
            self.record.update()
            try:
                yield self
            except BaseException:
                with suppress(RunError):  # the disk may be full
                    self.record.update(state="stopped")
                raise

    def within(self, host: "Run", folder: RunFolder | None = None) -> Self:
        """Instead of `open`: use the workers of a run that is open."""
        self.backend, self.interruption = host.backend, host.interruption
        self.folder, self.record = folder or self.folder, Record(RunFolder(None))
        return self

    def session(self, deadline: float | None = None, max_evals: int | None = None) -> Session:
        budget = Budget(max_evals, deadline, self.interruption)
        return Session(self.backend, self.folder, budget, self.callbacks.count, self.callbacks)

    def select(
        self, deadline: float | None = None, assessment: Assessing | None = None, explains: bool = True
    ) -> Result:
        """Search, explain and assess, storing the result on the way. Each search gets an equal share of time."""
        if self.keeps_answer:
            result = self._kept_answer()
            if assessment and not self._assessed:  # it was not a part of the stored run
                result = self._keep(result.with_held_out(assessment.execute(deadline)))
            return self.record.save(result)
        search_ends = explaining_ends = deadline
        if deadline is not None and explains:
            now = time.monotonic()
            share = (deadline - now) / (1 + (assessment.n_searches if assessment else 0))
            share *= _SEARCHING_SHARE if assessment and not assessment.n_searches else 1
            search_ends, explaining_ends = now + _SEARCHING_SHARE * share, now + share
        with keeping_the_better(self.folder) as better:
            self.selection = better(self.search(search_ends))
        self._follow(self.selection.result)
        self._keep(self.record.save(self.selection.result, last=False))
        if explains and self.front_is_owed(self.selection.result):
            self.callbacks.phase("Scoring smaller subsets")
            self._keep(self.complete_front(self.selection, explaining_ends))
        if explains and self.selection.result.substitutes is None:
            self.callbacks.phase("Looking for substitutes")
            self._keep(self.explain(self.selection, explaining_ends))
        if self.config.refit and not self.interruption.number:  # a callback's stop is no hurry
            self._refit()
        if self.interruption.number is not None:
            self._keep(self.selection.result.but(stop_reason="interrupted"))
        elif assessment:
            self._keep(self.selection.result.with_held_out(assessment.execute(deadline)))
        return self._keep(self.record.save(self.selection.result))

    def _keep(self, result: Result) -> Result:
        self.selection = replace(self.selection, result=result)
        return result

    def _follow(self, result: Result) -> None:
        """The model is that of the answer, which may be an earlier run's."""
        if self.brings_model:
            self._adopt_model(result.model, len(result.chosen.features))

    def _note(self, note: str) -> None:
        result = self.selection.result
        self._keep(result.but(notes=list(dict.fromkeys([*result.notes, note]))))

    def _kept_answer(self) -> Result:
        self.selection, names = load_selection(self.folder)
        self._follow(self.selection.result)
        is_same_table = bool(self._now and self._earlier and self._now["data"] == self._earlier["data"])
        if not is_same_table:
            self._note(
                "The table has changed, or is now read or split otherwise. The finished run keeps its answer."
            )
        if self.config.refit and (is_same_table or not self._has_usable_model()):
            if names != self.table.names:
                raise InputError(
                    "This release reads other columns than the run had. Start a new run with --refit."
                )
            self._refit()
        return self.selection.result

    def _has_usable_model(self) -> bool:
        try:
            return load_final_model(self.folder, self.selection.result.selected) is not None
        except InputError:  # another version of its library stored it, for one
            return False

    def _refit(self) -> None:
        self.callbacks.phase("Fitting the final model")
        threads = self.backend.booster_threads(1, self.table.n_rows)
        with BOOSTER_THREADS.offering(threads if has_one_booster(self.validation.estimator) else 1):
            self.final_model = fit_final_model(self.table, self.validation, self.selection, self.training)
        if self.folder.durable and not store_final_model(self.folder, self.final_model):
            self._note(
                "The final model cannot be stored, since skops cannot hold a part of it, such as a lambda."
            )

    def _run_stages(self, deadline: float | None) -> "_Staged":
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
            set_aside=dict.fromkeys(np.delete(np.array(self.table.names, object), self.allowed), "excluded")
            | result.set_aside,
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
        result = with_reasons(result, job)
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

    def later(self, step: Callable[["Run", Selection], Result], selection: Selection) -> Result:
        """`explain` or `complete_front`, once this run is closed. Its folder is left as it is."""
        run = copy.copy(self)
        run.folder = RunFolder(None)
        run._follow(selection.result)
        with run.open():
            return step(run, selection)
