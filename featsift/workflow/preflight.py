"""Checks that keep a model's failures from passing for an answer: a few fits before a search, a count after it."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn import config_context
from sklearn.compose import ColumnTransformer

from featsift.data.cleaning import warn_of_outliers
from featsift.data.dataset import Dataset
from featsift.data.leaks import leaking_columns
from featsift.data.matrix import columns_not_finite, is_text
from featsift.data.sampling import even_sample
from featsift.engine.worker import Job, watchdog
from featsift.errors import InputError, listing, one_line
from featsift.models.adapters.column_settings import column_settings, narrowed_settings
from featsift.models.adapters.columns_seen import NothingToLearnFrom, Seen
from featsift.models.adapters.estimators import final_step, walk
from featsift.models.adapters.fitting import SubsetFitter
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.general import NOT_FINITE, scoring_name, why_pooled
from featsift.shortage import raise_if_shortage

MOST_FAILED_SHARE = 0.6  # one faulty column is in half of all subsets, and the search can get past that
RARE_SHARE = 0.1

_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 2_000_000
_FEWEST_ROWS = 100
_FEW_UNITS = 3
_MOST_FITS = 60
_MOST_CULPRITS = 9
_FEWEST_FAILURES = 3


def _check(job: Job) -> str | None:
    if job.matrix is not None:
        job = _sampled(replace(job, data=replace(job.data, X=job.matrix.get())))
    with config_context(**job.config):
        try:
            return _Diagnosis(job).verdict()
        except InputError as error:  # ours, about a setting
            return str(error)


def model_check(job: Job) -> Callable[[], str | None] | None:
    """A worker's call, which gives the reason why the search must not start. None if a compiled scorer is sure."""
    compiled = job.scorer.compiled
    if compiled is not None and (compiled.encodes or not len(_unusual_columns(job.data))):
        return None
    return partial(_check, job if job.matrix is not None else _sampled(job))


