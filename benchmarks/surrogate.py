"""The boosting surrogate beside the libraries that it stands in for, on one thread each.

    python -m benchmarks.surrogate DATA [PART]...

DATA/tall holds the nine sets. Times are the process's CPU time, with compiled code already loaded.
"""

import os
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean, spearmanr

from benchmarks.common import run, seconds
from benchmarks.tall import (
    ALL_SETS,
    catboost,
    cpu,
    gain_rfe,
    lightgbm,
    product_table,
    skill,
    tall_set,
    xgboost,
)
from featsift import FeatureSearch
from featsift.api.preparing import prepare_run
from featsift.data.dataset import make_dataset
from featsift.data.ragged import Ragged
from featsift.events import Phase
from featsift.kernels.jit import kernel
from featsift.scorers.boosting.scorer import Surrogate
from featsift.scorers.general import GeneralScorer
from featsift.scorers.protocol import Subsets, Trial
from featsift.strategies import FUSE
from featsift.workflow.validation import make_validation

NOTHING, IN_FULL, SCREEN = np.arange(0), Trial(5), Trial(5, screen=True)
STRATEGIES = {"genetic": "genetic", "hill-climbing": "hill-climbing", "FUSE": FUSE(reward="model")}


def sets(usual=ALL_SETS):
    """The environment's SETS, with commas between them, replace the usual ones."""
    return os.environ.get("SETS", ",".join(usual)).split(",")


def loss_of(classes):
    return "neg_log_loss" if classes else "neg_mean_squared_error"


def problem(X, y, classes=True, make_model=lightgbm):
    data = make_dataset(X, y, task="classes" if classes else "regression")
    return data, make_validation(
        make_model(classes), loss_of(classes), data, data.target.folds(5, None, None), 0, True
    )


def raced(model, strategy, X, y, scoring, **options):
    options = {"n_features": 10, "racing": True, "n_jobs": 1, "backend": "threads"} | options
    return FeatureSearch(model, strategy, scoring=scoring, random_state=0, **options).fit(X, y)


def warm_up():
    raced(lightgbm(True), "forward", *product_table(500, 20), "neg_log_loss", n_features=2)


def random_subsets(count, n_columns):
    rng = np.random.default_rng(0)
    return Ragged.of(np.sort(rng.choice(n_columns, 10, replace=False)) for _ in range(count))


def subset_costs(folder, make_model=lightgbm, count=40):
    warm_up()
    print(f"{count} random subsets of ten columns on five folds, beside {make_model.__name__}")
    print(
        f"{'':14}{'its ms a fit':>13}{'times a subset':>16}{'times a screen':>16}"
        f"{'rank correlation':>18}{'binning, fits':>15}"
    )
    for name in sets():
        data, validation = problem(*tall_set(folder, name)[:2], ALL_SETS[name], make_model)
        print(f"{name:14}{_costs(data, validation, random_subsets(count, data.n_features))}", flush=True)


def _costs(data, validation, subsets):
    """The two take turns, so that a busy spell of the machine slows both."""
    model, every = GeneralScorer(data, validation), np.arange(data.n_features)
    binning, surrogate = cpu(lambda: _binned(data, validation))
    times, scores, others = np.zeros(3), [], data.n_features - 10
    for index, columns in enumerate(subsets):
        one = subsets.take(np.array([index]))
        spent, found = zip(
            cpu(partial(model.score, Subsets(NOTHING, one))),
            cpu(partial(surrogate.score, Subsets(NOTHING, one, effort=IN_FULL))),
            cpu(
                partial(
                    surrogate.score,
                    Subsets(columns, Ragged.singles(np.setdiff1d(every, columns)), effort=SCREEN),
                )
            ),
            strict=True,
        )
        times += spent
        scores.append([found[0].values.mean(), found[1].values.mean()])
    fit, correlation = times[0] / len(subsets) / 5, spearmanr(np.array(scores), nan_policy="omit")[0]
    ratios = f"{times[0] / times[1]:16.0f}{times[0] / times[2] * others:16,.0f}"
    return f"{1000 * fit:13.0f}{ratios}{correlation:18.3f}{binning / fit:15.1f}"


def _binned(data, validation):
    surrogate = Surrogate(data, validation)
    surrogate._table.varying(np.arange(data.n_features))
    return surrogate


@kernel
def _bare_loop(histogram, bins, pairs):
    for row in range(len(pairs)):
        for column in range(10):
            histogram[column, bins[row, column]] += pairs[row]


