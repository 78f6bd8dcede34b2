"""LightGBM, XGBoost and CatBoost: early stopping, threads, silence, names and labels."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, Pool
from hypothesis import given
from hypothesis import strategies as st
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as sampling_pipeline
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingClassifier, VotingRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from featsift.errors import InputError
from featsift.models.adapters.boosters import FittedBooster, stopping_split
from featsift.models.adapters.estimators import fresh_copy, is_estimator
from featsift.models.adapters.fitting import SubsetFitter, innermost
from featsift.workflow.validation import make_model
from tests.scorers.configured import FOLDS, C, D, X, prepared, scores_of, t, y

pytestmark = pytest.mark.filterwarnings("error")
ROWS, DE = np.arange(200), np.array([3, 4])
TABLE = C.assign(a=pd.Categorical(C.a))
NOISY = (t + 2 * (C.a == 1) + 2 * X[:, 5] > 0.5).to_numpy().astype(int)
SMALL = {
    "lightgbm": lambda **more: LGBMClassifier(**{"n_estimators": 5, **more}),
    "xgboost": lambda **more: XGBClassifier(**{"n_estimators": 5, "enable_categorical": True, **more}),
    "catboost": lambda **more: CatBoostClassifier(**{"n_estimators": 5, "depth": 2, **more}),
}
each_library = pytest.mark.parametrize("library", SMALL)


def fitted(model, table=D, target=y, columns=DE, **options):
    data, validation = prepared(model, table, target, **options)
    return SubsetFitter(validation, data, columns).fit(ROWS)


@each_library
@pytest.mark.parametrize("weighted", [False, True])
def test_constraints_categories_and_early_stopping_give_a_loop_by_hand(library, weighted):
    groups, weights = ROWS // 4, 1.0 + weighted * (ROWS % 5)
    common = {"n_estimators": 60, "learning_rate": 0.6, "early_stopping_rounds": 3, "random_state": 0}
    whole = {"monotone_constraints": (0, 0, -1, 1, 1, 0)} | (
        {"cat_features": ["a"]} if library == "catboost" else {}
    )
    own = {
        "lightgbm": {"verbose": -1, "n_jobs": 1},
        "xgboost": {"n_jobs": 1},
        "catboost": {
            "cat_features": ["a"],
            "verbose": False,
            "allow_writing_files": False,
            "thread_count": 1,
        },
    }[library]
    ((train, test),), part = FOLDS, TABLE[["a", "d", "e"]]
    learn, stop = (train[side] for side in stopping_split(NOISY[train], groups[train], None, 0))
    held, held_weights = (part.iloc[stop], NOISY[stop]), weights[stop]
    keywords = {
        "lightgbm": {"eval_set": [held], "eval_sample_weight": [held_weights]},
        "xgboost": {"eval_set": [held], "sample_weight_eval_set": [held_weights], "verbose": False},
        "catboost": {"eval_set": Pool(*held, cat_features=["a"], weight=held_weights)},
    }[library]
    model = SMALL[library](
        **common, **own, monotone_constraints="(0,1,1)" if library != "lightgbm" else [0, 1, 1]
    )
    with warnings.catch_warnings(action="ignore"):  # LightGBM 4.7 deprecates eval_set
        model.fit(part.iloc[learn], NOISY[learn], sample_weight=weights[learn], **keywords)
    assert getattr(model, "best_iteration_", None) or model.best_iteration < 50
    expected = -log_loss(NOISY[test], model.predict_proba(part.iloc[test]), sample_weight=weights[test])
    rows = {"groups": groups, "weights": weights if weighted else None}
    found = scores_of(SMALL[library](**common, **whole), TABLE, NOISY, [0, 3, 4], "neg_log_loss", **rows)
    assert found == pytest.approx([expected])


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_the_held_back_rows_respect_classes_groups_and_time(seed, grouped, timed):
    rng = np.random.default_rng(seed)
    labels, units = rng.permutation(np.arange(100) < 12), rng.permutation(100) // 3
    groups, time = (units if grouped else None), (units // 2 if timed else None)
    train, held = stopping_split(labels, groups, time, seed)
    assert not set(train) & set(held)
    assert 10 <= len(held) <= 30 or timed
    assert set(labels[held]) <= set(labels[train])
    assert not (grouped and set(units[train]) & set(units[held]))
    assert time[train].max() < time[held].min() if timed else labels[held].any()


SEEN = []


class Watched(LGBMRegressor):
    """Notes the first column of the rows that it trains on, and of those that it stops by."""

    def fit(self, X, y, **keywords):
        held = keywords["eval_X"] if "eval_X" in keywords else keywords["eval_set"][0][0]
        SEEN.append((set(np.asarray(X)[:, 0]), set(np.asarray(held)[:, 0])))
        return super().fit(X, y, **keywords)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: TransformedTargetRegressor(
            make_pipeline(StandardScaler(), model), transformer=StandardScaler()
        ),
        lambda model: GridSearchCV(model, {"num_leaves": [3]}, cv=GroupKFold(2)),
        lambda model: VotingRegressor([("only", model)]),
        lambda model: StackingRegressor([("only", model)], cv=2),
    ],
    ids=["pipeline", "target", "search", "vote", "stack"],
)
@pytest.mark.parametrize("by_time", [False, True])
def test_early_stopping_keeps_groups_and_time_at_any_depth(wrap, by_time):
    SEEN.clear()
    units = np.random.default_rng(0).permutation(200) // 5
    rows = {"groups": units, "time": units if by_time else None, "weights": 1.0 + ROWS % 2}
    fitted(
        wrap(Watched(n_estimators=3, n_iter_no_change=2)),
        np.c_[units, X[:, 3]],
        t,
        np.arange(2),
        cv=2,
        **rows,
    )
    assert SEEN
    for train, held in SEEN:
        assert max(train) < min(held) if by_time else not train & held


def test_no_oversampled_copy_is_among_the_rows_to_stop_by():
    SEEN.clear()
    model = sampling_pipeline(RandomOverSampler(), Watched(n_estimators=3, early_stopping_round=2))
    fitted(model, X, (t > 2).astype(int))
    ((train, held),) = SEEN
    assert (len(train), len(held)) == (160, 40)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (LGBMClassifier(learning_rate=0.9), {"callbacks": [lightgbm.early_stopping(2, verbose=False)]}),
        (XGBClassifier(learning_rate=0.9, callbacks=[xgboost.callback.EarlyStopping(2)]), {}),
    ],
)
def test_a_callback_stops_early_too(model, params):
    model = innermost(fitted(model, target=NOISY, params=params))
    assert (model.best_iteration_ if params else model.best_iteration + 1) in range(1, 20)


@pytest.mark.parametrize(
    ("library", "key"),
    [
        *(("lightgbm", key) for key in ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads")),
        ("xgboost", "n_jobs"),
        ("xgboost", "nthread"),
        ("catboost", "thread_count"),
    ],
)
def test_eight_threads_become_one(library, key):
    search = GridSearchCV(SMALL[library](), {key: [8]}, cv=2)
    for model in (
        innermost(fitted(SMALL[library](**{key: 8}))),
        innermost(fitted(search).best_estimator_.adapted),
    ):
        if library == "lightgbm":
            assert "[num_threads: 1]" in model.booster_.model_to_string()
        elif library == "xgboost":
            assert '"nthread":"1"' in model.get_booster().save_config()
        else:
            assert model.get_params()["thread_count"] == 1


@each_library
def test_nothing_is_printed_or_written(library, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loud = {
        "lightgbm": {"verbosity": 2},
        "xgboost": {"verbosity": 2},
        "catboost": {"logging_level": "Verbose"},
    }
    model = SMALL[library](early_stopping_rounds=2, **loud[library])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: fitted(model).predict(D[["d", "e"]]), range(8)))
    assert tuple(capfd.readouterr()) == ("", "")
    assert not list(tmp_path.iterdir())


def inner_inputs(fitted, X):
    """`X` as `innermost(fitted)` sees it."""
    while isinstance(fitted, Pipeline):
        for _, step in fitted.steps[:-1]:
            X = step.transform(X) if is_estimator(step) and not hasattr(step, "fit_resample") else X
        fitted = fitted.steps[-1][1]
    return fitted.inputs(X) if isinstance(fitted, FittedBooster) else X


@each_library
@pytest.mark.parametrize("labels", [["yes", "no"], [True, False], [7, -1], ["x", "y", "z"]], ids=str)
def test_a_fitted_model_takes_the_users_names_and_gives_the_users_labels(library, labels):
    table = TABLE.rename(columns={"d": "dose [mg]", "e": 'a<b, "c":'})
    target = np.array(labels)[np.digitize(t, [0, 1.5][: len(labels) - 1])]
    model = SMALL[library](learning_rate=0.7, early_stopping_rounds=3)
    model = pickle.loads(pickle.dumps(fitted(model, table, target, np.array([0, 3, 4]))))
    new = table.iloc[:, [4, 3, 0]].assign(a=[9, None, *C.a[2:]])  # another order, a new level, a missing one
    predicted = model.predict(new)
    assert (
        (predicted.dtype.kind in "OU")
        if isinstance(labels[0], str)
        else predicted.dtype.kind == target.dtype.kind
    )
    assert model.score(new, target) == (predicted == target).mean() > 0.75
    assert (model.classes_[model.predict_proba(new).argmax(axis=1)] == predicted).all()
    assert innermost(model).predict_proba(inner_inputs(model, new)) == pytest.approx(model.predict_proba(new))


def test_a_model_that_needs_no_adapter_is_handed_back_plain():
    assert type(fitted(make_pipeline(StandardScaler(), SMALL["xgboost"]()))[-1]) is XGBClassifier
    assert type(fitted(SMALL["lightgbm"](early_stopping_round=2))) is LGBMClassifier


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("lightgbm", {"min_data_in_leaf": 3, "path_smooth": 2}, {"min_child_samples": 3, "path_smooth": 2}),
        ("xgboost", {"rate_drop": 0.1, "max_depth": 2}, {"rate_drop": 0.1, "max_depth": 2}),
        ("catboost", {"n_estimators": 7, "cat_features": ["a"]}, {"iterations": 7, "cat_features": ["a"]}),
    ],
)
def test_any_parameter_that_a_library_accepts_can_be_set_and_no_other(name, settings, expected):
    data, _ = prepared(SMALL[name](), C, y)
    assert make_model(name, data, settings)[-1].get_params().items() >= expected.items()
    wrapped = GridSearchCV(make_pipeline(SMALL[name]()), {})
    assert make_model(wrapped, data, {"subsample": 0.5}).estimator[-1].get_params()["subsample"] == 0.5
    with pytest.raises(InputError, match=r"no parameter 'learning_rat'. Did you mean 'learning_rate'"):
        make_model(name, data, {"learning_rat": 0.1})


def test_a_copy_around_catboost_keeps_its_requests_and_shares_no_part():
    with config_context(enable_metadata_routing=True):
        model = VotingClassifier([("cat", CatBoostClassifier(cat_features=[0]))])
        model.set_score_request(sample_weight="shares").set_output(transform="pandas")
    with pytest.raises(RuntimeError):
        clone(model)
    made, original = fresh_copy(model), model.estimators[0][1]
    assert made.estimators[0][1] is not original
    assert made.estimators[0][1].get_params() == original.get_params()
    assert made._sklearn_output_config == {"transform": "pandas"}
    assert made._metadata_request.score.requests == {"sample_weight": "shares"}
