"""All that `select` was asked, as plain values. The run folder keeps it for `resume` and `apply`."""

import os
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from featsift.cli.option_sets import Judging
from featsift.data.source import TableSource, is_uri


@dataclass(frozen=True)
class Request:
    source: TableSource
    judging: Judging
    seed: int = 0
    strategy: str = "auto"
    settings: list[str] = field(default_factory=list)
    stages: list[str] = field(default_factory=list)
    n_features: int | None = None
    max_features: int | None = None
    tolerance: float | None = None
    feature_groups: str | None = None
    bands: int | None = None
    max_evals: int | None = None
    max_time: str | None = None
    eval_timeout: str | None = None
    racing: bool = False
    assess: bool = False
    holdout: str | None = None
    holdout_from: str | None = None
    report: bool = False
    words: list[str] = field(default_factory=list)
    directory: str = ""  # where it was typed, for `module:object` and a stage's own files

    def to_json(self) -> dict[str, Any]:
        def absolute(path: str | None) -> str | None:
            return path if path is None or is_uri(path) else os.path.abspath(path)

        paths = {"feature_groups": absolute(self.feature_groups), "holdout": absolute(self.holdout)}
        return asdict(replace(self, source=self.source.resolved(), **paths))  # type: ignore[arg-type]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Request":
        parts = {"source": TableSource(**stored["source"]), "judging": Judging(**stored["judging"])}
        return cls(**{**stored, **parts})
