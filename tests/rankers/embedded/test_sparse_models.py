import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold

from featsift.rankers.embedded.bayes_linear import Med
from featsift.rankers.embedded.sparse_svms import Fsv, solve_l1_svm
from featsift.stats.glm import LogisticLoss, Loss, logistic_outputs, ridge_fit
from featsift.stats.lasso import L1Problem, descend
from tests.rankers.embedded.tables import linear, noisy_linear, order_of, scores_of, standardised


def test_lasso_ranks_by_entry_into_the_path():
    X, y = load_diabetes(return_X_y=True)
    order = order_of(scores_of("lasso", X, y, alpha=1e-4))
    assert order[:5] == [2, 8, 3, 6, 1]
    assert order == list(linear_model.lars_path(standardised(X), y - y.mean())[1])
    assert order_of(scores_of("lasso", X, y))[:5] == [2, 8, 3, 6, 1]


def test_an_orthogonal_design_is_soft_thresholded():
    X, y = noisy_linear()
    X = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(len(y))
    plain = X.T @ y / len(y)
    w = L1Problem(X, Loss(y, np.ones(len(y)))).optimum(0.1).w
    np.testing.assert_allclose(w, np.sign(plain) * np.maximum(np.abs(plain) - 0.1, 0), atol=1e-7)


def test_the_penalty_is_that_of_lasso_cv():
    X, y = noisy_linear(100, 30)
    problem, folds = L1Problem(X, Loss(y, np.ones(100))), list(KFold(5).split(X))
    theirs = linear_model.LassoCV(alphas=problem.penalties(), cv=folds).fit(X, y)
    assert problem.cross_validated_penalty(folds) == pytest.approx(theirs.alpha_)


@pytest.mark.parametrize("stored_sparse", [False, True])
def test_one_descent_solves_a_weighted_lasso(stored_sparse):
    X, y = noisy_linear()
    X, weights = np.maximum(X, 0), np.linspace(0, 2 / 80, 80)
    if stored_sparse:
        csc = sparse.csc_matrix(X)
        arrays = csc.data, csc.indices, csc.indptr.astype(np.int64)
    else:
        arrays = X.ravel(order="F"), None, np.arange(7) * 80
    w = np.zeros(6)
    outputs = descend(*arrays, np.arange(6), weights * y, weights, w, 0.03, 1e-12)
    theirs = linear_model.Lasso(0.03, tol=1e-12).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(w, theirs.coef_, atol=1e-8)
    np.testing.assert_allclose(outputs, theirs.predict(X), atol=1e-8)


@given(st.integers(0, 1000), st.integers(2, 60), st.floats(0.01, 0.3))
def test_logistic_weights_meet_the_optimality_conditions(seed, width, penalty):
    X, y = noisy_linear(40, width, seed)
    fit = L1Problem(X, LogisticLoss(y, np.ones(40))).optimum(penalty)
    residuals = y * expit(-y * (X @ fit.w + np.mean(fit.outputs - X @ fit.w))) / 40
    slopes = X.T @ residuals
    assert abs(residuals.sum()) < 1e-6
    assert np.abs(slopes).max() <= penalty + 1e-6
    np.testing.assert_allclose(slopes[fit.w != 0], penalty * np.sign(fit.w[fit.w != 0]), atol=1e-6)


def test_grafting_and_l1_logistic_end_at_scikit_learns_weights():
    X, y = noisy_linear(100, 20)
    theirs = linear_model.LogisticRegression(l1_ratio=1, solver="saga", tol=1e-9, max_iter=9999)
    expected = np.abs(theirs.fit(standardised(X), y).coef_[0])
    assert (expected == 0).any()
    for scores in (scores_of("grafting", X, y, alpha=0.01), scores_of("l1-logistic", X, y, C=1)):
        np.testing.assert_allclose(scores.values * scores.kept, expected, atol=1e-4)


def test_adding_columns_as_needed_reaches_the_whole_programs_optimum():
    X, y = noisy_linear(30, 700)
    signed = y[:, None] * X
    whole = linprog(np.r_[np.ones(1430), 0, 0], -np.c_[signed, -signed, np.eye(30), y, -y], -np.ones(30))
    ours = solve_l1_svm(X, y, np.ones(30), np.ones(700))
    assert np.abs(ours.w).sum() + ours.loss == pytest.approx(whole.fun)
    np.testing.assert_allclose(ours.w, whole.x[:700] - whole.x[700:1400], atol=1e-6)


def test_fsvs_objective_never_rises():
    X, y = noisy_linear(50, 30)
    solutions = list(Fsv().solutions(X, y, np.ones(50)))
    objectives = [(1 - np.exp(-5 * np.abs(each.w))).sum() + each.loss for each in solutions]
    assert np.diff(objectives).max() < 1e-8
    assert objectives[-1] < objectives[0]
    assert np.count_nonzero(solutions[-1].w) < np.count_nonzero(solutions[0].w)


@pytest.mark.parametrize(("name", "settings"), [("arom", {}), ("ard", {}), ("med", {"c": 10})])
def test_most_noise_is_not_kept(name, settings):
    kept = scores_of(name, *linear(200, 20), **settings).kept
    assert kept[:2].all()
    assert kept.sum() <= 10


@pytest.mark.parametrize("width", [5, 50])
def test_ards_posterior_is_laplaces(width):
    X, y = noisy_linear(30, width)
    precisions = np.linspace(0.5, 5, width)
    w, variances = ridge_fit(X, LogisticLoss(y, np.ones(30)), precisions, np.zeros(width))
    wrong = expit(-y * (X @ w))
    np.testing.assert_allclose(X.T @ (y * wrong), precisions * w, atol=1e-6)
    hessian = X.T * (wrong * (1 - wrong)) @ X + np.diag(precisions)
    np.testing.assert_allclose(variances, np.linalg.inv(hessian).diagonal(), rtol=1e-3)


def test_med_with_a_sure_prior_switches_everything_on():
    assert (Med(prior=1).activity(np.array([0.0, 0.1, 50.0])) == 1).all()
    assert scores_of("med", *linear(), prior=1).kept.all()


def test_meds_multipliers_maximise_the_dual():
    X, y = noisy_linear(40)

    def dual(multipliers):
        W = X.T @ (multipliers * y)
        return (multipliers + np.log(1 - multipliers / 10)).sum() - np.log(
            0.99 + 0.01 * np.exp(W**2 / 2)
        ).sum()

    best = Med(c=10).multipliers(X, y, np.ones(40))
    assert abs(best @ y) < 1e-3
    moves = [np.eye(40)[i] - y[i] * y[j] * np.eye(40)[j] for i in range(40) for j in range(40) if i != j]
    trials = [best + 0.01 * move for move in moves]
    assert max(dual(trial) for trial in trials if trial.min() >= 0) < dual(best) + 1e-6


def test_arom_does_not_collapse_on_a_wide_table():
    scores = scores_of("arom", *linear(80, 3000))
    assert scores.kept[:2].all()
    assert scores.kept.sum() < 20


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_the_compiled_logistic_fit_is_the_plain_one_even_if_the_classes_separate(noise):
    rng = np.random.default_rng(0)
    columns, weights = np.vstack([np.ones(60), rng.normal(size=(7, 60))]), rng.exponential(size=60)
    y, precisions = np.sign(columns[1] + noise * rng.normal(size=60)), np.r_[1e-9, np.ones(7)]
    plain = ridge_fit(columns.T, LogisticLoss(y, weights), precisions, np.zeros(8))[0] @ columns
    assert logistic_outputs(columns, y, weights, precisions) == pytest.approx(plain, abs=1e-6)
