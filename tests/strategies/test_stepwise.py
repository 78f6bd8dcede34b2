from itertools import combinations, product

import numpy as np
import pytest
from mlxtend.feature_selection import SequentialFeatureSelector as Mlxtend
from sklearn.datasets import load_diabetes
from sklearn.feature_selection import SequentialFeatureSelector, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import cross_val_score

from featsift.data.dataset import make_dataset
from featsift.errors import InputError
from featsift.strategies import (
    Backward,
    Exhaustive,
    Floating,
    FoBa,
    Forward,
    LookAhead,
    NestedSubsets,
    PlusLMinusR,
)
from tests.strategies.driver import Run, diabetes, hamming, trap

FORWARD_ORDER = [2, 8, 3, 4, 1, 5, 7, 9, 6, 0]


def tangled(seed):
    """Correlated columns, on which greedy steps are often regretted."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(45, 4)) @ rng.normal(size=(4, 8)) + 0.3 * rng.normal(size=(45, 8))
    y = X @ rng.normal(size=8) + rng.normal(size=45)
    return (
        X,
        y,
        lambda columns: cross_val_score(LinearRegression(), X[:, columns], y, cv=2).mean() if columns else 0,
    )


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_chooses_scikit_learns_subset(direction):
    X, y, score = tangled(0)
    theirs = SequentialFeatureSelector(LinearRegression(), n_features_to_select=4, direction=direction, cv=2)
    ours = Run(Forward() if direction == "forward" else Backward(), score, 8, n_features=4)
    assert ours.best(4) == set(theirs.fit(X, y).get_support(indices=True))


@pytest.mark.parametrize(("direction", "size", "plain"), [("forward", 5, Forward), ("backward", 3, Backward)])
def test_floating_chooses_mlxtends_subset(direction, size, plain):
    floated = 0
    for seed in range(10, 16):
        X, y, score = tangled(seed)
        theirs = Mlxtend(LinearRegression(), size, forward=direction == "forward", floating=True, cv=2).fit(
            X, y
        )
        ours = Run(Floating(direction=direction), score, 8, n_features=size).best(size)
        assert ours == set(theirs.k_feature_idx_)
        floated += ours != Run(plain(), score, 8, n_features=size).best(size)
    assert floated


def test_orders_on_diabetes():
    forward, backward = Run(Forward(), diabetes(), 10), Run(Backward(), diabetes(), 10)
    dropped = [0, 6, 9, 7, 5, 1, 4, 3, 8]
    for size in range(1, 11):
        assert forward.best(size) == set(FORWARD_ORDER[:size])
        assert backward.best(size) == set(range(10)) - set(dropped[: 10 - size])


def test_forward_stops_five_steps_after_its_last_gain_or_when_good_enough():
    assert Run(Forward(), hamming([3, 7]), 30).largest == 7
    assert Run(Forward(), hamming([3, 7, 9]), 30, good_enough=-1).largest == 2


def test_forward_begins_at_start():
    run = Run(Forward(start=["x0", 9]), diabetes(), 10, n_features=3)
    assert all({0, 9} <= set(columns) for columns in run.scores)
    with pytest.raises(InputError, match="room for 1"):
        Run(Forward(start="x0,x9"), diabetes(), 10, n_features=1)
    with pytest.raises(InputError, match="mask"):
        Forward(start=np.array([True, False]))


@pytest.mark.parametrize("step", [7, 0.5])
def test_backward_takes_long_steps_and_lands_on_the_target(step):
    run = Run(Backward(step=step), hamming([3, 7, 20]), 40, n_features=3)
    assert run.best(3) == {3, 7, 20}
    assert len(run.scores) < 150


def test_a_step_is_a_count_or_a_share():
    with pytest.raises(InputError, match="whole number of features, or a share"):
        Backward(step=2.5)


def test_searches_that_take_steps_back_escape_the_trap():
    assert 2 in Run(Forward(), trap(), 3).best(2)
    assert Run(Floating(), trap(), 3, n_features=3).best(2) == {0, 1}
    assert Run(PlusLMinusR(), trap(), 3, n_features=2).best(2) == {0, 1}
    assert Run(FoBa(), trap(), 3, n_features=2).best(2) == {0, 1}
    assert [(1,), (0,)] in Run(FoBa(), trap(), 3).batches  # it went back to {0, 1}


@pytest.mark.parametrize(("settings", "plain"), [({"l": 1, "r": 0}, Forward), ({"l": 0, "r": 1}, Backward)])
def test_plus_l_minus_r_without_steps_back_is_plain_search(settings, plain):
    assert Run(PlusLMinusR(**settings), diabetes(), 10).batches == Run(plain(), diabetes(), 10).batches


def test_look_ahead_finds_parity_only_if_it_looks_far_enough():
    X = np.array(list(product([0, 1], repeat=6)))
    y = X[:, [1, 3, 4]].sum(axis=1) % 2

    def information(columns):
        return mutual_info_score(X[:, columns] @ 2 ** np.arange(len(columns)), y)

    assert Run(LookAhead(m=3), information, 6).best() == {1, 3, 4}
    assert Run(LookAhead(m=2), information, 6).largest == 2


def test_look_ahead_keeps_sampling_while_it_has_a_budget():
    run = Run(LookAhead(samples=20), lambda columns: float({5, 31} <= set(columns)), 40, max_evals=3000)
    assert run.best() == {5, 31}


def test_exhaustive_on_diabetes():
    run = Run(Exhaustive(), diabetes(), 10)
    assert (run.best(3), run.best(5), len(run.scores)) == ({2, 3, 8}, {1, 2, 3, 6, 8}, 1023)


@pytest.mark.parametrize("size", [5, 13])
def test_exhaustive_cuts_its_batches_and_proposes_each_subset_once(size):
    run = Run(Exhaustive(), len, 18, n_features=size)
    assert sorted(columns for batch in run.batches for columns in batch) == list(
        combinations(range(18), size)
    )
    assert max(map(len, run.batches)) <= 4096


def test_exhaustive_counts_first():
    with pytest.raises(InputError, match="954,526,728,530 subsets"):
        Run(Exhaustive(), len, 76, n_features=10)
    with pytest.raises(InputError, match="over"):
        Run(Exhaustive(), len, 20_000)
    assert Run(Exhaustive(), len, 76, n_features=10, max_evals=10).best(10) == set(range(10))


def test_nested_subsets_scores_prefixes_and_thins_out_long_ones():
    ranking = np.random.default_rng(0).permutation(2000)
    run = Run(NestedSubsets(ranking=ranking), hamming(ranking[:17]), 2000)
    assert all(set(columns) == set(ranking[: len(columns)]) for columns in run.scores)
    assert run.best() == set(ranking[:17])
    assert run.largest == 2000
    assert len(run.scores) < 150


def test_nested_subsets_runs_a_ranker():
    X, y = load_diabetes(return_X_y=True)
    data = make_dataset(X, y, task="regression")
    run = Run(NestedSubsets(), diabetes(), 10, data=data, exclude=[2], n_features=3)
    assert run.best(3) == set([j for j in np.argsort(-f_regression(X, y)[0]) if j != 2][:3])


def test_nested_subsets_ranks_without_the_rows_of_no_weight():
    y = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 5))
    X[:, 3] += 2 * y
    run = Run(NestedSubsets(), hamming([3]), 5, data=make_dataset(X, y, weights=y < 2))
    assert run.best(1) == {3}
    with pytest.raises(InputError, match="only one class"):
        Run(NestedSubsets(), hamming([3]), 5, data=make_dataset(X, y, weights=y < 1))


def test_a_leap_over_failing_sizes_finds_the_best_set_on_a_wide_table():
    wanted = hamming([11, 120, 250])
    run = Run(Forward(), lambda columns: wanted(columns) if len(columns) >= 3 else -np.inf, 300, n_features=3)
    assert run.best(3) == {11, 120, 250}
    assert len(run.scores) < 2500
