"""A Bayesian neural network with automatic relevance determination (Neal and Zhang 2006)."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field

from featsift.cancelling import checkpoint
from featsift.data.matrix import dense
from featsift.rankers.embedded.base import Sampled
from featsift.rankers.embedded.design import Design
from featsift.rankers.protocol import Context, Scores
from featsift.stats.glm import Loss

HIDDEN = (20, 8)
# Of the gamma prior of an input's precision. It is small, so that a few scales may be far above the rest.
INPUT_SHAPE = 2.0
LEAST_SCALE = 1e-4
DESCENT_STEPS = 250
ACCEPTANCE = 0.7  # at which the step size aims while it is tuned


class Network:
    """Two tanh layers, and an output a target. The weights are one vector: each layer's, then its biases."""

    def __init__(self, X: np.ndarray, Y: np.ndarray, row_weights: np.ndarray, loss: type[Loss]) -> None:
        self.X, self.likelihood = X, loss(Y.astype(X.dtype), row_weights.astype(X.dtype)[:, None])
        self.noise_precision = 1.0  # of a regression target
        self._shapes = [(ins + 1, outs) for ins, outs in pairwise([X.shape[1], *HIDDEN, Y.shape[1]])]
        self._starts = np.cumsum([0, *(ins * outs for ins, outs in self._shapes)]).tolist()
        self.size = self._starts[-1]

    def layers(self, w: np.ndarray) -> list[np.ndarray]:
        """Views of `w`, with a row an input and a last row of biases."""
        spans = pairwise(self._starts)
        return [w[a:b].reshape(shape) for (a, b), shape in zip(spans, self._shapes, strict=True)]

    def by_weight(self, of_weights: list[Any], of_biases: list[float]) -> np.ndarray:
        """A number for each weight, from those of each layer."""
        values = np.empty(self.size, dtype=self.X.dtype)
        for layer, weights, biases in zip(self.layers(values), of_weights, of_biases, strict=True):
            layer[:-1], layer[-1] = weights, biases
        return values

    def activations(self, w: np.ndarray) -> list[np.ndarray]:
        values = [self.X]
        for number, layer in enumerate(self.layers(w)):
            sums = values[-1] @ layer[:-1] + layer[-1]
            values.append(np.tanh(sums, out=sums) if number < len(HIDDEN) else sums)
        return values

    def loss(self, w: np.ndarray) -> float:
        """Minus the log likelihood, up to a constant."""
        return self.likelihood.total(self.activations(w)[-1].astype(np.float64)) * self.noise_precision

    def gradient(self, w: np.ndarray) -> np.ndarray:
        (*values, outputs), own = self.activations(w), self.likelihood
        slopes = -type(own)(own.y, own.weights * self.noise_precision).residuals(outputs)
        gradient = np.empty_like(w)
        for layer, part in zip(self.layers(w)[::-1], self.layers(gradient)[::-1], strict=True):
            inputs = values.pop()
            part[:-1], part[-1] = inputs.T @ slopes, slopes.sum(axis=0)
            if values:
                slopes = (slopes @ layer[:-1].T) * (1 - inputs * inputs)
        return gradient


