"""A named model, rebuilt from scikit-learn's own parts."""

import copy
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from featsift.data.encoding import BLANK_LEVEL, Cleaning
from featsift.data.prepare import Prepare


def plain_pipeline(first: Any, model: Any, columns: list[dict[str, Any]], cleaning: Cleaning) -> Pipeline:
    if not isinstance(first, Prepare) and model.is_categorical_ is not None:
        # Boosting has learnt a tick box's levels as words, and is now given their codes.
        model = copy.deepcopy(model)
        learnt = model._preprocessor.named_transformers_["encoder"].categories_
        for number, place in enumerate(np.flatnonzero(model.is_categorical_)):
            if cleaning.blanks[place] == BLANK_LEVEL:
                blank = len(columns[place]["levels"])
                learnt[number] = np.array(
                    [blank if one == "blank" else float(one[1:]) for one in learnt[number]]
                )
    return Pipeline([*_first_steps(first, columns, cleaning), ("model", model)])


def _first_steps(first: Any, columns: list[dict[str, Any]], cleaning: Cleaning) -> list[tuple[str, Any]]:
    """`first` is a fitted Prepare, or boosting's step, which only numbers the levels."""
    is_prepare = isinstance(first, Prepare)

    def encoder(place: int) -> Any:
        levels, is_indicated = columns[place].get("levels"), is_prepare and cleaning.indicated[place]
        if levels is None:
            return (
                make_union("passthrough", MissingIndicator(features="all")) if is_indicated else "passthrough"
            )
        missing = len(levels) if is_prepare or not np.isnan(cleaning.blanks[place]) else np.nan
        codes = OrdinalEncoder(categories=[levels], handle_unknown="use_encoded_value", unknown_value=missing)
        known = [np.arange(max(len(levels), 1) + is_indicated, dtype=float)]
        dummies = OneHotEncoder(categories=known, handle_unknown="ignore", sparse_output=False)
        # The encoder fails on a numeric dtype, which a column of text also has where all of it is missing.
        objects = FunctionTransformer(np.asarray, kw_args={"dtype": object})
        return make_pipeline(objects, codes, *[dummies] * is_prepare)

    runs = groupby(range(len(columns)), encoder)  # neighbours that only pass through share a step
    parts = [
        (f"part{number}", step, [columns[place]["name"] for place in places])
        for number, (step, places) in enumerate(runs)
    ]
    row = {
        one["name"]: pd.Series(one["levels"][:1], dtype=object) if "levels" in one else [0.0]
        for one in columns
    }
    steps = [("encode", ColumnTransformer(parts).fit(pd.DataFrame(row)))]
    if not is_prepare:
        return steps
    scaler = StandardScaler().fit(first.fill_[None])
    scaler.mean_, scaler.scale_, scaler.var_ = first.centre_, first.scale_, first.scale_**2
    return [*steps, ("impute", SimpleImputer().fit(first.fill_[None])), ("scale", scaler)]
