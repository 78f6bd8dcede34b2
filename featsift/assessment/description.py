"""What a report says of the selected features that only the data can tell."""

import time
from typing import Any

import numpy as np

from featsift.assessment.coefficients import coefficients_of
from featsift.assessment.drift import drifting
from featsift.assessment.periods import layout_of
from featsift.data.dataset import Dataset
from featsift.models.cross_validation import CrossValidation
from featsift.store.result import Result

_MOST_TESTED = 100


def described(
    result: Result,
    table: Dataset,
    validation: CrossValidation,
    staged: Dataset | None = None,
    deadline: float | None = None,
) -> Result:
    """With its design, drift and coefficients. `staged` has the selected features, if stages made them."""
    data = table if staged is None else staged
    place = {name: column for column, name in enumerate(data.names)}
    columns = np.array([place[name] for name in result.selected], dtype=np.int64)
    found: dict[str, Any] = {"design": layout_of(table, validation.folds)}
    if data.time is not None:
        found["drift"] = drifting(data, columns[:_MOST_TESTED], validation.seed)
    if deadline is None or time.monotonic() < deadline:
        found["coefficients"] = coefficients_of(data, validation, columns)
    return result.model_copy(update=found)
