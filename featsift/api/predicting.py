"""What `refit=True` adds to FeatureSearch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from featsift.workflow.final_model import FinalModel
from featsift.workflow.validation import is_named


def _model_has(method: str) -> Callable[[Any], bool]:
    def check(search: Any) -> bool:
        if not search.refit:
            raise AttributeError(f"{method} needs FeatureSearch(refit=True).")
        model = search._final_model.estimator if search._final_model else search.estimator
        if search._final_model and search._final_model.link:
            model = search._final_model.predictor(0, 1)
        return is_named(model) or hasattr(model, method)

    return check


class Predicting:
    estimator: Any
    refit: bool
    _transform: Callable[[Any], Any]
    _final_model: FinalModel | None = None

    def _fitted(self) -> FinalModel:
        if self._final_model is None:
            raise NotFittedError(
                "There is no final model. Fit the search with refit=True, and let it finish."
            )
        return self._final_model

    @property
    def estimator_(self) -> Any:
        return self._fitted().estimator

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    def _call(self, method: str, X: Any, offset: Any, *more: Any, **keywords: Any) -> Any:
        model = self._fitted()
        inputs = model.inputs(self._transform(X))
        return getattr(model.predictor(offset, inputs.shape[0]), method)(inputs, *more, **keywords)

    @available_if(_model_has("predict"))
    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Through the stages, the selection and the final model. A frame needs only the columns that are used.

        A search that was fitted with an `offset` needs that of these rows, here and in the methods below.
        """
        return self._call("predict", X, offset)

    @available_if(_model_has("predict_proba"))
    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """A column for each of `classes_`."""
        return self._call("predict_proba", X, offset)

    @available_if(_model_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self._call("decision_function", X, None)

    @available_if(_model_has("score"))
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The final model's own `score`, as in a Pipeline."""
        return self._call(
            "score", X, offset, y, **({} if sample_weight is None else {"sample_weight": sample_weight})
        )

    def _kind_of_predictor(self) -> str | None:
        """scikit-learn's scorers ask this before they call `predict_proba`."""
        model = self._final_model.estimator if self._final_model else self.estimator
        if not self.refit or not hasattr(model, "__sklearn_tags__"):
            return None
        return "classifier" if is_classifier(model) else "regressor"
