"""A column is not lost for being missing where it matters, for being a tick box, or for one wild cell."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score

from featsift import FeatureSearch, Ranker, assess, load_run
from featsift.data.dataset import make_dataset
from featsift.models import ONLY_TASK, named_model
from featsift.models.adapters.fitting import SubsetFitter
from tests.cli.commands import as_json, output

pytestmark = pytest.mark.filterwarnings("ignore:Far from all other values")
TICKS = {"one": 1.0, "zero": 0.0, "word": "x", "true": True}
each_fault = pytest.mark.parametrize("fault", ["gaps", "one", "word", "wild"])


def table(fault, task="regression", n_rows=200, width=8):
    """`d` has the fault and tells the most; `e` is weaker."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        rng.normal(size=(n_rows, width)), columns=[*"abcde", *(f"x{j}" for j in range(5, width))]
    )
    marked = rng.random(n_rows) < 0.4
    t = (2 * X.d if fault == "wild" else 4 * marked - 1.6) + X.e + 0.5 * rng.normal(size=n_rows)
    if fault == "wild":
        X.loc[17, "d"] = 9999
    elif fault == "gaps":
        X["d"] = X.d.mask(marked)
    else:
        X["d"] = pd.Series(np.where(marked, TICKS[fault], None)).infer_objects()
    if task == "survival":
        times = rng.exponential(size=n_rows) * np.exp(-t)
        return X, np.rec.fromarrays([rng.random(n_rows) < 0.8, times], names="event,time")
    return X, t > 0 if task == "classes" else t


def search(*arguments, **settings):
    return FeatureSearch(*arguments, backend="threads", n_jobs=1, **settings)


@each_fault
@pytest.mark.parametrize(
    ("task", "shape", "settings"),
    [
        ("regression", (300, 20), {}),
        ("classes", (100, 300), {}),
        ("survival", (200, 8), {}),
        ("classes", (200, 8), {"estimator": "lda", "fdr": 0.2}),
        ("regression", (200, 8), {"estimator": "ridge", "strategy": "forward-least-squares"}),
    ],
)
def test_a_search_keeps_the_column(fault, task, shape, settings):
    selected = search(**settings).fit(*table(fault, task, *shape)).get_feature_names_out()
    assert {"d", "e"} <= set(selected)
    assert len(selected) <= 4


@each_fault
@pytest.mark.parametrize("method", ["anova", "mrmr", "gram-schmidt", "relieff", "lasso", "cox-score"])
def test_a_ranker_puts_the_column_first(fault, method):
    X, y = table(fault, {"cox-score": "survival", "relieff": "classes"}.get(method, "regression"))
    assert Ranker(method, k=1).fit(X, y).get_feature_names_out().tolist() == ["d"]


@pytest.mark.parametrize("fault", ["gaps", "one", "wild"])
def test_a_sparse_table_is_ranked_as_the_dense_one(fault):
    X, y = table(fault)
    dense, other = (Ranker("anova", k=1).fit(form(X), y).scores_ for form in (np.array, sparse.csc_array))
    assert other == pytest.approx(dense)


def test_a_missing_level_is_tested_however_many_levels_there_are():
    X, y = table("gaps")
    X["d"] = pd.Categorical(np.arange(200) % 50).set_categories(range(50))
    X["d"] = X.d.mask(table("gaps")[0].d.isna())
    assert search("ridge", strategy="evidence").fit(X, y).get_feature_names_out().tolist() == ["d", "e"]


@pytest.mark.parametrize("name", ["svm", "forest", "pls", "boosting", "lightgbm", "xgboost", "catboost"])
def test_the_other_named_models_take_every_tick_box(name):
    if name in ("lightgbm", "xgboost", "catboost"):
        pytest.importorskip(name)
    ticked = np.random.default_rng(0).random((4, 300)) < 0.3
    X = pd.DataFrame({key: np.where(rows, TICKS[key], None) for key, rows in zip(TICKS, ticked, strict=True)})
    X = X.infer_objects().astype({"word": "category", "true": "category"})
    X["late"] = np.where(np.arange(300) == 299, 1, np.nan)  # no training row has it
    data = make_dataset(X, y := ticked.sum(axis=0) + 0.5, task="regression")
    model = named_model(name, data.target)
    trees = {"forest": "n_estimators", "boosting": "max_iter", "catboost": "iterations"}
    model[-1].set_params(**{trees[name]: 30} if name in trees else {})
    assert SubsetFitter(model, data, np.arange(5)).fit(np.arange(250)).score(X, y) > 0.9


