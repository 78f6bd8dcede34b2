"""The penalties that are chosen by cross-validation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from featsift import Ranker
from featsift.rankers.embedded.base import sparsest_good
from featsift.rankers.embedded.design import ClassDesign
from featsift.rankers.embedded.sparse_svms import costs_to_try, solve_l1_svm
from tests.rankers.embedded.tables import design_of, noisy_linear, scores_of


@pytest.mark.parametrize(
    ("name", "fixed"), [("l1-svm", "C"), ("fsv", "C"), ("arom", "C"), ("grafting", "alpha")]
)
def test_the_default_keeps_the_causes_and_not_the_noise(name, fixed):
    X, y = noisy_linear(600 if name == "arom" else 150, 20)
    kept = scores_of(name, X, y).kept
    assert kept[:2].all()
    assert kept.sum() <= (3 if name == "l1-svm" else 2)
    assert scores_of(name, X, y, **{fixed: 1 if fixed == "C" else 0.01}).kept.sum() > kept.sum()


@given(st.integers(0, 1000))
def test_misordering_is_one_less_the_auc_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    outputs, y, weights = rng.integers(6, size=20), np.arange(20) % 3 - 1.5, rng.random(20)
    expected = 1 - roc_auc_score(y > 0, outputs, sample_weight=weights)
    assert ClassDesign.held_out_error(outputs, y, weights)[0] == pytest.approx(expected)


def test_its_standard_error_is_the_spread_over_samples():
    rng, y = np.random.default_rng(0), np.where(np.arange(100) < 30, 1.0, -1.0)
    losses, parts = zip(
        *(ClassDesign.held_out_error(rng.normal(y / 2), y, np.ones(100)) for _ in range(400)), strict=True
    )
    assert np.linalg.norm(parts, axis=1).mean() == pytest.approx(np.std(losses), rel=0.1)


@pytest.mark.parametrize("classes", [True, False])
def test_the_first_setting_within_a_standard_error_wins_and_the_path_is_left_early(classes):
    X, y = noisy_linear(300, 2)
    design = design_of(X, y if classes else X.sum(axis=1) + y)
    models, taken = np.array([[0, 0], [1, 0], [1, 0.95], [1, 1], [1, 1], [1, 1], [1, 1.0]]), []

    def path(X, y, weights):
        assert len(X) == 200
        return (taken.append(number) or w for number, w in enumerate(models))

    assert sparsest_good(design, design.targets[0], 2.0 ** np.arange(7), path, 3, 0) == 4
    assert max(taken) < 6


def test_the_costs_begin_where_the_model_is_still_empty():
    X, y = noisy_linear()
    first, *_, fourth = costs_to_try(X, y, np.ones(80))[:4]
    assert not solve_l1_svm(X, y, np.full(80, first / 1.5), np.ones(6)).w.any()
    assert solve_l1_svm(X, y, np.full(80, fourth), np.ones(6)).w.any()


def test_med_leaves_the_size_to_cross_validation_if_no_feature_is_likely_on():
    X, y = noisy_linear(200, 8)
    assert scores_of("med", X, y).kept is None
    assert Ranker("med").fit(X, y).get_support(indices=True).tolist() == [0, 1]
