"""A made-up table whose answer is known."""

import numpy as np
import pandas as pd

PLANTED = ("f017", "f042", "f088")


def planted_table(seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """The class is the sign of a product of three columns, so no one or two of them say anything."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(1000, 100)), columns=[f"f{column:03}" for column in range(100)])
    for name in PLANTED:
        X[name] = rng.choice([-1.0, 1.0], len(X)) + 0.25 * X[name]
    return X, np.where(X[list(PLANTED)].prod(axis=1) > 0, "yes", "no")
