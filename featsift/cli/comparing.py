"""Carrying out `compare`."""

import json
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from featsift.api.assessing import Nested
from featsift.api.options import Options
from featsift.api.recording import each_warning_once
from featsift.api.running import Run, Session
from featsift.cli.command import say
from featsift.cli.option_sets import Judging, Where
from featsift.cli.preparing import prepare
from featsift.cli.progress import showing_progress
from featsift.cli.request import Request
from featsift.cli.selecting import held_out_object, new_run_path
from featsift.data.dataset import Dataset
from featsift.engine.run_folder import RunFolder
from featsift.errors import InputError, RunError
from featsift.printing import printable
from featsift.report.comparison import Comparison, comparison_page, comparison_text
from featsift.report.page import write_page
from featsift.strategies import STRATEGIES

_PAGE = "compare.html"


def compare_methods(
    request: Request, where: Where, methods: list[str], out: str | None, as_json: bool
) -> str:
    table, options = prepare(request, where)
    page = None if out is None else _page_path(Path(out))
    comparison = Comparison(options.scoring)
    try:
        _assess_each(comparison, methods, options, table.data, request.judging)
    except KeyboardInterrupt:
        left = [name for name in methods if name not in comparison.results | comparison.refusals]
        say("Interrupted", f"not assessed: {', '.join(left) or 'none'}. A comparison cannot be resumed.")
        if not comparison.results:
            raise
        raise KeyboardInterrupt(_render(comparison, None, as_json)) from None
    if not comparison.results:
        by_reason = {reason: name for name, reason in comparison.refusals.items()}
        reasons = [f"{name}: {reason}" for reason, name in by_reason.items()]
        raise InputError(" ".join(by_reason if len(by_reason) == 1 else reasons))
    page = page or new_run_path() / _PAGE
    write_page(comparison_page(comparison, request.words), page)
    return _render(comparison, page, as_json)


def _page_path(out: Path) -> Path:
    page = out if out.suffix.lower() in (".html", ".htm") else out / _PAGE
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"--out: cannot make the folder {page.parent}: {error.strerror}. Name an .html file, or a folder."
        ) from None
    return page


def _strategy(method: str) -> Any:
    """A ranker orders the features, and the model chooses how many."""
    return (
        method
        if method == "auto" or method in STRATEGIES
        else STRATEGIES.create("nested-subsets", ranker=method)
    )


def _assess_each(
    comparison: Comparison, methods: list[str], options: Options, data: Dataset, judging: Judging
) -> None:
    """The outer folds depend on the table and the seed alone, so every method gets the same."""
    with each_warning_once(), options.make_backend() as backend, showing_progress() as display:
        session = Session(backend)
        with session.interruption.listening():
            for method in methods:
                try:
                    run = Run(options.model_copy(update={"strategy": _strategy(method)}), data)
                    first = not comparison.results
                    nested = Nested(
                        run, judging.outer_cv, judging.repeats, judging.permutations, compares=first
                    )
                    watch = partial(display.searches, f"Assessing {method}")
                    comparison.results[method] = nested.execute(session, RunFolder(None), watch=watch)
                except (InputError, RunError) as error:
                    comparison.refusals[method] = str(error)


def _render(comparison: Comparison, page: Path | None, as_json: bool) -> str:
    if not as_json:
        return comparison_text(comparison) + (f"\nPlots: {printable(str(page))}" if page else "")
    shared = comparison.reference.model_dump(include={"baseline_score", "forced_score", "featureless_score"})
    methods = {
        name: held_out_object(one) | shared | {"size": fmean(one.sizes), "seconds": one.search_seconds}
        for name, one in comparison.best_first().items()
    }
    report = page and str(page.absolute())
    return json.dumps(
        {
            "methods": methods,
            "refused": comparison.refusals,
            "scoring": comparison.scoring,
            **shared,
            "report": report,
        }
    )
