"""The model, the metric and the folds by which subsets are scored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from featsift.data.target import Fold


@dataclass(frozen=True)
class CrossValidation:
    """Everything that defines a subset's score."""

    estimator: Any  # seeded, and held to one thread
    scoring: Any  # a scikit-learn name, a callable, or None for the estimator's own `score`
    folds: list[Fold]
    seed: int
    accelerate: bool = True
    # The table's columns, at which the estimator's settings point. Stages may leave fewer to search.
    names: tuple[str, ...] | None = None
    # By its path, the columns that a step of a Pipeline makes of the table, where later settings count by them.
    outputs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    for_scorer_only: tuple[str, ...] = ()  # of the keywords in `Dataset.params`
    pooled: bool = False  # a fold cannot hold the metric, so it is computed once, from all folds' predictions
