"""LogisticRegression with an L2 penalty, by Newton's method from the base subset's solution.

Row 0 of a design is the intercept's ones. Two classes have one margin; more have a logit each.
"""

from typing import Any, NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel, kernel, vector_kernel
from featsift.kernels.simd import greater
from featsift.kernels.vectors import add_scaled, copy_into, dot, fill
from featsift.scorers.exact.columns import DOUBTFUL, UNSHARED, FoldView, exp_of_negative, load_column
from featsift.scorers.exact.model import FoldModel, FoldRows
from featsift.scorers.protocol import Flat, Subsets

_MOST_PARAMETERS = 400
_MOST_STEPS = 100
# Converged when a step promises less than this share of the total weight; that step is still taken.
_DECREMENT = 1e-17


class Objective(NamedTuple):
    targets: np.ndarray  # (output, training rows) of 0 and 1
    weights: np.ndarray
    penalty: float  # 1 / C
    tolerance: float


@inner_kernel
def _logits(design: np.ndarray, active: np.ndarray, coef: np.ndarray, first: int, out: np.ndarray) -> None:
    """`coef` is flat, (active column, output)."""
    for output in range(len(out)):
        fill(out[output], coef[output])
        for place in range(1, len(active)):
            add_scaled(out[output], coef[place * len(out) + output], design[active[place], first:])


@vector_kernel
def _to_probabilities(logits: np.ndarray, spare: np.ndarray) -> None:
    if len(logits) == 1:
        for row in range(len(spare)):
            small = exp_of_negative(-abs(logits[0, row]))
            logits[0, row] = (1.0 if logits[0, row] > 0 else small) / (1.0 + small)
        return
    copy_into(spare, logits[0])
    for output in range(len(logits)):
        for row in range(len(spare)):
            spare[row] = greater(spare[row], logits[output, row])
    for output in range(len(logits)):
        for row in range(len(spare)):
            logits[output, row] = exp_of_negative(logits[output, row] - spare[row])
    fill(spare, 0.0)
    for output in range(len(logits)):
        add_scaled(spare, 1.0, logits[output])
    for output in range(len(logits)):
        for row in range(len(spare)):
            logits[output, row] /= spare[row]


