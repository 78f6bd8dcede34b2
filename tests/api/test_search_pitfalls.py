"""Inputs on which a feature search easily gives a wrong answer, refuses without need, or runs away."""

import threading
import time
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from featsift import FeatureSearch, Ranker
from featsift.engine.backends.backend import Backend
from featsift.errors import InputError
from featsift.strategies import STRATEGIES
from tests.api.tables import chosen, framed, planted, quick, subsets

pytestmark = pytest.mark.filterwarnings("error", "ignore:.* alone predict")
every_strategy = pytest.mark.parametrize("name", list(STRATEGIES))
both_scorers = pytest.mark.parametrize("accelerate", [True, False], ids=["compiled", "general"])
X, t = planted()


def search(estimator=None, name="forward", **options):
    return FeatureSearch(estimator or LinearRegression(), **{**quick(name), "n_jobs": 1, **options})


def with_column(place, values):
    changed = X.copy()
    changed[:, place] = values
    return changed


@every_strategy
def test_a_nan_score_ranks_last_and_is_counted(name):
    def scoring(model, X, y):
        return np.nan if (X == 7).any() else 1 - np.mean((model.predict(X) - y) ** 2)

    found = search(name=name, scoring=scoring, cv=2)
    with pytest.warns(match="NaN") as notes:
        found.fit(with_column(1, 7)[:, 1:5], t)
    assert {2, 3} <= set(chosen(found)) <= {1, 2, 3}
    assert str(notes[0].message).startswith(f"{found.archive_['score'].null_count} subset")


@pytest.mark.parametrize("estimator", ["knn", LogisticRegression()])
def test_a_two_class_scoring_is_refused_for_three(estimator):
    with pytest.raises(InputError, match="roc_auc_ovr"):
        search(estimator, scoring="roc_auc").fit(X, np.digitize(t, [-1, 1]))


@every_strategy
def test_all_columns_are_kept_when_all_matter(name):
    assert len(chosen(search(name=name).fit(X, X.sum(axis=1)))) == 6


@pytest.mark.parametrize("name", ["forward", "backward", "genetic", "hill-climbing"])
def test_the_order_in_which_scores_arrive_changes_nothing(name):
    delays = np.random.default_rng()

    def scoring(model, X, y):
        time.sleep(delays.uniform(0, 0.002))
        return r2_score(y, model.predict(X))

    twins = with_column(5, X[:, 3])[:, 2:]
    one, two = (search(name=name, scoring=scoring, cv=2, n_jobs=n).fit(twins, t) for n in (1, 2))
    assert one.archive_.equals(two.archive_)
    assert chosen(one) == chosen(two)


@both_scorers
def test_a_column_that_names_the_group_does_not_win(accelerate):
    groups = np.arange(120) // 10
    table, y = with_column(0, groups), X[:, 3] + 3 * (groups % 2)
    options = {"n_features": 1, "accelerate": accelerate}
    assert chosen(search(KNeighborsRegressor(), **options).fit(table, y, groups=groups)) == [3]
    with pytest.warns(match="ignores the groups|groups parameter is ignored"):
        leaky = search(KNeighborsRegressor(), cv=KFold(shuffle=True), **options).fit(table, y, groups=groups)
    assert chosen(leaky) == [0]


def test_weights_reach_a_pipeline_and_what_cannot_use_them_says_so():
    heavy = np.arange(120) % 4 == 0
    y, weights = np.where(heavy, X[:, 1], X[:, 2]), np.where(heavy, 100, 1)
    pipeline = make_pipeline(SimpleImputer(), LinearRegression())
    found = search(pipeline, n_features=1).fit(X, y, sample_weight=weights)
    assert chosen(found) == [1]
    assert found.score_ == pytest.approx(search(n_features=1).fit(X, y, sample_weight=weights).score_)
    with pytest.warns(match="stage SimpleImputer cannot use weights"):
        search(stages=SimpleImputer()).fit(X, y, sample_weight=weights)
    with pytest.warns(match="cannot be fitted with weights"):
        search("knn").fit(X, y, sample_weight=weights)


