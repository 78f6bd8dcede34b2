import csv
import errno
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from featsift.errors import InputError, RunError
from featsift.io.writing import atomic_path, check_output, write_table
from tests.io.files import assert_is_mixed_frame, load, mixed_frame, write

pytestmark = pytest.mark.filterwarnings("error")

TRICKY = pd.DataFrame(
    {"=1+1": pd.Categorical(["=A1", "{=A1}", "@x", "007", None]), "n": [-1.5, 2, 3, 4, np.nan]}
)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "feather", "XLSX"])
def test_what_is_written_reads_back(tmp_path, suffix):
    write_table(mixed_frame(), tmp_path / f"out.{suffix}", [])
    assert_is_mixed_frame(load(tmp_path / f"out.{suffix}"))
    assert os.listdir(tmp_path) == [f"out.{suffix}"]


def test_no_formulas_in_csv(tmp_path):
    write_table(TRICKY, tmp_path / "out.csv", [])
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows == [
        ["'=1+1", "n"],
        ["'=A1", "-1.5"],
        ["{=A1}", "2.0"],
        ["'@x", "3.0"],
        ["007", "4.0"],
        ["", ""],
    ]
    assert TRICKY.iloc[0, 0] == "=A1"


def cells_of(path):
    with CalamineWorkbook.from_path(path) as book:
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()


def test_no_formulas_in_a_workbook(tmp_path):
    write_table(TRICKY, tmp_path / "out.xlsx", [])
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        assert b"</f>" not in archive.read("xl/worksheets/sheet1.xml")
    cells = cells_of(tmp_path / "out.xlsx")
    assert cells == [["=1+1", "n"], ["=A1", -1.5], ["{=A1}", 2], ["@x", 3], ["007", 4]]


def test_long_integers_in_a_workbook_stay_exact_or_missing(tmp_path):
    write_table(pd.DataFrame({"id": pd.array([10**17 + 1, None]), "n": [1, 2]}), tmp_path / "out.xlsx", [])
    assert [row[0] for row in cells_of(tmp_path / "out.xlsx")] == ["id", str(10**17 + 1), ""]


def test_a_table_too_wide_for_a_sheet(tmp_path):
    with pytest.raises(InputError, match="16,384"):
        write_table(pd.DataFrame(np.ones((1, 16_385))), tmp_path / "out.xlsx", [])
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_overwritten(tmp_path, link):
    path = write(tmp_path, "precious")
    link(path, tmp_path / "link.csv")
    for output in (path, tmp_path / "link.csv"):
        with pytest.raises(InputError, match="never overwritten"):
            write_table(TRICKY, output, [str(path)])
    assert path.read_text() == "precious"


@pytest.mark.parametrize(
    ("name", "part"), [("out.doc", "which format"), ("no/out.csv", "not exist"), (".", "is a folder")]
)
def test_paths_that_cannot_be_written(tmp_path, name, part):
    with pytest.raises(InputError, match=part):
        check_output(tmp_path / name, [])


def test_nothing_is_written_into_an_input_folder(tmp_path):
    with pytest.raises(InputError, match="inside the input folder"):
        check_output(tmp_path / "out.parquet", [str(tmp_path)])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = write(tmp_path, "old")

    def fill_the_disk():
        with atomic_path(path) as scratch:
            scratch.write_text("half")
            raise OSError(28, "full")

    with pytest.raises(RunError, match="No space left"):
        fill_the_disk()
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", [path.name])


def test_a_read_only_folder_is_called_that(tmp_path, monkeypatch):
    with pytest.raises(RunError, match="The folder is read-only"), atomic_path(tmp_path / "t.csv"):
        raise PermissionError(errno.EACCES, "Permission denied")
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not bind root
    with pytest.raises(InputError, match="is read-only"):
        check_output(tmp_path / "t.csv", [])
