"""The `transform` of our selectors."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data


def select_columns(selector: Any, X: Any, kept: np.ndarray) -> Any:
    """The kept columns of `X`, untouched. Frames stay frames; sparse stays sparse."""
    if hasattr(X, "columns"):
        validate_data(selector, X, reset=False, skip_check_array=True)
        if isinstance(X, pd.DataFrame):
            return X.iloc[:, kept]
        return X.select(kept.tolist()) if hasattr(X, "column_names") else X[:, kept.tolist()]
    formats, finite = ["csr", "csc"], not get_tags(selector).input_tags.allow_nan
    return validate_data(
        selector, X, reset=False, dtype=None, accept_sparse=formats, ensure_all_finite=finite
    )[:, kept]
