"""From what a user typed to the names of columns."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from featsift.errors import InputError, listing, suggestion
from featsift.io.source import is_file_of_names
from featsift.io.text import read_text

# Looking for the closest name takes seconds among many more than these.
MOST_NAMES_TO_COMPARE = 20_000

_NUMBER = r"[ _.-]?(id|no\.?|nb?r\.?|num|number|code|barcode|name)?"
SUBJECT_NAME = re.compile(
    r"(.*[ _.-](?=\w+[ _.-]?(id|barcode)$))?"
    r"(patient|subject|subj|individual|donor|participant|person|animal|mouse|specimen|customer|client|user)"
    rf"{_NUMBER}|qid|usubjid|mrn",
    re.IGNORECASE,
)
ID_NAME = re.compile(
    rf"(?i:(.*[ _.-])?(uu)?id|id[ _.-]\D+|(p|pt|pat|u)id|(sample|case|record){_NUMBER}|barcode)|.*[a-z]I[dD]"
)


def is_named_like_an_id(name: str) -> bool:
    return bool(SUBJECT_NAME.fullmatch(name) or ID_NAME.fullmatch(name))


def tidy(name: str) -> str:
    """A name without the differences that nobody can see."""
    name = name.strip()
    return name if name.isascii() else unicodedata.normalize("NFC", name).replace("\xa0", " ")


def folded(name: str) -> str:
    return " ".join(tidy(name).casefold().split())


class Names:
    """The column names of one file. An exact name wins, then one in another letter case, then the rest."""

    def __init__(self, names: Sequence[str], path: str = "The table") -> None:
        self.names, self.path = names, path
        self._exact = set(names)

    @cached_property
    def _by_folded(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(folded(name), []).append(name)
        return found

    def alike(self, name: str) -> list[str]:
        return [name] if name in self._exact else self._by_folded.get(folded(name), [])

    def matching(self, spec: str) -> list[str]:
        """The columns meant by a name, a file of names, a pattern or a list with commas; maybe none."""
        if found := self.alike(spec):
            return found
        if is_file_of_names(spec):
            return [name for line in lines_of(spec) for name in self.alike(line)]
        if any(mark in spec for mark in "*?["):
            for flags in (re.NOFLAG, re.IGNORECASE):
                if found := list(filter(re.compile(fnmatch.translate(spec), flags).match, self.names)):
                    return found
        parts = [self.alike(part) for part in spec.split(",")]
        return [name for part in parts for name in part] if all(parts) else []

    def any_of(self, specs: Iterable[str]) -> set[str]:
        """Like `several`, but a spec that matches nothing is passed over."""
        return {name for spec in specs for name in self.matching(spec)}

    def one(self, name: str, option: str) -> str:
        found = self.alike(name)
        if not found:
            raise self._unknown(name, option)
        if len(found) > 1:
            raise InputError(f"{option} {name!r} could mean {listing(found)}. Type it as the file does.")
        return found[0]

    def several(self, specs: Iterable[str], option: str) -> list[str]:
        found: list[str] = []
        for spec in specs:
            if self.alike(spec):
                found.append(self.one(spec, option))
            elif is_file_of_names(spec):
                found += [self.one(line, f"{option} {spec}") for line in lines_of(spec)]
            elif matches := self.matching(spec):
                found += matches
            else:
                raise self._unknown(spec, option)
        return list(dict.fromkeys(found))

    def _unknown(self, name: str, option: str) -> InputError:
        if len(self.names) > MOST_NAMES_TO_COMPARE:
            hint = f"Choose from {listing(self.names)}."
        else:
            hint = suggestion(name, self.names)
        if len(self.names) == 1:
            hint += " If the file has more columns than this, give --delimiter."
        return InputError(f"{self.path} has no column {name!r} ({option}). {hint}")


def lines_of(path: str) -> list[str]:
    return [line for line in read_text(path)[0].decode().splitlines() if line.strip()]
