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
from featsift.models.adapters.estimators import family_of, final_step
from featsift.models.adapters.routing import requests_weights
from featsift.models.cox import Cox
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.exact.metrics import METRICS
from featsift.scorers.exact.scorer import CompiledModel, ExactScorer
from featsift.scorers.general import GeneralScorer
from featsift.scorers.protocol import Scorer


class _Kernel(NamedTuple):
    name: str
    model: str
    # The only parameters that may differ from their defaults, each with a test of its value, if it needs one.
    free: dict[str, Callable[[Any], bool] | None]
    grain: int
    most_rows: float = np.inf
    family: str = "linear"
    quick_rows: int = 100_000  # up to here, some hundreds of subsets take only seconds


def _among(*allowed: Any) -> Callable[[Any], bool]:
    return lambda value: any(value is one or (isinstance(value, str) and value == one) for one in allowed)


def _positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


def _distribution(value: Any) -> bool:
    shares = np.asarray(value, dtype=np.float64)
    return bool(shares.ndim == 1 and (shares > 0).all() and np.isclose(shares.sum(), 1))


def _any_value(*keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys)


_NEIGHBOURS = _Kernel(
    "k-NN",
    "knn.model:Neighbours",
    {
        **_any_value("algorithm", "leaf_size", "n_jobs"),
        "n_neighbors": _positive,
        "weights": _among("distance"),
        "metric": _among("euclidean", "l2"),
    },
    grain=256,
    most_rows=100_000,
    family="other",
    quick_rows=5000,
)
_RIDGE = _Kernel(
    "ridge",
    "exact.linear:LeastSquares",
    {
        **_any_value("class_weight", "copy_X", "random_state"),
        "alpha": _positive,
        "solver": _among("cholesky", "svd"),  # the others iterate, and stop short of the solution
    },
    grain=256,
)
_KERNELS: dict[type, _Kernel] = {
    KNeighborsClassifier: _NEIGHBOURS,
    KNeighborsRegressor: _NEIGHBOURS,
    LinearRegression: _Kernel(
        "least squares", "exact.linear:LeastSquares", _any_value("tol", "copy_X", "n_jobs"), grain=256
    ),
    Ridge: _RIDGE,
    RidgeClassifier: _RIDGE,
    LinearDiscriminantAnalysis: _Kernel(
        "LDA", "exact.linear:Discriminant", {"store_covariance": None}, grain=256
    ),
    GaussianNB: _Kernel(
        "naive Bayes",
        "exact.naive_bayes:NaiveBayes",
        {"var_smoothing": _positive, "priors": _distribution},
        128,
    ),
    LogisticRegression: _Kernel(
        "logistic regression",
        "exact.logistic:Logistic",
        {
            **_any_value("class_weight", "warm_start", "n_jobs", "random_state", "verbose"),
            "C": _positive,
            "alpha": _positive,
            "penalty": _among("l2"),
            # The kernel converges, so it cannot stand in for a fit that is told to stop early.
            "tol": lambda tol: tol <= 1e-4,
            "max_iter": lambda count: count >= 100,
            # liblinear penalises the intercept; sag and saga seldom converge.
            "solver": _among("lbfgs", "newton-cg", "newton-cholesky"),
        },
        grain=32,
    ),
    Cox: _Kernel(
        "Cox", "exact.cox:ProportionalHazards", {"alpha": None, "ties": None}, 32, quick_rows=20_000
    ),
    SVC: _Kernel(
        "RBF SVC",
        "exact.svc:SupportVectors",
        _any_value("C", "gamma", "tol", "class_weight", "cache_size", "shrinking", "random_state"),
        grain=4,
        most_rows=6000,
        family="other",
        quick_rows=0,
    ),
}


@dataclass(frozen=True)
class ScorerChoice:
    name: str = "general"
    reason: str | None = None  # why it is the general one
    compiled: CompiledModel | None = None
    # A task of fewer subsets that share a base would spend most of its time on the base.
    grain: int = 1

    def build(self, data: Dataset, validation: CrossValidation) -> Scorer:
        return (
            GeneralScorer(data, validation)
            if self.compiled is None
            else ExactScorer(data, validation, self.compiled)
        )


class ModelTraits(NamedTuple):
    family: str  # linear, trees or other
    quick: bool  # whether some hundreds of subsets take only seconds


def model_traits(estimator: Any, data: Dataset) -> ModelTraits:
    """What a plan needs to know. It follows from the model's class, so `accelerate` cannot change a plan."""
    model = final_step(estimator)
    kernel = _KERNELS.get(type(model))
    if kernel is None or getattr(model, "kernel", None) == "linear":
        return ModelTraits(family_of(model), False)
    if not _metrics(data) or data.target.offset is not None:
        return ModelTraits(kernel.family, False)
    outputs = (len(data.classes) - 1) ** 2 if type(model) is LogisticRegression else 1
    return ModelTraits(kernel.family, data.n_rows * outputs <= kernel.quick_rows)


