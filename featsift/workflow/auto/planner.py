"""The plan of a run: the user's strategy, or what `auto` stands for."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from featsift.data.dataset import Dataset
from featsift.data.target import TASKS, NoTarget, Task
from featsift.engine.stages.runner import are_blind
from featsift.errors import InputError, suggestion
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.choice import model_traits
from featsift.strategies import STRATEGIES
from featsift.strategies.protocol import Problem, Search, Strategy
from featsift.workflow.auto.rules import MOST_ROWS, shows_only_trends
from featsift.workflow.auto.tasks import how_judged
from featsift.workflow.config import SearchConfig


class Auto(Strategy):
    """The default, as the engine sees it. What `decide` has found is its verdict, whose prefixes the engine scores."""

    verdict: Any = None

    tasks: ClassVar[tuple[Task, ...]] = TASKS
    lazy_front: ClassVar[bool] = True

    def expected_evals(self, problem: Problem) -> int:
        return max(len(self.verdict.prefixes) if self.verdict else 0, 1)

    def search(self, problem: Problem) -> Search:
        yield self.verdict


@dataclass(frozen=True)
class Plan:
    stages: Any
    strategy: Strategy
    options: list[str] = field(
        default_factory=list
    )  # if "auto" stands for a named strategy, the words for that
    max_rows: int | None = None

    @property
    def is_default(self) -> bool:
        return isinstance(self.strategy, Auto)

    @property
    def strategy_name(self) -> str:
        return "auto" if self.is_default else STRATEGIES.name_of(self.strategy)


def runs_default(config: SearchConfig, data: Dataset) -> bool:
    return config.strategy == "auto" and not config.is_tested and not isinstance(data.target, NoTarget)


def make_plan(config: SearchConfig, data: Dataset, validation: CrossValidation, has_model: bool) -> Plan:
    """`has_model`: the user chose it."""
    strategy = config.strategy
    if isinstance(strategy, Strategy):
        return Plan(config.stages, strategy)
    if not isinstance(strategy, str) or (strategy != "auto" and strategy not in STRATEGIES):
        raise InputError(
            f"Unknown strategy {strategy!r}. {suggestion(str(strategy), ['auto', *STRATEGIES], 50)}"
        )
    if strategy != "auto":
        return Plan(config.stages, STRATEGIES.create(strategy))
    if runs_default(config, data):
        family = model_traits(validation.estimator, data).family
        may_sample = how_judged(validation, data)[0]  # another kind of model may need all its rows
        return Plan(config.stages, Auto(), [], MOST_ROWS[family] if may_sample else None)
    name, settings = "forward", dict[str, Any]()
    if config.is_tested:
        name = "all-relevant" if config.all_relevant else "spike-and-slab"
        settings |= {} if config.fdr is None else {"fdr": config.fdr}
        settings |= {} if are_blind(config.stages) else {"screened": True}
    if config.all_relevant:
        is_linear = model_traits(validation.estimator, data).family == "linear"
        is_linear = is_linear if has_model else shows_only_trends(data, data.n_features)
        settings |= {} if is_linear else {"interactions": True}
    words = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    return Plan(config.stages, STRATEGIES.create(name, **settings), ["--strategy", name, *words])
