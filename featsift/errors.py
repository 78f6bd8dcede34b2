"""The errors that users are meant to read, and the wording they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy; the command line exits with 2."""


class RunError(RuntimeError):
    """A run cannot go on for a reason outside its input, such as a full disk; the exit status is 1."""


def one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items: a table may have 100,000 columns."""
    every = list(items)
    shown = ", ".join(repr(item) for item in every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def suggestion(wrong: str, choices: Iterable[str], most: int = 8) -> str:
    """A sentence that points from a mistyped name to the right ones."""
    every = list(choices)
    close = get_close_matches(wrong, every, n=1, cutoff=0.7)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {listing(every, most)}."
