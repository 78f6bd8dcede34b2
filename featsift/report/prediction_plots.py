"""The plots of held-out predictions, and of the score over time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from featsift.errors import InputError
from featsift.report import facts, words
from featsift.report.canvas import BLUE, GREEN, GREY, ORANGE, PLAIN, WIDTH, Plot, new_plot, shortened, tidy
from featsift.store.result import Curve, Result

_COLOURS = (BLUE, ORANGE, GREEN, "#8e44ad", "#b0003a", "#0e8f9c", "#8a6d1d", GREY)
_RISKS = {"Low risk": BLUE, "High risk": ORANGE}
_HEIGHT = 3.6


def _lines(axes: Axes, curves: list[Curve], diagonal: str, **style: Any) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    lines = [
        axes.plot(one.x, one.y, color=colour, **style)[0]
        for one, colour in zip(curves, _COLOURS, strict=False)
    ]
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    labels = [*(shortened(one.label) for one in curves), diagonal]
    legend = axes.legend([*lines, axes.lines[0]], labels, loc="lower right", frameon=False, fontsize=9)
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


_DRAWINGS: dict[str, Callable[[Axes, list[Curve]], None]] = {
    "roc": _roc,
    "calibration": _calibration,
    "observed": _observed,
    "kaplan_meier": _kaplan_meier,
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
    figure = new_plot(_HEIGHT, WIDTH * len(kinds))
    for axes, kind in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
        _DRAWINGS[kind](tidy(axes, "both"), curves[kind])
    return figure


def periods(result: Result) -> Plot:
    shown, figure = facts.periods(result), new_plot(3.3)
    axes = tidy(figure.subplots())
    scores = words.sign(result.scoring) * np.array([one.score for one in shown], dtype=float)
    axes.plot(scores, "o-", color=GREEN if facts.periods_are_held_out(result) else BLUE)
    step = -(-len(shown) // 12)
    labels = [shortened(one.first) for one in shown][::step]
    axes.set_xticks(range(0, len(shown), step), labels, rotation=30, ha="right", **PLAIN)
    axes.margins(0.06, 0.3)
    axes.set_xlabel("Period, by its start")
    axes.set_ylabel(words.scoring_heading(result.scoring), **PLAIN)
    return figure
