"""What is said of the chosen features: what each adds, its substitutes, its coefficient and its drift."""

import time
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from featsift.assessment.coefficients import coefficients_of
from featsift.assessment.drift import drifting
from featsift.assessment.periods import layout_of
from featsift.data.correlation import correlations
from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged
from featsift.engine.evaluator import in_columns
from featsift.engine.front import Best, standard_error
from featsift.engine.outcome import point_of
from featsift.engine.prefixes import prefix_batch
from featsift.engine.session import Session
from featsift.engine.worker import Job
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.protocol import Subsets
from featsift.store.result import Result
from featsift.strategies.protocol import beats

_JOURNAL = "explanation.bin"
_MOST_EXPLAINED = 100
# A substitute is sought among the columns most correlated with the feature: this many, if they pass the floor.
_TRIED_COMPILED, _TRIED_GENERAL = 25, 5
_LEAST_CORRELATION = 0.5
# Where the feature can simply be dropped, any column at all would pass for it. So only near copies count.
_NEAR_COPY = 0.9
_MOST_TESTED = 100


class _Candidates(NamedTuple):
    column: int
    others: np.ndarray
    correlation: np.ndarray


def explain(result: Result, job: Job, session: Session) -> Result:
    """The result with its contributions and substitutes, or as it is if time runs out."""
    if session.budget.interruption.number is not None or not result.selected:
        return result
    names, space = job.data.names, job.space
    chosen_units = space.units_of(result.selected, "selected")
    chosen = space.columns(chosen_units)
    units = [*space.forced, *space.units.take(chosen_units)]
    explained = units[:_MOST_EXPLAINED]
    tried = _candidates(job, explained[len(space.forced) :], chosen_units)

    batches = [Subsets(chosen, Ragged.of(explained), removes=True)]
    batches += [Subsets(chosen[chosen != one.column], Ragged.singles(one.others)) for one in tried]
    works = session.score(job, batches, _JOURNAL)
    if not all(work.done.all() for work in works):
        return result

    # Without its only feature, no model of the user's is left to fail.
    _warn_of_failures(works[len(units) == 1 :], "a contribution or a substitute")
    # A failed subset has NaN, which becomes the worst score.
    dropped, *swapped = (np.fmax(work.values.mean(axis=1), -np.inf) for work in works)
    without = {
        names[column]: score for unit, score in zip(explained, dropped, strict=True) for column in unit
    }
    floor = result.chosen.score - standard_error(result.chosen.fold_scores)
    substitutes: dict[str, list[str]] = {name: [] for name in result.selected}
    for similar, scores in zip(tried, swapped, strict=True):
        name = names[similar.column]
        least = _LEAST_CORRELATION if beats(floor, without[name]) else _NEAR_COPY
        substitutes[name] = [
            names[similar.others[place]]
            for place in np.argsort(-scores, kind="stable")
            if similar.correlation[place] >= least and not beats(floor, scores[place])
        ]
    contributions = {
        name: float(result.chosen.score - without[name])
        for name in result.selected
        if without.get(name, -np.inf) > -np.inf
    }
    groups = [[names[column] for column in unit] for unit in units if len(unit) > 1]
    return result.but(contributions=contributions, substitutes=substitutes, groups=groups)


def with_smaller_sizes(result: Result, job: Job, session: Session) -> Result:
    """The result with a point for each smaller size that its front lacks: the answer's first features."""
    space, known = job.space, {point.size for point in result.front}
    units, forced = space.units_of(result.selected, "selected"), len(space.forced)
    sizes = [size for size in range(1, len(units)) if size + forced not in known]
    if not sizes:
        return result
    (work,) = session.score(job, [in_columns(prefix_batch(units, sizes), space)], _JOURNAL)
    _warn_of_failures([work], "a smaller size")
    points = [
        point_of(Best(prefix, work.values[place].mean(), work.values[place]), job)
        for place, prefix in enumerate(units[:size] for size in sizes)
        if work.done[place] and place not in work.errors
    ]
    return result.but(front=sorted([*result.front, *points], key=lambda point: point.size))


def _warn_of_failures(works: Sequence[Any], what: str) -> None:
    if errors := [error for work in works for error in work.errors.values()]:
        reason = errors[0].splitlines()[-1]
        warnings.warn(f"The model failed on a subset, so {what} may be missing: {reason}", stacklevel=2)


def _candidates(job: Job, units: list[np.ndarray], chosen_units: np.ndarray) -> list[_Candidates]:
    """For each chosen column that stands alone, the unchosen ones worth trying in its place."""
    columns = np.array([unit[0] for unit in units if len(unit) == 1], dtype=np.int64)
    free = job.space.units
    others = free.take(np.setdiff1d(np.flatnonzero(free.sizes == 1), chosen_units)).items
    if not len(columns) or not len(others):
        return []
    count = _TRIED_GENERAL if job.scorer.compiled is None else _TRIED_COMPILED
    found = []
    for column, correlation in zip(
        columns.tolist(), correlations(job.data, columns, others).round(9), strict=True
    ):
        places = np.flatnonzero(correlation >= _LEAST_CORRELATION)
        places = places[np.argsort(-correlation[places], kind="stable")[:count]]
        if len(places):
            found.append(_Candidates(column, others[places], correlation[places]))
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
