import bz2
import lzma
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

from featsift.io.source import TableSource
from featsift.io.table import load_features
from tests.io.files import assert_is_mixed_frame, load, mixed_frame, refusal, write

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(12, 4))
Y = np.arange(12) % 2


@pytest.mark.parametrize(
    ("suffix", "method"), [("parquet", "to_parquet"), ("feather", "to_feather"), ("xlsx", "to_excel")]
)
def test_frames_whole_misnamed_and_cut_short(tmp_path, suffix, method):
    path = tmp_path / f"t.{suffix}"
    getattr(mixed_frame(), method)(path)
    assert_is_mixed_frame(load(path))
    assert_is_mixed_frame(load(write(tmp_path, path.read_bytes(), "misnamed.csv")))
    assert f"cut.{suffix} cannot be read" in refusal(
        write(tmp_path, path.read_bytes()[:900], f"cut.{suffix}")
    )


@pytest.mark.parametrize(
    "suffix", ["parquet", "feather", "xlsx", "arff", "svm", "npy", "npz", "mat", "csv.gz"]
)
def test_a_file_in_another_format(tmp_path, suffix):
    assert "--format" in refusal(write(tmp_path, mixed_frame().to_csv(), f"t.{suffix}"))


def test_a_missing_file_and_a_missing_extra(tmp_path, monkeypatch):
    assert "no file" in refusal(tmp_path / "t.csv")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert 'pip install ".[excel]"' in refusal(write(tmp_path, "PK", "t.xlsx"))


def test_a_parquet_folder_and_a_uri(tmp_path):
    frame = mixed_frame()
    frame[:25].to_parquet(tmp_path / "0.parquet")
    frame[25:].to_parquet(tmp_path / "1.parquet")
    assert_is_mixed_frame(load(tmp_path))
    assert_is_mixed_frame(load(tmp_path.as_uri()))
    frame.drop(columns="age").to_parquet(tmp_path / "2.parquet")
    assert "'age'" in refusal(tmp_path)


def test_a_partitioned_folder(tmp_path):
    mixed_frame().to_parquet(tmp_path / "t", partition_cols=["y"])
    data = load(tmp_path / "t").data
    assert sorted(zip(data.X["income"], data.y, strict=True)) == sorted(
        map(tuple, mixed_frame()[["income", "y"]].values)
    )


def test_stored_types(tmp_path):
    columns = {
        "a": pa.array([0.5, None, 1.5], pa.float32()),
        "a.b": pa.array([1, 200, None], pa.uint8()),
        "c": pa.array([1, 2, 30_001], pa.int16()),
        "d": pa.array([2**31 - 1, None, 3], pa.int32()),
        "flag": [True, None, False],
        "code": pa.array(["3", "1", "3"]).dictionary_encode(),
        "lists": [[1], [2], [3]],
        "y": [True, False, True],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=2)
    table = load(tmp_path / "t.parquet")
    assert list(map(str, table.data.X.dtypes)) == [*["float32"] * 3, "float64", "float64", "category"]
    expected = [[0.5, 1, 1, 2**31 - 1, 1], [np.nan, 200, 2, np.nan, np.nan], [1.5, np.nan, 30_001, 3, 0]]
    np.testing.assert_array_equal(table.data.X.iloc[:, :5], expected)
    assert list(table.set_aside) == ["lists"]
    assert table.data.y.dtype == bool


def test_large_integers_stay_exact_in_the_block(tmp_path):
    pq.write_table(
        pa.table({"a": pa.array([2**31 - 1, None, 1], pa.int32()), "y": [0, 1, 0]}), tmp_path / "t.pq"
    )
    assert load(tmp_path / "t.pq").data.X["a"][0] == 2**31 - 1


def test_transposed_parquet(tmp_path):
    frame = pd.DataFrame(np.vstack([X.T, Y]), index=[*"abcd", "y"]).rename(columns=str)
    frame.to_parquet(tmp_path / "t.parquet")
    data = load(tmp_path / "t.parquet", transpose=True).data
    assert data.names == tuple("abcd")
    np.testing.assert_array_equal(data.X, X)


def test_sheets(tmp_path):
    path = tmp_path / "t.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(np.ones((99, 9))).to_excel(book, sheet_name="Notes")
        mixed_frame().to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=2)
        pd.DataFrame({"a": [1, np.inf], "y": [0, 1]}).to_excel(book, sheet_name="Bad", startrow=3)
    assert_is_mixed_frame(load(path))
    assert "infinite at row 6" in refusal(path, sheet="bad")
    assert "Did you mean 'Data'" in refusal(path, sheet="Datta")


