"""The spike-and-slab sampler and its clusters, against brute force."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats

from featsift.data.target import make_target, survival_values
from featsift.stats import spike_slab
from featsift.stats.clusters import MOST_MEMBERS, Cluster, clusters_of, inclusions, is_steady, q_values_of
from featsift.stats.least_squares import unit_length, without
from featsift.stats.noise import Whitening, noise_scales


def columns_and_basis(rng, width, n_rows):
    X, basis = rng.normal(size=(width, n_rows)) + rng.normal(size=n_rows), np.full((1, n_rows), n_rows**-0.5)
    return unit_length(without(X, basis)).astype(np.float32), basis


def log_prior(size, width):
    return special.betaln(1 + size, 2 * width + 1 - size)


@pytest.mark.parametrize("n_responses", [1, 2])
def test_the_chances_are_those_of_enumerating_all_subsets(n_responses):
    rng, width, freedom = np.random.default_rng(1), 5, 39
    columns, basis = columns_and_basis(rng, width, 40)
    y = without(3 * columns[0] + 2 * columns[1] + rng.normal(size=(n_responses, 40)), basis)
    slabs = stats.invgamma(1, scale=spike_slab.PRIOR_EFFECT**2 * freedom).ppf(np.arange(0.5, 200) / 200)

    def evidence(subset):
        gram, products = columns[subset] @ columns[subset].T, columns[subset] @ y.T
        each = [
            n_responses * np.linalg.slogdet(np.eye(len(gram)) + slab * gram)[1]
            + freedom
            * np.linalg.slogdet(
                y @ y.T - products.T @ np.linalg.solve(gram + np.eye(len(gram)) / slab, products)
            )[1]
            for slab in slabs
        ]
        return (
            special.logsumexp(-np.array(each) / 2) + log_prior(subset.sum(), width) + subset[-1] * np.log(2)
        )

    subsets = np.array(list(product([False, True], repeat=width)))
    expected = special.softmax(list(map(evidence, subsets))) @ subsets
    drawn = spike_slab.draws(spike_slab.Regression(columns, basis, y, y, freedom, np.array([2.0])), 5000, rng)
    assert 0.2 < np.sort(expected)[-2] < 0.99
    assert inclusions(drawn, width).mean(axis=0) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("n_responses", [1, 3])
def test_bayes_factors_equal_their_twins_as_columns_come_and_go(n_responses):
    rng, width, penalty = np.random.default_rng(0), 30, 0.05
    columns = columns_and_basis(rng, width, 50)[0]
    y = 4 * columns[:n_responses] + rng.normal(size=(n_responses, 50))
    gram, factors = spike_slab.Gram(columns, np.empty((7, width)), np.full(7, -1)), np.empty(width)
    slots = np.array([3, -1, 10, 0, -1, 17])
    for _ in range(5):
        left = np.vstack([np.ones(width), y @ columns.T])
        fit = spike_slab.Fit(slots, np.zeros((6, 6)), np.zeros((6, n_responses + width)), left, np.zeros(0))
        spike_slab.sweep(fit, gram, penalty, rng.random(6) ** 4)
        unit, total = spike_slab.bayes_factors(fit, penalty, factors)

        def log_likelihood(subset):
            return (
                stats.multivariate_normal(cov=np.eye(50) + columns[subset].T @ columns[subset] / penalty)
                .logpdf(y)
                .sum()
            )

        used = slots[slots >= 0].tolist()
        twins = [
            0 if j in used else np.exp(log_likelihood([*used, j]) - log_likelihood(used) - unit)
            for j in range(width)
        ]
        assert factors == pytest.approx(twins, rel=0.02, abs=1e-6)
        assert total == pytest.approx(factors.sum())


def test_hidden_values_are_drawn_from_the_truncated_normal():
    rng, many = np.random.default_rng(0), np.ones(2000)
    above = spike_slab._beyond(many, 2.0, 9 * many, np.inf * many, rng)
    below = spike_slab._beyond(many, 2.0, -np.inf * many, 0 * many, rng)
    assert stats.kstest(above, stats.truncnorm(4, np.inf, 1, 2).cdf).pvalue > 0.01
    assert stats.kstest(below, stats.truncnorm(-np.inf, -0.5, 1, 2).cdf).pvalue > 0.01


def test_a_targets_bounds():
    low, high = make_target(np.array(["no", "yes", "yes", "no"])).bounds()
    assert (low.tolist(), high.tolist()) == ([[-np.inf, 0, 0, -np.inf]], [[0, np.inf, np.inf, 0]])
    values = np.random.default_rng(0).permutation(100) + 0.5
    low, high = (one[0, values.argsort()] for one in make_target(np.exp(values)).bounds())
    assert np.flatnonzero(low < high).tolist() == [0, 1, 2, 97, 98, 99]
    assert low[3:97] == pytest.approx(stats.norm.ppf(np.sort(values)[3:97] / 100))
    event = np.arange(100) % 3 > 0
    low, high = (one[0, 10:90] for one in make_target(survival_values(event, np.arange(100))).bounds())
    failed = stats.ecdf(stats.CensoredData.right_censored(np.arange(100), ~event)).cdf.probabilities
    assert np.isinf(high).tolist() == (~event[10:90]).tolist()
    assert low[~event[10:90]] == pytest.approx(stats.norm.ppf(failed[10:90][~event[10:90]]))


def test_only_close_columns_that_take_turns_are_one_cluster():
    turns = np.arange(600)
    drawn = np.column_stack([np.where(turns % 6 < 3, 1, turns % 6 - 1), 0 * turns, 5 + turns % 2])
    close = np.array([0, 1, 1, 1, 1, 2, 3, 1])
    found = clusters_of(inclusions(drawn, 8), lambda unit: (close == close[unit]) * 0.9)
    assert [(one.members, one.error) for one in found] == [([0], 0), ([1, 2, 3, 4], 0)]


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(1, 6))
def test_clusters_are_disjoint_and_their_errors_are_counted(seed, width, n_slots):
    rng = np.random.default_rng(seed)
    drawn = rng.choice(width + 1, (80, n_slots), p=rng.dirichlet(np.ones(width + 1))) - 1
    found = clusters_of(inclusions(drawn, width), lambda unit: np.ones(width))
    members = [unit for one in found for unit in one.members]
    assert len(members) == len(set(members))
    assert all(len(one.members) <= MOST_MEMBERS for one in found)
    errors = np.array([1 - np.isin(drawn, one.members).any(axis=1).mean() for one in found])
    assert q_values_of(np.array([one.error for one in found])) == pytest.approx(
        [errors[: k + 1].mean() for k in range(len(found))]
    )


def test_chains_that_disagree_near_the_rate_are_not_steady():
    def steady(*errors):
        return is_steady([Cluster([0], np.ravel([np.arange(100) >= 100 * one for one in errors]))], 4, 0.1)

    assert steady(0.09, 0.11, 0.1, 0.12)
    assert steady(0.5, 0.4, 0.55, 0.35)
    assert not steady(0, 0, 0, 0.4)


def test_whitening_undoes_unequal_and_shared_noise():
    groups, scales = np.array([0, 0, 0, 1, 2, 2]), np.arange(1.0, 7)
    covariance = (0.6 * (groups == groups[:, None]) + 0.4 * np.eye(6)) * scales * scales[:, None]
    whitening = Whitening(1 / scales, sparse.csr_array(np.eye(3)[groups]), 0.6)
    assert whitening(whitening(covariance).T) == pytest.approx(0.4 * np.eye(6))


def test_noise_scales_are_the_batches_deviations():
    rng, batch = np.random.default_rng(0), np.arange(3000) % 3
    residuals, basis = rng.normal(size=(1, 3000)), np.eye(3)[batch].T / np.sqrt(1000)
    scales = noise_scales(residuals * (1 + batch), basis)[:3]
    deviations = (residuals * (1 + batch)).reshape(-1, 3).std(axis=0)
    assert scales / scales[0] == pytest.approx(deviations / deviations[0], rel=0.01)
    assert (noise_scales(np.sign(residuals) * (1 + np.arange(3000) % 2), basis) == 1).all()
