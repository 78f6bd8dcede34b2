"""`Ranker`: any filter or embedded method as a scikit-learn selector."""

import warnings
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self, get_args

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from featsift.data.cleaning import warn_of_outliers
from featsift.data.dataset import Dataset, make_dataset
from featsift.data.matrix import refuse_infinities, with_categories
from featsift.data.sampling import even_sample
from featsift.data.selecting import in_fitted_order, other_labels, select_columns
from featsift.data.target import Task
from featsift.errors import InputError, listing
from featsift.method_settings import MethodSettings, is_count
from featsift.models.adapters.estimators import weight_keyword
from featsift.native_threads import n_workers
from featsift.rankers import RANKERS, sizes
from featsift.rankers.blocks import workers
from featsift.rankers.protocol import Context, RankMethod, Scores, scores_from_order


class Ranker(SelectorMixin, MethodSettings):
    """Score each feature with a filter or an embedded method, and keep the best.

    Parameters
    ----------
    method : str, default="anova"
        A name from `featsift methods`.
    k : int, "all", "cv", "holdout", "loo", "bootstrap" or "probe", default=None
        How many features to keep, or the rule that decides. With neither `k` nor `threshold`, the method's
        own choice if it makes one, and otherwise "cv". "all" is the quick way to get scores alone.
    threshold : float, default=None
        Keep only features that score above it.
    estimator : estimator, default=None
        The model with which a rule scores each size. By default, five nearest neighbours; for survival, a
        Cox model.
    task : "classes", "regression" or "survival", default=None
        By default the estimator's, or else inferred from the target.
    n_jobs : int, default=-1
        Threads. They do not change the result.
    random_state : int or RandomState, default=None
        The seed of every random choice. None means 0.
    **settings
        The method's own, such as `n_neighbors` for "relieff".

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Higher is better. With several targets, the mean over them, or the best place in an order.
    ranking_ : ndarray of shape (n_features,)
        1 is best; ties go to the earlier column.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` was a frame whose labels are all text.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> Ranker("relieff", k=2).fit(*load_iris(return_X_y=True)).get_support(indices=True)
    array([2, 3])
    """

    def __init__(
        self,
        method: str = "anova",
        *,
        k: int | str | None = None,
        threshold: float | None = None,
        estimator: Any = None,
        task: Task | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        **settings: Any,
    ) -> None:
        self.method = method
        self.k = k
        self.threshold = threshold
        self.estimator = estimator
        self.task = task
        self.n_jobs = n_jobs
        self.random_state = random_state
        self._settings = settings

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, time: Any = None) -> Self:
        """Rank the columns of `X`. A size rule keeps `groups` whole and tests on a later `time`."""
        self._check_parameters()
        task = self.task
        if task is None and self.estimator is not None:
            task = "classes" if is_classifier(self.estimator) else "regression"
        data = make_dataset(X, y, task=task, groups=groups, weights=sample_weight, time=time)
        self.fit_dataset(data)
        warn_of_outliers(data.X, data.cleaning, dict(enumerate(data.names)), stacklevel=3)
        return self

    def check_dataset(self, data: Dataset) -> None:
        """Raise the InputError that `fit_dataset` would raise before it starts to rank."""
        self._check_parameters()
        if self.task not in (None, data.task):
            raise InputError(f"{self.method} was given task={self.task!r}, but the task is {data.task!r}.")
        self._method().check(data.single_targets()[0])
        if self.k in sizes.RULES:
            sizes.check_rule(str(self.k), data)
        refuse_infinities(data.X, data.names)

    def fit_dataset(self, data: Dataset) -> Self:
        """`fit`, from a table that is already checked."""
        validate_data(self, data.X, skip_check_array=True)
        self._labels = other_labels(data.X)
        X = with_categories(data.X)
        data = (data if X is data.X else replace(data, X=X)).without_weightless_rows()
        method = self._method()
        if method.sample and data.n_rows > method.sample:
            data = data.rows(np.sort(even_sample(data, method.sample, self._seed())))
        self.check_dataset(data)
        if len(singles := data.single_targets()) == 1 and data.y.ndim == 1:
            data = singles[0]
        if data.weights is not None and not method.uses_weights:
            warnings.warn(
                f"{self.method} cannot use weights (sample_weight): every row with a weight above zero "
                "counts the same.",
                stacklevel=2,
            )
        wanted = min(int(self.k), data.n_features) if isinstance(self.k, Integral) else None
        with workers(n_workers(self.n_jobs), self._seed()) as context:
            scores = _score(method, data, replace(context, wanted=wanted))
            size = self._size(method, data, scores, context)
        self.scores_ = scores.values
        self.ranking_ = np.argsort(np.argsort(-scores.values, kind="stable")) + 1
        self._n_kept = size
        return self

    def transform(self, X: Any) -> Any:
        """The kept columns of `X`, in order and untouched. Frames stay frames; sparse stays sparse."""
        return select_columns(self, in_fitted_order(X, self), self.get_support(indices=True))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "ranking_")
        return self.ranking_ <= self._n_kept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _method(self) -> RankMethod:
        return RANKERS.create(self.method, **self._settings)

    def _check_parameters(self) -> None:
        k, model, jobs = self.k, self.estimator, self.n_jobs
        words, tasks = ("all", *sizes.RULES), get_args(Task)
        is_model = hasattr(model, "fit") and (is_classifier(model) or is_regressor(model))
        is_jobs = isinstance(jobs, Integral) and jobs != 0
        sizes_allowed = f"a whole number from 1, or one of {listing(words)}"
        self._require("k", is_count(k) or k in (None, *words), sizes_allowed)
        self._require("threshold", self.threshold is None or isinstance(self.threshold, Real), "a number")
        self._require("estimator", model is None or is_model, "a scikit-learn classifier or regressor")
        self._require("task", self.task in (None, *tasks), " or ".join(map(repr, tasks)))
        self._require("n_jobs", jobs is None or is_jobs, "a number of threads, or -1 for every core")
        self._check_seed()

    def _size(self, method: RankMethod, data: Dataset, scores: Scores, context: Context) -> int:
        most = data.n_features
        if self.threshold is not None:
            most = int((scores.values > self.threshold).sum())
            if not most:
                raise InputError(
                    f"{self.method} keeps no feature: the best score is {scores.values.max():.4g}, and the "
                    f"threshold is {self.threshold:g}. Lower the threshold, or give k instead."
                )
        if isinstance(self.k, Integral):
            return min(int(self.k), most)
        if self.k == "all" or (self.k is None and self.threshold is not None):
            return most
        if self.k is None and scores.kept is not None:
            size = int(scores.kept.sum())
        else:
            size = self._size_by_rule(str(self.k or "cv"), method, data, context)
        if not size:
            raise InputError(
                f"{self.method} keeps no feature: none does better than chance. "
                "Give k as a number to keep the best ones anyway."
            )
        return min(size, most)

    def _size_by_rule(self, rule: str, method: RankMethod, data: Dataset, context: Context) -> int:
        def rank(rows: Dataset) -> np.ndarray:
            method.check(rows.single_targets()[0])  # probes double the width
            return _score(method, rows, context).values

        if rule == "probe":
            return sizes.size_by_probes(data, rank, context.seed)
        if data.n_features == 1:
            return 1
        if self.estimator is None:
            predict = sizes.DEFAULT_MODELS[data.task]
            curve = sizes.prefix_losses(rule, data, rank, predict, context, sizes.NEIGHBOUR_ROWS)
        else:
            if data.weights is not None and not weight_keyword(self.estimator):
                warnings.warn(f"The estimator of {self.method} is fitted without weights.", stacklevel=2)
            fitted = partial(sizes.predict_by_estimator, self.estimator, context.seed, data)
            curve = sizes.prefix_losses(rule, data, rank, fitted, context)
        return sizes.smallest_good_size(sizes.prefix_sizes(data.n_features), *curve)


def _score(method: RankMethod, data: Dataset, context: Context) -> Scores:
    if data.weights is not None and not method.uses_weights:
        data = replace(data, weights=None)
    each = [method.score(single, context) for single in data.single_targets()]
    if len(each) == 1:
        return each[0]
    values = np.array([scores.values for scores in each])
    if not each[0].is_order:
        return Scores(values.mean(axis=0))
    # A place among the columns that a target does not need is luck, so the best place counts before the mean.
    order = np.lexsort((-values.mean(axis=0), -values.max(axis=0)))
    return Scores(scores_from_order(order.tolist(), values[0]) * values.any(axis=0))
