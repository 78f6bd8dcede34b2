import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import SelectKBest, SequentialFeatureSelector, f_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

from featsift import FeatureSearch, Ranker, Reducer, assess
from featsift.assessment.summary import stability
from featsift.data.target import RegressionTarget
from featsift.errors import InputError


def shuffled_target(y, groups, rng):
    return y[RegressionTarget(y).shuffled_rows(groups, rng)]


@pytest.fixture
def table():
    """Weak enough that the folds disagree."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 8))
    return X, X[:, 3] + 0.3 * X[:, 4] + 0.3 * X[:, 6] + rng.normal(size=60)


def forward(estimator=None, **options):
    options = {"n_features": 2, "cv": 3, "backend": "threads", **options}
    return FeatureSearch(estimator or Ridge(), strategy="forward", **options)


def by_hand(X, y, outer, inner, weights=None):
    """Nested forward selection of two columns. `inner` gives the folds of some training rows."""
    weights = np.ones(len(y)) if weights is None else weights

    def score(columns, train, test):
        model = Ridge().fit(X[train][:, columns], y[train], weights[train])
        return model.score(X[test][:, columns], y[test], weights[test])

    scores, baselines = [], []
    for train, test in outer:
        chosen, folds = [], [(train[a], train[b]) for a, b in inner(train)]
        for _ in range(2):
            others = [j for j in range(X.shape[1]) if j not in chosen]
            chosen.append(max(others, key=lambda j: np.mean([score([*chosen, j], *fold) for fold in folds])))
        scores.append(score(chosen, train, test))
        baselines.append(score(list(range(X.shape[1])), train, test))
    return scores, np.mean(baselines)


def nogueira(Z):
    """Definition 4 of the paper, on a matrix of folds by features."""
    size, width = Z.sum(axis=1).mean(), Z.shape[1]
    return 1 - Z.var(axis=0, ddof=1).mean() / (size / width * (1 - size / width))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_equals_a_scikit_learn_pipeline_cross_validated(table, n_jobs):
    X, y = table
    stage, selector = (
        SelectKBest(f_regression, k=5),
        SequentialFeatureSelector(Ridge(), n_features_to_select=2, cv=3),
    )
    expected = cross_validate(make_pipeline(stage, selector, Ridge()), X, y, cv=4, return_estimator=True)
    Z = np.zeros((4, 8))
    for row, fitted in zip(Z, expected["estimator"], strict=True):
        row[fitted[0].get_support(indices=True)[fitted[1].get_support()]] = 1

    found = assess(forward(stages=stage, n_jobs=n_jobs), X, y, cv=4)
    assert found.fold_scores == pytest.approx(expected["test_score"])
    assert found.score == pytest.approx(expected["test_score"].mean())
    assert found.spread == pytest.approx(expected["test_score"].std(ddof=1))
    assert found.baseline_score == pytest.approx(cross_val_score(Ridge(), X, y, cv=4).mean())
    assert found.featureless_score == pytest.approx(cross_val_score(DummyRegressor(), X, y, cv=4).mean())
    assert found.frequencies == {f"x{j}": share for j, share in enumerate(Z.mean(axis=0)) if share}
    assert found.stability == pytest.approx(nogueira(Z))
    assert found.stability < 1


def test_a_reducer_is_fitted_on_training_rows_only(table):
    X, y = table
    pipeline = make_pipeline(
        PCA(5), SequentialFeatureSelector(Ridge(), n_features_to_select=2, cv=3), Ridge()
    )
    found = assess(forward(stages=PCA(5)), X, y, cv=3)
    assert found.fold_scores == pytest.approx(cross_val_score(pipeline, X, y, cv=3))
    assert found.baseline_score == pytest.approx(cross_val_score(Ridge(), X, y, cv=3).mean())


def test_groups_and_weights_reach_both_loops(table):
    X, y = table
    groups, weights = np.arange(60) % 13, np.random.default_rng(1).exponential(size=60)
    outer = GroupKFold(4).split(X, y, groups)
    scores, baseline = by_hand(
        X, y, outer, lambda rows: GroupKFold(3).split(rows, None, groups[rows]), weights
    )
    found = assess(forward(), X, y, cv=4, groups=groups, sample_weight=weights)
    assert [*found.fold_scores, found.baseline_score] == pytest.approx([*scores, baseline])


def test_both_loops_train_on_the_past(table):
    X, y = table
    scores, _ = by_hand(X, y, TimeSeriesSplit(3).split(X), TimeSeriesSplit(3).split)
    order = np.random.default_rng(1).permutation(60)
    assert assess(forward(), X[order], y[order], cv=3, time=order).fold_scores == pytest.approx(scores)


def test_bags_stay_whole_and_are_scored_as_one_row():
    rng = np.random.default_rng(0)
    key = rng.permutation(np.arange(40).repeat(4))
    X = pd.DataFrame({"key": key, "dose": rng.normal(size=160), "other": rng.normal(size=160)})
    y = X.groupby("key")["dose"].transform("max")
    search = forward(stages=Reducer("propositionalisation", key="key"), n_features=1)
    found = assess(search, X, y, cv=4, permutations=1)
    assert found.score > 0.95
    assert found.permutation_scores[0] < 0.2
    assert [("dose" in name and "max" in name) for name in found.frequencies] == [True]


def test_included_features_are_scored_alone_and_do_not_pass_for_stability(table):
    X, y = table
    found = assess(forward(include=[3], n_features=3), X, y)
    assert found.forced_score == pytest.approx(cross_val_score(Ridge(), X[:, [3]], y).mean())
    Z = [
        forward(include=[3], n_features=3).fit(X[rows], y[rows]).get_support() for rows, _ in KFold().split(X)
    ]
    assert found.stability == pytest.approx(nogueira(np.delete(Z, 3, axis=1)))


def test_noise_is_assessed_as_chance_though_the_search_scores_well():
    searched, assessed = [], []
    for seed in range(10):
        X, y = np.random.default_rng(seed).normal(size=(60, 2000)), np.arange(60) % 2
        search = forward("logistic", stages=Ranker("anova", k=20), n_features=5, cv=5, scoring="accuracy")
        searched.append(search.fit(X, y).score_)
        assessed.append(assess(search, X, y).score)
    assert np.mean(searched) > 0.8
    assert np.mean(assessed) == pytest.approx(0.5, abs=0.07)


def test_repeats_and_permutations(table):
    X, y = table
    y = y + 3 * X[:, 3]
    found = assess(forward(), X, y, cv=3, repeats=2, permutations=3)
    assert found.fold_scores[:3] == assess(forward(), X, y, cv=3).fold_scores != found.fold_scores[3:]
    assert len(set(found.permutation_scores)) == 3
    assert max(found.permutation_scores) < 0.2
    assert found.p_value == 1 / 4
    once = assess(forward(), X, y, cv=KFold(3).split(X), permutations=3)
    assert once.permutation_scores == found.permutation_scores


@given(st.lists(st.lists(st.booleans(), min_size=6, max_size=6), min_size=2, max_size=6))
def test_stability_is_nogueiras(rows):
    Z = np.array(rows)
    expected = nogueira(Z) if 0 < Z.mean() < 1 else 1
    assert stability([np.flatnonzero(row).tolist() for row in Z], 6) == pytest.approx(expected)


@given(st.integers(0, 1000))
def test_shuffling_moves_outcomes_between_whole_groups(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 30, 100)
    shuffled = pd.Series(shuffled_target(groups + 0.5, groups, rng)).groupby(groups)
    assert (shuffled.nunique() == 1).all()
    assert sorted(shuffled.first()) == (np.unique(groups) + 0.5).tolist() != shuffled.first().tolist()


def test_one_mixed_group_does_not_leave_the_others_their_labels():
    groups = np.arange(400) // 2
    y = groups % 2
    y[0] = 1
    shuffled = shuffled_target(y, groups, np.random.default_rng(0))
    assert shuffled.sum() == y.sum()
    assert (shuffled == y).mean() == pytest.approx(0.5, abs=0.1)


def test_pairs_stay_pairs():
    y = np.arange(400) % 2
    shuffled = shuffled_target(y, np.arange(400) // 2, np.random.default_rng(0))
    assert (shuffled.reshape(-1, 2).sum(axis=1) == 1).all()
    assert (shuffled == y).mean() == pytest.approx(0.5, abs=0.1)


class Counting(Ridge):
    fits = 0

    def fit(self, X, y):
        Counting.fits += 1
        return super().fit(X, y)


def test_assessing_again_fits_nothing(table, tmp_path):
    search = forward(Counting(), run_dir=tmp_path, n_features=1)
    first = assess(search, *table, cv=2, permutations=1)
    before = Counting.fits
    again = assess(search, *table, cv=2, permutations=1)
    assert Counting.fits == before > 0
    assert again.model_dump(exclude={"seconds"}) == first.model_dump(exclude={"seconds"})
    assert not hasattr(search, "score_")


def test_folds_that_differ_only_in_where_they_are_cut_are_not_confused(table, tmp_path):
    def cut(at, **options):
        return assess(forward(**options), *table, cv=[(np.arange(at), np.arange(at, 60))]).score

    assert cut(30, run_dir=tmp_path) != cut(45, run_dir=tmp_path) == cut(45)


def test_an_outer_fold_of_one_class_is_refused_before_any_search(table):
    X, y = table[0], np.arange(60) < 30
    with pytest.raises(InputError, match="In the outer folds: A test fold holds only one class"):
        assess(forward("logistic"), X, y, cv=KFold(3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 0}, "repeats is 0"),
        ({"permutations": -1}, "permutations is -1"),
        ({"repeats": 2, "time": np.arange(60)}, "no time order"),
        ({"cv": 1}, "at least 2 folds"),
    ],
)
def test_bad_settings(table, options, message):
    with pytest.raises(InputError, match=message):
        assess(forward(), *table, **options)
