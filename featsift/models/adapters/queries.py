"""The queries of a ranker's rows, in the form that its library takes."""

from typing import Any

import numpy as np
import pandas as pd

from featsift.data.sampling import codes_of
from featsift.errors import InputError

QUERIES = "featsift_queries"  # the keyword of `fit` that carries each row's query to the ranker


def from_sizes(sizes: Any, n_rows: int) -> np.ndarray:
    """LightGBM's and XGBoost's `group`, as each row's query."""
    sizes = np.asarray(sizes)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf" or (sizes < 0).any() or sizes.sum() != n_rows:
        raise InputError(
            f"group is the number of rows of each query in turn, and must add up to {n_rows:,}. For a query a row, "
            "give groups."
        )
    return np.repeat(np.arange(len(sizes)), sizes.astype(np.int64))


def contiguous_order(queries: np.ndarray) -> np.ndarray | None:
    """The rows with each query's together. None if they are so already."""
    return (
        None
        if (np.diff(pd.factorize(queries)[0]) >= 0).all()
        else np.argsort(codes_of(queries), kind="stable")
    )


def query_keywords(library: str, params: dict[str, Any]) -> dict[str, Any]:
    """`params` of rows in that order. XGBoost and CatBoost weigh queries, not rows."""
    params = dict(params)
    codes = pd.factorize(params.pop(QUERIES))[0]
    sizes = np.bincount(codes)
    if library == "lightgbm":
        return params | {"group": sizes}
    if (weights := params.pop("sample_weight", None)) is not None:
        means = np.bincount(codes, weights) / sizes
        params = (
            {"sample_weight": means} if library == "xgboost" else {"group_weight": means[codes]}
        ) | params
    return params | {"qid" if library == "xgboost" else "group_id": codes}
