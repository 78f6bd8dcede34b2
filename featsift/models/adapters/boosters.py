"""Fitting LightGBM, XGBoost and CatBoost: on spare threads only, silently, and whatever the names and labels."""

import copy
import re
from collections.abc import Collection, Mapping
from functools import partial, update_wrapper
from importlib import import_module
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags

from featsift.data.matrix import take_rows
from featsift.data.sampling import codes_of, members_of
from featsift.data.target.objective import Objective
from featsift.errors import InputError
from featsift.models.adapters.column_settings import LIGHTGBM_CATEGORICAL, narrowed_settings
from featsift.models.adapters.columns_seen import Seen
from featsift.models.adapters.estimators import (
    BOOSTERS,
    THREAD_SETTINGS,
    booster_of,
    fresh_copy,
    is_a,
    rebuilt,
)
from featsift.models.adapters.objectives import objective_of
from featsift.models.adapters.queries import QUERIES, contiguous_order, query_keywords
from featsift.models.levels import codes_among, levels_of
from featsift.native_threads import BOOSTER_THREADS

_NO_THREADS: dict[str, Any] = dict.fromkeys(THREAD_SETTINGS)
_QUIET: dict[str, dict[str, Any]] = {
    "lightgbm": _NO_THREADS | {"n_jobs": 1, "verbosity": None, "verbose": -1},
    "xgboost": _NO_THREADS | {"n_jobs": 1, "verbosity": 0},
    "catboost": _NO_THREADS
    | dict.fromkeys(["verbose", "silent", "logging_level", "save_snapshot"])
    | {"thread_count": 1, "verbose": False, "allow_writing_files": False},
}
# With one of these switched on, or as a setting's value, LightGBM's model depends on how it is run.
_SWITCHES_FOR_ONE_THREAD = {"force_row_wise", "linear_tree", "linear_trees", "use_quantized_grad"}
_VALUES_FOR_ONE_THREAD = {"goss", "mape", "mean_absolute_percentage_error"}
_REFUSED_IN_NAMES = {"lightgbm": re.compile(r'[",:\[\]{}\s]|^$'), "xgboost": re.compile(r"[\[\]<]")}
# For a keyword of `fit` with a value a row, the one that takes the held-back rows' values.
_FOR_HELD_ROWS = {
    "lightgbm": {
        "sample_weight": "eval_sample_weight",
        "init_score": "eval_init_score",
        "group": "eval_group",
    },
    "xgboost": {
        "sample_weight": "sample_weight_eval_set",
        "base_margin": "base_margin_eval_set",
        "qid": "eval_qid",
    },
    "catboost": {"sample_weight": "weight", **{key: key for key in ("baseline", "group_id", "group_weight")}},
}
_PARTS = 5  # of a training fold, one of which is held back for early stopping
_STOPPING = {
    "lightgbm": ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
    "xgboost": ("early_stopping_rounds",),
    "catboost": ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model"),
}
_OTHER_PREDICTIONS = ("predict_proba", "predict_log_proba", "decision_function", "apply")


class Rows(NamedTuple):
    X: Any
    y: Any
    params: dict[str, Any]  # the keywords of `fit`

    def take(self, places: np.ndarray) -> "Rows":
        y = np.asarray(self.y)
        params = {key: one[places] if has_rows(one, len(y)) else one for key, one in self.params.items()}
        return Rows(take_rows(self.X, places), y[places], params)


def has_rows(value: Any, n_rows: int) -> bool:
    return isinstance(value, np.ndarray) and value.shape[:1] == (n_rows,)


