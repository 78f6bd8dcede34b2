"""Carrying out `compare`."""

import json
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from featsift.assessment.splits import OuterFolds
from featsift.cli.command import say
from featsift.cli.option_sets import Where
from featsift.cli.preparing import prepare, shuffles
from featsift.cli.progress import showing_progress
from featsift.cli.request import Request
from featsift.cli.selecting import held_out_object, new_run_path
from featsift.errors import InputError
from featsift.printing import printable
from featsift.report.comparison import comparison_page, comparison_text
from featsift.report.page import write_page
from featsift.strategies import STRATEGIES
from featsift.workflow.comparison import Comparison
from featsift.workflow.run import Run

_PAGE = "compare.html"


def compare_methods(
    request: Request, where: Where, methods: list[str], out: str | None, as_json: bool
) -> str:
    table, config = prepare(request, where)
    page = None if out is None else _page_path(Path(out))
    shuffled = shuffles(request, table)
    for note in table.notes:
        say("Note", note)
    runs = {
        name: partial(
            Run, config.model_copy(update={"strategy": _strategy(name)}), table.data, shuffles=shuffled
        )
        for name in methods
    }
    comparison, model = Comparison(), request.model
    try:
        with showing_progress() as display:
            comparison.assess(runs, OuterFolds(model.outer_cv, model.repeats, model.permutations), [display])
    except KeyboardInterrupt:
        left = [name for name in methods if name not in comparison.results | comparison.refusals]
        say("Interrupted", f"not assessed: {', '.join(left) or 'none'}. A comparison cannot be resumed.")
        if not comparison.results:
            raise
        raise KeyboardInterrupt(_render(comparison, None, as_json)) from None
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


def _render(comparison: Comparison, page: Path | None, as_json: bool) -> str:
    if not as_json:
        return comparison_text(comparison) + (f"\nPlots: {printable(str(page))}" if page else "")
    shared = comparison.reference.model_dump(include={"baseline_score", "forced_score", "featureless_score"})
    methods = {
        name: held_out_object(one) | {"size": fmean(one.sizes), "seconds": one.search_seconds}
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
