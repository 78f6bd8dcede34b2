"""This checkout beside another, such as the last release: the same answers, and the time that they take.

    OTHER=path/to/checkout python -m benchmarks.release DATA [PART]...

Each side runs in processes of its own, by turns, with its kernels cached.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean

from benchmarks.common import load, run, seconds

HERE = Path(__file__).parents[1]
PAIRS, SEEDS = 3, range(5)


def python_in(checkout, *words):
    """From within that checkout, so that Ray's workers find its package too."""
    settings = os.environ | {"PYTHONPATH": os.path.abspath(checkout)}
    return subprocess.check_output([sys.executable, *words], cwd=checkout, env=settings, text=True)


def on_both(job, folder, *arguments):
    """The jobs are those of this checkout, whichever package does them."""
    code = (
        f"import featsift, sys; sys.path.insert(0, {str(HERE)!r}); import benchmarks; del sys.path[0]; "
        "from benchmarks.release import *; "
        f"print(json.dumps({job.__name__}(Path({str(folder.absolute())!r}), *{arguments!r})))"
    )
    return [json.loads(python_in(checkout, "-c", code)) for checkout in (os.environ["OTHER"], HERE)]


def compare(label, pairs):
    """Each pair has (seconds, answer) for the other checkout, and for this one."""
    theirs, ours = (min(pair[side][0] for pair in pairs) for side in (0, 1))
    same = (
        "the same answer" if all(pair[0][1] == pair[1][1] for pair in pairs) else f"OTHER ANSWERS: {pairs[0]}"
    )
    print(f"{label}: {ours:.3f} s beside {theirs:.3f} s, {ours / theirs:.2f} times; {same}", flush=True)


def timed_fit(search, X, y, repeats):
    elapsed = seconds(lambda: search.fit(X, y), repeats)[0]
    return elapsed, [
        search.ranking_[:50].tolist(),
        search.get_support(indices=True).tolist(),
        round(search.score_, 12),
    ]


def forward_job(folder, names):
    from benchmarks.wrappers import COLUMNS, MODELS, madelon
    from featsift import FeatureSearch

    (X, y), found = madelon(folder), []
    for name in names:
        model, steps = MODELS[name]
        FeatureSearch(model, "forward", n_features=2).fit(X[:300, :60], y[:300])
        search = FeatureSearch(model, "forward", n_features=2 if name == "tree" else steps, backend="threads")
        found.append(timed_fit(search, X[:, -COLUMNS.get(name, 0) :], y, 1 if name in ("svc", "tree") else 7))
    return found


def fuse_job(folder, backend):
    from featsift import FeatureSearch

    X, y = load(folder, "madelon_train")
    FeatureSearch("knn", "fuse", n_features=20, max_evals=200, backend="threads").fit(X, y)
    return timed_fit(FeatureSearch("knn", "fuse", n_features=20, max_evals=100_000, backend=backend), X, y, 1)


def default_job(folder, name):
    """For each seed the held-out score: on NHANES the skill with LightGBM, and on Colon the nested AUC."""
    from sklearn.model_selection import StratifiedKFold

    from benchmarks.tall import lightgbm, skill, tall_set
    from featsift import FeatureSearch, assess

    if name == "colon":
        X, y = load(folder, "colon")
        splits = [StratifiedKFold(5, shuffle=True, random_state=seed) for seed in SEEDS]
        return [assess(FeatureSearch(random_state=seed), X, y, splits[seed]).score for seed in SEEDS]
    table, size = tall_set(folder, "nhanes"), 10 if name.endswith("ten columns") else None
    options, scores = {"n_features": size, "scoring": "neg_log_loss"}, []
    for seed in SEEDS:
        columns = (
            FeatureSearch(lightgbm(True), random_state=seed, **options)
            .fit(*table[:2])
            .get_support(indices=True)
        )
        scores.append(skill(lightgbm(True), "neg_log_loss", columns, *table))
    return scores


def demo(folder):
    def once(checkout):
        elapsed, text = seconds(lambda: python_in(checkout, "-m", "featsift", "demo"))
        return elapsed, [line for line in text.splitlines() if "ROC AUC" in line or line.startswith("Found")]

    compare(
        "featsift demo", [[once(one) for one in (os.environ["OTHER"], HERE)] for _ in range(1 + 2 * PAIRS)]
    )


def forward(folder):
    from benchmarks.wrappers import MODELS

    rounds = [on_both(forward_job, folder, list(MODELS)) for _ in range(PAIRS)]
    for place, name in enumerate(MODELS):
        compare(f"Forward search, {name}", [[side[place] for side in sides] for sides in rounds])


def fuse(folder):
    for backend in ("threads", "ray"):
        compare(f"FUSE on Madelon, {backend}", [on_both(fuse_job, folder, backend) for _ in range(PAIRS)])


def default(folder):
    for name in ("nhanes", "nhanes, ten columns", "colon"):
        theirs, ours = on_both(default_job, folder, name)
        each = ", ".join(f"{one - other:+.3f}" for one, other in zip(ours, theirs, strict=True))
        print(
            f"The default on {name}: {fmean(ours):.3f} beside {fmean(theirs):.3f}; by seed {each}", flush=True
        )


if __name__ == "__main__":
    run(__doc__, {"demo": demo, "forward": forward, "fuse": fuse, "default": default})
