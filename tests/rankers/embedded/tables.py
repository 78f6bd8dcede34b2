"""Tables with a known answer, and short ways to rank them."""

import numpy as np

from featsift.data.dataset import make_dataset
from featsift.rankers import RANKERS
from featsift.rankers.embedded.design import make_design
from featsift.rankers.protocol import Context


def linear(n_rows=200, width=10, seed=0):
    X = np.random.default_rng(seed).standard_normal((n_rows, width))
    return X, np.sign(X[:, 0] + X[:, 1])


def noisy_linear(n_rows=80, width=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, width))
    return X, np.sign(X[:, 0] + X[:, 1] + rng.standard_normal(n_rows) + 0.3)


def xor(n_rows=300, width=6, seed=0):
    X = np.random.default_rng(seed).standard_normal((n_rows, width))
    return X, np.sign(X[:, 0] * X[:, 1])


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def design_of(X, y):
    return make_design(make_dataset(X, y), takes_sparse=False, weighted=True)


def scores_of(name, X, y, *, weights=None, task=None, context=None, **settings):
    data = make_dataset(X, y, weights=weights, task=task)
    return RANKERS.create(name, **settings).score(data, context or Context())


def order_of(scores):
    return np.argsort(-scores.values, kind="stable").tolist()


def top(scores, count=2):
    return set(order_of(scores)[:count])
