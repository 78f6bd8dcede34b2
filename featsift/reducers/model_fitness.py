"""A formula's fitness as a model's cross-validated score with it."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer_names

from featsift.data.folds import make_folds
from featsift.data.ragged import Ragged
from featsift.errors import InputError, suggestion
from featsift.models import named_model
from featsift.models.adapters.estimators import seeded
from featsift.models.cross_validation import CrossValidation
from featsift.reducers.construction import KeptFormulas
from featsift.reducers.formulas import Formula
from featsift.scorers.choice import choose_scorer
from featsift.scorers.protocol import FoldScores, Subsets

REPEATS = 3


class ModelFitness:
    """The score on the kept formulas and one more, all standardised. Compiled scorers serve where they can."""

    def __init__(self, kept: KeptFormulas, estimator: Any, scoring: Any, cv: int, seed: int) -> None:
        data = kept.data
        if isinstance(estimator, str):
            estimator = named_model(estimator, data.target)
            scoring = scoring or data.target.default_scoring
        if is_classifier(estimator) and data.task != "classes":
            raise InputError(
                "The estimator is a classifier, but the target holds no classes. Give a regressor."
            )
        if isinstance(scoring, str) and scoring not in get_scorer_names():
            raise InputError(f"Unknown scoring {scoring!r}. {suggestion(scoring, get_scorer_names())}")
        folds = make_folds(cv, data, seed, shuffle=True)
        self._kept, self._validation = kept, CrossValidation(seeded(estimator, seed), scoring, folds, seed)

    def __call__(self, formulas: list[Formula]) -> np.ndarray:
        """-inf for a formula that repeats a kept one, or on which the model fails."""
        columns = [self._kept.values(formula) for formula in formulas]
        new = np.flatnonzero([self._kept.is_new(column) for column in columns])
        fitness = np.full(len(formulas), -np.inf)
        if len(new):
            scores = self._scores(self._kept.columns, [columns[place] for place in new], self._validation)
            if len(scores.errors) == len(new) and not self._kept.formulas:
                reason = next(iter(scores.errors.values())).splitlines()[-1]
                raise InputError(f"The estimator could score no formula: {reason} Give another, or none.")
            fitness[new] = np.nan_to_num(scores.values.mean(axis=1), nan=-np.inf)
        return fitness

    def gains(self, formula: Formula) -> bool:
        """Whether it raises the kept formulas' score by two standard errors, on folds that did not pick it."""
        cv, seed = len(self._validation.folds), self._validation.seed
        splits = (make_folds(cv, self._kept.data, seed + 1 + more, shuffle=True) for more in range(REPEATS))
        fresh, kept = replace(self._validation, folds=list(chain(*splits))), self._kept.columns
        with_it = self._scores(kept, [self._kept.values(formula)], fresh).values[0]
        gains = with_it - self._scores(kept[:-1], kept[-1:], fresh).values[0]
        # The repeats steady the estimate of the spread, but bring no new rows.
        return bool(gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(cv))

    def _scores(
        self, base: list[np.ndarray], additions: list[np.ndarray], validation: CrossValidation
    ) -> FoldScores:
        X = np.column_stack([*base, *additions])
        data = replace(self._kept.data, X=X, names=tuple(f"x{column}" for column in range(X.shape[1])))
        held, added = np.split(np.arange(X.shape[1], dtype=np.int32), [len(base)])
        scorer = choose_scorer(data, validation).build(data, validation)
        return scorer.score(Subsets(held, Ragged.singles(added), siblings=len(added)))
