"""Small tables with a known answer, for the filters' tests."""

import numpy as np
import pandas as pd

from featsift import Ranker
from featsift.rankers import RANKERS
from featsift.rankers.embedded import EMBEDDED

FILTERS = [name for name in RANKERS if name not in {entry.name for entry in EMBEDDED}]


def scores(method, X, y, sample_weight=None, **settings):
    return Ranker(method, k="all", **settings).fit(X, y, sample_weight=sample_weight).scores_


def order(ranker):
    return np.argsort(ranker.ranking_).tolist()


def planted(n_rows=120, n_features=6, seed=0):
    """Columns 3 and 4 make the quantity."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return X, 2 * X[:, 3] + X[:, 4] + 0.1 * rng.normal(size=n_rows)


def mixed_frame(n_rows=90):
    """The text column `colour` decides the class."""
    rng = np.random.default_rng(0)
    colour = rng.choice(["red", "green", "blue"], n_rows)
    frame = pd.DataFrame(
        {
            "noise": 0.1 * rng.normal(size=n_rows),
            "count": pd.array(rng.random(n_rows) < 0.5, dtype="Int64"),
            "colour": colour,
            "shape": pd.Categorical(rng.choice(["a", "b"], n_rows), categories=["a", "b", "unused"]),
            "flag": rng.random(n_rows) < 0.5,
            "empty": np.nan,
        }
    )
    for offset, name in enumerate(["noise", "count", "colour", "shape"]):
        frame.loc[offset::15, name] = None
    return frame, np.where(colour == "green", "yes", "no")
