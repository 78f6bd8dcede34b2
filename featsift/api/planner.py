"""The plan behind strategy="auto": stages and a strategy, from the table's shape and the model's class.

docs/choosing.md gives the reason for each rule. Timing, budgets and workers have no say in it.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.pipeline import FeatureUnion, Pipeline

from featsift.api.options import Options
from featsift.api.ranker import Ranker
from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.errors import InputError, suggestion
from featsift.scorers.estimators import final_step
from featsift.scorers.protocol import Judge
from featsift.strategies import STRATEGIES
from featsift.strategies.protocol import Strategy
from featsift.strategies.space import SearchSpace

_NARROW, _EXHAUSTIBLE = 12, 10
_USUAL_SIZE = 25  # what to plan for when no size is given
_MOST_GROWN = 40  # soft-neighbours' cost grows with the square of the size
_MOST_GROUPS = 300
_MOST_UNFILTERED = 20_000
_MOST_LEVELS = 2000
_SAMPLE_ROWS = 20_000
# The model's own cross-validation picks among subsets only if it has this many rows to go on.
_ROWS_A_FEATURE, _FEWEST_ROWS = 100, 500
_MOST_NEIGHBOUR_ROWS = 5000

_LINEAR_HOMES = ("sklearn.linear_model", "sklearn.naive_bayes", "sklearn.cross_decomposition")
_LINEAR_NAMES = ("LinearDiscriminantAnalysis", "LinearSVC", "LinearSVR", "TunedPLS")
_TREE_HOMES = ("sklearn.ensemble", "sklearn.tree", "lightgbm", "xgboost", "catboost")
_QUICK_NAMES = (
    "LinearRegression",
    "Ridge",
    "RidgeClassifier",
    "LogisticRegression",
    "GaussianNB",
    _LINEAR_NAMES[0],
)

Method = tuple[str, dict[str, Any]]  # a registry name and its settings


@dataclass(frozen=True)
class Plan:
    stages: Any
    strategy: Strategy
    options: list[str] = field(default_factory=list)  # for "auto", the command-line words that do the same

    @property
    def strategy_name(self) -> str:
        name = type(self.strategy).__name__
        return STRATEGIES.targets().get(name, name)


@dataclass(frozen=True)
class _Situation:
    data: Dataset
    space: SearchSpace
    family: str  # linear, trees or other
    quick: bool  # whether some hundreds of subsets take the model only seconds
    racing: bool

    @property
    def size(self) -> int:
        space = self.space
        return space.target or (space.max_size if space.max_size < min(space.n_units, 100) else _USUAL_SIZE)

    @property
    def rows_are_plentiful(self) -> bool:
        data, rows = self.data, self.data.n_rows
        if data.classes is not None:
            counts = np.unique(data.y, return_counts=True)[1]
            rows = len(counts) * int(counts.min())
        return rows >= max(_FEWEST_ROWS, _ROWS_A_FEATURE * (self.space.target or 0))


def make_plan(options: Options, data: Dataset, judge: Judge, space: SearchSpace) -> Plan:
    strategy = options.strategy
    if isinstance(strategy, Strategy):
        return Plan(options.stages, strategy)
    if not isinstance(strategy, str) or (strategy != "auto" and strategy not in STRATEGIES):
        raise InputError(
            f"Unknown strategy {strategy!r}. {suggestion(str(strategy), ['auto', *STRATEGIES], 50)}"
        )
    if strategy != "auto":
        return Plan(options.stages, STRATEGIES.create(strategy))
    if options.stages is not None:  # the sizes could not be checked before those stages have run
        forced = len(space.forced)
        target = options.n_features and max(options.n_features - forced, 0)
        space = replace(space, target=target, max_size=max((options.max_features or 10**9) - forced, 0))
    model = final_step(judge.estimator)
    situation = _Situation(data, space, _family(model), _is_quick(model, data), options.racing)
    stages, (name, settings) = _decide(situation, may_widen=options.stages is not None)
    if data.n_rows > _SAMPLE_ROWS:
        stages = [[(method, {**own, "sample": _SAMPLE_ROWS}) for method, own in stage] for stage in stages]
    words = [word for stage in stages for word in ("--stage", "+".join(map(_spelt, stage)))]
    words += [
        "--strategy",
        name,
        *(word for key, value in settings.items() for word in ("--set", f"{key}={value}")),
    ]
    steps = [] if options.stages is None else [("given", options.stages)]
    steps += [(f"stage{number}", _built(stage)) for number, stage in enumerate(stages, 1)]
    return Plan(Pipeline(steps) if stages else options.stages, STRATEGIES.create(name, **settings), words)


def _family(model: Any) -> str:
    kind = type(getattr(model, "regressor", model))
    if kind.__module__.startswith(_LINEAR_HOMES) or kind.__name__ in _LINEAR_NAMES:
        return "linear"
    if getattr(model, "kernel", None) == "linear":
        return "linear"
    return "trees" if kind.__module__.startswith(_TREE_HOMES) else "other"


def _is_quick(model: Any, data: Dataset) -> bool:
    name = type(model).__name__
    if data.task == "classes" and data.y.ndim > 1:
        return False
    if name.startswith("KNeighbors"):
        return data.n_rows <= _MOST_NEIGHBOUR_ROWS
    outputs = 1 if data.classes is None or name != "LogisticRegression" else (len(data.classes) - 1) ** 2
    return name in _QUICK_NAMES and data.n_rows * outputs <= 100_000


def _decide(situation: _Situation, may_widen: bool) -> tuple[list[list[Method]], Method]:
    """`may_widen`: the user's stages come first, and may leave more columns than the table has."""
    space, size = situation.space, situation.size
    width = space.n_units
    if not space.max_size or space.target == 0:
        return [], ("forward", {})
    if width <= _NARROW:
        if may_widen:
            return [], ("floating", {})
        return [], ("exhaustive" if situation.quick and width <= _EXHAUSTIBLE else "backward", {})
    widest = int(space.units.sizes.max())
    if widest > 1:  # rankers score columns, and only the model can tell what a whole group is worth
        first = "anova" if situation.family == "linear" else "random-forest"
        stages: list[list[Method]] = [[(first, {"k": 3 * size * widest})]]
        return stages if width > _MOST_GROUPS else [], ("forward", {})

    stages, last = _rankers(situation)
    if width > _MOST_UNFILTERED and stages[0][0][0] != "anova":
        stages.insert(0, [("anova", {"k": max(_MOST_UNFILTERED // 2, 3 * size)})])
    stages = [stage for stage in stages if sum(own["k"] for _, own in stage) < width]
    if situation.rows_are_plentiful and size <= _MOST_GROWN:
        if situation.quick:
            return stages, ("backward", {})
        if situation.racing:
            return stages, ("forward", {})
    return stages, ("nested-subsets", {"ranker": last})


def _rankers(situation: _Situation) -> tuple[list[list[Method]], str]:
    """Stages that narrow the table to somewhat more than the size, and the ranker that orders what is left."""
    data, size = situation.data, situation.size
    pooled, near = 3 * max(size, 20), max(math.ceil(1.6 * size), size + 8)
    if data.y.ndim > 1 and data.y.shape[1] > 3:  # a ranker fits each target by itself
        return [[("anova", {"k": pooled})]], "anova"
    if situation.family == "trees" or len(Encoding(data.X).owner) - data.n_features > _MOST_LEVELS:
        return [[_forest(pooled, data)], [_forest(near, data)]], "random-forest"
    regression = data.task == "regression"
    if regression and situation.family == "linear":
        return [[("lasso", {"k": near})]], "lasso"
    if regression and data.n_rows < data.n_features:  # too few rows to learn a curve from
        return [[("lasso", {"k": near})]], "kernel-ridge-rfe"
    linear: Method = (
        ("lasso", {"k": pooled})
        if regression
        else ("svm-rfe", {"k": pooled, "C": 0.1, "step": 0.2, "loss": "squared-hinge"})
    )
    pool = [_forest(pooled, data), linear, ("anova", {"k": pooled // 2})]
    shortlist = [("soft-neighbours", {"k": near}), _forest(math.ceil(size / 2), data)]
    if situation.family == "other":  # features that matter only together
        pool.append(("relieff", {"k": pooled // 4}))
        shortlist.append(("relieff", {"k": 4}))
    last = "svm-rfe" if situation.family == "linear" else "kernel-ridge-rfe"
    return [pool, shortlist] if size <= _MOST_GROWN else [pool], last


def _forest(k: int, data: Dataset) -> Method:
    return "random-forest", {
        "k": k,
        "n_trees": 300 if data.n_rows <= 5000 and data.task == "classes" else 100,
    }


def _spelt(method: Method) -> str:
    return f"{method[0]}:" + ",".join(f"{key}={value}" for key, value in method[1].items())


def _built(stage: list[Method]) -> Any:
    branches = [
        (f"branch{number}", Ranker(name, **settings)) for number, (name, settings) in enumerate(stage, 1)
    ]
    return FeatureUnion(branches) if len(branches) > 1 else branches[0][1]
