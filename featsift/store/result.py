"""What a search found, as plain data. It is stored as result.json, and every report only renders it."""

from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from featsift.errors import InputError, listing
from featsift.settings import BackwardCompatible

_NO_TIME = "The time ran out before there was a held-out score. Resume the run with a larger --max-time."


class _Plain(BackwardCompatible, BaseModel):  # ruff knows a pydantic model only by a base in its own file
    model_config = ConfigDict(protected_namespaces=())

    def but(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return self.model_copy(update=changes)


class Point(_Plain):
    """The best subset of one size. A group of columns counts as one."""

    size: int
    features: list[str]
    score: float
    fold_scores: list[float]
    cost: float | None = None  # if features have costs


class CurvePoint(_Plain):
    """The score of a size on rows that had no part in choosing its features, with a 95% interval."""

    size: int
    score: float
    low: float | None
    high: float | None

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)


class Stage(_Plain):
    id: str
    name: str
    after: list[str]  # the ids of its inputs; "" is the table
    n_in: int
    n_out: int
    seconds: float


class Period(_Plain):
    """The test rows of one stretch of time."""

    first: str
    last: str
    rows: int
    score: float | None = None


class FoldLayout(_Plain):
    """What was true of some folds, as found by looking at them."""

    groups: int | None = None  # how many; None without groups
    whole_groups: bool = False  # no group is on both sides of a fold
    periods: list[Period] = []  # each fold's test rows, if all folds train on the past only
    weighted: bool = False
    events: int | None = None  # of a survival target
    offset: bool = False
    gap: int = 0  # distinct times between the training and the test rows


class Difference(_Plain):
    """The held-out score less a baseline's, on the same rows. Above 0 is better."""

    value: float
    interval: tuple[float, float] | None


class Curve(_Plain):
    label: str
    x: list[float]
    y: list[float]
    rows: list[int] = []  # behind each point, where that matters


class Coefficient(_Plain):
    feature: str
    level: str | None  # of a categorical feature
    outcome: str | None  # which class or target, if there are several
    value: float  # for one unit of the feature
    standardised: float | None  # for one standard deviation; None for a level


class Coefficients(_Plain):
    """Of a linear model, fitted on the selected features."""

    terms: list[Coefficient]
    rows: int
    ratio: str | None  # what e to the power of a coefficient is a ratio of: "odds" or "hazard"
    penalised: bool = False


class HeldOut(_Plain):
    """Scores on rows that the search never saw: nested cross-validation, or one holdout set."""

    kind: str  # "nested" or "holdout"
    score: float
    fold_scores: list[float]
    spread: float | None  # the standard deviation of the fold scores
    baseline_score: float | None  # all features; None if the model cannot be fitted on them
    forced_score: float | None  # the included features alone, if there are any
    featureless_score: float | None
    sizes: list[int]
    frequencies: dict[str, float]  # the share of outer folds that chose each feature, most often first
    stability: float | None  # Nogueira's index
    permutation_scores: list[float]
    p_value: float | None
    seconds: float
    # As `frequencies` and `stability`, where closely correlated features count as one:
    group_frequencies: dict[str, float] = {}
    group_stability: float | None = None
    scoring: str = ""
    test_rows: int = 0  # in the mean fold
    search_seconds: float = 0.0  # stages and search; the median fold, since the first loads the kernels
    interval: tuple[float, float] | None = None  # 95%
    widened: bool = False  # the folds agreed more closely than their rows' sampling error explains
    differences: dict[str, Difference] = {}  # from "baseline", "forced" and "featureless"
    repeats: int = 1
    pooled: bool = False  # no fold could hold the metric, so it is computed from all folds' predictions
    cut_short: str | None = None  # what a time limit left out
    design: FoldLayout | None = Field(None, repr=False)
    periods: list[Period] = Field([], repr=False)  # with their scores
    # By kind, such as "roc": what the report draws of the predictions.
    curves: dict[str, list[Curve]] = Field({}, repr=False)
    predictions: Any = Field(None, exclude=True, repr=False)  # a pyarrow Table; stored in a file of its own


class Surrogate(_Plain):
    """How the boosting surrogate steered a search."""

    evaluations: int
    confirmed: int  # subsets that the model scored in full
    compared: int  # other subsets, which both scored on a few folds
    agreement: float | None  # the correlation of those scores
    agrees: bool
    searched_again: bool  # with the model itself


class Tests(_Plain):
    """How the q-values were had."""

    method: str  # "spike-and-slab", "moderated" or "any shape"
    chains: int = 0
    draws: int = 0  # of all chains, after their burn-in
    latent: bool = False  # whether the sampler drew a hidden normal outcome
    blocks: bool = False  # whether rows that are alike were kept apart, not averaged
    series: bool = False  # whether the rows were taken for time series


