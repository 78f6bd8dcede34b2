"""The plan for most tables: rankers narrow the columns, and the model chooses among what is left.

docs/choosing.md gives the reason for each rule.
"""

import math

from featsift.data.encoding import Encoding
from featsift.workflow.auto.situation import Method, Situation, Steps

_NARROW, _EXHAUSTIBLE = 12, 10
_MOST_GROWN = 40  # soft-neighbours' cost grows with the square of the size
_MOST_GROUPS = 300
_MOST_UNFILTERED = 20_000
_MOST_LEVELS = 2000
_SAMPLE_ROWS = 20_000


def general_plan(situation: Situation) -> Steps:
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
