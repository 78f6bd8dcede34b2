"""Projections, orthonormal bases and a growing least-squares fit. The rows of an array are the vectors."""

from collections.abc import Callable

import numpy as np

# What is left of a vector of length 1 is rounding, if its squared length is below this.
NEGLIGIBLE = 1e-10


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def without(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return vectors - (vectors @ basis.T) @ basis


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """In place. One that is only rounding becomes 0."""
    squares = dots(vectors, vectors)
    vectors /= np.sqrt(np.where(squares > NEGLIGIBLE, squares, np.inf))[:, None]
    return vectors


def orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Rows that span the same, apart from rounding."""
    if len(vectors) == 1:
        square = np.square(vectors).sum()
        return vectors / np.sqrt(square) if square > NEGLIGIBLE else vectors[:0]
    squares, directions = np.linalg.eigh(vectors @ vectors.T)
    kept = squares > NEGLIGIBLE
    return (directions[:, kept] / np.sqrt(squares[kept])).T @ vectors


def independent(vectors: np.ndarray) -> list[int]:
    """The places of those that the earlier ones do not span."""
    kept, basis = [], vectors[:0]
    for place in range(len(vectors)):
        if len(new := orthonormal(without(vectors[place : place + 1], basis))):
            kept.append(place)
            basis = np.vstack([basis, new])
    return kept


class GrowingFit:
    """Least squares on more and more of a table's standardised columns, without rewriting the table.

    `times` maps (k, rows) vectors to each column's inner products with them, as (columns, k). A direction with less
    than `negligible` of its squared length left is rounding.

    Attributes
    ----------
    residuals : (targets, rows), what the fit leaves of the centred targets
    products : (columns, targets), each column's inner product with those
    left : the squared length of each column's part outside the fit
    """

    def __init__(
        self, times: Callable[[np.ndarray], np.ndarray], targets: np.ndarray, negligible: float
    ) -> None:
        self._times, self._negligible, self._basis = times, negligible, targets[:0]
        self.residuals, self.products = targets.copy(), times(targets)
        self.left = np.ones(len(self.products))

    def add(self, vectors: np.ndarray) -> np.ndarray:
        """Returns each column's inner products with the new directions, which are none if the fit spans `vectors`."""
        vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.finfo(float).tiny)
        for _ in range(2):  # once is not enough for nearly collinear columns
            vectors = without(vectors, self._basis)
        _, lengths, directions = np.linalg.svd(vectors, full_matrices=False)
        new = directions[lengths**2 > self._negligible]
        overlaps, explained = self._times(new), new @ self.residuals.T
        self._basis = np.concatenate([self._basis, new])
        self.residuals -= explained.T @ new
        self.products -= overlaps @ explained
        self.left -= dots(overlaps, overlaps)
        return overlaps
