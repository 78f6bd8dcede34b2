"""Importances for a model that has none: those of a small boosted model on the binned table."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from featsift.data.sampling import random_rows
from featsift.strategies.guided.binned import binned_table
from featsift.strategies.guided.importances import histogram_boosting_gains
from featsift.strategies.protocol import WorkContext, WorkItem

_MOST_OUTPUTS = 8
_TREES = 50  # for all outputs together


@dataclass(frozen=True)
class ProxyGains(WorkItem):
    units: np.ndarray  # sorted
    most_rows: int

    def key(self) -> tuple[str, np.ndarray]:
        return f"guided proxy {self.most_rows}", self.units

    def run(self, context: WorkContext) -> np.ndarray:
        data, space, seed = context.data, context.space, context.validation.seed
        table, gains = binned_table(context), np.zeros(data.n_features)
        tested = np.concatenate([split.test for split in table.splits])
        rows = random_rows(np.arange(len(tested)), self.most_rows, seed)
        weights = np.concatenate([split.test_weights for split in table.splits])[rows]
        places = table.places(space.columns(self.units))
        X = np.column_stack([table.scores(place, rows) for place in places])
        outcomes = data.target.rows(tested[rows]).contrasts()
        outcomes = outcomes[:, np.argsort(-outcomes.var(axis=0), kind="stable")[:_MOST_OUTPUTS]]
        trees = max(_TREES // outcomes.shape[1], 20)
        model = HistGradientBoostingRegressor(
            max_iter=trees,
            learning_rate=0.25,
            max_leaf_nodes=12,
            max_bins=63,
            early_stopping=False,
            random_state=seed,
        )
        for outcome in outcomes.T:
            model.fit(X, outcome / (outcome.std() or 1.0), sample_weight=weights)
            gains[table.columns[places]] += histogram_boosting_gains(model)
        return np.array([gains[columns].sum() for columns in space.units.take(self.units)])
