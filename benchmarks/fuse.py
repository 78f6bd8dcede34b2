"""FUSE: an iteration beside scikit-learn and beside BLAS, two workers beside one, what it finds, its memory."""

import contextlib
import io
import json
import tempfile

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.common import in_child, load, madelon_relevant, memory_bytes, run, seconds
from featsift import FeatureSearch
from featsift.cli.app import app
from featsift.strategies import FUSE, RandRave

QUERIES, FEATURES, NEIGHBOURS = 50, 40, 5


def fit(X, y, strategy="fuse", **settings):
    search = FeatureSearch("knn", strategy, n_features=20, **settings).fit(X, y)
    return search, search._selection.result.search_seconds


def scikit_learn_reward(X, y, rng):
    points, rows = (
        X[:, rng.choice(X.shape[1], FEATURES, replace=False)],
        rng.choice(len(X), QUERIES, replace=False),
    )
    nearest = (
        NearestNeighbors(n_neighbors=NEIGHBOURS + 1)
        .fit(points)
        .kneighbors(points[rows], return_distance=False)
    )
    return roc_auc_score(y[rows], y[nearest[:, 1:]].sum(axis=1))


def iteration(folder):
    X, y = load(folder, "madelon_train")
    Z, rng = np.asfortranarray(scale(X)), np.random.default_rng(0)
    left, right = (
        rng.normal(size=shape).astype(np.float32) for shape in ((QUERIES, FEATURES), (FEATURES, len(X)))
    )
    product = np.empty((QUERIES, len(X)), np.float32)
    with threadpool_limits(1):
        peer = seconds(lambda: [scikit_learn_reward(Z, y, rng) for _ in range(200)], 3)[0] / 200
        blas = seconds(lambda: [np.matmul(left, right, out=product) for _ in range(2000)], 3)[0] / 2000
    print(f"scikit-learn's reward: {peer * 1e6:.0f} µs; the float32 product: {blas * 1e6:.0f} µs")
    for label, strategy in (("fuse", "fuse"), ("always 40 features", RandRave(size=FEATURES))):
        ours = min(fit(X, y, strategy, max_evals=40_000, n_jobs=1)[1] for _ in range(2)) / 40_000
        print(
            f"A whole iteration on one core, {label}: {ours * 1e6:.0f} µs, {peer / ours:.1f} times faster than "
            f"scikit-learn, {ours / blas:.2f} times the product",
            flush=True,
        )


def workers(folder):
    X, y = load(folder, "madelon_train")
    answers = set()
    for backend in ("threads", "ray"):
        times = []
        for n_jobs in (1, 2):
            search, elapsed = fit(X, y, max_evals=100_000, backend=backend, n_jobs=n_jobs)
            times.append(elapsed)
            answers.add((search.score_, *search.ranking_))
        print(
            f"100,000 iterations on {backend}: {times[0]:.1f} s, and {times[1]:.1f} s on two workers: "
            f"{times[0] / times[1]:.2f} times",
            flush=True,
        )
    print(f"Distinct rankings and scores among those four runs: {len(answers)}")


def recovery(folder):
    (X, y), relevant = load(folder, "madelon_train"), list(madelon_relevant(folder))
    for budget in (20_000, 200_000):
        searches = (fit(X, y, max_evals=budget, random_state=seed)[0] for seed in range(3))
        hits = [int((search.ranking_[relevant] <= 20).sum()) for search in searches]
        print(
            f"Relevant columns in Madelon's top 20 after {budget:,} iterations, seeds 0 to 2: {hits}",
            flush=True,
        )


def pair(folder):
    for q_rule, budget in (("rows", 200_000), ("rows", 30_000), ("width", 30_000)):
        found = 0
        for seed in range(10):
            X = np.random.default_rng(seed).normal(size=(2000, 500))
            search = FeatureSearch(
                "knn", FUSE(q_rule=q_rule), max_features=10, max_evals=budget, random_state=seed
            )
            found += search.fit(X, X[:, 7] * X[:, 311] > 0).get_support(indices=True).tolist() == [7, 311]
        print(
            f"Exactly the XOR pair among 500 columns, {q_rule=}, {budget:,} iterations: {found} of 10 seeds",
            flush=True,
        )


def select(path, strategy):
    """The search's seconds and the peak memory of the whole command, report included."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()) as printed:
        words = f"--target target --strategy {strategy} --max-evals 200000 --json --out {scratch}/run"
        app(["select", str(path), *words.split()], standalone_mode=False)
    return json.loads(printed.getvalue())["search_seconds"], memory_bytes()


def memory(folder):
    for strategy in ("fuse", "c-fuse"):
        elapsed, peak = in_child(select, folder / "arcene_train.parquet", strategy)
        print(f"200,000 iterations of {strategy} on Arcene: {elapsed:.1f} s, at most {peak / 1e6:.0f} MB")


PARTS = {"iteration": iteration, "workers": workers, "recovery": recovery, "pair": pair, "memory": memory}

if __name__ == "__main__":
    run(__doc__, PARTS)
