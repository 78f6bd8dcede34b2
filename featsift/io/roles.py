"""The columns that are never features: the target, its event, the group, the weight, the offset and the time."""

import re
from typing import Any

import numpy as np
import pandas as pd

from featsift.data.target import survival_values
from featsift.errors import InputError, listing, suggestion
from featsift.io.cells import Cells
from featsift.io.column_types import TypedColumn, refuse_infinite, type_column
from featsift.io.names import Names, folded
from featsift.io.readers.raw import RawTable
from featsift.io.source import TableSource

_QUARTER_OR_WEEK = re.compile(r"(?P<year>\d{4})[- ]?[QW](?P<part>\d\d?)", re.IGNORECASE)
_QUARTER_FIRST = re.compile(r"[QW](?P<part>\d\d?)[-/ ](?P<year>\d{4})", re.IGNORECASE)
_NO_CLASS = re.compile(r"\.[a-zA-Z_]?|#(DIV/0!|VALUE!|REF!|NAME\?|NUM!)")
_YES, _NO = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n"}
_EVENTS = {
    *("dead", "death", "deceased", "died", "event", "failed", "failure", "progressed", "progression"),
    *("recurred", "recurrence", "recurred/progressed", "relapse", "relapsed"),
}
_CENSORED = {
    *("alive", "living", "censored", "diseasefree", "disease free", "no event", "no progression"),
    *("no recurrence", "no relapse"),
}
# Under these names, 1 marks the event in some tables and its absence in others.
_MAY_BE_REVERSED = re.compile(r"(?<![a-z])(cens(or(ed|ing|ship)?)?|cnsr|alive|living|survived)(?![a-z])")


class Roles:
    """The columns of a table that have a role, and the `rows` that have a value in each of them."""

    def __init__(self, raw: RawTable, names: Names, source: TableSource, need_target: bool = True) -> None:
        self._source = source
        targets = _target_names(raw, names, source, need_target)
        if source.event:
            self.targets = _survival_columns(raw, names, source, targets)
        else:
            literal, read = names.any_of(source.categorical), _TARGET_READERS[source.task]
            self.targets = {name: read(raw, name, source, name in literal) for name in targets}
        self.role_of = dict.fromkeys(self.targets, "target")
        self._others: dict[str, pd.Series] = {}  # by the keyword of `make_dataset`
        self._complete = np.ones(raw.n_rows, dtype=bool)
        for name, values in self.targets.items():
            self._drop_missing(raw, name, values)
        for role, keyword, values_of in (
            ("group", "groups", _group_values),
            ("weight", "weights", _weight_values),
            ("offset", "offset", offset_values),
            ("time", "time", time_values),
        ):
            if (spec := getattr(source, role)) is not None:
                name = names.one(spec, f"--{role}")
                if name in self.role_of:
                    raise InputError(
                        f"{name!r} cannot be both the {self.role_of[name]} and the {role}. Choose one."
                    )
                self.role_of[name], self._others[keyword] = role, values_of(raw, name, source)
                self._drop_missing(raw, name, self._others[keyword])
        self.rows = np.flatnonzero(self._complete)

    def _drop_missing(self, raw: RawTable, name: str, values: pd.Series) -> None:
        missing = np.flatnonzero(values.isna().to_numpy() & self._complete)
        self._complete[missing] = False
        what = f"{'an' if self.role_of[name] == 'offset' else 'a'} {self.role_of[name]} in {name!r}"
        if not self._complete.any():
            raise InputError(f"No row of {raw.path} has {what}. Choose another column.")
        if len(missing):
            raw.notes.append(f"Dropped {len(missing):,} row(s) without {what}: {raw.places(name, missing)}.")

    def y(self) -> np.ndarray:
        arrays = [_plain_array(values[self.rows]) for values in self.targets.values()]
        if self._source.event:
            time, event = self.targets
            return survival_values(arrays[1], arrays[0], (event, time))
        if len({array.dtype.kind == "U" for array in arrays}) > 1:
            raise InputError(f"The targets {listing(self.targets)} mix words and numbers. Choose one kind.")
        return np.column_stack(arrays) if len(arrays) > 1 else arrays[0]

    def others(self) -> dict[str, Any]:
        """The groups, weights, offset and time, as `make_dataset` takes them."""
        return {keyword: _plain_array(values[self.rows]) for keyword, values in self._others.items()}


