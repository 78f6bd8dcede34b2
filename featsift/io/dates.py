"""Dates as people write them. pandas reads them; we only see to it that a column has one order of day and month."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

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
# 24.1.5 is a version.
_FORMS = [form for mark in "/.-" for one in _ORDERS if (form := one.replace("/", mark)) != "%y.%m.%d"]
_NO_DATE = np.datetime64("NaT", "us")
_PROBES = 20


class Dates(NamedTuple):
    values: np.ndarray  # each word as a moment in UTC, NaT where it is none
    form: str | None = None  # the one that settles the order of day and month
    ambiguous: bool = False  # whether another order would fit as many words


def parse_dates(words: list[str], date_format: str | None) -> Dates:
    """In the one form that fits the most words."""
    if date_format and _fits(words, date_format):
        return Dates(_parsed(words, date_format), date_format)
    if not any(re.match(rf"{_DATE}([T:,\s]|$)", word) for word in _probes(words)):
        return Dates(np.full(len(words), _NO_DATE))
    best = iso = Dates(_parsed(words, "ISO8601"))
    for other in _readings(words, _fits) if np.isnat(iso.values).any() else ():
        gain = np.isnat(best.values).sum() - np.isnat(other.values).sum()
        if gain > 0:
            best = other
        elif gain == 0 and best is not iso and not np.array_equal(other.values, best.values, equal_nan=True):
            best = best._replace(ambiguous=True)
    return best


def dates_in_order(words: list[str], form: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Every spelling that cannot be mistaken, or has the order of `form`; and which words have another order.

    With no `form`, the order is the one that fits all the words, if only one does.
    """
    every = np.array([word if re.search(r"\d", word) else "" for word in words], dtype=object)  # not "today"
    dates = _parsed(every, form) if form else np.full(len(words), _NO_DATE)
    if _order(form) != "ydm":
        dates[np.isnat(dates)] = _parsed(every[np.isnat(dates)], "ISO8601")
    rest = np.flatnonzero(np.isnat(dates) & (every != ""))
    by_order: dict[str, np.ndarray] = {}
    for values, own, _ in _readings(every[rest].tolist(), lambda *_: True) if len(rest) else ():
        by_order[_order(own)] = np.fmax(by_order.get(_order(own), values), values)
    if not by_order:
        return dates, np.zeros(len(words), dtype=bool)
    dates[rest] = by_order.pop("")
    numeric = np.any([~np.isnat(values) for values in by_order.values()], axis=0)
    fitting = [values for values in by_order.values() if not np.isnat(values[numeric]).any()]
    if (
        not _order(form)
        and fitting
        and all(np.array_equal(one, fitting[0], equal_nan=True) for one in fitting)
    ):
        by_order[""] = fitting[0]
    dates[rest[numeric]] = by_order.get(_order(form), dates[rest])[numeric]
    return dates, np.isnat(dates) & np.isin(np.arange(len(words)), rest[numeric])


def _order(form: str | None) -> str:
    """Such as "dmy"; empty for a form without a day, a month in digits and a year."""
    letters = "".join(re.findall(r"%-?([dmyY])", form or "")).lower()
    return letters if len(letters) == 3 else ""


def _readings(words: list[str], fits: Callable[[list[str], str], bool]) -> Iterator[Dates]:
    """The words in each order of day, month and year. Days and clocks recur, so each is parsed only once."""
    parts = pc.extract_regex(pa.array(words, pa.large_string()), f"{_DATE}(?:{_CLOCK})?$").flatten()
    days, clocks = (part.fill_null("").dictionary_encode() for part in parts)
    moments = [f"1970-01-01 {clock or '00:00'}" for clock in clocks.dictionary.to_pylist()]
    times = (_parsed(moments, "mixed") - np.datetime64(0, "us"))[clocks.indices]
    distinct = days.dictionary.to_pylist()
    yield Dates(_unambiguous(distinct)[days.indices] + times)
    # Not "mixed" here: it would swap day and month in just those words that do not fit the order.
    for form in _FORMS:
        if fits(distinct, form):
            yield Dates(_parsed(distinct, form)[days.indices] + times, form)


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
