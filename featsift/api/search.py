"""FeatureSearch: the scikit-learn selector."""

import copy
import signal
import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from featsift.api.display import ShownSearch
from featsift.api.predicting import Predicting
from featsift.api.preparing import ProgressPrinter, plain_table, prepare_run
from featsift.data.matrix import as_frame, as_matrix, in_form, take_columns, with_categories
from featsift.data.schema import Schema
from featsift.data.selecting import goes_by_label, labels_of, like, select_columns, select_named
from featsift.errors import InputError
from featsift.events import End
from featsift.io.frames import converted
from featsift.models.adapters.estimators import fresh_copy, needs_finite_numbers
from featsift.store.archive import ARCHIVE, read_archive
from featsift.store.result import Result
from featsift.store.run_folder import RunFolder
from featsift.workflow.config import SearchConfig
from featsift.workflow.export.writing import export
from featsift.workflow.final_model import completed, fit_final_model
from featsift.workflow.run import Run
from featsift.workflow.selection import Selection
from featsift.workflow.validation import is_named, needs_target


class FeatureSearch(ShownSearch, Predicting, SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Search for the few columns that a model needs.

    Parameters
    ----------
    estimator : estimator or str, default=None
        Any scikit-learn estimator or Pipeline, or a name from `featsift methods`. None means "auto", which
        chooses a named model on held-out rows.
    strategy : str or object from `featsift.strategies`, default="auto"
        How to search. "auto" chooses a method and a size on held-out rows.
    stages : transformer, Pipeline or FeatureUnion, default=None
        Run before the search, on all rows.
    n_features : int, default=None
        The size of the answer. With neither this nor `tolerance`, "auto" takes the fewest that predict as well
        as the curve's best, and other strategies the fewest within one standard error of their best. A group
        counts as one, and included features count.
    max_features : int, default=None
        The largest size that the answer may have.
    tolerance : float, default=None
        Take the smallest subset whose score is within this much of that of all features.
    scoring : str or callable, default=None
        As in scikit-learn. Also such as "ndcg@5" or "neg_mean_pinball_loss@0.9". By default the model's objective
        decides; for a named model it is ROC AUC, balanced accuracy or R².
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
        For costly models: drop a step's hopeless candidates after cheap trials. With a tree ensemble, a quick
        surrogate steers the search, and the model scores its leaders.
    accelerate : bool, default=True
        Use a compiled scorer where there is an exact one, and the surrogate where it may be used.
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
    max_rows : int, default=None
        Search on a stratified sample of this many rows. Unset, only "auto" may sample, and says so.
    costs : mapping, default=None
        From a column, or the name of a feature group, to its cost. Those that are absent are free.
    max_cost : float, default=None
        The most that the answer may cost, included features too.
    fdr : float, default=None
        Instead of a size: the columns that are needed, at this false discovery rate. There may be none.
    refit : bool, default=False
        Fit the model on the answer, with all rows, for `predict`, `predict_proba` and `score`.
    all_relevant : bool, default=False
        Instead of a size: every column that is related to the target, at the rate `fdr`, or else 0.1.
    callbacks : list of callables, default=None
        Each is called with one of `featsift.events` at a time. Returning True stops the search.

    Attributes
    ----------
    ranking_ : ndarray of shape (n_features,)
        1 is best. After a stage that makes new features, this and `get_support` are about those.
    score_ : float
        The cross-validation score of the selected subset. It is optimistic: see `assess`.
    curve_ : pyarrow.Table or None
        The default's score on held-out rows at each `size`: `score`, and its 95% interval from `low` to `high`.
        None for a named strategy, with `fdr`, or if nothing was cross-fitted.
    expected_score_ : float or None
        The score to expect on new rows: the curve's chosen point, corrected for having been chosen.
    n_evals_ : int
        The distinct subsets that were scored; for FUSE, its iterations.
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
    signal_ : bool or None
        False if chance alone would often give as much; None if that was not tested.
    estimator_ : estimator
        With `refit`, the model fitted on what `transform` gives.
    classes_ : ndarray
        With `refit` and a classifier.
    q_values_ : ndarray of shape (n_features,)
        With `fdr`, the lowest rate at which each feature passes. NaN for those that were not tested.
    clusters_ : list of lists
        With `fdr`, for each selected feature in the table's order: itself, then those that the data cannot tell from
        it. They are names, or positions if `X` had none.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` had text as its columns' names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> FeatureSearch("ridge", strategy="forward", n_features=3).fit(X, y).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    estimator: Any
    stages: Any
    exclude: Any
    callbacks: Any
    # A pickle has neither; a search from `load_run` has only the folder.
    _run: Run | None = None
    _folder: RunFolder | None = None
    _schema = Schema(others=None)  # an older pickle has none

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
        *,
        max_rows: int | None = None,
        costs: Any = None,
        max_cost: float | None = None,
        fdr: float | None = None,
        refit: bool = False,
        all_relevant: bool = False,
        callbacks: Any = None,
    ) -> None:
        given = locals()
        for name in SearchConfig.model_fields:
            setattr(self, name, given[name])

    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        time: Any = None,
        *,
        offset: Any = None,
        **params: Any,
    ) -> Self:
        """Search. After Ctrl-C it warns, and keeps the best subset so far.

        Parameters
        ----------
        X : array, sparse matrix, pandas, polars or pyarrow table, or AnnData
            With an AnnData, text in the other arguments names a column of its `obs`.
        y : array of shape (n_rows,) or (n_rows, n_targets), default=None
            For survival, a structured array of (event, time). None only for a model that needs no target.
        groups : array of shape (n_rows,), default=None
            Rows that share a value stay in one fold. For a ranker, they are the queries.
        sample_weight : array of shape (n_rows,), default=None
            For fitting and for scoring.
        time : array of shape (n_rows,), default=None
            Folds train on earlier rows and test on later ones.
        offset : array of shape (n_rows,), default=None
            A known part of the prediction, on the scale of the model's link: for counts, the log of the exposure.
        **params
            For the model's `fit` and for the scoring. Those with a value a row are split with the rows.
        """
        started = monotonic()
        run = prepare_run(self, X, y, groups, sample_weight, time, offset=offset, **params)
        validate_data(self, run.table.X, skip_check_array=True)
        max_time = run.config.max_time
        callbacks = [*(run.config.callbacks or ()), *[ProgressPrinter()] * bool(run.config.verbose)]
        with run.open(callbacks=callbacks):
            result = run.select(max_time and started + max_time, explains=run.folder.durable)
        self._end(run)
        for note in result.notes:
            warnings.warn(note, stacklevel=2)
        if run.interruption.number == signal.SIGTERM:
            signal.raise_signal(signal.SIGTERM)  # the best so far is in the run folder; now obey
        if self.stop_reason_ == "interrupted" and run.interruption.number:
            warnings.warn("The search was interrupted, and keeps the best subset so far.", stacklevel=2)
        return self

    def _end(self, run: Run) -> None:
        """Take the run's answer, and tell its callbacks."""
        result = run.selection.result
        self._adopt(run.selection, result)
        self._names, self._run, self._folder = run.table.names, run, run.folder
        self._final_model, self._schema = run.final_model, run.schema
        run.callbacks(End(tuple(result.selected), self.score_, self.stop_reason_, self))

    def _adopt(self, selection: Selection, result: Result) -> None:
        self._selection = replace(selection, result=result)
        self.score_, self.n_evals_ = result.chosen.score, result.evaluations
        self.stop_reason_, self.scorer_name_ = result.stop_reason, result.scorer

    def export(self, folder: str | PathLike[str]) -> None:
        """With `refit`: write the final model in its library's own form, with `columns.json` and a script to use them.

        It warns of any part that cannot do without featsift.
        """
        for caution in export(self._fitted(), self._selection, self._known(), Path(folder)):
            warnings.warn(caution, stacklevel=2)

    def with_size(self, n_features: int) -> Self:
        """The same search, with the best subset of another size selected. With `curve_`, of any size."""
        self._result(front=self._result().curve is None)
        other = copy.copy(self)
        other._run, other._folder, other.callbacks = self._run, self._folder, self.callbacks
        other._adopt(self._selection, self._selection.result.with_size(n_features))
        if self._final_model and n_features != self._selection.result.size:
            run = self._run  # without the data, there is no model of another size
            other._final_model = None
            if run:
                validation = run.validation_for(other._selection.result)
                other._final_model = fit_final_model(run.table, validation, other._selection, run.training)
        return other

    def _places(self) -> dict[str, int]:
        """Where each feature is among those that `ranking_` and `get_support` are about."""
        check_is_fitted(self)
        own_names = self._selection.keeps_names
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
    def signal_(self) -> bool | None:
        return self._result().signal

    @property
    def curve_(self) -> pa.Table | None:
        curve = self._result().curve
        schema = pa.schema({"size": pa.int64(), **dict.fromkeys(("score", "low", "high"), pa.float64())})
        return (
            None if curve is None else pa.Table.from_pylist([point.model_dump() for point in curve], schema)
        )

    @property
    def expected_score_(self) -> float | None:
        return self._result().expected_score

    @property
    def q_values_(self) -> np.ndarray:
        q_values = self._result().q_values
        if q_values is None:
            raise AttributeError("q_values_ needs a search with fdr.")
        return np.array([q_values.get(name, np.nan) for name in self._places()])

    @property
    def clusters_(self) -> list[list[Any]]:
        result, places = self._result(), self._places()
        if result.q_values is None:
            raise AttributeError("clusters_ needs a search with fdr.")
        is_named = hasattr(self, "feature_names_in_") or not self._selection.keeps_names
        return [
            [one if is_named else places[one] for one in result.cluster_of(name)]
            for name in sorted(result.selected, key=places.__getitem__)
        ]

    @property
    def front_(self) -> pa.Table:
        places = self._places()
        points = [point.model_dump(exclude_none=True) for point in self._result(front=True).front]
        return pa.Table.from_pylist(
            [{**one, "indices": [places[name] for name in one["features"]]} for one in points]
        )

    @property
    def archive_(self) -> pa.Table:
        places, names = self._places(), self._selection.result.candidates
        if self._folder is None:
            raise AttributeError("A pickled FeatureSearch holds results only. Read archive_ before pickling.")
        try:
            return read_archive(
                self._folder.path / ARCHIVE, names, np.array([places[name] for name in names])
            )
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"The archive cannot be read ({error}). Resume the run, which rebuilds it."
            ) from None

    @property
    def substitutes_(self) -> dict[str, list[str]]:
        substitutes = self._result(explained=True).substitutes
        if substitutes is None and self._run is None:
            raise AttributeError(
                "A stored FeatureSearch holds results only. Read substitutes_ before pickling."
            )
        return substitutes or {}

    def _result(self, explained: bool = False, front: bool = False) -> Result:
        """Substitutes, and some fronts, are worked out on first use: they cost further scores, and need the data."""
        check_is_fitted(self)
        run = self._run
        if run and (explained or front) and run.front_is_owed(self._selection.result):
            self._adopt(self._selection, run.later(Run.complete_front, self._selection))
        if run and explained and self._selection.result.substitutes is None:
            self._adopt(self._selection, run.later(Run.explain, self._selection))
        return self._selection.result

    def transform(self, X: Any) -> Any:
        """The selected columns of `X`, after the fitted stages. A frame needs only the columns that are used.

        Those that are written otherwise than in the training rows, such as dates as text, are converted.
        """
        selected = self._transform(X, for_model=False)
        if not self._selection.stages.only_select or hasattr(selected, "collect") or not labels_of(selected):
            return selected
        frame, names = as_frame(selected), self._needed(self.get_support(indices=True))
        made = converted(frame, names, self._known(), keep_text=True)
        return selected if made is frame else like(selected, made)

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """`fit`, then the selected columns. A stage such as TargetEncoder gives what its `fit_transform` does."""
        run, selection = self.fit(X, y, **params)._run, self._selection
        if run is None or not selection.stages.cross_fit:
            return self.transform(X)
        data = selection.staged(run.table, run.training)[0]
        chosen = sorted(selection.result.chosen.features, key=self._places().__getitem__)
        return take_columns(data.X, np.array([data.names.index(name) for name in chosen], dtype=np.int64))

    def _transform(self, X: Any, for_model: bool = True) -> Any:
        """Unlike `transform`, never wrapped by `set_output`. Selected columns are converted only `for_model`."""
        check_is_fitted(self)
        selection, X = self._selection, plain_table(X, self._names)
        only_select = selection.stages.only_select
        columns = self.get_support(indices=True) if only_select else selection.inputs
        names = self._needed(columns)
        if goes_by_label(X, self._names, hasattr(self, "feature_names_in_")):
            X = select_named(X, names)
        elif only_select:
            X = select_columns(self, X, columns)
        else:
            validate_data(self, X := as_matrix(X), reset=False, skip_check_array=True)
            X = take_columns(X, columns)
        if not names or (only_select and not for_model):
            return X
        schema = self._known()
        labels = names if hasattr(self, "feature_names_in_") else None
        X = in_form(converted(as_matrix(X), names, schema), schema.sparse, labels)
        if only_select:
            return X
        chosen = sorted(selection.result.chosen.features, key=self._places().__getitem__)
        return selection.replay(with_categories(X) if is_named(self.estimator) else X, chosen)[0]

    def _known(self) -> Schema:
        return completed(self._schema, self._selection, self._final_model)

    def _needed(self, columns: np.ndarray) -> list[str]:
        return [self._names[column] for column in columns]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        if not self._selection.keeps_names:
            return np.array(self._selection.result.chosen.features, dtype=object)
        if input_features is None:
            return np.array(self._names, dtype=object)[self.get_support()]
        return super().get_feature_names_out(input_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = needs_target(self.estimator)
        if not is_named(self.estimator) and hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        if self.stages is None and self.exclude is None:  # otherwise the model may never see a NaN
            tags.input_tags.allow_nan = not needs_finite_numbers(self.estimator)
        tags.estimator_type = self._kind_of_predictor()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_clone__(self) -> Self:
        """scikit-learn's own `clone` refuses a CatBoost model that has a list among its settings."""
        shell = copy.copy(self)
        shell.estimator = shell.callbacks = None
        made = BaseEstimator.__sklearn_clone__(shell)
        # A copy of a callback would record where nobody looks.
        made.estimator, made.callbacks = fresh_copy(self.estimator), self.callbacks
        return made

    def __getstate__(self) -> dict[str, Any]:
        left_out = ("_run", "_folder", "callbacks") if hasattr(self, "_selection") else ()
        return {key: value for key, value in super().__getstate__().items() if key not in left_out}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle lacks the parameters that are newer than it."""
        super().__setstate__(FeatureSearch().get_params(deep=False) | state)