def _target_names(raw: RawTable, names: Names, source: TableSource, need_target: bool) -> list[str]:
    if raw.target and (source.target is None or (source.target == "target" and not names.alike("target"))):
        return names.matching(raw.target)
    if source.target is not None:
        if raw.annotations and not names.matching(source.target):
            raise InputError(
                f"{raw.path} has no column {source.target!r} (--target). "
                f"{suggestion(source.target, sorted(raw.annotations), most=20)}"
            )
        if source.transpose and raw.sample_names and not names.matching(source.target):
            raise InputError(
                f"{raw.path} has no row named {source.target!r}. If the target's row has no name, give its "
                "line with --target-row; if it is in another file, give --labels."
            )
        return names.several([source.target], "--target")
    if need_target and raw.annotations:
        raise InputError(
            f"Name the column to predict with --target. {raw.path} has {listing(sorted(raw.annotations), 20)}."
        )
    if need_target:
        other_way = "its line with --target-row" if source.transpose else "its file with --labels"
        raise InputError(
            f"Name the column to predict with --target, or give {other_way}. {raw.path} has "
            f"{listing(raw.names)}; the last is {raw.names[-1]!r}."
        )
    return []


def _any_target(raw: RawTable, name: str, source: TableSource, literal: bool) -> pd.Series:
    """Numbers or classes, whichever the column holds. With `literal`, every cell is a class as it is spelt."""
    typed = type_column(raw, name, source, "category" if literal else None)
    if typed.kind == "date":
        typed = type_column(raw, name, source, "category")
    # 3+ among 0, 1 and 2 is a class. A word among them may as well stand for a missing value.
    levels = pd.Series(
        typed.values.categories if typed.kind == "category" and not (literal or typed.problem) else []
    )
    has_word = not typed.is_new and len(levels) and not levels.str.match(r"[<>≤≥=]* ?[-+]?[.,]?\d").all()
    if typed.strays and (typed.kind == "number" or has_word):
        raise InputError(
            f"The target {name!r} holds numbers, but also {typed.strays}. Correct those cells, drop their "
            f"rows with --missing WORD, or read every value as a class with --categorical {name!r}."
        )
    if 0 < len(unknown := [one for one in levels if _NO_CLASS.fullmatch(one)]) <= len(levels) - 2:
        raise InputError(
            f"The target {name!r} holds {listing(unknown)}, which some programs write for a missing value. Drop "
            f"those rows with --missing WORD, or read every value as a class with --categorical {name!r}."
        )
    values = _series(raw, name, typed)
    if typed.kind == "category":
        spellings = pd.Series(typed.values.categories)
        alike = spellings[spellings.str.casefold().duplicated(keep=False)]
        if len(alike):
            raw.warnings.append(
                f"The target has classes that differ only in letter case ({listing(alike)}). They count as "
                "different classes; spell them alike if they are one."
            )
    return values.astype("boolean") if typed.column.true_false else values


def _numeric_target(raw: RawTable, name: str, source: TableSource, literal: bool) -> pd.Series:
    return _numbers(raw, name, source, f"--task {source.task}")


_TARGET_READERS = {
    None: _any_target,
    "classes": _any_target,
    "regression": _numeric_target,
    "ranking": _numeric_target,
}


def event_column(names: Names, spec: str) -> tuple[str, str | None]:
    """From --event COL or COL=VALUE: the column, and the value that marks an event if it is stated."""
    if "=" in spec and not names.alike(spec):
        spec, _, stated = spec.rpartition("=")
        return names.one(spec, "--event"), stated
    return names.one(spec, "--event"), None


def _survival_columns(
    raw: RawTable, names: Names, source: TableSource, targets: list[str]
) -> dict[str, pd.Series]:
    """The time and the event, by their names."""
    name, stated = event_column(names, str(source.event))
    if len(targets) != 1 or name in targets:
        raise InputError(
            f"With --event {name!r}, --target names one other column: the time to the event or to the last "
            "follow-up."
        )
    time = _nonnegative(raw, targets[0], source, "--target with --event", "time")
    return {targets[0]: time, name: _events(raw, name, source, stated)}


def _events(raw: RawTable, name: str, source: TableSource, stated: str | None) -> pd.Series:
    cells = pd.Series(type_column(raw, name, source, "text").values)
    levels = list(cells.dropna().unique())
    events = _evident_events(name, levels) if stated is None else _stated_events(name, levels, stated)
    if levels and not events:
        raise InputError(
            f"Every row is censored: {name!r} holds only {listing(levels)}. Choose another --event."
        )
    seen = cells.isin(events)
    others = [level for level in levels if level not in events]
    raw.notes.append(
        f"In {name!r}, {listing(events)} is the event ({seen.sum():,} rows)"
        + (f", and {listing(others)} is censored ({cells.isin(others).sum():,})." if others else ".")
    )
    return seen.astype("boolean").mask(cells.isna())


def _stated_events(name: str, levels: list[str], stated: str) -> list[str]:
    known = set(map(_word, levels))
    wanted = {_word(stated)} if _word(stated) in known else set(map(_word, stated.split(",")))
    if unknown := sorted(wanted - known):
        raise InputError(
            f"No row of {name!r} holds {listing(unknown)} (--event). Choose from {listing(levels)}."
        )
    return [level for level in levels if _word(level) in wanted]


