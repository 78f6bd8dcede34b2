"""Results for people to read: the HTML report, and its plots as matplotlib figures.

`run` is a fitted `FeatureSearch` or the path of a run folder. `held_out` is what `assess` returned for it;
a run folder that was assessed has its own.

Examples
--------
>>> from sklearn.datasets import load_diabetes
>>> from featsift import FeatureSearch, report
>>> search = FeatureSearch("ridge", strategy="forward").fit(*load_diabetes(return_X_y=True, as_frame=True))
>>> report.plot_sizes(search).axes[0].get_ylabel()
'R²'
"""

from os import PathLike
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from sklearn.feature_selection import SelectorMixin

    from featsift.store.result import HeldOut

__all__ = ["plot_features", "plot_predictions", "plot_progress", "plot_sizes", "plot_stages", "to_html"]

_Run: TypeAlias = "SelectorMixin | str | PathLike[str]"


def to_html(run: _Run, held_out: "HeldOut | None" = None) -> str:
    """The whole report, as one page that needs no other file."""
    from featsift.report import page, sources

    return page.report_page(sources.result_of(run, held_out, explained=True))


def plot_sizes(run: _Run, held_out: "HeldOut | None" = None) -> "Figure":
    """The best search score at each size, with the selected subset and the held-out score; and by cost."""
    from featsift.report import plots, sources

    return plots.sizes(sources.result_of(run, held_out))


def plot_progress(run: _Run) -> "Figure":
    """The best score so far against time."""
    from featsift.report import plots, sources

    return plots.progress(sources.result_of(run))


def plot_features(run: _Run, held_out: "HeldOut | None" = None) -> "Figure":
    """What each selected feature adds to the score, and how often the outer folds chose it."""
    from featsift.report import plots, sources

    return plots.features(sources.result_of(run, held_out, explained=True))


def plot_predictions(run: _Run, held_out: "HeldOut | None" = None) -> "Figure":
    """Of the held-out rows: what suits the task, such as ROC and calibration, or NDCG by rank."""
    from featsift.report import plots, sources

    return plots.predictions(sources.result_of(run, held_out))


def plot_stages(run: _Run) -> "Figure":
    """The way from the table through the stages and the search, with sizes and times."""
    from featsift.report import graph, sources

    return graph.stages(sources.result_of(run))
