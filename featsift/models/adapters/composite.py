"""Fitting a model on a subset, through whatever Pipelines and wrappers it is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import has_fit_parameter

from featsift.errors import InputError
from featsift.models.adapters import routing
from featsift.models.adapters.boosters import Rows, fit_booster, has_rows, stopping_split, stops_early
from featsift.models.adapters.columns_seen import NothingToLearnFrom, Seen
from featsift.models.adapters.estimators import (
    ENSEMBLES,
    STACKS,
    booster_of,
    final_step,
    fits_with_weights,
    fresh_copy,
    inner_models,
    is_a,
    is_estimator,
    single_threaded,
    takes_any_keyword,
    walk,
)
from featsift.models.adapters.transformers import (
    grid_settings,
    narrow,
    points_at_columns,
    sampler_for,
    seen_after,
)

# The keywords of `fit` that carry each row's group and time to where rows are split.
GROUPS, TIME = "featsift_groups", "featsift_time"
_WEIGHTS = "featsift_weights"  # a name that no scorer inside a wrapper asks for
# These hand their keywords on, cut to the rows. scikit-learn's others need its metadata routing for that.
_FORWARDING = (
    "BaseSearchCV",
    "TransformedTargetRegressor",
    "CalibratedClassifierCV",
    "MultiOutputClassifier",
    "MultiOutputRegressor",
)

Outputs = Mapping[str, tuple[str, ...]]  # by a step's path, the columns that it makes of the whole table


@dataclass(frozen=True)
class Place:
    """Where a part stands in the whole model. `seen` is None where its input is no longer the table's."""

    seen: Seen | None
    seed: int
    outputs: Outputs = field(default_factory=dict)
    path: str = ""
    ordered_by: tuple[str, ...] = ()  # those of GROUPS and TIME that a split must respect

    def at(self, key: str, part: Any) -> "Place":
        return replace(self, path=f"{self.path}/{key}:{type(part).__name__}")


def needs_adapting(estimator: Any) -> bool:
    return points_at_columns(estimator) or any(
        booster_of(part) or hasattr(part, "fit_resample") or _splits_by_group(part)
        for part in walk(estimator)
    )


def splits_rows(estimator: Any, params: Mapping[str, Any]) -> bool:
    """Whether some part of it must know the rows' groups and times."""
    params = {key.rpartition("__")[2]: value for key, value in params.items()}
    return any(
        stops_early(part, params)
        or _splits_by_group(part)
        or any(stops_early(owner, {key: value}) for owner, key, value in grid_settings(part))
        for part in walk(estimator)
    )


def _splits_by_group(search: Any) -> bool:
    return is_a(search, "BaseSearchCV") and routing.requests(search.cv, "split").get("groups") is True


def fit_model(model: Any, rows: Rows, place: Place) -> Any:
    """`model` is a fresh copy, and is used up."""
    try:
        if not stops_early(final_step(model), _last_params(model, rows.params)):
            return _fit(model, rows, None, place)
        return _fit(model, *_held_back(model, rows, place), place)
    except NothingToLearnFrom:
        dummy = DummyClassifier() if is_classifier(model) else DummyRegressor()
        return dummy.fit(rows.X, rows.y, sample_weight=rows.params.get("sample_weight"))


