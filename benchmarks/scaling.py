"""How far one driver scales, and what the journal costs and saves.

The scorers here sleep or cost nothing, so that two cores can stand in for many, and only the engine is timed.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import run
from benchmarks.fuse_scaling import fuse_actors, fuse_limit, fuse_memory
from featsift import FeatureSearch
from featsift.engine.dispatch import _LONGEST_TASK_SECONDS
from featsift.scorers.choice import ScorerChoice
from featsift.scorers.protocol import FoldScores, Subsets
from featsift.store.journal import Journal
from featsift.store.result import Result
from featsift.workflow import searcher

SLEEP_SECONDS = 0.05
ACTORS = 32  # each needs some 250 MB
BATCH, STEPS = 1000, 8


@dataclass(frozen=True)
class Sleeper(ScorerChoice):
    seconds: float = 0.0

    def build(self, data: Any, validation: Any) -> "Sleeper":
        return self

    def score(self, subsets: Subsets) -> FoldScores:
        time.sleep(self.seconds * len(subsets))
        return FoldScores(np.full((len(subsets), 5), 0.5))


def search(shape: tuple[int, int], *arguments: Any, **settings: Any) -> Result:
    """One search with a run folder, so with the journal on and synced."""
    X, y = make_classification(*shape, n_informative=5, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        return FeatureSearch(*arguments, run_dir=folder, **settings).fit(X, y)._selection.result


def sleeping(seconds: float, width: int, steps: int, **where: Any) -> tuple[float, Result]:
    """Subsets a second of forward search, whose batches are as large as the table is wide."""
    with patch.object(searcher, "choose_scorer", lambda *_: Sleeper(seconds=seconds)):
        result = search((50, width), "ridge", "forward", n_features=steps, **where)
    return result.evaluations / result.search_seconds, result


@contextmanager
def timing(owner: type, method: str) -> Iterator[list[float]]:
    def timed(*arguments: Any) -> Any:
        started = time.perf_counter()
        try:
            return original(*arguments)
        finally:
            seconds.append(time.perf_counter() - started)

    original, seconds = getattr(owner, method), []
    with patch.object(owner, method, timed):
        yield seconds


def actors(_: Path, count: int = ACTORS, batch: int = BATCH, steps: int = STEPS) -> None:
    rate, result = sleeping(SLEEP_SECONDS, batch + steps, steps, backend="ray", n_jobs=count)
    print(
        f"{result.workers} actors, {SLEEP_SECONDS * 1000:.0f} ms a subset, batches of {batch:,}: {rate:,.0f} "
        f"subsets/s, {rate * SLEEP_SECONDS / count:.1%} of the ideal rate (start-up excluded)"
    )


def free_scorer(batch: int, steps: int) -> float:
    for backend in ("threads", "ray"):
        rate, _ = sleeping(0.0, batch + steps, steps, backend=backend, n_jobs=2)
        print(f"Free scorer on {backend}, batches of {batch:,}, journal on: {rate:,.0f} subsets/s")
    return rate


def journal(_: Path, iterations: int = 100_000) -> None:
    shape = (2000, 500)
    search(shape, "knn", "fuse", max_evals=100)  # compiles
    with timing(Journal, "append") as appends:
        result = search(shape, "knn", "fuse", backend="threads", max_evals=iterations, n_jobs=2)
    print(f"FUSE on {shape[0]:,} x {shape[1]}: the journal takes {sum(appends) / result.search_seconds:.2%}")


def task_cost(count: int) -> float:
    """The driver's CPU seconds for a task on Ray, with every task cut to a single subset."""
    clock: list[float] = []

    def one_subset(*_: Any) -> int:
        clock.append(time.process_time())
        return 1

    with patch("featsift.engine.dispatch.Dispatcher._task_size", one_subset):
        sleeping(0.0, count, 1, backend="ray", n_jobs=2)
    return (clock[-1] - clock[0]) / (len(clock) - 1)


def replay(_: Path, evaluations: int = 1000) -> None:
    X, y = make_classification(500, 50, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        again = FeatureSearch(
            DecisionTreeClassifier(), "genetic", max_evals=evaluations, backend="threads", run_dir=folder
        )
        first, second = (again.fit(X, y)._selection.result.search_seconds for _run in range(2))
    print(
        f"Replay with the general scorer: {first:.2f} s, then {second:.3f} s, {first / second:,.0f}x as fast"
    )


def driver(_: Path) -> None:
    rate, task = free_scorer(BATCH, 10 * STEPS), task_cost(BATCH)
    print(f"A task on Ray takes {task * 1000:.2f} ms of the driver's CPU")
    for subset in (0.001, 0.05, 10.0):
        length = max(subset, _LONGEST_TASK_SECONDS)
        cores = length / (task + length / subset / rate)
        print(f"Estimate for batches at {subset:g} s a subset: the driver is the limit at {cores:,.0f} cores")


if __name__ == "__main__":
    parts = actors, driver, journal, replay, fuse_limit, fuse_actors, fuse_memory
    run(__doc__, {part.__name__: part for part in parts})
