"""What a scorer is given and what it returns. Here subsets are made of the table's columns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from featsift.data.ragged import Ragged

# Subsets as a kernel takes them: base, the changes' starts and items, removes, the most columns in one.
Flat = tuple[np.ndarray, np.ndarray, np.ndarray, bool, int]


class Effort(NamedTuple):
    """A cheaper, rough score: only the last folds, and a sample of their training rows."""

    n_folds: int
    n_rows: int


class Trial(NamedTuple):
    """A score by the boosting surrogate, which is never shown. It has `n_folds` folds, going round from `first`."""

    n_folds: int
    first: int = 0
    screen: bool = False  # only a figure by which single changes to one base can be compared
    short: bool = False  # only the first half of the rounds


class Probe(NamedTuple):
    """The model on the last folds, to set beside a `Trial`: judged by its loss, if that stands for the metric."""

    n_folds: int


Fidelity = Effort | Trial | Probe | None  # None is the user's model, in full


@dataclass(frozen=True)
class Subsets:
    """`base` plus each of `changes`, or less each if `removes`."""

    base: np.ndarray
    changes: Ragged
    removes: bool = False
    # The size of the batch that these were cut from. A scorer may choose its method by this, and never by
    # len(changes), since a score must not depend on the cut.
    siblings: int = 1
    effort: Fidelity = None
    fold: int | None = None  # score only this one of the folds

    def __len__(self) -> int:
        return len(self.changes)

    def __getitem__(self, index: int) -> np.ndarray:
        change = self.changes[index]
        return np.sort(
            np.setdiff1d(self.base, change, assume_unique=True)
            if self.removes
            else np.append(self.base, change)
        )

    @property
    def flat(self) -> Flat:
        widest = len(self.base) + (0 if self.removes else int(self.changes.sizes.max()))
        return self.base, self.changes.starts, self.changes.items, self.removes, widest

    def take(self, indices: np.ndarray) -> "Subsets":
        return replace(self, changes=self.changes.take(indices))

    def spelt_out(self) -> "Subsets":
        """The same subsets with nothing shared."""
        if not len(self.base):
            return self
        whole = Ragged.of(self[index] for index in range(len(self)))
        return Subsets(self.base[:0], whole, effort=self.effort)


@dataclass(frozen=True)
class FoldScores:
    values: np.ndarray  # (subsets, folds); a failed subset has NaN
    errors: dict[int, str] = field(default_factory=dict)  # why, by position; the reason is the last line


class Fitted(NamedTuple):
    model: Any
    inputs: Callable[[np.ndarray], Any]  # from rows of the table to what the model takes


class FoldFit(NamedTuple):
    """A model that was fitted on a fold's training rows, or its recorded predictions."""

    model: Any
    X: Any  # what it takes for the test rows
    score: Callable[[np.ndarray | slice], float]  # the metric, on these places among them


class Scorer(Protocol):
    """The one way from columns to the user's model and its metric."""

    def score(self, subsets: Subsets) -> FoldScores: ...

    def fit(self, columns: np.ndarray, rows: np.ndarray, weights: np.ndarray | None = None) -> Fitted:
        """For work that needs the model itself. `weights`, one for each of `rows`, replace the table's."""

    def fit_fold(self, columns: np.ndarray, fold: int, estimator: Any) -> FoldFit:
        """For work that needs a fold's predictions. `estimator` is the scorer's own, but for its penalty."""

    def score_fitted(self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray | None = None) -> float:
        """The user's metric on `rows`, whose inputs are `X`."""
