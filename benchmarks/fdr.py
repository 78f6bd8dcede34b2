"""`fdr` and `all_relevant` on real matrices with planted truths. Times are CPU seconds of one thread.

    python -m benchmarks.fdr DATA [PART]...

SEEDS=5 runs fewer than 20 seeds, and SETS=a,b only those matrices. `boruta` needs the package of that name.
"""

import os
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import cohorts, tall
from benchmarks.common import run
from benchmarks.default import among, cohort
from benchmarks.tall import cpu
from featsift import FeatureSearch, Reducer
from featsift.data.target import survival_values

RATE, SEEDS = 0.1, int(os.environ.get("SEEDS", "20"))
BORUTA_SEEDS = 3  # it takes minutes for each
MATRICES = ("rnaseq", "dbcd", "breast_omics")
OTHER_MATRICES = ("covid", "speech", "riboflavin", "mcl", "srbct")
MODELS = {"classes": "logistic", "three classes": "logistic", "survival": "cox"}


def counts(folder):
    X = pd.read_parquet(folder / "cohorts" / "rnaseq.parquet")
    return X.drop(columns="study").to_numpy(float), pd.factorize(X["study"])[0]


def matrix(folder, name):
    if name != "rnaseq":
        X = cohort(folder, name)[0][:200]
        return X[:, X.std(axis=0) > 0]
    X = counts(folder)[0]
    return np.log2(1 + 1e6 * X / X.sum(axis=1, keepdims=True))


def planted(X, kind, rng, count=5, unequal=False):
    """A target of the standardised sum of some random columns, and those columns."""
    true = rng.choice(X.shape[1], count, replace=False)
    weights = rng.choice([-1, 1], count) * (0.6 ** np.arange(count) if unequal else 1)
    total, n = stats.zscore(stats.zscore(X[:, true]) @ weights), len(X)
    if kind == "survival":
        death, end = rng.exponential(size=n) * np.exp(-1.5 * total), rng.exponential(2, n)
        return survival_values(death < end, np.minimum(death, end)), true
    if "classes" in kind:
        return np.digitize(3 * total + rng.logistic(size=n), [0] if kind == "classes" else [-1.5, 1.5]), true
    y = 1.5 * total + (rng.standard_t(3, n) if kind == "long tails" else rng.normal(size=n))
    return np.exp(y) if kind == "skewed" else y, true


def search(model, seed, **options):
    return FeatureSearch(model, n_jobs=1, random_state=seed, **options)


def judged(clusters, true):
    """The false share, the true clusters, and the columns in all of them."""
    hits = sum(np.isin(one, true).any() for one in clusters)
    return [1 - hits / len(clusters) if clusters else 0, hits, len(clusters), sum(map(len, clusters))]


def needed(folder, names=MATRICES, kinds=("classes", "regression"), **design):
    lines = {}
    for name in among(names):
        X = matrix(folder, name)
        for kind in kinds:
            found = []
            for seed in range(SEEDS):
                y, true = planted(X, kind, np.random.default_rng(seed), **design)
                seconds, fitted = cpu(partial(search(MODELS.get(kind, "ridge"), seed, fdr=RATE).fit, X, y))
                found.append([*judged(fitted.clusters_, true), seconds])
            false, hits, clusters, columns, _ = np.mean(found, axis=0)
            times = np.array(found)[1:, -1]  # the first loads the kernels
            lines[name, kind] = [false, hits, columns / max(clusters, 1e-9), times.mean(), times.max()]
    table = pd.DataFrame(lines, index=["false", "true clusters", "their size", "CPU", "most CPU"]).T
    table.loc[("mean", ""), :] = table.mean()
    print(design or "", table.round(2).to_string(), flush=True)


def designs(folder):
    for design in ({"count": 1}, {"count": 20}, {"count": 50}, {"unequal": True}):
        needed(folder, **design)


def related(folder, names=MATRICES):
    """Sixty columns are shifted by 0.7 of their deviation, in shuffled classes or in the second of each pair."""
    for name in among(names):
        X = matrix(folder, name)
        half = len(X) // 2
        for is_paired in (False, True):
            found = []
            for seed in range(SEEDS):
                rng = np.random.default_rng(seed)
                true, rows = rng.choice(X.shape[1], 60, replace=False), rng.permutation(len(X))
                Z, y, groups = X[rows[: 2 * half]], np.arange(2 * half) // half, np.tile(np.arange(half), 2)
                if is_paired:  # each patient has a level of each gene
                    Z = Z + X[rng.permutation(len(X))[groups]]
                Z[:, true] += 0.7 * X[:, true].std(axis=0) * y[:, None]
                test = stats.ttest_rel if is_paired else stats.ttest_ind
                p_values = np.nan_to_num(test(Z[:half], Z[half:]).pvalue, nan=1)
                theirs = np.flatnonzero(stats.false_discovery_control(p_values) <= RATE)
                fitted = search("logistic", seed, all_relevant=True).fit(
                    Z, y, groups=groups if is_paired else None
                )
                found.append([judged(one, true)[:2] for one in (fitted.clusters_, theirs[:, None].tolist())])
            text = "featsift {:.3f} false, {:.1f} of 60; t-test {:.3f}, {:.1f}".format(
                *np.mean(found, axis=0).ravel()
            )
            print(f"{name}{', paired' * is_paired}: {text}", flush=True)


