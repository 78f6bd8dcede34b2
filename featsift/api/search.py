"""FeatureSearch: the scikit-learn selector."""

import copy
import signal
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from featsift.api.display import ShownSearch
from featsift.api.explaining import explain
from featsift.api.judging import is_named, stated_task
from featsift.api.options import Options
from featsift.api.recording import each_warning_once, recording
from featsift.api.result import Result
from featsift.api.running import Run, Selection, Session
from featsift.api.selecting import select_columns
from featsift.data.dataset import make_dataset
from featsift.data.matrix import as_matrix, take_columns, with_categories
from featsift.data.screening import unusable_columns
from featsift.engine.archive import read_archive
from featsift.engine.run_folder import RunFolder
from featsift.engine.search import ARCHIVE, Progress
from featsift.engine.stages.runner import leaves
from featsift.errors import listing
from featsift.scorers.estimators import needs_finite_numbers
from featsift.strategies.space import column_positions

_PRINT_SECONDS = 2.0


class FeatureSearch(ShownSearch, SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Search for the few columns that a model needs.

    Parameters
    ----------
    estimator : estimator or str, default=None
        Any scikit-learn estimator or Pipeline, or a name from `featsift methods`. None means "knn".
    strategy : str or object from `featsift.strategies`, default="auto"
        How to search. "auto" makes a plan from the table's shape and the model's class.
    stages : transformer, Pipeline or FeatureUnion, default=None
        Run before the search, on all rows.
    n_features : int, default=None
        The size of the answer. With neither this nor `tolerance`, the smallest subset within one standard
        error of the best. A group counts as one, and included features count.
    max_features : int, default=None
        The largest size that the answer may have.
    tolerance : float, default=None
        Take the smallest subset whose score is within this much of that of all features.
    scoring : str or callable, default=None
        As in scikit-learn. With a named model, the default is ROC AUC, balanced accuracy or R².
    cv : int, splitter or iterable, default=5
        As in scikit-learn. A number also keeps `groups` whole, or follows `time`.
    include, exclude : list of str or int, default=None
        Columns always, or never, selected. Text is a name and a whole number a position.
    feature_groups : list of lists, or dict of lists, default=None
        Columns that are selected together or not at all.
    max_evals : int, default=None
        The most distinct subsets to score; for FUSE, iterations.
    max_time, eval_timeout : float or str, default=None
        Seconds, or text such as "10m", for the whole fit and for one subset. The second needs Ray.
    racing : bool, default=False
        For costly models: drop a step's hopeless candidates after cheap trials.
    accelerate : bool, default=True
        Use a compiled scorer where there is an exact one.
    backend : {"auto", "threads", "ray"}, default="auto"
        Where the workers run. It never changes the answer.
    address : str, default=None
        A Ray cluster to join.
    n_jobs : int, default=-1
        The number of cores to keep busy.
    run_dir : path, default=None
        Where to keep the run. Fitting again resumes it.
    random_state : int, default=None
        None means 0.
    verbose : int, default=0
        From 1, print progress to standard error.

    Attributes
    ----------
    ranking_ : ndarray of shape (n_features,)
        1 is best. After a stage that makes new features, this and `get_support` are about those.
    score_ : float
        The cross-validation score of the selected subset. It is optimistic: see `assess`.
    n_evals_ : int
    stop_reason_ : str
        "finished", "max_evals", "max_time", "nothing_new" or "interrupted".
    scorer_name_ : str
        "general", or "compiled" and the kind of model.
    front_ : pyarrow.Table
        The best subset of each size: `size`, `features`, `indices`, `score`, `fold_scores`.
    archive_ : pyarrow.Table
        Each subset that the model scored, in proposal order, with the same columns and `error`.
    substitutes_ : dict
        For each selected feature, the columns that can replace it within one standard error.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> FeatureSearch("ridge", strategy="forward", n_features=3).fit(X, y).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    def __init__(
        self,
        estimator: Any = None,
        strategy: Any = "auto",
        stages: Any = None,
        n_features: int | None = None,
        max_features: int | None = None,
        tolerance: float | None = None,
        scoring: Any = None,
        cv: Any = 5,
        include: Any = None,
        exclude: Any = None,
        feature_groups: Any = None,
        max_evals: int | None = None,
        max_time: float | str | None = None,
        eval_timeout: float | str | None = None,
        racing: bool = False,
        accelerate: bool = True,
        backend: str = "auto",
        address: str | None = None,
        n_jobs: int | None = -1,
        run_dir: Any = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.strategy = strategy
        self.stages = stages
        self.n_features = n_features
        self.max_features = max_features
        self.tolerance = tolerance
        self.scoring = scoring
        self.cv = cv
        self.include = include
        self.exclude = exclude
        self.feature_groups = feature_groups
        self.max_evals = max_evals
        self.max_time = max_time
        self.eval_timeout = eval_timeout
        self.racing = racing
        self.accelerate = accelerate
        self.backend = backend
        self.address = address
        self.n_jobs = n_jobs
        self.run_dir = run_dir
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, time: Any = None) -> Self:
        """Search. After Ctrl-C it warns, and keeps the best subset so far."""
        started = monotonic()
        run = prepare_run(self, X, y, groups, sample_weight, time)
        validate_data(self, run.table.X, skip_check_array=True)
        folder, max_time = RunFolder(self.run_dir), run.options.max_time
        deadline = max_time and started + max_time
        with recording(run, folder) as (session, record):

            def watch(progress: Progress, names: tuple[str, ...]) -> None:
                record.progress(progress, names)
                printer(progress)

            printer = progress_printer(self.verbose)
            selection = run.execute(session, folder, deadline, watch)
            result = (
                explain(run, selection, session, folder, deadline) if folder.durable else selection.result
            )
            self._adopt(selection, record.save(result))
        self._names = run.table.names
        self._working: tuple[Run, RunFolder] | None = (run, folder)
        for note in self._selection.result.notes:
            warnings.warn(note, stacklevel=2)
        if session.interruption.number == signal.SIGTERM:
            signal.raise_signal(signal.SIGTERM)  # the best so far is in the run folder; now obey
        if self.stop_reason_ == "interrupted":
            warnings.warn("The search was interrupted, and keeps the best subset so far.", stacklevel=2)
        return self

    def _adopt(self, selection: Selection, result: Result) -> None:
        self._selection = replace(selection, result=result)
        self.score_, self.n_evals_ = result.chosen.score, result.evaluations
        self.stop_reason_, self.scorer_name_ = result.stop_reason, result.scorer

    def with_size(self, n_features: int) -> Self:
        """The same search, with the best subset of another size selected."""
        check_is_fitted(self)
        other = copy.copy(self)
        other._working = self._working
        other._adopt(self._selection, self._selection.result.with_size(n_features))
        return other

    def _places(self) -> dict[str, int]:
        """Where each feature is among those that `ranking_` and `get_support` are about."""
        check_is_fitted(self)
        own_names = (self._selection.origins >= 0).all()
        return {
            name: place
            for place, name in enumerate(self._names if own_names else self._selection.result.candidates)
        }

    def _get_support_mask(self) -> np.ndarray:
        places = self._places()
        return np.isin(
            np.arange(len(places)), [places[name] for name in self._selection.result.chosen.features]
        )

    @property
    def ranking_(self) -> np.ndarray:
        places = self._places()
        return np.argsort([places[name] for name in self._selection.result.ranking]) + 1

    @property
    def front_(self) -> pa.Table:
        places = self._places()
        points = [dict(point) for point in self._selection.result.front]
        return pa.Table.from_pylist(
            [{**one, "indices": [places[name] for name in one["features"]]} for one in points]
        )

    @property
    def archive_(self) -> pa.Table:
        places, names = self._places(), self._selection.result.candidates
        path = self._run_and_folder("archive_")[1].path / ARCHIVE
        return read_archive(path, names, np.array([places[name] for name in names]))

    @property
    def substitutes_(self) -> dict[str, list[str]]:
        check_is_fitted(self)
        return self._explained().substitutes or {}

    def _explained(self) -> Result:
        """Worked out on first use, since it costs some further scores."""
        if self._selection.result.substitutes is None:
            run = self._run_and_folder("substitutes_")[0]
            with each_warning_once(), run.options.make_backend() as backend:
                self._adopt(
                    self._selection, explain(run, self._selection, Session(backend), RunFolder(None), None)
                )
        return self._selection.result

    def _run_and_folder(self, wanted: str) -> tuple[Run, RunFolder]:
        if self._working is None:
            raise AttributeError(
                f"A pickled FeatureSearch holds results only. Read {wanted} before pickling."
            )
        return self._working

    def transform(self, X: Any) -> Any:
        """The selected columns of `X`, after the fitted stages."""
        check_is_fitted(self)
        selection = self._selection
        if selection.stages.only_select:
            return select_columns(self, X, self.get_support(indices=True))
        X = as_matrix(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        X = with_categories(X) if is_named(self.estimator) else X
        staged = selection.stages.transform(take_columns(X, selection.inputs))
        place = {name: column for column, name in enumerate(selection.result.candidates)}
        chosen = sorted(selection.result.chosen.features, key=self._places().__getitem__)
        return take_columns(staged, np.array([place[name] for name in chosen]))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        if (self._selection.origins < 0).any():
            return np.array(self._selection.result.chosen.features, dtype=object)
        if input_features is None:
            return np.array(self._names, dtype=object)[self.get_support()]
        return super().get_feature_names_out(input_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        if not is_named(self.estimator) and hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        if self.stages is None and self.exclude is None:  # otherwise the model may never see the gaps
            tags.input_tags.allow_nan = not needs_finite_numbers(self.estimator)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return {**state, "_working": None} if "_working" in state else state


def prepare_run(
    search: FeatureSearch, X: Any, y: Any, groups: Any = None, weights: Any = None, time: Any = None
) -> Run:
    options = Options(**search.get_params(deep=False))
    task = stated_task(options.estimator, options.scoring)
    data = make_dataset(X, y, task=task, groups=groups, weights=weights, time=time)
    if not is_named(options.estimator):
        return Run(options, data)
    data, set_aside = replace(data, X=with_categories(data.X)), {}
    if isinstance(data.X, pd.DataFrame):
        spoken_for = [
            *column_positions(options.include, data.names, "include"),
            *column_positions(options.exclude, data.names, "exclude"),
        ]
        keys = [
            stage.get_params().get("key") for stage in leaves(options.stages) if hasattr(stage, "get_params")
        ]
        unusable = unusable_columns(data.X, data.names)
        set_aside = {
            data.names[j]: why
            for j, why in unusable.items()
            if j not in spoken_for and data.names[j] not in keys
        }
    if set_aside:
        reasons = listing(f"{name}: {why}" for name, why in set_aside.items())
        warnings.warn(f"Set aside {reasons}. Name a column in `include` to keep it.", stacklevel=3)
    return Run(options, data, set_aside)


def progress_printer(verbose: int) -> Callable[[Progress], None]:
    last = monotonic()

    def show(progress: Progress) -> None:
        nonlocal last
        if verbose and monotonic() - last > _PRINT_SECONDS:
            last, best = monotonic(), "" if progress.best is None else f", best so far {progress.best:.4f}"
            print(f"featsift: {progress.evaluations:,} evaluations{best}", file=sys.stderr)

    return show
