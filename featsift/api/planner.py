"""The plan behind strategy="auto"."""

from dataclasses import dataclass
from typing import Any

from featsift.api.options import Options
from featsift.data.dataset import Dataset
from featsift.errors import InputError
from featsift.scorers.protocol import Judge
from featsift.strategies import STRATEGIES
from featsift.strategies.protocol import Strategy
from featsift.strategies.space import SearchSpace


@dataclass(frozen=True)
class Plan:
    stages: Any
    strategy: Strategy
    options: list[str]

    @property
    def strategy_name(self) -> str:
        name = type(self.strategy).__name__
        return STRATEGIES.targets().get(name, name)


def make_plan(options: Options, data: Dataset, judge: Judge, space: SearchSpace) -> Plan:
    strategy = options.strategy
    if isinstance(strategy, str):
        strategy = STRATEGIES.create("forward" if strategy == "auto" else strategy)
    if not isinstance(strategy, Strategy):
        raise InputError(f"strategy is {strategy!r}. Give a name, or an object from featsift.strategies.")
    return Plan(options.stages, strategy, [])
