"""HTML: the report, and the fragments that a notebook shows. The templates do the layout, with escaping on."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from featsift.data.correlation import NEAR_COPY
from featsift.io.writing import atomic_path
from featsift.printing import command_line, printable
from featsift.report import dropped, facts, methods, words
from featsift.store.result import HeldOut, Result

REPORT = "report.html"


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("featsift.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,  # markup passes as it is
    )
    templates.globals.update(facts=facts, reasons=dropped, near_copy=NEAR_COPY, methods=methods, words=words)
    templates.filters.update(score=words.shown_score, command=command_line, shaped=format)
    return templates


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def drawn(plot: Any, *of: Any) -> Markup:
    """`plot(*of)` as SVG, in one look whatever the user's matplotlib settings. matplotlib escapes its text."""
    from matplotlib import style

    from featsift.report.plots import svg

    with style.context("default"):
        return Markup(svg(plot(*of)))


def report_page(result: Result) -> str:
    from featsift.report import graph, plots

    # A plot needs two points.
    points = {
        "sizes": result.front,
        "progress": {score for _, _, score in result.history},
        "features": result.contributions if result.signal is not False else None,
        "curve": result.curve,
        "periods": facts.periods(result),
    }
    wanted = {name: getattr(plots, name) for name, own in points.items() if len(own or ()) > 1}
    wanted["stages"] = graph.stages
    drawings = {name: drawn(plot, result) for name, plot in wanted.items()}
    for kind in result.held_out.curves if result.held_out else ():
        drawings[kind] = drawn(plots.predictions, result, kind)
    return render("report.html", result=result, plots=drawings)


def search_fragment(result: Result) -> str:
    from featsift.report import plots

    plot = plots.curve if result.curve else plots.sizes
    sizes = drawn(plot, result) if len(result.curve or result.front) > 1 else None
    return render("notebook_search.html", result=result, sizes=sizes)


def held_out_fragment(held_out: HeldOut) -> str:
    return render("notebook_held_out.html", held_out=held_out)


def write_page(page: str, path: Path) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
