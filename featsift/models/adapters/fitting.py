"""The user's model on some of the table's columns. Every fit of it goes through here."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from featsift.cancelling import checkpoint
from featsift.data.dataset import Dataset
from featsift.data.matrix import Matrix, take_columns, take_rows
from featsift.data.sampling import codes_of
from featsift.models.adapters.boosters import FittedBooster, Rows
from featsift.models.adapters.columns_seen import Seen
from featsift.models.adapters.composite import GROUPS, TIME, Place, fit_model, needs_adapting, splits_rows
from featsift.models.adapters.estimators import (
    booster_of,
    final_step,
    fresh_copy,
    inner_models,
    walk,
    weight_keyword,
)
from featsift.models.adapters.objectives import core_of, is_ranker, offset_keyword
from featsift.models.adapters.queries import QUERIES
from featsift.models.adapters.routing import requests_weights
from featsift.models.cross_validation import CrossValidation
from featsift.models.named import cleaner_of, tell_cleaning


class SubsetFitter:
    """`columns` are positions in `data`. With none, the model is one that ignores X.

    Give the CrossValidation. A bare estimator's settings are taken to point at the columns of `data`.
    """

    def __init__(self, model: Any, data: Dataset, columns: np.ndarray) -> None:
        self._validation = model if type(model) is CrossValidation else CrossValidation(model, None, [], 0)
        self._data, self._columns = data, columns
        self._estimator = self._validation.estimator if len(columns) else data.target.featureless_model()
        X: Any = take_columns(data.X, columns) if len(columns) else np.zeros((data.n_rows, 1))
        self._X = by_rows(X, self._estimator)

    def inputs(self, rows: np.ndarray) -> Matrix:
        """What a fitted model predicts from: these rows of the columns, under the user's names."""
        return take_rows(self._X, rows)

    def fit(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Any:
        """A fitted clone, which knows the user's labels, but no offset. `weights` of `rows` replace the table's."""
        checkpoint()
        data, model, X = self._data, fresh_copy(self._estimator), self.inputs(rows)
        y = data.target.y(rows)
        if (cleaner := cleaner_of(model)) is not None:
            tell_cleaning(cleaner, data.cleaning.take(self._columns))
        if weights is None:
            weights = None if data.weights is None else data.weights[rows]
        elif (weights == 1).all():  # some models are much slower with any weights
            weights = None
        params = data.params_of(rows) if len(self._columns) else {}
        params = {key: value for key, value in params.items() if key not in self._validation.for_scorer_only}
        if data.target.offset is not None and (keyword := offset_keyword(model)):
            params[keyword] = data.target.offset[rows]
        elif data.target.offset is not None:
            y, weights = data.target.less_offset(rows, weights)
        if data.target.queries is not None and is_ranker(core_of(model)):
            params[QUERIES] = data.target.queries[rows]
        with config_context(enable_metadata_routing=False):
            if not params and self._is_simple and (weights is None or not self._weighs_steps):
                keyword = None if weights is None else weight_keyword(model)
                model.fit(X, y, **({keyword: weights} if keyword else {}))
                return model
            params |= {} if weights is None else {"sample_weight": weights}
            params |= {key: codes_of(values[rows]) for key, values in self._order.items()}
            return fit_model(model, Rows(X, y, params), self._place)

    @cached_property
    def _is_simple(self) -> bool:
        return not (inner_models(final_step(self._estimator)) or needs_adapting(self._estimator))

    @cached_property
    def _weighs_steps(self) -> bool:
        return any(requests_weights(step) for _, step in getattr(self._estimator, "steps", ())[:-1])

    @cached_property
    def _order(self) -> dict[str, np.ndarray]:
        given = {GROUPS: self._data.groups, TIME: self._data.time}
        given = {key: values for key, values in given.items() if values is not None}
        return given if given and splits_rows(self._estimator, self._data.params) else {}  # type: ignore[return-value]

    @cached_property
    def _place(self) -> Place:
        return place_of(self._validation, self._data.names, self._columns, tuple(self._order))


def place_of(
    validation: CrossValidation, names: tuple[str, ...], columns: np.ndarray, ordered_by: tuple[str, ...] = ()
) -> Place:
    """Where the model stands when it is given these `columns` of a table that has these `names`."""
    table, outputs = validation.names or names, validation.outputs
    if table is not names and set(table).isdisjoint(names):  # a reducer has replaced every column
        table, outputs = names, {}
    seen = Seen(table, tuple(names[column] for column in columns), () if table is names else names)
    return Place(seen, validation.seed, outputs, ordered_by=ordered_by)


def by_rows(X: Matrix, estimator: Any) -> Matrix:
    """A sparse table as CSR. LightGBM and CatBoost take a csr_matrix, but no csr_array."""
    if not sparse.issparse(X):
        return X
    return sparse.csr_matrix(X) if any(map(booster_of, walk(estimator))) else X.tocsr()


def innermost(fitted: Any) -> Any:
    """The library's own fitted model within what `SubsetFitter.fit` returns."""
    last = final_step(fitted)
    return last.booster if isinstance(last, FittedBooster) else last
