"""Survival targets beside scikit-survival: agreement, and the speed of forward search."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sksurv.linear_model import CoxPHSurvivalAnalysis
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


PARTS = {"agreement": agreement, "forward": forward}

if __name__ == "__main__":
    run(__doc__, PARTS)
