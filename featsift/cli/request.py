"""All that `select` was asked, as plain values. The run folder keeps it for `resume` and `apply`."""

import os
import sys
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from featsift.cli.option_sets import ModelOptions
from featsift.errors import InputError
from featsift.io.source import TableSource, is_uri
from featsift.printing import without_credentials

_FILES = ("feature_groups", "holdout", "costs")


def refuse_uri(out: str | None) -> None:
    if out is not None and is_uri(out):
        raise InputError("--out cannot be a URI. Name a local or mounted folder, and copy it afterwards.")


def typed_words() -> list[str]:
    return ["featsift", *map(without_credentials, sys.argv[1:])]


@dataclass(frozen=True)
class Request:
    """The named fields are words that the command line must first turn into objects."""

    source: TableSource
    model: ModelOptions
    config: dict[str, Any]  # fields of SearchConfig, which pass as they are
    seed: int = 0
    strategy: str = "auto"
    settings: list[str] = field(default_factory=list)
    stages: list[str] = field(default_factory=list)
    feature_groups: str | None = None
    costs: str | None = None
    bands: int | None = None
    assess: bool = False
    holdout: str | None = None
    holdout_from: str | None = None
    report: bool = False
    mlflow: bool = False
    words: list[str] = field(default_factory=list)
    directory: str = ""  # where it was typed, for `module:object` and a stage's own files

    @classmethod
    def of(cls, source: TableSource, model: ModelOptions, **options: Any) -> "Request":
        given = {key: value for key, value in options.items() if value is not None}
        own = {one.name: given.pop(one.name) for one in fields(cls) if one.name in given}
        return cls(source, model, given, **own)

    @property
    def files(self) -> list[str]:
        """Those that the options name, and that must never be overwritten."""
        return [*self.source.files, *filter(None, (getattr(self, key) for key in _FILES))]

    def to_json(self) -> dict[str, Any]:
        stored = asdict(replace(self, source=self.source.resolved()))
        for key in _FILES:
            if stored[key] and not is_uri(stored[key]):
                stored[key] = os.path.abspath(stored[key])
        for part, key in [
            *((stored, key) for key in _FILES),
            *((stored["source"], key) for key in ("path", "labels")),
        ]:
            part[key] = part[key] and without_credentials(part[key])
        return stored.pop("config") | stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Request":
        rest = dict(stored)
        return cls.of(TableSource(**rest.pop("source")), ModelOptions(**rest.pop("model")), **rest)
