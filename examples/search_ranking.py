"""Search ranking: which features order the results of a query?

A popular query has better results all round, so its popularity predicts the grades best. It cannot order them, and NDCG
within queries looks past it. It needs the extra `lightgbm`.

    python examples/search_ranking.py
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMRanker

from featsift import FeatureSearch, assess

PLANTED = {"text_match", "clicks", "freshness"}


def make_results(n_queries: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The features, the grades from 0 to 4, and each row's query."""
    rng = np.random.default_rng(seed)
    query = np.repeat(np.arange(n_queries), rng.integers(5, 30, n_queries))
    X = pd.DataFrame(rng.normal(size=(len(query), 20))).add_prefix("other")
    X[sorted(PLANTED)] = rng.normal(size=(len(query), 3))
    X["query_popularity"] = rng.normal(size=n_queries)[query]
    merit = X["text_match"] + 0.8 * X["clicks"] + 0.6 * X["freshness"] + 2 * X["query_popularity"]
    return X, np.digitize(merit + rng.normal(size=len(query)), [-1, 1, 2.5, 4]), query


def main() -> None:
    X, grades, query = make_results(300, 0)
    new, new_grades, new_query = make_results(300, 1)
    search = FeatureSearch(LGBMRanker(num_leaves=8, n_estimators=50), n_features=3)
    held_out = assess(
        search, X, grades, groups=query, holdout=(new, new_grades, None, new_query + len(query))
    )
    print(f"Selected {', '.join(held_out.frequencies)}")
    print(
        "NDCG@10 on new queries: {:.3f} (95% interval {:.3f} to {:.3f})".format(
            held_out.score, *held_out.interval
        )
    )
    print(
        f"With all features {held_out.baseline_score:.3f}; in random order {held_out.featureless_score:.3f}"
    )
    if set(held_out.frequencies) != PLANTED:
        raise SystemExit(f"These order the results: {', '.join(sorted(PLANTED))}.")
    print("Found the three that order the results.")


if __name__ == "__main__":
    main()
