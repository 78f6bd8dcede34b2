"""A target of classes, or several such targets."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from featsift.data.target.base import Fold, Outputs, Target, allowed_folds, centred, named_columns
from featsift.data.target.loss import LOGISTIC, SOFTMAX, Loss
from featsift.data.target.offsets import by_class
from featsift.data.target.regression import RegressionTarget
from featsift.errors import InputError, listing

ABOUT_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")
_FOR_TWO_CLASSES = ("roc_auc", "f1", "precision", "recall", "jaccard")
# These are means over the rows, and have a value whichever classes a fold has.
_BY_ROW = ("accuracy", "zero_one", "hamming", "f1_micro", "precision_micro", "recall_micro")
_PRIOR_SHARE = 0.01  # mixed into probabilities, since a forest's may be 0
_LABEL_SHARE = 0.7  # a label is a fair guess, not a certainty
_CALIBRATION_STEPS = 8
_MOST_LEVELS = 4  # with more, the cells of a pair of columns hold too few rows


class _Labels(Target):
    task = "classes"
    estimator_scoring = "accuracy"
    estimator_type = "classifier"
    linear_model = "logistic"
    link = "classes"

    def featureless_model(self) -> Any:
        return DummyClassifier()

    def check_scoring(self, scoring: Any, folds: list[Fold]) -> None:
        if self.values.dtype.kind == "f" and (self.values != np.round(self.values)).any():
            raise InputError(
                "Unknown label type: continuous. The target has fractions, but the model or the scoring is for "
                "classes. Use a regressor, or turn the target into labels."
            )
        super().check_scoring(scoring, folds)

    def errors(self, rows: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return (self.table[rows] != predicted).mean(axis=1)

    def outcomes(self, weights: np.ndarray | None = None) -> np.ndarray:
        """A 0/1 column for each class of each target."""
        return np.hstack([y[:, None] == np.unique(y) for y in self.table.T]).astype(np.float64)

    def contrasts(self, weights: np.ndarray | None = None) -> np.ndarray:
        each = [ClassTarget(y).outcomes() for y in self.table.T]
        return np.hstack([one[:, 1:] if one.shape[1] == 2 else one for one in each])

    def has_losses(self, scoring: Any) -> bool:
        return True


class MultiLabelTarget(_Labels):
    """Several targets of classes. A model's labels are all that it is asked for."""

    default_scoring = "f1_micro"
    linear_model = "knn"  # logistic regression takes one target
    _offset_shapes = ()  # type: ignore[assignment]

    @property
    def estimator_classes(self) -> list[np.ndarray]:
        return [np.unique(y) for y in self.values.T]

    def singles(self) -> list[Target]:
        return [one for one in map(ClassTarget, self.values.T) if one.varies]

    def expectation(
        self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, Callable[[Any], np.ndarray]]:
        classes = self.estimator_classes

        def expected(inputs: Any) -> np.ndarray:
            pairs = zip(np.asarray(model.predict(inputs)).T, classes, strict=True)
            return np.hstack([labels[:, None] == known for labels, known in pairs]).astype(np.float64)

        return expected(X), expected


