"""Small tables with a planted truth, and each library's models."""

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRanker, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from sklearn.metrics import ndcg_score
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

from featsift import FeatureSearch

LIBRARIES = ("lightgbm", "xgboost", "catboost")
_KINDS = {
    "lightgbm": (LGBMRegressor, LGBMClassifier, LGBMRanker),
    "xgboost": (XGBRegressor, XGBClassifier, XGBRanker),
    "catboost": (CatBoostRegressor, CatBoostClassifier, CatBoostRanker),
}
_SMALL = {
    "lightgbm": {"verbose": -1, "n_jobs": 1},
    "xgboost": {"n_jobs": 1},
    "catboost": {"verbose": False, "allow_writing_files": False, "thread_count": 1, "border_count": 32},
}


def booster(library, kind="regressor", **settings):
    small = {"n_estimators": 15, "learning_rate": 0.3, "max_depth": 3, "random_state": 0} | _SMALL[library]
    return _KINDS[library][("regressor", "classifier", "ranker").index(kind)](**small | settings)


def frame(n_rows=600, seed=0):
    """With the generator, for the target's noise."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=list("abcdeh")), rng


def queries(n_rows=600, seed=0):
    """Scattered queries. `a` and `b` are constant in each and set its level; `d` and `e` order its rows."""
    X, rng = frame(n_rows, seed)
    query = rng.permutation(n_rows) % (n_rows // 12) * 7
    X[["a", "b"]] = X.groupby(query)[["a", "b"]].transform("first")
    return (
        X,
        np.digitize(1.5 * (X.a + X.b) + X.d + X.e + 0.2 * rng.normal(size=n_rows), [-2, -0.7, 0.7, 2]),
        query,
    )


def claims(n_rows=800, seed=0):
    """`a` is the logarithm of the exposure, and `d` sets the rate."""
    X, rng = frame(n_rows, seed)
    return X, rng.poisson(np.exp(X.a + 0.5 * X.d)), X.a.to_numpy()


def ndcg(y, scores, query, ranks=10):
    each = [own for one in np.unique(query) if (own := query == one).sum() > 1 and y[own].any()]
    return np.mean([ndcg_score([2.0 ** y[own] - 1], [scores[own]], k=ranks) for own in each])


def search(model, *more, **options):
    return FeatureSearch(model, *more, **{"n_jobs": 1, "cv": 3} | options)


def names(fitted):
    return set(fitted.get_feature_names_out())


def fold_scores(model, X, y, cv, **roles):
    """Of all the columns of `X`."""
    fitted = search(model, "forward", include=list(X), cv=cv, n_features=X.shape[1]).fit(X, y, **roles)
    return fitted.front_["fold_scores"].to_pylist()[-1]
