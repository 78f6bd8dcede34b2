"""The table as the surrogate sees it: a byte for each cell, made when its column is first needed.

Numbers are cut at quantiles, once for all folds, since the target has no part in that. A category's levels are
put in order by each fold's training rows.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from featsift.data.bins import BinnedBlock, binned_block, quantile_bins
from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.matrix import column_chunks
from featsift.data.ragged import places_of
from featsift.data.sampling import codes_of
from featsift.kernels.vectors import aligned
from featsift.scorers.boosting.sample import PADDING
from featsift.scorers.boosting.tree import CODES_A_BIN

# Code 0 is for missing values, and has the first bin to itself. The highest leaves room for a round's shift.
_QUANTILES = 257 - 2 * CODES_A_BIN
_LEVEL_PRIOR = 10  # a level's mean is shrunk as if by this many more rows of the overall mean
_FEWEST_OF_A_LEVEL = 2  # training rows, without which it counts as missing
_PARTS = 5  # of the rows, for cross-fitting a category that has more levels than there are bins


def padded(values: np.ndarray) -> np.ndarray:
    """With rows of 0 up to a whole number of vectors. The rows are the last axis."""
    count = values.shape[-1]
    result = aligned((*values.shape[:-1], count + -count % PADDING), values.dtype.type)
    result[..., :count], result[..., count:] = values, 0
    return result


def _codes_by_rank(last: int) -> np.ndarray:
    """From `quantile_bins` to codes, spread out so that up to 31 values never share a bin."""
    codes = np.zeros(_QUANTILES + 1, np.uint8)
    codes[: last + 1] = CODES_A_BIN + np.arange(last + 1) * (_QUANTILES - 1) // max(last, 1)
    return codes


_SPREAD = np.array([_codes_by_rank(last) for last in range(_QUANTILES)])


def _spread(ranks: np.ndarray) -> np.ndarray:
    return _SPREAD[(ranks * (ranks < _QUANTILES)).max()].take(ranks)


def level_codes(
    levels: np.ndarray, outcomes: np.ndarray, weights: np.ndarray, left_out: np.ndarray
) -> np.ndarray:
    """The code of each level, by its mean outcome; of several outcomes, along their principal axis.

    A level is split into as many parts as `left_out` has, and an entry of `levels` is level * parts + part. The
    rows of a part that is left out have no say in its own code.
    """
    n_parts = len(left_out)
    count = (int(levels.max()) // n_parts + 1) * n_parts
    centred = outcomes - np.average(outcomes, axis=1, weights=weights)[:, None]
    sums = np.array([np.bincount(levels, own, count) for own in (weights > 0, weights, *centred * weights)])
    parts = sums.reshape(len(sums), -1, n_parts)
    sums = (parts.sum(axis=2, keepdims=True) - parts * left_out).reshape(sums.shape)
    means = sums[2:] / (sums[1] + _LEVEL_PRIOR)
    axis = np.linalg.eigh((means * sums[1]) @ means.T)[1][:, -1]
    means = (axis * np.sign(axis[np.abs(axis).argmax()])) @ means
    return _spread(quantile_bins(np.where(sums[0] < _FEWEST_OF_A_LEVEL, np.nan, means)[None], _QUANTILES)[0])


class BinnedTable:
    """Threads share it without a lock: if two make the same column, they write the same bytes."""

    def __init__(
        self,
        data: Dataset,
        outcomes: np.ndarray,
        fold_weights: Sequence[np.ndarray],
        categorical: np.ndarray,
        cross_fits: bool,
    ) -> None:
        self._encoding, self._n_rows = Encoding(data.X), data.n_rows
        self._outcomes, self._fold_weights = outcomes, fold_weights
        self._categorical = self._encoding.categorical | categorical
        # Most libraries overfit such a category, and the surrogate has to show that harm. But if no part were left
        # out, levels that lack a rare class by chance would look pure, and it would overfit far more than they do.
        self._left_out = np.arange(_PARTS) < (_PARTS if cross_fits else 1)
        self._parts = data.group_codes % _PARTS
        self._columns: dict[int, np.ndarray] = {}  # (folds, rows); a number has one line for all folds
        self._varies = np.ones(data.n_features, dtype=bool)
        self._sparse = self._sparse_block() if sparse.issparse(data.X) else None

    def _sparse_block(self) -> BinnedBlock:
        block = binned_block(self._encoding, np.arange(len(self._varies)), _QUANTILES)
        last, owners = block.zero_codes.copy(), np.repeat(block.features, np.diff(block.starts))
        np.maximum.at(last, owners, block.codes * (block.codes < _QUANTILES))
        return block._replace(
            codes=_SPREAD[last[owners], block.codes], zero_codes=_SPREAD[last, block.zero_codes]
        )

    def _make(self, columns: np.ndarray) -> None:
        absent = np.array([column for column in columns.tolist() if column not in self._columns])
        for chunk in column_chunks(self._n_rows, len(absent)):
            for column, values in zip(
                absent[chunk].tolist(), self._encoding.values(absent[chunk]), strict=True
            ):
                make = self._of_category if self._categorical[column] else self._of_number
                made = make(values)
                self._varies[column], self._columns[column] = made.min() < made.max(), made

    @staticmethod
    def _of_number(values: np.ndarray) -> np.ndarray:
        return _spread(quantile_bins(values[None], _QUANTILES))

    def _of_category(self, values: np.ndarray) -> np.ndarray:
        levels, left_out = codes_of(values), np.array([False])
        if levels.max() >= _QUANTILES // CODES_A_BIN:
            levels, left_out = levels * _PARTS + self._parts, self._left_out
        codes = [
            level_codes(levels, self._outcomes, own[: len(levels)], left_out) for own in self._fold_weights
        ]
        return np.take(codes, levels, axis=1)

    def varying(self, columns: np.ndarray) -> np.ndarray:
        if self._sparse is None:
            self._make(columns)
        return columns[self._varies[columns]]

    def codes(self, columns: np.ndarray, fold: int) -> np.ndarray:
        """Shape (columns, padded rows)."""
        codes = aligned((len(columns), len(self._fold_weights[fold])), np.uint8)
        codes[:, self._n_rows :] = 0
        if self._sparse is None:
            self._make(columns)
        for into, column in zip(codes[:, : self._n_rows], columns.tolist(), strict=True):
            if self._sparse is None:
                into[:] = self._columns[column][fold % len(self._columns[column])]
            else:
                into[:] = self._sparse.column(column, self._n_rows)
        return codes

    def block(self, columns: np.ndarray, fold: int) -> BinnedBlock:
        """As `codes`, but sparse stays sparse."""
        whole = self._sparse
        if whole is None:
            return BinnedBlock.dense(columns, self.codes(columns, fold))
        starts, stored = places_of(whole.starts, columns)
        return BinnedBlock(
            columns, whole.codes[stored], starts, whole.rows[stored], whole.zero_codes[columns], 256
        )

    def chunks(self, count: int) -> list[slice]:
        """Runs of that many columns, whose blocks are small enough to make."""
        return list(column_chunks(self._n_rows if self._sparse is None else 1, count))
