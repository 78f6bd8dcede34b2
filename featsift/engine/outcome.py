"""What a search tells its caller: its progress meanwhile, and its outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from featsift.engine.front import Best
from featsift.strategies.protocol import Verdict


@dataclass(frozen=True)
class Progress:
    evaluations: int
    expected: int | None
    best: float | None  # the best score, or the strategy's own best reward
    is_reward: bool
    best_so_far: Callable[[], np.ndarray]  # the columns that look best so far
    workers: int


@dataclass
class Outcome:
    """Sizes count free units."""

    front: dict[int, Best]
    size: int
    size_rule: str  # see Choice.rule
    ranking: np.ndarray
    own_order: bool  # whether the ranking is the strategy's own product
    n_evals: int
    n_replayed: int
    n_failed: int
    first_error: str | None
    stop_reason: str
    seconds: float
    backend: str
    workers: int
    baseline: float | None
    history: list[tuple[float, int, float]]  # seconds, evaluations, best so far
    verdict: Verdict
    notes: list[str] = field(default_factory=list)
