"""When two spellings are one level of a category."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from featsift.errors import listing

_MOST_SPELLINGS = 10_000  # more are IDs or free text
_NUMBER = re.compile(r"[-+]?(\d+|\d*\.\d+|\d+,0)(e[-+]?\d{1,3})?")
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[ t]00:00:00(\.0+)?$")
# Genotypes, blood groups, chemical symbols and units: AA, Aa, AaBb, A/a, CO, Co, mg, Mg. Not a yes or no.
_CASE_MATTERS = re.compile(r"(?i)(?!no$|ok$)(\W*\w){1,2}\W*|(([a-z])\W?\3\W?)+")
_WIDE = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20}
_HALF_WIDTH_KANA = re.compile("[\uff61-\uff9f]+")


def _usual_width(word: str) -> str:
    """Not NFKC throughout, which would turn m² into m2."""
    if word.isascii():
        return word
    return _HALF_WIDTH_KANA.sub(lambda kana: unicodedata.normalize("NFKC", kana[0]), word.translate(_WIDE))


def _loosely(level: Any) -> Any:
    """Without what a program or a typist changes: case, width, spaces, 1.0 for 1, and a clock at midnight."""
    word = " ".join(unicodedata.normalize("NFC", _usual_width(str(level))).casefold().split())
    return Decimal(word.replace(",", ".")) if _NUMBER.fullmatch(word) else _MIDNIGHT.sub("", word)


def rare_spellings(column: pd.Categorical) -> dict[str, str]:
    """Each level that differs from a commoner one only in letter case or width, with that one."""
    if len(column.categories) > _MOST_SPELLINGS:
        return {}
    counts = np.bincount(column.codes + 1, minlength=len(column.categories) + 1)[1:]
    usual: dict[str, str] = {}
    found: dict[str, str] = {}
    for level in column.categories[np.argsort(-counts, kind="stable")].tolist():
        if isinstance(level, str):
            word = " ".join(_usual_width(level).split())
            kept = usual.setdefault(word if _is_code(word) else word.casefold(), level)
            found |= {level: kept} if kept != level else {}
    return found


def _is_code(word: str) -> bool:
    """Also rsA1b or aB3x, whose case no typist or program would have changed in that way."""
    recased = (word.lower(), word.upper(), word.capitalize(), word.title())
    return bool(_CASE_MATTERS.fullmatch(word)) or (word not in recased and " " not in word)


def respelling_note(by_column: Mapping[str, Mapping[str, str]]) -> str:
    each = [f"{name}: {rare} as {usual}" for name, own in by_column.items() for rare, usual in own.items()]
    return (
        f"Spellings that differ only in case or width are read as one level: {listing(each)}." if each else ""
    )


def respelt(column: pd.Categorical, spellings: dict[str, str]) -> pd.Categorical:
    levels = [one for one in column.categories if one not in spellings]
    return _recoded(column, [spellings.get(one, one) for one in column.categories], levels)


def at_levels(column: pd.Categorical, levels: Sequence[Any], spellings: dict[str, str]) -> pd.Categorical:
    """`column` with `levels` as its first categories. Those that follow them are new."""
    column = column.remove_unused_categories()
    exact, own = {one: one for one in levels} | spellings, column.categories.tolist()
    if any(one not in exact for one in own):
        by_text, loose = _unique(levels, str), _unique(levels, _loosely)
        exact |= {
            one: by_text.get(str(one), loose.get(_loosely(one), one)) for one in own if one not in exact
        }
    meant = [exact[one] for one in own]
    return _recoded(column, meant, list(dict.fromkeys([*levels, *meant])))


def _unique(levels: Iterable[Any], key_of: Any) -> dict[Any, Any]:
    """By their keys, the levels that share theirs with no other."""
    found: dict[Any, list[Any]] = {}
    for level in levels:
        found.setdefault(key_of(level), []).append(level)
    return {key: alike[0] for key, alike in found.items() if len(alike) == 1}


def _recoded(column: pd.Categorical, meant: list[Any], levels: list[Any]) -> pd.Categorical:
    """`meant` has the level of each category."""
    place = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(place[one] for one in meant), -1])[column.codes]
    return pd.Categorical.from_codes(codes, pd.Index(levels, tupleize_cols=False), ordered=column.ordered)
