import json

import numpy as np
import pytest

from featsift.rankers.embedded.bayes_nn import Network, Priors, hamiltonian_move
from featsift.stats.glm import LogisticLoss, Loss
from tests.rankers.embedded.tables import linear, order_of, scores_of, top, xor
from tests.rankers.tables import public_table


@pytest.mark.parametrize("loss", [LogisticLoss, Loss])
def test_the_gradient_matches_finite_differences(loss):
    rng = np.random.default_rng(0)
    network = Network(rng.normal(size=(15, 3)), rng.choice([-1.0, 1], (15, 2)), rng.random(15), loss)
    network.noise_precision = 1.7
    w = rng.normal(size=network.size) / 2
    differences = [(network.loss(w + h) - network.loss(w - h)) / 2e-6 for h in 1e-6 * np.eye(len(w))]
    np.testing.assert_allclose(network.gradient(w), differences, atol=1e-6)


def test_the_moves_sample_a_gaussian_posterior():
    class Quadratic:
        """With a prior precision of 1, the posterior has mean 1.5 and variance 1/4."""

        def loss(self, w):
            return 1.5 * ((w - 2) ** 2).sum()

        def gradient(self, w):
            return 3 * (w - 2)

    rng, draws = np.random.default_rng(0), [np.zeros(4)]
    for _ in range(1500):  # steps so long that, without rejections, the variance would be half as large again
        steps = np.full(4, rng.uniform(0.5, 0.7))
        draws.append(hamiltonian_move(Quadratic(), draws[-1], np.ones(4), steps, 1, rng)[0])
    assert (np.mean(draws[20:]), np.var(draws[20:])) == pytest.approx((1.5, 0.25), rel=0.1)


def test_a_drawn_scale_follows_the_size_of_the_inputs_weights():
    rng = np.random.default_rng(0)
    network = Network(np.zeros((5, 40)), np.ones((5, 1)), np.ones(5), LogisticLoss)
    w, priors, draws = np.full(network.size, 0.1), Priors(network), []
    network.layers(w)[0][0] = 2.0
    for _ in range(100):
        priors.draw(w, rng)
        draws.append(priors.inputs**-0.5)
    assert np.median(draws, axis=0) == pytest.approx([2.0] + [0.1] * 39, rel=0.15)


def test_it_finds_xor_among_noise():
    assert top(scores_of("bayes-nn", *xor(300, 20), draws=30)) == {0, 1}


def test_the_columns_that_were_screened_out_follow_by_their_correlation():
    X, y = linear(100, 12)
    by_correlation = np.argsort(-np.abs(np.corrcoef(X.T, y)[-1, :-1])).tolist()
    order = order_of(scores_of("bayes-nn", X, y, candidates=4, draws=6))
    assert set(order[:2]) == {0, 1}
    assert order[4:] == by_correlation[4:]


def test_it_finds_more_of_madelons_columns_than_stand_out_alone(shared_data):
    X, y = public_table(shared_data, "madelon_train")
    relevant = json.loads((shared_data / "madelon_relevant.json").read_text())
    assert len(top(scores_of("bayes-nn", X, y, draws=12), 20) & set(relevant)) >= 15
