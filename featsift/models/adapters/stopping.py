"""Early stopping: which models ask for it, and the training rows that are held back for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from featsift.data.sampling import codes_of, members_of
from featsift.errors import InputError
from featsift.models.adapters.estimators import booster_of, is_a

PARTS = 5  # one of which is held back
SETTINGS = {
    "lightgbm": ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
    "xgboost": ("early_stopping_rounds",),
    "catboost": ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model"),
}


def stops_early(model: Any, params: Mapping[str, Any]) -> bool:
    """By a setting, a keyword of `fit`, or a callback in either."""
    library = booster_of(model)
    if library is None:
        return False
    settings = {**model.get_params(deep=False), **params}
    if settings.get("eval_fraction"):  # CatBoost then splits by itself
        return False
    callbacks = settings.get("callbacks") or ()
    values = [value for key in SETTINGS[library] if (value := settings.get(key))]
    return any(isinstance(value, str) or value > 0 for value in values) or any(
        is_a(callback, "EarlyStopping", "_EarlyStoppingCallback") for callback in callbacks
    )


def stopping_split(
    labels: np.ndarray, groups: np.ndarray | None, time: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on, and those to stop by: the latest fifth, or a fifth of each class's groups.

    `labels` are the classes, or all equal.
    """
    labels = codes_of(labels)
    groups = np.arange(len(labels)) if groups is None else codes_of(groups)
    if time is None:
        rng, stratum = np.random.default_rng(seed), np.zeros(groups.max() + 1, dtype=np.int64)
        rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
        np.maximum.at(stratum, groups, rarity[labels])  # a group counts as its rarest class
        taken = [rng.permutation(members)[1::PARTS] for members in members_of(stratum)]
        held = np.isin(groups, np.concatenate(taken))
    else:
        ordered = np.sort(time)
        first = ordered[-max(len(time) // PARTS, 1)]
        held = time > first if first == ordered[0] else time >= first
    train = ~np.isin(groups, groups[held])
    held &= np.isin(labels, labels[train])
    if not held.any():
        raise InputError(
            "A training fold has too few rows, groups or distinct times to hold some back for early stopping. "
            "Use fewer folds, or a fixed number of trees."
        )
    return np.flatnonzero(train), np.flatnonzero(held)
