"""The Cox model, by Newton's method from the base subset's solution."""

from typing import Any

import numpy as np

from featsift.data.target import SurvivalTarget
from featsift.kernels.jit import kernel
from featsift.kernels.vectors import add_scaled, copy_into, fill
from featsift.models.cox import MOST_NEWTON_COLUMNS, PRECISION
from featsift.scorers.exact.columns import DOUBTFUL, UNSHARED, FoldView, load_column
from featsift.scorers.exact.model import FoldModel, FoldRows
from featsift.scorers.protocol import Flat, Subsets
from featsift.stats.cox_likelihood import CONVERGED, RiskSets, maximise, risk_sets


@kernel
def _load(sets: RiskSets, view: FoldView, columns: np.ndarray, design: np.ndarray) -> bool:
    """Fill `design` with the training rows in the risk sets' order, then the test rows. False if one is not finite."""
    loaded, n_fitted = np.empty(view.n_rows), len(sets.order)
    for place in range(len(columns)):
        if np.isnan(load_column(view, np.int64(columns[place]), loaded)[1]):
            return False
        for row in range(n_fitted):
            design[place, row] = loaded[sets.order[row]]
        copy_into(design[place, n_fitted:], loaded[view.n_train :])
    return True


@kernel
def _predict(
    sets: RiskSets, alpha: float, view: FoldView, flat: Flat, outputs: np.ndarray, status: np.ndarray
) -> None:
    base, starts, items, removes, most = flat
    n_fitted, no_l1 = len(sets.order), np.empty(0)
    design, start = np.empty((most, n_fitted + outputs.shape[2])), np.zeros(len(base))
    finite = _load(sets, view, base, design)
    if not finite or maximise(sets, design[: len(base)], start, alpha, no_l1, PRECISION) != CONVERGED:
        for subset in range(len(status)):
            status[subset] = max(status[subset], UNSHARED)
        return
    whole, coef = design.copy(), np.empty(most)
    gone = np.zeros(len(view.block), np.bool_)
    for subset in range(len(outputs)):
        change = items[starts[subset] : starts[subset + 1]]
        for column in change:
            gone[column] = removes
        width = 0
        for place in range(len(base)):
            if not gone[base[place]]:
                if removes:
                    copy_into(design[width], whole[place])
                coef[width] = start[place]
                width += 1
        for column in change:
            gone[column] = False
        added = change[:0] if removes else change
        finite = _load(sets, view, added, design[width:])
        fill(coef[width:], 0.0)
        width += len(added)
        if not finite or maximise(sets, design[:width], coef[:width], alpha, no_l1, PRECISION) != CONVERGED:
            status[subset] = DOUBTFUL
        fill(outputs[subset, 0], 0.0)
        for place in range(width):
            add_scaled(outputs[subset, 0], coef[place], design[place, n_fitted:])


class ProportionalHazards(FoldModel):
    n_outputs = 1

    def __init__(self, estimator: Any, training: FoldRows) -> None:
        self._sets = risk_sets(SurvivalTarget(training.values), training.weights, estimator.ties == "efron")
        self._alpha = float(estimator.alpha)
        self.is_rotation_invariant = self._alpha > 0
        # With more columns than rows, the estimator solves a smaller problem.
        self.most_columns = min(MOST_NEWTON_COLUMNS, 2 * len(training.rows))

    def predict(self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray) -> None:
        if len(self._sets.first):
            _predict(self._sets, self._alpha, view, subsets.flat, outputs, status)
        else:
            status[:] = DOUBTFUL
