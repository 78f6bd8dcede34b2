import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.metrics import log_loss, mutual_info_score
from sklearn.naive_bayes import CategoricalNB

from featsift.data.dataset import make_dataset
from featsift.strategies import Forward, ForwardLeastSquares, SelectiveNaiveBayes, forward_least_squares
from featsift.strategies.selective_naive_bayes import BinCounts, CompressionAverage, sweep
from tests.strategies.driver import Run, least_squares


def ranking(strategy, X, y, weights=None, **limits):
    return Run(strategy, None, X.shape[1], data=make_dataset(X, y, weights=weights), **limits).ranking


@pytest.mark.parametrize("kept_cells", [0, 10**6])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, pd.DataFrame, lambda X: X + 1e4])
def test_least_squares_orders_on_diabetes(form, kept_cells, monkeypatch):
    monkeypatch.setattr(forward_least_squares, "KEPT_CELLS", kept_cells)
    X, y = load_diabetes(return_X_y=True)
    assert ranking(ForwardLeastSquares(), form(X), y) == [2, 8, 3, 4, 1, 5, 7, 9, 6, 0]
    assert ranking(ForwardLeastSquares(rule="residual"), form(X), y)[:5] == [2, 8, 3, 6, 1]


@pytest.mark.parametrize("seed", range(4))
def test_least_squares_equals_refitting_with_groups_classes_and_weights(seed):
    rng = np.random.default_rng(seed)
    X, y, repeats = rng.normal(size=(80, 10)), rng.integers(3, size=80), rng.integers(3, size=80)
    X[:, 4], X[:, 9] = X[:, 3], 0.1
    limits = {"feature_groups": [[1, 6], [2, 3, 4]], "include": [0], "n_features": 5}
    refits = Run(Forward(), least_squares(X.repeat(repeats, 0), np.eye(3)[y.repeat(repeats)]), 10, **limits)
    order = ranking(ForwardLeastSquares(), X, y, repeats, **limits)
    for size in range(1, 5):
        columns = refits.space.columns(np.array(order[:size]))
        assert tuple(columns) == max(refits.batches[size], key=refits.scores.get)


@pytest.mark.parametrize(
    "strategy", [ForwardLeastSquares(), SelectiveNaiveBayes(), SelectiveNaiveBayes(candidates=3)]
)
@pytest.mark.parametrize("classes", [True, False])
def test_finds_a_category_and_a_column_with_gaps(strategy, classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 7))).assign(kind=rng.choice(list("abc"), 400), empty=np.nan)
    y = X[2] + 2 * (X["kind"] == "b")
    X.loc[::9, 2] = np.nan
    order = ranking(strategy, X, y > 1 if classes else y)
    assert set(order[:2]) == {2, 7}
    assert sorted(order) == list(range(9))


def test_naive_bayes_finds_a_linear_rule_and_passes_over_a_copy():
    X = np.random.default_rng(0).normal(size=(200, 10))
    y = X[:, 0] + X[:, 1] > 0
    assert set(ranking(SelectiveNaiveBayes(), X, y)[:2]) == {0, 1}
    X[:, 2] = X[:, 0]
    assert ranking(SelectiveNaiveBayes(), sparse.csr_matrix(X), y, include=[0])[0] == 0  # column 1


def test_naive_bayes_gives_noise_no_say_so_that_weak_causes_come_first():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 100)), np.arange(300) % 2
    X[:, -4:] += 0.8 * y[:, None]
    X[::7, 0] = np.nan
    X = pd.DataFrame(X).assign(id=np.arange(300).astype(str), town=rng.integers(40, size=300).astype(str))
    assert set(ranking(SelectiveNaiveBayes(), X, y)[:4]) == {96, 97, 98, 99}
    assert not BinCounts(make_dataset(X, y)).model(np.array([0, 1, 100, 101]))[0].any()


def test_a_pass_has_the_costs_of_scikit_learn_and_the_votes_of_plain_counting():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    y = np.digitize(X[:, 0] + X[:, 3], [-1, 1])
    table, size_costs = BinCounts(make_dataset(X, y)), 12.0 * np.arange(6)
    model = table.model(np.arange(5))
    bins = model[0].T
    information = table.information(np.arange(5)).clip(0)
    assert information == pytest.approx([mutual_info_score(one, y) for one in bins.T])

    def cost(subset):
        columns = bins[:, sorted(subset)]
        return 12 * len(subset) + log_loss(
            y, CategoricalNB().fit(columns, y).predict_proba(columns), normalize=False
        )

    joint, inside, current = np.tile(table.log_prior, (200, 1)), np.zeros(5, dtype=bool), frozenset()
    record = empty = -table.log_prior[y].sum()
    average, votes = CompressionAverage(5, empty), {}
    for order in map(np.array, ([1, 0, 2, 3, 4], [3, 0], [4, 2, 1])):
        before = inside.copy()
        costs = sweep(model, np.arange(6), table.labels, table.weights, size_costs, joint, inside, order)
        average.add_pass(before, inside, order, costs)
        for unit, found in zip(order, costs, strict=True):
            trial = current ^ {unit}
            assert found == pytest.approx(cost(trial))
            votes[trial] = max(0, 1 - found / empty)
            if found < record:
                current, record = trial, found
    assert current == set(np.flatnonzero(inside)) == {0, 3}
    plain = [sum(vote for subset, vote in votes.items() if unit in subset) for unit in range(5)]
    assert average.weights() == pytest.approx(np.array(plain) / sum(votes.values()))
