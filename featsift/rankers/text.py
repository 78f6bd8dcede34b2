"""Scores of a term's presence (a value above 0) for its best class. Each level of a category is a term."""

from abc import abstractmethod

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.special import rel_entr

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.sampling import codes_of
from featsift.rankers.blocks import streamed
from featsift.rankers.protocol import Context, RankMethod, Scores


def _presence(encoding: Encoding, features: np.ndarray) -> sparse.csr_array:
    """Shape (terms, rows)."""
    if sparse.issparse(encoding.X):
        return sparse.csr_array(encoding.X[:, features].T > 0)
    values = encoding.values(features)
    if not encoding.categorical[features[0]]:
        return sparse.csr_array(values > 0)
    rows = np.flatnonzero(values[0] >= 0)
    levels = codes_of(values[0, rows])
    shape = (levels.max(initial=0) + 1, values.shape[1])
    return sparse.csr_array((np.ones(len(rows), dtype=bool), (levels, rows)), shape=shape)


class _TextScore(RankMethod):
    tasks = ("classes",)

    @abstractmethod
    def _formula(self, joint: np.ndarray, term: np.ndarray, label: float, n_rows: int) -> np.ndarray:
        """From P(t, c), P(t) and P(c), for terms that some rows have and others lack."""

    def score(self, data: Dataset, context: Context) -> Scores:
        encoding, codes = Encoding(data.X), data.strata
        weights = np.ones(data.n_rows) if data.weights is None else data.row_shares  # counts tie exactly
        total = weights.sum()
        membership = sparse.csr_array((weights, codes, np.arange(data.n_rows + 1)))
        labels = np.bincount(codes, weights) / total

        def measure(features: np.ndarray) -> np.ndarray:
            presence = _presence(encoding, features)
            counts = presence.sum(axis=1)
            varies = np.flatnonzero((counts > 0) & (counts < data.n_rows))
            table = sparse.csc_array(presence[varies] @ membership)
            term, best = table.sum(axis=1) / total, np.zeros(len(counts))
            for code, label in enumerate(labels):
                joint = table[:, [code]].toarray()[:, 0] / total
                best[varies] = np.maximum(best[varies], self._formula(joint, term, label, data.n_rows))
            return best.max(keepdims=True) if encoding.categorical[features[0]] else best

        return Scores(streamed(measure, encoding, context))


class TextConditional(_TextScore):
    """P(c | t). Every term seen in one class only has 1, so ties go to the commoner term."""

    def _formula(self, joint: np.ndarray, term: np.ndarray, label: float, n_rows: int) -> np.ndarray:
        return joint / term - 1e-9 * (1 - term)


class TextMutualInformation(_TextScore):
    """P(t, c) ln(P(t, c) / (P(t) P(c))): one of the four cells that sum to the information gain."""

    def _formula(self, joint: np.ndarray, term: np.ndarray, label: float, n_rows: int) -> np.ndarray:
        return rel_entr(joint, term * label)


class TextChi2(_TextScore):
    """Pearson's chi-squared of the two-by-two table. scikit-learn's `chi2` is another statistic."""

    def _formula(self, joint: np.ndarray, term: np.ndarray, label: float, n_rows: int) -> np.ndarray:
        return n_rows * (joint - term * label) ** 2 / (term * (1 - term) * label * (1 - label))


class TextRelevance(_TextScore):
    """ln((P(t | c) + damping) / (P(t | not c) + damping)) (Wiener et al. 1995)."""

    damping: float = Field(1 / 6, gt=0, allow_inf_nan=False)

    def _formula(self, joint: np.ndarray, term: np.ndarray, label: float, n_rows: int) -> np.ndarray:
        return np.log((joint / label + self.damping) / ((term - joint) / (1 - label) + self.damping))
