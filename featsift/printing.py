"""Users' text on its way to a terminal or a shell."""

import shlex
from collections.abc import Iterable


def printable(text: str) -> str:
    """A user's text with its control characters spelt out, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def command_line(words: Iterable[str]) -> str:
    """A command that can be pasted into a shell, whatever its words hold."""

    def quoted(word: str) -> str:
        if word.isprintable():
            return shlex.quote(word)
        raw = word.encode(errors="surrogateescape")
        return (
            "$'"
            + "".join(chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\x{byte:02x}" for byte in raw)
            + "'"
        )

    return " ".join(map(quoted, words))
