"""A stage's training rows get `fit_transform`, and all others `transform`, as in scikit-learn's Pipeline."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from featsift import FeatureSearch, assess

rng = np.random.default_rng(0)
SHOP, SIGNAL, NOISE = rng.integers(250, size=500), rng.normal(size=500), rng.normal(size=500)
D, y = pd.DataFrame({"shop": SHOP.astype(str), "signal": SIGNAL}), SIGNAL / 2 + NOISE
X, by_shop = np.c_[SHOP // 3, SIGNAL], y + rng.normal(size=250)[SHOP // 3]


class LeaveOneOutMeans(TransformerMixin, BaseEstimator):
    """Encodes the first column."""

    def fit(self, X, y):
        self.sums_, self.counts_ = (np.bincount(X[:, 0].astype(int), one, 250) for one in (y, None))
        return self

    def transform(self, X):
        levels = X[:, 0].astype(int)
        return np.c_[self.sums_[levels] / (self.counts_[levels] + 1), X[:, 1:]]

    def fit_transform(self, X, y):
        levels = X[:, 0].astype(int)
        return np.c_[(self.fit(X, y).sums_[levels] - y) / self.counts_[levels], X[:, 1:]]


class Unseeded(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.factor_ = 1 + np.random.default_rng().random()
        return self

    def transform(self, X):
        return self.factor_ * X

    def fit_transform(self, X, y=None):
        return self.fit(X).transform(X)


def search(stages, **options):
    return FeatureSearch(LinearRegression(), "forward", stages, **{"n_features": 2, "n_jobs": 1, **options})


def encoded_shops():
    encoder = TargetEncoder(target_type="continuous")
    return make_column_transformer(
        (encoder, ["shop"]), remainder="passthrough", verbose_feature_names_out=False
    )


def test_a_target_encoded_noise_category_is_not_selected_and_the_score_repeats():
    assert search(encoded_shops(), n_features=1).fit(D, y).get_feature_names_out().tolist() == ["signal"]
    first, second = (search(encoded_shops()).fit(D, y).score_ for _ in range(2))
    assert (
        first
        == second
        == pytest.approx(cross_val_score(LinearRegression(), D[["signal"]], y).mean(), abs=0.03)
    )


@pytest.mark.skipif(TargetEncoder().get_params().get("random_state", 0) is None, reason="it takes no folds")
def test_target_encoding_keeps_groups_whole():
    of_shop = NOISE[SHOP // 3]
    found = search(encoded_shops()).fit(D.assign(shop=SHOP // 3), of_shop, groups=SHOP // 3)
    assert found.score_ < 0.1


def test_search_final_model_and_resumed_run_are_those_of_a_pipeline(tmp_path):
    stages = make_pipeline(LeaveOneOutMeans(), StandardScaler())
    trained, whole = clone(stages).fit_transform(X, by_shop), make_pipeline(clone(stages), LinearRegression())
    for _ in range(2):
        found = search(stages, refit=True, run_dir=tmp_path)
        assert found.fit_transform(X, by_shop) == pytest.approx(trained)
        assert found.score_ == pytest.approx(cross_val_score(LinearRegression(), trained, by_shop).mean())
        assert found.predict(X) == pytest.approx(whole.fit(X, by_shop).predict(X))
        for name in ("result.json", "journal.bin"):  # which leaves the stored stages
            (tmp_path / name).unlink()


def test_outer_folds_and_a_holdout_score_as_a_pipeline_does():
    whole, found = make_pipeline(LeaveOneOutMeans(), LinearRegression()), search(LeaveOneOutMeans())
    expected = cross_val_score(whole, X, by_shop, cv=KFold(2))
    assert assess(found, X, by_shop, cv=2).fold_scores == pytest.approx(expected)
    held_out = assess(found, X[:250], by_shop[:250], holdout=(X[250:], by_shop[250:]))
    assert held_out.score == pytest.approx(expected[1])


def test_rows_outside_the_sample_are_new_to_the_stage():
    found = search(LeaveOneOutMeans(), max_rows=200)
    output, rows = found.fit_transform(X, by_shop), found._run.training.rows
    expected = LeaveOneOutMeans().fit(X[rows], by_shop[rows]).transform(X)
    expected[rows] = LeaveOneOutMeans().fit_transform(X[rows], by_shop[rows])
    assert output == pytest.approx(expected)


def test_a_stage_without_a_seed_gives_training_rows_and_new_rows_one_map():
    expected = LinearRegression().fit(X, y).predict(X)
    assert search(Unseeded(), refit=True).fit(X, y).predict(X) == pytest.approx(expected)


def test_an_encoder_inside_the_model_gets_the_seed():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"shop": rng.integers(20, size=100).astype(str)}), rng.normal(size=100)
    search = FeatureSearch(make_pipeline(TargetEncoder(), LinearRegression()), "forward", cv=2, n_jobs=1)
    assert search.fit(X, y).score_ == search.fit(X, y).score_
