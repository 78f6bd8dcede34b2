"""A strategy reports a ranking, and the engine scores its prefixes."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from featsift import FeatureSearch
from featsift.strategies.protocol import Strategy, Verdict

rng = np.random.default_rng(0)
X = rng.normal(size=(100, 8))
y = 3 * X[:, 5] + 2 * X[:, 2] + 0.3 * rng.normal(size=100)
ORDER = np.array([5, 2, 7, 0])


def saying(*verdicts, **settings):
    class Saying(Strategy):
        def search(self, problem):
            yield from verdicts

    return FeatureSearch(Ridge(), Saying(), backend="threads", **settings).fit(X, y)


@pytest.mark.parametrize(
    ("verdict", "sizes"),
    [
        (Verdict(lambda: ORDER), [1, 2, 3, 4, 5, 6, 7, 8]),
        (Verdict(ORDER, prefixes=[1, 3, 6]), [1, 3, 6]),
        (Verdict(ORDER, 2, prefixes=[4]), [2, 4]),
        (Verdict(ORDER, 3, prefixes=()), [3]),
    ],
)
def test_the_prefixes_have_scikit_learns_scores(verdict, sizes):
    search, whole = saying(verdict), [*ORDER, 1, 3, 4, 6]
    assert search.front_["size"].to_pylist() == sizes
    expected = [cross_val_score(Ridge(), X[:, whole[:size]], y).mean() for size in sizes]
    assert search.front_["score"].to_pylist() == pytest.approx(expected)
    if verdict.size:
        assert search.get_support(indices=True).tolist() == sorted(whole[: verdict.size])


def test_the_answer_comes_first_and_a_tolerance_ends_the_scoring():
    verdict = Verdict(ORDER, 3, prefixes=range(1, 9), at_once=1)
    assert saying(verdict, max_evals=1).front_["size"].to_pylist() == [3]
    within = saying(verdict, tolerance=0.01)
    assert (within.get_support(indices=True).tolist(), within.n_evals_) == ([2, 5], 3)


def test_the_last_verdict_counts_and_the_users_size_comes_before_its_own():
    verdicts = Verdict(ORDER[::-1], 1, prefixes=()), Verdict(ORDER, 1, prefixes=())
    assert saying(*verdicts).get_support(indices=True).tolist() == [5]
    assert saying(*verdicts, n_features=2).get_support(indices=True).tolist() == [2, 5]


def test_a_ranking_that_is_cut_short_before_its_best_size_gets_a_guess():
    wide = np.random.default_rng(1).normal(size=(2000, 20))
    search = FeatureSearch("ridge", "nested-subsets", max_evals=3).fit(wide, wide[:, :6].sum(axis=1))
    assert search.get_support(indices=True).tolist() == list(range(6))
