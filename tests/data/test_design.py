import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from featsift.data.design import SparseColumns, standardised


def plain(column, shares):
    known = np.isfinite(column)
    centred = np.where(known, column - np.average(column[known], weights=shares[known]), 0) * np.sqrt(shares)
    return centred / np.linalg.norm(centred)


@given(st.integers(0, 1000))
def test_dense_and_sparse_columns_are_filled_centred_and_of_length_one(seed):
    rng = np.random.default_rng(seed)
    X, shares, vectors = (
        rng.normal(size=(3, 40)).clip(0),
        rng.dirichlet(np.ones(40)),
        rng.normal(size=(40, 2)),
    )
    X[0, :3] = np.nan
    expected, stored = (
        np.array([plain(one, shares) for one in X]),
        SparseColumns(sparse.csc_array(X.T), shares),
    )
    np.testing.assert_allclose(stored[0], expected[0], atol=1e-12)
    np.testing.assert_allclose(stored @ vectors, expected @ vectors, atol=1e-12)
    np.testing.assert_allclose(standardised(X, shares), expected, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-250, 1, 1e250])
def test_units_change_nothing_and_an_infinite_value_is_missing(unit):
    x = np.array([np.inf, 0, 1, 5, -2])
    np.testing.assert_allclose(standardised(x[None] * unit)[0], plain(x, np.full(5, 0.2)), atol=1e-12)


def test_constants_become_exactly_zero():
    columns = np.array([[9, 0.1, 0.1, np.nan], [np.nan] * 4, [0.3, 0.1 + 0.2, 0.3, 0.3], [5, 0, 0, 0]])
    assert not standardised(columns, np.array([0, 0.1, 0.2, 0.7])).any()
