"""The pictures of docs/benchmarks.md, which the benchmarks redraw."""

from pathlib import Path

from matplotlib.figure import Figure

FOLDER = Path(__file__).parents[1] / "docs" / "plots"


def _save(figure, name):
    FOLDER.mkdir(exist_ok=True)
    figure.savefig(FOLDER / f"{name}.png", dpi=90)


def draw_curves(frame, name, x_label, y_label):
    """`frame` has the columns panel, curve, x and y. Repeated points give a mean and its standard error."""
    panels, curves = frame.panel.unique(), list(frame.curve.unique())
    figure = Figure((3.6 * len(panels) + 2, 3.6), layout="constrained")
    lines = {}
    for axes, panel in zip(figure.subplots(1, len(panels)), panels, strict=True):
        for curve, part in frame[frame.panel == panel].groupby("curve", sort=False):
            points, colour = part.groupby("x").y, f"C{curves.index(curve)}"
            lines[curve] = axes.errorbar(
                points.mean().index,
                points.mean(),
                points.sem(),
                marker="o",
                ms=4,
                color=colour,
                elinewidth=0.6,
            )
        axes.set(title=panel, xscale="log", xlabel=x_label)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.tick_params(which="minor", labelbottom=False)
    figure.supylabel(y_label, fontsize="medium")
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    _save(figure, name)


def draw_ratios(ratios, name, label):
    figure = Figure((7, 0.35 * len(ratios) + 1), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(ratios), list(ratios.values())), fmt="{:,.1f}", padding=3)
    axes.set(xscale="log", xlabel=label, xlim=(0.7, 3 * max(ratios.values())))
    axes.invert_yaxis()
    _save(figure, name)
