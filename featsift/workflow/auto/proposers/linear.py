"""Proposers for a trend: the elastic net, and stepwise least squares. Both adjust for the included columns."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from featsift.cancelling import checkpoint
from featsift.data.design import normal_scores, standardised
from featsift.data.matrix import column_chunks
from featsift.data.sampling import even_sample
from featsift.stats.elastic_net import entry_order
from featsift.stats.least_squares import NEGLIGIBLE, GrowingFit, dots, orthonormal, unit_length, without
from featsift.stats.screens import sharpened
from featsift.strategies.evidence.stepwise import MOST_COLUMNS
from featsift.strategies.evidence.table import MOST_LEVELS, design_of, make_table
from featsift.workflow.auto.proposers.protocol import ENOUGH_ROWS, Proposal, Training, joined

_MOST_PRODUCTS = 2e9  # multiplications, in the search for each column's nearest
_ROWS_A_WEIGHT = 5  # with fewer, a further step fits only noise


class _Design:
    """Of all folds' rows, since the target has no part in it. Arrays have the shape (columns, rows)."""

    def __init__(self, training: Training) -> None:
        table, space = training.table, training.space
        self.rows = np.sort(even_sample(table, ENOUGH_ROWS, training.context.seed))
        encoding = (table if len(self.rows) == table.n_rows else table.rows(self.rows)).encoding()
        self.columns, self.units, _ = design_of(encoding, space.units, MOST_LEVELS)
        self.covariates = design_of(encoding, space.forced, len(self.rows))[0]

    @cached_property
    def scores(self) -> np.ndarray:
        return normal_scores(self.columns)

    @cached_property
    def nearest(self) -> np.ndarray:
        """For each column, the other that correlates most with it. In a very wide table, itself."""
        single, places = self.columns.astype(np.float32), np.arange(len(self.columns))
        for chunk in (
            column_chunks(len(single), len(single)) if len(single) * single.size <= _MOST_PRODUCTS else ()
        ):
            sizes = np.abs(single[chunk] @ single.T)
            sizes[np.arange(len(sizes)), places[chunk]] = 0
            places[chunk] = sizes.argmax(axis=1)
        return places


class _Problem(NamedTuple):
    """On the training rows, less what the included columns explain."""

    columns: np.ndarray
    responses: np.ndarray
    units: np.ndarray


def _design_of(training: Training) -> _Design:
    return training.hold("linear design", lambda: _Design(training))


def _problem(training: Training, design: _Design, ranked: bool) -> _Problem:
    table = training.table
    places = np.flatnonzero(np.isin(design.rows, training.rows))
    rows = design.rows[places]
    shares = table.weights_or_ones[rows] / table.weights_or_ones[rows].sum()
    target = table.target.rows(rows)
    columns, responses, covariates = (
        standardised(target.within(one), shares)
        for one in (
            (design.scores if ranked else design.columns).take(places, axis=1),
            np.array(target.contrasts(shares).T),
            design.covariates.take(places, axis=1),
        )
    )
    return _adjusted(_Problem(columns, responses, design.units), covariates)


def _adjusted(problem: _Problem, covariates: np.ndarray) -> _Problem:
    if not len(covariates):
        return problem
    basis = orthonormal(covariates)
    columns, responses = (unit_length(without(one, basis)) for one in problem[:2])
    return _Problem(columns, responses, problem.units)


def _standing_out(problem: _Problem) -> int:
    """The largest of n chi-squared statistics of noise is about 2 ln n."""
    products = problem.columns @ problem.responses.T
    statistics = np.square(products).max(axis=1) * problem.columns.shape[1]
    return len(np.unique(problem.units[statistics > 2 * np.log(10 * products.size)]))


def elastic_net(training: Training) -> Proposal:
    """On normal scores. A column is freed of the noise that it shares with others, as genes in a module do."""
    problem = _problem(training, _design_of(training), ranked=True)
    if not len(problem.units):
        return Proposal(problem.units, 1)
    columns = sharpened(problem.columns, problem.responses, MOST_COLUMNS)
    order = entry_order(columns, problem.responses, min(MOST_COLUMNS, columns.shape[1] * 2 // 3))
    return Proposal(joined(problem.units[order]), _standing_out(problem))


def stepwise(training: Training) -> Proposal:
    design = _design_of(training)
    return _stepwise(_problem(training, design, ranked=False), design.nearest)


def prewhitened(training: Training) -> Proposal:
    """Stepwise, on what is new in each time series."""
    table = make_table(training.data, training.space, training.context.seed)
    problem = _Problem(unit_length(table.columns), unit_length(table.responses), table.units)
    return _stepwise(_adjusted(problem, table.covariates), np.arange(len(table.units)))


def _stepwise(problem: _Problem, near: np.ndarray) -> Proposal:
    """Each step takes the unit that adds the most beyond chance. Those that are left follow by their own merit."""
    columns, responses, units = problem
    (width, n_rows), owners = columns.shape, np.unique(units, return_inverse=True)[1]
    if not width:
        return Proposal(units, 1)
    fit, widths = GrowingFit(lambda vectors: columns @ vectors.T, responses, NEGLIGIBLE), np.bincount(owners)

    # What only the difference of two close columns shows counts half for each.
    overlaps = dots(columns, columns[near])
    apart = np.where(1 - overlaps**2 > np.sqrt(NEGLIGIBLE), 2 * (1 - overlaps**2), np.inf)

    def gains() -> np.ndarray:
        """Chi-squared statistics, less their mean under chance."""
        shares = dots(fit.products, fit.products) / np.where(fit.left > np.sqrt(NEGLIGIBLE), fit.left, np.inf)
        differences = fit.products - overlaps[:, None] * fit.products[near]
        shares = np.maximum(shares, dots(differences, differences) / apart * (shares > 0))
        noise = np.square(fit.residuals).sum() + NEGLIGIBLE
        return (np.bincount(owners, shares * n_rows / noise) - widths).astype(
            np.float32
        )  # so that copies tie

    alone, chosen, size = gains(), list[int](), 0
    while len(chosen) < min(MOST_COLUMNS, len(widths)) and widths[chosen].sum() * _ROWS_A_WEIGHT < n_rows:
        checkpoint()
        added = gains()
        added[chosen] = -np.inf
        chosen.append(int(added.argmax()))
        size += size == len(chosen) - 1 and added.max() > 2 * np.log(10 * width) * np.sqrt(widths[chosen[-1]])
        fit.add(columns[owners == chosen[-1]])
    return Proposal(np.unique(units)[joined(chosen, np.argsort(-alone, kind="stable"))], size)
