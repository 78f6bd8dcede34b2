"""What a search was asked. FeatureSearch, the command line and a run folder each only fill this."""

import re
from numbers import Integral
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from featsift.engine.backends.backend import Backend, check_backend
from featsift.settings import Settings

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds_of(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([smhd]?)\s*", value.lower())
    if not match:
        raise ValueError("Write a time such as 90s, 10m or 2h")
    return float(match[1]) * _UNITS[match[2] or "s"]


class SearchConfig(Settings):
    """The fields are FeatureSearch's parameters. A new one defaults to None or False, as stored runs imply."""

    model_config = ConfigDict(frozen=True)

    estimator: Any = None
    strategy: Any = "auto"
    stages: Any = None
    n_features: PositiveInt | None = None
    max_features: PositiveInt | None = None
    tolerance: float | None = Field(None, ge=0, allow_inf_nan=False)
    scoring: Any = None
    cv: Any = 5
    include: Any = None
    exclude: Any = None
    feature_groups: Any = None
    max_evals: PositiveInt | None = None
    max_time: PositiveFloat | None = None
    eval_timeout: PositiveFloat | None = None
    racing: bool = False
    accelerate: bool = True
    backend: str = "auto"
    address: str | None = None
    n_jobs: int | None = -1
    run_dir: Any = None
    random_state: int = Field(0, ge=0, lt=2**32)
    verbose: int = 0
    max_rows: int | None = Field(None, ge=20)
    costs: Any = None
    max_cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    fdr: float | None = Field(None, gt=0, lt=1)
    refit: bool = False
    all_relevant: bool = False
    callbacks: Any = None

    @classmethod
    def _title(cls) -> str:
        return "the search"

    _as_seconds = field_validator("max_time", "eval_timeout", mode="before")(seconds_of)

    @field_validator("random_state", mode="before")
    @classmethod
    def _as_seed(cls, value: Any) -> Any:
        if isinstance(value, np.random.RandomState):
            return int(value.randint(2**31))
        return int(value) if isinstance(value, Integral) else 0 if value is None else value

    @field_validator("callbacks")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        given = value if isinstance(value, list | tuple) else [] if value is None else [value]
        if not all(callable(one) and not isinstance(one, type) for one in given):
            raise ValueError("Give a list of functions, or of objects that can be called with an event")
        return list(given) or None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.n_features is not None and self.tolerance is not None:
            raise ValueError("n_features and tolerance both decide the size. Give only one.")
        rule = "all_relevant" if self.all_relevant else "fdr"
        if self.is_tested and (self.n_features or self.tolerance is not None):
            raise ValueError(f"{rule} decides the size by itself. Give it without n_features or tolerance.")
        if self.is_tested and self.strategy != "auto":
            raise ValueError(f"{rule} has its own search. Leave the strategy at auto.")
        check_backend(self.backend, self.address, self.n_jobs, self.eval_timeout)
        return self

    @property
    def is_tested(self) -> bool:
        """Whether a false discovery rate decides the answer."""
        return self.fdr is not None or self.all_relevant

    def make_backend(self) -> Backend:
        return Backend(self.backend, self.address, self.n_jobs, isolate=self.eval_timeout is not None)
