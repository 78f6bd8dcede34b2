"""Several methods on the same outer folds: as text, and as a page with plots."""

from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
from matplotlib.ticker import MaxNLocator

from featsift.api.result import HeldOut
from featsift.engine.front import standard_error
from featsift.printing import printable
from featsift.report import facts, words
from featsift.report.canvas import BLUE, GREY, PLAIN, Plot, label_rows, new_plot, tidy
from featsift.report.page import drawn, render


@dataclass
class Comparison:
    """`results` are in the order in which they ran; the first has the scores with all features and with none."""

    scoring: str
    results: dict[str, HeldOut] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)

    @property
    def reference(self) -> HeldOut:
        return next(iter(self.results.values()))

    def best_first(self) -> dict[str, HeldOut]:
        """Among equal scores, fewer features win."""
        return dict(
            sorted(self.results.items(), key=lambda one: (-round(one[1].score, 12), fmean(one[1].sizes)))
        )

    def verdict(self) -> list[str]:
        (name, best), *others = self.best_first().items()
        close = [other for other, result in others if _within_noise(best, result)]
        sentence = f"{name} has the best held-out score ({words.scoring_heading(self.scoring)})."
        sentence += f" Within one paired standard error of it: {', '.join(close)}." if close else ""
        against = [
            f"{what}: {words.shown_score(score, self.scoring)}"
            for what, score in facts.comparisons(self.reference).items()
            if not what.startswith("shuffled")
        ]
        return [sentence, *([f"With {'; with '.join(against)}."] if against else [])]

    def table(self) -> list[list[str]]:
        """The first row has the headings."""
        shuffled = bool(self.reference.permutation_scores)
        rows = [["Method", "Held out", "Spread", "Size", "Stability", "Time", *["Shuffled"] * shuffled]]
        for name, one in self.best_first().items():
            cells = [
                words.shown_score(one.score, self.scoring),
                f"{one.spread:.2g}",
                f"{fmean(one.sizes):,.1f}",
            ]
            rows.append([name, *cells, f"{one.stability:.2f}", words.duration(one.search_seconds)])
            if shuffled:
                rows[-1].append(words.shown_score(fmean(one.permutation_scores), self.scoring))
        return rows


def _within_noise(best: HeldOut, other: HeldOut) -> bool:
    gaps = np.subtract(best.fold_scores, other.fold_scores)
    return bool(gaps.mean() <= standard_error(gaps) + 1e-12)


def comparison_text(comparison: Comparison) -> str:
    rows = comparison.table()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    legend = f"Over {len(comparison.reference.fold_scores)} outer folds. Size is their mean, and time their median."
    refusals = [f"{name} did not run: {reason}" for name, reason in comparison.refusals.items()]
    return "\n".join(map(printable, [*table, "", *comparison.verdict(), legend, *refusals]))


def comparison_page(comparison: Comparison, command: list[str]) -> str:
    results = comparison.best_first()
    bars = {
        "Size": ("Features in the mean fold", [fmean(one.sizes) for one in results.values()]),
        "Stability": ("Nogueira's index", [one.stability for one in results.values()]),
        "Time": ("Seconds for one search", [one.search_seconds for one in results.values()]),
    }
    plots = {"Held-out score": drawn(_scores, comparison)}
    plots |= {title: drawn(_bars, list(results), *bar) for title, bar in bars.items()}
    return render("comparison.html", comparison=comparison, plots=plots, command=command)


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
