"""How much of a Parquet table is read, and when it is streamed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from featsift.io import limits, sample
from featsift.io.pieces import open_pieces
from featsift.io.source import TableSource
from tests.cli.commands import as_json, output

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 10))).add_prefix("x")
FRAME["y"] = FRAME.x3 + FRAME.x0 / 9
SIZE = FRAME.to_numpy().nbytes
SEARCH = "--target y --model linear --strategy forward --n-features 1 --cv 2 --jobs 1"


@pytest.fixture(params=["t.parquet", "parts"])
def table(request, tmp_path, monkeypatch):
    """Call it with a frame and the free memory. It gives the table's name and its one file."""
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    file = Path("t.parquet" if request.param == "t.parquet" else "parts/0.parquet")

    def save(frame, free):
        frame.to_parquet(file)
        monkeypatch.setattr(limits, "free_memory", lambda: free)
        return request.param, file

    return save


def is_streamed(line):
    found = as_json(line)
    assert found["selected"] == ["x3"]
    return any("streamed" in note for note in found["notes"])


def test_a_table_that_would_leave_no_room_for_the_search_is_streamed(table):
    name, _ = table(FRAME, 1.25 * SIZE)
    assert is_streamed(f"select {name} {SEARCH} --max-rows 200")
    assert not is_streamed(f"select {name} {SEARCH}")  # it could only be refused
    table(FRAME, 4 * SIZE)
    assert not is_streamed(f"select {name} {SEARCH} --max-rows 200")


def test_long_text_counts_with_its_length_unless_it_is_excluded(table):
    name, _ = table(FRAME.assign(remark="the same long remark " * 25), 5 * SIZE)
    assert is_streamed(f"select {name} {SEARCH} --max-rows 200")
    assert not is_streamed(f"select {name} {SEARCH} --max-rows 200 --exclude remark")


def test_long_text_makes_the_default_sample_smaller(table, monkeypatch):
    monkeypatch.setattr(sample, "_CELLS", 12_000)
    monkeypatch.setattr(sample, "_ROWS", (1, 4000))
    source = TableSource(table(FRAME.assign(remark="x" * 800), 10**9)[0])
    assert sample.default_size(open_pieces(source, [])) == 12_000 // (12 + 100)
    assert sample.default_size(open_pieces(replace(source, exclude=("remark",)), [])) == 1000


def test_a_column_that_is_excluded_or_not_needed_is_never_read(table):
    name, file = table(FRAME.assign(remark="text"), 10**9)
    chunk = pq.read_metadata(file).row_group(0).column(FRAME.shape[1])
    with file.open("r+b") as damaged:
        damaged.seek(chunk.dictionary_page_offset)
        damaged.write(b"\xff" * chunk.total_compressed_size)
    with pytest.raises(OSError, match="deserialize"):
        pq.read_table(file)
    output(f"select {name} {SEARCH} --exclude remark --out run")
    output(f"apply run {name} --out out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), FRAME[["x3"]])
