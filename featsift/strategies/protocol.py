"""What a strategy is: a generator that yields requests and is sent their results.

When the budget ends, the evaluator just stops resuming it. The evaluator, not the strategy, remembers the
best subset of each size and picks the answer.
"""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged
from featsift.settings import Settings
from featsift.strategies.space import SearchSpace

if TYPE_CHECKING:
    from featsift.strategies.fuse.rounds import Rounds

TIE = 1e-12


@dataclass(frozen=True)
class Batch:
    """Subsets to score: `base` plus each of `changes`, or less each if `removes`.

    The reply is one mean score a subset; a failed subset gets -inf. A subset seen before costs nothing.
    An empty subset gets the score of a model without features, and is never the answer.
    """

    base: np.ndarray
    changes: Ragged
    removes: bool = False
    # Only the best of these matters, so racing may answer -inf for hopeless ones.
    contest: bool = False
    # Each member counts towards `max_evals` even if it was seen before.
    iterations: bool = False

    @classmethod
    def adding(cls, base: ArrayLike, changes: np.ndarray | Ragged, contest: bool = True) -> "Batch":
        """`changes` is an array of single units, or a Ragged of sets; none may be in `base`."""
        return cls(_sorted(base), _ragged(changes), contest=contest)

    @classmethod
    def removing(cls, base: ArrayLike, changes: np.ndarray | Ragged, contest: bool = True) -> "Batch":
        return cls(_sorted(base), _ragged(changes), removes=True, contest=contest)

    @classmethod
    def of(cls, subsets: Iterable[ArrayLike], contest: bool = False, iterations: bool = False) -> "Batch":
        """Subsets that share nothing: a list of arrays, or one array with a subset a row."""
        return cls(_sorted([]), Ragged.of(subsets), contest=contest, iterations=iterations)

    def __len__(self) -> int:
        return len(self.changes)

    @property
    def sizes(self) -> np.ndarray:
        return len(self.base) + (-1 if self.removes else 1) * self.changes.sizes

    def subset(self, index: int) -> np.ndarray:
        change = self.changes[index]
        return np.setdiff1d(self.base, change) if self.removes else np.sort(np.append(self.base, change))


@dataclass(frozen=True)
class Compute:
    """Run `function(data, space, **one)` beside the data for each of `arguments`, side by side.

    For a strategy with a criterion of its own. The function is defined at a module's top level, depends on
    its arguments alone (plain values that JSON can hold) and returns a 1-D float array. The reply is the
    list of those arrays. It is journalled, and does not count towards `max_evals`.
    """

    function: Callable[..., np.ndarray]
    arguments: Sequence[dict[str, Any]]


@dataclass(frozen=True)
class Verdict:
    """Says that the strategy's product is a ranking of the free units, best first. There is no reply.

    However the search ends, the evaluator then calls `ranking` and, on top of the budget, scores at most
    30 of its prefixes with the model. If `size` is given and returns a number, that prefix is the answer
    unless the user asked for a size.
    """

    ranking: Callable[[], np.ndarray]
    size: Callable[[], int | None] = lambda: None


# A list of batches is scored side by side, and its reply is a list.
Request: TypeAlias = "Batch | list[Batch] | Compute | Verdict | Rounds"
Search: TypeAlias = Generator[Request, Any, None]


@dataclass(frozen=True)
class Problem:
    """All that a strategy is told."""

    space: SearchSpace
    seed: int
    n_rows: int
    # With a budget, a strategy ignores its default number of generations or restarts and keeps proposing:
    # the evaluator stops it, also when it proposes nothing new. What it proposes must not depend on the
    # budget's size, since a larger budget has to continue the same sequence.
    max_evals: int | None = None
    # With `tolerance`, a score that is good enough: a search that only grows its subset may stop there.
    good_enough: float | None = None
    # Whether there is a time limit, which only cuts a search short.
    timed: bool = False


class Strategy(Settings):
    """A search. Its fields are its settings."""

    # The setting that makes its batches larger, to name when workers sit idle.
    widened_by: ClassVar[str | None] = None

    def check(self, problem: Problem, data: Dataset) -> None:
        """Raise InputError if this search cannot be run. Called before any worker starts."""

    def expected_evals(self, problem: Problem) -> int | None:
        """Roughly how many evaluations it takes without a budget, for the progress bar."""
        return None

    @abstractmethod
    def search(self, problem: Problem) -> Search: ...


def beats(score: float, other: float) -> bool:
    """Whether `score` is better than `other` by more than a tie."""
    return bool(score > other and (other == -np.inf or score - other > TIE * max(abs(score), abs(other))))


def first_best(scores: np.ndarray) -> int:
    """The position of the first score that ties with the best."""
    best = scores.max()
    return int(np.argmax(scores >= (best - TIE * abs(best) if np.isfinite(best) else best)))


def _sorted(units: ArrayLike) -> np.ndarray:
    return np.sort(np.asarray(units, dtype=np.int32))


def _ragged(changes: np.ndarray | Ragged) -> Ragged:
    return changes if isinstance(changes, Ragged) else Ragged.singles(changes)
