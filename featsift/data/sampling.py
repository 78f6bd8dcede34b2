"""Samples of rows, for methods whose cost must stay bounded on tall tables."""

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged
from featsift.data.target import Fold
from featsift.errors import InputError

_FEWEST_OF_A_STRATUM = 10


def even_shares(sizes: np.ndarray, total: int) -> np.ndarray:
    """Split `total` as evenly as `sizes` allow."""
    shares = np.zeros(len(sizes), dtype=np.int64)
    for done, stratum in enumerate(np.argsort(sizes, kind="stable")):
        shares[stratum] = min(sizes[stratum], (total - shares.sum()) // (len(sizes) - done))
    return shares


def proportional_shares(sizes: np.ndarray, total: int) -> np.ndarray:
    return np.diff(sizes.cumsum() * min(total, sizes.sum()) // max(sizes.sum(), 1), prepend=0)


def with_every_stratum(shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The same total, with enough of each stratum for folds, as far as its size allows. The others pay for it."""
    total, needed = int(shares.sum()), int(np.minimum(sizes, 2).sum())
    if total < needed:
        raise InputError(
            f"A sample of {total:,} row(s) cannot hold two of each class. Raise max_rows (--max-rows) to "
            f"{needed:,} or more."
        )
    least = even_shares(np.minimum(sizes, _FEWEST_OF_A_STRATUM), total)
    return least + proportional_shares(np.maximum(shares - least, 0), total - least.sum())


def topped_up(data: Dataset, drawn: np.ndarray, folds: list[Fold], seed: int) -> np.ndarray:
    """As many rows as the random sample `drawn`, with every stratum, and that in each fold that tests it."""
    if not data.strata.any():
        return drawn
    tested_in = np.zeros(data.n_rows, dtype=np.int64)
    for number, (_, test) in enumerate(folds, 1):
        tested_in[test] = number
    usable = np.flatnonzero(data.weights_or_ones)
    strata = [usable[own] for own in members_of(codes_of(data.strata[usable]))]
    taken = [np.intersect1d(own, drawn, assume_unique=True) for own in strata]
    shares = with_every_stratum(*(np.array(list(map(len, rows))) for rows in (taken, strata)))
    parts = []
    for own, some, share in zip(strata, taken, shares, strict=True):
        some, n_folds = random_rows(some, share, seed), min(share, len(np.unique(tested_in[own])))
        is_enough = len(some) == share and len(np.unique(tested_in[some])) >= n_folds
        parts.append(some if is_enough else even_rows(tested_in[own], own, share, seed))
    return np.sort(np.concatenate(parts))


def codes_of(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1].astype(np.int64)


def members_of(codes: np.ndarray) -> Ragged:
    """The rows that have each code."""
    return Ragged.from_sizes(np.bincount(codes), np.argsort(codes, kind="stable"))


def random_rows(rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """A simple random sample of `most` of `rows`, or all if they are fewer."""
    return rows if len(rows) <= most else np.sort(even_rows(np.zeros(len(rows), np.int64), rows, most, seed))


def even_sample(data: Dataset, size: int, seed: int) -> np.ndarray:
    """`even_rows` of those of the table's rows that have a positive weight."""
    usable = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
    if data.target.queries is not None:
        return whole_queries(data.target.queries, usable, size, seed)
    return even_rows(data.strata[usable], usable, size, seed)


def whole_queries(queries: np.ndarray, rows: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Up to `size` of `rows`, query by query in a random order. At least one query."""
    members = members_of(codes_of(queries[rows]))
    order = np.random.default_rng(seed).permutation(len(members))
    return rows[
        members.take(order[: max(np.searchsorted(members.sizes[order].cumsum(), size, "right"), 1)]).items
    ]


def even_rows(strata: np.ndarray, rows: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Up to `size` of `rows`, with their `strata` as equally many as they allow, so that no rare class vanishes.

    The rows are shuffled with each stratum spread evenly among them, so any run of them is such a sample too.
    """
    members, rng = members_of(strata), np.random.default_rng(seed)
    shares = even_shares(members.sizes, min(len(rows), size))
    drawn = [rng.choice(own, share, replace=False) for own, share in zip(members, shares, strict=True)]
    places = [(np.arange(share) + rng.random(share)) / max(share, 1) for share in shares]
    return rows[np.concatenate(drawn)[np.argsort(np.concatenate(places))]]


def restoring_factors(strata: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """Weights for the `sampled` places that give each stratum its share again.

    Their mean is 1, since a model's penalty and least leaf weight are set against the total.
    """
    own = strata[sampled]
    factors = np.bincount(strata)[own] / np.bincount(own)[own]
    return factors / factors.mean()


def proportional_rows(
    strata: np.ndarray, rows: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """About `size` of `rows`, for a fit that takes no weights: each stratum keeps its share, and a few rows."""
    if len(rows) <= size:
        return rows
    each = (rng.permutation(own) for own in members_of(codes_of(strata)))
    return np.sort(
        rows[np.concatenate([own[: max(len(own) * size // len(rows), _FEWEST_OF_A_STRATUM)] for own in each])]
    )


def has_rare_class(sizes: np.ndarray) -> bool:
    """Whether one has under half of an even share."""
    return bool(2 * len(sizes) * sizes.min() < sizes.sum())


def weighted_rows(
    data: Dataset, rows: np.ndarray, most: int, seed: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """A stratified sample of `most` of `rows`, in order, and its weights. A larger sample contains a smaller.

    If a class is rare, the classes are as equally many as they allow, and the
    weights restore their proportions. Otherwise the weights are the table's, which may be None.
    """
    if len(rows) > most and data.weights is not None:
        rows = rows[data.weights[rows] > 0]
    if len(rows) > most and data.target.queries is not None:
        rows = np.sort(whole_queries(data.target.queries, rows, most, seed))
        most = len(rows)
    if len(rows) <= most:
        return rows, None if data.weights is None else data.weights[rows]
    strata = codes_of(data.strata[rows])
    has_rare = has_rare_class(np.bincount(strata))
    rng, turns = np.random.default_rng(seed), np.empty(len(rows))
    for members in members_of(strata):
        turns[members] = rng.permutation(len(members)) / (1 if has_rare else len(members))
    last = np.partition(turns, most - 1)[most - 1]
    taken = turns < last
    taken[np.flatnonzero(turns == last)[: most - taken.sum()]] = True
    weights = None if data.weights is None else data.weights[rows[taken]]
    if has_rare:
        weights = restoring_factors(strata, taken) * (1.0 if weights is None else weights)
    return rows[taken], weights
