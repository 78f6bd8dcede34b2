"""soft-neighbours and kernel-ridge-rfe."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from featsift import Ranker
from featsift.data.ragged import Ragged
from featsift.rankers.embedded.elimination import scale_slopes
from featsift.rankers.embedded.soft_neighbours import soft_votes

both = pytest.mark.parametrize("method", ["soft-neighbours", "kernel-ridge-rfe"])


def test_soft_votes_are_weighted_means():
    rng = np.random.default_rng(0)
    weights, values, lines = rng.random((9, 31)), rng.normal(size=(5, 31)), rng.random((3, 31))
    line_of, candidates = rng.integers(3, size=9), Ragged.of([[0], [], [1, 3, 4]])
    votes = soft_votes(weights, values, candidates.starts, candidates.items, lines, line_of)
    for own, columns in zip(votes, candidates, strict=True):
        factors = np.exp(-((values[columns, :9, None] - values[columns, None, :]) ** 2).sum(axis=0))
        np.testing.assert_allclose(own, np.average(lines[line_of], axis=1, weights=weights * factors))


def test_slopes_are_those_of_kernel_ridges_objective():
    rng = np.random.default_rng(1)
    X, Y, costs = rng.normal(size=(40, 4)), rng.normal(size=(40, 2)), rng.uniform(0.5, 3, 40)

    def objective(scales):
        K = rbf_kernel(X * np.sqrt(scales), gamma=1) + 1
        return (Y * KernelRidge(kernel="precomputed").fit(K, Y, costs).dual_coef_).sum()

    falls = [(objective(0.25 - step) - objective(0.25 + step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(2 * scale_slopes(X, rbf_kernel(X, gamma=0.25), Y, costs), falls, rtol=1e-5)


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_elimination_ends_with_the_causes_and_not_with_noise(k, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 14))
    y = X[:, -k:].sum(axis=1) + 0.8 * rng.normal(size=150) > 0
    assert Ranker("kernel-ridge-rfe", k=k).fit(X, y).get_support()[-k:].all()


@both
@pytest.mark.parametrize("classes", [True, False])
def test_a_ring_is_found_in_a_tall_table(method, classes):
    X = np.random.default_rng(2).normal(size=(30_000, 12))
    radius = np.hypot(X[:, 4], X[:, 9])
    ranker = Ranker(method, k=2, max_rows=400).fit(X, radius > 2.8 if classes else radius)
    assert ranker.get_support(indices=True).tolist() == [4, 9]


def test_soft_neighbours_are_not_fooled_by_a_column_that_names_the_group():
    rng = np.random.default_rng(3)
    groups = np.arange(240) // 20
    y = rng.permutation(12)[groups] % 2
    X = np.column_stack([groups, y + rng.normal(size=240) * 0.8])
    assert Ranker("soft-neighbours", k=1).fit(X, y, groups=groups).ranking_.tolist() == [2, 1]
