import re
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from featsift.io.dates import parse_dates
from tests.io.files import column_file, load, refusal

pytestmark = pytest.mark.filterwarnings("error")

DAYS = pd.to_datetime(["2023-12-25 14:30", "2024-02-01 09:00", "2024-01-02 00:00", "2023-03-04 23:59"])


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m"]
)
def test_dates(tmp_path, form):
    cells = DAYS.strftime(form)
    path = column_file(tmp_path, cells)
    expected = pd.to_datetime(cells, format=form)
    assert load(path).data.X["x"].tolist() == expected.tolist()
    np.testing.assert_array_equal(load(path, time="x").data.time, expected)


def test_an_unclear_order_of_day_and_month_is_not_guessed(tmp_path):
    path = column_file(tmp_path, ["01/02/2024", "03/01/2024", "02/02/2024"])
    assert "--date-format" in load(path).set_aside["x"]
    assert "--date-format" in refusal(path, time="x")
    assert load(path, date_format="%d/%m/%Y").data.X["x"].dt.month.tolist() == [2, 1, 2]
    assert "--date-format" in refusal(path, date_format="%Q")


@pytest.mark.parametrize("form", ["%d.%m.%y", "%m/%d/%y %I:%M %p", "%d-%b-%y", "%b %Y", "%m/%Y", "%Y/%m"])
def test_dates_with_a_short_year_or_no_day(tmp_path, form):
    cells = DAYS.append(pd.to_datetime(["1999-05-31 08:00"])).strftime(form)
    expected = [datetime.strptime(cell, form) for cell in cells]
    assert load(column_file(tmp_path, cells)).data.X["x"].tolist() == expected


def test_seasons_are_not_months(tmp_path):
    assert load(column_file(tmp_path, ["2010-11", "2011-12", "2012-13"] * 2)).kinds["x"] == "category"


@pytest.mark.parametrize(
    "cells",
    [
        ["10", "9", "100"],
        ["2024-Q1", "2023-Q4", "2024-Q2"],
        ["2024-W9", "2023-W52", "2024-W10"],
        ["Feb 2024", "Mar 2023", "Apr 2024"],
    ],
)
def test_times_are_in_order(tmp_path, cells):
    assert np.argsort(load(column_file(tmp_path, cells), time="x").data.time).tolist() == [1, 0, 2]


def test_words_are_not_a_time(tmp_path):
    assert "cannot be put in order" in refusal(column_file(tmp_path, ["early", "late", "late"]), time="x")


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("01AUG2023", "2023-08-01"),
        ("01AUG23:10:30:00", "2023-08-01 10:30"),
        ("Sept 5, 2024", "2024-09-05"),
        ("1st May 2024", "2024-05-01"),
        ("31-Dec-68", "2068-12-31"),
        ("31-Dec-69", "1969-12-31"),
        ("99/12/31", "1999-12-31"),
        ("12/31/2024 12:30 am", "2024-12-31 00:30"),
        ("31.12.2024 10:00:00.25", "2024-12-31 10:00:00.25"),
        ("31/12/2024 00:30 +0100", "2024-12-30 23:30"),
        ("2024-01-05T10:00:00-05:00", "2024-01-05 15:00"),
        ("2024-01-05 10:00:00 UTC", "2024-01-05 10:00"),
        ("Tue, 31 Dec 2024 10:00:00 GMT", "2024-12-31 10:00"),
    ],
)
def test_other_spellings_and_time_zones(cell, moment):
    dates, _, ambiguous = parse_dates([cell], None)
    assert (dates.tolist(), ambiguous) == ([datetime.fromisoformat(moment)], False)


@pytest.mark.parametrize(
    "cells",
    [
        ["May", "June", "March"],
        ["1-2", "3-4", "5-6"],
        ["10:30", "11:45", "09:00"],
        ["A1", "B2", "T3"],
        ["3.5.1", "3.6.2", "3.7.10"],
        ["24.1.5", "24.2.1", "23.12.3"],
        ["Mar-01", "Sep-02", "1-Dec"],
        ["MARCH1", "SEPT2", "DEC1"],
        ["Market 2024", "Junior 2023", "Decade 2010"],
        ["now", "today", "Monday"],
        ["2024-Q1", "2024-Q2", "2023-Q4"],
    ],
    ids=lambda cells: cells[0],
)
def test_words_and_codes_are_not_dates(tmp_path, cells):
    assert load(column_file(tmp_path, cells * 2)).kinds["x"] == "category"


def test_a_column_has_one_order_of_day_and_month(tmp_path):
    cells = [f"{day:02}/03/2024" for day in range(1, 29)]
    table = load(column_file(tmp_path, [*cells, "03/29/2024"]))
    assert table.data.X["x"].tolist() == [*pd.date_range("2024-03-01", "2024-03-28"), pd.NaT]
    assert "'03/29/2024' at line 30" in table.warnings[0]


def test_one_unclear_cell_among_iso_dates_is_a_stray(tmp_path):
    table = load(column_file(tmp_path, [*(f"2024-03-{day}" for day in range(10, 30)), "01/02/2024"]))
    assert table.data.X["x"].isna().tolist() == [False] * 20 + [True]


def test_midnight_may_go_without_its_clock(tmp_path):
    table = load(column_file(tmp_path, ["30/12/2024 10:30", "01/02/2024"]))
    assert table.data.X["x"].tolist() == [datetime(2024, 12, 30, 10, 30), datetime(2024, 2, 1)]


NUMERIC = [
    mark.join(order) for mark in "/.-" for order in map(str.split, ["%d %m %Y", "%m %d %Y", "%Y %m %d"])
]
NAMED = ["%d %b %Y", "%d-%B-%Y", "%b %d, %Y", "%B %d %Y", "%d%b%Y", "%a, %d %b %Y"]


@seed(0)
@given(
    st.lists(st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31)), max_size=30),
    st.sampled_from([*NUMERIC, *NAMED, "%d.%m.%y", "%m/%d/%y", "%y-%m-%d", "%d-%b-%y", "%b %Y", "%m/%Y"]),
    st.sampled_from(["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]),
    st.sampled_from([str, str.upper, lambda cell: re.sub(r"(?<=\s)0(?=\d:)", "", cell)]),
)
def test_dates_are_read_as_they_were_written(moments, day, clock, spell):
    """Either rightly or not at all; and rightly, once one cell shows the order."""

    def check(moments, may_be_ambiguous):
        cells = [spell(moment.strftime(day + clock)) for moment in moments]
        dates, _, ambiguous = parse_dates(cells, None)
        if not (ambiguous and may_be_ambiguous):
            assert (dates.tolist(), ambiguous) == (
                [datetime.strptime(one, day + clock) for one in cells],
                False,
            )

    check(moments, may_be_ambiguous="%m" in day and "%d" in day)
    check([*moments, datetime(1999, 12, 31)], may_be_ambiguous=False)
