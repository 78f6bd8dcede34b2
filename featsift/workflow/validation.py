"""From the user's estimator, scoring and cv to a CrossValidation, refusing what could never be scored."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import get_scorer_names
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from featsift.data.dataset import Dataset
from featsift.data.matrix import columns_not_finite, refuse_infinities
from featsift.data.target import Fold, Task, is_for_regression
from featsift.data.target.objective import HUBER, NDCG, PINBALL, TWEEDIE, metric_of
from featsift.data.target.ranking import ranks_of
from featsift.errors import InputError, listing, suggestion
from featsift.models import MODELS, ONLY_TASK, explaining_libraries, named_model
from featsift.models.adapters import routing
from featsift.models.adapters.estimators import (
    BOOSTERS,
    final_step,
    fits_with_weights,
    fresh_copy,
    inner_models,
    is_a,
    needs_finite_numbers,
    seeded,
    single_threaded,
    walk,
    with_seeded_encoders,
)
from featsift.models.adapters.objectives import core_of, is_ranker, objective_of, offset_keyword
from featsift.models.adapters.survey import outputs_on_table
from featsift.models.cox import Cox
from featsift.models.cross_validation import CrossValidation
from featsift.models.settings import set_parameter
from featsift.scorers.general import scorer_for, weighs, why_pooled

_ALWAYS_DEFINED = ("accuracy", "balanced_accuracy", "roc_auc", "r2", "neg_mean_squared_error", "concordance")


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
        last = final_step(estimator)  # some of scikit-survival's models call themselves regressors
        if isinstance(last, Cox) or type(last).__module__.startswith("sksurv."):
            return "survival"
        if is_ranker(core_of(estimator)) or (ranks_of(scoring) and not is_classifier(estimator)):
            return "ranking"
        return "classes" if is_classifier(estimator) else "regression" if is_regressor(estimator) else None
    if ranks_of(scoring) and ONLY_TASK.get(estimator, "regression") == "regression":
        return "ranking"
    if estimator in ONLY_TASK:
        return ONLY_TASK[estimator]  # type: ignore[return-value]
    if scoring == "concordance":
        return "survival"
    if isinstance(scoring, str) and (scoring in get_scorer_names() or metric_of(scoring)):
        return "regression" if is_for_regression(scoring) else "classes"
    return None


def task_of_settings(name: Any, settings: dict[str, Any]) -> Task | None:
    """The task, where the settings of a named model state an objective."""
    if not (settings and isinstance(name, str)):
        return None
    with explaining_libraries():
        objective = objective_of(MODELS.create(name, task="regression"), settings)
    return objective and ("ranking" if ranks_of(objective.scoring) else "regression")


def following_objective(data: Dataset, estimator: Any) -> Dataset:
    objective = None if is_named(estimator) else objective_of(estimator)
    if objective and ranks_of(objective.scoring) and not is_ranker(core_of(estimator)):
        raise InputError(f"{model_name(estimator)} has an objective for ranking. Use its library's ranker.")
    return replace(data, target=data.target.following(objective)) if objective else data


def needs_target(estimator: Any) -> bool:
    """A clusterer, a density model or a decomposition can be fitted and scored without one."""
    if isinstance(estimator, type) or not (
        hasattr(estimator, "fit") and hasattr(estimator, "__sklearn_tags__")
    ):
        return True  # a name, or the description in a stored run
    last = final_step(estimator)
    return stated_task(estimator, None) is not None or get_tags(last).target_tags.required


def model_name(estimator: Any) -> str:
    return (estimator or "auto") if is_named(estimator) else type(final_step(estimator)).__name__


def make_model(estimator: Any, data: Dataset, settings: dict[str, Any] | None = None) -> Any:
    """`estimator` is the user's own, or a name other than "auto"."""
    model = named_model(estimator, data.target) if is_named(estimator) else estimator
    if task := stated_task(estimator, None):
        predicts_grades = task == "regression" and data.target.queries is not None
        data.target.require_model(("ranking",) if predicts_grades else (task,), model_name(estimator))
    elif is_named(estimator):
        data.target.require_model(("classes", "regression", "ranking"), estimator)
    if settings:
        model = fresh_copy(model)
        for key, value in settings.items():
            _check_parameters(set_parameter(model, key, value, skips_wrappers=is_named(estimator)))
    return model


