"""What genetic-programming and fuse-construction share, and how each searches."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from featsift import Reducer
from featsift.data.dataset import make_dataset
from featsift.data.folds import make_folds
from featsift.errors import InputError
from featsift.reducers.construction import KeptFormulas
from featsift.reducers.fuse_construction import FormulaTree, FuseConstruction, Rewards
from featsift.reducers.genetic_programming import ModelFitness

SMALL = {"population": 30, "generations": 2}


def table(seed, width=6, n_rows=300):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, width))).add_prefix("x")


def kept_of(X, y, weights=None):
    return KeptFormulas(X, make_dataset(X, y, weights=weights))


def test_fitness_is_the_partial_correlation_given_the_kept_formulas():
    X, weights = table(0).to_numpy(), np.arange(300) % 3 + 1
    y = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3]
    kept = kept_of(X, y, weights)
    kept.keep(["*", 0, 1])
    kept.keep(["+", 2, 4])
    X, y = X.repeat(weights, axis=0), y.repeat(weights)
    given = np.column_stack([X[:, 0] * X[:, 1], X[:, 2] + X[:, 4]])
    left = [one - LinearRegression().fit(given, one).predict(given) for one in (y, X[:, 2] - X[:, 5])]
    assert kept.correlation(["-", 2, 5]) == pytest.approx(abs(np.corrcoef(left)[0, 1]))
    assert kept.correlation(["*", 1, 0]) == kept.correlation(["-", "*", 1, 0, "+", 2, 4]) == 0


def test_the_best_of_many_noise_formulas_is_no_gain_and_a_weak_cause_is():
    X = table(0, 40).to_numpy()
    kept = kept_of(X, X[:, 0] + 2 * np.random.default_rng(1).normal(size=300))
    noise = [[symbol, a, b] for symbol in "*/" for a in range(1, 40) for b in range(1, 15)]
    assert not kept.adds_more_than_chance(max(noise, key=kept.correlation), len(noise))
    assert kept.adds_more_than_chance([0], len(noise))


@pytest.mark.parametrize(("residual", "complete"), [(True, True), (False, False)])
def test_a_later_formula_is_what_the_first_left_out(residual, complete):
    X, fresh, truth = table(0, 12), table(1, 12), "30 * x0 * x1 + x2 * x3"
    reducer = Reducer("genetic-programming", n_components=2, residual=residual, **SMALL).fit(X, X.eval(truth))
    made = reducer.transform(fresh)
    assert (
        LinearRegression().fit(made, fresh.eval(truth)).score(made, fresh.eval(truth)) > 0.9999
    ) == complete


@pytest.mark.parametrize(
    "model", [KNeighborsRegressor(), DecisionTreeRegressor(max_depth=5, random_state=0)], ids=repr
)
def test_a_models_fitness_is_its_cross_validated_score_on_the_kept_formulas_and_the_new_one(model):
    X = table(0).to_numpy()
    kept = kept_of(X, X[:, 0] + X[:, 1] * X[:, 2])
    kept.keep([0])
    fitness = ModelFitness(kept, model, None, 3, 0)
    columns = np.column_stack([X[:, 0], X[:, 1] * X[:, 2]])
    folds = make_folds(3, kept.data, 0, shuffle=True)
    expected = cross_val_score(model, columns / columns.std(axis=0), kept.data.y, cv=folds).mean()
    assert fitness([["*", 1, 2], ["+", 0, 0]]) == pytest.approx([expected, -np.inf])
    assert fitness.gains(["*", 1, 2])
    assert not fitness.gains([5])


def test_a_model_finds_a_formula_that_does_not_correlate_with_the_target():
    X = table(0, 3)
    y = np.cos(4 * (X["x0"] - X["x1"]))
    settings = {"n_components": 1, "population": 60, "generations": 3, "max_depth": 1}
    made = Reducer("genetic-programming", estimator="knn", **settings).fit_transform(X, y)[:, 0]
    assert abs(np.corrcoef(made, X["x0"] - X["x1"])[0, 1]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "kn"}, "or one of .*knn"),
        ({"scoring": "r2"}, "Give it an estimator"),
        ({"estimator": "lda"}, "classifier .* only for classes"),
        ({"estimator": KNeighborsRegressor(99)}, "could score no formula"),
        ({"estimator": "knn", "scoring": "r3"}, "Did you mean 'r2'|Choose from"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(settings, message):
    X = table(0, 3, 30)
    with pytest.raises(InputError, match=message):
        Reducer("genetic-programming", population=4, **settings).fit(X, X["x0"])


def test_the_tree_search_finds_both_terms_among_thirty_columns():
    X = table(0, 30, 500)
    reducer = Reducer("fuse-construction", n_components=2, iterations=600).fit(X, X.eval("x0 * x1 + x2 / x3"))
    assert {name.replace("x1 * x0", "x0 * x1") for name in reducer.get_feature_names_out()} == {
        "x0 * x1",
        "x2 / x3",
    }


def test_the_tree_search_takes_a_wide_table_and_names_its_columns():
    X = table(0, 150)
    reducer = Reducer("fuse-construction", n_components=1, iterations=400).fit(X, X["x70"] - X["x140"] > 0)
    (name,) = reducer.get_feature_names_out()
    assert name in ("x70 - x140", "x140 - x70")
    np.testing.assert_allclose(reducer.transform(X)[:, 0], X.eval(name))


def test_a_small_tree_is_searched_whole_and_its_rewards_are_squared_correlations():
    X = table(0, 3).to_numpy()
    y = X[:, 0] / (X[:, 1] + 5) + X[:, 2] ** 2
    tree = FormulaTree(
        FuseConstruction(max_depth=1), Rewards(kept_of(X, y), np.arange(300)), 3, np.random.default_rng(0)
    )
    while not tree.root.spent:
        tree.iterate()
        assert tree.root.visits < 40
    operators = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
    assert {formula[:-1] for formula in tree.found} == {(), *product(operators, range(3))}
    for (*prefix, _), reward in tree.found.items():
        values = operators[prefix[0]](X[:, [prefix[1]]], X) if prefix else X
        assert reward == pytest.approx(max(np.corrcoef(one, y)[0, 1] ** 2 for one in values.T if np.ptp(one)))
