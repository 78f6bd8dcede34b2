"""What the searches for formulas share: the training rows, the formulas kept so far, and the fitted state."""

from abc import abstractmethod
from collections.abc import Callable
from keyword import iskeyword

import numpy as np
from pydantic import Field
from scipy import sparse

from featsift.data.dataset import Dataset, make_dataset
from featsift.data.matrix import Matrix
from featsift.data.prepare import Prepare
from featsift.data.sampling import random_rows
from featsift.data.target import Task
from featsift.errors import InputError
from featsift.reducers import REDUCERS
from featsift.reducers.formulas import Formula, as_text, evaluate
from featsift.reducers.numeric import map_blocks
from featsift.reducers.protocol import FitInput, ReduceMethod, State

MOST_CORRELATED = 0.95
NOTHING_LEFT = 1e-10  # of a variance: the rest is rounding


class KeptFormulas:
    """The formulas kept so far, and what a weighted least-squares fit on them leaves of the targets.

    Attributes
    ----------
    formulas, columns : those kept, and their standardised values
    residuals : (targets, rows), each standardised, or all zero once it is explained. A class is a 0/1 target.
    """

    def __init__(self, design: Matrix, data: Dataset) -> None:
        self.data, self.shares, self.n_columns = data, data.row_shares, design.shape[1]
        self.column = _column_reader(design)
        self.formulas: list[Formula] = []
        self.columns: list[np.ndarray] = []
        self._targets = np.array([self.standardised(one) for one in data.target.outcomes().T])
        self._basis = np.empty((0, data.n_rows))
        self.residuals = self._targets

    def values(self, formula: Formula) -> np.ndarray:
        return self.standardised(evaluate(formula, self.column, len(self.shares)))

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """All zero if they overflow, or are constant but for rounding."""
        with np.errstate(all="ignore"):
            mean = values @ self.shares
            spread = np.sqrt((values - mean) ** 2 @ self.shares)
        varies = 1e-12 * max(1, abs(mean)) < spread < np.inf
        return (values - mean) / spread if varies else np.zeros(len(values))

    def is_new(self, values: np.ndarray) -> bool:
        """Whether they vary, and repeat no kept formula."""
        weighted = values * self.shares
        return bool(values.any()) and all(abs(weighted @ other) < MOST_CORRELATED for other in self.columns)

    def correlation(self, formula: Formula) -> float:
        """With the target that it suits best, given the kept formulas: the partial correlation."""
        weighted = (values := self.values(formula)) * self.shares
        left = 1 - ((self._basis @ weighted) ** 2).sum()
        if left < NOTHING_LEFT or not self.is_new(values):
            return 0.0
        # Rounded, so that formulas which add the same tie.
        return round(float(np.abs(self.residuals @ weighted).max() / np.sqrt(left)), 7)

    def adds_more_than_chance(self, formula: Formula, n_tried: int) -> bool:
        """Whether it beats the best of `n_tried` random columns, by a t test with the larger of two errors."""
        own = self._remainder(self.values(formula))
        totals = self.residuals @ (own * self.shares)
        # A few extreme rows carry a quotient's correlation, which only the robust error allows for.
        errors = (self.residuals - totals[:, None] * own) * own
        n_rows = max(self.data.weights_or_ones.sum(), self.data.n_rows)  # a weight counts as repeated rows
        variances = np.maximum(errors**2 @ self.shares, 1 - totals**2)
        return bool((n_rows * totals**2 > 2 * np.log(20 * n_tried) * variances).any())

    def keep(self, formula: Formula) -> None:
        self.formulas.append(formula)
        self.columns.append(self.values(formula))
        self._basis = np.vstack([self._basis, self._remainder(self.columns[-1])])
        self.residuals = np.array([self._remainder(target) for target in self._targets])

    def _remainder(self, values: np.ndarray) -> np.ndarray:
        """The standardised part of standardised `values` that the kept formulas do not explain."""
        values = values - self._basis @ (values * self.shares) @ self._basis
        left = values**2 @ self.shares
        return values / np.sqrt(left) if left > NOTHING_LEFT else np.zeros(len(values))


class Construction(ReduceMethod):
    """Searches for a formula, keeps it, and searches again for what it leaves, while that gains anything.

    Places that are still free then go to the first search's runners-up. `parsimony` is a token's price.
    """

    parsimony: float = Field(0.001, ge=0)
    sample: int = Field(10_000, ge=2)

    tasks = ("classes", "regression")
    uses_weights = True

    @property
    def task(self) -> Task | None:
        """The kind of target, if the settings tell it."""
        return None

    @abstractmethod
    def search(self, kept: KeptFormulas, rng: np.random.Generator) -> tuple[list[Formula], bool]:
        """The formulas that add most to those `kept`, best first, and whether the best is a real gain."""

    @abstractmethod
    def most_searches(self, wanted: int) -> int: ...

    def fit(self, job: FitInput) -> State:
        name = REDUCERS.name_of(self)
        data = make_dataset(job.X, job.y, task=self.task, groups=job.groups, weights=job.weights)
        data.target.require(self.tasks, name, instead="pca")
        counted = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
        data = data.rows(random_rows(counted, self.sample, job.seed))
        prepare = Prepare(scale=False, cleaning=()).fit(data.X, sample_weight=data.weights)
        kept, rng = KeptFormulas(prepare.transform(data.X), data), np.random.default_rng(job.seed)
        wanted = job.n_components or 10
        first = self.search(kept, rng)[0]
        _fill(kept, first, 1)
        if not kept.formulas:
            raise InputError(f"{name} found no formula that varies. Give it columns that vary.")
        for _ in range(1, self.most_searches(wanted)):
            found, gains = self.search(kept, rng) if kept.residuals.any() else ([], False)
            if not gains:
                break
            _fill(kept, found, len(kept.formulas) + 1)
        _fill(kept, first, wanted)
        return {"prepare": prepare, "formulas": kept.formulas}

    def transform(self, state: State, X: Matrix) -> np.ndarray:
        def apply(design: Matrix) -> np.ndarray:
            column = _column_reader(design)
            return np.column_stack([evaluate(one, column, design.shape[0]) for one in state["formulas"]])

        return map_blocks(state["prepare"], X, apply)

    def output_names(self, state: State, input_names: list[str]) -> list[str]:
        owner, levels = state["prepare"].owner_, state["prepare"].levels_

        def name(column: int) -> str:
            feature = int(owner[column])
            text = input_names[feature]
            text = text if text.isidentifier() and not iskeyword(text) else f"`{text}`"
            if not levels.get(feature):
                return text
            return f"({text} == {levels[feature][column - np.searchsorted(owner, feature)]!r})"

        return [as_text(formula, name) for formula in state["formulas"]]


def _fill(kept: KeptFormulas, formulas: list[Formula], count: int) -> None:
    """Keep the first that are new, until there are `count`."""
    for formula in formulas:
        if len(kept.formulas) == count:
            return
        if kept.is_new(kept.values(formula)):
            kept.keep(formula)


def _column_reader(design: Matrix) -> Callable[[int], np.ndarray]:
    if not sparse.issparse(design):
        return lambda column: design[:, column]
    by_column = design.tocsc()

    def read(column: int) -> np.ndarray:
        entries = slice(*by_column.indptr[column : column + 2])
        return np.bincount(by_column.indices[entries], by_column.data[entries], minlength=design.shape[0])

    return read
