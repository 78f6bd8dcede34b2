"""Stored models and stages: which types are built, and what is said under other libraries."""

import json
import sys
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTENC
from imblearn.pipeline import make_pipeline as sampling_pipeline
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sksurv.ensemble import GradientBoostingSurvivalAnalysis
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from xgboost import XGBClassifier

from featsift import Ranker, Reducer
from featsift.data.dataset import make_dataset
from featsift.errors import InputError
from featsift.models import MODELS, ONLY_TASK, named_model
from featsift.models.adapters.fitting import SubsetFitter
from featsift.reducers import REDUCERS
from featsift.store.folder import Folder
from featsift.store.objects import load_object, save_object
from featsift.store.trust import check_stored_type
from tests.cli.commands import attempt, output

NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
TABLE = NUMBERS.assign(kind=pd.Categorical(list("uvw") * 20))
TARGETS = {
    "classes": (NUMBERS.a > 0.3).to_numpy().astype(int),
    "regression": NUMBERS.a.to_numpy(),
    "survival": Surv.from_arrays(np.arange(60) % 4 > 0, np.exp(NUMBERS.a + np.arange(60) % 5)),
}
SELECT = "select t.csv --target y --strategy forward --n-features 1 --cv 2 --jobs 1 --out run"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    NUMBERS.assign(y=TARGETS["classes"]).to_csv("t.csv", index=False)


def fitted(model, table=TABLE, task="classes"):
    data = make_dataset(table, TARGETS[task], task=task)
    if isinstance(model, str):
        model = named_model(model, data.target)
        sizes = model[-1].get_params().keys() & {"n_estimators", "iterations"}
        model[-1].set_params(**{"max_iter": 2} if "Hist" in repr(model[-1]) else dict.fromkeys(sizes, 2))
    return SubsetFitter(model, data, np.arange(table.shape[1])).fit(np.arange(60))


def reloaded(things):
    folder = Folder(None)
    assert save_object(things, folder, "model.skops")
    return load_object(folder, "model.skops")


def test_every_named_model_loads_without_trust():
    table = TABLE.assign(band=pd.cut(TABLE.b, 3), flag=(TABLE.c > 0).astype("category"))
    models = [fitted(name, table, ONLY_TASK.get(name, "classes")) for name in MODELS]
    models += [fitted(name, table, "regression") for name in ("svm", "boosting")]
    for model, loaded in zip(models, reloaded(models), strict=True):
        assert loaded.predict(table) == pytest.approx(model.predict(table))


def test_every_model_that_the_manual_names_loads_without_trust():
    linear, boosted = LogisticRegression(), LGBMClassifier(n_estimators=2)
    encoder = make_column_transformer(
        (preprocessing.OneHotEncoder(), ["kind"]),
        (preprocessing.TargetEncoder(), make_column_selector(dtype_include="category")),
        (preprocessing.SplineTransformer(), ["a"]),
        (preprocessing.KBinsDiscretizer(2), ["b"]),
        (IterativeImputer(), ["a", "b"]),
        remainder="passthrough",
    )
    members = [("trees", boosted), ("linear", make_pipeline(encoder, SelectKBest(k=2), linear))]
    models = [
        fitted(ensemble.VotingClassifier(members, voting="soft")),
        fitted(ensemble.StackingClassifier(members[:1], cv=KFold(2))),
        fitted(CalibratedClassifierCV(boosted, cv=2)),
        fitted(GridSearchCV(boosted, {"num_leaves": [2]}, scoring="roc_auc", cv=2)),
        fitted(sampling_pipeline(SMOTENC(["kind"]), boosted)),
        fitted(ensemble.BaggingClassifier(XGBClassifier(n_estimators=2), 1), sparse.csr_array(NUMBERS)),
        fitted(GaussianProcessClassifier(), NUMBERS),
        fitted(CoxPHSurvivalAnalysis(), NUMBERS, "survival"),
        fitted(GradientBoostingSurvivalAnalysis(n_estimators=2), NUMBERS, "survival"),
    ]
    assert list(map(type, reloaded(models))) == list(map(type, models))


def test_every_projection_and_manifold_loads_without_trust():
    """The reducers that construct features hold only plain values, as their own tests show."""
    names = [
        name for name in REDUCERS if REDUCERS.load(name).__module__.endswith(("projections", "manifolds"))
    ]
    stages = [Reducer(name, n_components=2).fit(NUMBERS) for name in names]
    stages.append(Ranker("variance", k=2).fit(NUMBERS, TARGETS["classes"]))
    for stage, loaded in zip(stages, reloaded(stages), strict=True):
        assert np.allclose(loaded.transform(NUMBERS), stage.transform(NUMBERS))


