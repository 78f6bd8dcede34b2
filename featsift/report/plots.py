"""The plots, as matplotlib figures and as SVG for a page. Nothing here uses pyplot."""

import re
import warnings
from functools import partial
from io import StringIO
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from featsift.engine.front import standard_error
from featsift.errors import InputError
from featsift.printing import printable
from featsift.report import facts, words
from featsift.store.result import Curve, HeldOut, Result
from featsift.workflow.comparison import Comparison

BLUE, ORANGE, GREEN, GREY, PALE = "#1f5fa8", "#d1600a", "#1a7f4b", "#667085", "#e4e9f0"
WIDTH = 4.6  # inches: narrow enough that the text is still legible on a phone
# For any text of the user's: a name such as $a_1$ is not a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_BARS = 25
_MOST_MARKERS = 40
_LARGEST_LINEAR_SIZE = 60
_COLOURS = (BLUE, ORANGE, GREEN, "#8e44ad", "#b0003a", "#0e8f9c", "#8a6d1d", GREY)
_RISKS = {"Low risk": BLUE, "High risk": ORANGE}


class Plot(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_svg_(self) -> str:
        return svg(self)


def _new_plot(height: float, n_panels: int = 1) -> Plot:
    return Plot(figsize=(WIDTH * n_panels, height), layout="constrained")


def _tidy(axes: Axes, grid: Any = "y") -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelsize=9)
    axes.grid(axis=grid, color=PALE)
    axes.set_axisbelow(True)
    return axes


def _label_rows(axes: Axes, names: list[str]) -> None:
    """One row a name, the first on top."""
    axes.set_yticks(range(len(names)), [shortened(name) for name in names], **PLAIN)
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)


