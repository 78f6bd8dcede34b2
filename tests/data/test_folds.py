import warnings

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit

from featsift.data.dataset import make_dataset
from featsift.data.folds import make_folds, ordered_by_target
from featsift.data.target import survival_values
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
        (np.linspace(0, 1, 20), {"time": np.arange(20), "groups": np.zeros(20)}, "either the time"),
        (survival_values(np.arange(20) == 0, np.arange(20)), {}, "Only 1 row.* have an event"),
        (np.linspace(0, 1, 20), {"cv": GroupKFold()}, "groups"),
    ],
)
def test_rows_that_cannot_be_split_get_a_message(y, more, message):
    with pytest.raises(InputError, match=message):
        folds_of(y, **more)


@pytest.mark.parametrize("cv", [2, 3, 5])
def test_time_folds_are_scikit_learns_unless_nested_ones_would_have_too_few_times(cv):
    for n_times in range(4, 30):
        data = make_dataset(np.zeros((n_times, 1)), np.linspace(0, 1, n_times), time=np.arange(n_times))
        with warnings.catch_warnings(action="ignore"):  # of fewer folds
            plain, nested = make_folds(cv, data, 0), make_folds(cv, data, 0, nested=True)
        assert as_lists(plain) == as_lists(TimeSeriesSplit(min(cv, n_times - 1)).split(data.X))
        assert len(nested[0][0]) >= 3
        assert (as_lists(nested) == as_lists(plain)) == (len(plain[0][0]) >= 3)


def panel(seed, n_groups, present):
    """Rows of groups over 12 periods, in random order. Two groups are there throughout."""
    rng = np.random.default_rng(seed)
    groups, time = np.divmod(rng.permutation(12 * n_groups), 12)
    kept = (groups < 2) | (rng.random(len(time)) < present)
    y = rng.normal(size=kept.sum())
    return make_dataset(np.zeros((len(y), 1)), y, groups=groups[kept].astype(str), time=time[kept])


@given(st.integers(0, 999), st.integers(2, 30), st.floats(0, 1), st.integers(2, 6))
def test_no_fold_of_a_panel_shares_a_group_or_trains_on_later_rows(seed, n_groups, present, cv):
    data = panel(seed, n_groups, present)
    folds = make_folds(cv, data, seed)
    tested = np.concatenate([test for _, test in folds])
    assert len(folds) == cv
    assert len(set(tested)) == len(tested)
    for train, test in folds:
        assert not set(data.groups[train]) & set(data.groups[test])
        assert data.time[train].max() < data.time[test].min()


@given(st.integers(0, 999), st.floats(0.05, 0.3))
@example(110, 0.3)  # some training rows are left, but too few
def test_whole_periods_are_tested_wherever_that_leaves_a_quarter_of_the_earlier_rows(seed, present):
    data, whole, shares = panel(seed, 60, present), [], []
    for past, future in TimeSeriesSplit(5).split(np.arange(12)):
        test = np.isin(data.time, future)
        train = np.isin(data.time, past) & ~np.isin(data.groups, data.groups[test])
        whole.append((np.flatnonzero(train), np.flatnonzero(test)))
        shares.append(train.sum() / np.isin(data.time, past).sum())
    assert (as_lists(make_folds(5, data, 0)) == as_lists(whole)) == (min(shares) >= 0.25)


def test_a_full_panel_trains_on_two_thirds_of_the_groups_and_tests_each_class():
    groups, time = np.divmod(np.arange(360), 12)
    y = groups < 3
    folds = folds_of(y, groups=groups, time=time)
    assert [(len(set(groups[train])), len(set(groups[test]))) for train, test in folds] == [(20, 10)] * 5
    assert all(y[test].any() and y[train].any() for train, test in folds)
    assert len({group for _, test in folds for group in groups[test]}) == 30


def test_one_group_that_left_early_need_not_be_all_that_is_learnt_from():
    groups, time = np.divmod(np.arange(361), 12)  # the last has one row, in the first period
    data = make_dataset(np.zeros((361, 1)), np.linspace(0, 1, 361), groups=groups, time=time)
    assert [len(train) for train, _ in make_folds(5, data, 0)] == [41, 81, 121, 161, 201]


@pytest.mark.parametrize("cv", [5, StratifiedKFold()])
def test_survival_folds_are_stratified_by_event(cv):
    event = np.arange(40) < 10
    y = survival_values(event, np.random.default_rng(0).exponential(size=40))
    assert as_lists(folds_of(y, cv)) == as_lists(StratifiedKFold().split(event, event))


@pytest.mark.parametrize("n_censored", [0, 1])
def test_survival_folds_need_no_censored_rows(n_censored):
    assert len(folds_of(survival_values(np.arange(20) >= n_censored, np.arange(20)))) == 5


@given(st.integers(0, 999), st.integers(4, 12), st.booleans())
def test_every_survival_fold_has_a_comparable_pair(seed, n_events, grouped):
    rng = np.random.default_rng(seed)
    event = rng.permutation(40) < n_events
    y, groups = survival_values(event, rng.integers(1, 20, 40) + 5 * ~event), np.arange(40) // 2
    with warnings.catch_warnings(action="ignore"):  # of fewer folds
        folds = folds_of(y, groups=groups if grouped else None)
    for train, test in folds:
        for rows in (y[train].tolist(), y[test].tolist()):
            assert any(died and (end, not also) > (time, False) for died, time in rows for also, end in rows)
        assert not (grouped and set(groups[train]) & set(groups[test]))


def is_ordered(y, cv=5, **more):
    return ordered_by_target(cv, make_dataset(np.zeros((len(y), 1)), y, **more))


@pytest.mark.parametrize("n_rows", [30, 100, 5000])
def test_rows_ordered_by_the_target_are_noticed(n_rows):
    rng = np.random.default_rng(0)
    y = rng.lognormal(size=n_rows)
    nearly = y[np.argsort(np.log(y) + 0.3 * rng.normal(size=n_rows))]
    for ordered in (np.sort(y), -np.sort(y), nearly, np.sort(y).round(1), np.column_stack([y, np.sort(y)])):
        assert is_ordered(ordered)
    assert is_ordered(survival_values(rng.random(n_rows) < 0.7, np.sort(y)))


@pytest.mark.parametrize(("n_blocks", "extrapolates"), [(2, True), (3, True), (5, False), (40, False)])
def test_sorted_blocks_count_if_the_folds_differ(n_blocks, extrapolates):
    y = np.sort(np.random.default_rng(0).normal(size=(n_blocks, 600 // n_blocks))).ravel()
    assert is_ordered(y) == extrapolates


def test_a_random_order_raises_no_alarm():
    rng = np.random.default_rng(0)
    draws = (rng.lognormal(size=n_rows).round(1) + 0.01 for n_rows in rng.integers(8, 200, 500))
    assert not any(is_ordered(y, task="regression") for y in draws)


def test_order_does_not_matter_to_folds_that_are_not_runs_of_rows():
    y = np.linspace(0, 1, 100)
    assert not is_ordered(y, time=np.arange(100))
    assert not is_ordered(y, groups=np.arange(100) // 2)
    assert not is_ordered(y, KFold(shuffle=True))
    assert not is_ordered(y > 0.5)
