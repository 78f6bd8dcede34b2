"""Filters that score each feature by itself."""

from collections.abc import Callable

import numpy as np
from pydantic import Field

from featsift.data.bins import MOST_BINS, BinnedBlock, binned_block, target_codes
from featsift.data.cleaning import learn_cleaning
from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.kernels.jit import kernel
from featsift.rankers.blocks import streamed
from featsift.rankers.linear import correlation, f_statistic, freedom_of, linear_block, target_variable
from featsift.rankers.protocol import Context, RankMethod, Scores


def _against_target(statistic: Callable[..., np.ndarray], data: Dataset, context: Context) -> Scores:
    encoding, shares = data.encoding(), data.row_shares
    target = target_variable(data, shares)

    def measure(features: np.ndarray) -> np.ndarray:
        block = linear_block(encoding, features, shares, target)
        return statistic(block.explained(target), block.freedom, freedom_of(target), data.n_rows)

    return Scores(streamed(measure, encoding, context))


class Anova(RankMethod):
    """scikit-learn's `f_classif` or `f_regression`, with weights, missing values and categories."""

    def score(self, data: Dataset, context: Context) -> Scores:
        return _against_target(f_statistic, data, context)


class Correlation(RankMethod):
    """|Pearson r|; the correlation ratio if one side is a category, Cramér's V if both are."""

    def score(self, data: Dataset, context: Context) -> Scores:
        return _against_target(correlation, data, context)


class Variance(RankMethod):
    """The variance of the known values; for a category, its Gini impurity. The target plays no part."""

    tasks = ("classes", "regression", "survival")

    def score(self, data: Dataset, context: Context) -> Scores:
        encoding, shares = Encoding(data.X, learn_cleaning(data.X)), data.row_shares
        variances = streamed(lambda part: linear_block(encoding, part, shares).variances, encoding, context)
        return Scores(variances)


@kernel
def mutual_information(
    block: BinnedBlock, other: np.ndarray, shares: np.ndarray, other_shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's information about the codes `other`, and its own entropy, in bits."""
    _, codes, starts, rows, zero_codes, n_codes = block
    information, entropy = np.zeros(len(zero_codes)), np.zeros(len(zero_codes))
    joint = np.zeros((n_codes, len(other_shares)))
    for j in range(len(zero_codes)):
        start, zero = starts[j], zero_codes[j]
        for i in range(start, starts[j + 1]):
            row = rows[i] if len(rows) else i - start
            joint[codes[i], other[row]] += shares[row]
        if starts[j + 1] - start < len(other):
            for level in range(len(other_shares)):
                unstored = other_shares[level]
                for code in range(n_codes):
                    unstored -= joint[code, level]
                joint[zero, level] += max(unstored, 0.0)
        for code in range(n_codes):
            total = 0.0
            for level in range(len(other_shares)):
                total += joint[code, level]
            if total > 0:
                entropy[j] -= total * np.log2(total)
            for level in range(len(other_shares)):
                cell, joint[code, level] = joint[code, level], 0.0
                if cell > 0:
                    information[j] += cell * np.log2(cell / (total * other_shares[level]))
        if information[j] <= 1e-10:  # independence gives exactly 0
            information[j] = 0.0
    return information, entropy


class InformationGain(RankMethod):
    """H(y) - H(y | feature) in bits. Numbers, y too, go in quantile bins; missing values get their own."""

    n_bins: int = Field(10, ge=2, le=MOST_BINS)

    def score(self, data: Dataset, context: Context) -> Scores:
        encoding, shares = Encoding(data.X), data.row_shares
        target = target_codes(data, self.n_bins)
        target_shares = np.bincount(target, shares)

        def gain(features: np.ndarray) -> np.ndarray:
            block = binned_block(encoding, features, self.n_bins)
            return mutual_information(block, target, shares, target_shares)[0]

        return Scores(streamed(gain, encoding, context))
