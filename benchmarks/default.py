"""The default, with no size given, beside the usual peers. Each has one thread, and times are CPU seconds.

    python -m benchmarks.default DATA [PART]...

`cohorts` needs python-glmnet. SETS=a,b runs only those sets, and SHUFFLES=3,4 other outer folds.
"""

import os
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import get_scorer, log_loss, roc_auc_score
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.preprocessing import StandardScaler

from benchmarks import cohorts, tall
from benchmarks.common import run
from benchmarks.tall import cpu
from featsift import FeatureSearch
from featsift.data.target import survival_values
from featsift.stats.concordance import concordance

COHORTS = ("microbiome", "cervical", "breast_omics", "covid", "speech", "colon", "arcene_train")
OTHER_COHORTS = ("srbct", "sonar", "ionosphere", "musk1")
TALL = ("flights", "bankruptcy", "insurance", "optdigits", "nhanes", "blogfeedback", "flights 1%")
OTHER_TALL = ("diabetes130", "covertype", "pol")


def among(names):
    return os.environ["SETS"].split(",") if "SETS" in os.environ else names


def default(model=None, **options):
    return FeatureSearch(model, n_jobs=1, random_state=0, **options)


def cohort(folder, name):
    """X, y and the groups."""
    path = folder / "cohorts" / f"{name}.parquet"
    X = pd.read_parquet(path if path.exists() else folder / path.name)
    groups = X.pop("group").to_numpy() if "group" in X else None
    if "event" in X:
        y = survival_values(X.pop("event").to_numpy(), X.pop("time").to_numpy())
    else:
        y = np.unique(X.pop("target"), return_inverse=True)[1]
    X = X.select_dtypes("number").astype(float)
    return X.fillna(X.mean()).to_numpy(), y, groups


def glmnet(alpha, X, y, groups):
    from glmnet import LogitNet

    model = LogitNet(alpha, n_splits=5, scoring="log_loss", cut_point=0, random_state=0).fit(
        X, y, groups=groups
    )
    return model, np.count_nonzero(model.coef_.any(axis=0)), np.nan


def ours(X, y, groups):
    search = default(refit=True).fit(X, y, groups=groups)
    return search, search.get_support().sum(), search.expected_score_


def real_cohorts(folder, names=COHORTS):
    methods = {"lasso": partial(glmnet, 1.0), "elastic net": partial(glmnet, 0.5), "featsift": ours}
    methods = {"featsift": ours} if os.environ.get("ALONE") else methods
    ours(*cohorts.markers(np.random.default_rng(0), width=200)[:2], None)  # loads the kernels
    lines = {}
    for name in among(names):
        (X, y, groups), found = cohort(folder, name), {label: [] for label in methods}
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        for shuffle in map(int, os.environ.get("SHUFFLES", "1,2").split(",")):
            for train, test in kind(5, shuffle=True, random_state=shuffle).split(X, y, groups):
                for label, method in methods.items():
                    given = X[train], y[train], None if groups is None else groups[train]
                    seconds, (model, size, expected) = cpu(partial(method, *given))
                    if y.max() == 1:
                        score = roc_auc_score(y[test], model.predict_proba(X[test])[:, 1])
                    else:
                        hits = model.predict(X[test]) == y[test]
                        score = np.mean([hits[y[test] == one].mean() for one in np.unique(y[test])])
                    found[label].append([score, size, seconds, expected])
        lines[name] = np.concatenate([np.mean(one, axis=0) for one in found.values()])
    columns = pd.MultiIndex.from_product([methods, ["score", "columns", "CPU", "expected"]])
    table = pd.DataFrame(lines, index=columns).T.dropna(axis=1)
    table["featsift", "off by"] = (table["featsift", "expected"] - table["featsift", "score"]).abs()
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


def coxnet(X, y):
    """Its lasso, with the penalty of the best concordance in five folds. Gives the weights."""
    from sksurv.linear_model import CoxnetSurvivalAnalysis

    whole = CoxnetSurvivalAnalysis(l1_ratio=1.0, n_alphas=30, alpha_min_ratio=0.2).fit(X, y)
    scores = np.zeros(len(whole.alphas_))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y["event"]):
        model = CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=whole.alphas_).fit(X[train], y[train])
        scores += [concordance(y[test], model.predict(X[test], alpha=one)) for one in whole.alphas_]
    return whole.coef_[:, scores.argmax()]


def survival(folder):
    for name in among(["dbcd", "mcl", "nsbcd"]):
        (X, y, _), found = cohort(folder, name), []
        for shuffle in map(int, os.environ.get("SHUFFLES", "1,2").split(",")):
            for train, test in StratifiedKFold(5, shuffle=True, random_state=shuffle).split(X, y["event"]):
                Z = StandardScaler().fit(X[train]).transform(X)
                weights, (search, size, expected) = coxnet(Z[train], y[train]), ours(X[train], y[train], None)
                peer = concordance(y[test], Z[test] @ weights), np.count_nonzero(weights)
                found.append([*peer, search.score(X[test], y[test]), size, expected])
        text = "Coxnet's lasso {:.3f} with {:.0f} genes; featsift {:.3f} with {:.0f}, and expected {:.3f}"
        print(f"{name}:", text.format(*np.mean(found, axis=0)), flush=True)


