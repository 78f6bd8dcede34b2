import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.io.files import assert_is_mixed_frame, load, mixed_frame, refusal, write

pytestmark = pytest.mark.filterwarnings("error")

PLAIN = mixed_frame().to_csv(index=False)
HEADER, BODY = PLAIN.split("\n", 1)
SAVED_AS = {
    "plain": PLAIN,
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "windows": PLAIN.replace("\n", "\r\n").encode("cp1252"),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "old mac": PLAIN.replace("\n", "\r"),
    "decimal commas": mixed_frame().to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": mixed_frame().to_csv(index=False, decimal=","),
    "all quoted and padded": mixed_frame().to_csv(index=False, quoting=1).replace(",", ", "),
    "padded": PLAIN.replace(",", " , "),
    "title": "Survey of 2024\nExported,today\n\n" + PLAIN,
    "padded title": "Survey,,,,\n,,,,\n" + PLAIN,
    "comments": "# by me, today, at noon\n" + PLAIN,
    "two header rows": "a,a,b,b,b\n" + PLAIN,
    "units": f"{HEADER}\nnm,EUR,,years,\n{BODY}",
    "blank rows": f"{HEADER}\n\n,,,,\n{BODY}  \n,,,,",
    "total and remark": PLAIN + "Total,12.5,,7,\n\nSource: our survey\n",
    "excel hint": "sep=|\n" + PLAIN.replace(",", "|"),
    "closing delimiter": PLAIN.replace("\n", ",\n"),
    "closing delimiter in the data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "pandas index": mixed_frame().to_csv(),
    "r row names": mixed_frame().to_csv(sep=" ", index_label=False),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(tmp_path, way):
    assert_is_mixed_frame(load(write(tmp_path, SAVED_AS[way]), "Y"))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(tmp_path, suffix, module):
    packed = module.compress(PLAIN.encode())
    assert_is_mixed_frame(load(write(tmp_path, packed, f"t.csv.{suffix}")))
    assert "cut short" in refusal(write(tmp_path, packed[:-40], f"cut.csv.{suffix}"))


def test_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", PLAIN)
    assert_is_mixed_frame(load(tmp_path / "t.zip"))


def test_a_guessed_encoding_is_named_and_can_be_overridden(tmp_path):
    path = write(tmp_path, "вес,y\n1,0\n2,1\n".encode("cp1251"))
    assert "--encoding" in load(path).notes[0]
    assert load(path, encoding="cp1251").data.names == ("вес",)
    assert "--encoding" in refusal(path, encoding="utf-8")
    assert "--encoding" in refusal(path, encoding="no-such")


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        ("", ["is empty"]),
        ("a,y\n", ["no rows"]),
        ("a,b,y\n1,2,0\n\n3,4\n5,6,1\n", ["Line 4", "2 cell"]),
        ("a,b,y\n1,2,0\n3,4,1,9\n5,6,1\n", ["Line 3", "4 cell"]),
        ("a,b,y\n1,2,0\n3,4,1\n5", ["Line 4", "cut short"]),
        ('a,y\n1,no\n2,"yes\n3,no\n', ["Line 3", "quote"]),
        ("a,b,y\n1.5,2,0,5\n3.5,4,1,6\n", ["Line 2", "4 cell"]),
        ("a,b,a,y\n1,2,3,0\n4,5,6,1\n", ["columns 1 and 3", "'a'"]),
        ("Title\n\na,b,y\n1,2,0\n,,\n3,-inf,1\n", ["'b'", "infinite at line 6"]),
        ("a,y\n1,0.5\n2,inf\n", ["'y'", "infinite at line 3"]),
        ("a;y\n1.234;0\n2.500;1\n", ["'1.234'", "line 2", "--decimal"]),
        ('a,y\n"1,234",0\n"2,500",1\n', ["'1,234' at line 2", "--decimal"]),
        ("a,y\n1,0\n2,0\n", ["only one class"]),
        (bytes(range(256)) * 9, ["--format"]),
    ],
)
def test_faults_are_named_with_their_place(tmp_path, content, parts):
    message = refusal(write(tmp_path, content))
    assert all(part in message for part in parts), message


def test_a_level_called_total_is_no_footer(tmp_path):
    assert load(write(tmp_path, "kind,a,y\nTotal,1,0\nPart,2,1\nTotal,3,1\n")).data.n_rows == 3


def test_one_accent_at_the_end_of_a_long_file(tmp_path):
    content = "a,y\n" + "x,0\nz,1\n" * 50_000 + "é,1\n"
    assert load(write(tmp_path, content.encode("cp1252"))).data.X["a"].iloc[-1] == "é"


def test_a_quoted_cell_that_ends_in_a_line_break_swallows_no_rows(tmp_path):
    table = load(write(tmp_path, "a,y,note\n" + '1,0,"see\n"\n2,1,x\n3,1,"so"\n' * 2), exclude=["note"])
    assert table.data.X["a"].tolist() == [1, 2, 3] * 2


def test_an_accent_typed_in_two_ways_is_one_level(tmp_path):
    table = load(write(tmp_path, "a,y\nK\xf6ln,0\nKo\u0308ln,1\nBad\xa0Ems,0\n,1\n"))
    assert table.data.X["a"].cat.categories.tolist() == ["Bad Ems", "K\xf6ln"]
    assert table.data.X["a"].cat.codes.tolist() == [1, 1, 0, -1]