class FittedBooster:
    """A library's model that takes the user's columns and gives the user's labels. Other attributes are its own."""

    booster: Any
    # A stored model that lacks one of these was fitted without what it says.
    _coded: tuple[int, ...] = ()  # the categorical columns that the library sees as 0, 1, 2 and so on
    _drops_zeros = False

    def __init__(self, library: str, X: Any, labels: np.ndarray | None, texts: Collection[int] = ()) -> None:
        """`texts` are the columns whose words the library reads."""
        self._library, self._labels = library, labels
        self._columns = X.columns.tolist() if isinstance(X, pd.DataFrame) else None
        names, refused = map(str, getattr(X, "columns", ())), _REFUSED_IN_NAMES.get(library)
        self._renames = refused is not None and any(map(refused.search, names))
        self.categories = levels_of(X)
        # Each library refuses or merges some kinds of level: XGBoost 3.2 even short words that are not ASCII.
        self._coded = tuple(
            place
            for place, (levels, _) in self.categories.items()
            if place not in texts and (library != "lightgbm" or not {*map(type, levels)} <= {str, int})
        )
        # XGBoost takes an absent entry of a sparse matrix for missing, and a stored zero for a number.
        self._drops_zeros = library == "xgboost" and sparse.issparse(X)

    @property
    def is_needed(self) -> bool:
        translates = self._renames or self._coded or self._labels is not None or self._drops_zeros
        # CatBoost predicts on every core unless each call says otherwise.
        return bool(translates) or self._library == "catboost"

    renames = property(lambda self: self._renames)  # the stored attributes keep their names
    drops_zeros = property(lambda self: self._drops_zeros)

    def shown_levels(self, place: int) -> list[Any]:
        """As the library knows them. CatBoost's are text and never missing, so it has one more for that."""
        levels = self.categories[place][0]
        shown = list(range(len(levels))) if place in self._coded else levels
        return [*map(str, shown), ""] if self._library == "catboost" else shown

    def inputs(self, X: Any) -> Any:
        """`X` as the library's model sees it."""
        if self._drops_zeros:
            return _without_zeros(X)
        if self._columns is None or not isinstance(X, pd.DataFrame):
            return X
        X = (X if X.columns.tolist() == self._columns else X[self._columns]).copy(deep=False)
        for place, (levels, ordered) in self.categories.items():
            codes, shown = codes_among(X.iloc[:, place], levels), self.shown_levels(place)
            if self._library == "catboost":
                X.isetitem(place, pd.Series(np.array(shown, object)[codes], index=X.index, dtype=object))
            else:
                X.isetitem(place, pd.Categorical.from_codes(codes, shown, ordered))
        return X.set_axis([f"x{place}" for place in range(X.shape[1])], axis=1) if self._renames else X

    def encoded(self, y: Any) -> Any:
        return y if self._labels is None else np.searchsorted(self._labels, y)

    def _call(self, method: str, X: Any, **options: Any) -> Any:
        function = getattr(self.booster, method)
        threads = {"thread_count": 1} if "thread_count" in signature(function).parameters else {}
        return function(self.inputs(X), **threads | options)

    def predict(self, X: Any, **options: Any) -> np.ndarray:
        predicted = self._call("predict", X, **options)
        if options:  # such as raw scores or contributions
            return predicted
        predicted = predicted[:, 0] if predicted.shape[1:] == (1,) else predicted
        return predicted if self._labels is None else self._labels[predicted.astype(np.int64)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        if not self.booster.score.__module__.startswith(("sklearn", *BOOSTERS)):  # a subclass's own
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            return self.booster.score(self.inputs(X), self.encoded(y), **weights)
        metric = accuracy_score if is_classifier(self.booster) else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    @property
    def classes_(self) -> np.ndarray:
        return self.booster.classes_ if self._labels is None else self._labels

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "booster":
            raise AttributeError(name)
        if name == "feature_names_in_" and self._columns is not None:
            return np.asarray(self._columns, dtype=object)
        found = getattr(self.booster, name)
        return update_wrapper(partial(self._call, name), found) if name in _OTHER_PREDICTIONS else found

    def __repr__(self) -> str:
        return f"FittedBooster({self.booster!r})"

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.booster)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Any:
        return fresh_copy(self.booster)


