"""However a table is saved, any slice of it gets the lines that the whole table gets, and those are right."""

import os
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LinearRegression

from featsift import load_run
from tests.cli.commands import output
from tests.cli.test_new_rows import stream

ROWS = 40
RNG = np.random.default_rng(0)
# Only the first row shows the marks and the order of day and month. Each of the others can be read in two ways.
TABLE = pd.DataFrame(
    {
        "amount": np.r_[1234.5, RNG.integers(1000, 9999, ROWS - 1)],
        "day": pd.to_datetime(
            ["2024-12-25", *(f"2024-{m}-{d}" for m, d in RNG.integers(1, 13, (ROWS - 1, 2)))]
        ),
        "shop": np.arange(ROWS) % 3 + 1,
        "count": np.where(np.arange(ROWS) % 4 == 1, np.nan, RNG.poisson(1, ROWS)),
    }
)
NUMBERS = np.c_[
    TABLE.amount,
    TABLE.day.dt.day_of_year,
    TABLE["count"].fillna(TABLE["count"].mean()),
    TABLE["count"].isna(),
    np.eye(4)[TABLE.shop],
]
y = NUMBERS @ [0.01, 0.1, 3, 2, 0, 5, -5, 9] + RNG.normal(size=ROWS)
EXPECTED = LinearRegression().fit(NUMBERS, y).predict(NUMBERS)
SEARCH = "--model linear --strategy forward --cv 2 --jobs 1 --refit --out run"
# As the training table spells the shops, and as new rows may.
LEVELS = [
    ([1, 2, 3], [1.0, 2.0, 3.0]),
    (["001", "002", "003"], [1, 2, 3]),
    (["north", "south", "east"], ["North", "SOUTH ", "east"]),
    (["北", "南", "東"], ["北", "南", "東"]),
]
SAVINGS = st.fixed_dictionaries(
    {
        "marks": st.sampled_from([None, ",.", ".,", " ,"]),
        "unit": st.sampled_from(["{}", "${}", "{} €"]),
        "dates": st.sampled_from([None, "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y-%m-%d", "%d%b%Y"]),
        "dtype": st.sampled_from(["float64", "float32", "Int8", "string"]),
        "levels": st.sampled_from(LEVELS),
        "coded": st.booleans(),
    }
)
FILES = st.sampled_from(["t.csv", "t.tsv", "t.xlsx", "t.parquet", "pieces"])
SLICES = st.tuples(st.integers(0, ROWS - 1), st.sampled_from([1, 2, 7])).map(
    lambda one: slice(one[0], sum(one))
)


def spelt(is_new, marks, unit, dates, dtype, levels, coded):
    frame = TABLE.astype({"count": dtype}).assign(shop=np.array(levels[is_new])[TABLE.shop - 1], y=y)
    if marks:
        plain = [f"{one:,.2f}".removesuffix(".00") for one in TABLE.amount]
        frame["amount"] = [unit.format(one.translate(str.maketrans(",.", marks))) for one in plain]
    if dates:
        frame["day"] = TABLE.day.dt.strftime(dates)
    return frame.astype({"shop": "category"}) if coded else frame


def saved(frame, name):
    if name.endswith("pieces"):
        os.mkdir(name)
        for start in range(0, len(frame), 5):
            frame[start : start + 5].to_parquet(f"{name}/{start:02}.parquet", index=False, row_group_size=3)
    elif name.endswith("sv"):
        frame.to_csv(name, sep="," if name.endswith("csv") else "\t", index=False)
    else:
        (frame.to_excel if name.endswith("xlsx") else frame.to_parquet)(name, index=False)
    return name


def predicted(name):
    output(f"predict run {name} --out out.csv")
    return pytest.approx(pd.read_csv("out.csv").prediction.to_numpy(), abs=1e-4)


GERMAN = {
    "marks": ".,",
    "unit": "{}",
    "dates": "%d/%m/%Y",
    "dtype": "Int8",
    "levels": LEVELS[0],
    "coded": False,
}


@seed(0)
@settings(max_examples=12)
@given(SAVINGS, FILES, FILES, SLICES)
@example(GERMAN, "pieces", "t.csv", slice(1, 2))
@example(GERMAN, "t.csv", "t.xlsx", slice(1, 2))
def test_a_table_of_many_types(tmp_path_factory, saving, trained_on, scored, rows):
    with chdir(tmp_path_factory.mktemp("slices")), pytest.MonkeyPatch.context() as patch:
        trained_on, new = saved(spelt(False, **saving), trained_on), spelt(True, **saving)[rows]
        output(f"select {trained_on} --target y --include {','.join(TABLE)} --categorical shop {SEARCH}")
        assert predicted(trained_on) == EXPECTED
        assert predicted(saved(new, f"new-{scored}")) == EXPECTED[rows]
        assert load_run("run").predict(new) == pytest.approx(EXPECTED[rows], abs=1e-4)
        stream(patch)
        assert predicted(saved(new, "streamed-pieces")) == EXPECTED[rows]


@seed(0)
@settings(max_examples=4)
@given(st.booleans(), SLICES)
@example(True, slice(1, 2))
@example(False, slice(1, 2))
def test_counts_that_are_sparse_or_dense(tmp_path_factory, is_sparse, rows):
    xgboost = pytest.importorskip("xgboost")
    counts = np.random.default_rng(1).poisson(0.6, (ROWS, 2)).astype(float)
    frame = pd.DataFrame(counts).add_prefix("x").assign(target=counts @ [1, -2] + y / 100)
    form = sparse.csr_matrix if is_sparse else np.asarray
    expected = xgboost.XGBRegressor(n_estimators=5).fit(form(counts), frame.target).predict(form(counts))
    with chdir(tmp_path_factory.mktemp("slices")), pytest.MonkeyPatch.context() as patch:
        dump_svmlight_file(counts, frame.target, "t.svm")
        Path("new.svm").write_text("".join(Path("t.svm").read_text().splitlines(True)[rows]))
        name = "t.svm" if is_sparse else saved(frame, "t.csv")
        output(
            f"select {name} --target target --include x0,x1 {SEARCH} --model xgboost --set model.n_estimators=5"
        )
        assert predicted("t.svm") == expected
        assert predicted("new.svm") == expected[rows]
        assert predicted(saved(frame[rows], "new.csv")) == expected[rows]
        stream(patch)
        assert predicted(saved(frame[rows], "pieces")) == expected[rows]
