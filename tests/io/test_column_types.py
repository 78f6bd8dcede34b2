import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.io.files import column_file, load, refusal

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5),
        ("1 234", 1234),
        ("1'234", 1234),
        ("(3.5)", -3.5),
        ("3.5-", -3.5),
        ("\u22123.5", -3.5),
        ("-$1,200.50", -1200.5),
        ("12.5 %", 0.125),
        ("\uff11\uff12", 12),
        *((word, np.nan) for word in ("", " ", "NA", "n/a", "None", "?", "-", ".", "#N/A")),
    ],
)
def test_numbers_and_missing_values_as_people_write_them(tmp_path, cell, value):
    table = load(column_file(tmp_path, ["0.5", cell, "2.25"]))
    np.testing.assert_array_equal(table.data.X["x"], [0.5, value, 2.25])
    assert table.warnings == []


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=3, max_size=6, unique=True),
    st.sampled_from([",.", ".,", " ,"]),
)
def test_grouped_digits(tmp_path, cents, marks):
    cells = [f"{one / 100:,.2f}".translate(str.maketrans(",.", marks)) for one in cents]
    assert load(column_file(tmp_path, cells)).data.X["x"].tolist() == [one / 100 for one in cents]


def test_stray_words_are_reported_with_their_lines(tmp_path):
    cells = [str(index / 4) for index in range(30)]
    cells[3], cells[20] = "10²", "<LOD"
    path = column_file(tmp_path, cells)
    table = load(path)
    assert np.flatnonzero(table.data.X["x"].isna()).tolist() == [3, 20]
    assert "'10²' at line 5, '<LOD' at line 22" in table.warnings[0]
    assert load(path, missing=["10²", "<LOD"]).warnings == []
    assert "'<LOD' at line 22" in refusal(path, "x")


def test_a_recurring_word_among_a_few_numbers_is_a_level(tmp_path):
    path = column_file(tmp_path, ["0", "1", "2", "0", "3+"] * 4)
    table = load(path)
    assert table.data.X["x"].cat.categories.tolist() == ["0", "1", "2", "3+"]
    assert "'3+' at line 6" in table.warnings[0]
    assert load(path, numeric=["x"]).data.X["x"].isna().sum() == 4


def test_none_is_a_level_and_na_can_be_made_one(tmp_path):
    path = column_file(tmp_path, ["Stone", "None", "NA", " Brick "] * 2)
    assert load(path).data.X["x"].cat.categories.tolist() == ["Brick", "None", "Stone"]
    assert "NA" in load(path, categorical=["x"]).data.X["x"].cat.categories


def test_one_unit_is_dropped_but_two_are_not_mixed(tmp_path):
    np.testing.assert_array_equal(
        load(column_file(tmp_path, ["1.5 kg", "", "12 kg"])).data.X["x"], [1.5, np.nan, 12]
    )
    assert load(column_file(tmp_path, ["1.5 kg", "300 g", "12 kg"])).kinds["x"] == "category"


def test_a_number_as_a_missing_value(tmp_path):
    table = load(column_file(tmp_path, [1, -999.0, 3]), missing=["-999"])
    np.testing.assert_array_equal(table.data.X["x"], [1, np.nan, 3])