def test_error_cells_are_missing_values_with_a_warning(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"other": [1]}).to_excel(book, sheet_name="Notes")
        pd.DataFrame({"a": np.arange(12) % 5, "y": [0, 1] * 6}).to_excel(book, sheet_name="R&D", index=False)
        book.sheets["Notes"].write_formula("B2", "=1/0", None, "#DIV/0!")
        book.sheets["R&D"].write_formula("A3", "=1/0", None, "#DIV/0!")
        book.sheets["R&D"].write_formula("A7", "=NA()", book.book.add_format({"bold": True}), "#N/A")
    table = load(tmp_path / "t.xlsx")
    assert np.flatnonzero(table.data.X["a"].isna()).tolist() == [1, 5]
    (warning,) = table.warnings
    assert warning.startswith("2 cell(s) of sheet 'R&D'")
    assert warning.endswith("'A3', 'A7'.")


def test_error_cells_are_named_as_in_the_sheet_wherever_the_table_starts(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        mixed_frame().to_excel(book, index=False, startrow=3, startcol=25)
        for cell in ("Z9", "AA6", "AC44"):
            book.sheets["Sheet1"].write_formula(cell, "=1/0", None, "#VALUE!")
    misnamed = write(tmp_path, (tmp_path / "t.xlsx").read_bytes(), "t.csv")
    assert load(misnamed).warnings[0].endswith("'AA6', 'Z9', 'AC44'.")


@pytest.mark.parametrize(
    ("usual", "odd"), [(b"A1:E41", b"a1:e41"), (b"A1:E41", b"A1"), (b"<?xml", b"\n<?xml")]
)
def test_sheets_of_careless_programs(tmp_path, usual, odd):
    mixed_frame().to_excel(tmp_path / "t.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "t.xlsx") as old, zipfile.ZipFile(tmp_path / "odd.xlsx", "w") as new:
        assert usual in old.read("xl/worksheets/sheet1.xml")
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(usual, odd))
    assert_is_mixed_frame(load(tmp_path / "odd.xlsx"))


def test_a_stray_cell_in_the_far_corner_is_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        mixed_frame().to_excel(book)
        book.sheets["Sheet1"].write("XFD1048576", 1)
    assert "XFD1048576" in refusal(tmp_path / "t.xlsx")


def test_numpy(tmp_path):
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    np.save(tmp_path / "y.npy", Y)
    np.savez(tmp_path / "both.npz", X=X.T, y=Y)
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csr_matrix(X))
    labels = str(tmp_path / "y.npy")
    assert (load(tmp_path / "X.npy", labels=labels).data.X.dtypes == np.float32).all()
    np.testing.assert_array_equal(load(tmp_path / "sparse.npz", labels=labels).data.X.toarray(), X)
    data = load(tmp_path / "both.npz", None, transpose=True).data
    np.testing.assert_array_equal(data.X, X)
    np.testing.assert_array_equal(data.y, Y)


def test_pickles_are_not_loaded(tmp_path):
    np.savez(tmp_path / "t.npz", X=np.array([{}, {}]))
    assert "cannot be read" in refusal(tmp_path / "t.npz")


def test_matlab(tmp_path):
    io.savemat(tmp_path / "t.mat", {"fea": X, "gnd": np.array(["a", "b"], dtype=object)[Y]})
    data = load(tmp_path / "t.mat", None).data
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == ["a", "b"] * 6


def test_svmlight(tmp_path):
    path = tmp_path / "no_suffix"
    dump_svmlight_file(X, Y, str(path), zero_based=False)
    table = load(path, None)
    assert (table.data.X.format, table.data.names) == ("csc", ("x1", "x2", "x3", "x4"))
    np.testing.assert_allclose(table.data.X.toarray(), X)
    new = TableSource(str(write(tmp_path, "0 2:5\n1 1:7\n", "new.svm")))
    assert load_features(new, ["x4", "x2"])[0].toarray().tolist() == [[0, 5], [0, 0]]
    assert "Line 3" in refusal(write(tmp_path, "0 1:5\n1 1:7\n1 2:x\n0 1:1\n", "bad.svm"), None)
    assert "'x2'" in refusal(write(tmp_path, "0 1:5\n1 1:7 2:inf\n", "inf.svm"), None)


def test_dense_arff(tmp_path):
    text = """% a comment
@relation r
@attribute 'a b' numeric
@attribute grade {3,1,2}
@attribute day date "yyyy-MM-dd"
@attribute y {no,yes}
@data
1.5,3,2024-01-02,no
?,1,2024-01-03,yes
2.5,?,2024-01-05,yes
"""
    table = load(write(tmp_path, text, "t.arff"))
    assert table.kinds == {"a b": "number", "grade": "category", "day": "date"}
    assert table.data.X["grade"].cat.codes.tolist() == [1, 0, -1]
    assert "line 11" in refusal(write(tmp_path, text + "1,2\n", "cut.arff"))


