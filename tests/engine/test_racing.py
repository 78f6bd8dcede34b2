import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from featsift import FeatureSearch
from tests.api.tables import chosen, planted


class Counted(LinearRegression):
    rows = ()  # of each fit

    def fit(self, X, y):
        Counted.rows += (len(y),)
        return super().fit(X, y)


def run(X, y, strategy="forward", **options):
    Counted.rows = ()
    options = {"n_features": 2, "racing": True, "n_jobs": 1, **options}
    return FeatureSearch(Counted(), strategy, **options).fit(X, y), Counted.rows


@pytest.mark.parametrize("n_rows", [200, 10_000])
def test_racing_finds_the_same_columns_with_less_fitting_and_scores_them_in_full(n_rows):
    X, t = planted(n_rows, 24)
    found, rows = run(X, t)
    assert chosen(found) == [3, 4]
    assert found.front_["fold_scores"][1].as_py() == pytest.approx(
        cross_val_score(LinearRegression(), X[:, [3, 4]], t)
    )
    plain_fits = (24 + 23) * 5
    assert len(rows) < 0.6 * plain_fits
    assert sum(rows) < (0.6 if n_rows < 1000 else 0.25) * plain_fits * 0.8 * n_rows
    assert {len(folds) for folds in found.archive_["fold_scores"].to_pylist()} == {5}


@pytest.mark.parametrize(
    "strategy", ["backward", "floating", "plus-l-minus-r", "foba", "hill-climbing", "exhaustive"]
)
def test_other_searches_race_to_the_planted_columns(strategy):
    assert chosen(run(*planted(200, 8), strategy, cv=3)[0]) == [3, 4]


def test_only_the_trial_on_a_sample_has_fewer_trees(monkeypatch):
    fits, fit = set(), HistGradientBoostingRegressor.fit

    def noted(model, X, y):
        fits.add((len(y), model.max_iter))
        return fit(model, X, y)

    monkeypatch.setattr(HistGradientBoostingRegressor, "fit", noted)
    model = make_pipeline(HistGradientBoostingRegressor(max_iter=90, max_leaf_nodes=2))
    found = FeatureSearch(
        model, "forward", n_features=2, cv=2, racing=True, accelerate=False, backend="threads"
    )
    assert chosen(found.fit(*planted(10_000, 8))) == [3, 4]
    assert fits == {(1000, 90), (2000, 30), (5000, 90)}  # the first tries the model before the search


def test_a_race_does_not_depend_on_the_workers():
    one, two = (run(*planted(200, 12), n_jobs=n_jobs)[0] for n_jobs in (1, 2))
    assert one.archive_.equals(two.archive_)


@pytest.mark.parametrize("max_evals", [1, 7, 15])
def test_losers_count_towards_the_budget(max_evals):
    found, _ = run(*planted(200, 12), max_evals=max_evals)
    assert max_evals - 1 <= found.n_evals_ <= max_evals
    assert len(chosen(found)) == 2


def test_rows_that_are_sampled_keep_a_rare_class():
    X, _ = planted(6000, 12)
    y = X[:, 3] > np.quantile(X[:, 3], 0.997)
    found = FeatureSearch("lda", "forward", n_features=1, racing=True, accelerate=False).fit(X, y)
    assert chosen(found) == [3]


def test_a_compiled_scorer_does_not_race():
    with pytest.warns(match="Racing was not needed"):
        found = FeatureSearch("linear", "forward", n_features=2, racing=True).fit(*planted())
    assert len(found.archive_) == 11
