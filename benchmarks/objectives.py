"""Ranking, counts and time series. Times are CPU seconds of one thread.

    python -m benchmarks.objectives DATA [PART]...

DATA/objectives holds movies.parquet and rodents.parquet.
"""

from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMRanker
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.metrics import mean_poisson_deviance, ndcg_score
from sklearn.model_selection import TimeSeriesSplit

from benchmarks import tall
from benchmarks.common import run
from benchmarks.tall import cpu
from featsift import FeatureSearch

RUNS, WINDOW = 40, 20


def elimination(fit, width):
    """Each set of columns with its fit, while the fifth with the least gain is dropped."""
    kept = np.arange(width)
    while len(kept):
        yield kept, (fitted := fit(kept))
        kept = np.sort(kept[np.argsort(-fitted.feature_importances_, kind="stable")[: len(kept) * 4 // 5]])


def gain_rfe(fit, width, size):
    kept = np.arange(width)
    while len(kept) > size:
        order = np.argsort(-fit(kept).feature_importances_, kind="stable")
        kept = np.sort(kept[order[: max(size, len(kept) * 4 // 5)]])
    return kept


def selected(model, X, y, seed=0, n_features=None, **roles):
    search = FeatureSearch(model, n_features=n_features, n_jobs=1, random_state=seed)
    return search.fit(X, y, **roles).get_support(indices=True)


def movies(folder, trained=0):
    """The queries with the remainder `trained` train, and the others test."""
    X = pd.read_parquet(folder / "objectives" / "movies.parquet").sort_values("query", kind="stable")
    y, query = X.pop("target").to_numpy(), X.pop("query").to_numpy()
    model, train = LGBMRanker(**tall.lightgbm(False).get_params()), query % 2 == trained

    def fit(columns):
        return clone(model).fit(
            X.iloc[train, columns], y[train], group=np.unique(query[train], return_counts=True)[1]
        )

    def ndcg(columns):
        scores = fit(columns).predict(X.iloc[:, columns])
        each = [own for one in np.unique(query[~train]) if (own := query == one).sum() > 1 and y[own].any()]
        return np.mean([ndcg_score([2.0 ** y[own] - 1], [scores[own]], k=10) for own in each])

    ours = partial(selected, model, X[train], y[train], groups=query[train])
    selected(model, X[:2000], y[:2000], 0, 5, groups=query[:2000])  # loads the kernels
    seconds, columns = cpu(partial(gain_rfe, fit, X.shape[1], 5))
    print(
        f"All columns {ndcg(np.arange(X.shape[1])):.4f}; gain RFE's five {ndcg(columns):.4f} in {seconds:.1f} s"
    )
    for size in (5, None):
        found = [cpu(partial(ours, seed, size)) for seed in range(3)]
        scores = np.array([ndcg(columns) for _, columns in found])
        print(
            f"n_features={size}: {scores.mean():.4f} {scores.round(4)}, {[len(one) for _, one in found]} columns, "
            f"{np.mean([one for one, _ in found]):.1f} s",
            flush=True,
        )


def rodents(folder):
    X = pd.read_parquet(folder / "objectives" / "rodents.parquet")
    y, date, weights = (X.pop(name).to_numpy() for name in ("target", "date", "weight"))
    model, past = tall.lightgbm(False).set_params(objective="poisson"), pd.DatetimeIndex(date).year < 1998

    def fit(rows, columns):
        return clone(model).fit(X.iloc[rows, columns], y[rows], sample_weight=weights[rows])

    def deviance(fitted, rows, columns):
        return mean_poisson_deviance(
            y[rows], fitted.predict(X.iloc[rows, columns]), sample_weight=weights[rows]
        )

    def rfecv():
        losses, months = {}, np.unique(date[past])
        for train, test in (
            [np.isin(date, months[one]) for one in fold] for fold in TimeSeriesSplit(5).split(months)
        ):
            for kept, fitted in elimination(partial(fit, train), X.shape[1]):
                losses[len(kept)] = losses.get(len(kept), 0) + deviance(fitted, test, kept)
        return gain_rfe(partial(fit, past), X.shape[1], min(losses, key=losses.get))

    ours = partial(selected, model, X[past], y[past], time=date[past], sample_weight=weights[past])
    selected(model, X[:2000], y[:2000], 0, 5)  # loads the kernels
    methods = {"All columns": partial(np.arange, X.shape[1]), "RFECV": rfecv}
    for label, method in (
        methods | {f"featsift, seed {seed}": partial(ours, seed) for seed in range(3)}
    ).items():
        seconds, columns = cpu(method)
        loss = deviance(fit(past, columns), ~past, columns)
        print(f"{label}: deviance {loss:.4f}, {len(columns)} columns, {seconds:.1f} s", flush=True)


def smooth(rng, kind, n_rows=600, width=30):
    """Independent series, of which the last is the target's noise."""
    noise = rng.normal(size=(n_rows + WINDOW, width + 1))
    series = noise.cumsum(axis=0) if kind == "random walks" else lfilter(np.ones(WINDOW), 1, noise, axis=0)
    return series[WINDOW:, :-1], series[WINDOW:, -1]


def series(_, kind):
    """The cause is a series three steps before, which is a column. It is half as strong as the noise."""
    options = {"cv": TimeSeriesSplit(gap=WINDOW)} if kind == "moving averages" else {}
    asked = {"default": {}, "fdr": {"fdr": 0.1}, "all_relevant": {"all_relevant": True}}
    for label, model, more in [
        *((key, "ridge", one) for key, one in asked.items()),
        ("no model", None, {}),
    ]:
        found = []
        for seed in range(RUNS):
            X, y = smooth(np.random.default_rng(seed), kind)
            X, y = np.column_stack([X[:-3, 0], X[3:]]), y[3:]
            fit = partial(
                FeatureSearch(model, n_jobs=1, **options, **more).fit,
                time=None if options else np.arange(len(y)),
            )
            null = fit(X, y)
            found.append([null.signal_, null.get_support().any()])
            planted = fit(X, y + 0.5 * X[:, 0])
            found[-1] += [planted.signal_ and planted.get_support()[0], planted.get_support()[1:].sum()]
        signals, lists, hits, others = np.sum(found, axis=0)
        listed = f" and a list in {lists}" if more else ""
        cause = f"the cause in {hits}, with {others / RUNS:.1f} others"
        print(f"{kind}, {label}: signal in {signals}{listed} of {RUNS}; {cause}", flush=True)


if __name__ == "__main__":
    run(
        __doc__,
        {
            "movies": movies,
            "other-movies": partial(movies, trained=1),
            "rodents": rodents,
            "walks": partial(series, kind="random walks"),
            "averages": partial(series, kind="moving averages"),
        },
    )
