"""The rules of `auto`: from the table's shape and the model's class to stages and a strategy.

docs/choosing.md, few-rows.md and guided.md give the reason for each. Timing, budgets and workers have no say.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.sampling import weighted_rows
from featsift.models.adapters.estimators import final_step, is_a
from featsift.scorers.choice import model_traits
from featsift.strategies.evidence.table import can_hold
from featsift.strategies.space import SearchSpace

_NARROW, _EXHAUSTIBLE = 12, 10  # up to so many columns the model can afford to decide alone
_MOST_GROWN = 40  # soft-neighbours' cost grows with the square of the size
_MOST_GROUPS = 300
_MOST_UNFILTERED = 20_000
_MOST_LEVELS = 2000
_SAMPLE_ROWS = 20_000
# With fewer rows, held-out evidence is too noisy to steer by, and fits are cheap enough for the general plan.
_FEWEST_ROWS = {"trees": 1000, "other": 10_000, "linear": 10_000}
_FEWEST_RARE_ROWS = 50
# The rows that the search sees. A kernel or neighbour model's cost grows with their square.
_MOST_ROWS = {"boosting": 100_000, "trees": 50_000, "other": 10_000, "linear": 100_000}
_WIDE_SPARSE, _SPARSE_KEPT = 1000, 200
_COLUMNS_A_ROW = 2  # with more, nearest neighbours no longer find what only several columns show together
_USUAL_SIZE = 25  # what to plan for when no size is given
# The model's own cross-validation picks among subsets only if it has this many rows to go on.
_ROWS_A_FEATURE, _PLENTY_OF_ROWS = 100, 500

Method = tuple[str, dict[str, Any]]  # a registry name and its settings


class Steps(NamedTuple):
    stages: list[list[Method]]  # one after the other; within one, a fork of rankers
    strategy: Method
    max_rows: int | None = None  # stages and search see a weighted sample of this many rows


@dataclass(frozen=True)
class Situation:
    data: Dataset
    space: SearchSpace
    family: str  # linear, trees or other
    quick: bool  # whether some hundreds of subsets take the model only seconds
    racing: bool
    model: Any
    may_widen: bool  # the user's stages come first, and may leave more columns than the table has
    sized: bool  # whether n_features or tolerance decides the size
    fdr: float | None

    @property
    def screened(self) -> dict[str, Any]:
        """The setting that tells a test against chance of the user's stages."""
        return {"screened": True} if self.may_widen else {}

    @property
    def size(self) -> int:
        space = self.space
        return space.target or (space.max_size if space.max_size < min(space.n_units, 100) else _USUAL_SIZE)

    @property
    def rows_are_plentiful(self) -> bool:
        sizes = np.bincount(self.data.strata)
        rows = len(sizes) * int(sizes.min())
        return rows >= max(_PLENTY_OF_ROWS, _ROWS_A_FEATURE * (self.space.target or 0))


def steps_for(situation: Situation) -> Steps:
    if situation.fdr is not None:
        return Steps([], ("stability-selection", {"fdr": situation.fdr, **situation.screened}))
    by_task = {"unsupervised": _forward, "survival": _evidence}  # one search suits each of these
    if plan := by_task.get(situation.data.task):
        return plan(situation)
    if _evidence_applies(situation):
        return _evidence(situation)
    return plan_for_costly_model(situation) or general_plan(situation)


def _forward(situation: Situation) -> Steps:
    return Steps([], ("forward", {}))


def general_plan(situation: Situation) -> Steps:
    """Rankers narrow the columns, and the model chooses among what is left."""
    stages, strategy = _decide(situation)
    if situation.data.n_rows > _SAMPLE_ROWS:
        stages = [[(method, {**own, "sample": _SAMPLE_ROWS}) for method, own in stage] for stage in stages]
    return Steps(stages, strategy)


