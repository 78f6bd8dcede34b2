"""A target of right-censored times."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from featsift.data.target.base import (
    Fold,
    Judged,
    Outputs,
    Target,
    Task,
    allowed_folds,
    normal_bounds,
    not_by_concordance,
)
from featsift.errors import InputError, listing

_MOST_PARTNERS = 500  # the rows with which each is compared, for its share of the concordance
_FOR_SURVIVAL = "the strategy forward, or the rankers cox-score and cox-lasso"
_SURVIVAL_FORM = "Give y as a structured array of (event, time), or use --target TIME --event COL."


class ConstantRisk(BaseEstimator):
    """The survival model that ignores X. Every pair of rows ties, so its concordance is a half."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.risk_ = 0.0
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.full(np.shape(X)[0], self.risk_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return 0.5


class SurvivalTarget(Target):
    """Right-censored times. `values` is a structured array of (event, time), under the user's field names."""

    task = "survival"
    default_scoring = estimator_scoring = "concordance"
    linear_model = "cox"
    quick_filter = "cox-score"
    _offset_shapes = ()  # type: ignore[assignment]

    def featureless_model(self) -> Any:
        return ConstantRisk()

    @property
    def event(self) -> np.ndarray:
        """True where the event was seen, False where the time is censored."""
        return np.ascontiguousarray(self.values[self.values.dtype.names[0]])  # type: ignore[index]

    @property
    def time(self) -> np.ndarray:
        return np.ascontiguousarray(self.values[self.values.dtype.names[1]])  # type: ignore[index]

    def followed_by(self, other: Target) -> Self:
        values = other.values.astype(self.values.dtype)  # their fields may have other names
        return super().followed_by(replace(other, values=values))

    @property
    def varies(self) -> bool:
        """Whether some row is known to have outlived another."""
        event, time = self.event, self.time
        first = time[event].min(initial=np.inf)
        return bool(((time > first) | ((time == first) & ~event)).any())

    @property
    def n_events(self) -> int:
        return int(self.event.sum())

    def with_events(self) -> Self:
        """This target, unless it has nothing to learn from."""
        if not self.event.any():
            raise InputError(
                "The survival target has no events: every time is censored. The event must be 1 (True) where it "
                "was seen."
            )
        if not self.varies:
            raise InputError(
                "No row is known to have outlived another: no time is later than the first event's. Check the times."
            )
        return self

    @property
    def table(self) -> np.ndarray:
        # As two columns of numbers, censored times would pass for times of death.
        raise InputError(f"This method cannot use a survival target. Use another, such as {_FOR_SURVIVAL}.")

    def require(self, tasks: tuple[Task, ...], method: str, instead: str) -> None:
        if self.task not in tasks:
            raise InputError(
                f"{method} works only for {' or '.join(tasks)}, and the target is a survival time. "
                f"Use another method, such as {_FOR_SURVIVAL}."
            )

    def require_model(self, tasks: tuple[Task, ...], model: str) -> None:
        if self.task not in tasks:
            raise InputError(
                f"The model {model} cannot predict a survival time. Use cox, or a survival model of your own."
            )

    @property
    def strata(self) -> np.ndarray:
        return np.unique(self.event, return_inverse=True)[1].astype(np.int64)

    def folds(self, count: int, groups: np.ndarray | None, seed: int | None) -> list[Fold]:
        """Stratified by event. Concordance needs an event that another row outlives, on both sides of each fold."""
        event = self.event
        with_events = self.n_events if groups is None else len(np.unique(groups[event]))
        why = f"Only {with_events} {'row(s)' if groups is None else 'group(s)'} have an event"
        why += ", and each fold needs one that another row outlives"
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        for n_folds in range(min(count, with_events), 1, -1):
            splitter = kind(n_folds, shuffle=seed is not None, random_state=seed)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The least populated class")  # a fold needs no censored row
                folds = list(splitter.split(event, event, groups))
            if self._varies_in(folds):
                allowed_folds(count, n_folds, why, "rows")
                return folds
        raise InputError(f"{why}. Give more rows with events.")

    def _varies_in(self, folds: list[Fold]) -> bool:
        return all(self.rows(rows).varies for fold in folds for rows in fold)

    def sortable(self) -> list[np.ndarray]:
        return [self.time[self.event]]

    def check_scoring(self, scoring: Any, folds: list[Fold]) -> None:
        if isinstance(scoring, str) and scoring != "concordance":
            raise InputError(not_by_concordance(scoring, self.task))
        if not self._varies_in(folds):
            raise InputError(
                "A fold has no event that another of its rows outlives, so it has no concordance. Use fewer folds."
            )

    def outputs(self, model: Any, X: Any) -> Outputs:
        return {"predict": risks_of(model, X)} if hasattr(model, "predict") else {}

    def beside(self, rows: np.ndarray, outputs: Outputs) -> dict[str, np.ndarray]:
        return {"event": self.event[rows], "time": self.time[rows], "risk": outputs["predict"]}

    def errors(self, rows: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """From risks. Their mean is 1 - concordance among `rows`, and their spread gives its standard error."""
        event, time, risk = self.event[rows, None], self.time[rows, None], predicted.reshape(-1, 1)
        some = slice(None, None, -(-len(rows) // _MOST_PARTNERS))
        other_event, other_time = event[some].T, time[some].T
        sooner = event & ((time < other_time) | ((time == other_time) & ~other_event))
        later = other_event & ((time > other_time) | ((time == other_time) & ~event))
        higher = (np.sign(risk - risk[some].T) + 1) / 2
        wrong, pairs = (sooner * (1 - higher) + later * higher).sum(axis=1), (sooner | later).sum(axis=1)
        if not pairs.any():
            return np.full(len(rows), 0.5)
        error = wrong.sum() / pairs.sum()
        return error + 2 * (wrong - error * pairs) / pairs.mean()  # a pair has two rows

    def judged(self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray, scoring: Any) -> Judged:
        errors = self.errors(rows, risks_of(model, X))
        return Judged(weights * errors, weights * (0.5 - errors))

    def is_judged_by_row(self, scoring: Any) -> bool:
        return True

    def outcomes(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The martingale residuals: each row's event less its cumulative hazard, so high for an early death.

        A column's covariance with them is its log-rank score, so they can stand in as a regression target.
        """
        weights = np.ones(len(self)) if weights is None else weights
        moment = np.unique(self.time, return_inverse=True)[1]
        return (self.event - hazard_steps(moment, self.event, weights).cumsum()[moment])[:, None]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The times' normal scores, by Kaplan and Meier's estimate. A censored one is a lower bound."""
        moment = np.unique(self.time, return_inverse=True)[1]
        failed = 1 - np.cumprod(np.append(1, 1 - hazard_steps(moment, self.event, np.ones(len(self)))))
        low, high = normal_bounds(failed[moment], failed[moment + 1].clip(max=1))
        outlived = ndtri(failed[moment + 1].clip(1 / len(self) ** 2, 1 - 1 / len(self)))
        return np.where(self.event, low, outlived), np.where(self.event, high, np.inf)

    def expectation(
        self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, Callable[[Any], np.ndarray]]:
        """A risk has no scale of its own, so the outcomes are regressed on its rank among those of `rows`."""
        risks = risks_of(model, X)
        ladder = np.sort(risks)

        def design(own: np.ndarray) -> np.ndarray:
            return np.column_stack([np.ones(len(own)), np.searchsorted(ladder, own) / len(ladder)])

        line = np.linalg.lstsq(design(risks), self.outcomes_of(rows), rcond=None)[0]
        return design(risks) @ line, lambda inputs: design(risks_of(model, inputs)) @ line


def risks_of(model: Any, X: Any) -> np.ndarray:
    """Some of scikit-survival's models predict a time instead, and say so only by a private attribute."""
    last = model
    while hasattr(last, "steps"):
        last = last.steps[-1][1]
    return np.ravel(model.predict(X)) * (1.0 if getattr(last, "_predict_risk_score", True) else -1.0)


def hazard_steps(
    moment: np.ndarray, event: np.ndarray, weights: np.ndarray, ratios: np.ndarray | float = 1.0
) -> np.ndarray:
    """At each distinct time, which `moment` numbers, the events over those at risk (Nelson and Aalen).

    With each row's hazard `ratios`, this is Breslow's estimate of the baseline hazard.
    """
    at_risk = np.bincount(moment, weights * ratios)[::-1].cumsum()[::-1]
    return np.bincount(moment, weights * event) / np.maximum(at_risk, 1e-300)


def survival_values(event: Any, time: Any, names: tuple[str, ...] = ("event", "time")) -> np.ndarray:
    """A checked structured array of bool and float64, as scikit-survival takes it."""
    event, time = np.asarray(event), np.asarray(time)
    if event.ndim != 1 or time.ndim != 1:
        raise InputError(f"A survival target has one event and one time a row. {_SURVIVAL_FORM}")
    for name, field in zip(names, (event, time), strict=True):
        if missing := np.flatnonzero(pd.isna(field)).tolist():
            raise InputError(f"{name!r} is missing (NaN) at row {listing(missing)}. Drop or fill those rows.")
    event, time = (np.array(one.tolist()) if one.dtype == object else one for one in (event, time))
    if event.dtype.kind not in "biuf" or not np.isin(event, (0, 1)).all():
        raise InputError(
            f"The event {names[0]!r} holds {listing(np.unique(event).tolist())}. It must come before the time, "
            "and be 1 (True) where the event was seen and 0 (False) where the time is censored."
        )
    if time.dtype.kind == "m":
        time = time / np.timedelta64(1, "D")
    if time.dtype.kind not in "iuf":
        raise InputError(
            f"The time {names[1]!r} must hold numbers: how long each row was followed, until its event or "
            "censoring. For dates, subtract the date on which follow-up began."
        )
    if faulty := np.flatnonzero((time < 0) | np.isinf(time)).tolist():
        raise InputError(
            f"The time {names[1]!r} is negative or infinite at row {listing(faulty)}. Correct or drop those rows."
        )
    values = np.empty(len(event), dtype=[(names[0], np.bool_), (names[1], np.float64)])
    values[names[0]], values[names[1]] = event, time
    return values


def as_survival(y: Any) -> SurvivalTarget:
    """From a structured array of (event, time), or two such columns."""
    y = np.asarray(y)
    names = y.dtype.names
    if names is not None and len(names) == 2:
        return SurvivalTarget(survival_values(y[names[0]], y[names[1]], names))
    if names is None and y.ndim == 2 and y.shape[1] == 2:
        return SurvivalTarget(survival_values(y[:, 0], y[:, 1]))
    raise InputError(f"A survival model needs a target with an event and a time. {_SURVIVAL_FORM}")
