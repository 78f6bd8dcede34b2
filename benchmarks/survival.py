"""Survival targets beside scikit-survival: agreement, the speed of forward search, and held-out concordance."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from benchmarks.common import cpu_seconds, run
from featsift import FeatureSearch
from featsift.models.cox import Cox

COHORTS = ("mcl", "nsbcd")


def load(folder, name):
    frame = pd.read_parquet(folder / f"{name}.parquet")
    y = Surv.from_arrays(frame.pop("event").astype(bool), frame.pop("time"))
    return frame.to_numpy(dtype=float), y


def concordance(y, risks):
    return concordance_index_censored(y["event"], y["time"], risks)[0]


def agreement(folder):
    rng, worst = np.random.default_rng(0), np.zeros(2)
    for name in COHORTS:
        X, y = load(folder, name)
        for ties in ("breslow", "efron"):
            for alpha in (0.0, 0.1) * 10:
                Z = scale(X[:, rng.choice(X.shape[1], rng.integers(1, 13), replace=False)])
                ours, peer = Cox(alpha, ties).fit(Z, y), CoxPHSurvivalAnalysis(alpha, ties=ties).fit(Z, y)
                gaps = np.abs(ours.coef_ - peer.coef_).max(), abs(ours.score(Z, y) - peer.score(Z, y))
                worst = np.maximum(worst, gaps)
    print(f"Over 80 models, coefficients differ by at most {worst[0]:.1e}, concordance by {worst[1]:.1e}")


def forward(folder, steps=2):
    """One thread each. The peer is the same search with scikit-survival's model as the user's."""
    X, y = load(folder, "mcl")
    peer = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis(alpha=Cox().alpha))
    searches = [
        FeatureSearch(one, "forward", n_features=steps, n_jobs=1, backend="threads") for one in ("cox", peer)
    ]
    times = []
    for search in searches:
        search.fit(X[:, : steps + 1], y)  # loads the kernels
        times.append(cpu_seconds(partial(search.fit, X, y))[0])
    ours, theirs = searches
    same = "the same" if (ours.get_support() == theirs.get_support()).all() else "other"
    print(
        f"mcl, {steps} steps: {times[0]:.3f} s of CPU; peer: {times[1]:.1f} s; {times[1] / times[0]:,.0f} times; "
        f"{same} columns, scoring {ours.score_:.6f} and {theirs.score_:.6f}",
        flush=True,
    )


def default(X, y, X_test, seed):
    search = FeatureSearch(n_jobs=1, random_state=seed, refit=True).fit(X, y)
    return search.predict(X_test), search.get_support().sum()


def coxnet(X, y, X_test, seed):
    """The lasso penalty with the best 5-fold concordance, among those that keep a column."""
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    whole = CoxnetSurvivalAnalysis(l1_ratio=1.0, alpha_min_ratio=0.1, n_alphas=30).fit(X, y)
    scores = np.zeros(len(whole.alphas_))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y["event"]):
        model = CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=whole.alphas_).fit(X[train], y[train])
        risks = X[test] @ model.coef_
        scores += [
            concordance(y[test], risks[:, min(step, risks.shape[1] - 1)]) for step in range(len(scores))
        ]
    coef = whole.coef_[:, np.argmax(scores * whole.coef_.any(axis=0))]
    return X_test @ coef, np.count_nonzero(coef)


def held_out(folder, repeats=6):
    """Each method sees only the training rows of the same outer folds."""
    for name in COHORTS:
        X, y = load(folder, name)
        folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0).split(X, y["event"])
        trials = []
        for seed, (train, test) in enumerate(folds):
            found = [method(X[train], y[train], X[test], seed) for method in (default, coxnet)]
            trials.append([(concordance(y[test], risks), size) for risks, size in found])
        scores, sizes = np.transpose(trials)
        gains = scores[0] - scores[1]
        print(
            f"{name}, {len(gains)} folds: concordance {scores[0].mean():.3f} with {sizes[0].mean():.1f} columns; "
            f"Coxnet: {scores[1].mean():.3f} with {sizes[1].mean():.1f}; "
            f"difference {gains.mean():+.3f} ± {gains.std(ddof=1) / np.sqrt(len(gains)):.3f}",
            flush=True,
        )


PARTS = {"agreement": agreement, "forward": forward, "held-out": held_out}

if __name__ == "__main__":
    run(__doc__, PARTS)
