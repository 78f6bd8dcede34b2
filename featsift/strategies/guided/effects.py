"""What a fitted model loses on held-out rows when a unit is permuted. Results are as in `FitResult.effects`."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from featsift.data.matrix import Matrix, take_rows
from featsift.data.sampling import codes_of, even_rows, restoring_factors
from featsift.strategies.guided.permutation import swapped
from featsift.strategies.protocol import WorkContext

_MOST_PERMUTED_ROWS, _FEWEST_PERMUTED_ROWS = 3000, 500
_COMMON_TO_RARE = 4  # more rows of a common class than this, for each of a rare one, add little
_PARTS = 5  # of the held-out rows, for the standard error of a metric that has no loss a row

Swap: TypeAlias = tuple[np.ndarray, np.ndarray]  # columns, and for each row the one to take them from


def permuted_rows(
    context: WorkContext, rows: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Places among `rows`, and their weights, which sum to 1. Predicting them costs about as much as the fit."""
    strata = codes_of(context.data.strata[rows])
    sizes = np.bincount(strata)
    enough = (1 + _COMMON_TO_RARE) * (len(rows) - sizes.max()) if len(sizes) > 1 else len(rows)
    size = int(np.clip(enough, _FEWEST_PERMUTED_ROWS, _MOST_PERMUTED_ROWS))
    places = even_rows(strata, np.arange(len(rows)), size, context.validation.seed)
    weights = weights[places] * restoring_factors(strata, places)
    return places, weights / weights.sum()


def effects_by_row(
    losses: Callable[[np.ndarray], np.ndarray],
    before: np.ndarray,
    permuted: list[np.ndarray],
    shares: np.ndarray,
) -> np.ndarray:
    """Permuting takes away a unit's signal and adds as much noise, where a refit would only do the first.

    Going halfway to the permuted prediction takes half the signal and adds a quarter of the noise, so twice
    that loss is the refit's. It is negative for a unit on which the model overfits.
    """
    base, effects = losses(before), []
    for after in permuted:
        whole, halfway = losses(after) - base, losses((before + after) / 2) - base
        mean = shares @ whole
        effects.append((2 * shares @ halfway, mean, shares**2 @ (whole - mean) ** 2))
    return np.array(effects)


def effects_by_metric(
    context: WorkContext,
    model: Any,
    X: Matrix,
    rows: np.ndarray,
    places: np.ndarray,
    shares: np.ndarray,
    swaps: list[Swap],
) -> np.ndarray:
    scorer = context.scorer()
    parts = np.array_split(np.arange(len(places)), _PARTS)  # each is a stratified sample

    def score(inputs: Matrix, part: np.ndarray) -> float:
        return scorer.score_fitted(model, inputs, rows[places[part]], shares[part] * len(shares))

    before = np.array([score(take_rows(X, places[part]), part) for part in parts])
    after = [
        [score(swapped(X, places[part], [(columns, others[part])]), part) for part in parts]
        for columns, others in swaps
    ]
    lost = before - np.array(after)
    return np.column_stack([lost.mean(axis=1) / 2, lost.mean(axis=1), lost.var(axis=1, ddof=1) / _PARTS])