def test_sparse_arff(tmp_path):
    text = "@relation r\n@attribute a numeric\n@attribute b {0,1}\n@attribute y {no,yes}\n@data\n"
    data = load(write(tmp_path, text + "{0 2.5}\n{1 1,2 yes}\n{}\n", "t.arff")).data
    assert data.X.toarray().tolist() == [[2.5, 0], [0, 1], [0, 0]]
    assert data.y.tolist() == ["no", "yes", "no"]


def test_a_cell_that_is_only_formatted_does_not_count(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        mixed_frame().to_excel(book, index=False)
        book.sheets["Sheet1"].write_blank(999_999, 1999, None, book.book.add_format({"bold": True}))
    assert_is_mixed_frame(load(tmp_path / "t.xlsx"))


@pytest.mark.parametrize("hide", ["hide", "very_hidden"])
def test_a_visible_sheet_wins_over_a_hidden_one(tmp_path, hide):
    path = tmp_path / "t.xlsx"
    with pd.ExcelWriter(path) as book:
        mixed_frame().to_excel(book, sheet_name="Data", index=False)
        mixed_frame(60).assign(old=[0, 1] * 30).to_excel(book, sheet_name="Old", index=False)
        getattr(book.sheets["Old"], hide)()
    assert_is_mixed_frame(load(path))
    assert load(path, sheet="Old").data.n_rows == 60
    assert "'Old', is hidden" in load(path, "old").warnings[0]


@pytest.mark.parametrize("rows", ["1.5,2,0\n-0.25,3,1\n", "{0 1.5,1 2}\n{0 -0.25,1 3,2 1}\n"])
def test_an_arff_integer_may_hold_fractions(tmp_path, rows):
    text = "@relation r\n@ATTRIBUTE e INTEGER\n@attribute 'start date' real\n@attribute y {0,1}\n@data\n"
    path = write(tmp_path, text + rows, "t.arff")
    data = load(path).data
    assert data.names == ("e", "start date")
    assert sparse.csc_matrix(data.X).toarray().tolist() == [[1.5, 2], [-0.25, 3]]


@pytest.mark.parametrize(("suffix", "pack"), [("bz2", bz2.compress), ("xz", lzma.compress), ("t", bytes)])
def test_svmlight_is_known_by_its_content(tmp_path, suffix, pack):
    text = b"+1\n-1 2:5\n+1 1:1 2:-2e0\n"
    data = load(write(tmp_path, pack(text), f"set_train.binary.{suffix}"), None).data
    assert (data.X.toarray().tolist(), data.y.tolist()) == ([[0, 0], [0, 5], [1, -2]], [1, -1, 1])


def test_svmlight_with_queries_or_several_labels(tmp_path):
    path, queries = tmp_path / "t.txt", np.arange(12) // 3 + 1
    dump_svmlight_file(X, Y, str(path), query_id=queries)
    table = load(path, None)
    assert (table.data.n_features, table.set_aside) == (4, {"qid": "an identifier"})
    assert "--group qid" in table.warnings[0]
    assert load(path, None, group="qid").data.groups.astype(int).tolist() == queries.tolist()
    assert "Only 1 rows" in refusal(write(tmp_path, "1 qid:1 1:2\n0 1:3\n", "t.svm"), None)
    table = load(write(tmp_path, "1,3 1:2 2:1\n3 1:3\n1 2:5\n", "t.txt"), None)
    assert (table.target, table.data.y.tolist()) == ("target_1, target_3", [[1, 1], [0, 1], [1, 0]])


@pytest.mark.parametrize(
    "variables",
    [
        {"data": {"X": X, "y": Y, "about": "text"}},
        {"study": {"data": {"X": X, "Y": Y}}},
        {"data": {"X": X}, "y": Y},
        {"test": {"X": X[:, :2], "y": 1 - Y}, "train": {"X": X, "y": Y}, "y": 1 - Y},
    ],
)
def test_matlab_structs(tmp_path, variables):
    io.savemat(tmp_path / "t.mat", variables)
    data = load(tmp_path / "t.mat", None).data
    np.testing.assert_array_equal(data.X, X)
    np.testing.assert_array_equal(data.y, Y)


@pytest.mark.parametrize(("name", "kind"), [("t.sav", "SPSS"), ("t.json.gz", "JSON"), ("t.RData", "R")])
def test_formats_that_are_not_read_are_named(tmp_path, name, kind):
    assert f"the {kind} format" in refusal(write(tmp_path, "?", name))
