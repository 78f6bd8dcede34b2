"""Linear association between features of any kind, with weights and missing values.

One statistic serves every pair: Pillai's trace, the sum of the squared canonical correlations. It is r² for
two numeric variables, eta² for a numeric and a categorical one, and chi²/n for two categorical ones. A
missing number is filled with the mean, unless the missing indicator tells more of the target than the values do:
it then stands for the feature. A missing category is a level.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.data.design import EPSILON, SparseColumns, standardise, standardised
from featsift.data.encoding import Encoding
from featsift.data.sampling import codes_of
from featsift.kernels.jit import kernel, vector_kernel
from featsift.rankers.blocks import feature_blocks, per_feature
from featsift.rankers.protocol import Context


@vector_kernel
def _inner_products(columns: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """`columns @ vector`. Unlike BLAS, it gives equal columns equal products wherever they lie."""
    products = np.zeros(len(columns), dtype=vector.dtype)
    for j in range(len(columns)):
        total = products[j]
        for i in range(len(vector)):
            total += columns[j, i] * vector[i]
        products[j] = total
    return products


@kernel
def _between_levels(columns: np.ndarray, codes: np.ndarray, loadings: np.ndarray, count: int) -> np.ndarray:
    """For each column, the squared length of its projection on the levels' indicators."""
    lengths = np.zeros(len(columns))
    sums = np.zeros(count)
    for j in range(len(columns)):
        for i in range(len(codes)):
            sums[codes[i]] += columns[j, i] * loadings[i]
        for level in range(count):
            lengths[j] += sums[level] * sums[level]
            sums[level] = 0.0
    return lengths


@dataclass(frozen=True)
class Levels:
    """A category as orthonormal indicators: row `i` has `loadings[i]` in indicator `codes[i]`."""

    codes: np.ndarray
    loadings: np.ndarray
    shares: np.ndarray  # one a level

    @classmethod
    def of(cls, labels: np.ndarray, shares: np.ndarray) -> "Levels":
        codes = codes_of(labels)
        totals = np.bincount(codes, shares)
        return cls(codes, np.sqrt(shares / totals[codes]), totals)

    def project(self, vector: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, self.loadings * vector)

    def indicators(self) -> sparse.csr_array:
        return sparse.csr_array((self.loadings, self.codes, np.arange(len(self.codes) + 1)))


# A numeric variable is a centred vector of length 1, its rows multiplied by the roots of their weights.
Variable: TypeAlias = np.ndarray | Levels
Freedom: TypeAlias = np.ndarray | int


def freedom_of(variable: Variable) -> int:
    return len(variable.shares) - 1 if isinstance(variable, Levels) else 1


class DenseBlock:
    freedom = 1

    def __init__(self, features: np.ndarray, values: np.ndarray, shares: np.ndarray) -> None:
        self.features = features
        self.variances = standardise(values, shares, np.sqrt(shares))
        self.columns = values

    def __getitem__(self, place: int) -> np.ndarray:
        return self.columns[place]

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        return _inner_products(self.columns, vector)

    def explained(self, other: Variable) -> np.ndarray:
        if isinstance(other, Levels):
            return _between_levels(self.columns, other.codes, other.loadings, len(other.shares))
        return (self @ other) ** 2


class SparseBlock(SparseColumns):
    freedom = 1

    def __init__(self, features: np.ndarray, X: sparse.csc_array, shares: np.ndarray) -> None:
        super().__init__(X, shares)
        self.features = features

    def explained(self, other: Variable) -> np.ndarray:
        if isinstance(other, Levels):
            sums = self._uncentred @ other.indicators()
            return np.maximum(sums.power(2).sum(axis=1) - self._means**2, 0)
        return (self @ other) ** 2


