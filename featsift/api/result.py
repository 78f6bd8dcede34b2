"""What a search found, as plain data. It is stored as result.json, and every report only renders it."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from featsift.api.display import ShownHeldOut
from featsift.errors import InputError, listing


class _Plain(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Point(_Plain):
    """The best subset of one size. A group of columns counts as one."""

    size: int
    features: list[str]
    score: float
    fold_scores: list[float]


class Stage(_Plain):
    id: str
    name: str
    after: list[str]  # the ids of its inputs; "" is the table
    n_in: int
    n_out: int
    seconds: float


class HeldOut(ShownHeldOut, _Plain):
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
    scoring: str = ""
    test_rows: int = 0  # in the mean fold
    search_seconds: float = 0.0  # stages and search; the median fold, since the first loads the kernels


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
    size_rule: str  # n_features, tolerance, one_standard_error, strategy, best, best_so_far or with_size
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
    held_out: HeldOut | None = None
    command: list[str] = []  # the words of the command line, if it was run from one
    versions: dict[str, str] = {}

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

    def with_size(self, size: int) -> "Result":
        sizes = [point.size for point in self.front]
        if size not in sizes:
            raise InputError(
                f"The search scored no subset of {size!r} features. It has {listing(sizes, 40)}."
            )
        if size == self.size:
            return self
        outdated: dict[str, Any] = dict.fromkeys(("contributions", "substitutes", "held_out"))
        return self.model_copy(update={"size": size, "size_rule": "with_size", "groups": [], **outdated})
