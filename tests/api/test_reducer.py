"""The contract that every registered reducer keeps."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import estimator_checks

from featsift import Reducer
from featsift.errors import InputError
from featsift.reducers import REDUCERS, numeric

SETTINGS = {
    "genetic-programming": {"population": 20, "generations": 2},
    "fuse-construction": {"iterations": 20},
    "propositionalisation": {
        "key": 0,
        "table": pd.DataFrame({"x0": [0, 0, 1], "0": [0, 1, 1], "paid": [1, 2, 4], "by": list("aba")}),
    },
}
each_method = pytest.mark.parametrize("method", list(REDUCERS))


def make(method, **more):
    return Reducer(method, **SETTINGS.get(method, {}), **more)


def messy(n_rows=60):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(4, size=(n_rows, 3)), columns=["x0", "net pay", "age"])
    X = X.assign(x0=np.arange(n_rows) % 3, kind=rng.choice(list("uvw"), n_rows), same=7, empty=np.nan)
    y = X["age"] * (X["kind"] == "v")
    X.loc[::7, "net pay"] = X.loc[::9, "kind"] = np.nan
    return X, y


def check_weights_change_nothing_but_warn(reducer):
    """The manual's promise for a method without weights, where scikit-learn's is that they repeat rows."""
    X, _ = messy()
    with pytest.warns(UserWarning, match=f"{reducer.method} cannot use weights"):
        weighted = clone(reducer).fit(X, sample_weight=np.arange(len(X)) % 4).transform(X)
    pd.testing.assert_frame_equal(pd.DataFrame(weighted), pd.DataFrame(clone(reducer).fit(X).transform(X)))


@pytest.mark.filterwarnings("ignore:.*(cannot use weights|falls into|ignores n_components)")
@estimator_checks.parametrize_with_checks([make(method) for method in REDUCERS])
def test_scikit_learn_checks(estimator, check):
    repeats_rows = check.func.__name__.startswith("check_sample_weight_equivalence")
    if repeats_rows and not REDUCERS.load(estimator.method).uses_weights:
        check = check_weights_change_nothing_but_warn
    check(estimator)


@each_method
@pytest.mark.filterwarnings("error")
def test_maps_new_rows_of_a_messy_frame_and_survives_skops(method, monkeypatch):
    X, y = messy()
    reducer = make(method).fit(X[:50], y[:50])
    new = X[50:].assign(kind=["u", "unseen"] * 5)
    mapped = pd.DataFrame(reducer.transform(new))
    names = reducer.get_feature_names_out()
    assert mapped.shape == (10, len(set(names)))
    keeps_missing = method in ("propositionalisation", "log-cpm", "clr", "snv")
    assert keeps_missing or np.isfinite(mapped).all(axis=None)
    pd.testing.assert_frame_equal(pd.DataFrame(clone(reducer).fit(X[:50], y[:50]).transform(new)), mapped)

    stored = skops.io.dumps(reducer)
    types = skops.io.get_untrusted_types(data=stored)
    assert {name.partition(".")[0] for name in types} <= {"featsift", "sklearn", "numpy", "scipy"}
    loaded = skops.io.loads(stored, trusted=types)
    monkeypatch.setattr(numeric, "BLOCK_CELLS", 1)
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.transform(new)), mapped)
    framed = loaded.set_output(transform="pandas").transform(new)
    assert (list(framed.columns), list(framed.index)) == (list(names), list(new.index))


@each_method
def test_sparse_input_gives_the_dense_answer(method):
    X = np.random.default_rng(0).normal(size=(40, 5)).clip(0)
    dense, thin = (make(method).fit_transform(form, X[:, 1] * X[:, 2]) for form in (X, sparse.csr_array(X)))
    np.testing.assert_allclose(
        np.abs(dense), np.abs(thin.toarray() if sparse.issparse(thin) else thin), atol=1e-6
    )


@each_method
def test_defaults_fit_a_tiny_table(method):
    assert len(make(method).fit_transform([[0, 1], [2, 5], [3, 3]], [0.5, 1, 3])) == 3


@pytest.mark.parametrize(
    ("reducer", "message"),
    [
        (Reducer("pcb"), "Unknown reducer"),
        (Reducer("isomap", n_neighbours=3), "Did you mean 'n_neighbors'"),
        (Reducer(n_components=0), "whole number"),
        (Reducer(random_state=-1), "random_state"),
        (Reducer("random-projection", n_components=9), "at most 8"),
        (Reducer("genetic-programming"), "requires y"),
        (Reducer("propositionalisation"), "needs the setting 'key'"),
    ],
)
def test_bad_settings(reducer, message):
    with pytest.raises(InputError, match=message):
        reducer.fit(messy()[0])


def test_bad_columns_are_named():
    X, _ = messy()
    with pytest.raises(InputError, match="'age' holds infinite"):
        Reducer().fit(X.assign(age=np.inf))
    with pytest.raises(InputError, match="'age' held numbers"):
        Reducer().fit(X).transform(X.assign(age="old"))
