"""From the arguments of `fit` to a checked Run."""

import sys
import warnings
from dataclasses import replace
from itertools import chain
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from featsift.data.dataset import Dataset, make_dataset
from featsift.data.folds import ordered_by_target
from featsift.data.matrix import as_matrix
from featsift.data.schema import Schema
from featsift.data.screening import unusable_columns
from featsift.engine.stages.runner import leaves
from featsift.errors import InputError, listing
from featsift.events import Event, Progress
from featsift.io.frames import for_named_models, schema_of
from featsift.io.readers.annotated import from_anndata, is_anndata, obs_column
from featsift.models.adapters.estimators import booster_of, walk
from featsift.models.adapters.objectives import OFFSET_KEYWORDS, QUERY_KEYWORDS
from featsift.models.adapters.queries import from_sizes
from featsift.models.adapters.routing import is_asked_for, scorer_keywords
from featsift.strategies.space import column_positions
from featsift.workflow.config import SearchConfig
from featsift.workflow.preflight import warn_of_cells, warn_of_leaks
from featsift.workflow.run import Run
from featsift.workflow.validation import following_objective, is_named, needs_target, stated_task

_PRINT_SECONDS = 2.0


def prepare_run(
    search: Any, X: Any, y: Any, groups: Any = None, weights: Any = None, time: Any = None, **params: Any
) -> Run:
    return checked_run(*prepare_table(search, X, y, groups, weights, time, params))


def prepare_table(
    search: Any, X: Any, y: Any, groups: Any, weights: Any, time: Any, params: dict[str, Any]
) -> tuple[SearchConfig, Dataset, Schema, dict[str, str]]:
    """With the columns that are set aside."""
    config = SearchConfig(**search.get_params(deep=False))
    task = stated_task(config.estimator, config.scoring)
    genes = None
    if is_anndata(X):
        X, genes, obs = from_anndata(X)
        y, groups, weights, time = (obs_column(obs, one) for one in (y, groups, weights, time))
        params = params | {"offset": obs_column(obs, params.get("offset"))}
    X, params = as_matrix(X), dict(params)
    ranks = task == "ranking"
    offset, queries = _offset(config, params), _queries(params, X.shape[0]) if ranks else None
    if ranks and np.ndim(weights) == 1 and len(weights) != X.shape[0]:
        weights = _weights_by_row(weights, groups if queries is None else queries)
    data = make_dataset(
        X,
        y,
        task=task,
        groups=groups,
        weights=weights,
        time=time,
        offset=offset,
        queries=queries,
        needs_target=needs_target(config.estimator),
    )
    data = replace(
        following_objective(data, config.estimator),
        names=genes or data.names,
        params={key: _per_row_as_array(one, data.n_rows) for key, one in params.items()},
    )
    if ordered_by_target(config.cv, data):
        warnings.warn(
            "The rows are ordered by the target, so each fold tests values that its training rows hardly cover. "
            "Shuffle the rows, pass cv=KFold(shuffle=True), or give time.",
            stacklevel=4,
        )
    set_aside: dict[str, str] = {}
    keys = _key_columns(config)
    if is_named(config.estimator):
        data, schema = for_named_models(data, keys)
        set_aside = _unusable(config, data)
    else:
        schema = schema_of(data, keys)
    return config, data, schema, set_aside


def _taken(params: dict[str, Any], keyword: str) -> list[Any]:
    """Out of `params`, also as step__keyword."""
    values = [params.pop(key) for key in list(params) if key.rpartition("__")[2] == keyword]
    return [one for one in values if one is not None]


def _offset(config: SearchConfig, params: dict[str, Any]) -> Any:
    """Ours or the library's. One that the user's own model or scoring names is left to them."""
    model, given = config.estimator, []
    library = model if is_named(model) else next(filter(None, map(booster_of, walk(model))), None)
    scored = scorer_keywords(config.scoring, model, config.scoring) if callable(config.scoring) else {}
    own = () if is_named(model) or not is_asked_for(model, "offset") else ("offset",)
    for keyword in ("offset", OFFSET_KEYWORDS.get(library or "", "offset")):
        if keyword not in (*scored, *own) or params.get(keyword, 0) is None:
            given += _taken(params, keyword)
    if len(given) > 1:
        raise InputError("The offset is given twice. Give only offset.")
    return given[0] if given else None


def _queries(params: dict[str, Any], n_rows: int) -> Any:
    """By a ranker's own keyword."""
    sizes, *by_row = (_taken(params, keyword) for keyword in QUERY_KEYWORDS)
    return next(chain(*by_row, (from_sizes(one, n_rows) for one in sizes)), None)


def _weights_by_row(weights: Any, queries: Any) -> Any:
    """XGBoost takes a weight for each query."""
    codes = pd.factorize(np.asarray([] if queries is None else queries))[0]
    return np.asarray(weights)[codes] if len(weights) == codes.max(initial=-1) + 1 else weights


def checked_run(
    config: SearchConfig, data: Dataset, schema: Schema, set_aside: dict[str, str], **known: Any
) -> Run:
    run, keys = Run(config, data, schema=schema, set_aside=set_aside, **known), _key_columns(config)
    features = [column for column in run.allowed.tolist() if data.names[column] not in keys]
    warn_of_leaks(data, features)
    warn_of_cells(data, features)
    return run


def _key_columns(config: SearchConfig) -> list[str]:
    """Stages join by these, so they are no features."""
    return [stage.get_params().get("key") for stage in leaves(config.stages) if hasattr(stage, "get_params")]


def _unusable(config: SearchConfig, data: Dataset) -> dict[str, str]:
    """The columns that a named model sets aside, with the reasons."""
    set_aside = {}
    if isinstance(data.X, pd.DataFrame):
        spoken_for = [
            *column_positions(config.include, data.names, "include"),
            *column_positions(config.exclude, data.names, "exclude"),
        ]
        keys = _key_columns(config)
        unusable = unusable_columns(data.X, data.names)
        set_aside = {
            data.names[j]: why
            for j, why in unusable.items()
            if j not in spoken_for and data.names[j] not in keys
        }
    if set_aside:
        reasons = listing(f"{name}: {why}" for name, why in set_aside.items())
        warnings.warn(f"Set aside {reasons}. Name a column in `include` to keep it.", stacklevel=5)
    return set_aside


def plain_table(X: Any, names: tuple[str, ...]) -> Any:
    """New rows for a search that knows these `names`: an AnnData becomes a frame or a sparse matrix."""
    if not is_anndata(X):
        return X
    X, genes, _ = from_anndata(X)
    if not isinstance(X, pd.DataFrame) and tuple(genes) != names:  # a sparse matrix has no names to go by
        raise InputError(
            "This AnnData's var_names are not those that were searched. Give the same, in order."
        )
    return X


def _per_row_as_array(value: Any, n_rows: int) -> Any:
    """As in scikit-learn, whatever has a value for each row is split with the rows."""
    per_row = not isinstance(value, str | dict) and hasattr(value, "__len__") and len(value) == n_rows
    return np.asarray(value) if per_row else value.tolist() if isinstance(value, np.ndarray) else value


class ProgressPrinter:
    """The callback behind `verbose`."""

    def __init__(self) -> None:
        self._printed = monotonic()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress) and monotonic() - self._printed > _PRINT_SECONDS:
            self._printed = monotonic()
            best = "" if event.best is None else f", best so far {event.best:.4f}"
            print(f"featsift: {event.done:,} {event.unit}{best}", file=sys.stderr)
