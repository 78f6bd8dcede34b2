import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featsift.data.ragged import Ragged
from featsift.strategies import NSGA2, Exhaustive, Genetic, HillClimbing, RandomSearch
from featsift.strategies.nsga2 import crowding_distances, front_numbers
from featsift.strategies.population import crossed, is_repeat, resized
from tests.strategies.driver import Run, diabetes, hamming

WANTED = {1, 4, 5, 11, 12, 17, 19}
ALL = [Genetic, NSGA2, HillClimbing, RandomSearch]
populations = st.lists(st.sets(st.integers(0, 7)).map(sorted), min_size=1, max_size=12)


@pytest.mark.parametrize("limits", [{}, {"n_features": 7}, {"max_features": 7}])
@pytest.mark.parametrize("strategy", [Genetic, NSGA2, HillClimbing])
def test_finds_a_planted_subset(strategy, limits):
    assert Run(strategy(), hamming(WANTED), 20, **limits).best() == WANTED


def test_nsga2_finds_the_front_without_scoring_everything():
    exact, run = Run(Exhaustive(), diabetes(), 10), Run(NSGA2(population=30, generations=25), diabetes(), 10)
    assert [run.best(size) for size in range(1, 9)] == [exact.best(size) for size in range(1, 9)]
    assert len(run.scores) < 600


@pytest.mark.parametrize("strategy", ALL)
def test_begins_sparse_or_where_it_is_told(strategy):
    def first(**settings):
        return Run(strategy(**settings), len, 20_000, max_evals=5).scores

    assert max(map(len, first())) <= 32
    assert next(iter(first(start=[900, "x7"]))) == (7, 900)
    assert min(map(min, first(ranking=range(19_999, 0, -1)))) > 19_800


@pytest.mark.parametrize("strategy", ALL)
def test_a_larger_budget_continues_the_same_sequence(strategy):
    short, long = (list(Run(strategy(), hamming(WANTED), 60, max_evals=most).scores) for most in (500, 6000))
    assert len(long) >= 6000
    assert long[: len(short)] == short


@given(populations, st.integers(0, 8), st.integers(0, 8))
def test_resizing_changes_no_more_than_it_must(lists, one, other):
    least, most = sorted((one, other))
    for old, new in zip(
        lists, resized(Ragged.of(lists), least, most, 8, np.random.default_rng(0)), strict=True
    ):
        assert new.tolist() == sorted(set(new) & set(range(8)))
        assert len(new) == np.clip(len(old), least, most)
        assert set(old) <= set(new) or set(new) <= set(old)


@given(populations)
def test_a_child_lies_between_its_parents(lists):
    children = crossed(Ragged.of(lists), Ragged.of(lists[::-1]), np.random.default_rng(0))
    for mother, father, child in zip(map(set, lists), map(set, lists[::-1]), children, strict=True):
        assert mother & father <= set(child) <= mother | father


@given(populations)
def test_repeats(lists):
    assert is_repeat(Ragged.of(lists)).tolist() == [one in lists[:place] for place, one in enumerate(lists)]


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 6)), min_size=1, unique=True))
def test_fronts_are_those_of_peeling(points):
    numbers = front_numbers(*np.array(points).T)
    left, front = set(points), 0
    while left:
        peeled = {p for p in left if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in left)}
        assert peeled == {point for point, number in zip(points, numbers, strict=True) if number == front}
        left, front = left - peeled, front + 1


def test_crowding_distance():
    distances = crowding_distances(np.zeros(4), np.array([5, 2, 1, 3]), np.array([1, 0.5, 0, 0.9]))
    assert distances == pytest.approx([np.inf, 2 / 4 + 0.9, np.inf, 3 / 4 + 0.5])
