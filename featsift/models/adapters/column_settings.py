"""Settings that point at the table's columns, rewritten for a subset of them.

Names become positions, which hold also where a step or the library cannot keep the names.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from featsift.errors import InputError
from featsift.models.adapters.columns_seen import NothingToLearnFrom, Seen
from featsift.models.adapters.estimators import booster_of

Rule = Callable[[Any, Seen], Any]  # gives the subset's value; None leaves the setting out


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.strip("()[] ").split(",") if word.strip()]


def _number(word: str) -> float:
    return int(word) if word.lstrip("+-").isdigit() else float(word)


def _columns(value: Any, seen: Seen) -> list[int]:
    """Names, positions or a mask; LightGBM also writes "0,2" and "name:a,b"."""
    if isinstance(value, str):
        value = _words(value.removeprefix("name:"))
    return seen.places(seen.named([value] if isinstance(value, Number) else value))


def _some_columns(value: Any, seen: Seen) -> list[int] | None:
    return _columns(value, seen) or None


def _ignored(value: Any, seen: Seen) -> list[int] | None:
    if len(places := _columns(value, seen)) == len(seen.names):
        raise NothingToLearnFrom
    return places or None


def _each(value: Any, seen: Seen, neutral: Any = None, may_be_short: bool = False) -> list[Any]:
    """A value a column: a sequence or a mapping, or as text "(1,0,-1)" or "0:1,c:-1"."""
    if isinstance(value, str) and ":" in value:
        value = {key: _number(one) for key, _, one in (word.rpartition(":") for word in _words(value))}
    elif isinstance(value, str):
        value = [_number(word) for word in _words(value)]
    if isinstance(value, Mapping):
        by_name = {seen.name(key): one for key, one in value.items()}
    else:
        by_name = seen.paired(value.tolist() if hasattr(value, "tolist") else value, may_be_short)
    if neutral is None:  # only columns that are not the table's need one
        neutral = next(iter(by_name.values()))
    return [by_name.get(name, neutral) for name in seen.names]


def _array(value: Any, seen: Seen) -> np.ndarray:
    """An array whose last axis is the columns."""
    return np.asarray(value)[..., _each(range(np.shape(value)[-1]), seen)]


def _groups(value: Any, seen: Seen) -> list[list[int]] | None:
    """Sets of columns that may interact, or as text "[[0, 1], [2]]" or "[0,1],[2]"."""
    if isinstance(value, str):
        value = [_words(group) for group in re.findall(r"\[([^\[\]]*)\]", value)]
    return [places for group in value if (places := seen.places(seen.named(group)))] or None


def _prefixed(value: Any, seen: Seen) -> list[str] | None:
    """CatBoost's ["0:border_count=64", ...]."""
    entries = (entry.partition(":") for entry in value)
    return [f"{at}:{rest}" for key, _, rest in entries for at in seen.places([seen.name(key)])] or None


def _metric_params(value: Mapping[str, Any], seen: Seen) -> dict[str, Any]:
    narrowed = dict(value)
    for key in (key for key in ("V", "VI", "w") if value.get(key) is not None):
        whole = np.asarray(value[key])
        kept = _each(range(len(whole)), seen)
        if key == "VI":  # the inverse of the subset's covariance is no part of the whole one's inverse
            narrowed[key] = np.linalg.pinv(np.linalg.pinv(whole)[np.ix_(kept, kept)])
        else:
            narrowed[key] = whole[kept] if whole.ndim == 1 else whole[np.ix_(kept, kept)]
    return narrowed


def _in_a_file(value: Any, seen: Seen) -> Any:
    raise InputError("it counts the whole table's columns. Leave it out for the search")


def _only_groups(value: Any, seen: Seen) -> list[list[int]]:
    """A booster also constrains the columns that no set lists, so the setting holds on a subset of only those."""
    return _groups(value, seen) or [[]]


_ZEROS, _ONES = partial(_each, neutral=0), partial(_each, neutral=1)
_PADDED_ZEROS = partial(_each, neutral=0, may_be_short=True)
LIGHTGBM_MONOTONE = ("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc")
LIGHTGBM_FACTORS = ("feature_contri", "feature_contrib", "feature_penalty", "fc", "fp")
LIGHTGBM_CATEGORICAL = (
    "categorical_feature",
    "categorical_features",
    "categorical_column",
    "cat_feature",
    "cat_column",
)

