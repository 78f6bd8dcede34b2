"""Least squares, ridge and LDA: one Cholesky factor, grown a column at a time by Gram-Schmidt.

With the base's columns made orthonormal, adding a column costs one dot product with each of them, and
removing one is a projection. The test rows undergo the same steps, so no coefficient is ever solved for.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from featsift.kernels.jit import inner_kernel, kernel
from featsift.kernels.vectors import add_scaled, copy_into, dot, fill
from featsift.scorers.exact.columns import DOUBTFUL, EXACT, UNSHARED, FoldView, load_column
from featsift.scorers.exact.model import SKLEARN, FoldModel, FoldRows
from featsift.scorers.protocol import Flat, Subsets

# Two more things that `_extend` can say of a column; either way it is left out.
_CONSTANT, _DEPENDENT = -1, -2


class System(NamedTuple):
    targets: np.ndarray  # (output, training rows), centred and times `roots`; unused by LDA
    intercepts: np.ndarray
    roots: np.ndarray  # of the weights
    class_starts: np.ndarray  # LDA centres each class; empty if nothing is left to centre
    discriminant: bool
    alpha: float
    # A column is doubtful if less than this share of it, or of all columns together, is new.
    least_own_share: float
    least_total_share: float


class Factor(NamedTuple):
    basis: np.ndarray  # (column, training then test rows), orthonormal on the former
    lower: np.ndarray  # the Cholesky factor
    loads: np.ndarray  # (column, output): the targets in that basis
    squares: np.ndarray  # running sums of squares


@inner_kernel
def _centre(system: System, column: np.ndarray, n_train: int, loads: np.ndarray) -> None:
    """Centre and weight the training rows as the model does, and fill `loads` with the right-hand sides."""
    starts, roots = system.class_starts, system.roots
    for part in range(len(starts) - 1):
        rows, own_roots = column[starts[part] : starts[part + 1]], roots[starts[part] : starts[part + 1]]
        for row in range(len(rows)):
            rows[row] *= own_roots[row]
        mean = dot(rows, own_roots) / dot(own_roots, own_roots)
        add_scaled(rows, -mean, own_roots)
        if system.discriminant:
            loads[part] = n_train * mean
        else:
            for row in range(n_train, len(column)):
                column[row] -= mean
    if not system.discriminant:
        for output in range(len(loads)):
            loads[output] = dot(system.targets[output], column)


@inner_kernel
def _extend(system: System, view: FoldView, factor: Factor, rank: int, column: int, last: bool) -> int:
    """Make `column` row `rank` of the factor. Of the `last` one, only the test rows will be needed."""
    n_train, basis, lower, loads = view.n_train, factor.basis, factor.lower[rank], factor.loads[rank]
    new = basis[rank]
    variance = load_column(view, column, new)[1]
    if np.isnan(variance):
        return DOUBTFUL
    if variance == 0:
        return _CONSTANT
    _centre(system, new, n_train, loads)
    own = dot(new[:n_train], new) + system.alpha
    if own <= 1e-12 * n_train * variance:
        return DOUBTFUL
    factor.squares[rank + 1] = factor.squares[rank] + own
    rest = own
    for earlier in range(rank):
        lower[earlier] = dot(new[:n_train], basis[earlier])
        rest -= lower[earlier] ** 2
    weak = rest < system.least_own_share * own
    first = n_train if last and not weak else 0
    for earlier in range(rank):
        add_scaled(new[first:], -lower[earlier], basis[earlier, first:])
        add_scaled(loads, -lower[earlier], factor.loads[earlier])
    if weak:
        # A column that is redundant on the test rows too changes no prediction, whatever its weight.
        return _DEPENDENT if system.alpha == 0 and dot(new, new) < 1e-22 * own else DOUBTFUL
    lower[rank] = np.sqrt(rest)
    for earlier in range(rank + 1):
        if factor.lower[earlier, earlier] ** 2 < system.least_total_share * factor.squares[rank + 1]:
            return DOUBTFUL
    tail, inverse = new[first:], 1.0 / lower[rank]
    for row in range(len(tail)):
        tail[row] *= inverse
    for output in range(len(loads)):
        loads[output] *= inverse
    return EXACT


@inner_kernel
def _add_direction(system: System, out: np.ndarray, sign: float, loads: np.ndarray, test: np.ndarray) -> None:
    for output in range(len(loads)):
        add_scaled(out[output], sign * loads[output], test)
        if system.discriminant:
            shift = sign * loads[output] ** 2 / (2 * len(system.roots))
            for row in range(out.shape[1]):
                out[output, row] -= shift


@kernel
def _remove(system: System, factor: Factor, rank: int, places: np.ndarray, out: np.ndarray) -> None:
    """Project out what only the columns at these places of the factor (-1: none) could express."""
    n_train = len(system.roots)
    directions = np.zeros((len(places), rank))
    loads, test = np.empty(len(out)), np.empty(out.shape[1])
    for number in range(len(places)):
        if places[number] < 0:
            continue
        direction = directions[number]
        for row in range(places[number], rank):
            unit = 1.0 if row == places[number] else 0.0
            direction[row] = (unit - dot(direction[:row], factor.lower[row])) / factor.lower[row, row]
        for earlier in range(number):
            add_scaled(direction, -dot(direction, directions[earlier]), directions[earlier])
        inverse = 1.0 / np.sqrt(dot(direction, direction))
        fill(loads, 0.0)
        fill(test, 0.0)
        for row in range(rank):
            direction[row] *= inverse
            if direction[row] != 0:
                add_scaled(loads, direction[row], factor.loads[row])
                add_scaled(test, direction[row], factor.basis[row, n_train:])
        _add_direction(system, out, np.float64(-1.0), loads, test)


@kernel
def _predict(system: System, view: FoldView, flat: Flat, outputs: np.ndarray, status: np.ndarray) -> None:
    base, starts, items, removes, most = flat
    n_train, n_outputs = view.n_train, outputs.shape[1]
    factor = Factor(
        np.empty((most, view.n_rows)), np.empty((most, most)), np.empty((most, n_outputs)), np.zeros(most + 1)
    )
    shared = np.empty((n_outputs, outputs.shape[2]))
    for output in range(n_outputs):
        fill(shared[output], system.intercepts[output])
    place_of = np.empty(len(view.block), np.int64)
    base_rank = np.int64(0)
    for subset in range(-1, len(outputs)):  # the base comes first
        columns = base if subset < 0 else items[starts[subset] : starts[subset + 1]]
        out, rank = shared if subset < 0 else outputs[subset], base_rank
        for output in range(n_outputs):
            copy_into(out[output], shared[output])
        if removes and subset >= 0:
            places = np.empty(len(columns), np.int64)
            for number in range(len(columns)):
                places[number] = place_of[columns[number]]
            _remove(system, factor, rank, places, out)
            continue
        for number in range(len(columns)):
            last = subset >= 0 and number == len(columns) - 1
            outcome = _extend(system, view, factor, rank, np.int64(columns[number]), last)
            place_of[columns[number]] = rank if outcome == EXACT else -1
            if outcome == EXACT:
                _add_direction(system, out, np.float64(1.0), factor.loads[rank], factor.basis[rank, n_train:])
                rank += 1
            elif subset >= 0 and outcome == DOUBTFUL:
                status[subset] = DOUBTFUL
                break
            elif subset < 0 and (outcome == DOUBTFUL or (removes and outcome == _DEPENDENT)):
                # Removing another column may cure the base, or bring a redundant column back to life.
                for other in range(len(status)):
                    status[other] = max(status[other], UNSHARED if removes else DOUBTFUL)
                return
        if subset < 0:
            base_rank = rank


class LeastSquares(FoldModel):
    """LinearRegression, Ridge and RidgeClassifier."""

    most_columns = 1000

    def __init__(self, estimator: Any, training: FoldRows) -> None:
        y, weights = training.outcomes, training.weights
        if is_classifier(estimator):
            weights = training.weights_by_class(estimator.class_weight, weighted_counts=False)
            y = 2 * (y[1:] if len(y) == 2 else y) - 1
        self.n_outputs = len(y)
        means, roots = (y * weights).sum(axis=1) / weights.sum(), np.sqrt(weights)
        alpha = float(getattr(estimator, "alpha", 0.0))
        self.is_rotation_invariant = alpha > 0
        # LinearRegression drops singular values below `tol` (new in scikit-learn 1.7) times the largest.
        total_share = 1e-20 if alpha else 100 * max(getattr(estimator, "tol", 0.0), 1e-10) ** 2
        centred = np.array([] if (weights == 1).all() else [0, len(weights)], dtype=np.int64)
        targets = (y - means[:, None]) * roots
        self._system = System(targets, means, roots, centred, False, alpha, 1e-7, total_share)

    def predict(self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray) -> None:
        _predict(self._system, view, subsets.flat, outputs, status)


class Discriminant(LeastSquares):
    """LinearDiscriminantAnalysis with its default solver: least squares on columns centred by class."""

    link = "logit"
    sorts_by_class = True

    def __init__(self, estimator: Any, training: FoldRows) -> None:
        starts, n_train = training.class_starts(), len(training.rows)
        self.n_outputs = len(starts) - 1
        log_priors = np.log(np.diff(starts) / n_train)
        own_share = max(1000 * estimator.tol**2, 1e-7)
        # Before 1.9.1, scikit-learn divides the pooled covariance by rows less classes.
        divisor = n_train if SKLEARN.release >= (1, 9, 1) else max(n_train - self.n_outputs, 1)
        roots = np.full(n_train, np.sqrt(n_train / divisor))
        self._system = System(np.zeros((0, 0)), log_priors, roots, starts, True, 0.0, own_share, 0.0)
