"""What each chosen feature adds, and which other columns could stand in for it."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from featsift.api.result import Result
from featsift.api.running import Run, Selection, Session
from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.matrix import take_rows
from featsift.data.ragged import Ragged
from featsift.engine.budget import Budget
from featsift.engine.dispatch import Dispatcher, Work
from featsift.engine.front import standard_error
from featsift.engine.journal import Journal
from featsift.engine.run_folder import RunFolder
from featsift.scorers.choice import choose_scorer
from featsift.scorers.protocol import Subsets
from featsift.strategies.protocol import beats

_MOST_EXPLAINED = 100
# A substitute is sought among the columns most correlated with the feature: this many, if they pass the floor.
_TRIED_COMPILED, _TRIED_GENERAL = 10, 3
_LEAST_CORRELATION = 0.5
_SAMPLE_ROWS = 2000
_CHUNK = 2000


def explain(
    run: Run, selection: Selection, session: Session, folder: RunFolder, deadline: float | None
) -> Result:
    """The result with its contributions and substitutes, or as it is if time runs out."""
    result, job, data = selection.result, run.job, run.table
    if selection.stages.only_select:
        job = replace(job, data=data, space=run.space, matrix=None, scorer=choose_scorer(data, job.judge))
    elif job.matrix is not None or job.data.n_rows != job.data.X.shape[0]:
        X = selection.stages.transform(data.columns(selection.inputs).X)
        job = replace(job, data=replace(job.data, X=X), matrix=None)
    names, space = job.data.names, job.space
    chosen_units = space.units_of(result.selected, "selected")
    units = [*space.forced, *space.units.take(chosen_units)][:_MOST_EXPLAINED]
    chosen = space.columns(chosen_units)
    singles = [int(unit[0]) for unit in units[len(space.forced) :] if len(unit) == 1]
    others = space.units.take(np.setdiff1d(np.flatnonzero(space.units.sizes == 1), chosen_units)).items
    tried = _most_alike(
        job.data, singles, others, _TRIED_GENERAL if job.scorer.recipe is None else _TRIED_COMPILED
    )

    batches = [Subsets(chosen, Ragged.of(units), removes=True)]
    batches += [Subsets(chosen[chosen != column], Ragged.singles(rivals)) for column, rivals in tried.items()]
    works = [Work(batch, np.arange(len(batch))) for batch in batches]
    budget = Budget(None, deadline, session.interruption)
    with closing(Journal(folder.path / "explanation.bin", folder.durable)) as journal:
        Dispatcher(job, session.backend, journal, lambda _: budget.over() is not None).score(works)
    if not all(work.done.all() for work in works):
        return result

    scores = [work.values.mean(axis=1) for work in works]
    without = {int(column): score for unit, score in zip(units, scores[0], strict=True) for column in unit}
    floor = result.chosen.score - standard_error(result.chosen.fold_scores)
    substitutes: dict[str, list[str]] = {name: [] for name in result.selected}
    for (column, rivals), own in zip(tried.items(), scores[1:], strict=True):
        order = np.argsort(-own, kind="stable")
        good = [place for place in order if np.isfinite(own[place]) and not beats(floor, own[place])]
        substitutes[names[column]] = [names[rivals[place]] for place in good]
    losses = {
        names[column]: result.chosen.score - score for column, score in without.items() if np.isfinite(score)
    }
    contributions = {name: float(losses[name]) for name in result.selected if name in losses}
    return result.model_copy(update={"contributions": contributions, "substitutes": substitutes})


def _most_alike(data: Dataset, columns: list[int], others: np.ndarray, count: int) -> dict[int, np.ndarray]:
    if not columns or not len(others):
        return {}
    rows = np.linspace(0, data.n_rows - 1, min(data.n_rows, _SAMPLE_ROWS)).astype(np.int64)
    encoding = Encoding(take_rows(data.X, rows))

    def unit_vectors(features: np.ndarray) -> np.ndarray:
        values = np.ma.masked_invalid(encoding.values(features))
        centred = (values - values.mean(axis=1, keepdims=True)).filled(0.0)
        return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)

    own = unit_vectors(np.array(columns))
    likeness = np.hstack(
        [abs(own @ unit_vectors(others[at : at + _CHUNK]).T) for at in range(0, len(others), _CHUNK)]
    )
    nearest = np.argsort(-likeness.round(9), axis=1, kind="stable")[:, :count]
    alike = {
        column: others[places[row[places] >= _LEAST_CORRELATION]]
        for column, places, row in zip(columns, nearest, likeness, strict=True)
    }
    return {column: rivals for column, rivals in alike.items() if len(rivals)}