def copies_and_xor(rng, n_rows=5000, width=60):
    """Five causes, two noisy copies of each, and an XOR pair: the first 17 columns."""
    X = rng.normal(size=(n_rows, width))
    X[:, 5:15] += np.tile(X[:, :5], 2)
    latent = X[:, :5] @ np.linspace(1, 0.2, 5) + np.sign(X[:, 15] * X[:, 16]) + rng.logistic(size=n_rows)
    return X, (latent > 0).astype(int), np.arange(17)


def boruta(_):
    from boruta import BorutaPy
    from sklearn.ensemble import RandomForestClassifier

    def ours(X, y, seed):
        return search(tall.lightgbm(True), seed, all_relevant=True).fit(X, y).get_support()

    def theirs(X, y, seed):
        return (
            BorutaPy(RandomForestClassifier(max_depth=5), n_estimators="auto", random_state=seed)
            .fit(X, y)
            .support_
        )

    ours(*copies_and_xor(np.random.default_rng(0), 300)[:2], 0)  # loads the kernels
    for label, method in (("featsift", ours), ("BorutaPy", theirs)):
        found = []
        for seed in range(SEEDS if method is ours else min(SEEDS, BORUTA_SEEDS)):
            X, y, true = copies_and_xor(np.random.default_rng(seed))
            seconds, mask = cpu(partial(method, X, y, seed))
            found.append([mask[true].sum(), mask.sum() - mask[true].sum(), seconds])
        for count in sorted({min(BORUTA_SEEDS, len(found)), len(found)}):
            text = "{:.1f} of 17 true, {:.2f} false, {:.1f} s".format(*np.mean(found[:count], axis=0))
            print(f"{label}, {count} seeds: {text}", flush=True)


def seeds(folder):
    X, y, _ = cohort(folder, "dbcd")
    for label, options in (("fdr", {"fdr": RATE}), ("all_relevant", {"all_relevant": True})):
        for target, model in ((y, "cox"), (y["event"], "logistic")):
            sizes = [len(search(model, seed, **options).fit(X, target).clusters_) for seed in range(4)]
            print(f"dbcd, {label}, {model}: lists of {sizes}", flush=True)


def nulls(folder):
    """In how many of twice as many runs there is a finding, and signal, where there is no biology."""
    raw, study = counts(folder)
    logs = matrix(folder, "rnaseq")

    def depth(rng, every=2):
        y = (rng.permutation(len(raw)) % every == 0).astype(int)
        return rng.binomial(raw.astype(np.int64), 1 - y[:, None] / 2), y, "logistic", {}

    def logged_depth(rng):
        return *depth(rng)[:3], {"stages": Reducer("log-cpm")}

    def real_batch(rng):
        return (
            np.column_stack([study, logs]),
            rng.normal(size=len(raw)) * (1 + 2 * study),
            "ridge",
            {"include": [0]},
        )

    def small_batch(rng):
        batch = np.arange(150) < 30
        X, y = (one * (1 + 2 * batch) for one in (cohorts.genes(rng, 150).T, rng.normal(size=150)))
        return np.column_stack([batch, X.T]), y, "ridge", {"include": [0]}

    draws = {
        "depth": depth,
        "depth of a few": partial(depth, every=6),
        "depth with log-cpm": logged_depth,
        "study": real_batch,
        "small batch": small_batch,
    }
    asked = {"fdr": {"fdr": RATE}, "all_relevant": {"all_relevant": True}, "default": {}}
    for name in among(draws):
        for label, options in asked.items():
            found = []
            for seed in range(2 * SEEDS):
                X, y, model, own = draws[name](np.random.default_rng(seed))
                fitted = search(model, seed, **options, **own).fit(X, y)
                found.append([fitted.get_support().sum() > len(own.get("include", ())), fitted.signal_])
            lists, signals = np.sum(found, axis=0)
            listed = f"a finding in {lists} and " if options else ""
            print(f"{name}, {label}: {listed}signal in {signals} of {len(found)}", flush=True)


if __name__ == "__main__":
    run(
        __doc__,
        {
            "needed": needed,
            "designs": designs,
            "targets": partial(needed, kinds=("survival", "three classes", "skewed", "long tails")),
            "other-needed": partial(needed, names=OTHER_MATRICES),
            "related": related,
            "other-related": partial(related, names=OTHER_MATRICES),
            "boruta": boruta,
            "seeds": seeds,
            "nulls": nulls,
        },
    )
