"""Walking the graph of stages. The tables stay with the workers; the driver follows names and constraints."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from featsift.data.dataset import Dataset
from featsift.engine.backends.pool import Local, Shared
from featsift.engine.session import Session
from featsift.engine.stages.cross_fitting import cross_fits
from featsift.engine.stages.fitted import FittedStages, Join, Keep, Map, Step, changes_rows
from featsift.engine.stages.fitting import FitStage, first_rows_of_bags, head_at, head_of, stage_name
from featsift.engine.stages.storing import load_step, recall_step, store_step
from featsift.errors import InputError
from featsift.models.adapters.estimators import parts_of
from featsift.store.folder import Folder
from featsift.store.result import Stage

_EVALUATIONS_A_STAGE = 30  # what a stage that wraps a model may take of `eval_timeout`


class Column(NamedTuple):
    name: str
    # The stage that last changed its values ("" for none) and its place there: equal makers, equal columns.
    maker: tuple[str, int]
    origin: int  # the input column whose name it still has, or -1


@dataclass(frozen=True)
class Flow:
    """The output of a stage."""

    stage: str
    matrix: Shared
    data: Dataset  # its X is only a head
    columns: list[Column]
    dropped: list[int] = field(default_factory=list)  # input columns, the last to go first


def merges_rows(stages: Any) -> bool:
    return any(map(changes_rows, leaves(stages)))


def looks_at_target(stage: Any) -> bool:
    unsupervised = getattr(stage, "method", None) == "variance"
    return not unsupervised and (hasattr(stage, "estimator") or get_tags(stage).target_tags.required)


def are_blind(stages: Any) -> bool:
    """Whether none can have seen the target. Of a user's own class, nothing is known."""
    return all(
        type(stage).__module__.startswith(("featsift.", "sklearn.")) and not looks_at_target(stage)
        for stage in leaves(stages)
    )


def leaves(stages: Any) -> list[Any]:
    if stages is None or (isinstance(stages, str) and stages == "passthrough"):
        return []
    if isinstance(stages, Pipeline | FeatureUnion):
        return [leaf for _, child in _children(stages) for leaf in leaves(child)]
    return [stages]


def _children(node: Pipeline | FeatureUnion) -> list[tuple[str, Any]]:
    return (
        node.steps
        if isinstance(node, Pipeline)
        else [one for one in node.transformer_list if one[1] != "drop"]
    )


