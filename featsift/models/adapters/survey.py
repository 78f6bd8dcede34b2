"""What a Pipeline makes of the whole table: the columns by which its later steps' settings count."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.pipeline import Pipeline

from featsift.data.dataset import Dataset
from featsift.data.matrix import is_text, take_rows
from featsift.data.sampling import even_sample
from featsift.errors import one_line
from featsift.models.adapters.boosters import Rows
from featsift.models.adapters.column_settings import column_settings
from featsift.models.adapters.composite import Outputs, Place
from featsift.models.adapters.estimators import fresh_copy, inner_models, is_estimator
from featsift.models.adapters.transformers import grid_settings, keeps_columns, names_out, points_at_columns
from featsift.shortage import raise_if_shortage

_SURVEYED_ROWS = 20_000


def outputs_on_table(estimator: Any, data: Dataset) -> Outputs:
    """The columns that a Pipeline's steps make of the whole table, where a later setting counts by those."""
    if not (points_at_columns(estimator) or data.params):
        return {}
    outputs: dict[str, tuple[str, ...]] = {}
    failures: list[str] = []

    def survey(model: Any, rows: Rows | None, names: Any, place: Place, is_wanted: bool) -> None:
        for key, inner in inner_models(model).items():
            survey(inner, rows, names, place.at(key, inner), is_wanted or _grid_points_at_columns(model))
        if not isinstance(model, Pipeline):
            return
        steps = [step for _, step in model.steps]
        for index, (name, step) in enumerate(model.steps[:-1]):
            later = steps[index + 1 :]
            changes = not all(map(keeps_columns, steps[index:-1])) or inner_models(steps[-1])
            if not (changes and (is_wanted or points_at_columns(later))):
                break
            if is_estimator(step):
                rows = rows or _survey_rows(data)
                if not hasattr(step, "fit_resample"):
                    try:
                        rows = rows._replace(X=step.fit(rows.X, rows.y).transform(rows.X))
                    except Exception as error:  # the user's step may raise anything
                        raise_if_shortage(error)
                        failures.append(f"{type(step).__name__} fails on the whole table ({one_line(error)})")
                        return
                names = names_out(step, names, rows.X) if hasattr(rows.X, "shape") else None
                outputs.update({place.at(name, step).path: names} if names else {})
        survey(steps[-1], rows, names, place.at(*model.steps[-1]), is_wanted)

    with warnings.catch_warnings(action="ignore"), config_context(enable_metadata_routing=False):
        survey(fresh_copy(estimator), None, data.names, Place(None, 0), bool(data.params))
    if failures and points_at_columns(estimator):
        warnings.warn(
            f"{failures[0]}, so the settings behind it cannot count columns by position, and the names in them are "
            "not checked. Leave out of X the columns that it cannot take.",
            stacklevel=2,
        )
    return outputs


def _grid_points_at_columns(search: Any) -> bool:
    return any(
        column_settings(owner, {key: one}) or points_at_columns(one)
        for owner, key, one in grid_settings(search)
    )


def _survey_rows(data: Dataset) -> Rows:
    """A sample with every level of every category, since each may become a column."""
    rows = [even_sample(data, _SURVEYED_ROWS, 0)]
    if isinstance(data.X, pd.DataFrame) and data.n_rows > _SURVEYED_ROWS:
        texts = (column for _, column in data.X.items() if is_text(column.dtype))
        rows += [np.flatnonzero(~column.duplicated())[:_SURVEYED_ROWS] for column in texts]
    kept = np.unique(np.concatenate(rows))
    return Rows(take_rows(data.X, kept), data.y[kept], {})
