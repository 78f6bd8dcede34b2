import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from featsift.data.dataset import make_dataset
from featsift.data.leaks import leaking_columns
from featsift.data.screening import unusable_columns

pytestmark = pytest.mark.filterwarnings("error")


def test_what_is_set_aside_and_what_is_not():
    count = np.arange(100)
    unusable = {
        "same": (np.ones(100), "constant"),
        "word": (["a"] * 100, "constant"),
        "nothing": (np.full(100, np.nan), "empty"),
        "code": ([f"C{index}" for index in count], "an identifier"),
        "PatientID": (count * 37, "an identifier"),
        "index": (count, "an identifier"),
        "remark": ([f"seen on day {index}" for index in count], "free text"),
    }
    usable = {
        "year": 1900 + count,
        "dose": count + 1,
        "atomic number": count + 1,
        "lipid": count * 3,
        "store_id": count % 5,
        "late change": count == 99,
        "ticked": ["yes", None] * 50,
        "tick box": [1, np.nan] * 50,
        "late blank": [1] * 99 + [np.nan],
        "ticked true": pd.array([True, None] * 50, dtype="boolean"),
        "day": pd.date_range("2024-01-01", periods=100),
    }
    frame = pd.DataFrame({name: values for name, (values, _) in unusable.items()} | usable)
    assert unusable_columns(frame, list(frame)) == dict(enumerate(why for _, why in unusable.values()))


@given(arrays(np.float32, (40, 6), elements=st.sampled_from([0, 1, np.nan])))
def test_constant_columns_in_every_form(X):
    names = list("abcdef")
    expected = [at for at in range(6) if pd.Series(X[:, at]).nunique(dropna=False) < 2]
    assert list(unusable_columns(X, names)) == list(unusable_columns(pd.DataFrame(X), names)) == expected
    X = np.nan_to_num(X)
    assert (
        list(unusable_columns(sparse.csc_matrix(X), names)) == np.flatnonzero(np.ptp(X, axis=0) == 0).tolist()
    )


def test_leaks_into_classes():
    random = np.random.default_rng(0)
    y = random.random(3000) < 0.05
    frame = pd.DataFrame(random.normal(size=(3000, 200))).assign(
        useful=y + random.normal(size=3000) / 2,
        refund=y * random.lognormal(size=3000),
        closed=np.where(y, random.normal(size=3000), np.nan),
        reason=np.where(y, random.choice(["a", "b"], 3000), "c"),
    )
    assert leaking_columns(make_dataset(frame, y)) == ["refund", "closed", "reason"]
    assert leaking_columns(make_dataset(sparse.csc_matrix(frame.iloc[:, :202].to_numpy()), y)) == ["x201"]


def test_leaks_into_a_regression_target():
    random = np.random.default_rng(0)
    y = random.normal(size=300)
    frame = pd.DataFrame(random.normal(size=(300, 50))).assign(
        useful=y + random.normal(size=300) / 2, price=np.exp(3 * y), band=(y * 5).round().astype(str)
    )
    assert leaking_columns(make_dataset(frame, y)) == ["price", "band"]


@pytest.mark.parametrize("y", [[0, 1] * 5, [0] * 28 + [1] * 2, np.arange(8) / 3, [0] * 28 + [0.5, 1.5]])
def test_no_alarm_by_chance_on_a_tiny_wide_table(y):
    X = np.random.default_rng(0).normal(size=(len(y), 20_000))
    assert leaking_columns(make_dataset(X, y)) == []