# By library, with every alias. These are also the keywords of `fit` that point at columns.
_OF_BOOSTERS: dict[str, dict[str, Rule]] = {
    "lightgbm": {
        **dict.fromkeys(LIGHTGBM_CATEGORICAL, _columns),
        **dict.fromkeys(LIGHTGBM_MONOTONE, _ZEROS),
        **dict.fromkeys(LIGHTGBM_FACTORS, _ONES),
        **dict.fromkeys(["cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"], _ZEROS),
        **dict.fromkeys(["forcedsplits_filename", "forced_splits_filename", "forced_splits"], _in_a_file),
        **dict.fromkeys(["forced_splits_file", "fs", "forcedbins_filename"], _in_a_file),
        "interaction_constraints": _only_groups,
        "max_bin_by_feature": partial(_each, neutral=255),
        "feature_name": _each,
    },
    "xgboost": {
        "monotone_constraints": lambda value, seen: tuple(_PADDED_ZEROS(value, seen)),
        "interaction_constraints": lambda value, seen: json.dumps(_only_groups(value, seen)),
        "feature_types": partial(_each, neutral="q"),
        "feature_weights": lambda value, seen: np.array(_ONES(value, seen), dtype=float),
    },
    "catboost": {
        **dict.fromkeys(["cat_features", "text_features", "embedding_features"], _some_columns),
        **dict.fromkeys(["first_feature_use_penalties", "per_object_feature_penalties"], _PADDED_ZEROS),
        **dict.fromkeys(["per_float_feature_quantization", "per_feature_ctr"], _prefixed),
        **dict.fromkeys(["input_borders", "fixed_binary_splits"], _in_a_file),
        "monotone_constraints": _PADDED_ZEROS,
        "feature_weights": partial(_each, neutral=1, may_be_short=True),
        "ignored_features": _ignored,
    },
}
# By class or base class, in scikit-learn and imbalanced-learn. A word or a lone number there is no list.
_OF_CLASSES: dict[str, dict[str, Rule]] = {
    "HistGradientBoostingClassifier": {"categorical_features": _some_columns, "interaction_cst": _groups},
    "HistGradientBoostingRegressor": {"categorical_features": _some_columns, "interaction_cst": _groups},
    "SMOTENC": {"categorical_features": _columns},
    "OneHotEncoder": {"categories": _each, "drop": _each},
    "OrdinalEncoder": {"categories": _each},
    "TargetEncoder": {"categories": _each},
    "KBinsDiscretizer": {"n_bins": _array},
    "SplineTransformer": {"knots": _array},
    "IterativeImputer": {"min_value": _array, "max_value": _array},
    "CategoricalNB": {"min_categories": _array},
    "KMeans": {"init": _array},
    "MiniBatchKMeans": {"init": _array},
    "GaussianMixture": {"means_init": _array},
    "RBF": {"length_scale": _array},
    "BaseEstimator": {"monotonic_cst": _ZEROS, "metric_params": _metric_params},
}


def column_settings(model: Any, settings: Mapping[str, Any] | None = None) -> dict[str, Rule]:
    """The rule for each of the model's settings, or of `settings`, that points at columns."""
    settings = model.get_params(deep=False) if settings is None else settings
    if library := booster_of(model):
        rules = _OF_BOOSTERS[library]
        return {key: rules[key] for key, value in settings.items() if key in rules and _is_set(value)}
    return {
        key: rule
        for kind in type(model).__mro__
        for key, rule in _OF_CLASSES.get(kind.__name__, {}).items()
        if _is_list(settings.get(key)) and (key != "metric_params" or {"V", "VI", "w"} & set(settings[key]))
    }


def _is_set(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip("()[] ") not in ("", "auto")
    return isinstance(value, Number) or _is_list(value)


def _is_list(value: Any) -> bool:
    return pd.api.types.is_list_like(value) and len(value) > 0


def narrowed_settings(model: Any, seen: Seen, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The subset's value of each of `column_settings`."""
    settings = model.get_params(deep=False) if settings is None else settings
    narrowed = {}
    for key, rule in column_settings(model, settings).items():
        try:
            narrowed[key] = rule(settings[key], seen)
        except (ValueError, TypeError) as error:
            raise cannot_follow(model, key, error) from None
    return narrowed


def cannot_follow(model: Any, key: str, error: Exception) -> InputError:
    reason = str(error) if str(error).endswith("?") else f"{str(error).rstrip('.')}."
    return InputError(f"{type(model).__name__}'s {key} cannot follow a subset of the columns: {reason}")
