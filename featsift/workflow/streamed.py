"""A holdout whose rows are streamed. Of each row, only the roles and the predictions are held."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from featsift.assessment.holdout import HeldOutRows, with_other_rows
from featsift.assessment.splits import Split
from featsift.assessment.testing import Needs, Tested, or_its_error, scored
from featsift.data.folds import before_gap
from featsift.data.matrix import with_categories
from featsift.data.target import Outputs, Target, make_target
from featsift.engine.session import OutOfTime
from featsift.errors import InputError
from featsift.io.pieces import Batch, Pieces
from featsift.io.sample import RowFilter
from featsift.io.table import Table, load_features, load_groups, load_roles
from featsift.scorers.general import GeneralScorer
from featsift.scorers.recorded import Recorded, joined
from featsift.store.run_folder import RunFolder
from featsift.workflow.assessing import Holdout
from featsift.workflow.final_model import FinalModel, fit_on
from featsift.workflow.run import Run
from featsift.workflow.selection import Selection


@dataclass(frozen=True)
class StreamedRows:
    table: Table  # the one that is searched
    pieces: Pieces
    wanted: RowFilter
    group: str | None = None

    @cached_property
    def roles(self) -> HeldOutRows:
        """The searched and the held-out rows, without their features."""
        table, pieces, wanted = self.table, self.pieces, self.wanted
        if absent := [name for name in table.data.names if not pieces.names.alike(name)]:
            raise InputError(
                f"{pieces.source.path} lacks the column {absent[0]!r}, which the run uses. Add it."
            )
        grouping = pieces.names.alike(self.group)[:1] if self.group else []
        batch = Batch.joined(list(pieces.map(wanted, [*wanted.roles, *grouping])))
        if not len(batch.positions):
            raise wanted.none_left()
        y, per_row, rows = load_roles(replace(pieces.source, task=table.data.task), batch.read)
        nothing = replace(table.data, X=np.empty((table.data.n_rows, 0)), names=(), weights=None)
        groups = load_groups(pieces.source, grouping[0], batch.read) if grouping else None
        groups = None if groups is None else groups.iloc[rows]
        target = make_target(y, table.data.task, per_row.get("groups"))
        target = target.offset_by(per_row["offset"]) if "offset" in per_row else target
        both = with_other_rows(nothing, np.empty((len(y), 0)), target, per_row.get("weights"), groups)
        times = np.concatenate([table.data.time, per_row["time"]]) if wanted.start else None
        train = both.fold[0]
        train = (
            train[before_gap(table.data, np.ones(table.data.n_rows, bool))[train]] if wanted.start else train
        )
        searched = table.data if len(train) == table.data.n_rows else table.data.rows(train)
        return both._replace(
            searched=searched,
            fold=(train, both.fold[1]),
            data=replace(both.data, time=times),
            positions=np.r_[table.rows, batch.positions[rows]],
        )


class StreamedHoldout(Holdout):
    """The models are fitted here, and predict where the pieces are read."""

    def __init__(self, run: Run, stream: StreamedRows) -> None:
        rows = stream.roles
        super().__init__(run, rows)
        self._stream, self._held = stream, np.asarray(rows.positions)[rows.fold[1]]

    def _place(self, split: Split) -> tuple[RunFolder, Any]:
        return RunFolder(None), None  # nothing would show whether the features have changed

    def _fit_and_test(
        self, run: Run, split: Split, model: str, needs: Needs, deadline: float | None
    ) -> Tested:
        def test() -> Tested:
            outputs, rows = joined(list(self._outputs(model, deadline))), split.fold[1]
            if (target := self._data.target).offset is not None:
                outputs = target.outputs(
                    target.predictor(Recorded(outputs, target), rows), np.arange(len(rows))
                )
            metric = GeneralScorer(self._data, run.validation).metric_of(outputs, rows)
            return scored(metric, outputs, self._data, rows, needs)

        return or_its_error(test)

    def _outputs(self, model: str, deadline: float | None) -> Iterator[Outputs]:
        run, held, wanted = self._run, self._held, self._stream.wanted
        features, staged = run.features_of(model)
        data = run.selection.staged(run.table, run.training)[0] if staged else run.table
        fitted = fit_on(data, run.validation, features)
        # A row of each class is all that the predictions need of the target.
        target = self._data.target.rows(np.unique(self._data.strata, return_index=True)[1])
        if not features:
            yield target.outputs(fitted.estimator, np.zeros((len(held), 1)))
            return
        names = [run.table.names[column] for column in run.selection.inputs] if staged else fitted.features
        pieces = self._stream.pieces.holding(held)
        work = partial(_predict, wanted, names, run.selection if staged else None, fitted, target)
        for positions, outputs in pieces.map(
            work, [*wanted.roles, *(pieces.names.one(one, "the run") for one in names)]
        ):
            if run.interruption.number is not None:
                raise KeyboardInterrupt
            if deadline is not None and time.monotonic() > deadline:
                raise OutOfTime("a held-out score")
            if len(positions):  # less those whose target is a word for a missing value
                is_held = held[np.searchsorted(held, positions).clip(max=len(held) - 1)] == positions
                yield {method: values[is_held] for method, values in outputs.items()}


def _predict(
    wanted: RowFilter,
    names: list[str],
    staged: Selection | None,
    model: FinalModel,
    target: Target,
    batch: Batch,
) -> tuple[np.ndarray, Outputs]:
    batch = wanted(batch)
    if not len(batch.positions):
        return batch.positions, {}
    X = load_features(wanted.source, names, reader=batch.read)[0]
    X = staged.replay(X, model.features)[0] if staged else X
    return batch.positions, target.outputs(model.estimator, model.inputs(with_categories(X)))
