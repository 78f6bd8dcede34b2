"""Carrying out `select`, for the first time or again."""

import json
import shutil
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from featsift.api.loading import end_as_search
from featsift.assessment.splits import OuterFolds
from featsift.cli import started
from featsift.cli.command import say
from featsift.cli.option_sets import Where
from featsift.cli.preparing import prepare, shuffles, source_of
from featsift.cli.progress import showing_progress
from featsift.cli.request import Request
from featsift.engine.streaming import Streamer
from featsift.errors import InputError, RunError
from featsift.io.writing import disk_fault
from featsift.printing import command_line, printable, without_credentials
from featsift.report.dropped import why_dropped
from featsift.report.page import REPORT, report_page, write_page
from featsift.report.terminal import summary
from featsift.report.words import counted
from featsift.store.result import HeldOut, Result
from featsift.tracking import MLflowCallback
from featsift.workflow.assessing import Assessment, Holdout, Nested
from featsift.workflow.loading import Loader
from featsift.workflow.run import Run
from featsift.workflow.streamed import StreamedHoldout, StreamedRows

RUNS = Path("featsift-runs")
_REPORT_SECONDS = 2.0  # kept back from a time limit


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
            f"Cannot make a run folder in {RUNS.absolute()}: {disk_fault(error)} Or give --out."
        ) from None
    raise AssertionError


def carry_out(request: Request, where: Where, path: Path | None, as_json: bool, trust: bool = False) -> str:
    trackers = [MLflowCallback()] if request.mlflow else []
    with Streamer(where.backend, where.address, where.jobs) as streamer:
        began, loader = started(), Loader(streamer, request.holdout, request.holdout_from)
        run, assessment = _prepared(request, where, path, loader)
        run.folder.trust, streamer.reserves_cpus = trust, False
        return _carry_out(run, assessment, request, where, path, as_json, began, trackers)


def _prepared(
    request: Request, where: Where, path: Path | None, loader: Loader
) -> tuple[Run, Assessment | None]:
    table, config = prepare(request, where, path, loader)
    rows, model = loader.held_out(table, source_of(request), config.stages), request.model
    held = rows.roles if isinstance(rows, StreamedRows) else rows
    searched, notes = (held.searched, held.notes) if held else (table.data, [])
    stored = {"request": request.to_json(), "columns": table.kinds, "streamed": loader.size}
    unsearched = table.data.n_rows - searched.n_rows
    run = Run(
        config,
        searched,
        shuffles=shuffles(request, table),
        stored=stored | ({"unsearched": unsearched} if request.holdout and unsearched else {}),
        schema=table.schema,
        assessed=bool(request.assess or rows),
        target=table.target,
        set_aside=table.set_aside,
        command=request.words,
        warnings=list(map(without_credentials, table.warnings)),
        notes=list(map(without_credentials, [*table.notes, *notes])),
        rows=loader.n_rows or searched.n_rows,
    )
    if request.assess:
        return run, Nested(
            run, OuterFolds(model.outer_cv, model.repeats, model.permutations), positions=table.rows
        )
    return run, StreamedHoldout(run, rows) if isinstance(rows, StreamedRows) else rows and Holdout(run, rows)


def _carry_out(
    run: Run,
    assessment: Assessment | None,
    request: Request,
    where: Where,
    path: Path | None,
    as_json: bool,
    began: float,
    trackers: list[Any],
) -> str:
    config = run.config
    deadline = None
    if config.max_time is not None:
        deadline = began + config.max_time - request.report * min(_REPORT_SECONDS, config.max_time / 5)
    is_new = path is None or not path.exists()
    path = path or new_run_path()
    resume = command_line(["featsift", "resume", str(path), *where.words()])
    try:
        with (
            showing_progress(config.scoring, deadline, assessment.n_searches if assessment else 0) as display,
            run.open(None if run.folder.durable else path, [display, *trackers]),
        ):
            result = run.select(deadline, assessment)
        end_as_search(run)
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        say("Interrupted", f"continue with: {resume}")
        if not hasattr(run, "selection"):
            raise
        stopped = run.selection.result.but(stop_reason="interrupted")
        raise KeyboardInterrupt(
            _render(stopped, path, as_json, {"Resume": resume}, bool(assessment))
        ) from None
    except InputError:
        if is_new and hasattr(run, "record") and not hasattr(run, "selection"):  # we have held its lock
            shutil.rmtree(path, ignore_errors=True)  # or the corrected command would find --out taken
        raise
    except RunError as error:
        raise RunError(f"{error} To continue: {resume}") from None
    if not (request.report or (path / REPORT).exists()):  # an earlier report must not go stale
        return _render(result, path, as_json, {})
    write_page(report_page(result), run.folder.own_file(REPORT))
    return _render(result, path, as_json, {"Report": str(path / REPORT)})


def _render(
    result: Result, path: Path, as_json: bool, last_lines: dict[str, str], held_out_owed: bool = False
) -> str:
    if as_json:
        report = {"report": str((path / REPORT).absolute())} if "Report" in last_lines else {}
        return json.dumps(as_object(result, path) | report)
    lines = {"Run": str(path), **last_lines}
    if result.warnings:  # they were said as soon as the table was read
        pointer = (
            f"Read the {counted(len(result.warnings), 'warning')} about the table first (on standard error)."
        )
        result = result.but(warnings=[pointer])
    return "\n".join(
        [summary(result, held_out_owed), *(f"{label:<8}{printable(text)}" for label, text in lines.items())]
    )


def as_object(result: Result, path: Path) -> dict[str, Any]:
    same = "evaluations search_seconds stop_reason backend workers rows features task scoring scorer strategy plan"
    same += " signal q_values model model_reason rows_searched warnings coefficients drift surrogate"
    same += " curve expected_score proposer supported"
    content = {
        "selected": result.selected,
        "clusters": None if result.q_values is None else list(map(result.cluster_of, result.selected)),
        "ranking": result.ranking,
        "score": result.chosen.score,
        "run": str(path.absolute()),
        "cost": result.chosen.cost,
        "dropped": {name: why.to_json() for name, why in why_dropped(result).items()},
        **result.model_dump(
            include={*same.split(), "front", "substitutes", "contributions", "set_aside", "notes"}
        ),
    }
    content |= dict.fromkeys(["held_out_score", "held_out_interval"] if result.held_out_owed else [])
    return content | (held_out_object(result.held_out) if result.held_out else {})


def held_out_object(held_out: HeldOut) -> dict[str, Any]:
    left_out = {"kind", "score", "scoring", "seconds", "search_seconds", "curves", "design"}
    own = held_out.model_dump(mode="json", exclude=left_out)
    return {"held_out_score": held_out.score, "held_out_interval": own["interval"], **own}
