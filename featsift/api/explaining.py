"""What each chosen feature adds, and which other columns could stand in for it."""

from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from featsift.api.likeness import likeness
from featsift.api.result import Result
from featsift.api.running import Run, Selection, Session
from featsift.data.ragged import Ragged
from featsift.engine.budget import Budget
from featsift.engine.dispatch import Dispatcher, Work
from featsift.engine.front import standard_error
from featsift.engine.journal import Journal
from featsift.engine.run_folder import RunFolder
from featsift.engine.worker import Job
from featsift.scorers.choice import choose_scorer
from featsift.scorers.protocol import Subsets
from featsift.strategies.protocol import beats

_MOST_EXPLAINED = 100
# A substitute is sought among the columns most correlated with the feature: this many, if they pass the floor.
_TRIED_COMPILED, _TRIED_GENERAL = 25, 5
_LEAST_LIKENESS = 0.5
# Where the feature can simply be dropped, any column at all would pass for it. So only near copies count.
_NEAR_COPY = 0.9


class _Rivals(NamedTuple):
    column: int
    others: np.ndarray
    likeness: np.ndarray


def explain(
    run: Run, selection: Selection, session: Session, folder: RunFolder, deadline: float | None
) -> Result:
    """The result with its contributions and substitutes, or as it is if time runs out."""
    result, budget = selection.result, Budget(None, deadline, session.interruption)
    if session.interruption.number is not None:
        return result
    job = _widest_job(run, selection)
    names, space = job.data.names, job.space
    chosen_units = space.units_of(result.selected, "selected")
    chosen = space.columns(chosen_units)
    units = [*space.forced, *space.units.take(chosen_units)]
    explained = units[:_MOST_EXPLAINED]
    tried = _rivals(job, explained[len(space.forced) :], chosen_units)

    batches = [Subsets(chosen, Ragged.of(explained), removes=True)]
    batches += [Subsets(chosen[chosen != one.column], Ragged.singles(one.others)) for one in tried]
    works = [Work(batch, np.arange(len(batch))) for batch in batches]
    with closing(Journal(folder.path / "explanation.bin", folder.durable)) as journal:
        Dispatcher(job, session.backend, journal, lambda _: budget.over() is not None).score(works)
    if not all(work.done.all() for work in works):
        return result

    # A failed subset has NaN, which becomes the worst score.
    dropped, *swapped = (np.fmax(work.values.mean(axis=1), -np.inf) for work in works)
    without = {
        names[column]: score for unit, score in zip(explained, dropped, strict=True) for column in unit
    }
    floor = result.chosen.score - standard_error(result.chosen.fold_scores)
    substitutes: dict[str, list[str]] = {name: [] for name in result.selected}
    for rivals, scores in zip(tried, swapped, strict=True):
        name = names[rivals.column]
        least = _LEAST_LIKENESS if beats(floor, without[name]) else _NEAR_COPY
        substitutes[name] = [
            names[rivals.others[place]]
            for place in np.argsort(-scores, kind="stable")
            if rivals.likeness[place] >= least and not beats(floor, scores[place])
        ]
    contributions = {
        name: float(result.chosen.score - without[name])
        for name in result.selected
        if without.get(name, -np.inf) > -np.inf
    }
    groups = [[names[column] for column in unit] for unit in units if len(unit) > 1]
    return result.model_copy(
        update={"contributions": contributions, "substitutes": substitutes, "groups": groups}
    )


def _widest_job(run: Run, selection: Selection) -> Job:
    """The search's job, on the whole table if its stages only dropped columns."""
    job, table = run.job, run.table
    if selection.stages.only_select:
        return replace(job, data=table, space=run.space, matrix=None, scorer=choose_scorer(table, job.judge))
    if job.matrix is None and job.data.n_rows == job.data.X.shape[0]:
        return job
    X = selection.stages.transform(table.columns(selection.inputs).X)  # the workers had it, and not we
    return replace(job, data=replace(job.data, X=X), matrix=None)


def _rivals(job: Job, units: list[np.ndarray], chosen_units: np.ndarray) -> list[_Rivals]:
    """For each chosen column that stands alone, the unchosen ones worth trying in its place."""
    columns = np.array([unit[0] for unit in units if len(unit) == 1], dtype=np.int64)
    free = job.space.units
    others = free.take(np.setdiff1d(np.flatnonzero(free.sizes == 1), chosen_units)).items
    if not len(columns) or not len(others):
        return []
    count = _TRIED_GENERAL if job.scorer.recipe is None else _TRIED_COMPILED
    found = []
    for column, alike in zip(columns.tolist(), likeness(job.data, columns, others).round(9), strict=True):
        places = np.flatnonzero(alike >= _LEAST_LIKENESS)
        places = places[np.argsort(-alike[places], kind="stable")[:count]]
        if len(places):
            found.append(_Rivals(column, others[places], alike[places]))
    return found
