"""How many of the top features to keep. Every rule ranks afresh on the rows that it may learn from."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from featsift.data.dataset import Dataset
from featsift.data.folds import make_folds
from featsift.data.matrix import take_rows
from featsift.data.prepare import Prepare
from featsift.data.sampling import codes_of, random_rows
from featsift.data.target import Fold
from featsift.errors import InputError
from featsift.models.adapters.estimators import seeded, single_threaded
from featsift.models.adapters.fitting import SubsetFitter
from featsift.models.adapters.survey import outputs_on_table
from featsift.models.cox import Cox
from featsift.models.cross_validation import CrossValidation
from featsift.rankers.protocol import Context

RULES = ("cv", "holdout", "loo", "bootstrap", "probe")
BOOTSTRAP_DRAWS = 50
MOST_LEFT_OUT = 500
SIZE_RATIO = 1.3

Rank = Callable[[Dataset], np.ndarray]  # one score a feature
Predict = Callable[[Dataset, Dataset], np.ndarray]  # learn from the first, predict the second
NEIGHBOURS = 5
NEIGHBOUR_ROWS = 3000  # the cost of the default model is quadratic in rows


def check_rule(rule: str, data: Dataset) -> None:
    if rule in ("loo", "bootstrap") and data.time is not None:
        raise InputError(f"k={rule!r} would learn from the future, since rows have a time. Use k='cv'.")
    if rule in ("loo", "bootstrap") and not data.target.has_losses(None):
        raise InputError(f"k={rule!r} scores single rows, and concordance needs pairs. Use k='cv'.")
    if rule == "loo" and (count := data.group_codes.max() + 1) > MOST_LEFT_OUT:
        raise InputError(
            f"k='loo' would rank the features {count:,} times, and its limit is {MOST_LEFT_OUT}. Use k='cv'."
        )


def prefix_sizes(n_features: int) -> np.ndarray:
    """1, 2, 3, 4, 6, 8, ... and all the features."""
    sizes = [1]
    while sizes[-1] < n_features:
        sizes.append(min(int(np.ceil(sizes[-1] * SIZE_RATIO)), n_features))
    return np.array(sizes)


def resamples(rule: str, data: Dataset, seed: int) -> list[Fold]:
    try:
        if rule == "cv":
            return make_folds(5, data, seed, shuffle=True)
        if rule == "holdout":
            return make_folds(3, data, seed, shuffle=True)[-1:]
    except InputError as error:
        raise InputError(f"Give k as a number, since k={rule!r} cannot split these rows: {error}") from None
    units, rows = data.group_codes, np.arange(data.n_rows)
    count = units.max() + 1
    if rule == "loo":
        return [(rows[units != unit], rows[units == unit]) for unit in range(count)]
    rng = np.random.default_rng(seed)
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(BOOTSTRAP_DRAWS))
    return [(np.repeat(rows, times[units]), rows[times[units] == 0]) for times in draws]


def prefix_losses(
    rule: str, data: Dataset, rank: Rank, predict: Predict, context: Context, most_rows: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `prefix_sizes`, the balanced error or 1 - R² on unseen rows, and its standard error.

    The ranking sees all the training rows; `predict` learns from and is tested on `most_rows` at most.
    """
    sizes, shares = prefix_sizes(data.n_features), data.target.balanced(data.row_shares)

    def fold_losses(fold: Fold) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        order = np.argsort(-rank(data.rows(fold[0])), kind="stable")
        train, test = (random_rows(rows, most_rows or len(rows), context.seed) for rows in fold)
        scored = np.concatenate([test, train]) if rule == "bootstrap" else test
        learning, testing = data.rows(train), data.rows(scored)
        losses = np.empty((len(sizes), len(scored)))
        for row, size in zip(losses, sizes, strict=True):
            top = np.sort(order[:size])
            predicted = predict(learning.columns(top), testing.columns(top))
            row[:] = data.target.errors(scored, np.reshape(predicted, (len(scored), -1)))
        on_train = (losses[:, len(test) :] * shares[scored[len(test) :]]).sum(axis=1) / shares[train].sum()
        return test, losses[:, : len(test)], on_train

    folds = [fold for fold in resamples(rule, data, context.seed) if all(map(len, fold))]
    folds = [(train, test) for train, test in folds if data.target.rows(train).varies]
    if not folds:
        raise InputError(f"There are too few rows or groups for k={rule!r}. Give k as a number.")
    totals, times, on_train = np.zeros((len(sizes), data.n_rows)), np.zeros(data.n_rows), np.zeros(len(sizes))
    for test, losses, training_loss in context.map(fold_losses, folds):
        totals[:, test] += losses
        times[test] += 1
        on_train += training_loss / len(folds)
    tested = times > 0
    losses, weights = totals[:, tested] / times[tested], shares[tested] / shares[tested].sum()
    means = (losses * weights).sum(axis=1)
    # Rows of one group err together, so their deviations are added before they are squared.
    units, deviations = data.group_codes[tested], (losses - means[:, None]) * weights
    errors = np.array([np.linalg.norm(np.bincount(units, row)) for row in deviations])
    return (0.368 * on_train + 0.632 * means, 0.632 * errors) if rule == "bootstrap" else (means, errors)