@pytest.mark.parametrize("name", ["knn", "linear", "ridge", "lda", "naive-bayes", "cox"])
def test_compiled_scores_are_those_of_the_final_models_pipeline(name):
    X, y = table("wild", ONLY_TASK.get(name, "regression"))
    X["a"], X["b"] = table("one")[0].d, X.b.mask(X.c > 1)
    X["c"] = pd.qcut(X.x5, 3, list("pqr")).mask(X.index < 5)  # missing in one test fold, and nowhere else
    found = search(name, strategy="forward", n_features=8, cv=KFold(3), refit=True).fit(X, y)
    assert found.scorer_name_.startswith("compiled")
    scoring = {"lda": "roc_auc", "naive-bayes": "roc_auc"}.get(name)
    expected = cross_val_score(found.estimator_, X, y, cv=KFold(3), scoring=scoring).mean()
    assert found.score_ == pytest.approx(expected, abs=1e-7)


def test_a_few_gaps_in_one_class_do_not_decide_naive_bayes():
    X = np.random.default_rng(0).normal(size=(400, 1)) + 2 * (y := np.arange(400) % 2)[:, None]
    X[:12:2] = np.nan
    assert named_model("naive-bayes", make_dataset(X, y).target).fit(X, y).score(X, y) > 0.8


def test_the_coefficients_name_the_indicator_and_ignore_the_outlier():
    for fault, expected in [("gaps", {None: 0, "(missing)": 4}), ("wild", {None: 2})]:
        terms = search("linear", n_features=2).fit(*table(fault))._result(explained=True).coefficients.terms
        assert {one.level: one.value for one in terms if one.feature == "d"} == pytest.approx(
            expected, abs=0.2
        )
    assert [one.standardised for one in terms if one.feature == "d"] == pytest.approx([2], abs=0.3)


def test_an_outlier_is_named_and_the_users_data_stay_as_they_are():
    X, y = table("wild")
    X.index += 1000
    with pytest.warns(UserWarning, match="'d' has 9999 at row 1017"):
        found = search("linear", n_features=2, refit=True).fit(X, y)
    assert found.transform(X).d[1017] == X.d[1017] == 9999
    assert abs(found.predict(X.loc[[1017]])[0]) < 5
    with pytest.warns(UserWarning, match="'x3' has 9999 at row 17"):
        Ranker("anova", k=1).fit(X.to_numpy(), y)
    with pytest.warns(UserWarning, match="'d' has 9999"):
        own = search(LinearRegression(), strategy="forward", n_features=8, cv=KFold(3)).fit(X, y)
    assert own.score_ == pytest.approx(cross_val_score(LinearRegression(), X, y, cv=KFold(3)).mean())


def test_outer_folds_know_the_outlier():
    assert assess(search("linear", n_features=2), *table("wild"), cv=3).score > 0.9


def test_from_a_file_to_stored_predictions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table("wild")
    X["a"], X["b"] = table("one")[0].d, X.b.mask(X.c > 0.5)
    X.assign(y=(y := y + 3 * X.a.notna() + 3 * X.b.isna())).to_csv("table.csv", index=False)
    result = as_json("select table.csv --target y --model linear --refit --out run --backend threads")
    assert sorted(result["selected"]) == ["a", "b", "d", "e"]
    assert ["'d' has 9999 at line 19" in warning for warning in result["warnings"]] == [True]
    output("predict run table.csv --out predicted.csv")
    assert (pd.read_csv("predicted.csv").prediction - y).std() < 0.6


def test_a_holdout_is_scored_as_the_final_model_predicts_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table("wild")
    X.assign(y=y)[50:].to_csv("table.csv", index=False)
    X.assign(y=y)[:50].to_csv("new.csv", index=False)
    result = as_json("select table.csv --target y --model linear --holdout new.csv --refit --out run")
    errors = load_run("run").predict(X[:50]) - y[:50]
    assert result["held_out_score"] == pytest.approx(1 - (errors**2).mean() / y[:50].var(ddof=0))
