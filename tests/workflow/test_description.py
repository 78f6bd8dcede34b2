from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from featsift.assessment.coefficients import coefficients_of
from featsift.assessment.drift import drifting
from featsift.assessment.periods import layout_of
from featsift.data.dataset import make_dataset
from featsift.data.folds import make_folds
from featsift.data.target import survival_values
from featsift.workflow.validation import make_validation


def coefficients(model, X, y, columns, scoring=None):
    data = make_dataset(X, y)
    validation = make_validation(model, scoring, data, make_folds(2, data, 0), 0, True)
    return coefficients_of(data, validation, np.array(columns))


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(300, 3)) * [1, 10, 0.1]


@pytest.mark.parametrize(
    "model", ["linear", "pls", LinearRegression(), make_pipeline(StandardScaler(), LinearRegression())]
)
def test_coefficients_are_in_the_columns_own_units(X, model):
    found = coefficients(model, X, X @ [2, 0, -30], [2, 0])
    assert [term.feature for term in found.terms] == ["x2", "x0"]
    assert [term.value for term in found.terms] == pytest.approx([-30, 2])
    assert [term.standardised for term in found.terms] == pytest.approx([-30, 2] * X.std(axis=0)[[2, 0]])


def test_levels_have_a_coefficient_each(X):
    frame = pd.DataFrame({"site": pd.Categorical(np.tile(["p", "q"], 150)), "dose": X[:, 1]})
    p, q, dose = coefficients("linear", frame, 3 * (frame.site == "q") - frame.dose, [0, 1]).terms
    assert (p.level, q.level, q.standardised) == ("p", "q", None)
    assert (q.value - p.value, dose.value) == pytest.approx((3, -1))


@pytest.mark.parametrize(("scoring", "sign"), [("roc_auc", 1), ("f1", -1)])
def test_the_direction_is_that_of_the_positive_class(X, scoring, sign):
    y = 1 + (X[:, 0] + X[:, 1] / 10 > 0)
    found = coefficients("logistic", X, y, [0], scoring)
    expected = LogisticRegression().fit(StandardScaler().fit_transform(X[:, :1]), y).coef_[0, 0]
    assert (found.ratio, found.terms[0].standardised) == ("odds", pytest.approx(sign * expected))


def test_each_of_several_classes_has_its_own(X):
    terms = coefficients("lda", X, np.array(list("abc"))[np.digitize(X[:, 0], [-0.5, 0.5])], [0]).terms
    assert [term.outcome for term in terms] == list("abc")
    assert terms[0].value < 0 < terms[2].value


def test_cox_recovers_a_planted_hazard_ratio(X):
    time = np.random.default_rng(1).exponential(size=300) * np.exp(0.08 * X[:, 1])
    found = coefficients("cox", X, survival_values(np.ones(300, bool), time), [1])
    assert (found.ratio, found.terms[0].value) == ("hazard", pytest.approx(-0.08, abs=0.015))


@pytest.mark.parametrize("model", ["knn", make_pipeline(PolynomialFeatures(), LinearRegression())])
def test_other_models_have_none(X, model):
    assert coefficients(model, X, X[:, 0], [0]) is None


def panel(seed, n_customers, stays=12):
    """Each customer stays for some of twelve months."""
    rng = np.random.default_rng(seed)
    customer = np.arange(n_customers).repeat(stays)
    month = np.tile(np.arange(stays), n_customers) + stays * (customer % (12 // stays))
    size = len(month)
    X = pd.DataFrame(
        {
            "steady": rng.normal(size=size),
            "skewed": rng.lognormal(0, 2, size),
            "rare": rng.random(size) < 0.02,
            "fixed": rng.normal(size=n_customers)[customer],
            "town": pd.Categorical(rng.integers(0, 40, size)),
            "constant": 1.0,
            "rising": rng.normal(size=size) + month / 6,
            "widening": rng.normal(size=size) * (1 + 2 * (month > 7)),
            "vanishing": np.where((month > 9) & (rng.random(size) < 0.5), np.nan, rng.normal(size=size)),
            "renamed": pd.Categorical(rng.integers(0, 3, size) + 2 * (month > 5)),
        }
    )
    return make_dataset(X, rng.normal(size=size), groups=customer, time=month)


@pytest.mark.parametrize(("n_customers", "stays"), [(100, 12), (1000, 3)])
def test_planted_drift_is_flagged_and_nothing_else(n_customers, stays):
    for seed in range(5):
        found = drifting(panel(seed, n_customers, stays), np.arange(10), 0)
        assert list(found) == ["rising", "widening", "vanishing", "renamed"]


@pytest.mark.parametrize(("n_customers", "stays"), [(5, 12), (24, 4)])
def test_few_rows_or_few_groups_raise_no_false_alarm(n_customers, stays):
    assert sum(len(drifting(panel(seed, n_customers, stays), np.arange(6), 0)) for seed in range(20)) == 0


def test_a_change_too_small_to_matter_is_not_flagged_however_sure():
    rng, time = np.random.default_rng(0), np.arange(60_000)
    X = rng.normal(size=(60_000, 2)) + np.outer(time > 30_000, [0.1, 0.5])
    assert drifting(make_dataset(X, X[:, 0], time=time), np.arange(2), 0) == {
        "x1": pytest.approx(0.27, abs=0.07)
    }


def test_the_design_is_read_from_the_folds():
    data = panel(0, 30)
    data = replace(data, time=np.datetime64("2024-01") + data.time)
    kept, ignored = layout_of(data, make_folds(3, data, 0)), layout_of(data, list(KFold(7).split(data.y)))
    assert (kept.groups, kept.whole_groups, ignored.whole_groups, ignored.periods) == (30, True, False, [])
    assert [(one.first[:7], one.last[:7]) for one in kept.periods][-1] == ("2024-10", "2024-12")
