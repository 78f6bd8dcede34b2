"""The general scorer against cross_val_score, and the named models on awkward tables."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeClassifier

from featsift import FeatureSearch
from featsift.data.dataset import make_dataset
from featsift.data.matrix import with_categories
from featsift.errors import InputError
from featsift.models import MODELS, ONLY_TASK
from featsift.models.pls import TunedPLS, pls_path
from featsift.workflow.validation import make_model
from tests.api.tables import chosen, framed, planted

pytestmark = pytest.mark.filterwarnings("error")
X, t = planted()
TREE = DecisionTreeClassifier(max_depth=2, random_state=0)


@pytest.mark.parametrize(
    ("estimator", "y", "scoring", "cv", "form"),
    [
        (Lasso(0.1), t, None, 3, np.asarray),
        (Lasso(0.1), X[:, :2] + t[:, None], "neg_mean_absolute_error", 2, sparse.csr_matrix),
        (TREE, np.array(list("abc"))[np.digitize(t, [-1, 1])], "roc_auc_ovr", 3, framed),
        (TREE, X[:, 3:5] > 0, "f1_micro", 2, np.asarray),
        (TREE, t > 0, make_scorer(f1_score), ShuffleSplit(2, random_state=1), np.asarray),
        (make_pipeline(MinMaxScaler(), LogisticRegression()), t > 0, "average_precision", 2, framed),
    ],
)
def test_fold_scores_are_those_of_cross_val_score(estimator, y, scoring, cv, form):
    found = FeatureSearch(estimator, "backward", n_features=2, scoring=scoring, cv=cv).fit(form(X[:, 2:5]), y)
    assert found.scorer_name_ == "general"
    for row in found.archive_.to_pylist():
        table = form(X[:, 2:5][:, row["indices"]])
        assert row["fold_scores"] == pytest.approx(
            cross_val_score(estimator, table, y, scoring=scoring, cv=cv)
        )


def test_unset_seeds_come_from_the_searchs_own():
    def archive(seed):
        model = make_pipeline(DecisionTreeClassifier(splitter="random", max_depth=1))
        search = FeatureSearch(model, "forward", n_features=1, cv=KFold(2, shuffle=True), random_state=seed)
        return search.fit(X, t > 0).archive_

    assert archive(1).equals(archive(1))
    assert not archive(1).equals(archive(2))


def mixed_table():
    """The kind and the day make the regression target."""
    rng = np.random.default_rng(0)
    kind, day = rng.integers(0, 3, 120), rng.integers(0, 300, 120)
    frame = pd.DataFrame(
        {
            "count": pd.array(rng.integers(0, 9, 120), dtype="Int64"),
            "kind": np.array(["low", "high", "middle"])[kind],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.04), 2.0 * (kind == 1) + day / 100


TASKS = [
    (name, task) for name in MODELS for task in ("classes", "regression") if ONLY_TASK.get(name, task) == task
]


@pytest.mark.parametrize(("name", "task"), TASKS)
@pytest.mark.parametrize("form", ["mixed", "sparse"])
def test_each_named_model_takes_the_table_as_it_is(name, task, form):
    table, y = mixed_table() if form == "mixed" else (sparse.csr_array(X[:, 2:5] * (abs(X[:, 2:5]) > 0.2)), t)
    y = np.where(y > np.median(y), "yes", "no") if task == "classes" else y
    found = FeatureSearch(name, "backward", n_features=2, cv=2, n_jobs=1).fit(table, y)
    assert chosen(found) == [1, 2]
    assert found.score_ > 0.4
    if name != "forest":  # whose score is its seed's
        model, scoring = make_model(name, make_dataset(table, y)), "roc_auc" if task == "classes" else "r2"
        selected = with_categories(found.transform(table))
        selected = sparse.csr_matrix(selected) if form == "sparse" else selected
        params = None
        if name == "catboost" and form == "mixed":  # by hand, it must be told, and takes no missing level
            selected = selected.assign(kind=selected.kind.cat.add_categories("none").fillna("none"))
            params = {"model__cat_features": ["kind"]}
            model[-1].set_params(thread_count=1)
        codes = y == "yes" if task == "classes" else y  # XGBoost takes no words
        expected = cross_val_score(model, selected, codes * 1, cv=2, scoring=scoring, params=params).mean()
        assert found.score_ == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("name", "y"), [("lda", t), ("pls", np.where(t > 0, "yes", "no"))])
def test_a_model_for_the_other_task_is_refused(name, y):
    with pytest.raises(InputError, match=r"regressor|classifier"):
        FeatureSearch(name, "forward").fit(X, y)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_the_pls_path_has_scikit_learns_coefficients(n_targets):
    Y = np.column_stack([t, X[:, 0] - X[:, 3]])[:, :n_targets]
    for count, coef in enumerate(pls_path(X - X.mean(axis=0), Y - Y.mean(axis=0), 4), 1):
        theirs = PLSRegression(count, scale=False, tol=1e-18, max_iter=5000).fit(X, Y)
        assert coef == pytest.approx(theirs.coef_.T, abs=1e-6)


def test_tuned_pls_takes_the_components_that_cross_validate_best():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(60, 3)) * [5, 2, 1]
    spectra = factors @ rng.normal(size=(3, 12)) + 0.3 * rng.normal(size=(60, 12))
    y = factors[:, 2] + 0.3 * rng.normal(size=60)
    models = [PLSRegression(count, scale=False) for count in range(1, 9)]
    scores = [cross_val_score(one, spectra, y, scoring="neg_mean_squared_error").mean() for one in models]
    tuned = TunedPLS(max_components=8).fit(spectra, y)
    assert tuned.predict(spectra) == pytest.approx(models[np.argmax(scores)].fit(spectra, y).predict(spectra))
    assert TunedPLS().fit(spectra[:, :1], y).n_components_ == 1
