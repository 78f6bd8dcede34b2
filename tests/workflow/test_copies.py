"""Copies of a row stay on one side of a fold, unless rows repeat by chance."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score

from featsift import FeatureSearch, assess
from featsift.api.preparing import prepare_run
from featsift.assessment.splits import OuterFolds
from featsift.data.copies import with_copies
from featsift.data.dataset import make_dataset
from featsift.data.folds import make_folds
from featsift.data.target import survival_values
from featsift.errors import InputError
from tests.cli.commands import as_json

rng = np.random.default_rng(0)
NOISE, AMOUNT = rng.normal(size=(120, 4)), rng.normal(size=120)
TARGETS = {
    "classes": rng.integers(2, size=120),
    "regression": AMOUNT,
    "survival": survival_values(rng.random(120) < 0.6, np.exp(AMOUNT)),
}
RARE = np.arange(120) % 5 == 0
APPENDED = np.tile(np.arange(120), 4)
OVERSAMPLED = np.r_[np.arange(120), rng.choice(np.flatnonzero(RARE), 72)]


def found(X, y, **roles):
    data = make_dataset(X, y, **roles)
    return with_copies(data, np.arange(data.n_features))


def parted(folds, originals):
    return any(np.isin(originals[test], originals[train]).any() for train, test in folds)


def mixed_frame(X):
    frame = pd.DataFrame(X).add_prefix("x")
    day = pd.to_datetime(frame.x2 * 1e15)
    return frame.assign(x0=frame.x0.mask(frame.x0 > 1), word=frame.x1.round().astype(str), day=day)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, mixed_frame])
@pytest.mark.parametrize("task", TARGETS)
def test_folds_test_each_row_once_and_never_train_on_its_copy(form, task):
    data = found(form(NOISE[APPENDED]), TARGETS[task][APPENDED])
    np.testing.assert_array_equal(data.copies, APPENDED)
    folds = make_folds(5, data, 0)
    assert not parted(folds, APPENDED)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(480))


def test_rows_that_repeat_by_chance_are_no_copies():
    bits, noise = rng.integers(2, size=(600, 9)), rng.integers(2, size=600)
    shops = rng.normal(size=(200, 5))[rng.integers(200, size=600)]
    mostly_zeros = rng.normal(size=(600, 5)) * noise[:, None]
    one_twin = np.r_[np.arange(120), 0]
    for X, y in (
        (bits, noise),
        (bits, bits[:, 0] & bits[:, 1] & bits[:, 2]),
        (shops, noise),
        (mostly_zeros, noise),
        (NOISE[one_twin], RARE[one_twin]),
    ):
        assert found(X, y).copies is None
    assert found(NOISE[APPENDED], AMOUNT[APPENDED], time=np.arange(480)).copies is None


def test_copies_link_groups_or_else_are_not_trained_on():
    X, y = NOISE[APPENDED], AMOUNT[APPENDED]
    for groups in (np.arange(480) // 2, np.where(np.arange(480) < 360, APPENDED % 5, np.arange(480) // 96)):
        folds = make_folds(3, found(X, y, groups=groups), 0)
        assert not parted(folds, APPENDED)
        assert not parted(folds, groups)
    with pytest.raises(InputError, match="is a copy of one in a tested group"):
        make_folds(3, found(X, y, groups=np.arange(480) // 120), 0)


def test_a_sorted_table_that_was_appended_is_shuffled():
    y = np.sort(AMOUNT)[APPENDED]
    assert all(y[test].min() < 0 < y[test].max() for _, test in make_folds(5, found(NOISE[APPENDED], y), 0))


def test_shuffled_labels_stay_the_same_among_copies():
    data = found(NOISE[APPENDED], AMOUNT[APPENDED])
    shuffled = OuterFolds(3, permutations=1).splits(data, 3, 0, False, None)[-1].target.values
    np.testing.assert_array_equal(shuffled, shuffled[:120][APPENDED])
    assert (shuffled != data.y).mean() > 0.9


def test_an_oversampled_class_scores_about_chance_on_noise():
    X, y = NOISE[OVERSAMPLED], RARE[OVERSAMPLED]
    search = FeatureSearch("knn", cv=3, n_jobs=1)
    assert (honest := assess(search, X, y, cv=3).score) < 0.65
    with pytest.warns(UserWarning, match="held-out score will be too good"):
        assert assess(search, X, y, cv=KFold(3, shuffle=True, random_state=0)).score > max(honest + 0.1, 0.7)


def test_an_export_appended_with_fresh_ids_scores_about_chance(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(NOISE[APPENDED]).add_prefix("x").assign(id=np.arange(480))
    frame.assign(y=TARGETS["classes"][APPENDED]).to_csv("t.csv", index=False)
    result = as_json("select t.csv --target y --cv 3 --assess --outer-cv 3 --jobs 1")
    assert max(result["score"], result["held_out_score"]) < 0.68
    assert result["signal"] is False
    assert any(note.startswith("360 of the 480 rows are copies of others. Each") for note in result["notes"])
    with pytest.warns(UserWarning, match="Set aside"):
        run = prepare_run(FeatureSearch(strategy="forward"), frame, TARGETS["classes"][APPENDED])
    assert run.estimator == "logistic"  # k-NN would win by finding the copies


@pytest.mark.parametrize(("strategy", "cv"), [("forward", 5), ("auto", KFold(5))])
def test_a_named_strategy_and_a_splitter_keep_scikit_learns_folds(strategy, cv):
    X, y = NOISE[APPENDED], AMOUNT[APPENDED]
    with pytest.warns(UserWarning, match="the search's folds part them"):
        search = FeatureSearch(LinearRegression(), strategy, cv=cv, n_features=2, n_jobs=1).fit(X, y)
    assert search.score_ == pytest.approx(cross_val_score(LinearRegression(), search.transform(X), y).mean())


@pytest.mark.filterwarnings("ignore:.*copies of others")
def test_copies_are_no_evidence_against_chance():
    X = np.random.default_rng(1).normal(size=(120, 30))
    once, repeated = (
        FeatureSearch("ridge", fdr=0.2, n_jobs=1).fit(X[rows], AMOUNT[rows])
        for rows in (np.arange(120), APPENDED)
    )
    assert not repeated.get_support().any()
    np.testing.assert_array_equal(repeated.q_values_, once.q_values_)
