"""A sample of the rows has every class, whether or not the model takes weights."""

import numpy as np
import pandas as pd
import pytest

from featsift import FeatureSearch
from featsift.api.preparing import prepare_run
from featsift.data.sampling import proportional_shares, with_every_stratum
from featsift.errors import InputError
from featsift.io import limits, pieces
from featsift.io.sample import RowFilter, load_sample
from featsift.io.source import TableSource
from tests.cli.commands import as_json, output

ROWS = 20_000


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=list("abc"))
    frame["y"] = np.where(frame.a > 0, "up", "down")
    frame.loc[rng.choice(ROWS, 20, replace=False), "y"] = "rare"
    frame.loc[frame.y == "rare", "b"] += 30
    frame.to_parquet("t.parquet")
    return frame


def drawn(size, favours_rare, **roles):
    found = pieces.open_pieces(TableSource("t.parquet", **roles), list(roles.values()))
    return load_sample(found, RowFilter.of(found), size, 0, favours_rare).table.data


def test_a_streamed_run_predicts_a_class_that_a_proportional_sample_would_lack(frame, monkeypatch):
    frame[frame.y == "rare"].to_csv("rare.csv", index=False)
    monkeypatch.setattr(limits, "free_memory", lambda: 200_000)
    monkeypatch.setattr(pieces, "BATCH_ROWS", (4000, 4000))
    options = "--model lda --strategy forward --n-features 2 --max-rows 200 --refit --jobs 1"
    found = as_json(f"select t.parquet --target y {options}")
    assert (found["rows"], found["rows_searched"], set(found["selected"])) == (ROWS, 200, {"a", "b"})
    assert any("streamed" in note for note in found["notes"])
    output(f"predict {found['run']} rare.csv --out p.csv")
    assert pd.read_csv("p.csv").prediction.tolist() == ["rare"] * 20


def test_a_streamed_sample_has_events(frame):
    frame.assign(y=frame.y == "rare", c=frame.c.abs()).to_parquet("t.parquet")
    assert drawn(200, False, target="c", event="y").target.n_events == 10


def test_a_streamed_sample_has_each_of_very_many_classes(frame):
    frame.assign(y=np.minimum(np.arange(ROWS) // 2, 1100)).to_parquet("t.parquet")
    assert len(drawn(2500, False, target="y", task="classes").classes) == 1101


@pytest.mark.filterwarnings("error")
def test_a_weighted_streamed_sample_restores_the_shares_without_a_warning(frame):
    data = drawn(200, True, target="y")
    assert np.average(data.y == "rare", weights=data.weights) == pytest.approx(20 / ROWS)


@pytest.mark.parametrize("model", ["knn", "lda", "logistic"])
@pytest.mark.parametrize("seed", range(2))
def test_each_fold_of_a_sample_in_memory_tests_every_class(frame, model, seed):
    search = FeatureSearch(model, "forward", max_rows=200, random_state=seed)
    run = prepare_run(search, frame[list("abc")], frame.y)
    assert run.sample.n_rows == 200
    assert [len(set(run.sample.y[test])) for _, test in run.sample_validation.folds] == [3] * 5


def test_shares_change_only_where_a_class_would_have_too_few():
    def shares(sizes, total):
        return with_every_stratum(proportional_shares(np.array(sizes), total), np.array(sizes)).tolist()

    assert shares([700, 300], 100) == [70, 30]
    assert shares([9000, 3, 40], 100) == [87, 3, 10]
    with pytest.raises(InputError, match=r"Raise max_rows \(--max-rows\) to 6"):
        shares([9000, 3, 40], 5)
