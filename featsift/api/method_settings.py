"""Lets a scikit-learn estimator take its method's settings as keywords of its own."""

from typing import Any, Self

from sklearn.base import BaseEstimator


class MethodSettings(BaseEstimator):
    """For an estimator whose `__init__` ends in `**settings` and stores them as `self._settings`.

    scikit-learn reads parameters from the signature, so by itself it would lose them in `clone`. Any name
    is accepted here: the method checks its settings at `fit`. Put this class last among the bases.
    """

    _settings: dict[str, Any]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep=deep), **self._settings}

    def set_params(self, **params: Any) -> Self:
        named = super().get_params(deep=False)
        settings = {key: value for key, value in params.items() if key not in named and "__" not in key}
        self._settings = {**self._settings, **settings}
        super().set_params(**{key: value for key, value in params.items() if key not in settings})
        return self
