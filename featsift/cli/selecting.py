"""Carrying out `select`, for the first time or again."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any

from featsift.api.assessing import Nested, score_holdout
from featsift.api.explaining import explain
from featsift.api.held_out import check_testable
from featsift.api.recording import recording
from featsift.api.result import HeldOut, Result
from featsift.api.running import Run, Selection, Session
from featsift.cli import started
from featsift.cli.command import say
from featsift.cli.holdout import split_holdout
from featsift.cli.option_sets import Where
from featsift.cli.preparing import prepare
from featsift.cli.progress import Display, showing_progress
from featsift.cli.request import Request
from featsift.engine.run_folder import RunFolder
from featsift.engine.search import Progress
from featsift.errors import InputError, RunError
from featsift.printing import command_line, printable
from featsift.report.page import REPORT, report_page, write_page
from featsift.report.terminal import summary

RUNS = Path("featsift-runs")
# What a time limit keeps back from the search: a share for each step after it, and a while for the report.
_SEARCHING_SHARE = 0.9
_REPORT_SECONDS = 2.0


def new_run_path() -> Path:
    stamp = datetime.now().strftime("%Y-%m-%d-%H%M%S")
    try:
        for number in count(1):
            path = RUNS / (stamp if number == 1 else f"{stamp}-{number}")
            with suppress(FileExistsError):
                path.mkdir(parents=True)
                return path
    except OSError as error:
        raise InputError(
            f"Cannot make a run folder in {RUNS.absolute()}: {error.strerror}. Give --out."
        ) from None
    raise AssertionError


def carry_out(request: Request, where: Where, path: Path | None, as_json: bool) -> str:
    selecting = _Selecting(request, where, started())
    is_new = path is None or not path.exists()
    path = path or new_run_path()
    resume = command_line(["featsift", "resume", str(path), *where.words()])
    try:
        result = selecting.execute(RunFolder(path))
    except KeyboardInterrupt:
        say("Interrupted", f"continue with: {resume}")
        if selecting.so_far is None:
            raise
        stopped = selecting.so_far.model_copy(update={"stop_reason": "interrupted"})
        owed = bool(request.assess or request.holdout or request.holdout_from)
        raise KeyboardInterrupt(_render(stopped, path, as_json, {"Resume": resume}, owed)) from None
    except InputError:
        if is_new and selecting.began_run and selecting.so_far is None:
            shutil.rmtree(path, ignore_errors=True)  # or the corrected command would find --out taken
        raise
    except RunError as error:
        raise RunError(f"{error} To continue: {resume}") from None
    if not (request.report or (path / REPORT).exists()):  # an earlier report must not go stale
        return _render(result, path, as_json, {})
    write_page(report_page(result), path / REPORT)
    return _render(result, path, as_json, {"Report": str(path / REPORT)})


class _Selecting:
    """Making one reads the table and checks the request. `so_far` is the result, once there is one."""

    def __init__(self, request: Request, where: Where, began: float) -> None:
        self._request, judging = request, request.judging
        self._table, options = prepare(request, where)
        data, self._holdout = split_holdout(request, self._table)
        self._run, self._nested = Run(options, data), None
        if self._holdout:
            check_testable(self._run, self._holdout.data, [self._holdout.fold], "In the held-out rows")
        if request.assess:
            self._nested = Nested(self._run, judging.outer_cv, judging.repeats, judging.permutations)
        self._deadline = None
        if options.max_time is not None:
            reporting = min(_REPORT_SECONDS, options.max_time / 5) if request.report else 0.0
            self._deadline = began + options.max_time - reporting
        self.began_run = False
        self.so_far: Result | None = None

    def execute(self, folder: RunFolder) -> Result:
        run, table = self._run, self._table
        extra = {"request": self._request.to_json(), "columns": table.kinds}
        known = {"target": table.target, "set_aside": table.set_aside, "command": self._request.words}
        with (
            recording(run, folder, extra) as (session, record),
            showing_progress(run.options.scoring, self._deadline) as display,
        ):
            self.began_run = True  # the folder is ours: we hold its lock

            def watch(progress: Progress, names: tuple[str, ...]) -> None:
                record.progress(progress, names)
                display.search(progress)

            search_ends, explaining_ends = self._timetable()
            display.phase("Running the stages" if run.plan.stages else "Starting")
            selection = run.execute(session, folder, search_ends, watch)
            notes = [*table.notes, *(self._holdout.notes if self._holdout else ()), *selection.result.notes]
            self.so_far = record.save(
                selection.result.model_copy(update={**known, "notes": notes}), last=False
            )
            selection = replace(selection, result=self.so_far)
            display.phase("Looking for substitutes")
            self.so_far = explain(run, selection, session, folder, explaining_ends)
            if session.interruption.number is not None:
                raise KeyboardInterrupt
            held_out = self._held_out(selection, session, folder, display)
            return record.save(self.so_far.model_copy(update={"held_out": held_out}))

    def _timetable(self) -> tuple[float | None, float | None]:
        """When the search and its explanation must end. It gets as long as each outer fold's search."""
        if self._deadline is None:
            return None, None
        now = monotonic()
        share = (self._deadline - now) / (1 + len(self._nested or ()))
        share *= _SEARCHING_SHARE if self._holdout else 1
        return now + _SEARCHING_SHARE * share, now + share

    def _held_out(
        self, selection: Selection, session: Session, folder: RunFolder, display: Display
    ) -> HeldOut | None:
        if self._holdout:
            display.phase("Scoring the held-out rows")
            return score_holdout(
                self._run, selection, session, folder, self._holdout.data, self._holdout.fold
            )
        if self._nested:
            watch = partial(display.searches, "Assessing")
            return self._nested.execute(session, folder, deadline=self._deadline, watch=watch)
        return None


def _render(
    result: Result, path: Path, as_json: bool, last_lines: dict[str, str], held_out_owed: bool = False
) -> str:
    if as_json:
        report = {"report": str((path / REPORT).absolute())} if "Report" in last_lines else {}
        return json.dumps(as_object(result, path) | report)
    lines = {"Run": str(path), **last_lines}
    return "\n".join(
        [summary(result, held_out_owed), *(f"{label:<8}{printable(text)}" for label, text in lines.items())]
    )


def as_object(result: Result, path: Path) -> dict[str, Any]:
    same = "evaluations search_seconds stop_reason backend workers rows features task scoring scorer strategy plan"
    content = {
        "selected": result.selected,
        "ranking": result.ranking,
        "score": result.chosen.score,
        "run": str(path.absolute()),
        **result.model_dump(
            include={*same.split(), "front", "substitutes", "contributions", "set_aside", "notes"}
        ),
    }
    return content | (held_out_object(result.held_out) if result.held_out else {})


def held_out_object(held_out: HeldOut) -> dict[str, Any]:
    own = held_out.model_dump(exclude={"kind", "score", "scoring", "seconds", "search_seconds"})
    return {"held_out_score": held_out.score, **own}
