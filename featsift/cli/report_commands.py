"""compare and report: the commands that write a page."""

from pathlib import Path
from typing import Annotated

from featsift.cli.option_sets import (
    AsJson,
    MaxEvals,
    MaxFeatures,
    Model,
    NFeatures,
    Place,
    RunArgument,
    Table,
    Trust,
    of_output,
    of_search,
)
from featsift.cli.request import Request, refuse_uri, typed_words
from featsift.errors import InputError, suggestion
from featsift.printing import printable
from featsift.rankers import RANKERS
from featsift.strategies import STRATEGIES

_USUAL_METHODS = ("auto", "forward", "anova", "mrmr", "relieff", "lasso")
_METHOD_HELP = f"A strategy or a ranker. Repeatable. Default: {', '.join(_USUAL_METHODS)}."


def compare(
    source: Table,
    model: Model,
    where: Place,
    method: Annotated[list[str] | None, of_search("NAME", _METHOD_HELP)] = None,
    n_features: NFeatures = None,
    max_features: MaxFeatures = None,
    max_evals: MaxEvals = None,
    out: Annotated[
        str | None, of_output("PATH", "The page with the plots: an .html file, or its folder.")
    ] = None,
    as_json: AsJson = False,
) -> str:
    """Assess several methods on the same outer folds."""
    refuse_uri(out)
    methods, known = list(dict.fromkeys(method or _USUAL_METHODS)), ["auto", *STRATEGIES, *RANKERS]
    for name in methods:
        if name not in known:
            raise InputError(f"--method {name!r} is no strategy or ranker. {suggestion(name, known)}")
    sizes = {"n_features": n_features, "max_features": max_features, "max_evals": max_evals}
    request = Request.of(source, model, seed=where.seed, words=typed_words(), **sizes)
    from featsift.cli.comparing import compare_methods

    return compare_methods(request, where, methods, out, as_json)


def report(run: RunArgument, trust: Trust = False) -> str:
    """Write a run's report: one HTML file that opens offline."""
    from featsift.report.page import REPORT, report_page, write_page
    from featsift.store.run_folder import RunFolder

    write_page(report_page(RunFolder(run).result()), RunFolder(run).own_file(REPORT))
    return printable(str(Path(run, REPORT)))
