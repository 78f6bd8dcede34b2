import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from featsift.data.dataset import make_dataset
from featsift.data.folds import make_folds
from featsift.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def folds_of(y, cv=5, **more):
    return make_folds(cv, make_dataset(np.zeros((len(y), 1)), y, **more), 0)


def as_lists(folds):
    return [(train.tolist(), test.tolist()) for train, test in folds]


@pytest.mark.parametrize(
    ("y", "splitter"),
    [(np.linspace(0, 1, 33), KFold()), (np.array(list("cab"))[np.arange(33) % 3], StratifiedKFold())],
)
def test_a_number_gives_scikit_learns_folds(y, splitter):
    assert as_lists(folds_of(y)) == as_lists(splitter.split(y, y))


def test_grouped_folds_keep_groups_whole_and_classes_even():
    groups = np.array([f"p{row // 3}" for row in range(90)])
    y = np.arange(90) < 30
    folds = folds_of(y, groups=groups)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(90))
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert y[test].mean() == pytest.approx(1 / 3)


@given(st.integers(0, 999), st.sampled_from([float, "datetime64[D]"]))
def test_time_folds_go_forward_and_never_split_a_moment(seed, kind):
    rng = np.random.default_rng(seed)
    time = rng.permutation(np.append(np.arange(12), rng.integers(0, 12, 50))).astype(kind)
    folds = folds_of(rng.normal(size=62), time=time)
    assert len(folds) == 5
    for train, test in folds:
        assert time[train].max() < time[test].min()
        assert len(train) + len(test) == (time <= time[test].max()).sum()


def test_with_times_and_groups_a_tested_group_is_never_learnt():
    groups = np.arange(60) // 7
    for train, test in folds_of(np.linspace(0, 1, 60), time=np.arange(60), groups=groups):
        assert groups[train].max() < groups[test].min()


def test_a_rare_class_gets_fewer_folds():
    y = np.arange(40) < 3
    with pytest.warns(match="only 3 rows, so 3 folds"):
        assert [y[test].sum() for _, test in folds_of(y)] == [1, 1, 1]


def test_a_class_of_one_row_is_learnt_but_never_tested():
    with pytest.warns(match="'c' has only one row"):
        folds = folds_of(np.array(["c", *"ab" * 10]))
    assert all(0 in train for train, _ in folds)


@pytest.mark.parametrize(
    ("y", "more", "message"),
    [
        (np.arange(20) == 0, {}, "only one row"),
        (np.arange(20) < 5, {"groups": np.arange(20) // 5}, "only one group"),
        (np.linspace(0, 1, 20), {"groups": np.zeros(20)}, "too few"),
        (np.linspace(0, 1, 20), {"time": np.arange(20) % 2}, "3 distinct times"),
        (np.linspace(0, 1, 20), {"time": np.arange(20), "groups": np.arange(20) % 2}, "either the time"),
        (np.linspace(0, 1, 20), {"cv": GroupKFold()}, "groups"),
    ],
)
def test_rows_that_cannot_be_split_get_a_message(y, more, message):
    with pytest.raises(InputError, match=message):
        folds_of(y, **more)
