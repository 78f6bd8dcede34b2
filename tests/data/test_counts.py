"""Wide tables of counts: sequencing depth is no finding."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from featsift import FeatureSearch, Reducer
from featsift.data.counts import at_equal_depth, with_totals
from featsift.data.dataset import make_dataset
from featsift.data.matrix import dense

Y = np.arange(80) % 2


def reads(seed=0, depth=1.0, fold=1.0, width=200):
    rng = np.random.default_rng(seed)
    means = rng.lognormal(3, 1, width) * rng.gamma(10, 0.1, (80, width)) * rng.lognormal(0, 0.3, (80, 1))
    means[:, 0] *= fold**Y
    return rng.poisson(means * (depth**Y)[:, None])


def totals(X):
    return with_totals(make_dataset(X, Y), np.arange(X.shape[1])).totals


def test_counts_are_known_in_any_form():
    X = reads()
    beside = pd.DataFrame(X).add_prefix("g").assign(weight=Y + 0.5, site=pd.Categorical(Y))
    for form in (X, X.astype(np.float32), sparse.csr_matrix(X), beside):
        assert totals(form).tolist() == X.sum(axis=1).tolist()


def test_other_whole_numbers_are_not_taken_for_counts():
    rng, X = np.random.default_rng(0), reads()
    incomes = np.column_stack([rng.integers(100_000, size=80), rng.integers(1, 6, (80, 200))])
    late_fraction = np.vstack([X[:-1], X[-1] + 0.5])
    for other in (X[:, :50], X - 5, X / 7, X % 3, incomes, late_fraction):
        assert totals(other) is None


@pytest.mark.parametrize("stages", [None, Reducer("log-cpm")])
@pytest.mark.parametrize("options", [{}, {"fdr": 0.05}, {"all_relevant": True, "fdr": 0.05}])
def test_depth_alone_is_no_signal_and_is_told_but_a_gene_beside_it_is_found(options, stages):
    search = FeatureSearch("logistic", stages=stages, n_jobs=1, **options)
    with pytest.warns(UserWarning, match="totals go with the target"):
        assert search.fit(reads(depth=0.5), Y).signal_ is False
    assert not (options and search.get_support().any())
    with pytest.warns(UserWarning, match="totals go with the target"):
        assert search.fit(reads(depth=0.6, fold=3), Y).signal_
    assert search.get_support()[0]


@pytest.mark.parametrize("stages", [None, Reducer("log-cpm"), Reducer("clr")])
def test_depth_does_not_lend_the_target_a_batch_that_also_differs_in_depth(stages):
    rng, is_second = np.random.default_rng(0), np.arange(80)[:, None] >= 40
    means = rng.lognormal(2, 1, 200) * (rng.lognormal(0, 1, 200) / 3) ** is_second
    X = rng.poisson(means * 0.5 ** Y[:, None])
    with pytest.warns(UserWarning, match="totals go with the target"):
        search = FeatureSearch("logistic", stages=stages, all_relevant=True, n_jobs=1).fit(X, Y)
    assert search.clusters_ == []


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_thinning_evens_the_depth_and_touches_only_counts_of_the_deeper_rows(form):
    X = np.column_stack([Y + 0.5, reads(depth=0.25)])
    X[0, 1] = np.nan
    data = with_totals(make_dataset(form(X), Y), np.arange(201))
    thinned = np.asarray(dense(at_equal_depth(data, np.arange(201), 0).X))
    assert thinned[:, 0].tolist() == X[:, 0].tolist()
    assert thinned[Y == 1].tolist() == X[Y == 1].tolist()
    assert np.isnan(thinned).sum() == 1
    assert stats.gmean(np.nansum(thinned, axis=1)[Y == 0]) == pytest.approx(
        stats.gmean(data.totals[Y == 1]), rel=0.02
    )


def test_every_strategy_tells_only_of_totals_that_go_with_the_target(recwarn):
    search = FeatureSearch("logistic", "forward", n_features=1, n_jobs=1).fit(reads(), Y)
    assert not recwarn
    with pytest.warns(UserWarning, match="add the stage log-cpm"):
        search.fit(reads(depth=0.5), Y)
