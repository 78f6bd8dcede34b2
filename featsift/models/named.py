"""The named models: each is a Pipeline of `prepare`, fitted on training rows only, and `model`."""

from collections.abc import Callable
from functools import partial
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

from featsift.data.encoding import Cleaning, numbers_of
from featsift.data.matrix import Matrix
from featsift.data.prepare import Prepare
from featsift.errors import InputError
from featsift.models.cox import Cox
from featsift.models.levels import OnCodes
from featsift.models.pls import TunedPLS

_MOST_BOOSTED_LEVELS = 255

Maker = Callable[[], Any]
Named = Callable[[str], Pipeline]  # given the task


def _with_dates_as_numbers(X: Matrix, cleaning: tuple = ()) -> Matrix:
    X = Cleaning(*cleaning).table(X) if cleaning else X
    if not isinstance(X, pd.DataFrame):
        return X
    dates = [name for name, dtype in X.dtypes.items() if dtype.kind in "mM"]
    return X.assign(**{name: numbers_of(X[name]) for name in dates}) if dates else X


def _for_boosting(X: Matrix, cleaning: tuple = ()) -> Matrix:
    """Boosting takes missing values and categories, but not dates, sparse input or too many levels."""
    X = Cleaning(*cleaning).table(X) if cleaning else X
    if not isinstance(X, pd.DataFrame):
        return X.toarray() if sparse.issparse(X) else X
    X = X.set_axis(range(X.shape[1]), axis=1)
    for place, dtype in enumerate(X.dtypes):
        if dtype.kind in "mM":
            X[place] = numbers_of(X[place])
        elif isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories) > _MOST_BOOSTED_LEVELS:
            X[place] = X[place].cat.codes.replace(-1, np.nan)
    return X


def cleaner_of(model: Any) -> Any:
    """The first step of a named model, which is to be told the table's cleaning. None for any other model."""
    steps = [step for _, step in model.steps] if type(model) is Pipeline else []
    first = next((step for step in steps if step not in (None, "passthrough")), None)
    is_ours = type(first) is Prepare or getattr(first, "func", None) in (
        _with_dates_as_numbers,
        _for_boosting,
    )
    return first if is_ours else None


def cleaning_of(cleaner: Any, count: int) -> Cleaning:
    """That of a fitted first step for so many features, or of None."""
    parts = getattr(cleaner, "cleaning_", None) or (getattr(cleaner, "kw_args", None) or {}).get("cleaning")
    return Cleaning(*parts) if parts else Cleaning.none(count)


def tell_cleaning(cleaner: Any, cleaning: Cleaning) -> None:
    if type(cleaner) is Prepare:
        cleaner.cleaning = tuple(cleaning)
    elif cleaning.rewritten.any():  # a booster needs no indicators
        cleaner.kw_args = {"cleaning": tuple(cleaning)}


def _named(
    classifier: Maker, regressor: Maker | None = None, prepare: Maker = Prepare, ranker: Maker | None = None
) -> Named:
    """A model for one task only has no second maker. Without a ranker, the regressor predicts the grades."""
    other = regressor or classifier
    makers = {"classes": classifier, "ranking": ranker or other}
    return lambda task: Pipeline([("prepare", prepare()), ("model", makers.get(task, other)())])


def _lazy(name: str, stem: str, prepare: Maker, **settings: Any) -> Named:
    """The classifier and regressor whose names begin with `stem`, in a module that is imported on first use."""

    def make(suffix: str) -> Any:
        try:
            module = import_module(name)
        except ImportError:
            raise InputError(f"The model {name} needs a library: pip install 'featsift[{name}]'.") from None
        return getattr(module, stem + suffix)(**settings)

    ranker = None if name.startswith("sklearn") else partial(make, "Ranker")
    return _named(partial(make, "Classifier"), partial(make, "Regressor"), prepare, ranker)


_LOGISTIC = partial(LogisticRegression, max_iter=1000)
_NATIVE = partial(FunctionTransformer, _with_dates_as_numbers)  # the library does the rest

knn = _named(KNeighborsClassifier, KNeighborsRegressor)
linear = _named(_LOGISTIC, LinearRegression)
ridge = _named(RidgeClassifier, Ridge)
logistic = _named(_LOGISTIC)
lda = _named(LinearDiscriminantAnalysis)
# An indicator that is constant within a class would outweigh every column. At this size, the 1e-9 that GaussianNB
# adds to each variance smooths it.
naive_bayes = _named(GaussianNB, prepare=partial(Prepare, indicator=1e-4))
# SVR's C and epsilon are in the target's units.
svm = _named(SVC, lambda: TransformedTargetRegressor(SVR(), transformer=StandardScaler()))
pls = _named(TunedPLS)
cox = _named(Cox)
forest = _lazy("sklearn.ensemble", "RandomForest", partial(Prepare, scale=False))
boosting = _lazy("sklearn.ensemble", "HistGradientBoosting", partial(OnCodes, _for_boosting))
lightgbm = _lazy("lightgbm", "LGBM", _NATIVE, verbose=-1, importance_type="gain")
xgboost = _lazy("xgboost", "XGB", _NATIVE, enable_categorical=True)
# CatBoost's own default of 1,000 trees is ten times the others'.
catboost = _lazy("catboost", "CatBoost", _NATIVE, iterations=200, verbose=False, allow_writing_files=False)
