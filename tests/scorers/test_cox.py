"""The Cox model, its compiled scorer and concordance, against their definitions and scikit-survival."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featsift import FeatureSearch, assess
from featsift.data.dataset import make_dataset
from featsift.data.folds import make_folds
from featsift.data.prepare import Prepare
from featsift.data.ragged import Ragged
from featsift.data.target import SurvivalTarget, survival_values
from featsift.errors import InputError
from featsift.models import MODELS, cox
from featsift.models.cox import Cox
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.choice import choose_scorer
from featsift.scorers.general import GeneralScorer
from featsift.scorers.protocol import Subsets
from featsift.stats.concordance import concordance
from featsift.stats.cox_likelihood import hazards_at, ordered_design, risk_sets, whiten

each_ties = pytest.mark.parametrize("ties", ["breslow", "efron"])


def cohort(seed, n_rows=60, n_columns=5):
    """Column 1 raises the hazard and column 3 lowers it. Many times tie."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    time = rng.exponential(size=n_rows) * np.exp(X[:, 3] - X[:, 1])
    return X, survival_values(rng.random(n_rows) < 0.7, time.round(1), ("died", "years"))


def by_definition(X, y, weights, risks, ties):
    """The log partial likelihood, its gradient and the information, one risk set at a time."""
    value, score, information = 0.0, 0.0, 0.0
    for time in np.unique(y["years"][y["died"] & (weights > 0)]):
        dead = y["died"] & (y["years"] == time) & (weights > 0)
        value, score = value + weights[dead] @ risks[dead], score + weights[dead] @ X[dead]
        for tied in range(dead.sum()):
            counts = weights * ((y["years"] >= time) - (ties == "efron") * dead * tied / dead.sum())
            rows, weight = counts > 0, weights[dead].mean()
            log_total = logsumexp(risks[rows], b=counts[rows])
            shares = counts[rows] * np.exp(risks[rows] - log_total)
            mean = shares @ X[rows]
            value, score = value - weight * log_total, score - weight * mean
            information += weight * (shares * (X[rows] - mean).T) @ (X[rows] - mean)
    return value, score, information


@each_ties
@given(seed=st.integers(0, 999), spread=st.sampled_from([0.0, 1.0, 1000.0]))
def test_the_likelihood_and_its_derivatives_follow_their_definitions(ties, seed, spread):
    X, y = cohort(seed, 25)
    weights, risks = np.random.default_rng(seed).choice([0, 0.5, 1, 3], 25), spread * X[:, 0]
    sets = risk_sets(SurvivalTarget(y), weights, ties == "efron")
    (value, hazards), design = hazards_at(sets, risks), ordered_design(sets, X)
    white = np.empty((5, len(hazards.spread)))
    whiten(sets, hazards, design, white)
    ours = value, design @ hazards.residuals, white @ white.T
    for found, expected in zip(ours, by_definition(X, y, weights, risks, ties), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


@each_ties
@pytest.mark.parametrize(("n_columns", "alpha"), [(5, 0.0), (5, 0.1), (70, 1.0)])
def test_coefficients_and_concordance_are_scikit_survivals(ties, n_columns, alpha):
    peer = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis(alpha, ties=ties, tol=1e-13)
    (X, y), fresh = cohort(0, 60, n_columns), cohort(1, 60, n_columns)
    X = X * np.linspace(0.1, 10, n_columns) + 1
    ours = Cox(alpha, ties).fit(X, y)
    np.testing.assert_allclose(ours.coef_, peer.fit(X, y).coef_, atol=1e-8)
    assert ours.score(*fresh) == pytest.approx(peer.score(*fresh), abs=1e-12)


def test_a_weight_counts_as_that_many_rows():
    X, y = cohort(0)
    counts = np.arange(60) % 4
    weighted, repeated = Cox().fit(X, y, counts), Cox().fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-10)
    assert weighted.score(X, y, counts) == pytest.approx(
        repeated.score(X.repeat(counts, axis=0), y.repeat(counts))
    )


@pytest.mark.filterwarnings("error")
def test_separation_is_survived_with_the_ridge_and_reported_without():
    X, y = cohort(0)
    X[:, 0] = -y["years"]
    coef = Cox().fit(X, y).coef_
    score = by_definition(X, y, np.ones(60), X @ coef, "breslow")[1]
    np.testing.assert_allclose(score, 0.1 * coef, atol=1e-7)
    for separating in (X[:, :1], ~y["died"][:, None], cohort(0, 60, 80)[0]):
        with pytest.warns(ConvergenceWarning, match="raise alpha"):
            Cox(alpha=0).fit(separating, y)


