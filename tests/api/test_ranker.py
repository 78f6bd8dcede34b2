import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor
from threadpoolctl import threadpool_info, threadpool_limits

from featsift import Ranker
from featsift.data.dataset import make_dataset
from featsift.errors import InputError
from featsift.rankers import sizes
from featsift.rankers.blocks import workers
from featsift.rankers.protocol import Context
from featsift.rankers.sizes import predict_by_estimator, predict_by_vote
from tests.rankers.tables import mixed_frame, planted, scores

pytestmark = pytest.mark.filterwarnings("error")


def kept(ranker):
    return ranker.get_support(indices=True).tolist()


def test_k_and_threshold():
    X, t = planted()
    assert kept(Ranker(k=1).fit(X, t)) == [3]
    assert kept(Ranker(k=99).fit(X, t)) == kept(Ranker(k="all").fit(X, t)) == list(range(6))
    assert kept(Ranker("correlation", threshold=0.3).fit(X, t)) == [3, 4]
    assert kept(Ranker("correlation", threshold=0.3, k=5).fit(X, t)) == [3, 4]
    X[:, 0] = 7
    assert kept(Ranker("variance", threshold=0).fit(X, t)) == [1, 2, 3, 4, 5]


def test_ties_go_to_the_earlier_column():
    X, t = planted()
    assert Ranker(k=1).fit(X[:, [0, 3, 3]], t).ranking_.tolist() == [3, 1, 2]


def test_a_threshold_that_keeps_nothing_names_the_method():
    X, _ = planted()
    with pytest.raises(InputError, match=r"correlation keeps no feature.*Lower the threshold"):
        Ranker("correlation", threshold=0.9).fit(X, np.random.default_rng(1).normal(size=120))


@pytest.mark.parametrize("rule", [None, "cv", "holdout", "loo", "bootstrap"])
@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_rules_find_the_planted_size(rule, estimator):
    X, t = planted(90, 5)
    assert kept(Ranker(k=rule, estimator=estimator).fit(X, t + X[:, 4])) == [3, 4]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_probes_keep_the_signal_and_little_else(form):
    X, t = planted(200, 100)
    assert {3, 4} <= set(found := kept(Ranker(k="probe").fit(form(X), t)))
    assert len(found) < 8


def test_the_default_rule_takes_mixed_frames_and_sparse_tables():
    frame, y = mixed_frame()
    assert Ranker().fit(frame, y).get_feature_names_out().tolist() == ["colour"]
    X = sparse.random_array((200, 150), density=0.3, rng=0, format="csc")
    assert kept(Ranker().fit(X, X[:, [7]].toarray()[:, 0] > 0)) == [7]


def test_leave_one_out_equals_the_hat_matrix_formula():
    X, t = planted(40)
    design = np.column_stack([X, np.ones(40)])
    hat = design @ np.linalg.pinv(design)
    losses, _ = sizes.prefix_losses(
        "loo",
        make_dataset(X, t),
        lambda data: np.zeros(6),
        lambda train, test: predict_by_estimator(LinearRegression(), 0, train, train, test),
        Context(),
    )
    assert losses[-1] * t.var() == pytest.approx(np.mean(((t - hat @ t) / (1 - hat.diagonal())) ** 2))


def test_random_labels_stay_at_chance_since_each_fold_ranks_afresh():
    data = make_dataset(np.random.default_rng(0).normal(size=(60, 2000)), np.arange(60) % 2)
    losses, _ = sizes.prefix_losses(
        "cv", data, lambda rows: scores("anova", rows.X, rows.y), predict_by_vote, Context()
    )
    assert 0.4 < losses.mean() < 0.65


@pytest.mark.parametrize("rule", ["cv", "holdout", "loo", "bootstrap"])
def test_resamples_keep_groups_whole(rule):
    groups = np.arange(120) // 10
    folds = sizes.resamples(rule, make_dataset(*planted(), groups=groups), 0)
    assert folds
    assert not any(set(groups[train]) & set(groups[test]) for train, test in folds)


