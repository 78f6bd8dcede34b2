"""Settings that point at columns: a subset's score is that of a model set up by hand for the subset."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC
from imblearn.pipeline import make_pipeline as sampling_pipeline
from lightgbm import LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from featsift.errors import InputError
from featsift.models.adapters.column_settings import narrowed_settings
from featsift.models.adapters.columns_seen import Seen
from featsift.models.adapters.fitting import SubsetFitter
from featsift.workflow.validation import make_model
from tests.scorers.configured import C, X, by_hand, prepared, scores_of, t, y

pytestmark = pytest.mark.filterwarnings("error")
# The middle level matters, and the constraint on e is the wrong way round, so that each setting shows.
target = t + 2 * (C.a == 1).to_numpy()
ADE, DE = [0, 3, 4], [3, 4]
SIGNS = [0, 0, 1, 1, -1, 0]


def lgbm(**settings):
    return LGBMRegressor(
        n_estimators=8, learning_rate=0.4, n_jobs=1, verbose=-1, min_child_samples=5, **settings
    )


def xgb(**settings):
    return XGBRegressor(n_estimators=6, n_jobs=1, **settings)


def cat(**settings):
    quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    return CatBoostRegressor(iterations=6, depth=3, learning_rate=0.5, **quiet, **settings)


def hgb(**settings):
    return HistGradientBoostingRegressor(max_iter=4, learning_rate=0.5, min_samples_leaf=5, **settings)


def tree(**settings):
    return DecisionTreeRegressor(max_depth=4, random_state=0, **settings)


def knn(**settings):
    return KNeighborsRegressor(algorithm="brute", **settings)


def process(scale):
    return GaussianProcessRegressor(Matern(scale) + WhiteKernel(), optimizer=None)


def bins(**settings):
    return make_pipeline(KBinsDiscretizer(strategy="uniform", **settings), Ridge())


def inverse(columns):
    return {"VI": np.linalg.inv(np.cov(C.iloc[:, columns].T))}


CASES = [
    (hgb, {"categorical_features": ["a"]}, DE, {}),
    (hgb, {"categorical_features": np.arange(6) == 0}, ADE, {"categorical_features": [0]}),
    (hgb, {"monotonic_cst": {"b": 1, "e": -1}}, ADE, {"monotonic_cst": [0, 0, -1]}),
    (hgb, {"interaction_cst": [{1, 2}, {0, 4}]}, ADE, {"interaction_cst": [{0, 2}]}),
    (tree, {"monotonic_cst": SIGNS}, DE, {"monotonic_cst": [1, -1]}),
    (
        knn,
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 7) ** 3}},
        DE,
        {"metric": "seuclidean", "metric_params": {"V": np.array([64.0, 125])}},
    ),
    (
        knn,
        {"metric": "mahalanobis", "metric_params": inverse(slice(6))},
        ADE,
        {"metric": "mahalanobis", "metric_params": inverse(ADE)},
    ),
    (process, {"scale": [1.0, 2, 3, 4, 5, 6]}, DE, {"scale": [4.0, 5]}),
    (bins, {"n_bins": [2, 3, 4, 5, 6, 7]}, DE, {"n_bins": [5, 6]}),
    (lgbm, {"monotone_constraints": SIGNS}, DE, {"monotone_constraints": [1, -1]}),
    (lgbm, {"mc": "0,0,1,1,-1,0"}, ADE, {"mc": [0, 1, -1]}),
    (lgbm, {"feature_penalty": np.array([1, 1, 1, 0.01, 1, 1])}, DE, {"feature_contri": [0.01, 1]}),
    (
        lgbm,
        {"cegb_penalty_feature_coupled": [0, 0, 0, 0, 1e4, 0]},
        DE,
        {"cegb_penalty_feature_coupled": [0, 1e4]},
    ),
    (lgbm, {"max_bin_by_feature": [9, 9, 9, 3, 20, 9]}, DE, {"max_bin_by_feature": [3, 20]}),
    (lgbm, {"interaction_constraints": "[0,1,4],[2,3],[5]"}, ADE, {"interaction_constraints": [[0, 2], [1]]}),
    (lgbm, {"categorical_feature": [0]}, DE, {}),
    (
        lgbm,
        {"cat_column": "name:a", "max_cat_to_onehot": 2},
        ADE,
        {"cat_column": [0], "max_cat_to_onehot": 2},
    ),
    (xgb, {"monotone_constraints": "(0,0,1,1,-1,0)"}, DE, {"monotone_constraints": (1, -1)}),
    (xgb, {"monotone_constraints": {"b": 1, "e": -1}}, DE, {"monotone_constraints": {"e": -1}}),
    (
        xgb,
        {"interaction_constraints": "[[0, 1, 4], [2, 3]]"},
        ADE,
        {"interaction_constraints": "[[0, 2], [1]]"},
    ),
    (
        xgb,
        {"interaction_constraints": [["a", "e"], ["b"], ["d"]]},
        DE,
        {"interaction_constraints": [["e"], ["d"]]},
    ),
    (xgb, {"feature_types": list("cqqqqq"), "enable_categorical": True}, DE, {}),
    (cat, {"cat_features": ["a"]}, DE, {}),
    (
        cat,
        {"cat_features": [0], "monotone_constraints": "b:1,4:-1"},
        ADE,
        {"cat_features": ["a"], "monotone_constraints": {"e": -1}},
    ),
    (
        cat,
        {"feature_weights": {"d": 0.01}, "ignored_features": ["a", "b"]},
        ADE,
        {"feature_weights": [1, 0.01, 1], "ignored_features": [0]},
    ),
    (
        cat,
        {"per_float_feature_quantization": ["1:border_count=9", "3:border_count=1"]},
        DE,
        {"per_float_feature_quantization": ["0:border_count=1"]},
    ),
]


@pytest.mark.parametrize(
    ("make", "whole", "columns", "narrow"),
    CASES,
    ids=[f"{one[0].__name__}-{'-'.join(one[1])}" for one in CASES],
)
def test_a_setting_follows_its_columns(make, whole, columns, narrow):
    expected = by_hand(make(**narrow), C.iloc[:, columns], target, "r2")
    assert scores_of(make(**whole), C, target, columns) == pytest.approx(expected)


WRAPPERS = {
    "pipeline": lambda model: make_pipeline(SimpleImputer(), StandardScaler(), make_pipeline(model)),
    "target": lambda model: TransformedTargetRegressor(model, transformer=StandardScaler()),
    "search": lambda model: GridSearchCV(
        make_pipeline(StandardScaler(), model), {"standardscaler__with_std": [True]}, cv=2
    ),
    "vote": lambda model: VotingRegressor([("one", model), ("other", Ridge()), ("none", "drop")]),
    "stack": lambda model: StackingRegressor([("one", make_pipeline(StandardScaler(), model))], cv=2),
    "bag": lambda model: BaggingRegressor(model, n_estimators=2, random_state=0),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("make", [lgbm, hgb])
def test_a_setting_follows_at_any_depth(wrap, make):
    expected = by_hand(wrap(make(monotonic_cst=[1, -1])), X[:, DE], t, "r2")
    assert scores_of(wrap(make(monotonic_cst=SIGNS)), X, t, DE) == pytest.approx(expected)


def test_catboost_is_cloned_inside_a_wrapper_despite_its_lists():
    model = VotingRegressor([("only", make_pipeline(cat(cat_features=["a"])))])
    expected = by_hand(cat(cat_features=["a"]), C.iloc[:, ADE], target, "r2")
    assert scores_of(model, C, target, ADE) == pytest.approx(expected)


def test_the_values_of_a_grid_follow():
    def search(*signs):
        return GridSearchCV(make_pipeline(tree()), {"decisiontreeregressor__monotonic_cst": signs}, cv=2)

    expected = by_hand(search([1, -1], [-1, 1]), X[:, DE], t, "r2")
    assert scores_of(search(SIGNS, [0, 0, 0, -1, 1, 1]), X, t, DE) == pytest.approx(expected)


def test_a_calibrated_model_follows():
    def calibrated(categorical):
        return CalibratedClassifierCV(
            HistGradientBoostingClassifier(max_iter=3, categorical_features=categorical), cv=2
        )

    expected = by_hand(calibrated(None), C.iloc[:, DE], y, "neg_log_loss")
    assert scores_of(calibrated(["a"]), C, y, DE, "neg_log_loss") == pytest.approx(expected)


def test_positions_behind_a_step_count_its_outputs():
    """The encoder moves f to the front, as three columns."""
    table = C.assign(f=np.array(list("uvw"))[C.a], a=X[:, 0])

    def model(encoded, signs):
        return make_pipeline(
            make_column_transformer((OneHotEncoder(), encoded), remainder="passthrough"),
            tree(monotonic_cst=signs),
        )

    whole = model(["f"], [0, -1, 0, 0, 0, 1, 1, -1])
    for columns, narrow in ([3, 4], model([], [1, -1])), ([4, 5], model(["f"], [0, -1, 0, -1])):
        expected = by_hand(narrow, table.iloc[:, columns], target, "r2")
        assert scores_of(whole, table, target, columns) == pytest.approx(expected)


def test_a_column_transformer_follows_wherever_it_stands_and_so_do_its_parts():
    table = C.assign(b=np.where(X[:, 4] > 0, "up", "down"))

    def model(columns, levels):
        encoder = make_column_transformer(
            (OrdinalEncoder(categories=levels), columns), remainder="passthrough"
        )
        return make_pipeline(
            SimpleImputer(strategy="most_frequent").set_output(transform="pandas"), encoder, Ridge()
        )

    expected = by_hand(model(["b"], [["up", "down"]]), table[["b", "d"]], t, "r2")
    whole = model(["a", "b"], [[2, 0, 1], ["up", "down"]])
    assert scores_of(whole, table, t, [1, 3]) == pytest.approx(expected)


def test_a_subset_of_dropped_columns_scores_as_no_columns_do():
    model = make_pipeline(make_column_transformer((StandardScaler(), ["a", "d"])), LinearRegression())
    assert scores_of(model, C, t, [4]) == pytest.approx(by_hand(DummyRegressor(), C, t, "r2"))


@pytest.mark.parametrize(
    ("columns", "sampler"),
    [([3, 5], SMOTENC([1], random_state=0)), (DE, SMOTE(random_state=0)), ([5], SMOTEN(random_state=0))],
)
def test_smotenc_follows_and_gives_way_for_one_kind_of_column(columns, sampler):
    table, rare = C.assign(a=X[:, 0], f=C.a), (target > 2.5).astype(int)
    expected = by_hand(
        sampling_pipeline(sampler, LogisticRegression()), table.iloc[:, columns], rare, "neg_log_loss"
    )
    model = sampling_pipeline(SMOTENC(["f"]), LogisticRegression())
    assert scores_of(model, table, rare, columns, "neg_log_loss") == pytest.approx(expected)


def test_a_keyword_of_fit_follows():
    table = C.assign(a=X[:, 0], f=C.a)
    expected = by_hand(lgbm(), table[["d", "f"]], target, "r2", categorical_feature=["f"])
    params = {"categorical_feature": ["f"]}
    assert scores_of(lgbm(), table, target, [3, 5], params=params) == pytest.approx(expected)


def test_settings_point_at_the_table_when_a_stage_has_dropped_columns():
    data, validation = prepared(tree(monotonic_cst=SIGNS), C, t)
    fitted = SubsetFitter(validation, data.columns(np.array([1, 4, 2])), np.array([1, 2])).fit(np.arange(99))
    assert (type(fitted), fitted.monotonic_cst) == (DecisionTreeRegressor, [-1, 1])


def test_a_named_models_settings_count_the_columns_before_they_are_encoded():
    table = C.assign(a=pd.Categorical(C.a))
    data, _ = prepared(Ridge(), table, t)
    model = make_model("forest", data, {"monotonic_cst": SIGNS, "n_estimators": 1})
    assert SubsetFitter(model, data, np.array(ADE)).fit(np.arange(99))[-1].monotonic_cst == [0, 0, 0, 1, -1]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lgbm(monotone_constraints=[1, -1]), "2 values, and there are 6 columns"),
        (hgb(categorical_features=["aa"]), "no column is named 'aa'"),
        (cat(cat_features=[6]), "position 6"),
        (lgbm(forcedsplits_filename="splits.json"), "Leave it out"),
        (make_pipeline(PCA(2), tree(monotonic_cst=SIGNS)), "6 values, and there are 2 columns"),
        (BaggingRegressor(tree(monotonic_cst=SIGNS), bootstrap_features=True), "by position"),
    ],
)
def test_a_setting_that_cannot_follow_is_refused_before_the_library_sees_it(model, reason):
    data, validation = prepared(model, C, t)
    with pytest.raises(InputError, match=f"cannot follow a subset.*{reason}"):
        SubsetFitter(validation, data, np.array(DE)).fit(np.arange(99))


@given(
    st.lists(st.sampled_from([-1, 0, 1]), min_size=6, max_size=6),
    st.permutations(range(6)),
    st.integers(1, 6),
)
def test_every_form_of_a_constraint_means_the_same(signs, order, size):
    names, kept = tuple("abcdef"), order[:size]
    seen = Seen(names, tuple(names[column] for column in kept))
    forms = [
        signs,
        np.array(signs),
        str(tuple(signs)),
        dict(enumerate(signs)),
        dict(zip(names, signs, strict=True)),
    ]
    forms.append(",".join(f"{name}:{sign}" for name, sign in forms[-1].items()))
    for form in forms:
        narrowed = narrowed_settings(CatBoostRegressor(), seen, {"monotone_constraints": form})
        assert narrowed == {"monotone_constraints": [signs[column] for column in kept]}
