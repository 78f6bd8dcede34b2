"""Stages in front of a search, against scikit-learn running the same graph."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler

from featsift import FeatureSearch, Ranker, Reducer
from featsift.errors import InputError
from tests.api.tables import chosen, framed, planted

pytestmark = pytest.mark.filterwarnings("error")
X, t = planted(n_columns=8)
D = framed(X)


def search(stages, **options):
    options = {"n_features": 2, "n_jobs": 1, **options}
    return FeatureSearch(LinearRegression(), "forward", stages, **options)


def names(found):
    return found.get_feature_names_out().tolist()


def searched(found):
    return {name for subset in found.archive_["features"].to_pylist() for name in subset}


class Doubled(TransformerMixin, BaseEstimator):
    """Gives no names."""

    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        return 2 * np.asarray(X)


def best(k):
    return SelectKBest(f_regression, k=k)


GRAPHS = {
    "selector": best(4),
    "chain": make_pipeline(Ranker("anova", k=5), "passthrough", Ranker("mrmr", k=3)),
    "scaled": make_pipeline(StandardScaler(), best(3)),
    "reducer": make_pipeline(best(4), Reducer("pca", n_components=3)),
    "nameless": Doubled(),
    "function": FunctionTransformer(np.tanh),
    "products": make_pipeline(best(3), PolynomialFeatures(include_bias=False)),
    "fork": make_union(best(1), PCA(3)),
    "nested": make_pipeline(
        make_union(make_pipeline(best(3), make_union(PCA(2), Doubled())), Reducer("pca", n_components=2)),
        best(5),
    ),
    "dropped": FeatureUnion([("all", "passthrough"), ("none", "drop"), ("pca", PCA(2))]),
}


@pytest.mark.parametrize("form", [np.asarray, framed])
@pytest.mark.parametrize("graph", list(GRAPHS))
def test_a_graph_gives_what_scikit_learn_gives_in_front_of_the_search(graph, form):
    stages, new = clone(GRAPHS[graph]), form(X[:7] + 1)
    expected = make_pipeline(clone(stages), search(None)).fit(form(X), t)
    found = search(stages, n_jobs=2).fit(form(X), t)
    assert found.score_ == pytest.approx(expected[-1].score_)
    assert np.asarray(found.transform(new)) == pytest.approx(np.asarray(expected.transform(new)))
    assert len(set(names(found))) == found.get_support().sum() == 2
    assert sorted(found.ranking_) == list(range(1, len(found.get_support()) + 1))


def test_names_stay_the_tables_until_a_stage_makes_new_columns():
    assert names(search(GRAPHS["scaled"]).fit(D, t)) == ["d", "e"]
    assert set(names(search(GRAPHS["reducer"]).fit(D, t))) < {"pca0", "pca1", "pca2"}
    assert names(search(GRAPHS["fork"], n_features=4).fit(D, t)) == ["d", "pca0", "pca1", "pca2"]
    assert names(search(PolynomialFeatures(), n_features=1).fit(D, D.a * D.c)) == ["a c"]


def test_a_fork_of_selectors_yields_each_column_once():
    found = search(make_union(best(2), Ranker("correlation", k=3)), n_features=3).fit(D, t)
    assert searched(found) == set(best(3).fit(D, t).get_feature_names_out())
    assert found.transform(D).equals(D[names(found)])


def test_dropped_columns_rank_after_the_searched_ones_in_the_stages_order():
    ranks = search(Ranker("anova", k=2), exclude=["a"]).fit(D, t).ranking_
    assert ranks[0] == 8
    assert np.argsort(ranks[1:]).tolist() == np.argsort(-f_regression(X[:, 1:], t)[0]).tolist()


@pytest.mark.parametrize("graph", list(GRAPHS))
def test_an_included_column_survives_every_stage(graph):
    found = search(GRAPHS[graph], include=["h"]).fit(D, t)
    kept = pd.DataFrame(np.asarray(found.transform(D)), columns=names(found))
    assert np.corrcoef(kept.h, D.h)[0, 1] == pytest.approx(1)


def test_a_stage_keeps_a_group_whole():
    found = search(best(2), feature_groups=[["a", "d"]]).fit(D, t)
    assert names(found) == ["a", "d", "e"]


def test_a_stage_never_sees_an_excluded_column():
    found = search(PCA(2), exclude=["d"]).fit(D, t)
    assert np.asarray(found.transform(D)) == pytest.approx(PCA(2).fit_transform(D.drop(columns="d")))


def test_weights_reach_a_stage_and_groups_the_search_behind_it():
    heavy = np.arange(120) % 4 == 0
    y, weights = np.where(heavy, X[:, 1], X[:, 2]), np.where(heavy, 100, 1)
    assert chosen(search(Ranker("correlation", k=1), n_features=1).fit(X, y, sample_weight=weights)) == [1]
    groups = np.arange(120) % 12
    expected = cross_val_score(LinearRegression(), X[:, 3:5], t, groups=groups, cv=GroupKFold()).mean()
    assert search(best(3)).fit(X, t, groups=groups).score_ == pytest.approx(expected, abs=1e-9)


def test_sparse_input_stays_sparse_through_selectors():
    table = sparse.csr_matrix(X)
    assert (search(make_union(best(2), best(3))).fit_transform(table, t) != table[:, 3:5]).nnz == 0


def test_a_stage_may_encode_text_for_the_model():
    frame = D.assign(a=np.array(list("uvw"))[np.arange(120) % 3])
    encode = make_column_transformer((OneHotEncoder(), ["a"]), remainder="passthrough")
    assert names(search(encode, n_features=1).fit(frame, t + 9 * (frame.a == "v"))) == ["onehotencoder__a_v"]


def test_bags_become_rows():
    frame = D[["a", "b"]].assign(bag=[f"bag{row % 40}" for row in range(120)])
    y = frame.groupby("bag").b.transform("max")
    found = FeatureSearch("linear", "forward", Reducer("propositionalisation", key="bag"), n_features=1)
    assert np.asarray(found.fit_transform(frame, y))[:, 0].tolist() == y[:40].tolist()
    assert names(found) == ["max(b)"]
    with pytest.raises(InputError, match="different targets"):
        found.fit(frame, t)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (Ranker("correlation", threshold=0.99), "correlation keeps no feature"),
        (VarianceThreshold(100), "stage VarianceThreshold"),
        (best(0), "stage SelectKBest kept no column"),
        (best(1), "After the stages: n_features is 2"),
        (PCA(50), "stage PCA cannot take this table"),
        (make_union(best(2), PCA(50)), "stage PCA"),
        (FeatureUnion([("a", best(2))], transformer_weights={"a": 2}), "transformer_weights"),
    ],
)
def test_a_stage_that_fails_is_named(stages, message):
    with pytest.raises(InputError, match=message):
        search(stages).fit(X, t)
