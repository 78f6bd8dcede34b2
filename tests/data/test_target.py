from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss, mean_absolute_error, r2_score

from featsift.data.dataset import Dataset, make_dataset
from featsift.data.target import RegressionTarget, make_target, survival_values
from featsift.errors import InputError
from featsift.rankers import RANKERS
from featsift.stats.concordance import concordance


@given(seed=st.integers(0, 1000), n_classes=st.integers(2, 4))
def test_balanced_class_losses_give_the_balanced_error(seed, n_classes):
    rng = np.random.default_rng(seed)
    y, weights = np.array(list("dcba"))[np.arange(31) % n_classes], rng.uniform(0.1, 2, 31)
    target, predicted = make_target(y), rng.permutation(y)
    error = np.average(target.errors(np.arange(31), predicted[:, None]), weights=target.balanced(weights))
    assert error == pytest.approx(1 - balanced_accuracy_score(y, predicted, sample_weight=weights))


@given(seed=st.integers(0, 1000), n_targets=st.integers(1, 3))
def test_regression_losses_give_one_less_r2(seed, n_targets):
    y, predicted = np.random.default_rng(seed).normal(size=(2, 20, n_targets))
    losses = make_target(y.squeeze()).errors(np.arange(20), predicted)
    assert losses.mean() == pytest.approx(1 - r2_score(y, predicted))


class UndeclaredTarget(RegressionTarget):
    task = "ordinal"


@pytest.mark.parametrize("name", list(RANKERS))
def test_a_ranker_refuses_a_kind_of_target_that_it_does_not_declare(name):
    data = Dataset(np.eye(4), UndeclaredTarget(np.arange(4.0)), tuple("abcd"))
    with pytest.raises(InputError, match=f"^{name} works only for .*the task is ordinal"):
        RANKERS.create(name).check(data)


def records(event, time):
    return pd.DataFrame({"status": event, "days": time}).to_records(index=False)


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (records([True, False, True], [3, 2, 0]), None),
        (records([1.0, 0.0, 1.0], pd.to_timedelta([3, 2, 0], "D")), None),
        (records(pd.array([True, False, True]), pd.array([3, 2, 0])), "survival"),
        (pd.DataFrame({"status": [True, False, True], "days": [3, 2, 0]}), "survival"),
    ],
)
def test_a_survival_target_is_an_event_and_a_time_under_any_names(y, task):
    data = make_dataset(np.eye(3), y, task=task)
    assert (data.task, len(data.classes), data.target.default_scoring) == ("survival", 0, "concordance")
    assert data.y.tolist() == [(True, 3.0), (False, 2.0), (True, 0.0)]
    assert data.target.strata.tolist() == [1, 0, 1]
    assert data.target.followed_by(
        type(data.target)(survival_values([0], [7], ("a", "b")))
    ).time.tolist() == [3, 2, 0, 7]


@pytest.mark.parametrize(
    ("y", "task", "message"),
    [
        (records([1, 0, 1], [3, -2, 1]), None, "'days' is negative or infinite at row 1"),
        (records([1, 0, 1], [3, np.inf, 1]), None, "negative or infinite"),
        (records([1, 0, 1], [3, 2, np.nan]), None, "'days' is missing .* at row 2"),
        (records([1, None, 1], [3, 2, 1]), None, "'status' is missing"),
        (records([0, 0, 0], [3, 2, 1]), None, "no events"),
        (records([0, 1, 2], [3, 2, 1]), None, "'status' holds 0, 1"),
        (records([1, 2, 1], [3, 2, 1]), None, "'status' holds 1"),
        (records(["dead", "alive", "dead"], [3, 2, 1]), None, "holds 'alive'"),
        (records([3.5, 2, 1], [True, False, True]), None, "before the time"),
        (records([1, 0, 1], pd.date_range("2020", periods=3)), None, "For dates, subtract"),
        (records([1, 0, 0], [3, 2, 1]), None, "outlived"),
        (records([1, 0, 1], [3, 2, 1]), "regression", "The target is a survival time"),
        (np.zeros(3, dtype="?,f8,f8"), None, "an event and a time"),
        (np.arange(3.0), "survival", "an event and a time"),
    ],
)
def test_a_faulty_survival_target_is_refused(y, task, message):
    with pytest.raises(InputError, match=message):
        make_dataset(np.eye(3), y, task=task)