def _evident_events(name: str, levels: list[str]) -> list[str]:
    plain = not _MAY_BE_REVERSED.search(folded(name))
    events, censored = (_EVENTS | _YES, _CENSORED | _NO) if plain else (_EVENTS, _CENSORED)
    words = [re.sub(r"^[01]: ?", "", _word(level)) for level in levels]  # 1:DECEASED, as cBioPortal writes
    if not set(words) <= events | censored:
        raise InputError(
            f"The event column {name!r} holds {listing(sorted(levels))}, and which of these is the event is "
            f"unclear. Give --event {f'{name}=VALUE'!r}, several with commas; the rest count as censored."
        )
    return [level for level, word in zip(levels, words, strict=True) if word in events]


def _word(level: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", folded(level))


def _group_values(raw: RawTable, name: str, source: TableSource) -> pd.Series:
    typed = type_column(raw, name, source, "category")
    typed.require_values(raw, name)
    return pd.Series(typed.values)


def _weight_values(raw: RawTable, name: str, source: TableSource) -> pd.Series:
    return _nonnegative(raw, name, source, "--weight", "weight")


def offset_values(raw: RawTable, name: str, source: TableSource) -> pd.Series:
    return _numbers(raw, name, source, "--offset")


def _nonnegative(raw: RawTable, name: str, source: TableSource, option: str, role: str) -> pd.Series:
    values = _numbers(raw, name, source, option)
    if len(negative := np.flatnonzero(values < 0)):
        places = raw.places(name, negative)
        raise InputError(f"The {role} {name!r} is negative at {places}. Make it zero or more.")
    return values


def time_values(raw: RawTable, name: str, source: TableSource) -> pd.Series:
    typed = type_column(raw, name, source, "date" if source.date_format else None)
    if typed.kind == "date" and typed.strays and source.date_format:
        typed = type_column(raw, name, source)  # the format may be meant for other columns
    if typed.kind == "category" and not typed.problem:
        starts = [_period_start(word) for word in typed.values.categories]
        if None not in starts:
            return pd.Series(np.array([*starts, "NaT"], dtype="datetime64[us]")[typed.values.codes])
        typed.strays = typed.strays or Cells((repr(typed.values.categories[starts.index(None)]),), 1)
    if typed.strays:
        raise InputError(
            f"The time column {name!r} holds {typed.strays}, which cannot be put in order. Use numbers or "
            "dates such as 2024-03-31, or say how the dates are written with --date-format."
        )
    return _series(raw, name, typed)


def holdout_start(text: str, times: np.ndarray) -> np.datetime64 | float:
    """The value of --holdout-from, as a time of the same kind as `times`."""
    try:
        return np.datetime64(text) if times.dtype.kind == "M" else float(text)
    except ValueError:
        raise InputError(
            f"--holdout-from {text!r} is not a time like those in the table, such as {times.max()}."
        ) from None


def _period_start(word: str) -> np.datetime64 | None:
    """For 2024-Q1, Q1 2024 and 2024-W05."""
    found = _QUARTER_OR_WEEK.fullmatch(word) or _QUARTER_FIRST.fullmatch(word)
    if not found:
        return None
    step = np.timedelta64(3, "M") if "q" in word.lower() else np.timedelta64(7, "D")
    return np.datetime64(found["year"], "Y") + (int(found["part"]) - 1) * step


def _numbers(raw: RawTable, name: str, source: TableSource, option: str) -> pd.Series:
    typed = type_column(raw, name, source, "number")
    if typed.strays:
        raise InputError(
            f"{option} needs numbers, but column {name!r} holds {typed.strays}. Correct those cells, drop their "
            "rows with --missing WORD, or choose another column."
        )
    return _series(raw, name, typed)


def _series(raw: RawTable, name: str, typed: TypedColumn) -> pd.Series:
    typed.require_values(raw, name)
    if typed.kind == "number":
        refuse_infinite(raw, name, np.flatnonzero(np.isinf(typed.values)))
    raw.roles[name] = typed.with_levels()
    return pd.Series(typed.values)


def _plain_array(values: pd.Series) -> np.ndarray:
    """A complete column, as NumPy holds it; whole numbers as integers, so that a class is 1, not 1.0."""
    if values.dtype == "category":
        return values.to_numpy(dtype=str)
    if values.dtype == "boolean":
        return values.to_numpy(dtype=bool)
    array = values.to_numpy()
    if array.dtype.kind != "f":
        return array
    whole = (array == np.round(array)).all() and (np.abs(array) < 2**53).all()
    return array.astype(np.int64 if whole else np.float64)
