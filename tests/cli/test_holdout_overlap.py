"""What a holdout shares with the table, a group or a row, is not searched."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from featsift import FeatureSearch, assess
from featsift.data.groups import group_keys, in_groups
from featsift.errors import InputError
from featsift.io import limits, pieces
from tests.cli.commands import as_json, attempt

SELECT = "--target y --model linear --strategy forward --n-features 2 --cv 3 --jobs 1"
SEARCH = FeatureSearch("linear", "forward", n_features=2, exclude=["patient"], n_jobs=1)


def visits(patients, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(len(patients), 2)), columns=["a", "b"]).assign(patient=patients)
    return frame.assign(y=frame.a + (frame.patient >= 10) * 3 * frame.b + rng.normal(size=len(frame)))


TABLE = visits(np.r_[np.arange(60) % 10, 10 + np.arange(5940) % 20], 0)
LATER = visits(10.0 + np.arange(40) % 30, 1)


def refitted(train, test):
    return LinearRegression().fit(train[["a", "b"]], train.y).score(test[["a", "b"]], test.y)


@pytest.fixture
def stream(tmp_path, monkeypatch):
    """Call it to leave too little memory for a file of the table's size."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pieces, "BATCH_ROWS", (1000, 1000))
    return lambda: monkeypatch.setattr(limits, "free_memory", lambda: 400_000)


@pytest.mark.parametrize(
    ("n_rows", "later", "n_later"),
    [(200, "h.csv", 40), (200, "h.parquet", 6000), (6000, "h.csv", 40), (6000, "h.parquet", 40)],
    ids=["in memory", "holdout streamed", "table streamed", "both streamed"],
)
def test_held_out_groups_are_not_searched(stream, n_rows, later, n_later):
    held, save = visits(10.0 + np.arange(n_later) % 30, 1), "to_csv" if "csv" in later else "to_parquet"
    TABLE[:n_rows].to_parquet("t.parquet")
    getattr(held, save)(later, index=False)
    stream()
    line = f"select t.parquet {SELECT} --group patient --holdout {later} --max-rows 100"
    found = as_json(line)
    assert found["held_out_score"] == pytest.approx(refitted(TABLE[:60], held))
    assert found["rows"] == 60
    assert f"{n_rows - 60:,} row(s) were not searched, since their group is among" in " ".join(found["notes"])
    assert any("streamed" in note for note in found["notes"]) == (n_rows > 200)
    assert as_json(f"resume {found['run']}")["held_out_score"] == found["held_out_score"]
    TABLE[60:n_rows].to_parquet("t.parquet")
    refused = attempt(line)
    assert refused.exit_code == 2
    assert "group is among the held-out rows" in " ".join(refused.stderr.split())


def test_copies_of_held_out_rows_are_not_searched(stream):
    table = TABLE[:300].drop(columns="patient")
    table.assign(id=np.arange(300)).to_csv("t.csv", index=False)
    table[290:].assign(id=np.arange(10)).to_csv("h.csv", index=False)
    found = as_json(f"select t.csv {SELECT} --holdout h.csv")
    assert found["held_out_score"] == pytest.approx(refitted(table[:290], table[290:]))
    assert "10 row(s) were not searched, since they are copies of held-out rows." in found["notes"]


def test_from_python(tmp_path):
    def held_out(table, later, *more, search=SEARCH):
        holdout = (later.drop(columns="y"), later.y, *more)
        return assess(search, table.drop(columns="y"), table.y, groups=table.patient, holdout=holdout).score

    table, stored = TABLE[:200], FeatureSearch(**SEARCH.get_params() | {"run_dir": tmp_path})
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"140 row\(s\) were not searched"):
            score = held_out(table, LATER, None, LATER.patient, search=stored)
        assert score == pytest.approx(refitted(table[:60], LATER))
    with pytest.warns(UserWarning, match="name no groups|copies of held-out rows") as caught:
        score = held_out(table, table[180:].assign(patient=-1))
    assert (score, len(caught)) == (pytest.approx(refitted(table[:180], table[180:])), 2)
    with pytest.raises(InputError, match="nothing to learn from"):
        held_out(table[60:], LATER, None, LATER.patient)


def test_a_group_is_known_in_another_spelling():
    held = group_keys(["7.0", " p01", "2024-03-01 00:00:00", "1.2345678901e+10", "1.1", None])
    assert in_groups(["007", "7", "P01", "2024-03-01", "12345678901", "1.1"], held).all()
    assert not in_groups(["70", "0.7", "p1", "2024-03-02", "1.10", "None", None], held).any()
    assert in_groups(np.array([7, 8]), held).tolist() == [True, False]
