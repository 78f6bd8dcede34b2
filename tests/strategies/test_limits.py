"""What every strategy that proposes batches owes to sizes and to models that fail."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featsift import strategies as s
from tests.strategies.driver import Run, hamming

SHRINKING = [s.Backward(), s.Backward(step=3), s.Floating(direction="backward"), s.PlusLMinusR(l=1, r=3)]
GROWING = [
    s.Forward(),
    s.Floating(),
    s.LookAhead(),
    s.FoBa(),
    s.Exhaustive(),
    s.HillClimbing(restarts=4),
    s.Genetic(generations=5),
    s.NSGA2(generations=5),
    s.RandomSearch(samples=800),
]
ALL = [*GROWING, s.PlusLMinusR(), *SHRINKING]


@pytest.mark.parametrize("strategy", [*ALL, s.NestedSubsets(ranking=[0])], ids=repr)
@given(
    st.integers(1, 7), st.integers(1, 7), st.sampled_from(["n_features", "max_features"]), st.integers(0, 99)
)
def test_sizes_on_an_arbitrary_landscape(strategy, n_columns, size, limit, seed):
    size, rng = min(size, n_columns), np.random.default_rng(seed)
    run = Run(strategy, lambda _: rng.integers(4), n_columns, seed=seed, **{limit: size})
    if limit == "n_features":
        assert run.best(size)
    elif strategy in GROWING:
        assert 1 <= run.largest <= size
    else:
        assert any(run.best(smaller) for smaller in range(1, size + 1))


@pytest.mark.parametrize("limits", [{}, {"n_features": 3}])
@pytest.mark.parametrize("strategy", ALL, ids=repr)
def test_gets_past_sizes_that_fail(strategy, limits):
    wanted = hamming([1, 3, 4])
    run = Run(strategy, lambda columns: -np.inf if len(columns) in (1, 2) else wanted(columns), 6, **limits)
    assert run.best(3) == {1, 3, 4}


@pytest.mark.parametrize("strategy", ALL, ids=repr)
def test_gets_past_columns_that_fail(strategy):
    wanted = hamming([3, 4])
    run = Run(
        strategy, lambda columns: -np.inf if {0, 5} & set(columns) else wanted(columns), 6, n_features=2
    )
    assert run.best(2) == {3, 4}


@pytest.mark.parametrize("strategy", ALL, ids=repr)
def test_ends_when_everything_fails(strategy):
    assert 3 in map(len, Run(strategy, lambda _: -np.inf, 8, n_features=3).scores)
