"""The model of a few columns, whose residuals the other columns are tested against."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from featsift.data.target import SurvivalTarget, hazard_steps
from featsift.models.cox import Cox
from featsift.strategies.evidence.table import Table
from featsift.strategies.evidence.vectors import orthonormal, without

# A ridge penalty on standardised columns. It keeps a fit finite where they separate the classes or the events.
PENALTY = 1.0
_MOST_NEWTON_STEPS = 50


class Fit(NamedTuple):
    """Shapes (responses, rows). Least squares on the sum of the two gives about the same model again."""

    explained: np.ndarray
    residuals: np.ndarray


def fit(table: Table, basis: np.ndarray) -> Fit:
    """Cox's model for survival, logistic regression for two classes, and otherwise least squares."""
    target, weights = table.data.target, table.weights
    if isinstance(target, SurvivalTarget):
        parts = _cox(target, _centred(basis), weights)
    elif target.task == "classes" and len(table.responses) == 1:
        parts = _logistic(table.responses[0] > 0, _centred(basis), weights)
    else:
        root = np.sqrt(weights)
        residuals = without(table.responses * root, orthonormal(basis * root)) / root
        return Fit(table.responses - residuals, residuals)
    return Fit(*(part[None] / np.sqrt(table.n_rows) for part in parts))


def _centred(basis: np.ndarray) -> np.ndarray:
    """Uncorrelated rows of mean 0 and variance 1 that span `basis`, but for the constant."""
    return orthonormal(basis - basis.mean(axis=1, keepdims=True)) * np.sqrt(basis.shape[1])


def _logistic(y: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> Fit:
    X = np.vstack([np.ones(len(y)), columns])
    penalties, w = np.append(1e-9, np.full(len(columns), PENALTY)), np.zeros(len(X))
    for _ in range(_MOST_NEWTON_STEPS):
        chances = expit(w @ X)
        hessian = (X * (weights * chances * (1 - chances))) @ X.T + np.diag(penalties)
        step = np.linalg.solve(hessian, X @ (weights * (y - chances)) - penalties * w)
        w += step / max(float(np.linalg.norm(step)) / 2, 1)
        if np.abs(step).max() < 1e-7:
            break
    chances = expit(w @ X)
    return Fit(np.average(chances * (1 - chances), weights=weights) * (w @ X), y - chances)


def _cox(target: SurvivalTarget, columns: np.ndarray, weights: np.ndarray) -> Fit:
    """The residuals are each row's event less its cumulative hazard, by Breslow's estimate."""
    risks = np.zeros(len(weights))
    if len(columns):
        model = Cox(alpha=PENALTY, ties="breslow").fit(columns.T, target.values, sample_weight=weights)
        risks = model.predict(columns.T)
    hazards, moment = np.exp(risks - risks.max()), np.unique(target.time, return_inverse=True)[1]
    baseline = hazard_steps(moment, target.event, weights, hazards).cumsum()
    return Fit(np.average(target.event, weights=weights) * risks, target.event - baseline[moment] * hazards)
