"""The direction and size of each selected feature's effect in a linear model."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, RobustScaler, StandardScaler

from featsift.data.dataset import Dataset
from featsift.data.encoding import Cleaning, Encoding
from featsift.data.prepare import Prepare
from featsift.data.sampling import random_rows
from featsift.errors import one_line
from featsift.models.adapters.estimators import family_of, final_step
from featsift.models.adapters.fitting import SubsetFitter
from featsift.models.cross_validation import CrossValidation
from featsift.models.pls import TunedPLS
from featsift.shortage import raise_if_shortage
from featsift.store.result import Coefficient, Coefficients

_MOST_ROWS, _MOST_CELLS = 100_000, 5_000_000
_MOST_TERMS = 300
_SCALERS = (Prepare, StandardScaler, RobustScaler, MaxAbsScaler)  # each divides a column by its `scale_`
_COX = ("Cox", "CoxPHSurvivalAnalysis")


def coefficients_of(data: Dataset, validation: CrossValidation, columns: np.ndarray) -> Coefficients | None:
    """For `columns`, in their order. None unless the model is linear, alone or behind one scaler."""
    before, last = _split(validation.estimator)
    is_cox = type(last).__name__ in _COX
    # scikit-survival's other linear models have a path of coefficients, or predict a time.
    linear = is_cox or (family_of(last) == "linear" and not type(last).__module__.startswith("sksurv."))
    if not (linear and len(columns)) or len(before) > 1 or not all(type(one) in _SCALERS for one in before):
        return None
    rows = random_rows(np.arange(data.n_rows), min(_MOST_ROWS, _MOST_CELLS // len(columns)), validation.seed)
    in_order = np.sort(columns)
    fitter = SubsetFitter(validation, data, in_order)
    try:
        fitted = fitter.fit(rows)
    except Exception as error:  # the user's model may raise anything, as on a sample that lacks a class
        raise_if_shortage(error)
        warnings.warn(
            f"There are no coefficients, since the model failed on {len(rows):,} rows: {one_line(error)}",
            stacklevel=2,
        )
        return None
    before, last = _split(getattr(fitted, "model", fitted))
    scaler = before[0] if before else None
    cleaning = Cleaning(*scaler.cleaning_) if type(scaler) is Prepare else None
    encoding = Encoding(fitter.inputs(rows), cleaning)
    owner = getattr(scaler, "owner_", np.arange(len(columns)))
    outcomes, values = _by_outcome(last, data, validation.scoring, len(owner))
    if values is None:
        return None
    values = values / (1.0 if getattr(scaler, "scale_", None) is None else scaler.scale_)  # type: ignore[union-attr]
    terms: list[Coefficient] = []
    for column in columns[:_MOST_TERMS]:
        place = int(np.searchsorted(in_order, column))
        levels = getattr(scaler, "levels_", {}).get(place)
        spread = None if levels is not None else _spread(encoding.values(np.array([place]))[0])
        parts: list[Any] = [None] if levels is None else [str(level) for level in levels]
        parts += ["(missing)"] * int(encoding.cleaning.indicated[place])
        terms += [
            Coefficient(
                feature=data.names[column],
                level=level,
                outcome=outcome,
                value=value,
                standardised=None if spread is None or level else value * spread,
            )
            for outcome, line in zip(outcomes, values[:, owner == place].tolist(), strict=True)
            for level, value in zip(parts, line, strict=False)
        ][: max(_MOST_TERMS // len(columns), 30)]
    odds = isinstance(last, LogisticRegression) and len(outcomes) == 1
    ratio = "hazard" if is_cox else "odds" if odds else None
    return Coefficients(
        terms=terms[:_MOST_TERMS], rows=len(rows), ratio=ratio, penalised=bool(ratio) and _is_penalised(last)
    )


def _is_penalised(model: Any) -> bool:
    """Of a logistic or a Cox model."""
    if isinstance(model, LogisticRegression):
        return bool(np.isfinite(model.C)) and getattr(model, "penalty", "l2") is not None
    return bool(np.any(model.alpha))


def _split(estimator: Any) -> tuple[list[Any], Any]:
    if not isinstance(estimator, Pipeline):
        return [], estimator
    *before, last = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    return before + _split(last)[0], final_step(last)


def _spread(values: np.ndarray) -> float:
    present = values[~np.isnan(values)]
    return float(present.std()) if len(present) else 0.0


def _by_outcome(model: Any, data: Dataset, scoring: Any, width: int) -> tuple[list[Any], np.ndarray | None]:
    """Shape (outcomes, width). Two classes have one line, which is about the positive class."""
    values = getattr(model, "coef_", None)
    if values is None:
        return [], None
    values = values.toarray() if sparse.issparse(values) else np.asarray(values, dtype=np.float64)
    values = np.atleast_2d(values.T if isinstance(model, TunedPLS) else values)
    outcomes: list[Any] = [None]
    if (positive := data.target.positive_class(scoring)) is not None:
        values = values * (2 * positive - 1)
    elif data.y.ndim > 1:
        outcomes = [f"target {number + 1}" for number in range(data.y.shape[1])]
    elif hasattr(model, "classes_"):
        # An SVC has a line for each pair of classes.
        outcomes = [] if hasattr(model, "kernel") else [str(label) for label in model.classes_.tolist()]
    fits = values.shape == (len(outcomes), width) and np.isfinite(values).all()
    return outcomes, values if fits else None
