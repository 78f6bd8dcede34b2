"""Boosted trees on tall tables: the default plan beside elimination by gain, on one thread each.

    python -m benchmarks.tall DATA [PART]...

DATA/tall holds the five sets. Times are the process's CPU time, with compiled code already loaded.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import get_scorer, roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.common import cpu_seconds, run
from featsift import FeatureSearch
from featsift.strategies.guided.importances import column_importances

SETS = {"nhanes": True, "diabetes130": True, "blogfeedback": False, "covertype": True, "pol": False}
ALL_SETS = SETS | dict.fromkeys(
    ["bankruptcy", "flights", "insurance", "optdigits"], True
)  # whether of classes


def lightgbm(classes):
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if classes else LGBMRegressor
    return kind(reg_lambda=10, importance_type="gain", n_jobs=1, random_state=0, verbose=-1)


def xgboost(classes):
    from xgboost import XGBClassifier, XGBRegressor

    kind = XGBClassifier if classes else XGBRegressor
    return kind(learning_rate=0.1, reg_lambda=10, enable_categorical=True, n_jobs=1, random_state=0)


def catboost(classes):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if classes else CatBoostRegressor
    return kind(iterations=200, learning_rate=0.1, thread_count=1, verbose=False, allow_writing_files=False)


def histogram_boosting(classes):
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    return kind(l2_regularization=10, random_state=0)


def cpu(work):
    with threadpool_limits(1):
        return cpu_seconds(work)


def gain_rfe(model, X, y, size):
    """Drop the fifth with the least gain, and refit."""
    kept = np.arange(X.shape[1])
    while len(kept) > size:
        gains = column_importances(clone(model).fit(X.iloc[:, kept], y), len(kept))
        kept = np.sort(kept[np.argsort(-gains, kind="stable")[: max(size, len(kept) * 4 // 5)]])
    return kept


def selected(model, X, y, **options):
    return FeatureSearch(model, n_jobs=1, random_state=0, **options).fit(X, y).get_support(indices=True)


def warm_up():
    X, y = product_table(1500, 20)
    selected(histogram_boosting(True).set_params(max_iter=2), X, y, n_features=3)


def tall_set(folder, name, most_levels=None):
    """The training rows, then the test rows."""
    X = pd.read_parquet(folder / "tall" / f"{name}.parquet")
    y = X.pop("target").to_numpy()
    y = np.unique(y, return_inverse=True)[1] if ALL_SETS[name] else y
    for column in X.select_dtypes("category") if most_levels else ():
        if len(X[column].cat.categories) > most_levels:
            X[column] = X[column].cat.codes
    cut = min(20_000, 2 * len(y) // 3)
    X = X.loc[:, X[:cut].notna().any()]  # scikit-learn's boosting refuses a column without values
    return X.iloc[:cut], y[:cut], X.iloc[cut:], y[cut:]


def skill(model, scoring, columns, X, y, X_test, y_test):
    """The share of the test loss of a model without features that is saved, in percent."""
    blank = DummyClassifier() if scoring == "neg_log_loss" else DummyRegressor()
    loss, most = (
        get_scorer(scoring)(clone(one).fit(X.iloc[:, columns], y), X_test.iloc[:, columns], y_test)
        for one in (model, blank)
    )
    return 100 * (1 - loss / most)


def five_sets(folder, make_model=lightgbm, most_levels=None):
    warm_up()
    print(f"Ten features for {make_model.__name__}: skill, and CPU seconds")
    print(f"{'':14}{'gain RFE':>9}{'featsift':>9}{'gain RFE':>10}{'featsift':>9}{'ratio':>7}")
    lines = []
    for name, classes in SETS.items():
        model, scoring = make_model(classes), "neg_log_loss" if classes else "neg_mean_squared_error"
        X, y, *test = tall_set(folder, name, most_levels)
        theirs, by_gain = cpu(lambda: gain_rfe(model, X, y, 10))  # noqa: B023
        ours, chosen = cpu(lambda: selected(model, X, y, n_features=10, scoring=scoring))  # noqa: B023
        skills = [skill(model, scoring, columns, X, y, *test) for columns in (by_gain, chosen)]
        lines.append([*skills, theirs, ours])
        _print_line(name, *lines[-1])
    _print_line("mean", *np.mean(lines, axis=0))


def _print_line(name, their_skill, our_skill, theirs, ours):
    print(
        f"{name:14}{their_skill:9.1f}{our_skill:9.1f}{theirs:10.1f}{ours:9.1f}{ours / theirs:7.2f}",
        flush=True,
    )


def planted_table(n_rows, seed=0):
    """150 columns, of which the first 20 are true: 10 numbers, 4 categories and 3 pairs that act as products.

    Then come two noisy copies of each of the 5 strongest, 10 noise categories of 200 levels, and plain noise.
    """
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_rows, 150)).astype(np.float32)
    values[:, 20:30] = np.tile(values[:, :5], 2) + 0.5 * values[:, 20:30]
    logit = values[:, :10] @ np.linspace(0.7, 0.2, 10)
    logit += (values[:, 14:20:2] * values[:, 15:20:2]) @ [0.6, 0.5, 0.4]
    X = pd.DataFrame(values).add_prefix("x")
    for column, levels in [(10, 3), (11, 5), (12, 8), (13, 12), *((column, 200) for column in range(30, 40))]:
        codes = rng.integers(levels, size=n_rows)
        X[f"x{column}"] = pd.Categorical(codes)
        logit += rng.permutation(np.linspace(-0.5, 0.5, levels))[codes] * (column < 20)
    latent = logit + rng.logistic(size=n_rows)
    return X, (latent > np.quantile(latent, 0.95)).astype(int)


def planted(_, seed=0):
    warm_up()
    X, y = planted_table(100_000, seed)
    model, X, y, X_test, y_test = lightgbm(True), X[:50_000], y[:50_000], X[50_000:], y[50_000:]
    print("50,000 x 150 with 20 true columns and 5% positives")
    for name, work in {
        "true columns": lambda: np.arange(20),
        "gain RFE": lambda: gain_rfe(model, X, y, 20),
        "featsift": lambda: selected(model, X, y, n_features=20, scoring="roc_auc"),
    }.items():
        seconds, columns = cpu(work)
        fitted = clone(model).fit(X.iloc[:, columns], y)
        auc = roc_auc_score(y_test, fitted.predict_proba(X_test.iloc[:, columns])[:, 1])
        print(f"{name:14}{(columns < 20).sum():3} found, AUC {auc:.3f}, {seconds:.1f} s", flush=True)


def product_table(n_rows, n_columns, seed=0):
    """Column 3 acts alone; 7 and 11 only as a product."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    return X, (rng.random(n_rows) < expit(1.5 * X[:, 3] + 2 * X[:, 7] * X[:, 11])).astype(int)