def make_validation(
    estimator: Any, scoring: Any, data: Dataset, folds: list[Fold], seed: int, accelerate: bool
) -> CrossValidation:
    model = single_threaded(with_seeded_encoders(seeded(make_model(estimator, data), seed), seed))
    last = final_step(model)
    if is_named(estimator):
        scoring = data.target.default_scoring if scoring is None else scoring
        if hasattr(last, "n_neighbors"):
            last.n_neighbors = min(last.n_neighbors, *(len(train) for train, _ in folds))
    if scoring is None and _has_usual_score(model):
        scoring = data.target.stated_scoring or (
            None if data.target.offset is None else data.target.estimator_scoring
        )
    scoring = data.target.default_scoring if scoring == NDCG else scoring
    if data.target.offset is not None and is_classifier(model) and not offset_keyword(model):
        raise InputError(
            f"{model_name(estimator)} cannot take an offset for classes. Use lightgbm, xgboost or catboost, or include "
            "the offset as a column."
        )
    if scoring is None and data.weights is not None and data.target.estimator_scoring == "concordance":
        scoring = "concordance"  # scikit-survival's `score` takes no weights
    for part in walk(model):
        if part is last or isinstance(part, StandardScaler):
            _check_parameters(part)
    pooled = must_pool(model, scoring, data, folds)
    return CrossValidation(
        model,
        scoring,
        folds,
        seed,
        accelerate,
        names=data.names,
        outputs=outputs_on_table(model, data),
        for_scorer_only=_for_scorer_only(model, scoring, data),
        pooled=pooled,
    )


def _has_usual_score(model: Any) -> bool:
    """A `score` of the user's own, or a search's `scoring`, is a metric that the user gave."""
    last = final_step(model)
    if is_a(last, "BaseSearchCV"):
        return last.scoring is None and _has_usual_score(last.estimator)
    return not hasattr(last, "score") or last.score.__module__.startswith(("sklearn.", *BOOSTERS))


def must_pool(model: Any, scoring: Any, data: Dataset, folds: list[Fold], may_pool: bool = True) -> bool:
    """Whether only all folds together can hold the metric. Refuses a metric that they cannot hold either."""
    pooled = may_pool and len(folds) > 1 and why_pooled(scoring, data, folds) is not None
    tested = [(folds[0][0], np.concatenate([test for _, test in folds]))] if pooled else folds
    _check_scoring(model, scoring, data, tested)
    return pooled


def _for_scorer_only(model: Any, scoring: Any, data: Dataset) -> tuple[str, ...]:
    """Those keywords of `fit(**params)` that the model does not ask for. Refuses one that nothing takes."""
    others = [key for key in data.params if not routing.is_asked_for(model, key)]
    scored = routing.scorer_keywords(scorer_for(model, scoring, data), model, scoring) if others else {}
    if (unknown := [key for key in others if key not in scored]) and not routing.takes_anything(model):
        raise InputError(
            f"fit was given {listing(unknown)}, which neither {model_name(model)}'s fit nor the scoring takes. "
            "Check the name; for a step of a Pipeline, write step__name."
        )
    return tuple(key for key in others if key in scored)


def _check_parameters(model: Any) -> None:
    """`fit` would, but a compiled scorer never calls it."""
    if isinstance(model, Cox):
        model.check_parameters()
    if hasattr(model, "_parameter_constraints"):
        try:
            model._validate_params()
        except ValueError as error:
            raise InputError(str(error)) from None


def check_missing_values(estimator: Any, data: Dataset, searched: np.ndarray) -> None:
    """Otherwise a column would lose for one missing value, after a search full of failures."""
    if is_named(estimator):  # these impute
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
            f"{model_name(estimator)} cannot take the missing (NaN) or infinite values in "
            f"{listing(data.names[column] for column in faulty)}. {remedy}"
        )


def weight_notes(validation: CrossValidation, data: Dataset) -> list[str]:
    if data.weights is None:
        return []
    notes = []
    if not fits_with_weights(validation.estimator):
        part = "A model in " if inner_models(final_step(validation.estimator)) else ""
        notes.append(
            f"{part}{model_name(validation.estimator)} cannot be fitted with weights, so they count in its score only."
        )
    if not weighs(validation, data):
        notes.append("The scoring takes no sample_weight, so the weights count in fitting only.")
    return notes


def _check_scoring(model: Any, scoring: Any, data: Dataset, folds: list[Fold]) -> None:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise InputError(
            f"scoring is {scoring!r}, but a search needs one number. Give one name or one callable."
        )
    if (
        isinstance(scoring, str)
        and not metric_of(scoring)
        and scoring not in (names := [*get_scorer_names(), "concordance"])
    ):
        examples = [f"{NDCG}@10", f"{PINBALL}@0.9", f"{TWEEDIE}@1.5", f"{HUBER}@1"]
        raise InputError(f"Unknown scoring {scoring!r}. {suggestion(scoring, [*names, *examples])}")
    data.target.check_scoring(scoring, folds)
    try:
        scorer_for(model, scoring, data)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None
    if isinstance(scoring, str) and scoring not in _ALWAYS_DEFINED and not ranks_of(scoring):
        blank = np.zeros((data.n_rows, 1))
        try:
            with warnings.catch_warnings(action="ignore"):
                scorer_for(model, scoring, data)(
                    data.target.featureless_model().fit(blank, data.y), blank, data.y
                )
        except ValueError as error:
            raise InputError(f"The scoring {scoring} does not suit this target: {error}") from None
