"""Maps that are learnt from the distances between all pairs of rows."""

import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.decomposition import KernelPCA
from sklearn.metrics import pairwise_distances

from featsift.cancelling import checkpoint
from featsift.data.matrix import Matrix, dense, take_rows
from featsift.data.sampling import random_rows
from featsift.errors import InputError
from featsift.reducers.numeric import Embedding
from featsift.reducers.protocol import FitInput, State

MOST_ROWS = 5000
MOST_CELLS = 100_000_000
MOST_STEPS = 300
SETTLED = 1e-5  # a move, relative to the size of the map, below which a row stays


class Manifold(Embedding):
    """With `sample`, the map is learnt from that many random rows and then applied to all."""

    sample: int | None = Field(None, ge=2, le=MOST_ROWS)

    @abstractmethod
    def _fit_rows(self, rows: np.ndarray, job: FitInput) -> State: ...

    def check_shape(self, n_rows: int, n_features: int, n_components: int | None) -> None:
        n_rows = min(n_rows, self.sample or n_rows)
        if n_rows > MOST_ROWS:
            raise InputError(
                f"{self.label} compares all pairs of rows, so it takes {MOST_ROWS:,} at most, and the table "
                f"has {n_rows:,}. Set sample={MOST_ROWS} to learn the map from a sample, or use pca."
            )
        if n_rows * n_features > MOST_CELLS:
            raise InputError(
                f"{self.label} takes {MOST_CELLS:,} cells at most, and the table is {n_rows:,} x "
                f"{n_features:,}. Put pca or lsa in front."
            )

    def fit(self, job: FitInput) -> State:
        if self.sample:
            rows = random_rows(np.arange(job.X.shape[0]), self.sample, job.seed)
            job = replace(job, X=take_rows(job.X, rows))
        return super().fit(job)

    def _fit_design(self, design: Matrix, job: FitInput) -> State:
        self.check_shape(design.shape[0], design.shape[1], job.n_components)
        try:
            state = self._fit_rows(dense(design), job)
        except ValueError as error:
            if "eigenvalues" not in str(error):
                raise
            raise InputError(
                f"{self.label}: the distances do not span so many axes. Lower n_components."
            ) from None
        return {**state, "n_rows": max(design.shape)}

    def _map_design(self, state: State, design: Matrix) -> np.ndarray:
        return state["estimator"].transform(dense(design))


class Mds(Manifold):
    """Classical scaling, which with Euclidean distances equals PCA; or from there, least squared error.

    `criterion="stress"` minimises the sum over pairs of (distance in the map - distance)² by SMACOF, to a
    local optimum. A new row goes where its own stress against the training rows is least, again locally.
    """

    metric: Literal["euclidean", "manhattan", "cosine", "chebyshev"] = "euclidean"
    criterion: Literal["classical", "stress"] = "classical"

    label = "mds"

    def _fit_rows(self, rows: np.ndarray, job: FitInput) -> State:
        size = self._components(job, rows, 2, len(rows) - 1)
        distances = pairwise_distances(rows, rows, metric=self.metric)
        estimator = KernelPCA(size, kernel="precomputed", eigen_solver="dense").fit(-0.5 * distances**2)
        if self.criterion == "classical":
            return {"estimator": estimator, "rows": rows}
        start = estimator.transform(-0.5 * distances**2)
        return {"estimator": estimator, "rows": rows, "positions": least_stress(distances, start)}

    def _map_design(self, state: State, design: Matrix) -> np.ndarray:
        distances = pairwise_distances(dense(design), state["rows"], metric=self.metric)
        if "positions" in state:
            return placed(distances, state["positions"])
        return state["estimator"].transform(-0.5 * distances**2)


class Isomap(Manifold):
    n_neighbors: int = Field(10, ge=1)

    label = "isomap"

    def _fit_rows(self, rows: np.ndarray, job: FitInput) -> State:
        estimator = manifold.Isomap(
            n_neighbors=min(self.n_neighbors, len(rows) - 1),
            n_components=self._components(job, rows, 2, len(rows) - 1),
            eigen_solver="dense",  # its iterative solver cannot be seeded
            neighbors_algorithm="brute",  # a tree cannot be stored without pickle
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of connected components")
            warnings.simplefilter("ignore", sparse.SparseEfficiencyWarning)
            estimator.fit(rows)
        parts = sparse.csgraph.connected_components(estimator.nbrs_.kneighbors_graph())[0]
        if parts > 1:
            warnings.warn(
                f"isomap: the graph of neighbours falls into {parts} parts, which were joined at their "
                "closest rows. Raise n_neighbors for a better map.",
                stacklevel=2,
            )
        return {"estimator": estimator}


class Lle(Manifold):
    n_neighbors: int = Field(12, ge=1)

    label = "lle"

    def _fit_rows(self, rows: np.ndarray, job: FitInput) -> State:
        estimator = manifold.LocallyLinearEmbedding(
            n_neighbors=min(self.n_neighbors, len(rows) - 1),
            n_components=self._components(job, rows, 2, min(rows.shape[1], len(rows) - 1)),
            eigen_solver="dense",  # the iterative solver fails on repeated rows
            neighbors_algorithm="brute",
        )
        return {"estimator": estimator.fit(rows)}


def _guttman(distances: np.ndarray, points: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """For each point, the mean of the spots that lie towards it at the right distance from each position."""
    checkpoint()
    ratios = cdist(points, positions)
    np.divide(distances, ratios, out=ratios, where=ratios > 0)
    pulls = ratios.sum(axis=1)[:, None] * points - ratios @ positions
    return pulls / len(positions) + positions.mean(axis=0)


def least_stress(distances: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """SMACOF. scikit-learn's places no new rows, and what its tolerance means depends on the version."""
    for _ in range(MOST_STEPS):
        last, positions = positions, _guttman(distances, positions, positions)
        if np.abs(positions - last).max() <= SETTLED * np.abs(positions).max():
            break
    return positions


def placed(distances: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """New rows, from their distances to the map's. Each starts at its nearest, and moves by itself."""
    points, moving = positions[distances.argmin(axis=1)], np.arange(len(distances))
    for _ in range(MOST_STEPS):
        last = points[moving]
        points[moving] = _guttman(distances[moving], last, positions)
        moving = moving[np.abs(points[moving] - last).max(axis=1) > SETTLED * np.abs(positions).max()]
        if not len(moving):
            break
    return points
