import json

import numpy as np
import pandas as pd
import pytest

from featsift import FeatureSearch
from featsift.strategies import CFUSE, FUSE, RandRave


def xor(seed, width=6, n_rows=300):
    X = np.random.default_rng(seed).normal(size=(n_rows, width))
    return X, np.sign(X[:, 0] * X[:, 1])


def top(search, count):
    return set(np.flatnonzero(search.ranking_ <= count).tolist())


@pytest.mark.parametrize(
    ("strategy", "least"),
    [(FUSE(q=0.9), 12), (FUSE(q=0.9, output="rave"), 12), (RandRave(size=2), 12), (CFUSE(q=0.9), 7)],
)
def test_it_finds_xor(strategy, least):
    searches = [
        FeatureSearch("knn", strategy, max_evals=2000, random_state=s).fit(*xor(s)) for s in range(12)
    ]
    assert sum(top(search, 2) == {0, 1} for search in searches) >= least


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_default_q_finds_a_pair_among_five_hundred_columns(seed):
    search = FeatureSearch("lda", "fuse", n_features=2, max_evals=20_000, random_state=seed)
    assert top(search.fit(*xor(seed, width=500, n_rows=2000)), 2) == {0, 1}


@pytest.mark.parametrize(
    ("q_rule", "n_rows", "size"), [("rows", 64, 6), ("rows", 2048, 11), ("width", 64, 40.2)]
)
def test_the_mean_size_that_each_rule_for_q_gives(q_rule, n_rows, size):
    q = FUSE(q_rule=q_rule)._rule(500, n_rows, 500).q
    assert np.cumprod(q ** np.arange(500)).sum() == pytest.approx(size, rel=0.02)


def test_the_path_output_is_the_answer():
    search = FeatureSearch("knn", FUSE(output="path", n_trees=2)).fit(*xor(0))
    assert search.get_support(indices=True).tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["three classes", "quantity", "two quantities"])
def test_other_targets(kind):
    X, _ = xor(1, width=10, n_rows=400)
    product = X[:, 0] * X[:, 1]
    y = {
        "three classes": np.digitize(product, [-0.2, 0.2]),
        "quantity": product,
        "two quantities": np.column_stack([product, X[:, 0]]),
    }[kind]
    assert FeatureSearch("knn", "fuse").fit(X, y).get_support(indices=True).tolist() == [0, 1]


def test_defaults_work_on_twenty_thousand_columns():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 20_000)).astype(np.float32), np.arange(120) % 2
    X[:, [5, 7000, 19_999]] += 1.5 * y[:, None]
    assert top(FeatureSearch(strategy="fuse", max_features=10).fit(X, y), 3) == {5, 7000, 19_999}


def test_the_budget_counts_iterations_and_at_most_thirty_prefixes_come_on_top():
    search = FeatureSearch("knn", "fuse", max_evals=4321).fit(*xor(0, width=300))
    order = np.argsort(search.ranking_)
    assert (search.n_evals_, search.stop_reason_) == (4321, "max_evals")
    assert 25 <= len(search.archive_) <= 30
    assert all(
        set(indices) == set(order[: len(indices)]) for indices in search.archive_["indices"].to_pylist()
    )


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_squared_error"])
def test_the_model_as_the_reward(scoring):
    X = np.random.default_rng(0).normal(size=(100, 12))
    y = 1000 * (X[:, 3] + X[:, 8])
    search = FeatureSearch("ridge", FUSE(reward="model"), scoring=scoring, max_evals=403).fit(X, y)
    assert top(search, 2) == {3, 8}
    assert search.n_evals_ == 403
    assert len(search.archive_) > 100


def test_the_number_of_workers_changes_nothing():
    one, three = (
        FeatureSearch("knn", "fuse", max_evals=9000, n_jobs=n).fit(*xor(0, width=60)) for n in (1, 3)
    )
    assert one.ranking_.tolist() == three.ranking_.tolist()
    assert one.score_ == three.score_
    other_seed = FeatureSearch("knn", "fuse", max_evals=9000, random_state=1).fit(*xor(0, width=60))
    assert other_seed.ranking_.tolist() != one.ranking_.tolist()


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_madelon(shared_data, seed):
    X = pd.read_parquet(shared_data / "madelon_train.parquet")
    y = X.pop("target")
    relevant = set(json.loads((shared_data / "madelon_relevant.json").read_text()))
    search = FeatureSearch("knn", "fuse", max_evals=20_000, n_features=20, random_state=seed).fit(X, y)
    assert len(top(search, 20) & relevant) >= 17
