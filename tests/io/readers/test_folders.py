import sys

import pyarrow as pa
import pytest

from tests.io.files import assert_holds, load, planted_frame, refusal, write

pytestmark = pytest.mark.filterwarnings("error")

T = planted_frame()


def shops(folder):
    for shop, start in (("007", 0), ("7", 8), ("8", 16)):
        (folder / f"shop={shop}").mkdir(parents=True)
        T[start : start + 8].to_parquet(folder / f"shop={shop}" / "0.parquet", index=False)
    return folder


def test_partitions_keep_their_spelling(tmp_path):
    spelt = [shop for shop in ("007", "7", "8") for _ in range(8)]
    assert load(shops(tmp_path), "t", categorical=["shop"]).data.X["shop"].tolist() == spelt
    assert load(tmp_path, "t", group="shop").data.groups.tolist() == spelt
    assert load(tmp_path, "t").data.X["shop"].tolist() == list(map(int, spelt))


def test_other_files_are_skipped_but_a_damaged_part_is_not(tmp_path):
    T[:10].to_parquet(tmp_path / "000000_0", index=False)
    T[10:].to_parquet(tmp_path / "1.parquet", index=False)
    for name in ("README.md", "0-notes.txt", "_SUCCESS", ".1.parquet.crc"):
        write(tmp_path, "About this table", name)
    table = load(tmp_path, "t")
    assert_holds(table, T)
    assert table.notes[0].startswith("Skipped '0-notes.txt', 'README.md' in")
    write(tmp_path, "", "2.parquet")
    assert "2.parquet" in refusal(tmp_path, "t")


def test_a_delta_table_gives_its_live_rows(tmp_path, monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    path, frame = tmp_path / "my table", T.assign(shop=["007"] * 10 + ["a b"] * 14)
    deltalake.write_deltalake(path, pa.table(frame.assign(t=0.0)), partition_by="shop")
    deltalake.write_deltalake(path, pa.table(frame), partition_by="shop", mode="overwrite")
    assert len(list(path.glob("*/*.parquet"))) == 4
    table = load(path, "t", group="shop")
    assert_holds(table, T)
    assert table.data.groups.tolist() == frame["shop"].tolist()
    for near in (path / "shop=007", tmp_path):
        assert "Name the folder that holds _delta_log" in refusal(near, "t")
    deltalake.DeltaTable(path).alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    assert "The Delta table" in refusal(path, "t")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert 'Delta table needs the "delta" extra' in refusal(path, "t")


@pytest.mark.parametrize(
    ("log", "name", "folders"),
    [
        ("metadata/v2.metadata.json", "Iceberg", ["", "data", "data/shop=7"]),
        (".hoodie/hoodie.properties", "Hudi", [""]),
        ("data/shop=7/.hoodie_partition_metadata", "Hudi", ["data/shop=7"]),
    ],
)
def test_other_tables_with_a_log_are_refused_by_name(tmp_path, log, name, folders):
    shops(tmp_path / "data")
    assert load(tmp_path / "data", "t").data.n_rows == 24
    (tmp_path / log).parent.mkdir(exist_ok=True)
    write(tmp_path, "{}", log)
    for folder in folders:
        assert f"the {name} format" in refusal(tmp_path / folder, "t")
