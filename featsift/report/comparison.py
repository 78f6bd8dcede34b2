"""Several methods on the same outer folds: as text, and as a page with plots."""

from statistics import fmean

import numpy as np

from featsift.engine.front import standard_error
from featsift.printing import printable
from featsift.report import facts, plots, words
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
    drawings = {"Held-out score": drawn(plots.method_scores, comparison)}
    drawings |= {title: drawn(plots.method_bars, list(results), *bar) for title, bar in bars.items()}
    texts = {"verdict": verdict(comparison), "cells": cells(comparison)}
    return render("comparison.html", comparison=comparison, plots=drawings, command=command, **texts)
