"""Wrapper searches beside scikit-learn's SequentialFeatureSelector and sklearn-genetic-opt, on the same cores."""

import sys
from functools import partial

import numpy as np
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import load, run, seconds
from benchmarks.plots import draw_ratios
from featsift import FeatureSearch
from featsift.strategies import Genetic

# Each model with its number of steps: 8, or fewer where the peer would take over five minutes.
MODELS = {
    "knn": (KNeighborsClassifier(), 8),
    "least-squares": (LinearRegression(), 8),
    "ridge": (Ridge(), 8),
    "lda": (LinearDiscriminantAnalysis(), 8),
    "naive-bayes": (GaussianNB(), 8),
    "logistic": (LogisticRegression(), 8),
    "svc": (SVC(), 3),
    "tree": (DecisionTreeClassifier(max_depth=2, random_state=0), 8),
}
COLUMNS = {"svc": 60}  # only the last so many, to keep the peer to a minute


def madelon(folder):
    """Standardised, with its whole numbers jittered so that no distances tie."""
    X, y = load(folder, "madelon_train")
    return scale(X + np.random.default_rng(0).uniform(-0.5, 0.5, X.shape)), y


def forward(name, folder):
    (X, y), (model, steps) = madelon(folder), MODELS[name]
    X = X[:, -COLUMNS.get(name, 0) :]
    ours = FeatureSearch(model, "forward", n_features=steps)

    def peer(n_jobs, width=X.shape[1], steps=steps):
        return SequentialFeatureSelector(model, n_features_to_select=steps, n_jobs=n_jobs).fit(
            X[:, :width], y
        )

    # The peer gets whichever is faster for it, all cores or one; the trial also starts its processes.
    n_jobs = min((1, -1), key=lambda n_jobs: seconds(partial(peer, n_jobs, 6, 2), 2)[0])
    peer_seconds, theirs = seconds(partial(peer, n_jobs))
    FeatureSearch(model, "forward", n_features=2).fit(X[:300, :60], y[:300])  # loads the kernels
    our_seconds = seconds(lambda: ours.fit(X, y), 1 if name in ("svc", "tree") else 5)[0]
    same = (ours.get_support() == theirs.get_support()).all()
    their_score = cross_val_score(model, theirs.transform(X), y).mean()
    answer = (
        "the same columns" if same else f"other columns, scoring {ours.score_:.4f} to its {their_score:.4f}"
    )
    print(
        f"{name}, {steps} steps among {X.shape[1]} columns, {ours.scorer_name_}: {our_seconds:.3f} s; "
        f"peer (n_jobs={n_jobs}): {peer_seconds:.1f} s; {peer_seconds / our_seconds:,.1f} times; {answer}",
        flush=True,
    )
    return peer_seconds / our_seconds


def every_model(folder):
    ratios = {name: forward(name, folder) for name in MODELS}
    draw_ratios(ratios, "forward", "times faster than SequentialFeatureSelector")


def genetic(folder):
    from sklearn_genetic import GAFeatureSelectionCV

    X, y = madelon(folder)
    peer = GAFeatureSelectionCV(
        KNeighborsClassifier(), cv=5, population_size=50, generations=4, n_jobs=-1, verbose=False
    )
    peer_seconds = seconds(lambda: peer.fit(X, y))[0]
    masks = np.array(peer.cv_results_["features"])
    peer_rate = len(np.unique(masks, axis=0)) / peer_seconds
    print(
        f"sklearn-genetic-opt: {peer_rate:.1f} subsets a second, of {masks.sum(axis=1).mean():.0f} features on average"
    )
    for label, strategy in (
        ("its defaults", Genetic()),
        ("subsets as large", Genetic(start_size=X.shape[1])),
    ):
        ours = FeatureSearch(KNeighborsClassifier(), strategy, max_evals=1000)
        rate = 1000 / seconds(partial(ours.fit, X, y), 2)[0]
        size = np.mean(ours.archive_["size"])
        print(
            f"genetic, {label}: {rate:.0f} a second, of {size:.0f} features; {rate / peer_rate:.1f} times",
            flush=True,
        )


def racing(folder):
    X, y = make_classification(75_000, 60, n_informative=8, n_redundant=4, flip_y=0.05, random_state=0)
    train, test = slice(50_000), slice(50_000, None)
    model, times = HistGradientBoostingClassifier(random_state=0), []
    for races in (True, False):  # without the surrogate, as for a model that is no tree ensemble
        search = FeatureSearch(
            model, "forward", n_features=5, scoring="roc_auc", racing=races, accelerate=False
        )
        times.append(seconds(partial(search.fit, X[train], y[train]))[0])
        model.fit(search.transform(X[train]), y[train])
        auc = roc_auc_score(y[test], model.decision_function(search.transform(X[test])))
        print(
            f"Boosting, 5 of 60 features, racing={races}: {times[-1]:.0f} s, held-out AUC {auc:.4f}",
            flush=True,
        )
    print(f"Racing is {times[1] / times[0]:.1f} times faster")


PARTS = {"forward": every_model, "genetic": genetic, "racing": racing}


if __name__ == "__main__":
    named = {
        name: partial(forward, name) for name in MODELS if name in sys.argv[2:]
    }  # one model's line alone
    run(__doc__, PARTS | named)
