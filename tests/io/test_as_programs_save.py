"""Tables as Spark, SPSS, Stata, pandas and the tools of proteomics and sequencing save them."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from featsift.data.encoding import numbers_of
from featsift.io.pieces import open_pieces
from featsift.io.source import TableSource
from featsift.io.table import load_features, load_roles
from tests.cli.commands import as_json, attempt
from tests.io.files import column_file, load, refusal, write

RNG = np.random.default_rng(0)


def test_sparks_last_date_does_not_wrap_around(tmp_path):
    days = [datetime.datetime(2024, 1, 2), datetime.datetime(9999, 12, 31)] * 2
    (folder := tmp_path / "parts").mkdir()
    table = pa.table({"x": pa.array(days, pa.timestamp("us")), "y": [0, 1, 1, 0]})
    pq.write_table(table, folder / "0.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    for path in (folder, folder / "0.parquet"):
        column = load(path).data.X["x"]
        assert column.tolist() == days
        assert numbers_of(column)[1] == (days[1] - datetime.datetime(1970, 1, 1)).days
        (batch,) = open_pieces(TableSource(str(path)), []).map(lambda one: one.table, ["x"])
        assert batch["x"].to_pylist() == days


def test_periods_in_parquet_are_dates(tmp_path):
    months = pd.period_range("2024-01", periods=4, freq="M")
    pd.DataFrame({"x": months, "y": [0, 1] * 2}).to_parquet(tmp_path / "t.parquet")
    assert load(tmp_path / "t.parquet").data.X["x"].tolist() == months.to_timestamp().tolist()


@pytest.mark.parametrize("word", ["#NULL!", ".a", ".Z", "."])
def test_a_statistics_packages_missing_value_is_no_class(tmp_path, word):
    path = column_file(tmp_path, ["1", "2", "3", word] * 5)
    assert load(path, "x").data.y.tolist() == [1, 2, 3] * 5
    assert load(path).data.X["x"].isna().sum() == 5
    path = column_file(tmp_path, ["yes", "no", word] * 5)
    if word == "#NULL!":
        assert load(path, "x").data.classes.tolist() == ["no", "yes"]
    else:
        assert repr(word) in refusal(path, "x")
        assert len(load(path, "x", categorical=["x"]).data.classes) == 3


def test_a_word_in_a_target_of_codes_is_refused_and_an_open_class_is_not(tmp_path):
    assert "'#DIV/0!' at line 4" in refusal(column_file(tmp_path, ["1", "2", "#DIV/0!"] * 5), "x")
    assert load(column_file(tmp_path, ["1", "2", "3+"] * 5), "x").data.classes.tolist() == ["1", "2", "3+"]


def test_a_workbook_whose_text_has_decimal_commas_has_points_for_thousands(tmp_path):
    pytest.importorskip("python_calamine")
    cells = {
        "a": ["1,5", "2,25", 2.125],
        "b": ["1.200", "800", "2.500"],
        "c": [1.125, 2.5, 3],
        "y": [0, 1, 0],
    }
    pd.DataFrame(cells).to_excel(tmp_path / "t.xlsx", index=False)
    X = load(tmp_path / "t.xlsx").data.X
    assert X.to_dict("list") == {"a": [1.5, 2.25, 2.125], "b": [1200, 800, 2500], "c": [1.125, 2.5, 3]}


def test_an_index_that_was_saved_twice(tmp_path):
    frame = pd.DataFrame({"a": RNG.normal(size=10), "y": [0, 1] * 5})
    twice = pd.read_csv(write(tmp_path, frame.to_csv())).to_csv()
    table = load(write(tmp_path, twice))
    assert (table.data.names, list(table.set_aside.values())) == (("a",), ["an identifier"] * 2)


def test_a_gct_description_with_one_quote(tmp_path):
    rows = ['g1\t"5 prime\t1\t2', 'g2\t"a\tb"\t3\t5', 'g3\t3" UTR\t6\t4', 'g4\t"end\t7\t9']
    path = write(tmp_path, "\n".join(["#1.2", "4\t2", "Name\tDescription\ts1\ts2", *rows]), "t.gct")
    X = load(path, "g4").data.X
    assert X.to_dict("list") == {"g1": [1, 2], "g2": [3, 5], "g3": [6, 4]}


def test_a_folder_with_strings_in_one_file_and_a_dictionary_in_another(tmp_path):
    frame = pd.DataFrame({"x": ["u", "v"] * 2, "y": [0, 1, 1, 0]})
    frame.astype({"x": "category"}).to_parquet(tmp_path / "0.parquet")
    frame.to_parquet(tmp_path / "1.parquet")
    assert load(tmp_path).data.X["x"].tolist() == ["u", "v"] * 4
    batches = open_pieces(TableSource(str(tmp_path)), []).map(lambda one: one.table["x"].to_pylist(), ["x"])
    assert list(batches) == [["u", "v"] * 2] * 2


def test_rare_spellings_are_one_level(tmp_path):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "west")
    cells = ["West", "WEST", wide, "New York", "new  york", "New York", "No", "no", "no"]
    path = column_file(tmp_path, ["west"] * 5 + cells)
    table = load(path)
    assert table.data.X["x"].value_counts().to_dict() == {"west": 8, "New York": 3, "no": 3}
    assert "x: West as west" in table.notes[0]
    assert len(load(path, categorical=["x"]).data.X["x"].cat.categories) == 8


@pytest.mark.parametrize("codes", ["AA Aa aa", "A/A A/a a/a", "AaBb aabb AABB", "CO Co N", "A a B"])
def test_codes_whose_case_may_matter_stay_apart(tmp_path, codes):
    assert load(column_file(tmp_path, codes.split() * 3)).data.X["x"].nunique() == 3


@pytest.fixture
def counts(tmp_path, monkeypatch):
    """As featureCounts writes them, with more annotations among and after the samples."""
    monkeypatch.chdir(tmp_path)
    samples = [f"s{number}.bam" for number in range(12)]
    genes = pd.DataFrame(RNG.poisson(3, (30, 12)), [f"g{number}" for number in range(30)], samples)
    genes.iloc[0] = np.arange(12) % 2 * 5 + np.arange(12) % 3
    table = genes.assign(Lineage="Bacteria", Note="none known", Kind="coding")
    for name, cells in {"Length": 1500, "Strand": "+;+", "Start": np.arange(30) + 90, "Chr": "chr1"}.items():
        table.insert(0, name, cells)
    table.insert(9, "Razor", "yes")
    Path("t.tsv").write_text("# Program:featureCounts\n" + table.to_csv(sep="\t", index_label="Geneid"))
    pd.DataFrame({"sample": samples[:-1], "y": np.arange(11) % 2}).to_csv("labels.csv", index=False)
    return genes.T


def test_columns_that_the_labels_do_not_name_go_before_any_typing(counts):
    options = {"transpose": True, "labels": "labels.csv", "key": "sample"}
    table = load("t.tsv", **options)
    np.testing.assert_array_equal(table.data.X, counts[:-1])
    (warning,) = table.warnings
    assert "'Strand'" in warning
    source = TableSource("t.tsv", "y", **options).read_by(table.schema)
    held_out = load_features(source, ["g0"])[0].iloc[load_roles(source)[2]]
    assert held_out["g0"].tolist() == counts["g0"][:-1].tolist()
    X, kept = load_features(source.given(every_row=True), ["g0"], ["sample"])
    assert (
        X["g0"][kept["sample"].isin(counts.index)].tolist() == counts["g0"].tolist()
    )  # the unlabelled one too
    assert not {"Strand", "Razor", "Lineage"} & set(kept["sample"])


def test_a_tables_warnings_are_shown_once_and_a_wide_tables_in_few_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(RNG.normal(size=(30, 40)).round(2)).add_prefix("c").astype(object)
    frame.iloc[:, 20:] = 1
    frame.iloc[[3, 7]] = "oops"
    frame.assign(y=RNG.normal(size=30)).to_csv("t.csv", index=False)
    select = "select t.csv --target y --model linear --strategy forward --n-features 1"
    done = attempt(select)
    assert (done.stdout + done.stderr).count("Column 'c0' holds") == 1
    assert "Read the 11 warnings about the table" in done.stdout
    assert len(as_json(select)["warnings"]) == 11


def test_a_config_files_lists_are_added_to(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(RNG.normal(size=(30, 3)), columns=["a", "q", "y"])
    frame.assign(leak=frame.y, a=frame.a.mask(frame.index < 2, [-9, -8] * 15)).to_csv("t.csv", index=False)
    Path("run.toml").write_text(
        'exclude = ["leak"]\nmissing = ["-9"]\nmodel = "linear"\nstrategy = "forward"'
    )
    found = as_json("select t.csv --target y --config run.toml --exclude q --missing -8 --refit")
    assert (found["selected"], found["set_aside"]) == (["a"], {"leak": "excluded", "q": "excluded"})
    attempt(f"apply {found['run']} t.csv --out out.csv")
    assert pd.read_csv("out.csv").a.isna().sum() == 2
