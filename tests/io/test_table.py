import inspect
import json
import subprocess
import sys
from dataclasses import asdict, fields

import numpy as np
import pandas as pd
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from featsift.cli.table_options import table_options
from featsift.data.schema import Column, Schema
from featsift.errors import InputError
from featsift.io.features import Features
from featsift.io.readers.formats import read
from featsift.io.source import TableSource
from featsift.io.table import load_features, load_table
from tests.io.files import load, mixed_frame, refusal, write

pytestmark = pytest.mark.filterwarnings("error")

VISITS = """id,a,a*,ab,site,w,day,y
007,1,5,2,north,1,2024-01,x
008,2,6,3,north,2,2024-02,
009,3,7,5,south,1,2024-03,z
010,4,9,8,south,0.5,2024-04,x
"""


def test_options_reach_the_source_and_survive_json():
    assert len(inspect.signature(table_options).parameters) == len(fields(TableSource))
    app = typer.Typer()
    app.command()(table_options)
    arguments = ["t.csv", "--target", "y", "--exclude", "a", "--exclude", "b", "--missing", "-999"]
    source = CliRunner().invoke(app, arguments, standalone_mode=False).return_value
    assert source == TableSource("t.csv", target="y", exclude=("a", "b"), missing=("-999",))
    assert TableSource(**json.loads(json.dumps(asdict(source)))) == source
    with pytest.raises(InputError, match="Did you mean 'classes'"):
        TableSource("t.csv", task="clases")


def test_the_options_import_nothing_heavy():
    code = "import sys, featsift.cli.table_options; assert not {'numpy', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_resolved_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "a\n", "names.txt")
    write(tmp_path, "", "age")
    source = TableSource("t.csv", labels="l.csv", exclude=("names.txt", "age")).resolved()
    assert source.files == tuple(str(tmp_path / name) for name in ("t.csv", "l.csv", "names.txt"))
    assert source.exclude[1] == "age"


def test_roles_are_not_features_and_rows_need_a_target(tmp_path):
    table = load(write(tmp_path, VISITS), group="Site", weight="w", time="day", exclude=["id"])
    assert table.data.names == ("a", "a*", "ab")
    assert table.data.X["a"].tolist() == [1, 3, 4]
    assert table.data.groups.tolist() == ["north", "south", "south"]
    assert table.data.weights.tolist() == [1, 1, 0.5]
    assert table.rows.tolist() == [0, 2, 3]
    assert table.set_aside == {"id": "excluded"}
    assert table.notes == ["Dropped 1 row(s) without a target in 'y': line 3."]


def test_names_patterns_and_files_of_names(tmp_path):
    path = write(tmp_path, VISITS)
    assert load(path, include=["a*"]).include == ("a*",)
    assert load(path, include=["A?"], exclude=["ab"]).include == ("a*",)
    assert load(path, include=[str(write(tmp_path, "ab\r\n\r\nsite\r\n", "names.txt"))]).include == (
        "ab",
        "site",
    )


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ({"target": "sitte"}, "Did you mean 'site'"),
        ({"target": None}, "--target"),
        ({"exclude": ["z*"]}, "no column 'z*' (--exclude)"),
        ({"include": ["y"]}, "cannot be a feature"),
        ({"group": "y"}, "both the target and the group"),
        ({"weight": "site"}, "'north' at line 2"),
        ({"task": "regression"}, "'x' at line 2"),
        ({"exclude": ["*"]}, "no column left"),
        ({"target": "a,y"}, "mix words and numbers"),
    ],
)
def test_mistakes(tmp_path, options, part):
    assert part in refusal(write(tmp_path, VISITS), **options)


def test_several_targets_or_none(tmp_path):
    path = write(tmp_path, VISITS)
    table = load(path, "a,ab")
    assert (table.data.y.tolist(), table.data.task) == ([[1, 2], [2, 3], [3, 5], [4, 8]], "regression")
    table = load_table(TableSource(str(path)), need_target=False)
    assert (table.target, table.data.X.shape) == ("", (4, 8))


def test_an_id_can_be_kept_as_a_category(tmp_path):
    path = write(
        tmp_path, mixed_frame().assign(id=[f"{index:03}" for index in range(40)]).to_csv(index=False)
    )
    assert load(path).set_aside == {"id": "an identifier"}
    assert load(path, categorical=["id"]).data.X["id"][7] == "007"


def test_labels_joined_by_key(tmp_path):
    path = write(tmp_path, "gene,007,7,s3,s4\ng1,1,2,3,4\ng2,8,6,7,5\n")
    labels = "patient,age,y\ns3,30,b\n7,20,a\ns9,90,a\n007,10,b\n"
    options = {"transpose": True, "key": "patient", "labels": str(write(tmp_path, labels, "labels.csv"))}
    table = load(path, **options)
    assert table.data.X.to_dict("list") == {"g1": [1, 2, 3], "g2": [8, 6, 7], "age": [10, 20, 30]}
    assert table.data.y.tolist() == ["b", "a", "b"]
    assert "'s4'" in table.warnings[0]
    assert "'s9'" in table.warnings[1]
    X, _ = load_features(TableSource(str(path), **options).read_by(table.schema), table.data.names)
    np.testing.assert_array_equal(X["age"], [10, 20, 30, np.nan])
    write(tmp_path, labels + "7,21,b\n", "labels.csv")
    assert "more than one row for '7'" in refusal(path, **options)
    write(tmp_path, labels.replace("20", "inf"), "labels.csv")
    assert f"line 3 of {options['labels']}" in refusal(path, **options)


def test_a_new_file_is_typed_as_at_fit(tmp_path):
    source = TableSource(str(write(tmp_path, "id,code,n,when\n007,01,,2024-01-05\n NA,2,oops,\n")))
    source = source.read_by(Schema(columns={"when": Column(kind="date"), "code": Column(kind="category")}))
    with pytest.warns(UserWarning, match="'oops' at line 3"):
        X, kept = load_features(source, ["when", "N", "code"], keep=["id"])
    assert list(X) == ["when", "N", "code"]
    assert [dtype.kind for dtype in X.dtypes] == ["M", "f", "O"]
    assert X["code"].tolist() == ["01", "2"]
    assert kept["id"].tolist() == ["007", " NA"]
    with pytest.raises(InputError, match=r"lacks the column.*'age'"):
        load_features(source, ["age"])


@given(st.sets(st.integers(0, 11), max_size=8), st.sets(st.integers(0, 8), max_size=8))
def test_dropping_rows_and_columns_in_place(tmp_path, monkeypatch, rows, columns):
    monkeypatch.setattr("featsift.data.matrix.CELLS_AT_ONCE", 25)
    frame = pd.DataFrame(np.random.default_rng(0).random((12, 9), dtype=np.float32)).add_prefix("c")
    y = [np.nan if row in rows else row / 3 for row in range(12)]
    frame.assign(y=y).to_parquet(tmp_path / "t.parquet")
    excluded = [f"c{column}" for column in columns]
    expected = frame.drop(index=list(rows), columns=excluded).reset_index(drop=True)
    pd.testing.assert_frame_equal(load(tmp_path / "t.parquet", exclude=excluded).data.X, expected)


def test_text_between_the_numbers_does_not_copy_them(tmp_path):
    source = TableSource(str(write(tmp_path, mixed_frame().to_csv(index=False))))
    raw = read(source, [])
    X = Features(raw, dict.fromkeys(raw.names), source).matrix()
    assert list(X) == list(mixed_frame())
    assert all(np.shares_memory(X[name].to_numpy(), raw.block) for name in ("1100.0", "income", "age"))