def unit_cost(folder):
    warm_up()
    print("Nanoseconds for one training row, column and tree, beside one addition into a histogram")
    for name in sets():
        data, validation = problem(*tall_set(folder, name)[:2], ALL_SETS[name])
        surrogate, n_rows = _binned(data, validation), len(validation.folds[0][0])
        varying = surrogate._table.varying(np.arange(data.n_features))
        subsets = random_subsets(100, len(varying)).expand(Ragged.singles(varying))
        spent = cpu(partial(surrogate.score, Subsets(NOTHING, subsets, effort=IN_FULL)))[0]
        ours = spent / 500 / n_rows / 10 / surrogate.fit(subsets[0], 0).trees.n_splits.size
        bins = np.ascontiguousarray(surrogate._table.codes(subsets[0], 0).T[:n_rows] // 8)
        bare = seconds(
            partial(_bare_loop, np.zeros((10, 32), np.int64), bins, np.ones(n_rows, np.int64)), 200
        )[0]
        print(
            f"{name:14}{1e9 * ours:6.2f}{1e8 * bare / n_rows:6.2f}{ours / bare * 10 * n_rows:6.1f} times",
            flush=True,
        )


def forward(folder):
    warm_up()
    print("Forward search to ten columns for LightGBM: test skill, and CPU seconds")
    print(f"{'':14}{'plain':>8}{'racing':>8}{'plain':>8}{'racing':>8}{'times':>8}")
    for name in sets(["pol", "nhanes", "diabetes130"]):
        model, scoring, (X, y, *test) = (
            lightgbm(ALL_SETS[name]),
            loss_of(ALL_SETS[name]),
            tall_set(folder, name),
        )
        spent, found = zip(
            *(cpu(partial(raced, model, "forward", X, y, scoring, racing=on)) for on in (False, True)),
            strict=True,
        )
        skills = [skill(model, scoring, one.get_support(indices=True), X, y, *test) for one in found]
        print(
            f"{name:14}{skills[0]:8.2f}{skills[1]:8.2f}{spent[0]:8.1f}{spent[1]:8.1f}{spent[0] / spent[1]:8.0f}",
            flush=True,
        )


def strategies(folder):
    warm_up()
    print(
        "Ten columns for LightGBM, with racing: test skill (CPU seconds; for featsift as a multiple of gain RFE's)"
    )
    print(f"{'':14}" + "".join(f"{name:>16}" for name in ["gain RFE", *STRATEGIES]))
    lines = []
    for name in sets():
        model, scoring, (X, y, *test) = (
            lightgbm(ALL_SETS[name]),
            loss_of(ALL_SETS[name]),
            tall_set(folder, name),
        )
        runs = [cpu(partial(gain_rfe, model, X, y, 10))]
        for strategy in STRATEGIES.values():
            spent, search = cpu(partial(raced, model, strategy, X, y, scoring))
            runs.append((spent, search.get_support(indices=True)))
        lines.append([(skill(model, scoring, columns, X, y, *test), spent) for spent, columns in runs])
        _print_line(name, *np.transpose(lines[-1]))
    _print_line("mean", *np.mean(lines, axis=0).T)
    _print_line("geometric CPU", np.mean(lines, axis=0)[:, 0], gmean(np.array(lines)[..., 1]))


def _print_line(name, skills, spent):
    shown = [spent[0], *spent[1:] / spent[0]]
    print(
        f"{name:14}" + "".join(f"{one:9.1f} ({cost:4.1f})" for one, cost in zip(skills, shown, strict=True)),
        flush=True,
    )


def _search_like(data, validation):
    """Bin, screen every column, and fit twenty subsets."""
    surrogate, subsets = Surrogate(data, validation), random_subsets(20, data.n_features)
    surrogate.score(Subsets(NOTHING, Ragged.singles(np.arange(data.n_features)), effort=SCREEN))
    surrogate.score(Subsets(NOTHING, subsets, effort=IN_FULL))
    return surrogate


def scaling(folder):
    warm_up()
    print(
        "Flights' rows, drawn again and again: binning, a screen of 100 columns and 20 subsets, on five folds"
    )
    X, y = tall_set(folder, "flights")[:2]
    before = None
    for n_rows in (10_000, 100_000, 1_000_000):
        rows = np.random.default_rng(0).integers(len(y), size=n_rows)
        given = problem(X.iloc[:, :100].iloc[rows], y[rows])
        spent = min(cpu(partial(_search_like, *given))[0] for _ in range(2))
        tracemalloc.start()
        held = _search_like(*given), tracemalloc.get_traced_memory()
        tracemalloc.stop()
        growth = f", {spent / before:.1f} times that of a tenth" if before else ""
        kept, peak = np.divide(held[1], n_rows * 100 * 5)
        print(
            f"{n_rows:>9,} rows: {spent:.2f} s{growth}; bytes a cell and fold: {kept:.2f} held, {peak:.2f} at the peak"
        )
        before = spent


def workers(folder):
    warm_up()
    print("How many times faster two threads are than one, by the clock, for a whole fit with racing")
    for name in sets(["nhanes", "covertype", "flights"]):
        model, scoring, (X, y, *_) = lightgbm(ALL_SETS[name]), loss_of(ALL_SETS[name]), tall_set(folder, name)
        for strategy in ("random", "genetic", "forward"):
            each = [
                [seconds(partial(raced, model, strategy, X, y, scoring, n_jobs=count))[0] for count in (1, 2)]
                for _ in range(2)
            ]
            one, two = np.min(each, axis=0)
            print(f"{name:14}{strategy:9}{one:6.1f} s{two:6.1f} s{one / two:6.2f}", flush=True)


def threads(folder):
    warm_up()
    print(
        "How many times faster two threads are than one, by the clock, for the surrogate alone on 200 subsets"
    )
    for name in sets(["nhanes", "covertype", "flights"]):
        given = problem(*tall_set(folder, name)[:2], ALL_SETS[name])
        subsets = random_subsets(200, given[0].n_features)
        tasks = [
            Subsets(NOTHING, subsets.take(part), effort=IN_FULL) for part in np.arange(200).reshape(50, -1)
        ]
        one, two = np.min(
            [[_clock(_binned(*given), tasks, count) for count in (1, 2)] for _ in range(3)], axis=0
        )
        print(f"{name:14}{one:6.1f} s{two:6.1f} s{one / two:6.2f}", flush=True)


def _clock(surrogate, tasks, count):
    with ThreadPoolExecutor(count) as pool:
        return seconds(lambda: list(pool.map(surrogate.score, tasks)))[0]


def noise_category(folder):
    print(
        "Held-out skill that a noise category of 1,000 levels adds to gain RFE's ten columns, by the surrogate"
    )
    for name in sets():
        X, y = tall_set(folder, name)[:2]
        X = X.iloc[:, gain_rfe(lightgbm(ALL_SETS[name]), X, y, 10)]
        X = X.assign(noise=pd.Categorical(np.random.default_rng(0).integers(1000, size=len(y))))
        pair, gains = Subsets(NOTHING, Ragged.of([range(10), range(11)]), effort=IN_FULL), []
        for make_model in (lightgbm, catboost):
            scores = Surrogate(*problem(X, y, ALL_SETS[name], make_model)).score(pair).values.mean(axis=1)
            gains.append(f"{100 * (scores[1] - scores[0]):+7.2f} for {make_model.__name__}")
        print(f"{name:14}{''.join(gains)}", flush=True)


class _Phases:
    def __init__(self):
        self.begun = [("Starting", time.process_time())]

    def __call__(self, event):
        if isinstance(event, Phase):
            self.begun.append((event.name, time.process_time()))


def explaining(folder):
    warm_up()
    print("Flights, ten columns for LightGBM, with the front, contributions and substitutes: CPU seconds")
    X, y = tall_set(folder, "flights")[:2]
    for label, options in {
        "default, no surrogate": {"accelerate": False},
        "default": {},
        "forward, racing": {"strategy": "forward", "racing": True},
    }.items():
        with tempfile.TemporaryDirectory() as where:
            search = FeatureSearch(
                lightgbm(True), n_features=10, n_jobs=1, run_dir=Path(where, "run"), **options
            )
            phases = _Phases()
            with prepare_run(search, X, y, None, None, None).open(callbacks=[phases]) as opened:
                found = sum(map(len, opened.select().substitutes.values()))
            phases(Phase(""))
        spent = {name: end - start for (name, start), (_, end) in pairwise(phases.begun)}
        parts = ", ".join(f"{name.lower()} {value:.1f}" for name, value in spent.items())
        print(f"{label:22}{sum(spent.values()):6.1f}: {parts}; {found} substitutes", flush=True)


if __name__ == "__main__":
    run(
        __doc__,
        {
            "subsets": subset_costs,
            "xgboost": partial(subset_costs, make_model=xgboost, count=20),
            "catboost": partial(subset_costs, make_model=catboost, count=20),
            "unit-cost": unit_cost,
            "forward": forward,
            "strategies": strategies,
            "scaling": scaling,
            "threads": threads,
            "workers": workers,
            "noise-category": noise_category,
            "explaining": explaining,
        },
    )
