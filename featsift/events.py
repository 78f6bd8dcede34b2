"""What a callback is told. It is called with one event at a time, and stops the search by returning True."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Phase:
    """A part of the run begins.

    Attributes
    ----------
    name : str
        For people, such as "Cross-fitting" or "Fitting the final model".
    """

    name: str


@dataclass(frozen=True)
class Progress:
    """How far the phase has come. How many of these there are depends on the clock.

    Attributes
    ----------
    phase : str
    done, total : int
        `total` is an estimate, or None.
    unit : str
        What is counted: "evaluations", "subsets" that explain the answer, or whole "searches" of an assessment.
    best : float or None
        The best search score so far.
    is_reward : bool
        Whether `best` is FUSE's own reward instead.
    workers : int or None
        0 while a cluster has none yet.
    """

    phase: str
    done: int
    total: int | None
    unit: str = "evaluations"
    best: float | None = None
    is_reward: bool = False
    workers: int | None = None


@dataclass(frozen=True)
class NewBest:
    """A better subset. The same seed gives the same sequence of these, on any back end.

    Attributes
    ----------
    features : tuple of str
    score : float or None
        Under a named strategy, its search score, which beats all before. The default tells each change of its
        answer, with the held-out score of that size, or None if there is none yet.
    """

    features: tuple[str, ...]
    score: float | None


@dataclass(frozen=True)
class End:
    """The run has an answer, and has stored it.

    Attributes
    ----------
    features : tuple of str
        Best first.
    score : float
        As `score_`.
    stop_reason : str
        As `stop_reason_`. It is "interrupted" if a callback stopped the search.
    search : FeatureSearch
        Fitted.
    """

    features: tuple[str, ...]
    score: float
    stop_reason: str
    search: Any = field(repr=False, compare=False)


Event: TypeAlias = Phase | Progress | NewBest | End
Callback: TypeAlias = Callable[[Event], Any]
