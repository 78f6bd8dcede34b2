"""Parquet tables that do not fit in memory: select, resume, apply and predict."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from featsift.io import limits, pieces, sample
from featsift.io.pieces import open_pieces
from featsift.io.sample import RowFilter, load_sample
from featsift.io.source import TableSource
from tests.cli.commands import as_json, attempt, output

ROWS = 4000
SEARCH = "--model linear --strategy forward --n-features 2 --cv 3 --max-rows 400 --jobs 1"
TARGETS = ["y", "amount", "rare"]


def select(target="y", table="parts"):
    others = ",".join(one for one in TARGETS if one != target)
    return f"select {table} --target {target} --exclude {others}"


def make_frame(seed, n_rows=ROWS):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 12))).add_prefix("x")
    signal = frame.x3 - frame.x7 + rng.normal(size=n_rows) / 2
    return frame.assign(
        day=np.arange(n_rows) // 40,
        shop=np.where(np.arange(n_rows) < 600, None, rng.choice(["007", "=b", "c"], n_rows)),
        y=np.where(signal > 0, "yes", "no"),
        amount=signal,
        rare=signal > np.quantile(signal, 0.99),
    )


def write_parts(frame, folder, n_parts, group_rows):
    Path(folder).mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), n_parts)):
        frame.iloc[rows].to_parquet(f"{folder}/{number}.parquet", index=False, row_group_size=group_rows)


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_parts(frame := make_frame(0), "parts", 3, 700)
    return frame


@pytest.fixture
def memory(monkeypatch):
    """At first too little for the table. Call it to give another amount."""

    def give(size):
        monkeypatch.setattr(limits, "free_memory", lambda: size)

    monkeypatch.setattr(pieces, "PIECE_CELLS", 1)
    monkeypatch.setattr(pieces, "BATCH_ROWS", (500, 500))
    give(350_000)
    return give


def drawn(path, target, size=400, seed=0, favours_rare=True, executor=pieces.on_this_machine):
    found = open_pieces(TableSource(path, target), [target], executor)
    return load_sample(found, RowFilter.of(found), size, seed, favours_rare)


def answer(result):
    keys = "selected ranking score front held_out_score held_out_interval baseline_score"
    return {key: result.get(key) for key in keys.split()}


@pytest.mark.parametrize("target", TARGETS)
def test_the_sample_depends_on_the_rows_and_the_seed_alone(frame, memory, target):
    def shuffled(function, some):
        return pieces.on_this_machine(
            function, [some[at] for at in np.random.default_rng(1).permutation(len(some))]
        )

    frame.to_parquet("one.parquet", row_group_size=1900)
    table, n_rows = drawn("parts", target)
    assert (n_rows, table.data.n_rows) == (ROWS, 400)
    np.testing.assert_array_equal(table.data.X["x5"], frame.x5[table.rows])
    np.testing.assert_array_equal(table.data.y, frame[target][table.rows])
    assert abs(table.rows.mean() - ROWS / 2) < 200
    np.testing.assert_array_equal(drawn("parts", target, executor=shuffled).table.rows, table.rows)
    np.testing.assert_array_equal(drawn("one.parquet", target).table.rows, table.rows)
    assert np.isin(drawn("parts", target, size=200).table.rows, table.rows).all()
    assert np.isin(drawn("parts", target, seed=1).table.rows, table.rows).mean() < 0.3


def test_a_rare_class_is_kept_and_weights_restore_its_share(frame, memory):
    data = drawn("parts", "rare").table.data
    assert data.y.sum() == frame.rare.sum() == 40
    assert np.average(data.y, weights=data.weights) == pytest.approx(0.01)
    plain = drawn("parts", "rare", favours_rare=False).table.data
    assert plain.y.sum() == 10
    assert plain.weights is None


def test_rows_without_a_target_are_not_counted_and_constant_columns_are_checked_in_the_whole(frame, memory):
    unseen = np.setdiff1d(np.arange(100, ROWS), drawn("parts", "y", size=700).table.rows)[0]
    frame = frame.assign(same=1.0, once=(np.arange(ROWS) == unseen) * 1.0)
    frame.loc[:49, "y"], frame.loc[50:99, "y"] = None, "NA"
    frame.to_parquet("t.parquet")
    table, n_rows = drawn("t.parquet", "y")
    assert (n_rows, table.data.n_rows) == (ROWS - 100, 400)
    assert table.rows.min() >= 100
    assert table.set_aside == {"same": "constant", "once": "constant in the sample"}
    assert any(note.startswith("Dropped 100 row(s)") for note in table.notes)


def test_auto_finds_the_planted_columns_and_resumes_alike_with_more_memory(frame, memory, monkeypatch):
    monkeypatch.setattr(sample, "_ROWS", (300, 300))
    found = as_json(f"{select('amount')} --model linear --jobs 1")
    assert set(found["selected"][:2]) == {"x3", "x7"}
    frame.iloc[drawn("parts", "amount", size=300).table.rows].to_parquet("sample.parquet", index=False)
    assert answer(as_json(f"{select('amount', 'sample.parquet')} --model linear --jobs 1")) == answer(found)
    assert (found["rows"], found["rows_searched"]) == (ROWS, 300)
    memory(10**10)
    monkeypatch.setattr(sample, "_ROWS", (500, 500))
    assert answer(as_json(f"resume {found['run']}")) == answer(found)
    assert "sample of 300 of 4,000 rows" in " ".join(output(f"resume {found['run']}").split())


def test_later_rows_are_all_scored_as_scikit_learn_would(frame, memory):
    found = as_json(f"{select('amount')} {SEARCH} --time day --holdout-from 60")
    source = TableSource("parts", "amount", time="day")
    parts = open_pieces(source, ["amount", "day"])
    train, test = (
        frame.iloc[load_sample(parts, RowFilter.of(parts, "60"), 400, 0, True).table.rows],
        frame[2400:],
    )
    assert train.day.max() < 60
    assert found["rows"] == 2400
    assert found["test_rows"] == 1600
    predicted = LinearRegression().fit(train[["x3", "x7"]], train.amount).predict(test[["x3", "x7"]])
    assert found["held_out_score"] == pytest.approx(r2_score(test.amount, predicted), abs=1e-3)
    stored = pd.read_parquet(f"{found['run']}/predictions.parquet")
    np.testing.assert_array_equal(stored.row, test.index)
    np.testing.assert_allclose(stored.prediction, predicted, atol=0.03)
    assert sum(period["rows"] for period in found["periods"]) == 1600


@pytest.mark.parametrize(
    "more", ["--include x0", "--group shop", "--stage pca:n_components=3 --exclude shop"]
)
def test_a_streamed_holdout_scores_as_one_in_memory(frame, memory, more):
    own = {"007": "d", "=b": "e"} if "--group" in more else {}  # a held-out group is not searched
    make_frame(1, 300).assign(shop=frame.shop[500:800].replace(own).to_numpy()).to_parquet("small.parquet")
    frame.loc[::97, "y"], frame.loc[5::97, "y"] = None, "NA"
    write_parts(frame, "held", 2, 900)
    line = f"{select(table='small.parquet')} {SEARCH} --holdout held {more}"
    streamed = as_json(line)
    memory(10**10)
    whole = as_json(line)
    scores = [f"{model}_score" for model in ("held_out", "baseline", "forced", "featureless")]
    for key in [*scores, "held_out_interval", "test_rows"]:
        assert streamed[key] == pytest.approx(whole[key]), key
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(f"{one['run']}/predictions.parquet") for one in (streamed, whole))
    )


def test_apply_and_predict_write_what_they_would_in_memory(frame, memory):
    run = as_json(f"{select()} {SEARCH} --include shop --refit")["run"]
    frame["id"] = pd.array([None] * 600 + list(range(2**60, 2**60 + ROWS - 600)), "Int64")
    frame["flag"] = [None] * 600 + [True] * (ROWS - 600)
    pq.write_to_dataset(pa.Table.from_pandas(frame), "new", ["shop"], max_rows_per_group=600)
    memory(150_000)
    for name in ("streamed", "whole"):
        for command in ("apply", "predict"):
            for suffix in ("csv", "parquet"):
                said = output(f"{command} {run} new --keep id --keep flag --out {name}-{command}.{suffix}")
                assert "Wrote 4,000 rows" in said
        memory(10**10)
    for command in ("apply", "predict"):
        for suffix, read in (("csv", pd.read_csv), ("parquet", pd.read_parquet)):
            pd.testing.assert_frame_equal(  # a streamed column lists its levels as they first appear
                read(f"streamed-{command}.{suffix}"),
                read(f"whole-{command}.{suffix}"),
                check_categorical=False,
            )
    assert "'=b" in Path("streamed-apply.csv").read_text()


def test_what_cannot_be_streamed_is_refused_by_name(frame, memory):
    run = as_json(f"{select()} {SEARCH}")["run"]
    frame[["y"]].to_csv("labels.csv", index=False)
    frame.assign(x3=np.where(frame.index == 3210, np.inf, frame.x3)).to_parquet("infinite.parquet")
    frame.drop(columns="x3").to_parquet("lacking.parquet")
    for line, words in {
        f"{select()} --strategy forward": "give --max-rows N",
        f"{select()} {SEARCH} --labels labels.csv": "--labels cannot be used",
        f"{select()} {SEARCH} --transpose": "--transpose cannot be used",
        f"{select()} {SEARCH} --time day --holdout-from 60 --group shop": "cannot keep groups apart",
        f"{select()} {SEARCH} --time day --holdout-from 600": "leaves no rows on one side",
        f"{select()} {SEARCH} --time day --holdout-from May": "is not a time",
        f"{select()} {SEARCH} --holdout lacking.parquet": "lacks the column 'x3'",
        f"{select()} --max-rows 3000": "A sample of parts",
        f"apply {run} parts --out o.feather": "Write .parquet or .csv",
        f"apply {run} lacking.parquet --out o.csv": "no column 'x3'",
        f"apply {run} infinite.parquet --out o.csv": "infinite at row 3211",
    }.items():
        memory(100_000 if line.startswith("apply") else 350_000)  # it reads only the columns that it needs
        done = attempt(line)
        assert done.exit_code == 2, line
        assert words in done.stderr
    assert not list(Path().glob("*o.*"))


def test_ray_gives_the_same_answer(frame, memory):
    line = f"{select()} {SEARCH} --time day --holdout-from 80"
    on_ray = as_json(f"{line} --backend ray --jobs 2")
    assert on_ray["backend"] == "ray"
    assert set(on_ray["selected"]) == {"x3", "x7"}
    assert answer(on_ray) == answer(as_json(line))
