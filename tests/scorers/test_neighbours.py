"""Each way of finding neighbours, against a stable sort of all distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featsift.data.ragged import Ragged
from featsift.data.target import ClassTarget
from featsift.scorers.exact.columns import FoldView, runs_of
from featsift.scorers.exact.model import FoldRows
from featsift.scorers.knn import product as neighbour_product
from featsift.scorers.knn import scan as neighbour_scan
from featsift.scorers.knn.model import Neighbours
from featsift.scorers.protocol import Subsets
from tests.scorers.test_exact import batches, build, refit

KINDS = {
    "normal": lambda X: X,
    "heavy tails": lambda X: np.exp(2 * X),
    "few values": np.round,
    "nearly tied": lambda X: X.round() + 1e-7 * X,
    "tight clusters far apart": lambda X: 1e3 * np.sign(X) + 1e-3 * X,
    "tiny": lambda X: X * 1e-25,
    "huge": lambda X: X * 1e25,
    "unlike scales": lambda X: X * 10.0 ** (np.arange(X.shape[1]) % 5),
}


def subsets_of(changes, base=(), siblings=100):
    return Subsets(np.array(base, dtype=np.int32), Ragged.of(changes), siblings=siblings)


class Fold:
    def __init__(self, seed, kind, shape, k, n_classes=2, room=0):
        rng = np.random.default_rng(seed)
        half, n_test, width = shape
        X = KINDS[kind](rng.normal(size=(half + n_test, width)))
        self.X, self.k = np.vstack([-X[:half], X]), k  # means of 0, so that centring keeps ties
        self.y = np.arange(2 * half) % n_classes
        rng.shuffle(self.y)
        self.n_classes, n_rows = n_classes, len(self.X)
        training = FoldRows(ClassTarget(self.y), np.arange(2 * half), np.ones(2 * half), "accuracy")
        self.model = Neighbours(KNeighborsClassifier(k), training)
        runs = runs_of(np.arange(n_rows))
        self.view = FoldView(self.X.T.copy(), np.zeros(width, bool), False, runs, 2 * half, n_rows, room)

    def check(self, subsets):
        train, test = np.split(self.X, [len(self.y)])
        outputs, status = np.empty((len(subsets), self.n_classes, len(test))), np.zeros(len(subsets), np.int8)
        self.model.predict(self.view, subsets, outputs, status)
        assert not status.any()
        for index, own in enumerate(outputs):
            distances = cdist(test[:, subsets[index]], train[:, subsets[index]], "sqeuclidean")
            order, ordered = distances.argsort(kind="stable"), np.sort(distances)
            shares = (self.y[order[:, : self.k], None] == np.arange(self.n_classes)).mean(axis=1)
            gaps = ordered[:, self.k] / ordered[:, self.k - 1].clip(1e-300) - 1
            clear = (gaps > 1e-11) | (self.X.round() == self.X).all()  # the last bits hold the row
            np.testing.assert_array_equal(own.T[clear], shares[clear])


each_kind = pytest.mark.parametrize("kind", KINDS)
seeds, ks, class_counts = st.integers(0, 10_000), st.integers(1, 7), st.sampled_from([2, 3, 32, 33])


@each_kind
@given(seed=seeds, k=ks, n_classes=class_counts, n_candidates=st.integers(1, 21), tiled=st.booleans())
def test_a_large_step_votes_as_the_nearest_rows_do(kind, seed, k, n_classes, n_candidates, tiled):
    fold = Fold(seed, kind, (20 + seed % 400, 70, 24), k, n_classes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbour_scan, "_CACHED_ROWS", 0 if tiled else 10**6)
        fold.check(subsets_of(np.arange(3, 3 + n_candidates)[:, None], range(1 + seed % 3)))


@each_kind
@given(seed=seeds, k=ks, n_classes=class_counts)
def test_single_columns_vote_as_the_nearest_rows_do(kind, seed, k, n_classes):
    Fold(seed, kind, (20 + seed % 100, 30, 5), k, n_classes).check(subsets_of(np.arange(5)[:, None]))


@each_kind
@given(seed=seeds, k=ks, room=st.sampled_from([0, 10**8]))
def test_a_subset_does_not_depend_on_those_before_it(kind, seed, k, room):
    fold, rng = Fold(seed, kind, (20 + seed % 100, 37, 90), k, room=room), np.random.default_rng(seed)
    chosen, walk = rng.random(90) < 0.6, []
    for share in (0, 0.02, 0, 0.1, 0.9, 0.3, 0.01):
        chosen = chosen ^ (rng.random(90) < share)
        walk += [np.flatnonzero(chosen), rng.choice(90, rng.integers(2, 9), replace=False)]
    fold.check(subsets_of(walk, siblings=1))


def test_a_large_subset_is_updated_from_the_last_and_an_error_leaves_nothing_behind(monkeypatch):
    fold, multiplied = Fold(0, "normal", (50, 20, 60), 5, room=10**8), []
    predict = neighbour_product._predict

    def counting(voting, table, columns, product, *others):
        multiplied.append(len(product.changes))
        if len(multiplied) == 3:
            raise MemoryError
        predict(voting, table, columns, product, *others)

    monkeypatch.setattr(neighbour_product, "_predict", counting)
    with pytest.raises(MemoryError):
        fold.check(subsets_of([range(40), range(1, 42), range(50)], siblings=1))
    fold.check(subsets_of([range(50)], siblings=1))
    assert multiplied == [40, 3, 9, 50]


def test_updated_subsets_of_a_scaled_table_score_as_scikit_learn_does(no_fallback):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 80)) * rng.uniform(1, 50, 80), rng.normal(size=150)
    model = make_pipeline(StandardScaler(), KNeighborsRegressor(weights="distance"))
    (scorer, folds), windows = build(model, X, y, "r2"), [range(first, first + 41) for first in (0, 3, 4, 39)]
    expected = [refit(model, X[:, window], y, folds, "r2") for window in windows]
    np.testing.assert_allclose(scorer.score(subsets_of(windows)).values, expected, rtol=1e-9)


@pytest.mark.parametrize("value", [1e30, 1e200])
@pytest.mark.parametrize("column", [1, 3])
def test_a_huge_value_in_a_test_row_harms_no_other_row(column, value):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 7)), rng.integers(0, 2, 100)
    X[99, column], weights = value, np.r_[np.ones(99), 1e-12]
    model, folds = KNeighborsClassifier(algorithm="kd_tree"), [(np.arange(70), np.arange(70, 100))]
    scorer, _ = build(model, X, y, "accuracy", folds, weights)
    for subsets in (subsets_of([[0], [3]], [1]), subsets_of([[1], [3], [1, 3]])):
        scores = scorer.score(subsets).values[:, 0]
        for index, score in enumerate(scores):
            (expected,) = refit(
                model, X[:99, subsets[index]], y, [(folds[0][0], folds[0][1][:-1])], "accuracy"
            )
            assert score == pytest.approx(expected)


def test_equally_distant_neighbours_are_the_earliest_rows(no_fallback):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (80, 7)).astype(float), rng.normal(size=80)
    fold = (np.arange(64), np.arange(64, 80))
    scorer, _ = build(KNeighborsRegressor(3), X, y, "neg_mean_absolute_error", [fold])
    for subsets in batches() + batches(siblings=1):
        for index, value in enumerate(scorer.score(subsets).values[:, 0]):
            points = X[:, subsets[index]]
            nearest = ((points[64:, None] - points[:64]) ** 2).sum(axis=2).argsort(kind="stable")[:, :3]
            assert value == pytest.approx(-abs(y[nearest].mean(axis=1) - y[64:]).mean())


@pytest.mark.parametrize("k", [5, 9])
@pytest.mark.parametrize("kind", ["normal", "heavy tails", "few values"])
def test_scans_that_reach_through_several_shells_find_the_nearest(no_fallback, monkeypatch, kind, k):
    monkeypatch.setattr(neighbour_scan, "_CACHED_ROWS", 1000)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2200, 7)), rng.normal(size=2200)
    X = {"normal": X, "heavy tails": np.exp(2 * X), "few values": X.round()}[kind]
    X[1024:2048] = -X[:1024]  # the means are exactly 0, so centring keeps ties
    fold = (np.arange(2048), np.arange(2048, 2200))
    scorer, _ = build(KNeighborsRegressor(k), X, y, "neg_mean_absolute_error", [fold])
    for subsets in [batches()[0], batches()[2]]:
        for index, value in enumerate(scorer.score(subsets).values[:, 0]):
            points = X[:, subsets[index]]
            distances = cdist(points[2048:], points[:2048], "sqeuclidean")
            nearest = distances.argsort(kind="stable")[:, :k]
            assert value == pytest.approx(-abs(y[nearest].mean(axis=1) - y[2048:]).mean())


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_neighbours_in_a_wide_subset_are_scikit_learns(no_fallback, weights):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(130, 150)), rng.normal(size=130)
    X[7] *= 30  # leaves int16 in doubt about many neighbours
    model = KNeighborsRegressor(weights=weights)
    scorer, folds = build(model, X, y, "r2")
    subsets = Subsets(np.zeros(0, np.int32), Ragged.of([range(150), range(40)]))
    expected = [refit(model, X[:, :width], y, folds, "r2") for width in (150, 40)]
    np.testing.assert_allclose(scorer.score(subsets).values, expected, rtol=1e-9)
