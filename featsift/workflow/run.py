"""The life of a run: its folder, its back end, the order of its steps, and its final model."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.schema import Schema
from featsift.engine.budget import Interruption
from featsift.errors import InputError, RunError
from featsift.events import Callback
from featsift.models.adapters.estimators import has_one_booster
from featsift.native_threads import BOOSTER_THREADS
from featsift.store.result import HeldOut, Result
from featsift.store.run_folder import RESULT, RUN, RunFolder
from featsift.workflow.callbacks import Callbacks
from featsift.workflow.config import SearchConfig, seconds_of
from featsift.workflow.final_model import FinalModel, fit_final_model, load_final_model, store_final_model
from featsift.workflow.recording import Record, each_warning_once
from featsift.workflow.searcher import Searcher
from featsift.workflow.selection import Selection
from featsift.workflow.stored_run import WHOLE, keeping_the_better, load_selection

_SEARCHING_SHARE = 0.9  # of a time limit; the rest is for the step after the search


class Assessing(Protocol):
    """A way to a held-out score, which takes `n_searches` further searches."""

    @property
    def n_searches(self) -> int: ...

    def execute(self, deadline: float | None = None) -> HeldOut | None: ...


class Run(Searcher):
    """Making one checks all that can be checked before any worker starts. Then `open` it, and `select`.

    `known` has what the caller knows for the Result: set-aside columns, notes, the target's name. `stored` goes
    into the folder's description. `assessed` says that the run is not finished without a held-out score.
    """

    final_model: FinalModel | None = None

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

    def later(self, step: Callable[["Run", Selection], Result], selection: Selection) -> Result:
        """`explain` or `complete_front`, once this run is closed. Its folder is left as it is."""
        run = copy.copy(self)
        run.folder = RunFolder(None)
        run._follow(selection.result)
        with run.open():
            return step(run, selection)
