"""Time and peak memory at ten times the rows and at ten times the columns."""

import time
from functools import partial

from sklearn.datasets import make_classification

from benchmarks.common import in_child, memory_bytes, run
from featsift import FeatureSearch

ROWS, COLUMNS = 2000, 200
SEARCHES = {
    "fuse": {"strategy": "fuse", "estimator": "knn", "max_evals": 50_000},
    "forward-logistic": {"strategy": "forward", "estimator": "logistic"},
    "forward-knn": {"strategy": "forward", "estimator": "knn"},
    "auto": {},
}


def cost(settings, n_rows, n_columns):
    """Seconds, and the megabytes that the search adds to a process that holds the table and the kernels."""
    X, y = make_classification(n_rows, n_columns, n_informative=8, random_state=0)
    search = FeatureSearch(n_features=8, backend="threads", random_state=0, **settings)
    search.fit(X[:600, :100], y[:600])
    with open("/proc/self/clear_refs", "w") as peak:  # Linux: start the peak afresh
        peak.write("5")
    before, started = memory_bytes(peak=False), time.perf_counter()
    search.fit(X, y)
    elapsed = time.perf_counter() - started
    return elapsed, (memory_bytes() - before) / 1e6


def growth(name):
    first = None
    for shape in ((ROWS, COLUMNS), (10 * ROWS, COLUMNS), (ROWS, 10 * COLUMNS)):
        elapsed, megabytes = in_child(cost, SEARCHES[name], *shape)
        first = first or elapsed
        print(
            f"{name}, {shape[0]:,} x {shape[1]:,} ({8e-6 * shape[0] * shape[1]:.0f} MB): {elapsed:.2f} s "
            f"({elapsed / first:.1f} times), {megabytes:.0f} MB more",
            flush=True,
        )


if __name__ == "__main__":
    run(__doc__, {name: partial(growth, name) for name in SEARCHES}, needs_data=False)