def _sampled(job: Job) -> Job:
    """A few rows, among them one with a missing value for each column that has any."""
    data = job.data
    size = int(np.clip(_SAMPLE_CELLS // data.n_features, _FEWEST_ROWS, _SAMPLE_ROWS))
    if data.n_rows > size:
        rows = even_sample(data, size, job.validation.seed)
        data = data.rows(np.union1d(rows, _first_missing(data)[:size]).astype(np.int64))
    return replace(job, data=data, validation=replace(job.validation, folds=[]), matrix=None)


def _first_missing(data: Dataset) -> np.ndarray:
    X = data.X
    if sparse.issparse(X):
        return np.unique(X.tocsc().indices[~np.isfinite(X.tocsc().data)])
    frame = pd.DataFrame(X, copy=False)
    columns = (frame.iloc[:, column] for column in _unusual_columns(data))
    return np.unique([np.argmax(_not_finite(column)) for column in columns])


def _not_finite(column: pd.Series) -> np.ndarray:
    is_float = column.dtype.kind == "f"
    return (
        ~np.isfinite(column.to_numpy(np.float64, na_value=np.nan)) if is_float else column.isna().to_numpy()
    )


def _unusual_columns(data: Dataset) -> np.ndarray:
    """Those that hold anything but finite numbers."""
    X = data.X
    if not isinstance(X, pd.DataFrame):
        return columns_not_finite(X) if X.dtype.kind in "biuf" else np.arange(data.n_features)
    others = np.flatnonzero([dtype.kind not in "biuf" for dtype in X.dtypes])
    return np.union1d(others, columns_not_finite(X)).astype(np.int64)


class _Diagnosis:
    """Each check fits on the sample and predicts it, so that no category is new. Forced columns are in each."""

    def __init__(self, job: Job) -> None:
        self._job, self._data, self._space = job, job.data, job.space
        self._model = type(final_step(job.validation.estimator)).__name__
        self._errors: dict[frozenset[int], str | None] = {}

    def verdict(self) -> str | None:
        unusual = np.isin(np.arange(self._data.n_features), _unusual_columns(self._data))
        is_odd = self._space.units.sums(unusual.astype(np.int64)) > 0
        plain, odd = np.flatnonzero(~is_odd).tolist(), np.flatnonzero(is_odd).tolist()
        # Two subsets with nothing in common: if both work, no one column is needed.
        small = [units for units in (plain[0::2][:_FEW_UNITS], plain[1::2][:_FEW_UNITS]) if units]
        working = [units for units in small if not self._error(units)]
        if odd:
            base = working[0] if working else plain
            if self._error(base + odd) and (not base or not self._error(base)):
                culprits = self._culprits(odd, lambda part: base + part)
                if culprits and (base or len(culprits) < len(odd) or len(odd) == 1):
                    return self._cannot_take(culprits, self._error(base + culprits[:1]))
        every = plain + odd
        if len(working) == 2 or len(every) < 2 or self._error(every):
            return None  # where nothing works, the search itself will say why, from all the rows
        needed = self._culprits(every, lambda part: sorted(set(every) - set(part)))
        if not needed or len(needed) == len(every) <= _FEW_UNITS:  # it only needs so many, as PLS does
            return None
        return self._cannot_lack(needed, len(every), self._error(sorted(set(every) - {needed[0]})))

    def _culprits(self, units: list[int], subset_with: Callable[[list[int]], list[int]]) -> list[int]:
        """By halving: the units for each of which `subset_with([unit])` fails."""
        found: list[int] = []
        parts = [units]
        while parts and len(found) < _MOST_CULPRITS and len(self._errors) < _MOST_FITS:
            part = parts.pop()
            if (part is units and len(part) > 1) or self._error(subset_with(part)):
                found += part if len(part) == 1 else []
                parts += [part[len(part) // 2 :], part[: len(part) // 2]] if len(part) > 1 else []
        return found

    def _error(self, units: list[int]) -> str | None:
        if frozenset(units) not in self._errors:
            self._errors[frozenset(units)] = self._fit(
                self._space.columns(np.array(sorted(units), dtype=np.int64))
            )
        return self._errors[frozenset(units)]

    def _fit(self, columns: np.ndarray) -> str | None:
        job, rows = self._job, np.arange(self._data.n_rows)
        try:
            with watchdog(job.eval_timeout):
                fitter = SubsetFitter(job.validation, self._data, columns)
                model = fitter.fit(rows)
                if hasattr(model, "predict"):
                    model.predict(fitter.inputs(rows[:_FEWEST_ROWS]))
        except InputError:
            raise
        except Exception as error:  # the user's model may raise anything
            raise_if_shortage(error)
            return one_line(error)[:400]
        return None

    @cached_property
    def _dtypes(self) -> list[Any]:
        X = self._data.X
        return list(X.dtypes) if isinstance(X, pd.DataFrame) else [X.dtype] * self._data.n_features

    def _columns(self, units: list[int]) -> list[int]:
        return self._space.units.take(np.array(units)).items.tolist()

    def _cannot_take(self, units: list[int], error: str | None) -> str:
        columns = np.intersect1d(self._columns(units), _unusual_columns(self._data)).tolist()
        dtype = self._dtypes[columns[0]]
        if is_text(dtype):
            what, remedy = (
                "text or categories",
                "Encode it in a Pipeline (OneHotEncoder), or declare it to the model as categorical",
            )
        elif dtype.kind in "biuf":
            what, remedy = "missing or infinite values", "Impute them in a Pipeline (SimpleImputer)"
        else:
            what, remedy = f"values of type {dtype}", "Turn it into numbers"
        return (
            f"{self._model} cannot take the column {listing(self._data.names[one] for one in columns)} ({what}). "
            f"{remedy}; or use a named model such as logistic or boosting, or exclude it. The model said: {error}"
        )

    def _cannot_lack(self, units: list[int], n_units: int, error: str | None) -> str:
        if len(units) == min(n_units, _MOST_CULPRITS):
            return (
                f"{self._model} works on all the columns, but fails when one is left out. It probably has a setting "
                f"with a value for each column: leave that out, or work it out in `fit`. The model said: {error}"
            )
        names = listing(self._data.names[column] for column in self._columns(units))
        return (
            f"{self._model} fails on subsets that lack the column {names}, so the search could not leave it out. "
            f"Force it in with include (--include), or let the model do without it. The model said: {error}"
        )


def check_failures(archive: Path, n_failed: int) -> None:
    """Stop if the model raised on most subsets: the best of the rest would be no answer.

    Not counted: a score of NaN, the user's time limit, and subsets smaller than any that the model could fit.
    """
    if n_failed < _FEWEST_FAILURES:
        return
    with pa.OSFile(str(archive)) as file:
        table = pa.ipc.open_stream(file).read_all().select(["size", "error"]).to_pandas()
    raised = table.error.notna() & (table.error != NOT_FINITE)
    raised &= ~table.error.str.contains("eval_timeout", na=False, regex=False)
    counted = table["size"] >= table["size"][~raised].min()
    # Once a prefix of a ranking fails, so do the longer ones: that is one failure, not a pattern.
    counted &= ~(raised & raised.shift(fill_value=False) & (table["size"].diff() > 0))
    errors = table.error[raised & counted]
    if len(errors) >= _FEWEST_FAILURES and len(errors) > MOST_FAILED_SHARE * counted.sum():
        raise InputError(
            f"The model failed on {len(errors):,} of {counted.sum():,} subsets, more than "
            f"{MOST_FAILED_SHARE:.0%}, so the best of the rest would mislead. Mend the model, or keep such subsets "
            f"out with include, exclude or max_features. The first failure was: {errors.iloc[0].splitlines()[-1]}"
        )


def check_staged_columns(validation: CrossValidation, staged: Dataset) -> None:
    """Refuse a setting about the table's columns where the stages have replaced those by new features."""
    table = set(validation.names or staged.names)
    made = [name for name in staged.names if name not in table]
    if not made:
        return
    for part in walk(validation.estimator):
        if isinstance(part, ColumnTransformer):
            lists = ([one] if isinstance(one, str) else one for _, _, one in part.transformers)
            named = {name for one in lists if pd.api.types.is_list_like(one) for name in one}
            faulty = "list of columns" if named & table - set(staged.names) else None
        else:
            faulty = _setting_beyond(part, staged.names, table)
        if faulty:
            raise InputError(
                f"{type(part).__name__}'s {faulty} is about the table's columns, but the stages replace those by "
                f"new features ({listing(made, 3)}). Leave it out, or use only stages that select columns."
            )


def _setting_beyond(part: Any, staged: tuple[str, ...], table: set[str]) -> str | None:
    """One that counts by position, or names a column that is gone."""
    gone = tuple(table - set(staged))
    settings = part.get_params(deep=False)
    for key in column_settings(part):
        try:
            with_gone, without = (
                narrowed_settings(part, Seen(None, names), {key: settings[key]})
                for names in (gone, ("",) * len(gone))
            )
        except (InputError, NothingToLearnFrom):
            return key
        if repr(with_gone) != repr(without):
            return key
    return None


def scoring_notes(validation: CrossValidation, data: Dataset) -> list[str]:
    notes, metric = [], scoring_name(validation, data)
    if validation.pooled:
        notes.append(
            f"{why_pooled(validation.scoring, data, validation.folds) or 'A test fold is too small'}, so {metric} is "
            "computed once, from the pooled predictions of all folds. Such a score has no standard error."
        )
    if metric == "accuracy":
        shares = np.bincount(data.strata, data.row_shares)
        if shares.min() < RARE_SHARE * 2 / len(shares) and shares.max() > 0.5:
            notes.append(
                f"The scoring is accuracy, but the class {data.classes.tolist()[shares.argmin()]!r} is rare "
                f"({shares.min():.1%} of the rows): always predicting the commonest class already scores "
                f"{shares.max():.2f}. Use the scoring {data.target.default_scoring}."
            )
    return notes


def warn_of_cells(data: Dataset, allowed: Sequence[int] | np.ndarray) -> None:
    """Of outliers, for Python. The command line has done so when it read the file."""
    try:
        cleaning = data.cleaning
    except (TypeError, ValueError):  # a model of the user's own may take cells that we cannot read
        return
    warn_of_outliers(data.X, cleaning, {column: data.names[column] for column in allowed}, stacklevel=5)


def warn_of_leaks(data: Dataset, allowed: Sequence[int] | np.ndarray) -> None:
    """For Python. The command line has done so when it read the file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found = set(leaking_columns(data))
    except (TypeError, ValueError):  # a model of the user's own may take cells that we cannot read
        return
    if found and (leaks := [data.names[column] for column in allowed if data.names[column] in found]):
        warnings.warn(
            f"{listing(leaks)} alone predict(s) the target almost perfectly. If that is known only once the "
            "outcome is, leave it out with exclude.",
            stacklevel=5,
        )
