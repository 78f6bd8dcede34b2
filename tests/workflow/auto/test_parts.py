"""The default's kernels, rules and choice, beside plain answers."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression, MultiTaskElasticNet
from sklearn.metrics import get_scorer

from featsift.data.dataset import make_dataset
from featsift.data.design import normal_scores, standardised
from featsift.data.folds import dealt, make_folds
from featsift.data.target import survival_values
from featsift.scorers.choice import choose_scorer
from featsift.scorers.general import GeneralScorer
from featsift.stats import elastic_net, pairs
from featsift.workflow.auto.choice import Goal, Measured
from featsift.workflow.auto.rules import entries_for
from featsift.workflow.validation import make_validation

SEEDED = settings(max_examples=15, deadline=None, derandomize=True)


@SEEDED
@given(st.integers(0, 1000), st.integers(50, 3000), st.integers(2, 4))
def test_pair_statistics_are_pearsons(seed, n_rows, n_levels):
    rng = np.random.default_rng(seed)
    codes = (rng.integers(8, size=(64, n_rows)) * (rng.random((64, n_rows)) < 0.7)).astype(np.uint8)
    levels = np.arange(n_rows) % n_levels
    keys = codes[0] * n_levels + levels
    ends = np.append(0, np.bincount(keys, minlength=8 * n_levels).cumsum())
    hot = (codes.T[:, None] == np.arange(8)[:, None]).astype(np.uint8).reshape(n_rows, -1)
    inverse = (n_rows / np.bincount(levels)).astype(np.float32)
    found = pairs.pair_statistics(
        np.argsort(keys)[None].astype(np.uint32), ends[None], np.ascontiguousarray(hot), inverse
    )
    for grid, other in ((0, 5), (1, 63), (2, 0)):
        cells = (codes[0] >> grid) * 8 + (codes[other] >> grid)
        expected = stats.chi2_contingency(
            stats.contingency.crosstab(cells, levels).count, correction=False
        ).statistic
        assert found[grid, 0, other] - n_rows == pytest.approx(expected, abs=0.02)


def test_triple_statistics_are_those_of_brute_force():
    rng = np.random.default_rng(0)
    bits = rng.random((8, 128)) < 0.5
    target = bits[1] ^ bits[4] ^ bits[6] ^ (rng.random(128) < 0.2)

    def statistic(*columns):
        odd, share = np.logical_xor.reduce(bits[list(columns)]), target.mean()
        return (odd @ (target - share)) ** 2 * 4 / (128 * share * (1 - share))

    expected = np.zeros((8, 8))
    for triple in combinations(range(8), 3):
        lower = max(statistic(*one) for count in (1, 2) for one in combinations(triple, count))
        expected[triple[:2]] = max(expected[triple[:2]], statistic(*triple) - lower)
    packed = np.packbits(np.vstack([bits, target]), axis=1).view(np.uint64)
    found = pairs.triple_statistics(packed[:8], packed[8], target.mean(), 128)
    np.testing.assert_allclose(found[0], expected, atol=1e-9)
    assert found[1, 1, 4] == 6


def test_the_screens_find_a_pair_across_blocks_and_a_triple_and_no_strong_column():
    codes = np.random.default_rng(0).integers(8, size=(150, 600), dtype=np.uint8)
    assert [one for _, one in pairs.interacting_pairs(codes, (codes[3] + codes[140]) % 2)] == [[3, 140]]
    parity = (codes[[3, 70, 140]] > 3).sum(axis=0) % 2
    assert [one for _, one in pairs.interacting_triples(codes, parity)] == [[3, 70, 140]]
    alone = (codes[3] > 3) * 1
    assert pairs.interacting_pairs(codes, alone) == pairs.interacting_triples(codes, alone) == []


def test_the_elastic_net_is_scikit_learns(monkeypatch):
    rng = np.random.default_rng(0)
    columns = standardised(rng.normal(size=(30, 50)) + rng.normal(size=50))
    responses = standardised(columns[:2] + columns[2:4] + 0.1 * rng.normal(size=(2, 50)))
    weights, residuals, ridge = np.zeros((30, 2)), responses.copy(), elastic_net.RIDGE
    for _ in range(200):
        elastic_net.descend_jointly(columns, np.arange(30), weights, residuals, 0.2)
    peer = MultiTaskElasticNet(0.2 * (1 + ridge) / 50, l1_ratio=1 / (1 + ridge), tol=1e-12)
    np.testing.assert_allclose(weights, peer.fit(columns.T, responses.T).coef_.T, atol=1e-6)
    assert set(elastic_net.entry_order(columns, responses, 10)[:4]) == {0, 1, 2, 3}


@SEEDED
@given(st.integers(0, 1000))
def test_normal_scores_are_those_of_mean_ranks(seed):
    columns = np.random.default_rng(seed).normal(size=(3, 20)).round()
    expected = standardised(stats.norm.ppf(stats.rankdata(columns, axis=1) / 21))
    np.testing.assert_allclose(normal_scores(columns), expected, atol=1e-12)


@SEEDED
@given(st.integers(0, 1000), st.integers(4, 40))
def test_dealt_parts_hold_each_row_once_and_whole_groups(seed, n_groups):
    groups = np.arange(80) % n_groups
    parts = dealt(make_dataset(np.zeros((80, 1)), groups % 2, groups=groups), 4, seed)
    assert sorted(np.concatenate(parts)) == list(range(80))
    assert sum(len(set(groups[part])) for part in parts) == n_groups
    assert np.ptp([len(set(groups[part][groups[part] % 2 == 1])) for part in parts]) <= 1


@pytest.mark.parametrize("width", [5, 90])
@pytest.mark.parametrize(
    ("model", "kind"),
    [("logistic", 2), ("logistic", 3), ("svm", 2), ("ridge", 3), ("knn", 2), ("ridge", 0), ("cox", None)],
)
def test_a_compiled_fit_on_a_fold_is_scikit_learns_also_with_more_columns_than_rows(model, kind, width):
    X = np.random.default_rng(0).normal(size=(60, 91))
    y = X[:, 0] + X[:, 90]
    y = (
        survival_values(X[:, 89] > -1, np.exp(y))
        if kind is None
        else np.argsort(np.argsort(y)) * kind // 60
        if kind
        else y
    )
    data = make_dataset(X[:, :90], y)
    validation = make_validation(model, None, data, make_folds(3, data, 0, True), 0, True)
    if model == "logistic":
        validation.estimator[-1].tol = 1e-10
    rows, scorers = validation.folds[1][1], (choose_scorer(data, validation).build, GeneralScorer)
    ours, theirs = (
        one(data, validation).fit_fold(np.arange(width), 1, validation.estimator) for one in scorers
    )
    assert type(ours.model).__name__ == "Recorded"
    assert ours.score(np.s_[:]) == pytest.approx(theirs.score(np.s_[:]))
    judged = [
        data.target.judged(one.model, one.X, rows, np.ones(20), validation.scoring) for one in (ours, theirs)
    ]
    np.testing.assert_allclose(*judged, atol=0.01)


@pytest.mark.parametrize(
    ("n_rows", "width", "n_classes", "family", "expected"),
    [
        (150, 20_000, 2, None, ["logistic", "logistic"]),
        (150, 20, 2, None, ["logistic", "logistic", "knn"]),
        (1000, 2000, 2, None, ["logistic", "logistic", "knn", "boosting"]),
        (2000, 50, 100, None, ["logistic", "logistic"]),
        (9000, 50, 2, None, ["logistic", "logistic", "boosting"]),
        (9000, 50, 2, "linear", ["elastic net", "stepwise"]),
        (150, 2000, 2, "trees", ["elastic net", "trees"]),
        (9000, 50, 2, "trees", ["trees"]),
        (150, 2000, 2, "other", ["neighbours"]),
        (9000, 50, 2, "other", ["trees"]),
    ],
)
def test_which_compete(n_rows, width, n_classes, family, expected):
    data = make_dataset(np.zeros((n_rows, 1)), np.arange(n_rows) % n_classes, task="classes")
    assert [one.model or one.proposer for one in entries_for(data, width, family)] == expected
    thin = make_dataset(sparse.csr_matrix((n_rows, 1)), data.y, task="classes")
    assert {one.model for one in entries_for(thin, width, None)} == {"logistic"}


def measured(means, sizes, noise=0.2):
    """Each loss has a paired standard error of about a seventieth of `noise`."""
    errors = np.random.default_rng(0).normal(size=(len(means), 10_000))
    losses = np.array(means)[:, None] + noise * (errors - errors.mean(axis=1, keepdims=True))
    parts = np.split(np.arange(10_000), 5)
    scores = -np.transpose([losses[:, one].mean(axis=1) for one in parts])
    return Measured(
        np.column_stack([np.zeros_like(sizes), sizes]),
        scores,
        losses,
        1 - losses,
        np.ones(10_000),
        parts,
        True,
    )


def test_the_choice_is_the_fewest_that_predict_as_well_and_a_long_list_must_win_clearly():
    sizes, goal = np.array([0, 1, 2, 4, 8]), Goal(None, None, 1, 8, 8, 8)

    def chosen(means, goal=goal, noise=1.0):
        return sizes[measured(means, sizes, noise).choose(goal)]

    assert chosen([1, 0.55, 0.504, 0.5, 0.6]) == 2
    assert chosen([1, 0.55, 0.51, 0.5, 0.6], noise=2.0) == 4  # a wide error does not excuse a loss
    assert chosen([1, 0.55, 0.51, 0.5, 0.6]) == 4
    assert chosen([0.54, 0.505, 0.52, 0.5, 0.6], noise=0.8) == 4  # one lucky size will not do
    assert chosen([1, 0.8, 0.51, 0.5, 0.6]) == 2  # after a steep step
    assert chosen([1, 0.52, 0.504, 0.5, 0.6], noise=0.2) == 2  # negligible
    assert chosen([1, 0.8, 0.504, 0.5, 0.6], noise=0.02) == 4  # but beyond chance
    assert chosen([1, 0.8, 0.6, 0.52, 0.5], goal._replace(modest=4)) == 4
    assert chosen([1, 0.8, 0.6, 0.54, 0.5], goal._replace(modest=4)) == 8
    assert chosen([1, 0.8, 0.6, 0.54, 0.5], goal._replace(tolerance=0.15)) == 2
    assert chosen([1, 0.8, 0.6, 0.54, 0.5], goal._replace(most=2)) == 2
    assert chosen([1, 1.0, 0.99, 0.98, 0.99]) == 1  # no signal


def test_the_expected_score_takes_back_what_choosing_gained():
    sizes, goal, gains = np.arange(31), Goal(None, None, 1, 30, 30, 30), []
    for seed in range(20):
        one = measured([1, *[0.5] * 30], sizes, 0)
        one.losses[1:] += np.random.default_rng(seed).normal(size=(30, 10_000))
        one.scores[:] = -one.losses.reshape(31, 5, -1).mean(axis=2)
        chosen = one.choose(goal)
        gains.append([one.scores[chosen].mean() + 0.5, one.expected_score(goal, chosen) + 0.5])
    plain, corrected = np.mean(gains, axis=0)
    assert plain > 0.006
    assert abs(corrected) < plain / 2


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
def test_the_losses_of_a_metric_of_probabilities_are_that_metric(scoring):
    X = np.random.default_rng(0).normal(size=(300, 4))
    data = make_dataset(X[:, :3], X[:, 0] + X[:, 3] > 1.5)
    model = LogisticRegression(class_weight="balanced").fit(data.X, data.y)
    losses = data.target.judged(model, data.X, np.arange(300), np.ones(300), scoring).losses
    both_classes = 1 + (scoring == "neg_brier_score")
    assert losses.mean() == pytest.approx(-both_classes * get_scorer(scoring)(model, data.X, data.y))
