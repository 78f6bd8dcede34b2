"""`transform`, `predict` and `score` convert new rows as the training rows were."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from featsift import FeatureSearch, Ranker, Reducer, assess, load_run
from featsift.errors import InputError

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*(ordered by the target|almost perfectly)")

RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.date_range("2024-01-01", periods=60, freq="5D"))
t = np.arange(60) + 0.5
SPELLINGS = {
    "datetime64": DAYS,
    "iso": DAYS.dt.strftime("%Y-%m-%d"),
    "sas": DAYS.dt.strftime("%d%b%Y").str.upper(),
    "date": DAYS.dt.date,
    "arrow": DAYS.dt.date.astype("date32[pyarrow]"),
    "period": DAYS.dt.to_period("D"),
    "zoned": DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
}


def fitted(X, y, model="linear", **settings):
    return FeatureSearch(model, "forward", n_features=1, cv=2, refit=True, n_jobs=1, **settings).fit(X, y)


@pytest.mark.parametrize("trained_on", list(SPELLINGS))
def test_dates_are_dates_in_any_form(trained_on, tmp_path):
    X = pd.DataFrame({"noise": RNG.normal(size=60), "day": SPELLINGS[trained_on]})
    search = fitted(X, t, run_dir=tmp_path)
    for one in (search, pickle.loads(pickle.dumps(search)), load_run(tmp_path)):
        for days in SPELLINGS.values():
            assert one.predict(days.to_frame("day")[7:8]) == pytest.approx([7.5])
    text = SPELLINGS["iso"].to_frame("day")
    assert search.score(text, t) == pytest.approx(1)
    assert pd.to_datetime(search.transform(text).day, utc=True).tolist() == SPELLINGS["zoned"].tolist()
    assert pa.types.is_timestamp(search.transform(pa.table(text))["day"].type)


def test_a_holdout_is_converted_too():
    X = pd.DataFrame({"day": DAYS})
    search = FeatureSearch("linear", "forward", cv=2, n_jobs=1)
    assert assess(search, X[:40], t[:40], holdout=(X[40:].astype(str), t[40:])).score == pytest.approx(1)


def test_numbers_as_text_are_numbers():
    search = fitted(pd.DataFrame({"x": t}), t)
    with pytest.warns(UserWarning, match="'oops' at row 2"):
        assert search.predict(pd.DataFrame({"x": ["1.5", 2, "oops"]})) == pytest.approx([1.5, 2, t.mean()])
    with pytest.raises(InputError, match=r"'x'.*'176 lb' at row 0"):
        search.predict(pd.DataFrame({"x": ["176 lb"]}))


OWN_MODEL = make_pipeline(
    make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [0])), LinearRegression()
)


@pytest.mark.parametrize("model", ["linear", OWN_MODEL], ids=["named", "own"])
def test_levels_are_matched(model):
    y = [1.5, 2.5, 5.0] * 20
    search = fitted(pd.DataFrame({"x": ["north", "south", "east"] * 20}), y, model)
    with pytest.warns(UserWarning, match=r"1 cell.*'west' at row 2"):
        assert search.predict(pd.DataFrame({"x": ["North", "east ", "west"]})) == pytest.approx([1.5, 5, 3])
    same = pd.DataFrame({"x": ["east"]}, index=[7])
    pd.testing.assert_frame_equal(search.transform(same), same)
    pd.testing.assert_frame_equal(search.transform(same.map(str.upper)), same)
    search = fitted(pd.DataFrame({"x": pd.Categorical([1, 2, 3] * 20)}), y, model)
    for cells in ([3.0, 1.0], ["3", "1.0"], pd.Categorical([3, 1], [3, 1])):
        assert search.predict(pd.DataFrame({"x": cells})) == pytest.approx([5, 1.5])


def test_boosting_gives_one_row_of_many_levels_what_it_gives_the_table():
    codes = np.arange(1200) % 300
    X = pd.DataFrame({"x": [f"level {code:03}" for code in codes]})
    search = fitted(X, codes + 0.5, "boosting")
    assert search.predict(X[299:300]) == pytest.approx([299.5], abs=15)


def test_rare_spellings_are_one_level_and_genotypes_are_not():
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "west")
    X = pd.DataFrame({"x": ["west"] * 28 + ["West", wide] + ["east"] * 30, "snp": ["AA", "Aa", "aa"] * 20})
    y = np.repeat(["u", "v"], 30)
    with pytest.warns(UserWarning, match="x: West as west"):
        search = FeatureSearch("linear", include=["x", "snp"], cv=2, refit=True).fit(X, y)
    assert search.estimator_[0].levels_ == {0: ["east", "west"], 1: ["AA", "Aa", "aa"]}
    assert search.predict(X).tolist() == y.tolist()


LABELS = {
    "integers": [10, 20, 30],
    "default": range(3),
    "tuples": pd.MultiIndex.from_product([["a"], range(3)]),
}


@pytest.mark.parametrize("labels", list(LABELS))
def test_labels_that_are_not_text_are_matched(labels):
    X = pd.DataFrame(RNG.normal(size=(60, 3)), columns=LABELS[labels])
    y, backwards = X.iloc[:, 0].to_numpy(), X.iloc[:, ::-1]
    for stages in (None, StandardScaler()):
        search = fitted(X, y, stages=stages)
        for new in (backwards, X.to_numpy()):
            assert search.predict(new) == pytest.approx(y)
        with pytest.raises(InputError, match="lacks the column"):
            search.predict(X.set_axis([7, 8, 9], axis=1))
    for one in (fitted(X, y), Ranker("anova", k=1).fit(X, y), Reducer("pca", n_components=1).fit(X)):
        assert np.asarray(one.transform(backwards)) == pytest.approx(np.asarray(one.transform(X)))
        with pytest.raises(InputError, match="lacks the column"):
            one.transform(X.set_axis([7, 8, 9], axis=1))


@pytest.mark.parametrize("model", ["xgboost", "logistic"])
def test_sparse_and_dense_rows_give_the_same_predictions(model):
    pytest.importorskip("sklearn" if model == "logistic" else model)
    X = RNG.poisson(0.7, (80, 1)).astype(float)
    y = X[:, 0] > 0
    forms = (X, sparse.csr_matrix(X))
    for trained_on in forms:
        search = fitted(trained_on, y, model)
        assert search.predict_proba(forms[0]) == pytest.approx(search.predict_proba(forms[1]))
        assert search.score(forms[0], y) == 1
