"""Minimum redundancy, maximum relevance (Ding and Peng 2005), in its F-test correlation quotient form."""

import numpy as np
from pydantic import Field

from featsift.data.dataset import Dataset
from featsift.rankers.linear import LinearTable, f_statistic, freedom_of
from featsift.rankers.protocol import Context, RankMethod, Scores, scores_from_order

# Without a floor, a useless feature that happens to be uncorrelated with the chosen ones would win.
LEAST_CORRELATION = 0.001


class MRMR(RankMethod):
    """Repeatedly take the feature with the highest F over its mean |r| with those already taken.

    `depth` features are ordered so when `k` is not a number; the others follow by their last quotient.
    """

    depth: int = Field(200, ge=1)

    def score(self, data: Dataset, context: Context) -> Scores:
        table = LinearTable(data, context)
        relevance = f_statistic(table.explained, table.freedom, freedom_of(table.target), data.n_rows)
        count = min(context.wanted or self.depth, int(np.count_nonzero(relevance)))
        redundancy, quotients = np.zeros(data.n_features), relevance
        order: list[int] = []
        while len(order) < count:
            if order:
                redundancy += np.maximum(table.correlations(order[-1]), LEAST_CORRELATION)
                quotients = relevance / redundancy  # the sum ranks as the mean does
                quotients[order] = -1.0
            order.append(int(quotients.argmax()))
        return Scores(scores_from_order(order, quotients), is_order=True)
