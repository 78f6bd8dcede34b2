"""What every kind of target offers, with the behaviour that most of them share."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args

import numpy as np
from scipy.special import ndtri
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GroupKFold, KFold

from featsift.data.target.loss import SQUARED, Loss
from featsift.data.target.objective import NDCG, Objective
from featsift.data.target.offsets import checked_offset, with_offset
from featsift.errors import InputError

Task = Literal["classes", "regression", "survival", "ranking"]
TASKS: tuple[Task, ...] = get_args(Task)
Fold = tuple[np.ndarray, np.ndarray]  # training rows, test rows
Outputs = dict[
    str, np.ndarray
]  # a model's predictions, a line a row, by the name of the method that gave them

ABSOLUTE_ERRORS = ("neg_mean_absolute_error", "d2_absolute_error_score")
_LARGEST_RESIDUAL = 4  # standard deviations, so that no outlier decides a screen
_TAIL = 0.025  # the share of the rows, at each end, that count as extreme


class Judged(NamedTuple):
    """A value for each row, times its weight in the metric."""

    losses: np.ndarray
    agreement: np.ndarray  # its mean is above 0 if the predictions go with the truth, on whatever scale


@dataclass(frozen=True)
class Target:
    values: np.ndarray  # (rows,), or (rows, targets)
    offset: np.ndarray | None = None  # a known part of the prediction, on the scale of the `link`

    task: ClassVar[Task]
    default_scoring: ClassVar[str]  # for named models and the command line
    estimator_scoring: ClassVar[str]  # what an estimator's own `score` computes
    estimator_type: ClassVar[str | None] = None  # as in scikit-learn's tags
    stated_scoring: ClassVar[str | None] = None  # by the model's objective: the default for any estimator
    queries: ClassVar[np.ndarray | None] = None  # the rows of one are never parted
    link: ClassVar[str] = "identity"
    linear_model: ClassVar[str] = "ridge"  # the named model for a trend
    quick_filter: ClassVar[str] = "anova"  # the cheapest ranker that takes this target

    def __len__(self) -> int:
        return len(self.values)

    def __getstate__(self) -> dict[str, Any]:
        """A worker works out the cached arrays itself."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def rows(self, rows: np.ndarray) -> Self:
        return replace(
            self, values=self.values[rows], offset=None if self.offset is None else self.offset[rows]
        )

    def followed_by(self, other: "Target") -> Self:
        """These rows, then others of the same kind."""
        if (self.offset is None) != (other.offset is None):
            raise InputError("Only the table or only the held-out rows have an offset. Give it for both.")
        offset = None if self.offset is None else np.concatenate([self.offset, other.offset])
        return replace(self, values=np.concatenate([self.values, other.values]), offset=offset)

    def following(self, objective: Objective) -> Self:
        """For a model with this objective."""
        return self

    def offset_by(self, offset: Any) -> Self:
        offset = checked_offset(offset, len(self), self.link)
        if offset.shape not in self._offset_shapes:
            wanted = " or ".join(map(str, self._offset_shapes))
            remedy = f"Give one of the shape {wanted}" if wanted else f"A {self.task} task takes none"
            raise InputError(f"The offset has the shape {offset.shape}. {remedy}.")
        return replace(self, offset=offset)

    @property
    def _offset_shapes(self) -> list[tuple[int, ...]]:
        return list({(len(self),), self.values.shape})

    def featureless_model(self) -> Any:
        """The baseline that ignores X."""
        return DummyRegressor()

    def less_offset(self, rows: np.ndarray, weights: np.ndarray | None) -> tuple[Any, np.ndarray | None]:
        """For a model that takes no offset: the y and the weights that give the fit which it would have with one."""
        assert self.offset is not None
        return (self.values[rows].T - self.offset[rows].T).T, weights

    def predictor(self, model: Any, rows: np.ndarray) -> Any:
        """A fitted model as it predicts these rows: with their offset."""
        return model if self.offset is None else with_offset(model, self.offset[rows], self.link)

    def within(self, vectors: np.ndarray) -> np.ndarray:
        """What counts of vectors in the shape (vectors, rows). With queries, only the differences within each."""
        return vectors

    def singles(self) -> list["Target"]:
        """For a filter: each of several targets that varies, with no offset, objective or queries."""
        if self.values.ndim == 1:
            return [self]
        return [one for one in map(type(self), self.values.T) if one.varies]

    def y(self, rows: np.ndarray) -> np.ndarray | None:
        """What an estimator and a scorer get for these rows."""
        return self.values[rows]

    @property
    def varies(self) -> bool:
        return not (self.values == self.values[0]).all()

    @property
    def table(self) -> np.ndarray:
        """The values in the shape (rows, targets), also for a single target."""
        return self.values.reshape(len(self), -1)

    @property
    def classes(self) -> np.ndarray:
        """The sorted labels of a single target of classes. Other targets have none."""
        return np.empty(0)

    @property
    def estimator_classes(self) -> Any:
        """What the `classes_` of a model that is fitted on this target would be."""
        return self.classes

    @property
    def n_events(self) -> int | None:
        """How many of the times of a survival target are not censored."""
        return None

    def require(self, tasks: tuple[Task, ...], method: str, instead: str) -> None:
        """Refuse this target unless it is among the `tasks` that `method` declares."""
        if self.task not in tasks:
            raise InputError(
                f"{method} works only for {' or '.join(tasks)}, and the task is {self.task}. "
                f"Use another method, such as {instead}, or set the task if it was inferred wrongly."
            )

    def require_model(self, tasks: tuple[Task, ...], model: str) -> None:
        """Refuse this target unless it is among the `tasks` that `model` can predict."""
        if self.task not in tasks:
            raise InputError(
                f"The model {model} is for {' or '.join(tasks)}, but the task is {self.task}. Choose another model, "
                "or set --task."
            )

    # Folds, samples and shuffles

    @property
    def strata(self) -> np.ndarray:
        """The number of each row's stratum, which folds and samples keep in proportion."""
        return np.zeros(len(self), dtype=np.int64)

    def balanced(self, weights: np.ndarray) -> np.ndarray:
        """The rows' weights, scaled to sum to 1 in each class if there are classes."""
        return weights

    def folds(self, count: int, groups: np.ndarray | None, seed: int | None) -> list[Fold]:
        """`count` folds, or as many as the rows allow. `groups` are numbered from 0; a `seed` shuffles."""
        units, what = (len(self), "rows") if groups is None else (groups.max() + 1, "groups")
        most = min(units, len(self) // 2)  # R² needs two test rows
        count = allowed_folds(count, most, f"There are only {units} {what}", what)
        kind = KFold if groups is None else GroupKFold
        return list(kind(count, shuffle=seed is not None, random_state=seed).split(self.values, None, groups))

    def sortable(self) -> list[np.ndarray]:
        """The values by which the rows may be sorted so that unshuffled folds differ from each other."""
        return []

    def shuffled_rows(self, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """For each row another, whose target says nothing about the features but hangs together as before.

        Each group takes the rows of a random group, in random order.
        """
        if groups is None:
            return rng.permutation(len(self))
        _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        starts = np.cumsum(sizes) - sizes
        takers, givers = np.argsort(group, kind="stable"), np.lexsort((rng.random(len(self)), group))
        place_in_group = np.arange(len(self)) - np.repeat(starts, sizes)
        donor = np.repeat(rng.permutation(len(sizes)), sizes)
        rows = np.empty(len(self), dtype=np.int64)
        rows[takers] = givers[starts[donor] + place_in_group % sizes[donor]]  # a small donor repeats
        return rows

    # Metrics

    def check_scoring(self, scoring: Any, folds: list[Fold]) -> None:
        """Refuse a metric that does not suit this target, or that one of the folds cannot hold."""
        if scoring == "concordance":
            raise InputError(not_by_concordance(scoring, self.task))
        if isinstance(scoring, str) and scoring.startswith(NDCG):
            raise InputError(
                f"The scoring {scoring} is for ranking, but the task is {self.task}. Use a ranker."
            )

    def why_pooled(self, metric: str, folds: list[Fold]) -> str | None:
        """Why some test fold has no value of this metric, so that only all folds together have one."""
        return None

    def positive_class(self, scoring: Any) -> int | None:
        """Of two classes, the place of the one that the metric is about."""
        return None

    def metric_weights(self, scoring: Any, weights: np.ndarray) -> np.ndarray:
        """How much each row counts in the metric."""
        return weights

    # Predictions

    def outputs(self, model: Any, X: Any) -> Outputs:
        """All that a fitted model predicts for `X`."""
        if not hasattr(model, "predict"):
            return {}
        predicted = np.asarray(model.predict(X))
        predicted = np.array(predicted.tolist()) if predicted.dtype == object else predicted
        return {"predict": predicted.ravel() if predicted.shape == (X.shape[0], 1) else predicted}

    def beside(self, rows: np.ndarray, outputs: Outputs) -> dict[str, np.ndarray]:
        """The columns of a table that shows the truth of these rows beside their `outputs`."""
        truth, predicted = self.values[rows], outputs["predict"]
        if truth.ndim == 1:
            return {"truth": truth, "prediction": predicted}
        numbers = range(truth.shape[1])
        return named_columns("truth", numbers, truth) | named_columns("prediction", numbers, predicted)

    def errors(self, rows: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """The error on each of `rows` of what `predict` gave, in the shape (rows, targets)."""
        return self.losses(rows, predicted)

    # Losses by row. They give standard errors and residuals, which a metric of a whole fold cannot.

    def outcomes(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The target as numbers that a regression could be fitted to, in the shape (rows, outputs)."""
        return self.table.astype(np.float64)

    def contrasts(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The `outcomes`, less those that only mirror another, as the first of two classes does."""
        return self.outcomes(weights)

    def levels(self) -> np.ndarray:
        """A few classes, numbered from 0, for tests of counts: the thirds of the first of the `contrasts`."""
        values = self.contrasts()[:, 0]
        low, high = np.quantile(values, [1 / 3, 2 / 3])
        return np.unique(
            (values >= low if low == high else values > low) * 1 + (values > high), return_inverse=True
        )[1]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Between which a hidden normal outcome of each row lies, in the shape (outputs, rows).

        One target is known by its normal scores, so its scale does not matter. Of its extremes, and of a heap at an
        end such as many zeros, only the side is known. Several targets are known exactly.
        """
        values = self.contrasts().T
        if len(values) > 1:
            return values, values
        _, places, counts = np.unique(values[0], return_inverse=True, return_counts=True)
        below = (counts.cumsum() - counts)[places] / len(self)
        return normal_bounds(below, below + counts[places] / len(self))

    def outcomes_of(self, rows: np.ndarray) -> np.ndarray:
        """Some rows of the whole target's `outcomes`, so with the same columns whichever rows they are."""
        return self._outcomes[rows]

    def expectation(
        self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, Callable[[Any], np.ndarray]]:
        """What a fitted model expects the `outcomes` of `rows` to be, and the same as a function of other inputs."""

        def expected(inputs: Any) -> np.ndarray:
            return np.asarray(model.predict(inputs), dtype=np.float64).reshape(inputs.shape[0], -1)

        return expected(X), expected

    def has_losses(self, scoring: Any) -> bool:
        """Whether `losses` can stand for the metric."""
        return False

    def losses(self, rows: np.ndarray, expected: np.ndarray, scoring: Any = None) -> np.ndarray:
        """For each of `rows`, the squared error, or if the metric says so the absolute one, on a common scale."""
        squares = (self.outcomes_of(rows) - expected) ** 2 / self._variances
        return (np.sqrt(squares) if scoring in ABSOLUTE_ERRORS else squares).mean(axis=1)

    def judged(self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray, scoring: Any) -> Judged:
        """A fitted model on held-out `rows`, for paired comparisons. `weights` are their `paired_weights`."""
        expected = self._as_scored(model, X, rows, weights, scoring)
        truth, guess = (one - weights @ one / len(rows) for one in self._beyond_offset(rows, expected))
        covariances = (truth * guess) @ (1 / self._variances)
        return Judged(weights * self._paired_losses(rows, expected, scoring), weights * covariances)

    def _beyond_offset(self, rows: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What there is to predict, and what is predicted."""
        return self.outcomes_of(rows), expected

    def paired_weights(self, scoring: Any, weights: np.ndarray) -> np.ndarray:
        """How much each row counts in `judged`. The mean is 1."""
        weights = self.metric_weights(scoring, weights)
        return weights / weights.mean()

    def _as_scored(
        self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray, scoring: Any
    ) -> np.ndarray:
        return self.expectation(model, X, rows, weights)[0]

    def _paired_losses(self, rows: np.ndarray, expected: np.ndarray, scoring: Any) -> np.ndarray:
        return self.losses(rows, expected, scoring)

    def is_judged_by_row(self, scoring: Any) -> bool:
        """Whether the losses of `judged` can stand for the metric."""
        return self.has_losses(scoring)

    def margin_loss(self, scoring: Any = None) -> Loss:
        """What boosting minimises. Unless a target knows better, the squared error of its `contrasts`."""
        outcomes = self.contrasts()
        outcomes = (outcomes - outcomes.mean(axis=0)) / np.where(
            np.ptp(outcomes, axis=0), outcomes.std(axis=0), 1
        )
        return Loss.of(SQUARED, outcomes.T, absolute=scoring in ABSOLUTE_ERRORS)

    @cached_property
    def _outcomes(self) -> np.ndarray:
        return self.outcomes()

    @cached_property
    def _variances(self) -> np.ndarray:
        return np.maximum(self._outcomes.var(axis=0), np.finfo(np.float32).tiny)

    def _residuals(self, rows: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return self.outcomes_of(rows) - expected

    def gradients(
        self, rows: np.ndarray, expected: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The centred residuals of `rows`, which are the loss's negative gradients, and its curvature by row."""
        residuals = centred(self._residuals(rows, expected), weights)
        spread = residuals.std(axis=0)
        residuals = np.clip(
            residuals / np.where(spread > 0, spread, 1.0), -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL
        )
        return centred(residuals, weights), np.ones(len(rows))


class NoTarget(Target):
    """For a clusterer or a density model, which is fitted and scored with `y=None`. `values` only count the rows."""

    task = "unsupervised"  # type: ignore[assignment]  # never the user's choice, so not in Task
    default_scoring = estimator_scoring = "score"
    quick_filter = "variance"
    _offset_shapes = ()  # type: ignore[assignment]

    def y(self, rows: np.ndarray) -> None:
        return None

    @property
    def varies(self) -> bool:
        return True

    @property
    def table(self) -> np.ndarray:
        raise InputError("This method needs a target. Give y, or use the strategy forward.")

    def require(self, tasks: tuple[Task, ...], method: str, instead: str) -> None:
        raise InputError(f"{method} needs a target. Give y, or use the strategy forward.")

    def check_scoring(self, scoring: Any, folds: list[Fold]) -> None:
        if isinstance(scoring, str) or type(scoring).__module__.startswith("sklearn.metrics"):
            raise InputError(
                f"The scoring {scoring} needs a target. Give y, or a function of (model, X) as scoring."
            )

    def outputs(self, model: Any, X: Any) -> Outputs:
        return {}


def normal_bounds(below: np.ndarray, up_to: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the shares of the rows that lie below each row, and not above it."""
    is_low, is_high = below < _TAIL, up_to > 1 - _TAIL
    middles = ndtri((below + up_to) / 2)
    low = np.where(is_high, ndtri(np.minimum(below, 1 - _TAIL)), middles)
    high = np.where(is_low, ndtri(np.maximum(up_to, _TAIL)), middles)
    return np.where(is_low, -np.inf, low)[None], np.where(is_high & ~is_low, np.inf, high)[None]


def allowed_folds(count: int, most: int, why: str, what: str) -> int:
    """`why` says what limits them to `most`; `what` is "rows" or "groups"."""
    if most < 2:
        raise InputError(f"{why}: too few to cross-validate. Give more {what}.")
    if most < count:
        warnings.warn(f"{why}, so {most} folds are used instead of {count}.", stacklevel=2)
    return min(count, int(most))


def not_by_concordance(scoring: str, task: str) -> str:
    return (
        f"The scoring {scoring} does not suit a {task} task: a survival target (--event) is scored by "
        "concordance, and no other target is."
    )


def centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values - np.average(values, axis=0, weights=weights)


def named_columns(prefix: str, labels: Any, values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{prefix}_{label}": column for label, column in zip(labels, values.T, strict=True)}
