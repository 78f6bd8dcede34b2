"""How far the default's work spreads over workers, with LightGBM on tall tables.

python -m benchmarks.parallel DATA [PART]...
"""

import time
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks import tall
from benchmarks.common import run, seconds
from benchmarks.default import among
from featsift import FeatureSearch
from featsift.engine.backends.pool import Worker
from featsift.engine.worker import ItemTask, ScoreTask


def key_of(task):
    if isinstance(task, ItemTask):
        key = task.item.key()
        return key if isinstance(key, str) else (key[0], *(one.tobytes() for one in key[1:]))
    return (task.subsets[0].tobytes(), task.subsets.fold) if isinstance(task, ScoreTask) else None


def search(X, y, n_jobs, **options):
    model = tall.lightgbm(True)
    return FeatureSearch(model, scoring="neg_log_loss", n_jobs=n_jobs, backend="threads", **options).fit(X, y)


def chain(folder):
    """One worker records each task. Then the same search is answered by workers that sleep for those times.

    With a worker for every task, the time that it takes is the longest chain of dependent tasks.
    """
    tall.warm_up()
    (X, y, *_), recorded, real = tall.tall_set(folder, "flights"), {}, Worker.run

    def record(worker, task):
        recorded[key_of(task)] = found = real(worker, task)
        return found

    def sleep(worker, task):
        time.sleep(recorded[key_of(task)][1])
        return recorded[key_of(task)]

    with patch.object(Worker, "run", record):
        alone, first = seconds(partial(search, X, y, 1))
    work = sum(one[1] for one in recorded.values())
    print(f"{len(recorded)} tasks, {work:.0f} s of work, {alone:.0f} s with one worker")
    for count in (16, 256):
        with patch.object(Worker, "run", sleep):
            taken, again = seconds(partial(search, X, y, count))
        assert again.curve_ == first.curve_
        own = again._result().search_seconds
        print(
            f"{count} sleeping workers: {taken:.1f} s, {own:.1f} in the search: {work / own:.1f} times less"
        )


def two_workers(folder):
    tall.warm_up()
    for name in among(["nhanes", "flights"]):
        X, y, *_ = tall.tall_set(folder, name)
        for options in ({"n_features": 10}, {}):
            (one, first), (two, second) = (
                seconds(partial(search, X, y, count, **options)) for count in (1, 2)
            )
            assert np.array_equal(first.ranking_, second.ranking_)
            print(
                f"{name} {options}: {one:.1f} s, and {one / two:.2f} times faster with two workers",
                flush=True,
            )


if __name__ == "__main__":
    run(__doc__, {"chain": chain, "two-workers": two_workers})
