"""Cox's partial likelihood and its maximum, with Breslow's or Efron's ties, weights, and L2 and L1 penalties.

Rows run from the longest time to the shortest, so each risk set is a prefix of them. Sums over prefixes are
kept as running means, which no range of risks can overflow.
"""

from typing import NamedTuple

import numpy as np

from featsift.data.target import SurvivalTarget
from featsift.kernels.jit import inner_kernel, kernel
from featsift.kernels.vectors import add_scaled, copy_into, dot, fill
from featsift.stats.glm import newton_step

# How `maximise` ends. ALIASED: some column repeats others, and kept its starting coefficient.
CONVERGED, ALIASED, DIVERGED = 0, 1, 2

_MOST_STEPS = 100
_MOST_SWEEPS = 1000
_ALIASED_SHARE = 1e-9  # of a column's information, left once the columns before it are accounted for


class RiskSets(NamedTuple):
    order: np.ndarray  # the rows of positive weight, longest time first; at one time the events come last
    log_weights: np.ndarray  # in that order, as is all below
    events: np.ndarray  # a row's weight if it is an event, otherwise 0
    # The events of each event time are the rows first:end. Its risk set is the rows :end.
    first: np.ndarray
    end: np.ndarray
    efron: bool


class Hazards(NamedTuple):
    """What `log_likelihood` leaves behind about one vector of risks."""

    share: np.ndarray  # each row's share of the hazard of the prefix that it ends
    rest: np.ndarray  # 1 - share, without the cancellation
    residuals: np.ndarray  # events less expected events; a column's score is its product with them
    spread: np.ndarray  # the factors of `whiten`: one a row, then under Efron's ties one an event time


def risk_sets(target: SurvivalTarget, weights: np.ndarray | None = None, efron: bool = False) -> RiskSets:
    weights = np.ones(len(target)) if weights is None else np.asarray(weights, dtype=np.float64)
    order = np.lexsort((target.event, -target.time))
    order = order[weights[order] > 0]
    event = target.event[order]
    _, starts, counts = np.unique(-target.time[order][event], return_index=True, return_counts=True)
    first = np.flatnonzero(event)[starts]
    weights = weights[order]
    return RiskSets(order, np.log(weights), weights * event, first, first + counts, efron)


@kernel
def empty_hazards(sets: RiskSets) -> Hazards:
    n_rows = len(sets.order)
    n_terms = n_rows + len(sets.first) * sets.efron
    return Hazards(np.empty(n_rows), np.empty(n_rows), np.empty(n_rows), np.empty(n_terms))


@inner_kernel
def log_likelihood(sets: RiskSets, risks: np.ndarray, hazards: Hazards) -> float:
    """The log partial likelihood of log hazard ratios `risks`. Fills `hazards`."""
    share, rest, residuals, spread = hazards
    mass = residuals  # for now: the weight of the events whose risk set ends at each row
    fill(mass, 0.0)
    result, peak, total, row = dot(sets.events, risks), -np.inf, 0.0, 0
    for moment in range(len(sets.first)):
        first, end = sets.first[moment], sets.end[moment]
        deaths, survivors = 0.0, 1.0  # the latter's share of the risk set's hazard
        while row < end:
            risk, own = risks[row] + sets.log_weights[row], 1.0
            if risk > peak:
                total, peak = total * np.exp(peak - risk), risk
            else:
                own = np.exp(risk - peak)
            share[row], rest[row] = own / (total + own), total / (total + own)
            total += own
            if row >= first:
                deaths, survivors = deaths + sets.events[row], survivors * rest[row]
            row += 1
        result -= deaths * (peak + np.log(total))
        mass[end - 1] = deaths
        if sets.efron:  # each tied event's risk set is a mixture of the prefixes :first and :end
            each, between = deaths / (end - first), 0.0
            for tied in range(1, end - first):
                gone = tied / (end - first)
                left = gone * survivors + 1.0 - gone
                shorter = gone * survivors / left
                result -= each * np.log(left)
                mass[end - 1] -= each * shorter
                mass[max(first - 1, 0)] += each * shorter
                between += each * shorter * (1.0 - shorter)
            spread[len(share) + moment] = np.sqrt(between)
    fill(share[row:], 0.0)  # censored before the first event
    fill(rest[row:], 1.0)
    carried = 0.0
    for row in range(len(share) - 1, -1, -1):
        carried += mass[row]
        residuals[row] = sets.events[row] - carried * share[row]
        spread[row] = np.sqrt(carried * share[row] * rest[row])
        carried *= rest[row]
    return result


@kernel
def whiten(sets: RiskSets, hazards: Hazards, design: np.ndarray, out: np.ndarray) -> None:
    """Map each row of `design` linearly, so that `out @ out.T` is the information matrix.

    A risk set's covariance is a weighted sum of each row's squared distance from the mean of those before it.
    """
    n_rows = len(hazards.share)
    means = np.zeros(n_rows + 1)
    for column in range(len(design)):
        mean = 0.0
        for row in range(n_rows):
            distance = design[column, row] - mean
            out[column, row] = hazards.spread[row] * distance
            mean += hazards.share[row] * distance
            means[row + 1] = mean
        for moment in range(len(hazards.spread) - n_rows):
            distance = means[sets.end[moment]] - means[sets.first[moment]]
            out[column, n_rows + moment] = hazards.spread[n_rows + moment] * distance


