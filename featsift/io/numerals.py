"""Numbers and missing values as people write them."""

import re
from collections.abc import Iterable
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = (
    "",
    "NA",
    "N/A",
    "n/a",
    "NaN",
    "nan",
    "NAN",
    "NULL",
    "null",
    "#N/A",
    "<NA>",
    "NaT",
    "?",
    "\\N",
    "#NULL!",
)
# Compared in lower case. Among other words these may well be categories.
MISSING_AMONG_NUMBERS = (
    "na",
    "n/a",
    "n.a.",
    "nan",
    "-nan",
    "null",
    "none",
    "missing",
    ".",
    "-",
    "--",
    "\u2014",
    *(f".{letter}" for letter in ascii_lowercase + "_"),  # Stata's and SAS's
)

CURRENCIES = "$€£¥"
_UNIT = r"[\pL°][\pL/²³]*"
PLAIN_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_LOOKS_NUMERIC = re.compile(r"[-+(\u2212]?[$€£¥]?[.,]?\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)?[-)%€]?")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SURE_MARK = {
    ".": re.compile(r"[-+]?(\d*|\d{1,3}([, '\xa0\u202f]\d{3})+)\.\d+([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(\d*|\d{1,3}([. '\xa0\u202f]\d{3})+),\d+([eE][-+]?\d+)?"),
}


def looks_numeric(cell: str) -> bool:
    return _LOOKS_NUMERIC.fullmatch(cell.strip()) is not None


def reads_two_ways(cell: str) -> bool:
    """Such as 1.234, which is about one or about a thousand."""
    return _EITHER_MARK.fullmatch(cell.strip()) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of most of the cells that can be read in one way only; None if there are none."""
    sure = [cell.strip() for cell in cells if not reads_two_ways(cell)]
    votes = {mark: sum(map(bool, map(pattern.fullmatch, sure))) for mark, pattern in _SURE_MARK.items()}
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def common_unit(words: pa.Array) -> str | None:
    """kg, if every word that starts with a number ends like 12 kg."""
    numbers = words.filter(pc.match_substring_regex(words, r"^[-+]?[.,]?\d"))
    units = pc.extract_regex(numbers, rf"^[-+]?[\d.,]+ (?P<unit>{_UNIT})$")
    if units.null_count or len(found := units.field("unit").unique()) != 1:
        return None
    return found[0].as_py().lower()


def split_units(words: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each word without a unit of letters; and its unit, currency sign or per cent sign, in lower case, or ""."""
    if not pc.any(pc.match_substring_regex(words, r"[^-+\d.,eE ]")).as_py():
        return words, np.full(len(words), "", dtype=object)
    parts = pc.extract_regex(words, rf"^(?P<number>[-+]?[.,]?\d[\d.,' ]*?) ?(?P<unit>{_UNIT})$")
    number, unit = parts.flatten()
    sign = pc.extract_regex(words, f"(?P<sign>[%{CURRENCIES}])").flatten()[0]
    units = pc.utf8_lower(pc.coalesce(unit, sign).fill_null(""))
    return pc.coalesce(number, words), units.to_numpy(zero_copy_only=False)


def parse_numbers(words: pa.Array, decimal: str) -> np.ndarray:
    """Each word as a number, NaN where it is none. Takes thousands marks, money, per cent and (1.5)."""
    words = pc.utf8_lower(words)
    if decimal == "." and pc.all(pc.match_substring_regex(words, PLAIN_NUMBER)).as_py():
        return _floats(words)
    # Only full-width forms are folded: folding everything would turn 10² into 102.
    wide = pc.match_substring_regex(words, "^[\uff01-\uff5e.,+-]+$")
    words = pc.if_else(wide, pc.utf8_normalize(words, "NFKC"), words)
    for pattern, replacement in (
        ("[\u2212\u2013]", "-"),
        (r"^\((.+)\)$", r"-\1"),
        (r"^(.*\d)-$", r"-\1"),
        (r"^(-?)[$€£¥] ?| ?[$€£¥]$", r"\1"),
    ):
        words = pc.replace_substring_regex(words, pattern, replacement)
    per_cent = pc.ends_with(words, "%").to_numpy(zero_copy_only=False)
    words = pc.replace_substring_regex(words, " ?%$", "")
    thousands = "[" + ("," if decimal == "." else ".") + " '\u2019\u202f\u2009]"
    grouped = pc.match_substring_regex(words, rf"^[+-]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{decimal}]\d*)?$")
    words = pc.if_else(grouped, pc.replace_substring_regex(words, thousands, ""), words)
    if decimal == ",":
        words = pc.replace_substring(pc.replace_substring(words, ".", "!"), ",", ".")
    values = _floats(pc.if_else(pc.match_substring_regex(words, PLAIN_NUMBER), words, None))
    return np.where(per_cent, values / 100, values)


def _floats(words: pa.Array) -> np.ndarray:
    return words.cast(pa.float64()).to_numpy(zero_copy_only=False)
