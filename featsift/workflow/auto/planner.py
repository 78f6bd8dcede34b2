"""The plan of a run: its stages and its strategy, as the user gave them or as the rules of `auto` say."""

from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

from featsift.data.dataset import Dataset
from featsift.errors import InputError, suggestion
from featsift.models.cross_validation import CrossValidation
from featsift.rankers.ranker import Ranker
from featsift.scorers.choice import model_traits
from featsift.strategies import STRATEGIES
from featsift.strategies.protocol import Strategy
from featsift.strategies.space import SearchSpace
from featsift.workflow.auto.rules import Method, Situation, steps_for
from featsift.workflow.config import SearchConfig


@dataclass(frozen=True)
class Plan:
    stages: Any
    strategy: Strategy
    options: list[str] = field(default_factory=list)  # for "auto", the command-line words that do the same
    max_rows: int | None = None

    @property
    def strategy_name(self) -> str:
        return STRATEGIES.name_of(self.strategy)


def make_plan(config: SearchConfig, data: Dataset, validation: CrossValidation, space: SearchSpace) -> Plan:
    strategy = config.strategy
    if isinstance(strategy, Strategy):
        return Plan(config.stages, strategy)
    if not isinstance(strategy, str) or (strategy != "auto" and strategy not in STRATEGIES):
        raise InputError(
            f"Unknown strategy {strategy!r}. {suggestion(str(strategy), ['auto', *STRATEGIES], 50)}"
        )
    if strategy != "auto":
        return Plan(config.stages, STRATEGIES.create(strategy))
    if config.stages is not None:  # the sizes could not be checked before those stages have run
        forced = len(space.forced)
        target = config.n_features and max(config.n_features - forced, 0)
        space = replace(space, target=target, max_size=max((config.max_features or 10**9) - forced, 0))
    situation = Situation(
        data,
        space,
        *model_traits(validation.estimator, data),
        config.racing,
        validation.estimator,
        may_widen=config.stages is not None,
        sized=config.n_features is not None or config.tolerance is not None,
        fdr=config.fdr,
    )
    stages, (name, settings), max_rows = steps_for(situation)
    words = [word for stage in stages for word in ("--stage", "+".join(map(_spelt, stage)))]
    words += [
        "--strategy",
        name,
        *(word for key, value in settings.items() for word in ("--set", f"{key}={value}")),
    ]
    words += ["--max-rows", str(max_rows)] if max_rows and not config.max_rows else []
    steps = [] if config.stages is None else [("given", config.stages)]
    steps += [(f"stage{number}", _built(stage)) for number, stage in enumerate(stages, 1)]
    return Plan(
        Pipeline(steps) if stages else config.stages, STRATEGIES.create(name, **settings), words, max_rows
    )


def _spelt(method: Method) -> str:
    return f"{method[0]}:" + ",".join(f"{key}={value}" for key, value in method[1].items())


def _built(stage: list[Method]) -> Any:
    branches = [
        (f"branch{number}", Ranker(name, **settings)) for number, (name, settings) in enumerate(stage, 1)
    ]
    return FeatureUnion(branches) if len(branches) > 1 else branches[0][1]
