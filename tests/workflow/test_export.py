"""Exported and logged models give `predict`'s numbers in a process that cannot import featsift."""

import json
import os
import subprocess
import sys
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from featsift import FeatureSearch, load_run
from featsift.errors import InputError
from featsift.tracking import MLflowCallback
from featsift.workflow.export.exported import Model
from featsift.workflow.final_model import predictions
from tests.report.commands import featsift
from tests.workflow.objectives.tables import LIBRARIES, booster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
WITHOUT_FEATSIFT = """
import sys
sys.modules["featsift"] = None
import json, mlflow, runpy, pandas as pd

frame = pd.read_csv("new.csv")
for name, uri in json.loads(sys.argv[1]).items():
    runpy.run_path(f"{name}-export/exported.py")["Model"]().predict(frame).to_csv(f"{name}-exported.csv", index=False)
    mlflow.pyfunc.load_model(uri).predict(frame).to_csv(f"{name}-logged.csv", index=False)
"""


def messy(seed, n_rows=300):
    """With all that a named model cleans, and the target's margin."""
    rng = np.random.default_rng(seed)

    def holed(values, share=0.15):
        return pd.Series(values).mask(rng.random(n_rows) < share)

    X = pd.DataFrame(
        {
            "income [k]": holed(rng.normal(50, 10, n_rows)),
            "town": holed(rng.choice(["Aš", "Öd", "b", "c"], n_rows)),
            "age": np.append([9999.0], rng.normal(40, 5, n_rows - 1)),
            "plain": rng.normal(size=n_rows),
            "ticked": holed(np.ones(n_rows), 0.5),
            "agreed": holed(["signed"] * n_rows, 0.5),
            "grade": pd.Categorical(rng.choice([3, 1, 2], n_rows), [3, 1, 2], ordered=True),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 200, n_rows), "D"),
        }
    )
    signs = [X.iloc[:, 0] > 50, X.town == "Öd", X.town.isna(), X.age > 40, X.ticked.isna(), X.agreed.isna()]
    signs += [X.grade == 1, X.day > "2024-04-01", X.iloc[:, 0].isna()]
    return X, np.sum(signs, axis=0) - 3.5 + 0.3 * rng.normal(size=n_rows)


def with_all_columns(model, X, y, **roles):
    every = {"include": list(range(X.shape[1])), "n_features": X.shape[1]}
    return FeatureSearch(model, "forward", cv=2, refit=True, n_jobs=1, **every).fit(X, y, **roles)


def assert_same(search, folder, new, offset=None):
    search.export(folder)
    expected = predictions(search._final_model, search._transform(new), offset)
    assert (expected.nunique() > 1).all()
    pd.testing.assert_frame_equal(Model(folder).predict(new, offset), expected, check_dtype=False, rtol=1e-5)


