"""Methods that give each feature a kernel of its own, and learn how to weigh the kernels."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field
from scipy import linalg

from featsift.rankers.embedded.base import Embedded
from featsift.rankers.embedded.design import Design
from featsift.rankers.embedded.kernels import fit_svm, squared_distances
from featsift.rankers.protocol import Context, Scores

FLOOR = 1e-12
SETTLED = 1e-4  # a change of the weights, relative to the largest, at which the rounds end


def feature_kernels(design: Design) -> np.ndarray:
    """An RBF kernel of unit width for each feature that varies: shape (features, rows, rows)."""
    blocks = design.blocks(np.arange(len(design.owner)))
    kernels = np.empty((len(blocks), len(design.X), len(design.X)))
    for kernel, block in zip(kernels, blocks, strict=True):
        np.exp(-squared_distances(design.X[:, block], design.X[:, block]) / 2, out=kernel)
    return kernels


class Mkl(Embedded):
    """The simplex weights of a sum of one kernel a feature (Xu et al. 2010). Blind to interactions."""

    takes_sparse = False
    counts_levels = False

    C: float = Field(1.0, gt=0, allow_inf_nan=False)
    rounds: int = Field(50, ge=1)

    def most_rows(self) -> int:
        return 2_000

    def most_columns(self, n_rows: int) -> int:
        return min(20_000, 120_000_000 // n_rows**2)

    def score_design(self, design: Design, context: Context) -> Scores:
        kernels = feature_kernels(design)

        def fit(y: np.ndarray) -> np.ndarray:
            shares = np.full(len(kernels), 1 / len(kernels))
            for _ in range(self.rounds):
                a, _ = fit_svm(
                    np.tensordot(shares, kernels, 1), y, self.C * design.weights, design.for_classes
                )
                norms = shares * np.sqrt(np.maximum(np.tensordot(kernels, np.outer(a, a)), FLOOR))
                last, shares = shares, norms / norms.sum()
                if np.abs(shares - last).max() < SETTLED * shares.max():
                    break
            return shares

        return Scores(design.spread(np.sum(list(context.map(fit, design.targets)), axis=0)))


class Hkl(Embedded):
    """Hierarchical kernel learning (Bach 2008) on features and their pairs, with the squared loss.

    A pair enters only with both its features. A feature scores the norm of all the functions that use it.
    """

    takes_sparse = False
    counts_levels = False

    alpha: float = Field(1e-4, gt=0, allow_inf_nan=False)
    rounds: int = Field(50, ge=1)

    def most_rows(self) -> int:
        return 1_000

    def most_columns(self, n_rows: int) -> int:
        return 30

    def score_design(self, design: Design, context: Context) -> Scores:
        kernels = feature_kernels(design)
        kernels -= kernels.mean(axis=1, keepdims=True)
        kernels -= kernels.mean(axis=2, keepdims=True)

        def fit(y: np.ndarray) -> np.ndarray:
            *_, (norms, _) = self.iterates(kernels, y - np.average(y, weights=design.weights), design.weights)
            return norms

        return Scores(design.spread(np.sum(list(context.map(fit, design.targets)), axis=0)))

    def iterates(
        self, kernels: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Each round's norms of the features, and its objective.

        Nodes are held in symmetric matrices: features on the diagonal, pairs off it.
        """
        count, n_rows = len(kernels), len(y)
        flat = kernels.reshape(count, -1)
        single = np.eye(count, dtype=bool)
        depth = np.where(single, 2.0, 4.0)
        ridge = n_rows * self.alpha / weights
        eta = np.full((count, count), 2 / (count * (count + 1)))
        for _ in range(self.rounds):
            cost = depth**2 / eta
            zeta = 1 / np.where(single, cost, cost + cost.diagonal() + cost.diagonal()[:, None])
            K = zeta.diagonal() @ flat + np.einsum("jp,jp->p", np.where(single, 0, zeta / 2) @ flat, flat)
            dual = linalg.lu_solve(linalg.lu_factor(K.reshape(n_rows, n_rows) + np.diag(ridge)), y)
            weighted = flat * np.outer(dual, dual).ravel()
            forms = np.where(single, weighted.sum(axis=1), weighted @ flat.T)
            squares = zeta**2 * np.maximum(forms, 0.0)
            norms = np.sqrt(np.where(single, squares.sum(axis=1), squares))
            penalty = np.triu(depth * norms).sum()
            loss = np.mean(weights * (ridge * dual) ** 2)
            yield norms.diagonal(), (loss + self.alpha * penalty**2) / 2
            last, eta = eta, np.maximum(depth * norms / (penalty or 1.0), FLOOR)
            if np.abs(eta - last).max() < SETTLED * eta.max():
                return
