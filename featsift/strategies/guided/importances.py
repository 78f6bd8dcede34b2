"""What a fitted model says of its own columns: the gain of its splits."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from featsift.data.prepare import Prepare
from featsift.models.adapters.fitting import innermost


def column_importances(fitted: Any, n_columns: int) -> np.ndarray | None:
    """One number for each column that `fitted` was given, or None if it has none that line up with them."""
    gains, owners = _gains(innermost(fitted)), _owners(fitted, n_columns)
    if gains is None or owners is None or len(gains) != len(owners) or not np.isfinite(gains).all():
        return None
    return np.bincount(owners, gains, minlength=n_columns)


def _gains(model: Any) -> np.ndarray | None:
    if hasattr(model, "booster_"):  # LightGBM counts splits unless told otherwise
        return model.booster_.feature_importance("gain")
    if hasattr(model, "get_booster") and model.get_params().get("booster") != "gblinear":
        booster = model.get_booster()  # XGBoost gives the mean gain of a split unless told otherwise
        gains = booster.get_score(importance_type="total_gain")
        names = booster.feature_names or [f"f{column}" for column in range(booster.num_features())]
        return np.array([gains.get(name, 0.0) for name in names])
    if hasattr(model, "_predictors"):
        return histogram_boosting_gains(model)
    gains = getattr(model, "feature_importances_", None)
    return None if gains is None or np.ndim(gains) != 1 else np.abs(np.asarray(gains, dtype=np.float64))


def histogram_boosting_gains(model: Any) -> np.ndarray:
    nodes = np.concatenate([tree.nodes for trees in model._predictors for tree in trees])
    nodes = nodes[nodes["is_leaf"] == 0]
    columns = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:  # its trees see the categories first
        columns = np.argsort(~model.is_categorical_, kind="stable")
    return np.bincount(columns[nodes["feature_idx"]], nodes["gain"], minlength=len(columns))


def _owners(fitted: Any, n_columns: int) -> np.ndarray | None:
    """For each column that the last step sees, the given column that it comes from."""
    owners = np.arange(n_columns)
    while isinstance(fitted, Pipeline):
        for _, step in fitted.steps[:-1]:
            if isinstance(step, Prepare):
                owners = owners[step.owner_]
            elif not _keeps_order(step):
                return None
        fitted = fitted.steps[-1][1]
    return owners


def _keeps_order(step: Any) -> bool:
    if isinstance(step, FunctionTransformer):
        return step.func is None or str(getattr(step.func, "__module__", "")).startswith("featsift.")
    return step in (None, "passthrough") or isinstance(step, OneToOneFeatureMixin | SimpleImputer)
