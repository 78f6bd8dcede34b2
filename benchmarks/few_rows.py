"""Few rows and a known truth: the default and `fdr=0.1`, beside an F-test, the lasso and ipss.

Each of the first five parts takes 10 to 60 s of one core. ipss adds 3 s a seed on chain and over 10 s on
markers, so it runs on --peer-seeds only; give 30 for the full comparison. `others` takes 5 minutes.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from scipy.stats import false_discovery_control
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks import cohorts
from benchmarks.common import cpu_seconds
from featsift import FeatureSearch
from featsift.data.target import survival_values
from featsift.models.cox import Cox

RATE, NEW_ROWS = 0.1, 2000
OTHERS = {
    "four classes": cohorts.classes,
    "15% cases": partial(cohorts.markers, n=200, share=0.15, strength=1.4),
    "50 rows": partial(cohorts.markers, n=50, strength=2),
    "independent genes": partial(cohorts.markers, correlation=0),
    "long tails": cohorts.counts,
    "weights": cohorts.weighted,
    "repeated samples": cohorts.repeated,
    "visits": cohorts.visits,
    "chain at 0.8": partial(cohorts.chain, correlation=0.8),
    "one shared factor": cohorts.batch,
    "pathways": cohorts.pathway,
}


def model_of(y):
    return "cox" if y.dtype.names else "ridge" if y.dtype.kind == "f" else "logistic"


def ours(cohort, seed, model=None, **options):
    """The columns or clusters, apart from included ones, and whether there is signal."""
    search = FeatureSearch(
        model or model_of(cohort.y), include=cohort.include, n_jobs=1, random_state=seed, **options
    )
    search.fit(cohort.X, cohort.y, groups=cohort.groups, sample_weight=cohort.weights)
    chosen = np.setdiff1d(search.get_support(indices=True), cohort.include or [])
    return [
        one for one in search.clusters_ if one[0] in chosen
    ] if "fdr" in options else chosen, search.signal_


def f_test(cohort, seed):
    p_values = (f_regression if cohort.y.dtype.kind == "f" else f_classif)(cohort.X, cohort.y)[1]
    return np.setdiff1d(np.flatnonzero(false_discovery_control(p_values) <= RATE), cohort.include or []), None


def lasso(cohort, seed):
    return np.flatnonzero(LassoCV(alphas=20, eps=0.03, tol=1e-3).fit(cohort.X, cohort.y).coef_), None


def peer_ipss(cohort, seed):
    from ipss import ipss

    np.random.seed(seed)  # noqa: NPY002 (it takes no seed)
    q_values = ipss(cohort.X, cohort.y, selector="l1")["q_values"]
    return np.array([column for column, q in q_values.items() if q <= RATE], dtype=int), None


def truth(cohort, seed):
    return cohort.true, None


def new_score(cohort, new, columns):
    """AUC, accuracy, R² or concordance on new rows."""
    columns, kind = np.append(columns, cohort.include or []).astype(int), model_of(cohort.y)
    X, new_X = (one.X[:, columns] if len(columns) else np.ones((len(one.y), 1)) for one in (cohort, new))
    model = {"cox": Cox(), "ridge": Ridge(), "logistic": LogisticRegression()}[kind]
    model = make_pipeline(StandardScaler(), model).fit(X, cohort.y)
    if kind == "logistic" and cohort.y.max() == 1:
        return roc_auc_score(new.y, model.decision_function(new_X))
    return model.score(new_X, new.y)


def measure(method, draw, seeds, new):
    """A row for each seed: columns, false share, true ones, score, CPU seconds, signal, empty."""
    rows = []
    for seed in range(seeds):
        cohort = draw(np.random.default_rng(seed))
        seconds, (columns, signal) = cpu_seconds(partial(method, cohort, seed))
        size, true = len(columns), sum(np.isin(one, cohort.true).any() for one in columns)
        columns = [np.ravel(one)[0] for one in columns]
        score, signal = new_score(cohort, new, columns), np.nan if signal is None else signal
        rows.append([size, (size - true) / max(size, 1), true, score, seconds, signal, size == 0])
    return np.array(rows, dtype=float)


def compare(title, draw, seeds, methods, peer_seeds=0):
    print(f"\n{title}, {seeds} seeds\n{'':14}columns  false (SE)     true  score  CPU s  signal  empty")
    new, results = draw(np.random.default_rng(10**6), n=NEW_ROWS), {}
    methods = {
        "default": ours,
        "no model": partial(ours, model="auto"),
        "evidence": partial(ours, strategy="evidence"),
    } | {"fdr=0.1": partial(ours, fdr=RATE), **methods}
    for name, method in (methods | ({"ipss": peer_ipss} if peer_seeds else {})).items():
        results[name] = rows = measure(method, draw, peer_seeds if name == "ipss" else seeds, new)
        size, false, true, score, seconds, signal, empty = rows.mean(axis=0)
        print(
            f"{name:14}{size:7.1f}  {false:.3f} ({error(rows[:, 1]):.3f})  {true:4.1f}  {score:.3f}  "
            f"{seconds:5.2f}  {'' if np.isnan(signal) else f'{signal:.0%}':>6}  {empty:5.0%}",
            flush=True,
        )
    if peer_seeds:
        mine, peer = results["fdr=0.1"][:peer_seeds], results["ipss"]
        more = mine[:, 2] - peer[:, 2]
        print(
            f"On ipss's {peer_seeds} seeds, fdr=0.1 finds {more.mean():+.2f} true columns (SE {error(more):.2f}) "
            f"in {mine[:, 4].sum() / peer[:, 4].sum():.2f} of its CPU time"
        )


def error(values):
    return values.std(ddof=1) / np.sqrt(len(values))


def main():
    parts = ["markers", "noise", "chain", "survival", "covariates"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of: {', '.join(parts)}, others")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--peer-seeds", type=int, default=4, help="for ipss; 0 leaves it out")
    given = parser.parse_args()
    if unknown := set(given.parts) - {*parts, "others"}:
        parser.error(f"unknown part {unknown.pop()}")
    seeds, peer_seeds = given.seeds, min(given.peer_seeds, given.seeds)
    peers = {"F-test, BH": f_test, "true columns": truth}
    plans = {
        "markers": (peers, peer_seeds),
        "noise": ({"F-test, BH": f_test},),
        "chain": ({"lasso": lasso, **peers}, peer_seeds),
        "survival": ({"true columns": truth},),
        "covariates": ({"n_features=4": partial(ours, n_features=4), **peers},),
    }
    warnings.simplefilter("ignore")
    X = np.random.default_rng(0).normal(size=(60, 20))
    for y in (X[:, 0], (X[:, 0] > 0).astype(int), survival_values(X[:, 1] > -1, np.exp(X[:, 0]))):
        ours(cohorts.Cohort(X, y, np.array([0])), 0, fdr=RATE)  # loads the kernels
    for part in given.parts:
        if part == "others":
            for title, draw in OTHERS.items():
                compare(title, draw, seeds, peers)
        else:
            compare(part, getattr(cohorts, part), seeds, *plans[part])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
