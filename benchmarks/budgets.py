"""How closely --max-time holds: python -m benchmarks.budgets

Each command runs twice if its kernels were not cached. The limit may be overrun by a tenth plus one fit.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from benchmarks.common import run, seconds
from featsift.models import MODELS

PLANTED = {"x7", "x23", "x151"}


def table(n_rows, width=200):
    """One column acts alone, and two only as a product."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, width), dtype=np.float32)
    y = X[:, 7] + 2 * X[:, 23] * X[:, 151] + rng.logistic(size=n_rows) / 2 > 0
    return pd.DataFrame(X).add_prefix("x"), y.astype(int)


def one_fit(X, y, model=None):
    model = HistGradientBoostingClassifier(random_state=0) if model is None else model
    with threadpool_limits(1):
        return seconds(lambda: model.fit(X, y))[0]


def select(folder, limit, options):
    words = f"select t.parquet --target y --max-time {limit:.1f} --jobs 1 --json {options}".split()
    command = [sys.executable, "-m", "featsift", *words]
    work = partial(subprocess.run, command, cwd=folder, capture_output=True, text=True, check=True)
    took, done = seconds(work)
    if "Compiling" in done.stderr:
        took, done = seconds(work)
    return took, json.loads(done.stdout)


def overrun():
    X, y = table(60_000)
    fit = one_fit(X, y)
    print(f"One fit on 60,000 x 200: {fit:.1f} s. With a limit of 10 s, {11 + fit:.1f} s are allowed.")
    forest = one_fit(X, y, MODELS.create("forest", task="classes"))
    print(f"One fit of the forest: {forest:.0f} s, which allows it {11 + forest:.0f} s.")
    plans = ["", "--assess", "--model knn", "--model forest --assess", "--model boosting --strategy forward"]
    plans.append("--model boosting --stage random-forest:k=50 --strategy backward --tolerance 0.01")
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=y).to_parquet(Path(folder, "t.parquet"))
        for options in plans:
            took, found = select(folder, 10, options)
            print(
                f"{took:5.1f} s, {len(found['selected']):>3} columns, score {found['score']:.3f}: {options}"
            )


def ten_fits():
    X, y = table(60_000)
    limit = 10 * one_fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=y).to_parquet(Path(folder, "t.parquet"))
        took, found = select(folder, limit, "--model boosting")
    planted = len(PLANTED & set(found["selected"]))
    print(
        f"Given {limit:.0f} s, it took {took:.0f} s: {planted} of 3 planted among {len(found['selected'])} columns."
    )


if __name__ == "__main__":
    run(__doc__, {"overrun": overrun, "ten-fits": ten_fits}, needs_data=False)
