"""Which scorer an estimator gets: a compiled one where that is exact, otherwise the general one."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from featsift.data.dataset import Dataset
from featsift.data.prepare import Prepare
from featsift.scorers.exact.metrics import CLASS_METRICS, QUANTITY_METRICS
from featsift.scorers.exact.scorer import ExactScorer, Recipe
from featsift.scorers.general import GeneralScorer
from featsift.scorers.protocol import Judge, Scorer


class _Kernel(NamedTuple):
    name: str
    model: str
    # The parameters that may differ from their defaults, each with a test of its value, if it needs one.
    free: dict[str, Callable[[Any], bool] | None]
    grain: int
    most_rows: float = np.inf


def _among(*allowed: Any) -> Callable[[Any], bool]:
    return lambda value: any(value is one or (isinstance(value, str) and value == one) for one in allowed)


def _positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


_HARMLESS = dict.fromkeys(
    ["n_jobs", "random_state", "verbose", "copy_X", "max_iter", "leaf_size", "algorithm"]
)
_NEIGHBOURS = _Kernel(
    "k-NN",
    "neighbours:Neighbours",
    {"n_neighbors": None, "weights": _among("distance"), "metric": _among("euclidean", "l2")},
    grain=256,
    most_rows=100_000,
)
_RIDGE = _Kernel(
    "ridge",
    "linear:LeastSquares",
    {
        "alpha": _positive,
        "tol": None,
        "class_weight": None,
        "solver": _among("cholesky", "svd", "lsqr", "sparse_cg"),
    },
    grain=256,
)
_KERNELS: dict[type, _Kernel] = {
    KNeighborsClassifier: _NEIGHBOURS,
    KNeighborsRegressor: _NEIGHBOURS,
    LinearRegression: _Kernel("least squares", "linear:LeastSquares", {"tol": None}, grain=256),
    Ridge: _RIDGE,
    RidgeClassifier: _RIDGE,
    LinearDiscriminantAnalysis: _Kernel("LDA", "linear:Discriminant", {"store_covariance": None}, grain=256),
    GaussianNB: _Kernel(
        "naive Bayes", "naive_bayes:NaiveBayes", {"var_smoothing": _positive, "priors": None}, 128
    ),
    LogisticRegression: _Kernel(
        "logistic regression",
        "logistic:Logistic",
        {
            "C": _positive,
            "tol": None,
            "class_weight": None,
            "warm_start": None,
            "penalty": _among("l2"),
            "solver": _among(
                "newton-cg", "newton-cholesky", "sag", "saga"
            ),  # liblinear penalises the intercept
        },
        grain=32,
    ),
    SVC: _Kernel(
        "RBF SVC",
        "svc:SupportVectors",
        dict.fromkeys(
            ["C", "gamma", "tol", "class_weight", "cache_size", "shrinking", "decision_function_shape"]
        ),
        grain=4,
        most_rows=6000,
    ),
}


@dataclass(frozen=True)
class ScorerChoice:
    name: str = "general"
    reason: str | None = None  # why it is the general one
    recipe: Recipe | None = None
    # A task of fewer subsets that share a base would spend most of its time on the base.
    grain: int = 1

    def build(self, data: Dataset, judge: Judge) -> Scorer:
        return GeneralScorer(data, judge) if self.recipe is None else ExactScorer(data, judge, self.recipe)


def choose_scorer(data: Dataset, judge: Judge) -> ScorerChoice:
    """Of `data.X`, only the types of the columns are looked at."""
    if not judge.accelerate:
        return ScorerChoice(reason="accelerate is off")
    steps = (
        [step for _, step in judge.estimator.steps]
        if type(judge.estimator) is Pipeline
        else [judge.estimator]
    )
    *before, model = [step for step in steps if step not in (None, "passthrough")]
    kernel = _KERNELS.get(type(model))
    if kernel is None:
        return ScorerChoice(reason=f"there is no compiled scorer for {type(model).__name__}")
    metric = judge.scoring or ("accuracy" if data.task == "classes" else "r2")
    reason = (
        _unsupported_steps(before, model, data)
        or _unsupported_parameter(model, kernel)
        or _unsupported_metric(metric, model, data)
        or _unsupported_rows(kernel, model, metric, data, judge)
    )
    if reason:
        return ScorerChoice(reason=reason)
    encodes = bool(before) and type(before[0]) is Prepare
    scales = bool(before) and (before[0].scale if encodes else before[0].with_std)
    return ScorerChoice(
        f"compiled {kernel.name}", None, Recipe(kernel.model, model, metric, scales, encodes), kernel.grain
    )


def _unsupported_steps(before: list[Any], model: Any, data: Dataset) -> str | None:
    kinds = [type(step) for step in before]
    if kinds == [Prepare]:
        return None
    if kinds not in ([], [StandardScaler]):
        return "the pipeline has steps other than one StandardScaler"
    if before and type(model) is SVC and not (before[0].with_mean and before[0].with_std):
        return "the scaler in front of the SVC is not the default one"
    dtypes = set(data.X.dtypes) if isinstance(data.X, pd.DataFrame) else {data.X.dtype}
    return "some columns are not numbers" if any(dtype.kind not in "biuf" for dtype in dtypes) else None


def _unsupported_parameter(model: Any, kernel: _Kernel) -> str | None:
    defaults, free = type(model)().get_params(), {**_HARMLESS, **kernel.free}
    for key, value in model.get_params().items():
        if (np.isscalar(value) or value is None) and value == defaults[key]:
            continue
        test = free.get(key, lambda value: False)
        if test is not None and not test(value):
            return f"the compiled {kernel.name} does not take {key}={value!r}"
    return None


def _unsupported_metric(metric: Any, model: Any, data: Dataset) -> str | None:
    if data.task == "classes" and data.y.ndim > 1:
        return "there are several class targets"
    if not isinstance(metric, str):
        return "the scoring is a callable"
    if metric not in (CLASS_METRICS if data.task == "classes" else QUANTITY_METRICS):
        return f"the compiled scorers do not compute {metric}"
    if metric == "neg_log_loss" and not hasattr(model, "predict_proba"):
        return f"{type(model).__name__} gives no probabilities"
    return None


def _unsupported_rows(kernel: _Kernel, model: Any, metric: str, data: Dataset, judge: Judge) -> str | None:
    if data.n_rows > kernel.most_rows:
        return f"the compiled {kernel.name} takes at most {kernel.most_rows:,} rows"
    weights = data.weights_or_ones
    if type(model) is SVC and not weights.all():
        return "some weights are zero"
    classes = data.classes
    codes = np.zeros(data.n_rows, dtype=np.int64) if classes is None else np.searchsorted(classes, data.y)
    for train, test in judge.folds:
        if len(train) < getattr(model, "n_neighbors", 2):
            return "a fold has too few training rows"
        for rows in (train, test) if metric == "neg_log_loss" else (train,):
            if not np.bincount(codes[rows], weights[rows], minlength=codes.max() + 1).all():
                return "a fold lacks one of the classes"
    return None