def rewrite(name, change):
    """Change the text that describes a stored object, as if it had been written so."""
    path = Path("run", f"{name}.skops")
    with ZipFile(path) as file:
        members = {member: file.read(member) for member in file.namelist()}
    with ZipFile(path, "w") as file:
        for member, content in members.items():
            file.writestr(member, change(content.decode()) if member == "schema.json" else content)
    index = json.loads(path.with_suffix(".json").read_text())
    del index["checksum"], index["beside"]
    path.with_suffix(".json").write_text(json.dumps(index))


def test_a_type_of_a_known_library_is_refused_without_being_built(monkeypatch):
    output(f"{SELECT} --model ridge --refit")
    built, no_arguments = (
        [],
        {"__class__": "tuple", "__module__": "builtins", "__loader__": "TupleNode", "content": []},
    )
    for name in (
        "pandas.compat.pickle_compat.Unpickler",
        "pandas.core.computation.expr.Expr",
        "xgboost.tracker.RabitTracker",
        "sklearn.utils._testing.TempMemmap",
        "featsift.data.encoding.Encoding",
        "featsift.api.loading.load_run",
        "featsift.load_run",
    ):
        module, _, last = name.rpartition(".")
        real = resolve_name(f"{module}:{last}")
        spy = {"__new__": lambda kind, name=name: built.append(name), "__module__": real.__module__}
        monkeypatch.setattr(sys.modules[module], last, type(last, (), spy))
        call = {"__class__": last, "__module__": module, "__loader__": "ConstructorFromReduceNode"}
        rewrite_with = json.dumps(call | {"content": no_arguments, "protocol": 2})
        Path("run/model.json").write_text(json.dumps({"checksum": "", "beside": {}, "features": ["a"]}))
        rewrite("model", lambda _, text=rewrite_with: text)
        done = attempt("predict run t.csv --out p.csv")
        assert (done.exit_code, built) == (2, []), name
        assert f"names {name}" in done.stderr
    load_object(Folder("run", trust=True), "model.skops")
    assert built == ["featsift.load_run"]


def older(text):
    return text.replace(f'\\"{version("scikit-learn")}\\"', '\\"1.0.2\\"')


@pytest.mark.parametrize(
    ("gone", "status"),
    [("nothing of it", 0), ("TreePredictor", 2), ('"_predictors"', 2)],
    ids=["works", "lacks a class", "lacks an attribute"],
)
def test_a_model_of_another_scikit_learn_names_the_versions_and_a_remedy_that_works(gone, status):
    output(f"{SELECT} --model boosting --set model.max_iter=2 --stage pca:k=1 --refit")
    output("predict run t.csv --out expected.csv")
    rewrite("model", lambda text: older(text).replace(gone, gone.replace("red", "redd")))
    rewrite("stage-0-0", older)
    done = attempt("predict run t.csv --out p.csv")
    assert (done.exit_code, len(done.stderr.splitlines())) == (status, 2)
    assert f"model.skops was stored under scikit-learn 1.0.2 (now {version('scikit-learn')})" in done.stderr
    assert "fitted again" in attempt(done.stderr.splitlines()[-1].partition("with: featsift ")[2]).stderr
    assert attempt("predict run t.csv --out p.csv").stderr == ""
    assert Path("p.csv").read_text() == Path("expected.csv").read_text()


def test_a_run_records_the_versions_of_skops_and_the_boosters():
    output(f"{SELECT} --model ridge")
    versions = json.loads(Path("run/result.json").read_text())["versions"]
    for name in ("skops", "lightgbm", "xgboost", "catboost"):
        assert versions[name] == resolve_name(f"{name}:__version__")


def test_a_missing_openmp_library_is_named(monkeypatch):
    Path("lightgbm.py").write_text(
        'raise OSError("libgomp.so.1: cannot open shared object file: No such file")'
    )
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "lightgbm")
    for model in ("lightgbm", "lightgbm:LGBMClassifier"):
        done = attempt(f"{SELECT} --model {model}")
        assert (done.exit_code, "libgomp.so.1, which is missing" in done.stderr) == (2, True)
    with pytest.raises(InputError, match="apt install libgomp1"):
        check_stored_type("lightgbm.LGBMClassifier", Path("run"))