def choose_scorer(data: Dataset, validation: CrossValidation) -> ScorerChoice:
    """Of `data.X`, only the types of the columns are looked at."""
    if not validation.accelerate:
        return ScorerChoice(reason="accelerate is off")
    if validation.pooled:
        return ScorerChoice(reason="the folds' predictions are pooled")
    if data.target.offset is not None:
        return ScorerChoice(reason="there is an offset")
    if data.params:
        return ScorerChoice(reason=f"fit was given {next(iter(data.params))}")
    steps = (
        [step for _, step in validation.estimator.steps]
        if type(validation.estimator) is Pipeline
        else [validation.estimator]
    )
    *before, model = [step for step in steps if step not in (None, "passthrough")]
    kernel = _KERNELS.get(type(model))
    if kernel is None:
        return ScorerChoice(reason=f"there is no compiled scorer for {type(model).__name__}")
    metric = validation.scoring or data.target.estimator_scoring
    reason = (
        _unsupported_steps(before, model, data)
        or _unsupported_parameter(model, kernel)
        or _unsupported_metric(metric, model, data)
        or _unsupported_rows(kernel, model, metric, data, validation)
    )
    if reason:
        return ScorerChoice(reason=reason)
    encodes = bool(before) and type(before[0]) is Prepare
    scales = bool(before) and (before[0].scale if encodes else before[0].with_std)
    return ScorerChoice(
        f"compiled {kernel.name}",
        None,
        CompiledModel(kernel.model, model, metric, scales, encodes),
        kernel.grain,
    )


def _metrics(data: Dataset) -> dict[str, Any]:
    return METRICS.get(type(data.target), {})


def _unsupported_steps(before: list[Any], model: Any, data: Dataset) -> str | None:
    kinds = [type(step) for step in before]
    if kinds == [Prepare]:
        return None
    if kinds not in ([], [StandardScaler]):
        return "the pipeline has steps other than one StandardScaler"
    if before and type(model) is SVC and not (before[0].with_mean and before[0].with_std):
        return "the scaler in front of the SVC is not the default one"
    if any(requests_weights(step) for step in before):
        return "the scaler has a metadata request"
    dtypes = set(data.X.dtypes) if isinstance(data.X, pd.DataFrame) else {data.X.dtype}
    return "some columns are not numbers" if any(dtype.kind not in "biuf" for dtype in dtypes) else None


def _unsupported_parameter(model: Any, kernel: _Kernel) -> str | None:
    defaults, free = type(model)().get_params(), kernel.free
    for key, value in model.get_params().items():
        if (np.isscalar(value) or value is None) and value == defaults[key]:
            continue
        test = free.get(key, lambda value: False)
        if test is not None and not test(value):
            return f"the compiled {kernel.name} does not take {key}={value!r}"
    return None


def _unsupported_metric(metric: Any, model: Any, data: Dataset) -> str | None:
    if not _metrics(data):
        return "there is no compiled metric for this kind of target"
    if not isinstance(metric, str):
        return "the scoring is a callable"
    if metric not in _metrics(data):
        return f"the compiled scorers do not compute {metric}"
    if metric == "neg_log_loss" and not hasattr(model, "predict_proba"):
        return f"{type(model).__name__} gives no probabilities"
    return None


def _unsupported_rows(
    kernel: _Kernel, model: Any, metric: str, data: Dataset, validation: CrossValidation
) -> str | None:
    if data.n_rows > kernel.most_rows:
        return f"the compiled {kernel.name} takes at most {kernel.most_rows:,} rows"
    weights = data.weights_or_ones
    if type(model) is SVC and not weights.all():
        return "some weights are zero"
    classes, codes = data.classes, data.strata
    if type(model) is GaussianNB and model.priors is not None and len(model.priors) != codes.max() + 1:
        return "the priors are not one for each class"
    by_class = getattr(model, "class_weight", None)
    if isinstance(by_class, dict) and not by_class.keys() <= set(classes.tolist()):
        return "class_weight names a class that the target lacks"
    if isinstance(by_class, dict) and not all(map(_positive, by_class.values())):
        return "a class has no weight"
    for train, test in validation.folds:
        if len(train) < getattr(model, "n_neighbors", 2):
            return "a fold has too few training rows"
        for rows in (train, test) if metric == "neg_log_loss" else (train,):
            if not np.bincount(codes[rows], weights[rows], minlength=codes.max() + 1).all():
                return "a fold lacks one of the classes"
    return None
