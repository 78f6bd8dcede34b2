"""What the methods that compare all pairs of rows share: a bounded sample, with the classes weighted equally."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from featsift.data.dataset import Dataset
from featsift.data.sampling import even_sample
from featsift.rankers.embedded.base import Embedded
from featsift.rankers.embedded.design import Design
from featsift.rankers.protocol import Context, Scores


class Sampled(Embedded):
    takes_sparse: ClassVar[bool] = False

    max_rows: int = Field(2000, ge=10, le=10_000)

    def most_columns(self, n_rows: int) -> int:
        return 20_000

    def score(self, data: Dataset, context: Context) -> Scores:
        return super().score(data.rows(even_sample(data, self.max_rows, context.seed)), context)


def balanced_weights(design: Design) -> np.ndarray:
    """The rows' weights, scaled so that each class has the same total and their mean is 1."""
    strata = design.data.strata
    totals = np.bincount(strata, design.weights)
    return design.weights * (len(strata) / len(totals) / totals)[strata]
