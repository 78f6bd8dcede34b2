"""Weights and the keywords of `fit`, through Pipelines and wrappers, to the model and to the scorer."""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMRegressor
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostRegressor, BaggingRegressor, StackingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from featsift.data.dataset import make_dataset
from featsift.errors import InputError
from featsift.models.adapters.fitting import SubsetFitter
from featsift.workflow.validation import weight_notes
from tests.scorers.configured import FOLDS, X, prepared, scores_of, t

pytestmark = pytest.mark.filterwarnings("error")
HEAVY = np.arange(200) % 4 == 0
SPLIT, WEIGHTS = np.where(HEAVY, X[:, 1], X[:, 2]), np.where(HEAVY, 100.0, 1)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize(
    "model",
    [
        TransformedTargetRegressor(LinearRegression(), transformer=StandardScaler()),
        TransformedTargetRegressor(transformer=StandardScaler()),
        scaled(TransformedTargetRegressor(scaled(LinearRegression()))),
        GridSearchCV(scaled(LinearRegression()), {"linearregression__fit_intercept": [True]}, cv=2),
        VotingRegressor([("one", scaled(LinearRegression())), ("other", LinearRegression())]),
        StackingRegressor([("one", scaled(LinearRegression()))], cv=2),
        BaggingRegressor(scaled(LinearRegression()), n_estimators=3),
        CalibratedClassifierCV(scaled(LogisticRegression()), cv=2),
        OneVsRestClassifier(scaled(LogisticRegression())),
        FixedThresholdClassifier(LogisticRegression()),
        sampling_pipeline(RandomUnderSampler(), LogisticRegression()),
        sampling_pipeline(RandomUnderSampler(), "passthrough", scaled(LogisticRegression())),
    ],
    ids=lambda model: type(model).__name__,
)
def test_weights_reach_the_model_through_any_wrapper(model):
    """Unweighted, the light rows' column would get three times the coefficient of the heavy rows'."""
    target = SPLIT > 0 if hasattr(model, "predict_proba") else SPLIT
    assert scores_of(model, X, target, [1, 2], weights=WEIGHTS)[0] > 0.88
    assert not weight_notes(*prepared(model, X, target, weights=WEIGHTS)[::-1])


def test_a_wrapped_model_that_takes_no_weights_is_fitted_without_and_says_so():
    model = TransformedTargetRegressor(KNeighborsRegressor())
    assert np.isfinite(scores_of(model, X, SPLIT, [1], weights=WEIGHTS)).all()
    assert "cannot be fitted with weights" in weight_notes(*prepared(model, X, t, weights=WEIGHTS)[::-1])[0]


def test_made_up_rows_have_no_weights():
    data, validation = prepared(sampling_pipeline(SMOTE(), LogisticRegression()), X, t > 1, weights=WEIGHTS)
    with pytest.raises(InputError, match="SMOTE makes up rows"):
        SubsetFitter(validation, data, np.arange(2)).fit(np.arange(200))


class WithOffset(LinearRegression):
    def fit(self, X, y, offset=0.0, factor=1.0):
        return super().fit(X, factor * (y - offset))


def loss(y, predicted, offset=0.0, cost=1.0):
    return np.mean(cost * (y - offset - predicted) ** 2)


OFFSET, COST = 3 * X[:, 0], 1 + X[:, 1] ** 2


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: Pipeline([("model", model)])])
def test_requests_route_as_in_scikit_learn(wrap):
    params = {"shift": OFFSET, "cost": COST, "factor": 0.5}
    with config_context(enable_metadata_routing=True):
        model = wrap(WithOffset().set_fit_request(offset="shift", factor=True))
        scorer = make_scorer(loss).set_score_request(offset="shift", cost=True)
        expected = cross_validate(model, X[:, 3:5], t + OFFSET, scoring=scorer, cv=FOLDS, params=params)
    assert scores_of(model, X, t + OFFSET, [3, 4], scorer, params=params) == pytest.approx(
        expected["test_score"]
    )


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (WithOffset(), "offset"),
        (scaled(WithOffset()), "offset"),
        (scaled(WithOffset()), "withoffset__offset"),
        (GridSearchCV(scaled(WithOffset()), {}, cv=2), "withoffset__offset"),
        (VotingRegressor([("only", WithOffset())]), "offset"),
    ],
)
def test_without_requests_a_keyword_goes_where_it_is_named(model, key):
    def scoring(model, X, y, cost, shift):
        return -loss(y, model.predict(X), shift, cost)

    ((train, test),) = FOLDS
    plain = LinearRegression().fit(X[train, 3:5], t[train])
    params = {key: OFFSET, "cost": COST, "shift": OFFSET}
    expected = -loss(t[test], plain.predict(X[test, 3:5]), cost=COST[test])
    assert scores_of(model, X, t + OFFSET, [3, 4], scoring, params=params) == pytest.approx([expected])


def test_an_offset_is_split_with_the_rows_that_are_held_back():
    model = LGBMRegressor(n_estimators=40, learning_rate=0.5, min_child_samples=5, early_stopping_round=3)
    data, validation = prepared(model, X, t + 100, params={"init_score": np.full(200, 100.0)})
    fitted = SubsetFitter(validation, data, np.array([3, 4])).fit(np.arange(200))
    assert fitted.best_score_["valid_0"]["l2"] < 1
    assert fitted.score(X[:, 3:5], t) > 0.9


def test_a_keyword_that_nothing_takes_is_refused():
    with pytest.raises(InputError, match="'ofset', which neither"):
        prepared(scaled(WithOffset()), X, t, params={"ofset": OFFSET})


@pytest.mark.parametrize("asks", [True, False])
@pytest.mark.parametrize("last", [LinearRegression, AdaBoostRegressor])
def test_a_step_gets_the_weights_only_if_it_requests_them(asks, last):
    data = make_dataset(X, t, weights=WEIGHTS)
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(StandardScaler().set_fit_request(sample_weight=asks), last())
        fitted = SubsetFitter(model, data, np.arange(3)).fit(np.arange(200))
    expected = np.average(X[:, :3], axis=0, weights=WEIGHTS if asks else None)
    np.testing.assert_allclose(fitted[0].mean_, expected)
