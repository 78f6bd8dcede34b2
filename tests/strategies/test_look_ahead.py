import numpy as np

from featsift import FeatureSearch
from featsift.strategies import LookAhead
from tests.strategies.driver import Run


def both_needed(columns):
    return float({41, 88} <= set(columns))


def test_with_a_quick_model_every_pair_is_tried():
    run = Run(LookAhead(), both_needed, 100, quick_model=True, max_features=2)
    assert run.best() == {41, 88}
    assert sum(len(subset) == 2 for subset in run.scores) == 4950
    assert not run.verdicts


def test_otherwise_it_samples_and_says_so():
    for strategy, quick, count in [(LookAhead(), False, "1,000"), (LookAhead(samples=7), True, "7")]:
        run = Run(strategy, lambda columns: 0.0, 100, quick_model=quick)
        assert f"{count} of the 4,950 sets of 2" in run.verdicts[0].note


def test_neighbours_find_xor_among_sixty_columns():
    X = np.random.default_rng(0).normal(size=(150, 60))
    search = FeatureSearch("knn", "look-ahead", max_features=4, cv=2, n_jobs=1).fit(
        X, X[:, 17] * X[:, 52] > 0
    )
    assert search.get_support(indices=True).tolist() == [17, 52]
