"""Whether a user's model is an ensemble of trees, and those of its settings that decide what it can learn."""

import json
from typing import Any, NamedTuple

import numpy as np

from featsift.data.dataset import Dataset
from featsift.models.adapters.column_settings import (
    LIGHTGBM_CATEGORICAL,
    LIGHTGBM_FACTORS,
    LIGHTGBM_MONOTONE,
    narrowed_settings,
)
from featsift.models.adapters.columns_seen import NothingToLearnFrom
from featsift.models.adapters.estimators import booster_of, final_step, inner_models, is_a
from featsift.models.adapters.fitting import place_of
from featsift.models.cross_validation import CrossValidation
from featsift.models.named import cleaner_of

_ENSEMBLES = ("BaseForest", "BaseGradientBoosting", "BaseHistGradientBoosting")
_OF_ANY_MODEL = ("BaseBagging", "BaseWeightBoosting")  # of trees unless they are given another
_DEPTHS = ("max_depth", "depth")
_LEAVES = ("num_leaf", "max_leaf", "max_leaves", "max_leaf_nodes", "num_leaves")  # in LightGBM an alias wins
_MONOTONE = LIGHTGBM_MONOTONE  # the other libraries' names are among its aliases
_CATEGORICAL = (*LIGHTGBM_CATEGORICAL, "cat_features")
_FACTORS = (*LIGHTGBM_FACTORS, "feature_weights")
_UNLIMITED = 2**20


class TreeSettings(NamedTuple):
    """The arrays have a value for each column."""

    depth: int
    leaves: int
    signs: np.ndarray  # 1 if the prediction may only rise with it, -1 if only fall
    sets: np.ndarray  # a bit for each set of columns that may interact. With none it is never split on.
    categorical: np.ndarray  # whether the settings declare it so
    cross_fits: bool  # whether a row's own target is kept out of its level's value, as in CatBoost


def ensemble_in(estimator: Any) -> Any:
    """The ensemble of trees that makes its predictions, or None."""
    model = final_step(estimator)
    inner = [final_step(one) for one in inner_models(model).values()]
    if is_a(model, *_OF_ANY_MODEL) and all(is_a(one, "BaseDecisionTree") for one in inner):
        return model
    if inner:
        found = [ensemble_in(one) for one in inner]
        return found[0] if all(one is not None for one in found) else None
    is_booster = booster_of(model) and getattr(model, "booster", None) != "gblinear"
    return model if is_booster or is_a(model, *_ENSEMBLES) else None


def tree_settings(validation: CrossValidation, data: Dataset) -> TreeSettings:
    model = ensemble_in(validation.estimator)
    settings = final_step(inner_models(model).get("estimator", model)).get_params(deep=False)
    usual_depth = (
        1 if is_a(model, "AdaBoostClassifier") else 3 if is_a(model, "AdaBoostRegressor") else _UNLIMITED
    )
    depth = _limit(settings, _DEPTHS, _UNLIMITED if inner_models(model) else usual_depth)
    depth = min(depth, 2) if settings.get("interaction_cst") == "pairwise" else depth
    leaves = min(_limit(settings, _LEAVES, _UNLIMITED), 2 ** min(depth, 20))
    by_column, count = _by_column(model, validation, data), data.n_features
    sets = _interaction_sets(model, by_column, count)
    sets[by_column.get("ignored_features") or []] = 0
    if booster_of(model) != "xgboost":  # whose weights only steer the sampling of columns
        sets[np.equal(_first(by_column, _FACTORS, 1), np.zeros(count))] = 0
    categorical = np.equal(np.array(by_column.get("feature_types", [""] * count), object), "c")
    categorical[_first(by_column, _CATEGORICAL, [])] = True
    signs = np.zeros(count, np.float32) + np.float32(_first(by_column, _MONOTONE, 0))
    return TreeSettings(depth, leaves, signs, sets, categorical, booster_of(model) == "catboost")


def _first(settings: dict[str, Any], keys: tuple[str, ...], default: Any) -> Any:
    return next((settings[key] for key in keys if settings.get(key) is not None), default)


def _limit(settings: dict[str, Any], keys: tuple[str, ...], default: int) -> int:
    """The libraries write no limit as None, 0 or -1."""
    return value if (value := int(_first(settings, keys, 0))) > 0 else default


def _by_column(model: Any, validation: CrossValidation, data: Dataset) -> dict[str, Any]:
    """Its settings that point at columns, for those of `data`. Behind a user's steps they may count others."""
    estimator = validation.estimator
    if model is not estimator and cleaner_of(estimator) is None:
        return {}
    seen = place_of(validation, data.names, np.arange(data.n_features)).seen
    assert seen is not None
    try:
        return narrowed_settings(model, seen) | narrowed_settings(model, seen, data.params)
    except NothingToLearnFrom:
        return {"ignored_features": list(range(data.n_features))}


def _interaction_sets(model: Any, by_column: dict[str, Any], count: int) -> np.ndarray:
    groups = _first(by_column, ("interaction_constraints", "interaction_cst"), None)
    groups = json.loads(groups) if isinstance(groups, str) else groups
    if getattr(model, "interaction_cst", None) == "no_interactions":
        groups = [[column] for column in range(count)]
    if groups is None:
        return np.full(count, -1, dtype=np.int64)
    # A column that no set lists is never used by LightGBM, used alone by XGBoost, and with its like by scikit-learn.
    others = sorted(set(range(count)).difference(*groups))
    rest = {"lightgbm": [], "xgboost": [[column] for column in others], None: [others]}[booster_of(model)]
    sets = np.zeros(count, dtype=np.int64)
    for number, group in enumerate([*groups, *rest]):
        sets[group] |= np.int64(1) << number % 64  # past 64, some sets are merged
    return sets
