"""A two-class RBF SVM by sequential minimal optimisation (Fan, Chen and Lin 2005), in vector code.

It takes the steps that libsvm takes, from the same start and on the same float32 kernel, so it stops where libsvm
stops. A warm start would stop elsewhere within `tol`, and change scores.
"""

from typing import NamedTuple

import numpy as np

from featsift.kernels import simd
from featsift.kernels.jit import inner_kernel
from featsift.kernels.simd import DOUBLES
from featsift.scorers.exact.gaussian import Gaussian, add_to_margins, make_row

_BARRED = 1e300
_LEAST_CURVATURE = 1e-12
_SHRINK_EVERY = 1000
# Lines of `Dual.rows`. BOUND_MARGIN is the part of a row's margin that comes from alphas at their upper bound.
SIGN, COST, ALPHA, BOUND_MARGIN = range(4)
# Lines of `Dual.places`. A residual is the sign less the margin, without the intercept. Added to it, the other
# two hide a row whose signed alpha cannot rise, or cannot fall. Both hide an inactive one.
RESIDUAL, NO_RISE, NO_FALL = range(3)


class Dual(NamedTuple):
    """Shrinking moves the rows that are still active to the first places. Lines have a vector of padding."""

    rows: np.ndarray
    places: np.ndarray
    order: np.ndarray  # the row in each place
    near: np.ndarray  # float32: the kernel rows of a step's pair, by place


def new_dual(signs: np.ndarray, costs: np.ndarray) -> Dual:
    n_rows = len(signs)
    rows, places = np.zeros((4, n_rows + DOUBLES)), np.zeros((3, n_rows + DOUBLES))
    rows[SIGN, :n_rows], rows[COST, :n_rows], places[RESIDUAL, :n_rows] = signs, costs, signs
    places[NO_RISE], places[NO_FALL] = -_BARRED, _BARRED
    return Dual(rows, places, np.arange(n_rows), np.zeros((2, n_rows + DOUBLES), np.float32))


@inner_kernel
def _extremes(places: np.ndarray, active: int) -> tuple[int, float, float]:
    """The greatest residual that may rise, with its last place, and the least that may fall."""
    width, highest, lowest = places.shape[1], simd.splat(-_BARRED), simd.splat(-_BARRED)
    for first in range(0, active, DOUBLES):
        residuals = simd.load(places, first)
        highest = simd.greater(highest, residuals + simd.load(places, NO_RISE * width + first))
        lowest = simd.greater(
            lowest, simd.splat(0.0) - residuals - simd.load(places, NO_FALL * width + first)
        )
    top, place = simd.greatest_lane(highest), max(active - 1, 0) // DOUBLES * DOUBLES
    while not simd.at_most(
        simd.splat(top), simd.load(places, place) + simd.load(places, NO_RISE * width + place)
    ):
        place -= DOUBLES
    place += DOUBLES - 1
    while places[RESIDUAL, place] + places[NO_RISE, place] < top:
        place -= 1
    return place, top, -simd.greatest_lane(lowest)


@inner_kernel
def _curvature(similarity: float) -> float:
    return simd.greater(2.0 - 2.0 * similarity, _LEAST_CURVATURE)


@inner_kernel
def _partner(places: np.ndarray, active: int, top: float, near: np.ndarray) -> int:
    """The last place that gains most in a step with the one whose residual is `top` and kernel row `near`."""
    partner, best, two = 0, 1e-280, simd.splat(2.0)
    for first in range(0, active, DOUBLES):
        residuals = simd.load(places, first) + simd.load(places, NO_FALL * places.shape[1] + first)
        gaps = simd.greater(simd.splat(top) - residuals, simd.splat(0.0))
        curvatures = simd.greater(two - two * simd.load_widened(near, first), simd.splat(_LEAST_CURVATURE))
        contenders = simd.at_most(curvatures * simd.splat(0.999999 * best), gaps * gaps)  # division is slow
        while contenders:
            place = first + simd.lowest_bit(contenders)
            gain = (top - places[RESIDUAL, place]) ** 2 / _curvature(near[place])
            if gain >= best:
                partner, best = place, gain
            contenders &= contenders - 1
    return partner


