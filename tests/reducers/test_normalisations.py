"""log-cpm, clr and snv, against their formulas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from featsift import FeatureSearch, Reducer
from featsift.data.matrix import dense
from featsift.errors import InputError

FORMULAS = {
    "log-cpm": lambda X: np.log2(1 + 1e6 * X / X.sum(axis=1, keepdims=True)),
    "clr": lambda X: np.log(X / stats.gmean(X, axis=1, keepdims=True)),
    "snv": lambda X: stats.zscore(X, axis=1, ddof=1),
}
each = pytest.mark.parametrize("method", FORMULAS)


def counts(seed=0, least=1):
    return np.random.default_rng(seed).integers(least, 30, (40, 12))


@each
@given(st.integers(0, 1000))
def test_a_rows_scale_and_its_storage_do_not_matter(method, seed):
    X = counts(seed, least=0)
    reducer = Reducer(method).fit(X)
    for other in (X * np.arange(1, 41)[:, None], sparse.csr_matrix(X), X.astype(np.uint8)):
        assert dense(reducer.transform(other)) == pytest.approx(reducer.transform(X))
    assert reducer.transform(counts(seed)) == pytest.approx(FORMULAS[method](counts(seed)))


@each
def test_gaps_stay_and_an_empty_row_is_zero(method):
    X = counts().astype(float)
    X[0, 0], X[1] = np.nan, 0
    result = Reducer(method).fit_transform(X)
    assert np.argwhere(np.isnan(result)).tolist() == [[0, 0]]
    assert result[0, 1:] == pytest.approx(FORMULAS[method](X[:1, 1:])[0])
    assert result[1] == pytest.approx(0)


@each
def test_as_a_stage_it_keeps_the_names_and_leaves_covariates_alone(method):
    genes = counts()
    X = pd.DataFrame(genes).add_prefix("g")
    X.insert(0, "age", np.linspace(-1, 1, 40))
    X.insert(5, "site", pd.Categorical(list("ab") * 20))
    normalised = FORMULAS[method](genes)
    search = FeatureSearch("linear", "forward", Reducer(method), n_features=2, include=["age"], n_jobs=1)
    search.fit(X, X.age + normalised[:, 7])
    assert search.get_feature_names_out().tolist() == ["age", "g7"]
    assert np.asarray(search.transform(X)) == pytest.approx(np.column_stack([X.age, normalised[:, 7]]))
    assert Reducer(method, skip="age").fit_transform(X).site.tolist() == X.site.tolist()


def test_log_cpm_keeps_zeros():
    X = sparse.csr_matrix(counts(least=0))
    assert Reducer("log-cpm", skip=[3]).fit_transform(X).nnz == X.nnz


@pytest.mark.parametrize("method", ["log-cpm", "clr"])
def test_negative_values_are_refused_and_a_size_is_ignored(method):
    with pytest.raises(InputError, match="Negative values in data: 'x2'"):
        Reducer(method).fit(counts() * np.where(np.arange(12) == 2, -1, 1))
    with pytest.warns(UserWarning, match="ignores n_components"):
        Reducer(method, n_components=2).fit(counts())
