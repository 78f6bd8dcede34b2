"""Linear maps."""

import numpy as np
from pydantic import Field
from scipy import sparse
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.random_projection import GaussianRandomProjection, johnson_lindenstrauss_min_dim

from featsift.data.matrix import Matrix
from featsift.errors import InputError
from featsift.reducers.numeric import Embedding
from featsift.reducers.protocol import FitInput, State

MOST_PROJECTION_CELLS = 250_000_000


class Pca(Embedding):
    whiten: bool = False

    label = "pca"

    def _fit_design(self, design: Matrix, job: FitInput) -> State:
        # The sparse solver finds one component fewer.
        size = self._components(job, design, 2, min(design.shape) - sparse.issparse(design))
        with np.errstate(invalid="ignore"):  # a constant table has no variance to share out
            return {"estimator": PCA(size, whiten=self.whiten, random_state=job.seed).fit(design)}


class Lsa(Embedding):
    label = "lsa"
    keeps_sparse = True

    def _fit_design(self, design: Matrix, job: FitInput) -> State:
        if design.shape[1] < 2:
            raise InputError("lsa cannot reduce 1 feature(s). Give it at least two columns.")
        size = self._components(job, design, 100, min(design.shape))
        with np.errstate(invalid="ignore", divide="ignore"):
            return {"estimator": TruncatedSVD(size, random_state=job.seed).fit(design)}


class RandomProjection(Embedding):
    """By default, as many components as keep squared distances within a factor of 1 +- `eps`."""

    eps: float = Field(0.5, gt=0, lt=1)

    label = "random_projection"
    keeps_sparse = True

    def check_shape(self, n_rows: int, n_features: int, n_components: int | None) -> None:
        size = min(n_components or self._bound(n_rows), n_features)
        if size * n_features > MOST_PROJECTION_CELLS:
            raise InputError(
                f"Projecting {n_features:,} columns on {size:,} components needs more than "
                f"{MOST_PROJECTION_CELLS:,} random numbers. Lower n_components, or put variance in front."
            )

    def _fit_design(self, design: Matrix, job: FitInput) -> State:
        size = self._components(job, design, self._bound(design.shape[0]), design.shape[1])
        self.check_shape(design.shape[0], design.shape[1], size)
        return {"estimator": GaussianRandomProjection(size, random_state=job.seed).fit(design)}

    def _bound(self, n_rows: int) -> int:
        return int(johnson_lindenstrauss_min_dim(max(n_rows, 2), eps=self.eps))