@pytest.mark.filterwarnings("error")
def test_constant_and_repeated_columns_change_no_risk():
    X, y = cohort(0)
    padded = np.column_stack([np.full(60, 0.1), X, X[:, 1] - X[:, 2]])
    np.testing.assert_allclose(Cox(0).fit(padded, y).predict(padded), Cox(0).fit(X, y).predict(X), atol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_large_table_gets_the_same_coefficients_by_another_solver(monkeypatch, form):
    X, y = cohort(0, 60, 20)
    expected = Cox().fit(X, y).coef_
    monkeypatch.setattr(cox, "MOST_NEWTON_COLUMNS", 3)
    np.testing.assert_allclose(Cox().fit(form(X), y).coef_, expected, atol=1e-6)


@pytest.mark.parametrize(("settings", "message"), [({"alpha": -1}, "alpha"), ({"ties": "exact"}, "efron")])
def test_bad_settings_are_refused_before_a_search(settings, message):
    with pytest.raises(InputError, match=message):
        FeatureSearch(Cox(**settings), "forward").fit(*cohort(0))


@given(st.integers(0, 999), st.integers(2, 25))
def test_concordance_counts_every_comparable_pair(seed, n_rows):
    rng = np.random.default_rng(seed)
    event, time, weights = rng.random(n_rows) < 0.6, rng.integers(0, 6, n_rows), rng.integers(0, 3, n_rows)
    risk = rng.integers(0, 4, n_rows) + rng.choice([0, 0.6e-8, 1.2e-8], n_rows)
    right = pairs = 0
    for i, j in itertools.product(range(n_rows), repeat=2):
        if event[i] and (time[j] > time[i] or (time[j] == time[i] and not event[j])):
            pairs += weights[i] * weights[j]
            right += weights[i] * weights[j] * (0.5 if abs(risk[i] - risk[j]) <= 1e-8 else risk[i] > risk[j])
    expected = right / pairs if pairs else np.nan
    assert concordance(survival_values(event, time), risk, weights) == pytest.approx(expected, nan_ok=True)


def batches():
    base = np.array([1, 2, 4], dtype=np.int32)
    yield Subsets(base[:0], Ragged.of([[0], [1, 3], [], [0, 1, 2, 3, 4, 5]]))
    yield Subsets(base, Ragged.of([[0], [3, 5], []]))
    yield Subsets(base, Ragged.of([[1], [2, 4], [1, 2, 4]]), removes=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", [Cox(), Cox(0.0, "efron")], ids=["ridge", "plain"])
@pytest.mark.parametrize("kind", ["numbers", "weights", "mixed", "degenerate"])
def test_the_compiled_scorer_gives_the_general_scorers_scores(monkeypatch, model, kind):
    X, y = cohort(3, 80, 6)
    if kind == "mixed":
        X = (
            pd.DataFrame(X)
            .add_prefix("x")
            .assign(x4=pd.Categorical(np.array(list("abc"))[np.arange(80) % 3]))
        )
        X.iloc[::7, 1] = np.nan
    if kind == "degenerate":
        X[:, 0], X[:, 2], X[:, 5] = -y["years"], 0.1, X[:, 1]
    data = make_dataset(X, y, weights=np.arange(80) % 4 / 2 if kind == "weights" else None)
    validation = CrossValidation(make_pipeline(Prepare(), model), "concordance", make_folds(3, data, 0), 0)
    choice = choose_scorer(data, validation)
    assert choice.name == "compiled Cox"
    compiled, general = choice.build(data, validation), GeneralScorer(data, validation)
    for subsets in batches():
        expected = general.score(subsets)
        assert not expected.errors
        np.testing.assert_allclose(compiled.score(subsets).values, expected.values, atol=1e-12)
        if model.alpha or kind in ("numbers", "weights"):  # only the empty subset is handed over
            doubtful = compiled._by_kernel(subsets)[1] > 0
            assert doubtful.tolist() == [not len(subsets[index]) for index in range(len(subsets))]


def test_forward_search_with_cox_is_that_with_scikit_survivals_model():
    peer = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis(alpha=0.1)
    peer, (X, y) = make_pipeline(StandardScaler(), peer), cohort(0, 80)
    ours, theirs = (FeatureSearch(one, "forward", n_features=2, cv=3).fit(X, y) for one in ("cox", peer))
    assert (ours.scorer_name_, theirs.scorer_name_) == ("compiled Cox", "general")
    assert ours.get_support(indices=True).tolist() == theirs.get_support(indices=True).tolist() == [1, 3]
    expected = cross_val_score(peer, X[:, [1, 3]], y, cv=list(StratifiedKFold(3).split(X, y["died"]))).mean()
    assert [ours.score_, theirs.score_] == pytest.approx([expected] * 2, abs=1e-9)


@pytest.mark.filterwarnings("ignore:.*cannot be fitted with weights")
@pytest.mark.parametrize("more", [{}, {"sample_weight": 1 + np.arange(80) % 2}])
def test_a_model_that_predicts_times_is_scored_the_right_way_round(more):
    model = pytest.importorskip("sksurv.svm").FastSurvivalSVM(rank_ratio=0.0, fit_intercept=True)
    X, y = cohort(0, 80, 4)
    y["years"] += 0.1
    search = FeatureSearch(model, "forward", n_features=1, scoring="concordance", cv=2).fit(X, y, **more)
    assert search.score_ > 0.6


def test_an_assessment_tells_signal_from_shuffled_times():
    X, y = cohort(0, 100)
    found = assess(FeatureSearch(strategy="forward", n_features=2, cv=3), X, y, cv=3, permutations=2)
    assert found.score > 0.7 > max(found.permutation_scores)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "cox"])
def test_the_other_named_models_refuse_a_survival_target(name):
    with pytest.raises(InputError, match=r"survival.*cox"):
        FeatureSearch(name, "forward").fit(*cohort(0))


@pytest.mark.parametrize("settings", [{"estimator": "cox"}, {"scoring": "concordance"}, {"estimator": Cox()}])
def test_cox_and_concordance_refuse_the_other_targets(settings):
    X, y = cohort(0)
    for other in (y["died"], y["years"]):
        with pytest.raises(InputError, match="--event"):
            FeatureSearch(strategy="forward", **settings).fit(X, other)
