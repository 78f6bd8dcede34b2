"""What is to be predicted. Each task is one class, which other code asks instead of testing its kind."""

import numpy as np

from featsift.data.target.base import TASKS, Fold, NoTarget, Outputs, Target, Task
from featsift.data.target.classes import ClassTarget, MultiLabelTarget
from featsift.data.target.ranking import RankingTarget, ranking_target
from featsift.data.target.regression import RegressionTarget, is_for_regression
from featsift.data.target.survival import (
    ConstantRisk,
    SurvivalTarget,
    as_survival,
    hazard_steps,
    survival_values,
)
from featsift.errors import InputError

__all__ = [
    "TASKS",
    "ClassTarget",
    "ConstantRisk",
    "Fold",
    "NoTarget",
    "Outputs",
    "RankingTarget",
    "RegressionTarget",
    "SurvivalTarget",
    "Target",
    "Task",
    "as_survival",
    "hazard_steps",
    "is_for_regression",
    "survival_values",
]

# Whole numbers with more distinct values than this are taken for a regression target.
MOST_NUMBERED_CLASSES = 50


def make_target(values: np.ndarray, task: Task | None = None, queries: np.ndarray | None = None) -> Target:
    task = task or infer_task(values)
    if task == "survival":
        return as_survival(values).with_events()
    if values.dtype.names is not None:
        raise InputError(
            f"The target is a survival time, but the model, the scoring or the task is for {task}. Use the model "
            "cox or a survival model of your own, and the scoring concordance."
        )
    if task == "ranking":
        return ranking_target(values, queries)
    for_classes = ClassTarget if values.ndim == 1 else MultiLabelTarget
    return {"classes": for_classes, "regression": RegressionTarget}[task](values)


def infer_task(y: np.ndarray) -> Task:
    """Text and a few whole numbers that repeat are classes; other numbers are a regression target."""
    if y.dtype.names is not None:
        return "survival"
    if y.dtype.kind not in "iuf":
        return "classes"
    values = np.unique(y)
    if len(values) <= 2:
        return "classes"
    few = len(values) <= min(MOST_NUMBERED_CLASSES, len(y) / 2)
    return "classes" if y.ndim == 1 and few and (values == np.round(values)).all() else "regression"
