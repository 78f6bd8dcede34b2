"""What a booster makes of a table does not depend on how its levels or its zeros are stored."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from xgboost import XGBRegressor

from featsift import FeatureSearch
from featsift.data.dataset import make_dataset
from featsift.models import named_model
from featsift.models.adapters.boosters import FittedBooster
from featsift.models.adapters.fitting import SubsetFitter
from tests.scorers.configured import D, X, by_hand, scores_of

CODES = np.random.default_rng(0).integers(-1, 5, 200)
TARGET = np.isin(CODES, [1, 3]) + 0.1 * X[:, 0]
LEVELS = {
    "han": list("一二三四五"),
    "cyrillic": list("МЖНДЯ"),
    "int8": np.arange(5, dtype=np.int8) * 3,
    "float": np.arange(5, dtype=np.float32) / 10,
    "Int64": pd.array([1, 2, 3, 4, 9], dtype="Int64"),
    "interval": pd.interval_range(0, 5),
    "date": pd.date_range("2020-01-01", periods=5),
    "mixed": [1, "1", 2.5, "x", ""],
    "bool": [False, True],
}
TREES = {
    "lightgbm": "n_estimators",
    "xgboost": "n_estimators",
    "catboost": "iterations",
    "boosting": "max_iter",
}


def fitted(model, table, target):
    data = make_dataset(table, target, task="regression")
    if isinstance(model, str):
        model = named_model(model, data.target).set_params(**{f"model__{TREES[model]}": 3})
        if isinstance(model[-1], LGBMRegressor):
            model[-1].set_params(min_data_per_group=10)
    return SubsetFitter(model, data, np.arange(table.shape[1])).fit(np.arange(len(target)))


def with_levels(levels):
    return pd.DataFrame({"kind": pd.Categorical.from_codes(np.fmod(CODES, len(levels)), levels)})


@cache
def with_text(name, count):
    table = with_levels(list("abcde"[:count]))
    return fitted(name, table, TARGET).predict(table)


@pytest.mark.parametrize("name", TREES)
def test_levels_of_any_type_are_as_good_as_text(name):
    assert np.corrcoef(with_text(name, 5), TARGET)[0, 1] > 0.8
    for kind, levels in LEVELS.items():
        table, expected = with_levels(levels), with_text(name, len(levels))
        model = fitted(name, table, TARGET)
        assert model.predict(table) == pytest.approx(expected), kind
        few = table[:3].astype(object).astype("category")  # with only their own levels
        assert model.score(few, expected[:3]) == pytest.approx(1), kind


def test_boosting_numbers_the_levels_of_new_rows_as_in_training_however_many():
    levels = 1000 + np.arange(300)[::-1]
    for n_trained, n_new in ((300, 10), (10, 300)):
        table = pd.DataFrame({"shop": pd.Categorical(np.tile(levels[:n_trained], 600 // n_trained))})
        model = fitted("boosting", table, (table.shop.astype(int) > 1294).to_numpy(float))
        expected = model.predict(table[:10])
        assert expected[0] > 0.03
        assert model.predict(pd.DataFrame({"shop": pd.Categorical(levels[:n_new])}))[:10] == pytest.approx(
            expected
        )


def test_catboost_reads_the_words_of_a_text_column():
    table = pd.DataFrame(
        {"words": pd.Categorical(["red apple", "green pear"]), "kind": pd.Categorical(["u", "v"])}
    )
    seen = FittedBooster("catboost", table, None, texts={0}).inputs(table)
    assert seen.to_numpy().tolist() == [["red apple", "0"], ["green pear", "1"]]


def test_a_stored_model_that_was_fitted_on_the_levels_themselves_still_gets_those():
    table, labels = with_levels(list("abcde")).dropna(), (TARGET > 0.5)[CODES >= 0].astype(int)
    booster = CatBoostClassifier(
        3, cat_features=[0], verbose=False, allow_writing_files=False, thread_count=1
    )
    booster.fit(table.astype(object), labels)
    stored = FittedBooster.__new__(FittedBooster)
    vars(stored).update(_library="catboost", _labels=None, _columns=["kind"], _renames=False, booster=booster)
    stored.categories = {0: (list("abcde"), False)}
    assert stored.predict_proba(table) == pytest.approx(booster.predict_proba(table.astype(object)))


COUNTS = np.random.default_rng(0).poisson(0.7, (200, 3)).astype(float)
FORMS = {
    "dense": COUNTS,
    "sparse": sparse.csr_matrix(COUNTS),
    "stored zeros": sparse.coo_matrix((COUNTS.ravel(), np.indices(COUNTS.shape).reshape(2, -1))).tocsr(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "wrap",
    [lambda model: model, lambda model: VotingRegressor([("only", make_pipeline(MaxAbsScaler(), model))])],
    ids=["alone", "vote"],
)
def test_xgboost_predicts_the_same_for_sparse_and_dense_rows(form, wrap):
    target, own_form = (
        2.0 * (COUNTS[:, 0] == 0) + COUNTS[:, 1],
        FORMS["dense" if form == "dense" else "sparse"],
    )
    expected = wrap(XGBRegressor(n_estimators=4, n_jobs=1)).fit(own_form, target).predict(own_form)
    search = FeatureSearch(wrap(XGBRegressor(n_estimators=4)), include=[0, 1, 2], cv=2, refit=True, n_jobs=1)
    model = search.fit(FORMS[form], target)
    for rows in FORMS.values():
        assert model.predict(rows) == pytest.approx(expected)
    assert FORMS["stored zeros"].nnz == COUNTS.size


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1, interaction_constraints=[[0, 1], [4]]),
        LGBMRegressor(
            n_estimators=5,
            verbose=-1,
            n_jobs=1,
            interaction_constraints="[0,1]",
            objective="quantile",
            alpha=0.9,
        ),
        XGBRegressor(n_estimators=5, n_jobs=1, interaction_constraints=[["a", "b"]]),
        HistGradientBoostingRegressor(max_iter=5, interaction_cst=[[0, 1]]),
    ],
    ids=["lightgbm", "quantile", "xgboost", "boosting"],
)
def test_columns_that_no_interaction_constraint_lists_are_treated_as_on_the_whole_table(model):
    target = (D.c * D.d + D.d).to_numpy()
    expected = by_hand(model, D.assign(a=1.0, b=1.0, e=1.0, f=1.0), target, "neg_mean_absolute_error")
    assert scores_of(model, D, target, [2, 3], "neg_mean_absolute_error") == pytest.approx(expected)
