"""`Ranker`: any filter or embedded method as a scikit-learn selector."""

import warnings
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from featsift.api.method_settings import MethodSettings
from featsift.api.selecting import select_columns
from featsift.data.dataset import Dataset, Task, make_dataset
from featsift.data.matrix import refuse_infinities, with_categories
from featsift.data.sampling import even_sample
from featsift.errors import InputError, listing
from featsift.native_threads import n_workers
from featsift.rankers import RANKERS, judge, sizes
from featsift.rankers.protocol import Context, RankMethod, Scores
from featsift.rankers.threads import workers
from featsift.scorers.estimators import weight_keyword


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
        The model by which a rule judges each size. By default, five nearest neighbours.
    task : "classes" or "regression", default=None
        By default the estimator's, or else inferred from the target.
    n_jobs : int, default=-1
        Threads. They do not change the result.
    random_state : int, default=None
        None means 0.
    **settings
        The method's own, such as `n_neighbors` for "relieff".

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Higher is better. With several targets, the mean over them.
    ranking_ : ndarray of shape (n_features,)
        1 is best; ties go to the earlier column.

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
        return self.fit_dataset(
            make_dataset(X, y, task=task, groups=groups, weights=sample_weight, time=time)
        )

    def check_dataset(self, data: Dataset) -> None:
        """Raise the InputError that `fit_dataset` would raise before it starts to rank."""
        self._check_parameters()
        if self.task not in (None, data.task):
            raise InputError(f"{self.method} was given task={self.task!r}, but the task is {data.task!r}.")
        method = self._method()
        if data.task not in method.tasks:
            raise InputError(
                f"{self.method} works only for {' or '.join(method.tasks)}, and the task is {data.task}. "
                "Use another method, such as anova or relieff, or set the task if it was inferred wrongly."
            )
        method.check(data.single_targets()[0])
        if self.k in sizes.RULES:
            sizes.check_rule(str(self.k), data)
        refuse_infinities(data.X, data.names)

    def fit_dataset(self, data: Dataset) -> Self:
        """`fit`, from a table that is already checked."""
        validate_data(self, data.X, skip_check_array=True)
        data = replace(data, X=with_categories(data.X)).without_weightless_rows()
        method = self._method()
        if method.sample and data.n_rows > method.sample:
            data = data.rows(np.sort(even_sample(data, method.sample, self._seed())))
        self.check_dataset(data)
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
        return select_columns(self, X, self.get_support(indices=True))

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

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(2**31))

    def _check_parameters(self) -> None:
        k, threshold, estimator, seed = self.k, self.threshold, self.estimator, self.random_state
        counted = isinstance(k, Integral) and not isinstance(k, bool) and int(k) >= 1
        requirements = {
            "k": (
                counted or k in (None, "all", *sizes.RULES),
                f"a whole number from 1, or one of {listing(['all', *sizes.RULES])}",
            ),
            "threshold": (threshold is None or isinstance(threshold, Real), "a number"),
            "estimator": (
                estimator is None
                or (hasattr(estimator, "fit") and (is_classifier(estimator) or is_regressor(estimator))),
                "a scikit-learn classifier or regressor",
            ),
            "task": (self.task in (None, "classes", "regression"), "'classes' or 'regression'"),
            "n_jobs": (
                self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs != 0),
                "a number of threads, or -1 for every core",
            ),
            "random_state": (
                0 <= int(seed) < 2**32
                if isinstance(seed, Integral)
                else seed is None or isinstance(seed, np.random.RandomState),
                "a whole number from 0",
            ),
        }
        for name, (met, remedy) in requirements.items():
            if not met:
                raise InputError(
                    f"Bad value {getattr(self, name)!r} for {name} of {self.method}. Give {remedy}."
                )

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
            predict, most_rows = judge.predict_by_neighbours, judge.NEIGHBOUR_ROWS
            curve = sizes.prefix_losses(rule, data, rank, predict, context, most_rows)
        else:
            if data.weights is not None and not weight_keyword(self.estimator):
                warnings.warn(f"The estimator of {self.method} is fitted without weights.", stacklevel=2)
            fitted = partial(judge.predict_by_estimator, self.estimator, context.seed)
            curve = sizes.prefix_losses(rule, data, rank, fitted, context)
        return sizes.smallest_good_size(sizes.prefix_sizes(data.n_features), *curve)


def _score(method: RankMethod, data: Dataset, context: Context) -> Scores:
    if not method.uses_weights:
        data = replace(data, weights=None)
    each = [method.score(single, context) for single in data.single_targets()]
    return each[0] if len(each) == 1 else Scores(np.mean([scores.values for scores in each], axis=0))
