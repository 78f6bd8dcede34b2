"""`Reducer`: any projection, manifold or feature construction as a scikit-learn transformer."""

import warnings
from io import BytesIO
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted, validate_data

from featsift.data.dataset import checked_weights
from featsift.data.matrix import Matrix, as_frame, as_matrix, column_names, refuse_infinities, with_categories
from featsift.data.selecting import in_fitted_order, other_labels
from featsift.errors import InputError
from featsift.method_settings import MethodSettings, is_count
from featsift.reducers import REDUCERS
from featsift.reducers.protocol import FitInput, ReduceMethod
from featsift.strategies.space import column_positions


class Reducer(TransformerMixin, MethodSettings):
    """Make new features from a table's columns.

    Parameters
    ----------
    method : str, default="pca"
        A name from `featsift methods`.
    n_components : int, default=None
        How many features to make. By default the method's own number, or fewer on a small table.
    random_state : int or RandomState, default=None
        The seed of every random choice. None means 0.
    **settings
        The method's own, such as `scale`, or `n_neighbors` for "isomap".

    Attributes
    ----------
    estimator_ : transformer or None
        The fitted scikit-learn object behind a projection or manifold. It takes the encoded table.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` was a frame whose labels are all text.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> Reducer("pca", scale=True).fit_transform(load_iris().data).shape
    (150, 2)
    """

    def __init__(
        self,
        method: str = "pca",
        *,
        n_components: int | None = None,
        random_state: Any = None,
        **settings: Any,
    ) -> None:
        self.method = method
        self.n_components = n_components
        self.random_state = random_state
        self._settings = settings

    def check_shape(self, n_rows: int, n_features: int) -> None:
        """Raise InputError at once if a setting is wrong, or a table of this shape is past the limits."""
        size = self.n_components
        self._require("n_components", size is None or is_count(size), "a whole number from 1")
        self._method().check_shape(n_rows, n_features, size)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the map. Only the searches for formulas use `y`, `sample_weight` and, for a model's folds, `groups`."""
        method = self._method()
        table = self._table(X, reset=True)
        if table.shape[0] < 2:
            raise InputError(f"{self.method} cannot learn from 1 sample. Give it at least two rows.")
        self.check_shape(*table.shape)
        weights = checked_weights(sample_weight, table.shape[0])
        if weights is not None and not method.uses_weights:
            warnings.warn(
                f"{self.method} cannot use weights (sample_weight): every row counts the same.", stacklevel=2
            )
        size = None if self.n_components is None else int(self.n_components)
        self._state = method.fit(FitInput(table, y, weights, size, self._seed(), groups))
        self._input_names, self._labels = list(column_names(table)), other_labels(table)
        self.estimator_ = self._state.get("estimator")
        return self

    def transform(self, X: Any) -> Any:
        """The new features of any rows: an array, or for "propositionalisation" a frame."""
        check_is_fitted(self, "estimator_")
        return self._method().transform(self._state, self._table(in_fitted_order(X, self), reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "estimator_")
        names = self._input_names if input_features is None else [str(name) for name in input_features]
        if len(names) != self.n_features_in_:
            raise InputError(f"input_features should have length equal to {self.n_features_in_}.")
        if hasattr(self, "feature_names_in_") and names != self._input_names:
            raise InputError("input_features is not equal to feature_names_in_.")
        return np.array(self._method().output_names(self._state, names), dtype=object)

    def leave_alone(self, names: list[str], among: tuple[str, ...]) -> None:
        """Of the table's columns, these are covariates, which are no part of a row that is normalised."""
        if "skip" in type(method := self._method()).model_fields:
            given = column_positions(method.skip, among, "skip")  # type: ignore[attr-defined]
            self._settings = self._settings | {"skip": [*given.tolist(), *map(among.index, names)]}

    @property
    def changes_rows(self) -> bool:
        """Whether `transform` merges rows, so that `y`, groups and weights must follow `bags`."""
        return self._method().changes_rows

    def bags(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """For each row of `transform(X)`, its key and the position of the first row of `X` that is in it."""
        return self._method().bags(as_matrix(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = self.method in REDUCERS and bool(REDUCERS.load(self.method).tasks)
        tags.input_tags.positive_only = (
            self.method in REDUCERS and not REDUCERS.load(self.method).takes_negatives
        )
        if self.method == "propositionalisation":  # its frame has a type for each column
            tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags

    # A frame among the settings is stored as Parquet, so that loading a Reducer need not trust pandas' types.
    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state["_settings"], state["_frames"] = _without_frames(self._settings)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        frames = state.pop("_frames")
        super().__setstate__({**state, "_settings": _with_frames(state["_settings"], frames)})

    def _method(self) -> ReduceMethod:
        return REDUCERS.create(self.method, **self._settings)

    def _table(self, X: Any, reset: bool) -> Matrix:
        table = as_matrix(X)
        names = column_names(table)
        validate_data(self, table, reset=reset, skip_check_array=True)
        if 0 in table.shape:
            raise InputError(
                f"The table is empty (shape {table.shape}). Give {self.method} rows and columns."
            )
        table = with_categories(table)
        refuse_infinities(table, names)
        return table


def _without_frames(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The other settings, and the frames as Parquet. Both have the nesting of `settings`."""
    others: dict[str, Any] = {}
    frames: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            others[key], frames[key] = _without_frames(value)
        elif (frame := as_frame(value)) is not None:
            frames[key] = frame.to_parquet(index=False)
        else:
            others[key] = value
    return others, frames


def _with_frames(others: dict[str, Any], frames: dict[str, Any]) -> dict[str, Any]:
    settings = dict(others)
    for key, stored in frames.items():
        is_nested = isinstance(stored, dict)
        settings[key] = _with_frames(others[key], stored) if is_nested else pd.read_parquet(BytesIO(stored))
    return settings