def hamiltonian_move(
    network: Network,
    w: np.ndarray,
    precisions: np.ndarray,
    steps: np.ndarray,
    leaps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """The weights after one trajectory of leapfrog `steps`, and the chance that it had of being accepted."""

    def energy(w: np.ndarray, momentum: np.ndarray) -> float:
        return network.loss(w) + float((precisions * w**2 + momentum**2).sum(dtype=np.float64)) / 2

    new, momentum = w.copy(), rng.standard_normal(len(w)).astype(w.dtype)
    before = energy(w, momentum)
    with np.errstate(over="ignore", invalid="ignore"):  # too long a step diverges, and is rejected
        for leap in range(leaps):
            momentum -= steps * (network.gradient(new) + precisions * new) / (1 if leap else 2)
            new += steps * momentum
        momentum -= steps * (network.gradient(new) + precisions * new) / 2
        chance = float(np.exp(min(np.nan_to_num(before - energy(new, momentum), nan=-np.inf), 0.0)))
    return (new if rng.random() < chance else w), chance


class Priors:
    """The weights' precisions: one an input, with a common prior, and one for each later layer."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.inputs = np.full(network.X.shape[1], float(network.X.shape[1]))
        self._rate = INPUT_SHAPE / network.X.shape[1]
        self._later = np.array(HIDDEN, dtype=float) / 2

    def precisions(self) -> np.ndarray:
        """One a weight. Biases have 1."""
        return self._network.by_weight([self.inputs[:, None], *self._later], [1.0] * 3)

    def step_sizes(self) -> np.ndarray:
        """From the energy's typical curvature in each weight. As in Neal's, the weights play no part in it."""
        network = self._network
        output = len(network.X) * network.likelihood.most_curvature * network.noise_precision
        second = output * network.likelihood.y.shape[1] / self._later[1]
        curvatures = [second * HIDDEN[1] / self._later[0], second, output]
        return (self.precisions() + network.by_weight(curvatures, curvatures)) ** -0.5

    def start_at(self, w: np.ndarray) -> None:
        """Take the inputs' scales from their weights, but leave each some room to move."""
        variances = (self._network.layers(w)[0][:-1] ** 2).mean(axis=1) + 0.01 / len(self.inputs)
        self.inputs, self._rate = 1 / variances, INPUT_SHAPE * float(np.median(variances))

    def draw(self, w: np.ndarray, rng: np.random.Generator) -> None:
        """Gibbs sampling of every precision, given the weights."""
        network = self._network
        first, *later = (layer[:-1].astype(np.float64) for layer in network.layers(w))
        drawn = rng.gamma(INPUT_SHAPE + HIDDEN[0] / 2, 1 / (self._rate + (first**2).sum(axis=1) / 2))
        self.inputs = np.minimum(drawn, LEAST_SCALE**-2)
        self._rate = rng.gamma(0.5 + INPUT_SHAPE * len(drawn), 1 / (len(drawn) + self.inputs.sum()))
        self._later = np.array([rng.gamma(1 + one.size / 2, 2 / (1 + (one**2).sum())) for one in later])
        misfit = network.loss(w) / network.noise_precision
        network.noise_precision = network.likelihood.draw_precision(misfit, rng)


def starting_weights(network: Network, rng: np.random.Generator) -> np.ndarray:
    """Gradient descent with momentum from small weights, under a group lasso on the inputs.

    From random weights a chain takes very long to shed the noise, and settles on a few of the columns that
    say the same. Descent shares the weight among those. Biases start large, or the network could only be odd.
    """
    priors, width = Priors(network), network.X.shape[1]
    w = (rng.standard_normal(network.size) / np.sqrt(priors.precisions())).astype(network.X.dtype)
    network.layers(w)[0][:-1] /= 10
    rates, velocity = priors.step_sizes() ** 2 / 2, np.zeros_like(w)
    for step in range(DESCENT_STEPS):
        if step % 5 == 0:
            checkpoint()
            lengths = np.linalg.norm(network.layers(w)[0][:-1], axis=1) + LEAST_SCALE
            priors.inputs = width * np.median(lengths) / lengths
            shrinkage = 1 + rates * network.by_weight([priors.inputs[:, None], 0.0, 0.0], [0.0] * 3)
        velocity = np.clip(0.9 * velocity - 0.1 * rates * network.gradient(w), -0.5, 0.5)
        w = (w + velocity) / shrinkage
    return w


class BayesNn(Sampled):
    """Ranks by the posterior median of the prior scale that the weights out of each input share.

    The `candidates` columns that correlate most with the target feed two tanh layers, of 20 and 8 units. Each
    of `draws` rounds moves the weights by `leaps` steps of Hamiltonian Monte Carlo, and then draws the scales.
    The first third tune the step size and are discarded. The other columns follow, by their correlation.

    Unlike Neal and Zhang, it screens by one test and not several, and runs a far shorter chain, from a point
    found by gradient descent. It has not converged, so columns that repeat a relevant one still rank high.
    """

    takes_sparse = True

    candidates: int = Field(500, ge=1)
    draws: int = Field(150, ge=3)
    leaps: int = Field(30, ge=1)

    def most_columns(self, n_rows: int) -> int:
        return 1_000_000

    def score_design(self, design: Design, context: Context) -> Scores:
        Y, shares = np.column_stack(design.targets), design.weights / design.weights.sum()
        centred = Y - shares @ Y
        unit_targets = centred * shares[:, None] / np.sqrt(shares @ centred**2)
        correlations = np.abs(design.X.T @ unit_targets).max(axis=1)  # the columns have a variance of 1
        columns = np.sort(np.argsort(-correlations.astype(np.float32), kind="stable")[: self.candidates])
        X = dense(design.X[:, columns])
        network = Network(np.ascontiguousarray(X - shares @ X, np.float32), Y, design.weights, design.loss)
        scales = list(self._chain(network, np.random.default_rng(context.seed)))
        strengths = np.zeros(len(design.owner))
        strengths[columns] = np.median(scales[self.draws // 3 :], axis=0)
        by_feature = np.sqrt(design.total(strengths**2))
        return Scores(design.selection([(strengths > 0, correlations)]).values.clip(max=0) + by_feature)

    def _chain(self, network: Network, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """The inputs' scales after each draw."""
        w, priors, factor = starting_weights(network, rng), Priors(network), 0.3
        priors.start_at(w)
        for draw in range(self.draws):
            checkpoint()
            steps = priors.step_sizes() * float(factor * rng.uniform(0.7, 1.3))
            w, chance = hamiltonian_move(network, w, priors.precisions(), steps, self.leaps, rng)
            if draw < self.draws // 3:
                factor = min(factor * np.exp((chance - ACCEPTANCE) / 2), 1.0)
            priors.draw(w, rng)
            yield priors.inputs**-0.5