@inner_kernel
def _mark(dual: Dual, place: int) -> None:
    row = dual.order[place]
    room, some = dual.rows[ALPHA, row] < dual.rows[COST, row], dual.rows[ALPHA, row] > 0
    rises, falls = (room, some) if dual.rows[SIGN, row] > 0 else (some, room)
    dual.places[NO_RISE, place] = 0.0 if rises else -_BARRED
    dual.places[NO_FALL, place] = 0.0 if falls else _BARRED


@inner_kernel
def _clipped(
    one: float, other: float, move: float, cost: float, other_cost: float, alike: bool
) -> tuple[float, float]:
    """Two alphas after the first has moved, keeping their sum (if `alike`) or difference, and their bounds."""
    if alike:
        total, one, other = one + other, one + move, other - move
        if total > cost and one > cost:
            one, other = cost, total - cost
        elif total <= cost and other < 0:
            one, other = total, 0.0
        if total > other_cost and other > other_cost:
            one, other = total - other_cost, other_cost
        elif total <= other_cost and one < 0:
            one, other = 0.0, total
        return one, other
    lead, one, other = one - other, one + move, other + move
    if lead > 0 and other < 0:
        one, other = lead, 0.0
    elif lead <= 0 and one < 0:
        one, other = 0.0, -lead
    if lead > cost - other_cost and one > cost:
        one, other = cost, cost - lead
    elif lead <= cost - other_cost and other > other_cost:
        one, other = other_cost + lead, other_cost
    return one, other


@inner_kernel
def _set_alpha(dual: Dual, kernel_rows: np.ndarray, place: int, alpha: float) -> float:
    """Returns the change in the signed alpha."""
    rows, row = dual.rows, dual.order[place]
    before, cost, rows[ALPHA, row] = rows[ALPHA, row], rows[COST, row], alpha
    _mark(dual, place)
    if (before >= cost) != (alpha >= cost):
        factor = simd.splat(rows[SIGN, row] * (cost if alpha >= cost else -cost))
        for other in range(0, len(dual.order), DOUBLES):
            at, near = BOUND_MARGIN * rows.shape[1] + other, simd.load_widened(kernel_rows[row], other)
            simd.store(rows, at, simd.load(rows, at) + factor * near)
    return rows[SIGN, row] * (alpha - before)


@inner_kernel
def _step(
    dual: Dual, kernel_rows: np.ndarray, active: int, i: int, j: int, near_i: np.ndarray, near_j: np.ndarray
) -> None:
    rows, places, one, other = dual.rows, dual.places, dual.order[i], dual.order[j]
    move = rows[SIGN, one] * (places[RESIDUAL, i] - places[RESIDUAL, j]) / _curvature(near_i[j])
    alike = rows[SIGN, one] == rows[SIGN, other]
    alphas = _clipped(rows[ALPHA, one], rows[ALPHA, other], move, rows[COST, one], rows[COST, other], alike)
    change_i = simd.splat(_set_alpha(dual, kernel_rows, i, alphas[0]))
    change_j = simd.splat(_set_alpha(dual, kernel_rows, j, alphas[1]))
    for first in range(0, active, DOUBLES):
        margins = simd.load_widened(near_i, first) * change_i + simd.load_widened(near_j, first) * change_j
        simd.store(places, first, simd.load(places, first) - margins)


@inner_kernel
def _by_place(row: np.ndarray, order: np.ndarray, active: int, out: np.ndarray) -> None:
    for place in range(active):
        out[place] = row[np.uint64(order[place])]


