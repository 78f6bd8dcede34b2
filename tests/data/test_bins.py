import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from featsift.data.bins import binned_block, dense_bins, quantile_bins, target_tertiles
from featsift.data.dataset import make_dataset
from featsift.data.encoding import Encoding


def test_bins_are_even_and_keep_rare_values_apart():
    bins = quantile_bins(np.array([np.arange(100.0), np.arange(100) < 3, np.arange(100) >= 3]), 10)
    assert np.bincount(bins[0]).tolist() == [10] * 10
    assert [len(set(row)) for row in bins[1:]] == [2, 2]


@given(st.integers(0, 1000), st.sampled_from([np.asarray, sparse.csc_array]))
def test_equal_values_go_to_the_quantile_of_their_middle_rank(seed, form):
    x = np.append(np.random.default_rng(seed).normal(size=50).round(1).clip(0), [-1, -2, -3, -4, -5, np.nan])
    quantiles = (2 * stats.rankdata(x[:-1]) - 1) * 4 // (2 * 55)
    found = binned_block(Encoding(form(x[:, None])), np.arange(1), 4).column(0, 56)
    assert found.tolist() == [*np.unique(quantiles, return_inverse=True)[1], 4]


def test_levels_are_numbered_commonest_first_beside_numbers():
    frame = pd.DataFrame({"level": ["a", "b", "b", "b", None, None], "number": [6, 5, 4, 3, 2, 1]})
    assert dense_bins(Encoding(frame), np.arange(2), 2).tolist() == [[2, 0, 0, 0, 1, 1], [1, 1, 1, 0, 0, 0]]


@pytest.mark.parametrize(
    ("y", "expected"), [(range(7), [0, 0, 0, 1, 1, 2, 2]), ([1, 5, 5, 5, 5, 5, 9], [0, 1, 1, 1, 1, 1, 2])]
)
def test_tertiles_keep_a_common_value_apart(y, expected):
    assert target_tertiles(make_dataset(np.eye(7), list(y), task="regression")).tolist() == expected
