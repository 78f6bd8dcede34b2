"""Claim counts with an exposure: which facts about a policy set its rate of claims?

Older policies were insured for longer, so their age predicts the count, but not the rate. With the logarithm of the
exposure as the offset, the search looks past it. It needs the extra `lightgbm`.

    python examples/claims.py
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

from featsift import FeatureSearch

PLANTED = {"driver_age", "power", "region"}


def make_policies(n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The features, the claims, and the years insured."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 20))).add_prefix("other")
    X["driver_age"], X["power"] = rng.uniform(18, 80, n_rows), rng.normal(size=n_rows)
    X["region"] = pd.Categorical(rng.choice(["city", "town", "country"], n_rows))
    X["policy_age"] = rng.uniform(0.1, 6, n_rows)
    years = X["policy_age"].to_numpy() * rng.uniform(0.7, 1, n_rows)
    rate = 0.15 * np.exp(0.9 * (X["driver_age"] < 26) + 0.4 * X["power"] + 0.6 * (X["region"] == "city"))
    return X, rng.poisson(rate * years), years


def main() -> None:
    X, claims, years = make_policies(8000, 0)
    model = LGBMRegressor(objective="poisson", num_leaves=4, n_estimators=60, learning_rate=0.2)
    search = FeatureSearch(model, refit=True).fit(X, claims, offset=np.log(years))
    print(f"Selected {', '.join(search.get_feature_names_out())}")
    print(f"Poisson deviance to expect: {-search.expected_score_:.3f}")

    new, seen, years = make_policies(8000, 1)
    expected = search.predict(new, offset=np.log(years))
    print(f"On new policies: {expected.sum():,.0f} claims expected, and {seen.sum():,} seen")
    if set(search.get_feature_names_out()) != PLANTED:
        raise SystemExit(f"These set the rate: {', '.join(sorted(PLANTED))}.")
    print("Found the three that set the rate.")


if __name__ == "__main__":
    main()
