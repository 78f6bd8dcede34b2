"""k-NN classifier and regressor, in three ways that find the same neighbours.

A subset by itself goes to `product.py`, or with one column to `line.py`. A large step goes to `scan.py`. Of
equally distant rows the earliest is taken.
"""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from featsift.kernels.nearest import tag_mask
from featsift.scorers.exact.columns import DOUBTFUL, FoldView
from featsift.scorers.exact.model import FoldModel, FoldRows
from featsift.scorers.knn.line import predict_on_lines
from featsift.scorers.knn.product import OneByOne
from featsift.scorers.knn.scan import predict_together
from featsift.scorers.knn.votes import Voting
from featsift.scorers.protocol import Subsets

# Sorting the base's distances costs about as much as scoring this many subsets alone.
_WORTH_SORTING = 40
# With fewer training rows, a few single columns do not repay compiling a kernel of their own.
_WORTH_WALKING = 2000


class Neighbours(FoldModel):
    link = "probability"
    chunk_cells = 16_000_000  # each chunk sorts the base's distances again

    def __init__(self, estimator: Any, training: FoldRows) -> None:
        self.n_outputs, n_train = training.outcomes.shape
        k, by_distance = int(estimator.n_neighbors), estimator.weights == "distance"
        self._voting = Voting(training.outcomes, k, by_distance, tag_mask(n_train), is_classifier(estimator))
        self._one_by_one = OneByOne(self._voting)

    def predict(self, view: FoldView, subsets: Subsets, outputs: np.ndarray, status: np.ndarray) -> None:
        # A subtraction would not give the exact zeros that weighting by distance looks for.
        inexact = subsets.removes and self._voting.by_distance
        if len(subsets.base) and subsets.siblings >= _WORTH_SORTING and not inexact:
            predict_together(self._voting, view, subsets, outputs, status)
            return
        walks = subsets.siblings >= _WORTH_SORTING or view.n_train >= _WORTH_WALKING
        whole = subsets.spelt_out().changes
        on_a_line = (whole.sizes == 1) & walks
        if len(lines := np.flatnonzero(on_a_line)):
            predict_on_lines(self._voting, view, whole.take(lines).items, lines, outputs, status)
        for index in np.flatnonzero(~on_a_line).tolist():
            if not self._one_by_one.predict(view, whole[index], outputs[index : index + 1]):
                status[index] = DOUBTFUL