def test_rules_never_learn_from_the_future():
    X, t = planted()
    [(train, test)] = sizes.resamples("holdout", make_dataset(X, t, time=np.arange(120)), 0)
    assert train.max() < test.min()
    with pytest.raises(InputError, match="future"):
        Ranker(k="bootstrap").fit(X, t, time=np.arange(120))


def test_a_rule_that_cannot_split_the_rows_points_to_k():
    with pytest.raises(InputError, match="Give k as a number"):
        Ranker().fit(*planted(), groups=np.zeros(120))


def test_the_seed_reaches_the_estimator():
    data = make_dataset(*planted())
    train, test = data.rows(np.arange(60)), data.rows(np.arange(60, 120))
    runs = [
        predict_by_estimator(ExtraTreeRegressor(), seed, data, train, test).tolist() for seed in (0, 0, 1)
    ]
    assert runs[0] == runs[1] != runs[2]


def test_blas_is_held_to_one_thread_and_then_released():
    def blas():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        first, second = workers(2, 0), workers(2, 0)
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert blas() == {1}
        second.__exit__(None, None, None)
        assert blas() == {2}


def test_several_targets_are_averaged():
    X, t = planted()
    both = np.column_stack([t, X[:, 0] + X[:, 3]])
    assert scores("anova", X, both) == pytest.approx(
        (scores("anova", X, t) + scores("anova", X, both[:, 1])) / 2
    )
    assert kept(Ranker().fit(X, both)) == [0, 3, 4]


@pytest.mark.parametrize(
    "method", ["variance", "correlation", "information-gain", "text-relevance", "mrmr", "cfs"]
)
def test_whole_weights_are_repeated_rows(method):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(4, size=(80, 7)), rng.integers(3, size=80), rng.integers(4, size=80)
    assert scores(method, X, y, weights) == pytest.approx(
        scores(method, X.repeat(weights, 0), y.repeat(weights))
    )


def test_transform_keeps_the_kind_of_table():
    frame, y = mixed_frame()
    assert Ranker(k="all").fit(frame, y).transform(frame).equals(frame)
    for table in (pl.from_pandas(frame), pa.table(frame)):
        result = Ranker(k=1).fit(table, y).transform(table)
        assert type(result) is type(table)
        assert result.equals(table.select(["colour"]))
    X, t = planted()
    thin = Ranker(k=2).fit_transform(sparse.csr_array(X, dtype=np.float32), t)
    assert (thin.format, thin.dtype, thin.shape) == ("csr", np.float32, (120, 2))


def test_a_grid_search_reaches_the_methods_settings():
    X, t = planted()
    pipeline = make_pipeline(Ranker("relieff", k=2), LogisticRegression())
    search = GridSearchCV(pipeline, {"ranker__n_neighbors": [3]}, cv=2).fit(X, t > 0)
    assert search.best_estimator_[0].scores_.tolist() == scores("relieff", X, t > 0, n_neighbors=3).tolist()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"method": "anovo"}, "Did you mean 'anova'"),
        ({"method": "relieff", "n_neighbours": 3}, "Did you mean 'n_neighbors'"),
        ({"k": 0}, "for k of anova"),
        ({"k": 0.5}, "for k of anova"),
        ({"k": "best"}, "'cv'"),
        ({"k": "loo"}, "limit is 500"),
        ({"threshold": "high"}, "threshold"),
        ({"estimator": "knn"}, "classifier or regressor"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"task": "ranking"}, "task"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_parameters_are_refused_before_any_work(parameters, message):
    with pytest.raises(InputError, match=message):
        Ranker(**parameters).check_dataset(make_dataset(*planted(600)))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, lambda X: pd.DataFrame(X).add_prefix("x")])
def test_infinity_is_refused_by_column(form):
    X, t = planted()
    X[0, 2], X[1, 2] = -np.inf, np.nan
    with pytest.raises(InputError, match="Column 'x2' holds infinite"):
        Ranker(k=1).fit(form(X), t)
