"""What embedded methods do around their own models: refuse, sample, prepare, and choose a penalty."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from sklearn.exceptions import ConvergenceWarning

from featsift.cancelling import checkpoint
from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.sampling import even_sample
from featsift.errors import InputError
from featsift.rankers.embedded.design import Design, make_design
from featsift.rankers.protocol import Context, RankMethod, Scores

# The 0/1 columns of categories are dense when they are made.
MOST_LEVEL_CELLS = 200_000_000
# Cross-validation ends once the setting has moved by this factor without a gain of half a standard error.
PATIENCE = 3.5

# From X, y and the rows' weights to the columns' weights at each setting in turn.
Path = Callable[[Any, np.ndarray, np.ndarray], Iterator[np.ndarray]]


class Embedded(RankMethod):
    takes_sparse: ClassVar[bool] = True
    # Whether the limit on columns counts each level of a category.
    counts_levels: ClassVar[bool] = True
    most_rows: ClassVar[float] = np.inf

    def most_columns(self, n_rows: int) -> float:
        return np.inf

    def check(self, data: Dataset) -> None:
        super().check(data)
        name, most_rows = self.name, self.most_rows
        if data.n_rows > most_rows:
            raise InputError(
                f"{name} takes at most {most_rows:,} rows with these settings, but the table has "
                f"{data.n_rows:,}. Give it a sample of the rows, or use random-forest or lasso."
            )
        widths = Encoding(data.X).spans.sizes
        width = int(widths.sum())
        widest = f"{data.names[widths.argmax()]!r} has {widths.max():,} levels"
        if (width - data.n_features) * data.n_rows > MOST_LEVEL_CELLS:
            raise InputError(
                f"{name} needs a column for each level of a category, and {widest}: too many for "
                f"{data.n_rows:,} rows. Exclude that column, or merge its rare levels."
            )
        most = self.most_columns(data.n_rows)
        counted = width if self.counts_levels else data.n_features
        if counted > most:
            levels = f", one for each level of a category ({widest})" if counted > data.n_features else ""
            raise InputError(
                f"{name} takes at most {most:,} columns with {data.n_rows:,} rows, but the table has "
                f"{counted:,}{levels}. Put a filter in front, such as --stage anova:k={min(most, 30)}."
            )

    def score(self, data: Dataset, context: Context) -> Scores:
        self.check(data)
        with warnings.catch_warnings():
            # Iterations are capped on purpose: a ranking needs no last digits.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            design = self.design(data)
            if not len(design.owner) or not design.targets:
                return Scores(np.zeros(data.n_features))
            return self.score_design(design, context)

    def design(self, data: Dataset) -> Design:
        return make_design(data, takes_sparse=self.takes_sparse, weighted=self.uses_weights)

    @abstractmethod
    def score_design(self, design: Design, context: Context) -> Scores:
        """`design` has at least one column and one target."""


class SparseModel(Embedded):
    """Fits one sparse model a target, and keeps the features that any of them uses."""

    def score_design(self, design: Design, context: Context) -> Scores:
        return design.selection(context.map(lambda y: self.fit(design, y, context.seed), design.targets))

    @abstractmethod
    def fit(self, design: Design, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Each column's strength and nearness, as `Design.selection` takes them."""


class Sampled(Embedded):
    """For a method that compares all pairs of rows: it gets a bounded sample, with the classes equally many."""

    takes_sparse: ClassVar[bool] = False

    max_rows: int = Field(2000, ge=10, le=10_000)

    def most_columns(self, n_rows: int) -> int:
        return 20_000

    def score(self, data: Dataset, context: Context) -> Scores:
        return super().score(data.rows(even_sample(data, self.max_rows, context.seed)), context)


def sparsest_good(
    design: Design, y: np.ndarray, grid: np.ndarray, path: Path, cv: int, seed: int
) -> float | None:
    """The first of `grid`, which runs from sparse to dense, whose loss is within a standard error of the least.

    The penalty of least loss would keep many idle columns, since they cost a prediction little.
    The loss is 1 - AUC for classes, and otherwise the squared error. None if the rows are too few to tell.
    """
    folds = [(train, test) for train, test in design.folds(cv, seed) if np.ptp(y[train])]
    tested = np.concatenate([np.empty(0, dtype=np.intp), *(test for _, test in folds)])
    if not len(tested) or not np.ptp(y[tested]):
        return None
    # Each fold gets the total weight of all rows, so that a cost means the same penalty for the mean loss.
    weights = design.weights
    paths = [path(design.X[rows], y[rows], weights[rows] * len(y) / weights[rows].sum()) for rows, _ in folds]
    losses, errors = list[float](), list[float]()
    gained, level, groups = grid[0], np.inf, design.data.group_codes[tested]
    for setting, *fits in zip(grid, *paths, strict=True):
        checkpoint()
        pairs = zip(fits, folds, strict=True)
        outputs = [_calibrated(design.X @ w, y, weights, train)[test] for w, (train, test) in pairs]
        loss, deviations = design.held_out_error(np.concatenate(outputs), y[tested], weights[tested])
        if not all(w.any() for w in fits):
            loss = np.inf
        # Rows of one group err together, so their deviations are added before they are squared.
        errors.append(float(np.linalg.norm(np.bincount(groups, deviations))))
        losses.append(loss)
        if level == np.inf or loss < level - errors[-1] / 2:
            gained, level = setting, loss
        if loss == 0 or not 1 / PATIENCE < setting / gained < PATIENCE:
            break
    least = int(np.argmin(losses))
    if losses[least] == np.inf:
        return None
    return float(grid[int(np.argmax(np.array(losses) <= losses[least] + errors[least]))])


def _calibrated(outputs: np.ndarray, y: np.ndarray, weights: np.ndarray, train: np.ndarray) -> np.ndarray:
    """The training rows' least-squares line through the outputs, which puts all folds on one scale."""
    shares = weights[train] / weights[train].sum()
    centred = outputs - shares @ outputs[train]
    return centred * (shares @ (centred * y)[train]) / (shares @ centred[train] ** 2 or 1.0)