@inner_kernel
def _shrink(places: np.ndarray, order: np.ndarray, active: int, top: float, bottom: float) -> int:
    """Set aside the rows at a bound whose residuals lie beyond these limits. Returns how many stay active."""
    for place in range(active):
        residual = places[RESIDUAL, place]
        if (places[NO_RISE, place] and residual > top) or (places[NO_FALL, place] and residual < bottom):
            places[NO_RISE, place], places[NO_FALL, place] = -_BARRED, _BARRED
    place = 0
    while place < active:
        if places[NO_RISE, active - 1] and places[NO_FALL, active - 1]:
            active -= 1
        elif places[NO_RISE, place] and places[NO_FALL, place]:
            order[place], order[active - 1] = order[active - 1], order[place]
            for line in range(len(places)):
                places[line, place], places[line, active - 1] = places[line, active - 1], places[line, place]
        else:
            place += 1
    return active


@inner_kernel
def _reactivate(dual: Dual, kernel_rows: np.ndarray, active: int) -> int:
    """Bring all rows back, with their residuals worked out afresh."""
    rows, places, order = dual.rows, dual.places, dual.order
    for place in range(active, len(order)):
        places[RESIDUAL, place] = rows[SIGN, order[place]] - rows[BOUND_MARGIN, order[place]]
        _mark(dual, place)
    for free in order[:active]:
        if 0 < rows[ALPHA, free] < rows[COST, free]:
            factor = rows[SIGN, free] * rows[ALPHA, free]
            for place in range(active, len(order)):
                places[RESIDUAL, place] -= factor * kernel_rows[free, np.uint64(order[place])]
    return len(order)


@inner_kernel
def _intercept(places: np.ndarray, top: float, bottom: float) -> float:
    total, n_free = 0.0, 0
    for place in range(places.shape[1]):
        if places[NO_RISE, place] == places[NO_FALL, place]:
            total, n_free = total + places[RESIDUAL, place], n_free + 1
    return total / n_free if n_free else (top + bottom) / 2


@inner_kernel
def _solve(kernel: Gaussian, dual: Dual, tol: float, shrinks: bool, most_steps: int) -> float:
    """Returns the intercept, or NaN if `most_steps` were too few."""
    places, order, active = dual.places, dual.order, _reactivate(dual, kernel.rows, 0)
    steps, period = 0, min(active, _SHRINK_EVERY)
    next_shrink, shuffled, was_close, rechecking = period, False, False, False
    while steps < most_steps:
        i, top, bottom = _extremes(places, active)
        if shrinks and steps == next_shrink:
            if not was_close and top - bottom <= 10 * tol:
                active, was_close = _reactivate(dual, kernel.rows, active), True
            active, next_shrink, shuffled = _shrink(places, order, active, top, bottom), steps + period, True
        elif top - bottom >= tol:
            near_i, near_j = dual.near[0], dual.near[1]
            if not kernel.known[order[i]]:
                make_row(kernel, order[i])
            if shuffled:
                _by_place(kernel.rows[order[i]], order, active, near_i)
            j = _partner(places, active, top, near_i if shuffled else kernel.rows[i])
            if not kernel.known[order[j]]:
                make_row(kernel, order[j])
            if shuffled:
                _by_place(kernel.rows[order[j]], order, active, near_j)
            else:
                near_i, near_j = kernel.rows[i], kernel.rows[j]
            _step(dual, kernel.rows, active, i, j, near_i, near_j)
            steps, rechecking = steps + 1, False
        elif rechecking:
            return _intercept(places, top, bottom)
        else:
            active, next_shrink, rechecking = _reactivate(dual, kernel.rows, active), steps + 1, True
    return np.nan


@inner_kernel
def fit_margins(
    kernel: Gaussian, dual: Dual, tol: float, shrinks: bool, most_steps: int, out: np.ndarray
) -> None:
    """The test rows' margins in favour of sign -1, and padding; NaN if the fit did not converge."""
    intercept = _solve(kernel, dual, tol, shrinks, most_steps)
    for row in range(len(out)):
        out[row] = -intercept
    for row in range(len(dual.order)):
        if dual.rows[ALPHA, row] > 0:
            add_to_margins(kernel, row, -dual.rows[SIGN, row] * dual.rows[ALPHA, row], out)