def test_many_comments_above_a_wide_table(tmp_path, monkeypatch):
    monkeypatch.setattr("featsift.io.readers.delimited.HEAD_BYTES", 1)
    assert_is_mixed_frame(load(write(tmp_path, "# remark\n" * 12 + PLAIN)))


def test_a_fault_far_down_is_found(tmp_path):
    lines = ["a,b,y", *["1,2,0", "3,4,1"] * 500]
    lines[700] = "1,2"
    assert "Line 701" in refusal(write(tmp_path, "\n".join(lines)))


@pytest.mark.parametrize(("decimal", "values"), [(".", [1.234, 2.5]), (",", [1234, 2500])])
def test_the_decimal_mark_can_be_given(tmp_path, decimal, values):
    path = write(tmp_path, "a;y\n1.234;0\n2.500;1\n")
    assert load(path, decimal=decimal).data.X["a"].tolist() == values


def test_other_columns_settle_the_decimal_mark(tmp_path):
    assert load(write(tmp_path, "a;b;y\n1.234;0,5;0\n2.500;7;1\n")).data.X["a"].tolist() == [1234, 2500]


def test_a_file_without_a_header(tmp_path):
    table = load(write(tmp_path, "1.5,2,M\n2.5,4,R\n3.5,1,M\n"), "x2")
    assert table.data.X.to_numpy().tolist() == [[1.5, 2], [2.5, 4], [3.5, 1]]
    assert "--header-row" in table.notes[0]


def test_a_header_of_wavelengths_with_labels_apart(tmp_path):
    path = write(tmp_path, "1100.0,1102.0\n0.1,0.2\n0.3,0.5\n")
    labels = str(write(tmp_path, "class\na\nb\n", "labels.txt"))
    assert "--header-row" in refusal(path, None, labels=labels)
    assert load(path, None, labels=labels, header_row=1).data.names == ("1100.0", "1102.0")


GENES = "\t\ts1\ts2\ts3\n\t\tA\tB\tA\nTP53\ttumour protein\t1.5\t2\t3\nMYC\tproto-oncogene\t4\t5.5\tNA\n"


def test_features_in_rows(tmp_path):
    path = write(tmp_path, GENES)
    table = load(path, "kind", transpose=True, target_row=2)
    assert (table.target, table.data.y.tolist()) == ("kind", ["A", "B", "A"])
    pd.testing.assert_frame_equal(table.data.X, pd.DataFrame({"TP53": [1.5, 2, 3], "MYC": [4, 5.5, np.nan]}))
    assert "--target-row" in refusal(path, "kind", transpose=True)


def test_repeated_feature_names_in_rows(tmp_path):
    path = write(tmp_path, GENES.replace("MYC", "TP53"))
    names = load(path, transpose=True, target_row=2).data.names
    assert names == ("TP53 tumour protein", "TP53 proto-oncogene")
    assert "lines 2 and 3" in refusal(write(tmp_path, "g,a,b\nx,1,2\nx,3,4\ny,0,1\n"), transpose=True)


@given(
    arrays(np.float64, (6, 3), elements=st.floats(allow_nan=False, allow_infinity=False), unique=True),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (" ", "."), ("|", ",")]),
    st.booleans(),
)
def test_numbers_survive_exactly(tmp_path, values, marks, transpose):
    frame = pd.DataFrame(values, columns=["a", "b", "c"]).assign(y=[0.5, 1, 2, 3, 4, 5])
    text = (frame.T if transpose else frame).to_csv(
        sep=marks[0], decimal=marks[1], index=transpose, index_label="name"
    )
    table = load(write(tmp_path, text), transpose=transpose)
    np.testing.assert_array_equal(table.data.X, values)


def test_runs_of_spaces_then_a_tab_and_a_quoted_name(tmp_path):
    text = '18.0   8   130.0  1\t"ford pinto"\n15.5   4   ?      2\t"vw rabbit"\n9.0    6   95.00  1\t"amc"\n'
    table = load(write(tmp_path, text, "cars.data"), "x0")
    assert table.data.y.tolist() == [18, 15.5, 9]
    np.testing.assert_array_equal(table.data.X[["x1", "x2", "x3"]], [[8, 130, 1], [4, np.nan, 2], [6, 95, 1]])
    assert table.data.X["x4"].tolist() == ["ford pinto", "vw rabbit", "amc"]
    named = load(write(tmp_path, "y cyl hp origin\tname\n" + text, "cars.data"))
    assert named.data.names == ("cyl", "hp", "origin", "name")


def test_spaces_between_columns_that_are_mostly_words(tmp_path):
    table = load(write(tmp_path, "a b c n y\nA11 A34 A43 6 good\nA12 A32 A40 48 bad\n"))
    assert (table.data.X["n"].tolist(), table.data.y.tolist()) == ([6, 48], ["good", "bad"])


def test_spaces_within_the_cells_of_tabbed_text(tmp_path):
    table = load(write(tmp_path, "1 234.5\t0\n22 000.5\t1\n3 000.5\t0\n"), "x1")
    assert table.data.X["x0"].tolist() == [1234.5, 22000.5, 3000.5]
    table = load(write(tmp_path, "size\ty\n1 2\t0\n3 4\t1\n1 2\t1\n"))
    assert table.data.X["size"].tolist() == ["1 2", "3 4", "1 2"]


def test_two_quoted_cells_that_end_in_a_line_break(tmp_path):
    path = write(tmp_path, 'a,y,note\n1,0,"x\n"\n2,1,"z\n"\n3,1,w\n4,0,w\n')
    assert load(path).data.n_rows == 4