def _last_params(model: Any, params: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(model, Pipeline):
        return params
    return _last_params(model.steps[-1][1], routing.for_step(model, len(model.steps) - 1, params))


def _held_back(model: Any, rows: Rows, place: Place) -> tuple[Rows, Rows]:
    """Split before any step is fitted, so that no oversampled copy of a row is on the other side."""
    if not rows.params.keys() >= set(place.ordered_by):
        raise InputError(
            "Early stopping cannot respect the groups or the time here: a sampler or wrapper around "
            f"{type(final_step(model)).__name__} does not hand them on. Use a fixed number of trees."
        )
    y = np.asarray(rows.y)
    labels = y if is_classifier(model) and y.ndim == 1 else np.zeros(len(y))
    train, held = stopping_split(labels, rows.params.get(GROUPS), rows.params.get(TIME), place.seed)
    return rows.take(train), rows.take(held)


def _fit(model: Any, rows: Rows, held: Rows | None, place: Place) -> Any:
    if isinstance(model, Pipeline):
        return _fit_pipeline(model, rows, held, place)
    if inner_models(model):
        return _fit_wrapper(model, rows, place)
    rows = rows._replace(params=_own_params(model, rows.params))
    if booster_of(model):
        held = held and held._replace(params=_own_params(model, held.params))
        return fit_booster(model, rows, held, place.seen)
    if place.seen is not None:
        narrow(model, place.seen)
    model.fit(rows.X, rows.y, **rows.params)
    return model


def _own_params(model: Any, params: dict[str, Any]) -> dict[str, Any]:
    weighs = "sample_weight" in params and fits_with_weights(model)
    unwanted = (GROUPS, TIME) if weighs else (GROUPS, TIME, "sample_weight")
    return routing.as_keywords(model, {key: one for key, one in params.items() if key not in unwanted})


def _fit_pipeline(pipeline: Pipeline, rows: Rows, held: Rows | None, place: Place) -> Pipeline:
    """Step by step, since a step's settings depend on what the fitted steps before it hand on."""
    X, y, params = rows
    for index, (name, step) in enumerate(pipeline.steps[:-1]):
        if not is_estimator(step):
            continue
        own, seen = routing.for_step(pipeline, index, params), place.seen
        own = own if isinstance(step, Pipeline) else routing.as_keywords(step, own)
        if seen is not None:
            narrow(step, seen)
        if hasattr(step, "fit_resample"):
            pipeline.steps[index] = name, (step := sampler_for(step, X))
            X, y, params = _resampled(step, Rows(X, y, params), own)
            continue
        at_once = hasattr(step, "fit_transform")
        X = step.fit_transform(X, y, **own) if at_once else step.fit(X, y, **own).transform(X)
        held = held and held._replace(X=step.transform(held.X))
        if np.shape(X)[1:] == (0,):
            raise NothingToLearnFrom
        if seen is not None and hasattr(X, "shape"):
            on_table = place.outputs.get(place.at(name, step).path)
            place = replace(place, seen=seen_after(step, seen, X, on_table))
    (name, last), index = pipeline.steps[-1], len(pipeline.steps) - 1
    held = held and held._replace(params=routing.for_step(pipeline, index, held.params))
    fitted = _fit(last, Rows(X, y, routing.for_step(pipeline, index, params)), held, place.at(name, last))
    pipeline.steps = [*pipeline.steps[:-1], (name, fitted)]
    return pipeline


def _resampled(sampler: Any, rows: Rows, own: dict[str, Any]) -> Rows:
    """Values that belong to rows follow a sampler that picks rows. A row that it makes up has none."""
    X, y = sampler.fit_resample(rows.X, rows.y, **own)
    per_row = {key for key, value in rows.params.items() if has_rows(value, len(rows.y))}
    params = {key: value for key, value in rows.params.items() if key not in per_row}
    if hasattr(sampler, "sample_indices_"):
        return Rows(X, y, params | {key: rows.params[key][sampler.sample_indices_] for key in per_row})
    if lost := sorted(per_row - {GROUPS, TIME}):
        raise InputError(
            f"{type(sampler).__name__} makes up rows, which have no {lost[0]}. Leave one of the two out, or use "
            "RandomOverSampler."
        )
    return Rows(X, y, params)


def _fit_wrapper(wrapper: Any, rows: Rows, place: Place) -> Any:
    """The wrapper clones and fits its models itself, so each that needs more than that gets an Adapter."""
    inner, params = inner_models(wrapper), dict(rows.params)
    is_ensemble = is_a(wrapper, *ENSEMBLES)
    weighs = is_ensemble or has_fit_parameter(wrapper, "sample_weight")
    if not (weighs or takes_any_keyword(wrapper.fit)):
        params.pop("sample_weight", None)
    if _splits_by_group(wrapper) and GROUPS in params:
        params.setdefault("groups", params[GROUPS])
    if not (takes_any_keyword(wrapper.fit) and splits_rows(wrapper, params)):
        params = {key: value for key, value in params.items() if key not in (GROUPS, TIME)}
    needs_routing = type(wrapper).__module__.startswith("sklearn.") and not is_a(wrapper, *_FORWARDING)
    routes = needs_routing and bool(params.keys() - ({"sample_weight"} if weighs else set()))
    if routes and "sample_weight" in params and not has_fit_parameter(wrapper, "sample_weight"):
        params[_WEIGHTS] = params.pop("sample_weight")
    requests = tuple(params) if routes else ()
    is_plain = not needs_adapting(wrapper) and not params.keys() - {"sample_weight"}
    if getattr(wrapper, "bootstrap_features", False):
        place = replace(place, seen=Seen(None, None))
    for key, model in inner.items():
        if not is_plain or (params and not has_fit_parameter(model, "sample_weight")):
            # Bagging and its kin resample the rows for a model whose `fit` shows no weights.
            shows_weights = fits_with_weights(model) or is_ensemble or is_a(wrapper, *_FORWARDING)
            kind = Adapter if shows_weights else _Unweighted
            wrapper.set_params(**{key: kind(model, place.at(key, model), requests)})
    if is_a(wrapper, *STACKS) and not is_plain:
        last = wrapper.final_estimator or (LogisticRegression() if is_classifier(wrapper) else RidgeCV())
        wrapper.final_estimator = Adapter(last, replace(place, seen=None), requests)
    with config_context(enable_metadata_routing=routes):
        wrapper.fit(rows.X, rows.y, **params)
    return wrapper


class Adapter:
    """Stands for a model inside a wrapper. Its parameters and, once fitted, its attributes are the model's."""

    def __init__(self, adapted: Any, place: Place, requests: tuple[str, ...]) -> None:
        self.adapted, self._place, self._requests = adapted, place, requests
        self._template, self._is_fitted = adapted, False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        weights = [np.asarray(one) for one in (sample_weight, params.pop(_WEIGHTS, None)) if one is not None]
        params |= {"sample_weight": np.prod(weights, axis=0)} if weights else {}
        place, seen = self._place, self._place.seen
        if seen is not None and seen.subset is not None and np.shape(X)[1:] != (len(seen.subset),):
            place = replace(place, seen=Seen(None, None))  # the wrapper picks columns of its own
        with config_context(enable_metadata_routing=False):
            model = single_threaded(fresh_copy(self._template))  # a grid may have set its threads
            self.adapted, self._is_fitted = fit_model(model, Rows(X, y, params), place), True
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self._template.get_params(deep=deep)

    def set_params(self, **params: Any) -> Self:
        self._template.set_params(**params)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for key in self._requests:
            request.fit.add_request(param=key, alias=True)
        return request

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "adapted":
            raise AttributeError(name)
        return getattr(self.adapted, name)

    def __repr__(self) -> str:
        return repr(self.adapted)

    def __sklearn_clone__(self) -> Self:
        return type(self)(fresh_copy(self._template), self._place, self._requests)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._template)

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted


class _Unweighted(Adapter):
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:  # type: ignore[override]
        return super().fit(X, y, **params)
