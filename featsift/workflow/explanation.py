"""What is said of the chosen features: what each adds, its substitutes, its coefficient and its drift."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from featsift.assessment.coefficients import coefficients_of
from featsift.assessment.drift import drifting
from featsift.assessment.periods import layout_of
from featsift.data.correlation import NEAR_COPY, correlations, repeated
from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged
from featsift.engine.evaluator import in_columns
from featsift.engine.front import Best, standard_error
from featsift.engine.outcome import point_of
from featsift.engine.prefixes import prefix_batch
from featsift.engine.session import OutOfTime, Session
from featsift.engine.worker import Job
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.protocol import Subsets, Trial
from featsift.store.result import Result
from featsift.strategies.protocol import Batch, beats
from featsift.strategies.space import SearchSpace

_JOURNAL = "explanation.bin"
_MOST_EXPLAINED = 100
# A substitute is sought among the columns most correlated with the feature: this many, if they pass the floor.
_TRIED_COMPILED, _TRIED_GENERAL = 25, 5
_LEAST_CORRELATION = 0.5
_MOST_TESTED = 100
# After the surrogate's shortlist, the model scores the removal of so many features, and so many substitutes of each.
_MOST_CONFIRMED, _CONFIRMED_SUBSTITUTES = 20, 2


class _Candidates(NamedTuple):
    column: int
    others: np.ndarray


def _best(columns: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Best first."""
    return columns[np.argsort(-scores, kind="stable")]


def explain(result: Result, job: Job, session: Session, shortlists: bool = False) -> Result:
    """The result with its contributions and substitutes, or as it is if time runs out.

    If it `shortlists`, the boosting surrogate picks what is worth the model's fits.
    """
    if session.budget.interruption.number is not None or not result.selected:
        return result
    names, space = job.data.names, job.space
    chosen_units = space.units_of(result.selected, "selected")
    chosen = space.columns(chosen_units)
    units = [*space.forced, *space.units.take(chosen_units)]
    explained, trial = units[:_MOST_EXPLAINED], Trial(len(job.validation.folds))

    def scores_of(batches: list[Subsets], effort: Trial | None = None) -> list[np.ndarray]:
        works = session.score(job, [replace(one, effort=effort) for one in batches], _JOURNAL)
        if not all(work.done.all() for work in works):
            raise OutOfTime
        # Without its only feature, no model of the user's is left to fail.
        _warn_of_failures(
            [one for one in works if len(units) > one.subsets.removes], "a contribution or a substitute"
        )
        return [np.fmax(work.values.mean(axis=1), -np.inf) for work in works]  # a failed subset has NaN

    def swaps(tried: list[_Candidates]) -> list[Subsets]:
        return [Subsets(chosen[chosen != one.column], Ragged.singles(one.others)) for one in tried]

    floor = result.chosen.score - standard_error(result.chosen.fold_scores)
    try:
        if shortlists and len(explained) > _MOST_CONFIRMED:
            (rough,) = scores_of([Subsets(chosen, Ragged.of(explained), removes=True)], trial)
            explained = [
                explained[place] for place in np.sort(np.argsort(rough, kind="stable")[:_MOST_CONFIRMED])
            ]
        (dropped,) = scores_of([Subsets(chosen, Ragged.of(explained), removes=True)])
        without = {
            names[column]: score for unit, score in zip(explained, dropped, strict=True) for column in unit
        }
        # Where the feature can simply be dropped, any column at all would pass for it. So only near copies count.
        least = {
            int(unit[0]): _LEAST_CORRELATION if beats(floor, score) else NEAR_COPY
            for unit, score in zip(explained, dropped, strict=True)
            if len(unit) == 1 and unit[0] not in space.forced.items
        }
        count = _TRIED_COMPILED if shortlists or job.scorer.compiled else _TRIED_GENERAL
        tried = _candidates(job, least, chosen_units, count)
        if shortlists:
            each = zip(tried, scores_of(swaps(tried), trial), strict=True)
            tried = [
                one._replace(others=_best(one.others, rough)[:_CONFIRMED_SUBSTITUTES]) for one, rough in each
            ]
        swapped = scores_of(swaps(tried))
    except OutOfTime:
        return result
    substitutes: dict[str, list[str]] = {name: [] for name in result.selected}
    for similar, scores in zip(tried, swapped, strict=True):
        passed = np.array([not beats(floor, score) for score in scores])
        substitutes[names[similar.column]] = [
            names[one] for one in _best(similar.others[passed], scores[passed])
        ]
    contributions = {
        name: float(result.chosen.score - without[name])
        for name in result.selected
        if without.get(name, -np.inf) > -np.inf
    }
    groups = [[names[column] for column in unit] for unit in units if len(unit) > 1]
    return result.but(contributions=contributions, substitutes=substitutes, groups=groups)


