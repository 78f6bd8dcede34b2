"""What the surrogate makes of tables, targets and the user's settings."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from scipy.stats import spearmanr
from sklearn import ensemble
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from featsift.models.adapters.tree_settings import ensemble_in
from featsift.scorers.boosting import scorer
from featsift.scorers.boosting.table import level_codes
from tests.scorers.boosting.tables import changed, mixed, scores, surrogate_of, targets

X, LATENT = mixed()
Histogram = ensemble.HistGradientBoostingRegressor


@pytest.mark.parametrize("kind", targets(LATENT))
def test_each_planted_column_is_missed_and_found_and_no_other(kind):
    surrogate = surrogate_of(X, *targets(LATENT)[kind])
    without = changed(surrogate, range(8), range(8), removes=True).mean(axis=1)
    assert set(np.argsort(without)[:4]) == {0, 1, 2, 3}
    unused = changed(surrogate, range(8), range(8), removes=True, screen=True).mean(axis=1)
    assert set(np.argsort(unused)[:4]) == {0, 1, 2, 3}
    added = changed(surrogate, [0], range(1, 8), screen=True).mean(axis=1)
    assert set(np.argsort(-added)[:3] + 1) == {1, 2, 3}
    assert scores(surrogate, [[]])[0] == pytest.approx(-1, abs=0.02)


def test_it_ranks_subsets_as_lightgbm_does():
    rng = np.random.default_rng(0)
    subsets = [np.sort(rng.choice(8, 4, replace=False)) for _ in range(16)]
    model = LGBMRegressor(n_estimators=30, num_leaves=15, n_jobs=1, verbose=-1)
    theirs = [cross_val_score(model, X.iloc[:, one], LATENT, cv=3).mean() for one in subsets]
    assert spearmanr(scores(surrogate_of(X, LATENT, model=model), subsets), theirs)[0] > 0.9


def test_a_score_depends_on_neither_the_cut_nor_the_order_nor_the_threads():
    base, others = [0, 3], [1, 2, 4, 5, 6, 7]
    for screen in (False, True):
        whole, cut = changed(surrogate_of(X, LATENT), base, others, screen=screen), surrogate_of(X, LATENT)
        with ThreadPoolExecutor(3) as pool:
            parts = list(pool.map(lambda one: changed(cut, base, [one], screen=screen), others[::-1]))  # noqa: B023
        assert np.array_equal(whole, np.vstack(parts[::-1]))


def test_a_removal_equals_a_fresh_fit_but_grows_only_the_trees_that_it_must(monkeypatch):
    wide, model, every = mixed(1000, 40), LGBMRegressor(num_leaves=3), np.arange(40)
    fresh = scores(surrogate_of(*wide, model=model), [np.delete(every, one) for one in every])
    surrogate, kept, boost = surrogate_of(*wide, model=model), [], scorer.boost
    scores(surrogate, [every])
    monkeypatch.setattr(scorer, "boost", lambda *given: (kept.append(given[-2]), boost(*given)))
    assert np.array_equal(changed(surrogate, every, every, removes=True).mean(axis=1), fresh)
    assert kept[:3] == [0, 0, 0]  # the strongest column is in the first tree,
    assert np.median(kept) > 10  # noise only in late ones,
    assert len(kept) < 40 * 3  # and some of it in none


@pytest.mark.parametrize("model", [LGBMRegressor(), CatBoostRegressor()], ids=["ordered", "cross-fitted"])
@pytest.mark.parametrize("kind", ["numbers", "two classes", "five classes"])
def test_a_noise_category_of_a_thousand_levels_gains_nothing_on_held_out_rows(kind, model):
    rng = np.random.default_rng(0)
    table, latent = mixed(12_000, 6)
    table["x4"], table["x5"] = pd.Categorical(rng.integers(1000, size=12_000)), pd.Categorical(range(12_000))
    surrogate = surrogate_of(table, *targets(latent)[kind], model=model)
    nothing, alone, base, beside, with_ids = scores(surrogate, [[], [4], [0, 1], [0, 1, 4], [0, 1, 5]])
    assert max(alone - nothing, beside - base) < 0.001  # as little as another sample of the rows changes
    assert with_ids == base
    assert changed(surrogate, [0, 1], [4], screen=True).mean() < 0.001


@pytest.mark.parametrize("model", [LGBMRegressor(), CatBoostRegressor()], ids=["ordered", "cross-fitted"])
def test_the_targets_of_test_rows_have_no_part_in_a_fit(model):
    rng = np.random.default_rng(0)
    levels = rng.integers(300, size=6000)
    table, y = (
        pd.DataFrame({"c": pd.Categorical(levels)}),
        rng.normal(size=300)[levels] + rng.normal(size=6000),
    )
    shuffled = np.append(rng.permutation(y[:2000]), y[2000:])  # the first fold's test rows
    one, other = (surrogate_of(table, target, model=model) for target in (y, shuffled))
    assert np.allclose(one.margins(np.array([0]), 0), other.margins(np.array([0]), 0), atol=1e-5)
    assert scores(one, [[0]])[0] > -0.65  # the levels explain half


def test_levels_are_ordered_by_their_shrunk_means_and_the_rare_ones_are_missing():
    levels = np.repeat([0, 1, 2, 3], [50, 5, 50, 1])
    outcomes = np.array([[1.0, 1.5, -1.0, 9.0]])[:, levels]
    assert level_codes(levels, outcomes, np.ones(len(levels)), np.array([False])).tolist() == [248, 128, 8, 0]


def test_a_noise_category_beside_a_rare_class_does_harm_as_to_lightgbm_but_leaves_some_of_the_signal():
    table, latent = mixed(10_000, 5)
    table["x4"], y = (
        pd.Categorical(np.random.default_rng(0).integers(1000, size=10_000)),
        latent > np.quantile(latent, 0.92),
    )
    model, pair = LGBMClassifier(num_leaves=15, n_jobs=1, verbose=-1), [[0], [0, 4]]
    theirs = [
        cross_val_score(model, table.iloc[:, one], y, cv=3, scoring="neg_log_loss").mean() for one in pair
    ]
    ours = scores(surrogate_of(table, y, "classes", model), pair)
    assert theirs[1] < 1.03 * theirs[0]
    assert -1 < ours[1] < 1.03 * ours[0]


def test_weights_decide_which_rows_count():
    rng = np.random.default_rng(0)
    table, is_even = rng.normal(size=(2000, 2)), np.arange(2000) % 2 == 0
    y = np.where(is_even, table[:, 0], table[:, 1])
    for weights, best in ((1e-6 + 1e-4 * is_even, 0), (1e6 * ~is_even, 1)):
        found = scores(surrogate_of(table, y, weights=weights), [[0], [1]])
        assert found[best] > -0.1
        assert found[1 - best] < -0.9


def test_a_rare_class_in_the_far_tail_is_cut_out_sharply():
    x = np.random.default_rng(0).normal(size=(30_000, 1))
    assert scores(surrogate_of(x, x[:, 0] > np.quantile(x, 0.992), "classes"), [[0]])[0] > -0.15


def test_a_sparse_table_scores_as_the_dense_one():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(1500, 6)) * (rng.random((1500, 6)) < [0.1, 0.3, 0.9, 0.0, 0.2, 0.02])
    table[::7, 2] = np.nan
    y = table[:, 0] - np.abs(table[:, 1]) + np.isnan(table[:, 2]) + 0.1 * rng.normal(size=1500)
    for screen in (False, True):
        both = [
            changed(surrogate_of(one, y), [1], [0, 2, 3, 4, 5], screen=screen)
            for one in (table, sparse.csr_array(table))
        ]
        assert np.array_equal(*both)


@pytest.mark.parametrize(("form", "most"), [("dense", 1.3), ("sparse", 0.1)])
def test_memory_is_about_a_byte_a_cell_and_a_sparse_table_stays_sparse(form, most):
    rng = np.random.default_rng(0)
    table = (
        sparse.random_array((20_000, 3000), density=0.0005, rng=rng)
        if form == "sparse"
        else rng.random((20_000, 300))
    )
    y = rng.normal(size=20_000)
    changed(surrogate_of(X, LATENT), [0], [1], screen=True)  # loads the kernels
    tracemalloc.start()
    surrogate = surrogate_of(table, y)
    before = (
        tracemalloc.get_traced_memory()[0] if form == "dense" else 0
    )  # what does not grow with the columns
    changed(surrogate, [], range(table.shape[1]), screen=True)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held - before < most * np.prod(table.shape)
    assert form == "dense" or peak < 2 * most * np.prod(table.shape)


def gain_of_the_pair(model):
    alone, both = scores(surrogate_of(X.iloc[:, :2], LATENT, model=model), [[0], [0, 1]])
    return both - alone


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(max_depth=1),
        LGBMRegressor(num_leaves=2),
        LGBMRegressor(interaction_constraints=[[0], [1]]),
        LGBMRegressor(interaction_constraints=[[0]]),
        LGBMRegressor(feature_contri=[1, 0]),
        XGBRegressor(max_depth=1),
        XGBRegressor(interaction_constraints=[["x0"]]),
        CatBoostRegressor(depth=1),
        CatBoostRegressor(ignored_features=["x1"]),
        Histogram(interaction_cst="no_interactions"),
        Histogram(interaction_cst=[[0]]),
        Histogram(max_leaf_nodes=2),
        ensemble.RandomForestRegressor(max_depth=1),
        ensemble.BaggingRegressor(DecisionTreeRegressor(max_depth=1)),
        ensemble.AdaBoostClassifier(),
        GridSearchCV(make_pipeline(StandardScaler(), XGBRegressor(max_depth=1)), {}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_it_finds_no_interaction_that_the_model_cannot(model):
    assert gain_of_the_pair(model) < 0.01 < 0.25 < gain_of_the_pair(XGBRegressor())


@pytest.mark.parametrize(
    "make",
    [
        lambda sign: LGBMRegressor(monotone_constraints=[sign, 0]),
        lambda sign: XGBRegressor(monotone_constraints={"x0": sign}),
        lambda sign: CatBoostRegressor(monotone_constraints=f"0:{sign}"),
        lambda sign: Histogram(monotonic_cst={"x0": sign}),
    ],
)
def test_a_column_that_may_only_act_the_wrong_way_is_worth_nothing(make):
    right, wrong = (
        scores(surrogate_of(X.iloc[:, :2], LATENT, model=make(sign)), [[0]])[0] for sign in (1, -1)
    )
    assert wrong < -0.99
    assert right > -0.75


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(categorical_feature=[0]),
        XGBRegressor(feature_types=["c"]),
        Histogram(categorical_features=[0]),
    ],
)
def test_numbers_that_the_model_takes_for_levels_are_levels(model):
    rng = np.random.default_rng(0)
    levels = rng.integers(600, size=(12_000, 1))
    y = rng.normal(size=600)[levels[:, 0]]
    assert scores(surrogate_of(levels, y, model=model), [[0]])[0] > -0.1
    assert scores(surrogate_of(levels, y), [[0]])[0] < -0.5


def test_only_ensembles_of_trees_have_a_surrogate():
    forest = ensemble.ExtraTreesRegressor()
    for model in (forest, ensemble.GradientBoostingClassifier(), ensemble.VotingRegressor([("a", forest)])):
        assert ensemble_in(make_pipeline(StandardScaler(), model)) is not None
    vote = ensemble.VotingRegressor([("a", forest), ("b", Ridge())])
    for model in (
        Ridge(),
        DecisionTreeRegressor(),
        XGBRegressor(booster="gblinear"),
        ensemble.BaggingRegressor(Ridge()),
        vote,
    ):
        assert ensemble_in(model) is None
