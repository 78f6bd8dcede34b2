"""compare and report: the commands that write a page."""

import sys
from pathlib import Path
from typing import Annotated

from featsift.cli.option_sets import (
    AsJson,
    Judge,
    MaxEvals,
    MaxFeatures,
    NFeatures,
    Place,
    RunArgument,
    Table,
    option,
)
from featsift.cli.request import Request
from featsift.errors import InputError, suggestion
from featsift.printing import printable
from featsift.rankers import RANKERS
from featsift.strategies import STRATEGIES

_USUAL_METHODS = ("auto", "forward", "anova", "mrmr", "relieff", "lasso")
_METHOD_HELP = f"A strategy or a ranker. Repeatable. Default: {', '.join(_USUAL_METHODS)}."


def compare(
    source: Table,
    judging: Judge,
    where: Place,
    method: Annotated[list[str] | None, option("Search", "NAME", _METHOD_HELP)] = None,
    n_features: NFeatures = None,
    max_features: MaxFeatures = None,
    max_evals: MaxEvals = None,
    out: Annotated[
        str | None, option("Output", "PATH", "The page with the plots: an .html file, or its folder.")
    ] = None,
    as_json: AsJson = False,
) -> str:
    """Assess several methods on the same outer folds."""
    methods, known = list(dict.fromkeys(method or _USUAL_METHODS)), ["auto", *STRATEGIES, *RANKERS]
    for name in methods:
        if name not in known:
            raise InputError(f"--method {name!r} is no strategy or ranker. {suggestion(name, known)}")
    request = Request(
        source,
        judging,
        seed=where.seed or 0,
        n_features=n_features,
        max_features=max_features,
        max_evals=max_evals,
        words=["featsift", *sys.argv[1:]],
    )
    from featsift.cli.comparing import compare_methods

    return compare_methods(request, where, methods, out, as_json)


def report(run: RunArgument) -> str:
    """Write a run's report: one HTML file that opens offline."""
    from featsift.api.recording import load_result
    from featsift.engine.run_folder import RunFolder
    from featsift.report.page import REPORT, report_page, write_page

    write_page(report_page(load_result(RunFolder(run))), Path(run, REPORT))
    return printable(str(Path(run, REPORT)))