def shortened(name: str, most: int = 22) -> str:
    """Long names often differ only at one end, so the middle goes."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-(most - most // 2 - 1) :]}"


def svg(figure: Figure) -> str:
    """An element to put in a page. Its text stays text, so the browser's fonts draw any script."""
    buffer, no_metadata = StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with style.context({"svg.fonttype": "none", "svg.hashsalt": "featsift"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(buffer, format="svg", metadata=no_metadata)
    element = buffer.getvalue()[buffer.getvalue().index("<svg") :]
    # Groups have the same ids in every plot, and the style sheet would apply to the whole page.
    return re.sub(r'(?<=<g) id="[^"]*"|<style.*?</style>', "", element)


def sizes(result: Result) -> Plot:
    """With costs, a second panel has the score against them."""
    sign, chosen = words.sign(result.scoring), result.chosen
    priced = chosen.cost is not None
    figure = _new_plot(5.6 if priced else 3.3)
    axes, *below = map(_tidy, figure.subplots(1 + priced, squeeze=False)[:, 0])
    if priced:
        _costs(below[0], result)
    x = np.array([point.size for point in result.front])
    y = sign * np.array([point.score for point in result.front])
    errors = np.array([standard_error(point.fold_scores) for point in result.front])
    axes.fill_between(x, y - errors, y + errors, color=BLUE, alpha=0.15, linewidth=0)
    marker = "o" if len(x) <= _MOST_MARKERS else ""
    axes.plot(x, y, color=BLUE, marker=marker, markersize=3.5, label="Search score ± standard error")
    selected = f"Selected: {chosen.size:,}"
    axes.plot(chosen.size, sign * chosen.score, "o", color=ORANGE, markersize=9, label=selected)
    if result.held_out:
        _mark_held_out(axes, result.held_out, sign)
    elif result.baseline_score is not None:
        axes.axhline(sign * result.baseline_score, color=GREY, linestyle="--", label="All features")
    return _against_size(figure, axes, x, result)


def curve(result: Result) -> Plot:
    sign, points, figure = words.sign(result.scoring), result.curve or [], _new_plot(3.3)
    axes, x = _tidy(figure.subplots()), np.array([point.size for point in points])
    y, low, high = sign * np.array([[one.score, one.low, one.high] for one in points], dtype=float).T
    axes.fill_between(x, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(x, y, color=BLUE, marker="o", markersize=3.5, label="Held out, with a 95% interval")
    chosen = result.size, sign * result.curve_at(result.size)
    axes.plot(*chosen, "o", color=ORANGE, markersize=9, label=f"Selected: {result.size:,}")
    return _against_size(figure, axes, x, result)


def _against_size(figure: Plot, axes: Axes, x: np.ndarray, result: Result) -> Plot:
    chosen = result.chosen
    if x.max() > _LARGEST_LINEAR_SIZE and x.max() > 10 * x.min() > 0:
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_xlabel(f"Number of {'features' if chosen.size == len(chosen.features) else 'groups'}")
    axes.set_ylabel(words.scoring_heading(result.scoring), **PLAIN)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9, columnspacing=1)
    return figure


def _costs(axes: Axes, result: Result) -> None:
    """The line is the best score that each cost buys."""
    sign, points = words.sign(result.scoring), sorted(result.front, key=lambda point: point.cost or 0.0)
    costs, scores = np.array([(point.cost or 0.0, point.score) for point in points]).T
    axes.plot(costs, sign * np.maximum.accumulate(scores), color=BLUE, drawstyle="steps-post")
    axes.plot(costs, sign * scores, "o", color=BLUE, markersize=3.5)
    axes.plot(result.chosen.cost or 0.0, sign * result.chosen.score, "o", color=ORANGE, markersize=9)
    if result.max_cost is not None and result.max_cost <= 3 * costs.max():
        axes.axvline(result.max_cost, color=ORANGE, linestyle=":", label="Most that it may cost")
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.set_xlabel("Cost")
    axes.set_ylabel(words.scoring_heading(result.scoring), **PLAIN)


def _mark_held_out(axes: Axes, held_out: HeldOut, sign: int) -> None:
    axes.axhline(
        sign * held_out.score, color=ORANGE if facts.loses(None, held_out) else GREEN, label="Held-out score"
    )
    if held_out.baseline_score is None:
        return
    # A model that all features wreck would flatten the curve; the page gives that figure anyway.
    (low, high), baseline = axes.get_ylim(), sign * held_out.baseline_score
    if low - 3 * (high - low) <= baseline <= high + 3 * (high - low):
        axes.axhline(baseline, color=GREY, linestyle="--", label="Held out, all features")


def progress(result: Result) -> Plot:
    figure, scoring = _new_plot(3.3), "reward" if result.history_is_reward else result.scoring
    axes = _tidy(figure.subplots())
    seconds = np.array([moment for moment, _, _ in result.history])
    best = words.sign(scoring) * np.array([score for _, _, score in result.history])
    unit, length = ("minutes", 60) if result.search_seconds > 300 else ("seconds", 1)
    last = [-1] if len(best) else []
    axes.plot(seconds / length, best, color=BLUE, drawstyle="steps-post", marker="o", markevery=last)
    axes.set_xlim(0, 1.04 * max([*seconds, 1e-3]) / length)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel(f"Search time ({unit})")
    axes.set_ylabel(f"Best {words.scoring_label(scoring)} so far", **PLAIN)
    return figure


def features(result: Result) -> Plot:
    rows = facts.feature_rows(result)[:MOST_BARS]
    figure, has_shares = _new_plot(0.9 + 0.26 * len(rows)), any(row.frequency is not None for row in rows)
    panels = figure.subplots(1, 1 + has_shares, sharey=True, squeeze=False)[0]

    def bars(axes: Axes, values: list[Any], colour: str, label: str) -> None:
        colours = [GREY if row.included else colour for row in rows]
        _tidy(axes, "x").barh(range(len(rows)), np.array(values, dtype=float), 0.65, color=colours)
        axes.set_xlabel(label, fontsize=9)

    bars(panels[0], [row.contribution for row in rows], BLUE, "Adds to the score")
    panels[0].axvline(0, color=GREY, linewidth=0.8)
    panels[0].xaxis.set_major_locator(MaxNLocator(3 if has_shares else 5))
    _label_rows(panels[0], [row.label for row in rows])
    if has_shares:
        bars(panels[1], [row.frequency or 0.0 for row in rows], GREEN, "Folds that chose it")
        panels[1].set(xlim=(0, 1), xticks=[0, 0.5, 1])
        panels[1].xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _lines(axes: Axes, curves: list[Curve], diagonal: str, **look: Any) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    for one, colour in zip(curves, _COLOURS, strict=False):
        axes.plot(one.x, one.y, color=colour, **look)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    labels = [*(shortened(one.label) for one in curves), diagonal]
    legend = axes.legend(
        [*axes.lines[1:], axes.lines[0]], labels, loc="lower right", frameon=False, fontsize=9
    )
    for text in legend.get_texts():
        text.set(**PLAIN)


def _roc(axes: Axes, curves: list[Curve]) -> None:
    _lines(axes, curves, "Chance")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")


def _calibration(axes: Axes, curves: list[Curve]) -> None:
    _lines(axes, curves, "Perfect", marker="o", markersize=4)
    axes.set(xlabel="Predicted probability", ylabel="Observed share")


def _observed(axes: Axes, curves: list[Curve]) -> None:
    cells = curves[0]
    counts = np.array(cells.rows)
    areas = np.maximum(36 * counts / max(counts.max(), 3), 3)
    axes.scatter(cells.x, cells.y, areas, color=BLUE, alpha=0.6, linewidths=0)
    ends = [min(cells.x), max(cells.x)]
    axes.plot(ends, ends, color=GREY, linestyle="--", linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set(xlabel="Predicted", ylabel="Observed")


def _kaplan_meier(axes: Axes, curves: list[Curve]) -> None:
    for one in curves:
        label = f"{one.label} (n = {one.rows[0]:,})"
        axes.plot(one.x, one.y, drawstyle="steps-post", color=_RISKS.get(one.label, GREY), label=label)
    axes.set(xlim=(0, None), ylim=(0, 1.02), xlabel="Time", ylabel="Without the event")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, fontsize=9)


def _against_reference(axes: Axes, curves: list[Curve], **labels: Any) -> None:
    """The first curve, beside a second that is only there to compare with."""
    own, reference = curves
    axes.plot(own.x, own.y, "o-", color=BLUE, markersize=4, label=own.label)
    axes.plot(reference.x, reference.y, color=GREY, linestyle="--", linewidth=1, label=reference.label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=all(one % 1 == 0 for one in own.x)))
    axes.set(**labels)
    axes.legend(frameon=False, fontsize=9)


def _expected(axes: Axes, curves: list[Curve]) -> None:
    seen = curves[0].but(label="Observed")
    _against_reference(
        axes, [seen, seen.but(label="Perfect", y=seen.x)], xlabel="Expected", ylabel="Observed"
    )


_DRAWINGS: dict[str, Any] = {
    "roc": _roc,
    "calibration": _calibration,
    "observed": _observed,
    "kaplan_meier": _kaplan_meier,
    "expected": _expected,
    "coverage": partial(
        _against_reference, xlabel="Predicted quantile", ylabel="Share at or below it", ylim=(0, 1.02)
    ),
    "ndcg": partial(_against_reference, xlabel="K", ylabel="NDCG at K"),
}


def predictions(result: Result, *kinds: str) -> Plot:
    """These kinds of curve side by side, or else all that there are."""
    curves = result.held_out.curves if result.held_out else {}
    if not curves:
        raise InputError(
            "There are no held-out predictions to draw. Give what `assess` returned, for a single target; "
            "for classes, the model must give probabilities or a decision function."
        )
    kinds = kinds or tuple(curves)
    figure = _new_plot(3.6, n_panels=len(kinds))
    for axes, kind in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
        _DRAWINGS[kind](_tidy(axes, "both"), curves[kind])
    return figure


def periods(result: Result) -> Plot:
    shown, figure = facts.periods(result), _new_plot(3.3)
    axes = _tidy(figure.subplots())
    scores = words.sign(result.scoring) * np.array([one.score for one in shown], dtype=float)
    axes.plot(scores, "o-", color=GREEN if facts.periods_are_held_out(result) else BLUE)
    step = -(-len(shown) // 12)
    labels = [shortened(one.first) for one in shown][::step]
    axes.set_xticks(range(0, len(shown), step), labels, rotation=30, ha="right", **PLAIN)
    axes.margins(0.06, 0.3)
    axes.set_xlabel("Period, by its start")
    axes.set_ylabel(words.scoring_heading(result.scoring), **PLAIN)
    return figure


def method_scores(comparison: Comparison) -> Plot:
    results, sign = comparison.best_first(), words.sign(comparison.scoring)
    figure = _new_plot(1.2 + 0.3 * len(results))
    axes = _tidy(figure.subplots(), "x")
    folds = sign * np.array([one.fold_scores for one in results.values()])
    rows = np.arange(len(folds))
    axes.plot(folds.ravel(), rows.repeat(folds.shape[1]), ".", color=BLUE, alpha=0.35, label="One fold")
    axes.plot(folds.mean(axis=1), rows, "D", color=BLUE, label="Mean")
    if (baseline := comparison.reference.baseline_score) is not None:
        axes.axvline(sign * baseline, color=GREY, linestyle="--", label="All features")
    _label_rows(axes, list(results))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel(words.scoring_heading(comparison.scoring), **PLAIN)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def method_bars(names: list[str], label: str, values: list[float]) -> Plot:
    figure = _new_plot(0.9 + 0.3 * len(names))
    axes = _tidy(figure.subplots(), "x")
    axes.barh(range(len(names)), values, 0.65, color=BLUE)
    _label_rows(axes, names)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel(label)
    return figure
