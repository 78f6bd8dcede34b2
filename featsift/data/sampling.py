"""Samples of rows, for methods whose cost must stay bounded on tall tables."""

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged


def even_shares(sizes: np.ndarray, total: int) -> np.ndarray:
    """Split `total` as evenly as `sizes` allow."""
    shares = np.zeros(len(sizes), dtype=np.int64)
    for done, stratum in enumerate(np.argsort(sizes, kind="stable")):
        shares[stratum] = min(sizes[stratum], (total - shares.sum()) // (len(sizes) - done))
    return shares


def codes_of(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1].astype(np.int64)


def members_of(codes: np.ndarray) -> Ragged:
    """The rows that have each code."""
    return Ragged.from_sizes(np.bincount(codes), np.argsort(codes, kind="stable"))


def strata_of(data: Dataset) -> np.ndarray:
    """Each row's class number; 0 if there are no classes."""
    return np.zeros(data.n_rows, dtype=np.int64) if data.classes is None else codes_of(data.y)


def even_sample(data: Dataset, size: int, seed: int) -> np.ndarray:
    """Up to `size` rows of positive weight, with the classes as equally many as they allow.

    Rare classes would otherwise vanish. The rows are shuffled with each class spread evenly among them, so
    that any run of them is such a sample too.
    """
    usable = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
    strata = members_of(strata_of(data)[usable])
    shares = even_shares(strata.sizes, min(len(usable), size))
    rng = np.random.default_rng(seed)
    rows = [rng.choice(members, share, replace=False) for members, share in zip(strata, shares, strict=True)]
    places = [(np.arange(share) + rng.random(share)) / max(share, 1) for share in shares]
    return usable[np.concatenate(rows)[np.argsort(np.concatenate(places))]]
