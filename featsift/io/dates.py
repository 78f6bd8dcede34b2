"""Dates as people write them. pandas reads them; we only see to it that a column has one order of day and month."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from featsift.errors import InputError

# pandas would take "May", "1-2", "10:30" and "3.5.1" for dates too, so it is given only words of these shapes.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DAY_AND_MONTH = rf"(?:[a-z]+,\s+)?(?:{_DAY}[-/.\s]*{_MONTH}[-/.,\s]*|{_MONTH}[-/.\s]+{_DAY}[-/,\s]+)"
_UNAMBIGUOUS = rf"{_DAY_AND_MONTH}\d\d(?:\d\d)?|(?:{_MONTH}[-\s]+|\d\d?/)\d{{4}}"  # 01AUG23, May 2024, 5/2024
_DATE = rf"(?i)^(?P<day>{_UNAMBIGUOUS}|\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d{{4}}(?:-\d\d|/\d\d?))"
_CLOCK = r"[T:,\s]+(?P<clock>\d\d?:\d\d?(?::\d\d?)?(?:\.\d+|\s*[AP]M)?(?: ?[-+]\d\d:?\d\d)?)(?:Z| UTC| GMT)?"
_ORDERS = ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")
_PROBES = 20


def parse_dates(words: list[str], date_format: str | None) -> tuple[np.ndarray, bool]:
    """Each word as a moment in UTC, NaT where it is none; and whether another order would fit as many words."""
    if date_format and _fits(words, date_format):
        return _parsed(words, date_format), False
    if not any(re.match(rf"{_DATE}([T:,\s]|$)", word) for word in _probes(words)):
        return np.full(len(words), np.datetime64("NaT", "us")), False
    best = iso = _parsed(words, "ISO8601")
    ambiguous = False
    for dates in _readings(words) if np.isnat(iso).any() else ():
        gain = np.isnat(best).sum() - np.isnat(dates).sum()
        if gain > 0:
            best, ambiguous = dates, False
        elif gain == 0 and best is not iso and not np.array_equal(dates, best, equal_nan=True):
            ambiguous = True
    return best, ambiguous


def _readings(words: list[str]) -> Iterator[np.ndarray]:
    """The words in each order of day, month and year. Days and clocks recur, so each is parsed only once."""
    parts = pc.extract_regex(pa.array(words, pa.large_string()), f"{_DATE}(?:{_CLOCK})?$").flatten()
    days, clocks = (part.fill_null("").dictionary_encode() for part in parts)
    moments = [f"1970-01-01 {clock or '00:00'}" for clock in clocks.dictionary.to_pylist()]
    times = (_parsed(moments, "mixed") - np.datetime64(0, "us"))[clocks.indices]
    distinct = days.dictionary.to_pylist()
    yield _unambiguous(distinct)[days.indices] + times
    # Not "mixed" here: it would swap day and month in just those words that do not fit the order.
    for form in (order.replace("/", mark) for mark in "/.-" for order in _ORDERS):
        if form != "%y.%m.%d" and _fits(distinct, form):  # 24.1.5 is a version
            yield _parsed(distinct, form)[days.indices] + times


def _unambiguous(days: list[str]) -> np.ndarray:
    """Of the days whose month cannot be mistaken. One guessed format is far quicker than "mixed"."""
    shape = re.compile(_UNAMBIGUOUS, re.IGNORECASE)
    words = np.array([_with_century(day) if shape.fullmatch(day) else "" for day in days], dtype=object)
    dates = _parsed(words, next(filter(None, map(guess_datetime_format, _probes(words))), "mixed"))
    dates[np.isnat(dates)] = _parsed(words[np.isnat(dates)], "mixed")
    return dates


def _with_century(day: str) -> str:
    """69 to 99 are in the 1900s, as for strptime. "mixed" would choose the century by today's date."""
    if day[-3].isdigit():
        return day
    return f"{day[:-2]}{19 if day[-2:] >= '69' else 20}{day[-2:]}"


def _probes(words: Any) -> Any:
    return words[:: max(len(words) // _PROBES, 1)]


def _fits(words: list[str], form: str) -> bool:
    return not np.isnat(_parsed(_probes(words), form)).all()


def _parsed(words: Any, form: str) -> np.ndarray:
    try:
        dates = pd.to_datetime(words, format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format {form!r} is not a format such as %d/%m/%Y: {error}") from None
    return dates.tz_localize(None).as_unit("us").to_numpy(copy=True)
