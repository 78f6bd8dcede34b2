"""Feature construction by genetic programming (Koza 1992)."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import get_scorer_names

from featsift.cancelling import checkpoint
from featsift.data.folds import make_folds
from featsift.data.matrix import column_names
from featsift.data.ragged import Ragged
from featsift.data.target import Task
from featsift.errors import InputError, suggestion
from featsift.models import MODELS, named_model
from featsift.models.adapters.estimators import seeded
from featsift.models.cross_validation import CrossValidation
from featsift.reducers.construction import Construction, KeptFormulas
from featsift.reducers.formulas import OPERATORS, Formula, depth, random_formula, random_subtree
from featsift.scorers.choice import choose_scorer
from featsift.scorers.protocol import FoldScores, Subsets

TOURNAMENT = 3
CROSSOVER = 0.8
MUTATION = 0.15
# The share of crossovers that put an operator over both parents. Sums of good terms are rare without them.
JOINING = 0.25
# The products of every pair among this many columns compete for places in the first generation.
PAIRED_COLUMNS = 500
REPEATS = 3


class GeneticProgramming(Construction):
    """Breeds a population for each formula. Fitness is what a formula adds to those kept, less `parsimony` a token.

    That is its absolute partial correlation with the target or, given an `estimator` (a model or its name),
    the model's cross-validated score. With `residual=False` it breeds once, and keeps the fittest that differ.

    Unlike Koza's, the first generation includes the best columns and products, and some crossovers join the
    parents with an operator.
    """

    population: int = Field(200, ge=2)
    generations: int = Field(20, ge=0)
    max_depth: int = Field(6, ge=1, le=20)
    residual: bool = True
    estimator: Any = None
    scoring: Any = None
    cv: int = Field(3, ge=2)

    @field_validator("estimator")
    @classmethod
    def _is_a_model(cls, estimator: Any) -> Any:
        is_named = isinstance(estimator, str) and estimator in MODELS
        if not (estimator is None or is_named or hasattr(estimator, "fit")):
            raise ValueError(f"Give a scikit-learn estimator, or one of {', '.join(MODELS)}")
        return estimator

    @model_validator(mode="after")
    def _scoring_has_a_model(self) -> Self:
        if self.scoring is not None and self.estimator is None:
            raise ValueError("genetic-programming has a scoring but no model to score. Give it an estimator.")
        return self

    @property
    def task(self) -> Task | None:
        return "regression" if hasattr(self.estimator, "fit") and is_regressor(self.estimator) else None

    def most_searches(self, wanted: int) -> int:
        return wanted if self.residual else 1

    def search(self, kept: KeptFormulas, rng: np.random.Generator) -> tuple[list[Formula], bool]:
        if self.estimator is None:
            bred = self._breed(kept, lambda formulas: list(map(kept.correlation, formulas)), rng)
            products = min(kept.n_columns, PAIRED_COLUMNS) ** 2 // 2
            return bred, kept.adds_more_than_chance(bred[0], len(bred) + products)
        fitness = ModelFitness(kept, self.estimator, self.scoring, self.cv, int(rng.integers(2**31)))
        bred = self._breed(kept, fitness, rng)
        return bred, not kept.formulas or fitness.gains(bred[0])

    def _breed(
        self, kept: KeptFormulas, measure: Callable[[list[Formula]], Any], rng: np.random.Generator
    ) -> list[Formula]:
        """Every formula that was tried, fittest first."""
        # By repr: as a tuple, column 1 would equal the constant 1.0.
        known: dict[str, tuple[float, Formula]] = {}

        def fittest_first(formulas: Iterable[Formula]) -> list[Formula]:
            checkpoint()
            keyed = [(repr(formula), formula) for formula in formulas]
            new = {key: formula for key, formula in keyed if key not in known}
            for (key, formula), value in zip(new.items(), measure(list(new.values())), strict=True):
                known[key] = value - self.parsimony * len(formula), formula
            return [formula for _, formula in sorted(keyed, key=lambda one: -known[one[0]][0])]

        members = _promising(kept, max(1, self.population // 20))
        members += [
            random_formula(min(1 + number % 3, self.max_depth), number % 2 == 0, kept.n_columns, rng)
            for number in range(self.population - len(members))
        ]
        members = fittest_first(members)
        for _ in range(self.generations):
            pairs = rng.integers(len(members), size=(self.population - 1, 2, TOURNAMENT)).min(axis=2)
            children = [self._child(members[i], members[j], kept.n_columns, rng) for i, j in pairs]
            # Copies of the fittest would soon be all that is left.
            members = fittest_first({repr(formula): formula for formula in [members[0], *children]}.values())
        return [formula for _, formula in sorted(known.values(), key=lambda entry: -entry[0])]

    def _child(self, mother: Formula, father: Formula, n_columns: int, rng: np.random.Generator) -> Formula:
        chance, child = rng.random(), list(mother)
        if chance < CROSSOVER * JOINING:
            child = [list(OPERATORS)[rng.integers(len(OPERATORS))], *mother, *father]
        elif chance < CROSSOVER:
            child[random_subtree(mother, rng)] = father[random_subtree(father, rng)]
        elif chance < CROSSOVER + MUTATION:
            child[random_subtree(mother, rng)] = random_formula(int(rng.integers(3)), False, n_columns, rng)
        return child if depth(child) <= self.max_depth else mother


def _promising(kept: KeptFormulas, count: int) -> list[Formula]:
    """The best single columns and the best products, which blind breeding is slow to hit upon."""
    alone = np.argsort([-kept.correlation([column]) for column in range(kept.n_columns)], kind="stable")
    top, shares = np.sort(alone[:PAIRED_COLUMNS]), kept.shares
    block = np.array([kept.column(column) for column in top])
    block /= np.maximum(np.abs(block).max(axis=1, keepdims=True), np.finfo(float).tiny)
    variances = (block**2 * shares) @ (block**2).T - ((block * shares) @ block.T) ** 2
    covariances = np.max([np.abs((block * target) @ block.T) for target in kept.residuals * shares], axis=0)
    firsts, seconds = np.triu_indices(len(top))
    strengths = (covariances / np.sqrt(np.maximum(variances, 1e-12)))[firsts, seconds]
    pairs = np.argsort(-strengths, kind="stable")[:count]
    products: list[Formula] = [["*", int(top[firsts[pair]]), int(top[seconds[pair]])] for pair in pairs]
    singles: list[Formula] = [[int(column)] for column in alone[:count]]
    return singles + products


class ModelFitness:
    """The score on the kept formulas and one more, all standardised. Compiled scorers serve where they can."""

    def __init__(self, kept: KeptFormulas, estimator: Any, scoring: Any, cv: int, seed: int) -> None:
        data = kept.data
        if isinstance(estimator, str):
            estimator = named_model(estimator, data.target)
            scoring = scoring or data.target.default_scoring
        if is_classifier(estimator):
            data.target.require(("classes",), "A classifier as the estimator", instead="one with a regressor")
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

    def _scores(self, base: list[np.ndarray], added: list[np.ndarray], cv: CrossValidation) -> FoldScores:
        X = np.column_stack([*base, *added])
        data = replace(self._kept.data, X=X, names=column_names(X))
        held, new = np.split(np.arange(X.shape[1], dtype=np.int32), [len(base)])
        scorer = choose_scorer(data, cv).build(data, cv)
        return scorer.score(Subsets(held, Ragged.singles(new), siblings=len(new)))
