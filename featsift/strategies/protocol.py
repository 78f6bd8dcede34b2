"""What a strategy is: a generator that yields requests and is sent their results.

When the budget ends, the evaluator just stops resuming it. The evaluator, not the strategy, remembers the
best subset of each size and picks the answer.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from featsift.data.dataset import Dataset
from featsift.data.ragged import Ragged
from featsift.data.target import Task
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.protocol import Scorer
from featsift.settings import Settings
from featsift.store.arrays import arrays_from_arrow, arrays_to_arrow
from featsift.strategies.space import SearchSpace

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
class WorkContext:
    """What a worker has. Threads share it, so change none of it: clone the estimator."""

    data: Dataset
    space: SearchSpace
    validation: CrossValidation
    hold: Callable[[Hashable, Callable[[], Any]], Any]  # (key, make): the worker's cache for this search
    scorer: Callable[[], Scorer]  # the search's, through which the user's model is fitted
    threads: int = 1  # that the item may use, since no other has work for them


class WorkItem(ABC):
    """Work done beside the data. It may be run twice, so its result depends on its fields alone."""

    @abstractmethod
    def key(self) -> str | tuple[str, *tuple[np.ndarray, ...]]:
        """Text, or text and arrays, that fix the result. Journals store its hash, so spell it out."""

    @abstractmethod
    def run(self, context: WorkContext) -> Any:
        """An array or a tuple of arrays, which the strategy must not write to."""

    @property
    def iterations(self) -> int:
        """How much it counts towards `max_evals`, within which the strategy itself must stay."""
        return 0

    @property
    def affinity(self) -> Hashable:
        """Items with the same one, unless None, go to the same worker where possible."""
        return None

    def warm_up(self) -> "WorkItem | None":
        """A tiny item for each worker to run first, outside the timing and the journal."""
        return None

    def timed_out(self) -> Any:
        """For an item that fits the user's model: its result if it takes longer than `eval_timeout`."""
        return None

    def to_arrow(self, result: Any) -> pa.RecordBatch:
        """Override this and `from_arrow` for a result of another type."""
        return arrays_to_arrow(result)

    def from_arrow(self, batch: pa.RecordBatch) -> Any:
        return arrays_from_arrow(batch)


@dataclass(frozen=True)
class Call(WorkItem):
    """`function(data, space, **arguments)`, keyed by a name that never changes and the arguments' JSON."""

    name: str
    function: Callable[..., Any]
    arguments: dict[str, Any]

    def key(self) -> str:
        return f"{self.name} {json.dumps(self.arguments, sort_keys=True)}"

    def run(self, context: WorkContext) -> Any:
        return self.function(context.data, context.space, **self.arguments)


@dataclass(frozen=True)
class Compute:
    """Run `items` side by side, and journal each as it ends. The reply is the list of their results."""

    items: Sequence[WorkItem]
    # Begun now, for a later request to ask for, so that no worker waits. Scoring a batch drops them.
    ahead: Sequence[WorkItem] = ()
    # For items that keep state in a worker, and return None where it is missing: the item with all that
    # rebuilds that state. It is called on the driver, also after a worker has died.
    restore: Callable[[Any], WorkItem] | None = None


@dataclass(frozen=True)
class Verdict:
    """What a strategy has found: a ranking of the free units, best first. It replaces the last; there is no reply.

    However the search ends, a prefix of the ranking can then be its answer.
    """

    # Units that are left out follow. A function is called only when the search ends.
    ranking: np.ndarray | Callable[[], np.ndarray] | None = None
    # The prefix that is the answer, unless the user asked for a size. It may be 0 under `fdr`.
    size: int | Callable[[], int | None] | None = None
    size_rule: str = "strategy"  # why that size; "evidence", "fdr" or "best_so_far" are the others
    # The rising sizes of the prefixes to score now, within the budget. If it is None, at most 30 are scored when
    # the search ends.
    prefixes: Sequence[int] | None = None
    at_once: int = 50  # how many of them make a batch, after which a tolerance may end the scoring
    signal: bool | None = None  # False if chance alone would often give as much
    q_values: np.ndarray | None = None  # one a free unit
    clusters: Sequence[np.ndarray] | None = (
        None  # for each unit that passed: it, then those that it stands for
    )
    tests: dict[str, Any] | None = None  # how the q-values were had: the fields of a Result's `Tests`
    rows: int | None = None  # how many rows decided, if not all
    note: str | None = None  # for the user
    # What progress shows until a subset is scored, in place of the best score and its subset.
    best_reward: Callable[[], float] | None = None
    best_so_far: Callable[[], np.ndarray] | None = None  # the units, best first


# A list of batches is scored side by side, and its reply is a list.
Request: TypeAlias = Batch | list[Batch] | Compute | Verdict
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
    # Whether the model's class has a compiled scorer that is quick on this many rows, whatever `accelerate` says.
    quick_model: bool = False
    # Whether the scores are the boosting surrogate's.
    steered: bool = False


class Strategy(Settings):
    """A search. Its fields are its settings."""

    # The setting that makes its batches larger, to name when workers sit idle.
    widened_by: ClassVar[str | None] = None
    # The kinds of target that it takes, if it looks at the target itself.
    tasks: ClassVar[tuple[Task, ...] | None] = None
    # Raised when a correction changes its answers, so that an older run does not continue with the new ones.
    revision: ClassVar[int] = 1
    # With a fixed size it scores few subsets, so the answer's prefixes are scored when the front is wanted.
    lazy_front: ClassVar[bool] = False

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
