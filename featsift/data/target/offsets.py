"""An offset is a known part of the prediction, on the scale of the model's link. A fitted model predicts without it."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags

from featsift.errors import InputError

_LARGEST_EXPONENT = 50


def checked_offset(offset: Any, n_rows: int, link: str = "identity") -> np.ndarray:
    """One number is the offset of every row."""
    try:
        values = np.asarray(offset, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("The offset must be numbers. Give one for each row.") from None
    values = np.full(n_rows, values) if values.ndim == 0 else values
    if len(values) != n_rows or values.ndim > 2:
        raise InputError(
            f"The offset has shape {values.shape}, but X has {n_rows} rows. Give one value a row."
        )
    if not np.isfinite(values).all():
        raise InputError(
            "The offset has missing or infinite values, as for an exposure of 0. Drop those rows."
        )
    if link == "log" and np.abs(values).max(initial=0) > _LARGEST_EXPONENT:
        raise InputError(
            f"The offset reaches {np.abs(values).max():g}, but the model adds it to the logarithm of its prediction. "
            "Give the logarithm of the exposure."
        )
    return values[:, 0] if values.shape[1:] == (1,) else values


def by_class(offset: np.ndarray) -> np.ndarray:
    """Shape (rows, classes). Of two classes, the offset is the second one's."""
    return np.column_stack([np.zeros(len(offset)), offset]) if offset.ndim == 1 else offset


class WithOffset:
    """A fitted model, for the rows that have this offset."""

    def __init__(self, model: Any, offset: np.ndarray, link: str) -> None:
        self.model, self.offset, self.link = model, offset, link

    def predict(self, X: Any) -> np.ndarray:
        predicted = np.asarray(self.model.predict(X), dtype=np.float64)
        offset = self.offset[:, None] if predicted.ndim > self.offset.ndim else self.offset
        return predicted * np.exp(offset) if self.link == "log" else predicted + offset

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return r2_score(y, self.predict(X), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)


class ClassifierWithOffset(WithOffset):
    @property
    def classes_(self) -> np.ndarray:
        return self.model.classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        shares = np.asarray(self.model.predict_proba(X), dtype=np.float64)
        return softmax(np.log(np.maximum(shares, 1e-300)) + by_class(self.offset), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)


def with_offset(model: Any, offset: np.ndarray, link: str) -> WithOffset:
    """`link` is "classes" for a classifier."""
    return (ClassifierWithOffset if link == "classes" else WithOffset)(model, offset, link)
