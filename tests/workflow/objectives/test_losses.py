"""The model's objective decides the task and the metric, and an offset is part of every prediction."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit, huber, softmax
from sklearn import ensemble, linear_model, metrics
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featsift import FeatureSearch, Ranker, assess, load_run
from featsift.data.target import RankingTarget, make_target
from featsift.data.target.loss import derivatives
from featsift.data.target.objective import Objective
from featsift.errors import InputError
from featsift.models.adapters.objectives import OFFSET_KEYWORDS, objective_of
from featsift.rankers import RANKERS
from tests.workflow.objectives.tables import LIBRARIES, booster, claims, fold_scores, frame, names, search

X, COUNTS, OFFSET = claims()
SOME, CV = X[["c", "d"]], KFold(3)
POISSON = {"lightgbm": "poisson", "xgboost": "count:poisson", "catboost": "Poisson"}
Boosting = partial(ensemble.HistGradientBoostingRegressor, max_iter=5)


def pinball(alpha):
    return partial(metrics.mean_pinball_loss, alpha=alpha)


def deviance(power):
    return partial(metrics.mean_tweedie_deviance, power=power)


def hubers(delta):
    return lambda y, predicted: huber(delta, y - predicted).mean()


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (booster("lightgbm", objective="quantile", alpha=0.8), pinball(0.8)),
        (booster("lightgbm", objective="quantile"), pinball(0.9)),
        (booster("lightgbm", objective="tweedie", tweedie_variance_power=1.2), deviance(1.2)),
        (booster("lightgbm", objective="gamma"), deviance(2)),
        (booster("lightgbm", objective="l1"), metrics.mean_absolute_error),
        (booster("lightgbm", objective="huber", alpha=2.0), hubers(2)),
        (booster("xgboost", objective="reg:quantileerror", quantile_alpha=0.8), pinball(0.8)),
        (booster("xgboost", objective="reg:tweedie"), deviance(1.5)),
        (booster("xgboost", objective="reg:gamma"), deviance(2)),
        (booster("xgboost", objective="reg:absoluteerror"), metrics.mean_absolute_error),
        (booster("xgboost", objective="reg:pseudohubererror", huber_slope=3), hubers(3)),
        (booster("catboost", loss_function="Quantile:alpha=0.8"), pinball(0.8)),
        (booster("catboost", objective="Tweedie:variance_power=1.3"), deviance(1.3)),
        (booster("catboost", loss_function="MAE"), metrics.mean_absolute_error),
        (booster("catboost", loss_function="Huber:delta=2"), hubers(2)),
        (Boosting(loss="quantile", quantile=0.2), pinball(0.2)),
        (Boosting(loss="poisson"), deviance(1)),
        (ensemble.GradientBoostingRegressor(loss="quantile", n_estimators=5, random_state=0), pinball(0.9)),
        (ensemble.ExtraTreesRegressor(3, criterion="poisson", random_state=0), deviance(1)),
        (make_pipeline(StandardScaler(), linear_model.GammaRegressor()), deviance(2)),
        (GridSearchCV(linear_model.PoissonRegressor(), {"alpha": [0.1]}, cv=2), deviance(1)),
        (linear_model.TweedieRegressor(power=3), deviance(3)),
        (linear_model.QuantileRegressor(quantile=0.7, alpha=0), pinball(0.7)),
        (linear_model.HuberRegressor(), metrics.mean_absolute_error),
    ],
)
def test_fold_scores_are_those_of_a_loop_with_the_objectives_loss(model, loss):
    y = COUNTS + 1
    found = fold_scores(model, SOME, y, CV)
    expected = [
        -loss(y[test], model.fit(SOME.iloc[train], y[train]).predict(SOME.iloc[test]))
        for train, test in CV.split(X)
    ]
    assert found == pytest.approx(expected, rel=1e-5)


def test_a_metric_of_the_users_wins_and_other_objectives_state_none():
    class Own(linear_model.PoissonRegressor):
        def score(self, X, y):
            return 7.0

    assert fold_scores(Own(), SOME, COUNTS, 2) == [7, 7]
    assert (
        search(linear_model.PoissonRegressor(), "forward", scoring="r2").fit(SOME, COUNTS)._result().scoring
        == "r2"
    )
    several = booster("xgboost", objective="reg:quantileerror", quantile_alpha=[0.1, 0.9])
    assert objective_of(several).scoring is objective_of(booster("lightgbm", objective=max)) is None


def margins(library, model, rows, offset):
    if library == "xgboost":
        return model.predict(rows, base_margin=offset, output_margin=True)
    raw = {"raw_score": True} if library == "lightgbm" else {"prediction_type": "RawFormulaVal"}
    return model.predict(rows, **raw) + offset


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("kind", ["counts", "two classes", "three classes"])
def test_an_offset_is_in_the_fit_the_scores_and_the_final_model(library, kind):
    y, offset, inverse = {
        "counts": (COUNTS, OFFSET, np.exp),
        "two classes": (COUNTS.clip(max=1), OFFSET, expit),
        "three classes": (COUNTS.clip(max=2), np.outer(OFFSET, [-1, 0, 1]), partial(softmax, axis=1)),
    }[kind]
    is_counts = kind == "counts"
    make = (
        partial(booster, library, objective=POISSON[library])
        if is_counts
        else partial(booster, library, "classifier")
    )

    def predicted(train, test):
        model = make().fit(SOME.iloc[train], y[train], **{OFFSET_KEYWORDS[library]: offset[train]})
        return inverse(margins(library, model, SOME.iloc[test], offset[test]))

    loss, rows = metrics.mean_poisson_deviance if is_counts else metrics.log_loss, np.arange(len(y))
    options = {
        "include": ["c", "d"],
        "cv": CV,
        "refit": True,
        "scoring": None if is_counts else "neg_log_loss",
    }
    fitted = search(make(), "forward", **options).fit(SOME, y, offset=offset)
    expected = [-loss(y[test], predicted(train, test)) for train, test in CV.split(X)]
    assert fitted.front_["fold_scores"].to_pylist()[-1] == pytest.approx(expected, rel=1e-5)
    found = (fitted.predict if is_counts else fitted.predict_proba)(SOME, offset=offset)
    assert (found[:, 1] if kind == "two classes" else found) == pytest.approx(predicted(rows, rows), rel=1e-4)


@pytest.mark.parametrize("library", LIBRARIES)
def test_case_82_the_librarys_own_offset_is_part_of_the_prediction(library):
    fitted = search(booster(library), n_features=1).fit(
        X, 1.5 * X.a + 0.5 * X.d, **{OFFSET_KEYWORDS[library]: 3 * X.a}
    )
    assert names(fitted) == {"a"}
    assert fitted.score_ > 0.7


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fdr": 0.05},
        {"strategy": "guided"},
        {"strategy": "forward", "stages": Ranker("anova", k=1)},
        {"strategy": "forward", "racing": True},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "model", [linear_model.PoissonRegressor(alpha=0.01), booster("lightgbm", objective="poisson")]
)
def test_the_exposure_is_no_finding_once_it_is_the_offset(model, options):
    assert names(search(model, **options).fit(X, COUNTS, offset=OFFSET)) == {"d"}


def test_the_offset_alone_is_no_signal():
    y = np.random.default_rng(1).poisson(np.exp(OFFSET))
    assert search(linear_model.PoissonRegressor()).fit(X, y, offset=OFFSET).signal_ is False
    y = np.random.default_rng(1).random(800) < expit(2 * OFFSET)
    assert search(booster("lightgbm", "classifier")).fit(X, y, offset=2 * OFFSET).signal_ is False


def test_a_model_without_a_keyword_gets_the_maximum_likelihood_fit(tmp_path):
    model = linear_model.PoissonRegressor(alpha=0, tol=1e-10)
    search(model, "forward", n_features=1, refit=True, run_dir=tmp_path).fit(X, COUNTS, offset=OFFSET)
    stored = load_run(tmp_path)
    residuals = COUNTS - stored.predict(X, offset=OFFSET)
    assert [residuals.sum(), residuals @ X.d] == pytest.approx([0, 0], abs=1e-4)
    with pytest.raises(InputError, match="give offset for these rows"):
        stored.predict(X)


def test_the_baselines_have_the_offset_and_the_objective():
    new, y, offset = claims(seed=1)
    one = search(linear_model.PoissonRegressor(), "forward", n_features=1)
    held = assess(one, X, COUNTS, offset=OFFSET, holdout=(new, y, None, None, offset))
    rate = COUNTS.sum() / np.exp(OFFSET).sum()
    assert held.featureless_score == pytest.approx(-metrics.mean_poisson_deviance(y, rate * np.exp(offset)))
    (bins,) = held.curves["expected"]
    assert np.average(bins.y, weights=bins.rows) == pytest.approx(y.mean(), rel=1e-4)
    held = assess(
        search(Boosting(loss="quantile", quantile=0.9), "forward", n_features=1),
        SOME,
        X.d,
        holdout=(new[["c", "d"]], new.d),
    )
    assert held.featureless_score == pytest.approx(-pinball(0.9)(new.d, np.full(800, X.d.quantile(0.9))))
    covered, asked = held.curves["coverage"]
    share = np.mean(new.d <= held.predictions["prediction"].to_numpy())
    assert (np.average(covered.y, weights=covered.rows), asked.y[0]) == pytest.approx((share, 0.9), rel=1e-4)


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (
            linear_model.QuantileRegressor(quantile=0.9, alpha=0),
            metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False),
        ),
        (booster("lightgbm", objective="quantile", alpha=0.9), None),
    ],
)
def test_case_83_a_column_that_sets_only_the_spread_is_found_for_a_quantile(model, scoring):
    table, rng = frame()
    fitted = search(model, scoring=scoring, n_features=1).fit(
        table, np.exp(0.7 * table.h) * rng.normal(size=600)
    )
    assert names(fitted) == {"h"}
    assert scoring or fitted._result().scoring == "neg_mean_pinball_loss@0.9"


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_mean_poisson_deviance",
        "neg_mean_tweedie_deviance@1.4",
        "neg_mean_gamma_deviance",
        "neg_mean_pinball_loss@0.8",
        "neg_mean_huber_loss@1",
        "ndcg",
    ],
)
def test_the_surrogates_gradients_are_those_of_its_loss(scoring):
    rng, y = np.random.default_rng(0), COUNTS[:64] + 1.0
    target = make_target(y, "regression").following(
        Objective(scoring, "log" if "deviance" in scoring else "identity")
    )
    target = RankingTarget(y - 1, queries=np.arange(64) % 5) if scoring == "ndcg" else target
    loss, at = target.offset_by(OFFSET[:64]).margin_loss(), rng.normal(size=(1, 64)).astype(np.float32)
    residuals, curvatures, steps = np.empty_like(at), np.empty_like(at), 1e-4 * np.eye(64)
    derivatives(loss, at, np.ones(64, np.float32), residuals, curvatures)
    slopes = [(loss.by_row(at - step).sum() - loss.by_row(at + step).sum()) / 2e-4 for step in steps]
    assert residuals[0] == pytest.approx(slopes, rel=0.01, abs=0.01)
    assert (curvatures > 0).all()


@pytest.mark.parametrize(
    ("model", "y", "roles", "message"),
    [
        (linear_model.PoissonRegressor(), COUNTS - 1, {}, "needs a target from 0"),
        (linear_model.GammaRegressor(), COUNTS, {}, "needs a target above 0"),
        (
            linear_model.PoissonRegressor(),
            COUNTS,
            {"offset": 365 * np.exp(OFFSET)},
            "logarithm of the exposure",
        ),
        ("ridge", X.d, {"offset": OFFSET[:5]}, "one value a row"),
        ("ridge", X.d, {"offset": OFFSET * np.nan}, "missing or infinite"),
        ("logistic", COUNTS > 0, {"offset": OFFSET}, "cannot take an offset"),
        ("lightgbm", COUNTS.clip(max=2), {"offset": OFFSET}, r"shape \(800, 3\)"),
        ("lightgbm", X.d, {"offset": OFFSET, "init_score": OFFSET}, "given twice"),
    ],
)
def test_bad_input(model, y, roles, message):
    with pytest.raises(InputError, match=message):
        FeatureSearch(model).fit(X, y, **roles)


@pytest.mark.parametrize("method", [None, *sorted(set(RANKERS) - {"variance", "cox-score", "cox-lasso"})])
def test_case_87_each_of_three_labels_has_its_column(method):
    table = np.random.default_rng(0).normal(size=(200, 12))
    selector = Ranker(method, k=3, n_jobs=1) if method else search(None, n_features=3)
    selector.fit(table, (table[:, [3, 8, 10]] > 0).astype(int))
    assert selector.get_support(indices=True).tolist() == [3, 8, 10]