class Result(_Plain):
    rows: int
    features: int  # in the table, before any stage
    task: str
    classes: list[str]
    positive_class: str | None
    model: str
    scoring: str
    n_folds: int
    scorer: str
    scorer_reason: str | None
    strategy: str
    plan: list[str]  # with strategy "auto", the command-line options that do the same
    stages: list[Stage]
    candidates: list[str]  # the columns that the strategy chose among
    included: list[str]
    front: list[Point]
    size: int
    # n_features, tolerance, curve, one_standard_error, strategy, evidence, fdr, best, best_so_far or with_size
    size_rule: str
    baseline_score: float | None  # of all features, on the search's folds; known with a tolerance
    order: list[str]  # every feature, best first, as the search saw it
    own_order: bool
    evaluations: int
    replayed: int
    failures: int
    first_error: str | None
    stop_reason: str
    search_seconds: float
    history: list[tuple[float, int, float]]  # seconds, evaluations, best so far
    history_is_reward: bool  # FUSE's k-NN reward rather than the model's score
    backend: str
    workers: int
    seed: int
    notes: list[str]
    target: str = ""
    set_aside: dict[str, str] = {}
    # For each chosen feature: how far the score falls without it, and the columns that can stand in for it.
    contributions: dict[str, float] | None = None
    substitutes: dict[str, list[str]] | None = None
    groups: list[list[str]] = []  # the chosen groups of several columns; known with the contributions
    repeats: dict[str, str] = {}  # for an unselected column, the selected one of which it is a near copy
    too_dear: list[str] = []  # those that the money left over does not buy
    held_out: HeldOut | None = None
    signal: bool | None = None  # False if chance alone would often give as much; None if that was not tested
    fdr: float | None = None
    q_values: dict[str, float] | None = None  # with `fdr`, for each candidate that is not included
    clusters: dict[str, list[str]] | None = None  # with `fdr`: the columns that each selected one stands for
    tests: Tests | None = None
    counts: bool = False  # whether the tests adjusted for the rows' totals, as in a wide table of counts
    class_sizes: list[int] = []
    rows_searched: int | None = None  # if a sample decided
    model_reason: str | None = None  # why this model, if it was chosen automatically
    max_cost: float | None = None
    warnings: list[str] = []  # reasons to doubt the whole run; shown first of all
    held_out_owed: bool = False  # an assessment was asked for, but the time ran out
    design: FoldLayout | None = None  # of the search's folds
    coefficients: Coefficients | None = None
    # With a time: the selected features whose distribution drifts, and their population stability index.
    drift: dict[str, float] | None = None
    command: list[str] = []  # the words of the command line, if it was run from one
    versions: dict[str, str] = {}
    surrogate: Surrogate | None = None
    proposed: dict[int, list[str]] = {}  # by the surrogate, for other sizes of the front; not yet scored
    # From the default:
    proposer: str | None = None
    curve: list[CurvePoint] | None = None
    expected_score: float | None = None  # the curve's chosen point, corrected for having been chosen
    supported: list[str] | None = None  # the selected features that go with the target by themselves
    n_units: int = 0  # the most that an answer can have
    unit_sizes: list[int] = []  # with a curve and feature groups: how many of `order` each unit has

    @property
    def chosen(self) -> Point:
        return next(point for point in self.front if point.size == self.size)

    @property
    def ranking(self) -> list[str]:
        chosen = set(self.chosen.features)
        return self.order if self.own_order else sorted(self.order, key=lambda name: name not in chosen)

    @property
    def selected(self) -> list[str]:
        """Best first."""
        chosen = set(self.chosen.features)
        return [name for name in self.order if name in chosen]

    def cluster_of(self, name: str) -> list[str]:
        """Itself first."""
        return [name, *(one for one in (self.clusters or {}).get(name, ()) if one != name)]

    def with_size(self, size: int) -> "Result":
        """With a curve, a size that the search did not score is a prefix of the order, with the curve's score."""
        front, curve = {point.size: point for point in self.front}, self.curve
        sizes = range(curve[0].size if self.included else 1, self.n_units + 1) if curve else list(front)
        if isinstance(size, bool) or size not in sizes:
            has = f"{sizes[0]} to {sizes[-1]:,}" if curve else listing(sizes, 40)
            raise InputError(f"The search scored no subset of {size!r} features. It has {has}.")
        if size == self.size:
            return self
        outdated: dict[str, Any] = dict.fromkeys(
            ("contributions", "substitutes", "held_out", "coefficients", "drift")
        )
        if curve:
            score = outdated["expected_score"] = self.curve_at(size)
            prefix = set(self.order[: sum(self.unit_sizes[:size]) if self.unit_sizes else size])
            features = [name for name in self.candidates if name in prefix]
            front.setdefault(size, Point(size=size, features=features, score=score, fold_scores=[]))
        points = [front[one] for one in sorted(front)]
        emptied: dict[str, Any] = {"groups": [], "repeats": {}, "too_dear": []}
        return self.but(size=int(size), size_rule="with_size", front=points, **emptied, **outdated)

    def curve_at(self, size: int) -> float:
        """Between two of the curve's sizes, on the line through them, with sizes on a log scale."""
        sizes, scores = zip(*((point.size, point.score) for point in self.curve or ()), strict=True)
        return float(np.interp(np.log(size), np.log(sizes), scores))

    def with_held_out(self, held_out: HeldOut | None) -> "Result":
        """After an assessment, which gives None if the time ran out."""
        note = held_out.cut_short if held_out else _NO_TIME
        notes = [*self.notes, note] if note else self.notes
        return self.but(held_out=held_out, held_out_owed=not held_out, notes=notes)