@pytest.mark.parametrize("cuts", [[0], [-1, 1], None], ids=["two", "three", "numbers"])
@pytest.mark.parametrize("name", [*LIBRARIES, "linear", "ridge", "boosting", "knn"])
def test_all_that_a_named_model_cleans(name, cuts, tmp_path):
    (X, y), new = messy(0), messy(1)[0]
    y = np.array(["no", "yes", "maybe"])[np.digitize(y, cuts)] if cuts else y
    new.loc[:5, "town"] = "unseen"
    assert_same(with_all_columns(name, X, y), tmp_path, new)
    assert json.loads((tmp_path / "columns.json").read_text())["needs_featsift"] == []


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("kind", ["counts", "classes", "ranking", "sparse", "stopped"])
def test_a_users_own_booster(library, kind, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)).clip(0), columns=["x0", "x1", "x2"])
    y, offset = rng.poisson(np.exp(X.x0 - X.x1)), rng.normal(size=300) / 3
    poisson = {
        "objective": {"lightgbm": "poisson", "xgboost": "count:poisson", "catboost": "Poisson"}[library]
    }
    stopping = {
        "early_stopping_round" if library == "lightgbm" else "early_stopping_rounds": 1,
        "learning_rate": 1.0,
    }
    model, given, roles = {
        "counts": (booster(library, **poisson), (X, y), {"offset": offset}),
        "classes": (booster(library, "classifier"), (X, y > 0), {"offset": offset}),
        "ranking": (booster(library, "ranker"), (X, y.clip(max=3)), {"groups": np.arange(300) // 10}),
        "sparse": (booster(library), (sparse.csr_matrix(X), y), {}),
        "stopped": (booster(library, **stopping), (X, y), {}),
    }[kind]
    search = with_all_columns(model, *given, **roles)
    search.export(tmp_path)
    method = search.predict_proba if kind == "classes" else search.predict
    expected = method(given[0], offset=roles.get("offset")).reshape(300, -1)[:, -1]
    assert Model(tmp_path).predict(X, roles.get("offset")).iloc[:, -1].to_numpy() == pytest.approx(
        expected, abs=1e-5
    )


def test_the_files_need_not_even_the_script(tmp_path):
    X, y = messy(0)
    X, y = X[["town", "plain"]].assign(plain=X.plain.mask(X.plain > 1)), y > 0
    for name in ("lightgbm", "logistic"):  # the second replaces the first
        (search := with_all_columns(name, X, y)).export(tmp_path)
        columns = json.loads((tmp_path / "columns.json").read_text())["columns"]
        assert columns == [
            {"name": "town", "type": "category", "levels": ["Aš", "b", "c", "Öd"]},
            {"name": "plain", "type": "number"},
        ]
        if name == "lightgbm":
            found = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(
                X.astype({"town": "category"})
            )
        else:
            pipeline = joblib.load(tmp_path / "model.joblib")
            found, blank = (
                pipeline.predict_proba(X)[:, 1],
                pd.DataFrame({"town": [np.nan], "plain": [np.nan]}),
            )
            assert pipeline.predict_proba(blank) == pytest.approx(search.predict_proba(blank))
        assert found == pytest.approx(search.predict_proba(X)[:, 1])
    assert sorted(os.listdir(tmp_path)) == ["columns.json", "exported.py", "model.joblib"]


@pytest.mark.parametrize(
    ("model", "stages", "ours"),
    [("pls", None, "TunedPLS"), ("ridge", PCA(2), "the stage pca")],
    ids=["model", "stage"],
)
def test_a_part_that_is_ours_is_named(model, stages, ours, tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 4))
    search = FeatureSearch(model, "forward", stages, refit=True).fit(X, X[:, 0])
    with pytest.warns(UserWarning, match=f"(?i){ours}"):
        search.export(tmp_path)
    assert [one.lower() for one in Model(tmp_path).about["needs_featsift"]] == [ours.lower()]


def test_refusals_lose_nothing(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    (tmp_path / "model.txt").write_text("mine")
    with pytest.raises(InputError, match="holds something else"):
        with_all_columns(PoissonRegressor(), X, X[:, 0] ** 2).export(tmp_path)
    with pytest.raises(InputError, match="cannot be pickled"):
        with_all_columns(
            make_pipeline(FunctionTransformer(lambda x: x), PoissonRegressor()), X, X[:, 0] ** 2
        ).export(tmp_path / "new")
    assert [one.read_text() for one in tmp_path.iterdir()] == ["mine"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A real local one, in the working folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("mlflow"))
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        import mlflow

        yield mlflow


@pytest.mark.slow
def test_exported_and_logged_models_predict_without_featsift(store):
    X, y = messy(0)
    X.iloc[:, :2].assign(y=np.where(y > 0, "yes", "no")).to_csv("table.csv", index=False)
    messy(1)[0].to_csv("new.csv", index=False)
    logged = {}
    for name in (*LIBRARIES, "logistic"):
        trees = "--set model.n_estimators=15" * (name in LIBRARIES)
        featsift(
            f"select table.csv --target y --model {name} {trees} --n-features 2 --cv 2 --refit --mlflow --out {name}"
        )
        featsift(f"predict {name} new.csv --out {name}.csv")
        featsift(f"export {name} --out {name}-export")
        logged[name] = store.last_logged_model().model_uri
    subprocess.run([sys.executable, "-c", WITHOUT_FEATSIFT, json.dumps(logged)], check=True)
    for name, uri in logged.items():
        assert "featsift" not in Path(store.pyfunc.get_model_dependencies(uri)).read_text()
        for way in ("exported", "logged"):
            pd.testing.assert_frame_equal(pd.read_csv(f"{name}-{way}.csv"), pd.read_csv(f"{name}.csv"))
    load_run("logistic").export("again")
    assert Path("again/columns.json").read_text() == Path("logistic-export/columns.json").read_text()


@pytest.mark.slow
def test_mlflow_gets_the_settings_the_curve_the_columns_and_the_report_in_the_active_run(store):
    (X, y), tracker = messy(0), MLflowCallback()
    with store.start_run() as active:
        search = FeatureSearch("ridge", max_features=4, callbacks=[tracker]).fit(X, y)
        assert store.active_run().info.run_id == tracker.run_id == active.info.run_id
    data, client = store.get_run(tracker.run_id).data, store.MlflowClient()
    assert {"estimator": "ridge", "max_features": "4", "scoring": "r2"}.items() <= data.params.items()
    assert (data.metrics["expected_score"], tracker.model_uri) == (search.expected_score_, None)
    curve = sorted((one.step, one.value) for one in client.get_metric_history(tracker.run_id, "curve"))
    assert curve == [(one["size"], one["score"]) for one in search.curve_.to_pylist()]
    stored = f"runs:/{tracker.run_id}"
    assert set(store.artifacts.load_dict(f"{stored}/selected.json")["selected"]) == set(
        search.get_feature_names_out()
    )
    assert "The curve" in store.artifacts.load_text(f"{stored}/report.html")


def test_without_mlflow_the_extra_is_named_before_any_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    assert "featsift[mlflow]" in featsift("select absent.csv --target y --mlflow", 2)