def with_reasons(result: Result, job: Job, never_affordable: list[str]) -> Result:
    """With what the data and the costs say of the columns that were left out."""
    names, space = job.data.names, job.space
    chosen = space.units_of(result.selected, "selected")
    left, place = space.outside(chosen), {name: column for column, name in enumerate(names)}
    first = np.array([place[name] for name in result.selected[:_MOST_EXPLAINED]], dtype=np.int64)
    copies = repeated(job.data, first, space.units.take(left).items)
    costs = np.zeros(space.n_units) if space.costs is None else space.costs
    dear = space.units.take(left[costs[chosen].sum() + costs[left] > space.spendable]).items
    return result.but(
        repeats={names[one]: names[of] for one, of in copies.items()},
        too_dear=never_affordable + [names[one] for one in dear],
    )


def missing_sizes(result: Result, space: SearchSpace) -> list[int]:
    """Of free units, below the answer's. A curve has said enough of most of them."""
    forced, known = len(space.forced), {point.size for point in result.front}
    sizes = [point.size for point in result.curve] if result.curve else range(result.size)
    return [size - forced for size in sizes if forced < size < result.size and size not in known]


def with_smaller_sizes(result: Result, job: Job, session: Session) -> Result:
    """The result with a point for each smaller size that its front lacks: the answer's first features."""
    units, sizes = job.space.units_of(result.selected, "selected"), missing_sizes(result, job.space)
    return _with_points(result, prefix_batch(units, sizes), job, session) if sizes else result


def with_proposed_sizes(result: Result, job: Job, session: Session) -> Result:
    """The result with the model's scores of what the surrogate proposed for other sizes."""
    batch = Batch.of([job.space.units_of(features, "proposed") for features in result.proposed.values()])
    result = _with_points(result, batch, job, session)
    known = {point.size for point in result.front}
    left = {size: features for size, features in result.proposed.items() if size not in known}
    return result.but(proposed=left if session.budget.over() else {})


def _with_points(result: Result, batch: Batch, job: Job, session: Session) -> Result:
    (work,) = session.score(job, [in_columns(batch, job.space)], _JOURNAL)
    _warn_of_failures([work], "a smaller size")
    points = [
        point_of(Best(batch.subset(place), work.values[place].mean(), work.values[place]), job)
        for place in range(len(batch))
        if work.done[place] and place not in work.errors
    ]
    return result.but(front=sorted([*result.front, *points], key=lambda point: point.size))


def _warn_of_failures(works: Sequence[Any], what: str) -> None:
    if errors := [error for work in works for error in work.errors.values()]:
        reason = errors[0].splitlines()[-1]
        warnings.warn(f"The model failed on a subset, so {what} may be missing: {reason}", stacklevel=2)


def _candidates(job: Job, least: dict[int, float], chosen_units: np.ndarray, count: int) -> list[_Candidates]:
    """For each column in `least`, up to `count` unchosen ones that have at least that correlation with it."""
    columns = np.array(list(least), dtype=np.int64)
    free = job.space.units
    others = free.take(np.setdiff1d(np.flatnonzero(free.sizes == 1), chosen_units)).items
    if not len(columns) or not len(others):
        return []
    found = []
    for column, correlation in zip(
        columns.tolist(), correlations(job.data, columns, others).round(9), strict=True
    ):
        places = np.flatnonzero(correlation >= least[column])
        places = places[np.argsort(-correlation[places], kind="stable")[:count]]
        if len(places):
            found.append(_Candidates(column, others[places]))
    return found


def described(
    result: Result,
    table: Dataset,
    validation: CrossValidation,
    staged: Dataset | None = None,
    deadline: float | None = None,
) -> Result:
    """With its design, drift and coefficients. `staged` has the selected features, if stages made them."""
    data = table if staged is None else staged
    place = {name: column for column, name in enumerate(data.names)}
    columns = np.array([place[name] for name in result.selected], dtype=np.int64)
    found: dict[str, Any] = {"design": layout_of(table, validation.folds)}
    if data.time is not None:
        found["drift"] = drifting(data, columns[:_MOST_TESTED], validation.seed)
    if deadline is None or time.monotonic() < deadline:
        found["coefficients"] = coefficients_of(data, validation, columns)
    return result.model_copy(update=found)
