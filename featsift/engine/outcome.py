"""What a search tells its caller: its progress meanwhile, and its Result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from featsift.engine.front import Best
from featsift.engine.worker import Job
from featsift.scorers.general import scoring_name
from featsift.store.result import Point, Tests
from featsift.strategies.protocol import Verdict


@dataclass(frozen=True)
class Status:
    evaluations: int
    expected: int | None
    best: float | None  # the best score, or the strategy's own best reward
    is_reward: bool
    best_so_far: Callable[[], np.ndarray]  # the columns that look best so far
    workers: int
    phase: str = "Searching"


def point_of(best: Best, job: Job) -> Point:
    space, scores = job.space, best.fold_scores.tolist()
    features = [job.data.names[column] for column in space.columns(best.units).tolist()]
    size = len(best.units) + len(space.forced)
    return Point(
        size=size, features=features, score=best.score, fold_scores=scores, cost=space.cost(best.units)
    )


def facts_of_job(job: Job) -> dict[str, Any]:
    """The fields of a Result that are known before the search."""
    data, labels = job.data, [str(label) for label in job.data.classes.tolist()]
    positive = data.target.positive_class(job.validation.scoring)
    return {
        "task": data.task,
        "classes": labels,
        "positive_class": None if positive is None else labels[positive],
        "scoring": scoring_name(job.validation, data),
        "n_folds": len(job.validation.folds),
        "seed": job.validation.seed,
        "scorer": job.scorer.name,
        "scorer_reason": job.scorer.reason,
        "candidates": list(data.names),
        "included": [data.names[column] for column in job.space.forced.items],
    }


def facts_of_verdict(verdict: Verdict, ranking: np.ndarray, job: Job) -> dict[str, Any]:
    """The fields of a Result that come from the strategy, with its units as the names of their columns."""
    space, names, q_values = job.space, job.data.names, None
    if verdict.q_values is not None:
        each = np.repeat(verdict.q_values, space.units.sizes).tolist()
        q_values = {names[column]: q for column, q in zip(space.units.items.tolist(), each, strict=True)}
    order = [names[column] for column in (*space.forced.items, *space.units.take(ranking).items)]
    facts: dict[str, Any] = {
        "order": order,
        "signal": verdict.signal,
        "q_values": q_values,
        "rows_searched": verdict.rows,
    }
    if verdict.clusters is not None:
        clusters = [(space.units[one[0]], space.units.take(one).items) for one in verdict.clusters]
        facts["clusters"] = {
            names[own]: [names[j] for j in every] for first, every in clusters for own in first
        }
    return facts | {"tests": verdict.tests and Tests(**verdict.tests)}
