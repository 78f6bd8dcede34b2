import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_selection import RFE
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

from featsift.errors import InputError
from featsift.rankers.embedded.elimination import Fspp, KernelSvmRfe, SvmRfe
from featsift.rankers.embedded.svm import LinearSvms
from featsift.rankers.protocol import Context
from tests.rankers.embedded.tables import design_of, noisy_linear, order_of, scores_of, standardised, top, xor


@pytest.mark.parametrize("step", [1, 3])
def test_svm_rfe_is_scikit_learns(step):
    X, y = noisy_linear(80, 13)
    theirs = RFE(SVC(kernel="linear"), n_features_to_select=1, step=step).fit(standardised(X), y).ranking_
    assert (np.diff(theirs[order_of(scores_of("svm-rfe", X, y, step=step))]) >= 0).all()


# On the Gram matrix the intercept is free, which LinearSVC nears with a large constant column.
@pytest.mark.parametrize(
    ("width", "store", "constant"), [(5, np.array, 1), (90, np.array, 100), (90, sparse.csc_matrix, 1)]
)
def test_every_squared_hinge_solver_gives_linear_svcs_weights(width, store, constant):
    X, y = noisy_linear(60, width)
    design = design_of(X, y)
    svms = LinearSvms(design, design.targets, 0.1, "squared-hinge")
    for columns in (np.arange(width), np.arange(width - 2)):  # the second fit starts from the first
        theirs = (
            LinearSVC(C=0.1, dual=False, tol=1e-8, intercept_scaling=constant)
            .fit(design.X[:, columns], y)
            .coef_
        )
        np.testing.assert_allclose(svms.weights(store(design.X[:, columns])), theirs, atol=5e-3)


def test_ridge_stands_in_for_a_regression_target():
    X, _ = noisy_linear()
    assert order_of(scores_of("svm-rfe", X, X @ [1, 6, 2, 5, 3, 4], loss="squared-hinge")) == [
        1,
        3,
        5,
        4,
        2,
        0,
    ]


def test_without_scaling_units_matter():
    X, y = noisy_linear()
    X[:, 0] /= 1000
    assert 0 in top(scores_of("svm-rfe", X, y))
    assert 0 not in top(scores_of("svm-rfe", X, y, scale=False), 4)


@given(st.integers(1, 12), st.sampled_from([None, 0.3, 0.9, 5]))
def test_stopping_early_keeps_the_same_features(wanted, step):
    X, y = noisy_linear(30, 12)
    early = scores_of("svm-rfe", X, y, step=step, context=Context(wanted=wanted))
    assert top(early, wanted) == top(scores_of("svm-rfe", X, y, step=step), wanted)


def test_the_default_step_is_geometric_and_then_one():
    sizes = []

    class Counting(SvmRfe):
        def importance(self, design, context):
            return lambda columns: sizes.append(len(columns)) or np.ones(len(columns))

    scores = Counting().score_design(design_of(*noisy_linear(10, 20_000)), Context())
    assert sizes[:3] == [20_000, 16_000, 12_800]
    assert sizes[-63:] == list(range(64, 1, -1))
    assert order_of(scores) == list(range(20_000))


def test_a_step_is_a_count_or_a_share():
    with pytest.raises(InputError, match="whole number"):
        SvmRfe(step=2.5)


def test_with_a_linear_kernel_the_change_is_half_the_squared_weight():
    design = design_of(*noisy_linear())
    changes = KernelSvmRfe(kernel="linear").importance(design, Context())(np.arange(6))
    w = SVC(kernel="linear").fit(design.X, design.targets[0]).coef_[0]
    np.testing.assert_allclose(changes, w**2 / 2, atol=2e-3)


def test_the_rbf_change_is_that_of_leaving_the_column_out():
    design = design_of(*xor(80))
    svm = SVC(gamma=1 / 6).fit(design.X, design.targets[0])
    a, vectors = svm.dual_coef_[0], svm.support_vectors_
    expected = [
        a @ (rbf_kernel(vectors, gamma=1 / 6) - rbf_kernel(np.delete(vectors, j, 1), gamma=1 / 6)) @ a / 2
        for j in range(6)
    ]
    np.testing.assert_allclose(
        KernelSvmRfe().importance(design, Context())(np.arange(6)), expected, atol=0.02
    )


@pytest.mark.parametrize("disturb", ["permute", "zero"])
def test_fspp_gives_a_constant_column_nothing(disturb):
    X, y = xor()
    design = design_of(X, y)
    design.X[:, 5] = X[:, 5] = 0
    assert Fspp(disturb=disturb).importance(design, Context())(np.arange(6))[5] == pytest.approx(0, abs=1e-12)
    scores = scores_of("fspp", X, y, disturb=disturb)
    assert scores.values[5] == 0
    assert top(scores) == {0, 1}
