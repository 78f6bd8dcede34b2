"""One whole selection: plan, stages, search, result. `FeatureSearch`, `assess` and the commands all call it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn import get_config

from featsift.api.judging import check_gaps, make_judge, model_name, scoring_name, weight_notes
from featsift.api.options import Options
from featsift.api.planner import Plan, make_plan
from featsift.api.result import Point, Result, Stage
from featsift.data.dataset import Dataset
from featsift.data.folds import make_folds
from featsift.engine.backend import Backend
from featsift.engine.budget import Budget, Interruption
from featsift.engine.pool import Local, Shared
from featsift.engine.run_folder import RunFolder
from featsift.engine.search import Outcome, Progress, SearchSettings, run_search, score_all_features
from featsift.engine.stages.fitted import FittedStages
from featsift.engine.stages.runner import StageRun, StageRunner, leaves
from featsift.engine.worker import Job
from featsift.errors import InputError
from featsift.scorers.choice import choose_scorer
from featsift.scorers.estimators import seeded
from featsift.scorers.general import positive_class
from featsift.scorers.protocol import Judge
from featsift.strategies.protocol import Problem
from featsift.strategies.space import SearchSpace, column_positions, group_positions, make_space


@dataclass(frozen=True)
class Session:
    """What the searches of one command share."""

    backend: Backend
    interruption: Interruption = field(default_factory=Interruption)


Watcher = Callable[[Progress, tuple[str, ...]], None]  # with the names of the searched columns


@dataclass(frozen=True)
class Selection:
    """A result, and what it takes to apply it to new rows."""

    result: Result
    inputs: np.ndarray  # the table's columns that go into the stages
    stages: FittedStages
    origins: np.ndarray  # for each candidate, the table's column whose name it has, or -1


class Run:
    """Making one checks all that can be checked before any worker starts."""

    def __init__(self, options: Options, data: Dataset, set_aside: dict[str, str] | None = None) -> None:
        self.options, self.table, self.set_aside = options, data, set_aside or {}
        names, seed = data.names, options.random_state
        excluded = [*column_positions(options.exclude, names, "exclude").tolist(), *self.set_aside]
        self._groups = [[names[j] for j in group] for group in group_positions(options.feature_groups, names)]
        # Stages may make more columns than there are, so sizes are checked against what they leave.
        sizes = {} if options.stages is not None else self._sizes
        self.space = make_space(
            names, include=options.include, exclude=excluded, feature_groups=self._groups, **sizes
        )
        self._forced = {names[column] for column in self.space.forced.items}
        folds = make_folds(options.cv, data, seed)
        self.judge = make_judge(options.estimator, options.scoring, data, folds, seed, options.accelerate)
        self.plan: Plan = make_plan(options, data, self.judge, self.space)
        if options.stages is None:
            check_gaps(options.estimator, data, self._allowed)
        if self.plan.stages is None:
            self._check_strategy(self.space, data)
            return
        for stage in leaves(self.plan.stages):
            if not (hasattr(stage, "fit") and hasattr(stage, "transform")):
                raise InputError(
                    f"The stage {stage!r} is no transformer. Give one, such as Ranker('anova', k=100), a "
                    "Pipeline or a FeatureUnion."
                )

    @property
    def _allowed(self) -> np.ndarray:
        return self.space.columns(np.arange(self.space.n_units))

    @property
    def _inputs(self) -> np.ndarray:
        """The columns that go on from the table. Without stages, the search space hides the others."""
        return np.arange(self.table.n_features) if self.plan.stages is None else self._allowed

    @property
    def _sizes(self) -> dict[str, Any]:
        return {"n_features": self.options.n_features, "max_features": self.options.max_features}

    def _check_strategy(self, space: SearchSpace, data: Dataset) -> None:
        if space.max_size and space.target != 0:
            options = self.options
            timed = options.max_time is not None
            self.plan.strategy.check(
                Problem(space, options.random_state, data.n_rows, options.max_evals, timed=timed), data
            )

    def execute(
        self, session: Session, folder: RunFolder, deadline: float | None, watch: Watcher | None = None
    ) -> Selection:
        options, data, space, judge, matrix = self.options, self.table, self.space, self.judge, None
        stages, dropped, notes = FittedStages({}), [], weight_notes(judge, data)
        records: list[StageRun] = []
        origins = inputs = self._inputs
        baseline, budget = None, Budget(options.max_evals, deadline, session.interruption)
        if self.plan.stages is not None:
            runner = StageRunner(session.backend, folder, session.interruption, self._forced, self._groups)
            data = data if len(origins) == data.n_features else data.columns(origins)
            flow, stages, records = runner.run(seeded(self.plan.stages, options.random_state), data)
            data, matrix, notes = flow.data, flow.matrix, notes + runner.notes
            if isinstance(matrix, Local):
                data, matrix = replace(data, X=matrix.get()), None
            origins = np.append(inputs, -1)[[column.origin for column in flow.columns]]
            dropped = [int(inputs[column]) for column in flow.dropped if column >= 0]
            space = self._space_after_stages(data)
            if data.n_rows != self.table.n_rows:
                folds = make_folds(
                    options.cv, replace(data, X=np.empty((data.n_rows, 0))), options.random_state
                )
                judge = make_judge(
                    options.estimator, options.scoring, data, folds, judge.seed, judge.accelerate
                )
            if options.tolerance is not None and stages.only_select:
                whole = self._job(self.table, self.space, judge, None)
                baseline = score_all_features(whole, budget, session.backend, folder.path, folder.durable)
            if deadline is not None and time.monotonic() > deadline:
                notes.append(
                    "The stages alone took longer than the time limit, so there was no time to search."
                )
        self.job = job = self._job(data, space, judge, matrix)
        outcome = run_search(
            job,
            SearchSettings(
                self.plan.strategy, options.random_state, options.tolerance, options.racing, baseline
            ),
            budget,
            session.backend,
            folder.path,
            folder.durable,
            lambda progress: watch(progress, job.data.names) if watch else None,
        )
        if options.racing and job.scorer.recipe is not None:
            notes.append("Racing was not needed: the compiled scorer is faster than its trials would be.")
        order = self._order(outcome, job, origins, dropped)
        result = self._result(outcome, job, order, [Stage(**record._asdict()) for record in records], notes)
        return Selection(result, inputs, stages, origins)

    def _job(self, data: Dataset, space: SearchSpace, judge: Judge, matrix: Shared | None) -> Job:
        config = {**get_config(), "enable_metadata_routing": False}
        return Job(data, space, judge, choose_scorer(data, judge), config, matrix, self.options.eval_timeout)

    def _space_after_stages(self, data: Dataset) -> SearchSpace:
        present = set(data.names)
        groups = [[name for name in group if name in present] for group in self._groups]
        try:
            space = make_space(data.names, include=sorted(self._forced), feature_groups=groups, **self._sizes)
        except InputError as error:
            raise InputError(f"After the stages: {error}") from None
        self._check_strategy(space, data)
        return space

    def _order(self, outcome: Outcome, job: Job, origins: np.ndarray, dropped: list[int]) -> list[str]:
        """The searched columns, then, if they are the table's own, those that were left out on the way."""
        searched = np.concatenate([job.space.forced.items, job.space.units.take(outcome.ranking).items])
        names = [job.data.names[column] for column in searched.tolist()]
        if (origins >= 0).all():
            names += [*(self.table.names[column] for column in dropped), *self.table.names]
        return list(dict.fromkeys(names))

    def _result(
        self, outcome: Outcome, job: Job, order: list[str], stages: list[Stage], notes: list[str]
    ) -> Result:
        data, space, names, classes = job.data, job.space, job.data.names, job.data.classes
        labels = [] if classes is None else [str(label) for label in classes.tolist()]
        front = [
            Point(
                size=size + len(space.forced),
                features=[names[column] for column in space.columns(best.units).tolist()],
                score=best.score,
                fold_scores=best.fold_scores.tolist(),
            )
            for size, best in outcome.front.items()
        ]
        if outcome.n_failed:
            reason = (outcome.first_error or "").splitlines()[-1]
            notes.append(
                f"{outcome.n_failed:,} subset(s) could not be scored and rank last. The first: {reason}"
            )
        return Result(
            rows=self.table.n_rows,
            features=self.table.n_features,
            task=data.task,
            classes=labels,
            positive_class=labels[positive_class(classes, job.judge.scoring)]
            if classes is not None and len(labels) == 2
            else None,
            model=model_name(self.options.estimator),
            scoring=scoring_name(job.judge, data),
            n_folds=len(job.judge.folds),
            scorer=job.scorer.name,
            scorer_reason=job.scorer.reason,
            strategy=self.plan.strategy_name,
            plan=self.plan.options,
            stages=stages,
            candidates=list(names),
            included=[names[column] for column in space.forced.items],
            front=front,
            size=outcome.size + len(space.forced),
            size_rule=outcome.size_rule,
            baseline_score=outcome.baseline,
            order=order,
            own_order=outcome.own_order,
            evaluations=outcome.n_evals,
            replayed=outcome.n_replayed,
            failures=outcome.n_failed,
            first_error=outcome.first_error,
            stop_reason=outcome.stop_reason,
            search_seconds=outcome.seconds,
            history=outcome.history,
            history_is_reward=outcome.own_order and getattr(self.plan.strategy, "reward", "") != "model",
            backend=outcome.backend,
            workers=outcome.workers,
            seed=self.options.random_state,
            notes=notes + outcome.notes,
            set_aside=self.set_aside,
        )
