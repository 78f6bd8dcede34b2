"""From the user's estimator, scoring and cv to a Judge, refusing what could never be scored."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import check_scoring, get_scorer_names

from featsift.data.dataset import Dataset, Task
from featsift.data.folds import Fold
from featsift.data.matrix import columns_not_finite, refuse_infinities
from featsift.errors import InputError, listing, suggestion
from featsift.scorers.estimators import (
    final_step,
    needs_finite_numbers,
    seeded,
    single_threaded,
    weight_keyword,
)
from featsift.scorers.general import featureless_model, scorer_for, takes_weights
from featsift.scorers.model_names import MODELS, ONLY_TASK
from featsift.scorers.protocol import Judge

DEFAULT_MODEL = "knn"
_QUANTITY_SCORINGS = ("r2", "explained_variance", "d2_absolute_error_score", "neg_max_error")
_ALWAYS_DEFINED = ("accuracy", "balanced_accuracy", "roc_auc", "r2", "neg_mean_squared_error")


def is_named(estimator: Any) -> bool:
    return estimator is None or isinstance(estimator, str)


def stated_task(estimator: Any, scoring: Any) -> Task | None:
    """The task, where the model or the scoring leaves no doubt."""
    if not is_named(estimator):
        if not (hasattr(estimator, "fit") and hasattr(estimator, "__sklearn_tags__")) or isinstance(
            estimator, type
        ):
            raise InputError(
                f"{estimator!r} is not a scikit-learn estimator. Give an instance of one, or a name."
            )
        return "classes" if is_classifier(estimator) else "regression" if is_regressor(estimator) else None
    if estimator in ONLY_TASK:
        return ONLY_TASK[estimator]  # type: ignore[return-value]
    if isinstance(scoring, str) and scoring in get_scorer_names():
        return "regression" if _is_for_quantities(scoring) else "classes"
    return None


def _is_for_quantities(scoring: str) -> bool:
    return scoring in _QUANTITY_SCORINGS or scoring.startswith(("neg_mean", "neg_median", "neg_root"))


def default_scoring(data: Dataset) -> str:
    if data.task == "regression":
        return "r2"
    classes = data.classes
    return "f1_micro" if classes is None else "roc_auc" if len(classes) == 2 else "balanced_accuracy"


def scoring_name(judge: Judge, data: Dataset) -> str:
    if judge.scoring is None:
        return "accuracy" if data.task == "classes" else "r2"
    if isinstance(judge.scoring, str):
        return judge.scoring
    return getattr(judge.scoring, "__name__", "score")


def model_name(estimator: Any) -> str:
    return (estimator or DEFAULT_MODEL) if is_named(estimator) else type(final_step(estimator)).__name__


def make_model(estimator: Any, data: Dataset, settings: dict[str, Any] | None = None) -> Any:
    task = stated_task(estimator, None)
    model = (
        MODELS.create(model_name(estimator), classes=data.task == "classes")
        if is_named(estimator)
        else estimator
    )
    if task not in (None, data.task):
        raise InputError(
            f"The model {model_name(estimator)} is for {task}, but the task is {data.task}. Choose another model, "
            "or set --task."
        )
    if settings:
        last = final_step(model)
        last = last.regressor if is_named(estimator) and hasattr(last, "regressor") else last
        for key, value in settings.items():
            owner = model if key in model.get_params() and not is_named(estimator) else last
            if key not in owner.get_params():
                raise InputError(
                    f"The model has no parameter {key!r}. {suggestion(key, last.get_params(), 20)}"
                )
            _check_parameters(owner.set_params(**{key: value}))
    return model


def make_judge(
    estimator: Any, scoring: Any, data: Dataset, folds: list[Fold], seed: int, accelerate: bool
) -> Judge:
    model = single_threaded(seeded(make_model(estimator, data), seed))
    last = final_step(model)
    if is_named(estimator):
        scoring = default_scoring(data) if scoring is None else scoring
        if hasattr(last, "n_neighbors"):
            last.n_neighbors = min(last.n_neighbors, *(len(train) for train, _ in folds))
    if data.task == "classes" and data.y.dtype.kind == "f" and (data.y != np.round(data.y)).any():
        raise InputError(
            f"Unknown label type: continuous. The target has fractions, but {model_name(estimator)} or the scoring "
            "is for classes. Use a regressor, or turn the target into labels."
        )
    _check_parameters(last)
    _check_scoring(model, scoring, data, folds)
    return Judge(model, scoring, folds, seed, accelerate)


def _check_parameters(model: Any) -> None:
    """`fit` would, but a compiled scorer never calls it."""
    if hasattr(model, "_parameter_constraints"):
        try:
            model._validate_params()
        except ValueError as error:
            raise InputError(str(error)) from None


def check_gaps(estimator: Any, data: Dataset, searched: np.ndarray) -> None:
    """Otherwise a column would lose for one gap in it, after a search full of failures."""
    if is_named(estimator):  # these fill gaps
        refuse_infinities(data.X, data.names, searched)
    if not needs_finite_numbers(estimator):
        return
    remedy = (
        "Use a named model such as logistic or ridge, a Pipeline that prepares the columns, or exclude them."
    )
    try:
        faulty = np.intersect1d(columns_not_finite(data.X), searched, assume_unique=True)
    except ValueError as error:
        raise InputError(f"{model_name(estimator)} takes only numbers ({error}). {remedy}") from None
    if len(faulty):
        raise InputError(
            f"{model_name(estimator)} cannot take the gaps (NaN) or infinite values in "
            f"{listing(data.names[column] for column in faulty)}. {remedy}"
        )


def weight_notes(judge: Judge, data: Dataset) -> list[str]:
    if data.weights is None:
        return []
    notes = []
    if weight_keyword(judge.estimator) is None:
        notes.append(
            f"{model_name(judge.estimator)} cannot be fitted with weights, so they count in its score only."
        )
    if not takes_weights(check_scoring(judge.estimator, judge.scoring)):
        notes.append("The scoring takes no sample_weight, so the weights count in fitting only.")
    return notes


def _check_scoring(model: Any, scoring: Any, data: Dataset, folds: list[Fold]) -> None:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise InputError(
            f"scoring is {scoring!r}, but a search needs one number. Give one name or one callable."
        )
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise InputError(f"Unknown scoring {scoring!r}. {suggestion(scoring, get_scorer_names())}")
    try:
        check_scoring(model, scoring)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None
    classes = data.classes
    if (
        scoring in ("roc_auc", "f1", "precision", "recall", "jaccard")
        and classes is not None
        and len(classes) > 2
    ):
        other = "roc_auc_ovr" if scoring == "roc_auc" else f"{scoring}_macro"
        raise InputError(
            f"The scoring {scoring} is for two classes, and there are {len(classes)}. Use {other}."
        )
    if isinstance(scoring, str) and data.task == "regression" and not _is_for_quantities(scoring):
        raise InputError(
            f"The scoring {scoring} is for classes, but the task is regression. Use r2, or set --task."
        )
    if (
        scoring == "roc_auc"
        and classes is not None
        and any(len(np.unique(data.y[test])) < 2 for _, test in folds)
    ):
        raise InputError(
            "A test fold holds only one class, so it has no ROC AUC. Use fewer folds, or the scoring accuracy."
        )
    if (scoring == "r2" or (scoring is None and data.task == "regression")) and min(
        len(t) for _, t in folds
    ) < 2:
        raise InputError("A test fold has one row, so it has no R². Use the scoring neg_mean_squared_error.")
    if isinstance(scoring, str) and scoring not in _ALWAYS_DEFINED:
        blank = np.zeros((data.n_rows, 1))
        try:
            with warnings.catch_warnings(action="ignore"):
                scorer_for(model, scoring, data)(featureless_model(data).fit(blank, data.y), blank, data.y)
        except ValueError as error:
            raise InputError(f"The scoring {scoring} does not suit this target: {error}") from None