def _decide(situation: Situation) -> tuple[list[list[Method]], Method]:
    space, size = situation.space, situation.size
    width, quick_filter = space.n_units, situation.data.target.quick_filter
    if not space.max_size or space.target == 0:
        return [], ("forward", {})
    if width <= _NARROW:
        if situation.may_widen:
            return [], ("floating", {})
        return [], ("exhaustive" if situation.quick and width <= _EXHAUSTIBLE else "backward", {})
    widest = int(space.units.sizes.max())
    if widest > 1:  # rankers score columns, and only the model can tell what a whole group is worth
        first = quick_filter if situation.family == "linear" else "random-forest"
        stages: list[list[Method]] = [[(first, {"k": 3 * size * widest})]]
        return stages if width > _MOST_GROUPS else [], ("forward", {})

    stages, last = _rankers(situation)
    if width > _MOST_UNFILTERED and stages[0][0][0] != "anova":
        stages.insert(0, [(quick_filter, {"k": max(_MOST_UNFILTERED // 2, 3 * size)})])
    stages = [stage for stage in stages if sum(own["k"] for _, own in stage) < width]
    if situation.rows_are_plentiful and size <= _MOST_GROWN:
        if situation.quick:
            return stages, ("backward", {})
        if situation.racing:
            return stages, ("forward", {})
    return stages, ("nested-subsets", {"ranker": last})


def _rankers(situation: Situation) -> tuple[list[list[Method]], str]:
    """Stages that narrow the table to somewhat more than the size, and the ranker that orders what is left."""
    data, size = situation.data, situation.size
    regression = data.task == "regression"
    n_trees = 100 if regression or data.n_rows > 5000 else 300

    def forest(k: int) -> Method:
        return "random-forest", {"k": k, "n_trees": n_trees}

    pooled, near = 3 * max(size, 20), max(math.ceil(1.6 * size), size + 8)
    if data.target.table.shape[1] > 3:  # a ranker fits each target by itself
        return [[("anova", {"k": pooled})]], "anova"
    if situation.family == "trees" or len(Encoding(data.X).owner) - data.n_features > _MOST_LEVELS:
        return [[forest(pooled)], [forest(near)]], "random-forest"
    if regression and situation.family == "linear":
        return [[("lasso", {"k": near})]], "lasso"
    if regression and data.n_rows < data.n_features:  # too few rows to learn a curve from
        return [[("lasso", {"k": near})]], "kernel-ridge-rfe"
    linear: Method = (
        ("lasso", {"k": pooled})
        if regression
        else ("svm-rfe", {"k": pooled, "C": 0.1, "step": 0.2, "loss": "squared-hinge"})
    )
    pool = [forest(pooled), linear, ("anova", {"k": pooled // 2})]
    shortlist = [("soft-neighbours", {"k": near}), forest(math.ceil(size / 2))]
    if situation.family == "other":  # features that matter only together
        pool.append(("relieff", {"k": pooled // 4}))
        shortlist.append(("relieff", {"k": 4}))
    last = "svm-rfe" if situation.family == "linear" else "kernel-ridge-rfe"
    return [pool, shortlist] if size <= _MOST_GROWN else [pool], last


def plan_for_costly_model(situation: Situation) -> Steps | None:
    data, space, family = situation.data, situation.space, situation.family
    model = situation.model
    if not (is_classifier(model) or is_regressor(model)):
        return None  # a ranker's or clusterer's predictions have no residuals
    if not space.max_size or space.target == 0 or situation.racing or not _has_enough_rows(situation):
        return None
    kind = "boosting" if family == "trees" and _is_boosting(situation) else family
    most = _MOST_ROWS[kind] if data.n_rows > _MOST_ROWS[kind] else None
    settings = {"n_screened": space.n_units}
    if sparse.issparse(data.X) and len(space.units.items) > _WIDE_SPARSE:
        kept = max(_SPARSE_KEPT, 4 * situation.size) * int(space.units.sizes.max())
        stage: list[Method] = [("anova", {"k": kept})]
        return Steps([stage] if kept < len(space.units.items) else [], ("guided", settings), most)
    if family == "linear":
        # Each of its fits is iterative, so a stepwise search over many rows and columns takes minutes.
        if is_a(final_step(model), "LogisticRegression") and space.n_units > _NARROW:
            return Steps([], ("guided", settings if situation.may_widen else {}), most)
        if most is None:
            return None
        sample = data.columns(np.arange(0)).rows(weighted_rows(data, np.arange(data.n_rows), most, 0)[0])
        quick = model_traits(model, sample).quick
        if quick:
            return general_plan(replace(situation, quick=True))._replace(max_rows=most)
    elif situation.quick or data.n_rows < 2 * space.n_units:
        return None
    return Steps([], ("guided", settings if situation.may_widen else {}), most)


def _has_enough_rows(situation: Situation) -> bool:
    data, sizes = situation.data, np.bincount(situation.data.strata)
    rare = data.n_rows - sizes.max() if len(sizes) > 1 else data.n_rows
    return data.n_rows >= _FEWEST_ROWS[situation.family] and rare >= _FEWEST_RARE_ROWS


def _is_boosting(situation: Situation) -> bool:
    """Of the kinds that bin the table, whose cost grows only in step with its rows."""
    kind = type(final_step(situation.model))
    return kind.__name__.startswith("HistGradientBoosting") or not kind.__module__.startswith("sklearn.")


def _evidence(situation: Situation) -> Steps:
    interactions = {} if situation.family == "linear" else {"interactions": True}
    return Steps([], ("evidence", situation.screened | interactions))


def _evidence_applies(situation: Situation) -> bool:
    data, space = situation.data, situation.space
    if (
        space.n_units <= _NARROW
        or not space.max_size
        or space.target == 0
        or not can_hold(data.n_rows, space)
    ):
        return False
    if len(space.forced):  # rankers would not see them, but a search by the model itself does
        other = plan_for_costly_model(situation)
        return other is None or bool(other.stages)
    if situation.sized or situation.may_widen:
        return False
    linear, wide = situation.family == "linear", space.n_units > _COLUMNS_A_ROW * data.n_rows
    if situation.rows_are_plentiful:
        return linear and wide and not sparse.issparse(data.X)
    return linear or wide
