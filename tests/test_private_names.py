"""The private names of other libraries on which featsift relies. Most would fail silently if they went."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from featsift.models.adapters.estimators import is_a


def test_scikit_learn_checks_parameters_without_a_fit():
    assert "alpha" in Ridge._parameter_constraints
    with pytest.raises(ValueError, match="alpha"):
        Ridge(alpha=-1)._validate_params()


def test_a_scorer_holds_its_metric():
    assert make_scorer(f1_score)._score_func is f1_score


def test_searches_share_a_base_class():
    assert is_a(GridSearchCV(Ridge(), {}), "BaseSearchCV")
    assert is_a(RandomizedSearchCV(Ridge(), {}), "BaseSearchCV")


def test_histogram_boosting_holds_the_gains_of_its_splits():
    X = np.column_stack([np.zeros(100), np.arange(100)])
    root = HistGradientBoostingRegressor(max_iter=1).fit(X, X[:, 1])._predictors[0][0].nodes[0]
    assert (root["is_leaf"], root["feature_idx"]) == (0, 1)
    assert root["gain"] > 0


def test_lightgbm_lists_its_aliases():
    aliases = pytest.importorskip("lightgbm.basic")._ConfigAliases._get_all_param_aliases()
    assert {"learning_rate", "eta"} <= set(aliases["learning_rate"])


def test_scikit_survival_says_which_models_predict_a_time():
    models = pytest.importorskip("sksurv.linear_model")
    assert models.IPCRidge()._predict_risk_score is False


@pytest.mark.skipif(not pd.__version__.startswith("2."), reason="pandas 3 has a public function")
def test_pandas_2_builds_a_frame_from_blocks():
    from pandas.core.internals import BlockManager, make_block

    assert all(map(callable, (BlockManager, make_block, pd.DataFrame._from_mgr)))
