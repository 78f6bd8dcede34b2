"""Feature construction by genetic programming (Koza 1992)."""

from collections.abc import Callable
from keyword import iskeyword

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse

from featsift.data.dataset import Dataset, make_dataset
from featsift.data.matrix import Matrix
from featsift.data.prepare import Prepare
from featsift.errors import InputError
from featsift.reducers.formulas import (
    OPERATORS,
    Formula,
    as_text,
    depth,
    evaluate,
    random_formula,
    random_subtree,
)
from featsift.reducers.numeric import map_blocks, sampled_rows
from featsift.reducers.protocol import Job, ReduceMethod, State

TOURNAMENT = 3
CROSSOVER = 0.8
MUTATION = 0.15
# The share of crossovers that put an operator over both parents. Sums of good terms are rare without them.
JOINING = 0.25
MOST_ALIKE = 0.95
# The products of every pair among this many columns compete for places in the first generation.
PAIRED_COLUMNS = 500


class GeneticProgramming(ReduceMethod):
    """Fitness is a formula's absolute correlation with the target, less `parsimony` for each token."""

    population: int = Field(200, ge=2)
    generations: int = Field(20, ge=0)
    max_depth: int = Field(6, ge=1, le=20)
    parsimony: float = Field(0.001, ge=0)
    sample: int = Field(10_000, ge=2)

    needs_target = True
    uses_weights = True

    def fit(self, job: Job) -> State:
        data = make_dataset(job.X, job.y, weights=job.weights)
        counted = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
        data = data.rows(counted[sampled_rows(len(counted), self.sample, job.seed)])
        prepare = Prepare(scale=False).fit(data.X, sample_weight=data.weights)
        judge = _Judge(prepare.transform(data.X), data)
        bred = self._breed(judge, np.random.default_rng(job.seed))
        formulas = judge.unlike(bred, job.n_components or 10)
        if not formulas:
            raise InputError("genetic-programming found no formula that varies. Give it columns that vary.")
        return {"prepare": prepare, "formulas": formulas}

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

    def _breed(self, judge: "_Judge", rng: np.random.Generator) -> list[Formula]:
        """Every formula that was tried, fittest first."""
        known: dict[str, tuple[float, Formula]] = {}

        def fitness(formula: Formula) -> float:
            key = repr(formula)  # as a tuple, column 1 would equal the constant 1.0
            if key not in known:
                known[key] = judge.correlation(formula) - self.parsimony * len(formula), formula
            return known[key][0]

        members = judge.promising(max(1, self.population // 20))
        members += [
            random_formula(min(1 + number % 3, self.max_depth), number % 2 == 0, judge.n_columns, rng)
            for number in range(self.population - len(members))
        ]
        members.sort(key=fitness, reverse=True)
        for _ in range(self.generations):
            pairs = rng.integers(len(members), size=(self.population - 1, 2, TOURNAMENT)).min(axis=2)
            children = [self._child(members[i], members[j], judge.n_columns, rng) for i, j in pairs]
            # Copies of the leader would soon be all that is left.
            distinct = {repr(formula): formula for formula in [members[0], *children]}
            members = sorted(distinct.values(), key=fitness, reverse=True)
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


class _Judge:
    """Weighted correlations on the training rows. Of several classes or targets, the best one counts."""

    def __init__(self, design: Matrix, data: Dataset) -> None:
        self.n_columns = design.shape[1]
        self._column = _column_reader(design)
        weights = data.weights_or_ones
        self._shares = weights / weights.sum()
        targets = pd.DataFrame(data.y)
        if data.task == "classes":
            targets = pd.get_dummies(targets.astype("category"))
        standard = [self._standardised(target) for target in targets.to_numpy(dtype=np.float64).T]
        self._targets = np.array(standard) * self._shares

    def correlation(self, formula: Formula) -> float:
        return float(np.abs(self._targets @ self._values(formula)).max())

    def promising(self, count: int) -> list[Formula]:
        """The best single columns and the best products, which blind breeding is slow to hit upon."""
        alone = np.argsort([-self.correlation([column]) for column in range(self.n_columns)], kind="stable")
        top = np.sort(alone[:PAIRED_COLUMNS])
        block = np.array([self._column(column) for column in top])
        block /= np.maximum(np.abs(block).max(axis=1, keepdims=True), np.finfo(float).tiny)
        variances = (block**2 * self._shares) @ (block**2).T - ((block * self._shares) @ block.T) ** 2
        covariances = np.max([np.abs((block * target) @ block.T) for target in self._targets], axis=0)
        firsts, seconds = np.triu_indices(len(top))
        strengths = (covariances / np.sqrt(np.maximum(variances, 1e-12)))[firsts, seconds]
        pairs = np.argsort(-strengths, kind="stable")[:count]
        products: list[Formula] = [["*", int(top[firsts[pair]]), int(top[seconds[pair]])] for pair in pairs]
        singles: list[Formula] = [[int(column)] for column in alone[:count]]
        return singles + products

    def unlike(self, formulas: list[Formula], count: int) -> list[Formula]:
        """The first that vary and do not repeat an earlier one."""
        kept: list[Formula] = []
        columns: list[np.ndarray] = []
        for formula in formulas:
            values = self._values(formula)
            if values.any() and all(abs(values @ other) < MOST_ALIKE for other in columns):
                kept.append(formula)
                columns.append(values * self._shares)
            if len(kept) == count:
                break
        return kept

    def _values(self, formula: Formula) -> np.ndarray:
        return self._standardised(evaluate(formula, self._column, len(self._shares)))

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        """All zero if they overflow, or are constant but for rounding."""
        with np.errstate(all="ignore"):
            mean = values @ self._shares
            spread = np.sqrt((values - mean) ** 2 @ self._shares)
        return (
            (values - mean) / spread if 1e-12 * max(1, abs(mean)) < spread < np.inf else np.zeros(len(values))
        )


def _column_reader(design: Matrix) -> Callable[[int], np.ndarray]:
    if not sparse.issparse(design):
        return lambda column: design[:, column]
    by_column = design.tocsc()

    def read(column: int) -> np.ndarray:
        entries = slice(*by_column.indptr[column : column + 2])
        return np.bincount(by_column.indices[entries], by_column.data[entries], minlength=design.shape[0])

    return read
