"""The plots of one selection."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from featsift.engine.front import standard_error
from featsift.report import words
from featsift.report.canvas import BLUE, GREEN, GREY, ORANGE, PLAIN, Plot, label_rows, new_plot, tidy
from featsift.report.facts import feature_rows
from featsift.store.result import HeldOut, Result

MOST_BARS = 25
_MOST_MARKERS = 40
_LARGEST_LINEAR_SIZE = 60


def sizes(result: Result) -> Plot:
    """With costs, a second panel has the score against them."""
    sign, chosen = words.sign(result.scoring), result.chosen
    priced = chosen.cost is not None
    figure = new_plot(5.6 if priced else 3.3)
    axes, *below = map(tidy, figure.subplots(1 + priced, squeeze=False)[:, 0])
    if priced:
        _costs(below[0], result)
    x = np.array([point.size for point in result.front])
    y = sign * np.array([point.score for point in result.front])
    errors = np.array([standard_error(point.fold_scores) for point in result.front])
    axes.fill_between(x, y - errors, y + errors, color=BLUE, alpha=0.15, linewidth=0)
    marker = "o" if len(x) <= _MOST_MARKERS else ""
    axes.plot(x, y, color=BLUE, marker=marker, markersize=3.5, label="Search score ± standard error")
    axes.plot(
        chosen.size, sign * chosen.score, "o", color=ORANGE, markersize=9, label=f"Selected: {chosen.size:,}"
    )
    if result.held_out:
        _mark_held_out(axes, result.held_out, sign)
    elif result.baseline_score is not None:
        axes.axhline(sign * result.baseline_score, color=GREY, linestyle="--", label="All features")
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
    axes.axhline(sign * held_out.score, color=GREEN, label="Held-out score")
    if held_out.baseline_score is None:
        return
    # A model that all features wreck would flatten the curve; the page gives that figure anyway.
    low, high = axes.get_ylim()
    if low - 3 * (high - low) <= sign * held_out.baseline_score <= high + 3 * (high - low):
        axes.axhline(
            sign * held_out.baseline_score, color=GREY, linestyle="--", label="Held out, all features"
        )


def progress(result: Result) -> Plot:
    figure, scoring = new_plot(3.3), "reward" if result.history_is_reward else result.scoring
    axes = tidy(figure.subplots())
    seconds = np.array([moment for moment, _, _ in result.history])
    best = words.sign(scoring) * np.array([score for _, _, score in result.history])
    unit, length = ("minutes", 60) if result.search_seconds > 300 else ("seconds", 1)
    axes.plot(
        seconds / length, best, color=BLUE, drawstyle="steps-post", marker="o", markevery=[-1][: len(best)]
    )
    axes.set_xlim(0, 1.04 * max([*seconds, 1e-3]) / length)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel(f"Search time ({unit})")
    axes.set_ylabel(f"Best {words.scoring_label(scoring)} so far", **PLAIN)
    return figure


def features(result: Result) -> Plot:
    rows = feature_rows(result)[:MOST_BARS]
    figure, has_shares = new_plot(0.9 + 0.26 * len(rows)), any(row.frequency is not None for row in rows)
    panels = figure.subplots(1, 1 + has_shares, sharey=True, squeeze=False)[0]
    added = np.array([row.contribution for row in rows], dtype=float)
    tidy(panels[0], "x").barh(
        range(len(rows)), added, 0.65, color=[GREY if row.included else BLUE for row in rows]
    )
    panels[0].axvline(0, color=GREY, linewidth=0.8)
    panels[0].xaxis.set_major_locator(MaxNLocator(3 if has_shares else 5))
    panels[0].set_xlabel("Adds to the score", fontsize=9)
    label_rows(panels[0], [row.label for row in rows])
    if has_shares:
        shares = [row.frequency or 0.0 for row in rows]
        tidy(panels[1], "x").barh(
            range(len(rows)), shares, 0.65, color=[GREY if row.included else GREEN for row in rows]
        )
        panels[1].set(xlim=(0, 1), xticks=[0, 0.5, 1])
        panels[1].set_xlabel("Folds that chose it", fontsize=9)
        panels[1].xaxis.set_major_formatter(PercentFormatter(1))
    return figure
