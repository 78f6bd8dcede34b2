"""Look-ups that other libraries repeat on every call, and that take a twentieth of the tests' time.

Each shortcut gives the answer that the library would.
"""

from functools import cache

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import validation
from typer import testing


def take_shortcuts():
    names = cache(BaseEstimator._get_param_names.__func__)
    BaseEstimator._get_param_names = classmethod(lambda cls: list(names(cls)))
    testing._get_command = cache(testing._get_command)
    if is_frame := getattr(validation, "_nw_into_df_or_series", None):  # not in scikit-learn 1.6
        validation._nw_into_df_or_series = lambda X: type(X) is not np.ndarray and is_frame(X)
