"""A search's parameters, checked."""

import re
from numbers import Integral
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from featsift.engine.backend import Backend, check_backend
from featsift.settings import Settings

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Options(Settings):
    """The fields are FeatureSearch's parameters."""

    estimator: Any
    strategy: Any
    stages: Any
    n_features: PositiveInt | None
    max_features: PositiveInt | None
    tolerance: float | None = Field(ge=0, allow_inf_nan=False)
    scoring: Any
    cv: Any
    include: Any
    exclude: Any
    feature_groups: Any
    max_evals: PositiveInt | None
    max_time: PositiveFloat | None
    eval_timeout: PositiveFloat | None
    racing: bool
    accelerate: bool
    backend: str
    address: str | None
    n_jobs: int | None
    run_dir: Any
    random_state: int = Field(ge=0, lt=2**32)
    verbose: int

    @classmethod
    def _title(cls) -> str:
        return "the search"

    @field_validator("max_time", "eval_timeout", mode="before")
    @classmethod
    def _as_seconds(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([smhd]?)\s*", value.lower())
        if not match:
            raise ValueError("Write a time such as 90s, 10m or 2h")
        return float(match[1]) * _UNITS[match[2] or "s"]

    @field_validator("random_state", mode="before")
    @classmethod
    def _as_seed(cls, value: Any) -> Any:
        if isinstance(value, np.random.RandomState):
            return int(value.randint(2**31))
        return int(value) if isinstance(value, Integral) else 0 if value is None else value

    @model_validator(mode="after")
    def _consistent(self) -> "Options":
        if self.n_features is not None and self.tolerance is not None:
            raise ValueError("n_features and tolerance both decide the size. Give only one.")
        check_backend(self.backend, self.address, self.n_jobs, self.eval_timeout)
        return self

    def make_backend(self) -> Backend:
        return Backend(self.backend, self.address, self.n_jobs, isolate=self.eval_timeout is not None)
