"""FUSE's parts of `benchmarks.scaling`.

Real rounds on Madelon are timed and recorded. The actors then hand back those results, at once or after sleeping
for that time, so that two cores can stand in for many while the driver does all its real work.
"""

import pickle
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import in_child, load, memory_bytes
from featsift import FeatureSearch
from featsift.data.dataset import make_dataset
from featsift.engine.backends.pool import Worker
from featsift.engine.backends.ray_pool import RayPool
from featsift.engine.backends.ray_session import ray_session
from featsift.engine.worker import ItemTask
from featsift.store.result import Result
from featsift.strategies import FUSE
from featsift.strategies.fuse import rounds, strategy
from featsift.strategies.fuse.outputs import effect_scores
from featsift.strategies.fuse.rounds import Game, Round, Summary
from featsift.strategies.fuse.tree import new_rave
from featsift.strategies.protocol import WorkContext
from featsift.strategies.space import make_space

NETWORK_BYTES_A_SECOND = 10e9 / 8

# From a round's length to the CPU seconds and the result of such a round, for each of a few trees.
Recording = dict[int, list[tuple[float, Any]]]


@dataclass(frozen=True)
class RecordedRound(Round):
    path: str = ""
    sleeps: bool = False

    def run(self, context: WorkContext) -> Any:
        recording = context.hold(self.path, lambda: pickle.loads(Path(self.path).read_bytes()))
        if self.tree < 0:
            return np.zeros(0)  # the warm-up
        seconds, result = recorded(recording, self.tree, self.length)
        time.sleep(seconds * self.sleeps)
        return result


def recorded(recording: Recording, tree: int, length: int) -> tuple[float, Any]:
    return recording[length][tree % len(recording[length])]


def record(X: np.ndarray, y: np.ndarray, lengths: Iterable[int], n_trees: int, summarised: bool) -> Recording:
    data, fuse, width = make_dataset(X, y), FUSE(), X.shape[1]
    context = WorkContext(data, make_space(data.names), None, Worker().hold)  # type: ignore[arg-type]
    game = Game(fuse._rule(width, len(X), width), 0, fuse.k, fuse.m, 0.5)
    recording: Recording = {}
    turn = Round(game, 0, 0, 0, new_rave(width), summarised=summarised)
    turn.warm_up().run(context)
    for length in lengths:
        turn = replace(turn, first=turn.first + turn.length, length=length)
        for tree in range(n_trees):
            started, result = time.process_time(), replace(turn, tree=tree).run(context)
            recording.setdefault(length, []).append((time.process_time() - started, result))
            if isinstance(result, Summary):
                turn.rave[:] += result.rave
    return recording


@contextmanager
def playing_back(recording: Recording, sleeps: bool) -> Iterator[None]:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(recording))
        with patch.object(strategy, "Round", partial(RecordedRound, path=file.name, sleeps=sleeps)):
            yield


def on_ray(X: np.ndarray, y: np.ndarray, fuse: FUSE, iterations: int, n_jobs: int) -> Result:
    """With a run folder, so with the journal on and synced."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"max_evals": iterations, "backend": "ray", "n_jobs": n_jobs, "run_dir": folder}
        return FeatureSearch("lda", fuse, n_features=1, **settings).fit(X, y)._selection.result


def driver_seconds(X: np.ndarray, y: np.ndarray, n_trees: int, length: int, n_rounds: int) -> float:
    """The driver's CPU time for a round, from the first that it sends until the effects are fitted."""
    clock: list[float] = []

    def submit(pool: RayPool, task: Any, *rest: Any, original: Any = RayPool.submit) -> Any:
        if not clock and isinstance(task, ItemTask) and task.item.tree >= 0:
            clock.append(time.process_time())
        return original(pool, task, *rest)

    def fit_effects(*arguments: Any) -> np.ndarray:
        scores = effect_scores(*arguments)
        clock.append(time.process_time())
        return scores

    with (
        patch.object(RayPool, "submit", submit),
        patch.object(strategy, "effect_scores", fit_effects),
        patch.object(rounds, "round_lengths", lambda *_: repeat(length)),
    ):
        on_ray(X, y, FUSE(n_trees=n_trees), n_rounds * length, 2)
    return (clock[1] - clock[0]) / n_rounds


def fuse_limit(folder: Path) -> None:
    X, y = load(folder, "madelon_train")
    FeatureSearch("lda", FUSE(), n_features=1, max_evals=100, backend="threads").fit(X, y)  # compiles
    recording = record(X, y, [250] * 8, 1, False) | record(X, y, [8000, 32_000, 64_000], 1, True)
    cases = [(8, 250, 1000), (256, 8000, 256), (256, 32_000, 256), (512, 64_000, 256)]
    with ray_session(None, 2), playing_back(recording, sleeps=False):
        for n_trees, length, n_rounds in cases:
            worker = np.mean([seconds for seconds, _ in recording[length]])
            size = len(pickle.dumps((new_rave(X.shape[1]), recording[length][-1][1])))
            driver = driver_seconds(X, y, n_trees, length, n_rounds)
            print(
                f"FUSE, n_trees={n_trees}, a round of {length:,}: {worker * 1000:,.0f} ms on a worker, "
                f"{driver * 1000:.2f} ms of the driver's CPU, {size / 1000:,.0f} kB out and back. The driver is "
                f"the limit at {worker / driver:,.0f} cores, and a 10 Gbit/s link at "
                f"{worker * NETWORK_BYTES_A_SECOND / size:,.0f}",
                flush=True,
            )


def fuse_actors(folder: Path, count: int = 32, cycles: int = 10) -> None:
    (X, y), n_trees = load(folder, "madelon_train"), 2 * count
    lengths = list(islice(rounds.round_lengths(n_trees, None), cycles))
    recording = record(X, y, sorted(set(lengths)), 3, True)
    with playing_back(recording, sleeps=True):
        result = on_ray(X, y, FUSE(n_trees=n_trees), n_trees * sum(lengths), count)
    busy = sum(recorded(recording, tree, length)[0] for tree in range(n_trees) for length in lengths)
    print(
        f"FUSE, n_trees={n_trees}, {result.evaluations:,} iterations: {result.workers} actors that sleep for a "
        f"round's real time are busy {busy / count / result.search_seconds:.1%} of {result.search_seconds:.1f} s "
        "(start-up excluded)"
    )


def peak_bytes(n_trees: int, iterations: int) -> int:
    """Real rounds, on a table so short that they are cheap. With this q, subsets are as large as on Madelon."""
    X = np.random.default_rng(0).normal(size=(40, 100))
    on_ray(X, X[:, 0] * X[:, 1] > 0, FUSE(n_trees=n_trees, q=0.987, m=10), iterations, 2)
    return memory_bytes()


def fuse_memory(_: Path) -> None:
    for n_trees in (8, 256):
        short, long = (in_child(peak_bytes, n_trees, iterations) for iterations in (200_000, 2_000_000))
        print(
            f"FUSE on Ray, 40 x 100, n_trees={n_trees}: the driver's peak is {short / 1e6:.0f} MB at 200,000 "
            f"iterations and {long / 1e6:.0f} MB at 2,000,000, {long / short:.2f}x",
            flush=True,
        )
