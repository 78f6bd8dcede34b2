"""The model for a named strategy that was given none: the winner of a quick round of the default's race."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from featsift.data.dataset import Dataset
from featsift.data.folds import folds_among
from featsift.data.matrix import refuse_infinities
from featsift.data.sampling import weighted_rows
from featsift.data.target import Fold
from featsift.engine.worker import Job
from featsift.scorers.choice import ScorerChoice
from featsift.strategies.protocol import WorkContext
from featsift.strategies.space import make_space
from featsift.workflow.auto.deciding import Asked, Default, answered
from featsift.workflow.auto.rules import entries_for
from featsift.workflow.validation import make_validation

_TRIAL_ROWS, _TESTED_ROWS, _LARGEST_SIZE = 4000, 800, 16
MEASURED = "it did as well as any on held-out rows"


class ModelChoice(NamedTuple):
    name: str
    reason: str


def why_this_model(data: Dataset, width: int) -> str:
    """Why the table gets the model that it does."""
    if len({one.model for one in entries_for(data, width, None)}) > 1:
        return MEASURED
    if data.target.n_events is not None:
        return "the target is a survival time"
    return "the table is sparse" if sparse.issparse(data.X) else "no other suits the table's shape"


def choose_model(data: Dataset, folds: list[Fold], columns: np.ndarray, seed: int) -> ModelChoice:
    """`columns` are those that may be chosen. Timing, budgets and workers have no say in it."""
    linear, reason = data.target.linear_model, why_this_model(data, len(columns))
    if reason != MEASURED:
        return ModelChoice(linear, reason)
    entries = entries_for(data, len(columns), None)
    # No weights: the default metrics ignore the classes' shares, and scikit-learn bins weighted rows very slowly.
    rows = weighted_rows(data, np.arange(data.n_rows), _TRIAL_ROWS, seed)[0]
    sample = replace(data.rows(rows), weights=None, params={}).columns(columns)
    refuse_infinities(sample.X, sample.names)
    folds = folds_among(folds, rows)[::-1]  # in time order, the last have the most training rows
    folds = folds[: 1 + np.searchsorted(np.cumsum([len(test) for _, test in folds]), _TESTED_ROWS)]
    space = make_space(sample.names, max_features=_LARGEST_SIZE)
    held: dict[Any, Any] = {}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        validation = make_validation(linear, None, sample, folds, seed, True)
        default = Default(Job(sample, space, validation, ScorerChoice(), {}), Asked(True), False, entries)
        validation, steps, reply = default.job.validation, default.cross_fit.race(), None
        scorer = partial(ScorerChoice().build, sample, validation)
        context = WorkContext(
            sample,
            space,
            validation,
            lambda key, make: held[key] if key in held else held.setdefault(key, make()),
            scorer,
        )
        while request := answered(steps, reply):
            reply = [item.run(context) for item in request.items]
    if error := default.cross_fit.error:
        warnings.warn(
            f"A model failed in the trial of models. To use it, name it (--model): {error}", stacklevel=2
        )
    return next(
        (ModelChoice(entries[one].model or linear, reason) for one in default.cross_fit.running), None
    ) or (ModelChoice(linear, "no model could be scored in a trial"))
