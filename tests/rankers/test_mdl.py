"""Fayyad and Irani's cuts, and `cfs`, which uses them."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import entropy
from sklearn.metrics import normalized_mutual_info_score

from featsift import Ranker
from featsift.data.bins import MOST_CUTS, dense_mdl_bins
from tests.rankers.tables import scores


def plain_cuts(x, y):
    """The paper's recursion, in bits: the lowest value of each bin but the first."""

    def bits(labels):
        return entropy(np.bincount(labels), base=2)

    def left_over(cut):
        return np.mean(x < cut) * bits(y[x < cut]) + np.mean(x >= cut) * bits(y[x >= cut])

    if len(set(x)) < 2:
        return []
    cut = min(np.unique(x)[1:], key=lambda cut: round(left_over(cut), 10))
    low, high = x < cut, x >= cut
    delta = np.log2(3 ** len(set(y)) - 2) - len(set(y)) * bits(y)
    delta += sum(len(set(y[side])) * bits(y[side]) for side in (low, high))
    if bits(y) - left_over(cut) <= (np.log2(len(y) - 1) + delta) / len(y):
        return []
    return [*plain_cuts(x[low], y[low]), cut, *plain_cuts(x[high], y[high])]


def graded(seed, n_classes, n_rows=90):
    """Columns with ties and zeros, from clean to noise."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    return np.round(y[:, None] - 1 + rng.normal(size=(n_rows, 4)) * [0.3, 0.5, 1, 9]), y


@given(st.integers(0, 1000), st.integers(2, 4))
def test_cuts_are_the_papers_and_a_weight_is_a_repeated_row(seed, n_classes):
    X, y = graded(seed, n_classes)
    repeats = np.arange(90) % 2 + 1
    bins, savings = dense_mdl_bins(X.T, y, repeats.astype(float))
    for column, found, saving in zip(X.T, bins, savings, strict=True):
        cuts = plain_cuts(column.repeat(repeats), y.repeat(repeats))
        assert found.tolist() == np.digitize(column, cuts).tolist()
        assert (saving > 0) == bool(cuts)


def test_missing_values_get_the_last_bin_and_take_no_part_in_the_cuts():
    y = np.arange(40) // 20
    values = np.array([np.where(np.arange(40) % 5, y, np.nan), np.full(40, np.nan), np.ones(40)])
    bins, savings = dense_mdl_bins(values, y, np.ones(40))
    assert bins.tolist() == np.nan_to_num([values[0], values[1], np.zeros(40)], nan=2).tolist()
    assert savings[1:].tolist() == [-np.inf, -np.inf]


def test_the_bins_fit_in_a_byte():
    y = np.arange(3000) // 10
    bins = dense_mdl_bins(y[None] * 1.0, y, np.full(3000, 50.0))[0][0]
    assert np.unique(bins).tolist() == list(range(MOST_CUTS + 1))
    assert (np.diff(bins.astype(int)) >= 0).all()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_cfs_finds_the_subset_of_highest_merit_on_those_cuts(seed, form):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=80)
    X = np.round(y[:, None] + rng.normal(size=(80, 6)) * [0.6, 0.7, 0.8, 1, 9, 9], 1).clip(0)
    bins = [np.digitize(column, plain_cuts(column, y)) for column in X.T]
    links = np.array([[normalized_mutual_info_score(a, b) for a in bins] for b in [*bins, y]])
    cut = [j for j in range(6) if bins[j].any()]
    subsets = [list(subset) for size in range(1, 7) for subset in combinations(cut, size)]
    best = max(subsets, key=lambda s: links[-1, s].sum() / np.sqrt(links[np.ix_(s, s)].sum()))
    assert Ranker("cfs").fit(form(X), y).get_support(indices=True).tolist() == best


def test_cfs_keeps_no_noise_beside_the_causes_on_few_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 100)), np.arange(60) % 2
    X[:, :3] += 2 * y[:, None]
    assert Ranker("cfs").fit(X, y).get_support(indices=True).tolist() == [0, 1, 2]


def test_cfs_orders_the_columns_that_are_not_worth_a_cut_and_keeps_the_nearest():
    y = np.array([0, 0, 1, 0, 1, 0, 1, 1])
    X = np.column_stack([np.ones(8), [0, 1, 0, 1, 1, 0, 0, 1], np.arange(8)])
    assert not plain_cuts(X[:, 2], y)
    assert scores("cfs", X, y).argsort().tolist() == [0, 1, 2]
    assert Ranker("cfs").fit(X, y).get_support().tolist() == [False, False, True]
