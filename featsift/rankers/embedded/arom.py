"""Approximation of the zero-norm minimisation (Weston et al. 2003)."""

import numpy as np
from pydantic import Field
from scipy import sparse

from featsift.rankers.embedded.base import Embedded
from featsift.rankers.embedded.design import Design
from featsift.rankers.embedded.linear_svm import LinearSvms
from featsift.rankers.protocol import Context, Scores

VANISHED = 1e-6  # of the largest scale


class Arom(Embedded):
    """Multiplies each column's scale by its weight in a linear SVM, again and again.

    Columns that last are kept and ranked by their scale; the others by how long they lasted.
    """

    C: float = Field(1.0, gt=0, allow_inf_nan=False)
    rounds: int = Field(20, ge=1)

    def score_design(self, design: Design, context: Context) -> Scores:
        return design.selection(list(context.map(lambda y: self._rescale(design, y), design.targets)))

    def _rescale(self, design: Design, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        svm = LinearSvms(design, [y], self.C, "auto")
        scales, lasted = np.ones(len(design.owner)), np.zeros(len(design.owner))
        for done in range(self.rounds):
            left = np.flatnonzero(scales)
            X = design.X[:, left]
            X = X @ sparse.diags(scales[left]) if sparse.issparse(X) else X * scales[left]
            scales[left] *= np.abs(svm.weights(X)[0])
            # With a soft margin, scales that all shrink would weaken the next fit and shrink further.
            scales /= scales.max() or 1.0
            # The fraction orders those that vanish in the same round.
            lasted[left] = done + scales[left]
            scales[scales <= VANISHED] = 0.0
            if not scales.any():
                break
        return scales, lasted / self.rounds
