"""Tables with a planted truth, and the surrogate on them."""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

from featsift.data.dataset import make_dataset
from featsift.data.ragged import Ragged
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.boosting.scorer import Surrogate
from featsift.scorers.protocol import Subsets, Trial


def mixed(n_rows=3000, n_columns=8, seed=0):
    """Column 0 acts alone, 1 only with 0, 2 by being missing, and 3 is a category. The others are noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")
    levels, missing = rng.integers(12, size=n_rows), rng.random(n_rows) < 0.3
    signal = 1.5 * X["x0"] + 1.5 * np.sign(X["x0"] * X["x1"]) + 1.5 * missing + 1.5 * (levels % 3 == 0)
    X["x2"], X["x3"] = X["x2"].mask(missing), pd.Categorical(levels)
    return X, (signal + rng.normal(size=n_rows)).to_numpy()


def targets(latent):
    survival = np.rec.fromarrays([np.arange(len(latent)) % 4 > 0, np.exp(-latent)], names=["event", "time"])
    return {
        "numbers": (latent, "regression"),
        "two numbers": (np.column_stack([latent, -1000 * latent**2]), "regression"),
        "two classes": (np.where(latent > 1, "yes", "no"), "classes"),
        "rare class": (latent > np.quantile(latent, 0.98), "classes"),
        "five classes": (pd.qcut(latent, 5, labels=False), "classes"),
        "two labels": (np.column_stack([latent > 0, latent > 2]), "classes"),
        "survival": (np.asarray(survival), "survival"),
    }


def surrogate_of(X, y, task="regression", model=None, scoring=None, **per_row):
    data = make_dataset(X, y, task=task, **per_row)
    model = LGBMRegressor() if model is None else model
    return Surrogate(data, CrossValidation(model, scoring, data.target.folds(3, None, None), 0))


def scores(surrogate, subsets):
    return surrogate.score(Subsets(np.arange(0), Ragged.of(subsets), effort=Trial(3))).values.mean(axis=1)


def changed(surrogate, base, singles, removes=False, screen=False):
    subsets = Subsets(np.array(base, dtype=int), Ragged.singles(singles), removes, effort=Trial(3, 0, screen))
    return surrogate.score(subsets).values
