import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from featsift.data.dataset import make_dataset
from featsift.data.prepare import Prepare

pytestmark = pytest.mark.filterwarnings("error")
each_form = pytest.mark.parametrize("form", [np.float32, pd.DataFrame, sparse.csc_matrix, sparse.csr_array])


def taken_as_missing(column, y=None, form=np.array):
    y = np.random.default_rng(1).normal(size=len(column)) if y is None else y
    values = make_dataset(form(column[:, None]), y).encoding().values(np.arange(1))[0]
    return np.flatnonzero(np.isnan(values) & ~np.isnan(column)).tolist()


@each_form
def test_slips_and_codes_are_outliers(form):
    rng = np.random.default_rng(0)
    for column, rows, wrong in [
        (rng.normal(size=300), [7], 40),
        (rng.normal(size=15), [7], 9999),
        (rng.normal(size=5000), [1, 2, 3], [9999, -999, 500]),
        (rng.normal(size=300), list(range(0, 300, 15)), -999),
        (rng.lognormal(size=300), [7], 9999),
        (rng.integers(1, 6, 300), [7, 8], 99),
        (rng.random(300) < 0.1, [7], 99),
        (rng.normal(1000, 1, 300), [7], 0),
        (np.where(rng.random(300) < 0.5, np.nan, rng.normal(size=300)), [7], 9999),
    ]:
        column = column.astype(float)
        column[rows] = wrong
        assert taken_as_missing(column, form=form) == rows


def test_long_tails_and_rare_values_are_no_outliers():
    rng = np.random.default_rng(0)
    shape = (300, 40)
    X = np.hstack(
        [
            rng.lognormal(0, 1.5, shape),
            rng.standard_t(3, shape),
            rng.negative_binomial(0.05, 0.1, shape),
            1000 * (rng.random(shape) < 0.01),
            rng.lognormal(0, 3, shape) * (rng.random(shape) < 0.01),
            rng.normal(size=shape) + 100 * (rng.random(shape) < 0.07),
        ]
    )
    assert not make_dataset(X, rng.normal(size=300)).cleaning.fenced.any()


def test_an_extreme_that_the_target_shares_is_true():
    column = np.random.default_rng(0).normal(size=100)
    column[:2] = 500, 600
    assert taken_as_missing(column, 3 * column) == []
    assert taken_as_missing(column, np.arange(100) < 3) == []
    assert taken_as_missing(column, np.arange(100) < 50) == [0, 1]


@each_form
@pytest.mark.parametrize("keep_sparse", [False, True])
def test_the_design_of_gaps_ticks_and_outliers(form, keep_sparse):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5)).round(2) + np.array([0, 0, 0, 0, 500])
    X[:5, 0] = X[:4, 1] = np.nan
    X[:, 2] = np.where(X[:, 2] > 0, 1, np.nan)
    X[9, 3], X[10, 4] = 9999, 0
    blank = np.where(np.isin(X, (9999, 0)) & (np.arange(5) > 2), np.nan, X)
    filled = np.where(np.isnan(blank), np.nanmean(blank, axis=0), blank)
    expected = np.column_stack([filled[:, 0], np.isnan(X[:, 0]), filled[:, 1], X[:, 2] == 1, filled[:, 3:]])
    given = form(X)
    prepare = Prepare(False, keep_sparse, make_dataset(given, np.arange(60) % 2).cleaning).fit(given)
    assert prepare.owner_.tolist() == [0, 0, 1, 2, 3, 4]
    np.testing.assert_allclose(sparse.csr_array(prepare.transform(given)).toarray(), expected, atol=1e-4)
    np.testing.assert_allclose(given.toarray() if sparse.issparse(given) else given, X, rtol=1e-6)