def word_table(n_rows=50_000, n_columns=100_000, seed=0):
    """About 50 words a row, by Zipf's law. The target depends on words 10, 20, 30, 40 and 50."""
    rng = np.random.default_rng(seed)
    rates = 1 / np.arange(5, n_columns + 5)
    words = rng.choice(n_columns, 50 * n_rows, p=rates / rates.sum())
    X = sparse.csc_matrix((np.ones(len(words)), (np.arange(len(words)) // 50, words)), (n_rows, n_columns))
    logit = (X[:, 10:60:10] > 0) @ np.array([1.5, -1.5, 1.5, -1.5, 1.5])
    return X, (rng.random(n_rows) < expit(logit)).astype(int)


def no_options(_):
    warm_up()
    X, y = product_table(1_000_000, 30)
    one_fit, _ = cpu(lambda: HistGradientBoostingClassifier(random_state=0).fit(X, y))
    print(f"With no options, beside one fit of scikit-learn's boosting on the first table ({one_fit:.1f} s)")
    for name, table, truth in [
        ("1,000,000 x 30", (X, y), [3, 7, 11]),
        ("sparse 50,000 x 100,000", word_table(), [10, 20, 30, 40, 50]),
    ]:
        seconds, columns = cpu(lambda: selected(None, *table))  # noqa: B023
        print(f"{name:24}{columns.tolist()} (planted: {truth}) in {seconds / one_fit:.1f} fits", flush=True)


def time_limit(_):
    warm_up()
    X, y = product_table(60_000, 200)
    one_fit, _ = cpu(lambda: HistGradientBoostingClassifier(random_state=0).fit(X, y))
    seconds, columns = cpu(lambda: selected("boosting", X, y, max_time=10 * one_fit))
    print(
        f"60,000 x 200, given ten fits: {columns.tolist()} (planted: [3, 7, 11]) in {seconds / one_fit:.1f} fits"
    )


if __name__ == "__main__":
    run(
        __doc__,
        {
            "lightgbm": five_sets,
            "planted": planted,
            "no-options": no_options,
            "time-limit": time_limit,
            "xgboost": lambda folder: five_sets(folder, xgboost),
            "boosting": lambda folder: five_sets(folder, histogram_boosting, most_levels=255),
        },
    )