class CategoryBlock:
    """One categorical feature. Its variance is the sum over its 0/1 columns: the Gini impurity."""

    def __init__(self, features: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> None:
        self.features = features
        self.levels = Levels.of(labels, shares)
        self.freedom = freedom_of(self.levels)
        self.variances = np.array([1 - (self.levels.shares**2).sum() if self.freedom else 0.0])

    def __getitem__(self, place: int) -> Levels:
        return self.levels

    def explained(self, other: Variable) -> np.ndarray:
        if not self.freedom:
            return np.zeros(1)
        if isinstance(other, Levels):
            table = self.levels.indicators().T @ other.indicators()
            return np.array([max((table.data**2).sum() - 1, 0)])
        return np.array([(self.levels.project(other) ** 2).sum()])


LinearBlock: TypeAlias = DenseBlock | SparseBlock | CategoryBlock


def linear_block(
    encoding: Encoding, features: np.ndarray, shares: np.ndarray, target: Variable | None = None
) -> LinearBlock:
    if encoding.categorical[features[0]]:
        return CategoryBlock(features, encoding.values(features)[0], shares)
    indicated = encoding.cleaning.indicated[features]
    block = numeric_block(encoding, features, shares, np.zeros_like(indicated))
    if target is None or not indicated.any():
        return block
    better = numeric_block(encoding, features, shares, indicated).explained(target) > block.explained(target)
    return numeric_block(encoding, features, shares, indicated & better)


def numeric_block(
    encoding: Encoding, features: np.ndarray, shares: np.ndarray, by_indicator: np.ndarray
) -> DenseBlock | SparseBlock:
    if sparse.issparse(encoding.X):
        X = encoding.X[:, features]
        X.data = np.where(np.repeat(by_indicator, np.diff(X.indptr)), np.isnan(X.data), X.data)
        return SparseBlock(features, X, shares)
    values = encoding.values(features)
    values[by_indicator] = np.isnan(values[by_indicator])
    return DenseBlock(features, values, shares)


def target_variable(data: Dataset, shares: np.ndarray) -> Variable:
    """One vector wherever one contrast says it all, as for two classes, since that is quicker."""
    levels = Levels.of(data.strata, shares) if data.strata.max() > 1 else None
    return levels or standardised(np.array(data.target.contrasts().T), shares)[0]


def f_statistic(explained: np.ndarray, freedom: Freedom, other: Freedom, n_rows: int) -> np.ndarray:
    """Pillai's F, which is the usual F unless both sides have three or more levels."""
    most = np.minimum(freedom, other)
    residual_freedom = most * np.maximum(n_rows - 1 - freedom - other + most, 0)
    unexplained = np.maximum(most - explained, EPSILON)
    return explained / np.maximum(freedom * other, 1) * residual_freedom / unexplained


def correlation(explained: np.ndarray, freedom: Freedom, other: Freedom, n_rows: int) -> np.ndarray:
    """|r|, eta or Cramér's V, less what a feature's levels beyond the second explain by chance."""
    most = np.maximum(np.minimum(freedom, other), 1)
    residual_freedom = n_rows - 1 - freedom - other + most
    chance = (freedom - most) / np.maximum(residual_freedom, 1)
    share = explained / most
    return np.sqrt(np.clip(share - chance * (1 - share), 0, 1)) * (residual_freedom > 0)


class LinearTable:
    """A whole table held standardised, for methods that compare features with each other many times.

    Attributes
    ----------
    explained : one a feature, its association with the target, computed in float64 whatever `dtype` is
    freedom : one a feature, its degrees of freedom
    """

    def __init__(self, data: Dataset, context: Context, dtype: type = np.float32) -> None:
        encoding, shares = data.encoding(), data.row_shares
        self.categorical = encoding.categorical
        self.target = target_variable(data, shares)
        self.explained = np.empty(data.n_features)
        self.freedom = np.empty(data.n_features, dtype=np.int64)
        self._n_rows, self._context = data.n_rows, context

        def build(features: np.ndarray) -> LinearBlock:
            block = linear_block(encoding, features, shares, self.target)
            self.explained[features], self.freedom[features] = block.explained(self.target), block.freedom
            if isinstance(block, DenseBlock):
                block.columns = block.columns.astype(dtype, copy=False)
            return block

        self.blocks = list(context.map(build, feature_blocks(encoding)))
        self._homes = np.empty(data.n_features, dtype=np.intp)
        for home, block in enumerate(self.blocks):
            self._homes[block.features] = home

    def variable(self, feature: int) -> Variable:
        block = self.blocks[self._homes[feature]]
        return block[int(np.searchsorted(block.features, feature))]

    def correlations(self, feature: int) -> np.ndarray:
        """Of every feature with this one."""
        other = self.variable(feature)
        explained = per_feature(lambda block: block.explained(other), self.blocks, self._context)
        if not self.categorical.any():
            return np.sqrt(explained)
        # The correction for chance belongs to whichever of the two has more levels.
        more, fewer = np.maximum(self.freedom, freedom_of(other)), np.minimum(self.freedom, freedom_of(other))
        return correlation(explained, more, fewer, self._n_rows)
