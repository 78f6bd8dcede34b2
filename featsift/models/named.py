"""The named models: each is a Pipeline of `prepare`, fitted on training rows only, and `model`."""

from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR

from featsift.data.encoding import numbers_of
from featsift.data.matrix import Matrix
from featsift.data.prepare import Prepare
from featsift.errors import InputError
from featsift.models.cox import Cox
from featsift.models.pls import TunedPLS

_MOST_BOOSTED_LEVELS = 255


def _prepared(model: Any, scale: bool = True) -> Pipeline:
    return Pipeline([("prepare", Prepare(scale=scale)), ("model", model)])


def knn(classes: bool) -> Pipeline:
    return _prepared(KNeighborsClassifier() if classes else KNeighborsRegressor())


def linear(classes: bool) -> Pipeline:
    return logistic(classes) if classes else _prepared(LinearRegression())


def ridge(classes: bool) -> Pipeline:
    return _prepared(RidgeClassifier() if classes else Ridge())


def logistic(classes: bool) -> Pipeline:
    return _prepared(LogisticRegression(max_iter=1000))


def lda(classes: bool) -> Pipeline:
    return _prepared(LinearDiscriminantAnalysis())


def naive_bayes(classes: bool) -> Pipeline:
    return _prepared(GaussianNB())


def svm(classes: bool) -> Pipeline:
    if classes:
        return _prepared(SVC())
    # SVR's C and epsilon are in the target's units.
    return _prepared(TransformedTargetRegressor(SVR(), transformer=StandardScaler()))


def forest(classes: bool) -> Pipeline:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    return _prepared(RandomForestClassifier() if classes else RandomForestRegressor(), scale=False)


def boosting(classes: bool) -> Pipeline:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    model = HistGradientBoostingClassifier() if classes else HistGradientBoostingRegressor()
    return Pipeline([("prepare", FunctionTransformer(_for_boosting)), ("model", model)])


def lightgbm(classes: bool) -> Pipeline:
    library = _library("lightgbm")
    model = (library.LGBMClassifier if classes else library.LGBMRegressor)(verbose=-1, importance_type="gain")
    return _natively(model)


def xgboost(classes: bool) -> Pipeline:
    library = _library("xgboost")
    return _natively((library.XGBClassifier if classes else library.XGBRegressor)(enable_categorical=True))


def catboost(classes: bool) -> Pipeline:
    library = _library("catboost")
    kind = library.CatBoostClassifier if classes else library.CatBoostRegressor
    # Its own default of 1,000 trees is ten times the others'.
    return _natively(kind(iterations=200, verbose=False, allow_writing_files=False))


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"The model {name} needs a library: pip install 'featsift[{name}]'.") from None


def _natively(model: Any) -> Pipeline:
    return Pipeline([("prepare", FunctionTransformer(_with_dates_as_numbers)), ("model", model)])


def _with_dates_as_numbers(X: Matrix) -> Matrix:
    if not isinstance(X, pd.DataFrame):
        return X
    dates = [name for name, dtype in X.dtypes.items() if dtype.kind in "mM"]
    return X.assign(**{name: numbers_of(X[name]) for name in dates}) if dates else X


def cox(classes: bool) -> Pipeline:
    return _prepared(Cox())


def pls(classes: bool) -> Pipeline:
    return _prepared(TunedPLS())


def _for_boosting(X: Matrix) -> Matrix:
    """Boosting takes missing values and categories, but not dates, sparse input or too many levels."""
    if not isinstance(X, pd.DataFrame):
        return X.toarray() if sparse.issparse(X) else X
    X = X.set_axis(range(X.shape[1]), axis=1)
    for place, dtype in enumerate(X.dtypes):
        if dtype.kind in "mM":
            X[place] = numbers_of(X[place])
        elif isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories) > _MOST_BOOSTED_LEVELS:
            X[place] = X[place].cat.codes.replace(-1, np.nan)
    return X