class StageRunner:
    def __init__(
        self,
        session: Session,
        forced: set[str],
        groups: list[list[str]],
        eval_timeout: float | None = None,
        starting: Callable[[str], None] = lambda name: None,
    ) -> None:
        """`run` raises OutOfTime at the session's deadline. `starting` is told each stage's name."""
        self._session, self._eval_timeout, self._starting = session, eval_timeout, starting
        self.survivors: list[str] = []  # the columns after the last stage that ended, forks' branches aside
        self._pool, self._folder = session.backend.pool, session.folder
        self._forced, self._groups = forced, groups
        self._steps: dict[str, tuple[Step, list[str]]] = {}
        self._runs: dict[str, Stage] = {}
        self._recalled: set[str] = set()
        self.notes: list[str] = []

    def run(self, stages: Any, data: Dataset) -> tuple[Flow, FittedStages, list[Stage]]:
        columns = [Column(name, ("", place), place) for place, name in enumerate(data.names)]
        table = Flow("", self._pool.share(data.X), replace(data, X=head_of(data.X)), columns)
        flow = self._walk(stages, table, "0", 1)
        # Ids are paths in the graph, and a join's ends in a letter: sorted, each follows its inputs.
        order = sorted(self._steps, key=lambda name: [part.zfill(6) for part in name.split("-")])
        return (
            flow,
            FittedStages({one: self._steps[one] for one in order}, flow.stage),
            [self._runs[one] for one in order],
        )

    def _walk(self, node: Any, flow: Flow, path: str, rivals: int) -> Flow:
        if node is None or node == "passthrough":
            return flow
        if isinstance(node, Pipeline):
            for number, (_, child) in enumerate(node.steps):
                flow = self._walk(child, flow, f"{path}-{number}", rivals)
                if rivals == 1:
                    self.survivors = [column.name for column in flow.columns]
            return flow
        return (
            self._fork(node, flow, path, rivals)
            if isinstance(node, FeatureUnion)
            else self._leaf(node, flow, path, rivals)
        )

    def _leaf(self, transformer: Any, flow: Flow, path: str, rivals: int) -> Flow:
        name = stage_name(transformer)
        if recalled := recall_step(self._folder, path):
            self._recalled.add(path)
        step, seconds = recalled or self._fit(transformer, flow, path, rivals)
        assert not isinstance(step, Join)
        if flow.data.weights is not None and not has_fit_parameter(transformer, "sample_weight"):
            self.notes.append(f"The stage {name} cannot use weights: there, every row counts the same.")
        if isinstance(step, Keep):
            columns = [flow.columns[place] for place in step.columns]
            dropped = [flow.columns[place].origin for place in step.dropped] + flow.dropped
        else:
            origins = {column.name: column.origin for column in flow.columns}
            columns = [
                Column(one, (path, place), origins.get(one, -1)) for place, one in enumerate(step.names)
            ]
            dropped = flow.dropped
            if changes_rows(step.transformer):
                task = partial(first_rows_of_bags, step.transformer, flow.data, flow.matrix)
                firsts = self._session.until(None).run(task, name)[0]
                rows = replace(flow.data, X=np.empty((flow.data.n_rows, 0))).rows(firsts)
                flow = replace(flow, data=replace(rows, X=flow.data.X))
        return self._apply(step, [flow], path, name, seconds, columns, dropped)

    def _fit(self, transformer: Any, flow: Flow, path: str, rivals: int) -> tuple[Keep | Map, float]:
        place = {column.name: number for number, column in enumerate(flow.columns)}
        forced = sorted(place[name] for name in self._forced if name in place)
        groups = [[place[name] for name in group if name in place] for group in self._groups]
        task = FitStage(
            transformer,
            flow.data,
            flow.matrix,
            forced,
            groups,
            self._session.backend.threads_for_one_of(rivals),
        )
        name, deadline = stage_name(transformer), self._session.budget.deadline
        if self._eval_timeout and any(hasattr(part, "predict") for part in parts_of(transformer)[1:]):
            deadline = min(deadline or np.inf, time.monotonic() + _EVALUATIONS_A_STAGE * self._eval_timeout)
        self._starting(name)
        return self._session.until(deadline).run(task, f"the stage {name}", (transformer,))

    def _fork(self, union: FeatureUnion, flow: Flow, path: str, rivals: int) -> Flow:
        branches = _children(union)
        if union.transformer_weights or not branches or merges_rows(union):
            raise InputError(
                "A fork of stages needs a branch, no transformer_weights, and no stage that merges rows."
            )
        self._pool.want(rivals * len(branches))
        with ThreadPoolExecutor(len(branches)) as walkers:
            walks = [
                walkers.submit(self._walk, child, flow, f"{path}-{number}", rivals * len(branches))
                for number, (_, child) in enumerate(branches)
            ]
            flows = [walk.result() for walk in walks]
        every = [
            (label, column) for (label, _), one in zip(branches, flows, strict=True) for column in one.columns
        ]
        first_place: dict[tuple[str, int], int] = {}
        for place, (_, column) in enumerate(every):
            first_place.setdefault(column.maker, place)
        one_table = len({stage for stage, _ in first_place}) == 1
        picks = [first_place[maker] for maker in (sorted(first_place) if one_table else first_place)]
        columns, seen = [], Counter[str]()
        for label, column in (every[place] for place in picks):
            seen[column.name] += 1
            columns.append(
                column if seen[column.name] == 1 else Column(f"{label}__{column.name}", column.maker, -1)
            )
        step = Join(picks, [column.name for column in columns])
        return self._apply(step, flows, f"{path}-joined", "join", 0.0, columns, flows[0].dropped)

    def _apply(
        self,
        step: Step,
        inputs: list[Flow],
        path: str,
        name: str,
        seconds: float,
        columns: list[Column],
        dropped: list[int],
    ) -> Flow:
        started, after = time.perf_counter(), [one.stage for one in inputs]
        is_stored = path in self._recalled or (isinstance(step, Join) and recall_step(self._folder, path))
        if self._folder.durable and not is_stored and not store_step(self._folder, path, step, seconds):
            self.notes.append(f"The fitted stage {name} could not be stored; a resume will fit it again.")
        shared_step = (
            self._pool.share(step, ship=(step.transformer,)) if isinstance(step, Map) else Local(step)
        )
        given = [one.matrix for one in inputs]
        if isinstance(step, Map) and cross_fits(step.transformer):
            given.append(self._pool.share(inputs[0].data))
        matrix = self._pool.derive(type(step).transform, shared_step, *given)
        if isinstance(step, Map):
            head = self._session.until(None).run(partial(head_at, matrix), f"the stage {name}")[0]
            seconds += time.perf_counter() - started
        else:
            head = step.transform(*(one.data.X for one in inputs))
        self._steps[path] = (step, after)
        n_in = sum(len(one.columns) for one in inputs)
        self._runs[path] = Stage(
            id=path, name=name, after=after, n_in=n_in, n_out=len(columns), seconds=seconds
        )
        data = replace(inputs[0].data, X=head, names=tuple(column.name for column in columns))
        return Flow(path, matrix, data, columns, dropped)


def load_stages(folder: Folder, runs: list[Stage]) -> FittedStages:
    steps = {run.id: (load_step(folder, run.id), run.after) for run in runs}
    return FittedStages(steps, runs[-1].id if runs else "")
