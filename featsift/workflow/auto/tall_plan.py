"""The plan for costly models and tall tables. docs/guided.md gives the reason for each rule."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from featsift.data.sampling import weighted_rows
from featsift.models.adapters.estimators import final_step, is_a
from featsift.scorers.choice import model_traits
from featsift.workflow.auto.general_plan import general_plan
from featsift.workflow.auto.situation import Method, Situation, Steps

# With fewer rows, held-out evidence is too noisy to steer by, and fits are cheap enough for the general plan.
_FEWEST_ROWS = {"trees": 1000, "other": 10_000, "linear": 10_000}
_FEWEST_RARE_ROWS = 50
# The rows that the search sees. A kernel or neighbour model's cost grows with their square.
_MOST_ROWS = {"boosting": 100_000, "trees": 50_000, "other": 10_000, "linear": 100_000}
_WIDE_SPARSE, _SPARSE_KEPT = 1000, 200
_NARROW_LOGISTIC = 12


def plan_for_costly_model(situation: Situation) -> Steps | None:
    data, space, family = situation.data, situation.space, situation.family
    model = situation.validation.estimator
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
        if is_a(final_step(model), "LogisticRegression") and space.n_units > _NARROW_LOGISTIC:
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
    kind = type(final_step(situation.validation.estimator))
    return kind.__name__.startswith("HistGradientBoosting") or not kind.__module__.startswith("sklearn.")