def test_martingale_residuals_take_away_the_nelson_aalen_hazard():
    target = make_target(survival_values([1, 0, 1, 1, 0], [1, 2, 3, 3, 4]))
    hazard = np.cumsum([1 / 5, 0, 2 / 3, 0, 0])
    assert target.outcomes()[:, 0] == pytest.approx(target.event - hazard)


def test_survival_losses_give_one_less_concordance_and_its_standard_error():
    rng, errors, standard_errors = np.random.default_rng(0), [], []
    for risk in rng.normal(size=(200, 80)).round(1):
        y = survival_values(rng.random(80) < 0.7, (rng.exponential(size=80) / np.exp(risk)).round(1))
        losses = make_target(y).errors(np.arange(80), risk[:, None])
        assert losses.mean() == pytest.approx(1 - concordance(y, risk))
        errors.append(losses.mean())
        standard_errors.append(losses.std() / np.sqrt(80))
    assert np.mean(standard_errors) == pytest.approx(np.std(errors), rel=0.15)


def test_decimals_are_numbers():
    values = [1, Decimal("2.5"), Decimal("0.25")]
    data = make_dataset(np.eye(3), values, weights=values)
    assert data.task == "regression"
    assert data.y.tolist() == data.weights.tolist() == [1, 2.5, 0.25]


@given(st.integers(0, 999), st.integers(2, 4))
def test_the_loss_of_classes_is_log_loss_and_the_residuals_are_its_gradient(seed, n_classes):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(n_classes), rng.integers(n_classes, size=20)]
    target, rows, margins = make_target(y, "classes"), np.arange(len(y)), rng.normal(size=(len(y), n_classes))
    losses = target.losses(rows, softmax(margins, axis=1))
    assert losses.mean() == pytest.approx(log_loss(y, softmax(margins, axis=1)))
    step = 1e-6 * (np.arange(n_classes) == n_classes - 1)
    slopes = (losses - target.losses(rows, softmax(margins + step, axis=1))) / 1e-6
    residuals, _ = target.gradients(rows, softmax(margins, axis=1), np.ones(len(y)))
    assert residuals[:, -1] == pytest.approx(slopes - slopes.mean(), abs=1e-4)


def test_the_loss_of_a_regression_follows_the_metric():
    y, predicted = np.random.default_rng(0).normal(size=(2, 50))
    target, rows = make_target(y), np.arange(50)
    assert target.losses(rows, predicted[:, None]).mean() == pytest.approx(1 - r2_score(y, predicted))
    absolute = target.losses(rows, predicted[:, None], "neg_mean_absolute_error")
    assert absolute.mean() * y.std() == pytest.approx(mean_absolute_error(y, predicted))
    assert not target.has_losses("neg_median_absolute_error")


def test_expected_probabilities_are_shifted_to_the_shares_of_the_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1))
    y = X[:, 0] + rng.logistic(size=500) > 2.5
    model = LogisticRegression(class_weight="balanced").fit(X, y)
    expected, expect = make_target(y).expectation(model, X, np.arange(500), np.ones(500))
    assert model.predict_proba(X)[:, 1].mean() > 3 * y.mean()
    assert expected[:, 1].mean() == pytest.approx(y.mean(), rel=0.01)
    assert expect(X[:5]) == pytest.approx(expected[:5])


def test_outcomes_have_the_same_columns_for_any_rows():
    target = make_target(np.array([["a", "x"], ["b", "y"], ["a", "z"]]))
    assert target.outcomes_of(np.array([0])).tolist() == [[1, 0, 1, 0, 0]]
    assert target.contrasts().tolist() == [[0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]]