class ClassTarget(_Labels):
    @property
    def default_scoring(self) -> str:  # type: ignore[override]
        return "roc_auc" if len(self.classes) == 2 else "balanced_accuracy"

    @cached_property
    def classes(self) -> np.ndarray:
        return np.unique(self.values)

    @cached_property
    def strata(self) -> np.ndarray:
        return np.searchsorted(self.classes, self.values).astype(np.int64)

    def followed_by(self, other: Target) -> Self:
        if not np.isin(other.values, self.classes).any():
            raise InputError(
                "None of the classes of the held-out rows is in the table. Spell them the same way."
            )
        return super().followed_by(other)

    @property
    def _offset_shapes(self) -> list[tuple[int, ...]]:
        return [(len(self),) if len(self.classes) == 2 else (len(self), len(self.classes))]

    def _constants(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each class's margin, beside the offset alone."""
        constants = self.margin_loss().rows(rows).best_constants(weights)
        return np.append(0, constants) if len(constants) == 1 else constants

    def less_offset(self, rows: np.ndarray, weights: np.ndarray | None) -> tuple[Any, np.ndarray | None]:
        """Only for the model without features, whose probabilities are the classes' shares of these weights."""
        shares = softmax(self._constants(rows, np.ones(len(rows)) if weights is None else weights))
        return self.values[rows], shares[self.strata[rows]] / np.bincount(self.strata[rows])[
            self.strata[rows]
        ]

    @cached_property
    def _by_offset(self) -> np.ndarray:
        assert self.offset is not None
        return softmax(
            by_class(self.offset) + self._constants(np.arange(len(self)), np.ones(len(self))), axis=1
        )

    def _beyond_offset(self, rows: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        known = 0 if self.offset is None else self._by_offset[rows]
        return self.outcomes_of(rows) - known, expected - known

    def contrasts(self, weights: np.ndarray | None = None) -> np.ndarray:
        plain = super().contrasts(weights)
        return plain if self.offset is None else plain - self._by_offset[:, -plain.shape[1] :]

    def singles(self) -> list[Target]:
        return [self] if self.offset is None else list(map(RegressionTarget, self.contrasts().T))

    def balanced(self, weights: np.ndarray) -> np.ndarray:
        return weights / np.maximum(np.bincount(self.strata, weights), np.finfo(float).tiny)[self.strata]

    def folds(self, count: int, groups: np.ndarray | None, seed: int | None) -> list[Fold]:
        what = "rows" if groups is None else "groups"
        testable, most, why = self._testable(np.arange(len(self)) if groups is None else groups, what)
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        splitter = kind(allowed_folds(count, most, why, what), shuffle=seed is not None, random_state=seed)
        rows, others = np.flatnonzero(testable), np.flatnonzero(~testable)
        splits = splitter.split(rows, self.strata[rows], None if groups is None else groups[rows])
        return [(np.sort(np.append(rows[train], others)), rows[test]) for train, test in splits]

    def _testable(self, groups: np.ndarray, what: str) -> tuple[np.ndarray, int, str]:
        """The rows that can be tested, the most folds in which each of their classes is, and why no more."""
        labels, codes = self.classes, self.strata
        pairs = codes * len(groups) + groups
        sizes = np.bincount(np.unique(pairs) // len(groups))
        lone = f"Class {listing(labels[sizes < 2].tolist())} has only one {what[:-1]}"
        testable = ~np.isin(groups, groups[sizes[codes] < 2])
        if len(np.unique(codes[testable])) < 2 or testable.mean() < 0.5:
            raise InputError(
                f"{lone}, so it cannot be both learnt and tested. Drop or merge it; for a regression target, "
                "use a regressor (--task regression)."
            )
        if not testable.all():
            warnings.warn(f"{lone}, so it is learnt but never tested.", stacklevel=2)
        sizes = np.bincount(np.unique(pairs[testable]) // len(groups)).astype(float)
        sizes[sizes == 0] = np.inf
        rarest = int(sizes.min())
        return testable, rarest, f"Class {labels.tolist()[sizes.argmin()]!r} has only {rarest} {what}"

    def check_scoring(self, scoring: Any, folds: list[Fold]) -> None:
        super().check_scoring(scoring, folds)
        if scoring in _FOR_TWO_CLASSES and len(self.classes) > 2:
            other = "roc_auc_ovr" if scoring == "roc_auc" else f"{scoring}_macro"
            raise InputError(
                f"The scoring {scoring} is for two classes, and there are {len(self.classes)}. Use {other}."
            )
        if scoring == "roc_auc" and not all(self.rows(test).varies for _, test in folds):
            raise InputError(
                "A test fold holds only one class, so it has no ROC AUC. Use fewer folds, or the scoring accuracy."
            )

    def why_pooled(self, metric: str, folds: list[Fold]) -> str | None:
        tested = [set(np.unique(self.strata[test]).tolist()) for _, test in folds]
        if metric.startswith(_BY_ROW) or min(map(len, tested)) >= max(len(set().union(*tested)), 2):
            return None
        return "A test fold holds only one class" if len(self.classes) == 2 else "A test fold lacks a class"

    def positive_class(self, scoring: Any) -> int | None:
        """The last, except that F1 and its kin take a label 1 if there is one."""
        if len(self.classes) != 2:
            return None
        return 0 if scoring in ABOUT_ONE_CLASS and self.classes.tolist()[0] == 1 else 1

    def metric_weights(self, scoring: Any, weights: np.ndarray) -> np.ndarray:
        counts_classes_equally = scoring == "balanced_accuracy" or str(scoring).endswith("_macro")
        return self.balanced(weights) if counts_classes_equally else weights

    def outputs(self, model: Any, X: Any) -> Outputs:
        outputs, classes = super().outputs(model, X), self.classes
        if not (outputs and hasattr(model, "classes_")):
            return outputs
        if hasattr(model, "predict_proba"):
            outputs["predict_proba"] = self._probabilities(model, model.predict_proba(X))
        if hasattr(model, "decision_function") and len(model.classes_) == len(classes):
            margins = np.asarray(model.decision_function(X))
            if margins.shape[1:] == (() if len(classes) == 2 else (len(classes),)):
                outputs["decision_function"] = margins
        return outputs

    def _probabilities(self, model: Any, known: Any) -> np.ndarray:
        """With a column for each class, also for one that the model never saw."""
        shares = np.zeros((len(known), len(self.classes)), np.asarray(known).dtype)
        shares[:, np.searchsorted(self.classes, model.classes_)] = known
        return shares

    def beside(self, rows: np.ndarray, outputs: Outputs) -> dict[str, np.ndarray]:
        columns, labels = super().beside(rows, outputs), self.classes.tolist()
        if "predict_proba" in outputs:
            columns |= named_columns("probability", labels, outputs["predict_proba"])
        elif (margins := outputs.get("decision_function")) is not None:
            columns |= (
                {"decision": margins} if margins.ndim == 1 else named_columns("decision", labels, margins)
            )
        return columns

    def levels(self) -> np.ndarray:
        return self.strata % _MOST_LEVELS if self.offset is None else super().levels()

    def outcomes_of(self, rows: np.ndarray) -> np.ndarray:
        return (self.strata[rows, None] == np.arange(len(self.classes))).astype(np.float64)

    def expectation(
        self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, Callable[[Any], np.ndarray]]:
        """Probabilities, shifted to the classes' shares in `rows` so that class weights do not count as error."""
        shares = np.bincount(self.strata[rows], weights, len(self.classes)) / weights.sum()
        first, factors = self._soft_predictions(model, X, shares), np.ones(len(shares))

        parts = weights / weights.sum()

        def shifted(probabilities: np.ndarray) -> np.ndarray:
            scaled = probabilities * factors
            return scaled / scaled.sum(axis=1, keepdims=True)

        for _ in range(_CALIBRATION_STEPS):
            factors *= (shares + 1e-12) / (factors * (parts / (first @ factors) @ first) + 1e-12)
        return shifted(first), lambda inputs: shifted(self._soft_predictions(model, inputs, shares))

    def _soft_predictions(self, model: Any, X: Any, shares: np.ndarray) -> np.ndarray:
        if hasattr(model, "predict_proba"):
            known = np.asarray(model.predict_proba(X), dtype=np.float64)
        elif hasattr(model, "decision_function") and len(self.classes) == 2:
            known = softmax(np.outer(model.decision_function(X), [-1.0, 1.0]), axis=1)
        else:
            guessed = np.reshape(model.predict(X), (-1, 1)) == self.classes
            return _LABEL_SHARE * guessed + (1 - _LABEL_SHARE) * shares
        return (1 - _PRIOR_SHARE) * self._probabilities(model, known) + _PRIOR_SHARE * shares

    def losses(self, rows: np.ndarray, expected: np.ndarray, scoring: Any = None) -> np.ndarray:
        """Log loss, which stands for any metric of classes."""
        return -np.log(expected[np.arange(len(rows)), self.strata[rows]] + 1e-12)

    def paired_weights(self, scoring: Any, weights: np.ndarray) -> np.ndarray:
        """An AUC does not depend on the classes' shares, so for it each class counts the same."""
        is_auc = str(scoring).startswith("roc_auc")
        return super().paired_weights("balanced_accuracy" if is_auc else scoring, weights)

    def _as_scored(
        self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray, scoring: Any
    ) -> np.ndarray:
        """To a metric of probabilities, poor calibration is an error like any other."""
        if scoring in ("neg_log_loss", "neg_brier_score"):
            return self._probabilities(model, model.predict_proba(X))
        return super()._as_scored(model, X, rows, weights, scoring)

    def _paired_losses(self, rows: np.ndarray, expected: np.ndarray, scoring: Any) -> np.ndarray:
        """Brier's loss, in which a few confident errors cannot outweigh all else, unless they are the metric."""
        if scoring == "neg_log_loss":
            return self.losses(rows, expected)
        return np.square(self.outcomes_of(rows) - expected).sum(axis=1)

    def margin_loss(self, scoring: Any = None) -> Loss:
        is_binary = len(self.classes) == 2
        outcomes = self.strata == np.arange(is_binary, len(self.classes))[:, None]
        return Loss.of(LOGISTIC if is_binary else SOFTMAX, outcomes, offsets=self.offset)

    def gradients(
        self, rows: np.ndarray, expected: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        residuals = centred(self.outcomes_of(rows) - expected, weights)
        return residuals[:, int(len(self.classes) == 2) :], (expected * (1 - expected)).mean(axis=1)
