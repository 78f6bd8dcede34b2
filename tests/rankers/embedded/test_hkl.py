from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from featsift.rankers.embedded import kernel_learning
from featsift.rankers.embedded.kernel_learning import ActiveSet, Hkl, kernel_factor
from tests.rankers.embedded.tables import scores_of, top, xor


def centred_kernel(X):
    centre = np.eye(len(X)) - 1 / len(X)
    return centre @ rbf_kernel(X, gamma=0.5) @ centre


def singles_of(X):
    return ActiveSet([kernel_factor(column[:, None]) for column in X.T])


def test_factors_give_the_kernels_and_their_products():
    X, _ = xor(60, 2)
    active, kernels = singles_of(X), [centred_kernel(X[:, [j]]) for j in range(2)]
    for factor, kernel in [
        (active.factors[0,], kernels[0]),
        (active.product((0, 1)), np.prod(kernels, axis=0)),
    ]:
        assert np.linalg.norm(factor @ factor.T - kernel) < 0.01 * np.linalg.norm(kernel)


def test_the_objective_never_rises():
    X, y = xor(80, 4)
    active, y = singles_of(X), y - y.mean()
    Hkl().optimum(active, y, np.ones(80))
    objectives = [each.objective for each in active.iterates(y, np.ones(80), 1e-4, 50)]
    assert np.diff(objectives).max() < 1e-10
    assert objectives[-1] < 0.99 * objectives[0]


def test_the_active_set_reaches_the_optimum_of_all_the_kernels(monkeypatch):
    monkeypatch.setattr(kernel_learning, "NEGLIGIBLE", 1e-8)
    monkeypatch.setattr(kernel_learning, "_BLOCK", 7)
    X, y = xor(40, 5)
    y, alpha = y - y.mean(), 0.002
    nodes = [set(node) for size in (1, 2, 3) for node in combinations(range(5), size)]
    singles = np.array([centred_kernel(X[:, [j]]) for j in range(5)])
    kernels = np.array([singles[list(node)].prod(axis=0) for node in nodes])
    within = np.array([[v <= u for u in nodes] for v in nodes])
    depth, eta = 2.0 ** np.array(list(map(len, nodes))), np.full(25, 1 / 25)
    for _ in range(200):
        zeta = 1 / (depth**2 / eta @ within)
        dual = np.linalg.solve(np.tensordot(zeta, kernels, 1) + 40 * alpha * np.eye(40), y)
        norms = np.sqrt(within @ (zeta**2 * (kernels @ dual @ dual)))
        eta = np.maximum(depth * norms / (depth @ norms), 1e-12)

    active = singles_of(X)
    found = Hkl(alpha=alpha, rounds=200).optimum(active, y, np.ones(40))
    assert (0, 1) in active.factors
    assert len(active.factors) < 15
    assert found.norms[:5] == pytest.approx(norms[:5], abs=0.02)


def test_a_pair_is_found_among_more_columns_than_all_pairs_could_be_held_for():
    assert top(scores_of("hkl", *xor(200, 40), rounds=15)) == {0, 1}


@pytest.mark.parametrize(("max_order", "largest"), [(1, (2,)), (3, (0, 1, 2))])
def test_a_triple_enters_after_its_pairs(max_order, largest):
    X = np.random.default_rng(0).choice([-1.0, 1], (80, 3))
    y, active = (1 + X).prod(axis=1) + 2 * X.prod(axis=1), singles_of(X)
    Hkl(max_order=max_order).optimum(active, y - y.mean(), np.ones(80))
    assert list(active.factors)[-1] == largest