@inner_kernel
def _gradient(
    objective: Objective,
    design: np.ndarray,
    active: np.ndarray,
    coef: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Leaves the probabilities in the first rows of `work`."""
    n_outputs, spare = len(objective.targets), work[-1]
    _logits(design, active, coef, np.int64(0), work[:n_outputs])
    _to_probabilities(work[:n_outputs], spare)
    for output in range(n_outputs):
        for row in range(len(spare)):
            spare[row] = objective.weights[row] * (work[output, row] - objective.targets[output, row])
        for place in range(len(active)):
            at = place * n_outputs + output
            out[at] = dot(spare, design[active[place]]) + (objective.penalty * coef[at] if place else 0.0)


@inner_kernel
def _hessian(
    objective: Objective, design: np.ndarray, active: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    n_outputs, curvature, spare = len(objective.targets), work[-2], work[-1]
    for one in range(n_outputs):
        for other in range(one + 1):
            same = 1.0 if one == other else 0.0
            for row in range(len(spare)):
                curvature[row] = objective.weights[row] * work[one, row] * (same - work[other, row])
            for i in range(len(active)):
                column = design[active[i]]
                for row in range(len(spare)):
                    spare[row] = curvature[row] * column[row]
                for j in range(i + 1):
                    value = dot(spare, design[active[j]])
                    if i == j and i > 0:
                        value += same * objective.penalty
                    elif i == 0 and n_outputs > 1:  # pins the intercepts' common shift
                        value += objective.tolerance / _DECREMENT / n_outputs
                    for a, b in ((one, other), (other, one)):
                        out[i * n_outputs + a, j * n_outputs + b] = value
                        out[j * n_outputs + a, i * n_outputs + b] = value


@inner_kernel
def _cholesky(matrix: np.ndarray) -> None:
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j] - dot(matrix[i, :j], matrix[j])
            matrix[i, j] = np.sqrt(rest) if i == j else rest / matrix[j, j]


@inner_kernel
def _solve(lower: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = (right[i] - dot(out[:i], lower[i])) / lower[i, i]
    for i in range(len(out) - 1, -1, -1):
        out[i] /= lower[i, i]
        add_scaled(out[:i], -out[i], lower[i])


@kernel
def _minimise(
    objective: Objective, design: np.ndarray, active: np.ndarray, coef: np.ndarray, work: np.ndarray
) -> bool:
    """Improve `coef` until converged. The Hessian is kept for as long as it gives quick progress."""
    gradient, step, lower = np.empty(len(coef)), np.empty(len(coef)), np.empty((len(coef), len(coef)))
    _gradient(objective, design, active, coef, work, gradient)
    previous = 0.0
    for number in range(_MOST_STEPS):
        decrement = np.inf
        if number:
            _solve(lower, gradient, step)
            decrement = dot(step, gradient)
        if decrement > max(1e-3 * previous, objective.tolerance):
            _hessian(objective, design, active, work, lower)
            _cholesky(lower)
            _solve(lower, gradient, step)
            decrement = dot(step, gradient)
        if np.isnan(decrement):
            return False
        add_scaled(coef, -1.0, step)
        if decrement <= objective.tolerance:
            return True
        _gradient(objective, design, active, coef, work, gradient)
        length = 1.0
        while dot(step, gradient) < -0.5 * decrement and length > 1e-6:  # well past the line's minimum
            length /= 2
            add_scaled(coef, length, step)
            _gradient(objective, design, active, coef, work, gradient)
        previous = decrement
    return False


@kernel
def _predict(
    objective: Objective, view: FoldView, flat: Flat, outputs: np.ndarray, status: np.ndarray
) -> None:
    base, starts, items, removes, most = flat
    n_outputs = outputs.shape[1]
    design, work = np.empty((1 + most, view.n_rows)), np.empty((n_outputs + 2, view.n_train))
    fill(design[0], 1.0)
    start, active = np.zeros((1 + most) * n_outputs), np.empty(1 + most, np.int64)
    gone = np.zeros(len(view.block), np.bool_)
    for subset in range(-1, len(outputs)):  # the base comes first
        change = base if subset < 0 else items[starts[subset] : starts[subset + 1]]
        used, fitted = 1 if subset < 0 else 1 + len(base), True
        for column in change:
            if removes and subset >= 0:
                gone[column] = True
            else:
                fitted &= not np.isnan(load_column(view, np.int64(column), design[used])[1])
                used += 1
        coef, count = np.empty(used * n_outputs), 0
        for place in range(used):
            if place == 0 or place > len(base) or not gone[base[place - 1]]:
                active[count] = place
                copy_into(coef[count * n_outputs : (count + 1) * n_outputs], start[place * n_outputs :])
                count += 1
        for column in change:
            gone[column] = False
        coef = coef[: count * n_outputs]
        fitted = fitted and _minimise(objective, design, active[:count], coef, work)
        if subset >= 0:
            _logits(design, active[:count], coef, view.n_train, outputs[subset])
            status[subset] = status[subset] if fitted else DOUBTFUL
        elif fitted:
            copy_into(start[: len(coef)], coef)
        else:
            for other in range(len(status)):
                status[other] = max(status[other], UNSHARED)
            return


class Logistic(FoldModel):
    link = "logit"
    is_rotation_invariant = True

    def __init__(self, estimator: Any, training: FoldRows) -> None:
        targets = training.outcomes[1:] if len(training.outcomes) == 2 else training.outcomes
        self.n_outputs = len(targets)
        self.most_columns = max(_MOST_PARAMETERS // len(targets) - 1, 1)
        weights = training.weights_by_class(estimator.class_weight, weighted_counts=True)
        # From scikit-learn 1.10, `alpha` stands for 1 / C, and C is "deprecated" unless it was given.
        penalty = estimator.alpha if isinstance(estimator.C, str) else 1.0 / estimator.C
        self._objective = Objective(targets, weights, float(penalty), _DECREMENT * weights.sum())

    def predict(self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray) -> None:
        _predict(self._objective, view, subsets.flat, outputs, status)