@pytest.mark.parametrize(
    "wanted",
    [make_column_selector(dtype_include="number"), ["a", "d"], [0, 3], slice("a", "d")],
    ids=lambda wanted: "by dtype" if callable(wanted) else str(wanted),
)
def test_a_column_transformer_is_given_only_the_columns_that_are_there(wanted):
    columns = make_column_transformer((StandardScaler(), wanted), remainder="passthrough")
    found = search(make_pipeline(columns, LinearRegression()), n_features=2, cv=2).fit(framed(X), t)
    assert chosen(found) == [3, 4]


@pytest.mark.parametrize("name", ["forward", "fuse", "forward-least-squares", "selective-naive-bayes"])
def test_categories_reach_the_model_as_categories(name):
    frame = framed(X[:, :3]).assign(a=pd.Categorical(np.array(list("uvw"))[np.arange(120) % 3]))
    model = HistGradientBoostingClassifier(max_iter=1, max_depth=1, learning_rate=1.0)
    found = search(model, name, n_features=1, cv=2).fit(frame, frame.a == "v")
    # One split can set the middle level apart only if the levels have no order.
    assert (chosen(found), found.score_) == ([0], 1.0)
    assert found.transform(frame).dtypes.a == "category"


def test_text_reaches_an_encoder_in_the_model():
    frame = framed(X[:, :3]).assign(b=np.array(list("uvw"))[np.arange(120) % 3])
    columns = make_column_transformer((OneHotEncoder(), ["b"]), remainder="passthrough")
    found = search(make_pipeline(columns, LogisticRegression()), n_features=1, cv=2).fit(
        frame, frame.b == "v"
    )
    assert chosen(found) == [1]


@pytest.mark.parametrize("name", ["forward", "fuse", "nested-subsets", "forward-least-squares"])
@pytest.mark.parametrize("estimator", ["linear", make_pipeline(SimpleImputer(), LinearRegression())])
def test_gaps_are_left_to_a_model_that_fills_them(estimator, name):
    gappy = with_column(3, np.where(np.arange(120) % 9, X[:, 3], np.nan))
    found = search(estimator, name, n_features=2, cv=2).fit(gappy, t)
    assert np.array_equal(found.transform(gappy), gappy[:, 3:5], equal_nan=True)


@pytest.mark.parametrize("form", [np.asarray, framed, sparse.csr_array])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_model_that_cannot_take_gaps_is_refused_with_their_columns(form, bad):
    table = form(with_column(1, np.where(np.arange(120) == 5, bad, X[:, 1])))
    with pytest.raises(InputError, match=r"LinearRegression cannot take .* in '(x1|b)'\. Use"):
        search().fit(table, t)
    assert search(exclude=[1]).fit_transform(table, t).shape == (120, 2)


@pytest.mark.parametrize("estimator", ["knn", "linear", "ridge"])
def test_a_named_model_refuses_infinite_values_by_column(estimator):
    with pytest.raises(InputError, match=r"'x1'.*infinite"):
        search(estimator).fit(with_column(1, np.where(np.arange(120) == 5, np.inf, X[:, 1])), t)


@every_strategy
def test_sparse_input_gives_the_dense_answer(name):
    dense, found = (search(name=name, n_features=2).fit(table, t) for table in (X, sparse.csr_matrix(X)))
    assert chosen(found) == chosen(dense)
    assert found.score_ == pytest.approx(dense.score_)
    assert sparse.issparse(found.transform(sparse.csr_matrix(X)))


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "accelerate"), [("forward", True), ("genetic", False), ("fuse", True)])
def test_a_wide_sparse_table_is_never_made_dense(name, accelerate):
    wide = sparse.random_array((4000, 50_000), density=2e-4, rng=0, format="csr")  # 1.6 GB if dense
    found = search("ridge", name, max_evals=16, n_features=1, cv=2, accelerate=accelerate)
    assert peak_bytes(lambda: found.fit(wide, np.arange(4000) % 2)) < 100e6


@pytest.mark.parametrize(("accelerate", "n_jobs"), [(True, 1), (True, 2), (False, 2)])
def test_a_float32_table_is_not_copied_whole(accelerate, n_jobs):
    tall = np.random.default_rng(0).random((50_000, 500), dtype=np.float32)
    found = search(n_features=1, max_evals=500 if accelerate else 10, accelerate=accelerate, n_jobs=n_jobs)
    assert peak_bytes(lambda: found.fit(tall, tall[:, 3] + tall[:, 4] / 2)) < tall.nbytes
    assert chosen(found) == [3]


