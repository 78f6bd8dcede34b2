"""Screens of single columns and of products of two, and the permutation null that they are compared with."""

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import rankdata

from featsift.cancelling import checkpoint
from featsift.data.design import standardised
from featsift.data.matrix import CELLS_AT_ONCE, column_chunks
from featsift.stats.least_squares import dots, unit_length, without
from featsift.stats.score_tests import NullModel, StandardisedTable

LEADERS = 10  # the columns whose joint evidence is the second test of signal
MOST_NEIGHBOURS = 50
_NOMINAL = 3.84  # the 5% point of a squared normal deviate
_RELATED = 3.0  # standard errors of a correlation
# Multiplications for all pairs of columns. Beyond this many, only some columns may be neighbours or partners.
_MOST_PRODUCTS = 2e11
PAIR_LEVEL = 0.01  # the chance of any false product, once for squares and once for pairs
_KEPT_A_BLOCK, _MOST_TERMS = 100, 20


class MarginalScreen:
    """A column is tested as it is, and less the noise that it shares with the columns that resemble it.

    The second test is the sharper where genes move in modules or batches. `evidence` is the better of the two.
    `own_evidence` takes the second only for a column that leans the same way by itself, so not for one that
    only corrects its neighbours.
    """

    def __init__(self, table: StandardisedTable) -> None:
        self.table, self.model = table, NullModel(table)
        self.columns = unit_length(without(table.columns, self.model.basis))
        freedom = max(self.model.freedom, 1) / _design_effect(table, self.columns)
        self.denoised = denoised(self.columns, freedom)
        self._spreads = self.model.spreads(self.columns), self.model.spreads(self.denoised)
        residuals = self.model.residuals
        # Random phases leave these as they are.
        self._variances = [self.model.variances(one, residuals) for one in self._spreads if table.is_series]
        products = residuals @ self.columns.T, residuals @ self.denoised.T
        plain, sharp = self._shares(residuals, *products)
        cosines = dots(*(unit_length(one.T) for one in products))
        leans = plain * np.maximum(cosines, 0) ** 2 * self.model.freedom > _NOMINAL
        self.evidence = self.model.evidence(np.maximum(plain, sharp))
        self.own_evidence = np.where(leans, self.evidence, self.model.evidence(plain))
        self.related = _RELATED / np.sqrt(freedom)  # the least correlation that counts

    def shared(self, places: list[int]) -> np.ndarray:
        """The mean of each one's neighbours, which denoising took out; 0 if it has none."""
        columns, rest = self.columns[places], self.denoised[places]
        return unit_length(columns - dots(columns, rest)[:, None] * rest)

    def permuted(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        """Shape (draws, leaders): the best columns' evidence, best first, with the rows shuffled."""
        model, leaders = self.model, min(LEADERS, len(self.columns))
        shuffled = [model.whitened(self.table.shuffled(model.residuals, rng)) for _ in range(draws)]
        ends, stacked = np.cumsum([len(one) for one in shuffled])[:-1], np.vstack(shuffled)
        plain, sharp = (np.split(stacked @ view.T, ends) for view in (self.columns, self.denoised))
        best = [
            -np.sort(np.partition(-np.maximum(*self._shares(*one)), leaders - 1)[:leaders])
            for one in zip(shuffled, plain, sharp, strict=True)
        ]
        return model.evidence(np.array(best))

    def _shares(self, residuals: np.ndarray, *products: np.ndarray) -> list[np.ndarray]:
        """From the products of the residuals with the columns, and with the denoised columns."""
        variances = self._variances or [self.model.variances(one, residuals) for one in self._spreads]
        return [np.square(one).sum(axis=0) / own for one, own in zip(products, variances, strict=True)]


class PermutationNull:
    """The distribution of the best columns' evidence without signal, from the draws of `MarginalScreen.permuted`."""

    def __init__(self, leaders: np.ndarray) -> None:
        self._leaders = leaders
        # If chance columns reach a level in Poisson numbers, none does with probability exp(-expected).
        best, draws = np.sort(leaders[:, 0]), len(leaders)
        places = np.unique(np.round(np.array([0.1, 0.3, 0.5, 0.7, 0.85, 0.95]) * draws).astype(int))
        self._levels, self._logs = best[places], np.log(-np.log((places + 0.5) / draws))

    def log_expected(self, evidence: np.ndarray) -> np.ndarray:
        """The logarithm of how many independent chance columns reach it. Outside the draws it follows p."""
        # A tie goes to chance, which matters where a test has few outcomes.
        evidence = evidence * (1 - 1e-9) - 1e-9
        inside = np.clip(evidence, self._levels[0], self._levels[-1])
        return np.interp(evidence, self._levels, self._logs) - (evidence - inside)

    def p_value(self, evidence: np.ndarray) -> float:
        """How often a shuffled target does as well, by its best column or by its leaders together."""
        leaders = np.vstack([-np.sort(-evidence)[: self._leaders.shape[1]], self._leaders])
        as_good = [
            len(one) - np.searchsorted(np.sort(one), one * (1 - 1e-9))
            for one in (leaders[:, 0], leaders.sum(axis=1))
        ]
        rarest = np.minimum(*as_good)
        return float(np.mean(rarest <= rarest[0]))


def _design_effect(table: StandardisedTable, columns: np.ndarray) -> float:
    """How much groups widen the variance of a chance correlation between two columns."""
    if table.blocks is None or not columns.any():
        return 1.0
    sizes, some = np.bincount(table.blocks), columns[:: max(len(columns) // 500, 1)]
    excess = np.square(some @ table.membership).sum() / max(np.square(some).sum(), 1) - 1
    return 1 + excess**2 / (sizes @ sizes / sizes.sum() - 1)


def denoised(columns: np.ndarray, freedom: float, places: np.ndarray | None = None) -> np.ndarray:
    """Each column, or those at `places`, less its regression on a mean of its neighbours, without the target.

    Neighbours correlate with it more than any other column is likely to by chance.
    """
    width = len(columns)
    places = np.arange(width) if places is None else places
    least = np.tanh(-ndtri(0.25 / max(width, 100)) / np.sqrt(max(freedom - 2, 1)))
    single, result = columns.astype(np.float32), columns[places]
    stride = int(len(places) * columns.size / _MOST_PRODUCTS) + 1
    neighbours, single_neighbours = (np.ascontiguousarray(one[::stride]) for one in (columns, single))
    step = max(stride * CELLS_AT_ONCE // max(width, 1), 1)
    for first in range(0, len(places), step):
        checkpoint()
        block, own = result[first : first + step], places[first : first + step]
        correlations = single[own] @ single_neighbours.T
        among = np.flatnonzero(own % stride == 0)
        correlations[among, own[among] // stride] = 0
        shared = unit_length(_nearest(correlations, least) @ neighbours)
        block -= dots(block, shared)[:, None] * shared
    return unit_length(result)


def sharpened(columns: np.ndarray, responses: np.ndarray, most: int) -> np.ndarray:
    """In place. Of the `most` that lean most towards the responses, each is denoised if it then leans further."""
    products, n_rows = columns @ responses.T, columns.shape[1]
    plain = dots(products, products)
    places = np.argsort(-plain, kind="stable")[: min(most, int((plain * n_rows > _NOMINAL).sum()))]
    quiet = denoised(columns, n_rows - 1, places)
    sharp = quiet @ responses.T
    gains = (dots(sharp, sharp) > plain[places]) & (dots(sharp, products[places]) > 0)
    columns[places[gains]] = quiet[gains]
    return columns


def _nearest(correlations: np.ndarray, least: float) -> sparse.csr_array:
    """Weights for each row's largest correlations above `least` in size: those of a one-factor model."""
    sizes = np.abs(correlations)
    near = sizes > np.float32(least)
    for row in np.flatnonzero(np.count_nonzero(near, axis=1) > MOST_NEIGHBOURS):
        near[row] = sizes[row] >= np.partition(sizes[row], -MOST_NEIGHBOURS)[-MOST_NEIGHBOURS]
    places = np.divmod(np.flatnonzero(near), near.shape[1])
    values = correlations[places].astype(np.float64)
    return sparse.csr_array((values / np.maximum(1 - values**2, 1e-4), places), shape=near.shape)


def interacting(table: StandardisedTable, chosen: list[int], order: np.ndarray) -> list[int]:
    """The columns of the products that add to `chosen` and pass Bonferroni's bound, best first.

    The factors are ranks, whose products have no long tails. `order` has all columns, best first.
    """
    width, terms = len(table.columns), table.columns[chosen]
    ranks = standardised(rankdata(table.columns[order], axis=1))
    model = NullModel(table, terms)
    leading = min(width, int(_MOST_PRODUCTS / (ranks.size * max(len(model.residuals), 1))) + 1)
    pairs = _best_pairs(ranks.astype(np.float32), model.residuals.astype(np.float32), leading)
    first, second = np.hstack([np.tile(np.arange(width), (2, 1)), pairs])
    products = standardised(ranks[first] * ranks[second])
    needed = np.log(np.where(first == second, width, width * max(width - 1, 1) / 2) / PAIR_LEVEL)
    found: list[int] = []
    for _ in range(_MOST_TERMS):
        margins = model.test(products) - needed
        best = margins.argmax()
        if margins[best] <= 0:
            break
        factors = order[[first[best], second[best]]]
        found += factors.tolist()
        terms = np.vstack([terms, products[best], table.columns[factors]])
        model = NullModel(table, terms)
    return list(dict.fromkeys(found))


def _best_pairs(ranks: np.ndarray, residuals: np.ndarray, leading: int) -> np.ndarray:
    """Shape (2, pairs): those whose product goes most with the residuals, among each block of columns."""
    pairs = []
    for chunk in column_chunks(len(ranks), len(ranks)):
        if chunk.start >= leading:
            break
        checkpoint()
        block, later = ranks[chunk], ranks[chunk.start :]
        squares = np.zeros((len(block), len(later)), dtype=np.float32)
        for residual in residuals:
            squares += np.square((block * residual) @ later.T)
        squares[:, : len(block)] = np.triu(squares[:, : len(block)], 1)
        partners = squares.argmax(axis=1)
        best = np.argsort(-squares[np.arange(len(block)), partners], kind="stable")[:_KEPT_A_BLOCK]
        pairs.append(chunk.start + np.array([best, partners[best]]))
    return np.hstack(pairs)
