"""The weighted sample that stands in for a tall table."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featsift.data.dataset import make_dataset
from featsift.data.sampling import weighted_rows


def weighted_sample(data, size, seed):
    rows, weights = weighted_rows(data, np.arange(data.n_rows), size, seed)
    return replace(data.rows(rows), weights=weights)


def table(sizes, weights=None):
    y = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    return make_dataset(np.arange(len(y))[:, None], y, task="classes", weights=weights)


def test_a_rare_class_is_kept_whole_and_weighted_back_to_its_share():
    sample = weighted_sample(table([9900, 100]), 500, seed=0)
    assert np.bincount(sample.y).tolist() == [400, 100]
    assert np.average(sample.y, weights=sample.weights) == pytest.approx(0.01)
    assert sample.weights.mean() == pytest.approx(1)


def test_common_classes_keep_their_proportions_and_need_no_weights():
    sample = weighted_sample(table([6000, 4000]), 500, seed=0)
    assert np.bincount(sample.y).tolist() == [300, 200]
    assert sample.weights is None


def test_the_users_weights_are_kept_and_rows_without_weight_are_not_drawn():
    weights = np.arange(1000) % 3
    sample = weighted_sample(table([500, 500], weights), 100, seed=0)
    assert sample.weights.tolist() == weights[sample.X[:, 0]].tolist()
    assert sample.weights.all()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 80), min_size=2, max_size=4), st.integers(4, 100), st.integers(0, 50))
def test_samples_are_nested_in_order_and_have_every_class(sizes, n_rows, more):
    data = table(sizes)
    small, large = (weighted_sample(data, size, seed=1) for size in (n_rows, n_rows + more))
    assert small.n_rows == min(n_rows, data.n_rows)
    assert (np.diff(small.X[:, 0]) > 0).all()
    assert set(small.X[:, 0]) <= set(large.X[:, 0])
    assert set(small.y) == set(data.y)