def smallest_good_size(sizes: np.ndarray, losses: np.ndarray, errors: np.ndarray) -> int:
    """The smallest size within one standard error of the best."""
    best = losses.argmin()
    return int(sizes[np.argmax(losses <= losses[best] + errors[best] + 1e-12)])


def size_by_probes(data: Dataset, rank: Rank, seed: int) -> int:
    """How many features outrank every probe. The probes are the features again, with their rows shuffled."""
    units = data.group_codes
    moved = np.random.default_rng(seed).permutation(units.max() + 1)[units]
    rows = np.empty(data.n_rows, dtype=np.intp)
    rows[np.argsort(units, kind="stable")] = np.argsort(moved, kind="stable")  # a group's rows stay together
    pair = [data.X, take_rows(data.X, rows)]
    names = tuple(f"x{index}" for index in range(2 * data.n_features))
    if isinstance(data.X, pd.DataFrame):
        X = pd.concat([frame.reset_index(drop=True) for frame in pair], axis=1).set_axis(names, axis=1)
    else:
        X = sparse.hstack(pair, format="csc") if sparse.issparse(data.X) else np.hstack(pair)
    features, probes = np.split(rank(replace(data, X=X, names=names)), 2)
    return int((features > probes.max()).sum())


def _neighbours(train: Dataset, test: Dataset) -> np.ndarray:
    """Each test row's nearest training rows, on prepared columns."""
    X = train.X
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        for place, dtype in enumerate(X.dtypes):
            if isinstance(dtype, pd.CategoricalDtype):  # an ID column has a level for every row left out
                X.isetitem(place, X.iloc[:, place].cat.remove_unused_categories())
    prepare = Prepare(cleaning=train.cleaning).fit(X)
    index = NearestNeighbors(n_neighbors=min(NEIGHBOURS, train.n_rows), algorithm="brute")
    return index.fit(prepare.transform(X)).kneighbors(prepare.transform(test.X), return_distance=False)


def predict_by_mean(train: Dataset, test: Dataset) -> np.ndarray:
    nearest = _neighbours(train, test)
    shares = train.row_shares[nearest]
    return np.column_stack([np.average(y[nearest], axis=1, weights=shares) for y in train.target.table.T])


def predict_by_vote(train: Dataset, test: Dataset) -> np.ndarray:
    """Neighbours vote by their weight over their class's total. A tie goes to the nearer."""
    nearest, shares, winners = _neighbours(train, test), train.row_shares, []
    for y in train.target.table.T:
        labels = codes_of(y)
        votes, near = (shares / np.bincount(labels, shares)[labels])[nearest], labels[nearest]
        support = ((near[:, :, None] == near[:, None, :]) * votes[:, None, :]).sum(axis=2)
        winners.append(y[nearest[np.arange(len(nearest)), support.argmax(axis=1)]])
    return np.column_stack(winners)


def predict_by_cox(train: Dataset, test: Dataset) -> np.ndarray:
    prepare = Prepare(cleaning=train.cleaning).fit(train.X)
    return Cox().fit(prepare.transform(train.X), train.y, train.weights).predict(prepare.transform(test.X))


DEFAULT_MODELS = {"classes": predict_by_vote, "regression": predict_by_mean, "survival": predict_by_cox}


def predict_by_estimator(
    estimator: Any, seed: int, table: Dataset, train: Dataset, test: Dataset
) -> np.ndarray:
    """The estimator's settings point at the columns of `table`, of which `train` has some."""
    model = single_threaded(seeded(estimator, seed))
    outputs = outputs_on_table(model, table)
    validation = CrossValidation(model, None, [], seed, names=table.names, outputs=outputs)
    fitter = SubsetFitter(validation, train, np.arange(train.n_features))
    return fitter.fit(np.arange(train.n_rows)).predict(test.X)
