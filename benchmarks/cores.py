"""Two workers beside one, on threads: for one costly subset, and for an assessment.

python -m benchmarks.cores DATA [PART]...
"""

from functools import partial

import pandas as pd
from joblib import parallel_config
from sklearn.model_selection import cross_val_score

from benchmarks.common import load, run, seconds
from benchmarks.tall import lightgbm
from featsift import FeatureSearch, assess

PAIRS = 3


def beside_one(label, work):
    """`work` takes the number of workers, and gives its answer. The runs take turns, and the best of each counts."""
    runs = [[seconds(partial(work, n_jobs)) for n_jobs in (1, 2)] for _ in range(PAIRS)]
    one, two = (min(pair[side][0] for pair in runs) for side in (0, 1))
    same = all(answer == runs[0][0][1] for pair in runs for _, answer in pair)
    answers = "one answer" if same else "DIFFERENT ANSWERS"
    print(
        f"{label}: {one:.2f} s with one worker, {two:.2f} s with two: {one / two:.2f} times; {answers}",
        flush=True,
    )


def answer(X, y, model, *strategy, **settings):
    search = FeatureSearch(model, *strategy, backend="threads", random_state=0, **settings).fit(X, y)
    return search.get_support(indices=True).tolist(), search.score_


def subset(folder):
    """Every column is included, so there is one subset to score. The peer shows what the machine allows."""

    def peer(X, y, n_jobs):
        with parallel_config("threading"):
            return cross_val_score(lightgbm(True), X, y, cv=4, n_jobs=n_jobs).tolist()

    def ours(X, y, n_jobs):
        return answer(
            X, y, lightgbm(True), "forward", include=list(X), n_features=X.shape[1], cv=4, n_jobs=n_jobs
        )

    for name in ("nhanes", "flights"):
        X = pd.read_parquet(folder / "tall" / f"{name}.parquet")[:20_000]
        y = X.pop("target")
        beside_one(f"One LightGBM subset on four folds of {name}", partial(ours, X, y))
        beside_one("  cross_val_score on threads", partial(peer, X, y))


def assessment(folder):
    X, y = load(folder, "arcene_train", "arcene_valid")
    beside_one("Assessing the default on Arcene", lambda n: assess(FeatureSearch(n_jobs=n), X, y).fold_scores)


if __name__ == "__main__":
    run(__doc__, {"subset": subset, "assessment": assessment})
