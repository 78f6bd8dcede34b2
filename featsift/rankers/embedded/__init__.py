"""Methods that read importances from a fitted model."""

from featsift.registry import Entry

EMBEDDED: list[Entry] = []
