"""ReliefF's inner loops. A distance kernel adds to `out[i, j]` for rows `start + i` and `start + j`."""

import numpy as np

from featsift.kernels.jit import kernel, vector_kernel


@vector_kernel
def add_plain_distances(x: np.ndarray, start: int, out: np.ndarray) -> None:
    """Manhattan distances, two rows against four at a time: six loads feed eight sums held in registers.

    Both sides of `out` are multiples of four.
    """
    x = x[start:]
    for j in range(0, out.shape[1], 4):
        b0, b1, b2, b3 = x[j], x[j + 1], x[j + 2], x[j + 3]
        for i in range(0, out.shape[0], 2):
            a0, a1 = x[i], x[i + 1]
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = np.float32(0)
            for f in range(x.shape[1]):
                s00 += abs(a0[f] - b0[f])
                s01 += abs(a0[f] - b1[f])
                s02 += abs(a0[f] - b2[f])
                s03 += abs(a0[f] - b3[f])
                s10 += abs(a1[f] - b0[f])
                s11 += abs(a1[f] - b1[f])
                s12 += abs(a1[f] - b2[f])
                s13 += abs(a1[f] - b3[f])
            out[i, j] += s00
            out[i, j + 1] += s01
            out[i, j + 2] += s02
            out[i, j + 3] += s03
            out[i + 1, j] += s10
            out[i + 1, j + 1] += s11
            out[i + 1, j + 2] += s12
            out[i + 1, j + 3] += s13


@vector_kernel
def difference(a: float, b: float, typical: float) -> float:
    """Capped at 1, which makes level numbers differ by 0 or 1; `typical` if either value is missing."""
    apart = abs(a - b)
    apart = np.float32(1) if apart > np.float32(1) else apart  # type: ignore[assignment]
    return apart if apart == apart else typical


@vector_kernel
def add_mixed_distances(x: np.ndarray, typical: np.ndarray, start: int, out: np.ndarray) -> None:
    x = x[start:]
    for j in range(out.shape[1]):
        for i in range(out.shape[0]):
            total = np.float32(0)
            for f in range(x.shape[1]):
                total += difference(x[i, f], x[j, f], typical[f])
            out[i, j] += total


@kernel
def add_sparse_overlaps(by_row: tuple, by_column: tuple, start: int, out: np.ndarray) -> None:
    """|a - b| - |a| - |b| wherever both rows store a value: all that the rows' own lengths miss.

    The tuples are (data, indices, indptr) of the same matrix as CSR and as CSC with sorted indices.
    """
    row_values, columns, row_starts = by_row
    column_values, rows, column_starts = by_column
    for i in range(out.shape[0]):
        for entry in range(row_starts[start + i], row_starts[start + i + 1]):
            a, column = row_values[entry], columns[entry]
            for other in range(column_starts[column + 1] - 1, column_starts[column] - 1, -1):
                if rows[other] < start:
                    break
                b = column_values[other]
                out[i, rows[other] - start] += abs(a - b) - abs(a) - abs(b)


@kernel
def find_nearest(distances: np.ndarray, start: int, labels: np.ndarray, nearest: np.ndarray) -> None:
    """Fill `nearest[i, c]` with the rows of class c closest to row `start + i`, ties to the lower row."""
    count = nearest.shape[2]
    best = np.empty((nearest.shape[1], count), dtype=np.float32)
    for i in range(len(nearest)):
        best[:] = np.inf
        for j in range(len(labels)):
            distance, label = distances[start + i, j], labels[j]
            if distance < best[label, count - 1] and j != start + i:
                place = count - 1
                while place > 0 and distance < best[label, place - 1]:
                    best[label, place] = best[label, place - 1]
                    nearest[i, label, place] = nearest[i, label, place - 1]
                    place -= 1
                best[label, place] = distance
                nearest[i, label, place] = j


@vector_kernel
def weighted_differences(
    x: np.ndarray, typical: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each column, the sum over pairs of rows of the pair's weight times its difference."""
    totals = np.zeros(x.shape[1])
    for pair in range(len(weights)):
        a, b, weight = x[first[pair]], x[second[pair]], weights[pair]
        for f in range(x.shape[1]):
            totals[f] += weight * difference(a[f], b[f], typical[f])
    return totals