def test_repeated_names_are_refused_by_name():
    with pytest.raises(InputError, match="named 'a'"):
        search().fit(framed(X).set_axis(list("aabcde"), axis=1), t)


def test_a_number_is_a_position_and_text_is_a_label():
    frame = pd.DataFrame(X, columns=[5, 4, 3, 2, 1, 0])
    assert chosen(search(include=[0], n_features=2).fit(frame, t)) == [0, 3]
    by_label = search(include=["0"], n_features=2).fit(frame, t)
    assert list(by_label.transform(frame)) == [2, 0]


def test_a_relieff_stage_keeps_a_pair_that_matters_only_together():
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.integers(0, 2, (300, 2)), rng.normal(size=(300, 4))]) * [
        1,
        1000,
        1,
        1,
        1000,
        1,
    ]
    y = (table[:, 0] > 0) ^ (table[:, 1] > 0)
    table[rng.random(table.shape) < 0.1] = np.nan
    assert chosen(search("knn", stages=Ranker("relieff", k=2)).fit(table, y)) == [0, 1]


@pytest.mark.parametrize("name", [one for one in STRATEGIES if one not in ("exhaustive", "guided")])
def test_the_search_gets_past_subsets_too_small_for_the_model(name):
    found = search(PLSRegression(2), name, max_features=3, cv=2)
    with pytest.warns(match="could not be scored.*n_components"):
        found.fit(X[:, 1:5], t)
    assert {2, 3} <= set(chosen(found))
    failed = [row for row in found.archive_.to_pylist() if row["error"]]
    assert {row["size"] for row in failed} == {1}
    assert 'File "' in failed[0]["error"]


def test_guided_search_scores_no_subset_too_small_for_the_model():
    found = search(PLSRegression(2), "guided", max_features=3, cv=2).fit(X[:, 1:5], t)
    assert {2, 3} <= set(chosen(found))
    assert found.archive_["error"].null_count == len(found.archive_)


def test_forward_search_reaches_its_size_past_failing_steps():
    with pytest.warns(match="could not be scored"):
        found = search(PLSRegression(2), n_features=3, cv=2).fit(X, t)
    assert len(chosen(found)) == 3
    assert {3, 4} <= set(chosen(found))


def test_a_worker_gets_one_thread_and_the_limits_are_restored():
    seen = set()

    def scoring(model, X, y):
        seen.update([model.n_jobs, *(pool["num_threads"] for pool in threadpool_info())])
        return 0.0

    model = LinearRegression(n_jobs=-1)
    with threadpool_limits(2):
        before = threadpool_info()
        search(model, scoring=scoring, cv=2, n_jobs=2).fit(X[:, :2], t)
        assert threadpool_info() == before
    assert (seen, model.n_jobs) == ({1}, -1)


def test_a_search_inside_a_parallel_loop_stays_on_threads(monkeypatch):
    monkeypatch.setattr(Backend, "_start_ray", lambda self: pytest.fail("Ray was started"))

    def long_and_held_by_the_gil():
        with Backend(n_jobs=2) as backend:
            answers.append(backend.ray_would_pay(100.0, 50.0, 1e6))

    answers = []
    loop = threading.Thread(target=long_and_held_by_the_gil)
    loop.start()
    loop.join()
    assert answers == [False]
    pipeline = make_pipeline(search(n_features=2, n_jobs=-1), LinearRegression())
    with joblib.parallel_config("threading"):
        together = cross_val_score(pipeline, X, t, n_jobs=2, error_score="raise")
    assert together.tolist() == cross_val_score(pipeline, X, t).tolist()


def test_an_exhaustive_search_is_counted_first():
    wide, y = planted(n_columns=76)
    with pytest.raises(InputError, match=r"954,526,728,530 subsets.*max_evals"):
        search(name="exhaustive", n_features=10).fit(wide, y)
    assert len(subsets(search(name="exhaustive", n_features=10, max_evals=100).fit(wide, y))) == 100
