"""rank, reduce and apply, and stages as they are typed."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_selection import f_regression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from featsift import FeatureSearch, Ranker, Reducer
from featsift.io.source import TableSource
from featsift.io.table import load_features
from featsift.io.writing import _atomic_table
from tests.api.tables import framed, planted
from tests.cli.commands import as_json, attempt, output

X, t = planted()
D = framed(X).assign(y=t, id=[f"r{row:03}" for row in range(120)])
SELECT = "--strategy forward --model ridge --out run"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    D.to_parquet("t.parquet")


def test_rank_gives_the_methods_scores():
    found = as_json("rank t.parquet --target y --method anova")
    scores = f_regression(X, t)[0]
    assert found["scores"] == pytest.approx(dict(zip("abcdef", scores, strict=True)))
    assert found["ranking"] == ["abcdef"[column] for column in np.argsort(-scores)]
    assert (found["rows"], found["features"]) == (120, 6)
    assert "The first 2 are kept" in output("rank t.parquet --target y --method anova --set k=2")


def test_reduce_writes_the_components_between_the_ids_and_the_target():
    output("reduce t.parquet --target y --method pca --components 2 --keep id --out r.csv")
    written = pd.read_csv("r.csv")
    assert list(written) == ["id", "pca0", "pca1", "y"]
    assert written[["pca0", "pca1"]].to_numpy() == pytest.approx(PCA(2).fit_transform(X))
    assert written.id.tolist() == D.id.tolist()


STAGES = {
    "": None,
    "--stage anova:k=5 --stage correlation:k=2+variance:k=3": make_pipeline(
        Ranker("anova", k=5), make_union(Ranker("correlation", k=2), Ranker("variance", k=3))
    ),
    "--stage anova:k=5 --stage pca:k=4": make_pipeline(Ranker("anova", k=5), Reducer("pca", n_components=4)),
    "--stage sklearn.preprocessing:StandardScaler:with_mean=false --stage anova:k=2+pca:k=2": make_pipeline(
        StandardScaler(with_mean=False), make_union(Ranker("anova", k=2), Reducer("pca", n_components=2))
    ),
}


def check_apply(train, new, target, stages, more=""):
    """`new` has an `id`, and is written with its columns reversed."""
    output(f"select {train} --target {target} {SELECT} --n-features 3 {stages} {more}")
    table = pd.read_parquet(train).drop(columns="id", errors="ignore")
    y = table.pop(target)
    search = FeatureSearch("ridge", "forward", STAGES[stages], n_features=3).fit(table, y)
    new.iloc[:, ::-1].to_parquet("new.parquet")
    for size in (3, 2):
        output(f"apply run new.parquet --out out.parquet --keep id {'--n-features 2' * (size == 2)}")
        written, expected = pd.read_parquet("out.parquet"), search.with_size(size)
        assert written.pop("id").tolist() == new.id.tolist()
        assert list(written) == expected.get_feature_names_out().tolist()
        assert written.to_numpy() == pytest.approx(np.asarray(expected.transform(new[table.columns])))


@pytest.mark.parametrize("stages", list(STAGES))
def test_apply_equals_the_python_transform(stages):
    check_apply("t.parquet", (framed(X[:9]) + 1).assign(id=D.id[:9]), "y", stages)


@pytest.mark.parametrize("stages", list(STAGES)[1:3])
def test_apply_equals_the_python_transform_on_madelon(shared_data, stages):
    new = pd.read_parquet(shared_data / "madelon_valid.parquet")
    new = new.join(pd.Series(new.index, name="id"))
    check_apply(shared_data / "madelon_train.parquet", new, "target", stages)


def test_bags_of_musk_become_rows(shared_data):
    path = shared_data / "musk1.parquet"
    stages = "--stage propositionalisation:key=group --stage anova:k=20"
    done = attempt(f"select {path} --target target {SELECT} --n-features 1 {stages} --json")
    assert "almost perfectly" not in done.stderr  # the key is no feature
    (name,) = json.loads(done.stdout)["selected"]
    output(f"apply run {path} --keep group --out bags.csv")
    statistic, column = name.rstrip(")").split("(")
    expected = pd.read_parquet(path).groupby("group", sort=False)[column].agg(statistic)
    written = pd.read_csv("bags.csv")
    assert written.group.tolist() == expected.index.tolist()
    assert written[name].to_numpy() == pytest.approx(expected.to_numpy())


def test_a_second_table_is_summarised_by_its_key():
    visits = pd.DataFrame({"id": np.repeat(D.id, 3), "cost": np.random.default_rng(1).normal(size=360)})
    visits.to_csv("visits.csv", index=False)
    y = visits.groupby("id").cost.max().to_numpy()
    D.assign(y=y).to_parquet("t.parquet")
    stage = "--stage propositionalisation:key=id,table=visits.csv"
    assert as_json(f"select t.parquet --target y {SELECT} --n-features 1 {stage}")["selected"] == [
        "max(cost)"
    ]
    D[::-1].to_parquet("new.parquet")
    output("apply run new.parquet --out out.csv")
    assert pd.read_csv("out.csv")["max(cost)"].to_numpy() == pytest.approx(y[::-1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rank t.parquet --target y --method anvoa", "Did you mean 'anova'"),
        ("rank t.parquet --target y --method anova --set method=pca", "pca"),
        ("reduce t.parquet --method pca --components 50 --out r.csv", "pca"),
        ("reduce t.parquet --method pca --out t.parquet", "t.parquet"),
        ("reduce t.parquet --method genetic-programming --out r.csv", "--target"),
        ("apply nowhere t.parquet --out r.csv", "not a run folder"),
        ("apply run few.csv --out r.csv", "'d'"),
        ("apply run t.parquet --out r.csv --n-features 5", "It has 1"),
        ("apply run t.parquet --out r.csv --keep z", "'z'"),
        ("apply run t.parquet --out r.doc", ".csv"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(line, message):
    if "apply run" in line:
        output(f"select t.parquet --target y {SELECT} --n-features 1")
    D[["a", "b"]].to_csv("few.csv", index=False)
    done = attempt(line)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr.splitlines()[-1]
    assert not list(Path().glob("r.*"))


def test_columns_read_in_reverse_order_can_be_stacked():
    backwards = list("fedcba")
    frame = load_features(TableSource("t.parquet"), backwards)[0]
    assert pd.concat([frame, frame]).equals(pd.concat([D[backwards]] * 2))


def test_what_a_killed_writer_left_is_removed_and_what_a_live_one_has_is_not():
    output(f"select t.parquet --target y {SELECT} --n-features 1")
    before = set(Path().iterdir())
    with _atomic_table("live.csv") as live:
        live.write_text("x")
        (killed := Path(f".featsift-{'0' * 32}.parquet")).write_text("half a table")
        killed.with_suffix(".lock").touch()
        output("apply run t.parquet --out out.csv")
        assert (live.exists(), killed.exists()) == (True, False)
    assert set(Path().iterdir()) - before == {Path("out.csv"), Path("live.csv")}
