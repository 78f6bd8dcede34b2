from functools import partial

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics.pairwise import rbf_kernel

from featsift.rankers.embedded.svm_scaling import SvmScaling, radius_margin, span, validation
from tests.rankers.embedded.tables import design_of, linear, scores_of, top, xor


def test_mkl_weights_lie_on_the_simplex_and_leave_noise_out():
    values = scores_of("mkl", *linear()).values
    assert values.min() >= 0
    assert values.sum() == pytest.approx(1)
    assert values[:2].sum() > 0.8


@pytest.mark.parametrize(
    "criterion", [radius_margin, span, partial(validation, fold=(np.arange(40), np.arange(40, 60)))]
)
def test_gradients_by_the_scales_match_finite_differences(criterion):
    X, y = xor(60, 4)
    objective = partial(SvmScaling().objective, design_of(X, y), y, criterion)
    scales = np.array([0.7, 0.5, 0.3, 0.4])
    differences = [(objective(scales + h)[0] - objective(scales - h)[0]) / 2e-3 for h in 1e-3 * np.eye(4)]
    np.testing.assert_allclose(objective(scales)[1], differences, rtol=5e-3, atol=1e-5)


def test_the_span_counts_smoothed_leave_one_out_errors():
    X, y = xor(20, 3)
    K = rbf_kernel(X, gamma=0.2) + 10 * np.eye(20)  # so large a ridge that every row is a support vector
    margins = []
    for row in range(20):
        rest = np.delete(np.arange(20), row)
        system = np.block([[K[np.ix_(rest, rest)], np.ones((19, 1))], [np.ones((1, 19)), np.zeros((1, 1))]])
        margins.append(y[row] * np.r_[K[row, rest], 1] @ np.linalg.solve(system, np.r_[y[rest], 0]))
    assert span(K, y)[0] == pytest.approx(expit(-5 * np.array(margins)).sum())


@pytest.mark.parametrize("criterion", ["span", "validation"])
def test_the_other_criteria_find_xor(criterion):
    assert top(scores_of("svm-scaling", *xor(), criterion=criterion)) == {0, 1}
