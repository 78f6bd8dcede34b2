import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from featsift import Ranker
from featsift.rankers import relief_table
from tests.rankers.tables import order, scores


def plain_differences(X, categorical=()):
    """Shape (rows, rows, features)."""
    apart = abs(X[:, None] - X[None])
    ranges = np.nanmax(apart, axis=(0, 1))
    apart /= np.where(ranges > 0, ranges, 1)
    apart[:, :, list(categorical)] = np.sign(apart[:, :, list(categorical)])
    return np.where(np.isnan(apart), np.nanmean(apart, axis=(0, 1)), apart)


def plain_nearest(apart, row, among, k):
    among = among[among != row]
    return among[np.argsort(apart[row, among].sum(axis=1), kind="stable")[:k]]


def plain_relieff(apart, y, k):
    total = np.zeros(apart.shape[2])
    for row, own in enumerate(y):
        for label in np.unique(y):
            near = plain_nearest(apart, row, np.flatnonzero(y == label), k)
            if len(near):
                factor = -1 if label == own else np.mean(y == label) / np.mean(y != own)
                total += factor * apart[row, near].mean(axis=0)
    return total / len(y)


def test_the_four_row_example():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert scores("relieff", X, [0, 0, 1, 1], n_neighbors=1) == pytest.approx([1, -1])


@given(
    st.integers(0, 1000), st.integers(9, 70), st.integers(2, 4), st.sampled_from([np.array, sparse.csr_array])
)
def test_equal_to_brute_force_with_dense_sparse_and_incomplete_columns(seed, n_rows, n_classes, form):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 23)) * (rng.random((n_rows, 23)) < rng.choice([0.1, 1], 23))
    X[::5, 2], X[1, 2], X[:, 7] = np.nan, 1, 3
    y = np.r_[n_classes, np.arange(n_rows - 1) % n_classes]  # one class has a single row
    expected = plain_relieff(plain_differences(X), y, 3)
    assert scores("relieff", form(X), y, n_neighbors=3, task="classes") == pytest.approx(expected, abs=1e-6)


def test_equal_to_brute_force_with_categories_across_slabs(monkeypatch):
    monkeypatch.setattr(relief_table, "SLAB_COLUMNS", 3)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 12)), rng.integers(2, size=150)
    X[:, :4] = rng.integers(5, size=(150, 4))
    X[::7, 1] = np.nan
    frame = pd.DataFrame(X).astype(dict.fromkeys(range(4), "category"))
    expected = plain_relieff(plain_differences(X, range(4)), y, 10)
    assert scores("relieff", frame, y) == pytest.approx(expected, abs=1e-6)


def test_regression_follows_the_published_estimate():
    X = np.random.default_rng(0).normal(size=(130, 5))
    t = X[:, 0] * X[:, 1]
    apart = plain_differences(X)
    first = np.repeat(np.arange(130), 10)
    second = np.concatenate([plain_nearest(apart, row, np.arange(130), 10) for row in range(130)])
    target, feature = abs(t[first] - t[second]) / np.ptp(t), apart[first, second]
    both = target @ feature
    expected = both / target.sum() - (feature.sum(axis=0) - both) / (len(first) - target.sum())
    assert scores("relieff", X, t) == pytest.approx(expected, abs=1e-6)
    assert set(np.argsort(expected)[-2:]) == {0, 1}


@pytest.mark.parametrize("scaled", range(6))
def test_finds_xor_among_missing_values_whatever_the_scale(scaled):
    rng = np.random.default_rng(scaled)
    X = np.column_stack([rng.integers(2, size=(120, 2)), rng.normal(size=(120, 4))])
    y = X[:, 0] != X[:, 1]
    X[rng.random(X.shape) < 0.1] = np.nan
    X[:, scaled] *= 1000
    assert Ranker("relieff", k=2).fit(X, y).get_support(indices=True).tolist() == [0, 1]


def test_a_tall_table_is_sampled_and_keeps_its_rare_class():
    X = np.random.default_rng(0).normal(size=(200_000, 4))  # all distances would take 160 GB
    y = X[:, 2] > 3.5
    found = [scores("relieff", X, y, max_rows=300, random_state=seed) for seed in (None, 0, 1)]
    assert [one.argmax() for one in found] == [2, 2, 2]
    assert found[0].tolist() == found[1].tolist() != found[2].tolist()


def test_madelon(shared_data):
    table = pd.read_parquet(shared_data / "madelon_train.parquet")
    relevant = json.loads((shared_data / "madelon_relevant.json").read_text())
    ranker = Ranker("relieff", k=20).fit(table.drop(columns="target"), table.target)
    assert len(set(order(ranker)[:20]) & set(relevant)) >= 18