@inner_kernel
def _lasso_step(
    information: np.ndarray,
    score: np.ndarray,
    coef: np.ndarray,
    lasso: np.ndarray,
    precision: float,
    step: np.ndarray,
) -> None:
    """Coordinate descent on the quadratic model with its L1 penalty. `score` is used up."""
    fill(step, 0.0)
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for j in range(len(step)):
            curvature, now = information[j, j], coef[j] + step[j]
            pull = score[j] + curvature * now
            best = np.sign(pull) * (abs(pull) - lasso[j]) / curvature if abs(pull) > lasso[j] else 0.0
            if best != now and curvature > 0:
                add_scaled(score, now - best, information[j])
                step[j] = best - coef[j]
                largest = max(largest, curvature * (best - now) ** 2)
        if largest <= precision**2:
            return


@inner_kernel
def _penalised(
    sets: RiskSets,
    design: np.ndarray,
    coef: np.ndarray,
    ridge: float,
    lasso: np.ndarray,
    risks: np.ndarray,
    hazards: Hazards,
) -> float:
    fill(risks, 0.0)
    penalty = 0.0
    for j in range(len(coef)):
        add_scaled(risks, coef[j], design[j])
        penalty += ridge / 2 * coef[j] ** 2 + (lasso[j] * abs(coef[j]) if len(lasso) else 0.0)
    return log_likelihood(sets, risks, hazards) - penalty


@kernel
def maximise(
    sets: RiskSets, design: np.ndarray, coef: np.ndarray, ridge: float, lasso: np.ndarray, precision: float
) -> int:
    """Improve `coef` by Newton's method, until a step moves no column's risks by more than `precision`.

    `design` is (column, ordered row), centred; it may have further rows, which are ignored. The penalty is
    ridge / 2 * |coef|² + lasso @ |coef|, and `lasso` may be empty.
    """
    width, n_rows, hazards = len(coef), len(sets.order), empty_hazards(sets)
    white, information = np.empty((width, len(hazards.spread))), np.empty((width, width))
    risks, score, step, trial = np.empty(n_rows), np.empty(width), np.empty(width), np.empty(width)
    sizes, floors, deaths = np.empty(width), np.empty(width), 0.0
    for row in range(n_rows):
        deaths += sets.events[row]
    for j in range(width):
        sizes[j] = np.sqrt(dot(design[j, :n_rows], design[j]) / n_rows)
        floors[j] = min(_ALIASED_SHARE * deaths * sizes[j] ** 2, ridge / 2 if ridge else np.inf)
    value, rank, first_rank = _penalised(sets, design, coef, ridge, lasso, risks, hazards), width, width
    for number in range(_MOST_STEPS):
        whiten(sets, hazards, design, white)
        for i in range(width):
            score[i] = dot(hazards.residuals, design[i]) - ridge * coef[i]
            for j in range(i + 1):
                information[i, j] = information[j, i] = dot(white[i], white[j]) + ridge * (i == j)
        if len(lasso):
            _lasso_step(information, score, coef, lasso, precision * np.sqrt(deaths) / 10, step)
        else:
            rank = newton_step(information, score, floors, step)
            first_rank = first_rank if number else rank
        moved = 0.0
        for j in range(width):
            moved = max(moved, abs(step[j]) * sizes[j])
        if not np.isfinite(value + dot(step, step)):
            return DIVERGED
        if moved <= precision:
            add_scaled(coef, 1.0, step)
            # Information that vanishes on the way is the mark of a coefficient that runs off to infinity.
            return CONVERGED if rank == width else ALIASED if rank == first_rank else DIVERGED
        length, before = min(1.0, 5.0 / moved), value  # far from the maximum the likelihood is nearly flat
        while True:
            copy_into(trial, coef)
            add_scaled(trial, length, step)
            value = _penalised(sets, design, trial, ridge, lasso, risks, hazards)
            if value >= before - 1e-11 * (abs(before) + deaths):
                break
            length /= 2
            if length * moved < 1e-12:
                return DIVERGED
        copy_into(coef, trial)
    return DIVERGED


def hazards_at(sets: RiskSets, risks: np.ndarray) -> tuple[float, Hazards]:
    """The log partial likelihood and the hazards, for `risks` in the table's order."""
    hazards = empty_hazards(sets)
    return log_likelihood(sets, risks[sets.order], hazards), hazards


def ordered_design(sets: RiskSets, X: np.ndarray) -> np.ndarray:
    """From (row, column) to what the kernels take. A constant column becomes exactly zero."""
    design = np.array(X[sets.order].T, dtype=np.float64, order="C")
    design -= design[:, :1].copy()
    design -= design.mean(axis=1, keepdims=True)
    return design
