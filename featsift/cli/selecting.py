"""Carrying out `select`, for the first time or again."""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any

from featsift.api.assessing import Nested, score_holdout
from featsift.api.explaining import explain
from featsift.api.recording import recording
from featsift.api.result import Result
from featsift.api.running import Run
from featsift.cli import STARTED
from featsift.cli.command import say
from featsift.cli.holdout import split_holdout
from featsift.cli.option_sets import Where
from featsift.cli.preparing import prepare
from featsift.cli.progress import showing_progress
from featsift.cli.request import Request
from featsift.engine.run_folder import RunFolder
from featsift.engine.search import Progress
from featsift.errors import InputError, RunError
from featsift.printing import command_line, printable
from featsift.report.terminal import summary

RUNS = Path("featsift-runs")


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
    table, options = prepare(request, where)
    data, holdout = split_holdout(request, table)
    run, judging = Run(options, data), request.judging
    nested = Nested(run, judging.outer_cv, judging.repeats, judging.permutations) if request.assess else None
    path = path or new_run_path()
    folder, resume = RunFolder(path), command_line(["featsift", "resume", str(path)])
    deadline = options.max_time and STARTED + options.max_time
    known = {"target": table.target, "set_aside": table.set_aside, "command": request.words}
    extra = {"request": request.to_json(), "columns": table.kinds}
    result = None
    try:
        with (
            recording(run, folder, extra) as (session, record),
            showing_progress(options.scoring, deadline) as display,
        ):

            def watch(progress: Progress, names: tuple[str, ...]) -> None:
                record.progress(progress, names)
                display.search(progress)

            display.phase("Running the stages" if run.plan.stages else "Starting")
            share = deadline and (deadline - monotonic()) / (1 + len(nested or ()))
            selection = run.execute(session, folder, share and monotonic() + share, watch)
            notes = [*table.notes, *selection.result.notes]
            result = record.save(selection.result.model_copy(update={**known, "notes": notes}), last=False)
            display.phase("Looking for substitutes")
            result = explain(run, replace(selection, result=result), session, folder, deadline)
            held_out = None
            if session.interruption.number is not None:
                raise KeyboardInterrupt
            if holdout:
                display.phase("Scoring the held-out rows")
                held_out = score_holdout(run, selection, session, *holdout)
            elif nested:
                share = deadline and max(deadline - monotonic(), 1e-3) / len(nested)
                held_out = nested.execute(
                    session,
                    folder,
                    share,
                    lambda done, total: display.phase(
                        "Assessing", f"{done} of {total} searches", done, total
                    ),
                )
            result = record.save(result.model_copy(update={"held_out": held_out}))
    except KeyboardInterrupt:
        say("Interrupted", f"continue with: {resume}")
        if result is None:
            raise
        stopped = result.model_copy(update={"stop_reason": "interrupted"})
        raise KeyboardInterrupt(_render(stopped, path, as_json, f"Resume  {resume}")) from None
    except RunError as error:
        raise RunError(f"{error} To continue: {resume}") from None
    return _render(result, path, as_json, "")


def _render(result: Result, path: Path, as_json: bool, last_line: str) -> str:
    if as_json:
        return json.dumps(as_object(result, path))
    return "\n".join(filter(None, [summary(result), f"Run     {printable(str(path))}", last_line]))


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
    if result.held_out:
        held_out = result.held_out.model_dump(exclude={"kind", "seconds"})
        content |= {"held_out_score": held_out.pop("score"), **held_out}
    return content