def _without_zeros(X: Any) -> sparse.csr_matrix:
    if isinstance(X, pd.DataFrame):
        X = X.to_numpy(np.float64, na_value=np.nan)
    X = sparse.csr_matrix(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def fit_booster(model: Any, train: Rows, held: Rows | None, seen: Seen | None) -> Any:
    """`held` are the rows to stop by. Without `seen`, the settings are left as they are."""
    library = str(booster_of(model))
    if QUERIES in train.params:
        train, held = _by_query(library, train), held and _by_query(library, held)
    params = dict(train.params)
    if given := params.keys() & {"eval_set", "eval_X"}:
        raise InputError(
            f"Leave {given.pop()} out: with early stopping set, a part of each training fold is held back for it."
        )
    changes = _QUIET[library] | (narrowed_settings(model, seen) if seen else {})
    params |= narrowed_settings(model, seen, params) if seen else {}
    params = {key: one for key, one in params.items() if key not in ("verbose", "silent", "logging_level")}
    if "callbacks" in params:  # they remember the last fit
        params["callbacks"] = copy.deepcopy(params["callbacks"])
    labels = _labels_to_encode(model, library, train.y, held is not None)
    settings = model.get_params(deep=False) | changes
    texts = {*(settings.get("text_features") or ()), *(params.get("text_features") or ())}
    fitted = FittedBooster(library, train.X, labels, texts)
    if library == "lightgbm":
        changes |= _for_lightgbm(settings, params, fitted.categories, labels) | _lightgbm_threads(settings)
    elif library == "xgboost" and "base_margin" in params:
        # Or it would add its own intercept, though only when it predicts.
        changes["base_score"] = _neutral_score(model)
    elif library == "catboost":
        listed = [*(settings.get("cat_features") or ()), *(params.pop("cat_features", None) or ())]
        changes["cat_features"] = sorted({*listed, *fitted.categories} - texts) or None
        changes["thread_count"] = BOOSTER_THREADS.count  # its manual: this does not affect the results
    fitted.booster = model = rebuilt(model, changes)
    if (changes.get("n_jobs") or 1) > 1:
        BOOSTER_THREADS.widened.add(model)
    if held is not None:
        held = Rows(fitted.inputs(held.X), fitted.encoded(held.y), held.params)
        params |= _held_keywords(model, library, held)
    model.fit(fitted.inputs(train.X), fitted.encoded(train.y), **params)
    return fitted if fitted.is_needed else model


def _by_query(library: str, rows: Rows) -> Rows:
    rows = rows if (order := contiguous_order(rows.params[QUERIES])) is None else rows.take(order)
    return rows._replace(params=query_keywords(library, rows.params))


def _neutral_score(model: Any) -> float:
    """What XGBoost predicts at a margin of 0. Of several classes, any common value does."""
    return 0.5 if is_classifier(model) else float((objective_of(model) or Objective()).link == "log")


def _labels_to_encode(model: Any, library: str, y: Any, stops: bool) -> np.ndarray | None:
    """XGBoost takes only 0, 1, 2 and so on, and so does LightGBM 4.7 for the rows to stop by."""
    wants_codes = library == "xgboost" or (library == "lightgbm" and stops)
    if not (wants_codes and is_classifier(model)) or np.ndim(y) > 1:
        return None
    labels = np.unique(y)
    return None if labels.dtype.kind in "iu" and np.array_equal(labels, range(len(labels))) else labels


def _for_lightgbm(
    settings: dict[str, Any], params: dict[str, Any], categories: dict[int, Any], labels: np.ndarray | None
) -> dict[str, Any]:
    """Changes to the settings. The categorical columns move into `params`, the only place where they count."""
    changes: dict[str, Any] = dict.fromkeys(LIGHTGBM_CATEGORICAL)
    given = [settings.get(key) for key in LIGHTGBM_CATEGORICAL]
    if listed := [place for one in given if isinstance(one, list) for place in one]:
        unordered = [place for place, (_, ordered) in categories.items() if not ordered]
        params.setdefault("categorical_feature", sorted({*listed, *unordered}))
    if settings.get("interaction_constraints") == [[]]:  # no column may be split on, but it reads "any may"
        changes |= {"min_split_gain": np.finfo(np.float32).max.item(), "min_gain_to_split": None}
    if labels is not None and isinstance(weights := settings.get("class_weight"), dict):
        changes["class_weight"] = {code: weights.get(label, 1) for code, label in enumerate(labels.tolist())}
    return changes


def _lightgbm_threads(settings: dict[str, Any]) -> dict[str, Any]:
    """With these settings LightGBM gives one model on any number of threads. XGBoost promises no such thing."""
    words = {value.lower() for value in settings.values() if isinstance(value, str)}
    if (
        BOOSTER_THREADS.count == 1
        or words & _VALUES_FOR_ONE_THREAD
        or any(map(settings.get, _SWITCHES_FOR_ONE_THREAD))
    ):
        return {}
    return {"n_jobs": BOOSTER_THREADS.count, "deterministic": True, "force_col_wise": True}


def _held_keywords(model: Any, library: str, held: Rows) -> dict[str, Any]:
    per_row = {new: held.params[key] for key, new in _FOR_HELD_ROWS[library].items() if key in held.params}
    if library == "catboost":
        from catboost import Pool

        kinds = {key: model.get_param(key) for key in ("cat_features", "text_features", "embedding_features")}
        return {"eval_set": Pool(*held[:2], **kinds, **per_row, thread_count=1) if per_row else held[:2]}
    keywords: dict[str, Any] = {key: [values] for key, values in per_row.items()}
    if library == "xgboost":
        return keywords | {"eval_set": [held[:2]], "verbose": False}
    from lightgbm import LGBMModel

    if is_classifier(model) and model.class_weight is not None:
        keywords["eval_class_weight"] = [model.class_weight]
    if "eval_X" in signature(LGBMModel.fit).parameters:  # from 4.7, which warns of eval_set
        return keywords | {"eval_X": held.X, "eval_y": held.y}
    return keywords | {"eval_set": [held[:2]]}


def stops_early(model: Any, params: Mapping[str, Any]) -> bool:
    """Whether it asks for early stopping: by a setting, a keyword of `fit`, or a callback in either."""
    library = booster_of(model)
    if library is None:
        return False
    settings = {**model.get_params(deep=False), **params}
    if settings.get("eval_fraction"):  # CatBoost then splits by itself
        return False
    values = [value for key in _STOPPING[library] if (value := settings.get(key))]
    is_set = any(isinstance(value, str) or value > 0 for value in values)
    return is_set or any(map(_is_stopping_callback, settings.get("callbacks") or ()))


def _is_stopping_callback(callback: Any) -> bool:
    if booster_of(callback) == "lightgbm":  # which has no public name for the class
        return isinstance(callback, type(import_module("lightgbm").early_stopping(1)))
    return is_a(callback, "EarlyStopping")


def stopping_split(
    labels: np.ndarray, groups: np.ndarray | None, time: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on, and those to stop by: the latest fifth, or a fifth of each class's groups.

    `labels` are the classes, or all equal.
    """
    labels = codes_of(labels)
    groups = np.arange(len(labels)) if groups is None else codes_of(groups)
    if time is None:
        rng, stratum = np.random.default_rng(seed), np.zeros(groups.max() + 1, dtype=np.int64)
        rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
        np.maximum.at(stratum, groups, rarity[labels])  # a group counts as its rarest class
        taken = [rng.permutation(members)[1::_PARTS] for members in members_of(stratum)]
        held = np.isin(groups, np.concatenate(taken))
    else:
        ordered = np.sort(time)
        first = ordered[-max(len(time) // _PARTS, 1)]
        held = time > first if first == ordered[0] else time >= first
    train = ~np.isin(groups, groups[held])
    held &= np.isin(labels, labels[train])
    if not held.any():
        raise InputError(
            "A training fold has too few rows, groups or distinct times to hold some back for early stopping. "
            "Use fewer folds, or a fixed number of trees."
        )
    return np.flatnonzero(train), np.flatnonzero(held)