def thinned(y):
    """Which rows to keep for 1% of positives."""
    return (y == 0) | (np.random.default_rng(0).random(len(y)) < (y == 0).sum() / 99 / y.sum())


def tall_set(folder, name):
    if name != "flights 1%":
        return tall.tall_set(folder, name)
    X, y, X_test, y_test = tall.tall_set(folder, "flights")
    X, y = pd.concat([X, X_test]), np.append(y, y_test)
    kept = thinned(y)
    return X[kept][:20_000], y[kept][:20_000], X[kept][20_000:], y[kept][20_000:]


def rfecv(model, scoring, X, y):
    """In each of five folds, drop the fifth with the least gain again and again. Take the size of least loss."""
    scores = {}
    for train, test in (StratifiedKFold if scoring == "neg_log_loss" else KFold)(5).split(X, y):
        kept = np.arange(X.shape[1])
        while len(kept):
            fitted = clone(model).fit(X.iloc[train, kept], y[train])
            scores[len(kept)] = scores.get(len(kept), 0) + get_scorer(scoring)(
                fitted, X.iloc[test, kept], y[test]
            )
            kept = np.sort(
                kept[np.argsort(-fitted.feature_importances_, kind="stable")[: len(kept) * 4 // 5]]
            )
    return tall.gain_rfe(model, X, y, max(scores, key=scores.get))


def tall_tables(folder, names=TALL):
    tall.warm_up()
    lines = {}
    for name in among(names):
        (X, y, *test), classes = tall_set(folder, name), tall.ALL_SETS[name.split()[0]]
        model, scoring = tall.lightgbm(classes), "neg_log_loss" if classes else "neg_mean_squared_error"
        theirs, by_peer = cpu(partial(rfecv, model, scoring, X, y))
        own, chosen = cpu(partial(tall.selected, model, X, y, scoring=scoring))
        skills = [tall.skill(model, scoring, one, X, y, *test) for one in (np.s_[:], by_peer, chosen)]
        lines[name] = [
            *skills,
            skills[2] - max(skills[:2]),
            len(by_peer),
            len(chosen),
            theirs,
            own,
            own / theirs,
        ]
        print(name, np.round(lines[name], 2).tolist(), flush=True)
    labels = ["all", "RFECV", "featsift", "lead", "RFECV's", "columns", "RFECV's CPU", "CPU", "ratio"]
    table = pd.DataFrame(lines, index=labels).T
    share = np.exp(np.log(table["columns"] / table["RFECV's"]).mean())
    table.loc["mean"] = table.mean()
    print(table.round(2).to_string(), f"Columns, RFECV = 1: {share:.2f} (geometric mean)", sep="\n")


def rare(folder):
    """Positives thinned to 1% for training. All other rows test, weighted to 1%, so a few do not decide."""
    tall.warm_up()
    model = tall.lightgbm(True)
    for name in among(["flights", "nhanes", "blogfeedback"]):
        X, y, X_test, y_test = tall.tall_set(folder, name)
        X, y = pd.concat([X, X_test]), np.append(y, y_test) > np.median(np.append(y, y_test))
        kept = np.flatnonzero(thinned(y))
        train = kept[: min(20_000, 2 * len(kept) // 3)]
        test = np.setdiff1d(np.arange(len(y)), train)
        weights = np.where(y[test], (~y[test]).sum() / 99 / y[test].sum(), 1)
        loss, given = partial(log_loss, y[test], sample_weight=weights), (X.iloc[train], y[train])
        for label, columns in (
            ("all", np.arange(X.shape[1])),
            ("RFECV", rfecv(model, "neg_log_loss", *given)),
            ("featsift", tall.selected(model, *given, scoring="neg_log_loss")),
        ):
            chances = clone(model).fit(X.iloc[train, columns], y[train]).predict_proba(X.iloc[test, columns])
            skill = 100 * (1 - loss(chances) / loss(np.full(len(test), y[train].mean())))
            print(f"{name}, {label}: {skill:.1f} with {len(columns)} columns", flush=True)


def tolerance(folder):
    X, y, X_test, y_test = tall.tall_set(folder, "flights")
    X, y, usual = X[:15_000], y[:15_000], tall.lightgbm(True)
    light = clone(usual).set_params(n_estimators=60, num_leaves=15, learning_rate=0.12, max_bin=63)
    for name, model, cv in (("usual", usual, 5), ("light", light, 3)):
        chosen = tall.selected(model, X, y, scoring="roc_auc", tolerance=0.002, cv=cv)
        whole, own = (
            get_scorer("roc_auc")(clone(model).fit(X.iloc[:, one], y), X_test.iloc[:, one], y_test)
            for one in (np.s_[:], chosen)
        )
        print(f"{name}: {len(chosen)} columns lose {whole - own:.4f} of AUC on new rows", flush=True)


def shape(name, width, seed, n_rows=1000):
    """X, y and the true columns. The first four are those of Passemiers et al. 2023."""
    rng = np.random.default_rng(seed)
    x = rng.random((width, n_rows))
    off_ring, cross = np.abs(np.hypot(x[0] - 0.5, x[1] - 0.5) - 0.35), (x[2] - 0.5) * (0.5 - x[3])
    high = x[4] + x[5] + rng.normal(0, 0.2, n_rows) >= 1.4074
    y, count = {
        "ring": (off_ring <= 0.1151, 2),
        "xor": ((x[0] > 0.5) != (x[1] > 0.5), 2),
        "ring+xor": ((off_ring <= 0.0704) | (cross >= 0.0337), 4),
        "ring+xor+sum": ((off_ring <= 0.0479) | (cross >= 0.0598) | high, 6),
        "parity": ((x[:3] > 0.5).sum(axis=0) % 2 == 1, 3),
        "chessboard": (np.floor(3 * x[:2]).sum(axis=0) % 2 == 1, 2),
        "stripes": (np.sin(12 * (x[0] + x[1])) > 0, 2),
        "ball": (np.square(x[:4] - 0.5).sum(axis=0) < 0.32, 4),
        "ripple": (np.cos(15 * off_ring) + 0.5 * rng.normal(size=n_rows), 2),
    }[name]
    order = rng.permutation(width)
    return x[order].T, y, np.flatnonzero(order < count)


def shapes(_, names=("ring", "xor", "ring+xor", "ring+xor+sum", "parity")):
    default().fit(*shape("xor", 8, 0)[:2])  # loads the kernels
    found = []
    for name in among(names):
        for width in (32, 256, 2048)[: 2 if name == "parity" else 3]:
            X, y, true = shape(name, width, int(os.environ.get("SHUFFLES", "0")))
            seconds, search = cpu(partial(default().fit, X, y))
            chosen = search.get_support(indices=True)
            hits = np.isin(chosen, true).sum()
            found.append([hits / len(true), 1 - hits / len(chosen), seconds])
            print(
                f"{name:14}{width:5}: {hits} of {len(true)} true, {len(chosen)} chosen, {seconds:.1f} s",
                flush=True,
            )
    print("Found {:.0%} of the true columns; {:.0%} false; {:.1f} s a run".format(*np.mean(found, axis=0)))


def noise(_):
    draws = {
        "150 x 2,000": (40, lambda rng: cohorts.noise(rng)[:2], 0.5),
        "300 x 30": (30, lambda rng: (rng.normal(size=(300, 30)), rng.integers(2, size=300)), 0.5),
        "1,000 x 100": (10, lambda rng: (rng.normal(size=(1000, 100)), rng.integers(2, size=1000)), 0.5),
        "regression, 100 x 1,000": (30, lambda rng: (rng.normal(size=(100, 1000)), rng.normal(size=100)), 0),
        "survival, 200 x 2,000": (20, lambda rng: cohorts.survival(rng, strength=0)[:2], 0.5),
    }
    for name, (count, draw, chance) in draws.items():
        each = [default().fit(*draw(np.random.default_rng(seed))) for seed in range(count)]
        expected, signal = np.mean([[one.expected_score_, one.signal_] for one in each], axis=0)
        print(
            f"{name}: expected {expected:.3f} (chance {chance}); signal in {signal:.0%} of {count}",
            flush=True,
        )


def growth(_):
    """Ten times the levels of twelve categories, or the classes."""

    def seconds(levels, classes):
        rng = np.random.default_rng(0)
        codes, numbers = rng.integers(levels, size=(12, 2000)), rng.normal(size=(2000, 12))
        X = (
            pd.DataFrame(codes.T)
            .astype("category")
            .add_prefix("c")
            .join(pd.DataFrame(numbers).add_prefix("x"))
        )
        latent = rng.normal(size=levels)[codes[0]] + numbers[:, 0] + rng.normal(size=2000) / 2
        return cpu(partial(default().fit, X, pd.qcut(latent, classes, labels=False)))[0]

    seconds(3, 3)
    base = seconds(10, 2)
    print(f"2,000 rows, 10 levels, 2 classes: {base:.1f} s. 100 levels: {seconds(100, 2) / base:.1f} times")
    for few in (2, 5):
        print(
            f"{10 * few} classes beside {few}: {seconds(10, 10 * few) / seconds(10, few):.1f} times",
            flush=True,
        )


if __name__ == "__main__":
    run(
        __doc__,
        {
            "cohorts": real_cohorts,
            "other-cohorts": partial(real_cohorts, names=OTHER_COHORTS),
            "survival": survival,
            "tall": tall_tables,
            "other-tall": partial(tall_tables, names=OTHER_TALL),
            "rare": rare,
            "tolerance": tolerance,
            "shapes": shapes,
            "other-shapes": partial(shapes, names=("chessboard", "stripes", "ball", "ripple")),
            "noise": noise,
            "growth": growth,
        },
    )
