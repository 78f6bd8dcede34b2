"""Several methods on the same outer folds: as text, and as a page with plots."""

from statistics import fmean

import numpy as np
from matplotlib.ticker import MaxNLocator

from featsift.engine.front import standard_error
from featsift.printing import printable
from featsift.report import facts, words
from featsift.report.canvas import BLUE, GREY, PLAIN, Plot, label_rows, new_plot, tidy
from featsift.report.page import drawn, render
from featsift.store.result import HeldOut
from featsift.workflow.comparison import Comparison


def verdict(comparison: Comparison) -> list[str]:
    scoring, ((name, best), *others) = comparison.scoring, comparison.best_first().items()
    close = [other for other, result in others if _within_noise(best, result)]
    sentence = f"{name} has the best held-out score ({words.scoring_heading(scoring)})."
    sentence += f" Within one paired standard error of it: {', '.join(close)}." if close else ""
    against = [
        f"{one.what}: {words.shown_score(one.score, scoring)}"
        for one in facts.baselines(comparison.reference)
        if not one.what.startswith("shuffled")
    ]
    return [sentence, *([f"With {'; with '.join(against)}."] if against else [])]


def cells(comparison: Comparison) -> list[list[str]]:
    """The first row has the headings."""
    shuffled, scoring = bool(comparison.reference.permutation_scores), comparison.scoring
    rows = [["Method", "Held out", "Spread", "Size", "Stability", "Time", *["Shuffled"] * shuffled]]
    for name, one in comparison.best_first().items():
        spread = "-" if one.spread is None else f"{one.spread:.2g}"
        scores = [words.shown_score(one.score, scoring), spread, f"{fmean(one.sizes):,.1f}"]
        rows.append([name, *scores, f"{one.stability:.2f}", words.duration(one.search_seconds)])
        if shuffled:
            rows[-1].append(words.shown_score(fmean(one.permutation_scores), scoring))
    return rows


def _within_noise(best: HeldOut, other: HeldOut) -> bool:
    differences = np.subtract(best.fold_scores, other.fold_scores)
    return bool(differences.mean() <= standard_error(differences) + 1e-12)


def comparison_text(comparison: Comparison) -> str:
    rows = cells(comparison)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    legend = f"Over {len(comparison.reference.fold_scores)} outer folds. Size is their mean, and time their median."
    refusals = [f"{name} did not run: {reason}" for name, reason in comparison.refusals.items()]
    return "\n".join(map(printable, [*table, "", *verdict(comparison), legend, *refusals]))


def comparison_page(comparison: Comparison, command: list[str]) -> str:
    results = comparison.best_first()
    bars = {
        "Size": ("Features in the mean fold", [fmean(one.sizes) for one in results.values()]),
        "Stability": ("Nogueira's index", [one.stability for one in results.values()]),
        "Time": ("Seconds for one search", [one.search_seconds for one in results.values()]),
    }
    plots = {"Held-out score": drawn(_scores, comparison)}
    plots |= {title: drawn(_bars, list(results), *bar) for title, bar in bars.items()}
    return render(
        "comparison.html",
        comparison=comparison,
        verdict=verdict(comparison),
        cells=cells(comparison),
        plots=plots,
        command=command,
    )


def _scores(comparison: Comparison) -> Plot:
    results, sign = comparison.best_first(), words.sign(comparison.scoring)
    figure = new_plot(1.2 + 0.3 * len(results))
    axes = tidy(figure.subplots(), "x")
    folds = sign * np.array([one.fold_scores for one in results.values()])
    rows = np.arange(len(folds))
    axes.plot(folds.ravel(), rows.repeat(folds.shape[1]), ".", color=BLUE, alpha=0.35, label="One fold")
    axes.plot(folds.mean(axis=1), rows, "D", color=BLUE, label="Mean")
    if (baseline := comparison.reference.baseline_score) is not None:
        axes.axvline(sign * baseline, color=GREY, linestyle="--", label="All features")
    label_rows(axes, list(results))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel(words.scoring_heading(comparison.scoring), **PLAIN)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def _bars(names: list[str], label: str, values: list[float]) -> Plot:
    figure = new_plot(0.9 + 0.3 * len(names))
    axes = tidy(figure.subplots(), "x")
    axes.barh(range(len(names)), values, 0.65, color=BLUE)
    label_rows(axes, names)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel(label)
    return figure
