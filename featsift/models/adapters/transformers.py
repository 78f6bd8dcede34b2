"""The steps in front of a model: set up for a subset, and what columns they hand on."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import pandas as pd
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from featsift.data.prepare import Prepare
from featsift.errors import InputError
from featsift.models.adapters.column_settings import cannot_follow, column_settings, narrowed_settings
from featsift.models.adapters.columns_seen import Seen
from featsift.models.adapters.estimators import is_a, is_estimator, walk


def points_at_columns(thing: Any) -> bool:
    """Whether any setting in it, at any depth, names or counts the table's columns."""
    return any(
        column_settings(part)
        or (isinstance(part, ColumnTransformer) and not all(callable(one[2]) for one in part.transformers))
        or any(column_settings(owner, {key: value}) for owner, key, value in grid_settings(part))
        for part in walk(thing)
    )


def grid_settings(search: Any) -> list[tuple[Any, str, Any]]:
    """Each value that a GridSearchCV or its kin may give to a part of its estimator."""
    if not is_a(search, "BaseSearchCV"):
        return []
    grids = getattr(search, "param_grid", None) or getattr(search, "param_distributions", {})
    parts = search.estimator.get_params() | {"": search.estimator}
    return [
        (parts[key.rpartition("__")[0]], key.rpartition("__")[2], value)
        for grid in ([grids] if isinstance(grids, dict) else grids)
        for key, values in grid.items()
        if key.rpartition("__")[0] in parts and pd.api.types.is_list_like(values)
        for value in values
    ]


def narrow(step: Any, seen: Seen) -> Any:
    """Rewrite, in place, the settings of a transformer or of a model that wraps no other."""
    if not is_estimator(step):
        return step
    if isinstance(step, ColumnTransformer):
        try:
            step.transformers = [
                (name, *_part(part, wanted, seen)) for name, part, wanted in step.transformers
            ]
        except InputError as error:
            raise cannot_follow(step, "list of columns", error) from None
    elif isinstance(step, FeatureUnion):
        for _, part in step.transformer_list:
            narrow(part, seen)
    elif isinstance(step, Pipeline):
        for _, part in step.steps:
            narrow(part, seen)
            seen = seen if keeps_columns(part) else Seen(None, None)
    else:
        if changes := narrowed_settings(step, seen):
            step.set_params(**changes)
        if is_a(kernel := getattr(step, "kernel", None), "Kernel"):
            for part in filter(column_settings, walk(kernel)):
                narrow(part, seen)
    return step


def _part(part: Any, wanted: Any, seen: Seen) -> tuple[Any, Any]:
    """One entry of a ColumnTransformer, asking only for what is in the subset."""
    if callable(wanted):
        return narrow(part, Seen(None, None)), wanted
    is_lone = isinstance(wanted, str | Integral)  # and so is handed over as a vector
    listed = [wanted] if is_lone else wanted
    names = seen.named(listed)
    place = {name: at for at, name in enumerate(seen.names)}
    kept = [name for name in names if name in place]
    if not kept:
        return part, []
    by_name = not isinstance(listed, slice) and all(isinstance(one, str) for one in listed)
    columns: list[Any] = kept if by_name else [place[name] for name in kept]
    return narrow(part, Seen(tuple(names), tuple(kept))), columns[0] if is_lone else columns


def sampler_for(sampler: Any, X: Any) -> Any:
    """SMOTENC needs both kinds of column. For one kind alone, imbalanced-learn has SMOTE and SMOTEN."""
    if not is_a(sampler, "SMOTENC"):
        return sampler
    from imblearn.over_sampling import SMOTE, SMOTEN

    listed = sampler.categorical_features
    if isinstance(listed, str) and not isinstance(X, pd.DataFrame):
        return sampler
    count = int((X.dtypes == "category").sum()) if isinstance(listed, str) else len(listed)
    if 0 < count < X.shape[1]:
        return sampler
    shared = {key: getattr(sampler, key) for key in ("sampling_strategy", "random_state", "k_neighbors")}
    return (SMOTEN if count else SMOTE)(**shared)


def keeps_columns(step: Any) -> bool:
    """Whether each column that it hands on is, by its place or its name, one that it was given."""
    if not is_estimator(step) or hasattr(step, "fit_resample"):
        return True
    if is_a(step, "SimpleImputer", "KNNImputer", "IterativeImputer"):
        return not step.add_indicator
    is_ours = getattr(getattr(step, "func", None), "__module__", "").startswith("featsift.")
    return is_ours or isinstance(step, OneToOneFeatureMixin | Prepare)


def names_out(step: Any, names: tuple[str, ...] | None, X: Any) -> tuple[str, ...] | None:
    """The columns of `X`, which the fitted step has made of those with `names`."""
    if names is None:
        return None
    if isinstance(step, Prepare):  # each level of a category stands for its column
        return tuple(names[column] for column in step.owner_)
    if keeps_columns(step) and X.shape[1] == len(names):
        return names
    try:
        return tuple(step.get_feature_names_out(list(names)))
    except (AttributeError, TypeError, ValueError):
        if isinstance(X, pd.DataFrame) and all(isinstance(label, str) for label in X.columns):
            return tuple(X.columns)
    may_reorder = isinstance(step, ColumnTransformer | FeatureUnion)
    return names if X.shape[1:] == (len(names),) and not may_reorder else None


def seen_after(step: Any, seen: Seen, X: Any, on_table: tuple[str, ...] | None) -> Seen:
    """`on_table` is what the step makes of the whole table, if that was found out."""
    subset = names_out(step, seen.subset, X)
    return replace(seen, table=seen.table if keeps_columns(step) else on_table, subset=subset)
